//! One attempt at one bundle, which takes effect whole or is undone. `calls` has what happens for
//! each event and timer.

use super::ByKey;
use super::caller::Caller;
use super::calls::{Pause, offer_run};
use super::enforcement::Enforcements;
use super::keys::Keys;
use super::looping::LoopGuard;
use super::transform::Transform;
use crate::executor::JobError;
use crate::executor::shard::backend::{Calls, Events};
use crate::executor::shard::effects::Effects;
use crate::executor::shard::router::Item;
use crate::{TimeDomain, Timer, Timestamp};

/// How many keys are looked up at a time.
const LOOKAHEAD: usize = 128;

pub(super) struct Attempt<'a, X: Transform> {
    pub(super) caller: Caller<'a, X>,
    pub(super) keys: &'a mut Keys<X>,
    pub(super) may_have_deferred: &'a mut bool,
    /// Slots to free at the end, so that a key which comes back soon keeps its place.
    pub(super) emptied: Vec<usize>,
    loops: &'a mut LoopGuard,
    loops_before: LoopGuard,
    changed_timers: &'a mut Option<Vec<(X::Key, Vec<Timer>)>>,
    /// The slots of the part's items, from the one at `looked_up_from` on.
    looked_up: Vec<usize>,
    looked_up_from: usize,
}

impl<'a, X: Transform> Attempt<'a, X> {
    pub(super) fn new(backend: &'a mut ByKey<X>, may_undo: bool) -> Self {
        let ByKey { transform, keys, journal, loops, may_have_deferred, changed_timers, .. } =
            backend;
        let enforcements = Enforcements::new(transform.enforcements());
        journal.begin(enforcements.any() || changed_timers.is_some(), may_undo);
        Self {
            caller: Caller { transform, journal, enforcements },
            keys,
            may_have_deferred,
            emptied: Vec::new(),
            loops_before: *loops,
            loops,
            changed_timers,
            looked_up: Vec::new(),
            looked_up_from: 0,
        }
    }

    /// Makes sure that the item at `index` has been looked up, and returns its place among those that are.
    #[inline(always)]
    fn look_up(&mut self, items: &[Item<X::Key>], index: usize) -> usize {
        if index >= self.looked_up_from + self.looked_up.len() {
            self.looked_up.clear();
            self.looked_up_from = index;
            self.keys
                .look_up(&items[index..items.len().min(index + LOOKAHEAD)], &mut self.looked_up);
        }
        index - self.looked_up_from
    }

    /// Frees the entries that were emptied, or that were made for events which are yet to come.
    fn free_empty(&mut self) {
        for &slot in self.emptied.iter().chain(&self.looked_up) {
            self.keys.free(slot);
        }
    }
}

impl<X: Transform> Calls<ByKey<X>> for Attempt<'_, X> {
    fn take_events(
        &mut self,
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<usize, JobError> {
        let mut next = events.range.start;
        while next < events.range.end {
            let place = self.look_up(events.items, next);
            let (items, slots) = (&events.items[next..events.range.end], &self.looked_up[place..]);
            let (taken, pause) =
                offer_run(items, slots, events, self.keys, &mut self.caller, self.loops, effects)?;
            next += taken;
            match pause {
                Pause::End => {}
                Pause::Interrupted => break,
                Pause::Asked(asked) => {
                    self.follow_up(slots[taken - 1], asked, &items[taken - 1], events, effects)?;
                }
            }
        }
        Ok(next - events.range.start)
    }

    #[inline(always)]
    fn first_event_timer(&self) -> Timestamp {
        self.keys.agenda(TimeDomain::Event).least()
    }

    fn fire_event_timers(&mut self, effects: &mut Effects<X::Output>) -> Result<(), JobError> {
        let due = self.first_event_timer();
        if effects.settings.order.is_passed_on {
            self.keys.sort_first_event_timers();
        }
        let is_past_the_end = effects.is_past_the_end(effects.progress.input());
        while self.first_event_timer() == due
            && !effects.is_full()
            && let Some(slot) = self.keys.agenda(TimeDomain::Event).first()
        {
            if let Some(timer) = self.keys.listed_timer(slot, TimeDomain::Event) {
                let armed = self.caller.journal.counts.timers[TimeDomain::Event as usize];
                self.fire(slot, timer, effects)?;
                if is_past_the_end
                    && self.caller.journal.counts.timers[TimeDomain::Event as usize] >= armed
                {
                    let counted = self.loops.count(&self.keys[slot].key, timer, self.keys.len());
                    counted.map_err(|problem| JobError::failed(&effects.settings.name, problem))?;
                }
            }
            effects.mark_timer(due, self.keys[slot].rank, self.hold());
        }
        Ok(())
    }

    /// Runs one due timer of each key, so that one which sets itself again starves no other.
    fn fire_clock_timers(&mut self, effects: &mut Effects<X::Output>) -> Result<(), JobError> {
        for domain in [TimeDomain::Processing, TimeDomain::Synchronized] {
            let agenda = self.keys.agenda(domain);
            if agenda.least() == Timestamp::MAX {
                continue;
            }
            let due: Vec<_> =
                agenda.before(effects.clock_time(domain)).take(effects.room()).collect();
            for slot in due {
                if !effects.is_full()
                    && let Some(timer) = self.keys[slot].next(domain)
                {
                    self.fire(slot, timer, effects)?;
                    effects.mark(self.hold());
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn hold(&self) -> Timestamp {
        self.keys.restraint()
    }

    fn check(&mut self, effects: &Effects<X::Output>) -> Result<(), JobError> {
        self.caller.enforcements.after_finish(self.keys, self.caller.journal, effects)
    }

    fn finish(mut self) {
        if let Some(changed) = self.changed_timers {
            for slot in self.caller.journal.touched() {
                let entry = &self.keys[slot];
                let timers = entry.timers.iter().map(|(timer, ())| timer);
                changed.push((entry.key.clone(), timers.collect()));
            }
        }
        self.caller.journal.end();
        self.free_empty();
    }

    fn undo(mut self) {
        self.caller.journal.undo(self.keys);
        *self.loops = self.loops_before;
        self.free_empty();
    }
}
