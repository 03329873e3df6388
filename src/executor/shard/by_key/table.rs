use std::ops::{Index, IndexMut};

use crate::slot_index::SlotIndex;
use crate::tracker::is_sparse;

/// Values in numbered slots, found by their hashes, of which none may be zero. It hands slots out in
/// order, so keys that come together are together in memory.
pub(crate) struct Table<V> {
    values: Vec<Option<V>>,
    /// By slot, or zero.
    hashes: Vec<u32>,
    vacant: Vec<u32>,
    /// At most half full.
    index: SlotIndex,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            hashes: Vec::new(),
            vacant: Vec::new(),
            index: SlotIndex::default(),
        }
    }
}

impl<V> Table<V> {
    pub(crate) fn len(&self) -> usize {
        self.values.len() - self.vacant.len()
    }

    pub(crate) fn is_sparse(&self) -> bool {
        is_sparse(self.len(), self.values.len())
    }

    pub(crate) fn get(&self, slot: usize) -> Option<&V> {
        self.values.get(slot)?.as_ref()
    }

    /// Makes room for `more` values, and clears out stale pointers if there are many.
    pub(crate) fn reserve(&mut self, more: usize) {
        let (pointers, places) = (self.index.pointers(), self.index.places());
        let (needed, stale) = (2 * (self.len() + more), pointers - self.len());
        if 2 * (pointers + more) <= places && stale <= places / 8 {
            return;
        }
        if stale == 0 {
            return self.index.grow(needed);
        }
        let slots = self.hashes.iter().copied().zip(0..self.hashes.len());
        // There must be room for enough removals to pay for the next rebuilding.
        self.index.rebuild(places.max(needed + needed / 4), slots.clone().filter(|it| it.0 != 0));
        self.vacant.clear();
        self.vacant.extend(slots.rev().filter(|it| it.0 == 0).map(|(_, slot)| slot as u32));
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(&V) -> bool) -> Option<usize> {
        self.index.find(hash, |slot| self.get(slot).is_some_and(&is_it))
    }

    /// Returns the new value's slot. There must be [room](Self::reserve).
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, value: impl FnOnce() -> V) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.hashes.push(0);
            u32::try_from(self.values.len() - 1).expect("a shard has fewer than 2^32 keys")
        });
        self.index.insert(hash, slot as usize, |other| self.hashes[other] != hash);
        self.hashes[slot as usize] = hash;
        self.values[slot as usize].get_or_insert_with(value);
        slot as usize
    }

    pub(crate) fn remove(&mut self, slot: usize) -> Option<V> {
        self.hashes[slot] = 0;
        self.vacant.push(slot as u32);
        self.values[slot].take()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.values.iter().flatten()
    }

    /// Each value, with its hash.
    pub(crate) fn into_values(self) -> impl Iterator<Item = (u32, V)> {
        self.hashes.into_iter().zip(self.values).filter_map(|(hash, value)| Some((hash, value?)))
    }
}

impl<V> Index<usize> for Table<V> {
    type Output = V;

    fn index(&self, slot: usize) -> &V {
        self.get(slot).expect("the slot is in use")
    }
}

impl<V> IndexMut<usize> for Table<V> {
    fn index_mut(&mut self, slot: usize) -> &mut V {
        self.values[slot].as_mut().expect("the slot is in use")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_a_hash_map_although_hashes_collide() {
        let (mut random, mut table, mut model) =
            (fastrand::Rng::with_seed(1), Table::default(), HashMap::new());
        for step in 0..60_000 {
            let key = random.u32(..900);
            let hash = (key % 300 + 1).wrapping_mul(0x9e37_79b9);
            table.reserve(1);
            let found = table.find(hash, |other| *other == key);
            assert_eq!((found, table.len()), (model.get(&key).copied(), model.len()));
            match found {
                None if step / 5000 % 2 == 0 => drop(model.insert(key, table.insert(hash, || key))),
                Some(_) if random.bool() => {
                    assert_eq!(table.remove(model.remove(&key).unwrap()), Some(key))
                }
                _ => {}
            }
        }
        assert!(table.index.places() <= 4096 && table.values.len() <= 900);
    }
}
