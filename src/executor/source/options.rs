use std::time::Duration;

use super::units::LATEST_PLAUSIBLE;
use crate::Timestamp;
use crate::source::{Generator, Guard, Partitions};
use crate::sync::Arc;

/// When a source's generators get their periodic call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Interval {
    Events(u64),
    Time(Duration),
}

/// How a source makes its watermark out of its generators'.
///
/// ```
/// use std::time::Duration;
/// use waterline::executor::SourceOptions;
/// use waterline::source::Guard;
///
/// let live = SourceOptions::new()
///     .tick_every(Duration::from_millis(200))
///     .idle_timeout(Duration::from_secs(30))
///     .guard(Guard::max_skew(Duration::from_secs(60)));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SourceOptions {
    interval: Interval,
    idle_timeout: Option<Duration>,
    max_drift: Option<Duration>,
    guard: Option<Guard>,
    /// Any later timestamp is taken for a mistake.
    latest: Timestamp,
}

impl Default for SourceOptions {
    fn default() -> Self {
        Self {
            interval: Interval::Events(1),
            idle_timeout: None,
            max_drift: None,
            guard: Some(Guard::default()),
            latest: LATEST_PLAUSIBLE,
        }
    }
}

impl SourceOptions {
    /// A periodic call after every event, the [default guard](Guard), and no idleness or alignment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the generators' periodic call after this many events; zero counts as one. A source
    /// with an idle timeout, or a generator that follows the clock, also gets one every few
    /// milliseconds.
    pub fn tick_every_events(self, events: u64) -> Self {
        Self { interval: Interval::Events(events), ..self }
    }

    /// Makes the periodic call at this interval of the engine's clock instead. Which events are late
    /// then depends on timing.
    pub fn tick_every(self, interval: Duration) -> Self {
        Self { interval: Interval::Time(interval), ..self }
    }

    /// Makes a partition idle once it has been silent for longer than `timeout`. Time spent waiting
    /// for room, paused or backlogged does not count.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// [Pauses](super::Feed::is_paused) a partition while it is more than `drift` ahead of the source.
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { max_drift: Some(drift), ..self }
    }

    /// Sets what keeps far-future timestamps from moving the watermark, in place of a
    /// [`max_jump`](Guard::max_jump) of 30 days. Such events flow on like any other. They are counted
    /// in [`outliers`](crate::TransformStats::outliers), named in what [`push`](super::Feed::push)
    /// returns, and logged at most once a minute.
    pub fn guard(self, guard: Guard) -> Self {
        Self { guard: Some(guard), ..self }
    }

    /// Lets any jump move the watermark at once, as in Flink.
    pub fn unguarded(self) -> Self {
        Self { guard: None, ..self }
    }

    /// Says that timestamps after the year 9999 are meant. Otherwise each is an outlier, whatever
    /// the guard, and the job fails with [`WrongUnit`](crate::executor::FeedError::WrongUnit) if a
    /// partition starts with 2 of them or later has 16 in a row.
    pub fn allow_any_time(self) -> Self {
        Self { latest: Timestamp::MAX, ..self }
    }

    /// The latest timestamp that is not taken for a mistake.
    pub(super) fn latest_time(&self) -> Timestamp {
        self.latest
    }

    pub(super) fn interval(&self) -> Interval {
        self.interval
    }

    #[cfg(feature = "recovery")]
    pub(super) fn has_idle_timeout(&self) -> bool {
        self.idle_timeout.is_some()
    }

    /// No partitions yet, with the timeout, drift and guard.
    pub(super) fn partitions<T, G: Generator<T>>(&self) -> Partitions<Arc<str>, G, T> {
        let mut partitions = Partitions::new();
        if let Some(timeout) = self.idle_timeout {
            partitions = partitions.with_idle_timeout(timeout);
        }
        if let Some(drift) = self.max_drift {
            partitions = partitions.with_max_drift(drift);
        }
        if let Some(guard) = &self.guard {
            partitions = partitions.with_guard(guard.clone());
        }
        partitions
    }
}
