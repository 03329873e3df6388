use std::fmt;

use super::intake::{Intake, OpenPartition};
use super::{NoPosition, Source};
use crate::Timestamp;
use crate::executor::{BoxError, FeedError};
use crate::source::{Arrival, Generator};

/// Takes the events of one partition of a source, on any thread of yours.
///
/// That thread may block on its input for as long as it likes. What it has pushed goes on its way
/// within a few milliseconds, and a job that fails does not wait for it.
///
/// End it with [`close`](Self::close) or [`fail`](Self::fail). Dropping it, as a panic does, fails
/// the job, since the input may be incomplete. `P` is the type of its position, if its source is
/// saved in checkpoints.
///
/// ```
/// use std::thread;
/// use waterline::executor::{Job, JobError, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// let mut job = Job::new();
/// let generator = BoundedOutOfOrderness::ascending();
/// let (mut feed, _lines) = job.source("read", generator, SourceOptions::new());
/// let running = job.start()?;
///
/// thread::spawn(move || {
///     for line in ["10", "20", "thirty"] {
///         match line.parse() {
///             Ok(millis) if feed.push(line, Timestamp::from_millis(millis)).is_ok() => {}
///             Ok(_) => return,
///             Err(error) => return feed.fail(error),
///         }
///     }
///     feed.close();
/// });
///
/// let Err(JobError::Failed { error, .. }) = running.join(Shutdown::Wait) else { panic!() };
/// assert!(error.is::<std::num::ParseIntError>());
/// # Ok::<(), JobError>(())
/// ```
#[must_use = "a feed that is dropped without `close` fails its job"]
pub struct Feed<T, G: Generator<T>, P = NoPosition> {
    source: Source<T, G, P>,
    partition: OpenPartition,
}

impl<T, G: Generator<T>> Feed<T, G> {
    /// Adds an event with timestamp `at`, and says how it stood. It blocks while a step that reads
    /// the source has a full queue.
    ///
    /// # Errors
    ///
    /// If the job has not started or has stopped, the generator has finished the partition, or the
    /// timestamps are in the [wrong unit](FeedError::WrongUnit).
    #[inline]
    pub fn push(&mut self, value: T, at: Timestamp) -> Result<Arrival, FeedError> {
        let mut intake = self.source.intake.wait_for_room()?;
        let arrival = intake.take(&mut self.partition, value, at)?;
        intake.send_if_due()?;
        Ok(arrival)
    }

    /// Pushes events that are at hand, with one lock for each bundle and not for each event.
    ///
    /// The source stands still while the iterator blocks, so give such events to `push`.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push).
    pub fn push_all(
        &mut self,
        events: impl IntoIterator<Item = (T, Timestamp)>,
    ) -> Result<(), FeedError> {
        let mut events = events.into_iter().fuse();
        loop {
            let mut intake = self.source.intake.wait_for_room()?;
            let ended = intake.fill_bundle(&mut self.partition, &mut events);
            intake.send_if_due()?;
            if ended? {
                return Ok(());
            }
        }
    }
}

impl<T, G: Generator<T>, P> Feed<T, G, P> {
    pub(super) fn new(source: Source<T, G, P>, partition: OpenPartition) -> Self {
        Self { source, partition }
    }

    pub(super) fn intake(&self) -> &Intake<T, G, P> {
        &self.source.intake
    }

    #[cfg(feature = "recovery")]
    pub(super) fn partition(&self) -> &OpenPartition {
        &self.partition
    }

    #[inline]
    pub(super) fn parts(&mut self) -> (&Intake<T, G, P>, &mut OpenPartition) {
        (&self.source.intake, &mut self.partition)
    }

    pub(super) fn into_parts(self) -> (Source<T, G, P>, OpenPartition) {
        (self.source, self.partition)
    }

    /// Raises the partition's watermark, whatever its generator says. [`Timestamp::MAX`] finishes
    /// the partition, which must still be closed.
    ///
    /// # Errors
    ///
    /// If the job has stopped, the partition is finished, or `watermark` is in the
    /// [wrong unit](FeedError::WrongUnit).
    pub fn advance(&mut self, watermark: Timestamp) -> Result<(), FeedError> {
        let mut intake = self.intake().lock_unless_stopped()?;
        intake.advance(&self.partition, watermark)?;
        intake.announce()
    }

    /// Marks the partition idle, so that it holds nothing back until its next event, or active.
    ///
    /// # Errors
    ///
    /// If the job has stopped, or the partition is finished.
    pub fn set_idle(&mut self, idle: bool) -> Result<(), FeedError> {
        let mut intake = self.intake().lock_unless_stopped()?;
        intake.set_idle(&self.partition, idle)?;
        intake.announce()
    }

    /// Says whether events are waiting to be read. While they are, the partition does not time out
    /// or follow the clock.
    ///
    /// # Errors
    ///
    /// If the job has stopped, or the partition is finished.
    pub fn set_backlogged(&mut self, backlogged: bool) -> Result<(), FeedError> {
        self.intake().lock_unless_stopped()?.set_backlogged(&self.partition, backlogged)
    }

    /// Whether the partition should not be read for now: it is too far ahead
    /// [of its source](super::SourceOptions::max_drift), its source is too far ahead
    /// [of the others](crate::executor::Job::max_drift), or the source is waiting for room.
    ///
    /// Pushing to it still works, so a thread that feeds several partitions cannot deadlock.
    pub fn is_paused(&self) -> bool {
        self.intake().lock().is_paused(&self.partition)
    }

    /// Blocks while the partition [is paused](Self::is_paused). Call it before each read, on a
    /// thread that feeds nothing else.
    ///
    /// # Errors
    ///
    /// If the job has not started, or stops.
    pub fn wait_while_paused(&self) -> Result<(), FeedError> {
        self.intake().wait_while(|| self.is_paused())
    }

    /// Ends the partition. With the source's last, its watermark goes to the end of time, and the
    /// end is sent on before this returns. In a job that has failed, no watermark moves.
    pub fn close(self) {
        self.source.release(Some(&self.partition));
    }

    /// Fails the job with `error`. No source takes any more, and what they have taken runs its
    /// course first: the windows that the watermark has passed fire, and no others.
    pub fn fail(self, error: impl Into<BoxError>) {
        self.source.fail(error);
    }
}

impl<T, G: Generator<T>, P> fmt::Debug for Feed<T, G, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("source", &self.intake().name()).finish_non_exhaustive()
    }
}
