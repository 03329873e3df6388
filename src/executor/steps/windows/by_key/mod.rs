//! The backend of windows whose keys go their own ways: sessions, and any windows under a watermark
//! for each key. Each key has its [`OpenWindows`], and is listed under the times that those wait for.
//!
//! Panes that are due at one time come out in the order of their keys' latest events.

mod firing;
mod joining;
mod key_watermark;
mod router;
#[cfg(feature = "recovery")]
mod saved;

pub(super) use self::key_watermark::{Generated, KeyWatermark, Unused};
use self::router::{Router, Sessions};
use super::step::{PaneEffects, PaneOf, Step};
use super::waiting::Waiting;
use crate::Timestamp;
use crate::executor::JobError;
use crate::executor::flow::Stretch;
use crate::executor::settings::Settings;
use crate::executor::shard::{Agenda, Backend, Calls, Counts, Events, Pending, Table};
use crate::sync::Arc;
use crate::window::{Aggregate, Assigner, OpenWindows, end_timer, processing_timer};

struct Entry<X: Step, M> {
    key: X::Key,
    open: OpenWindows<X::Window, X::Accumulator>,
    /// One more than the number of its latest event.
    rank: u64,
    watermark: M,
}

impl<X: Step, M> Entry<X, M> {
    /// Where its timer holds the output watermark.
    #[inline(always)]
    fn restraint(&self) -> Timestamp {
        self.open.event_timer().map_or(Timestamp::MAX, |timer| timer.restraint())
    }
}

pub(in crate::executor) struct WindowsByKey<X: Step, M> {
    step: Arc<X>,
    /// The watermark of a key that has had no event.
    new_watermark: M,
    entries: Table<Entry<X, M>>,
    /// Every key, under its event timer or under the time at which it is to be forgotten.
    timers: Agenda,
    /// The time whose keys have been put in order of rank.
    sorted_time: Option<Timestamp>,
    deadlines: Agenda,
    deadline_count: i64,
    /// The keys that hold the output further back than their event timers.
    holds: Agenda,
    waiting: Waiting<X::Key, X::Accumulator>,
    is_ordered: bool,
    /// A late event [waits](super::waiting) if its source is ahead.
    late_events_wait: bool,
    combines: bool,
}

impl<X: Step, M: KeyWatermark<X::Input>> WindowsByKey<X, M> {
    pub(super) fn new(step: Arc<X>, new_watermark: M, settings: &Settings) -> Self {
        let mut entries = Table::default();
        entries.reserve(1);
        Self {
            new_watermark,
            entries,
            timers: Agenda::default(),
            sorted_time: None,
            deadlines: Agenda::default(),
            deadline_count: 0,
            holds: Agenda::default(),
            waiting: Waiting::new(),
            is_ordered: settings.order.exists,
            // An event that waits can no longer be dropped, nor retract another.
            late_events_wait: !settings.order.exists
                && !M::IS_USED
                && !step.rules().may_close()
                && !step.aggregate().takes_retractions(),
            // Partial results would change which event of a key is its latest so far.
            combines: step.can_combine()
                && step.assigner().session_gap().is_some()
                && !step.tracks_panes()
                && !M::IS_USED
                && !settings.order.is_passed_on,
            step,
        }
    }

    /// The slot of `key`. If that is new, it must be [settled](Self::settle).
    #[inline(always)]
    fn slot(&mut self, key: &X::Key, hash: u32) -> usize {
        self.entries.find(hash, |entry| entry.key == *key).unwrap_or_else(|| {
            self.entries.reserve(1);
            self.entries.insert(hash, || {
                let (key, watermark) = (key.clone(), self.new_watermark.clone());
                Entry { key, open: OpenWindows::new(), rank: 0, watermark }
            })
        })
    }

    /// Lists a key under the times that it now waits for. It is forgotten if it has no windows, and
    /// `input` has reached its own watermark.
    #[inline]
    fn settle(&mut self, slot: usize, input: Timestamp) {
        let entry = &self.entries[slot];
        let (own, restraint, deadline) =
            (entry.watermark.get(), entry.restraint(), entry.open.deadline());
        let due = match entry.open.event_timer() {
            Some(timer) => timer.at().min(Timestamp::MAX.previous()),
            None if own > input => own.previous(),
            None => Timestamp::MAX,
        };
        self.timers.set(slot, due);
        self.holds.set(slot, if restraint < due { restraint } else { Timestamp::MAX });
        let had_deadline = self.deadlines.time(slot) != Timestamp::MAX;
        self.deadline_count += i64::from(deadline.is_some()) - i64::from(had_deadline);
        self.deadlines.set(slot, deadline.unwrap_or(Timestamp::MAX));
        if due == Timestamp::MAX {
            self.entries.remove(slot);
        }
    }

    #[inline(always)]
    fn first_timer(&self) -> Timestamp {
        self.timers.least().min(self.waiting.first_timer())
    }

    #[inline(always)]
    fn first_hold(&self) -> Timestamp {
        self.holds.least().min(self.first_timer())
    }
}

impl<X: Step, M: KeyWatermark<X::Input>> Backend for WindowsByKey<X, M> {
    type Key = X::Key;
    type Input = X::Input;
    type Output = PaneOf<X>;
    type Combined = Sessions<X>;
    type Router = Router<X>;

    fn router(&self) -> Router<X> {
        Router::new(self.step.clone(), self.combines)
    }

    fn attempt(&mut self, _: bool) -> impl Calls<Self> {
        self
    }

    fn earliest(&mut self) -> Vec<(X::Key, Pending)> {
        let first_key = |agenda: &Agenda| Some(&self.entries[agenda.first()?].key);
        let key = match self.waiting.iter().next() {
            Some(first) if self.waiting.first_timer() < self.timers.least() => Some(&first.key),
            _ => first_key(&self.timers),
        };
        let mut earliest = Vec::new();
        if let Some(key) = key {
            earliest.push((key.clone(), Pending::Timer(end_timer(self.first_timer()))));
        }
        if let Some(key) = first_key(&self.deadlines) {
            earliest.push((key.clone(), Pending::Timer(processing_timer(self.deadlines.least()))));
        }
        if let Some(key) = first_key(&self.holds) {
            earliest.push((key.clone(), Pending::Hold(self.holds.least())));
        }
        earliest
    }

    fn counts(&self) -> Counts {
        let keys = self.entries.len();
        let timers = [(keys + self.waiting.len()) as i64, self.deadline_count, 0];
        Counts { keys, holds: self.holds.first().is_some().into(), timers }
    }

    /// The end of the input has expired every window.
    fn abandon(&mut self) -> Vec<(X::Key, Pending)> {
        Vec::new()
    }

    fn is_sparse(&self) -> bool {
        self.entries.is_sparse()
    }

    fn shrink(&mut self) {
        let old = std::mem::take(&mut self.entries);
        (self.timers, self.deadlines, self.holds) = Default::default();
        self.deadline_count = 0;
        self.entries.reserve(old.len() + 1);
        for (hash, entry) in old.into_values() {
            let slot = self.entries.insert(hash, || entry);
            self.settle(slot, Timestamp::MIN);
        }
    }
}

impl<X: Step, M: KeyWatermark<X::Input>> Calls<WindowsByKey<X, M>> for &mut WindowsByKey<X, M> {
    fn take_combined(&mut self, combined: Sessions<X>, _: &Stretch, effects: &mut PaneEffects<X>) {
        effects.totals.late += combined.late;
        self.join_partials(combined.partials, effects);
        effects.mark(self.first_hold());
    }

    fn take_events(
        &mut self,
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut PaneEffects<X>,
    ) -> Result<usize, JobError> {
        Ok(self.join_events(events, effects))
    }

    #[inline]
    fn first_event_timer(&self) -> Timestamp {
        self.first_timer()
    }

    fn fire_event_timers(&mut self, effects: &mut PaneEffects<X>) -> Result<(), JobError> {
        if self.timers.least() <= self.waiting.first_timer() {
            return self.fire_keys(effects);
        }
        self.release_waiting(effects);
        Ok(())
    }

    fn fire_clock_timers(&mut self, effects: &mut PaneEffects<X>) -> Result<(), JobError> {
        self.fire_deadlines(effects);
        Ok(())
    }

    #[inline]
    fn hold(&self) -> Timestamp {
        self.first_hold()
    }
}
