use std::panic::{AssertUnwindSafe, catch_unwind};

use super::AnyKey;
use crate::source::SourceError;
use crate::{Error, Explanation, GraphError, Stopped};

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
