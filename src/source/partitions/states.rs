//! What the reader says of a partition, and what alignment asks of the reader.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Alignment, Member, Partition, Partitions};
use crate::Timestamp;
use crate::source::{Generator, Output, SourceError};

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// Reports a watermark made elsewhere, which wakes the partition as an event would. One below
    /// the partition's own does not lower it, and [`Timestamp::MAX`] finishes it.
    ///
    /// ```
    /// use waterline::Timestamp;
    /// use waterline::source::{External, Partitions};
    ///
    /// let ms = Timestamp::from_millis;
    /// let mut source: Partitions<_, _> = Partitions::new();
    /// let upstream = source.add("upstream", External, ms(0))?;
    /// source.advance(upstream, ms(40), ms(0))?;
    /// assert_eq!(source.watermark(), ms(40));
    /// # Ok::<(), waterline::source::SourceError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn advance(
        &mut self,
        partition: Partition,
        watermark: Timestamp,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |_| Output { watermark: Some(watermark), idle: Some(false) })
    }

    /// Marks a partition idle, which ends its backlog, or active, which restarts its timeout.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_idle(
        &mut self,
        partition: Partition,
        idle: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.backlogged &= !idle;
            member.catching_up &= !idle;
            Output { watermark: None, idle: Some(idle) }
        })
    }

    /// Says whether a partition has events waiting to be read. While it has, it is not idle, and
    /// its generator does not follow the clock.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_backlogged(
        &mut self,
        partition: Partition,
        backlogged: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.backlogged = backlogged;
            member.catching_up = false;
            Output { watermark: None, idle: (backlogged && member.idle).then_some(false) }
        })
    }

    /// Says whether the reader has stopped reading a partition. While it has, the partition does
    /// not time out, and its generator does not follow the clock.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn set_paused(
        &mut self,
        partition: Partition,
        paused: bool,
        now: Timestamp,
    ) -> Result<(), SourceError> {
        self.update(partition, now, |member| {
            member.paused = paused;
            Output::new()
        })
    }

    /// Says whether the reader has stopped reading altogether, as under backpressure. It is
    /// separate from each partition's own pause, which it leaves as it was.
    pub fn set_all_paused(&mut self, paused: bool, now: Timestamp) {
        self.see_clock(now);
        if paused && !self.all_paused && self.follows_clock() {
            self.slots.iter_mut().flatten().for_each(|member| member.interrupted = true);
        }
        self.all_paused = paused;
    }

    /// The next partition that alignment has paused or resumed since it was last returned. A pause
    /// that is over before the reader asks is not reported.
    ///
    /// ```
    /// use std::time::Duration;
    /// use waterline::Timestamp;
    /// use waterline::source::{Alignment, External, Partitions};
    ///
    /// let (ms, now) = (Timestamp::from_millis, Timestamp::from_millis(0));
    /// let mut job: Partitions<_, _> = Partitions::new().with_max_drift(Duration::from_millis(100));
    /// let (fast, slow) = (job.add("fast", External, now)?, job.add("slow", External, now)?);
    /// job.advance(slow, ms(500), now)?;
    /// job.advance(fast, ms(1000), now)?;
    /// assert_eq!(job.poll_alignment(), Some(Alignment::Pause(fast)));
    /// job.advance(slow, ms(950), now)?;
    /// assert_eq!(job.poll_alignment(), Some(Alignment::Resume(fast)));
    /// assert_eq!(job.poll_alignment(), None);
    /// # Ok::<(), waterline::source::SourceError>(())
    /// ```
    pub fn poll_alignment(&mut self) -> Option<Alignment> {
        let slot = self.realigned.pop_first()?;
        let member = self.slots[slot].as_ref()?;
        let partition = Partition { slot, serial: member.serial };
        Some(if member.ahead { Alignment::Pause(partition) } else { Alignment::Resume(partition) })
    }

    fn update(
        &mut self,
        partition: Partition,
        now: Timestamp,
        change: impl FnOnce(&mut Member<P, G>) -> Output,
    ) -> Result<(), SourceError> {
        let output = change(Self::member_mut(&mut self.slots, partition)?);
        self.see_clock(now);
        self.apply(partition.slot, output);
        self.settle();
        Ok(())
    }
}
