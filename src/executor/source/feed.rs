use std::fmt;
use std::ops::ControlFlow::{Break, Continue};

use super::intake::Intake;
use super::units::UnitCheck;
use super::{NoPosition, Source};
use crate::Timestamp;
use crate::executor::{BoxError, FeedError};
use crate::source::{Arrival, Generator, Partition, PartitionState};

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
    pub(super) source: Source<T, G, P>,
    pub(super) partition: Partition,
    /// Where its position is among the source's, if that is saved.
    pub(super) place: usize,
    pub(super) units: UnitCheck,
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
        let intake = &*self.source.intake;
        let (mut state, now) = intake.admit()?;
        let arrival = intake.take(&mut state, self.partition, &mut self.units, (value, at), now)?;
        intake.taken(&mut state).map(|()| arrival)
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
        let (intake, mut events) = (&*self.source.intake, events.into_iter().fuse());
        loop {
            let (mut state, now) = intake.admit()?;
            let ended = intake.fill(&mut state, self.partition, &mut self.units, &mut events, now);
            intake.taken(&mut state)?;
            if ended? {
                return Ok(());
            }
        }
    }
}

impl<T, G: Generator<T>, P> Feed<T, G, P> {
    /// Raises the partition's watermark, whatever its generator says. [`Timestamp::MAX`] finishes
    /// the partition, which must still be closed.
    ///
    /// # Errors
    ///
    /// If the job has stopped, the partition is finished, or `watermark` is in the
    /// [wrong unit](FeedError::WrongUnit).
    pub fn advance(&mut self, watermark: Timestamp) -> Result<(), FeedError> {
        let intake = self.live()?;
        if watermark > intake.latest && watermark != Timestamp::MAX {
            return Err(intake.refuse_unit(watermark));
        }
        Ok(intake.update(|state, now| state.partitions.advance(self.partition, watermark, now))?)
    }

    /// Marks the partition idle, so that it holds nothing back until its next event, or active.
    ///
    /// # Errors
    ///
    /// If the job has stopped, or the partition is finished.
    pub fn set_idle(&mut self, idle: bool) -> Result<(), FeedError> {
        Ok(self
            .live()?
            .update(|state, now| state.partitions.set_idle(self.partition, idle, now))?)
    }

    /// Says whether events are waiting to be read. While they are, the partition does not time out
    /// or follow the clock.
    ///
    /// # Errors
    ///
    /// If the job has stopped, or the partition is finished.
    pub fn set_backlogged(&mut self, backlogged: bool) -> Result<(), FeedError> {
        let (intake, partition) = (self.live()?, self.partition);
        Ok(intake
            .update(|state, now| state.partitions.set_backlogged(partition, backlogged, now))?)
    }

    /// Whether the partition should not be read for now: it is too far ahead
    /// [of its source](super::SourceOptions::max_drift), its source is too far ahead
    /// [of the others](crate::executor::Job::max_drift), or the source is waiting for room.
    ///
    /// Pushing to it still works, so a thread that feeds several partitions cannot deadlock.
    pub fn is_paused(&self) -> bool {
        let intake = &*self.source.intake;
        let mut state = intake.lock();
        intake.check_pause(&mut state);
        // Once the job has failed nothing would resume it, and the next push says so.
        state.partitions.state(self.partition) == PartitionState::Paused
            && !intake.control.is_refusing()
    }

    /// Blocks while the partition [is paused](Self::is_paused). Call it before each read, on a
    /// thread that feeds nothing else.
    ///
    /// # Errors
    ///
    /// If the job has not started, or stops.
    pub fn wait_while_paused(&self) -> Result<(), FeedError> {
        let control = &self.source.intake.control;
        control.feeders.watch(|| match control.accepting() {
            Ok(_) if self.is_paused() => Continue(None),
            accepting => Break(accepting.map(drop)),
        })
    }

    /// Ends the partition. With the source's last, its watermark goes to the end of time. In a job
    /// that has failed, no watermark moves.
    pub fn close(self) {
        if let Ok(intake) = self.live() {
            // It is refused only if the partition is finished already.
            let _ = intake.update(|state, now| {
                state.forget_origin(self.place);
                state.partitions.finish(self.partition, now)
            });
        }
        self.source.release();
    }

    /// Fails the job with `error`. No source takes any more, and what they have taken runs its
    /// course first: the windows that the watermark has passed fire, and no others.
    pub fn fail(self, error: impl Into<BoxError>) {
        self.source.fail(error);
    }

    fn live(&self) -> Result<&Intake<T, G, P>, FeedError> {
        let intake = &*self.source.intake;
        if intake.control.is_refusing() { Err(FeedError::Stopped) } else { Ok(intake) }
    }
}

impl<T, G: Generator<T>, P> fmt::Debug for Feed<T, G, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("source", &self.source.intake.name).finish_non_exhaustive()
    }
}
