//! Keeps work that is done in parallel in order.
//!
//! A step that runs on several workers has a task for each, called a lane. The lanes take their
//! input in turn, round and round, and hand their results on in the same order through a second
//! turn.
//!
//! The race that matters is between a lane that finds that it is not its turn, and the lane before
//! it passing the turn on. Both look under one lock, so the first is either let in or woken.

use std::task::{Wake, Waker};

use crate::sync::{Arc, Mutex, lock};

/// Waking it wakes the lane whose turn it is.
pub(crate) struct Turn {
    state: Mutex<State>,
    /// By lane.
    wakers: Vec<Waker>,
}

struct State {
    lane: usize,
    /// By lane, whether it has asked for the turn in vain.
    is_waiting: Vec<bool>,
}

impl Turn {
    /// Takes a waker for each lane. Lane 0 has the first turn.
    pub(crate) fn new(wakers: Vec<Waker>) -> Self {
        let state = State { lane: 0, is_waiting: vec![false; wakers.len()] };
        Self { state: Mutex::new(state), wakers }
    }

    pub(crate) fn is_with(&self, lane: usize) -> bool {
        lock(&self.state).lane == lane
    }

    /// Whether it is the turn of `lane`. If not, the lane is woken when it is.
    pub(crate) fn ask(&self, lane: usize) -> bool {
        let mut state = lock(&self.state);
        state.is_waiting[lane] = state.lane != lane;
        state.lane == lane
    }

    /// Gives the turn to the next lane, and wakes that if it has [asked](Self::ask).
    pub(crate) fn pass(&self) {
        let mut state = lock(&self.state);
        let next = (state.lane + 1) % self.wakers.len();
        state.lane = next;
        let is_waiting = std::mem::take(&mut state.is_waiting[next]);
        drop(state);
        if is_waiting {
            self.wakers[next].wake_by_ref();
        }
    }

    /// Passes the turn to take from a queue that [wakes](Wake) this, and wakes the next lane if the
    /// queue `has_more`.
    pub(crate) fn pass_and_wake_if(&self, has_more: impl FnOnce() -> bool) {
        // Passed first: what is sent after this wakes the next lane, and what was sent before is seen.
        self.pass();
        if has_more() {
            self.wake_holder();
        }
    }

    /// Wakes the lane whose turn it is.
    pub(crate) fn wake_holder(&self) {
        let lane = lock(&self.state).lane;
        self.wakers[lane].wake_by_ref();
    }
}

impl Wake for Turn {
    fn wake(self: Arc<Self>) {
        self.wake_holder();
    }
}
