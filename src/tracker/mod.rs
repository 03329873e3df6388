//! All the semantics, on one thread: no atomics, no clock and no I/O.
//!
//! The caller [applies](Tracker::apply) commits, which only mark transforms dirty, and then
//! [walks](Tracker::walk), which brings every watermark up to date. The equations are in `walk`.

mod bundles;
mod cancelling;
mod changes;
mod ending;
mod explain;
mod firing;
mod holds;
mod item;
mod key_changes;
mod key_table;
mod pending;
mod progress;
#[cfg(feature = "serde")]
mod restore;
mod time_queue;
mod timer_table;
mod timers;
mod topology;
mod upstream;
mod walk;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Debug;
use std::hash::Hash;

pub use changes::BundleId;
pub(crate) use changes::{DeliveryId, KeyChange, Op, Output, Slot, TimerChange};
pub use ending::Shutdown;
pub(crate) use firing::Router;
pub(crate) use item::{Item, Note, PendingBundle, TimerState};
pub(crate) use pending::IdleRule;
pub(crate) use progress::Progress;
pub use progress::Watermarks;
pub(crate) use timer_table::TimerGroup;
pub(crate) use timers::Fired;

use self::bundles::Directory;
use self::firing::Agenda;
use self::holds::Holds;
use self::key_changes::KeyChanges;
use self::pending::Pending;
use self::timers::Timers;
use self::upstream::{Upstream, UpstreamTree};
use crate::graph::{Graph, TransformId};
use crate::time::Timestamp;

/// What holds and timers are filed under: a user id, say. Every suitable type has this trait.
///
/// An engine with no keyed work can use `()`.
pub trait Key: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<K: Clone + Eq + Hash + Debug + Send + Sync + 'static> Key for K {}

/// Whether a table should give memory back. The wide margin pays for the copying.
pub(crate) fn is_sparse(live: usize, capacity: usize) -> bool {
    capacity > 1024 && live < capacity / 8
}

/// The pending work and the watermarks of a whole graph.
pub(crate) struct Tracker<K> {
    graph: Graph,
    /// By the transform's index.
    nodes: Vec<Node<K>>,
    directory: Directory,
    /// The transforms that the next walk must visit: a rank above an index, in one number so that
    /// they compare without a branch.
    dirty: BinaryHeap<Reverse<u128>>,
    /// The latest clock reading, and the one that the last walk used.
    clock: Timestamp,
    walked_at: Timestamp,
    /// The latest reading of a clock that does not step, by which work ages.
    steady: Timestamp,
    /// The transforms that the last walk visited, and those whose progress it changed.
    visited: Vec<u32>,
    changed: Vec<u32>,
    unfinished: usize,
    /// The transform whose commit is being applied.
    committing: usize,
    key_changes: KeyChanges<K>,
    /// By shard of the timers.
    agendas: Vec<Agenda>,
    router: Option<Router<K>>,
    /// Those that are retiring and done.
    retired: Vec<TransformId>,
    notices: Vec<(TransformId, Notice)>,
    pub(crate) idle_rule: IdleRule,
    shutdown: Shutdown,
    abandoned: Vec<(TransformId, Item<K>)>,
}

struct Node<K> {
    progress: Progress,
    /// What it allows its consumers.
    allows: Upstream,
    pending: Pending,
    keyed: Option<Box<Keyed<K>>>,
    /// Its distinct producers, and what each allows.
    producers: Box<[u32]>,
    upstream: UpstreamTree,
    /// Its distinct consumers, each with this node's place among that one's producers.
    consumers: Vec<(u32, u32)>,
    /// Higher than that of each producer.
    rank: u64,
    /// Whether it is retiring, and can get no more bundles from transforms that stay.
    disconnected: bool,
    /// Whether it is disconnected, and its work has been given up too.
    cancelled: bool,
    dirty: bool,
    late_bundles: u64,
    late_commits: u64,
}

struct Keyed<K> {
    holds: Holds<K>,
    timers: Timers<K>,
    /// Whether a shutdown has reached this transform, and whether it has cancelled the timers.
    ending: bool,
    cancelled: bool,
}

impl<K> Default for Node<K> {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            allows: Upstream::NOTHING,
            pending: Pending::default(),
            keyed: None,
            producers: Box::default(),
            upstream: UpstreamTree::default(),
            consumers: Vec::new(),
            rank: 0,
            disconnected: false,
            cancelled: false,
            dirty: false,
            late_bundles: 0,
            late_commits: 0,
        }
    }
}

/// Something that a walk found at a transform, and that its user should be warned of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    /// It was done, and has been given work.
    LateCommit,
    /// It is retiring, and had nothing left but so many holds.
    HoldsReleased(usize),
}

/// How much is live at one transform, and how much has ever reached it late.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) bundles: usize,
    pub(crate) holds: usize,
    pub(crate) timers: usize,
    pub(crate) late_bundles: u64,
    pub(crate) late_commits: u64,
}

impl<K: Key> Tracker<K> {
    /// A tracker with nothing pending. Add the initial bundles before the first walk.
    pub(crate) fn new(graph: Graph) -> Self {
        // What was retiring in the engine that this graph is from has no part in a new one.
        let retiring =
            Vec::from_iter(graph.transforms().iter().copied().filter(|&id| graph.is_retiring(id)));
        let graph = if retiring.is_empty() { graph } else { graph.without(&retiring) };
        let mut tracker = Self {
            graph: graph.clone(),
            nodes: Vec::new(),
            directory: Directory::default(),
            dirty: BinaryHeap::new(),
            clock: Timestamp::MIN,
            walked_at: Timestamp::MIN,
            steady: Timestamp::MIN,
            visited: Vec::new(),
            changed: Vec::new(),
            unfinished: 0,
            committing: 0,
            key_changes: KeyChanges::default(),
            agendas: vec![Agenda::default()],
            router: None,
            retired: Vec::new(),
            notices: Vec::new(),
            idle_rule: IdleRule::PassedOver,
            shutdown: Shutdown::Wait,
            abandoned: Vec::new(),
        };
        tracker.extend(graph.clone(), graph.transforms().iter().copied());
        tracker
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Takes clock readings: for the next walk, and for the ages of new work. Neither goes back.
    pub(crate) fn set_clock(&mut self, now: Timestamp, steady: Timestamp) {
        (self.clock, self.steady) = (self.clock.max(now), self.steady.max(steady));
    }

    pub(crate) fn steady(&self) -> Timestamp {
        self.steady
    }

    /// The latest clock reading, which the next walk will use.
    pub(crate) fn clock(&self) -> Timestamp {
        self.clock
    }

    /// Processing time as of the last walk.
    pub(crate) fn now(&self) -> Timestamp {
        self.walked_at
    }

    fn touch_all(&mut self) {
        self.graph.clone().transforms().iter().for_each(|id| _ = self.touch(id.index()));
    }

    /// A node that is about to change, marked for the next walk.
    fn touch(&mut self, index: usize) -> &mut Node<K> {
        let node = &mut self.nodes[index];
        if !node.dirty {
            node.dirty = true;
            self.dirty.push(Reverse(u128::from(node.rank) << 64 | index as u128));
        }
        node
    }

    #[inline]
    fn keyed(&mut self, index: usize) -> &mut Keyed<K> {
        // `get_or_insert_with` is not inlined here, and this runs for every keyed commit.
        match &mut self.nodes[index].keyed {
            Some(keyed) => keyed,
            none => none.insert(Self::new_keyed(self.graph.transform_at(index), &self.router)),
        }
    }

    #[cold]
    fn new_keyed(at: TransformId, router: &Option<Router<K>>) -> Box<Keyed<K>> {
        let (holds, mut timers) = (Holds::default(), Timers::default());
        router.as_ref().inspect(|router| timers.route(at, router));
        Box::new(Keyed { holds, timers, ending: false, cancelled: false })
    }

    /// A transform's progress as of the last walk.
    pub(crate) fn progress(&self, transform: usize) -> &Progress {
        &self.nodes[transform].progress
    }

    pub(crate) fn take_notices(&mut self) -> Vec<(TransformId, Notice)> {
        std::mem::take(&mut self.notices)
    }

    pub(crate) fn watermarks(&self, transform: TransformId) -> Watermarks {
        self.progress(transform.index()).at(self.walked_at)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    pub(crate) fn counts(&self, transform: usize) -> Counts {
        let node = &self.nodes[transform];
        let (holds, timers) =
            node.keyed.as_ref().map_or((0, 0), |k| (k.holds.len(), k.timers.len()));
        let Node { late_bundles, late_commits, .. } = *node;
        Counts { bundles: node.pending.len(), holds, timers, late_bundles, late_commits }
    }

    /// Everything that is pending, held or live at `transform`. Call it after a walk.
    pub(crate) fn items(&self, transform: TransformId) -> impl Iterator<Item = Item<K>> {
        let node = &self.nodes[transform.index()];
        let keyed = node.keyed.iter().flat_map(|k| k.holds.items().chain(k.timers.items()));
        node.pending.iter().map(Item::Bundle).chain(keyed)
    }
}
