//! All the semantics, on one thread: no atomics, no clock and no I/O.
//!
//! The caller [applies](Tracker::apply) commits, which only mark transforms dirty, and then
//! [walks](Tracker::walk), which brings every watermark up to date. The equations are in `walk`.

mod bundles;
mod changes;
mod dirty;
mod ending;
mod explain;
mod firing;
mod holds;
mod item;
mod key_table;
mod min_tree;
mod pending;
mod progress;
#[cfg(feature = "serde")]
mod restore;
mod timers;
mod walk;

use std::collections::VecDeque;
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Range;

pub use changes::BundleId;
pub(crate) use changes::{Changes, KeyChange, Op, Row, Slot, TimerChange};
pub use ending::Shutdown;
pub(crate) use item::{Item, PendingBundle, TimerState};
pub(crate) use pending::Note;
pub(crate) use progress::Progress;
pub use progress::Watermarks;
pub(crate) use timers::{Fired, TimerGroup};

use self::bundles::Directory;
use self::dirty::DirtySet;
use self::firing::Agenda;
use self::holds::Holds;
use self::pending::Pending;
use self::timers::Timers;
use crate::graph::{Graph, TransformId};
use crate::time::Timestamp;

/// What holds and timers are filed under: a user id, say. Every suitable type has this trait.
///
/// An engine with no keyed work can use `()`.
pub trait Key: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<K: Clone + Eq + Hash + Debug + Send + Sync + 'static> Key for K {}

/// Whether a table should give memory back. The wide margin pays for the copying.
#[inline]
fn is_sparse(live: usize, capacity: usize) -> bool {
    capacity > 1024 && live < capacity / 8
}

/// The pending work and the watermarks of a whole graph.
#[derive(Debug)]
pub(crate) struct Tracker<K> {
    graph: Graph,
    /// By the transform's index.
    nodes: Vec<Node<K>>,
    /// Each node's distinct producers and consumers, end to end.
    neighbours: Vec<u32>,
    directory: Directory,
    dirty: DirtySet,
    /// The latest clock reading, and the one that the last walk used.
    clock: Timestamp,
    walked_at: Timestamp,
    /// The transforms that the last walk visited, and those whose progress it changed.
    visited: Vec<u32>,
    changed: Vec<u32>,
    unfinished: usize,
    agenda: Agenda,
    /// Open deliveries that nobody holds a token for, to be handed out again.
    redeliveries: VecDeque<(u32, Option<K>)>,
    shutdown: Shutdown,
    abandoned: Vec<(TransformId, Item<K>)>,
}

#[derive(Debug)]
struct Node<K> {
    progress: Progress,
    /// What no consumer may pass: the output watermark or, while idle, the work on the idle path.
    barrier: Timestamp,
    pending: Pending,
    keyed: Option<Box<Keyed<K>>>,
    producers: Range<u32>,
    consumers: Range<u32>,
    rank: u32,
    dirty: bool,
    late_bundles: u64,
}

#[derive(Debug)]
struct Keyed<K> {
    holds: Holds<K>,
    timers: Timers<K>,
    /// Whether a shutdown has reached this transform, and whether it has cancelled the timers.
    ending: bool,
    cancelled: bool,
}

impl<K> Default for Keyed<K> {
    fn default() -> Self {
        Self { holds: Holds::default(), timers: Timers::default(), ending: false, cancelled: false }
    }
}

/// How much is live at one transform, and how many bundles have ever reached it late.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) bundles: usize,
    pub(crate) holds: usize,
    pub(crate) timers: usize,
    pub(crate) late_bundles: u64,
}

impl<K: Key> Tracker<K> {
    /// A tracker with nothing pending. Add the initial bundles before the first walk.
    pub(crate) fn new(graph: Graph) -> Self {
        let count = graph.transforms().len();
        let mut neighbours = Vec::new();
        let mut list = |transforms: &mut dyn Iterator<Item = TransformId>| {
            let mut distinct: Vec<_> = transforms.map(|id| id.index() as u32).collect();
            distinct.sort_unstable();
            distinct.dedup();
            let start = neighbours.len() as u32;
            neighbours.extend(distinct);
            start..neighbours.len() as u32
        };
        let node = |id| Node {
            progress: Progress::START,
            barrier: Timestamp::MIN,
            pending: Pending::default(),
            keyed: None,
            producers: list(&mut graph.inputs(id).iter().filter_map(|&c| graph.producer(c))),
            consumers: list(
                &mut graph.outputs(id).iter().flat_map(|&c| graph.consumers(c)).copied(),
            ),
            rank: 0,
            dirty: false,
            late_bundles: 0,
        };
        let mut nodes: Vec<_> =
            (0..count).map(|index| graph.transform_at(index)).map(node).collect();
        for (id, rank) in graph.transforms().iter().zip(0..) {
            nodes[id.index()].rank = rank;
        }
        let mut tracker = Self {
            graph,
            nodes,
            neighbours,
            directory: Directory::default(),
            dirty: DirtySet::new(count),
            clock: Timestamp::MIN,
            walked_at: Timestamp::MIN,
            visited: Vec::new(),
            changed: Vec::new(),
            unfinished: count,
            agenda: Agenda::default(),
            redeliveries: VecDeque::new(),
            shutdown: Shutdown::Wait,
            abandoned: Vec::new(),
        };
        (0..count).for_each(|index| _ = tracker.touch(index));
        tracker
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Takes a clock reading, for the ages of new work and for the next walk. Time never goes back.
    #[inline]
    pub(crate) fn set_clock(&mut self, now: Timestamp) {
        self.clock = self.clock.max(now);
    }

    /// The latest clock reading, which the next walk will use.
    #[cfg(feature = "trace")]
    pub(crate) fn clock(&self) -> Timestamp {
        self.clock
    }

    /// Processing time as of the last walk.
    pub(crate) fn now(&self) -> Timestamp {
        self.walked_at
    }

    /// A node that is about to change, marked for the next walk.
    #[inline]
    fn touch(&mut self, index: usize) -> &mut Node<K> {
        let node = &mut self.nodes[index];
        if !node.dirty {
            node.dirty = true;
            self.dirty.insert(node.rank as usize);
        }
        node
    }

    /// Applies commits, leaves `changes` empty, and returns how many there were. The bundles that
    /// they make count from `first_id`.
    pub(crate) fn apply(&mut self, changes: &mut Changes<K>, first_id: BundleId) -> usize {
        changes.warm();
        let commits = self.apply_ops(&changes.ops, first_id);
        for (op, note) in changes.notes.drain(..) {
            if let Op::Continue { transform, slot, .. } = changes.ops[op as usize] {
                self.nodes[transform as usize].pending.note(slot, note);
            }
        }
        if changes.keys.len() > 1 {
            self.warm_keys(changes);
        }
        for change in changes.keys.drain(..) {
            self.apply_key(changes.ops[change.op as usize].transform(), change);
        }
        changes.ops.clear();
        commits
    }

    /// Looks up every key of a batch before any is changed. In a big table each lookup misses the
    /// cache, and this way the misses overlap.
    fn warm_keys(&self, changes: &Changes<K>) {
        let mut read = 0;
        for change in &changes.keys {
            if let Some(keyed) = &self.nodes[changes.ops[change.op as usize].transform()].keyed {
                if change.hold.is_some() {
                    read ^= keyed.holds.warm(&change.key);
                }
                if !change.done && !change.timers.is_empty() {
                    read ^= keyed.timers.warm(&change.key);
                }
            }
        }
        std::hint::black_box(read);
    }

    #[inline]
    fn apply_key(&mut self, transform: usize, mut change: KeyChange<K>) {
        let now = self.clock;
        if self.touch(transform).keyed.as_ref().is_some_and(|keyed| keyed.ending) {
            self.refuse_clock_timers(transform, &mut change);
        }
        // `get_or_insert_default` is not inlined here, and this runs for every keyed commit.
        let keyed = match &mut self.nodes[transform].keyed {
            Some(keyed) => keyed,
            none => none.insert(Box::default()),
        };
        let has_timers = change.done || !change.timers.is_empty();
        if let Some(at) = change.hold {
            let key = if has_timers { change.key.clone() } else { change.key.take() };
            keyed.holds.set(key, at, now);
        }
        if has_timers {
            keyed.timers.change(change.key, &change.timers, change.done.then_some(change.row), now);
        }
    }

    /// A transform's progress as of the last walk.
    #[inline]
    pub(crate) fn progress(&self, transform: usize) -> &Progress {
        &self.nodes[transform].progress
    }

    pub(crate) fn watermarks(&self, transform: TransformId) -> Watermarks {
        self.progress(transform.index()).at(self.walked_at)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    #[inline]
    pub(crate) fn counts(&self, transform: usize) -> Counts {
        let node = &self.nodes[transform];
        let (holds, timers) =
            node.keyed.as_ref().map_or((0, 0), |k| (k.holds.len(), k.timers.len()));
        Counts { bundles: node.pending.len(), holds, timers, late_bundles: node.late_bundles }
    }

    /// Everything that is pending, held or live at `transform`. Call it after a walk.
    pub(crate) fn items(&self, transform: TransformId) -> impl Iterator<Item = Item<K>> {
        let node = &self.nodes[transform.index()];
        let keyed = node.keyed.iter().flat_map(|k| k.holds.items().chain(k.timers.items()));
        node.pending.iter().map(Item::Bundle).chain(keyed)
    }
}
