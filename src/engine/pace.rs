//! How long the propagator goes on applying commits before it publishes.

use std::time::Duration;

use crate::sync::Instant;

/// While commits keep coming, it drains for this many times as long as it took to publish last, so
/// that publishing stays a small share of its work on a graph of any size.
const DRAIN_PER_PUBLICATION: u32 = 16;
const SHORTEST_DRAIN: Duration = Duration::from_micros(50);
/// The bound on staleness: the drain ends at its first look at the time after this long.
const LONGEST_DRAIN: Duration = Duration::from_micros(500);

pub(super) struct Pace {
    drain: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { drain: SHORTEST_DRAIN }
    }

    pub(super) fn is_time_to_publish(&self, draining_since: Instant) -> bool {
        draining_since.elapsed() >= self.drain
    }

    pub(super) fn published(&mut self, since: Instant) {
        self.drain = (since.elapsed() * DRAIN_PER_PUBLICATION).clamp(SHORTEST_DRAIN, LONGEST_DRAIN);
    }
}
