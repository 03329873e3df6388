//! The event timers that a job waits for, so that a source can hurry the watermark that fires one.
//!
//! It is only a hint, and orders nothing. With a stale one, events linger or go a little early.

use crate::Timestamp;
use crate::sync::{Arc, AtomicI64, CachePadded, Mutex, Ordering, lock};

/// Only sources take its lock, once the job has started.
#[derive(Default)]
pub(crate) struct Awaited(Mutex<Vec<FirstTimer>>);

/// The time of one shard's first event timer.
#[derive(Clone)]
pub(crate) struct FirstTimer(Arc<CachePadded<AtomicI64>>);

impl Awaited {
    pub(crate) fn add_shard(&self) -> FirstTimer {
        let timer = FirstTimer(Arc::new(AtomicI64::new(Timestamp::MAX.as_millis()).into()));
        lock(&self.0).push(timer.clone());
        timer
    }

    /// The earliest that `watermark` has not passed, or the end of time.
    pub(super) fn first_from(&self, watermark: Timestamp) -> Timestamp {
        let shards = lock(&self.0);
        let times = shards.iter().map(|it| Timestamp::from_millis(it.0.load(Ordering::Relaxed)));
        times.filter(|time| *time >= watermark).min().unwrap_or(Timestamp::MAX)
    }
}

impl FirstTimer {
    /// The end of time stands for none.
    pub(crate) fn set(&self, time: Timestamp) {
        self.0.store(time.as_millis(), Ordering::Relaxed);
    }
}
