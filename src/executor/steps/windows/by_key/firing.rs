//! Time passes a key's timers: the step's watermark, the key's own, or the clock.

use super::{Entry, KeyWatermark, WindowsByKey};
use crate::executor::steps::windows::step::{PaneEffects, Step, emit_pane};
use crate::executor::{Event, JobError, Pane};
use crate::window::{Timing, processing_timer};
use crate::{TimeDomain, Timestamp};

impl<X: Step, M: KeyWatermark<X::Input>> WindowsByKey<X, M> {
    /// Runs the event timers of the earliest time, for as long as the bundle has room.
    pub(super) fn fire_keys(&mut self, effects: &mut PaneEffects<X>) -> Result<(), JobError> {
        let (time, input) = (self.timers.least(), effects.progress.input());
        if effects.settings().order.is_passed_on && self.sorted_time.replace(time) != Some(time) {
            self.timers.sort_first(|slot| self.entries[slot].rank);
        }
        while self.timers.least() == time
            && !effects.is_full()
            && let Some(slot) = self.timers.first()
        {
            let entry = &mut self.entries[slot];
            if entry.open.event_timer().is_some_and(|timer| timer.at() == Timestamp::MAX) {
                let problem = "a window's last timestamp is the end of time, which no watermark can \
                               pass; end it earlier";
                return Err(JobError::failed(&effects.settings().name, problem));
            }
            let rank = entry.rank;
            entry.run_event_timer(&self.step, input, effects);
            self.settle(slot, input);
            effects.note_fired(1);
            effects.mark_timer(time, rank, self.first_hold());
        }
        Ok(())
    }

    pub(super) fn fire_deadlines(&mut self, effects: &mut PaneEffects<X>) {
        if self.deadline_count == 0 {
            return;
        }
        let (now, input) = (effects.clock_time(TimeDomain::Processing), effects.progress.input());
        while self.deadlines.least() < now
            && !effects.is_full()
            && let Some(slot) = self.deadlines.first()
        {
            let entry = &mut self.entries[slot];
            let (timer, carried) =
                (processing_timer(self.deadlines.least()), input.min(entry.restraint()));
            self.step.windowing().on_timer(&mut entry.open, timer, |effect| {
                emit_pane(effect, &entry.key, carried, effects);
            });
            self.settle(slot, input);
            effects.note_fired(1);
            effects.mark(self.first_hold());
        }
    }
}

impl<X: Step, M: KeyWatermark<X::Input>> Entry<X, M> {
    /// Runs its event timer, if it has one. Its panes carry `watermark`, or the timer's hold if that
    /// is less.
    #[inline]
    pub(super) fn run_event_timer(
        &mut self,
        step: &X,
        watermark: Timestamp,
        effects: &mut PaneEffects<X>,
    ) {
        let Some(timer) = self.open.event_timer() else { return };
        let carried = watermark.min(timer.restraint());
        if let Some((window, accumulator)) = step.windowing().try_close(&mut self.open, timer.at())
        {
            let pane = Pane::new(self.key.clone(), window, accumulator, Timing::OnTime);
            return effects.emit(Event::new(pane, timer.at(), carried));
        }
        step.windowing().on_timer(&mut self.open, timer, |effect| {
            emit_pane(effect, &self.key, carried, effects);
        });
    }

    /// Whether its own watermark has passed its event timer.
    #[inline(always)]
    pub(super) fn is_overdue(&self) -> bool {
        M::IS_USED && self.open.event_timer().is_some_and(|timer| timer.at() < self.watermark.get())
    }
}
