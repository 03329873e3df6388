//! What the mock cluster cannot show: transactions, compaction, changing topics, restarts and logins.

use std::time::Duration;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::Producer;
use waterline::kafka::Status::{CaughtUp, Idle, Lagging};
use waterline::kafka::{KafkaError, Reader, Record, Start, TopicPartition, Topics};

use super::support::{ANY_TIMESTAMP, COMPACTED, Real, path, setting};
use crate::log;
use crate::support::*;

#[test]
#[ignore = "needs a broker"]
fn markers_and_aborts_are_not_lag_and_an_open_transaction_is() {
    let real = Real::new(2, &[]);
    real.write(1, [100]);
    let writer = real.with(&[("transactional.id", &real.name)]);
    writer.producer.init_transactions(PATIENCE).unwrap();
    for (times, commits) in
        [([1, 2], true), ([900, 901], false), ([3, 4], true), ([902, 903], false)]
    {
        writer.producer.begin_transaction().unwrap();
        writer.write(0, times);
        match commits {
            true => writer.producer.commit_transaction(PATIENCE).unwrap(),
            false => writer.producer.abort_transaction(PATIENCE).unwrap(),
        }
    }
    // A new transaction takes records only once the last one's marker has been written.
    writer.producer.begin_transaction().unwrap();
    writer.write(0, [5, 6]);

    let (mut reader, clock) = open_idling(&real.topics());
    let mut read = pass_time_until(&mut reader, &clock, &[Lagging, Idle]);
    read.extend(times(&read_until(&mut reader, |it, _| it.handle().stats()[0].offset == 12)));
    assert_eq!((read, reader.partitions().watermark()), (vec![1, 100, 2, 3, 4], ms(4)));
    assert_eq!(reader.handle().stats()[0].lag, 2);

    writer.producer.commit_transaction(PATIENCE).unwrap();
    let read = read_until(&mut reader, |it, _| it.handle().stats()[0].offset == 15);
    assert_eq!((times(&read), reader.partitions().watermark()), (vec![5, 6], ms(6)));
    pass_time_until(&mut reader, &clock, &[Idle, Idle]);
    let stats = &reader.handle().stats()[0];
    assert_eq!((stats.offset, stats.lag, reader.partitions().watermark()), (15, 0, ms(100)));
}

#[test]
#[ignore = "needs a broker"]
fn reading_until_the_end_waits_for_an_open_transaction_and_says_so() {
    log::listen();
    for (commits, rest) in [(true, &[3, 4, 5, 6][..]), (false, &[4, 5, 6])] {
        let real = Real::new(1, &[]);
        real.write(0, [1, 2]);
        let writer = real.transaction();
        writer.write(0, [3]);
        real.write(0, [4, 5, 6]);

        let mut reader = open(&real.topics().until_end()).unwrap();
        let read = read_until(&mut reader, |it, _| {
            it.partitions().is_closed() || it.handle().stats()[0].awaits_transaction
        });
        assert_eq!((times(&read), reader.partitions().is_closed()), (vec![1, 2], false));
        assert_has(log::so_far(), &[&format!("open transaction at offset 2 of `{}-0`", real.name)]);

        // One that begins later is not waited for.
        let later = real.transaction();
        later.write(0, [7]);
        match commits {
            true => writer.producer.commit_transaction(PATIENCE).unwrap(),
            false => writer.producer.abort_transaction(PATIENCE).unwrap(),
        }
        let handle = reader.handle();
        assert_eq!(times(&read_to_end(reader)), rest);
        assert!(!handle.stats()[0].awaits_transaction);
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_header_matches_only_by_its_whole_name() {
    let real = Real::new(1, &[]);
    let latin = Vec::from(b"caf\xe9");
    // SAFETY: rdkafka passes on the name's address and length, and never reads it as text.
    let latin = unsafe { str::from_utf8_unchecked(&latin) };
    type Headers<'a> = &'a [(&'a str, Option<&'a str>)];
    let cases: [(Headers<'_>, _); _] = [
        (&[(latin, Some("latin"))], None),
        (&[("type\0other", Some("longer"))], None),
        (
            &[("type", Some("click")), (latin, Some("latin")), ("type\0", Some("longer"))],
            Some("click"),
        ),
        (&[("type", Some("click")), ("type", None)], None),
        (&[("", Some("nameless")), ("type", Some(""))], Some("")),
    ];
    for (headers, _) in cases {
        let insert = |all: OwnedHeaders, &(key, value): &(_, Option<&str>)| {
            all.insert(Header { key, value })
        };
        real.send(real.record(0).headers(headers.iter().fold(OwnedHeaders::new(), insert)));
    }
    real.flush();
    let kind = |record: &Record<'_>| Ok(Some((record.header("type").map(Vec::from), ms(1))));
    let reader = Reader::open(&real.topics().until_end(), Default::default(), bound(0), kind);
    let found = read_to_end(reader.unwrap()).into_iter().map(|event| event.into_value());
    assert_eq!(Vec::from_iter(found), cases.map(|(_, wanted)| wanted.map(Vec::from)));
}

#[test]
#[ignore = "needs a broker"]
fn a_record_that_is_stamped_in_a_finer_unit_is_undecodable() {
    let real = Real::new(1, &[ANY_TIMESTAMP]);
    let millis = 1_715_000_000_000;
    for stamp in [millis, millis * 1_000_000, millis + 1, millis * 1000, millis + 2] {
        real.send(real.record(0).timestamp(stamp));
    }
    real.flush();
    let stamp = |record: &Record<'_>| Ok(Some((0, record.timestamp()?)));
    let reader = Reader::open(&real.topics().until_end(), Default::default(), bound(0), stamp);
    let mut reader = reader.unwrap().allow_any_time();
    for (before, stamp) in [(millis, millis * 1_000_000), (millis + 1, millis * 1000)] {
        let (read, error) = read_to_error(&mut reader);
        assert!(
            read == [before] && matches!(error, KafkaError::Undecodable(_)),
            "{read:?} {error}"
        );
        assert_has(error, &[&format!("timestamp {stamp} is not in milliseconds")]);
    }
    let last = read_to_end(reader);
    assert_eq!((times(&last), last[0].is_late()), (vec![millis + 2], false));
}

#[test]
#[ignore = "needs a broker"]
fn a_compacted_gap_at_the_end_is_not_lag() {
    let real = Real::new(1, &COMPACTED);
    real.send(real.record(0).key("kept").payload("1"));
    real.send(real.record(0).key("deleted").payload("2"));
    real.send(real.record(0).key("deleted"));
    real.flush();
    real.compact_until_it_has(&[0]);

    let (mut reader, clock) = open_idling(&real.topics());
    assert_eq!(pass_time_until(&mut reader, &clock, &[Idle]), [1]);
    let stats = &reader.handle().stats()[0];
    assert!(stats.offset > 3 && stats.lag == 0, "{stats:?}");
}

#[test]
#[ignore = "needs a broker"]
fn starts_at_a_time() {
    let real = Real::new(2, &[]);
    for (partition, time) in [(0, 1000), (0, 2000), (0, 1500), (1, 1999)] {
        real.send(real.record(partition).payload(&time.to_string()).timestamp(time));
    }
    real.flush();
    let from = |time| open(&real.topics().start_at(Start::Time(ms(time))).until_end()).unwrap();
    assert_eq!(times(&read_to_end(from(2000))), [2000, 1500]);
    assert_eq!(times(&read_to_end(from(-1))), [1000, 1999, 2000, 1500]);
}

#[test]
#[ignore = "needs a broker"]
fn removed_records_and_a_deleted_topic_are_errors() {
    let real = Real::new(1, &[]);
    real.write(0, [1, 2, 3]);
    let at_first = open(&real.topics()).unwrap().offsets();
    real.remove_before(2);
    let error = open(&real.topics().start_at(Start::Offsets(at_first))).unwrap_err();
    assert_has(error, &["offset 0 of", "the records before offset 2 have been removed"]);

    let mut reader = open(&real.topics().timeout(Duration::from_secs(5))).unwrap();
    assert_eq!(times(&read_until(&mut reader, |_, events| !events.is_empty())), [3]);
    real.delete();
    let (_, error) = read_to_error(&mut reader);
    assert!(matches!(&error, KafkaError::UnknownTopic(name) if *name == real.name), "{error}");
}

#[test]
#[ignore = "needs a broker"]
fn a_broker_restart_loses_nothing_and_idles_nothing() {
    let real = Real::alone(2);
    real.write(0, [10]);
    real.with(&[("batch.num.messages", "100")]).write(1, 0..50_000);
    let topics = real.topics().set("queued.min.messages", "100").timeout(Duration::from_secs(5));
    let (mut reader, clock) = open_idling(&topics.set("max.partition.fetch.bytes", "2000"));
    let mut events = read_until(&mut reader, |it, events| {
        events.len() > 100 && statuses(&it.handle()) == [CaughtUp, Lagging]
    });

    real.restart(|| {
        events.extend(read_until(&mut reader, |it, _| {
            clock.advance(IDLE_TIMEOUT);
            it.handle().outage().is_some() && statuses(&it.handle()) == [Lagging, Lagging]
        }));
    });
    assert!(events.len() < 50_000, "the restart came after the backlog");
    assert_eq!(reader.partitions().watermark(), ms(10));
    real.write(0, [11, 60_000]);
    events.extend(read_until(&mut reader, |it, _| it.partitions().watermark() == ms(49_999)));
    assert!(events.iter().all(|event| !event.is_late()));
    let (first, second): (Vec<_>, Vec<_>) = events.into_iter().partition(|it| *it.value() == 0);
    assert_eq!(times(&first), [10, 11, 60_000]);
    assert!(times(&second).into_iter().eq(0..50_000));
}

#[test]
#[ignore = "needs a broker"]
fn logs_in_over_tls() {
    let real = Real::new(1, &[]);
    real.write(0, [1, 2]);
    let untrusting = Topics::new(&setting("secure-address"), [&real.name]).until_end();
    let untrusting = untrusting.set("security.protocol", "SASL_SSL").set("sasl.username", "reader");
    let untrusting = untrusting.set("sasl.password", &setting("password"));
    let topics = untrusting.clone().set("ssl.ca.location", &path("ca.pem")).timeout(PATIENCE);
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        let topics = topics.clone().set("sasl.mechanism", mechanism);
        assert_eq!(times(&read_to_end(open(&topics).unwrap())), [1, 2]);
        let error = open(&topics.set("sasl.password", "swordfish")).unwrap_err().to_string();
        assert!(error.contains("Authentication failed") && !error.contains("swordfish"), "{error}");
    }
    let error = open(&untrusting.set("sasl.mechanism", "PLAIN")).unwrap_err();
    assert_has(error, &["certificate verify failed"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_record_that_is_damaged_on_the_brokers_disk_is_an_error() {
    use std::io::{Seek, SeekFrom, Write};

    let real = Real::new(1, &[]);
    [1, 7_777_777, 3].into_iter().for_each(|time| real.write(0, [time]));
    let log = real.log_file();
    let place = std::fs::read(&log).unwrap().windows(7).position(|it| it == b"7777777").unwrap();
    let mut log = std::fs::File::options().write(true).open(log).unwrap();
    log.seek(SeekFrom::Start(place as u64)).and_then(|_| log.write_all(b"8")).unwrap();

    let (read, error) = read_to_error(&mut open(&real.topics().until_end()).unwrap());
    assert_eq!(read, [1]);
    assert_has(error, &["at offset 1", "CRC", "`check.crcs=false`"]);

    let as_it_is = real.topics().until_end().set("check.crcs", "false");
    assert_eq!(times(&read_to_end(open(&as_it_is).unwrap())), [1, 8_777_777, 3]);
    let after_it = Start::Offsets([(TopicPartition::new(&real.name, 0), 2)].into());
    assert_eq!(
        times(&read_to_end(open(&real.topics().until_end().start_at(after_it)).unwrap())),
        [3]
    );
}
