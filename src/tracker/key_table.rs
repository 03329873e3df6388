use std::hash::BuildHasher;
use std::mem;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use slab::Slab;

use super::{Key, is_sparse};

/// A map from keys to values at small, stable positions, by which a `MinTree` can index them.
///
/// Commits without a key share the entry `None`.
#[derive(Debug)]
pub(super) struct KeyTable<K, V> {
    entries: Slab<Row<K, V>>,
    /// The hash is kept beside the position so that growing touches no row.
    index: HashTable<(Hash, u32)>,
    hasher: RandomState,
}

#[derive(Debug)]
struct Row<K, V> {
    key: Option<K>,
    value: V,
    hash: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Hash(u32);

impl Hash {
    /// The table takes its bucket from the low bits and its tag from the high ones.
    #[inline]
    fn wide(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl<K, V> Default for KeyTable<K, V> {
    fn default() -> Self {
        Self { entries: Slab::new(), index: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<K: Key, V> KeyTable<K, V> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn hash(&self, key: &Option<K>) -> Hash {
        let hash = self.hasher.hash_one(key);
        Hash((hash ^ hash >> 32) as u32)
    }

    #[inline]
    pub(super) fn find(&self, key: &Option<K>) -> Option<usize> {
        let hash = self.hash(key);
        let found = |&(h, at): &(Hash, u32)| h == hash && self.entries[at as usize].key == *key;
        self.index.find(hash.wide(), found).map(|&(_, at)| at as usize)
    }

    #[inline]
    pub(super) fn find_or_insert(&mut self, key: Option<K>, value: impl FnOnce() -> V) -> usize {
        let hash = self.hash(&key);
        let found = |&(h, at): &(Hash, u32)| h == hash && self.entries[at as usize].key == key;
        match self.index.entry(hash.wide(), found, |(hash, _)| hash.wide()) {
            Entry::Occupied(entry) => entry.get().1 as usize,
            Entry::Vacant(entry) => {
                let position = self.entries.insert(Row { key, value: value(), hash });
                entry.insert((hash, position as u32));
                position
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, position: usize) {
        let hash = self.entries.remove(position).hash;
        if let Ok(entry) = self.index.find_entry(hash.wide(), |&(_, at)| at as usize == position) {
            entry.remove();
        }
    }

    pub(super) fn key(&self, position: usize) -> &Option<K> {
        &self.entries[position].key
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|(position, _)| position)
    }

    /// Gives memory back if most of it is unused, and says whether it did: positions then run from
    /// zero, in their old order.
    pub(super) fn compact(&mut self) -> bool {
        if !is_sparse(self.len(), self.entries.capacity()) {
            return false;
        }
        let rows = self.len();
        self.index = HashTable::with_capacity(rows);
        for (_, row) in mem::replace(&mut self.entries, Slab::with_capacity(rows)) {
            let hash = row.hash;
            let position = self.entries.insert(row) as u32;
            self.index.insert_unique(hash.wide(), (hash, position), |(hash, _)| hash.wide());
        }
        true
    }
}

impl<K, V> Index<usize> for KeyTable<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, position: usize) -> &V {
        &self.entries[position].value
    }
}

impl<K, V> IndexMut<usize> for KeyTable<K, V> {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut V {
        &mut self.entries[position].value
    }
}
