//! One source at run time: its partitions, the events that wait to be sent, and its position.
//!
//! The caller's threads push, so a thread that blocks on input is never the job's own. Events gather
//! under a lock until they fill a bundle, or until the supervisor finds that they have lingered.
//! Events and the position that passes them go to the engine in one batch.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::TryLockError;
use std::time::Duration;

use super::positions::{Origins, Positions};
use super::units::UnitCheck;
use super::{Interval, SourceOptions};
use crate::executor::checkpointing::Section;
use crate::executor::control::{Control, Step};
use crate::executor::flow::{AnyOutlet, Outbox, Outlet, Position, Receipt, Stamp};
use crate::executor::job::{Connection, Driven, Membership, Polled};
use crate::executor::warning::RateLimit;
use crate::executor::{BoxError, Event, FeedError, JobError};
use crate::source::{Arrival, Generator, Partition, Partitions};
use crate::sync::{Arc, Instant, Mutex, MutexGuard, lock};
use crate::{Bundle, Commit, Timestamp, TransformId};

/// How long events wait for more to join their bundle.
const LINGER: Duration = Duration::from_millis(2);
/// How often a source that depends on the clock looks at it. It may be a manual one.
const CLOCK_POLL: Duration = Duration::from_millis(10);

pub(super) struct Intake<T, G, P> {
    pub(super) name: Arc<str>,
    pub(super) control: Arc<Control>,
    interval: Interval,
    /// Any later timestamp is taken for a mistake.
    pub(super) latest: Timestamp,
    /// Whether explanations name the slowest partition.
    names_partitions: bool,
    relayed: bool,
    state: Mutex<State<T, G, P>>,
}

pub(super) struct State<T, G, P> {
    pub(super) partitions: Partitions<Arc<str>, G, T>,
    pub(super) events: Vec<Event<T>>,
    /// The handles that have yet to be closed.
    pub(super) handles: usize,
    /// Feeders that wait for room.
    waiting: usize,
    /// Events since the generators' last periodic call.
    pub(super) unticked: u64,
    ticked_at: Timestamp,
    pub(super) tally: Tally,
    outlier_warnings: RateLimit,
    /// Since when there has been something to tell the engine.
    unsent_since: Option<Instant>,
    link: Option<Link<T>>,
    /// Only a source that is saved in checkpoints has these three.
    pub(super) positions: Option<Positions<P>>,
    pub(super) origins: Option<Origins<G>>,
    pub(super) save: Option<Save<T, G, P>>,
    /// From the checkpoint, if the source had ended.
    pub(super) last_watermark: Option<Timestamp>,
}

type Save<T, G, P> = fn(&State<T, G, P>, &Step) -> Result<Section, BoxError>;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) late: u64,
    pub(super) outliers: u64,
}

/// What a source gets when its job starts.
struct Link<T> {
    id: TransformId,
    outlet: Outlet<T>,
    outbox: Outbox,
    /// Whether the consumers had room for more when events were last sent.
    has_room: bool,
    bundle_size: usize,
    /// Whether each event needs a stamp, and how many have been sent.
    stamped: bool,
    sent: u64,
    group: Option<Membership>,
    /// `None` once the source has ended.
    position: Option<Bundle>,
    /// What the position was sent with: idleness, and the slowest partition. A restored source has
    /// none at first, so that it tells its consumers where it is even if that is the start of time.
    note: Option<(bool, Option<Partition>)>,
    /// What the engine has been told of the tally.
    counted: Tally,
    /// How many barriers it has sent.
    barriers: u64,
}

#[cfg(feature = "kafka")]
impl<T, G, P> State<T, G, P> {
    pub(super) fn has_room(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.has_room)
    }
}

impl<T, G, P> State<T, G, P> {
    /// For a partition that has been closed, by the place of its position.
    pub(super) fn forget_origin(&mut self, place: usize) {
        if let Some((origins, positions)) = self.origins.as_mut().zip(self.positions.as_ref())
            && let Some((name, _)) = positions.list.get(place)
        {
            origins.by_partition.remove(name);
        }
    }
}

pub(super) type Locked<'a, T, G, P> = MutexGuard<'a, State<T, G, P>>;

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    pub(super) fn new(
        name: Arc<str>,
        control: Arc<Control>,
        options: SourceOptions,
        names_partitions: bool,
    ) -> Self {
        let latest = options.latest_time();
        let SourceOptions { interval, idle_timeout, max_drift, guard, relayed, .. } = options;
        let mut partitions = Partitions::new();
        if let Some(timeout) = idle_timeout {
            partitions = partitions.with_idle_timeout(timeout);
        }
        if let Some(drift) = max_drift {
            partitions = partitions.with_max_drift(drift);
        }
        if let Some(guard) = guard {
            partitions = partitions.with_guard(guard);
        }
        // Nothing can be read before the job starts, so silence is not timed.
        partitions.set_all_paused(true, Timestamp::MIN);
        let state = State {
            partitions,
            events: Vec::new(),
            handles: 1,
            waiting: 0,
            unticked: 0,
            ticked_at: Timestamp::MIN,
            tally: Tally::default(),
            outlier_warnings: RateLimit::default(),
            unsent_since: None,
            link: None,
            positions: None,
            origins: None,
            save: None,
            last_watermark: None,
        };
        Self {
            name,
            control,
            interval,
            latest,
            names_partitions,
            relayed,
            state: Mutex::new(state),
        }
    }

    pub(super) fn lock(&self) -> Locked<'_, T, G, P> {
        lock(&self.state)
    }

    /// The steady clock, so that setting the system's changes no timeout or interval. It is not read
    /// once the job has failed, since every partition is then silent whatever its input has.
    pub(super) fn now(&self, state: &mut State<T, G, P>) -> Timestamp {
        let started = self.control.started.get().filter(|_| !self.control.is_refusing());
        started.map_or(Timestamp::MIN, |it| state.partitions.read_clock(it.engine.clock()))
    }

    /// Changes the partitions in some way other than by an event.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T, G, P>, Timestamp) -> R) -> R {
        let mut state = self.lock();
        let now = self.now(&mut state);
        let result = change(&mut state, now);
        self.note_unsent(&mut state);
        result
    }

    /// Waits for room, and returns the state with the time to report events at.
    #[inline]
    pub(super) fn admit(&self) -> Result<(Locked<'_, T, G, P>, Timestamp), FeedError> {
        let mut state = self.lock();
        // Under the lock, so that a failed job's last look at the source sees all that it took.
        self.control.accepting()?;
        if !state.link.as_ref().ok_or(FeedError::NotStarted)?.has_room {
            state = self.wait_for_room(state)?;
        }
        let now =
            if state.partitions.needs_clock() { self.now(&mut state) } else { Timestamp::MIN };
        Ok((state, now))
    }

    #[cold]
    fn wait_for_room<'a>(
        &'a self,
        mut state: Locked<'a, T, G, P>,
    ) -> Result<Locked<'a, T, G, P>, FeedError> {
        state.waiting += 1;
        self.refresh_pause(&mut state);
        drop(state);
        state = self.control.feeders.watch(|| {
            let mut state = self.lock();
            state.link.iter_mut().for_each(|link| link.has_room = link.outlet.has_room());
            let has_room = state.link.iter().all(|link| link.has_room);
            if has_room || self.control.is_refusing() { Break(state) } else { Continue(None) }
        });
        state.waiting -= 1;
        self.refresh_pause(&mut state);
        self.control.feeders.raise();
        self.control.accepting().map(|_| state)
    }

    /// Lets the other sources know how far this one has got before judging it to be ahead of them.
    /// It could otherwise be paused for being ahead of itself.
    pub(super) fn check_pause(&self, state: &mut State<T, G, P>) {
        if Self::is_ahead(state) && state.unsent_since.is_some() && !self.control.is_refusing() {
            // A failure stops the job, which the next call reports.
            let _ = self.send_or_fail(state, None);
        }
        self.refresh_pause(state);
    }

    fn is_ahead(state: &State<T, G, P>) -> bool {
        state.link.iter().flat_map(|link| &link.group).any(|group| {
            let limit = lock(&group.sources).watermark() + group.drift;
            !state.partitions.is_idle() && state.partitions.watermark() > limit
        })
    }

    /// A source that may not be read is not silent, and does not follow the clock.
    fn refresh_pause(&self, state: &mut State<T, G, P>) {
        if state.link.is_some() {
            let now = self.now(state);
            state.partitions.set_all_paused(Self::is_ahead(state) || state.waiting > 0, now);
        }
    }

    /// Takes one event, which carries the watermark from before it.
    #[inline(always)]
    pub(super) fn take(
        &self,
        state: &mut State<T, G, P>,
        partition: Partition,
        units: &mut UnitCheck,
        (value, at): (T, Timestamp),
        now: Timestamp,
    ) -> Result<Arrival, FeedError> {
        if at > self.latest {
            return self.take_implausible(state, partition, units, (value, at));
        }
        units.see_plausible();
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
        state.tally.late += u64::from(arrival.is_late());
        if let Some(outlier) = arrival.outlier() {
            self.report_outlier(state, partition, outlier);
        }
        Ok(arrival)
    }

    #[cold]
    fn take_implausible(
        &self,
        state: &mut State<T, G, P>,
        partition: Partition,
        units: &mut UnitCheck,
        (value, at): (T, Timestamp),
    ) -> Result<Arrival, FeedError> {
        let arrival = state.partitions.outlier(partition, at)?;
        if units.see_implausible() {
            return Err(self.refuse_unit(at));
        }
        state.events.push(Event::new(value, at, arrival.watermark()));
        self.report_outlier(state, partition, at);
        Ok(arrival)
    }

    pub(super) fn refuse_unit(&self, at: Timestamp) -> FeedError {
        let error = FeedError::WrongUnit { at };
        self.control.fail_input(JobError::failed(&self.name, error.clone()));
        error
    }

    /// Takes `events` until the bundle is full, and says whether they ended first.
    pub(super) fn fill(
        &self,
        state: &mut State<T, G, P>,
        partition: Partition,
        units: &mut UnitCheck,
        events: &mut impl Iterator<Item = (T, Timestamp)>,
        now: Timestamp,
    ) -> Result<bool, FeedError> {
        // An event is declined only while there is space for it, so none is left here at the end.
        let mut declined = None;
        while Self::space(state) > 0 {
            // With a second call of `next`, the compiler stops inlining the one in the loop below.
            let Some(event) = declined.take().or_else(|| events.find(|_| true)) else {
                return Ok(true);
            };
            let is_usual = self.take(state, partition, units, event, now)?.outlier().is_none();
            if is_usual
                && matches!(self.interval, Interval::Events(..=1))
                && !state.partitions.needs_clock()
            {
                let (rest, mut late) = (events.take(Self::space(state)), 0);
                let take = |value, at, watermark| {
                    late += u64::from(at < watermark);
                    state.events.push(Event::new(value, at, watermark));
                };
                declined = state.partitions.events_and_ticks(partition, rest, self.latest, take);
                state.tally.late += late;
            }
        }
        Ok(false)
    }

    #[cold]
    fn report_outlier(&self, state: &mut State<T, G, P>, partition: Partition, at: Timestamp) {
        state.tally.outliers += 1;
        if state.outlier_warnings.allows() {
            tracing::warn!(
                transform = &*self.name,
                partition = state.partitions.id(partition).map(|name| &**name),
                outliers = state.tally.outliers,
                "`{}` has an event at {at}, which is too far ahead to move the watermark",
                self.name
            );
        }
    }

    /// How many more events the present bundle has room for.
    fn space(state: &State<T, G, P>) -> usize {
        state.link.as_ref().map_or(0, |link| link.bundle_size.saturating_sub(state.events.len()))
    }

    /// Sends the events if they fill a bundle, and otherwise leaves them to the supervisor.
    #[inline]
    pub(super) fn taken(&self, state: &mut State<T, G, P>) -> Result<(), FeedError> {
        if Self::space(state) == 0 {
            self.send_or_fail(state, None)?;
            // The supervisor may be asleep with no timeout, from before these events.
            if self.is_timed(state) {
                self.control.supervisor.raise();
            }
        } else {
            self.note_unsent(state);
        }
        Ok(())
    }

    fn note_unsent(&self, state: &mut State<T, G, P>) {
        if state.unsent_since.is_none() {
            state.unsent_since = Some(Instant::now());
            self.control.supervisor.raise();
        }
    }

    /// Sends events that carry watermarks already.
    pub(super) fn relay(
        &self,
        state: &mut State<T, G, P>,
        events: Vec<Event<T>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), FeedError> {
        state.link.as_ref().ok_or(FeedError::NotStarted)?;
        state.tally.late += events.iter().filter(|event| event.is_late()).count() as u64;
        state.events = events;
        self.send_or_fail(state, Some(receipt))
    }

    fn send_or_fail(
        &self,
        state: &mut State<T, G, P>,
        receipt: Option<Arc<Receipt>>,
    ) -> Result<(), FeedError> {
        self.send(state, receipt).map_err(|error| self.fail(error))
    }

    pub(super) fn fail(&self, error: JobError) -> FeedError {
        self.control.fail(error);
        FeedError::Stopped
    }

    /// If a barrier is pending, sends it behind the events so far and hands in the source's state.
    /// The positions must be those of these events.
    pub(super) fn send_barrier(&self, state: &mut State<T, G, P>) -> Result<(), JobError> {
        let barriers = &self.control.checkpointing.barriers;
        match state.save.zip(state.link.as_ref()) {
            Some((save, link)) if barriers.is_pending(link.barriers) => self.cut(state, save),
            _ => Ok(()),
        }
    }

    #[cold]
    fn cut(&self, state: &mut State<T, G, P>, save: Save<T, G, P>) -> Result<(), JobError> {
        if self.state.is_poisoned() {
            let problem = "a panic during a push has left its position behind its events";
            return Err(JobError::failed(&self.name, problem));
        }
        self.send(state, None)?;
        let Some(link) = &mut state.link else { return Ok(()) };
        link.barriers += 1;
        link.outlet.send_barrier();
        let step = &self.control.started().steps[link.id.index()];
        let section = save(state, step).map_err(|error| JobError::failed(&self.name, error))?;
        self.control.checkpointing.hand_in(section);
        Ok(())
    }

    /// Makes the periodic call that is owed to the clock, if one is.
    fn tick(&self, state: &mut State<T, G, P>, quiet: bool) {
        let now = self.now(state);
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
    fn is_timed(&self, state: &State<T, G, P>) -> bool {
        state.partitions.follows_clock()
            || state.partitions.next_deadline().is_some()
            || (matches!(self.interval, Interval::Time(_)) && state.unticked > 0)
    }

    fn send(
        &self,
        state: &mut State<T, G, P>,
        receipt: Option<Arc<Receipt>>,
    ) -> Result<(), JobError> {
        // A partition may have resumed even if there is nothing to tell the engine.
        self.control.feeders.raise();
        self.tick(state, false);
        let State { partitions, events, link: Some(link), .. } = state else { return Ok(()) };
        state.unsent_since = None;
        if link.position.is_some() && state.handles == 0 {
            let step = &self.control.started().steps[link.id.index()];
            step.last_watermark.get_or_init(|| partitions.watermark());
            partitions.close();
        }
        let slowest = partitions.slowest().filter(|_| self.names_partitions);
        let (watermark, note) = (partitions.watermark(), (partitions.is_idle(), slowest));
        let unchanged = |position: &mut Bundle| {
            events.is_empty() && position.earliest() == watermark && link.note == Some(note)
        };
        let Some(position) = link.position.take_if(|position| !unchanged(position)) else {
            return Ok(());
        };

        let (id, engine) = (link.id, self.control.engine());
        let counted = mem::replace(&mut link.counted, state.tally);
        engine.count_late(id, state.tally.late - counted.late)?;
        engine.count_outliers(id, state.tally.outliers - counted.outliers)?;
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
        for (index, event) in events.iter().enumerate().filter(|_| link.stamped) {
            let carried = if self.relayed { watermark } else { event.watermark() };
            let stamp = Stamp::event(carried, link.sent + index as u64);
            link.outlet.mark_to(index + 1, Position::at(stamp), Timestamp::MAX);
        }
        link.sent += events.len() as u64;
        let end = Position::at(Stamp::between(watermark, link.sent));
        link.outlet.mark_to(events.len(), end, Timestamp::MAX);
        (link.outlet.events, link.outlet.receipt) = (mem::take(events), receipt);
        link.outlet.pack(&mut link.outbox);
        *events = mem::take(&mut link.outlet.events);
        link.outbox.result.commits.push(commit);
        link.outbox.send(id)?;
        (link.position, link.note) = (link.outbox.result.remainders.pop(), Some(note));
        link.has_room = link.outlet.has_room();

        if let Some(Membership { sources, own, .. }) = &link.group {
            let mut sources = lock(sources);
            // Both are refused only once the source has ended, when there is nothing to say.
            let _ = sources.advance(*own, watermark, Timestamp::MIN);
            let _ = sources.set_idle(*own, note.0, Timestamp::MIN);
            // Another source may have been waiting to time its silence.
            self.control.supervisor.raise();
            self.control.feeders.raise();
        }
        Ok(())
    }
}

impl<T: Send + Sync + 'static, G: Generator<T> + Send, P: Send> Driven for Intake<T, G, P> {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_relay(&self) -> bool {
        self.relayed
    }

    fn is_at_end_of_time(&self) -> bool {
        self.lock().partitions.is_closed()
    }

    fn connect(&self, connection: Connection) {
        let Connection { position, edges, bundle_size, stamped, group, is_restored } = connection;
        let (mut state, id) = (self.lock(), position.transform());
        if let Some(watermark) = state.last_watermark {
            self.control.started().steps[id.index()].last_watermark.get_or_init(|| watermark);
        }
        state.link = Some(Link {
            id,
            outlet: Outlet::new(edges),
            outbox: Outbox::new(&self.control),
            has_room: true,
            bundle_size,
            stamped,
            sent: 0,
            group,
            position: Some(position),
            note: (!is_restored).then_some((false, None)),
            counted: Tally::default(),
            barriers: 0,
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
                return Ok(Polled { again_in: Some(LINGER), ..Polled::default() });
            }
        };
        self.refresh_pause(state);
        self.send_barrier(state)?;
        let urgent = hurry || state.handles == 0;
        let linger = state.unsent_since.map(|since| LINGER.saturating_sub(since.elapsed()));
        let linger = linger.filter(|left| !urgent && !left.is_zero());
        // A watermark alone can be a message too, and nothing else keeps those from piling up.
        let blocked = |link: &Link<T>| link.outlet.is_ordered() && !link.outlet.has_room();
        let blocked = !urgent && state.events.is_empty() && state.link.iter().any(blocked);
        let linger = linger.or((blocked && (state.unsent_since.is_some() || self.is_timed(state)))
            .then_some(CLOCK_POLL));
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
            again_in: linger.or(timed.then_some(clock)),
            sent: linger.is_none(),
            ended: state.handles == 0,
        })
    }
}
