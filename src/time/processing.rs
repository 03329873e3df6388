//! An engine's processing time, which follows its clock but neither goes back nor stops.
//!
//! ```text
//! processing time = the greatest, over all readings so far, of
//!                   the reading + the steady time since then / SLOWDOWN
//! ```
//!
//! That is the clock's own reading, unless the clock has been set back or a checkpoint was ahead of
//! it. Processing time then goes on slowly until the clock has caught up.

use std::time::Duration;

use super::{Clock, Timestamp};
use crate::sync::Highest;

const SLOWDOWN: u32 = 4;

/// Nothing says when the system's clock is set, so a sleep until some time of it is cut this short.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

const TICK: Duration = Duration::from_millis(1);

pub(crate) struct ProcessingClock {
    clock: Clock,
    /// Added to the clock's steady reading, so that it starts at the first processing time.
    steady_offset: i64,
    /// The greatest so far of `SLOWDOWN * reading - steady`, which stands for all earlier readings.
    lead: Highest,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) processing: Timestamp,
    /// For lengths of time.
    pub(crate) steady: Timestamp,
}

fn lead(reading: Timestamp, steady: Timestamp) -> i64 {
    i64::from(SLOWDOWN) * reading.as_millis() - steady.as_millis()
}

impl ProcessingClock {
    /// Also gives its first reading, which is no earlier than `resumed`.
    pub(crate) fn start(clock: Clock, resumed: Timestamp) -> (Self, Reading) {
        let (now, steady) = clock.read();
        let first = now.max(resumed);
        let steady_offset = first.as_millis() - steady.as_millis();
        let lead = Highest::new(lead(first, steady));
        (Self { clock, steady_offset, lead }, Reading { processing: first, steady: first })
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn read(&self) -> Reading {
        let (now, steady) = self.clock.read();
        let lead = self.lead.raise(lead(now, steady));
        let processing = (lead + steady.as_millis()).div_euclid(SLOWDOWN.into());
        Reading {
            processing: Timestamp::from_millis(processing),
            steady: Timestamp::from_millis(steady.as_millis() + self.steady_offset),
        }
    }

    /// How long to sleep before looking whether processing time is past `deadline`. It is `None`
    /// under a manual clock, which says when it moves.
    pub(crate) fn sleep_to_pass(&self, deadline: Timestamp) -> Option<Duration> {
        self.clock.is_real().then(|| {
            let by_clock = (deadline + TICK).saturating_duration_since(self.clock.now());
            let ahead = (deadline + TICK).saturating_duration_since(self.read().processing);
            by_clock.min(ahead.saturating_mul(SLOWDOWN)).min(LONGEST_SLEEP)
        })
    }

    /// Likewise for the steady reading.
    pub(crate) fn sleep_to_pass_steady(&self, deadline: Timestamp) -> Option<Duration> {
        self.clock
            .is_real()
            .then(|| (deadline + TICK).saturating_duration_since(self.read().steady))
    }
}
