//! The partitions of one source, combined into one watermark.
//!
//! Silence is measured in *reading time*, a clock that stands still while the whole source is
//! paused or down. Every change to a partition ends in `rank`, which files it in the rankings, and
//! every call ends in `settle`, which reads the source's state off their tops.

mod combine;
mod events;
#[cfg(not(waterline_loom))]
mod fused;
mod inspect;
mod member;
mod reading;
#[cfg(feature = "serde")]
mod saved;
mod screen;
mod slots;
mod states;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::time::Duration;

use self::combine::{Ranking, Rankings};
pub use self::member::{Alignment, Arrival, Partition, PartitionState};
use self::member::{Member, Now};
#[cfg(feature = "serde")]
pub use self::saved::SavedPartitions;
use super::units::Span;
use super::{Generator, Guard, Output, SourceError};
use crate::Timestamp;

/// The partitions of one source, with ids `P`, a generator `G` each, and events `E`.
///
/// The source's watermark is the least among the partitions that are not idle or, if all are idle,
/// the highest. It never goes down, and reaches the end of time only by [`close`](Self::close).
///
/// Report each [`event`](Self::event), call [`tick`](Self::tick) at an interval, and pass
/// [`watermark`](Self::watermark) and [`is_idle`](Self::is_idle) on. An event costs O(1), and a
/// change in a partition's watermark or state O(log n) on average. Take `now` from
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
    /// Whether the clock that it last read moves by itself.
    reads_real_clock: bool,
    /// Partitions that have had events since the clock last moved.
    undated: Vec<Partition>,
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
            reads_real_clock: false,
            undated: Vec::new(),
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

    #[inline(always)]
    fn member_mut(
        slots: &mut [Option<Member<P, G>>],
        partition: Partition,
    ) -> Result<&mut Member<P, G>, SourceError> {
        match slots.get_mut(partition.slot) {
            Some(Some(member)) if member.serial == partition.serial => Ok(member),
            _ => Err(SourceError::Finished),
        }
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
