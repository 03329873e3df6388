//! The generator trait, and the generators that look at events alone.

use std::fmt;
use std::time::Duration;

use super::units::{Span, Version};
use crate::Timestamp;

/// Makes watermarks for one partition out of its events, of type `E`.
///
/// `now` is the clock, for a generator that [follows it](Self::follows_clock). It is `None` for any
/// other, and while the partition is paused or backlogged: time that passes across a `None` says
/// nothing about the stream, and must not move the watermark.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::source::{Generator, Output};
///
/// /// Trusts heartbeats and nothing else.
/// struct Heartbeats;
///
/// impl Generator<str> for Heartbeats {
///     fn on_event(&mut self, line: &str, at: Timestamp, _: Option<Timestamp>, out: &mut Output) {
///         if line == "heartbeat" {
///             out.emit(at);
///         }
///     }
///
///     fn on_tick(&mut self, _: Option<Timestamp>, _: &mut Output) {}
/// }
///
/// let mut out = Output::new();
/// Heartbeats.on_event("heartbeat", Timestamp::from_millis(7), None, &mut out);
/// assert_eq!(out.watermark(), Some(Timestamp::from_millis(7)));
/// ```
pub trait Generator<E: ?Sized = ()> {
    /// Called for each event, with its timestamp.
    fn on_event(&mut self, event: &E, at: Timestamp, now: Option<Timestamp>, output: &mut Output);

    /// Called in place of [`on_event`](Self::on_event) for a partition's first event, if a
    /// [`Guard`](super::Guard) held that back and now trusts it. Only its timestamp is left.
    /// By default it is ignored, and the watermark waits for the events after it.
    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        let _ = (at, now, output);
    }

    /// Called at the reader's interval. Unless the generator follows the clock, the call may be
    /// skipped when there has been no event since the last one.
    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output);

    /// Whether it needs the clock, and periodic calls while the stream is quiet. The answer must
    /// not change.
    fn follows_clock(&self) -> bool {
        false
    }

    /// Whether it only measures lengths of time with `now`, and never compares it with a timestamp.
    /// If so it is shown the [steady clock](super::Partitions::read_clock), which does not step.
    fn uses_steady_clock(&self) -> bool {
        false
    }
}

impl<E: ?Sized, G: Generator<E> + ?Sized> Generator<E> for Box<G> {
    fn on_event(&mut self, event: &E, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        (**self).on_event(event, at, now, output);
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        (**self).on_confirmed(at, now, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        (**self).on_tick(now, output);
    }

    fn follows_clock(&self) -> bool {
        (**self).follows_clock()
    }

    fn uses_steady_clock(&self) -> bool {
        (**self).uses_steady_clock()
    }
}

/// What a [`Generator`] said during a call: its highest watermark, and its last word on idleness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub(super) watermark: Option<Timestamp>,
    pub(super) idle: Option<bool>,
}

impl Output {
    /// An output with nothing said yet.
    pub const fn new() -> Self {
        Self { watermark: None, idle: None }
    }

    /// Promises that no event earlier than `watermark` will follow. [`Timestamp::MAX`] finishes the
    /// partition.
    ///
    /// Unlike Flink's `emitWatermark`, it does not end idleness: a generator that follows the clock
    /// emits through any silence. To end it, call [`mark_active`](Self::mark_active) too.
    #[inline]
    pub fn emit(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(Some(watermark));
    }

    /// Stops the partition from holding the others back, until its next event.
    pub fn mark_idle(&mut self) {
        self.idle = Some(true);
    }

    /// Makes the partition count again, and restarts its idle timeout.
    pub fn mark_active(&mut self) {
        self.idle = Some(false);
    }

    /// The highest watermark emitted, if any was.
    pub const fn watermark(&self) -> Option<Timestamp> {
        self.watermark
    }

    /// `Some(true)` if last marked idle, `Some(false)` if last marked active.
    pub const fn idle(&self) -> Option<bool> {
        self.idle
    }
}

/// Emits, at each periodic call, the highest timestamp so far less a fixed bound.
///
/// The [module's example](super) shows it in use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct BoundedOutOfOrderness {
    version: Version,
    bound: Span,
    highest: Timestamp,
}

impl BoundedOutOfOrderness {
    /// For events that come at most `bound` behind the highest before them.
    pub fn new(bound: Duration) -> Self {
        Self { version: Version, bound: bound.into(), highest: Timestamp::MIN }
    }

    /// For timestamps that never go down. Repeats are on time.
    pub fn ascending() -> Self {
        Self::new(Duration::ZERO)
    }
}

impl<E: ?Sized> Generator<E> for BoundedOutOfOrderness {
    fn on_event(&mut self, _: &E, at: Timestamp, _: Option<Timestamp>, _: &mut Output) {
        self.highest = self.highest.max(at);
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    fn on_tick(&mut self, _: Option<Timestamp>, output: &mut Output) {
        output.emit(self.bound.before(self.highest));
    }
}

/// Emits the watermarks that events carry, as soon as they come.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::source::{Generator, Output, Punctuated};
///
/// let mut marks = Punctuated::new(|line: &str, at| (line == "flush").then_some(at));
/// let mut out = Output::new();
/// marks.on_event("click", Timestamp::from_millis(9), None, &mut out);
/// marks.on_event("flush", Timestamp::from_millis(5), None, &mut out);
/// assert_eq!(out.watermark(), Some(Timestamp::from_millis(5)));
/// ```
#[derive(Clone)]
pub struct Punctuated<F>(F);

impl<F> Punctuated<F> {
    /// Asks `watermark_of` about each event and its timestamp.
    pub fn new<E: ?Sized>(watermark_of: F) -> Self
    where
        F: FnMut(&E, Timestamp) -> Option<Timestamp>,
    {
        Self(watermark_of)
    }
}

impl<F> fmt::Debug for Punctuated<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Punctuated").finish_non_exhaustive()
    }
}

impl<E: ?Sized, F: FnMut(&E, Timestamp) -> Option<Timestamp>> Generator<E> for Punctuated<F> {
    fn on_event(&mut self, event: &E, at: Timestamp, _: Option<Timestamp>, output: &mut Output) {
        if let Some(watermark) = (self.0)(event, at) {
            output.emit(watermark);
        }
    }

    fn on_tick(&mut self, _: Option<Timestamp>, _: &mut Output) {}
}

/// Emits nothing: for a partition whose watermarks are made elsewhere and passed to
/// [`Partitions::advance`](super::Partitions::advance), which has an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct External;

impl<E: ?Sized> Generator<E> for External {
    fn on_event(&mut self, _: &E, _: Timestamp, _: Option<Timestamp>, _: &mut Output) {}

    fn on_tick(&mut self, _: Option<Timestamp>, _: &mut Output) {}
}
