//! Putting an event before its partition's guard.
//!
//! A first event that the guard holds back is given to the generator as soon as it is trusted, and
//! before the next event is judged. So where there is no jump, the guard makes no event less late.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Partition, Partitions};
use crate::Timestamp;
use crate::source::guard::{Evidence, Screening};
use crate::source::{Generator, Guard, Output, SourceError};

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    #[inline]
    pub(super) fn screen(
        &mut self,
        partition: Partition,
        at: Timestamp,
    ) -> Result<Screening, SourceError> {
        if Self::member_mut(&mut self.slots, partition)?.passes_guard(at) {
            Ok(Screening::pass(at))
        } else {
            self.examine(partition, at)
        }
    }

    fn examine(&mut self, partition: Partition, at: Timestamp) -> Result<Screening, SourceError> {
        let witness = self.rankings.witnesses.least().map(|(_, slot)| slot);
        let witness = witness.filter(|slot| *slot != partition.slot);
        let testimony = witness.and_then(|slot| self.guard_of(slot)?.testimony());
        let member = Self::member_mut(&mut self.slots, partition)?;
        let evidence = Evidence {
            now: self.now.wall(),
            is_live: member.clock(self.now, self.all_paused).is_some(),
            watermark: member.watermark.max(self.watermark),
            witness: testimony,
        };
        let Some(guard) = &mut member.guard else { return Ok(Screening::pass(at)) };
        let screening = guard.check(at, &evidence);
        self.list_witness(partition.slot);
        if let Some(first) = screening.confirmed {
            self.confirm(partition.slot, first);
        }
        if let Some(witness) = witness
            && let Some(trusted) = screening.trusted
            && let Some(first) = self.guard_of(witness).and_then(|it| it.confirm_by(trusted))
        {
            self.confirm(witness, first);
        }
        Ok(screening)
    }

    fn guard_of(&mut self, slot: usize) -> Option<&mut Guard> {
        self.slots[slot].as_mut()?.guard.as_mut()
    }

    pub(super) fn list_witness(&mut self, slot: usize) {
        if self.guard_of(slot).is_some_and(|guard| guard.testimony().is_some()) {
            self.rankings.witnesses.set(slot, 0);
        }
    }

    /// Makes the calls that the generator in `slot` missed while its first event was held back.
    fn confirm(&mut self, slot: usize, first: Timestamp) {
        let Some(member) = &mut self.slots[slot] else { return };
        let clock = member.clock(self.now, self.all_paused);
        let mut output = Output::new();
        member.generator.on_confirmed(first, clock, &mut output);
        let has_had_its_tick = member.listed.is_none();
        if has_had_its_tick {
            member.generator.on_tick(clock, &mut output);
        }
        self.apply(slot, output);
        self.settle();
    }

    /// Reports an event that the reader itself has found to be an outlier. No guard or generator
    /// sees it.
    #[cfg(not(waterline_loom))]
    pub(crate) fn outlier(
        &mut self,
        partition: Partition,
        at: Timestamp,
    ) -> Result<super::Arrival, SourceError> {
        Self::member_mut(&mut self.slots, partition)?;
        self.outliers = self.outliers.saturating_add(1);
        Ok(super::Arrival::new(at, self.watermark, Some(at)))
    }
}
