//! What time does to a key's windows: it wakes, fires and frees them, and sets their timers.

use super::kinds::ByEnd;
use super::open::EventTimer;
use super::pane_state::{PaneState, Phase};
use super::pane_table::PaneTable;
use super::rules::Rules;
use super::{Effect, OpenWindows, Timing, Window};
use crate::{Timer, Timestamp};

/// Out of the way of the caller's own timers, whose id is 0 unless they choose one.
const TIMER_ID: u32 = u32::MAX;

pub(super) fn event_timer(EventTimer { at, output }: EventTimer) -> Timer {
    Timer::event(at).with_id(TIMER_ID).with_output(output)
}

/// The event timer of a key that waits for `at`, and holds the output no further back.
pub(crate) fn end_timer(at: Timestamp) -> Timer {
    event_timer(EventTimer { at, output: at })
}

pub(crate) fn processing_timer(at: Timestamp) -> Timer {
    Timer::processing(at).with_id(TIMER_ID)
}

/// One key's windows for the length of one call.
pub(super) struct Call<'a, W, A, R: ?Sized> {
    pub(super) rules: &'a Rules,
    /// Whether the windows are sessions.
    pub(super) merging: bool,
    pub(super) open: &'a mut OpenWindows<W, A>,
    pub(super) report: &'a mut R,
}

/// A call for windows that track their panes. Its code stays out of line, and takes a copy of the
/// call so that the default case can keep the original in registers.
pub(super) type Tracked<'a, W, A> = Call<'a, W, A, dyn FnMut(Effect<'_, W, A>) + 'a>;

impl<W: Window, A: Clone, R: FnMut(Effect<'_, W, A>)> Call<'_, W, A, R> {
    pub(super) fn tracked(&mut self) -> Tracked<'_, W, A> {
        Call { rules: self.rules, merging: self.merging, open: self.open, report: self.report }
    }

    /// Moves the watermark, and then the clock. Neither goes back.
    #[inline]
    pub(super) fn advance(&mut self, watermark: Timestamp, clock: Timestamp) {
        let before = self.open.watermark;
        let watermark = before.max(watermark);
        self.open.watermark = watermark;
        if let Some(slices) = &mut self.open.slices {
            slices.flush(&mut self.open.windows, watermark);
        }

        let mut next = self.open.windows.first_not(&|key| key.last() < before);
        while let Some((key, accumulator)) = next.filter(|(key, _)| key.last() < watermark) {
            let key = key.clone();
            if self.open.panes.is_some() {
                self.tracked().ask_trigger(&key, true);
            } else {
                (self.report)(unnumbered_pane(&key, accumulator, Timing::OnTime));
            }
            next = self.open.windows.first_not(&|other| *other <= key);
        }
        while let Some((key, _)) = self.open.windows.first()
            && self.rules.lateness.has_expired(&key.0, watermark)
        {
            let key = key.clone();
            if self.open.panes.is_some() {
                self.tracked().ask_trigger(&key, false);
            } else {
                self.open.windows.remove(&key);
                (self.report)(Effect::Expired(&key.0));
            }
        }
        if self.open.panes.is_some() {
            self.tracked().advance_triggers(clock);
        }
    }

    /// Fires a window that events have joined, if it is time to. `on_time` is as for `ask_trigger`.
    #[inline]
    pub(super) fn wake(&mut self, key: &ByEnd<W>, on_time: bool) {
        if self.open.panes.is_some() {
            self.tracked().ask_trigger(key, on_time);
        } else if key.last() < self.open.watermark
            && let Some(accumulator) = self.open.windows.get_mut(key)
        {
            (self.report)(unnumbered_pane(key, accumulator, Timing::Late));
        }
    }

    /// at = min(next end, first expiry); output = min(next end, earliest hold)
    ///
    /// The next end is held even where Beam has no hold, so that no on-time pane is ever late.
    #[inline]
    pub(super) fn schedule(&mut self) {
        let expiry = |key: &ByEnd<W>| self.rules.lateness.after(key.last());
        let end = self.open.next_end().unwrap_or(Timestamp::MAX);
        let mut timer = match self.open.windows.first() {
            Some((first, _)) => EventTimer { at: expiry(first).min(end), output: end },
            None => EventTimer::NONE,
        };
        if self.open.panes.is_some() {
            timer = self.tracked().schedule_triggers(timer);
        }
        match std::mem::replace(&mut self.open.timer, timer) {
            before if before == timer => {}
            before if timer == EventTimer::NONE => {
                (self.report)(Effect::DeleteTimer(event_timer(before)));
            }
            _ => (self.report)(Effect::SetTimer(event_timer(timer))),
        }
    }
}

impl<W: Window, A: Clone> Tracked<'_, W, A> {
    /// Gives the key a pane table if it has none, with a state for each window that was loaded.
    #[inline(never)]
    pub(super) fn track_panes(&mut self) {
        let open @ OpenWindows { panes: None, .. } = &mut *self.open else { return };
        let table = open.panes.insert(Box::new(PaneTable::new()));
        for (key, accumulator) in open.windows.iter() {
            let ended = key.last() < open.watermark;
            let implied = PaneState::implied(self.rules, &key.0, accumulator, ended);
            table.update(key, |state| *state = implied);
        }
    }

    #[inline(never)]
    fn advance_triggers(&mut self, clock: Timestamp) {
        while let Some(table) = &mut self.open.panes {
            if let Some((key, ())) = table.closed.first()
                && self.rules.lateness.has_expired(&key.0, self.open.watermark)
            {
                let key = key.clone();
                table.closed.remove(&key);
                (self.report)(Effect::Expired(&key.0));
            } else if let Some((deadline, window)) = table.earliest_deadline()
                && *deadline < clock
            {
                let key = ByEnd(window.clone());
                table.update(&key, |state| state.on_clock(clock));
                self.ask_trigger(&key, false);
            } else {
                return;
            }
        }
    }

    /// Fires a window if its trigger is ready or it has expired, and closes it if that was its last
    /// pane. `on_time` says that it has only just ended, or merged from one that owed such a pane.
    #[inline(never)]
    fn ask_trigger(&mut self, key: &ByEnd<W>, on_time: bool) {
        let Self { rules, merging, open, report } = self;
        let OpenWindows { windows, watermark, panes: Some(table), slices, .. } = open else {
            return;
        };
        let has_expired = rules.lateness.has_expired(&key.0, *watermark);
        let phase = Phase { has_ended: key.last() < *watermark, is_on_time: on_time, has_expired };
        let is_last = table.update(key, |state| {
            let firing = state.ask_trigger(rules, phase, *merging)?;
            if let Some(slices) = slices {
                slices.flush(windows, Timestamp::from_millis(key.last().as_millis() + 1));
            }
            state.fire(rules, &key.0, windows.get_mut(key)?, firing, *report);
            Some(firing.is_last)
        });
        if is_last == Some(true) {
            table.remove(key);
            windows.remove(key);
            if has_expired {
                report(Effect::Expired(&key.0));
            } else {
                table.closed.insert(key.clone(), ());
            }
        }
    }

    /// Sets the processing timer, and returns `timer` with what the pane table adds to it.
    #[inline(never)]
    fn schedule_triggers(&mut self, mut timer: EventTimer) -> EventTimer {
        let Some(table) = &mut self.open.panes else { return timer };
        let deadline = table.earliest_deadline().map(|(deadline, _)| *deadline);
        match (std::mem::replace(&mut table.timer, deadline), deadline) {
            (before, Some(at)) if before != deadline => {
                (self.report)(Effect::SetTimer(processing_timer(at)));
            }
            (Some(at), None) => (self.report)(Effect::DeleteTimer(processing_timer(at))),
            _ => {}
        }
        let hold = table.earliest_hold().unwrap_or(Timestamp::MAX);
        timer.output = if self.open.windows.is_empty() { hold } else { timer.output.min(hold) };
        if let Some((closed, ())) = table.closed.first() {
            timer.at = timer.at.min(self.rules.lateness.after(closed.last()));
        } else if self.open.windows.is_empty() {
            self.open.panes = None;
            return EventTimer::NONE;
        }
        timer
    }
}

fn unnumbered_pane<'a, W: Window, A>(
    key: &'a ByEnd<W>,
    accumulator: &'a A,
    timing: Timing,
) -> Effect<'a, W, A> {
    Effect::Fired { window: &key.0, accumulator, timing, at: key.last(), info: None }
}
