//! Bad settings, bad records and missing things.

use std::time::Duration;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use waterline::Timestamp;
use waterline::kafka::{KafkaError, Start, TopicPartition, Topics};

use crate::log;
use crate::support::*;

#[test]
fn an_unknown_topic_is_named_and_not_created() {
    let mock = Mock::new(1);
    for _ in 0..2 {
        let error = open(&Topics::new(&mock.address, ["clicks", "clacks"]).timeout(PATIENCE));
        assert!(matches!(error, Err(KafkaError::UnknownTopic(name)) if name == "clacks"));
    }
}

#[test]
fn an_unreachable_broker_is_named() {
    let mock = Mock::new(1);
    mock.cluster.broker_down(1).unwrap();
    let error = open(&mock.topics().timeout(Duration::from_millis(700))).unwrap_err();
    assert!(matches!(error, KafkaError::Connection { .. }));
    assert_has(error, &[&mock.address, "700ms", "check the address"]);
}

#[test]
fn a_question_that_keeps_failing_at_once_is_put_until_the_timeout() {
    let mock = Mock::new(1);
    mock.cluster
        .topic_error("clicks", RDKafkaRespErr::RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
        .unwrap();
    let error = open(&mock.topics().timeout(Duration::from_secs(9))).unwrap_err();
    assert_has(error, &["no answer within 9s", "Leader not available"]);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let mock = Mock::new(1);
    let at = |partition, offset| {
        let offsets = [(TopicPartition::new("clicks", partition), offset)];
        mock.topics().start_at(Start::Offsets(offsets.into()))
    };
    for (topics, part) in [
        (mock.topics().set("fetch.wait", "1"), "`fetch.wait` was refused"),
        (mock.topics().set("fetch.wait.max.ms", "soon"), "`fetch.wait.max.ms` was refused"),
        (mock.topics().set("auto.offset.reset", "latest"), "skipped silently"),
        (mock.topics().set("topic.auto.offset.reset", "latest"), "skipped silently"),
        (mock.topics().set("enable.auto.commit", "true"), "after each checkpoint"),
        (mock.topics().set("bootstrap.servers", &mock.address), "given with the topic"),
        (mock.topics().set("client.id", "a\0b"), "NUL"),
        (mock.topics().check_every(Duration::ZERO), "0ns is not possible"),
        (mock.topics().timeout(Duration::MAX), "is not possible"),
        (Topics::new(" ", ["clicks"]), "no broker"),
        (Topics::new(&mock.address, [""; 0]), "no topic"),
        (Topics::new(&mock.address, ["a b"]), "\"a b\" is not a topic's name"),
        (at(1, 0), "an offset for `clicks-1`"),
        (at(0, 1), "offset 1 of `clicks-0`: the partition ends at offset 0"),
        (at(0, -2), "offsets count from 0"),
    ] {
        assert_has(open(&topics).unwrap_err(), &[part]);
    }
}

#[test]
fn an_offset_that_retention_has_removed_is_an_error() {
    let mock = Mock::new(1);
    mock.write(0, [1]);
    let slow = mock.topics().set("queued.min.messages", "1");
    let mut reader = open(&slow).unwrap();
    // The mock cluster keeps 5 MB of a partition.
    (2..40).for_each(|time| mock.write(0, [format!("{time}{}", " ".repeat(500_000))]));

    let (read, error) = read_to_error(&mut reader);
    assert!(read.iter().copied().eq(1..=read.len() as i64), "{read:?}");
    let KafkaError::OffsetOutOfRange { offset, .. } = error else { panic!("{error}") };
    assert_eq!(offset, read.len() as i64);
    assert_has(reader.poll(Duration::ZERO).unwrap_err(), &["`clicks-0`", "has been removed"]);

    let error = open(&mock.topics().start_at(Start::Offsets(reader.offsets()))).unwrap_err();
    assert_has(error, &["`clicks-0`", "have been removed"]);
}

#[test]
fn a_reader_can_go_on_after_an_undecodable_record() {
    let mock = Mock::new(1);
    mock.write(0, ["1", "two", "3"]);
    let mut reader = open(&mock.topics().until_end()).unwrap();
    let (read, error) = read_to_error(&mut reader);
    assert_has(&error, &["offset 1 of `clicks-0`: invalid digit"]);
    let KafkaError::Undecodable(record) = error else { panic!("{error}") };
    assert!(record.error.is::<std::num::ParseIntError>());
    assert_eq!((read, record.value.unwrap()), (vec![1], b"two".to_vec()));
    assert_eq!(times(&read_to_end(reader)), [3]);
}

#[test]
fn a_time_at_the_end_of_time_does_not_end_its_partition_silently() {
    let mock = Mock::new(1);
    mock.write(0, [1, Timestamp::MAX.as_millis(), 3]);
    let mut reader = open(&mock.topics().until_end()).unwrap().unguarded().allow_any_time();
    let (_, error) = read_to_error(&mut reader);
    assert_has(error, &["`clicks-0` after offset 1", "milliseconds"]);
}

#[test]
fn a_passing_fetch_error_is_retried_and_a_lasting_one_is_not() {
    use RDKafkaRespErr::*;
    let mock = Mock::new(1);
    mock.write(0, [1, 2]);
    let passing = [
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        RD_KAFKA_RESP_ERR__TRANSPORT,
    ];
    mock.cluster.request_errors(RDKafkaApiKey::Fetch, &passing);
    assert_eq!(times(&read_to_end(open(&mock.topics().until_end()).unwrap())), [1, 2]);

    let lasting = [RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 3];
    mock.cluster.request_errors(RDKafkaApiKey::Fetch, &lasting);
    let (_, error) = read_to_error(&mut open(&mock.topics()).unwrap());
    assert_has(error, &["`clicks-0` at offset 0", "authorization failed"]);
}

#[test]
fn secrets_reach_no_log_or_error() {
    log::listen();
    let mock = Mock::new(1);
    let topics = mock.topics().timeout(Duration::from_secs(1)).set("debug", "all");
    let sasl =
        topics.clone().set("security.protocol", "SASL_PLAINTEXT").set("sasl.username", "ann");
    let oauth = sasl.clone().set("sasl.mechanism", "OAUTHBEARER");
    for topics in [
        sasl.clone().set("sasl.mechanism", "PLAIN").set("sasl.password", "swordfish"),
        sasl.set("sasl.mechanism", "SCRAM-SHA-512").set("sasl.password", "swordfish"),
        // librdkafka quotes a configuration that it cannot parse.
        (oauth.set("enable.sasl.oauthbearer.unsecure.jwt", "true"))
            .set("sasl.oauthbearer.config", "principal=ann key=swordfish"),
        topics.clone().set("security.protocol", "SSL").set("ssl.key.pem", "swordfish"),
        topics.clone().set("sasl.pasword", "swordfish"),
        topics.clone().set("security.protocol", "SASL_SSL sasl.password=swordfish"),
        topics.clone().set("debug", "broker,sasl.password=swordfish"),
        topics.set("sasl.jaas.config", "PlainLoginModule required password=\"swordfish\";"),
        Topics::new(&format!("ann:swordfish@{}", mock.address), ["clicks"]),
    ] {
        let error = open(&topics).unwrap_err();
        let text = format!("{error} {error:?} {topics:?}");
        assert!(!text.contains("swordfish"), "{text}");
        tracing::info!("{text}");
    }
    let log = log::so_far();
    assert_has(&log, &["Client configuration", "[secret]"]);
    assert_eq!(log.lines().find(|line| line.contains("swordfish")), None);
}
