//! Adding and ending partitions, and what the caller says of them.

use super::Locked;
use crate::Timestamp;
use crate::executor::FeedError;
use crate::executor::source::positions::Positions;
use crate::executor::source::units::UnitCheck;
use crate::source::{Generator, Partition, PartitionState};
use crate::sync::Arc;

/// What the feeder of a partition keeps of it.
pub(crate) struct OpenPartition {
    handle: Partition,
    /// Where its position is among the source's, if that is saved.
    place: usize,
    units: UnitCheck,
}

const NO_PLACE: usize = usize::MAX;

impl OpenPartition {
    /// Stands for one that could not be added.
    pub(crate) fn absent() -> Self {
        Self { handle: Partition::FINISHED, place: NO_PLACE, units: UnitCheck::new(false) }
    }

    #[inline(always)]
    pub(crate) fn handle(&self) -> Partition {
        self.handle
    }

    #[inline(always)]
    pub(super) fn units(&mut self) -> &mut UnitCheck {
        &mut self.units
    }
}

impl<T, G: Generator<T>, P> Locked<'_, T, G, P> {
    /// Adds a partition, or claims the checkpoint's of that name.
    pub(crate) fn add(&mut self, name: &str, generator: G) -> Result<OpenPartition, FeedError> {
        let now = self.now();
        self.note_unsent();
        let state = &mut *self.state;
        let (known, is_restored) = (state.positions.place(name), state.positions.claim(name));
        let (handle, place) = match (known, state.partitions.get(name)) {
            (Some(place), Some(handle)) if is_restored => {
                if state.origins.as_mut().is_some_and(|it| it.replace(name, &generator)) {
                    state.partitions.replace_generator(handle, generator)?;
                }
                (handle, place)
            }
            (Some(place), None) => (Partition::FINISHED, place),
            _ => {
                let handle = state.partitions.add(name.into(), generator, now)?;
                match state.origins.as_mut().zip(state.partitions.generator(handle)) {
                    Some((origins, generator)) => {
                        origins.replace(name, generator);
                        (handle, state.positions.add(name.into()))
                    }
                    None => (handle, NO_PLACE),
                }
            }
        };
        let has_had_events = state.partitions.watermark_of(handle) > Some(Timestamp::MIN);
        Ok(OpenPartition { handle, place, units: UnitCheck::new(has_had_events) })
    }

    /// A partition that was open in the checkpoint, and has not been added.
    pub(crate) fn left_open(&self) -> Option<Arc<str>> {
        let is_open = |name: &&Arc<str>| self.state.partitions.get(*name).is_some();
        self.state.positions.unclaimed().find(is_open).cloned()
    }

    pub(crate) fn finish(&mut self, partition: &OpenPartition) {
        let now = self.now();
        self.note_unsent();
        let state = &mut *self.state;
        if let Some(origins) = &mut state.origins
            && let Some(name) = state.positions.name(partition.place)
        {
            origins.forget(name);
        }
        // It is refused only if the partition is finished already.
        let _ = state.partitions.finish(partition.handle, now);
    }

    pub(crate) fn add_handle(&mut self) {
        self.state.handles += 1;
    }

    /// With the last handle, the source ends.
    pub(crate) fn remove_handle(&mut self) {
        self.state.handles -= 1;
        // A failure stops the job, which `join` reports.
        let _ = if self.state.handles == 0 { self.send_now() } else { self.announce() };
        self.intake.control.supervisor.raise();
    }

    pub(crate) fn advance(
        &mut self,
        partition: &OpenPartition,
        watermark: Timestamp,
    ) -> Result<(), FeedError> {
        if watermark > self.intake.latest && watermark != Timestamp::MAX {
            return Err(self.intake.refuse_unit(watermark));
        }
        let now = self.now_if_needed();
        Ok(self.state.partitions.advance(partition.handle, watermark, now)?)
    }

    pub(crate) fn set_idle(
        &mut self,
        partition: &OpenPartition,
        idle: bool,
    ) -> Result<(), FeedError> {
        let now = self.now_if_needed();
        Ok(self.state.partitions.set_idle(partition.handle, idle, now)?)
    }

    pub(crate) fn set_backlogged(
        &mut self,
        partition: &OpenPartition,
        backlogged: bool,
    ) -> Result<(), FeedError> {
        let now = self.now_if_needed();
        self.note_unsent();
        Ok(self.state.partitions.set_backlogged(partition.handle, backlogged, now)?)
    }

    fn now_if_needed(&mut self) -> Timestamp {
        if self.state.partitions.needs_clock() { self.now() } else { Timestamp::MIN }
    }

    pub(crate) fn is_finished(&self, partition: &OpenPartition) -> bool {
        self.state.partitions.state(partition.handle) == PartitionState::Finished
    }

    pub(crate) fn positions(&mut self) -> &mut Positions<P> {
        &mut self.state.positions
    }

    pub(crate) fn position(&self, partition: &OpenPartition) -> Option<&P> {
        self.state.positions.get(partition.place)
    }

    #[inline]
    pub(crate) fn set_position(&mut self, partition: &OpenPartition, position: P) {
        self.state.positions.set(partition.place, position);
    }

    /// Stops timing silence, and returns the idle timeout for the caller to apply.
    #[cfg(feature = "kafka")]
    pub(crate) fn delegate_idle_timeout(&mut self) -> Option<std::time::Duration> {
        self.state.partitions.delegate_idle_timeout()
    }
}
