//! Feeding a source from one thread that chooses among many partitions, as the Kafka source does.

use serde::Serialize;

use super::{Feed, Source};
use crate::executor::{FeedError, Handle};
use crate::source::Generator;
use crate::{Clock, Timestamp};

impl<T, G: Generator<T>, P> Source<T, G, P> {
    /// Stops timing silence, and returns the idle timeout for the caller to apply.
    pub(crate) fn delegate_idle_timeout(&self) -> Option<std::time::Duration> {
        self.intake.lock().delegate_idle_timeout()
    }

    /// The job's clock, if the job takes input.
    pub(crate) fn clock(&self) -> Result<&Clock, FeedError> {
        Ok(self.intake.control().accepting()?.clock())
    }

    /// As [`Handle::request_checkpoint`].
    pub(crate) fn request_checkpoint(&self) {
        Handle { control: self.intake.control().clone() }.request_checkpoint();
    }

    /// Blocks while a step that reads the source has a full queue.
    pub(crate) fn wait_for_room(&self) -> Result<(), FeedError> {
        self.intake.wait_for_room().map(drop)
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
        let (intake, partition) = self.parts();
        let mut intake = intake.enter()?;
        match at {
            Some(at) => _ = intake.take(partition, value, at)?,
            None => intake.take_untimed(value),
        }
        intake.send_if_due()?;
        intake.set_position(partition, position);
        intake.send_barrier_if_pending()?;
        if intake.has_no_events() {
            // A bundle has just been sent, and may have put the source ahead of the others.
            intake.check_pause();
        }
        Ok((intake.standing(partition), intake.had_room()))
    }

    /// The partition's own watermark, and whether it [is paused](Self::is_paused).
    pub(crate) fn standing(&self) -> (Timestamp, bool) {
        let mut intake = self.intake().lock();
        intake.check_pause();
        intake.standing(self.partition())
    }
}
