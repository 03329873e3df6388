//! What a barrier gathers on its way through a dataflow.

use std::collections::{BTreeMap, BTreeSet};

use super::channel::owner;
use crate::{TimeDomain, Timer, Timestamp};

/// One consistent cut of a dataflow: each reader's offset and watermark, and each operator's
/// watermark, timers and [saved state](super::Subtask::save).
///
/// With the `serde` feature it can be written in any serde format. The format is version 1, and
/// later releases will read it. Storing it whole and undamaged is up to you.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Checkpoint {
    version: Version,
    id: u64,
    pub(super) sources: BTreeMap<String, SavedSource>,
    pub(super) operators: BTreeMap<String, SavedOperator>,
}

impl Checkpoint {
    pub(super) fn new(id: u64) -> Self {
        Self { version: Version, id, sources: BTreeMap::new(), operators: BTreeMap::new() }
    }

    /// The number of its [barrier](super::Item::Barrier). They count from 1, and go on counting
    /// after a restore.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The names of the sources and operators that it has.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sources.keys().chain(self.operators.keys()).map(String::as_str)
    }

    /// Forgets the operator or source called `name`, and says whether there was one. It can then be
    /// left out of a restore, or start afresh.
    pub fn discard(&mut self, name: &str) -> bool {
        self.sources.remove(name).is_some() || self.operators.remove(name).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u32", into = "u32"))]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version == u32::from(Self) {
            return Ok(Self);
        }
        Err(format!("the checkpoint is of version {version}; use the release that wrote it"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct SavedSource {
    pub(super) readers: BTreeMap<String, SavedReader>,
    /// Those of the readers that the query names which have finished, and must not start again.
    pub(super) finished: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct SavedReader {
    pub(super) offset: u64,
    pub(super) watermark: Timestamp,
    /// Whether the query names it. If not, another reader added it.
    pub(super) is_declared: bool,
}

/// The state of one subtask, or of all an operator's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct SavedOperator {
    pub(super) has_ended: bool,
    /// The highest that any subtask has seen. All had dealt with every batch from before it.
    pub(super) watermark: Timestamp,
    /// By key, or with none for every subtask.
    pub(super) state: Vec<(Option<u64>, Vec<u8>)>,
    pub(super) timers: Vec<SavedTimer>,
}

impl Default for SavedOperator {
    fn default() -> Self {
        Self { has_ended: false, watermark: Timestamp::MIN, state: Vec::new(), timers: Vec::new() }
    }
}

impl SavedOperator {
    pub(super) fn ended() -> Self {
        Self { has_ended: true, ..Self::default() }
    }

    pub(super) fn add(&mut self, subtask: Self) {
        self.watermark = self.watermark.max(subtask.watermark);
        self.state.extend(subtask.state);
        self.timers.extend(subtask.timers);
    }

    /// Deals the state and timers out to so many subtasks.
    pub(super) fn split(self, subtasks: usize) -> Vec<Self> {
        let empty = Self { state: Vec::new(), timers: Vec::new(), ..self };
        let mut shares = vec![empty; subtasks];
        for (key, state) in self.state {
            match key {
                Some(key) => shares[owner(key, subtasks)].state.push((Some(key), state)),
                None => shares.iter_mut().for_each(|share| share.state.push((None, state.clone()))),
            }
        }
        for timer in self.timers {
            shares[owner(timer.key, subtasks)].timers.push(timer);
        }
        shares
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct SavedTimer {
    pub(super) key: u64,
    is_event: bool,
    at: Timestamp,
    output: Option<Timestamp>,
    namespace: i64,
    id: u32,
}

impl SavedTimer {
    pub(super) fn new(key: u64, timer: Timer) -> Self {
        Self {
            key,
            is_event: timer.domain() == TimeDomain::Event,
            at: timer.at(),
            output: timer.output(),
            namespace: timer.namespace(),
            id: timer.id(),
        }
    }

    pub(super) fn timer(&self) -> Timer {
        let domain = if self.is_event { TimeDomain::Event } else { TimeDomain::Processing };
        Timer::new(domain, self.at)
            .with_output(self.output.unwrap_or(Timestamp::MAX))
            .with_namespace(self.namespace)
            .with_id(self.id)
    }
}
