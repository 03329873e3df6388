//! Reads Kafka topics, with a watermark for each partition.
//!
//! In a job, add the source with [`Job::kafka_source`](crate::executor::Job::kafka_source); the
//! manual's `docs/kafka.md` has an example. In an executor of your own, use a [`Reader`]:
//!
//! ```
//! use std::time::Duration;
//! use waterline::kafka::{Reader, Topics};
//! use waterline::source::{BoundedOutOfOrderness, Partitions};
//! # use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
//! # let cluster = rdkafka::mocking::MockCluster::new(1)?;
//! # cluster.create_topic("clicks", 2, 1)?;
//! # let brokers = cluster.bootstrap_servers();
//! # let producer: BaseProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", &brokers).create()?;
//! # for (partition, time) in [(0, 9000), (0, 9900), (1, 1000), (1, 500)] {
//! #     let record = BaseRecord::<(), ()>::to("clicks").partition(partition).timestamp(time);
//! #     producer.send(record).unwrap();
//! # }
//! # producer.flush(None)?;
//!
//! // Partition 0 has records at 9000 and 9900 ms, and partition 1 at 1000 and 500.
//! let topics = Topics::new(&brokers, ["clicks"]).until_end();
//! let generator = BoundedOutOfOrderness::new(Duration::from_millis(100));
//! let mut reader = Reader::open(&topics, Partitions::new(), generator, |record| {
//!     Ok(Some((record.offset(), record.timestamp()?)))
//! })?;
//!
//! let mut late = Vec::new();
//! while !reader.partitions().is_closed() {
//!     let event = reader.poll(Duration::from_secs(1))?;
//!     late.extend(event.filter(|event| event.is_late()).map(|event| event.at().as_millis()));
//!     // Pass on `reader.partitions().watermark()` and `is_idle()` here.
//! }
//! assert_eq!(late, [500]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
mod compaction;
mod config;
mod consumer;
mod context;
mod continuity;
mod error;
mod feeds;
mod handle;
mod monitor;
mod offsets;
mod partition;
mod position;
mod progress;
mod queue;
mod reader;
mod record;
mod source;
mod start;
mod topics;

pub use error::KafkaError;
pub use handle::{KafkaHandle, PartitionStats};
pub use offsets::Offsets;
pub use partition::TopicPartition;
pub use progress::Status;
pub use reader::Reader;
pub use record::{Decoded, Record, Undecodable};
pub use source::KafkaSource;
pub use topics::{AfterLoss, Start, Topics};
