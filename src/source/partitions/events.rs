//! Events, and the generators' periodic calls.

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use super::{Arrival, Partition, Partitions};
use crate::Timestamp;
use crate::source::{Generator, Output, SourceError};

/// A restored partition has caught up once an event is this near the clock, or after this much
/// silence if there is no idle timeout.
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(1);
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(60);

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// Reports an event with timestamp `at`, which wakes its partition if it was idle. Events from
    /// a paused partition are taken too, since they may have been on their way.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn event(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Arrival, SourceError> {
        self.see_clock(now);
        let screening = self.screen(partition, at)?;
        let member = Self::member_mut(&mut self.slots, partition)?;
        member.restart_silence(self.reading);
        if member.catching_up && screening.outlier.is_none() {
            member.catching_up = at < self.now.wall() - CAUGHT_UP_WITHIN;
        }
        if member.listed.is_none() {
            member.listed = Some(self.listed.len());
            self.listed.push(partition.slot);
        }
        let mut output = Output { watermark: None, idle: member.idle.then_some(false) };
        if let Some(trusted) = screening.trusted {
            let clock = member.clock(self.now, self.all_paused);
            member.generator.on_event(event, trusted, clock, &mut output);
            if trusted < at {
                // The generator may have read the wild timestamp out of the event itself.
                output.watermark = output.watermark.min(Some(trusted));
            }
        }
        let outlier = screening.outlier;
        if outlier.is_some() {
            self.outliers = self.outliers.saturating_add(1);
        }
        let arrival = Arrival::new(at, self.watermark, outlier);
        if output != Output::new() {
            self.apply(partition.slot, output);
            self.settle();
        }
        Ok(arrival)
    }

    /// Makes the generators' periodic calls, and idles the partitions whose timeout has passed.
    /// It visits only those that have had an event since the last tick or that follow the clock.
    ///
    /// A watermark from a periodic call does not wake a partition.
    pub fn tick(&mut self, now: Timestamp) {
        self.see_clock(now);
        // Backwards, so that unlisting one moves only an entry that has had its call.
        for place in (0..self.listed.len()).rev() {
            let slot = self.listed[place];
            let Some(member) = &mut self.slots[slot] else { continue };
            if member.catching_up {
                let patience = self.idle_timeout.unwrap_or(CAUGHT_UP_AFTER.into());
                member.catching_up =
                    member.silence_since_restore(self.reading) <= patience.millis();
            }
            let mut output = Output::new();
            let clock = member.clock(self.now, self.all_paused);
            if clock.is_some() && std::mem::take(&mut member.interrupted) {
                member.generator.on_tick(None, &mut output);
            }
            member.generator.on_tick(clock, &mut output);
            let news = output.watermark > Some(member.watermark) || output.idle.is_some();
            if !member.follows_clock {
                member.listed = None;
                self.unlist(place);
            }
            if news || self.idle_timeout.is_some() {
                self.apply(slot, output);
            }
        }
        if self.idle_timeout.is_some() {
            self.idle_the_silent();
        }
        self.settle();
    }
}
