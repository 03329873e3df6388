use std::hash::BuildHasher;
use std::mem;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use super::{Key, is_sparse};

/// A map from keys to values at small, stable positions, by which a `MinTree` can index them.
///
/// Commits without a key share the entry `None`.
#[derive(Debug)]
pub(super) struct KeyTable<K, V> {
    entries: Slab<Entry<K, V>>,
    /// Removing a key leaves its pointer here, which saves a cache miss or two. So a pointer counts
    /// only if the entry that it leads to agrees. Stale ones go when the index is next rebuilt.
    index: HashTable<(Hash, u32)>,
    hasher: RandomState,
}

#[derive(Debug)]
struct Entry<K, V> {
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
    pub(super) fn is_at(&self, position: usize, key: &Option<K>) -> bool {
        self.entries.get(position).is_some_and(|entry| entry.key == *key)
    }

    #[inline]
    pub(super) fn find(&self, key: &Option<K>) -> Option<usize> {
        self.find_hashed(self.hash(key), key)
    }

    #[inline]
    fn find_hashed(&self, hash: Hash, key: &Option<K>) -> Option<usize> {
        let found = |&(h, at): &(Hash, u32)| h == hash && self.is_at(at as usize, key);
        self.index.find(hash.wide(), found).map(|&(_, at)| at as usize)
    }

    /// Brings the entry for `key` into the cache, if the table is too big to be there already.
    #[inline]
    pub(super) fn warm(&self, key: &Option<K>) {
        if self.len() > 16_384 {
            std::hint::black_box(self.find(key));
        }
    }

    #[inline]
    pub(super) fn find_or_insert(&mut self, key: Option<K>, value: impl FnOnce() -> V) -> usize {
        let hash = self.hash(&key);
        if let Some(position) = self.find_hashed(hash, &key) {
            return position;
        }
        if self.index.len() == self.index.capacity() {
            self.reindex();
        }
        // A key that comes and goes takes its old pointer back, or they would pile up in one place.
        let entries = &self.entries;
        let is_stale = |&(h, at): &(Hash, u32)| {
            h == hash && entries.get(at as usize).is_none_or(|entry| entry.hash != hash)
        };
        let pointer = (hash, entries.vacant_key() as u32);
        self.index.entry(hash.wide(), is_stale, |(hash, _)| hash.wide()).insert(pointer);
        self.entries.insert(Entry { key, value: value(), hash })
    }

    #[inline]
    pub(super) fn remove(&mut self, position: usize) {
        self.entries.remove(position);
    }

    /// Builds the index anew, with no stale pointer and room for half as many keys again.
    #[cold]
    fn reindex(&mut self) {
        self.index =
            HashTable::with_capacity((self.len() * 3 / 2).max(self.entries.capacity()).max(8));
        for (position, &Entry { hash, .. }) in &self.entries {
            self.index.insert_unique(hash.wide(), (hash, position as u32), |(hash, _)| hash.wide());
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
        let dense = Slab::with_capacity(self.len());
        for (_, entry) in mem::replace(&mut self.entries, dense) {
            self.entries.insert(entry);
        }
        self.reindex();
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
