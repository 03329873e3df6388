//! What the tasks of one step are told about it.

use super::BoxError;
use super::warning::RateLimit;
use crate::sync::{Arc, Mutex};
use crate::{Timestamp, TransformId};

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) id: TransformId,
    pub(crate) name: Arc<str>,
    pub(crate) order: Order,
    /// The index of each source that can reach the step.
    pub(crate) sources: Arc<[usize]>,
    /// One of those had not ended before the job started.
    pub(crate) has_open_source: bool,
    pub(crate) bundle_size: usize,
    pub(crate) retries: u32,
    /// The engine's work is being recorded.
    pub(crate) is_recorded: bool,
    pub(crate) timers_after_end: u64,
    /// For events that are dropped into a stream which nothing reads.
    pub(crate) drop_warnings: Arc<Mutex<RateLimit>>,
}

/// A step's part in keeping the one order. It does only as much as the steps after it need.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    /// The input has one order, whether or not the step needs it.
    pub(crate) exists: bool,
    /// The step takes its input in that order, and not as it comes.
    pub(crate) is_followed: bool,
    /// A consumer follows it, and so needs the position of each output.
    pub(crate) is_passed_on: bool,
    /// A later union compares these positions with another step's, so they must have the source's
    /// stamps and not the step's own.
    pub(crate) keeps_stamps: bool,
    /// A later step has timers, and so needs the watermark at each event and not only after a batch.
    pub(crate) feeds_timers: bool,
}

impl Settings {
    /// Refuses a checkpoint in which the input had ended, if more could come. All of that would be late.
    pub(crate) fn check_restored(&self, input: Timestamp) -> Result<(), BoxError> {
        let problem = "its input had ended by the checkpoint, and now has a source that has not; \
                       use a new checkpoint directory, or rename the step and `discard` the old name";
        if input == Timestamp::MAX && self.has_open_source { Err(problem.into()) } else { Ok(()) }
    }
}
