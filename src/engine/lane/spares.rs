//! Pages and sacks that have been read, for any committer to use again.

use super::page::{Page, Sack, Space};
use crate::sync::{Arc, Stealer, Worker, steal};

/// How many cells a page has, unless one batch needs more. A committer has the least until it gets
/// ahead of the propagator, so one that is seldom used stays small.
const SIZES: [usize; 4] =
    if cfg!(waterline_loom) { [6, 12, 24, 48] } else { [16, 1024, 8192, 65_536] };

/// How many cells the spare pages of each size may have. Loom cannot see that passing a page on
/// orders its uses.
const SPARE_CELLS: usize = if cfg!(waterline_loom) { 0 } else { 131_072 };
const MOST_SPARES: usize = 256;

/// A sack is not kept if the spare ones would pass this, were they all its size.
const SPARE_SACK_BYTES: usize = 2 << 20;

pub(super) struct Spares<K> {
    /// By size.
    pages: [Stealer<Arc<Page<K>>>; SIZES.len()],
    sacks: Stealer<Box<Sack<K>>>,
}

/// The propagator's end of [`Spares`].
pub(super) struct Returns<K> {
    pages: [Worker<Arc<Page<K>>>; SIZES.len()],
    sacks: Worker<Box<Sack<K>>>,
}

impl<K> Spares<K> {
    pub(super) fn new() -> (Self, Returns<K>) {
        let (pages, sacks) = (SIZES.map(|_| Worker::new_fifo()), Worker::new_fifo());
        let spares = Self { pages: pages.each_ref().map(Worker::stealer), sacks: sacks.stealer() };
        (spares, Returns { pages, sacks })
    }

    pub(super) fn sack(&self) -> Box<Sack<K>> {
        steal(&self.sacks).unwrap_or_default()
    }

    /// A thread's first steal registers a destructor, which can take a lock of the system's. So this
    /// steals too, and a commit is not the first.
    pub(super) fn first_page(&self) -> Arc<Page<K>> {
        self.next_page(Space { cells: 0, parcels: 0 }, 0)
    }

    /// A page with room for what is `needed`, for a committer that has so many commits `waiting`.
    pub(super) fn next_page(&self, needed: Space, waiting: u64) -> Arc<Page<K>> {
        let is_ahead = waiting >= SIZES[0] as u64 / 2;
        let mut sizes = SIZES.into_iter().zip(&self.pages).skip(is_ahead.into());
        match sizes.find(|&(cells, _)| Space::of_page(cells).has_room_for(needed)) {
            Some((cells, spares)) => steal(spares).unwrap_or_else(|| Page::new(cells)),
            None => Page::new(needed.cells + 2 * needed.parcels + 4),
        }
    }
}

impl<K> Returns<K> {
    pub(super) fn page(&self, page: Arc<Page<K>>) {
        let cells = page.space().cells;
        if let Some(size) = SIZES.iter().position(|&size| size == cells)
            && self.pages[size].len() < (SPARE_CELLS / cells).min(MOST_SPARES)
        {
            self.pages[size].push(page);
        }
    }

    pub(super) fn sack(&self, sack: Box<Sack<K>>) {
        if (self.sacks.len() + 1) * sack.bytes() <= SPARE_SACK_BYTES {
            self.sacks.push(sack);
        }
    }
}
