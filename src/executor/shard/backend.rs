//! What a shard asks of whatever keeps its state.

use std::ops::Range;

use super::effects::Effects;
use super::router::{Item, Route};
use crate::executor::flow::{ByOffset, Kept, Segment, Stretch};
use crate::executor::{Event, JobError};
use crate::{Key, TimeDomain, Timer, Timestamp};

/// A shard's state, timers and holds. The shard decides what comes next, and the backend does it.
pub(crate) trait Backend: Sized + Send + 'static {
    type Key: Key;
    type Input: Send + Sync + 'static;
    type Output: Send + Sync + 'static;
    /// What its router may send a shard for a stretch, other than events one by one.
    type Combined: Default + Send + 'static;
    type Router: Route<Self::Key, Self::Combined>;

    /// Makes the router of one lane.
    fn router(&self) -> Self::Router;

    /// Begins a bundle. With `may_undo`, it must be able to forget its calls.
    fn attempt(&mut self, may_undo: bool) -> impl Calls<Self>;

    /// How often a bundle that has failed is tried again.
    fn retries(&self) -> u32 {
        0
    }

    /// What the engine must know: the earliest timer of each domain, and what holds the output
    /// furthest back.
    fn earliest(&mut self) -> Vec<(Self::Key, Pending)>;

    fn counts(&self) -> Counts;

    /// Gives up every timer, hold and deferred event, and returns them. The input has ended, and all
    /// the event timers that can run have.
    fn abandon(&mut self) -> Vec<(Self::Key, Pending)>;

    /// Whether it has much more memory than it needs.
    fn is_sparse(&self) -> bool;

    /// Gives that back. No event timer is due.
    fn shrink(&mut self);

    /// While the engine is recorded: each key whose timers may have changed since the last call, with
    /// all that it has now. With `None`, the recording shows only the earliest timers.
    fn take_changed_timers(&mut self) -> Option<Vec<(Self::Key, Vec<Timer>)>> {
        None
    }

    /// The key and time of the deferred event that holds the shard furthest back, if one does.
    fn first_deferred(&self) -> Option<(Self::Key, Timestamp)> {
        None
    }
}

/// A backend for the length of one bundle. For one that cannot fail, that is just `&mut` itself.
///
/// It adds its outputs to the [`Effects`]. After each event or timer that has emitted anything or may
/// have moved its [hold](Self::hold), it must [mark](Effects::mark_event) that there.
pub(crate) trait Calls<B: Backend>: Sized {
    /// Is called once for each stretch, before its events and timers.
    fn take_combined(&mut self, _: B::Combined, _: &Stretch, _: &mut EffectsOf<B>) {}

    /// Goes on with any work that that has made possible, and says whether the bundle had room for it all.
    fn catch_up(&mut self, _: &mut EffectsOf<B>) -> bool {
        true
    }

    /// What the event of `item` carries. A backend whose items are of two types must say.
    #[inline(always)]
    fn carried(&self, events: &Events<'_, B::Key, B::Input>, item: &Item<B::Key>) -> Timestamp {
        events.event(item).watermark()
    }

    /// Processes some of `events`, and returns how many. No timer is due before the first, and it
    /// must take that. It stops at one whose [watermark](Events::watermark_at) makes a timer due, or
    /// when the bundle is full.
    fn take_events(
        &mut self,
        events: &Events<'_, B::Key, B::Input>,
        effects: &mut EffectsOf<B>,
    ) -> Result<usize, JobError>;

    /// No later than the earliest event timer, or the end of time if there is none.
    fn first_event_timer(&self) -> Timestamp;

    /// Runs the event timers of that time, which the watermark has passed, for as long as the bundle
    /// has room. If the step passes an order on, they run in order of rank.
    fn fire_event_timers(&mut self, effects: &mut EffectsOf<B>) -> Result<(), JobError>;

    /// Runs some of the timers that are [due by the clock](Effects::clock_time).
    fn fire_clock_timers(&mut self, _: &mut EffectsOf<B>) -> Result<(), JobError> {
        Ok(())
    }

    /// Nothing that it emits later will carry less than this or the input watermark. An event timer
    /// counts as a hold until it has run.
    fn hold(&self) -> Timestamp;

    /// Is called after the last call, if none has failed. An error still fails the bundle.
    fn check(&mut self, _: &EffectsOf<B>) -> Result<(), JobError> {
        Ok(())
    }

    /// Ends a bundle that has succeeded.
    fn finish(self) {}

    /// Ends a bundle that has failed and is to be tried again, and leaves no trace of it.
    fn undo(self) {}
}

pub(crate) type EffectsOf<B> = Effects<<B as Backend>::Output>;

/// Something of a key's that keeps a shard from being done.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pending {
    Hold(Timestamp),
    Timer(Timer),
}

impl Pending {
    /// Where it holds the output watermark. An event timer does so until it has run.
    pub(super) fn holds_at(self) -> Timestamp {
        match self {
            Self::Hold(at) => at,
            Self::Timer(timer) if timer.domain() == TimeDomain::Event => {
                timer.restraint().min(timer.at())
            }
            Self::Timer(timer) => timer.restraint(),
        }
    }
}

/// What a backend has, for statistics.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) keys: usize,
    pub(crate) holds: i64,
    /// By domain.
    pub(crate) timers: [i64; 3],
}

impl Counts {
    pub(crate) fn of_event_timers(keys: usize, timers: usize) -> Self {
        Self { keys, holds: 0, timers: [timers as i64, 0, 0] }
    }
}

/// What is left of a shard's events in one segment.
pub(crate) struct Events<'a, K, T> {
    /// Which of `items` they are.
    pub(crate) range: Range<usize>,
    /// All the shard's items in the stretch.
    pub(crate) items: &'a [Item<K>],
    pub(super) by_offset: &'a ByOffset<'a, T>,
    pub(crate) stretch: &'a Stretch,
    pub(crate) segment: Segment,
}

impl<'a, K, T: 'static> Events<'a, K, T> {
    #[inline(always)]
    pub(crate) fn event(&self, item: &Item<K>) -> &'a Event<T> {
        self.by_offset.get(item.offset as usize)
    }

    /// How many events the step has had before this one, on all its shards.
    #[inline(always)]
    pub(crate) fn number(&self, item: &Item<K>) -> u64 {
        self.stretch.first + u64::from(item.offset)
    }

    /// The step's input watermark is at least this when `event` comes.
    #[inline(always)]
    pub(crate) fn watermark_at(&self, event: &Event<T>) -> Timestamp {
        event.watermark().min(self.segment.limit())
    }

    /// The event, to have after its batch has gone.
    pub(crate) fn keep(&self, item: &Item<K>) -> Kept<T> {
        Kept::new(self.stretch, item.offset as usize)
    }
}
