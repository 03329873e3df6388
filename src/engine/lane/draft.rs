//! One commit or batch, encoded and not yet appended. Until it is, it can be discarded.

use super::entry::{Cell, Entry};
use super::page::{Sack, Space};
use crate::sync::Arc;

/// Room for more cells than this is given back after use.
const LONGEST_KEPT: usize = 65_536;

pub(crate) struct Draft<K> {
    pub(super) cells: Vec<Cell>,
    pub(super) sack: Sack<K>,
}

impl<K> Draft<K> {
    pub(crate) fn new() -> Self {
        Self { cells: Vec::new(), sack: Sack::default() }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, entry: Entry) {
        entry.write(|cell| self.cells.push(cell));
    }

    #[inline(always)]
    pub(crate) fn attach_key(&mut self, key: K) {
        self.sack.keys.push_back(key);
    }

    pub(crate) fn attach_partition(&mut self, name: Arc<str>) {
        self.sack.partitions.push_back(name);
    }

    #[inline]
    pub(super) fn space(&self) -> Space {
        Space { cells: self.cells.len(), parcels: usize::from(!self.sack.is_empty()) }
    }

    /// Empties it, and returns its entries and its keys.
    pub(crate) fn discard(&mut self) -> (Vec<Entry>, Vec<K>) {
        let (mut cells, mut entries) = (self.cells.drain(..), Vec::new());
        while let Some(cell) = cells.next() {
            entries.push(Entry::read(cell, &mut cells));
        }
        self.sack.partitions.clear();
        (entries, self.sack.keys.drain(..).collect())
    }

    /// Gives back the memory of a very large batch, which has been appended or discarded.
    #[inline]
    pub(crate) fn shrink(&mut self) {
        if self.cells.capacity() > LONGEST_KEPT {
            *self = Self::new();
        }
    }
}
