//! The state of one key's windows.

use std::fmt;

use super::Window;
use super::firing::event_timer;
use super::kinds::ByEnd;
use super::pane_table::PaneTable;
use super::shared_map::SharedMap;
use super::slices::Slices;
use crate::{Timer, Timestamp};

/// The unexpired windows `W` of one key, each with its accumulator `A`. [`Windowing`] changes it,
/// and has an example.
///
/// A clone shares its windows with the original until either changes them. However many are open,
/// cloning and then changing one copies the state of at most 16. With one window and no trigger it
/// has nothing on the heap.
///
/// [`Windowing`]: super::Windowing
#[derive(Clone)]
pub struct OpenWindows<W, A> {
    /// By last timestamp, which is the order of both ending and expiry.
    pub(super) windows: SharedMap<ByEnd<W>, A>,
    /// The highest watermark seen. Every window that it has passed has been woken for its end.
    pub(super) watermark: Timestamp,
    /// The event timer last asked for. `NONE` also after loading, so the next call asks again.
    pub(super) timer: EventTimer,
    /// Only while the key has windows, and they track their panes.
    pub(super) panes: Option<Box<PaneTable<W, A>>>,
    pub(super) slices: Option<Box<Slices<W, A>>>,
}

/// The two times of a timer, in half the room of an `Option<Timer>`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EventTimer {
    pub(super) at: Timestamp,
    pub(super) output: Timestamp,
}

impl EventTimer {
    /// No key waits for the end of time while it holds the start.
    pub(super) const NONE: Self = Self { at: Timestamp::MAX, output: Timestamp::MIN };
}

impl<W, A> Default for OpenWindows<W, A> {
    fn default() -> Self {
        let (watermark, timer) = (Timestamp::MIN, EventTimer::NONE);
        Self { windows: SharedMap::new(), watermark, timer, panes: None, slices: None }
    }
}

impl<W: Window, A> OpenWindows<W, A> {
    /// No windows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether no window is left, open or closed, so that the key's state can be dropped.
    pub fn is_empty(&self) -> bool {
        self.windows.is_empty() && self.panes.as_ref().is_none_or(|panes| panes.closed.is_empty())
    }

    /// The windows and their accumulators, in order of last timestamp. Events that wait in a
    /// [shared slice](super::Aggregate::unordered_merge) are not in these yet.
    pub fn iter(&self) -> impl Iterator<Item = (&W, &A)> {
        self.windows.iter().map(|(key, accumulator)| (&key.0, accumulator))
    }

    /// The earliest watermark hold of the windows, as Beam has it. The key's event timer holds the
    /// output watermark there for you, or at the next window's end if that is earlier.
    pub fn hold(&self) -> Option<Timestamp> {
        self.panes.as_ref().map_or_else(|| self.next_end(), |panes| panes.earliest_hold())
    }

    /// The event timer that it last asked for.
    #[inline]
    pub(crate) fn event_timer(&self) -> Option<Timer> {
        (self.timer != EventTimer::NONE).then(|| event_timer(self.timer))
    }

    /// The time of the processing timer that it last asked for.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.panes.as_ref()?.timer
    }

    /// The last timestamp of the first window that has not ended.
    pub(super) fn next_end(&self) -> Option<Timestamp> {
        self.windows.first_not(&|key| key.last() < self.watermark).map(|(key, _)| key.last())
    }
}

impl<W: Window, A: fmt::Debug> fmt::Debug for OpenWindows<W, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
