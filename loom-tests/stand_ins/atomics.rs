//! Loom's atomics, each operation of which is a step at which a thread can be [frozen](freeze).

use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

use super::{Store, freeze};

macro_rules! operations {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub(crate) fn $name(&self, $($argument: $type),*) -> $result {
            freeze::step();
            self.0.$name($($argument),*)
        }
    )*};
}

pub(crate) struct AtomicU64(loom::sync::atomic::AtomicU64);

impl AtomicU64 {
    pub(crate) fn new(value: u64) -> Self {
        Self(loom::sync::atomic::AtomicU64::new(value))
    }

    operations! {
        load(order: Ordering) -> u64;
        store(value: u64, order: Ordering) -> ();
        swap(value: u64, order: Ordering) -> u64;
        fetch_max(value: u64, order: Ordering) -> u64;
        fetch_or(value: u64, order: Ordering) -> u64;
        compare_exchange(old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64>;
    }
}

/// A futex, with the one thread that may be waiting on it.
pub(crate) struct Futex(loom::sync::atomic::AtomicU32, Store<Option<loom::thread::Thread>>);

impl Futex {
    pub(crate) fn new(value: u32) -> Self {
        Self(loom::sync::atomic::AtomicU32::new(value), Store::new(None))
    }

    operations! {
        load(order: Ordering) -> u32;
        swap(value: u32, order: Ordering) -> u32;
        fetch_add(value: u32, order: Ordering) -> u32;
        compare_exchange(old: u32, new: u32, success: Ordering, failure: Ordering) -> Result<u32, u32>;
    }
}

/// Each call is one step, as a system call is. Time stands still, so only a zero timeout passes.
impl Futex {
    pub(crate) fn check(&self) -> std::io::Result<()> {
        Ok(())
    }

    pub(crate) fn wait(&self, value: u32, timeout: Option<Duration>) {
        let us = loom::thread::current();
        if timeout != Some(Duration::ZERO) && self.fetch_add(0, Relaxed) == value {
            self.1.with(|waiter| *waiter = Some(us));
            loom::thread::park();
        }
    }

    pub(crate) fn wake(&self) {
        self.fetch_add(0, Relaxed);
        if let Some(waiter) = self.1.with(Option::take) {
            waiter.unpark();
        }
    }
}
