//! All that recording an engine and replaying it need beyond the public API.
//!
//! A replay must walk, settle changes and hand timers out exactly where the recording did. So its
//! engine is in [`Mode::Replay`], and is told each of those through a hook.

use std::collections::BTreeSet;

use super::builder::EngineBuilder;
use super::commit::{Batch, Committer};
use super::error::Error;
use super::handle::Engine;
use super::propagate::observer::Observer;
use super::propagate::{Mode, State};
use super::token::Delivery;
use crate::graph::{Graph, TransformId};
use crate::time::Timestamp;
use crate::tracker::{IdleRule, Key, Shutdown};

impl<K: Key> EngineBuilder<K> {
    pub(crate) fn is_restored(&self) -> bool {
        !self.restored.is_empty()
    }

    /// `recorder` hears of every part of every commit, too.
    pub(crate) fn add_recorder(&mut self, recorder: impl Observer<K> + 'static) {
        self.is_recorded = true;
        self.observers.push(Box::new(recorder));
    }

    /// The engine then walks only when its manual clock is set, and settles no change by itself.
    pub(crate) fn for_replay(mut self, idle_rule: IdleRule) -> Self {
        self.tracker.idle_rule = idle_rule;
        self.mode = Mode::Replay;
        self
    }
}

/// Each takes effect behind every commit sent so far.
pub(crate) struct Hooks<'a, K: Key>(pub(crate) &'a Engine<K>);

impl<K: Key> Hooks<'_, K> {
    fn run(&self, change: impl FnMut(&mut State<K>) + Send + 'static) -> Result<(), Error> {
        self.0.client().call(|()| (), change).wait()
    }

    /// Sends `batch` as a committer did that went by `graph`, which may be an old one.
    pub(crate) fn commit_by(
        committer: &mut Committer<K>,
        graph: Graph,
        batch: &mut Batch<K>,
    ) -> Result<(), Error> {
        committer.commit_by(graph, batch)
    }

    /// Gives the tracker a reading of the clock, with no walk.
    pub(crate) fn set_clock(&self, now: Timestamp) -> Result<(), Error> {
        self.run(move |state| state.tracker.set_clock(now, now))
    }

    /// Settles the change that `retired` and `cancelled` these.
    pub(crate) fn settle(
        &self,
        retired: BTreeSet<TransformId>,
        cancelled: Vec<TransformId>,
    ) -> Result<(), Error> {
        self.run(move |state| drop(state.settle(&retired, &cancelled)))
    }

    /// The engine itself runs on, so that what a shutdown left can still be explained.
    pub(crate) fn shut_down(&self, how: Shutdown) -> Result<(), Error> {
        self.run(move |state| state.tracker.shut_down(how))
    }

    /// Takes back a delivery that never reached its taker.
    pub(crate) fn unclaim(&self, delivery: Delivery<K>, is_redelivery: bool) -> Result<(), Error> {
        let at = delivery.transform();
        let (mut token, _) = delivery.into_parts();
        token.spend();
        let id = token.id();
        self.run(move |state| match is_redelivery {
            true => state.tracker.redeliver(at, id),
            false => _ = state.tracker.rearm(at, id),
        })
    }

    /// Has the next take give these keys, which one shard of the recorded engine gave.
    pub(crate) fn put_first(&self, keys: Vec<(TransformId, Option<K>)>) -> Result<(), Error> {
        self.run(move |state| keys.iter().for_each(|(at, key)| state.tracker.put_first(*at, key)))
    }

    /// Has these keys win their ties in the next take, which is of as many.
    pub(crate) fn win_ties(&self, keys: Vec<(TransformId, Option<K>)>) -> Result<(), Error> {
        self.run(move |state| {
            keys.iter().for_each(|(at, key)| state.tracker.win_tie(*at, key, keys.len()));
        })
    }
}
