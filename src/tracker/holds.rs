use super::key_table::KeyTable;
use super::{Item, Key};
use crate::time::{MinTree, Timestamp};

/// The holds of one transform, at most one for each key.
pub(super) struct Holds<K> {
    /// The clock's reading when each got to where it is.
    since: KeyTable<K, Timestamp>,
    times: MinTree,
}

impl<K> Default for Holds<K> {
    fn default() -> Self {
        Self { since: KeyTable::default(), times: MinTree::default() }
    }
}

impl<K: Key> Holds<K> {
    pub(super) fn len(&self) -> usize {
        self.since.len()
    }

    pub(super) fn guess(&self, key: &Option<K>) -> u32 {
        self.since.guess(key)
    }

    /// Replaces the hold of `key`, which is quicker if the `guess` at its position is right. The end
    /// of time releases it.
    #[inline(always)]
    pub(super) fn set(&mut self, key: Option<K>, guess: u32, at: Timestamp, now: Timestamp) {
        if at == Timestamp::MAX {
            return self.release(&key);
        }
        let position = match self.since.is_at(guess as usize, &key) {
            true => guess as usize,
            false => self.since.find_or_insert(key, || now),
        };
        if self.times.get(position) != at {
            self.since[position] = now;
            self.times.set(position, at);
        }
    }

    fn release(&mut self, key: &Option<K>) {
        let Some(position) = self.since.find(key) else { return };
        self.since.remove(position);
        self.times.clear(position);
        if let Some(moved) = self.since.compact() {
            let old = std::mem::take(&mut self.times);
            moved.into_iter().zip(0..).for_each(|(from, to)| self.times.set(to, old.get(from)));
        }
    }

    pub(super) fn least_time(&mut self) -> Timestamp {
        self.times.least_time()
    }

    pub(super) fn least(&mut self) -> Option<Item<K>> {
        self.times.least().map(|(_, position)| self.item(position))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<K>> {
        self.since.positions().map(|position| self.item(position))
    }

    fn item(&self, position: usize) -> Item<K> {
        let (at, since) = (self.times.get(position), self.since[position]);
        Item::Hold { key: self.since.key(position).clone(), at, since }
    }
}
