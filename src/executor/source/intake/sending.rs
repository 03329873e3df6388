//! When a source's events go on: once they fill a bundle, once their watermark would fire a timer, or
//! once the supervisor finds that they have lingered. It also makes the periodic calls that are owed
//! to the clock.

use std::mem::{self, MaybeUninit};
use std::time::Duration;

use super::{Form, Intake, Locked, State};
use crate::Timestamp;
use crate::executor::flow::Receipt;
use crate::executor::job::{Connection, Driven, Polled};
use crate::executor::source::link::{Link, Progress};
use crate::executor::source::options::Interval;
use crate::executor::{FeedError, JobError};
use crate::source::Generator;
use crate::sync::{Arc, Instant};

/// How long events wait for more to join their bundle.
const LINGER: Duration = Duration::from_millis(2);
/// A source that has sent within this time is busy, and does not hurry for a timer.
const BUSY_FOR: Duration = Duration::from_micros(500);
/// For how many events at a time the list's memory is fetched.
const WARMED: usize = 256;
/// How often a source that depends on the clock looks at it. It may be a manual one.
const CLOCK_POLL: Duration = Duration::from_millis(10);

impl<T, G: Generator<T>, P> Locked<'_, T, G, P> {
    /// Sends the events if they fill a bundle or the job waits for their watermark, and otherwise
    /// leaves them to the supervisor.
    #[inline(always)]
    pub(crate) fn send_if_due(&mut self) -> Result<(), FeedError> {
        let state = &mut *self.state;
        if state.events.len() >= state.attend_at || state.partitions.watermark() > state.awaited {
            self.intake.attend(state)?;
        }
        Ok(())
    }

    /// For a feeder that sends the rest before it lets go of the lock.
    #[inline(always)]
    pub(crate) fn send_if_full(&mut self) -> Result<(), FeedError> {
        if self.state.events.len() >= self.state.bundle_size { self.send_now() } else { Ok(()) }
    }

    /// After a change that came with no event. It goes at once if no bundle is gathering, or if the
    /// source has gone idle or active, since consumers of several sources depend on that.
    pub(crate) fn announce(&mut self) -> Result<(), FeedError> {
        let state = &*self.state;
        let goes_at_once = state.link.as_ref().is_some_and(|link| {
            let was_idle = link.sent().is_some_and(|sent| sent.is_idle);
            (state.events.is_empty() || was_idle != state.partitions.is_idle()) && link.has_room()
        });
        if goes_at_once { self.send_now() } else { self.send_if_due() }
    }

    #[inline(always)]
    pub(crate) fn send_now(&mut self) -> Result<(), FeedError> {
        self.intake.send_for_feeder(&mut self.state)
    }

    #[inline(always)]
    pub(super) fn note_unsent(&mut self) {
        if self.state.unsent_since.is_none() {
            self.intake.start_lingering(&mut self.state);
        }
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn has_no_events(&self) -> bool {
        self.state.events.is_empty()
    }

    /// If a barrier is pending, sends it behind the events so far and hands in the source's state.
    /// The positions must be those of these events.
    #[inline(always)]
    pub(crate) fn send_barrier_if_pending(&mut self) -> Result<(), FeedError> {
        if self.is_barrier_pending() {
            self.intake.cut(&mut self.state).map_err(|error| self.intake.fail(error))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn is_barrier_pending(&self) -> bool {
        let barriers = &self.intake.control.checkpointing.barriers;
        self.state.link.as_ref().is_some_and(|link| barriers.is_pending(link.barriers_sent()))
    }

    /// Says that the job has failed between some events and their position.
    pub(crate) fn mark_torn(&mut self) {
        self.state.is_torn |= self.intake.control.is_refusing();
    }
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    #[cold]
    #[inline(never)]
    fn attend(&self, state: &mut State<T, G, P>) -> Result<(), FeedError> {
        if state.link.is_none() {
            return Ok(());
        }
        if state.events.len() >= state.bundle_size || self.should_hurry(state) {
            return self.send_for_feeder(state);
        }
        if state.unsent_since.is_none() {
            self.start_lingering(state);
        }
        state.attend_at = state.bundle_size.min(state.events.len() + WARMED);
        warm(&mut state.events);
        Ok(())
    }

    /// Whether the watermark has just passed a timer, in a job that has little else to do.
    fn should_hurry(&self, state: &mut State<T, G, P>) -> bool {
        if state.attend_at == 0 {
            let sent = state.link.as_ref().and_then(Link::sent);
            let watermark = sent.map_or(Timestamp::MIN, |sent| sent.watermark);
            state.awaited = self.control.awaited.first_from(watermark);
        }
        if state.partitions.watermark() <= state.awaited {
            return false;
        }
        // Once for each bundle, since the rest of its events would pass it too.
        state.awaited = Timestamp::MAX;
        state.had_room && state.sent_at.is_none_or(|at| at.elapsed() >= BUSY_FOR)
    }

    #[cold]
    fn start_lingering(&self, state: &mut State<T, G, P>) {
        state.unsent_since = Some(Instant::now());
        self.control.supervisor.raise();
    }

    #[cold]
    fn send_for_feeder(&self, state: &mut State<T, G, P>) -> Result<(), FeedError> {
        self.send(state, None).map_err(|error| self.fail(error))?;
        state.sent_at = Some(Instant::now());
        // The supervisor may be asleep with no timeout, from before these events.
        if self.is_timed(state) {
            self.control.supervisor.raise();
        }
        Ok(())
    }

    pub(super) fn send(
        &self,
        state: &mut State<T, G, P>,
        receipt: Option<Arc<Receipt>>,
    ) -> Result<(), JobError> {
        if state.link.is_none() {
            return Ok(());
        }
        self.tick_if_due(state, false);
        if state.partitions.is_aligned() {
            // A partition may have resumed even if there is nothing to tell the engine.
            self.control.feeders.raise();
        }
        let State { partitions, events, link: Some(link), .. } = state else { return Ok(()) };
        state.unsent_since = None;
        state.attend_at = 0;
        if state.handles == 0 && !link.has_ended() {
            let step = &self.control.started().steps[link.id().index()];
            step.last_watermark.get_or_init(|| partitions.watermark());
            partitions.close();
        }
        let slowest = partitions.slowest().filter(|_| self.form == Form::Partitioned);
        let progress = Progress {
            watermark: partitions.watermark(),
            is_idle: partitions.is_idle(),
            slowest: slowest.and_then(|slowest| partitions.id(slowest)).cloned(),
        };
        link.send(events, progress, state.tally, receipt)?;
        if !mem::take(&mut state.has_lanes_list) && events.capacity() == 0 {
            *events = link.spares().take();
        }
        state.had_room = link.has_room();
        Ok(())
    }

    #[cold]
    fn cut(&self, state: &mut State<T, G, P>) -> Result<(), JobError> {
        let Some(save) = state.save.filter(|_| !state.is_torn) else { return Ok(()) };
        if self.state.is_poisoned() {
            let problem = "a panic during a push has left its position behind its events";
            return Err(JobError::failed(&self.name, problem));
        }
        self.send(state, None)?;
        let Some(link) = &mut state.link else { return Ok(()) };
        link.send_barrier();
        let step = &self.control.started().steps[link.id().index()];
        let section = save(state, step).map_err(|error| JobError::failed(&self.name, error))?;
        self.control.checkpointing.hand_in(section);
        Ok(())
    }

    /// Makes the periodic call that is owed to the clock, if one is. A source that ticks by events
    /// is owed one only when it `is_quiet`.
    fn tick_if_due(&self, state: &mut State<T, G, P>, is_quiet: bool) {
        let now = self.read_clock(&mut state.partitions);
        let is_due = match self.interval {
            Interval::Time(interval) => now >= state.ticked_at + interval,
            Interval::Events(_) => {
                is_quiet && state.partitions.needs_clock() && self.is_timed(state)
            }
        };
        if is_due {
            state.ticked_at = now;
            state.unticked = 0;
            state.partitions.tick(now);
        }
    }

    /// Whether time alone can change the source.
    fn is_timed(&self, state: &State<T, G, P>) -> bool {
        state.partitions.follows_clock()
            || state.partitions.next_deadline().is_some()
            || (matches!(self.interval, Interval::Time(_)) && state.unticked > 0)
    }

    /// When the supervisor should next look at the clock for the source, if ever.
    fn next_look(&self, state: &State<T, G, P>) -> Option<Duration> {
        self.is_timed(state).then(|| match self.interval {
            Interval::Time(interval) => interval.clamp(LINGER, CLOCK_POLL),
            Interval::Events(_) => CLOCK_POLL,
        })
    }

    /// How much longer what is unsent should wait, if at all.
    fn patience(&self, state: &State<T, G, P>) -> Option<Duration> {
        let left = state.unsent_since.map(|since| LINGER.saturating_sub(since.elapsed()));
        if left.is_some_and(|left| !left.is_zero()) {
            return left;
        }
        // A watermark alone can be a message too, and nothing else keeps those from piling up.
        let may_move = state.unsent_since.is_some() || self.is_timed(state);
        let is_blocked = state.link.as_ref().is_some_and(|link| !link.has_room());
        (state.events.is_empty() && may_move && is_blocked).then_some(CLOCK_POLL)
    }
}

impl<T: Send + Sync + 'static, G: Generator<T> + Send, P: Send> Driven for Intake<T, G, P> {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_at_end_of_time(&self) -> bool {
        self.lock().state.partitions.is_closed()
    }

    fn connect(&self, connection: Connection) {
        let mut locked = self.lock();
        locked.state.bundle_size = connection.bundle_size;
        let link = Link::new(connection, &self.control, self.form == Form::Relay);
        if let Some(watermark) = locked.state.last_watermark {
            let step = &self.control.started().steps[link.id().index()];
            step.last_watermark.get_or_init(|| watermark);
        }
        self.spares.get_or_init(|| link.spares().clone());
        locked.state.link = Some(link);
        locked.state.had_room = true;
        locked.refresh_pause();
        locked.note_unsent();
    }

    fn poll(&self, hurry: bool) -> Result<Polled, JobError> {
        // A feeder may be stuck in its own code with the lock, and the job must still be able to end.
        let Some(mut locked) = self.try_lock() else {
            return Ok(Polled { again_in: Some(LINGER), ..Polled::default() });
        };
        locked.refresh_pause();
        if locked.is_barrier_pending() {
            self.cut(&mut locked.state)?;
        }
        let state = &mut *locked.state;
        let ended = state.handles == 0;
        let patience = if hurry || ended { None } else { self.patience(state) };
        if patience.is_none() {
            self.tick_if_due(state, true);
            self.send(state, None)?;
        }
        Ok(Polled { again_in: patience.or(self.next_look(state)), sent: patience.is_none(), ended })
    }
}

/// Writes to the memory that the next events will take, which a worker's core may have had last.
/// Each push would otherwise wait for that alone, since taking the lock waits for earlier writes.
fn warm<T>(list: &mut Vec<T>) {
    for place in list.spare_capacity_mut().iter_mut().take(WARMED) {
        *place = MaybeUninit::zeroed();
    }
}
