//! Requests for one of the job's threads, which may end at any time.
//!
//! The thread closes its mailbox as it ends. A request is then either taken or dropped, and is never
//! left behind. Dropping one tells its sender that the job has stopped.

use std::mem;

use crate::sync::{Mutex, lock};

pub(crate) trait Request {
    /// Whether its sender has stopped waiting, as when a future is dropped.
    fn is_abandoned(&self) -> bool;
}

/// The list is `None` once it has been closed.
pub(crate) struct Mailbox<R>(Mutex<Option<Vec<R>>>);

impl<R> Default for Mailbox<R> {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl<R: Request> Mailbox<R> {
    /// The caller must then wake the thread.
    pub(crate) fn post(&self, request: R) {
        if let Some(requests) = &mut *lock(&self.0) {
            requests.retain(|earlier| !earlier.is_abandoned());
            requests.push(request);
        }
    }

    pub(crate) fn take(&self) -> Vec<R> {
        lock(&self.0).as_mut().map(mem::take).unwrap_or_default()
    }

    pub(crate) fn close(&self) {
        // Dropping a request runs its sender's waker, so that is done outside the lock.
        let _requests = lock(&self.0).take();
    }
}
