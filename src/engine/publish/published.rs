use super::snapshot::{Cut, Snapshot};
use super::stats::{Gauges, Stats, Totals, TransformStats};
use crate::graph::{Graph, TransformId};
use crate::sync::{ArcSwap, AtomicI64, CachePadded};
use crate::time::Timestamp;
use crate::tracker::Watermarks;

/// All that the propagator has published, for any thread to read.
pub(crate) struct Published {
    /// A [`Header`].
    pub(super) header: CachePadded<AtomicI64>,
    pub(super) cut: ArcSwap<Cut>,
    pub(super) totals: CachePadded<Totals>,
}

/// The clock reading of the last whole publication, or a flag that another is under way.
#[derive(Clone, Copy)]
pub(super) struct Header(pub(super) i64);

impl Header {
    /// No timestamp is this low.
    pub(super) const PUBLISHING: Self = Self(i64::MIN);

    pub(super) fn settled(now: Timestamp) -> Self {
        Self(now.as_millis())
    }

    #[inline]
    pub(super) fn settled_at(self) -> Option<Timestamp> {
        Timestamp::try_from(self.0).ok()
    }
}

impl Published {
    pub(crate) fn watermarks(&self, id: TransformId) -> Option<Watermarks> {
        self.cut.load().watermarks(id)
    }

    pub(crate) fn graph(&self) -> Graph {
        self.cut.load().graph.clone()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot(self.cut.load_full())
    }

    pub(crate) fn is_done(&self) -> bool {
        self.cut.load().done
    }

    pub(crate) fn stats(&self) -> Stats {
        self.totals.read()
    }

    /// Its lag is as of `now`.
    pub(crate) fn transform_stats(
        &self,
        id: TransformId,
        now: Timestamp,
    ) -> Option<TransformStats> {
        let cut = self.cut.load();
        Some(cut.cell(id)?.gauges.read(cut.watermarks(id)?.output(), now))
    }

    pub(in crate::engine) fn with_gauges(
        &self,
        id: TransformId,
        change: impl FnOnce(&Gauges),
    ) -> Option<()> {
        self.cut.load().cell(id).map(|cell| change(&cell.gauges))
    }
}
