//! Changing the graph of a running engine.
//!
//! The propagator changes the tracker, publishes the new graph, and **then** reads the ticket
//! counter. A committer takes its ticket and **then** looks whether the graph has changed, and if so
//! starts again. So only the commits below that ticket can have gone by the old graph. Once they have
//! all been applied the change is *settled*, and what it retires is disconnected. No call waits
//! for that.
//!
//! Committers look at the graph's version, which is stored before the graph. So one that has been
//! given an id or a token of the new graph goes by that graph.

use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::{fmt, mem};

use super::commit::allocator::Reserve;
use super::commit::tickets::Ticket;
use super::propagate::mailbox::Request;
use super::propagate::observer::Event;
use super::propagate::state::State;
use super::shared::Shared;
use super::{Bundle, Engine, Error, Restraint, Wait};
use crate::graph::{CollectionId, Edit, TransformId};
use crate::sync::{Arc, unique_id};
use crate::time::Timestamp;
use crate::tracker::Key;

/// Transforms and collections to add to a running engine, and transforms to retire. Nothing happens
/// until you [`apply`](Self::apply) it, and then all of it happens or none.
///
/// Existing ids, readers and tokens stay valid. [`Engine::graph`] stays the graph that the engine
/// started with, and [`Snapshot::graph`](crate::Snapshot::graph) is the present one.
///
/// ```
/// use waterline::{Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let clicks = graph.collection("clicks");
/// let read = graph.transform("read", &[], &[clicks]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::from_millis(50))?;
/// let engine = engine.start()?;
///
/// let mut change = engine.change_graph();
/// let count = change.transform("count", &[clicks], &[]);
/// change.apply().wait()?;
/// assert_eq!(engine.watermarks(count)?.input(), position.earliest());
///
/// let mut change = engine.change_graph();
/// change.retire(count);
/// change.apply().wait()?;
/// assert_eq!(engine.snapshot().graph().transforms(), [read]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a change does nothing until it is applied"]
pub struct GraphChange<K: Key> {
    shared: Arc<Shared<K>>,
    /// Tells its ids from those of earlier transforms that had the same indexes.
    id: NonZeroU32,
    change: Change,
}

#[derive(Debug, Default)]
pub(crate) struct Change {
    pub(crate) edit: Edit,
    /// Those of the retired that must have no work.
    without_work: Vec<TransformId>,
    positions: Vec<(TransformId, Timestamp)>,
}

/// The changes that are not settled, each with the ticket below which commits may not know of it.
pub(crate) type Unsettled = VecDeque<(Ticket, BTreeSet<TransformId>)>;

impl<K: Key> Engine<K> {
    /// Begins a change to the graph. [`GraphChange`] has an example.
    pub fn change_graph(&self) -> GraphChange<K> {
        GraphChange { shared: self.shared.clone(), id: unique_id(), change: Change::default() }
    }
}

impl<K: Key> GraphChange<K> {
    /// Declares a new collection.
    pub fn collection(&mut self, name: impl Into<String>) -> CollectionId {
        self.change.edit.collection(self.id, self.shared.allocator.collections.take(), name.into())
    }

    /// Declares a new transform. Its `inputs` may be new or not, and its `outputs` must be new.
    ///
    /// Its input watermark starts at what its producers allow at that moment. It gets a bundle from
    /// every commit that begins after the change has been applied, and from none that returned
    /// before [`apply`](Self::apply) was called. A commit that races with the change gives it one or
    /// not, as the tokens that it returns show. So it misses what was emitted before, even where that
    /// is ahead of its watermark.
    pub fn transform(
        &mut self,
        name: impl Into<String>,
        inputs: &[CollectionId],
        outputs: &[CollectionId],
    ) -> TransformId {
        let index = self.shared.allocator.transforms.take();
        self.change.edit.transform(self.id, index, name.into(), inputs, outputs)
    }

    /// As [`EngineBuilder::initial_bundle`](crate::EngineBuilder::initial_bundle), for a source that
    /// this change adds. Applying the change returns the token.
    pub fn initial_bundle(&mut self, source: TransformId, earliest: Timestamp) {
        self.change.positions.push((source, earliest));
    }

    /// Retires `transform`, which must have no pending bundle, hold or timer. Otherwise this is as
    /// [`drain`](Self::drain), so a bundle from a commit that races with the change is not stranded.
    pub fn retire(&mut self, transform: TransformId) {
        self.change.without_work.push(transform);
        self.drain(transform);
    }

    /// Retires `transform` once it has finished its bundles and timers. Whatever reads its outputs must be retired
    /// in the same change.
    ///
    /// It gets no more bundles from the transforms that stay, so its input goes to the end of time
    /// and its event timers fire. Commit its tokens as usual; [`Commit::on`](crate::Commit::on) is
    /// refused, except in a batch with one of them. Holds that are then left are released, with a
    /// warning. Once it is done it leaves the graph: its id is refused, and its readers go on saying
    /// that it is done. Its name and those of its outputs are free at once.
    ///
    /// It may leave as soon as the change is applied, so call
    /// [`when_transform_done`](Engine::when_transform_done) before that to wait for its end.
    pub fn drain(&mut self, transform: TransformId) {
        self.change.edit.retired.insert(transform);
    }

    /// Makes the change, behind every commit sent so far, and gives the tokens for the
    /// [initial bundles](Self::initial_bundle), in their order.
    ///
    /// It goes ahead whether or not you wait, and tokens that you never receive can be
    /// [reclaimed](Engine::reclaim). Waiting fails, and nothing has changed, if the graph would not
    /// be valid, if a transform to [`retire`](Self::retire) has work, or if the engine has stopped.
    pub fn apply(mut self) -> Wait<Vec<Bundle>> {
        let change = Box::new(mem::take(&mut self.change));
        let wait = self.shared.ask(mem::take, |to| Request::Change(change, to));
        self.shared.mailbox.notifier.wake_all();
        wait
    }
}

impl<K: Key> Drop for GraphChange<K> {
    fn drop(&mut self) {
        let edit = mem::take(&mut self.change.edit);
        if edit.transforms().next().is_some() || edit.collections().next().is_some() {
            self.shared.mailbox.tell(Request::Unapplied(Box::new(edit)));
        }
    }
}

impl<K: Key> fmt::Debug for GraphChange<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GraphChange").field(&self.change).finish()
    }
}

impl<K: Key> State<K> {
    /// Changes the tracker, or nothing. Call it after a walk.
    pub(crate) fn change(
        &mut self,
        change: &Change,
        shared: &Shared<K>,
    ) -> Result<Vec<Bundle>, Error> {
        let Change { edit, without_work, positions } = change;
        let graph = self.tracker.graph().edited(edit)?;
        for &id in without_work {
            if let Some(item) = self.tracker.items(id).next() {
                let work = Restraint::new(&self.tracker, id, item).to_string();
                return Err(Error::Unfinished { work });
            }
        }
        for &(source, _) in positions {
            super::check(&graph, source)?;
            let transform = graph.label(source).into();
            if !graph.inputs(source).is_empty() {
                return Err(Error::NotSource { transform });
            } else if self.tracker.graph().contains(source) {
                return Err(Error::NotNew { transform });
            }
        }

        self.tracker.extend(graph, edit.transforms());
        // Old slots if there are any, or adding sources for ever would use them up.
        let mut reserve = Reserve::default();
        let tokens = Vec::from_iter(positions.iter().map(|&(source, earliest)| {
            let slot = reserve.slot(&shared.allocator);
            let mut bundle = shared.allocator.position(earliest, Timestamp::MAX);
            bundle.since = self.tracker.steady();
            let token = Bundle::new(shared.mailbox.engine, slot, source, &bundle);
            self.tracker.restore_bundle(source, slot, bundle);
            token
        }));
        self.free_slots(reserve.slots);
        self.notify(Event::Changed(edit, &tokens));
        Ok(tokens)
    }

    /// Settles the oldest change that is not.
    pub(crate) fn settle(&mut self) {
        if let Some((_, retiring)) = self.unsettled.pop_front() {
            self.tracker.disconnect(&retiring);
            self.notify(Event::Settled);
        }
    }

    pub(crate) fn can_settle(&self) -> bool {
        self.unsettled.front().is_some_and(|(ticket, _)| self.received.has_all_below(*ticket))
    }
}
