//! Keeps a watermark from overtaking a checkpoint's barrier.
//!
//! Events stay behind a barrier, since they share its queue. The engine's watermarks do not. A task
//! that acted on one which a source sent after the barrier would save a state that is ahead of the
//! source's saved position.
//!
//! So a barrier is counted here before any source sends it, and a task reads its watermark first and
//! this count second. If the watermark is from after the barrier, the count has it.

use crate::sync::{AtomicU64, Ordering};

/// How many barriers have begun. The next begins only when every task that counts has passed this.
#[derive(Default)]
pub(crate) struct Barriers(AtomicU64);

impl Barriers {
    pub(crate) fn begin(&self, barrier: u64) {
        self.0.store(barrier, Ordering::Release);
    }

    /// Whether a barrier is on its way to a task that has `passed` so many.
    pub(crate) fn is_pending(&self, passed: u64) -> bool {
        self.0.load(Ordering::Acquire) > passed
    }

    /// What `read` gives, and whether that is known to be from before the task's next barrier.
    pub(crate) fn read<T>(&self, passed: u64, read: impl FnOnce() -> T) -> (T, bool) {
        let value = read();
        (value, !self.is_pending(passed))
    }
}
