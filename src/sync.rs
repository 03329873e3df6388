//! The one door to atomics, channels, `ArcSwap`, locks and threads.

pub(crate) use std::sync::atomic::{AtomicI64, Ordering};
pub(crate) use std::sync::{Arc, Mutex, MutexGuard, Weak};

/// Locks `mutex`, poisoned or not: a panic under one of our locks is reported by other means.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
