//! When a source may not be read: its consumers have no room, or it is too far ahead.
//!
//! Such a source is paused as a whole, so that it is not taken to be silent, and does not follow the
//! clock.

use std::ops::ControlFlow::{Break, Continue};

use super::{Intake, Locked, OpenPartition, State};
use crate::executor::FeedError;
use crate::source::{Generator, PartitionState};
use crate::sync::Ordering;

/// A feeder that waits for room. The source is paused for as long as there is one.
pub(crate) struct Waiting<'a, T, G: Generator<T>, P>(&'a Intake<T, G, P>);

impl<'a, T, G: Generator<T>, P> Waiting<'a, T, G, P> {
    pub(crate) fn new(intake: &'a Intake<T, G, P>) -> Self {
        let mut locked = intake.lock();
        locked.state.waiting += 1;
        locked.refresh_pause();
        Self(intake)
    }
}

impl<T, G: Generator<T>, P> Drop for Waiting<'_, T, G, P> {
    fn drop(&mut self) {
        let mut locked = self.0.lock();
        locked.state.waiting -= 1;
        locked.refresh_pause();
    }
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    /// As [`enter`](Self::enter), but it blocks until the consumers have room.
    #[inline(always)]
    pub(crate) fn wait_for_room(&self) -> Result<Locked<'_, T, G, P>, FeedError> {
        loop {
            let mut locked = self.lock();
            // Under the lock, so that a failed job's last look at the source sees all that it took.
            if locked.state.had_room && !self.control.is_refusing() {
                locked.time_events();
                return Ok(locked);
            }
            drop(locked);
            self.block_for_room()?;
        }
    }

    #[cold]
    #[inline(never)]
    fn block_for_room(&self) -> Result<(), FeedError> {
        if self.enter()?.look_for_room() {
            return Ok(());
        }
        let _waiting = Waiting::new(self);
        self.wait_while(|| !self.lock().look_for_room())
    }

    /// Blocks while `condition` holds and the job takes input.
    pub(crate) fn wait_while(&self, mut condition: impl FnMut() -> bool) -> Result<(), FeedError> {
        self.control.feeders.watch(|| match self.control.accepting() {
            Ok(_) if condition() => Continue(None),
            // The job may have stopped during the look.
            _ => Break(self.control.accepting().map(drop)),
        })
    }

    /// Counts splits that have been handed over.
    pub(crate) fn add_backlog(&self, splits: usize) {
        self.backlog.fetch_add(splits, Ordering::AcqRel);
    }

    /// Whether the job is keeping input waiting.
    fn is_held_up(&self, state: &State<T, G, P>) -> bool {
        // With no clock, a pause between splits would change nothing and wake their feeder.
        state.waiting > 0
            || (state.partitions.needs_clock() && self.backlog.load(Ordering::Acquire) > 0)
    }
}

impl<T, G: Generator<T>, P> Locked<'_, T, G, P> {
    /// Whether the consumers had room for more when events were last sent.
    #[inline]
    pub(crate) fn had_room(&self) -> bool {
        self.state.had_room
    }

    pub(crate) fn look_for_room(&mut self) -> bool {
        self.state.had_room = self.state.link.as_ref().is_some_and(|link| link.has_room());
        self.state.had_room
    }

    /// Lets the clock run while the events of a split are taken, whatever waits behind it.
    pub(crate) fn begin_split(&mut self) {
        self.intake.backlog.fetch_sub(1, Ordering::AcqRel);
        if self.state.partitions.needs_clock() {
            self.set_paused(self.is_ahead() || self.state.waiting > 0);
        }
    }

    pub(crate) fn end_split(&mut self) {
        if self.state.partitions.needs_clock() {
            self.refresh_pause();
        }
    }

    /// Once the job has failed nothing would resume a partition, and the next push says so.
    pub(crate) fn is_paused(&mut self, partition: &OpenPartition) -> bool {
        self.check_pause();
        self.state.partitions.state(partition.handle()) == PartitionState::Paused
            && !self.intake.control.is_refusing()
    }

    /// The partition's own watermark, and whether it is paused.
    #[cfg(feature = "kafka")]
    pub(crate) fn standing(&self, partition: &OpenPartition) -> (crate::Timestamp, bool) {
        let (partitions, handle) = (&self.state.partitions, partition.handle());
        let watermark = partitions.watermark_of(handle).unwrap_or(crate::Timestamp::MAX);
        (watermark, partitions.state(handle) == PartitionState::Paused)
    }

    /// Lets the other sources know how far this one has got before judging it to be ahead of them.
    /// It could otherwise be paused for being ahead of itself.
    pub(crate) fn check_pause(&mut self) {
        let has_unsent = self.state.unsent_since.is_some();
        if has_unsent && self.is_ahead() && !self.intake.control.is_refusing() {
            // A failure stops the job, which the next call reports.
            let _ = self.send_now();
        }
        self.refresh_pause();
    }

    /// Whether the source is too far ahead of the job's others.
    pub(crate) fn is_ahead(&self) -> bool {
        let partitions = &self.state.partitions;
        let group = self.state.link.as_ref().and_then(|link| link.group());
        !partitions.is_idle() && group.is_some_and(|group| group.is_ahead(partitions.watermark()))
    }

    pub(super) fn refresh_pause(&mut self) {
        if self.state.link.is_some() {
            self.set_paused(self.is_ahead() || self.intake.is_held_up(&self.state));
        }
    }

    fn set_paused(&mut self, paused: bool) {
        if paused != self.state.partitions.are_all_paused() {
            let now = self.now();
            self.state.partitions.set_all_paused(paused, now);
            if !paused {
                self.intake.control.feeders.raise();
                if self.state.partitions.needs_clock() {
                    self.intake.control.supervisor.raise();
                }
            }
        }
    }
}
