//! The word through which a committer shows its commits.
//!
//! It has the number of cells written, and a bit that says whether the lane is *active*: known to
//! the propagator, or about to be. The propagator looks only at active lanes, so an idle committer
//! costs it nothing. One of two things happens first: the propagator clears the bit, and the
//! committer announces the lane again; or the number rises, and the bit stays.
//!
//! An exchange by either end acquires and releases, so of any two the later sees all that came
//! before the earlier.

use crate::sync::{AtomicU64, CachePadded, Ordering};

const ACTIVE: u64 = 1 << 63;

pub(super) struct Length(CachePadded<AtomicU64>);

impl Length {
    pub(super) fn new() -> Self {
        Self(CachePadded::new(AtomicU64::new(0)))
    }

    /// Shows all the `cells` that have been written, and says whether the lane was active.
    #[inline]
    pub(super) fn publish(&self, cells: u64) -> bool {
        self.0.swap(cells | ACTIVE, Ordering::AcqRel) & ACTIVE != 0
    }

    /// How many cells are shown. It is an exchange, so that whoever publishes more sees the epoch.
    pub(super) fn scan(&self) -> u64 {
        self.0.fetch_or(0, Ordering::AcqRel) & !ACTIVE
    }

    /// Whether a scan would find more than `cells`.
    pub(super) fn is_past(&self, cells: u64) -> bool {
        self.0.load(Ordering::Relaxed) & !ACTIVE != cells
    }

    /// Succeeds unless more than `cells` are shown.
    pub(super) fn deactivate(&self, cells: u64) -> bool {
        self.0.compare_exchange(cells | ACTIVE, cells, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }
}
