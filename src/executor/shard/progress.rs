//! How far a shard has got, in time and in the one order.

use crate::Timestamp;
use crate::executor::flow::{Position, Segment, Stamp};

/// Neither the watermark nor the position ever goes back.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    input: Timestamp,
    /// That of the present segment.
    stamp: Stamp,
    cap: Timestamp,
    position: Position,
    keeps_stamps: bool,
}

impl Progress {
    pub(super) fn new(keeps_stamps: bool) -> Self {
        let position = Position::START;
        let (input, cap) = (Timestamp::MIN, Timestamp::MIN);
        Self { input, stamp: position.stamp, cap, position, keeps_stamps }
    }

    /// Goes on from a checkpoint. All the shards of a step start from the same place.
    pub(super) fn resume(&mut self, input: Timestamp) {
        self.raise_input(input);
        self.position = Position::at(Stamp::between(self.input, 0));
    }

    /// The input watermark.
    #[inline(always)]
    pub(crate) fn input(&self) -> Timestamp {
        self.input
    }

    /// No event timer may be due under `watermark`, but for one that is about to run.
    #[inline(always)]
    pub(crate) fn raise_input(&mut self, watermark: Timestamp) {
        self.input = self.input.max(watermark);
    }

    pub(super) fn position(&self) -> Position {
        self.position
    }

    /// The hold that consumers are to have from a shard whose backend has `own`.
    #[inline]
    pub(super) fn hold(&self, own: Timestamp) -> Timestamp {
        self.cap.max(self.input).min(own)
    }

    /// Begins `segment`, and says whether its cap is new.
    #[inline]
    pub(super) fn enter(&mut self, segment: &Segment) -> bool {
        self.stamp = segment.stamp;
        std::mem::replace(&mut self.cap, segment.cap) != segment.cap
    }

    /// Moves to the event that has `number` others before it.
    #[inline]
    pub(super) fn move_to_event(&mut self, number: u64) {
        let stamp = if self.keeps_stamps { self.stamp } else { Stamp::event(self.input, number) };
        self.move_to(Position { stamp, events: number, due: Timestamp::MAX, rank: 0 });
    }

    /// Moves to an event timer. That is where the watermark passed it or, if it had been passed
    /// before it was set or while it was held back, where the shard is.
    #[inline]
    pub(super) fn move_to_timer(&mut self, due: Timestamp, rank: u64) {
        let passing = Stamp::passing(due);
        let from =
            if passing > self.position.stamp { Position::at(passing) } else { self.position };
        self.move_to(Position { due, rank, ..from });
    }

    /// Moves past the step's first `events`, and past the timers that have been due so far.
    pub(super) fn move_past(&mut self, events: u64) {
        let stamp = if self.keeps_stamps { self.stamp } else { Stamp::between(self.input, events) };
        self.move_to(Position { stamp, events, due: self.input, rank: 0 });
    }

    #[inline]
    fn move_to(&mut self, position: Position) {
        if position > self.position {
            self.position = position;
        }
    }
}
