//! The usual event, which only adds to a window that is open, in as few instructions as may be.

use super::firing::event_timer;
use super::kinds::ByEnd;
use super::open::EventTimer;
use super::shared_map::SharedMap;
use super::{Aggregate, Assigner, OpenWindows, Window, Windowing};
use crate::{Timer, Timestamp};

/// The timer of a key whose only window is `window`, under [plain](Windowing::is_plain) rules.
pub(crate) fn end_timer(window: &impl Window) -> Timer {
    let output = window.max_timestamp();
    event_timer(EventTimer {
        at: output.min(Timestamp::from_millis(Timestamp::MAX.as_millis() - 1)),
        output,
    })
}

impl<S: Assigner, G> Windowing<S, G> {
    /// Whether each window has only its own events, and fires once as it ends and expires.
    pub(crate) fn is_plain<E: ?Sized>(&self) -> bool
    where
        G: Aggregate<E>,
    {
        let Self { assigner, aggregate, rules } = self;
        let slices = aggregate.unordered_merge().and(assigner.slice(Timestamp::from_millis(0)));
        !(assigner.merges()
            || slices.is_some()
            || rules.tracks_panes
            || aggregate.takes_retractions())
            && rules.lateness.length().is_zero()
    }

    pub(crate) fn parts(&self) -> (&S, &G) {
        (&self.assigner, &self.aggregate)
    }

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
}
