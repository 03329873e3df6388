//! The queue from one shard to one step. Only their tasks take its lock.
//!
//! Sending never blocks. A sender that finds no room does not start on more work, and is woken when
//! there is some, so a worker never waits for another.

use std::collections::VecDeque;
use std::task::Waker;

use crate::sync::{Arc, Mutex, lock};

struct Shared<M> {
    /// `None` once the receiver has gone.
    queue: Mutex<Option<VecDeque<M>>>,
    capacity: usize,
    sender: Waker,
    receiver: Waker,
}

pub(crate) struct Sender<M>(Arc<Shared<M>>);

/// Dropping it drops what is queued, and all that is sent later.
pub(crate) struct Receiver<M>(Arc<Shared<M>>);

/// `sender` is woken when there is room, and `receiver` when there is a message.
pub(crate) fn channel<M>(
    capacity: usize,
    sender: Waker,
    receiver: Waker,
) -> (Sender<M>, Receiver<M>) {
    let queue = Mutex::new(Some(VecDeque::new()));
    let shared = Arc::new(Shared { queue, capacity, sender, receiver });
    (Sender(shared.clone()), Receiver(shared))
}

impl<M> Sender<M> {
    pub(crate) fn has_room(&self) -> bool {
        lock(&self.0.queue).as_ref().is_none_or(|queue| queue.len() < self.0.capacity)
    }

    pub(crate) fn send(&self, message: M) {
        if let Some(queue) = &mut *lock(&self.0.queue) {
            queue.push_back(message);
        }
        self.0.receiver.wake_by_ref();
    }
}

/// A queue, whatever its messages.
pub(crate) trait AnyQueue: Send {
    fn has_room(&self) -> bool;
}

impl<M: Send> AnyQueue for Sender<M> {
    fn has_room(&self) -> bool {
        self.has_room()
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Receiver<M> {
    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0.queue).as_ref().is_none_or(VecDeque::is_empty)
    }

    pub(crate) fn take(&self) -> Option<M> {
        let (message, left) = lock(&self.0.queue).as_mut().map(|q| (q.pop_front(), q.len()))?;
        if message.is_some() && left + 1 == self.0.capacity {
            self.0.sender.wake_by_ref();
        }
        message
    }
}

impl<M> Drop for Receiver<M> {
    fn drop(&mut self) {
        // The messages own the user's values, so they are dropped outside the lock.
        let _messages = lock(&self.0.queue).take();
    }
}
