//! Everything but commits that other threads tell the propagator.
//!
//! Requests have a queue of their own, with no bound, so that asking or dropping a token never waits
//! for room. They still keep their place behind commits, as `rounds` explains.

use super::notifier::Notifier;
use crate::engine::change::Change;
use crate::engine::commit::dropped::{self, Dropped, DroppedTokens};
use crate::engine::stack::Queue;
use crate::engine::wait::reply::Responder;
use crate::engine::wait::waiters::{Goal, Waiter};
use crate::engine::{Abandoned, Bundle};
use crate::graph::{Edit, TransformId};
use crate::sync::{Arc, Weak, unique_id};
use crate::time::ClockWatcher;
use crate::tracker::{DeliveryId, Key, Shutdown, Slot};

pub(crate) enum Request<K: Key> {
    /// Answered at once.
    Call(Box<dyn Waiter<K>>),
    Wait(Goal, Box<dyn Waiter<K>>),
    Change(Box<Change>, Responder<Vec<Bundle>>),
    /// A change that was never applied, whose indexes are free again.
    Unapplied(Box<Edit>),
    Shutdown(Shutdown, Responder<Abandoned<K>>),
    Dropped(Dropped),
    Unclaimed(TransformId, DeliveryId),
    /// What a committer had in reserve when it was dropped.
    Slots(Vec<Slot>),
    /// So many more waits have been dropped before their answers.
    Cancelled(usize),
    /// A manual clock has moved.
    Tick,
}

pub(crate) struct Mailbox<K: Key> {
    /// The number that this engine's tokens carry.
    pub(crate) engine: u32,
    pub(crate) requests: Queue<Request<K>>,
    /// Those who wait for room in the queue of commits.
    pub(crate) room: Queue<Responder<()>>,
    pub(crate) notifier: Notifier,
}

impl<K: Key> Mailbox<K> {
    pub(crate) fn open() -> Arc<Self> {
        let (requests, room, notifier) = (Queue::new(), Queue::new(), Notifier::new());
        let mailbox = Arc::new(Self { engine: unique_id().get(), requests, room, notifier });
        let address: Weak<Self> = Arc::downgrade(&mailbox);
        dropped::register(mailbox.engine, Some(address));
        mailbox
    }

    /// Posts a request that needs no answer.
    pub(crate) fn tell(&self, request: Request<K>) {
        if self.requests.push(request).is_ok() {
            self.notifier.wake_all();
        }
    }
}

impl<K: Key> DroppedTokens for Mailbox<K> {
    fn report(&self, token: Dropped, claimed: bool) {
        self.tell(match token {
            Dropped::Delivery(at, id) if !claimed => Request::Unclaimed(at, id),
            token => Request::Dropped(token),
        });
    }
}

impl<K: Key> ClockWatcher for Mailbox<K> {
    fn clock_changed(&self) {
        self.tell(Request::Tick);
    }
}

impl<K: Key> Drop for Mailbox<K> {
    fn drop(&mut self) {
        dropped::register(self.engine, None);
    }
}
