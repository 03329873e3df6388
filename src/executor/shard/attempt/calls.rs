//! One call of the transform, and what follows from it for its key.

use std::mem;

use super::{Attempt, enforce};
use crate::executor::flow::{Kept, Stamp};
use crate::executor::shard::Input;
use crate::executor::shard::context::Asked;
use crate::executor::shard::enforcement::Cause;
use crate::executor::shard::keys::Deferred;
use crate::executor::{Call, Context, Event, JobError, Transform};
use crate::{TimeDomain, Timer, Timestamp};

impl<X: Transform> Attempt<'_, X> {
    #[inline(always)]
    pub(super) fn fire(&mut self, slot: usize, timer: Timer) -> Result<(), JobError> {
        if self.control.is_stopped() {
            return Err(JobError::Aborted);
        }
        self.touch(slot);
        self.fired += 1;
        self.effects.totals.timers[timer.domain() as usize] -= 1;
        let entry = &mut self.keys.entries[slot];
        entry.timers.delete(timer.name());
        if let Some(rare) = entry.rare.as_mut().filter(|_| timer.domain() == TimeDomain::Event) {
            rare.input = rare.input.max(Stamp::passing(timer.at()).watermark);
        }
        self.call(slot, Cause::Timer(timer))?;
        self.after_call(slot)
    }

    /// Offers an event, unless that has been done and the call `asked` for something.
    pub(super) fn event(
        &mut self,
        (slot, number): (usize, u64),
        event: &Event<X::Input>,
        asked: Option<Asked>,
        keep: &dyn Fn() -> Kept<X::Input>,
    ) -> Result<(), JobError> {
        let watermark = event.watermark().max(self.cursor.input);
        let processed = match asked {
            Some(asked) => self.apply(slot, asked, false)?,
            None => {
                self.touch(slot);
                self.effects.totals.late += u64::from(event.at() < watermark);
                self.keys.entries[slot].rank = number + 1;
                self.offer(slot, event, keep)?
            }
        };
        if processed {
            return self.after_call(slot);
        }
        let deferred = Deferred { event: keep(), watermark, share: self.share.clone() };
        self.cursor.deferred = self.cursor.deferred.min(watermark);
        self.cursor.may_have_deferred = true;
        self.keys.entries[slot].rare().deferred.push(deferred);
        self.settle(slot, true);
        self.mark();
        Ok(())
    }

    #[inline(always)]
    fn after_call(&mut self, slot: usize) -> Result<(), JobError> {
        if !self.keys.entries[slot].deferred().is_empty() {
            self.retry_deferred(slot)?;
        }
        if self.keys.entries[slot].is_empty() {
            self.emptied.push(slot);
        }
        self.mark();
        Ok(())
    }

    /// Offers the key's deferred events in order, for as long as any is processed.
    #[cold]
    fn retry_deferred(&mut self, slot: usize) -> Result<(), JobError> {
        // The key's input stays where it is meanwhile, since its timers cannot run.
        let mut before = usize::MAX;
        while self.keys.entries[slot].deferred().len() < before {
            let mut left = Vec::new();
            before = self.keys.entries[slot].deferred().len();
            for index in 0..before {
                let deferred = self.keys.entries[slot].deferred()[index].clone();
                let (event, pin) = (&deferred.event, deferred.event.pin());
                if !self.offer(slot, event.event(&pin), &|| event.clone())? {
                    left.push(deferred);
                }
            }
            self.keys.entries[slot].rare().deferred = left;
        }
        self.settle(slot, true);
        Ok(())
    }

    /// Says whether the event was processed.
    #[inline(never)]
    fn offer(
        &mut self,
        slot: usize,
        event: &Event<X::Input>,
        keep: &dyn Fn() -> Kept<X::Input>,
    ) -> Result<bool, JobError> {
        if !self.enforcements.is_empty() {
            self.shown.push(keep());
            enforce(self.settings, &mut self.enforcements, |rule| rule.before_event(event))?;
        }
        self.call(slot, Cause::Event(event))
    }

    /// Makes one call of the transform, and says whether it ended without deferring.
    #[inline(always)]
    fn call(&mut self, slot: usize, cause: Cause<'_, X::Input>) -> Result<bool, JobError> {
        let (entry, emitted) = (&mut self.keys.entries[slot], self.effects.main.events.len());
        let (input, restraint) = (entry.input(self.cursor.input), entry.restraint);
        let carried = if let Cause::Event(event) = cause { event.watermark() } else { input };
        let times = [input, carried, restraint];
        let mut cx = Context::new(&entry.key, &mut entry.timers, self.effects, &self.clocks, times);
        let absorbs = |event, it: &mut _| self.transform.try_absorb(event, it, Input(input));
        let (result, is_timer) = match cause {
            // It may leave a timer early, so it must be tried for the same events in every bundle.
            Cause::Event(event) if entry.state.as_mut().is_some_and(|it| absorbs(event, it)) => {
                (Ok(()), false)
            }
            Cause::Event(event) => {
                (self.transform.on_event(event, &mut entry.state, &mut cx), false)
            }
            Cause::Timer(timer) => {
                (self.transform.on_timer(timer, &mut entry.state, &mut cx), true)
            }
        };
        let (output_watermark, asked @ Asked { hold, .. }) = (cx.output_watermark(), cx.asked);
        result.map_err(|error| JobError::failed(&self.settings.name, error))?;
        if !self.enforcements.is_empty() {
            let (outputs, held_from) = (&self.effects.main.events[emitted..], input.min(restraint));
            let call = Call { key: &entry.key, cause, outputs, hold, output_watermark, held_from };
            enforce(self.settings, &mut self.enforcements, |rule| rule.after_call(&call))?;
        }
        // A timer that is only there to retry deferred events needs no callback.
        if asked.no_callback && !self.cursor.may_have_deferred {
            let problem = "it set a timer, and has no `on_timer` to run it";
            return Err(JobError::failed(&self.settings.name, problem));
        }
        self.apply(slot, asked, is_timer)
    }

    /// Does the rest of what a call asked for, and says whether it ended without deferring.
    #[inline(always)]
    fn apply(&mut self, slot: usize, asked: Asked, is_timer: bool) -> Result<bool, JobError> {
        if let Some(mistake) = &self.effects.totals.mistake {
            return Err(JobError::failed(&self.settings.name, mistake.clone()));
        }
        if let Some(hold) = asked.hold {
            let old = mem::replace(&mut self.keys.entries[slot].rare().hold, hold);
            self.effects.totals.holds +=
                i64::from(old == Timestamp::MAX) - i64::from(hold == Timestamp::MAX);
        }
        if is_timer || asked.timers || asked.hold.is_some() {
            self.settle(slot, is_timer);
        }
        Ok(!asked.deferral)
    }

    fn settle(&mut self, slot: usize, exact: bool) {
        // When a stale listing is put right depends on timing, which no position may.
        self.keys.update(slot, self.cursor.input, exact || self.marking);
    }
}
