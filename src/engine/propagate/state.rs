//! What the propagator owns, and what commits and requests do to it.

use std::{mem, slice};

use super::merge::Received;
use super::observer::{Event, Observer};
use crate::engine::change::Unsettled;
use crate::engine::commit::allocator::Recycler;
use crate::engine::commit::channel::{Body, Message};
use crate::engine::commit::dropped::Dropped;
use crate::engine::publish::Publisher;
use crate::engine::{Abandoned, Bundle, Delivery, Restraint};
use crate::graph::{Edit, TransformId};
use crate::time::Timestamp;
use crate::tracker::{DeliveryId, Key, Notice, Shutdown, Slot, Tracker};

pub(crate) struct State<K: Key> {
    pub(crate) tracker: Tracker<K>,
    pub(crate) received: Received,
    /// Commits that have been applied since the last publication.
    pub(super) unpublished: usize,
    engine: u32,
    recycler: Recycler<K>,
    publisher: Publisher,
    pub(crate) unsettled: Unsettled,
    observers: Vec<Box<dyn Observer<K>>>,
    dropped: Vec<Dropped>,
    /// What a shutdown gave up at transforms that have since left the graph.
    abandoned: Vec<Restraint<K>>,
}

impl<K: Key> State<K> {
    pub(crate) fn new(
        tracker: Tracker<K>,
        engine: u32,
        recycler: Recycler<K>,
        publisher: Publisher,
        observers: Vec<Box<dyn Observer<K>>>,
    ) -> Self {
        let (received, unpublished, unsettled, dropped, abandoned) = Default::default();
        Self {
            tracker,
            received,
            unpublished,
            engine,
            recycler,
            publisher,
            unsettled,
            observers,
            dropped,
            abandoned,
        }
    }

    #[inline]
    pub(crate) fn notify(&mut self, event: Event<'_, K>) {
        for observer in &mut self.observers {
            observer.observe(&event, &mut self.tracker);
        }
    }

    /// The time that the clock must pass for there to be anything to do.
    pub(super) fn deadline(&mut self, now: Timestamp) -> Option<Timestamp> {
        let steady = self.observers.iter_mut().filter_map(|observer| observer.deadline()).min();
        let ahead = |deadline: Timestamp| deadline.saturating_duration_since(self.tracker.steady());
        steady
            .map(|deadline| now + ahead(deadline))
            .into_iter()
            .chain(self.tracker.next_deadline())
            .min()
    }

    /// Returns how many commits the message held, and takes its buffer.
    #[inline]
    pub(super) fn apply(&mut self, message: &mut Message<K>) -> usize {
        let Message { ticket, first_id, graph, ref body } = *message;
        self.received.add(ticket);
        let (ops, buffer) = match body {
            Body::Empty => (&[][..], None),
            Body::One(op) => (slice::from_ref(op), None),
            Body::Buffer(buffer) => (&buffer.ops[..], Some(&**buffer)),
        };
        self.notify(Event::Applying { ops, buffer, first_id, graph });
        let commits = self.tracker.apply_ops(ops, first_id);
        self.recycler.slots(self.tracker.freed_slots());
        if buffer.is_some()
            && let Body::Buffer(mut buffer) = mem::replace(&mut message.body, Body::Empty)
        {
            self.tracker.apply_rest(&mut buffer);
            self.recycler.buffer(buffer);
        }
        commits
    }

    pub(crate) fn free_slots(&mut self, slots: Vec<Slot>) {
        self.tracker.freed_slots().extend(slots);
        self.recycler.slots(self.tracker.freed_slots());
    }

    pub(super) fn free_indexes(&self, edit: &Edit) {
        self.recycler.indexes(edit.transforms(), edit.collections());
    }

    /// Takes out of the graph what has finished retiring, once everyone has been told that it is done.
    pub(super) fn remove_retired(&mut self) {
        if self.tracker.has_retired() {
            self.abandoned.extend(Restraint::abandoned(&mut self.tracker));
            let (before, removed) = (self.tracker.graph().clone(), self.tracker.remove_retired());
            self.publisher.remove(&self.tracker, &removed);
            let outputs = removed.iter().flat_map(|&id| before.outputs(id)).copied();
            self.recycler.indexes(removed.iter().copied(), outputs);
        }
    }

    pub(super) fn publish(&mut self) {
        let tracker = &mut self.tracker;
        tracker.walk();
        for (at, notice) in tracker.take_notices() {
            let transform = tracker.graph().label(at);
            match notice {
                Notice::LateCommit => tracing::warn!(
                    transform,
                    "a late commit gave work to a transform that was done; it is not done until that is finished"
                ),
                Notice::HoldsReleased(holds) => tracing::warn!(
                    transform,
                    holds,
                    "holds were released, because their transform is retiring and has no other work"
                ),
            }
        }
        self.publisher.publish(tracker, mem::take(&mut self.unpublished));
        if tracing::enabled!(tracing::Level::TRACE) {
            for &index in tracker.changed() {
                let id = tracker.graph().transform_at(index as usize);
                let marks = tracker.watermarks(id);
                tracing::trace!(
                    transform = tracker.graph().label(id),
                    input = marks.input().as_millis(),
                    output = marks.output().as_millis(),
                    idle = marks.is_idle(),
                    done = marks.is_done(),
                    "progress"
                );
            }
        }
    }

    pub(crate) fn take_timers(&mut self, shard: Option<usize>, limit: usize) -> Vec<Delivery<K>> {
        let expected = if self.tracker.timers_due(shard) { limit.min(4096) } else { 0 };
        let mut deliveries = Vec::with_capacity(expected);
        while deliveries.len() < limit
            && let Some(fired) = self.tracker.fire(shard)
        {
            deliveries.push(Delivery::new(self.engine, fired));
        }
        self.notify(Event::Took { limit, deliveries: &deliveries });
        deliveries
    }

    pub(super) fn dropped(&mut self, token: Dropped) {
        self.dropped.push(token);
        self.publisher.gauges(token.transform()).dropped_tokens.add(1);
        match token {
            Dropped::Bundle(at, slot) => {
                let bundle = self.tracker.set_dropped(slot, true);
                tracing::warn!(
                    transform = self.tracker.graph().label(at),
                    bundle = bundle.id.0,
                    earliest = %bundle.earliest,
                    "a bundle was dropped without a commit, and holds the watermark until it is reclaimed"
                );
                self.notify(Event::BundleDropped(at, bundle.id));
            }
            Dropped::Delivery(at, id) => {
                let key = self.tracker.set_delivery_dropped(at, id);
                tracing::warn!(
                    transform = self.tracker.graph().label(at),
                    key = key.as_ref().map(tracing::field::debug),
                    "timers were dropped without a commit, and hold the watermark until they are reclaimed"
                );
                self.notify(Event::DeliveryDropped(at, &key));
            }
        }
    }

    pub(super) fn unclaimed(&mut self, at: TransformId, id: DeliveryId) {
        let (key, redelivery) = self.tracker.unclaimed(at, id);
        self.notify(Event::Unclaimed { at, key: &key, redelivery });
    }

    pub(crate) fn has_dropped(&self) -> bool {
        !self.dropped.is_empty()
    }

    pub(crate) fn reclaim(&mut self) -> Vec<Bundle> {
        let mut tokens = Vec::new();
        for token in mem::take(&mut self.dropped) {
            self.publisher.gauges(token.transform()).dropped_tokens.set(0);
            match token {
                Dropped::Delivery(at, id) => self.tracker.redeliver(at, id),
                Dropped::Bundle(at, slot) => {
                    let bundle = self.tracker.set_dropped(slot, false);
                    tokens.push(Bundle::new(self.engine, slot, at, &bundle));
                }
            }
        }
        self.notify(Event::Reclaimed);
        tokens
    }

    pub(super) fn shut_down(&mut self, how: Shutdown) {
        self.tracker.shut_down(how);
        self.notify(Event::ShuttingDown(how));
    }

    /// What a shutdown has given up. Commits that raced with its end may have left more.
    pub(super) fn abandon(&mut self, aborted: bool) -> Abandoned<K> {
        if aborted || !self.tracker.is_done() {
            self.shut_down(Shutdown::Abort);
        }
        Abandoned::new(self.abandoned.drain(..).chain(Restraint::abandoned(&mut self.tracker)))
    }
}
