//! Adding partitions and taking them out, which gives their memory back.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Member, Partition, Partitions};
use crate::Timestamp;
use crate::source::{Generator, SourceError};
use crate::sync::unique_serial;

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// Adds an active partition. The watermark stays where it is until the newcomer passes it,
    /// idles or finishes.
    ///
    /// # Errors
    ///
    /// [`SourceError::Duplicate`] if `id` is in use, [`SourceError::Closed`] after `close`.
    pub fn add(&mut self, id: P, generator: G, now: Timestamp) -> Result<Partition, SourceError> {
        if self.is_closed() {
            return Err(SourceError::Closed);
        }
        if self.ids.contains_key(&id) {
            return Err(SourceError::Duplicate(format!("{id:?}")));
        }
        self.see_clock(now);
        let slot = self.free.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        let partition = Partition { slot, serial: unique_serial() };
        self.ids.insert(id.clone(), partition);
        let follows_clock = generator.follows_clock();
        let uses_steady_clock = generator.uses_steady_clock();
        self.followers += usize::from(follows_clock);
        self.empty_since = None;
        self.slots[slot] = Some(Member {
            id,
            serial: partition.serial,
            generator,
            guard: self.guard.clone(),
            watermark: Timestamp::MIN,
            idle: false,
            paused: false,
            backlogged: false,
            catching_up: false,
            ahead: false,
            follows_clock,
            uses_steady_clock,
            interrupted: false,
            silent_since: self.reading,
            is_undated: false,
            blocked_since: None,
            listed: Some(self.listed.len()),
        });
        self.listed.push(slot);
        self.rank(slot);
        self.settle();
        Ok(partition)
    }

    /// Forgets a partition that has ended. If it was the last, the watermark stays where it is,
    /// since another may yet be added.
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn finish(&mut self, partition: Partition, now: Timestamp) -> Result<(), SourceError> {
        self.advance(partition, Timestamp::MAX, now)
    }

    /// Takes out a partition that another reader will go on with, and gives back its generator.
    /// The effect on the watermark is that of [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// [`SourceError::Finished`] if the partition is gone.
    pub fn remove(&mut self, partition: Partition, now: Timestamp) -> Result<G, SourceError> {
        Self::member_mut(&mut self.slots, partition)?;
        self.see_clock(now);
        let generator = self.evict(partition.slot);
        self.settle();
        generator.ok_or(SourceError::Finished)
    }

    /// Has `generator` go on from the watermark of a partition that has just been restored.
    #[cfg(not(waterline_loom))]
    pub(crate) fn replace_generator(
        &mut self,
        partition: Partition,
        generator: G,
    ) -> Result<(), SourceError> {
        let member = Self::member_mut(&mut self.slots, partition)?;
        self.followers -= usize::from(member.follows_clock);
        member.follows_clock = generator.follows_clock();
        member.uses_steady_clock = generator.uses_steady_clock();
        member.catching_up = member.follows_clock && !member.backlogged;
        member.generator = generator;
        self.followers += usize::from(member.follows_clock);
        if member.listed.is_none() {
            member.listed = Some(self.listed.len());
            self.listed.push(partition.slot);
        }
        Ok(())
    }

    /// Ends the input: every partition finishes, and the watermark goes to the end of time.
    pub fn close(&mut self) {
        *self = Self { watermark: Timestamp::MAX, outliers: self.outliers, ..Self::default() };
    }
}

impl<P: Eq + Hash, G, E: ?Sized> Partitions<P, G, E> {
    pub(super) fn unlist(&mut self, place: usize) {
        self.listed.swap_remove(place);
        if let Some(member) = self.listed.get(place).and_then(|&slot| self.slots[slot].as_mut()) {
            member.listed = Some(place);
        }
    }

    #[cold]
    pub(super) fn evict(&mut self, slot: usize) -> Option<G> {
        let member = self.slots[slot].take()?;
        if let Some(place) = member.listed {
            self.unlist(place);
        }
        self.followers -= usize::from(member.follows_clock);
        self.ids.remove(&member.id);
        self.empty_since = self.ids.is_empty().then_some(self.reading);
        self.realigned.remove(&slot);
        self.free.insert(slot);
        while self.slots.pop_if(|last| last.is_none()).is_some() {
            self.free.pop_last();
        }
        self.rankings.forget(slot, self.slots.len());
        trim(&mut self.slots);
        trim(&mut self.listed);
        if self.ids.capacity() > 4 * self.ids.len().max(4) {
            self.ids.shrink_to(2 * self.ids.len());
        }
        Some(member.generator)
    }
}

/// Gives memory back once most of it is unused.
fn trim<T>(list: &mut Vec<T>) {
    if list.capacity() > 4 * list.len().max(4) {
        list.shrink_to(2 * list.len());
    }
}
