//! A lane, and the propagator's end of it.

use std::mem;

use super::entry::{Entry, Label};
use super::length::Length;
use super::order::Order;
use super::page::{Page, Parcel, Sack};
use super::spares::Returns;
use crate::engine::stack::Node;
use crate::sync::{Arc, AtomicU64, Handoff, Ordering};
use crate::tracker::{BundleId, KeyChange, Note, Op, Slot, TimerChange};

/// What the two ends share.
pub(crate) struct Lane<K> {
    pub(super) length: Length,
    /// How many commits have been applied. It gives room, and orders nothing.
    applied: AtomicU64,
    /// While the lane is inactive, where the propagator left off.
    bookmark: Handoff<Box<Bookmark<K>>>,
}

struct Bookmark<K> {
    page: Arc<Page<K>>,
    offset: usize,
    /// How many cells and commits have been read, in all pages.
    cells: u64,
    commits: u64,
    label: Label,
    next_id: BundleId,
}

impl<K> Lane<K> {
    pub(super) fn starting_at(page: Arc<Page<K>>) -> Self {
        let (label, next_id) = (Label::default(), BundleId(0));
        let bookmark = Bookmark { page, offset: 0, cells: 0, commits: 0, label, next_id };
        Self::with(Some(Box::new(bookmark)))
    }

    /// One that nobody writes or reads.
    pub(super) fn unused() -> Self {
        Self::with(None)
    }

    fn with(bookmark: Option<Box<Bookmark<K>>>) -> Self {
        Self { length: Length::new(), applied: AtomicU64::new(0), bookmark: Handoff::new(bookmark) }
    }

    pub(super) fn applied(&self) -> u64 {
        self.applied.load(Ordering::Relaxed)
    }
}

/// One part of a commit. Its ops come first, then its note, its timers and its key.
pub(crate) enum Step<K> {
    /// With the id of the bundle that it makes, if it makes one.
    Op(Op, BundleId),
    Note(Slot, Note),
    Timer(TimerChange),
    Key(KeyChange<K>),
    #[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "only a recording reads it"))]
    Route {
        collection: u32,
        graph_version: u64,
    },
}

/// Reads a lane for as long as it is active.
pub(super) struct LaneReader<K> {
    lane: Arc<Node<Lane<K>>>,
    at: Box<Bookmark<K>>,
    /// How many cells the last scan found.
    length: u64,
    /// How many commits the committer has been given room for again.
    released: u64,
}

/// Unpacks the parcels of one page, as its entries call for what they hold.
struct Parcels<'a, K> {
    page: &'a Page<K>,
    returns: &'a Returns<K>,
    /// Never empty. A sack is for one commit or batch, so none is left at the end of a run.
    sack: Option<Box<Sack<K>>>,
}

impl<K> Parcels<'_, K> {
    #[inline(always)]
    fn key(&mut self) -> K {
        if self.sack.is_none() {
            match self.page.receive() {
                Parcel::Key(key) => return key,
                parcel => self.open(parcel),
            }
        }
        self.take(|sack| sack.keys.pop_front())
    }

    fn partition(&mut self) -> Arc<str> {
        if self.sack.is_none() {
            self.open(self.page.receive());
        }
        self.take(|sack| sack.partitions.pop_front())
    }

    fn next_page(&self) -> Arc<Page<K>> {
        let Parcel::Page(page) = self.page.receive() else { unreachable!("a page comes last") };
        page
    }

    fn open(&mut self, parcel: Parcel<K>) {
        let Parcel::Sack(sack) = parcel else { unreachable!("the entry calls for a sack") };
        self.sack = Some(sack);
    }

    #[inline(always)]
    fn take<T>(&mut self, pop: impl FnOnce(&mut Sack<K>) -> Option<T>) -> T {
        let taken = self.sack.as_deref_mut().and_then(pop).expect("the entry's sack has it");
        if let Some(empty) = self.sack.take_if(|sack| sack.is_empty()) {
            self.returns.sack(empty);
        }
        taken
    }
}

impl<K> LaneReader<K> {
    pub(super) fn activate(lane: Arc<Node<Lane<K>>>) -> Self {
        let at = lane.bookmark.swap(None).expect("a lane is announced only while it is inactive");
        Self { length: at.cells, released: at.commits, at, lane }
    }

    /// Lets the lane go if all of it has been read, and otherwise returns the reader.
    pub(super) fn deactivate(self) -> Option<Self> {
        let cells = self.at.cells;
        // First, since the committer may announce the lane as soon as it is inactive.
        self.lane.bookmark.swap(Some(self.at));
        if self.lane.length.deactivate(cells) { None } else { Some(Self::activate(self.lane)) }
    }

    /// Looks how much there is, and says whether any of it is unread.
    pub(super) fn scan(&mut self) -> bool {
        self.length = self.lane.length.scan();
        self.at.cells != self.length
    }

    /// Whether a scan would find something unread.
    pub(super) fn has_news(&self) -> bool {
        self.lane.length.is_past(self.at.cells)
    }

    /// The order of the next run, if the last scan found one that is from before `epoch`.
    ///
    /// The run may turn out to be empty, and only lead to the next label. That does no harm, since
    /// a lane's labels never fall.
    pub(super) fn next_run(&self, epoch: u64) -> Option<Order> {
        let label = self.at.label;
        (self.at.cells != self.length && label.epoch < epoch).then_some(label.order)
    }

    /// Reads as far as the next label, or the end of what the last scan found.
    #[inline]
    pub(super) fn read_run(&mut self, returns: &Returns<K>, apply: &mut impl FnMut(Step<K>)) {
        while let Some(next) = self.read_in_page(returns, apply) {
            returns.page(mem::replace(&mut self.at.page, next));
            self.at.offset = 0;
        }
    }

    /// Returns the next page, if the run goes on there.
    #[inline(never)]
    fn read_in_page(
        &mut self,
        returns: &Returns<K>,
        apply: &mut impl FnMut(Step<K>),
    ) -> Option<Arc<Page<K>>> {
        let at = &mut *self.at;
        let page = &*at.page;
        let mut cells = page.read(at.offset, (self.length - at.cells) as usize);
        let shown = cells.len();
        // Copied, so that they stay in registers.
        let (mut commits, mut next_id) = (at.commits, at.next_id);
        let mut next_page = None;
        let mut parcels = Parcels { page, returns, sack: None };
        while let Some(cell) = cells.next() {
            // Without this way round the jump for the commonest entry, a batch takes a tenth longer.
            if let Some(output) = cell.as_pass() {
                apply(Step::Op(Op::Pass(output), next_id));
                commits += 1;
                next_id.0 += 1;
                continue;
            }
            match Entry::read(cell, &mut cells) {
                Entry::Op(op) => {
                    apply(Step::Op(op, next_id));
                    commits += u64::from(op.begins_commit());
                    next_id.0 += u64::from(op.makes_bundle());
                }
                Entry::Note { slot, idle, has_partition } => {
                    let partition = has_partition.then(|| parcels.partition());
                    apply(Step::Note(slot, Note { idle, partition }));
                }
                Entry::Timer(change) => apply(Step::Timer(change)),
                Entry::Key { transform, has_key, hold, done } => {
                    let key = has_key.then(|| parcels.key());
                    apply(Step::Key(KeyChange { transform, key, hold, done }));
                }
                Entry::Route { collection, graph_version } => {
                    apply(Step::Route { collection, graph_version });
                }
                Entry::Ids(first) => next_id = first,
                Entry::Label(label) => {
                    at.label = label;
                    break;
                }
                Entry::NextPage => {
                    next_page = Some(parcels.next_page());
                    break;
                }
            }
        }
        let read = shown - cells.len();
        at.offset += read;
        at.cells += read as u64;
        (at.commits, at.next_id) = (commits, next_id);
        next_page
    }

    /// Gives the committer the room of the commits that have been read, and says how many they are.
    pub(super) fn release_room(&mut self) -> u64 {
        let commits = self.at.commits - mem::replace(&mut self.released, self.at.commits);
        if commits > 0 {
            self.lane.applied.store(self.released, Ordering::Relaxed);
        }
        commits
    }
}
