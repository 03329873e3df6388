//! One answer, from the propagator to one waiter, with no lock.
//!
//! Both sides swap their own value into one cell and look at what comes out. Whichever swaps second
//! finds the other's: the responder a waker to wake, or the waiter its answer. So no wake-up is
//! lost. A responder that is dropped answers too, so no waiter outlives the propagator.
//!
//! The one-shot channels of other crates lock or spin while the other side is halfway through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Poll, Waker};

use super::error::Error;
use crate::sync::{Arc, Handoff};

enum Slot<T> {
    Waiting(Waker),
    /// The error is `None` if the responder was dropped.
    Answer(Result<T, Option<Error>>),
}

pub(crate) struct Responder<T>(Option<Arc<Handoff<Box<Slot<T>>>>>);

pub(crate) struct Reply<T>(Arc<Handoff<Box<Slot<T>>>>);

pub(crate) fn reply<T>() -> (Responder<T>, Reply<T>) {
    let cell = Arc::new(Handoff::new(None));
    (Responder(Some(cell.clone())), Reply(cell))
}

impl<T> Responder<T> {
    /// Answers, the first time it is called.
    pub(crate) fn send(&mut self, answer: T) {
        self.finish(Ok(answer));
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.finish(Err(Some(error)));
    }

    /// Whether the waiter has given up. It may say no for a little while after it has.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.as_ref().is_none_or(|cell| Arc::strong_count(cell) == 1)
    }

    fn finish(&mut self, answer: Result<T, Option<Error>>) {
        let Some(cell) = self.0.take().filter(|cell| Arc::strong_count(cell) > 1) else { return };
        if let Some(slot) = cell.swap(Some(Box::new(Slot::Answer(answer))))
            && let Slot::Waiting(waker) = *slot
        {
            // Whoever else waits must still be told.
            _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}

impl<T> Drop for Responder<T> {
    fn drop(&mut self) {
        self.finish(Err(None));
    }
}

impl<T> Reply<T> {
    /// Takes the answer, or leaves `waker` to be woken by it. There is only one answer to take.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<Result<T, Option<Error>>> {
        match self.0.swap(Some(Box::new(Slot::Waiting(waker.clone())))).map(|slot| *slot) {
            Some(Slot::Answer(answer)) => Poll::Ready(answer),
            _ => Poll::Pending,
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        // A waker can keep a whole task alive, so it must not wait for the propagator to let go.
        self.0.swap(None);
    }
}
