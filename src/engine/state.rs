//! What the propagator owns, and what requests do to it. Nothing here is shared but the gauges.

use std::mem;

use super::message::{Body, Message};
use super::observer::{Event, Observer};
use super::stats::Gauges;
use super::{Bundle, Delivery};
use crate::graph::TransformId;
use crate::sync::Arc;
use crate::time::Timestamp;
use crate::tracker::{BundleId, Changes, Fired, Key, Op, Slot, Tracker};

pub(super) struct State<K: Key> {
    pub(super) tracker: Tracker<K>,
    /// By lane, how many messages have been applied.
    pub(super) applied: Vec<u64>,
    engine: u32,
    gauges: Arc<Gauges>,
    observers: Vec<Box<dyn Observer<K>>>,
    /// Where a commit that came with no buffer is copied, for the observers to see.
    shown: Changes<K>,
    dropped_bundles: Vec<(TransformId, Slot)>,
    dropped_deliveries: Vec<(TransformId, Option<K>)>,
}

impl<K: Key> State<K> {
    pub(super) fn new(
        tracker: Tracker<K>,
        engine: u32,
        gauges: Arc<Gauges>,
        observers: Vec<Box<dyn Observer<K>>>,
    ) -> Self {
        let (applied, shown, dropped_bundles, dropped_deliveries) = Default::default();
        Self {
            tracker,
            applied,
            engine,
            gauges,
            observers,
            shown,
            dropped_bundles,
            dropped_deliveries,
        }
    }

    #[inline]
    pub(super) fn notify(&mut self, event: Event<'_, K>) {
        for observer in &mut self.observers {
            observer.observe(event, &mut self.tracker);
        }
    }

    /// The time that the clock must pass for there to be anything to do.
    pub(super) fn deadline(&mut self) -> Option<Timestamp> {
        let observers = self.observers.iter().filter_map(|observer| observer.deadline());
        observers.chain(self.tracker.next_deadline()).min()
    }

    /// Returns how many commits the message held, and its buffer, now empty.
    #[inline]
    pub(super) fn apply(&mut self, message: Message<K>) -> (usize, Option<Box<Changes<K>>>) {
        let Message { lane, first_id, body } = message;
        if lane as usize >= self.applied.len() {
            self.applied.resize(lane as usize + 1, 0);
        }
        self.applied[lane as usize] += 1;
        match body {
            Body::One(ops) => (self.apply_ops(&ops, first_id), None),
            Body::Two(ops) => (self.apply_ops(&ops, first_id), None),
            Body::Buffer(mut changes) => {
                self.notify(Event::Applying(&changes, first_id));
                (self.tracker.apply(&mut changes, first_id), Some(changes))
            }
        }
    }

    #[inline]
    fn apply_ops(&mut self, ops: &[Op], first_id: BundleId) -> usize {
        if !self.observers.is_empty() {
            let mut shown = mem::take(&mut self.shown);
            ops.clone_into(&mut shown.ops);
            self.notify(Event::Applying(&shown, first_id));
            self.shown = shown;
        }
        self.tracker.apply_ops(ops, first_id)
    }

    pub(super) fn take_timers(&mut self, limit: usize) -> Vec<Delivery<K>> {
        let engine = self.engine;
        let deliveries: Vec<_> = std::iter::from_fn(|| self.tracker.fire())
            .take(limit)
            .map(|(transform, Fired { key, timers, row })| Delivery {
                engine,
                transform,
                key,
                timers,
                row,
            })
            .collect();
        self.notify(Event::Took { limit, deliveries: &deliveries });
        deliveries
    }

    pub(super) fn bundle_dropped(&mut self, transform: TransformId, slot: Slot) {
        let bundle = self.tracker.set_dropped(transform, slot, true);
        tracing::warn!(
            transform = self.tracker.graph().label(transform),
            bundle = bundle.id.0,
            earliest = %bundle.earliest,
            "a bundle was dropped without a commit, and holds the watermark until it is reclaimed"
        );
        self.gauges.transforms[transform.index()].dropped_tokens.add(1);
        self.dropped_bundles.push((transform, slot));
        self.notify(Event::BundleDropped(transform, bundle.id));
    }

    pub(super) fn delivery_dropped(&mut self, transform: TransformId, key: Option<K>) {
        self.tracker.set_delivery_dropped(transform, &key, true);
        tracing::warn!(
            transform = self.tracker.graph().label(transform),
            key = key.as_ref().map(tracing::field::debug),
            "timers were dropped without a commit, and hold the watermark until they are reclaimed"
        );
        self.gauges.transforms[transform.index()].dropped_tokens.add(1);
        self.notify(Event::DeliveryDropped(transform, &key));
        self.dropped_deliveries.push((transform, key));
    }

    pub(super) fn reclaim(&mut self) -> Vec<Bundle> {
        for (transform, key) in mem::take(&mut self.dropped_deliveries) {
            self.gauges.transforms[transform.index()].dropped_tokens.set(0);
            self.tracker.redeliver(transform, key);
        }
        let mut tokens = Vec::new();
        for (transform, slot) in mem::take(&mut self.dropped_bundles) {
            self.gauges.transforms[transform.index()].dropped_tokens.set(0);
            let bundle = self.tracker.set_dropped(transform, slot, false);
            let (engine, id, earliest) = (self.engine, bundle.id, bundle.earliest);
            tokens.push(Bundle { engine, slot, transform, id, earliest });
        }
        self.notify(Event::Reclaimed);
        tokens
    }
}
