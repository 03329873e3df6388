//! A lane, and the propagator's end of it.

use std::mem;

use super::entry::{Entry, Label};
use super::length::Length;
use super::order::Order;
use super::page::{Page, PageRecycler};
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
    pub(super) fn next_run(&self, epoch: u64) -> Option<Order> {
        let label = self.at.label;
        (self.at.cells != self.length && label.epoch < epoch).then_some(label.order)
    }

    /// Reads as far as the next label, or the end of what the last scan found.
    #[inline]
    pub(super) fn read_run(&mut self, pages: &PageRecycler<K>, apply: &mut impl FnMut(Step<K>)) {
        while let Some(next) = self.read_in_page(apply) {
            pages.recycle(mem::replace(&mut self.at.page, next));
            self.at.offset = 0;
        }
    }

    /// Returns the next page, if the run goes on there.
    #[inline(never)]
    fn read_in_page(&mut self, apply: &mut impl FnMut(Step<K>)) -> Option<Arc<Page<K>>> {
        let at = &mut *self.at;
        let page = &*at.page;
        let end = at.offset + (self.length - at.cells) as usize;
        // Copied, so that they stay in registers.
        let (mut offset, mut commits, mut next_id) = (at.offset, at.commits, at.next_id);
        let mut next_page = None;
        while offset < end {
            let next_cell = || {
                offset += 1;
                page.read(offset - 1)
            };
            match Entry::read(next_cell) {
                Entry::Op(op) => {
                    apply(Step::Op(op, next_id));
                    commits += u64::from(op.begins_commit());
                    next_id.0 += u64::from(op.makes_bundle());
                }
                Entry::Note { slot, idle, has_partition } => {
                    let partition = has_partition.then(|| page.receive().into_partition());
                    apply(Step::Note(slot, Note { idle, partition }));
                }
                Entry::Timer(change) => apply(Step::Timer(change)),
                Entry::Key { transform, has_key, hold, done } => {
                    let key = has_key.then(|| page.receive().into_key());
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
                    next_page = Some(page.receive().into_page());
                    break;
                }
            }
        }
        at.cells += (offset - at.offset) as u64;
        (at.offset, at.commits, at.next_id) = (offset, commits, next_id);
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
