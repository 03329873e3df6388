//! What a job's tasks share with the coordinator, which is the thread that writes its checkpoints.
//!
//! The coordinator wants a barrier, and the supervisor begins it. Each source sends it behind the
//! events that it has taken, and hands in its state. A task that has it from every sender does the
//! same. The coordinator stores those sections as one checkpoint, and then has the sinks publish.

use std::time::Duration;

use super::answer::{Answer, Questions};
#[cfg(feature = "recovery")]
use super::error::CheckpointError;
use super::schedule::{Barriers, Signal};
use super::{BoxError, JobError};
#[cfg(feature = "recovery")]
use crate::engine::Responder;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering, lock};
use crate::{Timestamp, TransformId};

#[derive(Default)]
pub(super) struct Checkpointing {
    is_enabled: bool,
    /// How many barriers the coordinator has asked for.
    wanted: AtomicU64,
    pub(super) barriers: Barriers,
    sections: Mutex<Vec<Section>>,
    /// How many sinks have been told to publish, and have yet to.
    publishing: AtomicUsize,
    /// How many receivers have yet to deal with events that the next checkpoint would not repeat.
    readers: AtomicUsize,
    /// Somebody who does not wait has asked for a checkpoint.
    is_requested: AtomicBool,
    #[cfg(feature = "recovery")]
    checkpoint_waiters: Questions<Result<u64, CheckpointError>>,
    catch_up_waiters: Questions<()>,
    history: Mutex<History>,
    /// Raised at each change that the coordinator waits for.
    pub(super) signal: Signal,
}

/// The checkpoints of this run, for metrics.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(super) struct History {
    pub(super) completed: u64,
    pub(super) failed: u64,
    pub(super) newest: Option<Completed>,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(super) struct Completed {
    /// By the steady clock, as is how long it took.
    pub(super) at: Timestamp,
    pub(super) took: Duration,
    /// Of the steps' states.
    pub(super) bytes: usize,
}

/// What the coordinator has been asked since it last looked.
#[cfg(feature = "recovery")]
pub(super) struct Requests {
    pub(super) wants_checkpoint: bool,
    pub(super) checkpoint_waiters: Vec<Responder<Result<u64, CheckpointError>>>,
    /// They wait for a checkpoint only if one is due anyway.
    pub(super) catch_up_waiters: Vec<Responder<()>>,
}

pub(super) type Pieces = Vec<Vec<u8>>;

pub(super) type OnComplete = Box<dyn FnOnce(&Checkpointing) -> Result<(), JobError> + Send>;

/// A state that has been written. The call reads it back, and returns its bytes if that went well.
///
/// They are in pieces, since one buffer would take up to twice their room as it grew.
pub(super) struct Encoded(pub(super) Box<dyn FnOnce() -> Result<Pieces, BoxError> + Send>);

/// What one source, shard or sink hands in at a barrier.
pub(super) struct Section {
    pub(super) step: TransformId,
    pub(super) state: Option<Encoded>,
    /// Called if the checkpoint is completed.
    pub(super) on_complete: Option<OnComplete>,
}

/// For the supervisor and the tasks.
impl Checkpointing {
    pub(super) fn enabled() -> Self {
        Self { is_enabled: true, ..Self::default() }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Only the supervisor calls this, so that no barrier begins while it judges the job to be at rest.
    pub(super) fn begin_wanted_barrier(&self) {
        self.barriers.begin(self.wanted.load(Ordering::Acquire));
    }

    pub(super) fn hand_in(&self, section: Section) {
        lock(&self.sections).push(section);
        self.signal.raise();
    }

    /// Keeps the checkpoint's waiters waiting until [`note_published`](Self::note_published).
    pub(super) fn expect_publication(&self) {
        self.publishing.fetch_add(1, Ordering::AcqRel);
    }

    pub(super) fn note_published(&self) {
        self.publishing.fetch_sub(1, Ordering::AcqRel);
        self.signal.raise();
    }

    /// Keeps checkpoints from being stored until [`release_for_reader`](Self::release_for_reader). Call
    /// it before handing in the sink's section.
    pub(super) fn hold_for_reader(&self) {
        self.readers.fetch_add(1, Ordering::AcqRel);
    }

    pub(super) fn release_for_reader(&self) {
        self.readers.fetch_sub(1, Ordering::AcqRel);
        self.signal.raise();
    }

    pub(super) fn waits_for_reader(&self) -> bool {
        self.readers.load(Ordering::Acquire) > 0
    }

    #[cfg(feature = "metrics")]
    pub(super) fn history(&self) -> History {
        *lock(&self.history)
    }

    /// Answered once the checkpoints that are under way, requested or owed to the clock are over.
    pub(super) fn catch_up(&self) -> Answer<()> {
        let answer = Answer::ask(&self.catch_up_waiters);
        self.signal.raise();
        answer
    }
}

/// For handles, and for the coordinator.
#[cfg(feature = "recovery")]
impl Checkpointing {
    pub(super) fn request(&self) {
        self.is_requested.store(true, Ordering::Release);
        self.signal.raise();
    }

    pub(super) fn request_and_wait(&self) -> Answer<Result<u64, CheckpointError>> {
        let answer = Answer::ask(&self.checkpoint_waiters);
        self.signal.raise();
        answer
    }

    pub(super) fn take_requests(&self) -> Requests {
        // These first, so that whatever was requested before them is seen below.
        let catch_up_waiters = self.catch_up_waiters.take();
        let checkpoint_waiters = self.checkpoint_waiters.take();
        let is_requested = self.is_requested.swap(false, Ordering::AcqRel);
        let wants_checkpoint = is_requested || !checkpoint_waiters.is_empty();
        Requests { wants_checkpoint, checkpoint_waiters, catch_up_waiters }
    }

    /// Whoever waits, now or later, hears that the job has stopped.
    pub(super) fn refuse_requests(&self) {
        self.checkpoint_waiters.close();
        self.catch_up_waiters.close();
    }

    /// The caller must then wake the supervisor.
    pub(super) fn want_barrier(&self) {
        self.wanted.fetch_add(1, Ordering::AcqRel);
    }

    /// The sections of the present barrier, once there are `expected` of them.
    pub(super) fn take_sections(&self, expected: usize) -> Option<Vec<Section>> {
        let mut sections = lock(&self.sections);
        (sections.len() == expected).then(|| std::mem::take(&mut *sections))
    }

    pub(super) fn note_completed(&self, completed: Completed) {
        let mut history = lock(&self.history);
        history.completed += 1;
        history.newest = Some(completed);
    }

    pub(super) fn note_failed(&self) {
        lock(&self.history).failed += 1;
    }

    pub(super) fn is_published(&self) -> bool {
        self.publishing.load(Ordering::Acquire) == 0
    }
}
