//! The phases of a job, and what takes it from one to the next.
//!
//! ```text
//! Running ─▶ Closing ─▶ Finishing ─▶ Saving ─▶ Finished     with no checkpoints, it skips Saving
//!    └──────────┴───────────┴──────────┴─▶ Draining ─▶ Failed     `Fail` skips Draining
//! ```
//!
//! Any thread may ask for a change, and changes are made one at a time under a lock. The phase is
//! also kept in an atomic, since each push reads it. It only moves forwards.
//!
//! The race that matters is between a failure and the end of the job. One of them comes first and
//! stands: a job that is `Finished` has no failure, and one that is `Failed` has the first.

use crate::Shutdown;
use crate::sync::{AtomicUsize, Mutex, Ordering, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nobody has said how the job is to end.
    Running,
    /// The caller waits for the end. The sources may still be open.
    Closing,
    /// Every step is done, and the sinks are finishing.
    Finishing,
    /// The sinks have finished, and only the last checkpoint is left.
    Saving,
    /// The job has failed. It takes no more input, and what it has taken runs its course.
    Draining,
    Finished,
    Failed,
}

impl Phase {
    /// In the order of their numbers.
    const ALL: [Self; 7] = [
        Self::Running,
        Self::Closing,
        Self::Finishing,
        Self::Saving,
        Self::Draining,
        Self::Finished,
        Self::Failed,
    ];

    /// `None` if `change` comes too late or too early to count.
    fn after<E>(self, change: &Change<E>) -> Option<Self> {
        match (self, change) {
            (Self::Finished | Self::Failed, _) => None,
            (Self::Running | Self::Closing, Change::Close(_)) => Some(Self::Closing),
            (Self::Closing, Change::StepsDone) => Some(Self::Finishing),
            (Self::Finishing, Change::SinksFinished) => Some(Self::Saving),
            (Self::Finishing | Self::Saving, Change::Finish) => Some(Self::Finished),
            (Self::Draining, Change::Drained) => Some(Self::Failed),
            (_, Change::Drain(_)) => Some(Self::Draining),
            (_, Change::Fail(_)) => Some(Self::Failed),
            _ => None,
        }
    }
}

pub(crate) enum Change<E> {
    /// The caller says how the job is to end. A later call can only make that more forceful.
    Close(Shutdown),
    StepsDone,
    /// In a job that has its last checkpoint to take.
    SinksFinished,
    Finish,
    /// Fails the job once what it has taken has run its course.
    Drain(E),
    Drained,
    /// Fails the job now.
    Fail(E),
}

pub(crate) struct Life<E> {
    /// Written only under the lock of `ending`.
    phase: AtomicUsize,
    ending: Mutex<Ending<E>>,
}

struct Ending<E> {
    shutdown: Option<Shutdown>,
    failure: Option<E>,
}

impl<E> Default for Life<E> {
    fn default() -> Self {
        Self {
            phase: AtomicUsize::new(Phase::Running as usize),
            ending: Mutex::new(Ending { shutdown: None, failure: None }),
        }
    }
}

impl<E> Life<E> {
    /// Returns the new phase, unless the change does not count. The caller must then wake those who
    /// wait for a change.
    pub(crate) fn change(&self, change: Change<E>) -> Option<Phase> {
        let mut ending = lock(&self.ending);
        let next = self.phase().after(&change)?;
        match change {
            Change::Close(how) => {
                if ending.shutdown.is_some_and(|before| before as u8 >= how as u8) {
                    return None;
                }
                ending.shutdown = Some(how);
            }
            Change::Drain(error) | Change::Fail(error) if ending.failure.is_none() => {
                ending.failure = Some(error);
            }
            _ => {}
        }
        // Pairs with the loads below: whoever sees a phase sees the work that led to it.
        self.phase.store(next as usize, Ordering::Release);
        Some(next)
    }

    pub(crate) fn phase(&self) -> Phase {
        Phase::ALL[self.phase.load(Ordering::Acquire)]
    }

    /// Whether it is in `phase`, or in one that is listed after it.
    #[inline]
    pub(crate) fn is_at_least(&self, phase: Phase) -> bool {
        self.phase.load(Ordering::Acquire) >= phase as usize
    }

    /// How the caller wants the job to end, once they have said.
    pub(crate) fn shutdown(&self) -> Option<Shutdown> {
        lock(&self.ending).shutdown
    }

    /// The first failure, for the first who asks once the job is `Failed`.
    pub(crate) fn take_failure(&self) -> Option<E> {
        lock(&self.ending).failure.take()
    }
}
