use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::Producer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use waterline::kafka::{KafkaError, Reader, Record};

use crate::support::*;

/// A topic's settings for compaction as soon as it is possible.
pub const COMPACTED: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("delete.retention.ms", "0"),
    ("max.compaction.lag.ms", "100"),
    ("min.cleanable.dirty.ratio", "0"),
];

/// Since Kafka 4.0 a topic refuses timestamps that are over an hour ahead, unless it has this.
pub const ANY_TIMESTAMP: (&str, &str) = ("message.timestamp.after.max.ms", "9223372036854775807");

/// Tests share the broker, unless they stop it.
static BROKER: RwLock<()> = RwLock::new(());

fn folder() -> PathBuf {
    std::env::var_os("WATERLINE_KAFKA_BROKER").expect("run these tests with .ci/kafka").into()
}

/// A file that `.ci/kafka-broker` has made.
pub fn path(name: &str) -> String {
    folder().join(name).display().to_string()
}

pub fn setting(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

/// A new topic on the broker.
pub struct Real<Guard = RwLockReadGuard<'static, ()>> {
    topic: Topic,
    admin: AdminClient<DefaultClientContext>,
    _guard: Guard,
}

impl Real {
    pub fn new(partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::create(BROKER.read().unwrap_or_else(PoisonError::into_inner), partitions, settings)
    }
}

impl Real<RwLockWriteGuard<'static, ()>> {
    pub fn alone(partitions: i32) -> Self {
        Self::create(BROKER.write().unwrap_or_else(PoisonError::into_inner), partitions, &[])
    }

    /// Kills the broker, calls `meanwhile`, and starts it again, even after a panic.
    pub fn restart(&self, meanwhile: impl FnOnce()) {
        let run = |verb| {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/kafka-broker");
            assert!(Command::new(script).arg(verb).arg(folder()).status().unwrap().success());
        };
        run("stop");
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        run("start");
        outcome.unwrap();
    }

    /// The length of partition 0's file.
    pub fn log_length(&self) -> u64 {
        std::fs::metadata(self.log_file()).unwrap().len()
    }

    /// Crashes the broker, which loses what partition 0's file has after `length`.
    pub fn cut_log_to(&self, length: u64) {
        self.restart(|| {
            let file = std::fs::File::options().write(true).open(self.log_file()).unwrap();
            file.set_len(length).unwrap();
        });
    }
}

impl<Guard> Real<Guard> {
    fn create(_guard: Guard, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let (address, name) = (setting("address"), format!("topic-{}", fastrand::u64(..)));
        let admin: AdminClient<_> =
            ClientConfig::new().set("bootstrap.servers", &address).create().unwrap();
        let real = Self { topic: Topic::new(&address, &name, &[]), admin, _guard };
        real.create_topic(partitions, settings);
        real
    }

    fn create_topic(&self, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1));
        let new = settings.iter().fold(new, |new, (key, value)| new.set(key, value));
        wait(self.admin.create_topics([&new], &options())).unwrap().remove(0).unwrap();
        self.wait_for(partitions as usize);
    }

    /// Deletes the topic and creates it with one partition. Returns a producer for the new one.
    pub fn make_again(&self) -> Topic {
        self.delete();
        wait_until(|| matches!(open(&self.topics()), Err(KafkaError::UnknownTopic(_))));
        self.create_topic(1, &[]);
        self.with(&[])
    }

    /// A producer that has begun a transaction.
    pub fn transaction(&self) -> Topic {
        let writer = self.with(&[("transactional.id", &format!("writer-{}", fastrand::u64(..)))]);
        writer.producer.init_transactions(PATIENCE).unwrap();
        writer.producer.begin_transaction().unwrap();
        writer
    }

    /// Waits until compaction has left partition 0 only the records at `offsets`.
    pub fn compact_until_it_has(&self, offsets: &[i64]) {
        let writer = self.transaction();
        wait_until(|| {
            // Only a write closes a segment for compaction, and this one leaves nothing to read.
            writer.send(writer.record(0).key("aborted").payload("9"));
            writer.flush();
            writer.producer.abort_transaction(PATIENCE).unwrap();
            writer.producer.begin_transaction().unwrap();
            let all = |record: &Record<'_>| Ok(Some(((), ms(record.offset()))));
            let (topics, partitions) = (self.topics().until_end(), Default::default());
            times(&read_to_end(Reader::open(&topics, partitions, bound(0), all).unwrap()))
                == offsets
        });
    }

    /// The first file of partition 0.
    pub fn log_file(&self) -> String {
        path(&format!("data/{}-0/{:020}.log", self.name, 0))
    }

    /// The broker hears of a change a moment after the controller has made it.
    fn wait_for(&self, partitions: usize) {
        wait_until(|| open(&self.topics()).is_ok_and(|it| it.offsets().len() == partitions));
    }

    pub fn grow_to(&self, partitions: usize) {
        let new = NewPartitions::new(&self.name, partitions);
        wait(self.admin.create_partitions([&new], &options())).unwrap().remove(0).unwrap();
        self.wait_for(partitions);
    }

    /// Removes the records of partition 0 that are before `offset`, as retention does.
    pub fn remove_before(&self, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        wait(self.admin.delete_records(&list, &options())).unwrap().elements()[0].error().unwrap();
    }

    pub fn delete(&self) {
        wait(self.admin.delete_topics(&[&self.name], &options())).unwrap().remove(0).unwrap();
    }
}

impl<Guard> Deref for Real<Guard> {
    type Target = Topic;

    fn deref(&self) -> &Topic {
        &self.topic
    }
}
