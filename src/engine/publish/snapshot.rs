use std::fmt;

use super::stats::Gauges;
use crate::engine::error::Error;
use crate::graph::{Graph, TransformId, Tree};
use crate::sync::{Arc, ArcSwap, AtomicBool};
use crate::time::Timestamp;
use crate::tracker::{Progress, Watermarks};

/// Every transform's [`Watermarks`] at one instant. It never changes, and is cheap to take or clone.
///
/// Keeping one keeps one copy of the watermarks alive, however far the engine moves on.
///
/// ```
/// use waterline::{Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let lines = graph.collection("lines");
/// let read = graph.transform("read", &[], &[lines]);
/// let print = graph.transform("print", &[lines], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::from_millis(7))?;
/// let engine = engine.start()?;
///
/// let snapshot = engine.snapshot();
/// assert_eq!(snapshot.watermarks(print)?.input(), position.earliest());
/// assert_eq!(snapshot.iter().count(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<Cut>);

impl Snapshot {
    /// The watermarks of `transform`.
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn watermarks(&self, transform: TransformId) -> Result<Watermarks, Error> {
        self.0.watermarks(transform).ok_or(Error::ForeignId)
    }

    /// Every transform with its watermarks, producers first.
    pub fn iter(&self) -> impl Iterator<Item = (TransformId, Watermarks)> + '_ {
        let order = self.0.graph.order();
        (0..order.len()).filter_map(move |nth| Some((order[nth], self.0.watermarks(order[nth])?)))
    }

    /// The graph at that instant, with every [change](crate::GraphChange) until then.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The engine's processing time at that instant.
    pub fn processing_time(&self) -> Timestamp {
        self.0.now
    }

    /// Whether every transform is done.
    pub fn is_done(&self) -> bool {
        self.0.done
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.iter().map(|(id, marks)| (self.0.graph.label(id), marks)))
            .finish()
    }
}

/// The result of one walk, in trees that share all that the walk left alone with the one before.
#[derive(Clone)]
pub(super) struct Cut {
    pub(super) graph: Graph,
    pub(super) now: Timestamp,
    pub(super) done: bool,
    /// By the transform's index.
    pub(super) progress: Tree<Progress>,
    pub(super) cells: Tree<Option<Arc<Cell>>>,
}

/// What one transform has of its own.
pub(super) struct Cell {
    pub(super) id: TransformId,
    pub(super) progress: Arc<ArcSwap<Option<Progress>>>,
    pub(super) watched: AtomicBool,
    pub(super) gauges: Gauges,
}

impl Cut {
    pub(super) fn progress(&self, id: TransformId) -> Option<&Progress> {
        self.progress.get(id.index()).filter(|_| self.graph.contains(id))
    }

    pub(super) fn watermarks(&self, id: TransformId) -> Option<Watermarks> {
        Some(self.progress(id)?.at(self.now))
    }

    pub(super) fn cell(&self, id: TransformId) -> Option<&Cell> {
        self.cells.get(id.index())?.as_deref().filter(|cell| cell.id == id)
    }
}
