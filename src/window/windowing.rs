//! The rules for a step's windows, and the calls that apply them to one key.

use std::time::Duration;

use super::firing::{Call, event_timer, processing_timer};
use super::joining::{Arrival, Joining};
use super::lateness::AllowedLateness;
use super::open::EventTimer;
use super::rules::Rules;
use super::{
    Accumulation, Aggregate, Assigner, Effect, EmptyPanes, OpenWindows, Placement,
    TimestampCombiner, Trigger, WindowError,
};
use crate::{TimeDomain, Timer, Timestamp};

/// An [`Assigner`], an [`Aggregate`], an allowed lateness and a [`Trigger`]: the rules that all
/// keys share. Each key has its own [`OpenWindows`].
///
/// A key needs one event timer, however many windows it has open, and one processing timer if the
/// trigger waits for the clock. Their id is `u32::MAX`, so give your own timers any other. The
/// event timer is set for the next end or expiry, and its output holds the watermark for the panes
/// that are still to come. A call costs O(log n) for each window it touches.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::window::{Effect, OpenWindows, Placement, Sessions, Sum, Windowing};
///
/// let ms = Timestamp::from_millis;
/// let sum = Sum::new(|event: &u32| *event);
/// let windowing = Windowing::new(Sessions::new(Duration::from_millis(10))?, sum);
/// let (mut key, mut timer) = (OpenWindows::new(), None);
/// for (at, event) in [(0, 1), (15, 2), (8, 4)] {
///     let placement = windowing.on_event(&mut key, &event, ms(at), Timestamp::MIN, |effect| {
///         if let Effect::SetTimer(next) = effect {
///             timer = Some(next);
///         }
///     });
///     assert_eq!(placement, Placement::Joined);
/// }
///
/// let mut rows = Vec::new();
/// windowing.on_timer(&mut key, timer.unwrap(), |effect| {
///     if let Effect::Fired { window, accumulator, .. } = effect {
///         rows.push((window.start(), window.end(), *accumulator));
///     }
/// });
/// assert_eq!(rows, [(ms(0), ms(25), 7)]);
/// assert!(key.is_empty());
/// # Ok::<(), waterline::window::WindowError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Windowing<S, G> {
    pub(super) assigner: S,
    pub(super) aggregate: G,
    pub(super) rules: Rules,
}

/// The rules.
impl<S: Assigner, G> Windowing<S, G> {
    /// Windows that fire when the watermark passes their end, and expire as they do.
    pub fn new(assigner: S, aggregate: G) -> Self {
        Self { assigner, aggregate, rules: Rules::default() }
    }

    /// Keeps each window for `lateness` after its end. By default each late event fires it again.
    #[must_use]
    pub fn with_allowed_lateness(mut self, lateness: Duration) -> Self {
        self.rules.lateness = AllowedLateness::new(lateness);
        self
    }

    /// Fires windows when `trigger` says. [`Trigger`] has an example.
    ///
    /// # Errors
    ///
    /// [`WindowError::LosesData`] if the trigger can finish and has not been
    /// [allowed to](Trigger::allow_data_loss). [`WindowError::Trigger`] or [`WindowError::Length`]
    /// if a part of it is not possible.
    pub fn with_trigger(mut self, trigger: impl Into<Trigger>) -> Result<Self, WindowError> {
        self.rules.trigger = trigger.into().checked()?;
        self.rules.derive();
        Ok(self)
    }

    /// Sets how a pane relates to the earlier panes of its window.
    #[must_use]
    pub fn with_accumulation(mut self, accumulation: Accumulation) -> Self {
        self.rules.accumulation = accumulation;
        self.rules.derive();
        self
    }

    /// Sets the event time that panes get.
    #[must_use]
    pub fn with_timestamp_combiner(mut self, combiner: TimestampCombiner) -> Self {
        self.rules.combiner = combiner;
        self.rules.derive();
        self
    }

    /// Sets which panes come out even with nothing new.
    #[must_use]
    #[doc(alias = "ClosingBehavior", alias = "OnTimeBehavior")]
    pub fn with_empty_panes(mut self, empty_panes: EmptyPanes) -> Self {
        self.rules.empty_panes = empty_panes;
        self.rules.derive();
        self
    }

    /// Gives each pane a [`PaneInfo`](super::PaneInfo) even under the default trigger and settings.
    /// Under any others, panes have one anyway.
    #[must_use]
    pub fn numbering_panes(mut self) -> Self {
        self.rules.numbers_panes = true;
        self.rules.derive();
        self
    }

    /// Drops an event whose own window has expired even if it would merge into a live session, as
    /// Beam does. By default it merges first, as in Flink.
    #[must_use]
    pub fn dropping_before_merging(mut self) -> Self {
        self.rules.drops_before_merging = true;
        self
    }

    /// Lets a job start although this window reads panes that repeat or withdraw each other, and
    /// counts them all. That is right if a step before it sorts them out, or if its aggregate does not
    /// mind, as with the greatest of counts that only grow.
    #[must_use]
    pub fn allow_recounting(mut self) -> Self {
        self.rules.allows_recounting = true;
        self
    }

    /// Whether the trigger waits for processing time. If not, any `clock` will do in the calls.
    pub fn needs_clock(&self) -> bool {
        self.rules.needs_clock
    }

    pub(crate) fn assigner(&self) -> &S {
        &self.assigner
    }

    pub(crate) fn aggregate(&self) -> &G {
        &self.aggregate
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether each window needs a pane state.
    #[inline]
    pub(crate) fn tracks_panes<E: ?Sized>(&self) -> bool
    where
        G: Aggregate<E>,
    {
        self.rules.tracks_panes || self.aggregate.takes_retractions()
    }
}

/// The calls for one key.
impl<S: Assigner, G> Windowing<S, G> {
    /// Adds an event with timestamp `at` to its unexpired windows, judged by `watermark`, or by a
    /// higher one that `open` has seen.
    ///
    /// Whatever is due under that watermark fires and expires first, so the result does not depend
    /// on whether the timer came in time.
    ///
    /// It reads no clock. If the trigger [needs one](Self::needs_clock), pass it to
    /// [`on_bundle`](Self::on_bundle): a delay that starts here is over as soon as the clock is next
    /// given.
    #[inline]
    pub fn on_event<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        event: &E,
        at: Timestamp,
        watermark: Timestamp,
        report: impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Placement
    where
        G: Aggregate<E>,
    {
        let arrival = Arrival { watermark, carried: watermark, clock: Timestamp::MIN };
        self.on_arrival(open, event, at, arrival, report)
    }

    /// As [`on_event`](Self::on_event), with all the times that an executor has.
    #[inline]
    pub(crate) fn on_arrival<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        event: &E,
        at: Timestamp,
        arrival: Arrival,
        mut report: impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Placement
    where
        G: Aggregate<E>,
    {
        self.joining(open, arrival, &mut report).one(event, at)
    }

    /// Adds events that were added up apart, and together make the session `own`. One of them has
    /// timestamp `at`, and they count as one for the trigger.
    pub(crate) fn on_session<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        own: S::Window,
        accumulator: G::Accumulator,
        at: Timestamp,
        arrival: Arrival,
        mut report: impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Placement
    where
        G: Aggregate<E>,
    {
        self.joining(open, arrival, &mut report).session(own, accumulator, at)
    }

    /// Works out the timers of windows that were put together [one by one](OpenWindows::put).
    #[cfg(feature = "recovery")]
    pub(crate) fn schedule<A: Clone>(&self, open: &mut OpenWindows<S::Window, A>) {
        let report = &mut |_: Effect<'_, S::Window, A>| {};
        Call { rules: &self.rules, merging: self.assigner.merges(), open, report }.schedule();
    }

    /// Adds several events, each with its timestamp, that arrive together when processing time is
    /// `clock`. Returns what became of each.
    ///
    /// As for one of Beam's bundles, a window asks its trigger once, after all have been added.
    /// Otherwise it is as [`on_event`](Self::on_event).
    #[must_use = "an event that joined no window is lost unless it is counted or passed on"]
    pub fn on_bundle<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        events: &[(&E, Timestamp)],
        watermark: Timestamp,
        clock: Timestamp,
        mut report: impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Vec<Placement>
    where
        G: Aggregate<E>,
    {
        self.joining(open, Arrival { watermark, carried: watermark, clock }, &mut report)
            .bundle(events)
    }

    /// Fires and frees what was due at `timer`, which its time has passed, and asks for the next
    /// timer. That one may be due already. A timer of your own is ignored, so you can pass in all
    /// that the key gets.
    #[inline]
    pub fn on_timer<A: Clone>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        timer: Timer,
        report: impl FnMut(Effect<'_, S::Window, A>),
    ) {
        let past = Timestamp::from_millis(timer.at().as_millis() + 1);
        let (watermark, clock) = match timer.domain() {
            TimeDomain::Event if timer.name() == event_timer(open.timer).name() => {
                if timer == event_timer(open.timer) {
                    open.timer = EventTimer::NONE;
                }
                (past, Timestamp::MIN)
            }
            _ if timer.name() == processing_timer(past).name() => {
                let Some(panes) = &mut open.panes else { return };
                panes.timer.take_if(|at| *at == timer.at());
                (Timestamp::MIN, past)
            }
            _ => return,
        };
        self.advance(open, watermark, clock, report);
    }

    /// Fires and frees all that is due under `watermark` and `clock`, for a caller that has no
    /// timers, or that takes all that are due at once. A window whose end and expiry are both
    /// passed in one call fires once.
    #[inline]
    pub fn advance<A: Clone>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        watermark: Timestamp,
        clock: Timestamp,
        mut report: impl FnMut(Effect<'_, S::Window, A>),
    ) {
        let (rules, merging) = (&self.rules, self.assigner.merges());
        let mut call = Call { rules, merging, open, report: &mut report };
        if self.rules.tracks_panes {
            call.tracked().track_panes();
        }
        call.advance(watermark, clock);
        call.schedule();
    }

    /// Whether an event at `at` has windows, and all of them have expired under `watermark`.
    pub(crate) fn has_expired(&self, at: Timestamp, watermark: Timestamp) -> bool {
        let expired = |window| self.rules.lateness.has_expired(&window, watermark);
        at < watermark && self.assigner.assign(at).map(expired).min() == Some(true)
    }

    fn joining<'a, A, R>(
        &'a self,
        open: &'a mut OpenWindows<S::Window, A>,
        arrival: Arrival,
        report: &'a mut R,
    ) -> Joining<'a, S, G, A, R> {
        let Self { assigner, aggregate, rules } = self;
        let call = Call { rules, merging: assigner.merges(), open, report };
        Joining { assigner, aggregate, arrival, call, changed: false }
    }
}
