//! What the propagator owns, and what commits and requests do to it.

use std::collections::BTreeSet;
use std::mem;

use super::observer::{Event, Observer};
use crate::engine::allocator::{Allocator, Recycler};
use crate::engine::error::{Error, check_source};
use crate::engine::explain::{Abandoned, Restraint, Site};
use crate::engine::lane::{Step, Tally};
use crate::engine::publish::{Published, Publisher};
use crate::engine::token::dropped::Dropped;
use crate::engine::token::{Bundle, Delivery};
use crate::graph::{Edit, TransformId};
use crate::sync::Arc;
use crate::time::Timestamp;
use crate::tracker::{DeliveryId, Key, Notice, Shutdown, Slot, Tracker};

pub(crate) struct State<K: Key> {
    pub(crate) tracker: Tracker<K>,
    /// The commits that have been applied since the last publication.
    unpublished: Tally,
    engine: u32,
    allocator: Arc<Allocator>,
    recycler: Recycler,
    publisher: Publisher,
    observers: Vec<Box<dyn Observer<K>>>,
    dropped: Vec<Dropped>,
    /// What a shutdown gave up at transforms that have since left the graph.
    abandoned: Vec<Restraint<K>>,
}

/// What a [`GraphChange`](crate::GraphChange) asks for.
#[derive(Debug, Default)]
pub(crate) struct Change {
    pub(crate) edit: Edit,
    /// Those of the retired that must have no work.
    pub(crate) without_work: Vec<TransformId>,
    pub(crate) positions: Vec<(TransformId, Timestamp)>,
}

impl<K: Key> State<K> {
    /// Publishes the tracker's first walk.
    pub(in crate::engine) fn new(
        tracker: Tracker<K>,
        engine: u32,
        allocator: Arc<Allocator>,
        recycler: Recycler,
        observers: Vec<Box<dyn Observer<K>>>,
    ) -> Self {
        let mut state = Self {
            publisher: Publisher::new(&tracker),
            tracker,
            unpublished: Tally::default(),
            engine,
            allocator,
            recycler,
            observers,
            dropped: Vec::new(),
            abandoned: Vec::new(),
        };
        let published = state.published().clone();
        state.notify(Event::Started(&published));
        state
    }

    pub(crate) fn published(&self) -> &Arc<Published> {
        self.publisher.published()
    }

    #[inline(never)]
    pub(super) fn notify(&mut self, event: Event<'_, K>) {
        for observer in &mut self.observers {
            observer.observe(&event, &mut self.tracker);
        }
    }

    /// The time that the steady clock must pass for an observer to need a walk.
    pub(super) fn observers_deadline(&mut self) -> Option<Timestamp> {
        self.observers.iter_mut().filter_map(|observer| observer.deadline()).min()
    }

    #[inline(always)]
    pub(super) fn apply(&mut self, step: Step<K>) {
        match step {
            Step::Op(op, id) => self.tracker.apply(op, id),
            Step::Note(slot, note) => self.tracker.note(slot, note),
            Step::Timer(change) => self.tracker.change_timer(change),
            Step::Key(change) => self.tracker.change_key(change),
            Step::Route { .. } => {}
        }
    }

    /// As [`apply`](Self::apply), for an engine that is recorded.
    #[inline(never)]
    pub(super) fn record_and_apply(&mut self, step: Step<K>) {
        self.notify(Event::Applying(&step));
        self.apply(step);
    }

    /// Call it after the steps of a cut.
    pub(super) fn finish_cut(&mut self, applied: Tally) {
        self.tracker.finish_keys();
        self.recycler.slots(self.tracker.freed_slots());
        self.unpublished.add(applied);
    }

    pub(super) fn caught_up(&self) {
        self.publisher.caught_up();
    }

    /// Changes the tracker, or nothing. Call it after a walk.
    pub(super) fn change(&mut self, change: &Change) -> Result<Vec<Bundle>, Error> {
        let Change { edit, without_work, positions } = change;
        let graph = self.tracker.graph().edited(edit)?;
        for &id in without_work {
            if let Some(item) = self.tracker.items(id).next() {
                let work = Restraint::new(Site::in_tracker(&self.tracker, id), item).to_string();
                return Err(Error::Unfinished { work });
            }
        }
        for &(source, _) in positions {
            check_source(&graph, source)?;
            if self.tracker.graph().contains(source) {
                return Err(Error::NotNew { transform: graph.label(source).into() });
            }
        }

        self.tracker.extend(graph, edit.transforms());
        // Old slots if there are any, or adding sources for ever would use them up.
        let (mut reserve, mut tokens) = (Vec::new(), Vec::new());
        for &(source, earliest) in positions {
            let slot = self.allocator.slot(&mut reserve);
            let mut bundle = self.allocator.position(earliest, Timestamp::MAX);
            bundle.since = self.tracker.steady();
            tokens.push(Bundle::pending(self.engine, slot, source, &bundle));
            self.tracker.restore_bundle(source, slot, bundle);
        }
        self.free_slots(reserve);
        self.notify(Event::Changed(edit, &tokens));
        Ok(tokens)
    }

    /// Call it once no commit can go by the graph from before the change that `retired` these.
    /// Returns the work that it gives up, which is all that those to be `cancelled` have.
    pub(crate) fn settle(
        &mut self,
        retired: &BTreeSet<TransformId>,
        cancelled: &[TransformId],
    ) -> Abandoned<K> {
        self.tracker.disconnect(retired);
        // One that was being drained may have left since the change began.
        let is_left =
            |id: &_| self.tracker.graph().contains(*id) && !self.tracker.is_cancelled(*id);
        let cancelled = Vec::from_iter(cancelled.iter().copied().filter(is_left));
        let mut work = Vec::new();
        for &id in &cancelled {
            let site = Site::in_tracker(&self.tracker, id);
            let items = self.tracker.cancel(id).into_iter();
            work.extend(items.map(|item| Restraint::new(site.clone(), item)));
        }
        if !cancelled.is_empty() {
            for token in mem::take(&mut self.dropped) {
                if self.tracker.is_cancelled(token.transform()) {
                    self.discard(token);
                } else {
                    self.dropped.push(token);
                }
            }
        }
        self.notify(Event::Settled(&cancelled));
        Abandoned::new(work.into_iter())
    }

    /// Spends a dropped token of a transform that has been cancelled.
    fn discard(&mut self, token: Dropped) {
        self.publisher.gauges(token.transform()).dropped_tokens.set(0);
        match token {
            Dropped::Bundle(_, slot) => self.tracker.discard_bundle(slot),
            Dropped::Delivery(at, id) => self.tracker.discard_delivery(at, id),
        }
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

    /// Tells the observers of the walk that has just been published.
    pub(super) fn notify_walked(&mut self) {
        if !self.observers.is_empty() {
            let published = self.published().clone();
            self.notify(Event::Walked(&published));
        }
    }

    pub(crate) fn take_timers(&mut self, shard: Option<usize>, limit: usize) -> Vec<Delivery<K>> {
        let expected = if self.tracker.timers_due(shard) { limit.min(4096) } else { 0 };
        let mut deliveries = Vec::with_capacity(expected);
        self.tracker.fire(shard, limit, |fired| deliveries.push(Delivery::new(self.engine, fired)));
        self.notify(Event::Took { limit, deliveries: &deliveries });
        deliveries
    }

    /// The token holds its watermark until it is reclaimed, unless its transform has been cancelled.
    pub(super) fn dropped(&mut self, token: Dropped, warns: bool) {
        let is_lost = warns && !self.tracker.is_cancelled(token.transform());
        match token {
            Dropped::Bundle(at, slot) => {
                let bundle = self.tracker.set_dropped(slot, true);
                if is_lost {
                    tracing::warn!(
                        transform = self.tracker.graph().label(at),
                        bundle = bundle.id.0,
                        earliest = %bundle.earliest,
                        "a bundle was dropped without a commit, and holds the watermark until it is reclaimed"
                    );
                }
                self.notify(Event::BundleDropped(at, bundle.id));
            }
            Dropped::Delivery(at, id) => {
                let key = self.tracker.set_delivery_dropped(at, id);
                if is_lost {
                    tracing::warn!(
                        transform = self.tracker.graph().label(at),
                        key = key.as_ref().map(tracing::field::debug),
                        "timers were dropped without a commit, and hold the watermark until they are reclaimed"
                    );
                }
                self.notify(Event::DeliveryDropped(at, &key));
            }
        }
        if is_lost {
            self.dropped.push(token);
            self.publisher.gauges(token.transform()).dropped_tokens.add(1);
        } else {
            self.discard(token);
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
                    tokens.push(Bundle::pending(self.engine, slot, at, &bundle));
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
