//! The usual things that happen to a key under the default rules for panes, in as few instructions
//! as may be. Each does what the general call would, or does nothing and says so.

use super::kinds::ByEnd;
use super::open::EventTimer;
use super::shared_map::SharedMap;
use super::{Aggregate, Assigner, OpenWindows, Window, Windowing};
use crate::Timestamp;

impl<S: Assigner, G> Windowing<S, G> {
    /// Does what `on_arrival` would, if that is to fire nothing and open nothing, and says
    /// whether it did. A session that grows keeps its timer, which then finds nothing due and asks
    /// for the next.
    #[inline(always)]
    pub(crate) fn try_add<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        event: &E,
        at: Timestamp,
        watermark: Timestamp,
        carried: Timestamp,
    ) -> bool
    where
        G: Aggregate<E>,
    {
        if self.rules.tracks_panes || open.panes.is_some() || watermark > open.timer.at {
            return false;
        }
        // No window ends before the timer, so `open.watermark` can stay where it is.
        let horizon = watermark.max(carried);
        let accumulator = if self.aggregate.unordered_merge().is_some()
            && let Some(start) = self.assigner.slice(at)
        {
            let slice = open.slices.as_mut().and_then(|slices| slices.by_start.get_mut(&start));
            slice.filter(|slice| slice.first.last() >= horizon).map(|slice| &mut slice.accumulator)
        } else {
            let mut windows = self.assigner.assign(at);
            let own = windows.next().filter(|own| own.max_timestamp() >= horizon);
            let Some(own) = own.filter(|_| windows.next().is_none()) else { return false };
            match &mut open.windows {
                all if !self.assigner.merges() => all.get_mut(&ByEnd(own)),
                SharedMap::One((only, accumulator)) if only.last() >= horizon => {
                    self.assigner.merge(&own, &only.0).map(|grown| {
                        only.0 = grown;
                        accumulator
                    })
                }
                _ => None,
            }
        };
        accumulator.map(|accumulator| self.aggregate.add(accumulator, event)).is_some()
    }

    /// Gives a key that has no windows its first session, if an event at `at` is in time for one.
    #[inline(always)]
    pub(crate) fn try_open<E: ?Sized>(
        &self,
        open: &mut OpenWindows<S::Window, G::Accumulator>,
        event: &E,
        at: Timestamp,
        horizon: Timestamp,
    ) -> bool
    where
        G: Aggregate<E>,
    {
        if self.tracks_panes() || !self.assigner.merges() || !open.is_empty() {
            return false;
        }
        let mut windows = self.assigner.assign(at);
        let own = windows.next().filter(|own| own.max_timestamp() >= horizon);
        let Some(own) = own.filter(|_| windows.next().is_none()) else { return false };
        let mut accumulator = self.aggregate.empty();
        self.aggregate.add(&mut accumulator, event);
        open.timer = EventTimer { at: own.max_timestamp(), output: own.max_timestamp() };
        open.windows = SharedMap::One((ByEnd(own), accumulator));
        true
    }

    /// The accumulator of the key's only session, if that takes in `own`, which is on time.
    #[inline(always)]
    pub(crate) fn try_grow<'a, A>(
        &self,
        open: &'a mut OpenWindows<S::Window, A>,
        own: &S::Window,
    ) -> Option<&'a mut A> {
        let OpenWindows { windows: SharedMap::One((only, accumulator)), panes: None, .. } = open
        else {
            return None;
        };
        only.0 = self.assigner.merge(own, &only.0)?;
        Some(accumulator)
    }

    /// Takes the key's only window, if it fires and expires as the watermark passes `time`.
    #[inline(always)]
    pub(crate) fn try_close<A>(
        &self,
        open: &mut OpenWindows<S::Window, A>,
        time: Timestamp,
    ) -> Option<(S::Window, A)> {
        let OpenWindows { windows: SharedMap::One((only, _)), panes: None, slices: None, .. } =
            open
        else {
            return None;
        };
        let ends_now = only.last() == time && open.watermark <= time;
        if !ends_now || self.rules.tracks_panes || self.rules.expiry(time) != time {
            return None;
        }
        open.timer = EventTimer::NONE;
        open.windows.take_only().map(|(only, accumulator)| (only.0, accumulator))
    }
}
