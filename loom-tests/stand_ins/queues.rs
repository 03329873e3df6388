//! `SegQueue` and the bounded channel.
//!
//! Both are first in, first out, and a push happens before the pop that takes its value. Nothing
//! else is ordered: a length, "empty" or "full" may be as stale as a relaxed load.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_channel::{TryRecvError, TrySendError};
use loom::sync::atomic::AtomicUsize;
use loom::thread::{self, ThreadId};

use super::Store;

/// Set in `pushed` once the receiver is gone.
const DISCONNECTED: usize = 1 << (usize::BITS - 1);

pub(crate) struct Queue<T> {
    pushed: AtomicUsize,
    popped: AtomicUsize,
    contents: Store<Contents<T>>,
}

/// `popped` here is the first guess for a compare-and-swap. Loading one instead would hide races:
/// loom compares a write only with the last access before it, which would be that load.
struct Contents<T> {
    values: VecDeque<T>,
    popped: usize,
    last_popper: Option<ThreadId>,
}

impl<T> Queue<T> {
    pub(crate) fn new() -> Self {
        let contents = Contents { values: VecDeque::new(), popped: 0, last_popper: None };
        let contents = Store::new(contents);
        Self { pushed: AtomicUsize::new(0), popped: AtomicUsize::new(0), contents }
    }

    pub(crate) fn push(&self, value: T) {
        self.pushed.fetch_add(1, Release);
        self.contents.with(|contents| contents.values.push_back(value));
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let us = thread::current().id();
        let mut head = match self.contents.with(|contents| (contents.popped, contents.last_popper))
        {
            // Having acted on another's pop, we must not go on seeing the length from before it.
            (_, Some(popper)) if popper != us => self.popped.fetch_add(0, Relaxed),
            (popped, _) => popped,
        };
        while head < self.pushed.load(Acquire) & !DISCONNECTED {
            match self.popped.compare_exchange(head, head + 1, Relaxed, Relaxed) {
                Ok(_) => {
                    return self.contents.with(|contents| {
                        contents.popped += 1;
                        contents.last_popper = Some(us);
                        contents.values.pop_front()
                    });
                }
                Err(actual) => head = actual,
            }
        }
        None
    }

    pub(crate) fn len(&self) -> usize {
        match self.pushed.load(Relaxed) & !DISCONNECTED {
            0 => 0,
            pushed => pushed.saturating_sub(self.popped.load(Relaxed)),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub(crate) fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let queue = Arc::new(Queue::new());
    (Sender { queue: queue.clone(), capacity }, Receiver { queue, capacity })
}

pub(crate) struct Sender<T> {
    queue: Arc<Queue<T>>,
    capacity: usize,
}

impl<T> Sender<T> {
    pub(crate) fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let Queue { pushed, popped, contents } = &*self.queue;
        let mut tail = contents.with(|contents| contents.popped + contents.values.len());
        loop {
            if tail & DISCONNECTED != 0 {
                // The reason may not be visible yet, and a caller may spin until it is.
                thread::yield_now();
                return Err(TrySendError::Disconnected(value));
            }
            let full = tail >= self.capacity && tail >= popped.load(Relaxed) + self.capacity;
            let (next, order) = if full { (tail, Relaxed) } else { (tail + 1, Release) };
            match pushed.compare_exchange(tail, next, order, Relaxed) {
                Ok(_) if full => return Err(TrySendError::Full(value)),
                Ok(_) => break,
                Err(actual) => tail = actual,
            }
        }
        contents.with(|contents| contents.values.push_back(value));
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() >= self.capacity
    }
}

pub(crate) struct Receiver<T> {
    queue: Arc<Queue<T>>,
    capacity: usize,
}

impl<T> Receiver<T> {
    pub(crate) fn try_recv(&self) -> Result<T, TryRecvError> {
        self.queue.pop().ok_or(TryRecvError::Empty)
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        Some(self.capacity)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.queue.pushed.fetch_or(DISCONNECTED, Relaxed);
    }
}
