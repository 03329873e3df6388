//! Emission policies: which of a generator's watermarks are worth passing on.

use std::num::NonZeroU64;
use std::time::Duration;

use super::units::{Span, Version};
use super::{Generator, Output, SourceError};
use crate::Timestamp;

/// Thins out watermarks. Apply one to a generator with [`Throttled`], which has an example.
pub trait EmissionPolicy {
    /// The watermark to stand at, given the generator's `current` one and the `last` one emitted.
    /// Return `last` to emit nothing.
    fn throttle(&self, current: Timestamp, last: Timestamp) -> Timestamp;
}

impl<F: Fn(Timestamp, Timestamp) -> Timestamp> EmissionPolicy for F {
    fn throttle(&self, current: Timestamp, last: Timestamp) -> Timestamp {
        self(current, last)
    }
}

/// Passes every watermark on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NoThrottling;

impl EmissionPolicy for NoThrottling {
    fn throttle(&self, current: Timestamp, _: Timestamp) -> Timestamp {
        current
    }
}

/// Passes a watermark on once it is at least a step above the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct MinStep {
    version: Version,
    step: Span,
}

impl MinStep {
    /// A policy with this least `step`.
    pub fn new(step: Duration) -> Self {
        Self { version: Version, step: step.into() }
    }
}

impl EmissionPolicy for MinStep {
    fn throttle(&self, current: Timestamp, last: Timestamp) -> Timestamp {
        if current >= self.step.after(last) { current } else { last }
    }
}

/// Rounds watermarks down to the start of a frame. With frames that begin where windows end, it
/// emits one watermark for each firing and delays none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct ByFrame {
    version: Version,
    length: NonZeroU64,
    start: Timestamp,
}

impl ByFrame {
    /// Frames of this `length`, one of which starts at the epoch.
    ///
    /// # Errors
    ///
    /// [`SourceError::Frame`] unless `length` is a whole, positive number of milliseconds.
    pub fn new(length: Duration) -> Result<Self, SourceError> {
        NonZeroU64::new(Span::from(length).millis().unsigned_abs())
            .filter(|_| length.subsec_nanos().is_multiple_of(1_000_000))
            .map(|length| Self { version: Version, length, start: Timestamp::from_millis(0) })
            .ok_or(SourceError::Frame(length))
    }

    /// Offsets the frames so that one starts at `start`.
    #[must_use]
    #[doc(alias = "offset")]
    pub fn aligned_to(self, start: Timestamp) -> Self {
        Self { start, ..self }
    }
}

impl EmissionPolicy for ByFrame {
    fn throttle(&self, current: Timestamp, last: Timestamp) -> Timestamp {
        let length = i64::try_from(self.length.get()).unwrap_or(i64::MAX);
        let into_frame = (current.as_millis() - self.start.as_millis()).rem_euclid(length);
        last.max(Span::clamped(into_frame).before(current))
    }
}

/// A generator with an [`EmissionPolicy`] applied.
///
/// Whatever the policy returns, watermarks only rise, never pass the generator's own, and the end
/// of time gets through.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{BoundedOutOfOrderness, ByFrame, Partitions, Throttled};
///
/// let ms = Timestamp::from_millis;
/// let seconds = ByFrame::new(Duration::from_secs(1))?;
/// let mut source = Partitions::new();
/// let only = source.add(0, Throttled::new(BoundedOutOfOrderness::ascending(), seconds), ms(0))?;
/// source.event(only, &(), ms(2750), ms(0))?;
/// source.tick(ms(0));
/// assert_eq!(source.watermark(), ms(2000));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Throttled<G, P> {
    version: Version,
    generator: G,
    policy: P,
    last: Timestamp,
}

impl<G, P: EmissionPolicy> Throttled<G, P> {
    /// Passes the watermarks of `generator` through `policy`.
    pub fn new(generator: G, policy: P) -> Self {
        Self { version: Version, generator, policy, last: Timestamp::MIN }
    }

    fn forward(&mut self, said: Output, output: &mut Output) {
        output.idle = said.idle.or(output.idle);
        let Some(current) = said.watermark.filter(|&current| current > self.last) else { return };
        let allowed = match current {
            Timestamp::MAX => current,
            _ => self.policy.throttle(current, self.last).min(current),
        };
        if allowed > self.last {
            self.last = allowed;
            output.emit(allowed);
        }
    }
}

impl<E: ?Sized, G: Generator<E>, P: EmissionPolicy> Generator<E> for Throttled<G, P> {
    fn on_event(&mut self, event: &E, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        let mut said = Output::new();
        self.generator.on_event(event, at, now, &mut said);
        self.forward(said, output);
    }

    fn on_confirmed(&mut self, at: Timestamp, now: Option<Timestamp>, output: &mut Output) {
        let mut said = Output::new();
        self.generator.on_confirmed(at, now, &mut said);
        self.forward(said, output);
    }

    fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
        let mut said = Output::new();
        self.generator.on_tick(now, &mut said);
        self.forward(said, output);
    }

    fn follows_clock(&self) -> bool {
        self.generator.follows_clock()
    }

    fn uses_steady_clock(&self) -> bool {
        self.generator.uses_steady_clock()
    }
}
