//! Where threads, futures and lanes wait for a job to have room, to resume them, or to stop.

use std::ops::ControlFlow;
use std::task::{Wake, Waker};
use std::time::Duration;

use slab::Slab;

use crate::executor::schedule::Signal;
use crate::sync::{Arc, Mutex, lock};

#[derive(Default)]
pub(crate) struct Feeders {
    threads: Signal,
    /// One for each [`Listener`] that has listened. It is `None` once it has been woken.
    wakers: Mutex<Slab<Option<Waker>>>,
}

impl Feeders {
    /// Wakes all who wait. Call it after making the change.
    pub(crate) fn raise(&self) {
        self.threads.raise();
        let wakers: Vec<_> = lock(&self.wakers).iter_mut().filter_map(|it| it.1.take()).collect();
        for waker in wakers {
            waker.wake();
        }
    }

    /// As [`Signal::watch`].
    pub(super) fn watch<R>(&self, look: impl FnMut() -> ControlFlow<R, Option<Duration>>) -> R {
        self.threads.watch(look)
    }
}

impl Wake for Feeders {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// The place of one waker among the [`Feeders`]. Dropping it leaves nothing behind.
pub(super) struct Listener {
    feeders: Arc<Feeders>,
    key: usize,
}

impl Listener {
    pub(super) fn new(feeders: &Arc<Feeders>) -> Self {
        Self { feeders: feeders.clone(), key: lock(&feeders.wakers).insert(None) }
    }

    /// Has the next raise wake `waker`. Listen first and look second, or a change may be missed.
    pub(super) fn listen(&self, waker: &Waker) {
        let waker = waker.clone();
        // Dropping a waker runs another's code, so that happens outside the lock.
        let _before = lock(&self.feeders.wakers)[self.key].replace(waker);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _waker = lock(&self.feeders.wakers).remove(self.key);
    }
}
