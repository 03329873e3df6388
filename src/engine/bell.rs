//! How the propagator sleeps, and is woken without a lock.
//!
//! The sleeper raises a flag, fences, and looks for work once more. Whoever brings work publishes
//! it, fences, and looks at the flag. One of the two fences comes first, so either the sleeper finds
//! the work or the other finds the flag. The channel's own blocking `recv` would do the same, but
//! then every `send` to a sleeping receiver takes a mutex.

use std::time::Duration;

use super::reply::{Reply, Responder, reply};
use crate::sync::{AtomicBool, OnceLock, Ordering, Queue, fence, thread};

pub(super) struct Bell {
    asleep: AtomicBool,
    thread: OnceLock<thread::Thread>,
    /// While the propagator has no thread, the waiters that will step it when there is work.
    stand_ins: Queue<Responder<()>>,
}

impl Bell {
    pub(super) fn new() -> Self {
        Self { asleep: AtomicBool::new(false), thread: OnceLock::new(), stand_ins: Queue::new() }
    }

    /// Wakes the propagator's thread, if it has one and that is asleep. Call it after adding work.
    #[inline]
    pub(super) fn ring(&self) {
        // Pairs with the fences in `sleep` and `stand_in`. Without it, work can wait for ever.
        fence(Ordering::SeqCst);
        if self.asleep.load(Ordering::Relaxed)
            && self.asleep.swap(false, Ordering::AcqRel)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    /// Wakes the stand-ins too, for work whose sender will not step the propagator itself.
    #[inline]
    pub(super) fn ring_all(&self) {
        self.ring();
        if !self.stand_ins.is_empty() {
            self.wake_stand_ins();
        }
    }

    #[cold]
    fn wake_stand_ins(&self) {
        // Counted first, because those we wake come back to the end of the queue.
        for _ in 0..self.stand_ins.len() {
            drop(self.stand_ins.pop());
        }
    }

    /// Parks the propagator's thread until the bell rings or `timeout` passes, unless `has_work`.
    pub(super) fn sleep(&self, timeout: Option<Duration>, has_work: impl FnOnce() -> bool) {
        self.thread.get_or_init(thread::current);
        self.asleep.swap(true, Ordering::AcqRel);
        // Pairs with the fence in `ring`.
        fence(Ordering::SeqCst);
        if !has_work() {
            park(timeout);
        }
        self.asleep.swap(false, Ordering::AcqRel);
    }

    /// Returns a reply that the next `ring_all` answers. Look for work after this, not before.
    pub(super) fn stand_in(&self) -> Reply<()> {
        let (responder, reply) = reply();
        self.stand_ins.push(responder);
        // Pairs with the fence in `ring`.
        fence(Ordering::SeqCst);
        reply
    }

    /// Forgets the stand-ins that have stopped waiting, once they far outnumber the `live` ones.
    pub(super) fn tidy(&self, live: usize) {
        if self.stand_ins.len() > 2 * live + 64 {
            // Those still waiting are woken for nothing, and come back.
            self.wake_stand_ins();
        }
    }
}

pub(super) fn park(timeout: Option<Duration>) {
    match timeout {
        Some(timeout) => thread::park_timeout(timeout),
        None => thread::park(),
    }
}
