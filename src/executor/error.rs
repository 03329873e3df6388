use std::panic::{AssertUnwindSafe, catch_unwind};

use super::AnyKey;
use crate::source::SourceError;
use crate::{Error, Explanation, GraphError, Stopped, Timestamp};

/// Any error of yours. A job that it stops gives it back in [`JobError::Failed`].
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a job did not start, or did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// A source, transform or sink returned an error, or asked the engine for something impossible.
    #[error("`{transform}` failed: {error}")]
    #[non_exhaustive]
    Failed {
        /// Its name.
        transform: String,
        /// The error as it was given, to downcast.
        error: BoxError,
    },
    /// Your code panicked.
    #[error("`{transform}` panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The source, transform or sink that the code belongs to.
        transform: String,
        /// The panic's message.
        message: String,
    },
    /// An [`Enforcement`](super::Enforcement) refused a bundle.
    #[error("`{transform}` broke the rule \"{rule}\": {error}")]
    #[non_exhaustive]
    Violation {
        /// The transform.
        transform: String,
        /// The rule's name.
        rule: String,
        /// What the enforcement returned.
        error: BoxError,
    },
    /// A handle on a source was dropped while open, so the input may be incomplete.
    #[error("the source `{transform}` was dropped while open; call `close` at the end of input")]
    #[non_exhaustive]
    Unclosed {
        /// The source.
        transform: String,
    },
    /// The sources have ended, and what is left can never move.
    #[error("the sources have ended and the job can never finish: {explanation}")]
    #[non_exhaustive]
    Stuck {
        /// What holds it. A bundle there stands for events that are still deferred.
        explanation: Box<Explanation<AnyKey>>,
    },
    /// It was ended by [`Handle::abort`](super::Handle::abort) or with
    /// [`Shutdown::Abort`](crate::Shutdown::Abort).
    #[error("the job was aborted")]
    Aborted,
    /// The job failed, and [`join_async`](super::Running::join_async) has returned its error already.
    #[error("the job failed, and an earlier `join_async` has said why")]
    AlreadyReported,
    /// The job cannot be started as it was described.
    #[error("the job cannot start: {error}")]
    #[non_exhaustive]
    Setup {
        /// Why. An error from [`start_with`](super::Job::start_with) is as it was given.
        error: BoxError,
    },
    /// Two transforms have one name.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// The engine would not start, or its propagator panicked.
    #[error(transparent)]
    Engine(Error),
    /// The last checkpoint could not be written, or too many in a row.
    #[cfg(feature = "recovery")]
    #[error(transparent)]
    Checkpoint(CheckpointError),
}

/// Why a job did not [settle](super::Handle::settle).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// The job has failed or been aborted.
    #[error("the job has failed or been aborted; `join` says why")]
    Failed,
    /// The caller is one of the job's own steps or sinks.
    #[error("a step or sink cannot wait for its own job to settle; do that on another thread")]
    WouldDeadlock,
}

/// The last item of a [`Receiver`](super::Receiver) whose job stopped before the end of the stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the job stopped before the end of the stream; `join` says why")]
#[non_exhaustive]
pub struct RecvError;

/// Why a checkpoint was not opened, or not taken.
#[cfg(feature = "recovery")]
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The storage failed, as it does when the disk is full. The last complete checkpoint stands.
    #[error("could not {action} {file}: {error}")]
    #[non_exhaustive]
    Storage {
        /// What was being done.
        action: &'static str,
        /// The file or directory.
        file: String,
        /// What the storage returned.
        error: crate::sync::Arc<std::io::Error>,
    },
    /// A file of a complete checkpoint is missing, or is not as it was written.
    #[error(
        "{file} {problem}; restore the checkpoint directory from a copy, or empty it to start the \
         job and its output again from the beginning"
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        file: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A later release wrote the checkpoint.
    #[error("{file} is in format version {version}, and needs a later release of waterline")]
    #[non_exhaustive]
    Newer {
        /// The file.
        file: String,
        /// Its format version.
        version: u32,
    },
    /// Another job has the directory open.
    #[error("{directory} is in use by another job; wait for that to end, or use another directory")]
    #[non_exhaustive]
    InUse {
        /// The directory.
        directory: String,
    },
    /// The job has nowhere to put a checkpoint.
    #[error("the job takes no checkpoints; make it with `Job::with_checkpoints`")]
    NotEnabled,
    /// The job has ended or failed.
    #[error("the job stopped before the checkpoint was complete; `join` says why")]
    Stopped,
    /// The caller is one of the threads that the checkpoint needs.
    #[error(
        "a step or sink cannot wait for a checkpoint of its own job; call `request_checkpoint` there"
    )]
    WouldDeadlock,
}

#[cfg(feature = "recovery")]
impl CheckpointError {
    pub(super) fn storage(action: &'static str, file: &str, error: std::io::Error) -> Self {
        Self::Storage { action, file: file.into(), error: error.into() }
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped(Stopped::ShutDown) => Self::Aborted,
            error => Self::Engine(error),
        }
    }
}

impl JobError {
    pub(super) fn setup(error: impl Into<BoxError>) -> Self {
        Self::Setup { error: error.into() }
    }

    pub(super) fn failed(transform: &str, error: impl Into<BoxError>) -> Self {
        Self::Failed { transform: transform.into(), error: error.into() }
    }
}

/// Why a source took no event.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum FeedError {
    /// The job has not been started.
    #[error("the job is not running yet; call `start` before feeding it")]
    NotStarted,
    /// The job has failed or been aborted.
    #[error("the job has stopped; `join` says why")]
    Stopped,
    /// The partition's name is in use, or its generator has finished it.
    #[error(transparent)]
    Partition(#[from] SourceError),
    /// A watermark, or several timestamps in a row, were after the year 9999. The job fails with this error too.
    #[error(
        "its timestamps are after the year 9999, and look like {}; a `Timestamp` counts \
         milliseconds, so convert them, or use `SourceOptions::allow_any_time` if they are meant",
        likely_unit(*at)
    )]
    #[non_exhaustive]
    WrongUnit {
        /// The last of them.
        at: Timestamp,
    },
}

/// Nanoseconds since April 1970 are out of range, and so were taken as the end of time.
fn likely_unit(at: Timestamp) -> String {
    if at == Timestamp::MAX {
        "nanoseconds (see `Timestamp::from_nanos`)".into()
    } else {
        let number = at.as_millis();
        let meant = Timestamp::from_micros(number);
        format!("microseconds (`Timestamp::from_micros` makes {number} into {meant})")
    }
}

/// Runs code that belongs to `transform`, and blames it for a panic.
pub(super) fn guarded<T>(
    transform: &str,
    work: impl FnOnce() -> Result<T, JobError>,
) -> Result<T, JobError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(JobError::Panicked { transform: transform.into(), message: message.into() })
    })
}
