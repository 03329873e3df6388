//! Everything that librdkafka says comes through here, and has its secrets taken out.
//!
//! Two facts are to be had only from the wording of its messages: the offset at which a partition
//! ends, and a topic's id. The tests in `tests/kafka/wording.rs` fail if either changes.

use std::cmp::Reverse;
use std::collections::HashMap;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, TopicPartitionList};

use super::Topics;
use super::position::TopicId;
use crate::sync::{Counter, Mutex, OnceLock, lock};

/// A setting is secret if its name has one of these in it.
const SECRET: [&str; 7] =
    ["password", "passphrase", "secret", "token", "pem", "jaas", "bearer.config"];

/// The values of the secret settings, longest first, since one may contain another.
#[derive(Clone)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(topics: &Topics) -> Self {
        let names_secret =
            |text: &str| SECRET.iter().any(|word| text.to_lowercase().contains(word));
        // A secret may have been typed on the line of another setting, whose error would quote it.
        let is_secret = |key: &str, value: &str| {
            names_secret(key) || value.rsplit_once('=').is_some_and(|(left, _)| names_secret(left))
        };
        let secret = topics.settings.iter().filter(|(key, value)| is_secret(key, value));
        let mut values = Vec::new();
        for (_, value) in secret {
            // librdkafka quotes a list of `name=value` from the one that it cannot parse.
            let parts = value.split_whitespace().chain(value.split(','));
            let parts = parts.map(str::trim).filter(|part| part.contains('='));
            values.extend(parts.chain([value.trim()]).map(String::from));
        }
        values.retain(|value| !value.is_empty());
        values.sort_by_key(|value| Reverse(value.len()));
        Self(values)
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[secret]"))
    }
}

/// rdkafka returns only the code of an error from `poll`, having passed its text to this first.
pub(super) struct Context {
    secrets: Secrets,
    last_error: Mutex<Option<(RDKafkaErrorCode, String)>>,
    last_end: Mutex<Option<i64>>,
    /// The first id that each topic was seen with.
    topic_ids: Mutex<HashMap<String, TopicId>>,
    /// A topic that has since been seen with another.
    pub(super) replaced: OnceLock<String>,
    /// How many events it has been given, including those for which `poll` returns nothing.
    pub(super) events: Counter,
}

impl Context {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            last_error: Mutex::default(),
            last_end: Mutex::default(),
            topic_ids: Mutex::default(),
            replaced: OnceLock::new(),
            events: Counter::default(),
        }
    }

    pub(super) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        lock(&self.topic_ids).get(topic).copied()
    }

    /// The fullest text there is for `error`.
    pub(super) fn describe(&self, error: &KafkaError) -> String {
        match (error.rdkafka_error_code(), &*lock(&self.last_error)) {
            (Some(code), Some((last, text))) if code == *last => text.clone(),
            (Some(code), _) => code.to_string(),
            (None, _) => self.secrets.redact(&error.to_string()),
        }
    }

    /// The offset of the end-of-partition event that `poll` has just returned.
    pub(super) fn take_end(&self) -> Option<i64> {
        lock(&self.last_end).take()
    }
}

/// rdkafka leaves the offset out of an end-of-partition event, and the consumer's position does not
/// pass a gap that compaction has left at the end. Only the event's text has it.
fn end_offset(text: &str) -> Option<i64> {
    text.split_once("end of partition at offset ")?.1.split(' ').next()?.parse().ok()
}

/// librdkafka logs this when it learns a topic's id, and so before it fetches by that id. If the id is
/// a new one it goes on at the same offsets, and reports nothing else.
fn announced_id(text: &str) -> Option<(&str, TopicId)> {
    let (before, ids) = text.split_once(" changed id from ")?;
    let topic = before.rsplit(' ').next()?;
    Some((topic, TopicId::from_base64(ids.split_once(" to ")?.1)?))
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.events.add(1);
        if let Some((topic, id)) = announced_id(text)
            && *lock(&self.topic_ids).entry(topic.into()).or_insert(id) != id
        {
            self.replaced.get_or_init(|| topic.into());
        }
        if level as u8 <= RDKafkaLogLevel::Warning as u8 {
            tracing::warn!(target: "librdkafka", facility, "{}", self.secrets.redact(text));
        } else {
            tracing::debug!(target: "librdkafka", facility, "{}", self.secrets.redact(text));
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        self.events.add(1);
        let json = String::from_utf8_lossy(json);
        tracing::debug!(target: "librdkafka", facility = "STATS", "{}", self.secrets.redact(&json));
    }

    fn error(&self, error: KafkaError, text: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF) => *lock(&self.last_end) = end_offset(text),
            code => *lock(&self.last_error) = code.map(|code| (code, self.secrets.redact(text))),
        }
    }
}

impl ConsumerContext for Context {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.events.add(1);
        if let Err(error) = result {
            tracing::warn!("offsets were not committed to the group: {}", self.describe(&error));
        }
    }
}
