//! Everything but commits that other threads tell the propagator, and how it stops.
//!
//! Requests have a queue of their own, with no bound, so that asking or dropping a token never waits
//! for room. They still keep their place behind commits: having taken a request, the propagator
//! applies all that the channel holds before it answers.

use std::any::Any;

use super::bell::Bell;
use super::registry::{self, LostAndFound};
use super::reply::Responder;
use super::state::State;
use super::waiters::Goal;
use super::{Abandoned, Stopped};
use crate::graph::TransformId;
use crate::sync::{Arc, AtomicBool, OnceLock, Ordering, Queue, Weak, unique_id};
use crate::time::ClockWatcher;
use crate::tracker::{Key, Shutdown, Slot};

/// Runs once, between two rounds.
pub(super) type Call<K> = Box<dyn FnMut(&mut State<K>) + Send>;

pub(super) enum Request<K: Key> {
    Call(Call<K>),
    Wait(Goal, Responder<()>),
    Shutdown(Shutdown, Responder<Abandoned<K>>),
    BundleDropped(TransformId, Slot),
    DeliveryDropped(TransformId, Option<K>),
    /// A manual clock has moved.
    Tick,
}

pub(super) struct Mailbox<K: Key> {
    /// The number that this engine's tokens carry.
    pub(super) engine: u32,
    pub(super) requests: Queue<Request<K>>,
    /// Those who wait for room in the channel, longest first.
    pub(super) room: Queue<Responder<()>>,
    pub(super) bell: Bell,
    closed: AtomicBool,
    reason: OnceLock<Stopped>,
}

impl<K: Key> Mailbox<K> {
    pub(super) fn open() -> Arc<Self> {
        let mailbox = Arc::new(Self {
            engine: unique_id().get(),
            requests: Queue::new(),
            room: Queue::new(),
            bell: Bell::new(),
            closed: AtomicBool::new(false),
            reason: OnceLock::new(),
        });
        let address: Weak<Self> = Arc::downgrade(&mailbox);
        registry::update(mailbox.engine, Some(address));
        mailbox
    }

    /// Why the engine has stopped, if it has.
    #[inline]
    pub(super) fn stopped(&self) -> Option<Stopped> {
        if self.is_closed() { self.reason.get().cloned() } else { None }
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        // Pairs with the store in `close`, which makes the reason visible.
        self.closed.load(Ordering::Acquire)
    }

    /// Refuses new work from now on. The first reason given stands.
    pub(super) fn close(&self, reason: Stopped) {
        self.reason.get_or_init(|| reason);
        self.closed.store(true, Ordering::Release);
        self.bell.ring_all();
    }

    /// Posts a request that needs no answer.
    fn tell(&self, request: Request<K>) {
        if !self.is_closed() {
            self.requests.push(request);
            self.bell.ring_all();
        }
    }
}

impl<K: Key> LostAndFound for Mailbox<K> {
    fn bundle_dropped(&self, transform: TransformId, slot: Slot) {
        self.tell(Request::BundleDropped(transform, slot));
    }

    fn delivery_dropped(&self, transform: TransformId, key: &mut dyn Any) {
        if let Some(key) = key.downcast_mut::<Option<K>>() {
            self.tell(Request::DeliveryDropped(transform, key.take()));
        }
    }
}

impl<K: Key> ClockWatcher for Mailbox<K> {
    fn clock_changed(&self) {
        self.tell(Request::Tick);
    }
}

impl<K: Key> Drop for Mailbox<K> {
    fn drop(&mut self) {
        registry::update(self.engine, None);
    }
}
