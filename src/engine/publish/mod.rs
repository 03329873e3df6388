//! What readers see, and how the propagator publishes it.
//!
//! There are two views of each walk: a cell for every transform, and one cut of the whole graph.
//! They cannot be stored at once, so a reader who mixed them could see time go back. A header word
//! prevents that. The propagator, the only writer, does this:
//!
//! 1. raises the header's flag;
//! 2. stores the cut;
//! 3. stores the cells that changed, of the transforms that have had a `Reader`;
//! 4. lowers the flag, by storing the walk's clock reading in its place.
//!
//! A `Reader` loads the header first. If the flag is up it reads the cut, and otherwise its cell. Say
//! it has seen anything of walk N, in either view. That was stored after step 1, so its next header
//! is from step 1 or later. With the flag up, it reads a cut that is at least N's: it has seen that
//! cut, or a cell stored after it. With the flag down, every cell is at least N's. So walk N is seen
//! whole from the moment any of it is seen, and nobody ever retries.
//!
//! The clock reading is loaded before the cell and stored after it, so it is never newer than the
//! cell. A newer one could carry synchronized time past a limit that has since fallen.
//!
//! A store to an `ArcSwap` looks at every thread, so a cell stays empty until it is *watched*. A new
//! `Reader` marks it, fences, and copies the cut. The propagator fences between steps 2 and 3. So
//! each change is in that copy or is stored in the cell, and an empty cell means that the copy holds.

mod reader;
mod snapshot;

pub use self::reader::Reader;
use self::snapshot::Cut;
pub use self::snapshot::Snapshot;
use super::inspect::stats::Gauges;
use crate::graph::{Graph, TransformId};
use crate::sync::{
    Arc, ArcSwap, AtomicBool, AtomicI64, AtomicU64, CachePadded, Counter, Ordering, fence,
};
use crate::time::Timestamp;
use crate::tracker::{Key, Progress, Tracker, Watermarks};

pub(crate) struct Published {
    header: CachePadded<AtomicI64>,
    cut: ArcSwap<Cut>,
    /// The version of the cut's graph, stored before it. Committers read it, and it seldom changes.
    graph_version: CachePadded<AtomicU64>,
    /// How many commits have been published, and in how many publications.
    pub(crate) totals: CachePadded<[Counter; 2]>,
    /// The latest processing time that a reader has been told. It orders nothing else.
    told: CachePadded<AtomicI64>,
}

/// What one transform has of its own.
struct Cell {
    id: TransformId,
    progress: Arc<ArcSwap<Option<Progress>>>,
    watched: AtomicBool,
    gauges: Gauges,
}

/// The clock reading of the last whole publication, or a flag that another is under way.
#[derive(Clone, Copy)]
struct Header(i64);

impl Header {
    /// No timestamp is this low.
    const PUBLISHING: Self = Self(i64::MIN);

    fn settled(now: Timestamp) -> Self {
        Self(now.as_millis())
    }

    #[inline]
    fn settled_at(self) -> Option<Timestamp> {
        Timestamp::try_from(self.0).ok()
    }
}

impl Published {
    pub(crate) fn watermarks(&self, id: TransformId) -> Option<Watermarks> {
        self.cut.load().watermarks(id)
    }

    pub(crate) fn with_gauges<T>(
        &self,
        id: TransformId,
        read: impl FnOnce(&Gauges) -> T,
    ) -> Option<T> {
        self.cut.load().cell(id).map(|cell| read(&cell.gauges))
    }

    pub(crate) fn graph(&self) -> Graph {
        self.cut.load().graph.clone()
    }

    /// The graph, if it is a later version than `known`.
    #[inline]
    pub(crate) fn graph_after(&self, known: &Graph) -> Option<Graph> {
        let is_announced = self.graph_version.load(Ordering::Acquire) > known.version();
        is_announced.then(|| self.graph()).filter(|graph| graph.version() > known.version())
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot(self.cut.load_full())
    }

    /// The clock may step back from a `reading` that no walk has seen, so readers keep the highest.
    pub(crate) fn processing_time(&self, reading: Timestamp) -> Timestamp {
        let now = self.cut.load().now.max(reading).as_millis();
        let told = self.told.load(Ordering::Relaxed);
        if now > told {
            self.told.fetch_max(now, Ordering::Relaxed);
        }
        Timestamp::from_millis(now.max(told))
    }

    pub(crate) fn is_done(&self) -> bool {
        self.cut.load().done
    }
}

/// The one writer of what is published.
pub(crate) struct Publisher {
    published: Arc<Published>,
    cut: Cut,
}

impl Publisher {
    /// Publishes the tracker's first walk.
    pub(crate) fn new<K: Key>(tracker: &Tracker<K>) -> (Self, Arc<Published>) {
        let (graph, now, (progress, cells)) =
            (tracker.graph().clone(), tracker.now(), Default::default());
        let cut = Cut { graph, now, done: tracker.is_done(), progress, cells };
        let published = Arc::new(Published {
            header: CachePadded::new(AtomicI64::new(Header::settled(now).0)),
            cut: ArcSwap::new(Arc::new(cut.clone())),
            graph_version: CachePadded::new(AtomicU64::new(cut.graph.version())),
            totals: CachePadded::default(),
            told: CachePadded::new(AtomicI64::new(now.as_millis())),
        });
        let mut publisher = Self { published: published.clone(), cut };
        publisher.add_cells(tracker);
        published.cut.store(Arc::new(publisher.cut.clone()));
        publisher.count(tracker, 0, false);
        (publisher, published)
    }

    /// Gives a cell to each transform that the last walk was the first to visit.
    fn add_cells<K: Key>(&mut self, tracker: &Tracker<K>) {
        self.cut.graph = tracker.graph().clone();
        for index in tracker.visited().iter().map(|&index| index as usize) {
            if self.cut.cells.get(index).is_none_or(Option::is_none) {
                let cell = Cell {
                    id: self.cut.graph.transform_at(index),
                    progress: Arc::new(ArcSwap::new(Arc::new(None))),
                    watched: AtomicBool::new(false),
                    gauges: Gauges::default(),
                };
                *self.cut.cells.get_mut(index) = Some(Arc::new(cell));
                *self.cut.progress.get_mut(index) = *tracker.progress(index);
            }
        }
    }

    fn cell(&self, index: usize) -> &Cell {
        self.cut.cells.get(index).and_then(Option::as_deref).expect("each transform has a cell")
    }

    /// Publishes the tracker's last walk, which follows so many `commits`.
    pub(crate) fn publish<K: Key>(&mut self, tracker: &Tracker<K>, commits: usize) {
        let is_new_graph = !tracker.graph().is(&self.cut.graph);
        if tracker.changed().is_empty() && tracker.now() == self.cut.now && !is_new_graph {
            return self.count(tracker, commits, false);
        }
        if is_new_graph {
            self.add_cells(tracker);
            // Before the cut, so that whoever has an id from the new graph finds its version.
            self.published.graph_version.store(self.cut.graph.version(), Ordering::Release);
        }
        (self.cut.now, self.cut.done) = (tracker.now(), tracker.is_done());
        self.cut.progress.set_all(tracker.changed(), |index| *tracker.progress(index));
        let published = &*self.published;

        // The order of these four steps is the protocol. Each store to an `ArcSwap` releases what
        // came before it, the flag included.
        published.header.store(Header::PUBLISHING.0, Ordering::Release);
        published.cut.store(Arc::new(self.cut.clone()));
        // Pairs with the fence in `Reader::new`. Without it, a new reader can miss this walk for good.
        fence(Ordering::SeqCst);
        for &index in tracker.changed() {
            let cell = self.cell(index as usize);
            if cell.watched.load(Ordering::Relaxed) {
                cell.progress.store(Arc::new(Some(*tracker.progress(index as usize))));
            }
        }
        published.header.store(Header::settled(tracker.now()).0, Ordering::Release);
        self.count(tracker, commits, true);
    }

    /// Takes transforms out of the cut. Their readers keep their cells.
    pub(crate) fn remove<K: Key>(&mut self, tracker: &Tracker<K>, removed: &[TransformId]) {
        removed.iter().for_each(|id| *self.cut.cells.get_mut(id.index()) = None);
        self.cut.graph = tracker.graph().clone();
        self.published.cut.store(Arc::new(self.cut.clone()));
    }

    fn count<K: Key>(&self, tracker: &Tracker<K>, commits: usize, published: bool) {
        for index in tracker.visited().iter().map(|&index| index as usize) {
            self.cell(index).gauges.update(tracker.counts(index));
        }
        for (total, more) in self.published.totals.iter().zip([commits as u64, published.into()]) {
            total.set(total.get() + more);
        }
    }

    pub(crate) fn gauges(&self, id: TransformId) -> &Gauges {
        &self.cell(id.index()).gauges
    }
}
