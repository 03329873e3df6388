//! All that a shard keeps for one key.

use super::transform::Transform;
use super::watermarks::Watermarks;
use crate::executor::Event;
use crate::executor::flow::{Kept, Stamp};
use crate::executor::shard::backend::Pending;
use crate::executor::shard::deferrals::Share;
use crate::time::TimerSet;
use crate::{TimeDomain, Timer, Timestamp};

pub(super) struct Entry<X: Transform> {
    pub(super) key: X::Key,
    pub(super) state: Option<X::State>,
    pub(super) timers: TimerSet<()>,
    /// Where the key holds the output watermark: the least of its hold, its timers' outputs and
    /// its own input, but never behind where the key's output watermark has been.
    pub(super) restraint: Timestamp,
    /// One more than the number of its latest event among all of the step's.
    pub(super) rank: u64,
    pub(super) rare: Option<Box<Rare<X::Input>>>,
}

/// What most keys do not have.
pub(super) struct Rare<T> {
    pub(super) hold: Timestamp,
    /// The key's input watermark goes no further, because of events that are or were deferred.
    pub(super) input: Timestamp,
    /// In the order that they came, which need not be that of their watermarks.
    deferred: Vec<Deferred<T>>,
    /// Which of those has the least watermark.
    least: usize,
}

pub(super) struct Deferred<T> {
    pub(super) event: Kept<T>,
    /// Where it holds its key's input watermark.
    pub(super) watermark: Timestamp,
    pub(super) _share: Share,
}

impl<T> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self { event: self.event.clone(), watermark: self.watermark, _share: self._share.clone() }
    }
}

impl<T> Clone for Rare<T> {
    fn clone(&self) -> Self {
        Self { deferred: self.deferred.clone(), ..*self }
    }
}

impl<X: Transform> Entry<X> {
    pub(super) fn new(key: X::Key) -> Self {
        let timers = TimerSet::default();
        Self { key, state: None, timers, restraint: Timestamp::MAX, rank: 0, rare: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.is_none() && self.timers.is_empty() && self.rare.is_none()
    }

    pub(super) fn rare(&mut self) -> &mut Rare<X::Input> {
        let (hold, input) = (Timestamp::MAX, Timestamp::MAX);
        self.rare
            .get_or_insert_with(|| Box::new(Rare { hold, input, deferred: Vec::new(), least: 0 }))
    }

    pub(super) fn hold(&self) -> Timestamp {
        self.rare.as_ref().map_or(Timestamp::MAX, |rare| rare.hold)
    }

    /// The key's input watermark, if its shard's is `input`.
    #[inline]
    pub(super) fn input(&self, input: Timestamp) -> Timestamp {
        self.rare.as_ref().map_or(input, |rare| rare.input.min(input))
    }

    /// For a call with the shard's input at `input`, for `event` or else for a timer.
    #[inline(always)]
    pub(super) fn watermarks(
        &self,
        input: Timestamp,
        event: Option<&Event<X::Input>>,
        is_ordered: bool,
    ) -> Watermarks {
        let (input, restraint) = (self.input(input), self.restraint);
        let mut watermarks =
            Watermarks { input, judged_by: input, restraint, stays_late: Timestamp::MAX };
        if let Some(event) = event
            && event.watermark() > input
        {
            watermarks.judged_by = event.watermark();
            if event.is_late() && !is_ordered && self.is_held_only_until(event.watermark()) {
                watermarks.stays_late = event.at();
            }
        }
        watermarks
    }

    /// Whether what holds the key back is an event timer that is due under `watermark`.
    #[cold]
    fn is_held_only_until(&self, watermark: Timestamp) -> bool {
        let is_due = |(timer, ()): (Timer, ())| {
            timer.domain() == TimeDomain::Event && timer.at() < watermark
        };
        self.rare.is_none() && self.timers.least_restraint().is_some_and(is_due)
    }

    #[inline]
    pub(super) fn deferred(&self) -> &[Deferred<X::Input>] {
        self.rare.as_ref().map_or(&[], |rare| &rare.deferred)
    }

    /// The deferred event that holds the key furthest back.
    #[inline]
    pub(super) fn least_deferred(&self) -> Option<&Deferred<X::Input>> {
        self.rare.as_ref().and_then(|rare| rare.deferred.get(rare.least))
    }

    pub(super) fn defer(&mut self, deferred: Deferred<X::Input>) {
        let is_least =
            self.least_deferred().is_none_or(|least| deferred.watermark < least.watermark);
        let rare = self.rare();
        if is_least {
            rare.least = rare.deferred.len();
        }
        rare.deferred.push(deferred);
    }

    /// Leaves only `left` deferred.
    pub(super) fn replace_deferred(&mut self, left: Vec<Deferred<X::Input>>) {
        self.rare().deferred.clear();
        for deferred in left {
            self.defer(deferred);
        }
    }

    /// The first timer of `domain`, unless it waits behind a deferred event.
    #[inline]
    pub(super) fn next(&self, domain: TimeDomain) -> Option<Timer> {
        let timer = self.timers.first(domain)?;
        match self.least_deferred() {
            Some(deferred) if domain == TimeDomain::Event && timer.at() >= deferred.watermark => {
                None
            }
            _ => Some(timer),
        }
    }

    /// When that timer is due, or the end of time.
    #[inline]
    pub(super) fn due(&self, domain: TimeDomain) -> Timestamp {
        self.next(domain).map_or(Timestamp::MAX, |timer| timer.at())
    }

    /// Takes a timer that is about to run. A key that is behind its shard catches up to just past it.
    #[inline(always)]
    pub(super) fn take_timer(&mut self, timer: Timer) {
        self.timers.delete(timer.name());
        if let Some(rare) = &mut self.rare
            && timer.domain() == TimeDomain::Event
        {
            rare.input = rare.input.max(Stamp::passing(timer.at()).watermark);
        }
    }

    /// The timer or the hold that is the reason for its restraint.
    pub(super) fn what_holds(&self) -> Pending {
        match self.timers.least_restraint() {
            Some((timer, ()))
                if timer.restraint() < self.hold() && timer.restraint() <= self.restraint =>
            {
                Pending::Timer(timer)
            }
            _ => Pending::Hold(self.hold().min(self.restraint)),
        }
    }

    /// Works out the restraint after a change that was made with the shard's input at `input`.
    pub(super) fn settle(&mut self, input: Timestamp) {
        let output = self.restraint.min(self.input(input));
        let mut least = self.timers.least_restraint().map_or(Timestamp::MAX, |it| it.0.restraint());
        if self.rare.is_some() {
            let deferred = self.least_deferred().map_or(Timestamp::MAX, |least| least.watermark);
            let is_overdue = self.due(TimeDomain::Event) < input;
            let rare = self.rare();
            // With timers overdue, the key catches up one timer at a time.
            rare.input = if is_overdue { rare.input.min(deferred) } else { deferred };
            least = least.min(rare.hold).min(rare.input);
            if rare.deferred.is_empty() && rare.hold.min(rare.input) == Timestamp::MAX {
                self.rare = None;
            }
        }
        self.restraint = least.max(output);
    }
}
