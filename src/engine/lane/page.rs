//! A lane's memory: atomic words for all that is plain data, and a crossbeam channel for the rest.
//!
//! Each end of a crossbeam channel claims a slot and then uses it, and the other end spins if it
//! meets that slot in between. Neither does here. The reader receives only the parcels that the
//! lane's length has shown, and a page is written again only once all of it has been read.

use std::collections::VecDeque;

use super::entry::Cell;
use crate::sync::{Arc, AtomicU64, Ordering, Receiver, Sender, bounded};

/// What one commit or batch has that cannot be written as words, or the next page.
pub(super) enum Parcel<K> {
    /// All that most commits have.
    Key(K),
    Sack(Box<Sack<K>>),
    /// The last parcel of the page before it.
    Page(Arc<Page<K>>),
}

/// Keys and names of partitions, each in the order of the entries that call for them.
pub(super) struct Sack<K> {
    pub(super) keys: VecDeque<K>,
    pub(super) partitions: VecDeque<Arc<str>>,
}

impl<K> Default for Sack<K> {
    fn default() -> Self {
        Self { keys: VecDeque::new(), partitions: VecDeque::new() }
    }
}

impl<K> Sack<K> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.partitions.is_empty()
    }

    /// The memory that it keeps when it is empty.
    pub(super) fn bytes(&self) -> usize {
        self.keys.capacity() * size_of::<K>() + self.partitions.capacity() * size_of::<Arc<str>>()
    }
}

pub(super) struct Page<K> {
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
    pub(super) fn of_page(cells: usize) -> Self {
        Self { cells, parcels: cells / 2 }
    }

    /// Whether there is room for `needed`, and then for going on to another page.
    #[inline]
    pub(super) fn has_room_for(self, needed: Self) -> bool {
        needed.cells < self.cells && needed.parcels < self.parcels
    }
}

impl<K> Page<K> {
    pub(super) fn new(cells: usize) -> Arc<Self> {
        let (sender, receiver) = bounded(Space::of_page(cells).parcels);
        let cells = (0..cells).map(|_| [AtomicU64::new(0), AtomicU64::new(0)]).collect();
        Arc::new(Self { cells, sender, receiver })
    }

    pub(super) fn space(&self) -> Space {
        Space::of_page(self.cells.len())
    }

    /// Takes the first cache lines from the core that last read them, all at once. Otherwise every
    /// fourth commit waits for one, and a committer on its own runs at a third of the speed.
    pub(super) fn warm(&self) {
        const CELLS_PER_LINE: usize = 4;
        const WARMED: usize = if cfg!(waterline_loom) { 0 } else { 1024 };
        for [head, _] in self.cells.iter().take(WARMED).step_by(CELLS_PER_LINE) {
            head.store(0, Ordering::Relaxed);
        }
    }

    /// The lane's length orders these stores before the loads of [`read`](Self::read).
    #[inline]
    pub(super) fn write(&self, offset: usize, cells: &[Cell]) {
        for ([head, tail], cell) in self.cells[offset..].iter().zip(cells) {
            head.store(cell.head, Ordering::Relaxed);
            tail.store(cell.tail, Ordering::Relaxed);
        }
    }

    /// Up to `most` cells, from `offset` on.
    #[inline]
    pub(super) fn read(&self, offset: usize, most: usize) -> impl ExactSizeIterator<Item = Cell> {
        let cells = &self.cells[offset..];
        cells[..most.min(cells.len())].iter().map(|[head, tail]| Cell {
            head: head.load(Ordering::Relaxed),
            tail: tail.load(Ordering::Relaxed),
        })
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
