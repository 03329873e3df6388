//! What the source takes from the wording of librdkafka's messages. If one of these fails after an
//! upgrade, mend the parsing in `src/kafka/context.rs`.

use waterline::kafka::{KafkaError, Start, Status};

use crate::support::*;

#[test]
fn the_end_of_a_partition_has_its_offset() {
    let mock = Mock::new(1);
    let mut reader = open(&mock.topics().set("fetch.wait.max.ms", "1")).unwrap();
    // Each write is followed by an end-of-partition event, and one that is not understood is an error.
    for time in 1..=10 {
        mock.write(0, [time]);
        read_until(&mut reader, |it, events| {
            !events.is_empty() && statuses(&it.handle()) == [Status::CaughtUp]
        });
        assert!(reader.poll(std::time::Duration::from_millis(20)).unwrap().is_none());
        assert_eq!(reader.handle().stats()[0].offset, time);
    }
}

#[test]
fn a_topic_has_its_id_whatever_the_settings_for_logs() {
    for (key, value) in [("debug", "fetch"), ("log_level", "0"), ("log.thread.name", "false")] {
        // Nothing but their ids tells these topics apart.
        let (one, other) = (Mock::new(1), Mock::new(1));
        let start = Start::Offsets(open(&one.topics().set(key, value)).unwrap().offsets());
        open(&one.topics().set(key, value).start_at(start.clone())).unwrap();
        let error = open(&other.topics().set(key, value).start_at(start)).unwrap_err();
        assert!(matches!(&error, KafkaError::TopicReplaced(name) if name == "clicks"), "{error}");
    }
}
