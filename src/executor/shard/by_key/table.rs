use std::ops::{Index, IndexMut};

/// Values in numbered slots, found by their hashes with linear probing. No hash may be zero.
///
/// With a million keys that each have a timer, a job with a `Slab` under `hashbrown` in its place takes
/// two fifths longer, in misses of the cache. This hands out slots in order, and a removal leaves its
/// cell behind, to go when the cells are next rebuilt.
pub(crate) struct Table<V> {
    values: Vec<Option<V>>,
    /// By slot, or zero.
    hashes: Vec<u32>,
    vacant: Vec<u32>,
    /// A hash and a slot, or zeros. At most half are used, and their number is a power of two.
    cells: Vec<(u32, u32)>,
    used: usize,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        let (values, hashes, vacant, cells, used) = Default::default();
        Self { values, hashes, vacant, cells, used }
    }
}

impl<V> Table<V> {
    pub(crate) fn len(&self) -> usize {
        self.values.len() - self.vacant.len()
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.values.len() > 1024 && self.len() < self.values.len() / 8
    }

    pub(crate) fn get(&self, slot: usize) -> Option<&V> {
        self.values.get(slot)?.as_ref()
    }

    /// Makes room for `more` values, and clears out left-over cells if there are many.
    pub(crate) fn reserve(&mut self, more: usize) {
        let (needed, left_over) = (2 * (self.len() + more), self.used - self.len());
        if 2 * (self.used + more) > self.cells.len() || left_over > self.cells.len() / 8 {
            // There must be room for enough removals to pay for the next rebuilding.
            let needed = needed + if left_over > 0 { needed / 4 } else { 0 };
            let len = needed.next_power_of_two().max(self.cells.len());
            self.cells.clear();
            self.cells.resize(len, (0, 0));
            self.vacant.clear();
            self.used = 0;
            for slot in (0..self.hashes.len() as u32).rev() {
                match self.hashes[slot as usize] {
                    0 => self.vacant.push(slot),
                    hash => self.place(hash, slot),
                }
            }
        }
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(&V) -> bool) -> Option<usize> {
        let mut place = hash as usize;
        loop {
            let (other, slot) = self.cells[place & (self.cells.len() - 1)];
            if other == hash && self.get(slot as usize).is_some_and(&is_it) {
                return Some(slot as usize);
            } else if other == 0 {
                return None;
            }
            place += 1;
        }
    }

    /// Returns the new value's slot. There must be [room](Self::reserve).
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, value: impl FnOnce() -> V) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.hashes.push(0);
            u32::try_from(self.values.len() - 1).expect("a shard has fewer than 2^32 keys")
        });
        self.place(hash, slot);
        self.hashes[slot as usize] = hash;
        self.values[slot as usize].get_or_insert_with(value);
        slot as usize
    }

    /// A key that comes back takes the cell that it left, if that is still there.
    fn place(&mut self, hash: u32, slot: u32) {
        let mask = self.cells.len() - 1;
        let is_free = |&(other, slot): &(u32, u32)| {
            other == 0 || (other == hash && self.hashes[slot as usize] != hash)
        };
        let mut place = hash as usize & mask;
        while !is_free(&self.cells[place]) {
            place = (place + 1) & mask;
        }
        self.used += usize::from(std::mem::replace(&mut self.cells[place], (hash, slot)).0 == 0);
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
        assert!(table.cells.len() <= 4096 && table.values.len() <= 900);
    }
}
