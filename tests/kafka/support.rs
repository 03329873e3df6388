use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::ToBytes;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{
    BaseProducer, BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext,
};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use waterline::executor::Event;
use waterline::kafka::{Decoded, KafkaError, KafkaHandle, Reader, Record, Status, Topics};
use waterline::source::{BoundedOutOfOrderness, Generator, Partitions};
use waterline::{ManualClock, Timestamp};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn bound(millis: u64) -> BoundedOutOfOrderness {
    BoundedOutOfOrderness::new(Duration::from_millis(millis))
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "the condition never came true");
        thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

pub fn statuses(handle: &KafkaHandle) -> Vec<Status> {
    handle.stats().iter().map(|partition| partition.status).collect()
}

/// Counts the records that were not written.
#[derive(Default)]
pub struct Failures(AtomicU64);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.fetch_add(result.is_err().into(), Ordering::Relaxed);
    }
}

/// A topic on either kind of cluster, and a producer for it.
pub struct Topic {
    pub address: String,
    pub name: String,
    pub producer: BaseProducer<Failures>,
}

impl Topic {
    pub fn new(address: &str, name: &str, settings: &[(&str, &str)]) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", address).set("enable.idempotence", "true");
        config.set("reconnect.backoff.max.ms", "200").set("queue.buffering.max.messages", "0");
        settings.iter().for_each(|&(key, value)| _ = config.set(key, value));
        let producer = config.create_with_context(Failures::default()).unwrap();
        Self { address: address.into(), name: name.into(), producer }
    }

    /// The same topic, written with other settings.
    pub fn with(&self, settings: &[(&str, &str)]) -> Self {
        Self::new(&self.address, &self.name, settings)
    }

    pub fn topics(&self) -> Topics {
        let topics = Topics::new(&self.address, [&self.name]).timeout(PATIENCE / 3);
        topics.check_every(Duration::from_millis(10)).set("reconnect.backoff.max.ms", "200")
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, str, str> {
        BaseRecord::to(&self.name).partition(partition)
    }

    pub fn send<K: ToBytes + ?Sized, V: ToBytes + ?Sized>(&self, record: BaseRecord<'_, K, V>) {
        self.producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    pub fn flush(&self) {
        // `Producer::flush` serves one delivery report for each sleep.
        wait_until(|| {
            (0..1000).for_each(|_| self.producer.poll(Duration::ZERO));
            self.producer.in_flight_count() == 0
        });
        assert_eq!(self.producer.context().0.load(Ordering::Relaxed), 0);
    }

    /// Writes a record for each of `values`, and waits until the broker has them.
    pub fn write(&self, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        values
            .into_iter()
            .for_each(|it| self.send(self.record(partition).payload(&it.to_string())));
        self.flush();
    }

    /// The offsets that `group` has for the first `partitions`.
    pub fn committed(&self, group: &str, partitions: i32) -> Vec<Offset> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("group.id", group);
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, partitions - 1);
        let list = config.create::<BaseConsumer>().unwrap().committed_offsets(list, PATIENCE);
        list.unwrap().elements().iter().map(|it| it.offset()).collect()
    }
}

/// A mock cluster with one topic, `clicks`. Broker `n + 1` leads its partition `n`.
pub struct Mock {
    topic: Topic,
    pub cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Mock {
    pub fn new(partitions: i32) -> Self {
        let cluster = MockCluster::new(partitions).unwrap();
        cluster.create_topic("clicks", partitions, 1).unwrap();
        (0..partitions).for_each(|n| cluster.partition_leader("clicks", n, Some(n + 1)).unwrap());
        Self { topic: Topic::new(&cluster.bootstrap_servers(), "clicks", &[]), cluster }
    }
}

impl Deref for Mock {
    type Target = Topic;

    fn deref(&self) -> &Topic {
        &self.topic
    }
}

/// A record's value is its time in milliseconds, and its event is its partition's number.
pub fn decode(record: &Record<'_>) -> Decoded<i32> {
    let Some(value) = record.value() else { return Ok(None) };
    Ok(Some((record.partition().partition(), ms(str::from_utf8(value)?.trim().parse()?))))
}

pub type Ascending = Reader<i32, BoundedOutOfOrderness>;

pub fn open(topics: &Topics) -> Result<Ascending, KafkaError> {
    Reader::open(topics, Partitions::new(), bound(0), decode)
}

/// A reader with [`IDLE_TIMEOUT`], and its clock.
pub fn open_idling(topics: &Topics) -> (Ascending, ManualClock) {
    let (partitions, clock) =
        (Partitions::new().with_idle_timeout(IDLE_TIMEOUT), ManualClock::new(ms(0)));
    let reader = Reader::open(topics, partitions, bound(0), decode).unwrap();
    (reader.with_clock(clock.clone()), clock)
}

/// Polls until `done`, which is given the events so far, and returns them.
#[track_caller]
pub fn read_until<T, G: Generator<T> + Clone>(
    reader: &mut Reader<T, G>,
    mut done: impl FnMut(&Reader<T, G>, &[Event<T>]) -> bool,
) -> Vec<Event<T>> {
    let (began, mut events) = (Instant::now(), Vec::new());
    while !done(reader, &events) {
        assert!(began.elapsed() < PATIENCE, "stuck: {reader:?} {:?}", reader.handle());
        events.extend(reader.poll(Duration::from_millis(5)).unwrap());
    }
    events
}

#[track_caller]
pub fn read_to_end<T, G: Generator<T> + Clone>(mut reader: Reader<T, G>) -> Vec<Event<T>> {
    read_until(&mut reader, |reader, _| reader.partitions().is_closed())
}

/// Polls until the partitions have the `wanted` statuses. An idle timeout passes between polls.
#[track_caller]
pub fn pass_time_until(reader: &mut Ascending, clock: &ManualClock, wanted: &[Status]) -> Vec<i64> {
    times(&read_until(reader, |reader, _| {
        clock.advance(IDLE_TIMEOUT);
        statuses(&reader.handle()) == wanted
    }))
}

/// Polls until it fails, and returns the error with the events from before it.
#[track_caller]
pub fn read_to_error(reader: &mut Ascending) -> (Vec<i64>, KafkaError) {
    let (began, mut events) = (Instant::now(), Vec::new());
    loop {
        assert!(began.elapsed() < PATIENCE && !reader.partitions().is_closed(), "no error");
        match reader.poll(Duration::from_millis(5)) {
            Ok(event) => events.extend(event),
            Err(error) => return (times(&events), error),
        }
    }
}

pub fn times<T>(events: &[Event<T>]) -> Vec<i64> {
    events.iter().map(|event| event.at().as_millis()).collect()
}
