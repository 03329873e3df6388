//! One call of the transform, and what follows from it for its key.

use std::mem;

use super::attempt::Attempt;
use super::context::{Asked, Context};
use super::enforcement::{Call, Cause};
use super::entry::Deferred;
use super::transform::Transform;
use crate::Timer;
use crate::executor::flow::Kept;
use crate::executor::shard::effects::Effects;
use crate::executor::{Event, JobError};

impl<X: Transform> Attempt<'_, X> {
    /// Gives `event` to the key in `slot`. The step has had `number` events before it.
    #[inline(always)]
    pub(super) fn take_event(
        &mut self,
        slot: usize,
        event: &Event<X::Input>,
        number: u64,
        keep: impl Fn() -> Kept<X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<(), JobError> {
        let input = effects.progress.input();
        let watermark = event.watermark().max(input);
        effects.totals.late += u64::from(event.at() < watermark);
        let entry = &mut self.keys[slot];
        self.journal.touch(slot, entry);
        entry.rank = number + 1;

        let asked = self.offer(slot, event, &keep, effects)?;
        if asked.is_settled {
            if asked.has_emitted {
                effects.mark_outputs(number);
            }
            return Ok(());
        }

        if asked.deferral {
            let _share = effects.note_deferred(watermark);
            self.keys[slot].defer(Deferred { event: keep(), watermark, _share });
            self.keys.update(slot, input, true);
            *self.may_have_deferred = true;
        } else {
            self.after_call(slot, effects)?;
        }
        effects.mark_event(number, self.keys.restraint());
        Ok(())
    }

    /// Runs `timer` of the key in `slot`.
    #[inline(always)]
    pub(super) fn fire(
        &mut self,
        slot: usize,
        timer: Timer,
        effects: &mut Effects<X::Output>,
    ) -> Result<(), JobError> {
        if effects.control.is_stopped() {
            return Err(JobError::Aborted);
        }
        effects.note_fired(1);
        let entry = &mut self.keys[slot];
        self.journal.touch(slot, entry);
        self.journal.note_timer(timer.name(), Some(timer), false);
        entry.take_timer(timer);
        let asked = self.call(slot, Cause::Timer(timer), effects)?;
        // A timer that is only there to retry deferred events needs no callback.
        if asked.no_callback && !*self.may_have_deferred {
            let problem = "it set a timer, and has no `on_timer` to run it";
            return Err(JobError::failed(&effects.settings.name, problem));
        }
        self.after_call(slot, effects)
    }

    /// For a key that has run a timer or processed an event.
    #[inline(always)]
    fn after_call(
        &mut self,
        slot: usize,
        effects: &mut Effects<X::Output>,
    ) -> Result<(), JobError> {
        if !self.keys[slot].deferred().is_empty() {
            self.retry_deferred(slot, effects)?;
        }
        if self.keys[slot].is_empty() {
            self.emptied.push(slot);
        }
        Ok(())
    }

    /// Offers the key's deferred events in order, for as long as any is processed. The key's input
    /// stays where it is meanwhile, since its timers cannot run.
    #[cold]
    fn retry_deferred(
        &mut self,
        slot: usize,
        effects: &mut Effects<X::Output>,
    ) -> Result<(), JobError> {
        loop {
            let (waiting, mut left) = (self.keys[slot].deferred().to_vec(), Vec::new());
            let before = waiting.len();
            for deferred in waiting {
                let kept = &deferred.event;
                if self.offer(slot, kept.pin().event(), || kept.clone(), effects)?.deferral {
                    left.push(deferred);
                }
            }
            if left.len() == before {
                break;
            }
            self.keys[slot].replace_deferred(left);
        }
        self.keys.update(slot, effects.progress.input(), true);
        Ok(())
    }

    #[inline(always)]
    fn offer(
        &mut self,
        slot: usize,
        event: &Event<X::Input>,
        keep: impl Fn() -> Kept<X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<Asked, JobError> {
        if self.enforcements.any() {
            self.enforcements.before_event(keep(), &effects.settings)?;
        }
        self.call(slot, Cause::Event(event), effects)
    }

    /// Makes one call of the transform, and settles its key.
    #[inline(always)]
    fn call(
        &mut self,
        slot: usize,
        cause: Cause<'_, X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<Asked, JobError> {
        let (input, emitted) = (effects.progress.input(), effects.outputs().len());
        let entry = &mut self.keys[slot];
        let watermarks = entry.watermarks(input, cause.event(), effects.settings.order.exists);
        let mut cx = Context::new(&entry.key, &mut entry.timers, watermarks, self.journal, effects);
        let result = match cause {
            Cause::Event(event) => self.transform.on_event(event, &mut entry.state, &mut cx),
            Cause::Timer(timer) => self.transform.on_timer(timer, &mut entry.state, &mut cx),
        };
        let mut asked = cx.asked;
        result.map_err(|error| JobError::failed(&effects.settings.name, error))?;
        if asked.may_be_mistaken
            && let Some(mistake) = effects.totals.mistake.take()
        {
            return Err(JobError::failed(&effects.settings.name, mistake));
        }

        let has_fired = matches!(cause, Cause::Timer(_));
        if self.enforcements.any() {
            let outputs = &effects.outputs()[emitted..];
            let call = Call { key: &entry.key, cause, outputs, hold: asked.hold, watermarks };
            self.enforcements.after_call(&call, &effects.settings)?;
        }
        if let Some(hold) = asked.hold {
            let before = mem::replace(&mut entry.rare().hold, hold);
            self.journal.note_hold(before, hold);
        }
        if has_fired || asked.timers || asked.hold.is_some() {
            self.keys.update(slot, input, has_fired);
        } else {
            asked.is_settled = !asked.deferral && entry.state.is_some() && entry.rare.is_none();
        }
        Ok(asked)
    }
}
