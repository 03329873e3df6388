//! The partitions of one source, combined into one watermark.
//!
//! Silence is measured in *reading time*, a clock that stands still while the whole source is
//! paused or down. Every change to a partition ends in `rank`, which files it in the rankings, and
//! every call ends in `settle`, which reads the source's state off their tops.

mod combine;
#[cfg(not(waterline_loom))]
mod fused;
mod inspect;
mod member;
#[cfg(feature = "serde")]
mod saved;
mod screen;
mod slots;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::time::Duration;

use self::combine::Rankings;
pub use self::member::{Alignment, Arrival, Partition, PartitionState};
use self::member::{Member, Now};
#[cfg(feature = "serde")]
pub use self::saved::SavedPartitions;
use super::ranking::Ranking;
use super::units::Span;
use super::{Generator, Guard, Output, SourceError};
use crate::sync::unique_serial;
use crate::{Clock, Timestamp};

/// A restored partition has caught up once an event is this near the clock, or after this much
/// silence if there is no idle timeout.
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(1);
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(60);

/// The partitions of one source, with ids `P`, a generator `G` each, and events `E`.
///
/// The source's watermark is the least among the partitions that are not idle or, if all are idle,
/// the highest. It never goes down, and reaches the end of time only by [`close`](Self::close).
///
/// Report each [`event`](Self::event), call [`tick`](Self::tick) at an interval, and pass
/// [`watermark`](Self::watermark) and [`is_idle`](Self::is_idle) on. An event costs O(1), and a
/// change in a partition's watermark or state O(log n). Take `now` from
/// [`read_clock`](Self::read_clock), or from a clock of your own; one that steps back counts as
/// standing still, and any value will do unless [`needs_clock`](Self::needs_clock).
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{BoundedOutOfOrderness, Partitions};
///
/// let ms = Timestamp::from_millis;
/// let mut source = Partitions::new().with_idle_timeout(Duration::from_secs(1));
/// let busy = source.add("busy", BoundedOutOfOrderness::ascending(), ms(0))?;
/// let mute = source.add("mute", BoundedOutOfOrderness::ascending(), ms(0))?;
///
/// source.event(busy, &(), ms(500), ms(900))?;
/// source.tick(ms(900));
/// assert_eq!((source.watermark(), source.slowest()), (Timestamp::MIN, Some(mute)));
///
/// assert_eq!(source.next_deadline(), Some(ms(1001)));
/// source.tick(ms(1001));
/// assert_eq!(source.watermark(), ms(500));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
pub struct Partitions<P, G, E: ?Sized = ()> {
    slots: Vec<Option<Member<P, G>>>,
    /// Empty slots. The lowest is used first, so that `slots` can shrink from its end.
    free: BTreeSet<usize>,
    ids: HashMap<P, Partition>,
    /// Slots owed a periodic call: those with new events, and those that follow the clock.
    listed: Vec<usize>,
    followers: usize,
    rankings: Rankings,
    /// Partitions that alignment has paused or resumed since the reader last asked.
    realigned: BTreeSet<usize>,

    idle_timeout: Option<Span>,
    /// An idle timeout that the reader applies itself, kept here to be saved.
    #[cfg(feature = "serde")]
    delegated_timeout: Option<Span>,
    max_drift: Option<Span>,
    guard: Option<Guard>,

    watermark: Timestamp,
    idle: bool,
    all_paused: bool,
    outliers: u64,
    now: Now,
    reading: i64,
    /// The reading time since which it is known to have had no partition.
    empty_since: Option<i64>,
    events: PhantomData<fn(&E)>,
}

impl<P, G, E: ?Sized> Default for Partitions<P, G, E> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free: BTreeSet::new(),
            ids: HashMap::new(),
            listed: Vec::new(),
            followers: 0,
            rankings: Rankings::default(),
            realigned: BTreeSet::new(),
            idle_timeout: None,
            #[cfg(feature = "serde")]
            delegated_timeout: None,
            max_drift: None,
            guard: None,
            watermark: Timestamp::MIN,
            idle: false,
            all_paused: false,
            outliers: 0,
            now: Now { steady: Timestamp::MIN, stepped: 0 },
            reading: 0,
            empty_since: None,
            events: PhantomData,
        }
    }
}

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// A source with no partitions, at the start of time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a partition idle once it has been silent for longer than `timeout`. Silence runs from
    /// its last event, or from its joining, and only while it is neither paused nor backlogged.
    ///
    /// A source with no partition is idle after as long, from when its last one left or from its
    /// first tick or [`read_clock`](Self::read_clock).
    #[must_use]
    pub fn with_idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = Some(timeout.into());
        self.rank_all();
        self
    }

    /// Stops timing silence, and returns the timeout, for a reader that knows better when a
    /// partition is silent and will call [`set_idle`](Self::set_idle).
    #[cfg(feature = "kafka")]
    pub(crate) fn delegate_idle_timeout(&mut self) -> Option<Duration> {
        self.delegated_timeout = self.idle_timeout.take();
        self.delegated_timeout.map(|timeout| Duration::from_millis(timeout.millis().unsigned_abs()))
    }

    /// Pauses a partition while its watermark is more than `drift` ahead of the source's. The
    /// slowest partition is never ahead of that, so one can always be read.
    /// [`poll_alignment`](Self::poll_alignment) tells the reader, and has an example.
    #[must_use]
    pub fn with_max_drift(mut self, drift: Duration) -> Self {
        self.max_drift = Some(drift.into());
        self.rank_all();
        self
    }

    /// Puts a copy of `guard` before each partition's generator.
    #[must_use]
    pub fn with_guard(mut self, guard: Guard) -> Self {
        self.slots.iter_mut().flatten().for_each(|member| member.guard = Some(guard.clone()));
        self.guard = Some(guard);
        self.rankings.witnesses = Ranking::default();
        self
    }

    /// The `now` to pass to the other calls: the [steady](Clock::steady) reading of `clock`, so that
    /// setting the clock idles no partition and keeps none from idling. It also notes what the
    /// clock itself reads, for the guard and the generators that compare that with timestamps.
    pub fn read_clock(&mut self, clock: &Clock) -> Timestamp {
        let (wall, steady) = (clock.now(), clock.steady());
        self.now.stepped = wall.as_millis() - steady.as_millis();
        self.see_clock(steady);
        if self.ids.is_empty() {
            self.empty_since.get_or_insert(self.reading);
        }
        steady
    }

    /// Adds an active partition. The watermark stays where it is until the newcomer passes it,
    /// idles or finishes.
    ///
    /// # Errors
    ///
    /// [`SourceError::Duplicate`] if `id` is in use, [`SourceError::Closed`] after `close`.
    pub fn add(&mut self, id: P, generator: G, now: Timestamp) -> Result<Partition, SourceError> {
        if self.is_closed() {
            return Err(SourceError::Closed);
        }
        if self.ids.contains_key(&id) {
            return Err(SourceError::Duplicate(format!("{id:?}")));
        }
        self.see_clock(now);
        let slot = self.free.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        let partition = Partition { slot, serial: unique_serial() };
        self.ids.insert(id.clone(), partition);
        let follows_clock = generator.follows_clock();
        let uses_steady_clock = generator.uses_steady_clock();
        self.followers += usize::from(follows_clock);
        self.empty_since = None;
        self.slots[slot] = Some(Member {
            id,
            serial: partition.serial,
            generator,
            guard: self.guard.clone(),
            watermark: Timestamp::MIN,
            idle: false,
            paused: false,
            backlogged: false,
            catching_up: false,
            ahead: false,
            follows_clock,
            uses_steady_clock,
            interrupted: false,
            silent_since: self.reading,
            blocked_since: None,
            listed: Some(self.listed.len()),
        });
        self.listed.push(slot);
        self.rank(slot);
        self.settle();
        Ok(partition)
    }

    /// Reports an event with timestamp `at`, which wakes its partition if it was idle. Events from
    /// a paused partition are taken too, since they may have been on their way.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn event(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Arrival, SourceError> {
        self.see_clock(now);
        let screening = self.screen(partition, at)?;
        let member = Self::member_mut(&mut self.slots, partition)?;
        member.restart_silence(self.reading);
        if member.catching_up && screening.outlier.is_none() {
            member.catching_up = at < self.now.wall() - CAUGHT_UP_WITHIN;
        }
        if member.listed.is_none() {
            member.listed = Some(self.listed.len());
            self.listed.push(partition.slot);
        }
        let mut output = Output { watermark: None, idle: member.idle.then_some(false) };
        if let Some(trusted) = screening.trusted {
            let clock = member.clock(self.now, self.all_paused);
            member.generator.on_event(event, trusted, clock, &mut output);
            if trusted < at {
                // The generator may have read the wild timestamp out of the event itself.
                output.watermark = output.watermark.min(Some(trusted));
            }
        }
        let outlier = screening.outlier;
        if outlier.is_some() {
            self.outliers = self.outliers.saturating_add(1);
        }
        let arrival = Arrival { watermark: self.watermark, late: at < self.watermark, outlier };
        if output != Output::new() {
            self.apply(partition.slot, output);
            self.settle();
        }
        Ok(arrival)
    }

    /// Makes the generators' periodic calls, and idles the partitions whose timeout has passed.
    /// It visits only those that have had an event since the last tick or that follow the clock.
    ///
    /// A watermark from a periodic call does not wake a partition.
    pub fn tick(&mut self, now: Timestamp) {
        self.see_clock(now);
        // Backwards, so that unlisting one moves only an entry that has had its call.
        for place in (0..self.listed.len()).rev() {
            let slot = self.listed[place];
            let Some(member) = &mut self.slots[slot] else { continue };
            if member.catching_up {
                let patience = self.idle_timeout.unwrap_or(CAUGHT_UP_AFTER.into());
                member.catching_up =
                    member.silence_since_restore(self.reading) <= patience.millis();
            }
            let mut output = Output::new();
            let clock = member.clock(self.now, self.all_paused);
            if clock.is_some() && std::mem::take(&mut member.interrupted) {
                member.generator.on_tick(None, &mut output);
            }
            member.generator.on_tick(clock, &mut output);
            let news = output.watermark > Some(member.watermark) || output.idle.is_some();
            if !member.follows_clock {
                member.listed = None;
                self.unlist(place);
            }
            if news || self.idle_timeout.is_some() {
                self.apply(slot, output);
            }
        }
        if self.idle_timeout.is_some() {
            self.idle_the_silent();
        }
        self.settle();
    }

    /// Reports a watermark made elsewhere, which wakes the partition as an event would. One below
    /// the partition's own does not lower it, and [`Timestamp::MAX`] finishes it.
    ///
    /// ```
    /// use waterline::Timestamp;
    /// use waterline::source::{External, Partitions};
    ///
    /// let ms = Timestamp::from_millis;
    /// let mut source: Partitions<_, _> = Partitions::new();
    /// let upstream = source.add("upstream", External, ms(0))?;
    /// source.advance(upstream, ms(40), ms(0))?;
    /// assert_eq!(source.watermark(), ms(40));
    /// # Ok::<(), waterline::source::SourceError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn advance(
        &mut self,
        partition: Partition,
        watermark: Timestamp,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |_| Output { watermark: Some(watermark), idle: Some(false) })
    }

    /// Marks a partition idle, which ends its backlog, or active, which restarts its timeout.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_idle(
        &mut self,
        partition: Partition,
        idle: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.backlogged &= !idle;
            member.catching_up &= !idle;
            Output { watermark: None, idle: Some(idle) }
        })
    }

    /// Says whether a partition has events waiting to be read. While it has, it is not idle, and
    /// its generator does not follow the clock.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_backlogged(
        &mut self,
        partition: Partition,
        backlogged: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.backlogged = backlogged;
            member.catching_up = false;
            Output { watermark: None, idle: (backlogged && member.idle).then_some(false) }
        })
    }

    /// Says whether the reader has stopped reading a partition. While it has, the partition does
    /// not time out, and its generator does not follow the clock.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_paused(
        &mut self,
        partition: Partition,
        paused: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.paused = paused;
            Output::new()
        })
    }

    /// Says whether the reader has stopped reading altogether, as under backpressure. It is
    /// separate from each partition's own pause, which it leaves as it was.
    pub fn set_all_paused(&mut self, paused: bool, now: Timestamp) {
        self.see_clock(now);
        if paused && !self.all_paused && self.follows_clock() {
            self.slots.iter_mut().flatten().for_each(|member| member.interrupted = true);
        }
        self.all_paused = paused;
    }

    /// Forgets a partition that has ended. If it was the last, the watermark stays where it is,
    /// since another may yet be added.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn finish(&mut self, partition: Partition, now: Timestamp) -> Result<(), SourceError> {
        self.advance(partition, Timestamp::MAX, now)
    }

    /// Takes out a partition that another reader will go on with, and gives back its generator.
    /// The effect on the watermark is that of [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn remove(&mut self, partition: Partition, now: Timestamp) -> Result<G, SourceError> {
        Self::member_mut(&mut self.slots, partition)?;
        self.see_clock(now);
        let generator = self.evict(partition.slot);
        self.settle();
        generator.ok_or(SourceError::Finished)
    }

    /// Has `generator` go on from the watermark of a partition that has just been restored.
    #[cfg(not(waterline_loom))]
    pub(crate) fn replace_generator(
        &mut self,
        partition: Partition,
        generator: G,
    ) -> Result<(), SourceError> {
        let member = Self::member_mut(&mut self.slots, partition)?;
        self.followers -= usize::from(member.follows_clock);
        member.follows_clock = generator.follows_clock();
        member.uses_steady_clock = generator.uses_steady_clock();
        member.catching_up = member.follows_clock && !member.backlogged;
        member.generator = generator;
        self.followers += usize::from(member.follows_clock);
        if member.listed.is_none() {
            member.listed = Some(self.listed.len());
            self.listed.push(partition.slot);
        }
        Ok(())
    }

    /// Ends the input: every partition finishes, and the watermark goes to the end of time.
    pub fn close(&mut self) {
        *self = Self { watermark: Timestamp::MAX, outliers: self.outliers, ..Self::default() };
    }

    /// The next partition that alignment has paused or resumed since it was last returned. A pause
    /// that is over before the reader asks is not reported.
    ///
    /// ```
    /// use std::time::Duration;
    /// use waterline::Timestamp;
    /// use waterline::source::{Alignment, External, Partitions};
    ///
    /// let (ms, now) = (Timestamp::from_millis, Timestamp::from_millis(0));
    /// let mut job: Partitions<_, _> = Partitions::new().with_max_drift(Duration::from_millis(100));
    /// let (fast, slow) = (job.add("fast", External, now)?, job.add("slow", External, now)?);
    /// job.advance(slow, ms(500), now)?;
    /// job.advance(fast, ms(1000), now)?;
    /// assert_eq!(job.poll_alignment(), Some(Alignment::Pause(fast)));
    /// job.advance(slow, ms(950), now)?;
    /// assert_eq!(job.poll_alignment(), Some(Alignment::Resume(fast)));
    /// assert_eq!(job.poll_alignment(), None);
    /// # Ok::<(), waterline::source::SourceError>(())
    /// ```
    pub fn poll_alignment(&mut self) -> Option<Alignment> {
        let slot = self.realigned.pop_first()?;
        let member = self.slots[slot].as_ref()?;
        let partition = Partition { slot, serial: member.serial };
        Some(if member.ahead { Alignment::Pause(partition) } else { Alignment::Resume(partition) })
    }

    fn member_mut(
        slots: &mut [Option<Member<P, G>>],
        partition: Partition,
    ) -> Result<&mut Member<P, G>, SourceError> {
        match slots.get_mut(partition.slot) {
            Some(Some(member)) if member.serial == partition.serial => Ok(member),
            _ => Err(SourceError::Finished),
        }
    }

    fn see_clock(&mut self, now: Timestamp) {
        if now > self.now.steady {
            if !self.all_paused {
                self.reading += now.as_millis() - self.now.steady.as_millis();
            }
            self.now.steady = now;
        }
    }

    fn update(
        &mut self,
        partition: Partition,
        now: Timestamp,
        change: impl FnOnce(&mut Member<P, G>) -> Output,
    ) -> Result<(), SourceError> {
        let output = change(Self::member_mut(&mut self.slots, partition)?);
        self.see_clock(now);
        self.apply(partition.slot, output);
        self.settle();
        Ok(())
    }

    fn apply(&mut self, slot: usize, output: Output) {
        let Some(member) = &mut self.slots[slot] else { return };
        member.watermark = member.watermark.max(output.watermark.unwrap_or(Timestamp::MIN));
        if member.watermark == Timestamp::MAX {
            self.evict(slot);
            return;
        }
        if let Some(idle) = output.idle {
            // A generator sees only silence; the reader knows that events are waiting.
            member.idle = idle && !member.backlogged;
            member.restart_silence(self.reading);
        }
        self.rank(slot);
    }
}
