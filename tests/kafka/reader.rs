//! The watermark part alone, as someone else's executor would use it.

use std::time::Duration;

use rdkafka::Offset;
use rdkafka::message::{Header, OwnedHeaders};
use waterline::kafka::Status::{CaughtUp, Idle, Lagging};
use waterline::kafka::{Reader, Record, Start, TopicPartition, Topics};
use waterline::source::{Guard, PartitionState, Partitions, WallClock};
use waterline::{ManualClock, Timestamp};

use crate::log;
use crate::support::*;

#[test]
fn an_event_is_late_exactly_when_it_is_behind_its_own_partition() {
    let (mock, mut random) = (Mock::new(3), fastrand::Rng::with_seed(1));
    let mut expected = Vec::new();
    for (partition, step) in [(0, 1), (1, 40), (2, 7)] {
        let times: Vec<_> = (0..6000 / step).map(|n| n * step + random.i64(0..100)).collect();
        let mut highest = 0;
        for &time in &times {
            expected.push((partition, time, time < highest - 50));
            highest = time.max(highest);
        }
        mock.with(&[("batch.num.messages", "200")]).write(partition, times);
    }
    assert!(expected.iter().filter(|event| event.2).count() > 1000);

    let runs = [1, 2, 3].map(|slow| {
        let delay = |broker| Duration::from_millis(if broker == slow { 20 } else { 0 });
        (1..=3).for_each(|it| mock.cluster.broker_round_trip_time(it, delay(it)).unwrap());
        let topics = mock.topics().until_end();
        let events =
            read_to_end(Reader::open(&topics, Partitions::new(), bound(50), decode).unwrap());
        Vec::from_iter(events.iter().map(|it| (*it.value(), it.at().as_millis(), it.is_late())))
    });
    assert!(runs[0] == runs[1] && runs[0] == runs[2], "the order depends on the fetching");
    let [mut found, ..] = runs;
    found.sort_by_key(|event| event.0);
    assert!(found == expected);
}

#[test]
fn an_empty_partition_holds_the_watermark_until_it_is_idle() {
    let mock = Mock::new(2);
    mock.write(0, [10, 20]);
    let (mut reader, clock) = open_idling(&mock.topics());
    let events = read_until(&mut reader, |it, _| statuses(&it.handle()) == [CaughtUp, CaughtUp]);
    assert_eq!(times(&events), [10, 20]);
    let partitions = reader.partitions();
    assert_eq!(partitions.watermark(), Timestamp::MIN);
    assert_eq!(partitions.id(partitions.slowest().unwrap()).unwrap().to_string(), "clicks-1");

    pass_time_until(&mut reader, &clock, &[Idle, Idle]);
    assert_eq!((reader.partitions().watermark(), reader.partitions().is_idle()), (ms(20), true));

    mock.write(1, [30]);
    read_until(&mut reader, |it, _| it.partitions().watermark() == ms(30));
    assert!(!reader.partitions().is_idle());
}

#[test]
fn a_partition_whose_broker_is_down_is_never_idle() {
    let mock = Mock::new(2);
    mock.write(0, [10]);
    mock.write(1, [20]);
    let (mut reader, clock) = open_idling(&mock.topics().timeout(Duration::from_secs(5)));
    read_until(&mut reader, |it, _| statuses(&it.handle()) == [CaughtUp, CaughtUp]);

    // Silence is timed by the manual clock, so no answer that is on its way can show any.
    mock.cluster.broker_down(1).unwrap();
    read_until(&mut reader, |it, _| statuses(&it.handle())[0] == Lagging);
    mock.write(1, [30]);
    let events = read_until(&mut reader, |it, events| {
        clock.advance(IDLE_TIMEOUT);
        !events.is_empty() && it.handle().outage().is_some() && statuses(&it.handle())[0] == Lagging
    });
    assert_eq!((times(&events), reader.partitions().watermark()), (vec![30], ms(10)));

    mock.cluster.broker_up(1).unwrap();
    mock.write(0, [15]);
    assert!(!read_until(&mut reader, |_, events| !events.is_empty())[0].is_late());
    pass_time_until(&mut reader, &clock, &[Idle, Idle]);
    assert_eq!((reader.partitions().watermark(), reader.handle().outage()), (ms(30), None));
}

#[test]
fn an_idle_partition_holds_the_watermark_again_when_its_broker_stops_answering() {
    let mock = Mock::new(2);
    mock.write(0, [10]);
    let (mut reader, clock) = open_idling(&mock.topics());
    pass_time_until(&mut reader, &clock, &[Idle, Idle]);

    // The connection stays up, so there is no error to go by.
    mock.cluster.broker_round_trip_time(2, PATIENCE).unwrap();
    read_until(&mut reader, |it, _| statuses(&it.handle())[1] == Lagging);
    assert_eq!(reader.handle().outage(), None, "it waited for the question to time out");
    mock.write(0, [99]);
    read_until(&mut reader, |_, events| !events.is_empty());
    assert_eq!(reader.partitions().watermark(), ms(10));

    // Closing waits for the question that is unanswered.
    mock.cluster.broker_round_trip_time(2, Duration::ZERO).unwrap();
    mock.cluster.broker_down(2).and_then(|()| mock.cluster.broker_up(2)).unwrap();
}

#[test]
fn a_paused_partition_is_not_idle_and_is_not_fetched_further() {
    let mock = Mock::new(2);
    mock.write(0, [0]);
    mock.with(&[("batch.num.messages", "100")]).write(1, 0..20_000);
    let small = mock.topics().set("queued.min.messages", "200").set("fetch.max.bytes", "2000");
    let small = small.set("message.max.bytes", "2000").set("receive.message.max.bytes", "100000");
    let partitions = Partitions::new().with_max_drift(Duration::from_millis(10));
    let mut reader = Reader::open(&small, partitions, bound(0), decode).unwrap();
    let fast = reader.partitions().get(&TopicPartition::new("clicks", 1)).unwrap();
    let mut events =
        read_until(&mut reader, |it, _| it.partitions().state(fast) == PartitionState::Paused);

    // Meanwhile another reader has the time to fetch all of it.
    assert_eq!(read_to_end(open(&small.clone().until_end()).unwrap()).len(), 20_001);
    assert!(reader.poll(Duration::from_millis(10)).unwrap().is_none());
    let stats = &reader.handle().stats()[1];
    assert_eq!((stats.offset, stats.lag, stats.status), (12, 19_988, Lagging));

    mock.cluster.broker_down(2).unwrap();
    mock.write(0, [30_000]);
    events.extend(read_until(&mut reader, |it, _| it.handle().stats()[1].offset > 12));
    events.extend(std::iter::from_fn(|| reader.poll(Duration::from_millis(100)).unwrap()));
    assert!(events.len() < 1000, "{} records had been fetched", events.len());

    mock.cluster.broker_up(2).unwrap();
    events.extend(read_until(&mut reader, |it, _| it.partitions().watermark() == ms(19_999)));
    events.retain(|event| *event.value() == 1);
    assert!(times(&events).into_iter().eq(0..20_000));
}

#[test]
fn a_partition_that_waits_is_copied_and_no_longer_fetched_although_its_queue_has_room() {
    let mock = Mock::new(2);
    mock.write(0, [0]);
    let headers = || OwnedHeaders::new().insert(Header { key: "from", value: Some("web") });
    let write = |times: std::ops::Range<i64>| {
        for time in times {
            mock.send(mock.record(1).key("ann").payload("").timestamp(time).headers(headers()));
        }
        mock.flush();
    };
    let decode = |record: &Record<'_>| match record.key() {
        Some(key) => {
            assert_eq!((key, record.header("from")), (&b"ann"[..], Some(&b"web"[..])));
            Ok(Some((1, record.timestamp()?)))
        }
        None => decode(record),
    };
    write(100..300);
    let partitions = Partitions::new().with_max_drift(Duration::from_millis(10));
    let mut reader = Reader::open(&mock.topics(), partitions, bound(0), decode).unwrap();
    let mut events = read_until(&mut reader, |_, events| events.len() == 2);
    // The client goes by real time in judging how fast a partition is read.
    assert!(reader.poll(Duration::from_secs(2)).unwrap().is_none());

    write(300..400);
    assert_eq!(
        read_to_end(
            Reader::open(&mock.topics().until_end(), Partitions::new(), bound(0), decode).unwrap()
        )
        .len(),
        301
    );
    mock.cluster.broker_down(2).unwrap();
    mock.write(0, [1000]);
    events.extend(read_until(&mut reader, |it, _| it.partitions().watermark() >= ms(299)));
    assert!(reader.poll(Duration::from_millis(100)).unwrap().is_none());

    mock.cluster.broker_up(2).unwrap();
    events.extend(read_until(&mut reader, |it, _| statuses(&it.handle()) == [CaughtUp; 2]));
    events.retain(|event| *event.value() == 1);
    assert!(times(&events).into_iter().eq(100..400));
}

#[test]
fn records_that_are_queued_when_their_partition_is_paused_are_freed() {
    log::listen();
    let mock = Mock::new(2);
    mock.write(0, [0]);
    mock.write(1, 100..8100);
    // With 64 partitions, no more than 3,125 records of each are copied.
    (2..64).for_each(|n| mock.cluster.create_topic(&format!("empty-{n}"), 1, 1).unwrap());
    let names = (2..64).map(|n| format!("empty-{n}")).chain(["clicks".into()]);
    let topics = Topics::new(&mock.address, names).timeout(PATIENCE);
    let topics =
        topics.set("queued.max.messages.kbytes", "9000").set("queued.min.messages", "9000");
    let topics = topics.set("client.id", "paused-queue").set("statistics.interval.ms", "50");
    let queued = || {
        let log = log::so_far();
        let mut all = log.lines().rev().filter(|line| line.contains("\"paused-queue\""));
        let fetching = all.find(|line| line.contains("\"desired\":true"))?;
        let stats: serde_json::Value = serde_json::from_str(fetching).unwrap();
        stats["topics"]["clicks"]["partitions"]["1"]["fetchq_cnt"].as_u64()
    };
    let partitions = Partitions::new().with_max_drift(Duration::from_millis(10));
    let mut reader = Reader::open(&topics, partitions, bound(0), decode).unwrap();
    // This starts the thread that logs the statistics.
    let mut events = Vec::from_iter(reader.poll(Duration::ZERO).unwrap());
    wait_until(|| queued() > Some(7000));
    events.extend(read_until(&mut reader, |_, _| queued() == Some(0)));
    assert!(events.len() <= 2, "{} records were read", events.len());
}

#[test]
fn only_a_record_that_makes_an_event_ends_idleness() {
    let mock = Mock::new(2);
    mock.write(1, [10]);
    let (mut reader, clock) = open_idling(&mock.topics());
    pass_time_until(&mut reader, &clock, &[Idle, Idle]);
    // The clock stands still from here on, so a silence that began again would never be long enough.
    mock.send(mock.record(1));
    mock.flush();
    read_until(&mut reader, |it, _| {
        it.handle().stats()[1].offset == 2 && statuses(&it.handle()) == [Idle, Idle]
    });
    assert!(reader.partitions().is_idle());
    mock.write(1, [20]);
    read_until(&mut reader, |it, _| statuses(&it.handle()) == [Idle, CaughtUp]);
    assert!(!reader.partitions().is_idle());
}

#[test]
fn a_generator_follows_the_clock_only_once_the_backlog_is_read() {
    let mock = Mock::new(2);
    (0..2)
        .for_each(|partition| mock.with(&[("batch.num.messages", "50")]).write(partition, 0..500));
    mock.cluster.broker_round_trip_time(2, Duration::from_millis(20)).unwrap();
    let generator = WallClock::new(Duration::ZERO, Duration::from_secs(1));
    let reader = Reader::open(&mock.topics(), Partitions::new(), generator, decode).unwrap();
    let mut reader = reader.with_clock(ManualClock::new(ms(1_000_000)));
    let events = read_until(&mut reader, |it, _| it.partitions().watermark() == ms(999_000));
    assert_eq!(events.iter().filter(|event| !event.is_late()).count(), 1000);
}

#[test]
fn an_outlier_does_not_make_its_partition_wait_for_the_others() {
    let mock = Mock::new(2);
    mock.write(0, (0..100).map(|time| if time == 10 { 9_000_000 } else { time }));
    mock.write(1, 0..100);
    let partitions = Partitions::new().with_guard(Guard::max_jump(Duration::from_secs(1)));
    let reader = Reader::open(&mock.topics().until_end(), partitions, bound(0), decode).unwrap();
    let events = read_to_end(reader);
    assert_eq!(events.len(), 200);
    let usual = events[4..].iter().filter(|event| event.at() < ms(100));
    assert!(
        usual
            .into_iter()
            .all(|it| (0..=2).contains(&(it.at().as_millis() - it.watermark().as_millis())))
    );
}

#[test]
fn starts_and_stops_where_it_is_told() {
    let mock = Mock::new(2);
    mock.write(0, [1, 3, 5]);
    mock.write(1, [2, 4]);
    let given = Start::Offsets([(TopicPartition::new("clicks", 0), 2)].into());
    let [all, none, some] = [Start::Earliest, Start::Latest, given]
        .map(|start| open(&mock.topics().start_at(start).until_end()).unwrap());
    let mut live = open(&mock.topics().start_at(Start::Latest)).unwrap();
    mock.write(0, [7]);

    assert_eq!(times(&read_to_end(all)), [1, 2, 3, 4, 5]);
    assert_eq!(times(&read_to_end(none)), [0; 0]);
    assert_eq!(times(&read_to_end(some)), [5, 2, 4]);
    assert_eq!(times(&read_until(&mut live, |_, events| !events.is_empty())), [7]);
    live.handle().close();
    assert_eq!(times(&read_to_end(live)), [0; 0]);
}

#[test]
fn goes_on_from_saved_offsets_and_partitions() {
    let mock = Mock::new(2);
    mock.write(0, [10, 30, 25, 50]);
    mock.write(1, [20, 40]);
    let (mut reader, _) = open_idling(&mock.topics().set("group.id", "reports"));
    assert_eq!(times(&read_until(&mut reader, |_, events| events.len() == 4)), [10, 20, 30, 40]);
    let (offsets, saved) = (reader.offsets(), reader.partitions().save());
    reader.commit(&offsets);
    drop(reader);
    assert_eq!(mock.committed("reports", 2), [Offset::Offset(2); 2]);

    let (saved, offsets) =
        bincode::deserialize(&bincode::serialize(&(saved, offsets)).unwrap()).unwrap();
    let (partitions, clock) = (Partitions::restore(saved, ms(0)).unwrap(), ManualClock::new(ms(0)));
    let topics = mock.topics().start_at(Start::Offsets(offsets));
    let mut reader =
        Reader::open(&topics, partitions, bound(0), decode).unwrap().with_clock(clock.clone());
    let events = read_until(&mut reader, |_, events| events.len() == 2);
    assert_eq!((times(&events), events[0].watermark()), (vec![25, 50], ms(30)));
    // The idle timeout was saved too.
    pass_time_until(&mut reader, &clock, &[Idle, Idle]);
}

#[test]
fn restored_partitions_can_have_a_new_bound_from_the_saved_watermark() {
    let mock = Mock::new(1);
    mock.write(0, [1, 50, 2]);
    let mut reader = open(&mock.topics()).unwrap();
    read_until(&mut reader, |_, events| events.len() == 1);
    let partitions = Partitions::restore(reader.partitions().save(), ms(0)).unwrap();
    let topics = mock.topics().start_at(Start::Offsets(reader.offsets())).until_end();
    let reader = Reader::open(&topics, partitions, bound(100), decode).unwrap();
    let events = read_to_end(reader.replacing_generators());
    assert_eq!(Vec::from_iter(events.iter().map(|it| it.watermark())), [ms(1); 2]);
}

#[test]
fn restored_partitions_read_their_backlog_before_they_follow_the_clock() {
    let mock = Mock::new(1);
    let open = |partitions, start, now| {
        let generator = WallClock::new(Duration::ZERO, Duration::ZERO);
        let reader = Reader::open(&mock.topics().start_at(start), partitions, generator, decode);
        reader.unwrap().with_clock(ManualClock::new(ms(now)))
    };
    mock.write(0, [1]);
    let mut reader = open(Partitions::new(), Start::Earliest, 1);
    read_until(&mut reader, |it, _| statuses(&it.handle()) == [CaughtUp]);

    mock.write(0, [2, 3, 11, 12]);
    let partitions = Partitions::restore(reader.partitions().save(), ms(60_000)).unwrap();
    let mut reader = open(partitions, Start::Offsets(reader.offsets()), 60_000);
    let events = read_until(&mut reader, |it, _| it.partitions().watermark() == ms(60_000));
    assert_eq!(events.iter().filter(|event| !event.is_late()).count(), 4);
}

#[test]
fn reads_every_part_of_a_record_from_several_topics() {
    let mock = Mock::new(1);
    mock.cluster.create_topic("views", 1, 1).unwrap();
    let header = |value| Header { key: "from", value: Some(value) };
    let headers = OwnedHeaders::new().insert(header("proxy")).insert(header("web"));
    mock.send(mock.record(0).key("ann").payload("home").timestamp(7).headers(headers));
    mock.flush();
    let views = Topic::new(&mock.address, "views", &[]);
    views.send(views.record(0).timestamp(8));
    views.flush();

    let describe = |record: &Record<'_>| {
        let parts = [record.key(), record.value(), record.header("from")];
        let parts = parts.map(|part| str::from_utf8(part.unwrap_or(b"-")).unwrap()).join(" ");
        Ok(Some((
            format!("{} {} {parts}", record.partition(), record.offset()),
            record.timestamp()?,
        )))
    };
    let topics = Topics::new(&mock.address, ["views", "clicks"]).timeout(PATIENCE).until_end();
    let events = read_to_end(Reader::open(&topics, Partitions::new(), bound(0), describe).unwrap());
    assert_eq!(times(&events), [7, 8]);
    assert_eq!(
        [events[0].value(), events[1].value()],
        ["clicks-0 0 ann home web", "views-0 0 - - -"]
    );
}

#[test]
fn reads_every_compression() {
    let mock = Mock::new(1);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        mock.with(&[("compression.codec", codec)]).write(0, [1_000_000; 100]);
    }
    assert_eq!(times(&read_to_end(open(&mock.topics().until_end()).unwrap())), [1_000_000; 400]);
}
