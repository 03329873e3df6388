//! A lane's memory: atomic words for all that is plain data, and a crossbeam channel for the rest.
//!
//! Each end of a crossbeam channel claims a slot and then uses it, and the other end spins if it
//! meets that slot in between. Neither does here. The reader receives only the parcels that the
//! lane's length has shown, and a page is written again only once all of it has been read.

use super::entry::Cell;
use crate::sync::{Arc, AtomicU64, Ordering, Receiver, Sender, Stealer, Worker, bounded, steal};

/// How many cells a page has, unless one batch needs more. A committer has the least until it gets
/// ahead of the propagator, so one that is seldom used stays small.
const SIZES: [usize; 4] =
    if cfg!(waterline_loom) { [6, 12, 24, 48] } else { [16, 1024, 8192, 65_536] };

/// How many cells the spare pages of each size may have. Loom cannot see that passing a page on
/// orders its uses.
const SPARE_CELLS: usize = if cfg!(waterline_loom) { 0 } else { 131_072 };
const MOST_SPARES: usize = 256;

/// What cannot be written as words.
pub(crate) enum Parcel<K> {
    Key(K),
    Partition(Arc<str>),
    /// The last parcel of the page before it.
    Page(Arc<Page<K>>),
}

/// Parcels are received in the order of the entries that call for them.
impl<K> Parcel<K> {
    #[inline]
    pub(super) fn into_key(self) -> K {
        let Self::Key(key) = self else { unreachable!("the entry is for a key") };
        key
    }

    pub(super) fn into_partition(self) -> Arc<str> {
        let Self::Partition(name) = self else { unreachable!("the entry is for a partition") };
        name
    }

    pub(super) fn into_page(self) -> Arc<Page<K>> {
        let Self::Page(page) = self else { unreachable!("the entry is for a page") };
        page
    }
}

pub(crate) struct Page<K> {
    cells: Box<[[AtomicU64; 2]]>,
    sender: Sender<Parcel<K>>,
    receiver: Receiver<Parcel<K>>,
}

/// An amount of a page.
#[derive(Clone, Copy)]
pub(super) struct Space {
    pub(super) cells: usize,
    pub(super) parcels: usize,
}

impl Space {
    /// A commit for a key takes two cells at least.
    fn of_page(cells: usize) -> Self {
        Self { cells, parcels: cells / 2 }
    }

    /// Whether there is room for `needed`, and then for going on to another page.
    #[inline]
    pub(super) fn has_room_for(self, needed: Self) -> bool {
        needed.cells < self.cells && needed.parcels < self.parcels
    }
}

impl<K> Page<K> {
    fn new(cells: usize) -> Arc<Self> {
        let (sender, receiver) = bounded(Space::of_page(cells).parcels);
        let cells = (0..cells).map(|_| [AtomicU64::new(0), AtomicU64::new(0)]).collect();
        Arc::new(Self { cells, sender, receiver })
    }

    pub(super) fn space(&self) -> Space {
        Space::of_page(self.cells.len())
    }

    /// The lane's length orders these stores before the loads of [`read`](Self::read).
    #[inline]
    pub(super) fn write(&self, offset: usize, cells: &[Cell]) {
        for ([head, tail], cell) in self.cells[offset..].iter().zip(cells) {
            head.store(cell.head, Ordering::Relaxed);
            tail.store(cell.tail, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(super) fn read(&self, offset: usize) -> Cell {
        let [head, tail] = &self.cells[offset];
        Cell { head: head.load(Ordering::Relaxed), tail: tail.load(Ordering::Relaxed) }
    }

    #[inline]
    pub(super) fn send(&self, parcel: Parcel<K>) {
        assert!(self.sender.try_send(parcel).is_ok(), "the writer counted an empty slot");
    }

    #[inline]
    pub(super) fn receive(&self) -> Parcel<K> {
        self.receiver.try_recv().expect("an entry is shown after its parcel is sent")
    }
}

/// A page that was never read holds the next. They go one at a time, since a long chain would
/// overflow the call stack.
#[cfg(not(waterline_loom))]
impl<K> Drop for Page<K> {
    fn drop(&mut self) {
        let after = |page: &Self| match page.receiver.try_iter().last() {
            Some(Parcel::Page(next)) => Arc::into_inner(next),
            _ => None,
        };
        let mut next = after(self);
        while let Some(page) = next {
            next = after(&page);
        }
    }
}

/// Pages that have been read, by size, for any committer to write again.
pub(super) struct Spares<K>([Stealer<Arc<Page<K>>>; SIZES.len()]);

/// The propagator's end of [`Spares`].
pub(super) struct PageRecycler<K>([Worker<Arc<Page<K>>>; SIZES.len()]);

impl<K> Spares<K> {
    pub(super) fn new() -> (Self, PageRecycler<K>) {
        let workers = SIZES.map(|_| Worker::new_fifo());
        (Self(workers.each_ref().map(Worker::stealer)), PageRecycler(workers))
    }

    /// A thread's first steal registers a destructor, which can take a lock of the system's. So this
    /// steals too, and a commit is not the first.
    pub(super) fn first_page(&self) -> Arc<Page<K>> {
        self.next_page(Space { cells: 0, parcels: 0 }, 0)
    }

    /// A page with room for what is `needed`, for a committer that has so many commits `waiting`.
    pub(super) fn next_page(&self, needed: Space, waiting: u64) -> Arc<Page<K>> {
        let is_ahead = waiting >= SIZES[0] as u64 / 2;
        let mut sizes = SIZES.into_iter().zip(&self.0).skip(is_ahead.into());
        match sizes.find(|&(cells, _)| Space::of_page(cells).has_room_for(needed)) {
            Some((cells, spares)) => steal(spares).unwrap_or_else(|| Page::new(cells)),
            None => Page::new(needed.cells.max(2 * needed.parcels) + 2),
        }
    }
}

impl<K> PageRecycler<K> {
    pub(super) fn recycle(&self, page: Arc<Page<K>>) {
        let cells = page.cells.len();
        if let Some(size) = SIZES.iter().position(|&size| size == cells)
            && self.0[size].len() < (SPARE_CELLS / cells).min(MOST_SPARES)
        {
            self.0[size].push(page);
        }
    }
}
