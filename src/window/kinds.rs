//! The window trait and its two built-in kinds.

use std::cmp::Ordering;
use std::fmt;
use std::hash::Hash;

use super::WindowError;
use crate::Timestamp;

/// A group of events that is complete once the watermark passes its last timestamp.
///
/// The order only has to agree with equality: it breaks ties between windows that end together.
pub trait Window: Clone + Ord + Hash + fmt::Debug {
    /// The last timestamp in the window, inclusive. Keep it below [`Timestamp::MAX`], which no
    /// watermark can pass.
    fn max_timestamp(&self) -> Timestamp;
}

/// A window, ordered by its last timestamp first.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct ByEnd<W>(pub(super) W);

impl<W: Window> ByEnd<W> {
    pub(super) fn last(&self) -> Timestamp {
        self.0.max_timestamp()
    }
}

impl<W: Window> Ord for ByEnd<W> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.last().cmp(&other.last()).then_with(|| self.0.cmp(&other.0))
    }
}

impl<W: Window> PartialOrd for ByEnd<W> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The one window that holds every event, and fires at the end of input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct GlobalWindow;

impl Window for GlobalWindow {
    fn max_timestamp(&self) -> Timestamp {
        Timestamp::END_OF_GLOBAL_WINDOW
    }
}

impl fmt::Display for GlobalWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("global")
    }
}

/// The timestamps from a start up to, but not including, an end. It is never empty, and sorts by
/// end, then start.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::window::{IntervalWindow, Window};
///
/// let ms = Timestamp::from_millis;
/// let (a, b) = (IntervalWindow::new(ms(0), ms(10))?, IntervalWindow::new(ms(10), ms(20))?);
/// assert_eq!(a.max_timestamp(), ms(9));
/// assert!(!a.intersects(&b) && a.span(&b).contains(&b));
/// assert_eq!(a.to_string(), "[1970-01-01T00:00:00.000Z..1970-01-01T00:00:00.010Z)");
/// # Ok::<(), waterline::window::WindowError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "(Timestamp, Timestamp)", into = "(Timestamp, Timestamp)")
)]
pub struct IntervalWindow {
    end: Timestamp,
    start: Timestamp,
}

impl IntervalWindow {
    /// The window `[start, end)`.
    ///
    /// # Errors
    ///
    /// [`WindowError::Empty`] unless `end` is after `start`.
    pub fn new(start: Timestamp, end: Timestamp) -> Result<Self, WindowError> {
        if start < end { Ok(Self { start, end }) } else { Err(WindowError::Empty { start, end }) }
    }

    /// The window of `size` from `start`, cut to the bounds of time, if `at` is in it.
    #[inline]
    pub(super) fn around(at: Timestamp, start: i64, size: i64) -> Option<Self> {
        let (start, end) = (Timestamp::from_millis(start), Timestamp::from_millis(start + size));
        (start <= at && at < end).then_some(Self { start, end })
    }

    /// The first timestamp in the window.
    pub const fn start(&self) -> Timestamp {
        self.start
    }

    /// The first timestamp after the window.
    pub const fn end(&self) -> Timestamp {
        self.end
    }

    /// Whether all of `other` is in this window.
    pub fn contains(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Whether the two share a timestamp. Windows that only touch do not.
    #[inline]
    pub fn intersects(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The least window that contains both.
    #[must_use]
    #[inline]
    pub fn span(&self, other: &Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

impl Window for IntervalWindow {
    #[inline]
    fn max_timestamp(&self) -> Timestamp {
        self.end.previous()
    }
}

impl TryFrom<(Timestamp, Timestamp)> for IntervalWindow {
    type Error = WindowError;

    fn try_from((start, end): (Timestamp, Timestamp)) -> Result<Self, WindowError> {
        Self::new(start, end)
    }
}

impl From<IntervalWindow> for (Timestamp, Timestamp) {
    fn from(window: IntervalWindow) -> Self {
        (window.start, window.end)
    }
}

impl fmt::Display for IntervalWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("[{}..{})", self.start, self.end))
    }
}
