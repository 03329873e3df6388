//! Threads, with a `park` of our own.
//!
//! Loom's `unpark` orders memory even for a thread that never parks, is not a point at which
//! threads switch, and breaks a thread that is in `join` or waits for a mutex. Here the token is an
//! atomic, as in `std`, and loom's `unpark` is called only on a thread that is in its `park`.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
pub(crate) use loom::thread::{JoinHandle, ThreadId, yield_now};

use super::Store;

pub(crate) struct Builder;

impl Builder {
    /// Loom's default stack is too small for a build that is not optimized.
    #[expect(clippy::new_ret_no_self, reason = "it stands in for `std`'s constructor alone")]
    pub(crate) fn new() -> loom::thread::Builder {
        loom::thread::Builder::new().stack_size(1 << 16)
    }
}

#[derive(Clone)]
pub(crate) struct Thread(Arc<Parker>);

struct Parker {
    thread: loom::thread::Thread,
    token: AtomicBool,
    parked: Store<bool>,
}

loom::thread_local! {
    static CURRENT: Thread = Thread(Arc::new(Parker {
        thread: loom::thread::current(),
        token: AtomicBool::new(false),
        parked: Store::new(false),
    }));
}

impl Thread {
    pub(crate) fn id(&self) -> ThreadId {
        self.0.thread.id()
    }

    pub(crate) fn unpark(&self) {
        self.0.token.swap(true, Release);
        if self.0.parked.with(std::mem::take) {
            self.0.thread.unpark();
        }
    }
}

pub(crate) fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

/// It never wakes by itself, so a lost wake-up is a deadlock.
pub(crate) fn park() {
    let Thread(parker) = current();
    while !parker.token.swap(false, Acquire) {
        parker.parked.with(|parked| *parked = true);
        loom::thread::park();
    }
}

/// Time stands still in a model, so no timeout can make up for a lost wake-up.
pub(crate) fn park_timeout(timeout: Duration) {
    if !timeout.is_zero() {
        park();
    }
}
