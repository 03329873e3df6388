//! What earlier releases stored, in `tests/data/kafka`, goes on exactly.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use waterline::executor::{Feed, SourceOptions};
use waterline::kafka::{AfterLoss, KafkaError, Offsets, Reader, Start, TopicPartition, Topics};
use waterline::source::{BoundedOutOfOrderness, Partitions, SavedPartitions};

use crate::job::{Live, saved};
use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/kafka").join(name)
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// The topic as it was when the library's fixtures were stored. Its records have fixed timestamps,
/// so they are the same each time.
fn stored_topic() -> Mock {
    let mock = Mock::new(2);
    for (partition, time) in [(0, 10), (0, 30), (1, 20), (1, 40)] {
        mock.send(mock.record(partition).key("ann").payload(&time.to_string()).timestamp(time));
    }
    mock.flush();
    mock
}

/// The other source keeps the Kafka source from running ahead to its end offsets.
fn start_held_back(folder: &tempfile::TempDir, topics: &Topics) -> (Live, Other) {
    let mut job = saved(folder).max_drift(Duration::from_millis(10)).bundle_size(1);
    let (other, _) = job.saved_source("other", bound(0), SourceOptions::new());
    (Live::start(job, topics, SourceOptions::new()), other)
}

type Other = Feed<(), BoundedOutOfOrderness, ()>;

#[test]
fn a_job_of_version_1_goes_on() {
    let (mock, folder) = (stored_topic(), tempfile::tempdir().unwrap());
    copy_files(&fixture("job-v1"), folder.path());
    mock.write(0, [25, 50]);
    let live = Live::start(saved(&folder), &mock.topics(), SourceOptions::new());
    let events = live.take(2);
    assert_eq!((times(&events), events[0].watermark()), (vec![25, 50], ms(30)));
    live.suspend();

    mock.write(1, [60]);
    let live = Live::start(saved(&folder), &mock.topics(), SourceOptions::new());
    assert_eq!(times(&live.take(1)), [60]);
    assert_eq!(live.close(), [0; 0]);
}

#[test]
fn a_job_of_version_1_keeps_its_end_offsets() {
    let (mock, folder) = (stored_topic(), tempfile::tempdir().unwrap());
    copy_files(&fixture("job-until-end-v1"), folder.path());
    mock.write(0, [50]);
    let (live, other) = start_held_back(&folder, &mock.topics().until_end());
    other.close();
    assert_eq!(live.finish(), [40]);
}

type SavedReader = (SavedPartitions<TopicPartition, BoundedOutOfOrderness>, Offsets);

#[test]
fn a_readers_partitions_and_offsets_of_version_1_go_on() {
    let mock = stored_topic();
    mock.write(0, [25, 50]);
    let bytes = fs::read(fixture("reader-v1.bincode")).unwrap();
    let (partitions, offsets): SavedReader = bincode::deserialize(&bytes).unwrap();
    let partitions = Partitions::restore(partitions, ms(0)).unwrap();
    let topics = mock.topics().start_at(Start::Offsets(offsets)).until_end();
    let events = read_to_end(Reader::open(&topics, partitions, bound(0), decode).unwrap());
    assert_eq!((times(&events), events[0].watermark()), (vec![25, 50], ms(30)));
}

/// Each mock cluster gives its topic another id, so to these fixtures it is a copy of theirs.
#[test]
fn a_job_of_version_2_goes_on() {
    let (mock, folder) = (stored_topic(), tempfile::tempdir().unwrap());
    copy_files(&fixture("job-v2"), folder.path());
    mock.write(0, [25, 50]);
    let refused = Live::try_start(saved(&folder), &mock.topics(), SourceOptions::new()).err();
    assert!(matches!(refused, Some(KafkaError::TopicReplaced(_))), "{refused:?}");

    let topics = mock.topics().after_loss(AfterLoss::Nearest);
    let live = Live::start(saved(&folder), &topics, SourceOptions::new());
    let events = live.take(2);
    assert_eq!((times(&events), events[0].watermark()), (vec![25, 50], ms(30)));
    assert_eq!(live.close(), [0; 0]);
}

#[test]
fn a_readers_offsets_of_version_2_know_their_topic_and_records() {
    let bytes = fs::read(fixture("offsets-v2.bincode")).unwrap();
    let read = |mock: &Mock, bytes: &[u8]| {
        let start = Start::Offsets(bincode::deserialize(bytes).unwrap());
        open(&mock.topics().start_at(start).until_end()).map(|reader| times(&read_to_end(reader)))
    };
    let mock = stored_topic();
    mock.write(0, [50]);
    assert!(matches!(read(&mock, &bytes), Err(KafkaError::TopicReplaced(_))));

    // As from a broker that gives no ids, so that the stored checksums decide.
    let stored: BTreeMap<TopicPartition, i64> = bincode::deserialize(&bytes).unwrap();
    let without_id = |(stored, next): (TopicPartition, i64)| {
        let last_record = stored.topic().splitn(3, '/').last().unwrap();
        (TopicPartition::new(format!("clicks//{last_record}"), stored.partition()), next)
    };
    let bytes =
        bincode::serialize(&BTreeMap::from_iter(stored.into_iter().map(without_id))).unwrap();
    assert_eq!(read(&mock, &bytes).unwrap(), [50]);
    for (key, value, time) in [("bob", "30", 30), ("ann", "31", 30), ("ann", "30", 31)] {
        let other = Mock::new(2);
        other.write(1, [20, 40]);
        other.write(0, [10]);
        other.send(other.record(0).key(key).payload(value).timestamp(time));
        other.flush();
        assert_has(read(&other, &bytes).unwrap_err(), &["`clicks-0`", "offset 1 is another now"]);
    }
}

#[cfg(all(feature = "cli", unix))]
mod command {
    use std::process::Stdio;

    use super::*;
    use crate::cli::Folder;
    use crate::command::{at, url};

    const FLAGS: &str = "--time t --sum n --window tumbling:1m --out-of-orderness 0s --format csv \
                         --skip-bad-rows --output out --checkpoint-dir state --checkpoint-every 20ms";

    fn write_the_first_minute(mock: &Mock) {
        for value in ["bad".into(), at(1), at(2), at(61)] {
            mock.send(mock.record(0).payload(&value).timestamp(1));
        }
        mock.flush();
    }

    #[test]
    fn a_run_of_version_1_goes_on() {
        let (mock, folder) = (Mock::new(1), Folder::with_log(""));
        copy_files(&fixture("command-v1/state"), &folder.path("state"));
        fs::copy(fixture("command-v1/out"), folder.path("out")).unwrap();
        write_the_first_minute(&mock);
        mock.write(0, [at(62), at(3), at(63), at(121)]);

        let live = folder.start(&format!("run {} {FLAGS}", url(&mock)), Stdio::null());
        live.wait_for("out", "10:02:00Z,");
        live.signal(libc::SIGINT);
        let summary = ["Going on from", "Read 7 events and wrote 2 rows", "Skipped 1 bad row"];
        assert_has(live.ends().stderr, &summary);
        let rows = folder.read("out").replace("2024-05-06T", "");
        let rows = Vec::from_iter(rows.lines().skip(1));
        assert_eq!(rows, [",10:00:00Z,10:01:00Z,2,2", ",10:01:00Z,10:02:00Z,3,3"]);
    }
}
