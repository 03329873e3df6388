//! Feeding a source from one thread that chooses among many partitions, as the Kafka source does.

use serde::Serialize;

use super::intake::State;
use super::{Feed, Source};
use crate::executor::{Event, FeedError, Handle};
use crate::source::{Generator, PartitionState};
use crate::{Clock, Timestamp};

impl<T, G: Generator<T>, P> Source<T, G, P> {
    /// Stops timing silence, and returns the idle timeout for the caller to apply.
    pub(crate) fn delegate_idle_timeout(&self) -> Option<std::time::Duration> {
        self.intake.lock().partitions.delegate_idle_timeout()
    }

    /// The job's clock, if the job takes input.
    pub(crate) fn clock(&self) -> Result<&Clock, FeedError> {
        Ok(self.intake.control.accepting()?.clock())
    }

    /// As [`Handle::request_checkpoint`].
    pub(crate) fn request_checkpoint(&self) {
        Handle { control: self.intake.control.clone() }.request_checkpoint();
    }

    /// Blocks while a step that reads the source has a full queue.
    pub(crate) fn wait_for_room(&self) -> Result<(), FeedError> {
        self.intake.admit().map(drop)
    }
}

impl<T, G: Generator<T>, P: Clone + Serialize> Feed<T, G, P> {
    /// As [`push_at`](Self::push_at), but it does not wait. It returns the partition's
    /// [standing](Self::standing), and whether there is room for more.
    ///
    /// An event with no time is given the source's watermark, and no generator or guard sees it.
    pub(crate) fn push_now(
        &mut self,
        (value, at): (T, Option<Timestamp>),
        position: P,
    ) -> Result<((Timestamp, bool), bool), FeedError> {
        let intake = &*self.source.intake;
        let state = &mut *intake.lock();
        intake.control.accepting()?;
        match at {
            Some(at) => {
                let needs_clock = state.partitions.needs_clock();
                let now = if needs_clock { intake.now(state) } else { Timestamp::MIN };
                intake.take(state, self.partition, &mut self.units, (value, at), now)?;
            }
            None => {
                let watermark = state.partitions.watermark();
                state.events.push(Event::new(value, watermark, watermark));
            }
        }
        intake.taken(state)?;
        intake.move_to(state, self.place, position)?;
        if state.events.is_empty() {
            // A bundle has just been sent, and may have put the source ahead of the others.
            intake.check_pause(state);
        }
        Ok((self.standing_in(state), state.has_room()))
    }

    /// The partition's own watermark, and whether it [is paused](Self::is_paused).
    pub(crate) fn standing(&self) -> (Timestamp, bool) {
        let intake = &*self.source.intake;
        let state = &mut *intake.lock();
        intake.check_pause(state);
        self.standing_in(state)
    }

    fn standing_in(&self, State { partitions, .. }: &State<T, G, P>) -> (Timestamp, bool) {
        let watermark = partitions.watermark_of(self.partition).unwrap_or(Timestamp::MAX);
        (watermark, partitions.state(self.partition) == PartitionState::Paused)
    }
}
