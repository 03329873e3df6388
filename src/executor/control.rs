//! What a job's threads and handles share.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::task::Wake;
use std::time::Duration;

use super::scheduler::Scheduler;
use super::{AnyKey, FeedError, JobError};
use crate::sync::{Arc, AtomicBool, Condvar, DashMap, Mutex, OnceLock, Ordering, lock};
use crate::{Engine, Shutdown, TransformId};

/// One transform's counters, by name.
pub(super) type Counters = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub(super) struct Control {
    /// Set when the job starts.
    pub(super) engine: OnceLock<Engine<AnyKey>>,
    pub(super) scheduler: Scheduler,
    /// Wakes the supervisor.
    pub(super) supervisor: Arc<Signal>,
    /// Wakes feeders that alignment has paused.
    pub(super) alignment: Signal,
    pub(super) counters: DashMap<TransformId, Counters>,
    /// How the caller wants the job to end, once they have said.
    pub(super) shutdown: OnceLock<Shutdown>,
    failure: Mutex<Option<JobError>>,
    /// No more input is taken, since the job has failed.
    refusing: AtomicBool,
    stopped: AtomicBool,
}

impl Control {
    /// Fails the job once what the sources have taken has run its course. The first failure stands.
    pub(super) fn fail_input(&self, error: JobError) {
        lock(&self.failure).get_or_insert(error);
        self.refusing.store(true, Ordering::Release);
        self.scheduler.ignore_gates();
        self.alignment.raise();
        self.supervisor.raise();
    }

    /// Fails the job now.
    pub(super) fn fail(&self, error: JobError) {
        self.fail_input(error);
        self.stop();
    }

    pub(super) fn stop(&self) {
        self.refusing.store(true, Ordering::Release);
        self.stopped.store(true, Ordering::Release);
        self.scheduler.close();
        self.alignment.raise();
        self.supervisor.raise();
    }

    pub(super) fn take_failure(&self) -> Option<JobError> {
        lock(&self.failure).take()
    }

    #[inline]
    pub(super) fn is_refusing(&self) -> bool {
        self.refusing.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    /// The engine, if the job takes input.
    #[inline]
    pub(super) fn accepting(&self) -> Result<&Engine<AnyKey>, FeedError> {
        if self.is_refusing() {
            return Err(FeedError::Stopped);
        }
        self.engine.get().ok_or(FeedError::NotStarted)
    }

    /// For the job's own threads and handles, which exist only once it has started.
    pub(super) fn started(&self) -> &Engine<AnyKey> {
        self.engine.get().expect("the job has started")
    }
}

/// A count of changes to wait on: read it, look at what may have changed, then wait for it to move.
///
/// A thread's park token will not do, since the engine's own waits use it up.
#[derive(Default)]
pub(super) struct Signal {
    count: Mutex<u64>,
    raised: Condvar,
}

impl Signal {
    pub(super) fn count(&self) -> u64 {
        *lock(&self.count)
    }

    pub(super) fn raise(&self) {
        *lock(&self.count) += 1;
        self.raised.notify_all();
    }

    pub(super) fn wait(&self, seen: u64, timeout: Option<Duration>) {
        let (count, unchanged) = (lock(&self.count), |count: &mut u64| *count == seen);
        match timeout {
            Some(timeout) => drop(self.raised.wait_timeout_while(count, timeout, unchanged)),
            None => drop(
                self.raised.wait_while(count, unchanged).unwrap_or_else(PoisonError::into_inner),
            ),
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}
