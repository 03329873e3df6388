//! The timers of one subtask. They stay on its thread, and the engine hears only of their hold.

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::RandomState;

use crate::time::{TimeDomain, Timer, TimerName, Timestamp};

#[derive(Default)]
pub(super) struct Timers {
    by_name: HashMap<(u64, TimerName), Timer, RandomState>,
    /// Each with its key, earliest first.
    event: BTreeSet<(Timer, u64)>,
    processing: BTreeSet<(Timer, u64)>,
    /// Those that hold the watermark, by where.
    by_output: BTreeSet<(Timestamp, Timer, u64)>,
}

impl Timers {
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn set(&mut self, key: u64, timer: Timer) {
        if self.by_name.get(&(key, timer.name())) == Some(&timer) {
            return;
        }
        self.delete(key, timer);
        self.by_name.insert((key, timer.name()), timer);
        self.queue(timer.domain()).insert((timer, key));
        if let Some(output) = timer.output() {
            self.by_output.insert((output, timer, key));
        }
    }

    /// Deletes the key's timer that has the identity of `timer`.
    pub(super) fn delete(&mut self, key: u64, timer: Timer) {
        let Some(timer) = self.by_name.remove(&(key, timer.name())) else { return };
        self.queue(timer.domain()).remove(&(timer, key));
        if let Some(output) = timer.output() {
            self.by_output.remove(&(output, timer, key));
        }
        if self.by_name.capacity() > 1024.max(8 * self.by_name.len()) {
            self.by_name.shrink_to_fit();
        }
    }

    /// The time of the earliest timer in `domain`, or the end of time.
    #[inline]
    pub(super) fn earliest(&self, domain: TimeDomain) -> Timestamp {
        let queue = if domain == TimeDomain::Event { &self.event } else { &self.processing };
        queue.first().map_or(Timestamp::MAX, |(timer, _)| timer.at())
    }

    /// Takes the earliest timer in `domain`, if `now` is past it.
    #[inline]
    pub(super) fn take_due(&mut self, domain: TimeDomain, now: Timestamp) -> Option<(u64, Timer)> {
        let &(timer, key) = self.queue(domain).first().filter(|(timer, _)| timer.at() < now)?;
        self.delete(key, timer);
        Some((key, timer))
    }

    /// The timer that holds the watermark furthest back.
    #[inline]
    pub(super) fn holder(&self) -> Option<(u64, Timer)> {
        self.by_output.first().map(|&(_, timer, key)| (key, timer))
    }

    /// Where they hold the watermark.
    #[inline]
    pub(super) fn hold(&self) -> Timestamp {
        self.by_output.first().map_or(Timestamp::MAX, |&(output, ..)| output)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, Timer)> {
        self.event.iter().chain(&self.processing).map(|&(timer, key)| (key, timer))
    }

    fn queue(&mut self, domain: TimeDomain) -> &mut BTreeSet<(Timer, u64)> {
        if domain == TimeDomain::Event { &mut self.event } else { &mut self.processing }
    }
}
