//! What a job's tasks share with the thread that writes its checkpoints.
//!
//! That thread wants a barrier, and the supervisor begins it. Each source sends it behind the events
//! that it has taken, and hands in its state. A task that has it from every sender does the same.
//! The thread stores those sections as one checkpoint, and then has the sinks publish.

use super::schedule::{Barriers, Signal};
use super::{BoxError, JobError};
use crate::TransformId;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering, lock};

#[derive(Default)]
pub(super) struct Checkpointing {
    pub(super) enabled: bool,
    /// Only the supervisor begins a barrier, so that none begins while it judges the job to be over.
    pub(super) wanted: AtomicU64,
    pub(super) barriers: Barriers,
    pub(super) sections: Mutex<Vec<Section>>,
    /// How many sinks have been told to publish, and have yet to.
    pub(super) publishing: AtomicUsize,
    /// The sinks have finished, and only the last checkpoint is left.
    pub(super) job_is_done: AtomicBool,
    #[cfg(feature = "recovery")]
    pub(super) requests: Mutex<Requests>,
    /// Raised at each change that the thread waits for.
    pub(super) signal: Signal,
}

#[cfg(feature = "recovery")]
#[derive(Default)]
pub(super) struct Requests {
    pub(super) any: bool,
    pub(super) replies: Vec<crate::sync::Sender<Result<u64, super::error::CheckpointError>>>,
}

pub(super) type OnComplete = Box<dyn FnOnce(&Checkpointing) -> Result<(), JobError> + Send>;

/// A state that has been written. The call reads it back, and returns its bytes if that went well.
pub(super) struct Encoded(pub(super) Box<dyn FnOnce() -> Result<Vec<u8>, BoxError> + Send>);

/// What one source, shard or sink hands in at a barrier.
pub(super) struct Section {
    pub(super) step: TransformId,
    pub(super) state: Option<Encoded>,
    /// Called if the checkpoint is completed.
    pub(super) on_complete: Option<OnComplete>,
}

impl Checkpointing {
    pub(super) fn hand_in(&self, section: Section) {
        lock(&self.sections).push(section);
        self.signal.raise();
    }

    pub(super) fn note_published(&self) {
        self.publishing.fetch_sub(1, Ordering::AcqRel);
        self.signal.raise();
    }

    pub(super) fn note_job_done(&self) {
        if !self.job_is_done.swap(true, Ordering::AcqRel) {
            self.signal.raise();
        }
    }
}
