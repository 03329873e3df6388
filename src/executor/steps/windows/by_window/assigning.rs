//! From a timestamp to the tables that its events join. The answer is remembered, since most events
//! have the same windows as the one before.

use std::mem;
use std::ops::Range;

use super::{ByWindow, by_end};
use crate::Timestamp;
use crate::executor::steps::windows::step::Step;
use crate::window::Assigner;

/// Timestamps that have the same windows. The default has none.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    start: i64,
    len: u64,
}

impl Span {
    pub(super) fn around(at: Timestamp, assigner: &impl Assigner) -> Self {
        let Range { start, end } = assigner.same_windows(at);
        let (start, end) = (start.min(at).as_millis(), end.as_millis().max(at.as_millis() + 1));
        Self { start, len: end.abs_diff(start) }
    }

    #[inline(always)]
    pub(super) fn covers(self, at: Timestamp) -> bool {
        (at.as_millis() - self.start).cast_unsigned() < self.len
    }
}

/// The one table that the events of a span join, for as long as none of their windows has ended.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pub(super) span: Span,
    /// The last timestamp of the first of those windows.
    pub(super) last: Timestamp,
    pub(super) table: usize,
}

/// The latest two, since events that are out of order alternate across a window's end.
#[derive(Clone, Copy)]
pub(super) struct Shortcuts([Shortcut; 2]);

impl Default for Shortcuts {
    fn default() -> Self {
        Self([Shortcut { span: Span::default(), last: Timestamp::MIN, table: 0 }; 2])
    }
}

impl Shortcuts {
    /// It chooses between the two with no branch, which would often be mispredicted.
    #[inline(always)]
    pub(super) fn find(&self, at: Timestamp) -> Option<&Shortcut> {
        Some(&self.0[usize::from(self.0[1].span.covers(at))]).filter(|it| it.span.covers(at))
    }

    pub(super) fn add(&mut self, shortcut: Shortcut) {
        self.0 = [shortcut, self.0[0]];
    }
}

/// The tables that the events of a span join, within a range of watermarks.
pub(super) struct Assignment {
    span: Span,
    /// The horizons for which it is right, both inclusive.
    from_horizon: Timestamp,
    to_horizon: Timestamp,
    /// The highest input watermark for which it is.
    to_input: Timestamp,
    /// Whether the span has any windows, expired or not.
    pub(super) has_windows: bool,
    pub(super) tables: Vec<usize>,
}

impl Default for Assignment {
    fn default() -> Self {
        Self {
            span: Span::default(),
            from_horizon: Timestamp::MIN,
            to_horizon: Timestamp::MAX,
            to_input: Timestamp::MAX,
            has_windows: false,
            tables: Vec::new(),
        }
    }
}

impl<X: Step> ByWindow<X> {
    /// Makes `assignment` that of an event at `at`, whose windows have ended or expired by `horizon`.
    /// The step's own have by `input`.
    #[inline]
    pub(super) fn assign(&mut self, at: Timestamp, input: Timestamp, horizon: Timestamp) {
        let known = &self.assignment;
        let fits_horizon = (known.from_horizon..=known.to_horizon).contains(&horizon);
        if !(known.span.covers(at) && fits_horizon && input <= known.to_input) {
            self.assign_afresh(at, input, horizon);
        }
    }

    fn assign_afresh(&mut self, at: Timestamp, input: Timestamp, horizon: Timestamp) {
        let step = self.step.clone();
        let mut tables = mem::take(&mut self.assignment.tables);
        tables.clear();
        let mut new = Assignment { tables, ..Assignment::default() };
        let mut slice = step.assigner().slice(at).filter(|_| self.plan.uses_slices);
        let mut is_on_time = true;

        for window in step.assigner().assign(at).map(by_end) {
            let (last, expiry) = (window.0, step.rules().expiry(window.0));
            new.has_windows = true;
            if horizon <= last {
                new.to_horizon = new.to_horizon.min(last);
                if let Some(start) = slice {
                    // The slice serves this window and all the rest.
                    new.tables.push(self.slice_table(start, at, input));
                    break;
                }
                new.tables.push(self.window_table(window, false));
                continue;
            }

            is_on_time = false;
            if input <= last {
                // It has ended for this event alone, and would still take all that is in the slice.
                slice = None;
                new.to_input = new.to_input.min(last);
            }
            let passed = if horizon > expiry { expiry } else { last };
            new.from_horizon = new.from_horizon.max(Timestamp::from_millis(passed.as_millis() + 1));
            if horizon <= expiry {
                new.to_horizon = new.to_horizon.min(expiry);
                new.tables.push(self.window_table(window, last < input));
            }
        }

        if new.has_windows {
            new.span = Span::around(at, step.assigner());
        }
        if let [table] = new.tables[..]
            && is_on_time
        {
            self.lend_memory(table);
            if self.shortcuts.find(at).is_none() {
                self.shortcuts.add(Shortcut { span: new.span, last: new.to_horizon, table });
            }
        }
        self.assignment = new;
    }

    /// Must be called whenever a table ends or is freed.
    pub(super) fn forget_assignments(&mut self) {
        self.shortcuts = Shortcuts::default();
        self.assignment.span = Span::default();
    }
}
