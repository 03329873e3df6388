//! Large lists that are used again. One thread fills such a list and another drops it, and the
//! allocator would often return its pages to the system in between.

use std::mem::{self, MaybeUninit};
use std::ops::{Deref, DerefMut};

use crate::sync::{Arc, Mutex, lock};

/// A smaller list is left to the allocator.
const LARGE_BYTES: usize = 16 << 10;

/// The lists that one task has sent, and that have come back.
pub(crate) struct Spares<T>(Arc<Mutex<Pool<T>>>);

struct Pool<T> {
    lists: Vec<Vec<T>>,
    last_len: usize,
    /// Lists are kept only while someone has undertaken to [release](Release) them.
    is_kept: bool,
}

/// Spare lists, whatever their type.
pub(crate) trait Release: Send + Sync {
    /// Frees them, and those that come back before the next large list is sent.
    fn release(&self);
}

impl<T: Send> Release for Mutex<Pool<T>> {
    fn release(&self) {
        let pool = Pool { lists: Vec::new(), last_len: 0, is_kept: false };
        drop(mem::replace(&mut *lock(self), pool));
    }
}

impl<T> Spares<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Pool { lists: Vec::new(), last_len: 0, is_kept: false })))
    }

    /// An empty list. It is the last to have come back, which may still be in this core's cache.
    pub(crate) fn take(&self) -> Vec<T> {
        let mut pool = lock(&self.0);
        let (spare, len) = (pool.lists.pop(), pool.last_len);
        drop(pool);
        let Some(mut list) = spare else { return Vec::with_capacity(len) };
        // Another core may have read it last. Claiming its cache lines all at once is several times
        // faster than one by one as it fills.
        for slot in list.spare_capacity_mut().iter_mut().take(len) {
            *slot = MaybeUninit::zeroed();
        }
        list
    }

    /// Has `list` come back when it is dropped. `release_later` must see to it that what it is given
    /// is released after a while.
    pub(crate) fn lend(&self, list: Vec<T>, release_later: impl FnOnce(Arc<dyn Release>)) -> Lent<T>
    where
        T: Send + 'static,
    {
        let mut pool = lock(&self.0);
        pool.last_len = list.len();
        if size_of_val(&list[..]) >= LARGE_BYTES && !mem::replace(&mut pool.is_kept, true) {
            drop(pool);
            release_later(self.0.clone());
        }
        Lent { list, home: Some(self.0.clone()) }
    }
}

impl<T> Clone for Spares<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A list that goes back to its [`Spares`].
pub(crate) struct Lent<T> {
    list: Vec<T>,
    home: Option<Arc<Mutex<Pool<T>>>>,
}

impl<T> Default for Lent<T> {
    fn default() -> Self {
        Self { list: Vec::new(), home: None }
    }
}

impl<T> Deref for Lent<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.list
    }
}

impl<T> DerefMut for Lent<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.list
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        if let Some(home) = &self.home
            && self.list.capacity() * size_of::<T>() >= LARGE_BYTES
        {
            // The elements are the user's, so they are dropped outside the lock.
            self.list.clear();
            let mut pool = lock(home);
            if pool.is_kept {
                pool.lists.push(mem::take(&mut self.list));
            }
        }
    }
}
