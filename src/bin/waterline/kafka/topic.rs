//! A topic as the flags describe it, and what both subcommands do with its records and errors.

use std::borrow::Cow;
use std::fs;
use std::sync::Once;

use waterline::kafka::{self, KafkaHandle, Record, Start, Topics};

use super::{AfterLoss, KafkaOptions, SCHEME};
use crate::failure::{Failure, Result, note};
use crate::input::{Decoder, Doubt, Event, Flaw, TimeOptions};
use crate::text::printable;

/// A setting with one of these in its name would show a secret to whoever can list processes.
const ONLY_IN_A_FILE: [&str; 6] =
    ["password", "passphrase", "secret", "key.pem", "jaas", "bearer.config"];

pub struct Topic {
    pub(super) topics: Topics,
    pub(super) until_end: bool,
    pub(super) record_time: bool,
    names: String,
}

impl Topic {
    /// `address` is what follows the scheme. It may hold a password, so no error quotes it.
    pub(super) fn new(address: &str, options: &KafkaOptions, times: &TimeOptions) -> Result<Self> {
        if address.contains(['@', '?']) {
            return Err(Failure::usage(format!(
                "a {SCHEME} address takes no user, password or settings; pass them with `--kafka`"
            )));
        }
        let parts = address.trim_end_matches('/').split_once('/');
        let (brokers, names) = parts.ok_or_else(|| {
            Failure::usage(format!("the address has no topic; write {SCHEME}HOST:PORT/TOPIC"))
        })?;
        let mut topics = Topics::new(brokers, names.split(','));
        for setting in &options.kafka {
            topics = match setting.strip_prefix('@') {
                Some(path) => set_from_file(topics, path)?,
                None => set_from_flag(topics, setting)?,
            };
        }
        if let Some(start) = &options.start_at {
            topics = topics.start_at(parse_start(start, times)?);
        }
        let &KafkaOptions { until_end, record_time, .. } = options;
        let topics = if until_end { topics.until_end() } else { topics };
        let topics = topics.after_loss(match options.after_loss {
            None => kafka::AfterLoss::Fail,
            Some(AfterLoss::Earliest) => kafka::AfterLoss::Earliest,
            Some(AfterLoss::Nearest) => kafka::AfterLoss::Nearest,
        });
        Ok(Self { topics, until_end, record_time, names: names.into() })
    }

    /// It leaves out the brokers, which may change between a checkpoint and the next run.
    pub fn name(&self) -> String {
        format!("topic {}", self.names)
    }
}

fn parse_start(text: &str, times: &TimeOptions) -> Result<Start> {
    match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => times.read_flag(text).map(Start::Time).ok_or_else(|| {
            Failure::usage(format!(
                "`--start-at {text}` is not earliest, latest, or a time such as 2024-05-06T10:00Z"
            ))
        }),
    }
}

fn key_and_value<'a>(setting: &'a str, place: &str) -> Result<(&'a str, &'a str)> {
    let is_key =
        |key: &str| key.trim().bytes().all(|it| it.is_ascii_alphanumeric() || b"._".contains(&it));
    let setting = setting.split_once('=').filter(|(key, _)| is_key(key));
    let (key, value) =
        setting.ok_or_else(|| Failure::usage(format!("{place} is not KEY=VALUE")))?;
    Ok((key.trim(), value.trim()))
}

fn set_from_flag(topics: Topics, setting: &str) -> Result<Topics> {
    let (key, value) = key_and_value(setting, "a `--kafka` setting")?;
    if ONLY_IN_A_FILE.iter().any(|word| key.contains(word)) {
        return Err(Failure::usage(format!(
            "other users can see a command line, so put `{key}=...` in a file and pass \
             `--kafka @FILE`"
        )));
    }
    Ok(topics.set(key, value))
}

fn set_from_file(topics: Topics, path: &str) -> Result<Topics> {
    let text = fs::read_to_string(path)
        .map_err(|error| Failure::usage(format!("cannot read `--kafka @{path}`: {error}")))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.try_fold(topics, |topics, (number, line)| {
        let (key, value) = key_and_value(line, &format!("{path}:{number}"))?;
        Ok(topics.set(key, value))
    })
}

/// Reads `record` into `event`, and returns its value. A tombstone has none, and neither
/// has a bad row that is skipped.
#[inline]
pub(super) fn decode<'a>(
    decoder: &mut Decoder,
    record: &'a Record<'_>,
    record_time: bool,
    event: &mut Event,
) -> Result<Option<Cow<'a, [u8]>>> {
    let place = || format!("offset {} of {}", record.offset(), record.partition());
    let Some(value) = record.value() else {
        static FIRST_TOMBSTONE: Once = Once::new();
        FIRST_TOMBSTONE.call_once(|| {
            note(format_args!(
                "Passing over tombstones, which have no value. The first is at {}.",
                place()
            ));
        });
        return Ok(None);
    };
    let mut read = || {
        if record_time {
            event.time = record.timestamp().map_err(|_| bad_timestamp(record))?;
        }
        decoder.read_value(record.key().unwrap_or_default(), value, event)
    };
    match read() {
        Ok(json) => Ok(Some(json)),
        Err(flaw) => decoder.skip(flaw, place, value.trim_ascii()).map(|()| None),
    }
}

fn bad_timestamp(record: &Record<'_>) -> Flaw {
    Flaw::bad(match record.raw_timestamp() {
        Some(raw) => format!("has the timestamp {raw}, which is not in milliseconds; use `--time`"),
        None => "has no timestamp; use `--time`".into(),
    })
}

/// Tells the user why no rows come, once for each reason.
pub(super) struct Delays {
    topic: String,
    was_out: bool,
    awaited_transaction: bool,
    doubt: Doubt,
}

impl Delays {
    pub(super) fn new(topic: String) -> Self {
        Self { topic, was_out: false, awaited_transaction: false, doubt: Doubt::default() }
    }

    pub(super) fn note(&mut self, kafka: &KafkaHandle, decoder: &Decoder) {
        self.doubt.set(decoder.doubt(&self.topic));
        self.doubt.warn_if_due();
        let outage = kafka.outage();
        match (std::mem::replace(&mut self.was_out, outage.is_some()), outage) {
            (false, Some(why)) => note(format_args!("Waiting for Kafka: {}", printable(&why))),
            (true, None) => note("Kafka answers again."),
            _ => {}
        }
        let awaiting = kafka.stats().into_iter().find(|it| it.awaits_transaction);
        if let Some(stats) = awaiting.as_ref().filter(|_| !self.awaited_transaction) {
            note(format_args!(
                "Waiting for the open transaction at offset {} of {} to be committed or aborted.",
                stats.offset, stats.partition
            ));
        }
        self.awaited_transaction = awaiting.is_some();
    }
}
