//! Counts for dashboards. Each is one atomic load, so they are cheap but are not one cut.

use std::time::Duration;

use crate::engine::lane::Tally;
use crate::sync::Counter;
use crate::time::Timestamp;
use crate::tracker::Counts;

/// Counts for a whole engine, from [`Engine::stats`](crate::Engine::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The most commits that the propagator found waiting in any one committer's queue, when it last
    /// looked. At the [capacity](crate::EngineBuilder::queue_capacity), that committer waits.
    pub queue_depth: usize,
    /// The commits that have been applied and published.
    pub commits: u64,
    /// How many times new watermarks have been published.
    pub publications: u64,
}

/// Counts for one transform, from [`Engine::transform_stats`](crate::Engine::transform_stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransformStats {
    /// How far the output watermark is behind the clock; `None` until it leaves the start of time.
    pub lag: Option<Duration>,
    /// The bundles that are pending.
    pub pending_bundles: u64,
    /// The keys that have a hold.
    pub holds: u64,
    /// The timers that are armed, or handed out and not yet done.
    pub timers: u64,
    /// The tokens that were dropped and have not been reclaimed.
    pub dropped_tokens: u64,
    /// How many bundles have arrived behind the input watermark.
    pub late_bundles: u64,
    /// How many times a commit has given it work after it was done. Each is logged as a warning. The
    /// work is kept and no watermark goes back, but the transform and those after it are not done
    /// again until it is finished.
    pub late_commits: u64,
    /// The total given to [`Engine::count_late`](crate::Engine::count_late).
    pub late_events: u64,
    /// The total given to [`Engine::count_outliers`](crate::Engine::count_outliers).
    pub outliers: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Gauges {
    pending_bundles: Counter,
    holds: Counter,
    timers: Counter,
    late_bundles: Counter,
    late_commits: Counter,
    pub(crate) dropped_tokens: Counter,
    pub(crate) late_events: Counter,
    pub(crate) outliers: Counter,
    /// The holds and timers that the executor keeps itself. Each wraps, as a signed number.
    pub(crate) outside_holds: Counter,
    pub(crate) outside_timers: Counter,
}

impl Gauges {
    pub(super) fn update(&self, counts: Counts) {
        self.pending_bundles.set(counts.bundles as u64);
        self.holds.set(counts.holds as u64);
        self.timers.set(counts.timers as u64);
        self.late_bundles.set(counts.late_bundles);
        self.late_commits.set(counts.late_commits);
    }

    /// Those of a transform whose watermark is at `output`.
    pub(super) fn read(&self, output: Timestamp, now: Timestamp) -> TransformStats {
        TransformStats {
            lag: (output > Timestamp::MIN).then(|| now.saturating_duration_since(output)),
            pending_bundles: self.pending_bundles.get(),
            holds: self.holds.get().saturating_add_signed(self.outside_holds.get().cast_signed()),
            timers: self
                .timers
                .get()
                .saturating_add_signed(self.outside_timers.get().cast_signed()),
            dropped_tokens: self.dropped_tokens.get(),
            late_bundles: self.late_bundles.get(),
            late_commits: self.late_commits.get(),
            late_events: self.late_events.get(),
            outliers: self.outliers.get(),
        }
    }
}

/// Only the propagator writes these.
#[derive(Default)]
pub(super) struct Totals {
    queue_depth: Counter,
    commits: Counter,
    publications: Counter,
}

impl Totals {
    pub(super) fn add(&self, applied: Tally, is_published: bool) {
        self.queue_depth.set(applied.deepest);
        self.commits.set(self.commits.get() + applied.commits);
        self.publications.set(self.publications.get() + u64::from(is_published));
    }

    pub(super) fn read(&self) -> Stats {
        Stats {
            queue_depth: self.queue_depth.get() as usize,
            commits: self.commits.get(),
            publications: self.publications.get(),
        }
    }
}
