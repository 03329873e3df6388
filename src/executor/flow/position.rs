//! Places in the one order.

use crate::Timestamp;

/// How far a stream has got: its watermark, and how many events it has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    pub(crate) watermark: Timestamp,
    /// 0 as the watermark gets there, 2n + 1 for a pause after n events, and 2n + 2 for the next event.
    number: u64,
}

impl Stamp {
    const START: Self = Self { watermark: Timestamp::MIN, number: 0 };
    /// Later than any other.
    pub(super) const END: Self = Self { watermark: Timestamp::MAX, number: u64::MAX };

    /// Of the event that has `index` others before it.
    #[inline]
    pub(crate) fn event(watermark: Timestamp, index: u64) -> Self {
        Self { watermark, number: 2 * index + 2 }
    }

    /// Of a pause after `events` in all. Only the clock makes anything happen there, so nothing
    /// there has an order to keep.
    #[inline]
    pub(crate) fn between(watermark: Timestamp, events: u64) -> Self {
        Self { watermark, number: 2 * events + 1 }
    }

    /// Of the moment at which the watermark passes `time`.
    #[inline]
    pub(crate) fn passing(time: Timestamp) -> Self {
        Self { watermark: Timestamp::from_millis(time.as_millis() + 1), number: 0 }
    }

    /// One number that compares as the stamp does, with no branch.
    #[inline(always)]
    pub(super) fn as_number(self) -> i128 {
        i128::from(self.watermark.as_millis()) << 64 | i128::from(self.number)
    }

    #[inline]
    pub(super) fn is_between(self) -> bool {
        self.number % 2 == 1
    }
}

/// The place of a call among all the calls of its step, on whichever shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// Of the step's input or, if it [keeps stamps](crate::executor::settings::Order), of the source.
    pub(crate) stamp: Stamp,
    /// How many events the step had been given before it. Zero may stand for "none of this stamp".
    pub(crate) events: u64,
    /// A timer's time, or the end of time for an event.
    pub(crate) due: Timestamp,
    /// Orders timers of one time. It is the number of an event that only this key has had.
    pub(crate) rank: u64,
}

impl Position {
    pub(crate) const START: Self = Self::at(Stamp::START);

    /// The first with `stamp`.
    #[inline]
    pub(crate) const fn at(stamp: Stamp) -> Self {
        Self { stamp, events: 0, due: Timestamp::MIN, rank: 0 }
    }
}
