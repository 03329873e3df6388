//! The pane states of rows, where the rules need any.
//!
//! A row gets its state only when something happens that the state must see at once. Until then, and
//! between such times, it counts its events down in `quiet`, and the state is shown them afterwards.

use std::collections::BTreeSet;

use super::joining::Incoming;
use super::{ByWindow, Cell, Table};
use crate::executor::steps::windows::rows::Row;
use crate::executor::steps::windows::step::{PaneEffects, Step, emit_pane};
use crate::window::{Aggregate, PaneState, Phase, Waits};
use crate::{TimeDomain, Timestamp};

pub(super) type StateOf<X> = PaneState<<X as Step>::Window, <X as Step>::Accumulator>;
type RowOf<X> = Row<<X as Step>::Key, <X as Step>::Accumulator>;

/// In place of a row's place among the states.
const NONE: u32 = u32::MAX;
const CLOSED: u32 = u32::MAX - 1;

/// Those of one table.
pub(super) struct States<X: Step> {
    /// By row. It ends at the last row that has a state.
    places: Vec<u32>,
    list: Vec<Tracked<X>>,
}

struct Tracked<X: Step> {
    state: StateOf<X>,
    row: u32,
    /// The row's `quiet` when the state last caught up with it.
    granted: u32,
    /// The times under which the row is in the backend's holds and deadlines.
    filed: Waits,
}

impl<X: Step> Default for States<X> {
    fn default() -> Self {
        Self { places: Vec::new(), list: Vec::new() }
    }
}

impl<X: Step> States<X> {
    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    fn place(&self, row: usize) -> u32 {
        self.places.get(row).copied().unwrap_or(NONE)
    }

    pub(super) fn has_state(&self, row: usize) -> bool {
        self.place(row) < CLOSED
    }

    pub(super) fn is_closed(&self, row: usize) -> bool {
        self.place(row) == CLOSED
    }

    fn set_place(&mut self, row: usize, place: u32) {
        if row >= self.places.len() {
            self.places.resize(row + 1, NONE);
        }
        self.places[row] = place;
    }

    /// Gives a row its `state`, which has seen all its events. The row's `quiet` must be zero.
    pub(super) fn insert(&mut self, row: usize, state: StateOf<X>) {
        self.set_place(row, self.list.len() as u32);
        self.list.push(Tracked { state, row: row as u32, granted: 0, filed: Waits::default() });
    }

    pub(super) fn close(&mut self, row: usize) {
        self.set_place(row, CLOSED);
    }
}

pub(super) fn quiet_events_of_a_new_row<X: Step>(step: &X) -> u32 {
    StateOf::<X>::default().quiet_events(step.rules())
}

impl<X: Step> ByWindow<X> {
    /// The state that `row` would have if it had had one all along. If it `has_fired` at its window's
    /// end, that may also have emptied its accumulator.
    fn first_state(
        step: &X,
        quiet_events: u32,
        (last, window): &(Timestamp, X::Window),
        row: &mut RowOf<X>,
        has_fired: bool,
    ) -> StateOf<X> {
        let (rules, mut state) = (step.rules(), StateOf::<X>::default());
        state.on_quiet_events(rules, *last, quiet_events.saturating_sub(row.quiet));
        state.keep_empty(rules, || step.aggregate().empty());
        let end = Phase { has_ended: true, is_on_time: true, has_expired: false };
        if has_fired && let Some(firing) = state.ask_trigger(rules, end, false) {
            state.fire(rules, window, &mut row.accumulator, firing, &mut |_| {});
        }
        row.quiet = 0;
        state
    }

    /// The state of `row`, which is a copy of the one in `place` of `table`, or of what that will be.
    #[cfg(feature = "recovery")]
    pub(super) fn copy_state(
        &self,
        table: &Table<X>,
        place: usize,
        row: &mut RowOf<X>,
    ) -> StateOf<X> {
        let Some(tracked) = table.states.list.get(table.states.place(place) as usize) else {
            let (quiet_events, has_fired) = (self.plan.quiet_events, place < table.ended_rows);
            return Self::first_state(&self.step, quiet_events, &table.window, row, has_fired);
        };
        let mut state = tracked.state.clone();
        state.on_quiet_events(self.step.rules(), table.window.0, tracked.granted - row.quiet);
        state
    }

    /// Brings the state of `cell` up to date, changes it, and files it again.
    pub(super) fn update<R>(
        &mut self,
        cell: Cell,
        change: impl FnOnce(&X, &mut StateOf<X>, &mut RowOf<X>, &X::Window) -> R,
    ) -> R {
        let (step, rules, place) = (&*self.step, self.step.rules(), cell.row as usize);
        let Table { rows, window, has_ended, ended_rows, states, .. } =
            &mut self.tables[cell.table as usize];
        let (row, last) = (&mut rows[place], window.0);
        if !states.has_state(place) {
            let (quiet_events, has_fired) = (self.plan.quiet_events, place < *ended_rows);
            states.insert(place, Self::first_state(step, quiet_events, window, row, has_fired));
        }
        let Tracked { state, granted, filed, .. } = &mut states.list[states.places[place] as usize];
        state.on_quiet_events(rules, last, *granted - row.quiet);

        let result = change(step, state, row, &window.1);

        row.quiet = if *has_ended { 0 } else { state.quiet_events(rules) };
        *granted = row.quiet;
        // The window's own timer holds the output this far back.
        let covered_from = if *has_ended { rules.expiry(last) } else { last };
        let Waits { hold, deadline } = state.waits();
        refile(&mut self.holds, cell, &mut filed.hold, hold.filter(|hold| *hold < covered_from));
        refile(&mut self.deadlines, cell, &mut filed.deadline, deadline);
        result
    }

    /// Takes all the rows of `table` out of the holds and deadlines.
    pub(super) fn unfile_all(&mut self, table: usize) {
        if self.holds.is_empty() && self.deadlines.is_empty() {
            return;
        }
        for Tracked { row, filed, .. } in &mut self.tables[table].states.list {
            let cell = Cell::new(table, *row as usize);
            refile(&mut self.holds, cell, &mut filed.hold, None);
            refile(&mut self.deadlines, cell, &mut filed.deadline, None);
        }
    }

    /// Adds an event that the row's state must see, and says whether the window was still open to it.
    #[inline(never)]
    pub(super) fn join_with_trigger(
        &mut self,
        cell: Cell,
        incoming: &Incoming<'_, X>,
        effects: &mut PaneEffects<X>,
    ) -> bool {
        let table = &self.tables[cell.table as usize];
        if table.states.is_closed(cell.row as usize) {
            return false;
        }
        let &Incoming { at, arrival, ref content, .. } = incoming;
        let last = table.window.0;
        let phase = Phase { has_ended: table.has_ended, is_on_time: false, has_expired: false };
        let join = |step: &X, state: &mut StateOf<X>, row: &mut RowOf<X>| {
            state.on_event(step.rules(), last, at, content.is_retraction(step), arrival, false);
            content.add_to(&mut row.accumulator, step);
        };
        self.wake(cell, phase, arrival.horizon(), effects, join);
        true
    }

    /// Shows the row's trigger the clock, for as long as deadlines are due and the bundle has room.
    pub(super) fn fire_deadlines(&mut self, effects: &mut PaneEffects<X>) {
        if self.deadlines.is_empty() {
            return;
        }
        let (now, input) = (effects.clock_time(TimeDomain::Processing), effects.progress.input());
        while let Some(&(deadline, cell)) = self.deadlines.first()
            && deadline < now
            && !effects.is_full()
        {
            let has_ended = self.tables[cell.table as usize].has_ended;
            let phase = Phase { has_ended, is_on_time: false, has_expired: false };
            let past = Timestamp::from_millis(deadline.as_millis() + 1);
            self.wake(cell, phase, input, effects, |_, state, _| state.on_clock(past));
            effects.note_fired(1);
            effects.mark(self.first_hold());
        }
    }

    /// Makes a `change` to a row, and then fires it if its trigger is ready or it has expired. Its
    /// panes carry `horizon`, or the row's hold before the change if that is less.
    pub(super) fn wake(
        &mut self,
        cell: Cell,
        phase: Phase,
        horizon: Timestamp,
        effects: &mut PaneEffects<X>,
        change: impl FnOnce(&X, &mut StateOf<X>, &mut RowOf<X>),
    ) {
        let last = self.tables[cell.table as usize].window.0;
        let mut carried =
            if phase.has_ended && !phase.is_on_time { horizon } else { horizon.min(last) };
        let firing = self.update(cell, |step, state, row, _| {
            carried = state.hold().map_or(carried, |hold| hold.min(carried));
            change(step, state, row);
            state.ask_trigger(step.rules(), phase, false)
        });
        let Some(firing) = firing else { return };
        if !phase.has_ended {
            self.empty_slices_into_windows(cell);
        }
        self.update(cell, |step, state, row, window| {
            let Row { key, accumulator, .. } = row;
            state.fire(step.rules(), window, accumulator, firing, &mut |effect| {
                emit_pane(effect, key, carried, effects);
            });
            if firing.is_last {
                // It then waits for nothing, and its memory is free.
                *state = StateOf::<X>::default();
                *accumulator = step.aggregate().empty();
            }
        });
        if firing.is_last {
            let table = &mut self.tables[cell.table as usize];
            table.rows[cell.row as usize].quiet = 0;
            table.states.close(cell.row as usize);
        }
    }
}

fn refile(
    index: &mut BTreeSet<(Timestamp, Cell)>,
    cell: Cell,
    filed: &mut Option<Timestamp>,
    time: Option<Timestamp>,
) {
    if *filed == time {
        return;
    }
    if let Some(before) = std::mem::replace(filed, time) {
        index.remove(&(before, cell));
    }
    if let Some(time) = time {
        index.insert((time, cell));
    }
}
