//! How a source learns that a checkpoint's barrier is to be sent.

use crate::sync::{AtomicU64, Ordering};

/// How many barriers have begun. The next begins only when every task that counts has passed this.
#[derive(Default)]
pub(crate) struct Barriers(AtomicU64);

impl Barriers {
    pub(crate) fn begin(&self, barrier: u64) {
        self.0.store(barrier, Ordering::Release);
    }

    /// Whether a barrier is owed by a source that has `passed` so many.
    pub(crate) fn is_pending(&self, passed: u64) -> bool {
        self.0.load(Ordering::Acquire) > passed
    }
}
