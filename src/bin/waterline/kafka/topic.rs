//! A topic as the flags describe it, and what both subcommands do with its records and errors.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use waterline::kafka::{KafkaHandle, Record, Topics};

use super::{KafkaOptions, SCHEME};
use crate::failure::{Failure, Result, note};
use crate::input::{Decoder, Event};
use crate::text::printable;

pub struct Topic {
    pub(super) topics: Topics,
    pub(super) until_end: bool,
    pub(super) record_time: bool,
    names: String,
}

impl Topic {
    /// `address` is what follows the scheme. It may hold a password, so no error quotes it.
    pub(super) fn new(address: &str, options: &KafkaOptions) -> Result<Self> {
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
                None => set(topics, setting, "a `--kafka` setting")?,
            };
        }
        let &KafkaOptions { until_end, record_time, .. } = options;
        let topics = if until_end { topics.until_end() } else { topics };
        Ok(Self { topics, until_end, record_time, names: names.into() })
    }

    /// It leaves out the brokers, which may change between a checkpoint and the next run.
    pub fn name(&self) -> String {
        format!("topic {}", self.names)
    }
}

fn set(topics: Topics, setting: &str, place: &str) -> Result<Topics> {
    let is_key =
        |key: &str| key.trim().bytes().all(|it| it.is_ascii_alphanumeric() || b"._".contains(&it));
    let setting = setting.split_once('=').filter(|(key, _)| is_key(key));
    let (key, value) =
        setting.ok_or_else(|| Failure::usage(format!("{place} is not KEY=VALUE")))?;
    Ok(topics.set(key.trim(), value.trim()))
}

fn set_from_file(topics: Topics, path: &str) -> Result<Topics> {
    let text = fs::read_to_string(path)
        .map_err(|error| Failure::usage(format!("cannot read `--kafka @{path}`: {error}")))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.try_fold(topics, |topics, (number, line)| set(topics, line, &format!("{path}:{number}")))
}

/// The event in `record`, unless that has no value or is a bad row to be skipped.
#[inline]
pub(super) fn decode<'a>(
    decoder: &'a mut Decoder,
    record: &Record<'_>,
    record_time: bool,
) -> Result<Option<&'a Event>> {
    let Some(json) = record.value().map(<[u8]>::trim_ascii).filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let place = || format!("offset {} of {}", record.offset(), record.partition());
    if record_time {
        let missing = |_| Failure::usage(format!("{} has no timestamp; use `--time`", place()));
        decoder.event.time = record.timestamp().map_err(missing)?;
    }
    match decoder.read_json(json) {
        Ok(()) => Ok(Some(&decoder.event)),
        Err(flaw) => decoder.skip(flaw, place, json).map(|()| None),
    }
}

/// For what a decoding closure shares. A panic in it fails the run by itself.
pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the user when the brokers stop answering, and when they answer again.
pub(super) fn note_outage(kafka: &KafkaHandle, was_out: &mut bool) {
    let outage = kafka.outage();
    match (std::mem::replace(was_out, outage.is_some()), outage) {
        (false, Some(why)) => note(format_args!("Waiting for Kafka: {}", printable(&why))),
        (true, None) => note("Kafka answers again."),
        _ => {}
    }
}
