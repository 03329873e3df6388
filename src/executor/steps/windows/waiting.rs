//! Late events from a source that is ahead of the step.
//!
//! Such an event came after its own source had ended a window, which the step has yet to do. Added at
//! once, it would be in the on-time pane, or bridge two sessions, only if the other sources happened to
//! be slow. So it waits until the step's watermark reaches the one that it carries, and then finds
//! the windows as they are at that watermark in every run.

use std::collections::BTreeMap;

use crate::Timestamp;

/// One event. It is kept as an accumulator, since the event itself could not be saved.
pub(super) struct Waiter<K, A> {
    pub(super) key: K,
    pub(super) hash: u32,
    pub(super) at: Timestamp,
    pub(super) carried: Timestamp,
    pub(super) accumulator: A,
}

pub(super) struct Waiting<K, A> {
    /// By what they carry, and then the order in which they came.
    events: BTreeMap<(Timestamp, u64), Waiter<K, A>>,
    arrivals: u64,
    first_timer: Timestamp,
}

impl<K, A> Waiting<K, A> {
    pub(super) fn new() -> Self {
        Self { events: BTreeMap::new(), arrivals: 0, first_timer: Timestamp::MAX }
    }

    pub(super) fn len(&self) -> usize {
        self.events.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiter<K, A>> {
        self.events.values()
    }

    /// The time that the watermark must pass for the first to be due, or the end of time.
    #[inline(always)]
    pub(super) fn first_timer(&self) -> Timestamp {
        self.first_timer
    }

    pub(super) fn push(&mut self, event: Waiter<K, A>) {
        self.arrivals += 1;
        self.first_timer = self.first_timer.min(event.carried.previous());
        self.events.insert((event.carried, self.arrivals), event);
    }

    /// Takes the first, if the watermark's passing `time` makes it due.
    pub(super) fn pop_due(&mut self, time: Timestamp) -> Option<Waiter<K, A>> {
        if self.first_timer > time {
            return None;
        }
        let (_, event) = self.events.pop_first()?;
        let next = self.events.values().next();
        self.first_timer = next.map_or(Timestamp::MAX, |next| next.carried.previous());
        Some(event)
    }
}
