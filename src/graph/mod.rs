//! Transforms and the collections between them: checked once, then immutable. A running engine
//! changes its graph by making the next version.

mod builder;
mod edit;
mod error;
mod ids;
mod pipes;
mod table;
mod tree;

use std::borrow::Cow;
use std::fmt;

pub use builder::GraphBuilder;
pub(crate) use edit::Edit;
pub use error::GraphError;
pub use ids::{CollectionId, TransformId};
pub(crate) use pipes::PipeLookup;
pub(crate) use tree::Tree;

use smallvec::SmallVec;

use self::pipes::{Pipe, Pipes};
use self::table::Table;
use crate::sync::{Arc, Memo};

/// The shape of a job: transforms joined by collections, with no cycle. Cloning is cheap.
///
/// An id belongs to the graph whose builder made it. Given any other, a lookup finds nothing.
///
/// ```
/// use waterline::Graph;
///
/// let mut graph = Graph::builder();
/// let clicks = graph.collection("clicks");
/// let read = graph.transform("read", &[], &[clicks]);
/// let count = graph.transform("count", &[clicks], &[]);
/// let graph = graph.build()?;
///
/// assert_eq!(graph.producer(clicks), Some(read));
/// assert_eq!(graph.consumers(clicks), [count]);
/// assert_eq!(graph.transform_name(count), Some("count"));
/// assert_eq!(graph.collection_name(clicks), Some("clicks"));
/// # Ok::<(), waterline::GraphError>(())
/// ```
#[derive(Clone)]
pub struct Graph(Arc<Shape>);

#[derive(Default)]
struct Shape {
    /// How many edits it has had.
    version: u64,
    transforms: Table<Transform>,
    collections: Table<Collection>,
    /// How many transforms have ever been added, and how many are retiring.
    ranks: u64,
    retiring: usize,
    pipes: Pipes,
    /// By rank. After an edit it is made when it is first asked for.
    order: Memo<Vec<TransformId>>,
}

#[derive(Clone, Debug)]
struct Transform {
    id: TransformId,
    inputs: Box<[CollectionId]>,
    outputs: Box<[CollectionId]>,
    /// Higher than that of each producer, and otherwise as declared.
    rank: u64,
    retiring: bool,
}

#[derive(Clone)]
struct Collection {
    id: CollectionId,
    producer: TransformId,
    /// Inline, since every commit reads them.
    consumers: SmallVec<[TransformId; 2]>,
}

impl Shape {
    #[inline]
    fn transform(&self, id: TransformId) -> Option<&(String, Transform)> {
        self.transforms.get(id.index()).filter(|(_, transform)| transform.id == id)
    }

    #[inline]
    fn collection(&self, id: CollectionId) -> Option<&(String, Collection)> {
        self.collections.get(id.index()).filter(|(_, collection)| collection.id == id)
    }

    fn consumers(&self, id: CollectionId) -> &[TransformId] {
        self.collection(id).map_or(&[], |(_, collection)| &collection.consumers)
    }

    fn is_retiring(&self, id: TransformId) -> bool {
        self.transform(id).is_some_and(|(_, transform)| transform.retiring)
    }

    /// Call it when the consumers of `id` have changed, or it has gone.
    fn update_pipe(&mut self, id: CollectionId) {
        let pipe = self.collection(id).and_then(|(_, it)| match it.consumers[..] {
            [consumer] => Some(Pipe { collection: id, producer: it.producer, consumer }),
            _ => None,
        });
        self.pipes.set(id.index(), pipe);
    }

    fn sorted(&self) -> Vec<TransformId> {
        let mut transforms = Vec::from_iter(self.transforms.iter().map(|it| (it.rank, it.id)));
        transforms.sort_unstable();
        transforms.into_iter().map(|(_, id)| id).collect()
    }
}

impl Graph {
    /// Starts an empty graph.
    pub fn builder() -> GraphBuilder {
        GraphBuilder::new()
    }

    /// Every transform, producers before their consumers.
    pub fn transforms(&self) -> &[TransformId] {
        self.0.order.get_or_init(|| self.0.sorted())
    }

    /// The transform called `name`.
    pub fn transform(&self, name: &str) -> Option<TransformId> {
        Some(self.0.transforms.find(name)?.id)
    }

    /// The collection called `name`.
    pub fn collection(&self, name: &str) -> Option<CollectionId> {
        Some(self.0.collections.find(name)?.id)
    }

    /// What `transform` is called.
    pub fn transform_name(&self, transform: TransformId) -> Option<&str> {
        Some(&self.0.transform(transform)?.0)
    }

    /// What `collection` is called.
    pub fn collection_name(&self, collection: CollectionId) -> Option<&str> {
        Some(&self.0.collection(collection)?.0)
    }

    /// What `transform` reads, as declared. A source reads nothing.
    pub fn inputs(&self, transform: TransformId) -> &[CollectionId] {
        self.0.transform(transform).map_or(&[], |(_, transform)| &transform.inputs)
    }

    /// What `transform` writes, as declared.
    pub fn outputs(&self, transform: TransformId) -> &[CollectionId] {
        self.0.transform(transform).map_or(&[], |(_, transform)| &transform.outputs)
    }

    /// The transform that writes `collection`.
    pub fn producer(&self, collection: CollectionId) -> Option<TransformId> {
        Some(self.0.collection(collection)?.1.producer)
    }

    /// The transforms that read `collection`, as declared. One that reads it twice is here twice.
    pub fn consumers(&self, collection: CollectionId) -> &[TransformId] {
        self.0.consumers(collection)
    }

    /// As [`transforms`](Self::transforms), but never waits for another thread that is listing them.
    pub(crate) fn order(&self) -> Cow<'_, [TransformId]> {
        self.0.order.get().map_or_else(|| self.0.sorted().into(), Into::into)
    }

    /// The consumers of `to`, if `from` produces it.
    #[inline]
    pub(crate) fn route(&self, from: TransformId, to: CollectionId) -> Option<&[TransformId]> {
        let (_, collection) = self.0.collection(to)?;
        (collection.producer == from).then_some(&collection.consumers)
    }

    #[inline(always)]
    pub(crate) fn pipes(&self) -> PipeLookup<'_> {
        self.0.pipes.lookup()
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.0.version
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn contains(&self, transform: TransformId) -> bool {
        self.0.transform(transform).is_some()
    }

    #[inline]
    pub(crate) fn has_retiring(&self) -> bool {
        self.0.retiring > 0
    }

    pub(crate) fn is_retiring(&self, transform: TransformId) -> bool {
        self.0.is_retiring(transform)
    }

    pub(crate) fn rank(&self, transform: TransformId) -> u64 {
        self.0.transform(transform).map_or(0, |(_, transform)| transform.rank)
    }

    /// One more than the highest index of a transform, and of a collection.
    pub(crate) fn ends(&self) -> [usize; 2] {
        [self.0.transforms.end(), self.0.collections.end()]
    }

    /// The name of one of our own transforms, for a message.
    pub(crate) fn label(&self, transform: TransformId) -> &str {
        self.transform_name(transform).unwrap_or("?")
    }

    pub(crate) fn transform_at(&self, index: usize) -> TransformId {
        self.0.transforms.get(index).expect("the tracker has only the graph's indexes").1.id
    }

    #[cfg(feature = "trace")]
    pub(crate) fn collection_at(&self, index: usize) -> CollectionId {
        self.0.collections.get(index).expect("a commit has only the graph's indexes").1.id
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("transforms", &self.0.transforms.iter().count())
            .field("collections", &self.0.collections.iter().count())
            .finish()
    }
}
