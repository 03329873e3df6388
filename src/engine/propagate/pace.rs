//! How long the propagator lets commits gather, and looks for more before it sleeps. None of this
//! bears on what is correct.

use std::time::Duration;

use crate::sync::{Instant, spin_until};

/// Commits are *dense* if so many come at less than `DENSE_GAP` apart. A round for every few of
/// those would cost their committers more, in cache misses, than committing does.
const DENSE_COMMITS: u64 = 256;
const DENSE_GAP: Duration = Duration::from_nanos(250);

/// While commits are dense, rounds begin this many times as far apart as publishing takes, so that
/// it stays a small share of the work on a graph of any size.
const PERIOD_PER_PUBLICATION: u32 = 16;
const SHORTEST_PERIOD: Duration = Duration::from_micros(50);
const LONGEST_PERIOD: Duration = Duration::from_micros(250);

/// Waking a thread that sleeps costs a committer microseconds, so it is worth this long to avoid it.
const LINGER: Duration = Duration::from_micros(25);
/// Where lingering is in vain, it is tried before only one sleep in this many.
const RAREST_LINGER: u32 = 64;

/// What one round has dealt with.
#[derive(Clone, Copy)]
pub(super) struct Done {
    pub(super) commits: u64,
    pub(super) requests: usize,
}

pub(super) struct Pace {
    /// So many commits have been applied since then.
    counted: u64,
    counted_since: Instant,
    /// When the present round began, if commits were dense before it.
    dense_since: Option<Instant>,
    period: Duration,
    /// How many sleeps are to go by without lingering, and how many did last time.
    skips: u32,
    backoff: u32,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            counted: 0,
            counted_since: Instant::now(),
            dense_since: None,
            period: SHORTEST_PERIOD,
            skips: 0,
            backoff: 0,
        }
    }

    pub(super) fn begin_round(&mut self) {
        if let Some(began) = &mut self.dense_since {
            *began = Instant::now();
        }
    }

    pub(super) fn time_publication(&mut self, publish: impl FnOnce()) {
        let began = self.dense_since.map(|_| Instant::now());
        publish();
        if let Some(began) = began {
            let period = began.elapsed() * PERIOD_PER_PUBLICATION;
            self.period = period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        }
    }

    /// After a round of so many `commits`, how long to let more gather, if they are dense.
    pub(super) fn pause_after(&mut self, commits: u64) -> Option<Duration> {
        self.counted += commits;
        let round_began = self.dense_since.take();
        if self.counted < DENSE_COMMITS {
            return None;
        }
        let now = Instant::now();
        let took = now.saturating_duration_since(self.counted_since);
        let is_dense = took < DENSE_GAP.saturating_mul(self.counted.try_into().unwrap_or(u32::MAX));
        (self.counted, self.counted_since) = (0, now);
        self.dense_since = is_dense.then_some(now);
        let round =
            round_began.map_or(Duration::ZERO, |began| now.saturating_duration_since(began));
        self.period.checked_sub(round).filter(|_| is_dense)
    }

    /// Unless the round has `done` nothing, waits a moment for more work, and says if it came.
    pub(super) fn linger(&mut self, done: Done, has_work: impl Fn() -> bool) -> bool {
        // Loom's time stands still, and this adds no schedule that sleeping does not.
        if cfg!(waterline_loom) {
            return false;
        }
        let found = has_work();
        if found || (done.commits == 0 && done.requests == 0) {
            return found;
        }
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        if spin_until(LINGER, has_work) {
            self.backoff = 0;
            return true;
        }
        self.backoff = (2 * self.backoff + 1).min(RAREST_LINGER - 1);
        self.skips = self.backoff;
        false
    }
}
