//! One partition: its handle, its states and its record.

use crate::Timestamp;
use crate::source::Guard;
use crate::source::guard::Settled;

/// A cheap handle to one partition, valid only with the [`Partitions`](super::Partitions) that gave
/// it out. Any other refuses it, a restored one included, as does that one once the partition is
/// gone: it never comes to mean another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub(super) slot: usize,
    pub(super) serial: u64,
}

impl Partition {
    /// Stands for one that has finished, in any source.
    #[cfg(not(waterline_loom))]
    pub(crate) const FINISHED: Self = Self { slot: usize::MAX, serial: u64::MAX };

    /// A small number that no other live partition of its source has.
    #[cfg(not(waterline_loom))]
    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.slot
    }
}

/// What a partition is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PartitionState {
    /// It holds the watermark back, and its silence is being timed.
    Active,
    /// It has nothing to say, and holds nothing back. Keep reading it: an event wakes it.
    Idle,
    /// It is not to be read, on the reader's word or because it is too far ahead. Its silence is
    /// not timed, and it holds the watermark back unless it was idle already.
    Paused,
    /// It has events waiting. It holds the watermark back, and its silence is not timed.
    Backlogged,
    /// It has finished or been removed, and is forgotten.
    Finished,
}

/// What alignment asks of the reader, from [`poll_alignment`](super::Partitions::poll_alignment).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alignment {
    /// Stop reading this partition: it is too far ahead.
    Pause(Partition),
    /// It is no longer too far ahead.
    Resume(Partition),
}

/// How an event stood when it arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    at: Timestamp,
    watermark: Timestamp,
    outlier: Option<Timestamp>,
}

impl Arrival {
    #[inline]
    pub(super) fn new(at: Timestamp, watermark: Timestamp, outlier: Option<Timestamp>) -> Self {
        Self { at, watermark, outlier }
    }

    /// The source's watermark as the events before this one left it: the one to judge it by.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Whether the event is earlier than that watermark.
    #[inline]
    pub fn is_late(&self) -> bool {
        self.at < self.watermark
    }

    /// The timestamp that the guard found to be an outlier, if any: this event's, or that of the
    /// partition's first event when the second shows it up.
    #[inline]
    pub fn outlier(&self) -> Option<Timestamp> {
        self.outlier
    }
}

#[derive(Clone)]
pub(super) struct Member<P, G> {
    pub(super) id: P,
    pub(super) serial: u64,
    pub(super) generator: G,
    pub(super) guard: Option<Guard>,
    pub(super) watermark: Timestamp,
    pub(super) idle: bool,
    pub(super) paused: bool,
    pub(super) backlogged: bool,
    /// It was restored, and is taken to have a backlog, which its generator must not pass by the clock.
    pub(super) catching_up: bool,
    /// Paused by alignment.
    pub(super) ahead: bool,
    pub(super) follows_clock: bool,
    pub(super) uses_steady_clock: bool,
    /// It has been blocked, and its generator has yet to be told.
    pub(super) interrupted: bool,
    /// The reading time at which its silence began.
    pub(super) silent_since: i64,
    /// It has had an event since the clock was last read.
    pub(super) is_undated: bool,
    /// The reading time at which it was blocked, while it is.
    pub(super) blocked_since: Option<i64>,
    /// Its place in the list of those owed a periodic call.
    pub(super) listed: Option<usize>,
}

impl<P, G> Member<P, G> {
    /// Its guard, if that can judge the usual event with one comparison.
    #[inline(always)]
    pub(super) fn settled_guard(&self) -> Option<Settled> {
        self.guard.as_ref().map_or(Some(Settled::OPEN), Guard::settled)
    }

    #[inline(always)]
    pub(super) fn update_guard(&mut self, settled: Settled) {
        if let Some(guard) = &mut self.guard {
            guard.update(settled);
        }
    }

    /// Whether the guard trusts `at` with no closer look. If not, nothing has changed.
    #[inline(always)]
    pub(super) fn passes_guard(&mut self, at: Timestamp) -> bool {
        let Some(mut settled) = self.settled_guard() else { return false };
        let passes = settled.passes(at);
        self.update_guard(settled);
        passes
    }

    pub(super) fn restart_silence(&mut self, reading: i64) {
        self.silent_since = self.blocked_since.unwrap_or(reading);
    }

    /// A restored source's reading time starts at zero.
    pub(super) fn silence_since_restore(&self, reading: i64) -> i64 {
        self.blocked_since.unwrap_or(reading) - self.silent_since.max(0)
    }

    /// Stops or restarts the timing of its silence, to match its flags.
    pub(super) fn time_silence(&mut self, reading: i64) {
        match (self.paused || self.backlogged || self.ahead, self.blocked_since) {
            (true, None) => (self.blocked_since, self.interrupted) = (Some(reading), true),
            (false, Some(since)) => {
                self.silent_since += reading - since;
                self.blocked_since = None;
            }
            _ => {}
        }
    }

    /// The clock as its generator may see it.
    pub(super) fn clock(&self, now: Now, all_paused: bool) -> Option<Timestamp> {
        (self.follows_clock && !all_paused && !self.catching_up && self.blocked_since.is_none())
            .then(|| if self.uses_steady_clock { now.steady } else { now.wall() })
    }
}

/// The latest time that the source has been told.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) steady: Timestamp,
    /// How far the wall clock has stepped ahead of the steady one, in milliseconds.
    pub(super) stepped: i64,
}

impl Now {
    /// The reading to compare timestamps with.
    pub(super) fn wall(self) -> Timestamp {
        Timestamp::from_millis(self.steady.as_millis() + self.stepped)
    }
}
