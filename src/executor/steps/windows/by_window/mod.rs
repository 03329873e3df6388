//! The backend of windows that never merge. All the keys of a window end and expire together, so each
//! window has a table of its keys, and no key needs a timer.
//!
//! | File | What happens there |
//! | --- | --- |
//! | `router` | Events are shared out, and added up first if that pays. |
//! | `assigning` | A timestamp leads to the tables that its events join. |
//! | `joining` | An event joins its key's row in each. |
//! | `panes` | A row's trigger is asked, if the event could have made it ready. |
//! | `slices` | Sliding windows are put together from the tables of their slices. |
//! | `firing` | The watermark ends windows, and frees them. |
//!
//! Panes that are due at one time come out in the order of the first event of each.

mod assigning;
mod firing;
mod joining;
mod panes;
mod router;
#[cfg(feature = "recovery")]
mod saved;
mod slices;

use std::collections::{BTreeMap, BTreeSet};

use slab::Slab;

use self::assigning::{Assignment, Shortcuts};
use self::firing::Firing;
use self::panes::States;
use self::router::Router;
use super::combining::Combined;
use super::rows::Rows;
use super::step::{PaneEffects, PaneOf, Step};
use super::waiting::Waiting;
use crate::Timestamp;
use crate::executor::JobError;
use crate::executor::flow::Stretch;
use crate::executor::settings::Settings;
use crate::executor::shard::{Backend, Calls, Counts, Events, Pending};
use crate::sync::Arc;
use crate::tracker::is_sparse;
use crate::window::{Aggregate, Window, end_timer, processing_timer};

/// How many emptied tables keep their memory for the next window.
const SPARE_TABLES: usize = 4;

/// A window after its last timestamp, so that it sorts in order of ending and of expiry.
type ByEnd<W> = (Timestamp, W);

fn by_end<W: Window>(window: W) -> ByEnd<W> {
    (window.max_timestamp(), window)
}

/// The keys of one window, or of one slice.
struct Table<X: Step> {
    rows: Rows<X::Key, X::Accumulator>,
    /// For a slice, the first of its windows.
    window: ByEnd<X::Window>,
    /// For a slice, the last of them.
    through: Option<ByEnd<X::Window>>,
    has_ended: bool,
    /// The rows before this have been woken for the window's end.
    ended_rows: usize,
    states: States<X>,
}

/// One key in one table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    table: u32,
    row: u32,
}

impl Cell {
    fn new(table: usize, row: usize) -> Self {
        Self { table: table as u32, row: row as u32 }
    }
}

pub(in crate::executor) struct ByWindow<X: Step> {
    step: Arc<X>,
    plan: Plan,
    tables: Slab<Table<X>>,
    /// The tables of the windows that have not ended, of those that have, and of slices by their start.
    open: BTreeMap<ByEnd<X::Window>, usize>,
    ended: BTreeMap<ByEnd<X::Window>, usize>,
    slices: BTreeMap<Timestamp, usize>,
    /// The next time at which a window ends or expires.
    next_due: Timestamp,
    /// What is left of that, if a bundle was full before it was done.
    firing: Option<Firing<X>>,
    /// The rows that hold the output further back than their window does, and those whose triggers
    /// wait for the clock.
    holds: BTreeSet<(Timestamp, Cell)>,
    deadlines: BTreeSet<(Timestamp, Cell)>,
    waiting: Waiting<X::Key, X::Accumulator>,
    shortcuts: Shortcuts,
    assignment: Assignment,
    spares: Vec<Rows<X::Key, X::Accumulator>>,
    /// How many rows there are, and the most since memory was last given back.
    len: usize,
    most: usize,
}

/// What follows from the step's rules and its place in the job.
#[derive(Clone, Copy)]
struct Plan {
    /// How many events a new row takes before its trigger need see any.
    quiet_events: u32,
    /// A row that has no pane state fires once, at its window's end.
    fires_plainly: bool,
    uses_slices: bool,
    /// A late event [waits](super::waiting) if its source is ahead.
    late_events_wait: bool,
}

impl<X: Step> ByWindow<X> {
    pub(super) fn new(step: Arc<X>, settings: &Settings) -> Self {
        let (rules, is_unordered) = (step.rules(), step.aggregate().unordered_merge().is_some());
        let plan = Plan {
            quiet_events: panes::quiet_events_of_a_new_row(&*step),
            fires_plainly: rules.fires_plainly(),
            uses_slices: is_unordered && !rules.sees_each_event,
            // If the order of events matters to the aggregate, nothing would be gained.
            late_events_wait: !settings.order.exists
                && is_unordered
                && rules.allows_lateness()
                && !rules.may_close()
                && !step.aggregate().takes_retractions(),
        };
        Self {
            step,
            plan,
            tables: Slab::new(),
            open: BTreeMap::new(),
            ended: BTreeMap::new(),
            slices: BTreeMap::new(),
            next_due: Timestamp::MAX,
            firing: None,
            holds: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            waiting: Waiting::new(),
            shortcuts: Shortcuts::default(),
            assignment: Assignment::default(),
            spares: Vec::new(),
            len: 0,
            most: 0,
        }
    }

    fn add_table(&mut self, window: ByEnd<X::Window>, through: Option<ByEnd<X::Window>>) -> usize {
        let (rows, states) = (Rows::default(), States::default());
        self.tables.insert(Table { rows, window, through, has_ended: false, ended_rows: 0, states })
    }

    /// The table of `window`, which is made if need be. It must then be given a key.
    fn window_table(&mut self, window: ByEnd<X::Window>, has_ended: bool) -> usize {
        let known = if has_ended { &self.ended } else { &self.open };
        if let Some(&table) = known.get(&window) {
            return table;
        }
        let table = self.add_table(window.clone(), None);
        self.tables[table].has_ended = has_ended;
        self.next_due = self.next_due.min(self.due_time(window.0, has_ended));
        let known = if has_ended { &mut self.ended } else { &mut self.open };
        known.insert(window, table);
        table
    }

    /// When the window that ends with `last` next needs the watermark.
    fn due_time(&self, last: Timestamp, has_ended: bool) -> Timestamp {
        let time = if has_ended { self.step.rules().expiry(last) } else { last };
        time.min(Timestamp::MAX.previous())
    }

    /// Gives a table that is about to be filled the memory of an earlier one.
    fn lend_memory(&mut self, table: usize) {
        let rows = &mut self.tables[table].rows;
        if !rows.has_memory()
            && let Some(spare) = self.spares.pop()
        {
            *rows = spare;
        }
    }

    /// Frees a table that is in none of the maps any more.
    fn free_table(&mut self, table: usize) {
        self.unfile_all(table);
        let mut rows = self.tables.remove(table).rows;
        self.forget_rows(rows.len());
        if rows.len() > 0 {
            rows.clear();
        }
        if self.spares.len() < SPARE_TABLES {
            self.spares.push(rows);
        }
    }

    fn forget_rows(&mut self, count: usize) {
        self.most = self.most.max(self.len);
        self.len -= count;
    }

    fn key_of(&self, cell: Cell) -> &X::Key {
        &self.tables[cell.table as usize].rows[cell.row as usize].key
    }

    /// A key that waits for `next_due`.
    fn first_key(&self) -> Option<&X::Key> {
        if let Some(firing) = &self.firing {
            return self.next_key_of(firing);
        }
        let first_of = |&table: &usize| Some(&self.tables[table].rows.as_slice().first()?.key);
        match self.open.first_key_value() {
            Some((window, table)) if self.due_time(window.0, false) == self.next_due => {
                first_of(table).or_else(|| self.slices.values().find_map(first_of))
            }
            _ => self.ended.values().find_map(first_of),
        }
    }
}

impl<X: Step> Backend for ByWindow<X> {
    type Key = X::Key;
    type Input = X::Input;
    type Output = PaneOf<X>;
    type Combined = Combined<X::Key, Timestamp, X::Accumulator>;
    type Router = Router<X>;

    fn router(&self) -> Router<X> {
        Router::new(self.step.clone())
    }

    fn attempt(&mut self, _: bool) -> impl Calls<Self> {
        self
    }

    fn earliest(&mut self) -> Vec<(X::Key, Pending)> {
        let mut earliest = Vec::new();
        let key = match self.waiting.iter().next() {
            Some(first) if self.waiting.first_timer() < self.next_due => Some(&first.key),
            _ => self.first_key(),
        };
        if let Some(key) = key {
            let time = self.next_due.min(self.waiting.first_timer());
            earliest.push((key.clone(), Pending::Timer(end_timer(time))));
        }
        if let Some(&(deadline, cell)) = self.deadlines.first() {
            earliest.push((self.key_of(cell).clone(), Pending::Timer(processing_timer(deadline))));
        }
        if let Some(&(hold, cell)) = self.holds.first() {
            earliest.push((self.key_of(cell).clone(), Pending::Hold(hold)));
        }
        earliest
    }

    fn counts(&self) -> Counts {
        let event_timers = self.len + self.waiting.len();
        Counts {
            keys: self.len,
            holds: self.holds.len() as i64,
            timers: [event_timers as i64, self.deadlines.len() as i64, 0],
        }
    }

    /// The end of the input has expired every window.
    fn abandon(&mut self) -> Vec<(X::Key, Pending)> {
        Vec::new()
    }

    fn is_sparse(&self) -> bool {
        is_sparse(self.len, self.most)
    }

    fn shrink(&mut self) {
        self.spares.clear();
        for (_, table) in &mut self.tables {
            table.rows.shrink_to_fit();
        }
        self.tables.shrink_to_fit();
        self.most = self.len;
    }
}

impl<X: Step> Calls<ByWindow<X>> for &mut ByWindow<X> {
    fn take_combined(
        &mut self,
        combined: Combined<X::Key, Timestamp, X::Accumulator>,
        _: &Stretch,
        effects: &mut PaneEffects<X>,
    ) {
        effects.totals.late += combined.late;
        self.join_partials(&combined.partials, effects);
        effects.mark(self.hold());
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
        if self.next_due <= self.waiting.first_timer() {
            self.fire_windows(effects);
        } else {
            self.release_waiting(effects);
        }
        Ok(())
    }

    fn fire_clock_timers(&mut self, effects: &mut PaneEffects<X>) -> Result<(), JobError> {
        // A row must not fire by the clock between its window's end and its own turn.
        if self.firing.is_none() {
            self.fire_deadlines(effects);
        }
        Ok(())
    }

    #[inline]
    fn hold(&self) -> Timestamp {
        self.first_hold()
    }
}

impl<X: Step> ByWindow<X> {
    #[inline(always)]
    fn first_timer(&self) -> Timestamp {
        self.next_due.min(self.waiting.first_timer())
    }

    #[inline]
    fn first_hold(&self) -> Timestamp {
        self.holds.first().map_or(Timestamp::MAX, |(hold, _)| *hold).min(self.first_timer())
    }
}
