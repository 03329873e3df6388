use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::Tree;
use crate::sync::Arc;

/// Named things by index and by name. A change to a clone costs a logarithm.
#[derive(Clone)]
pub(super) struct Table<T> {
    entries: Tree<Option<Arc<(String, T)>>>,
    /// Indexes, by the hash of their names. There are at least as many buckets as `end`.
    buckets: Tree<SmallVec<[u32; 2]>>,
    /// One more than the highest index that has been used.
    end: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Tree::default(), buckets: Tree::default(), end: 0 }
    }
}

impl<T: Clone> Table<T> {
    pub(super) fn end(&self) -> usize {
        self.end
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&(String, T)> {
        self.entries.get(index)?.as_deref()
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.entries.get_mut(index).as_mut().map(|entry| &mut Arc::make_mut(entry).1)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.end).filter_map(|index| Some(&self.get(index)?.1))
    }

    fn bucket(&self, name: &str) -> usize {
        FixedState::default().hash_one(name) as usize % self.end.next_power_of_two()
    }

    pub(super) fn find(&self, name: &str) -> Option<&T> {
        let indexes = self.buckets.get(self.bucket(name))?.iter();
        indexes.filter_map(|&at| self.get(at as usize)).find(|it| it.0 == name).map(|it| &it.1)
    }

    /// Gives the name back if it is taken.
    pub(super) fn insert(&mut self, index: usize, name: String, value: T) -> Result<(), String> {
        if self.find(&name).is_some() {
            return Err(name);
        }
        *self.entries.get_mut(index) = Some(Arc::new((name, value)));
        let buckets = self.end.next_power_of_two();
        self.end = self.end.max(index + 1);
        let mut unlisted = index..index + 1;
        if self.end > buckets {
            (self.buckets, unlisted) = (Tree::default(), 0..self.end);
        }
        for index in unlisted {
            if let Some(bucket) = self.get(index).map(|(name, _)| self.bucket(name)) {
                self.buckets.get_mut(bucket).push(index as u32);
            }
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<(String, T)> {
        let entry = Arc::unwrap_or_clone(self.entries.get_mut(index).take()?);
        self.buckets.get_mut(self.bucket(&entry.0)).retain(|at| *at as usize != index);
        Some(entry)
    }

    /// Frees an entry's name, by adding `suffix` until it has one of its own.
    pub(super) fn rename(&mut self, index: usize, suffix: &str) {
        let Some((mut name, value)) = self.remove(index) else { return };
        while let Err(taken) = self.insert(index, name + suffix, value.clone()) {
            name = taken;
        }
    }
}
