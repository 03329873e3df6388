use super::{TopicPartition, Undecodable};
use crate::executor::FeedError;
use crate::source::SourceError;

const AFTER_LOSS: &str = "to accept the loss and go on from the earliest or the nearest offset, start \
                          again with `Topics::after_loss`, or `--after-loss` in the command";

/// Why Kafka cannot be read. None of these holds the value of a secret setting.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KafkaError {
    /// The topics, the brokers or a client setting cannot be used as given.
    #[error("{0}")]
    Settings(String),
    /// No broker answered in time at the start, or one refused the client's credentials.
    #[error("cannot connect to Kafka at {brokers}: {reason}")]
    #[non_exhaustive]
    Connection {
        /// The brokers, as they were given.
        brokers: String,
        /// The last thing that went wrong.
        reason: String,
    },
    /// The topic does not exist, or has been deleted.
    #[error("Kafka has no topic `{0}`; check the name, or create it first")]
    UnknownTopic(String),
    /// There is an offset to go on from for a partition, as it prints, that is not being read.
    #[error(
        "there is an offset for `{0}`, which is not a partition of the topics being read; read its \
         topic too, add the partition if the topic lacks it, or start without that offset or its \
         checkpoint"
    )]
    UnknownPartition(String),
    /// The topic with this name is not the one that was being read.
    #[error(
        "`{0}` is not the topic that was being read: it has been deleted and created again, or is on \
         another cluster; {AFTER_LOSS}"
    )]
    TopicReplaced(String),
    /// The next record to read is not on the broker, or its offset has been given to another.
    #[error("cannot go on from offset {offset} of `{partition}`: {reason}; {AFTER_LOSS}")]
    #[non_exhaustive]
    OffsetOutOfRange {
        /// Its partition.
        partition: TopicPartition,
        /// Its offset.
        offset: i64,
        /// What the broker has instead.
        reason: String,
    },
    /// The function that decodes records returned an error.
    #[error(transparent)]
    Undecodable(Box<Undecodable>),
    /// The client met an error that trying again will not mend, such as a damaged batch or a
    /// missing permission.
    #[error("cannot read {subject}: {reason}")]
    #[non_exhaustive]
    Read {
        /// The topic, or the partition and offset.
        subject: String,
        /// What the client said.
        reason: String,
    },
    /// [`KafkaHandle::stop`](super::KafkaHandle::stop) was called.
    #[error("reading was stopped before the end of the input")]
    Stopped,
    /// The job or the partitions that the records go to refused them.
    #[error(transparent)]
    Feed(#[from] FeedError),
}

impl From<SourceError> for KafkaError {
    fn from(error: SourceError) -> Self {
        Self::Feed(error.into())
    }
}

pub(super) type Result<T> = std::result::Result<T, KafkaError>;
