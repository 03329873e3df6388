//! One commit or batch, encoded and not yet appended. Until it is, it can be discarded.

use super::entry::{Cell, Entry};
use super::page::{Parcel, Space};

/// Room for more cells or parcels than this is given back after use.
const LONGEST_KEPT: usize = 65_536;

pub(crate) struct Draft<K> {
    pub(super) cells: Vec<Cell>,
    /// In the order of the entries that call for them.
    pub(super) parcels: Vec<Parcel<K>>,
}

impl<K> Draft<K> {
    pub(crate) fn new() -> Self {
        Self { cells: Vec::new(), parcels: Vec::new() }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, entry: Entry) {
        entry.write(|cell| self.cells.push(cell));
    }

    #[inline(always)]
    pub(crate) fn attach(&mut self, parcel: Parcel<K>) {
        self.parcels.push(parcel);
    }

    #[inline]
    pub(super) fn space(&self) -> Space {
        Space { cells: self.cells.len(), parcels: self.parcels.len() }
    }

    /// Empties it, and returns its entries and its keys.
    pub(crate) fn discard(&mut self) -> (Vec<Entry>, Vec<K>) {
        let (mut cells, mut entries) = (self.cells.drain(..), Vec::new());
        while cells.len() > 0 {
            entries.push(Entry::read(|| cells.next().expect("entries are written whole")));
        }
        let keys = self.parcels.drain(..).filter_map(|parcel| match parcel {
            Parcel::Key(key) => Some(key),
            Parcel::Partition(_) | Parcel::Page(_) => None,
        });
        (entries, keys.collect())
    }

    /// Gives back the memory of a very large batch.
    pub(crate) fn shrink(&mut self) {
        self.cells.shrink_to(LONGEST_KEPT);
        self.parcels.shrink_to(LONGEST_KEPT);
    }
}
