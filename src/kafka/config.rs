//! The settings of a source's two librdkafka clients.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use super::error::Result;
use super::{KafkaError, Topics};

/// Settings that the source's promises rest on, each with its value and the reason.
const FIXED: [(&str, &str, &str); 4] = [
    ("allow.auto.create.topics", "false", "a misspelt topic must be an error"),
    ("auto.offset.reset", "error", "records that have been removed must not be skipped silently"),
    ("enable.auto.commit", "false", "offsets are committed after each checkpoint"),
    ("enable.partition.eof", "true", "it tells the source when it has caught up"),
];

/// How much one partition's queue may hold.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) records: usize,
    pub(super) kilobytes: usize,
}

impl Share {
    pub(super) const UNLIMITED: Self = Self { records: usize::MAX, kilobytes: usize::MAX };

    pub(super) fn among(partitions: usize) -> Self {
        let [records, kilobytes] = [200_000, 65_536].map(|all| (all / partitions.max(1)).max(1024));
        Self { records, kilobytes }
    }
}

/// For the client that fetches the records.
pub(super) fn fetching(topics: &Topics, share: Share) -> Result<ClientConfig> {
    let mut config = configure(
        topics,
        &[
            // librdkafka assigns nothing without a group, though this client never joins it.
            ("group.id", "waterline"),
            ("enable.auto.offset.store", "false"),
            // A damaged timestamp could send the watermark ahead.
            ("check.crcs", "true"),
            // These apply to each queue, and each partition has its own.
            ("queued.min.messages", &share.records.to_string()),
            ("queued.max.messages.kbytes", &share.kilobytes.to_string()),
            // A partition whose queue was full waits this long, and then for any fetch in flight.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "50"),
        ],
    )?;
    // Only this log gives the topics' ids.
    let debug = config.get("debug").map_or("metadata".into(), |more| format!("metadata,{more}"));
    config.set("debug", debug);
    Ok(config)
}

/// For the client that asks about partitions and offsets, and commits them.
pub(super) fn monitoring(topics: &Topics) -> Result<ClientConfig> {
    // Closing waits as long as this for a commit that has no broker to go to.
    let mut config = configure(topics, &[("session.timeout.ms", "6000")])?;
    // So that end offsets count open transactions, whose records are still to come.
    config.set("isolation.level", "read_uncommitted");
    Ok(config)
}

fn configure(topics: &Topics, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Debug).set("client.id", "waterline");
    for &(key, value) in defaults {
        config.set(key, value);
    }
    for (key, value) in &topics.settings {
        check(key, value)?;
        config.set(key, value);
    }
    for (key, value, _) in FIXED {
        config.set(key, value);
    }
    // No group is joined, and the newer protocol refuses `session.timeout.ms`.
    config.set("group.protocol", "classic").set("bootstrap.servers", &topics.brokers);
    Ok(config)
}

fn check(key: &str, value: &str) -> Result<()> {
    let name = key.strip_prefix("topic.").unwrap_or(key);
    let reason = match FIXED.iter().find(|fixed| fixed.0 == name) {
        Some(&(_, fixed, reason)) if !value.eq_ignore_ascii_case(fixed) => reason,
        None if matches!(key, "bootstrap.servers" | "metadata.broker.list") => {
            "the brokers are given with the topic"
        }
        _ => return Ok(()),
    };
    Err(KafkaError::Settings(format!("`{key}` cannot be changed, since {reason}; leave it out")))
}
