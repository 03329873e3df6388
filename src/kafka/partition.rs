//! A partition's name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One partition of one topic. It prints as Kafka's tools do, `clicks-3`, and explanations call it
/// that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicPartition {
    topic: String,
    partition: i32,
}

impl TopicPartition {
    /// Partition number `partition` of `topic`.
    pub fn new(topic: impl Into<String>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The inverse of printing it.
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (topic, partition) = name.rsplit_once('-')?;
        Some(Self::new(topic, partition.parse().ok()?))
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_name_a_partition_as_it_prints() {
        let partition = TopicPartition::new("web-clicks", 12);
        assert_eq!(partition.to_string(), "web-clicks-12");
        assert_eq!(TopicPartition::parse("web-clicks-12"), Some(partition));
    }
}
