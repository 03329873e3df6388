//! How the propagator sleeps, and is woken without a lock.
//!
//! The sleeper marks itself asleep, fences, and looks for work once more. Whoever brings work
//! publishes it, fences, and looks at the mark. One of the two fences comes first, so either the
//! sleeper finds the work or the other finds the mark.
//!
//! The mark is cleared only **after** the system call that wakes the sleeper, so if one waker stops
//! before that call, the next makes it. `Thread::unpark` works the other way round: a thread that
//! stops inside it silences every later `unpark`.

use std::time::Duration;

use crate::engine::reply::{Reply, Responder, reply};
use crate::engine::stack::Queue;
use crate::sync::{Counter, Futex, Ordering, fence};

/// A count of sleeps, which keeps a slow waker from touching a later one, above a phase.
#[derive(Clone, Copy, PartialEq)]
struct Mark(u32);

#[derive(Clone, Copy)]
enum Phase {
    Awake,
    Asleep,
    Waking,
}

impl Mark {
    fn with(self, phase: Phase) -> Self {
        Self(self.0 & !3 | phase as u32)
    }

    fn next_sleep(self) -> Self {
        Self(self.0.wrapping_add(4)).with(Phase::Asleep)
    }
}

pub(crate) struct Notifier {
    mark: Futex,
    /// While the propagator has no thread, the waiters that will step it when there is work.
    steppers: Queue<Responder<()>>,
    added: Counter,
}

impl Notifier {
    pub(super) fn new() -> Self {
        Self { mark: Futex::new(0), steppers: Queue::new(), added: Counter::new(0) }
    }

    /// Fails if the propagator would not be able to sleep.
    pub(crate) fn check(&self) -> std::io::Result<()> {
        self.mark.check()
    }

    /// Wakes the propagator's thread, if it has one and that is asleep. Call it after adding work.
    pub(crate) fn wake_thread(&self) {
        // Pairs with the fences in `sleep`, `add_stepper` and `Merge::start_epoch`. Without it, work
        // can wait for ever.
        fence(Ordering::SeqCst);
        let mark = Mark(self.mark.load(Ordering::Relaxed));
        if mark != mark.with(Phase::Awake) {
            self.change(mark, Phase::Waking);
            self.mark.wake();
            self.change(mark.with(Phase::Waking), Phase::Awake);
        }
    }

    fn change(&self, from: Mark, to: Phase) {
        _ = self.mark.compare_exchange(
            from.0,
            from.with(to).0,
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
    }

    /// Wakes the steppers too, for work whose sender will not step the propagator itself.
    pub(crate) fn wake_all(&self) {
        self.wake_thread();
        self.steppers.clear();
    }

    /// Blocks the propagator's thread until it is woken or `timeout` passes, unless `has_work`.
    pub(super) fn sleep(&self, timeout: Option<Duration>, has_work: impl FnOnce() -> bool) {
        let asleep = Mark(self.mark.load(Ordering::Relaxed)).next_sleep();
        self.mark.swap(asleep.0, Ordering::Relaxed);
        // Pairs with the fence in `wake_thread`.
        fence(Ordering::SeqCst);
        if !has_work() {
            self.mark.wait(asleep.0, timeout);
        }
        self.mark.swap(asleep.with(Phase::Awake).0, Ordering::Relaxed);
    }

    /// Returns a reply that the next `wake_all` answers. Look for work after this, not before.
    pub(crate) fn add_stepper(&self) -> Reply<()> {
        let (responder, reply) = reply();
        _ = self.steppers.push(responder);
        self.added.add(1);
        // Pairs with the fence in `wake_thread`.
        fence(Ordering::SeqCst);
        reply
    }

    /// Forgets the steppers that have stopped waiting, once they may far outnumber the `live` ones.
    pub(super) fn tidy(&self, live: usize) {
        if self.added.get() > 2 * live as u64 + 64 {
            self.added.set(0);
            // Those still waiting are woken for nothing, and come back.
            self.steppers.clear();
        }
    }
}
