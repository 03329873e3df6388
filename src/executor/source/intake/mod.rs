//! One source at run time: its partitions, and the events that wait to be sent.
//!
//! The caller's threads push, so a thread that blocks on input is never the job's own. Everything
//! happens under the source's one lock, through [`Locked`], whose methods are filed by job:
//!
//! | File | Job |
//! | --- | --- |
//! | `members` | Adding and ending partitions, and what the caller says of them |
//! | `taking` | Running the generators over events |
//! | `sending` | When events go on: once they fill a bundle, fire a timer, or have lingered |
//! | `pausing` | Waiting for room, and alignment |
//! | `saving` | The source's section of a checkpoint |

mod members;
mod pausing;
#[cfg(feature = "recovery")]
mod saving;
mod sending;
mod taking;

use std::sync::TryLockError;

pub(super) use members::OpenPartition;
pub(super) use pausing::Waiting;

use super::SourceOptions;
use super::link::{Link, Tally};
use super::options::Interval;
use super::positions::{Origins, Positions};
use crate::Timestamp;
use crate::executor::checkpointing::Section;
use crate::executor::control::{Control, Step};
use crate::executor::spares::Spares;
use crate::executor::warning::RateLimit;
use crate::executor::{BoxError, Event, FeedError, JobError};
use crate::source::{Generator, Partitions};
use crate::sync::{Arc, AtomicUsize, Instant, Mutex, MutexGuard, OnceLock, lock, thread};

/// How often a feeder that finds the lock taken gives way before it sleeps on it.
const YIELDS: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// It has one partition, which has the source's name.
    Single,
    /// Explanations name the slowest partition.
    Partitioned,
    /// Its events carry watermarks from elsewhere.
    Relay,
}

pub(super) struct Intake<T, G, P> {
    name: Arc<str>,
    control: Arc<Control>,
    form: Form,
    interval: Interval,
    /// Any later timestamp is taken for a mistake.
    latest: Timestamp,
    /// Splits that have been handed over, and have yet to be taken.
    backlog: AtomicUsize,
    /// The link's, for lanes, which do not have the lock.
    spares: OnceLock<Spares<Event<T>>>,
    state: Mutex<State<T, G, P>>,
}

struct State<T, G, P> {
    partitions: Partitions<Arc<str>, G, T>,
    events: Vec<Event<T>>,
    /// A lane took that list from the spares, and will take the next itself.
    has_lanes_list: bool,
    tally: Tally,
    outlier_warnings: RateLimit,
    /// The handles that have yet to be closed.
    handles: usize,
    /// Events since the generators' last periodic call.
    unticked: u64,
    ticked_at: Timestamp,

    /// `None` until the job starts.
    link: Option<Link<T>>,
    bundle_size: usize,
    /// Whether the consumers had room for more at the last look. Before the start they have none.
    had_room: bool,
    /// Feeders that wait for room.
    waiting: usize,
    /// Since when there has been something to send.
    unsent_since: Option<Instant>,
    /// A push that brings the events to this number, or the watermark past this time, has more to do.
    attend_at: usize,
    awaited: Timestamp,
    /// When a feeder last sent.
    sent_at: Option<Instant>,

    positions: Positions<P>,
    /// Only a source that is saved in checkpoints has these two.
    origins: Option<Origins<G>>,
    save: Option<Save<T, G, P>>,
    /// Some events were taken whose position never came, so no checkpoint may have them.
    is_torn: bool,
    /// From the checkpoint, if the source had ended.
    last_watermark: Option<Timestamp>,
}

type Save<T, G, P> = fn(&State<T, G, P>, &Step) -> Result<Section, BoxError>;

/// A source, while its lock is held.
pub(super) struct Locked<'a, T, G, P> {
    intake: &'a Intake<T, G, P>,
    state: MutexGuard<'a, State<T, G, P>>,
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    pub(super) fn new(
        name: Arc<str>,
        control: Arc<Control>,
        options: &SourceOptions,
        form: Form,
    ) -> Self {
        let mut partitions = options.partitions();
        // Nothing can be read before the job starts, so silence is not timed.
        partitions.set_all_paused(true, Timestamp::MIN);
        let state = State {
            partitions,
            events: Vec::new(),
            has_lanes_list: false,
            tally: Tally::default(),
            outlier_warnings: RateLimit::default(),
            handles: 1,
            unticked: 0,
            ticked_at: Timestamp::MIN,
            link: None,
            bundle_size: 0,
            had_room: false,
            waiting: 0,
            unsent_since: None,
            attend_at: 0,
            awaited: Timestamp::MAX,
            sent_at: None,
            positions: Positions::restore(Vec::new()),
            origins: None,
            save: None,
            is_torn: false,
            last_watermark: None,
        };
        Self {
            name,
            control,
            form,
            interval: options.interval(),
            latest: options.latest_time(),
            backlog: AtomicUsize::new(0),
            spares: OnceLock::new(),
            state: Mutex::new(state),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn control(&self) -> &Arc<Control> {
        &self.control
    }

    /// The list that came back last, which may still be in this core's cache.
    pub(super) fn spare_list(&self) -> Vec<Event<T>> {
        self.spares.get().map_or_else(Vec::new, Spares::take)
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Locked<'_, T, G, P> {
        match self.state.try_lock() {
            Ok(state) => Locked { intake: self, state },
            Err(taken) => {
                drop(taken);
                Locked { intake: self, state: self.lock_contended() }
            }
        }
    }

    /// Two threads that spun or slept on the lock would pass it to and fro at every event. One that
    /// gives way lets the other push a run of events, with the state in its own cache.
    #[cold]
    #[inline(never)]
    fn lock_contended(&self) -> MutexGuard<'_, State<T, G, P>> {
        for _ in 0..YIELDS {
            thread::yield_now();
            if let Some(locked) = self.try_lock() {
                return locked.state;
            }
        }
        lock(&self.state)
    }

    fn try_lock(&self) -> Option<Locked<'_, T, G, P>> {
        let state = match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(state)) => state.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        Some(Locked { intake: self, state })
    }

    /// For a change that can also be made before the job starts.
    pub(super) fn lock_unless_stopped(&self) -> Result<Locked<'_, T, G, P>, FeedError> {
        // Before the lock, since a feeder may be stuck in its own code with that.
        if self.control.is_refusing() { Err(FeedError::Stopped) } else { Ok(self.lock()) }
    }

    /// Locks the source to take events, whether or not there is room for them.
    #[inline(always)]
    pub(super) fn enter(&self) -> Result<Locked<'_, T, G, P>, FeedError> {
        let mut locked = self.lock();
        // Under the lock, so that a failed job's last look at the source sees all that it took.
        self.control.accepting()?;
        if locked.state.link.is_none() {
            return Err(FeedError::NotStarted);
        }
        locked.time_events();
        Ok(locked)
    }

    /// Fails the job once what the sources have taken has run its course.
    pub(super) fn fail_input(&self, error: impl Into<BoxError>) {
        self.control.fail_input(JobError::failed(&self.name, error));
    }

    #[cold]
    fn refuse_unit(&self, at: Timestamp) -> FeedError {
        let error = FeedError::WrongUnit { at };
        self.fail_input(error.clone());
        error
    }

    /// Fails the job now, and returns what to tell the feeder.
    #[cold]
    fn fail(&self, error: JobError) -> FeedError {
        self.control.fail(error);
        FeedError::Stopped
    }

    /// The steady clock, so that setting the system's changes no timeout or interval. It is not read
    /// once the job has failed, since every partition is then silent whatever its input has.
    fn read_clock(&self, partitions: &mut Partitions<Arc<str>, G, T>) -> Timestamp {
        match self.control.accepting() {
            Ok(engine) => partitions.read_clock(engine.clock()),
            Err(_) => Timestamp::MIN,
        }
    }
}

impl<T, G: Generator<T>, P> Locked<'_, T, G, P> {
    fn now(&mut self) -> Timestamp {
        self.intake.read_clock(&mut self.state.partitions)
    }

    pub(crate) fn watermark(&self) -> Timestamp {
        self.state.partitions.watermark()
    }

    pub(crate) fn tally(&self) -> Tally {
        self.state.tally
    }
}
