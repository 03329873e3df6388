//! The settings that all keys share, apart from the assigner and the aggregate.

use super::lateness::AllowedLateness;
use super::trigger::Node;
use super::{Accumulation, EmptyPanes, TimestampCombiner};

#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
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
    pub(super) tracks_panes: bool,
    /// Whether the trigger waits for processing time.
    pub(super) needs_clock: bool,
    /// Whether a window must see each event as it comes, even before its end. If not, events can
    /// wait in a shared slice.
    pub(super) sees_each_event: bool,
}

impl Rules {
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
