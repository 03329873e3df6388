//! Stops a timer that sets itself again for ever once the input has ended, when every event timer
//! is due at once.

use std::fmt::Debug;

use crate::{Timer, Timestamp};

/// Keys that every shard is taken to have beyond its own, so that a lone key has more room.
const SPARE_KEYS: u64 = 100;

#[derive(Clone, Copy)]
pub(super) struct LoopGuard {
    /// The latest event time so far, outliers apart. Timers up to here only catch up with the input.
    latest_event: Timestamp,
    /// How many timers beyond that are allowed for each key, and how many there have been in all.
    per_key: u64,
    timers: u64,
    most_keys: u64,
}

impl LoopGuard {
    pub(super) const fn new(per_key: u64) -> Self {
        Self { latest_event: Timestamp::MIN, per_key, timers: 0, most_keys: 0 }
    }

    pub(super) fn latest_event(&self) -> Timestamp {
        self.latest_event
    }

    #[inline(always)]
    pub(super) fn see_event(&mut self, at: Timestamp) {
        self.latest_event = self.latest_event.max(at);
    }

    /// Counts an event timer of `key` that ran after the end of the input and set another, in a
    /// shard that has so many `keys`.
    pub(super) fn count(
        &mut self,
        key: &impl Debug,
        timer: Timer,
        keys: usize,
    ) -> Result<(), String> {
        if timer.at() < self.latest_event {
            return Ok(());
        }
        self.timers += 1;
        self.most_keys = self.most_keys.max(keys as u64);
        let per_key = self.per_key;
        if self.timers <= per_key.saturating_mul(self.most_keys + SPARE_KEYS) {
            return Ok(());
        }
        Err(format!(
            "the input has ended, and key {key:?} goes on setting an event timer (namespace {}, id \
             {}), which has got to {}; stop once `Context::input_ended` is true or, if it does stop \
             by itself, raise `Job::timers_after_end` from {per_key}",
            timer.namespace(),
            timer.id(),
            timer.at(),
        ))
    }
}
