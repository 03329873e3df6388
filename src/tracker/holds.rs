use super::key_table::KeyTable;
use super::min_tree::MinTree;
use super::{Item, Key};
use crate::time::Timestamp;

/// The holds of one transform, at most one for each key.
#[derive(Debug)]
pub(super) struct Holds<K> {
    keys: KeyTable<K, Hold>,
    times: MinTree,
}

#[derive(Debug)]
struct Hold {
    at: Timestamp,
    since: Timestamp,
}

impl<K> Default for Holds<K> {
    fn default() -> Self {
        Self { keys: KeyTable::default(), times: MinTree::default() }
    }
}

impl<K: Key> Holds<K> {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub(super) fn warm(&self, key: &Option<K>) -> u32 {
        self.keys.warm(key)
    }

    /// Replaces the hold of `key`. The end of time releases it.
    pub(super) fn set(&mut self, key: Option<K>, at: Timestamp, now: Timestamp) {
        if at != Timestamp::MAX {
            let position = self.keys.find_or_insert(key, || Hold { at, since: now });
            if self.keys[position].at != at {
                self.keys[position] = Hold { at, since: now };
            }
            self.times.set(position, at);
        } else if let Some(position) = self.keys.find(&key) {
            self.keys.remove(position);
            self.times.clear(position);
            if self.keys.compact() {
                self.times = MinTree::default();
                for position in self.keys.positions() {
                    self.times.set(position, self.keys[position].at);
                }
            }
        }
    }

    pub(super) fn least_time(&mut self) -> Timestamp {
        self.times.least_time()
    }

    pub(super) fn least(&mut self) -> Option<Item<K>> {
        self.times.least().map(|(_, position)| self.item(position))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<K>> {
        self.keys.positions().map(|position| self.item(position))
    }

    fn item(&self, position: usize) -> Item<K> {
        let Hold { at, since } = self.keys[position];
        Item::Hold { key: self.keys.key(position).clone(), at, since }
    }
}
