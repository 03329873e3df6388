//! Cells that hold one value.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use loom::sync::atomic::{AtomicBool, AtomicUsize};

use super::Store;

/// A store releases and a load acquires. Old values are kept, because a load may be stale.
pub(crate) struct ArcSwap<T> {
    current: AtomicUsize,
    versions: Store<Vec<Arc<T>>>,
}

impl<T> ArcSwap<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Self { current: AtomicUsize::new(0), versions: Store::new(vec![value]) }
    }

    pub(crate) fn load(&self) -> Arc<T> {
        self.load_full()
    }

    pub(crate) fn load_full(&self) -> Arc<T> {
        self.version(self.current.load(Acquire))
    }

    pub(crate) fn store(&self, value: Arc<T>) {
        self.swap(value);
    }

    pub(crate) fn swap(&self, value: Arc<T>) -> Arc<T> {
        let index = self.versions.with(|versions| {
            versions.push(value);
            versions.len() - 1
        });
        self.version(self.current.swap(index, Release))
    }

    fn version(&self, index: usize) -> Arc<T> {
        self.versions.with(|versions| versions[index].clone())
    }
}

/// Like the real one, it looks for a change with a relaxed load.
#[derive(Clone)]
pub(crate) struct Cache<T> {
    source: Arc<ArcSwap<T>>,
    cached: Arc<T>,
}

impl<T> Cache<T> {
    pub(crate) fn new(source: Arc<ArcSwap<T>>) -> Self {
        Self { cached: source.load_full(), source }
    }

    pub(crate) fn load(&mut self) -> &Arc<T> {
        if !Arc::ptr_eq(&self.cached, &self.source.version(self.source.current.load(Relaxed))) {
            self.cached = self.source.load_full();
        }
        &self.cached
    }
}

/// One swap that acquires and releases, as `AtomicCell::swap` is.
pub(crate) struct Handoff<T> {
    order: AtomicBool,
    value: Store<Option<Box<T>>>,
}

impl<T> Handoff<T> {
    pub(crate) fn empty() -> Self {
        Self { order: AtomicBool::new(false), value: Store::new(None) }
    }

    pub(crate) fn swap(&self, value: Option<Box<T>>) -> Option<Box<T>> {
        self.order.swap(value.is_some(), AcqRel);
        self.value.with(|slot| std::mem::replace(slot, value))
    }
}

/// `get` finds nothing unless something else orders it after the value was set.
pub(crate) struct OnceLock<T> {
    set: AtomicBool,
    value: std::sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    pub(crate) fn new() -> Self {
        Self { set: AtomicBool::new(false), value: std::sync::OnceLock::new() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.set.load(Acquire).then(|| self.value.get()).flatten()
    }

    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        if let Some(value) = self.get() {
            return value;
        }
        let value = make();
        if self.set.compare_exchange(false, true, Release, Relaxed).is_err() {
            self.set.load(Acquire);
        }
        self.value.get_or_init(|| value)
    }
}
