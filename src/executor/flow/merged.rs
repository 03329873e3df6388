//! A stretch of a step's input, whose events stay in the batches that they came in.

use std::ops::Index;

use super::{Batch, Stamp};
use crate::Timestamp;
use crate::executor::Event;
use crate::sync::Arc;

/// An event's offset is how many of the stretch come before it.
#[derive(Default)]
pub(crate) struct Merged {
    pub(crate) batches: Vec<Arc<Batch>>,
    /// By offset, the event's batch and its index there. A stretch that is one whole batch has none.
    pub(super) places: Vec<(u32, u32)>,
    /// How many events the step has before these.
    pub(crate) first: u64,
    pub(crate) segments: Vec<Segment>,
}

/// The events from the end of the segment before up to offset `end`, of which there may be none.
pub(crate) struct Segment {
    pub(crate) end: usize,
    /// That of the events or, if they come straight from a source, of what follows them. For a step
    /// that passes no order on, the events have only its watermark in common.
    pub(crate) stamp: Stamp,
    /// The senders' least hold after these events.
    pub(crate) hold: Timestamp,
}

impl Merged {
    pub(crate) fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.end)
    }

    /// The batch of the event at `offset`, and its index there.
    pub(crate) fn place(&self, offset: usize) -> (&Arc<Batch>, usize) {
        let (batch, index) = self.places.get(offset).copied().unwrap_or((0, offset as u32));
        (&self.batches[batch as usize], index as usize)
    }

    pub(crate) fn events<T: 'static>(&self) -> ByOffset<'_, T> {
        let batches: Vec<_> = self.batches.iter().map(|batch| batch.events()).collect();
        let whole = batches.first().map_or(&[][..], |it| &it[..self.len() - self.places.len()]);
        ByOffset { whole, places: &self.places, batches }
    }
}

/// The events of a [`Merged`].
pub(crate) struct ByOffset<'a, T> {
    /// One of these two is empty.
    whole: &'a [Event<T>],
    places: &'a [(u32, u32)],
    batches: Vec<&'a [Event<T>]>,
}

impl<'a, T> ByOffset<'a, T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'a Event<T>> {
        self.whole.iter().chain(self.places.iter().map(|place| self.at(*place)))
    }

    fn at(&self, (batch, index): (u32, u32)) -> &'a Event<T> {
        &self.batches[batch as usize][index as usize]
    }
}

impl<T> Index<usize> for ByOffset<'_, T> {
    type Output = Event<T>;

    fn index(&self, offset: usize) -> &Event<T> {
        self.whole.get(offset).unwrap_or_else(|| self.at(self.places[offset]))
    }
}
