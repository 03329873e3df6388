//! Slices: stretches of time whose events all belong to the same sliding windows.
//!
//! An event is added to its slice's table alone. A window's own table gets what its slices have just
//! before it ends, and until then has only what could not go to a slice.

use std::mem;

use super::joining::{Content, Incoming};
use super::{ByEnd, ByWindow, Cell, Table, by_end};
use crate::Timestamp;
use crate::executor::steps::windows::rows::{READ_AHEAD, Rows};
use crate::executor::steps::windows::step::{PaneEffects, Step};
use crate::window::{Aggregate, Assigner};

impl<X: Step> ByWindow<X> {
    /// The table of the slice from `start`, which has `at`. If it is new, so may some of its windows
    /// be, of those that `input` has not passed.
    pub(super) fn slice_table(
        &mut self,
        start: Timestamp,
        at: Timestamp,
        input: Timestamp,
    ) -> usize {
        if let Some(&table) = self.slices.get(&start) {
            return table;
        }
        let before = self.slices.range(..start).next_back();
        let known_through = before.and_then(|(_, &table)| self.tables[table].through.clone());
        let step = self.step.clone();
        let mut windows = step.assigner().assign(at).map(by_end).peekable();
        let first = windows.peek().cloned().expect("only an event with a window gets a slice");
        let mut last = first.clone();
        for window in windows {
            if window.0 >= input && known_through.as_ref().is_none_or(|known| window > *known) {
                self.window_table(window.clone(), false);
            }
            last = window;
        }
        let table = self.add_table(first, Some(last));
        self.slices.insert(start, table);
        table
    }

    /// The slices of `window`, earliest first.
    pub(super) fn slices_of(&self, window: &ByEnd<X::Window>) -> impl Iterator<Item = usize> {
        let started =
            self.slices.values().take_while(|&&slice| self.tables[slice].window <= *window);
        started.copied().filter(|&slice| self.tables[slice].through.as_ref() >= Some(window))
    }

    /// The tables of the windows of `slice` that have not ended.
    fn windows_of(&self, slice: usize) -> Vec<usize> {
        let Table { window: first, through: Some(last), .. } = &self.tables[slice] else {
            return Vec::new();
        };
        self.open.range(first..=last).map(|(_, &table)| table).collect()
    }

    /// Adds what the slices of the window in `table` have to `rows`, which are that table's or a copy.
    /// `on_merged` hears of each row that was in the table already.
    pub(super) fn add_slices(
        &self,
        table: usize,
        rows: &mut Rows<X::Key, X::Accumulator>,
        mut on_merged: impl FnMut(usize),
    ) {
        let own_rows = rows.len();
        for slice in self.slices_of(&self.tables[table].window) {
            let slice = &self.tables[slice].rows;
            if rows.len() == 0 {
                rows.copy_from(slice);
                continue;
            }
            for (number, theirs) in slice.as_slice().iter().enumerate() {
                if number % READ_AHEAD == 0 {
                    let next = slice.as_slice()[number..].iter().take(READ_AHEAD);
                    rows.read_ahead(next.map(|row| row.hash));
                }
                let Some(place) = rows.find(&theirs.key, theirs.hash) else {
                    rows.push(theirs.clone());
                    continue;
                };
                let row = &mut rows[place];
                self.step.merge(&mut row.accumulator, &theirs.accumulator);
                row.rank = row.rank.min(theirs.rank);
                if place < own_rows {
                    on_merged(place);
                }
            }
        }
    }

    /// Completes the window in `table`, which is about to end, and frees the slices that only it needed.
    pub(super) fn complete_window(&mut self, table: usize) {
        if self.slices.is_empty() {
            return;
        }
        let own_rows = self.tables[table].rows.len();
        let mut rows = mem::take(&mut self.tables[table].rows);
        // The few rows that late events made are quicker to move than the table is to grow.
        if let Some(mut spare) = self.spares.pop() {
            spare.copy_from(&rows);
            rows = spare;
        }
        let (has_states, mut merged) = (!self.tables[table].states.is_empty(), Vec::new());
        self.add_slices(table, &mut rows, |place| merged.extend(has_states.then_some(place)));
        self.len += rows.len() - own_rows;
        self.tables[table].rows = rows;
        for place in merged {
            self.note_unheard_events(table, place);
        }

        while let Some(first) = self.slices.first_entry()
            && self.tables[*first.get()].through.as_ref() <= Some(&self.tables[table].window)
        {
            let slice = first.remove();
            self.free_table(slice);
        }
    }

    /// Tells a row's state, if it has one, that events joined its slices while no trigger listened.
    fn note_unheard_events(&mut self, table: usize, place: usize) {
        let last = self.tables[table].window.0;
        if !self.tells_windows() && self.tables[table].states.has_state(place) {
            self.update(Cell::new(table, place), |step, state, _, _| {
                state.on_quiet_events(step.rules(), last, 1);
            });
        }
    }

    /// Whether a window must hear of a key's first event in each slice, to start a delay.
    pub(super) fn tells_windows(&self) -> bool {
        self.plan.quiet_events == 0
    }

    #[inline(never)]
    pub(super) fn tell_windows_of_slice(
        &mut self,
        slice: usize,
        incoming: &Incoming<'_, X>,
        effects: &mut PaneEffects<X>,
    ) {
        let notice = Incoming { content: Content::Elsewhere, ..*incoming };
        for table in self.windows_of(slice) {
            self.join_table(table, &notice, effects);
        }
    }

    /// Moves one key's events from the slices of a window that fires early to all their windows. Its
    /// next event in any of those slices is then news again.
    pub(super) fn empty_slices_into_windows(&mut self, cell: Cell) {
        if self.slices.is_empty() {
            return;
        }
        let table = &self.tables[cell.table as usize];
        let (key, hash) = (self.key_of(cell).clone(), table.rows[cell.row as usize].hash);
        for slice in Vec::from_iter(self.slices_of(&table.window)) {
            let rows = &mut self.tables[slice].rows;
            let Some(place) = rows.find(&key, hash).filter(|&place| rows[place].quiet > 0) else {
                continue;
            };
            rows[place].quiet = 0;
            let events = mem::replace(&mut rows[place].accumulator, self.step.aggregate().empty());
            for window in self.windows_of(slice) {
                let rows = &mut self.tables[window].rows;
                if let Some(place) = rows.find(&key, hash) {
                    self.step.merge(&mut rows[place].accumulator, &events);
                }
            }
        }
    }
}
