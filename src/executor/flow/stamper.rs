//! Where a source's events are in the one order.

use super::outlet::Outlet;
use super::position::{Position, Stamp};
use crate::Timestamp;

pub(crate) struct Stamper {
    /// Each event needs a stamp of its own, for a union.
    stamps_each: bool,
    /// The events carry watermarks from elsewhere, which may be ahead of the source's.
    is_relay: bool,
    events: u64,
}

impl Stamper {
    pub(crate) fn new(stamps_each: bool, is_relay: bool) -> Self {
        Self { stamps_each, is_relay, events: 0 }
    }

    /// Marks the events of `outlet`. The source's `watermark` is the one after them, except that a
    /// relay sends its events at once, and so has the one from before them.
    pub(crate) fn mark<T>(&mut self, outlet: &mut Outlet<T>, watermark: Timestamp) {
        let hold = if self.is_relay { watermark } else { Timestamp::MAX };
        let end = Position::at(Stamp::between(watermark, self.events + outlet.events.len() as u64));
        outlet.hold_from(0, end, hold);
        if self.stamps_each {
            for index in 0..outlet.events.len() {
                let carried =
                    if self.is_relay { watermark } else { outlet.events[index].watermark() };
                let stamp = Stamp::event(carried, self.events + index as u64);
                outlet.mark_to(index + 1, Position::at(stamp), hold);
            }
        }
        self.events += outlet.events.len() as u64;
        outlet.mark(end, hold);
    }
}
