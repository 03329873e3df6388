use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::mem;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use slab::Slab;

use super::{Key, is_sparse};

/// A map from keys to values at small, stable positions, by which a tree or queue can rank them.
///
/// Commits without a key share the entry `None`.
///
/// With many keys the cost is all in cache misses. Here a lookup reads one line of the index, growing
/// copies the index in order, and a removal does not touch it. hashbrown does none of these, and with
/// it beside the slab a million timers took longer than in a `BTreeSet`.
pub(super) struct KeyTable<K, V> {
    entries: Slab<(Option<K>, V)>,
    /// Probed linearly. A removed key leaves its pointer here, so a pointer counts only if the
    /// entry that it leads to agrees. Stale ones go when the index is next rebuilt.
    index: Vec<Pointer>,
    /// How many pointers the index has, stale ones included. Always fewer than its length.
    pointers: usize,
    hasher: RandomState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Pointer {
    hash: u32,
    position: u32,
}

const NOWHERE: Pointer = Pointer { hash: 0, position: u32::MAX };
const SMALLEST_INDEX: usize = 8;

impl<K, V> Default for KeyTable<K, V> {
    fn default() -> Self {
        let index = vec![NOWHERE; SMALLEST_INDEX];
        Self { entries: Slab::new(), index, pointers: 0, hasher: RandomState::default() }
    }
}

impl<K: Key, V> KeyTable<K, V> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    /// Mixed once more, since linear probing suffers from any pattern that a fast hash lets through.
    fn hash(&self, key: &Option<K>) -> u32 {
        let hash = key.as_ref().map_or(0, |key| self.hasher.hash_one(key));
        ((hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }

    /// Where the search for `hash` starts. It rises with the hash, so growing copies in order.
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.index.len() as u64) >> 32) as usize
    }

    /// The first place, from the home of `hash`, that is empty or has a pointer which is `wanted`.
    #[inline(always)]
    fn probe(&self, hash: u32, wanted: impl Fn(usize) -> bool) -> usize {
        let mut place = self.home(hash);
        loop {
            let pointer = self.index[place];
            if pointer == NOWHERE || pointer.hash == hash && wanted(pointer.position as usize) {
                return place;
            }
            place = (place + 1) & (self.index.len() - 1);
        }
    }

    pub(super) fn find(&self, key: &Option<K>) -> Option<usize> {
        self.find_hashed(self.hash(key), key)
    }

    #[inline(always)]
    fn find_hashed(&self, hash: u32, key: &Option<K>) -> Option<usize> {
        let pointer = self.index[self.probe(hash, |position| self.is_at(position, key))];
        (pointer != NOWHERE).then_some(pointer.position as usize)
    }

    /// The likeliest position of `key`. There is no branch, so the cache misses of many overlap.
    #[inline]
    pub(super) fn guess(&self, key: &Option<K>) -> u32 {
        let hash = self.hash(key);
        let [first, second] =
            [0, 1].map(|on| self.index[(self.home(hash) + on) & (self.index.len() - 1)]);
        select_unpredictable(first.hash == hash, first.position, second.position)
    }

    pub(super) fn is_at(&self, position: usize, key: &Option<K>) -> bool {
        self.entries.get(position).is_some_and(|entry| entry.0 == *key)
    }

    pub(super) fn find_or_insert(&mut self, key: Option<K>, value: impl FnOnce() -> V) -> usize {
        let hash = self.hash(&key);
        if let Some(position) = self.find_hashed(hash, &key) {
            return position;
        }
        if self.pointers >= self.index.len() / 8 * 5 {
            self.reindex();
        }
        // A key that comes and goes takes its old pointer back, or they would pile up in one place.
        let is_stale =
            |position| self.entries.get(position).is_none_or(|it| self.hash(&it.0) != hash);
        let place = self.probe(hash, is_stale);
        let position = self.entries.insert((key, value()));
        self.point(place, Pointer { hash, position: position as u32 });
        position
    }

    fn point(&mut self, place: usize, pointer: Pointer) {
        self.pointers += usize::from(mem::replace(&mut self.index[place], pointer) == NOWHERE);
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.entries.remove(position);
    }

    /// Builds the index anew, with no stale pointer and at most half full.
    #[cold]
    fn reindex(&mut self) {
        let length = (2 * self.len()).max(self.entries.capacity()).max(SMALLEST_INDEX);
        let mut pointers = mem::replace(&mut self.index, vec![NOWHERE; length.next_power_of_two()]);
        if mem::take(&mut self.pointers) != self.len() {
            let pointer = |(position, entry): (usize, &(Option<K>, V))| Pointer {
                hash: self.hash(&entry.0),
                position: position as u32,
            };
            pointers = self.entries.iter().map(pointer).collect();
        }
        for pointer in pointers.into_iter().filter(|pointer| *pointer != NOWHERE) {
            self.point(self.probe(pointer.hash, |_| false), pointer);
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
            // Every pointer is stale now.
            self.pointers = usize::MAX;
            self.reindex();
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
                assert!(table.index.len() <= 4096.max(32 * table.len()));
            }
        }
    }
}
