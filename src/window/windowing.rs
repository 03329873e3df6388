//! The life of one key's windows: joining, merging, firing and expiry.

use std::time::Duration;

use super::lateness::AllowedLateness;
use super::{Assigner, OpenWindows, Timing, Window};
use crate::{Timer, Timestamp};

/// Out of the way of the caller's own timers, whose id is 0 unless they choose one.
const TIMER_ID: u32 = u32::MAX;

/// Folds the events `E` of a window into an accumulator. [`Windowing`] has an example.
pub trait Aggregate<E: ?Sized> {
    /// What a window keeps.
    type Accumulator: Clone;

    /// The accumulator of a window with no events.
    fn empty(&self) -> Self::Accumulator;

    /// Adds one event.
    fn add(&self, accumulator: &mut Self::Accumulator, event: &E);

    /// Adds everything from a `later` window, when the two merge.
    fn merge(&self, accumulator: &mut Self::Accumulator, later: Self::Accumulator);
}

/// Something that happened to a key's windows, or that the caller must do for them.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect<'a, W, A> {
    /// The event joined this window.
    Joined(&'a W),
    /// A window became part of a larger one.
    #[non_exhaustive]
    Merged {
        /// The window that is no more.
        from: &'a W,
        /// The window that has its events now.
        into: &'a W,
    },
    /// A window has a result, whose event time is the window's last timestamp.
    #[non_exhaustive]
    Fired {
        /// The window.
        window: &'a W,
        /// All its events so far, those of earlier firings included.
        accumulator: &'a A,
        /// Whether the watermark fired it, or a late event.
        timing: Timing,
    },
    /// This window expired, and its accumulator is freed.
    Expired(&'a W),
    /// Set this timer for the key, in place of the one before.
    SetTimer(Timer),
    /// Delete this timer: the key has no window left.
    DeleteTimer(Timer),
}

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use = "an event that joined no window is lost unless it is counted or passed on"]
pub enum Placement {
    /// It joined at least one window.
    Joined,
    /// All its windows had expired.
    Dropped,
    /// It belongs to no window, as in a hole between sliding windows.
    Unassigned,
}

/// An [`Assigner`], an [`Aggregate`] and an allowed lateness: the rules that all keys share.
/// Each key has its own [`OpenWindows`].
///
/// A key needs one event timer, however many windows it has open. Its id is `u32::MAX`, so give
/// your own timers any other. It is set for the next firing or expiry, and its output holds the
/// watermark at the last timestamp of the first window yet to fire. A call costs O(log n) for each
/// window it touches.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::window::{Aggregate, Effect, OpenWindows, Placement, Sessions, Windowing};
///
/// struct Sum;
///
/// impl Aggregate<u32> for Sum {
///     type Accumulator = u32;
///     fn empty(&self) -> u32 { 0 }
///     fn add(&self, sum: &mut u32, event: &u32) { *sum += event }
///     fn merge(&self, sum: &mut u32, later: u32) { *sum += later }
/// }
///
/// let ms = Timestamp::from_millis;
/// let windowing = Windowing::new(Sessions::new(Duration::from_millis(10))?, Sum);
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
    assigner: S,
    aggregate: G,
    lateness: AllowedLateness,
}

impl<S: Assigner, G> Windowing<S, G> {
    /// Windows that expire as they fire.
    pub fn new(assigner: S, aggregate: G) -> Self {
        Self { assigner, aggregate, lateness: AllowedLateness::default() }
    }

    /// Keeps each window for `lateness` after it fires.
    #[must_use]
    pub fn with_allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness: AllowedLateness::new(lateness), ..self }
    }

    /// Adds an event with timestamp `at` to its unexpired windows, judged by `watermark`, or by a
    /// higher one that `open` has seen.
    ///
    /// Whatever is due under that watermark fires and expires first, so the result does not depend
    /// on whether the timer came in time.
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
        self.on_carried_event(open, event, at, [watermark, watermark], report)
    }

    /// For an event from one of several senders. What it `carried` can expire a window for this
    /// event, but cannot fire one: the other senders may be behind.
    #[inline]
    pub(crate) fn on_carried_event<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        event: &E,
        at: Timestamp,
        [watermark, carried]: [Timestamp; 2],
        mut report: impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Placement
    where
        G: Aggregate<E>,
    {
        let mut changed = open.timer.is_none_or(|timer| watermark > timer.at());
        if changed {
            self.catch_up(open, watermark, &mut report);
        }
        let watermark = open.watermark.max(watermark);
        open.watermark = watermark;

        let mut placement = Placement::Unassigned;
        for mut window in self.assigner.assign(at) {
            let mut merged = None;
            if self.assigner.merges() {
                merged = self.absorb(open, &mut window, &mut report);
            }
            if self.lateness.has_expired(&window, watermark.max(carried)) && merged.is_none() {
                if placement == Placement::Unassigned {
                    placement = Placement::Dropped;
                }
                continue;
            }
            placement = Placement::Joined;
            let key = (window.max_timestamp(), window);
            let mut join = |accumulator: &mut G::Accumulator| {
                self.aggregate.add(accumulator, event);
                report(Effect::Joined(&key.1));
                if key.0 < watermark {
                    report(Effect::Fired { window: &key.1, accumulator, timing: Timing::Late });
                }
            };
            if let Some(accumulator) = open.windows.get_mut(&key) {
                if let Some(merged) = merged {
                    self.aggregate.merge(accumulator, merged);
                    changed = true;
                }
                join(accumulator);
            } else {
                let mut accumulator = merged.unwrap_or_else(|| self.aggregate.empty());
                join(&mut accumulator);
                open.windows.insert(key, accumulator);
                changed = true;
            }
        }
        if changed {
            self.schedule(open, &mut report);
        }
        placement
    }

    /// Fires and frees what was due at `timer`, which the watermark has passed, and asks for the
    /// next timer. That one may be due already. A timer of your own is ignored, so you can pass in
    /// all that the key gets.
    #[inline]
    pub fn on_timer<A: Clone>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        timer: Timer,
        mut report: impl FnMut(Effect<'_, S::Window, A>),
    ) {
        if timer.name() != Self::timer(timer.at()).name() {
            return;
        }
        open.timer.take_if(|current| *current == timer);
        self.catch_up(open, Timestamp::from_millis(timer.at().as_millis() + 1), &mut report);
        self.schedule(open, &mut report);
    }

    #[inline]
    fn timer(at: Timestamp) -> Timer {
        Timer::event(at).with_id(TIMER_ID)
    }

    #[inline]
    fn catch_up<A: Clone>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        watermark: Timestamp,
        report: &mut impl FnMut(Effect<'_, S::Window, A>),
    ) {
        let mut next = open.windows.first_not(&|(last, _)| *last < open.watermark);
        while let Some((key, accumulator)) = next.filter(|((last, _), _)| *last < watermark) {
            report(Effect::Fired { window: &key.1, accumulator, timing: Timing::OnTime });
            next = open.windows.first_not(&|other| other <= key);
        }
        open.watermark = open.watermark.max(watermark);
        while let Some((key, _)) = open.windows.first_not(&|_| false)
            && self.lateness.has_expired(&key.1, open.watermark)
        {
            let key = key.clone();
            open.windows.remove(&key);
            report(Effect::Expired(&key.1));
        }
    }

    /// Grows `window` over the neighbours that merge with it, and takes out their accumulators.
    fn absorb<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        window: &mut S::Window,
        report: &mut impl FnMut(Effect<'_, S::Window, G::Accumulator>),
    ) -> Option<G::Accumulator>
    where
        G: Aggregate<E>,
    {
        let mut parts = smallvec::SmallVec::<[_; 2]>::new();
        loop {
            let place = (window.max_timestamp(), window.clone());
            let before = |key: &(Timestamp, S::Window)| *key < place;
            let merging = [open.windows.last(&before), open.windows.first_not(&before)]
                .into_iter()
                .flatten()
                .find_map(|(key, _)| Some((self.assigner.merge(window, &key.1)?, key.clone())));
            let Some((grown, key)) = merging else { break };
            *window = grown;
            parts.extend(open.windows.remove(&key).map(|accumulator| (key, accumulator)));
        }
        parts.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let accumulators = parts.into_iter().map(|((_, from), accumulator)| {
            if from != *window {
                report(Effect::Merged { from: &from, into: window });
            }
            accumulator
        });
        accumulators.reduce(|mut earlier, later| {
            self.aggregate.merge(&mut earlier, later);
            earlier
        })
    }

    /// at = min(first expiry, next firing); output = next firing
    #[inline]
    fn schedule<A>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        report: &mut impl FnMut(Effect<'_, S::Window, A>),
    ) {
        let timer = open.windows.first_not(&|_| false).map(|((_, first), _)| {
            let unfired = open.windows.first_not(&|(last, _)| *last < open.watermark);
            let firing = unfired.map_or(Timestamp::MAX, |((last, _), _)| *last);
            let expiry = self.lateness.expiry(first).max(first.max_timestamp());
            Self::timer(firing.min(expiry)).with_output(firing)
        });
        match (std::mem::replace(&mut open.timer, timer), timer) {
            (before, Some(timer)) if before != Some(timer) => report(Effect::SetTimer(timer)),
            (Some(before), None) => report(Effect::DeleteTimer(before)),
            _ => {}
        }
    }
}
