//! Everything but commits that other threads tell the propagator.
//!
//! Requests have a queue of their own, with no bound, so that asking or dropping a token never waits
//! for room. They still keep their place behind commits, as `rounds` explains.

use super::notifier::Notifier;
use super::state::Change;
use super::waiters::{Goal, Waiter};
use crate::engine::explain::Abandoned;
use crate::engine::reply::Responder;
use crate::engine::stack::Queue;
use crate::engine::token::Bundle;
use crate::engine::token::dropped::{self, Dropped, DroppedTokens};
use crate::graph::{Edit, TransformId};
use crate::sync::{Arc, Weak, unique_id};
use crate::time::ClockWatcher;
use crate::tracker::{DeliveryId, Key, Shutdown, Slot};

pub(crate) enum Request<K: Key> {
    /// Answered at once.
    Call(Box<dyn Waiter<K>>),
    Wait(Goal, Box<dyn Waiter<K>>),
    /// Answered once exactly the commits of the present gate are applied.
    #[cfg(feature = "serde")]
    Checkpoint(Box<dyn Waiter<K>>),
    Change(Box<Change>, Responder<Vec<Bundle>>),
    Cancel(Vec<TransformId>, Responder<Abandoned<K>>),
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

impl<K: Key> Request<K> {
    /// Whoever is to be answered from the state as it is now.
    pub(super) fn call(&mut self) -> Option<&mut dyn Waiter<K>> {
        match self {
            Self::Call(call) => Some(&mut **call),
            #[cfg(feature = "serde")]
            Self::Checkpoint(call) => Some(&mut **call),
            _ => None,
        }
    }
}

pub(crate) struct Mailbox<K: Key> {
    /// The number that this engine's tokens carry.
    pub(crate) engine: u32,
    pub(crate) requests: Queue<Request<K>>,
    pub(crate) notifier: Notifier,
}

impl<K: Key> Mailbox<K> {
    pub(crate) fn open() -> Arc<Self> {
        let (requests, notifier) = (Queue::new(), Notifier::new());
        let mailbox = Arc::new(Self { engine: unique_id().get(), requests, notifier });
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
