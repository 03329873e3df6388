//! Running the generators over events, each of which carries the watermark from before it.

use std::mem;

use super::{Intake, Locked, OpenPartition, State};
use crate::Timestamp;
use crate::executor::flow::Receipt;
use crate::executor::source::options::Interval;
use crate::executor::{Event, FeedError};
use crate::source::{Arrival, Generator, Partition};
use crate::sync::Arc;

/// The partitions have the time from [`time_events`](Locked::time_events), and take an earlier one
/// as a clock that stands still.
const NO_READING: Timestamp = Timestamp::MIN;

/// An event that has yet to be given its watermark.
trait Incoming<T> {
    fn value(&self) -> &T;
    fn at(&self) -> Timestamp;
    fn accept(self, watermark: Timestamp, gathered: &mut Vec<Event<T>>);
}

/// One that is moved to the source's list.
impl<T> Incoming<T> for (T, Timestamp) {
    #[inline(always)]
    fn value(&self) -> &T {
        &self.0
    }

    #[inline(always)]
    fn at(&self) -> Timestamp {
        self.1
    }

    #[inline(always)]
    fn accept(self, watermark: Timestamp, gathered: &mut Vec<Event<T>>) {
        gathered.push(Event::new(self.0, self.1, watermark));
    }
}

/// One that stays in its block.
impl<T> Incoming<T> for &mut Event<T> {
    #[inline(always)]
    fn value(&self) -> &T {
        Event::value(self)
    }

    #[inline(always)]
    fn at(&self) -> Timestamp {
        Event::at(self)
    }

    #[inline(always)]
    fn accept(self, watermark: Timestamp, _: &mut Vec<Event<T>>) {
        self.set_watermark(watermark);
    }
}

impl<T, G: Generator<T>, P> Locked<'_, T, G, P> {
    /// Tells the partitions the time of the events that follow, if they need it.
    #[inline(always)]
    pub(super) fn time_events(&mut self) {
        if self.state.partitions.needs_time_of_events() {
            self.intake.read_clock(&mut self.state.partitions);
        }
    }

    #[inline(always)]
    pub(crate) fn take(
        &mut self,
        partition: &mut OpenPartition,
        value: T,
        at: Timestamp,
    ) -> Result<Arrival, FeedError> {
        self.intake.take_one(&mut self.state, partition, (value, at))
    }

    /// Takes an event with its position, and sends what is due. A busy feeder rarely leaves the lock
    /// to the supervisor, so that includes a pending barrier.
    #[inline(always)]
    pub(crate) fn take_at(
        &mut self,
        partition: &mut OpenPartition,
        value: T,
        at: Timestamp,
        position: P,
    ) -> Result<Arrival, FeedError> {
        let arrival = self.take(partition, value, at)?;
        self.set_position(partition, position);
        self.send_if_due()?;
        self.send_barrier_if_pending()?;
        Ok(arrival)
    }

    /// Takes an event at the source's watermark. No generator or guard sees it.
    #[cfg(feature = "kafka")]
    pub(crate) fn take_untimed(&mut self, value: T) {
        let watermark = self.watermark();
        self.state.events.push(Event::new(value, watermark, watermark));
    }

    /// Takes `events` until the bundle is full, and says whether they ended first.
    pub(crate) fn fill_bundle(
        &mut self,
        partition: &mut OpenPartition,
        events: &mut impl Iterator<Item = (T, Timestamp)>,
    ) -> Result<bool, FeedError> {
        let space = self.state.bundle_size.saturating_sub(self.state.events.len());
        self.intake.take_many(&mut self.state, partition, &mut events.take(space))?;
        Ok(self.state.events.len() < self.state.bundle_size)
    }

    /// Takes all of `events`, and sends the bundles that they fill without waiting for room.
    pub(crate) fn take_all(
        &mut self,
        partition: &mut OpenPartition,
        events: impl IntoIterator<Item = (T, Timestamp)>,
    ) -> Result<(), FeedError> {
        let mut events = events.into_iter().fuse();
        while !self.fill_bundle(partition, &mut events)? {
            self.send_now()?;
        }
        Ok(())
    }

    /// Takes the events of `block` where they are, and leaves an empty list in their place. The
    /// reader `refills` if it takes a [spare](Intake::spare_list) when that has no room.
    pub(crate) fn take_block(
        &mut self,
        partition: &mut OpenPartition,
        block: &mut Vec<Event<T>>,
        refills: bool,
    ) -> Result<(), FeedError> {
        let mut rest = block.iter_mut();
        let taken = self.intake.take_many(&mut self.state, partition, &mut rest);
        if taken.is_err() {
            let refused = rest.len() + 1;
            block.truncate(block.len() - refused);
        }
        if self.state.events.is_empty() {
            mem::swap(&mut self.state.events, block);
            self.state.has_lanes_list = refills;
        } else {
            self.state.events.append(block);
        }
        taken
    }

    /// Sends events that carry watermarks already.
    pub(crate) fn relay(
        &mut self,
        events: Vec<Event<T>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), FeedError> {
        self.state.tally.late += events.iter().filter(|event| event.is_late()).count() as u64;
        self.state.events = events;
        self.intake.send(&mut self.state, Some(receipt)).map_err(|error| self.intake.fail(error))
    }
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    #[inline(always)]
    fn take_one(
        &self,
        state: &mut State<T, G, P>,
        partition: &mut OpenPartition,
        event: impl Incoming<T>,
    ) -> Result<Arrival, FeedError> {
        let (handle, at) = (partition.handle(), event.at());
        let arrival = if self.ticks_at_every_event()
            && at <= self.latest
            && let Some(arrival) = state.partitions.usual_event_and_tick(handle, event.value(), at)
        {
            partition.units().see_plausible();
            state.tally.late += u64::from(arrival.is_late());
            arrival
        } else {
            self.judge(state, partition, event.value(), at)?
        };
        event.accept(arrival.watermark(), &mut state.events);
        Ok(arrival)
    }

    /// Takes `events` up to the first that is refused. Stretches of usual events have a loop of
    /// their own, and each other event is taken singly.
    fn take_many<I: Incoming<T>>(
        &self,
        state: &mut State<T, G, P>,
        partition: &mut OpenPartition,
        events: &mut impl Iterator<Item = I>,
    ) -> Result<(), FeedError> {
        let mut unusual = None;
        // With a second call of `next`, the compiler stops inlining the one in the stretch's loop.
        while let Some(event) = unusual.take().or_else(|| events.find(|_| true)) {
            let arrival = self.take_one(state, partition, event)?;
            if self.ticks_at_every_event() && arrival.outlier().is_none() {
                unusual = self.take_stretch(state, partition.handle(), events);
            }
        }
        Ok(())
    }

    /// Returns the event that ended the stretch, if one did.
    #[inline(always)]
    fn take_stretch<I: Incoming<T>>(
        &self,
        state: &mut State<T, G, P>,
        partition: Partition,
        events: &mut impl Iterator<Item = I>,
    ) -> Option<I> {
        let stretched = state.partitions.usual_events_and_ticks(
            partition,
            self.latest,
            events,
            |event| (event.value(), event.at()),
            |event, watermark| event.accept(watermark, &mut state.events),
        );
        state.tally.late += stretched.late;
        stretched.unusual
    }

    #[inline(always)]
    fn ticks_at_every_event(&self) -> bool {
        matches!(self.interval, Interval::Events(..=1))
    }

    /// Puts any event before the unit check, the guard and the generator, and counts it.
    #[inline(never)]
    fn judge(
        &self,
        state: &mut State<T, G, P>,
        partition: &mut OpenPartition,
        value: &T,
        at: Timestamp,
    ) -> Result<Arrival, FeedError> {
        let handle = partition.handle();
        if at > self.latest {
            let arrival = state.partitions.outlier(handle, at)?;
            if partition.units().see_implausible() {
                return Err(self.refuse_unit(at));
            }
            self.report_outlier(state, handle, at);
            return Ok(arrival);
        }
        partition.units().see_plausible();
        let arrival = state.partitions.event(handle, value, at, NO_READING)?;
        state.partitions.date_at_next_reading(handle);
        state.unticked += 1;
        if matches!(self.interval, Interval::Events(events) if state.unticked >= events) {
            state.unticked = 0;
            state.partitions.tick(NO_READING);
        }
        state.tally.late += u64::from(arrival.is_late());
        if let Some(outlier) = arrival.outlier() {
            self.report_outlier(state, handle, outlier);
        }
        Ok(arrival)
    }

    #[cold]
    fn report_outlier(&self, state: &mut State<T, G, P>, partition: Partition, at: Timestamp) {
        state.tally.outliers += 1;
        self.control.note_outlier(at);
        if state.outlier_warnings.allows() {
            tracing::warn!(
                transform = &*self.name,
                partition = state.partitions.id(partition).map(|name| &**name),
                outliers = state.tally.outliers,
                "`{}` has an event at {at}, which is too far ahead to move the watermark",
                self.name
            );
        }
    }
}
