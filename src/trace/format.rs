//! The lines of a trace, for both reading and writing.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::time::{TimeDomain, Timer, Timestamp};
use crate::tracker::{Shutdown, Watermarks};

/// The version that recordings are written in. A plain trace has none.
pub(super) const VERSION: u64 = 2;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Line {
    Graph {
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<u64>,
        transforms: Vec<Transform>,
        clock: Time,
    },
    Initialize {
        #[serde(default)]
        bundles: Vec<Initial>,
    },
    Commit(Box<CommitLine>),
    Clock {
        now: Time,
    },
    Check {
        expect: Option<BTreeMap<String, Marks>>,
    },
    Fire {
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<u64>,
        /// The engine's timers were in shards, so the keys need not be the earliest of all.
        #[serde(default, skip_serializing_if = "Not::not")]
        sharded: bool,
        expect: Option<Vec<Group>>,
    },
    Walk {},
    /// The token for `bundle` or, without one, for the delivery of `key`.
    Drop {
        transform: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        bundle: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The delivery of `key` never reached its taker.
    Unclaimed {
        transform: String,
        key: Option<String>,
        /// It is queued again as it was. Otherwise its timers are armed again.
        #[serde(default, skip_serializing_if = "Not::not")]
        redelivery: bool,
    },
    Reclaim {},
    Change {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        retire: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        add: Vec<Transform>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        bundles: Vec<Initial>,
    },
    /// No more commits go by the graph from before the oldest change.
    Settle {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        cancel: Vec<String>,
    },
    Shutdown {
        #[serde(with = "How")]
        how: Shutdown,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Shutdown", rename_all = "snake_case")]
enum How {
    Wait,
    FireOnce,
    Cancel,
    Abort,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transform {
    pub(super) name: String,
    #[serde(default)]
    pub(super) inputs: Vec<String>,
    #[serde(default)]
    pub(super) outputs: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Initial {
    pub(super) id: u64,
    pub(super) transform: String,
    pub(super) min: Time,
    pub(super) sync: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CommitLine {
    pub(super) transform: String,
    /// How many of the latest changes to the graph it raced with, and did not know of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) behind: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) completed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unprocessed: Option<Unprocessed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hold: Option<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) set: Vec<NamedTimer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) delete: Vec<NamedTimer>,
    /// What follows `delete`, for a commit that did not make all its sets first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) then: Vec<Change>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) done: Vec<NamedTimer>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Change {
    Set(NamedTimer),
    Delete(NamedTimer),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    pub(super) id: u64,
    pub(super) collection: String,
    pub(super) min: Time,
    pub(super) sync: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Unprocessed {
    pub(super) id: u64,
    pub(super) min: Time,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) idle: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) partition: Option<String>,
}

/// What is expected of one transform. Whatever is left out is not compared.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Marks {
    #[serde(rename = "in")]
    pub(super) input: Option<Time>,
    pub(super) out: Option<Time>,
    pub(super) sync_in: Option<Time>,
    pub(super) sync_out: Option<Time>,
    pub(super) idle: Option<bool>,
    pub(super) done: Option<bool>,
}

impl From<Watermarks> for Marks {
    fn from(marks: Watermarks) -> Self {
        Self {
            input: Some(Time(marks.input())),
            out: Some(Time(marks.output())),
            sync_in: Some(Time(marks.synchronized_input())),
            sync_out: Some(Time(marks.synchronized_output())),
            idle: Some(marks.is_idle()),
            done: Some(marks.is_done()),
        }
    }
}

/// One delivery.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    pub(super) transform: String,
    pub(super) key: Option<String>,
    #[serde(default)]
    pub(super) timers: Vec<NamedTimer>,
}

/// A timer as a trace has it. The order of the fields is the order within a [`Group`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NamedTimer {
    domain: TimeDomain,
    at: Time,
    output: Time,
    pub(super) id: String,
    pub(super) namespace: String,
    /// On a processing or synchronized timer, `output` = `at` means no output unless this is set.
    #[serde(default, skip_serializing_if = "Not::not")]
    holds: bool,
}

impl NamedTimer {
    pub(super) fn new(timer: Timer, namespace: String, id: String) -> Self {
        let (domain, at) = (timer.domain(), timer.at());
        let (output, holds) = match (domain, timer.output()) {
            (TimeDomain::Event, _) => (timer.restraint(), false),
            (_, None) => (at, false),
            (_, Some(output)) => (output, output == at),
        };
        Self { domain, at: Time(at), output: Time(output), id, namespace, holds }
    }

    pub(super) fn numbered(&self, namespace: i64, id: u32) -> Timer {
        let timer = Timer::new(self.domain, self.at.0).with_namespace(namespace).with_id(id);
        if self.output != self.at || self.holds { timer.with_output(self.output.0) } else { timer }
    }

    /// The same timer in the form that [`new`](Self::new) gives, so that two can be compared.
    pub(super) fn canonical(self) -> Self {
        Self::new(self.numbered(0, 0), self.namespace, self.id)
    }

    /// Settles ties as a trace does, by name. The order by domain and time stays the engine's.
    pub(super) fn order_ties(timers: &mut [Self]) {
        timers.chunk_by_mut(|a, b| (a.domain, a.at) == (b.domain, b.at)).for_each(<[_]>::sort);
    }
}

/// Milliseconds, `"min"` or `"max"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub(super) Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Timestamp::MIN => serializer.serialize_str("min"),
            Timestamp::MAX => serializer.serialize_str("max"),
            time => serializer.serialize_i64(time.as_millis()),
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TimeVisitor)
    }
}

struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = Timestamp::MAX.as_millis();
        write!(f, r#"a time: whole milliseconds within ±{limit}, "min" or "max""#)
    }

    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Time, E> {
        Timestamp::try_from(millis).map(Time).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Time, E> {
        match i64::try_from(millis) {
            Ok(millis) => self.visit_i64(millis),
            Err(_) => Err(E::invalid_value(de::Unexpected::Unsigned(millis), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        match text {
            "min" => Ok(Time(Timestamp::MIN)),
            "max" => Ok(Time(Timestamp::MAX)),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }
}

/// A part of a trace as text.
pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the parts of a trace are plain data with string keys")
}
