use std::hash::BuildHasher;
use std::mem;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use slab::Slab;

use super::{Key, is_sparse};
use crate::slot_index::SlotIndex;

/// A map from keys to values at small, stable positions, by which a tree or queue can rank them.
///
/// Commits without a key share the entry `None`.
pub(super) struct KeyTable<K, V> {
    entries: Slab<(Option<K>, V)>,
    index: SlotIndex,
    hasher: RandomState,
}

impl<K, V> Default for KeyTable<K, V> {
    fn default() -> Self {
        Self { entries: Slab::new(), index: SlotIndex::default(), hasher: RandomState::default() }
    }
}

/// Mixed once more, since linear probing suffers from any pattern that a fast hash lets through.
#[inline]
fn hash<K: Key>(hasher: &RandomState, key: &Option<K>) -> u32 {
    let hash = key.as_ref().map_or(0, |key| hasher.hash_one(key));
    ((hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl<K: Key, V> KeyTable<K, V> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub(super) fn find(&self, key: &Option<K>) -> Option<usize> {
        self.index.find(hash(&self.hasher, key), |position| self.is_at(position, key))
    }

    /// The likeliest position of `key`. The cache misses of many guesses overlap.
    #[inline]
    pub(super) fn guess(&self, key: &Option<K>) -> u32 {
        self.index.guess(hash(&self.hasher, key))
    }

    pub(super) fn is_at(&self, position: usize, key: &Option<K>) -> bool {
        self.entries.get(position).is_some_and(|entry| entry.0 == *key)
    }

    pub(super) fn find_or_insert(&mut self, key: Option<K>, value: impl FnOnce() -> V) -> usize {
        let own = hash(&self.hasher, &key);
        if let Some(position) = self.index.find(own, |position| self.is_at(position, &key)) {
            return position;
        }
        if self.index.pointers() >= self.index.places() / 8 * 5 {
            self.reindex(self.index.pointers() != self.len());
        }
        let Self { entries, index, hasher } = self;
        let is_stale = |position| entries.get(position).is_none_or(|it| hash(hasher, &it.0) != own);
        index.insert(own, entries.vacant_key(), is_stale);
        entries.insert((key, value()))
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.entries.remove(position);
    }

    /// Builds the index anew, with no stale pointer and at most half full.
    #[cold]
    fn reindex(&mut self, has_stale_pointers: bool) {
        let places = (2 * self.len()).max(self.entries.capacity());
        if has_stale_pointers {
            let live =
                self.entries.iter().map(|(position, it)| (hash(&self.hasher, &it.0), position));
            self.index.rebuild(places, live);
        } else {
            self.index.grow(places);
        }
    }

    pub(super) fn get(&self, position: usize) -> Option<&V> {
        self.entries.get(position).map(|(_, value)| value)
    }

    pub(super) fn key(&self, position: usize) -> &Option<K> {
        &self.entries[position].0
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|(position, _)| position)
    }

    /// Gives memory back if most of it is unused, and then returns the old positions, in the order
    /// of the new ones.
    pub(super) fn compact(&mut self) -> Option<Vec<usize>> {
        is_sparse(self.len(), self.capacity()).then(|| {
            let (dense, old) = (Slab::with_capacity(self.len()), self.positions().collect());
            for (_, entry) in mem::replace(&mut self.entries, dense) {
                self.entries.insert(entry);
            }
            self.reindex(true);
            old
        })
    }
}

impl<K, V> Index<usize> for KeyTable<K, V> {
    type Output = V;

    fn index(&self, position: usize) -> &V {
        &self.entries[position].1
    }
}

impl<K, V> IndexMut<usize> for KeyTable<K, V> {
    fn index_mut(&mut self, position: usize) -> &mut V {
        &mut self.entries[position].1
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::hash::{Hash, Hasher};

    use super::*;

    /// Every `clash` keys in a row share a hash.
    #[derive(Clone, Debug, PartialEq, Eq)]
    struct Clashing {
        key: u32,
        clash: u32,
    }

    impl Hash for Clashing {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            hasher.write_u32(self.key / self.clash);
        }
    }

    #[test]
    fn agrees_with_a_hash_map_through_growth_churn_and_collisions() {
        for (keys, clash) in [(3, 1), (40, 40), (6000, 1), (6000, 5)] {
            let mut rng = fastrand::Rng::with_seed(u64::from(keys + clash));
            let (mut table, mut plain) = (KeyTable::default(), HashMap::new());
            for step in 0..80_000 {
                let key = Some(Clashing { key: rng.u32(..keys), clash });
                let found = table.find(&key);
                assert_eq!(found.map(|position| table[position]), plain.get(&key).copied());
                if rng.u8(..100) < [80, 2][step / 20_000 % 2] {
                    let position = table.find_or_insert(key.clone(), || step);
                    assert_eq!(table[position], *plain.entry(key).or_insert(step));
                } else if let Some(position) = found {
                    table.remove(position);
                    table.compact();
                    plain.remove(&key);
                }
                assert_eq!(table.len(), plain.len());
                assert!(table.index.places() <= 4096.max(32 * table.len()));
            }
        }
    }
}
