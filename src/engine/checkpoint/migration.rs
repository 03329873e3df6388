//! How to go on from a checkpoint on another graph, or another clock.

use std::collections::{HashMap, HashSet};

use super::checks::RestoreError;
use super::saved::{Saved, SavedTransform};
use crate::graph::{Graph, TransformId};
use crate::time::{TimeDomain, Timestamp};
use crate::tracker::Key;

/// How to go on from a [`Checkpoint`](crate::Checkpoint) with a job that has changed. It is for
/// [`Engine::migrate`](crate::Engine::migrate),
/// which has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Migration {
    renamed: HashMap<String, String>,
    discarded: HashSet<String>,
    discard_draining: bool,
    now: Option<Timestamp>,
}

impl Migration {
    /// One that matches transforms by name, and loses nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the state of the checkpoint's transform `from` to the graph's transform `to`.
    pub fn rename(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.renamed.insert(from.into(), to.into());
        self
    }

    /// Gives up the state of the checkpoint's `transform`. If the graph has one of that name, it
    /// starts anew.
    pub fn discard(mut self, transform: impl Into<String>) -> Self {
        self.discarded.insert(transform.into());
        self
    }

    /// Gives up the state of whatever was being [drained](crate::GraphChange::drain), if anything was.
    pub fn discard_draining(self) -> Self {
        Self { discard_draining: true, ..self }
    }

    /// Takes the checkpoint as if its clock had read `now`, and moves every processing and
    /// synchronized timer by the difference, so that each has as long to wait as it had then.
    ///
    /// It is for a checkpoint from a clock that was fast. Without it, processing time goes
    /// [slowly](crate::Engine::processing_time) until the clock has caught up.
    ///
    /// A timer that is identified [by its time](crate::Timer::by_time) goes by the new one. Move the
    /// processing times in your own state by the same difference.
    pub fn processing_time(self, now: Timestamp) -> Self {
        Self { now: Some(now), ..self }
    }
}

/// What becomes of one saved transform.
pub(super) enum Fate {
    /// Its state goes to this one.
    Kept(TransformId),
    Discarded,
    /// It is not in the graph, and had no work.
    Gone,
}

impl Migration {
    /// Checks the names that it mentions, and moves the checkpoint's processing time.
    pub(super) fn prepare<K>(&self, saved: &mut Saved<K>) -> Result<(), RestoreError> {
        let known: HashSet<_> = saved.transforms.iter().map(|transform| &transform.name).collect();
        let mut named = self.renamed.keys().chain(&self.discarded);
        if let Some(name) = named.find(|name| !known.contains(name)) {
            return Err(RestoreError::Migration(format!("the checkpoint has no `{name}`")));
        }
        if let Some(now) = self.now {
            move_processing_time(saved, now);
        }
        Ok(())
    }

    pub(super) fn fate<K: Key>(
        &self,
        saved: &SavedTransform<K>,
        was_draining: bool,
        graph: &Graph,
    ) -> Result<Fate, RestoreError> {
        let (old, new) = (&saved.name, self.renamed.get(&saved.name));
        if was_draining && !self.discard_draining {
            return Err(RestoreError::Draining { transform: old.clone() });
        } else if was_draining || self.discarded.contains(old) {
            return Ok(Fate::Discarded);
        }
        let fault = match (graph.transform(new.unwrap_or(old)), new) {
            (None, Some(new)) => format!("this graph has no `{new}`"),
            (None, None) if saved.has_work() => return Err(saved.would_be_lost()),
            (None, None) => return Ok(Fate::Gone),
            (Some(id), _) if graph.inputs(id).is_empty() != saved.inputs.is_empty() => {
                format!("`{old}` is a source in one graph and not in the other, so discard it")
            }
            (Some(id), _) => return Ok(Fate::Kept(id)),
        };
        Err(RestoreError::Migration(fault))
    }
}

fn move_processing_time<K>(saved: &mut Saved<K>, now: Timestamp) {
    let by = now.as_millis() - saved.now.as_millis();
    let shift = |time: &mut Timestamp| {
        if *time != Timestamp::MIN && *time != Timestamp::MAX {
            let moved = (time.as_millis() + by).min(Timestamp::MAX.as_millis() - 1);
            *time = Timestamp::from_millis(moved);
        }
    };
    saved.now = now;
    for SavedTransform { marks, bundles, holds, timers, .. } in &mut saved.transforms {
        [&mut marks.synchronized_input, &mut marks.synchronized_output].into_iter().for_each(shift);
        bundles.iter_mut().flat_map(|it| [&mut it.stamp, &mut it.since]).for_each(shift);
        holds.iter_mut().for_each(|hold| shift(&mut hold.since));
        for timer in timers {
            shift(&mut timer.since);
            if timer.domain != TimeDomain::Event {
                let is_by_time = timer.timer() == timer.timer().by_time();
                shift(&mut timer.at);
                if is_by_time {
                    timer.namespace = timer.timer().by_time().namespace();
                }
            }
        }
    }
}
