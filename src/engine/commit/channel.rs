//! One committer's crossbeam channel to the propagator.
//!
//! Each end of a crossbeam channel claims a slot and then uses it, and the other end spins if it
//! meets that slot in between. Two counters keep them apart: the sender counts a message in `sent`
//! only once it is whole, and the receiver counts it in `taken` only once its slot is empty. Neither
//! touches a slot that the other has not counted, so neither ever waits.
//!
//! The propagator polls only *active* channels. The bit for that shares a word with `sent`, so one
//! of two things happens first: the propagator clears it and the sender announces the channel again,
//! or the count rises and the bit stays.

use super::tickets::Ticket;
use crate::engine::stack::Node;
use crate::sync::{Arc, AtomicU64, CachePadded, Ordering, Receiver, Sender, bounded};
use crate::tracker::{BundleId, Changes, Op};

/// A committer starts with a channel this long, and takes a longer one whenever it fills it.
const SHORTEST: u64 = 2;
const GROWTH: u64 = if cfg!(waterline_loom) { 2 } else { 8 };

const ACTIVE: u64 = 1 << 63;

/// One commit, or one batch.
pub(crate) struct Message<K> {
    pub(crate) ticket: Ticket,
    pub(crate) first_id: BundleId,
    /// The version of the graph that it went by.
    pub(crate) graph: u64,
    pub(crate) body: Body<K>,
}

/// A lone op travels in the channel's own slot. In a buffer, single commits take half as long again.
pub(crate) enum Body<K> {
    Empty,
    One(Op),
    Buffer(Box<Changes<K>>),
}

pub(crate) struct Channel<K> {
    receiver: Receiver<Message<K>>,
    /// With the `ACTIVE` bit.
    sent: CachePadded<AtomicU64>,
    taken: CachePadded<AtomicU64>,
}

/// The committer's end.
pub(super) struct Outbox<K> {
    sender: Sender<Message<K>>,
    pub(super) channel: Arc<Node<Channel<K>>>,
    length: u64,
    sent: u64,
    room_until: u64,
}

impl<K> Outbox<K> {
    pub(super) fn new() -> Self {
        Self::with_length(SHORTEST)
    }

    fn with_length(length: u64) -> Self {
        let (sender, receiver) = bounded(length as usize);
        let [sent, taken] = [0; 2].map(|zero| CachePadded::new(AtomicU64::new(zero)));
        let channel = Node::new(Channel { receiver, sent, taken });
        Self { sender, channel, length, sent: 0, room_until: length }
    }

    /// Returns whether the channel was inactive, and so has to be announced.
    #[inline]
    pub(super) fn send(&mut self, message: Message<K>, capacity: usize) -> bool {
        if self.sent == self.room_until {
            self.make_room(capacity as u64);
        }
        assert!(self.sender.try_send(message).is_ok(), "the counters showed an empty slot");
        self.sent += 1;
        // Pairs with the load in `Inbox::poll`, and with the exchange in `Inbox::deactivate`.
        self.channel.sent.swap(self.sent | ACTIVE, Ordering::AcqRel) & ACTIVE == 0
    }

    #[cold]
    fn make_room(&mut self, capacity: u64) {
        // Pairs with the store in `Inbox::receive`. Without it the slot may still look claimed.
        self.room_until = self.channel.taken.load(Ordering::Acquire) + self.length;
        if self.sent == self.room_until {
            // The propagator empties the old one, and the tickets keep the two in order.
            *self = Self::with_length((self.length * GROWTH).min(capacity + SHORTEST));
        }
    }
}

/// The propagator's end of an active channel.
pub(crate) struct Inbox<K> {
    channel: Arc<Node<Channel<K>>>,
    sent: u64,
    taken: u64,
}

impl<K> Inbox<K> {
    pub(crate) fn new(channel: Arc<Node<Channel<K>>>) -> Self {
        let taken = channel.taken.load(Ordering::Relaxed);
        Self { channel, sent: taken, taken }
    }

    /// Looks how many messages are whole, and says whether any is waiting.
    pub(crate) fn poll(&mut self) -> bool {
        self.sent = self.channel.sent.load(Ordering::Acquire) & !ACTIVE;
        self.sent != self.taken
    }

    /// Whether a poll would find a message.
    pub(crate) fn has_news(&self) -> bool {
        self.channel.sent.load(Ordering::Relaxed) & !ACTIVE != self.taken
    }

    /// The next of the messages that the last poll found.
    #[inline]
    pub(crate) fn receive(&mut self) -> Option<Message<K>> {
        if self.taken == self.sent {
            return None;
        }
        let message = self.channel.receiver.try_recv().expect("the counters showed a message");
        self.taken += 1;
        self.channel.taken.store(self.taken, Ordering::Release);
        Some(message)
    }

    /// Succeeds if the channel is empty. Drop this then, for the sender will announce it anew.
    pub(crate) fn deactivate(&self) -> bool {
        let (sent, taken) = (&self.channel.sent, self.taken);
        sent.compare_exchange(taken | ACTIVE, taken, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }
}
