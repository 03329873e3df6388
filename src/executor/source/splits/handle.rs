//! The caller's end of a source that is read in splits.

use std::{fmt, iter};

use super::queue::{End, Item, Queue};
use crate::executor::source::intake::Intake;
use crate::executor::{BoxError, FeedError, JobError, NoPosition};
use crate::source::Generator;
use crate::sync::Arc;

/// An [`Intake`], whatever its types.
pub(super) trait AnyIntake: Send + Sync {
    fn name(&self) -> &str;
    fn wait_while(&self, condition: &mut dyn FnMut() -> bool) -> Result<(), FeedError>;
    fn is_ahead(&self) -> bool;
    fn add_backlog(&self, splits: usize);
}

impl<T: Send + Sync, G: Generator<T> + Send, P: Send> AnyIntake for Intake<T, G, P> {
    fn name(&self) -> &str {
        self.name()
    }

    fn wait_while(&self, condition: &mut dyn FnMut() -> bool) -> Result<(), FeedError> {
        self.wait_while(condition)
    }

    fn is_ahead(&self) -> bool {
        let mut locked = self.lock();
        locked.check_pause();
        locked.is_ahead()
    }

    fn add_backlog(&self, splits: usize) {
        self.add_backlog(splits);
    }
}

/// Takes the splits of a source that the workers read, on any thread of yours.
/// [`Job::read_splits`](crate::executor::Job::read_splits) makes one.
///
/// That thread may block on its input for as long as it likes. End it as you would a
/// [`Feed`](crate::executor::Feed). `P` is the type of its position, if its source is saved.
///
/// ```
/// use std::ops::Range;
/// use std::sync::mpsc;
/// use waterline::executor::{Job, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// let lines = ["10", "30", "20", "40", "35"];
/// let mut job = Job::new();
/// let generator = BoundedOutOfOrderness::ascending();
/// let (feed, events) = job.source("read", generator, SourceOptions::new());
/// let mut splits = job.read_splits(feed, move |range: Range<usize>, block| {
///     for line in &lines[range] {
///         block.push(*line, Timestamp::from_millis(line.parse()?));
///     }
///     Ok(())
/// });
/// let (sender, late) = mpsc::channel();
/// job.for_each("late", &events, move |event| {
///     if event.is_late() {
///         sender.send(*event.value())?;
///     }
///     Ok(())
/// });
///
/// let running = job.start()?;
/// splits.push_all([0..2, 2..4, 4..5])?;
/// splits.close();
/// running.join(Shutdown::Wait)?;
/// assert_eq!(late.iter().collect::<Vec<_>>(), ["20", "35"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "splits that are dropped without `close` fail their job"]
pub struct Splits<S, P = NoPosition> {
    queue: Arc<Queue<S, P>>,
    intake: Arc<dyn AnyIntake>,
    open: bool,
}

impl<S> Splits<S> {
    /// Hands over the next split. Once there are
    /// [`queue_capacity`](crate::executor::Job::queue_capacity) of them for each worker and one more,
    /// it blocks until half are done.
    ///
    /// # Errors
    ///
    /// If the job has not started, or has stopped.
    pub fn push(&mut self, split: S) -> Result<(), FeedError> {
        self.add(iter::once(Item::Split(split, None)))
    }

    /// Hands over splits that are at hand and small, such as ranges. It waits for room only once.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push).
    pub fn push_all(&mut self, splits: impl IntoIterator<Item = S>) -> Result<(), FeedError> {
        // An iterator that blocked under the queue's lock would hold up the workers.
        let splits = Vec::from_iter(splits);
        self.add(splits.into_iter().map(|split| Item::Split(split, None)))
    }
}

/// For a source that is saved in checkpoints. A checkpoint has a split's events and its position, or
/// neither.
#[cfg(feature = "recovery")]
impl<S, P: serde::Serialize> Splits<S, P> {
    /// As [`push`](Splits::push). `position` is where reading would go on after this split. Ask the
    /// feed for [the last one](crate::executor::Feed::position) before you give it to the job.
    ///
    /// # Errors
    ///
    /// If the job has not started, or has stopped.
    pub fn push_at(&mut self, split: S, position: P) -> Result<(), FeedError> {
        self.add(iter::once(Item::Split(split, Some(position))))
    }
}

impl<S, P> Splits<S, P> {
    pub(super) fn new(queue: Arc<Queue<S, P>>, intake: Arc<dyn AnyIntake>) -> Self {
        Self { queue, intake, open: true }
    }

    fn add(&mut self, splits: impl ExactSizeIterator<Item = Item<S, P>>) -> Result<(), FeedError> {
        let capacity = self.queue.capacity();
        // Waiting until half have gone spares the workers a wake for each split.
        let is_full = self.queue.unfinished() >= capacity;
        self.intake.wait_while(&mut || is_full && self.queue.is_above(capacity / 2))?;
        self.intake.add_backlog(splits.len());
        self.queue.add(splits);
        Ok(())
    }

    /// Blocks until the source has taken every split so far, so that the next checkpoint has them.
    ///
    /// # Errors
    ///
    /// If the job has not started, or stops, as it does when a split cannot be read.
    pub fn flush(&mut self) -> Result<(), FeedError> {
        self.intake.wait_while(&mut || self.queue.is_above(0))
    }

    /// Blocks while the source is too far ahead [of the others](crate::executor::Job::max_drift).
    /// Splits that have been handed over are read all the same.
    ///
    /// # Errors
    ///
    /// If the job has not started, or stops.
    pub fn wait_while_paused(&self) -> Result<(), FeedError> {
        self.intake.wait_while(&mut || self.intake.is_ahead())
    }

    /// Ends the input after the splits so far, without waiting for them.
    pub fn close(mut self) {
        self.end(End::Close);
    }

    /// Fails the job with `error` after the splits so far, as
    /// [`Feed::fail`](crate::executor::Feed::fail) does.
    pub fn fail(mut self, error: impl Into<BoxError>) {
        self.end(End::Fail(JobError::failed(self.intake.name(), error)));
    }

    fn end(&mut self, end: End) {
        self.open = false;
        self.queue.add(iter::once(Item::End(end)));
    }
}

impl<S, P> Drop for Splits<S, P> {
    fn drop(&mut self) {
        if self.open {
            self.end(End::Fail(JobError::Unclosed { transform: self.intake.name().into() }));
        }
    }
}

impl<S, P> fmt::Debug for Splits<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Splits").field("source", &self.intake.name()).finish_non_exhaustive()
    }
}
