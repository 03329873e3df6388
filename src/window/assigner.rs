//! Which windows an event belongs to.

use std::ops::Range;
use std::time::Duration;

use super::error::whole_millis;
use super::grid::Grid;
use super::{GlobalWindow, IntervalWindow, Window, WindowError, short_name};
use crate::Timestamp;

/// Maps a timestamp to windows. The [module](super) has an example.
///
/// The built-in assigners allocate nothing. They cut windows to the bounds of time, so an event at
/// [`Timestamp::MAX`] itself is in none.
pub trait Assigner {
    /// The kind of window that it makes.
    type Window: Window;

    /// What [`merges`](Self::merges) says, if the type tells. A job is then compiled for that case alone.
    #[doc(hidden)]
    const MERGES: Option<bool> = None;

    /// The windows of an event at `at`, each once, and none with a last timestamp before `at`.
    fn assign(&self, at: Timestamp) -> impl Iterator<Item = Self::Window>;

    /// Whether windows of one key [`merge`](Self::merge).
    fn merges(&self) -> bool {
        false
    }

    /// The window that replaces `a` and `b`, if they merge. It must end no earlier than either. A
    /// new window is offered its neighbours in order of last timestamp, until both refuse.
    fn merge(&self, a: &Self::Window, b: &Self::Window) -> Option<Self::Window> {
        let _ = (a, b);
        None
    }

    /// The window that `first`, `last` and any unbroken chain between them merge into. It spares a
    /// session that takes retractions from looking at all its events. `None`, the default, if the two
    /// ends do not tell.
    fn span(&self, first: &Self::Window, last: &Self::Window) -> Option<Self::Window> {
        let _ = (first, last);
        None
    }

    /// The gap in milliseconds, if these are [`Sessions`] that must overlap to merge. No event on time
    /// can then merge with a window that has ended.
    #[doc(hidden)]
    fn session_gap(&self) -> Option<i64> {
        None
    }

    /// The start of the slice that `at` is in: a stretch of time whose events all have the same
    /// windows. `None`, the default, if windows do not
    /// [share slices](super::Aggregate::unordered_merge).
    ///
    /// Windows that do must not merge. An event's must come in order, with none of the assigner's
    /// missing between them, and a later event's must neither start nor stop earlier in that order.
    fn slice(&self, at: Timestamp) -> Option<Timestamp> {
        let _ = at;
        None
    }

    /// What a job's checkpoints call it. A restored job does not start if this has changed, so name
    /// every setting that moves a window's bounds, and then leave the words alone.
    ///
    /// The default has the type's name, and where the windows of one fixed time end.
    fn describe(&self) -> String {
        let at = Timestamp::from_millis(1_234_567_890_123);
        let ends: Vec<_> =
            self.assign(at).map(|window| window.max_timestamp().as_millis()).collect();
        let (name, last) = (short_name::<Self>(), ends.iter().max().unwrap_or(&0));
        format!("{name}, with {} windows for {} ms, up to {last} ms", ends.len(), at.as_millis())
    }

    /// Timestamps that all have the windows of `at`, which has some. A job does not assign them again.
    #[doc(hidden)]
    fn same_windows(&self, at: Timestamp) -> Range<Timestamp> {
        at..Timestamp::from_millis(at.as_millis() + 1)
    }
}

/// Puts every event up to [`Timestamp::END_OF_GLOBAL_WINDOW`] in the [`GlobalWindow`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Global;

impl Assigner for Global {
    type Window = GlobalWindow;
    const MERGES: Option<bool> = Some(false);

    #[inline]
    fn assign(&self, at: Timestamp) -> impl Iterator<Item = GlobalWindow> {
        (at <= GlobalWindow.max_timestamp()).then_some(GlobalWindow).into_iter()
    }

    fn same_windows(&self, _: Timestamp) -> Range<Timestamp> {
        Timestamp::MIN..GlobalWindow.max_timestamp()
    }

    fn describe(&self) -> String {
        "global".into()
    }
}

/// Windows of one size, end to end.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::window::{Assigner, Tumbling};
///
/// let ms = Timestamp::from_millis;
/// let windows = Tumbling::new(Duration::from_millis(10))?.aligned_to(ms(-3));
/// assert_eq!(windows.assign(ms(6)).next().map(|w| (w.start(), w.end())), Some((ms(-3), ms(7))));
/// # Ok::<(), waterline::window::WindowError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tumbling {
    starts: Grid,
}

impl Tumbling {
    /// Windows of `size`, one of which starts at the epoch.
    ///
    /// # Errors
    ///
    /// [`WindowError::Length`] unless `size` is a whole, positive number of milliseconds in range.
    pub fn new(size: Duration) -> Result<Self, WindowError> {
        Ok(Self { starts: Grid::new(0, whole_millis("size", size)?) })
    }

    /// Offsets the windows so that one starts at `start`.
    #[must_use]
    #[doc(alias = "offset")]
    pub fn aligned_to(self, start: Timestamp) -> Self {
        Self { starts: Grid::new(start.as_millis(), self.starts.period()) }
    }
}

impl Assigner for Tumbling {
    type Window = IntervalWindow;
    const MERGES: Option<bool> = Some(false);

    #[inline]
    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        IntervalWindow::around(at, self.starts.floor(at), self.starts.period()).into_iter()
    }

    #[inline]
    fn same_windows(&self, at: Timestamp) -> Range<Timestamp> {
        self.assign(at).next().map_or(at..at, |window| window.start()..window.end())
    }

    fn describe(&self) -> String {
        format!("tumbling {} ms{}", self.starts.period(), describe_offset(self.starts, 0))
    }
}

/// Windows of one size that start at a fixed interval, the slide. A slide longer than the size
/// leaves holes. An event's windows come earliest first; the [module](super) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    size: i64,
    /// What is left of the size after whole slides.
    overhang: i64,
    ends: Grid,
}

impl Sliding {
    /// The most windows that one event may be in. A day that slides by the second fits.
    pub const MAX_WINDOWS_PER_EVENT: u64 = 100_000;

    /// Windows of `size` every `slide`, one of which starts at the epoch.
    ///
    /// # Errors
    ///
    /// [`WindowError::Length`] unless both are whole, positive numbers of milliseconds in range,
    /// and [`WindowError::TooMany`] if an event would be in too many windows.
    pub fn new(size: Duration, slide: Duration) -> Result<Self, WindowError> {
        let (length, period) = (whole_millis("size", size)?, whole_millis("slide", slide)?);
        let windows = length.unsigned_abs().div_ceil(period.unsigned_abs());
        if windows > Self::MAX_WINDOWS_PER_EVENT {
            return Err(WindowError::TooMany { size, slide, windows });
        }
        Ok(Self { size: length, overhang: length % period, ends: Grid::new(length, period) })
    }

    /// Offsets the windows so that one starts at `start`.
    #[must_use]
    #[doc(alias = "offset")]
    pub fn aligned_to(self, start: Timestamp) -> Self {
        Self { ends: Grid::new(start.as_millis() + self.size, self.ends.period()), ..self }
    }
}

impl Assigner for Sliding {
    type Window = IntervalWindow;
    const MERGES: Option<bool> = Some(false);

    #[inline]
    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        let (size, slide) = (self.size, self.ends.period());
        // The first window is the one with the first end after `at`.
        let mut start = self.ends.floor(at) - size;
        std::iter::from_fn(move || {
            start += slide;
            IntervalWindow::around(at, start, size)
        })
        .fuse()
    }

    #[inline]
    fn slice(&self, at: Timestamp) -> Option<Timestamp> {
        (self.size > self.ends.period() && at < Timestamp::MAX).then(|| self.same_windows(at).start)
    }

    #[inline]
    fn same_windows(&self, at: Timestamp) -> Range<Timestamp> {
        // It lies between two times at which a window ends or starts. One starts `overhang` before
        // each end.
        let (end, slide) = (self.ends.floor(at), self.ends.period());
        let start = end + slide - self.overhang;
        let (from, to) = if start <= at.as_millis() { (start, end + slide) } else { (end, start) };
        Timestamp::from_millis(from)..Timestamp::from_millis(to)
    }

    fn describe(&self) -> String {
        let offset = describe_offset(self.ends, self.size);
        format!("sliding {} ms every {} ms{offset}", self.size, self.ends.period())
    }
}

/// How far from the epoch windows start, if that is `before` each point of `grid`.
fn describe_offset(grid: Grid, before: i64) -> String {
    match (grid.floor(Timestamp::from_millis(0)) - before).rem_euclid(grid.period()) {
        0 => String::new(),
        offset => format!(", offset by {offset} ms"),
    }
}

/// Bursts of activity: an event opens `[at, at + gap)`, and windows of one key merge if they
/// overlap, but by default not if they only touch. [`Windowing`](super::Windowing) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sessions {
    gap: i64,
    merges_touching: bool,
}

impl Sessions {
    /// Sessions that end after `gap` without an event.
    ///
    /// # Errors
    ///
    /// [`WindowError::Length`] unless `gap` is a whole, positive number of milliseconds in range.
    pub fn new(gap: Duration) -> Result<Self, WindowError> {
        Ok(Self { gap: whole_millis("gap", gap)?, merges_touching: false })
    }

    /// Also merges sessions that only touch, as Flink does, so that an event exactly `gap` after
    /// the last one continues its session.
    #[must_use]
    pub fn merging_touching(self) -> Self {
        Self { merges_touching: true, ..self }
    }
}

impl Assigner for Sessions {
    type Window = IntervalWindow;
    const MERGES: Option<bool> = Some(true);

    #[inline]
    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        IntervalWindow::around(at, at.as_millis(), self.gap).into_iter()
    }

    fn merges(&self) -> bool {
        true
    }

    #[inline]
    fn merge(&self, a: &IntervalWindow, b: &IntervalWindow) -> Option<IntervalWindow> {
        let touch = || a.end() == b.start() || b.end() == a.start();
        (a.intersects(b) || self.merges_touching && touch()).then(|| a.span(b))
    }

    #[inline]
    fn span(&self, first: &IntervalWindow, last: &IntervalWindow) -> Option<IntervalWindow> {
        Some(first.span(last))
    }

    #[inline]
    fn session_gap(&self) -> Option<i64> {
        (!self.merges_touching).then_some(self.gap)
    }

    fn describe(&self) -> String {
        let touching = if self.merges_touching { ", merging those that touch" } else { "" };
        format!("sessions with a gap of {} ms{touching}", self.gap)
    }
}
