//! A log that is no longer the one that was read is refused, and one that is merely tidied is not.

use rdkafka::producer::Producer;
use tempfile::TempDir;
use waterline::executor::SourceOptions;
use waterline::kafka::{AfterLoss, KafkaError, Offsets, Start, Topics};

use super::support::{COMPACTED, Real};
use crate::job::{Live, saved};
use crate::support::*;

/// The checkpoint of a job that has read `events` events, and has got to the offset `next`.
fn checkpoint_after(topics: &Topics, events: usize, next: i64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let live = restore(&folder, topics).unwrap();
    live.take(events);
    wait_until(|| live.kafka.stats()[0].offset == next);
    live.suspend();
    folder
}

fn restore(folder: &TempDir, topics: &Topics) -> Result<Live, KafkaError> {
    Live::try_start(saved(folder), topics, SourceOptions::new())
}

fn refusal(folder: &TempDir, topics: &Topics) -> KafkaError {
    restore(folder, topics).err().expect("it was restored")
}

/// What a reader has stored once it has got to the offset `next`.
fn offsets_at(topic: &Topic, next: i64) -> Offsets {
    let mut reader = open(&topic.topics()).unwrap();
    read_until(&mut reader, |it, _| it.handle().stats()[0].offset == next);
    bincode::deserialize(&bincode::serialize(&reader.offsets()).unwrap()).unwrap()
}

fn read_from(offsets: &Offsets, topics: Topics) -> Result<Vec<i64>, KafkaError> {
    let reader = open(&topics.start_at(Start::Offsets(offsets.clone())).until_end())?;
    Ok(times(&read_to_end(reader)))
}

/// One restart of the broker serves every case, since it is slow.
#[test]
#[ignore = "needs a broker"]
fn a_log_that_was_cut_short_and_has_grown_again_is_refused() {
    let real = Real::alone(1);
    real.write(0, 1..=3);
    let (kept, offsets_in_what_is_kept) = (real.log_length(), offsets_at(&real, 3));
    real.write(0, 4..=5);
    let (folder, offsets) = (checkpoint_after(&real.topics(), 5, 5), offsets_at(&real, 5));
    let from_latest = checkpoint_after(&real.topics().start_at(Start::Latest), 0, 5);
    // It has read nothing since its start, and does not connect again until the log has grown.
    let slow =
        real.topics().start_at(Start::Offsets(offsets.clone())).set("fetch.error.backoff.ms", "1");
    let slow = slow.set("reconnect.backoff.ms", "30000").set("reconnect.backoff.max.ms", "30000");
    let mut running = open(&slow).unwrap();

    real.cut_log_to(kept);
    real.with(&[]).write(0, 11..=15);

    let changed =
        ["offset 5 of", "at offset 4 is another now", "cut short", "`Topics::after_loss`"];
    assert_has(refusal(&folder, &real.topics()), &changed);
    assert_has(refusal(&from_latest, &real.topics()), &changed);
    assert_has(read_from(&offsets, real.topics()).unwrap_err(), &changed);
    let (read, error) = read_to_error(&mut running);
    assert!(read.is_empty() && matches!(error, KafkaError::OffsetOutOfRange { .. }), "{error}");
    assert_eq!(read_from(&offsets_in_what_is_kept, real.topics()).unwrap(), [11, 12, 13, 14, 15]);

    let after = |loss| read_from(&offsets, real.topics().after_loss(loss)).unwrap();
    assert_eq!(after(AfterLoss::Earliest), [1, 2, 3, 11, 12, 13, 14, 15]);
    assert_eq!(after(AfterLoss::Nearest), [13, 14, 15]);
}

#[test]
#[ignore = "needs a broker"]
fn a_log_that_has_a_transactions_marker_where_the_last_record_was_is_refused() {
    let real = Real::alone(1);
    real.write(0, 1..=3);
    let kept = real.log_length();
    real.write(0, 4..=5);
    let offsets = offsets_at(&real, 5);

    real.cut_log_to(kept);
    let writer = real.transaction();
    writer.write(0, [11]);
    writer.producer.commit_transaction(PATIENCE).unwrap();
    // This is taken only once the marker has been written.
    writer.producer.begin_transaction().unwrap();
    writer.write(0, [12]);
    let error = read_from(&offsets, real.topics()).unwrap_err();
    assert_has(error, &["at offset 4 is gone, and the topic is not compacted"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_was_made_again_while_the_job_was_down_is_refused() {
    let real = Real::new(1, &[]);
    real.write(0, 1..=3);
    let (folder, offsets) = (checkpoint_after(&real.topics(), 3, 3), offsets_at(&real, 3));
    let finished = tempfile::tempdir().unwrap();
    assert_eq!(restore(&finished, &real.topics().until_end()).unwrap().finish(), [1, 2, 3]);
    let new = real.make_again();
    new.write(0, 11..=15);

    let replaced = [&format!("`{}` is not the topic", real.name), "`Topics::after_loss`"];
    assert_has(refusal(&folder, &real.topics()), &replaced);
    assert_has(read_from(&offsets, real.topics()).unwrap_err(), &replaced);
    assert_has(refusal(&finished, &real.topics().until_end()), &replaced);
    let again = real.topics().until_end().after_loss(AfterLoss::Earliest);
    assert_has(refusal(&finished, &again), &["cannot be read again"]);

    let live = restore(&folder, &real.topics().after_loss(AfterLoss::Earliest)).unwrap();
    assert_eq!(times(&live.take(5)), [11, 12, 13, 14, 15]);
    assert_has(&live.kafka.losses()[0], &["from offset 0, and was at 3", "replaced"]);
    live.suspend();
    new.write(0, [16]);
    assert_eq!(restore(&folder, &real.topics().until_end()).unwrap().finish(), [16]);

    // With no record left to compare, the topic's id still shows it.
    real.remove_before(3);
    assert_has(read_from(&offsets, real.topics()).unwrap_err(), &replaced);
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_is_made_again_while_it_is_not_fetched_is_refused() {
    let real = Real::new(1, &[]);
    real.write(0, 1..=3);
    // Its queue is full, so it fetches no more until it is polled.
    let mut reader = open(&real.topics().set("queued.min.messages", "1")).unwrap();
    assert_eq!(read_to_end(open(&real.topics().until_end()).unwrap()).len(), 3);
    real.make_again().write(0, 11..=15);

    let (read, error) = read_to_error(&mut reader);
    assert!([1, 2, 3].starts_with(&read), "{read:?}");
    assert!(matches!(error, KafkaError::TopicReplaced(_)), "{error}");
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_is_made_again_while_it_is_read_is_refused() {
    let real = Real::new(1, &[]);
    real.write(0, 1..=3);
    let mut reader = open(&real.topics()).unwrap();
    read_until(&mut reader, |_, events| events.len() == 3);
    real.make_again().write(0, 11..=15);
    let (read, error) = read_to_error(&mut reader);
    assert!(read.is_empty() && matches!(error, KafkaError::TopicReplaced(_)), "{read:?} {error}");
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_on_another_cluster_is_refused_unless_it_is_said_to_be_a_copy() {
    let (real, mock) = (Real::new(1, &[]), Mock::new(1));
    mock.cluster.create_topic(&real.name, 1, 1).unwrap();
    let copy = Topic::new(&mock.address, &real.name, &[]);
    real.write(0, 1..=3);
    copy.write(0, 1..=5);
    let folder = checkpoint_after(&real.topics(), 3, 3);
    assert_has(refusal(&folder, &copy.topics()), &["another cluster"]);
    let topics = copy.topics().until_end().after_loss(AfterLoss::Nearest);
    assert_eq!(restore(&folder, &topics).unwrap().finish(), [4, 5]);
}

#[test]
#[ignore = "needs a broker"]
fn retention_is_a_loss_only_if_it_removes_unread_records() {
    let real = Real::new(1, &[]);
    real.write(0, 1..=3);
    let offsets = offsets_at(&real, 3);
    real.write(0, 4..=6);
    for removed in [2, 3] {
        real.remove_before(removed);
        assert_eq!(read_from(&offsets, real.topics()).unwrap(), [4, 5, 6]);
    }
    real.remove_before(4);
    assert_has(
        read_from(&offsets, real.topics()).unwrap_err(),
        &["before offset 4 have been removed"],
    );
    for after_loss in [AfterLoss::Earliest, AfterLoss::Nearest] {
        assert_eq!(read_from(&offsets, real.topics().after_loss(after_loss)).unwrap(), [5, 6]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn compaction_of_the_last_record_is_no_loss() {
    let real = Real::new(1, &COMPACTED);
    let write = |key, value| {
        real.send(real.record(0).key(key).payload(value));
        real.flush();
    };
    write("kept", "1");
    let at_kept = offsets_at(&real, 1);
    write("replaced", "2");
    let at_replaced = offsets_at(&real, 2);
    write("replaced", "3");
    real.compact_until_it_has(&[0, 2]);
    for offsets in [at_kept, at_replaced] {
        assert_eq!(read_from(&offsets, real.topics()).unwrap(), [3]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn markers_and_aborted_records_after_the_last_record_are_no_loss() {
    let real = Real::new(1, &[]);
    let writer = real.transaction();
    writer.write(0, [1]);
    writer.producer.commit_transaction(PATIENCE).unwrap();
    writer.producer.begin_transaction().unwrap();
    writer.write(0, [900]);
    writer.producer.abort_transaction(PATIENCE).unwrap();
    let folder = checkpoint_after(&real.topics(), 1, 4);
    let from_latest = checkpoint_after(&real.topics().start_at(Start::Latest), 0, 4);

    // An open transaction comes next, so the restored jobs find nothing to read at first.
    writer.producer.begin_transaction().unwrap();
    writer.write(0, [2]);
    let restored =
        [&folder, &from_latest].map(|it| restore(it, &real.topics().until_end()).unwrap());
    writer.producer.commit_transaction(PATIENCE).unwrap();
    assert_eq!(restored.map(Live::finish), [[2], [2]]);
}
