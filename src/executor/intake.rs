//! One source at run time: its partitions, the events that wait to be sent, and its position.
//!
//! The caller's threads push, so a thread that blocks on input is never the job's own. Events gather
//! under a lock until they fill a bundle, or until the supervisor finds that they have lingered.
//! Events and the position that passes them go to the engine in one batch.

use std::mem;
use std::sync::TryLockError;
use std::time::Duration;

use super::control::Control;
use super::outbox::Outbox;
use super::relay::Receipt;
use super::source::Interval;
use super::stream::{Outlet, Port};
use super::{AnyKey, Event, FeedError, JobError};
use crate::source::{Arrival, External, Generator, Partition, Partitions};
use crate::sync::{Arc, Instant, Mutex, MutexGuard, lock};
use crate::{Bundle, Commit, Engine, Timestamp};

/// How long events wait for more to join their bundle.
const LINGER: Duration = Duration::from_millis(2);
/// How often a source that depends on the clock looks at it. It may be a manual one.
const CLOCK_POLL: Duration = Duration::from_millis(10);

/// What the supervisor needs of a source, whatever its types.
pub(super) trait Driven: Send + Sync {
    fn name(&self) -> &str;
    fn connect(&self, position: Bundle, bundle_size: usize, group: Option<Membership>);
    /// Does what is due, or with `hurry` all that waits, and says when to come again.
    fn poll(&self, hurry: bool) -> Result<Polled, JobError>;
}

#[derive(Default)]
pub(super) struct Polled {
    pub(super) nap: Option<Duration>,
    /// The engine has been told all that the source has taken.
    pub(super) sent: bool,
    pub(super) ended: bool,
}

/// A source's place among those that are aligned with each other.
pub(super) struct Membership {
    pub(super) sources: Arc<Mutex<Partitions<usize, External>>>,
    pub(super) own: Partition,
    pub(super) drift: Duration,
}

pub(super) struct Intake<T, G> {
    pub(super) name: Arc<str>,
    pub(super) control: Arc<Control>,
    port: Arc<Port<T>>,
    interval: Interval,
    /// Whether explanations name the slowest partition.
    names_partitions: bool,
    state: Mutex<State<T, G>>,
}

pub(super) struct State<T, G> {
    pub(super) partitions: Partitions<Arc<str>, G, T>,
    events: Vec<Event<T>>,
    /// The handles that have yet to be closed.
    pub(super) handles: usize,
    /// Feeders that wait for room.
    waiting: usize,
    /// Events since the generators' last periodic call.
    unticked: u64,
    ticked_at: Timestamp,
    late: u64,
    outliers: u64,
    /// Since when there has been something to tell the engine.
    unsent_since: Option<Instant>,
    link: Option<Link<T>>,
}

/// What a source gets when its job starts.
struct Link<T> {
    outlet: Outlet<T>,
    outbox: Outbox,
    bundle_size: usize,
    group: Option<Membership>,
    /// `None` once the source has ended.
    position: Option<Bundle>,
    /// What the position was sent with: idleness, and the slowest partition.
    note: (bool, Option<Partition>),
}

pub(super) type Locked<'a, T, G> = MutexGuard<'a, State<T, G>>;

impl<T, G: Generator<T>> Intake<T, G> {
    pub(super) fn new(
        name: Arc<str>,
        control: Arc<Control>,
        port: Arc<Port<T>>,
        mut partitions: Partitions<Arc<str>, G, T>,
        interval: Interval,
        names_partitions: bool,
    ) -> Self {
        // Nothing can be read before the job starts, so silence is not timed.
        partitions.set_all_paused(true, Timestamp::MIN);
        let state = State {
            partitions,
            events: Vec::new(),
            handles: 1,
            waiting: 0,
            unticked: 0,
            ticked_at: Timestamp::MIN,
            late: 0,
            outliers: 0,
            unsent_since: None,
            link: None,
        };
        Self { name, control, port, interval, names_partitions, state: Mutex::new(state) }
    }

    pub(super) fn lock(&self) -> Locked<'_, T, G> {
        lock(&self.state)
    }

    fn now(&self) -> Timestamp {
        self.control.engine.get().map_or(Timestamp::MIN, Engine::processing_time)
    }

    /// Changes the partitions in some way other than by an event.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T, G>, Timestamp) -> R) -> R {
        let mut state = self.lock();
        let result = change(&mut state, self.now());
        self.note_unsent(&mut state);
        result
    }

    /// Waits for room, and returns the state with the time to report events at.
    #[inline]
    pub(super) fn admit(&self) -> Result<(Locked<'_, T, G>, Timestamp), FeedError> {
        let mut state = self.lock();
        // Under the lock, so that a failed job's last look at the source sees all that it took.
        let engine = self.control.accepting()?;
        if !state.link.as_ref().ok_or(FeedError::NotStarted)?.outbox.has_room {
            state = self.wait_for_room(state)?;
        }
        let now =
            if state.partitions.needs_clock() { engine.processing_time() } else { Timestamp::MIN };
        Ok((state, now))
    }

    #[cold]
    fn wait_for_room<'a>(
        &'a self,
        mut state: Locked<'a, T, G>,
    ) -> Result<Locked<'a, T, G>, FeedError> {
        state.waiting += 1;
        self.refresh_pause(&mut state);
        drop(state);
        self.control.scheduler.wait_for_room(self.port.node);
        let mut state = self.lock();
        state.waiting -= 1;
        self.refresh_pause(&mut state);
        state.link.iter_mut().for_each(|link| link.outbox.has_room = true);
        self.control.alignment.raise();
        self.control.accepting().map(|_| state)
    }

    /// A source that may not be read is not silent, and does not follow the clock.
    pub(super) fn refresh_pause(&self, state: &mut State<T, G>) {
        let Some(link) = &state.link else { return };
        let ahead = link.group.as_ref().is_some_and(|group| {
            let limit = lock(&group.sources).watermark() + group.drift;
            !state.partitions.is_idle() && state.partitions.watermark() > limit
        });
        state.partitions.set_all_paused(ahead || state.waiting > 0, self.now());
    }

    /// Takes one event, which carries the watermark from before it.
    #[inline(always)]
    pub(super) fn take(
        &self,
        state: &mut State<T, G>,
        partition: Partition,
        (value, at): (T, Timestamp),
        now: Timestamp,
    ) -> Result<Arrival, FeedError> {
        let arrival = match self.interval {
            Interval::Events(events) if state.unticked + 1 >= events => {
                state.unticked = 0;
                state.partitions.event_and_tick(partition, &value, at, now)?
            }
            _ => {
                state.unticked += 1;
                state.partitions.event(partition, &value, at, now)?
            }
        };
        state.events.push(Event::new(value, at, arrival.watermark()));
        state.late += u64::from(arrival.is_late());
        if let Some(outlier) = arrival.outlier() {
            self.report_outlier(state, partition, outlier);
        }
        Ok(arrival)
    }

    #[cold]
    fn report_outlier(&self, state: &mut State<T, G>, partition: Partition, at: Timestamp) {
        state.outliers += 1;
        tracing::warn!(
            transform = &*self.name,
            partition = state.partitions.id(partition).map(|name| &**name),
            "an event at {at} is too far ahead to move the watermark"
        );
    }

    /// How many more events the present bundle has room for.
    #[inline]
    pub(super) fn space(state: &State<T, G>) -> usize {
        state.link.as_ref().map_or(0, |link| link.bundle_size.saturating_sub(state.events.len()))
    }

    /// Sends the events if they fill a bundle, and otherwise leaves them to the supervisor.
    #[inline]
    pub(super) fn taken(&self, state: &mut State<T, G>) -> Result<(), FeedError> {
        if Self::space(state) == 0 {
            return self.send_or_fail(state, None);
        }
        self.note_unsent(state);
        Ok(())
    }

    #[inline]
    fn note_unsent(&self, state: &mut State<T, G>) {
        if state.unsent_since.is_none() {
            state.unsent_since = Some(Instant::now());
            self.control.supervisor.raise();
        }
    }

    /// Sends events that carry watermarks already.
    pub(super) fn relay(
        &self,
        state: &mut State<T, G>,
        events: Vec<Event<T>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), FeedError> {
        state.link.as_ref().ok_or(FeedError::NotStarted)?;
        state.late += events.iter().filter(|event| event.is_late()).count() as u64;
        state.events = events;
        self.send_or_fail(state, Some(receipt))
    }

    fn send_or_fail(
        &self,
        state: &mut State<T, G>,
        receipt: Option<Arc<Receipt>>,
    ) -> Result<(), FeedError> {
        self.send(state, receipt).map_err(|error| {
            self.control.fail(error);
            FeedError::Stopped
        })
    }

    /// Makes the periodic call that is owed to the clock, if one is.
    fn tick(&self, state: &mut State<T, G>, quiet: bool) {
        let now = self.now();
        let due = match self.interval {
            Interval::Time(interval) => now >= state.ticked_at + interval,
            Interval::Events(_) => quiet && state.partitions.needs_clock() && self.is_timed(state),
        };
        if due {
            (state.ticked_at, state.unticked) = (now, 0);
            state.partitions.tick(now);
        }
    }

    /// Whether time alone can change the source.
    fn is_timed(&self, state: &State<T, G>) -> bool {
        state.partitions.follows_clock()
            || state.partitions.next_deadline().is_some()
            || (matches!(self.interval, Interval::Time(_)) && state.unticked > 0)
    }

    fn send(&self, state: &mut State<T, G>, receipt: Option<Arc<Receipt>>) -> Result<(), JobError> {
        // A partition may have resumed even if there is nothing to tell the engine.
        self.control.alignment.raise();
        self.tick(state, false);
        let State { partitions, events, link: Some(link), .. } = state else { return Ok(()) };
        state.unsent_since = None;
        if state.handles == 0 {
            partitions.close();
        }
        let slowest = partitions.slowest().filter(|_| self.names_partitions);
        let (watermark, note) = (partitions.watermark(), (partitions.is_idle(), slowest));
        let unchanged = |position: &mut Bundle| {
            events.is_empty() && position.earliest() == watermark && link.note == note
        };
        let Some(position) = link.position.take_if(|position| !unchanged(position)) else {
            return Ok(());
        };

        let (id, engine): (_, &Engine<AnyKey>) = (position.transform(), self.control.started());
        engine.count_late(id, mem::take(&mut state.late))?;
        engine.count_outliers(id, mem::take(&mut state.outliers))?;
        let mut commit = Commit::completing(position);
        if !partitions.is_closed() {
            commit = commit.remainder(watermark);
            if partitions.is_idle() {
                commit = commit.idle();
            }
            if let Some(name) = slowest.and_then(|slowest| partitions.id(slowest)) {
                commit = commit.partition(name.clone());
            }
        }
        let room =
            Vec::with_capacity(if events.len() >= link.bundle_size { events.len() } else { 0 });
        link.outlet.pack(mem::replace(events, room), &mut link.outbox)?;
        link.outbox.batch.commits.push(commit);
        link.outbox.receipt = receipt;
        (link.position, link.note) = (link.outbox.send(id, &self.control)?, note);

        if let Some(Membership { sources, own, .. }) = &link.group {
            let mut sources = lock(sources);
            // Both are refused only once the source has ended, when there is nothing to say.
            let _ = sources.advance(*own, watermark, Timestamp::MIN);
            let _ = sources.set_idle(*own, note.0, Timestamp::MIN);
            // Another source may have been waiting to time its silence.
            self.control.supervisor.raise();
            self.control.alignment.raise();
        }
        Ok(())
    }
}

impl<T: Send + Sync, G: Generator<T> + Send> Driven for Intake<T, G> {
    fn name(&self) -> &str {
        &self.name
    }

    fn connect(&self, position: Bundle, bundle_size: usize, group: Option<Membership>) {
        let mut state = self.lock();
        state.link = Some(Link {
            outlet: self.port.outlet(),
            outbox: Outbox::new(self.control.started().committer()),
            bundle_size,
            group,
            position: Some(position),
            note: (false, None),
        });
        self.refresh_pause(&mut state);
        self.note_unsent(&mut state);
    }

    fn poll(&self, hurry: bool) -> Result<Polled, JobError> {
        // A feeder may be stuck in its own code with the lock, and the job must still be able to end.
        let state = &mut *match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(state)) => state.into_inner(),
            Err(TryLockError::WouldBlock) => {
                return Ok(Polled { nap: Some(LINGER), ..Polled::default() });
            }
        };
        self.refresh_pause(state);
        let urgent = hurry || state.handles == 0;
        let linger = state.unsent_since.map(|since| LINGER.saturating_sub(since.elapsed()));
        let linger = linger.filter(|left| !urgent && !left.is_zero());
        if linger.is_none() {
            self.tick(state, true);
            self.send(state, None)?;
        }
        let clock = match self.interval {
            Interval::Time(interval) => interval.clamp(LINGER, CLOCK_POLL),
            Interval::Events(_) => CLOCK_POLL,
        };
        let timed = self.is_timed(state) || (state.waiting > 0 && state.partitions.needs_clock());
        Ok(Polled {
            nap: linger.or(timed.then_some(clock)),
            sent: linger.is_none(),
            ended: state.partitions.is_closed(),
        })
    }
}
