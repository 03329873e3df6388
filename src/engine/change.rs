//! Changing the graph of a running engine.

use std::num::NonZeroU32;
use std::{fmt, mem};

use super::client::Client;
use super::explain::Abandoned;
use super::handle::Engine;
use super::propagate::{Change, Request};
use super::token::Bundle;
use super::wait::Wait;
use crate::graph::{CollectionId, TransformId};
use crate::sync::{Arc, unique_id};
use crate::time::Timestamp;
use crate::tracker::Key;

/// Transforms and collections to add to a running engine, and transforms to retire. Nothing happens
/// until you [`apply`](Self::apply) it, and then all of it happens or none.
///
/// Existing ids, readers and tokens stay valid.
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
/// assert_eq!(engine.graph().transforms(), [read]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a change does nothing until it is applied"]
pub struct GraphChange<K: Key> {
    client: Arc<Client<K>>,
    /// Tells its ids from those of earlier transforms that had the same indexes.
    id: NonZeroU32,
    change: Change,
}

impl<K: Key> Engine<K> {
    /// Begins a change to the graph. [`GraphChange`] has an example.
    pub fn change_graph(&self) -> GraphChange<K> {
        GraphChange { client: self.client().clone(), id: unique_id(), change: Change::default() }
    }

    /// Retires `transforms` without finishing their work, and reports all that they had. It is for a
    /// query whose tasks have died, and ends a [drain](GraphChange::drain) that is stuck too.
    ///
    /// Their holds and timers go at once, as do their dropped tokens, and no checkpoint has them. A
    /// token that is still alive may be committed or dropped, and its transform leaves the graph
    /// after the last. Their watermarks go to the end of time, so stop any worker that reads those.
    ///
    /// It goes ahead whether or not you wait. Waiting fails, and nothing has changed, if one of them
    /// is not in the graph or is read by a transform that stays, or if the engine has stopped.
    ///
    /// ```
    /// # use waterline::{Commit, Engine, Graph, Timestamp};
    /// # let mut graph = Graph::builder();
    /// # let read = graph.transform("read", &[], &[]);
    /// # let mut engine = Engine::<()>::builder(graph.build()?);
    /// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// # let engine = engine.start()?;
    /// drop(position); // its task has died
    /// let given_up = engine.cancel([read]).wait()?;
    /// assert!(given_up[0].is_dropped());
    /// assert!(engine.graph().transforms().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self, transforms: impl IntoIterator<Item = TransformId>) -> Wait<Abandoned<K>> {
        let transforms = transforms.into_iter().collect();
        self.client()
            .order(|it: &mut Abandoned<K>| it.clone(), |to| Request::Cancel(transforms, to))
    }
}

impl<K: Key> GraphChange<K> {
    /// Declares a new collection.
    pub fn collection(&mut self, name: impl Into<String>) -> CollectionId {
        let index = self.client.shared().allocator.collection_index();
        self.change.edit.collection(self.id, index, name.into())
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
        let index = self.client.shared().allocator.transform_index();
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
        self.client.order(mem::take, |to| Request::Change(change, to))
    }
}

impl<K: Key> Drop for GraphChange<K> {
    fn drop(&mut self) {
        let edit = mem::take(&mut self.change.edit);
        if edit.transforms().next().is_some() || edit.collections().next().is_some() {
            self.client.shared().mailbox.tell(Request::Unapplied(Box::new(edit)));
        }
    }
}

impl<K: Key> fmt::Debug for GraphChange<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GraphChange").field(&self.change).finish()
    }
}
