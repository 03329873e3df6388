//! The watermark ends windows, and frees them.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::{ByWindow, Cell};
use crate::Timestamp;
use crate::executor::steps::windows::rows::Row;
use crate::executor::steps::windows::step::{PaneEffects, PaneOf, Step};
use crate::executor::{Event, Pane};
use crate::window::{PaneInfo, Phase, Timing};

/// All that is due at one time. It may take many bundles, and no event is processed meanwhile.
pub(super) struct Firing<X: Step> {
    /// The tables that end, and those that expire. One can be in both.
    ending: Vec<usize>,
    expiring: Vec<usize>,
    rest: Rest<X>,
}

enum Rest<X: Step> {
    /// The usual case: one window ends and expires, and each row becomes one pane.
    Rows(VecDeque<Row<X::Key, X::Accumulator>>),
    /// The rows to wake with their ranks, last first.
    Cells(Vec<(u64, Cell)>),
}

impl<X: Step> ByWindow<X> {
    /// Goes on with what is due at `next_due`, for as long as the bundle has room.
    pub(super) fn fire_windows(&mut self, effects: &mut PaneEffects<X>) {
        let keeps_order = effects.settings().order.is_passed_on;
        let mut firing = self.firing.take().unwrap_or_else(|| self.begin_firing(keeps_order));
        let is_done = match &mut firing.rest {
            Rest::Rows(rows) => {
                self.turn_into_panes(firing.ending[0], rows, effects);
                rows.is_empty()
            }
            Rest::Cells(cells) => {
                while !effects.is_full()
                    && let Some((rank, cell)) = cells.pop()
                {
                    self.wake_by_watermark(cell, effects);
                    effects.mark_timer(self.next_due, rank, self.first_hold());
                }
                cells.is_empty()
            }
        };
        if is_done {
            let time = self.next_due;
            self.finish_firing(firing);
            effects.mark_timer(time, 0, self.first_hold());
        } else {
            self.firing = Some(firing);
        }
    }

    fn begin_firing(&mut self, keeps_order: bool) -> Firing<X> {
        let (mut ending, mut expiring) = (Vec::new(), Vec::new());
        while let Some((&(last, _), &table)) = self.open.first_key_value()
            && self.due_time(last, false) == self.next_due
        {
            self.complete_window(table);
            self.tables[table].has_ended = true;
            ending.push(table);
            let (window, _) = self.open.pop_first().expect("it has just been looked at");
            self.ended.insert(window, table);
        }
        while let Some((&(last, _), &table)) = self.ended.first_key_value()
            && self.due_time(last, true) <= self.next_due
        {
            self.ended.pop_first();
            expiring.push(table);
        }
        self.forget_assignments();

        let rest = match ending[..] {
            [only] if expiring == [only] && self.has_only_plain_rows(only) => {
                let mut rows = self.tables[only].rows.take_list();
                if keeps_order {
                    // They are in order already, unless they came from slices or partial results.
                    rows.sort_by_key(|row| row.rank);
                }
                Rest::Rows(rows.into())
            }
            _ => Rest::Cells(self.cells_to_wake(&ending, &expiring, keeps_order)),
        };
        Firing { ending, expiring, rest }
    }

    fn has_only_plain_rows(&self, table: usize) -> bool {
        let table = &self.tables[table];
        self.plan.fires_plainly && table.states.is_empty() && table.ended_rows == 0
    }

    fn cells_to_wake(
        &self,
        ending: &[usize],
        expiring: &[usize],
        keeps_order: bool,
    ) -> Vec<(u64, Cell)> {
        // A plain row has nothing to say when it expires.
        let has_more_to_say = |table: &&usize| {
            let is_plain = self.plan.fires_plainly && self.tables[**table].states.is_empty();
            !is_plain && self.due_time(self.tables[**table].window.0, false) != self.next_due
        };
        let mut cells = Vec::new();
        for &table in ending.iter().chain(expiring.iter().filter(has_more_to_say)).rev() {
            let rows = self.tables[table].rows.as_slice().iter().enumerate().rev();
            cells.extend(rows.map(|(place, row)| (row.rank, Cell::new(table, place))));
        }
        if keeps_order {
            cells.sort_by_key(|&(rank, _)| Reverse(rank));
        }
        cells
    }

    fn finish_firing(&mut self, Firing { ending, expiring, rest }: Firing<X>) {
        if let Rest::Rows(emptied) = rest {
            self.tables[ending[0]].rows.give_back(emptied.into());
        }
        for table in ending {
            self.tables[table].ended_rows = self.tables[table].rows.len();
        }
        for table in expiring {
            self.free_table(table);
        }
        let next_end = self.open.keys().next().map(|window| self.due_time(window.0, false));
        let next_expiry = self.ended.keys().next().map(|window| self.due_time(window.0, true));
        self.next_due = next_end.into_iter().chain(next_expiry).min().unwrap_or(Timestamp::MAX);
    }

    pub(super) fn next_key_of<'a>(&'a self, firing: &'a Firing<X>) -> Option<&'a X::Key> {
        match &firing.rest {
            Rest::Rows(rows) => rows.front().map(|row| &row.key),
            Rest::Cells(cells) => cells.last().map(|&(_, cell)| self.key_of(cell)),
        }
    }

    fn turn_into_panes(
        &mut self,
        table: usize,
        rows: &mut VecDeque<Row<X::Key, X::Accumulator>>,
        effects: &mut PaneEffects<X>,
    ) {
        let (count, hold) = (rows.len().min(effects.room()), self.first_hold());
        self.forget_rows(count);
        let (window, info) = (&self.tables[table].window, self.first_info(true));
        let pane = |row: Row<_, _>| on_time_pane::<X>(row.key, window, row.accumulator, info);
        if effects.settings().order.is_passed_on {
            for row in rows.drain(..count) {
                let rank = row.rank;
                effects.emit(pane(row));
                effects.mark_timer(self.next_due, rank, hold);
            }
        } else {
            effects.emit_all(rows.drain(..count).map(pane));
            effects.mark_timer(self.next_due, 0, hold);
        }
    }

    fn wake_by_watermark(&mut self, cell: Cell, effects: &mut PaneEffects<X>) {
        let (table, place) = (&self.tables[cell.table as usize], cell.row as usize);
        let last = table.window.0;
        let is_on_time = self.due_time(last, false) == self.next_due && place >= table.ended_rows;
        let has_expired = self.due_time(last, true) <= self.next_due;
        if table.states.is_closed(place) {
            return;
        }
        if self.plan.fires_plainly && !table.states.has_state(place) {
            if is_on_time {
                let Row { key, accumulator, .. } = &table.rows[place];
                let info = self.first_info(has_expired);
                effects.emit(on_time_pane::<X>(
                    key.clone(),
                    &table.window,
                    accumulator.clone(),
                    info,
                ));
            }
            return;
        }
        let phase = Phase { has_ended: true, is_on_time, has_expired };
        self.wake(cell, phase, effects.progress.input(), effects, |_, _, _| {});
    }

    /// The number of a window's first pane, which is on time.
    fn first_info(&self, is_last: bool) -> Option<PaneInfo> {
        self.step.tracks_panes().then_some(PaneInfo { is_last, ..PaneInfo::new(0, Some(0)) })
    }
}

#[inline(always)]
fn on_time_pane<X: Step>(
    key: X::Key,
    (last, window): &(Timestamp, X::Window),
    accumulator: X::Accumulator,
    info: Option<PaneInfo>,
) -> Event<PaneOf<X>> {
    let pane = Pane::new(key, window.clone(), accumulator, Timing::OnTime);
    Event::new(pane.with_info(info), *last, *last)
}
