use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::PoisonError;
use std::task::Wake;
use std::time::Duration;

use crate::sync::{Arc, Condvar, Mutex, lock};

/// Wakes the threads that wait for a change. Raise it after making the change.
///
/// A thread's park token will not do, since the engine's own waits use it up.
#[derive(Default)]
pub(crate) struct Signal {
    /// The count of raises, and whether anyone may be waiting.
    state: Mutex<(u64, bool)>,
    raised: Condvar,
}

impl Signal {
    /// Calls `look` until it breaks. Between calls it sleeps until a raise, or for as long as `look`
    /// says. A raise during a call is not missed, so `look` must check every reason to stop.
    pub(crate) fn watch<R>(&self, mut look: impl FnMut() -> ControlFlow<R, Option<Duration>>) -> R {
        loop {
            let seen = self.count();
            match look() {
                Break(result) => return result,
                Continue(timeout) => self.wait(seen, timeout),
            }
        }
    }

    pub(super) fn count(&self) -> u64 {
        lock(&self.state).0
    }

    pub(crate) fn raise(&self) {
        let mut state = lock(&self.state);
        state.0 += 1;
        if std::mem::take(&mut state.1) {
            drop(state);
            self.raised.notify_all();
        }
    }

    /// Returns at once if the count is not `seen`. It may return early.
    pub(super) fn wait(&self, seen: u64, timeout: Option<Duration>) {
        let mut state = lock(&self.state);
        if state.0 == seen {
            state.1 = true;
            match timeout {
                Some(timeout) => drop(self.raised.wait_timeout(state, timeout)),
                None => drop(self.raised.wait(state).unwrap_or_else(PoisonError::into_inner)),
            }
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}
