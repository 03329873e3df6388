//! The settings that all keys share, apart from the assigner and the aggregate.

use super::lateness::AllowedLateness;
use super::trigger::Node;
use super::{Accumulation, EmptyPanes, TimestampCombiner};
use crate::Timestamp;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub(super) lateness: AllowedLateness,
    pub(super) drops_before_merging: bool,
    pub(super) allows_recounting: bool,
    pub(super) numbers_panes: bool,
    pub(super) trigger: Node,
    pub(super) accumulation: Accumulation,
    pub(super) combiner: TimestampCombiner,
    pub(super) empty_panes: EmptyPanes,
    /// Whether windows need a `PaneState`. Under the defaults, all that it would hold but the pane
    /// numbers follows from whether the window has ended, so none is kept.
    pub(crate) tracks_panes: bool,
    /// Whether the trigger waits for processing time.
    pub(crate) needs_clock: bool,
    /// Whether a window must see each event as it comes, even before its end. If not, events can
    /// wait in a shared slice.
    pub(crate) sees_each_event: bool,
}

impl Rules {
    pub(crate) fn allows_lateness(&self) -> bool {
        !self.lateness.length().is_zero()
    }

    /// The time that the watermark must pass for a window that ends with `last` to expire.
    #[inline]
    pub(crate) fn expiry(&self, last: Timestamp) -> Timestamp {
        self.lateness.after(last)
    }

    /// Whether a trigger can close its window.
    pub(crate) fn may_close(&self) -> bool {
        self.trigger.may_finish()
    }

    /// Whether a window that has had only events on time, and no pane, fires once at its end and not
    /// again unless more come.
    pub(crate) fn fires_plainly(&self) -> bool {
        self.trigger.always_fires_at_end() && !self.empty_panes.last()
    }

    /// Works out what follows from the settings for panes, after one has changed.
    pub(super) fn derive(&mut self) {
        self.tracks_panes = self.numbers_panes
            || self.trigger != Node::default()
            || self.accumulation != Accumulation::default()
            || self.combiner != TimestampCombiner::default()
            || self.empty_panes != EmptyPanes::default();
        self.needs_clock = self.trigger.needs_clock();
        self.sees_each_event = self.trigger.counts_early()
            || self.trigger.may_finish()
            || self.combiner != TimestampCombiner::EndOfWindow;
    }
}
