//! A table of keys and accumulators that only grows, and keeps them in the order in which they came.

use std::mem;
use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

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
    /// Places in the list.
    index: HashTable<u32>,
}

/// The index goes by both ends of a hash.
#[inline(always)]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<K, A> Default for Rows<K, A> {
    fn default() -> Self {
        Self { list: Vec::new(), index: HashTable::new() }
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
    pub(super) fn find(&self, key: &K, hash: u32) -> Option<usize> {
        let is_it = |&place: &u32| self.list[place as usize].key == *key;
        // With `()` for a key, the hash has nothing to tell.
        if size_of::<K>() == 0 && !self.list.is_empty() && is_it(&0) {
            return Some(0);
        }
        self.index.find(widen(hash), is_it).map(|&place| place as usize)
    }

    /// Adds a key that it does not have, and returns its place.
    #[inline]
    pub(super) fn push(&mut self, row: Row<K, A>) -> usize {
        let Self { list, index } = self;
        let place =
            u32::try_from(list.len()).expect("a window has fewer than 2^32 keys in a shard");
        index.insert_unique(widen(row.hash), place, |&other| widen(list[other as usize].hash));
        list.push(row);
        place as usize
    }

    /// Becomes a copy of `other`, in the memory that it has.
    pub(super) fn copy_from(&mut self, other: &Self)
    where
        Row<K, A>: Clone,
    {
        self.list.clone_from(&other.list);
        self.index.clear();
        let Self { list, index } = self;
        let hash_at = |&place: &u32| widen(list[place as usize].hash);
        index.reserve(list.len(), hash_at);
        for place in 0..list.len() as u32 {
            index.insert_unique(hash_at(&place), place, hash_at);
        }
    }

    /// Empties it. The list can be [given back](Self::give_back) for its memory.
    pub(super) fn take_list(&mut self) -> Vec<Row<K, A>> {
        // Emptying the index costs as much as its capacity, however few keys come next.
        self.index.clear();
        self.index.shrink_to(4 * self.list.len(), |_| 0);
        mem::take(&mut self.list)
    }

    pub(super) fn give_back(&mut self, mut list: Vec<Row<K, A>>) {
        list.clear();
        list.shrink_to(self.index.capacity());
        self.list = list;
    }

    /// Empties it, and keeps room for about as many keys as it had.
    pub(super) fn clear(&mut self) {
        let list = self.take_list();
        self.give_back(list);
    }

    pub(super) fn shrink_to_fit(&mut self) {
        let Self { list, index } = self;
        list.shrink_to_fit();
        index.shrink_to_fit(|&place| widen(list[place as usize].hash));
    }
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
