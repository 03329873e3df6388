//! A table of keys and accumulators that only grows, and keeps them in the order in which they came.
//!
//! Its index is probed linearly. Unlike with `hashbrown`, the memory that a lookup will need can then be
//! [read ahead](Rows::read_ahead) with no branch, and a copy is two `memcpy`s.

use std::hint::black_box;
use std::mem;
use std::ops::{Index, IndexMut};

/// How many lookups to [read ahead](Rows::read_ahead) for at a time.
pub(super) const READ_AHEAD: usize = 128;

#[derive(Clone)]
pub(super) struct Row<K, A> {
    pub(super) key: K,
    pub(super) accumulator: A,
    /// One more than the number of its first event.
    pub(super) rank: u64,
    pub(super) hash: u32,
    /// How many more events may join the accumulator with nothing else done for them.
    pub(super) quiet: u32,
}

pub(super) struct Rows<K, A> {
    list: Vec<Row<K, A>>,
    /// There are none, or a power of two of which at most half are used.
    index: Vec<Slot>,
}

#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    /// In the list.
    place: u32,
}

const VACANT: Slot = Slot { hash: 0, place: u32::MAX };

/// How many slots so many rows need. A collision costs a mispredicted branch, so a table that fits in a
/// cache anyway is kept emptier.
fn slots_for(rows: usize) -> usize {
    match rows {
        0..=512 => 8 * rows,
        513..=8192 => 4 * rows.max(1024),
        _ => 2 * rows.max(16_384),
    }
}

impl<K, A> Default for Rows<K, A> {
    fn default() -> Self {
        Self { list: Vec::new(), index: Vec::new() }
    }
}

impl<K: Eq, A> Rows<K, A> {
    pub(super) fn as_slice(&self) -> &[Row<K, A>] {
        &self.list
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    pub(super) fn has_memory(&self) -> bool {
        self.list.capacity() > 0
    }

    #[inline(always)]
    fn slot(&self, position: usize) -> Slot {
        self.index.get(position & self.index.len().wrapping_sub(1)).copied().unwrap_or(VACANT)
    }

    #[inline(always)]
    pub(super) fn find(&self, key: &K, hash: u32) -> Option<usize> {
        // With `()` for a key, the hash has nothing to tell.
        if size_of::<K>() == 0 && self.list.first().is_some_and(|row| row.key == *key) {
            return Some(0);
        }
        let mut position = hash as usize;
        loop {
            let slot = self.slot(position);
            let row = self.list.get(slot.place as usize)?;
            if slot.hash == hash && row.key == *key {
                return Some(slot.place as usize);
            }
            position = position.wrapping_add(1);
        }
    }

    /// If it is too large for a cache, reads what lookups of `hashes` will need. They then wait for
    /// memory together and not in turn.
    #[inline]
    pub(super) fn read_ahead(&self, hashes: impl Iterator<Item = u32> + Clone) {
        if self.list.len() < 16_384 {
            return;
        }
        let place = |hash: u32| self.slot(hash as usize).place;
        black_box(hashes.clone().fold(0, |all, hash| all ^ place(hash)));
        let row = |hash| &self.list[(place(hash) as usize).min(self.list.len() - 1)];
        black_box(hashes.fold(0, |all, hash| all ^ row(hash).hash));
    }

    /// Adds a key that it does not have, and returns its place.
    #[inline]
    pub(super) fn push(&mut self, row: Row<K, A>) -> usize {
        let place = self.list.len();
        if self.index.len() < slots_for(place + 1) {
            self.rebuild_index(slots_for(place + 1));
        }
        enter(&mut self.index, Slot { hash: row.hash, place: place as u32 });
        self.list.push(row);
        place
    }

    #[cold]
    fn rebuild_index(&mut self, slots: usize) {
        assert!(u32::try_from(slots).is_ok(), "a window has fewer than 2^31 keys in a shard");
        let old = mem::replace(&mut self.index, vec![VACANT; slots.next_power_of_two()]);
        for slot in old.into_iter().filter(|slot| slot.place != VACANT.place) {
            enter(&mut self.index, slot);
        }
    }

    /// Becomes a copy of `other`, in the memory that it has. It keeps its index if that is larger.
    pub(super) fn copy_from(&mut self, other: &Self)
    where
        Row<K, A>: Clone,
    {
        if self.index.len() <= other.index.len() {
            self.index.clone_from(&other.index);
        } else {
            if !self.list.is_empty() {
                self.index.fill(VACANT);
            }
            for (row, place) in other.list.iter().zip(0..) {
                enter(&mut self.index, Slot { hash: row.hash, place });
            }
        }
        self.list.clone_from(&other.list);
    }

    /// Empties it. The list can be [given back](Self::give_back) for its memory.
    pub(super) fn take_list(&mut self) -> Vec<Row<K, A>> {
        // Emptying the index costs as much as it is long, however few keys come next.
        self.index.truncate(2 * slots_for(self.list.len()).next_power_of_two());
        self.index.shrink_to_fit();
        self.index.fill(VACANT);
        mem::take(&mut self.list)
    }

    pub(super) fn give_back(&mut self, mut list: Vec<Row<K, A>>) {
        list.clear();
        list.shrink_to(self.index.len() / 2);
        self.list = list;
    }

    /// Empties it, and keeps room for about as many keys as it had.
    pub(super) fn clear(&mut self) {
        let list = self.take_list();
        self.give_back(list);
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.list.shrink_to_fit();
        if self.index.len() > 2 * slots_for(self.list.len()) {
            self.rebuild_index(slots_for(self.list.len()));
        }
    }
}

#[inline]
fn enter(index: &mut [Slot], slot: Slot) {
    let mask = index.len() - 1;
    let mut position = slot.hash as usize & mask;
    while index[position].place != VACANT.place {
        position = (position + 1) & mask;
    }
    index[position] = slot;
}

impl<K, A> Index<usize> for Rows<K, A> {
    type Output = Row<K, A>;

    #[inline(always)]
    fn index(&self, place: usize) -> &Row<K, A> {
        &self.list[place]
    }
}

impl<K, A> IndexMut<usize> for Rows<K, A> {
    #[inline(always)]
    fn index_mut(&mut self, place: usize) -> &mut Row<K, A> {
        &mut self.list[place]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_key_although_hashes_collide_and_memory_is_used_again() {
        let hash = |key: u32| (key / 3).wrapping_mul(0x9e37_79b9);
        let (mut rows, mut copy) = (Rows::default(), Rows::default());
        for len in [0, 1, 40_000, 700, 3, 9000, 0, 20] {
            for key in 0..len {
                assert_eq!(rows.find(&key, hash(key)), None);
                rows.push(Row { key, accumulator: (), rank: 0, hash: hash(key), quiet: 0 });
            }
            rows.read_ahead((0..100).map(hash));
            copy.copy_from(&rows);
            if len % 2 == 1 {
                copy.shrink_to_fit();
            }
            for key in 0..len + 5 {
                let place = (key < len).then_some(key as usize);
                assert_eq!([&rows, &copy].map(|it| it.find(&key, hash(key))), [place; 2]);
            }
            rows.clear();
            assert!(rows.index.len() <= 32 * len.max(1) as usize);
        }
    }
}
