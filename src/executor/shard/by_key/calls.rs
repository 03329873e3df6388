//! What happens for each event and timer, and what follows from it for its key.

use std::mem;

use super::attempt::Attempt;
use super::caller::Caller;
use super::context::Asked;
use super::enforcement::Cause;
use super::entry::Deferred;
use super::keys::Keys;
use super::looping::LoopGuard;
use super::transform::Transform;
use crate::executor::JobError;
use crate::executor::shard::backend::Events;
use crate::executor::shard::effects::Effects;
use crate::executor::shard::router::Item;
use crate::{TimeDomain, Timer};

/// Why a run of events stopped.
pub(super) enum Pause {
    /// The last of them has been taken.
    End,
    /// A timer is due before the next, or the bundle is full.
    Interrupted,
    /// The last to be taken has changed more than its key's state, and must be
    /// [followed up](Attempt::follow_up).
    Asked(Asked),
}

/// Offers the events of `items` to the keys in their `slots`, and returns how many. Most change nothing
/// but a key's state, so this is apart from all that could move a key or a timer, which lets the
/// compiler keep what it needs in registers.
#[inline(never)]
pub(super) fn offer_run<X: Transform>(
    items: &[Item<X::Key>],
    slots: &[usize],
    events: &Events<'_, X::Key, X::Input>,
    keys: &mut Keys<X>,
    caller: &mut Caller<'_, X>,
    loops: &mut LoopGuard,
    effects: &mut Effects<X::Output>,
) -> Result<(usize, Pause), JobError> {
    let first_timer = keys.agenda(TimeDomain::Event).least();
    for (taken, (item, &slot)) in items.iter().zip(slots).enumerate() {
        let (event, number) = (events.event(item), events.number(item));
        let input = events.watermark_at(event).max(effects.progress.input());
        if !effects.admits(input, first_timer) {
            return Ok((taken, Pause::Interrupted));
        }
        effects.totals.late += u64::from(event.at() < event.watermark().max(input));
        if event.at() < effects.least_outlier {
            loops.see_event(event.at());
        }

        let entry = &mut keys[slot];
        caller.journal.touch(slot, entry);
        entry.rank = number + 1;
        let asked = caller.offer(entry, event, || events.keep(item), effects)?;
        let changes_key = asked.timers || asked.hold.is_some() || asked.deferral;
        if changes_key || entry.state.is_none() || entry.rare.is_some() {
            return Ok((taken + 1, Pause::Asked(asked)));
        }
        if asked.has_emitted {
            effects.mark_outputs(number);
        }
    }
    Ok((items.len().min(slots.len()), Pause::End))
}

impl<X: Transform> Attempt<'_, X> {
    /// Does the rest of what the call for the event of `item` has `asked`.
    #[inline(always)]
    pub(super) fn follow_up(
        &mut self,
        slot: usize,
        asked: Asked,
        item: &Item<X::Key>,
        events: &Events<'_, X::Key, X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<(), JobError> {
        self.settle(slot, asked, false, effects);
        if asked.deferral {
            let input = effects.progress.input();
            let watermark = events.event(item).watermark().max(input);
            let _share = effects.note_deferred(watermark);
            self.keys[slot].defer(Deferred { event: events.keep(item), watermark, _share });
            self.keys.update(slot, input, true);
            *self.may_have_deferred = true;
        } else {
            self.after_call(slot, effects)?;
        }
        effects.mark_event(events.number(item), self.keys.restraint());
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
        self.caller.journal.touch(slot, entry);
        self.caller.journal.note_timer(timer.name(), Some(timer), false);
        entry.take_timer(timer);
        let asked = self.caller.call(entry, Cause::Timer(timer), effects)?;
        self.settle(slot, asked, true, effects);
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
                let (kept, entry) = (&deferred.event, &mut self.keys[slot]);
                let asked =
                    self.caller.offer(entry, kept.pin().event(), || kept.clone(), effects)?;
                self.settle(slot, asked, false, effects);
                if asked.deferral {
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

    /// Gives the key in `slot` the hold that a call has `asked` for, and lists it anew if need be.
    #[inline(always)]
    fn settle(&mut self, slot: usize, asked: Asked, has_fired: bool, effects: &Effects<X::Output>) {
        if let Some(hold) = asked.hold {
            let before = mem::replace(&mut self.keys[slot].rare().hold, hold);
            self.caller.journal.note_hold(before, hold);
        }
        if has_fired || asked.timers || asked.hold.is_some() {
            self.keys.update(slot, effects.progress.input(), has_fired);
        }
    }
}
