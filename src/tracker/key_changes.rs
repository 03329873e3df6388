//! Applying what commits do to keys.
//!
//! With many keys the cost is in cache misses. So changes are gathered, and their keys are looked up
//! together, which lets the misses overlap. Without that, holds and timers take a quarter longer.

use std::mem;
use std::ops::Range;

use super::{Key, KeyChange, TimerChange, Tracker};

/// How many changes are gathered before they are applied.
const GATHERED: usize = 128;
/// Room for more timers than this is given back after use.
const TIMERS_KEPT: usize = 4096;

pub(super) struct KeyChanges<K> {
    changes: Vec<Gathered<K>>,
    timers: Vec<TimerChange>,
    /// The timers from here on are for the next change.
    unclaimed: usize,
}

struct Gathered<K> {
    change: KeyChange<K>,
    timers: Range<usize>,
    /// The likeliest position of its key.
    guess: u32,
}

impl<K> Default for KeyChanges<K> {
    fn default() -> Self {
        Self { changes: Vec::new(), timers: Vec::new(), unclaimed: 0 }
    }
}

impl<K> Gathered<K> {
    fn has_timers(&self) -> bool {
        self.change.done.is_some() || !self.timers.is_empty()
    }
}

impl<K: Key> Tracker<K> {
    /// Adds a timer to the next [key change](Self::change_key).
    #[inline]
    pub(crate) fn change_timer(&mut self, change: TimerChange) {
        self.key_changes.timers.push(change);
    }

    /// Changes a key, by the time that [`finish_keys`](Self::finish_keys) returns.
    #[inline]
    pub(crate) fn change_key(&mut self, change: KeyChange<K>) {
        let gathered = &mut self.key_changes;
        let timers = gathered.unclaimed..gathered.timers.len();
        gathered.unclaimed = timers.end;
        gathered.changes.push(Gathered { change, timers, guess: 0 });
        if gathered.changes.len() == GATHERED {
            self.finish_keys();
        }
    }

    /// Applies the key changes that have been gathered. Call it after the last commit before a walk.
    pub(crate) fn finish_keys(&mut self) {
        let KeyChanges { mut changes, mut timers, .. } = mem::take(&mut self.key_changes);
        for gathered in &mut changes {
            gathered.guess = match &self.nodes[gathered.change.transform as usize].keyed {
                Some(keyed) if gathered.has_timers() => keyed.timers.guess(&gathered.change),
                Some(keyed) => keyed.holds.guess(&gathered.change.key),
                None => 0,
            };
        }
        for gathered in changes.drain(..) {
            self.apply_key(gathered, &mut timers);
        }
        timers.clear();
        timers.shrink_to(TIMERS_KEPT);
        self.key_changes = KeyChanges { changes, timers, unclaimed: 0 };
    }

    #[inline(always)]
    fn apply_key(&mut self, gathered: Gathered<K>, timers: &mut [TimerChange]) {
        let has_timers = gathered.has_timers();
        let KeyChange { transform, key, hold, done } = gathered.change;
        let (transform, now) = (transform as usize, self.steady);
        self.touch(transform);
        if let Some(at) = hold {
            if !has_timers {
                return self.keyed(transform).holds.set(key, gathered.guess, at, now);
            }
            self.keyed(transform).holds.set(key.clone(), gathered.guess, at, now);
        }
        let timers = &mut timers[gathered.timers];
        if self.keyed(transform).ending {
            self.refuse_clock_timers(transform, &key, timers);
        }
        self.keyed(transform).timers.change(key, timers, done, now);
    }
}
