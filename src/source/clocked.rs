//! Generators that follow the clock, so that a quiet stream still makes progress. The price is that
//! results depend on when events arrive, and a replay may differ.

use std::collections::VecDeque;
use std::time::Duration;

use super::units::{Span, Version};
use super::{Generator, Output};
use crate::Timestamp;

/// Stays `lag` behind the highest timestamp, and after `max_lull` without an event moves on at the
/// pace of the clock. Jet's `limitingLagAndLull`.
///
/// Only the clock's pace matters, so event time may be far from it. Nothing moves before the first
/// event.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{Lull, Partitions};
///
/// let ms = Timestamp::from_millis;
/// let mut source = Partitions::new();
/// let only = source.add(0, Lull::new(Duration::ZERO, Duration::from_millis(100)), ms(0))?;
/// source.event(only, &(), ms(5000), ms(0))?;
/// source.tick(ms(130));
/// assert_eq!(source.watermark(), ms(5030));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Lull {
    version: Version,
    lag: Span,
    max_lull: Span,
    watermark: Timestamp,
    /// Silence since the last event, up to `max_lull`. `None` before the first event.
    silence: Option<Span>,
    /// Not saved, so that time spent down is not silence.
    #[cfg_attr(feature = "serde", serde(skip))]
    clock: Option<Timestamp>,
}

impl Lull {
    /// A generator that has seen no event.
    pub fn new(lag: Duration, max_lull: Duration) -> Self {
        Self {
            version: Version,
            lag: lag.into(),
            max_lull: max_lull.into(),
            watermark: Timestamp::MIN,
            silence: None,
            clock: None,
        }
    }
}

impl<E: ?Sized> Generator<E> for Lull {
    fn on_event(&mut self, _: &E, at: Timestamp, now: Option<Timestamp>, _: &mut Output) {
        self.watermark = self.watermark.max(self.lag.before(at));
        self.silence = Some(Span::default());
        self.clock = now;
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        if let (Some(silence), Some(then), Some(now)) = (self.silence, self.clock, now) {
            let allowed = self.max_lull.millis();
            let silence =
                silence.millis().min(allowed) + (now.as_millis() - then.as_millis()).max(0);
            self.watermark = Span::clamped(silence - allowed).after(self.watermark);
            self.silence = Some(Span::clamped(silence.min(allowed)));
        }
        self.clock = now.and(now.max(self.clock));
        output.emit(self.watermark);
    }

    fn follows_clock(&self) -> bool {
        true
    }

    fn uses_steady_clock(&self) -> bool {
        true
    }
}

/// Stays `lag` behind the highest timestamp, but reaches each event's timestamp within `max_delay`
/// of seeing it. It never passes the highest. Jet's `limitingLagAndDelay`.
///
/// To keep its memory fixed, it may get there up to 1/64 of `max_delay` sooner.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{Delay, Partitions};
///
/// let ms = Timestamp::from_millis;
/// let mut source = Partitions::new();
/// let only = source.add(0, Delay::new(Duration::from_secs(1), Duration::from_millis(50)), ms(0))?;
/// source.event(only, &(), ms(5000), ms(0))?;
/// source.tick(ms(49));
/// assert_eq!(source.watermark(), ms(4000));
/// source.tick(ms(50));
/// assert_eq!(source.watermark(), ms(5000));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Delay {
    version: Version,
    lag: Span,
    max_delay: Span,
    watermark: Timestamp,
    /// How long it has watched the clock for.
    elapsed: Span,
    /// Rising timestamps, each with the value of `elapsed` at which the watermark must reach it.
    owed: VecDeque<(Span, Timestamp)>,
    /// Not saved, so that time spent down is not delay.
    #[cfg_attr(feature = "serde", serde(skip))]
    clock: Option<Timestamp>,
}

impl Delay {
    /// A generator that has seen no event.
    pub fn new(lag: Duration, max_delay: Duration) -> Self {
        Self {
            version: Version,
            lag: lag.into(),
            max_delay: max_delay.into(),
            watermark: Timestamp::MIN,
            elapsed: Span::default(),
            owed: VecDeque::new(),
            clock: None,
        }
    }

    fn follow(&mut self, now: Option<Timestamp>) {
        if let (Some(then), Some(now)) = (self.clock, now) {
            let passed = (now.as_millis() - then.as_millis()).max(0);
            self.elapsed = Span::clamped(self.elapsed.millis() + passed);
        }
        self.clock = now.and(now.max(self.clock));
        let elapsed = self.elapsed.millis();
        while let Some((_, at)) = self.owed.pop_front_if(|(due, _)| due.millis() <= elapsed) {
            self.watermark = self.watermark.max(at);
        }
    }
}

impl<E: ?Sized> Generator<E> for Delay {
    fn on_event(&mut self, _: &E, at: Timestamp, now: Option<Timestamp>, _: &mut Output) {
        self.follow(now);
        self.watermark = self.watermark.max(self.lag.before(at));
        let due = self.elapsed.millis() + self.max_delay.millis();
        match self.owed.back_mut() {
            Some((_, highest)) if at <= *highest => {}
            Some((soon, highest)) if due - soon.millis() <= self.max_delay.millis() / 64 => {
                *highest = at;
            }
            _ => self.owed.push_back((Span::clamped(due), at)),
        }
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        self.follow(now);
        output.emit(self.watermark);
    }

    fn follows_clock(&self) -> bool {
        true
    }

    fn uses_steady_clock(&self) -> bool {
        true
    }
}

/// Stays `lag` behind the highest timestamp, but never more than `clock_lag` behind the clock.
/// Jet's `limitingTimestampAndWallClockLag`.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{Partitions, WallClock};
///
/// let ms = Timestamp::from_millis;
/// let mut source = Partitions::new();
/// let only = source.add(0, WallClock::new(Duration::ZERO, Duration::from_secs(2)), ms(9000))?;
/// source.event(only, &(), ms(9000), ms(9000))?;
/// source.tick(ms(12_000));
/// assert_eq!(source.watermark(), ms(10_000));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct WallClock {
    lag: Span,
    floor: RealTime,
}

impl WallClock {
    /// A generator that has seen no event.
    pub fn new(lag: Duration, clock_lag: Duration) -> Self {
        Self { lag: lag.into(), floor: RealTime::new(clock_lag) }
    }
}

impl<E: ?Sized> Generator<E> for WallClock {
    fn on_event(&mut self, _: &E, at: Timestamp, now: Option<Timestamp>, _: &mut Output) {
        self.floor.watermark = self.floor.follow(now).max(self.lag.before(at));
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        self.on_event(&(), at, now, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        output.emit(self.floor.follow(now));
    }

    fn follows_clock(&self) -> bool {
        true
    }
}

/// Stays `lag` behind the clock, whatever the events say. Jet's `limitingRealTimeLag`.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{Partitions, RealTime};
///
/// let ms = Timestamp::from_millis;
/// let mut source: Partitions<_, _> = Partitions::new();
/// source.add(0, RealTime::new(Duration::from_secs(1)), ms(0))?;
/// source.tick(ms(4000));
/// assert_eq!(source.watermark(), ms(3000));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct RealTime {
    version: Version,
    lag: Span,
    watermark: Timestamp,
}

impl RealTime {
    /// A generator that has not seen the clock yet.
    pub fn new(lag: Duration) -> Self {
        Self { version: Version, lag: lag.into(), watermark: Timestamp::MIN }
    }

    fn follow(&mut self, now: Option<Timestamp>) -> Timestamp {
        if let Some(now) = now {
            self.watermark = self.watermark.max(self.lag.before(now));
        }
        self.watermark
    }
}

impl<E: ?Sized> Generator<E> for RealTime {
    fn on_event(&mut self, _: &E, _: Timestamp, now: Option<Timestamp>, _: &mut Output) {
        self.follow(now);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        output.emit(self.follow(now));
    }

    fn follows_clock(&self) -> bool {
        true
    }
}
