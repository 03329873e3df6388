//! The one door to atomics, channels, `ArcSwap`, locks and threads.
//!
//! What the engine's protocol rests on is in `modelled`. The `loom-tests` crate compiles this same
//! source with stand-ins in its place, so loom checks the code that ships. The rest carries no
//! ordering that the protocol needs, and is the same in both builds.

#[cfg(waterline_loom)]
#[path = "../loom-tests/stand_ins/mod.rs"]
mod modelled;

#[cfg(not(waterline_loom))]
#[path = "sync/futex.rs"]
mod futex;

#[cfg(not(waterline_loom))]
mod modelled {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, fence};
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};
    pub(crate) use std::thread;
    pub(crate) use std::time::Instant;

    pub(crate) use arc_swap::{ArcSwap, ArcSwapOption};
    pub(crate) use crossbeam_channel::{Receiver, Sender, bounded};
    use crossbeam_utils::atomic::AtomicCell;

    pub(crate) use super::futex::Futex;

    /// One reader's copy of an `ArcSwap`, which costs a comparison while nothing has changed.
    pub(crate) type Cache<T> = arc_swap::Cache<super::Arc<ArcSwap<T>>, super::Arc<T>>;

    /// A `Box` or `Arc` that threads pass to each other with one atomic swap, which acquires and
    /// releases.
    pub(crate) struct Handoff<P>(AtomicCell<Option<P>>);

    impl<P> Handoff<P> {
        pub(crate) fn new(pointer: Option<P>) -> Self {
            const { assert!(AtomicCell::<Option<P>>::is_lock_free()) };
            Self(AtomicCell::new(pointer))
        }

        pub(crate) fn swap(&self, pointer: Option<P>) -> Option<P> {
            self.0.swap(pointer)
        }
    }
}

use std::num::NonZeroU32;
/// For a value that is worked out when it is first needed, and the same whoever does so.
pub(crate) use std::sync::OnceLock as Memo;
use std::sync::PoisonError;
pub(crate) use std::sync::atomic::Ordering;
pub(crate) use std::sync::{Arc, LazyLock, Weak};

/// For a table that outlives any one engine, and so any one loom model.
pub(crate) use arc_swap::ArcSwap as GlobalArcSwap;
use crossbeam_deque::Steal;
/// For spare pages and slots, which carry nothing from one thread to another.
pub(crate) use crossbeam_deque::{Stealer, Worker};
pub(crate) use crossbeam_utils::CachePadded;
/// For the executor's counters. Each of its shards has a lock.
#[cfg(feature = "executor")]
pub(crate) use dashmap::DashMap;
#[cfg(waterline_loom)]
pub use modelled::freeze;
pub(crate) use modelled::*;

/// A number that orders nothing else: a statistic, or a supply of distinct ids.
#[derive(Debug, Default)]
pub(crate) struct Counter(std::sync::atomic::AtomicU64);

impl Counter {
    pub(crate) const fn new(value: u64) -> Self {
        Self(std::sync::atomic::AtomicU64::new(value))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    /// Adds `amount`, and returns the value from before.
    pub(crate) fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Ordering::Relaxed)
    }

    pub(crate) fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Ordering::Relaxed);
    }
}

/// Takes from a deque of spares. It tries again only if another thread has succeeded meanwhile.
pub(crate) fn steal<T>(from: &Stealer<T>) -> Option<T> {
    loop {
        match from.steal() {
            Steal::Success(value) => return Some(value),
            Steal::Empty => return None,
            Steal::Retry => {}
        }
    }
}

/// Spins for up to `patience`, and says whether it stopped because the wait `is_over`. Under loom,
/// whose time stands still, it does not spin.
pub(crate) fn spin_until(patience: std::time::Duration, is_over: impl Fn() -> bool) -> bool {
    let since = Instant::now();
    while !cfg!(waterline_loom) && since.elapsed() < patience {
        if is_over() {
            return true;
        }
        (0..16).for_each(|_| std::hint::spin_loop());
    }
    false
}

/// The highest of the numbers that it has been given. It orders nothing else.
#[derive(Debug)]
pub(crate) struct Highest(std::sync::atomic::AtomicI64);

impl Highest {
    pub(crate) const fn new(value: i64) -> Self {
        Self(std::sync::atomic::AtomicI64::new(value))
    }

    /// Returns the highest so far, and writes only if that is `value`.
    pub(crate) fn raise(&self, value: i64) -> i64 {
        let highest = self.0.load(Ordering::Relaxed);
        if value > highest {
            self.0.fetch_max(value, Ordering::Relaxed);
        }
        highest.max(value)
    }
}

/// Tells graphs and engines apart. It repeats only after four billion calls.
pub(crate) fn unique_id() -> NonZeroU32 {
    static NEXT: Counter = Counter::new(0);
    NonZeroU32::MIN.saturating_add((NEXT.add(1) % u64::from(u32::MAX)) as u32)
}

/// A number that this process never gives out again.
pub(crate) fn unique_serial() -> u64 {
    static NEXT: Counter = Counter::new(0);
    NEXT.add(1)
}

/// Locks `mutex`, poisoned or not: a panic under one of our locks is reported by other means.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
