use super::published::{Header, Published};
use super::snapshot::{Cell, Cut};
use super::stats::Gauges;
use crate::engine::lane::Tally;
use crate::graph::TransformId;
use crate::sync::{Arc, ArcSwap, AtomicBool, AtomicI64, CachePadded, Ordering, fence};
use crate::tracker::{Key, Tracker};

/// The one writer of what is published.
pub(crate) struct Publisher {
    published: Arc<Published>,
    cut: Cut,
}

impl Publisher {
    /// Publishes the tracker's first walk.
    pub(crate) fn new<K: Key>(tracker: &Tracker<K>) -> Self {
        let (graph, now, (progress, cells)) =
            (tracker.graph().clone(), tracker.now(), Default::default());
        let cut = Cut { graph, now, done: tracker.is_done(), progress, cells };
        let published = Arc::new(Published {
            header: CachePadded::new(AtomicI64::new(Header::settled(now).0)),
            cut: ArcSwap::new(Arc::new(cut.clone())),
            totals: CachePadded::default(),
        });
        let mut publisher = Self { published: published.clone(), cut };
        publisher.add_cells(tracker);
        published.cut.store(Arc::new(publisher.cut.clone()));
        publisher.count(tracker, Tally::default(), false);
        publisher
    }

    pub(crate) fn published(&self) -> &Arc<Published> {
        &self.published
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

    /// Publishes the tracker's last walk, which follows the commits that were `applied`.
    pub(crate) fn publish<K: Key>(&mut self, tracker: &Tracker<K>, applied: Tally) {
        let is_new_graph = !tracker.graph().is(&self.cut.graph);
        if tracker.changed().is_empty() && tracker.now() == self.cut.now && !is_new_graph {
            return self.count(tracker, applied, false);
        }
        if is_new_graph {
            self.add_cells(tracker);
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
        self.count(tracker, applied, true);
    }

    /// Takes transforms out of the cut. Their readers keep their cells.
    pub(crate) fn remove<K: Key>(&mut self, tracker: &Tracker<K>, removed: &[TransformId]) {
        removed.iter().for_each(|id| *self.cut.cells.get_mut(id.index()) = None);
        self.cut.graph = tracker.graph().clone();
        self.published.cut.store(Arc::new(self.cut.clone()));
    }

    fn count<K: Key>(&self, tracker: &Tracker<K>, applied: Tally, published: bool) {
        for index in tracker.visited().iter().map(|&index| index as usize) {
            self.cell(index).gauges.update(tracker.counts(index));
        }
        self.published.totals.add(applied, published);
    }

    /// No commit is waiting any more.
    pub(crate) fn caught_up(&self) {
        self.published.totals.add(Tally::default(), false);
    }

    pub(in crate::engine) fn gauges(&self, id: TransformId) -> &Gauges {
        &self.cell(id.index()).gauges
    }
}
