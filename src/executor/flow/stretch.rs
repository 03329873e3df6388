//! A stretch of a step's input, whose events stay in the batches that they came in.

use std::ops::{ControlFlow, Range};

use super::batch::{Activity, Batch};
use super::idleness::IdleEpochs;
use super::position::Stamp;
use super::role::{Either, Role};
use crate::Timestamp;
use crate::executor::Event;
use crate::sync::Arc;

/// An event's offset is how many of the stretch come before it.
pub(crate) struct Stretch {
    batches: Vec<Arrived>,
    /// By offset, where the event is. A stretch that is one whole batch needs none.
    pub(super) places: Vec<Place>,
    /// How many events the step has had before these.
    pub(crate) first: u64,
    pub(crate) segments: Vec<Segment>,
    /// The step's input watermark before the stretch, and after it.
    pub(crate) watermark_before: Timestamp,
    pub(crate) watermark_after: Timestamp,
    /// That of its [second](Role::Second) inputs alone, after the stretch. A merge leaves it out.
    pub(crate) second_watermark: Timestamp,
    /// That of all the step's inputs together, after the stretch.
    pub(crate) activity: Activity,
    /// To pass on with anything that is made from it.
    pub(crate) epochs: IdleEpochs,
}

/// A batch, and which of the step's inputs it came by.
struct Arrived {
    batch: Arc<Batch>,
    input: usize,
    role: Role,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) batch: u32,
    pub(super) index: u32,
}

/// The events from the end of the segment before up to offset `end`, of which there may be none.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) end: usize,
    /// How far their senders had got by the last of them. If the step keeps stamps, all have this one.
    pub(crate) stamp: Stamp,
    /// What else keeps the watermark back meanwhile: holds upstream, and the step's other inputs.
    pub(crate) cap: Timestamp,
}

impl Segment {
    /// See [the rule of time](super).
    #[inline]
    pub(crate) fn limit(&self) -> Timestamp {
        self.stamp.watermark.min(self.cap)
    }
}

impl Stretch {
    /// One with nothing in it yet, for a step that has had `first` events and is at `watermark`.
    pub(crate) fn new(first: u64, watermark: Timestamp) -> Self {
        Self {
            batches: Vec::new(),
            places: Vec::new(),
            first,
            segments: Vec::new(),
            watermark_before: watermark,
            watermark_after: watermark,
            second_watermark: Timestamp::MIN,
            activity: Activity::Active,
            epochs: IdleEpochs::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.end)
    }

    /// Adds `segment`, as part of the last one if the step could not tell them apart.
    #[inline]
    pub(super) fn push(&mut self, segment: Segment, keeps_stamps: bool) {
        self.watermark_after = self.watermark_after.max(segment.limit());
        match self.segments.last_mut() {
            Some(last)
                if last.cap == segment.cap
                    && (last.stamp == segment.stamp
                        || !keeps_stamps && last.stamp.watermark <= segment.stamp.watermark) =>
            {
                *last = segment;
            }
            _ => self.segments.push(segment),
        }
    }

    /// Returns the batch's number among those of the stretch.
    pub(super) fn add_batch(&mut self, batch: Arc<Batch>, input: usize, role: Role) -> u32 {
        self.batches.push(Arrived { batch, input, role });
        self.batches.len() as u32 - 1
    }

    /// The batch of the event at `offset`, and its index there.
    pub(super) fn place(&self, offset: usize) -> (&Arc<Batch>, usize) {
        let (arrived, index) = self.find(offset);
        (&arrived.batch, index)
    }

    #[inline]
    fn find(&self, offset: usize) -> (&Arrived, usize) {
        match self.places.get(offset) {
            Some(place) => (&self.batches[place.batch as usize], place.index as usize),
            None => (&self.batches[0], offset),
        }
    }

    /// Which of the step's inputs the event at `offset` came by.
    #[inline]
    pub(crate) fn input(&self, offset: usize) -> usize {
        self.find(offset).0.input
    }

    /// The event at `offset`, for a step whose inputs are of two types.
    #[inline]
    pub(crate) fn either<A: 'static, B: 'static>(&self, offset: usize) -> Either<'_, A, B> {
        let (Arrived { batch, role, .. }, index) = self.find(offset);
        match role {
            Role::Main => Either::Main(&batch.events()[index]),
            Role::Second | Role::Untimed => Either::Second(&batch.events()[index]),
        }
    }

    /// All the events, if the stretch is one batch that is not of a main input.
    pub(crate) fn only_second<T: 'static>(&self) -> Option<&[Event<T>]> {
        let only = self.batches.first().filter(|_| self.places.is_empty() && self.len() > 0)?;
        (only.role != Role::Main).then(|| only.batch.events())
    }

    /// The events of the main inputs.
    pub(crate) fn events<T: 'static>(&self) -> ByOffset<'_, T> {
        let batches: Vec<_> = self
            .batches
            .iter()
            .map(|it| if it.role == Role::Main { it.batch.events() } else { &[] })
            .collect();
        let whole = match batches.first() {
            Some(&only) if self.places.is_empty() && self.len() > 0 => only,
            _ => &[][..],
        };
        ByOffset { whole, places: &self.places, batches }
    }
}

/// The events of a [`Stretch`].
pub(crate) struct ByOffset<'a, T> {
    /// One of these two is empty.
    whole: &'a [Event<T>],
    places: &'a [Place],
    batches: Vec<&'a [Event<T>]>,
}

impl<'a, T> ByOffset<'a, T> {
    /// All the events, unless they were merged from several batches.
    pub(crate) fn as_slice(&self) -> Option<&'a [Event<T>]> {
        self.places.is_empty().then_some(self.whole)
    }

    #[inline(always)]
    pub(crate) fn get(&self, offset: usize) -> &'a Event<T> {
        match self.whole.get(offset) {
            Some(event) => event,
            None => self.at(self.places[offset]),
        }
    }

    /// Shows `visit` each event with its offset, until it breaks. This is faster than `get` for each.
    #[inline(always)]
    pub(crate) fn try_for_each<B>(
        &self,
        offsets: Range<usize>,
        mut visit: impl FnMut(usize, &'a Event<T>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        if self.places.is_empty() {
            for (event, offset) in self.whole[offsets.clone()].iter().zip(offsets) {
                visit(offset, event)?;
            }
        } else {
            for (&place, offset) in self.places[offsets.clone()].iter().zip(offsets) {
                visit(offset, self.at(place))?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Shows `visit` every event with its offset.
    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(usize, &'a Event<T>)) {
        let all = 0..self.whole.len() + self.places.len();
        let _: ControlFlow<()> = self.try_for_each(
            all,
            #[inline(always)]
            |offset, event| {
                visit(offset, event);
                ControlFlow::Continue(())
            },
        );
    }

    #[inline(always)]
    fn at(&self, place: Place) -> &'a Event<T> {
        &self.batches[place.batch as usize][place.index as usize]
    }
}
