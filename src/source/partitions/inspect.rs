//! What can be asked of a source's partitions.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

use super::{Member, Partition, PartitionState, Partitions};
use crate::Timestamp;
use crate::source::Guard;

impl<P, G, E: ?Sized> Partitions<P, G, E> {
    /// The source's watermark.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Whether every partition is idle. With none, the answer stays what it was until the idle
    /// timeout has passed, one is added, or the source is closed.
    pub fn is_idle(&self) -> bool {
        self.idle
    }

    /// Whether the source has been closed.
    pub fn is_closed(&self) -> bool {
        self.watermark == Timestamp::MAX
    }

    /// How many outliers the guard has found, in partitions past and present.
    pub fn outliers(&self) -> u64 {
        self.outliers
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn has_guard(&self) -> bool {
        self.guard.is_some()
    }

    #[cfg(not(waterline_loom))]
    pub(crate) fn is_aligned(&self) -> bool {
        self.max_drift.is_some()
    }

    #[cfg(not(waterline_loom))]
    pub(crate) fn are_all_paused(&self) -> bool {
        self.all_paused
    }

    #[cfg(not(waterline_loom))]
    pub(crate) fn generator(&self, partition: Partition) -> Option<&G> {
        self.member(partition).map(|member| &member.generator)
    }

    /// The partition that holds the watermark back: the lowest that is not idle.
    pub fn slowest(&self) -> Option<Partition> {
        let (_, slot) = self.rankings.counted.last_least()?;
        Some(Partition { slot, serial: self.slots[slot].as_ref()?.serial })
    }

    /// Whether a generator follows the clock, so that the source needs ticks while it is quiet.
    pub fn follows_clock(&self) -> bool {
        self.followers > 0
    }

    /// Whether anything looks at `now`: a generator, the idle timeout or the guard. If not, the
    /// reader can save itself the reading.
    pub fn needs_clock(&self) -> bool {
        self.follows_clock()
            || self.idle_timeout.is_some()
            || self.guard.as_ref().is_some_and(Guard::needs_clock)
    }

    /// The first `now` at which a tick can make a partition idle, or a source that has none. It is
    /// exact after a tick, and may be early before one.
    ///
    /// Nothing else changes without a call, unless the source
    /// [follows the clock](Self::follows_clock): then any tick may move it, and the reader chooses
    /// how often.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timeout = self.idle_timeout.filter(|_| !self.all_paused)?;
        let since = if self.ids.is_empty() && !self.idle && !self.is_closed() {
            self.empty_since
        } else {
            Some(self.rankings.silent.last_least()?.0)
        };
        let left = since.map_or(0, |since| since + timeout.millis() + 1 - self.reading);
        Some(Timestamp::from_millis(self.now.steady.as_millis() + left))
    }

    /// The handle of the partition with this id. It hashes the id, so keep the handle.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, id: &Q) -> Option<Partition>
    where
        P: Borrow<Q> + Eq + Hash,
    {
        self.ids.get(id).copied()
    }

    /// How many partitions are live.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether no partition is live.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Every live partition, with its id.
    pub fn iter(&self) -> impl Iterator<Item = (Partition, &P)> {
        self.slots.iter().enumerate().filter_map(|(slot, member)| {
            member.as_ref().map(|member| (Partition { slot, serial: member.serial }, &member.id))
        })
    }

    /// A partition's id, unless it is gone.
    pub fn id(&self, partition: Partition) -> Option<&P> {
        self.member(partition).map(|member| &member.id)
    }

    /// A partition's own watermark, unless it is gone.
    pub fn watermark_of(&self, partition: Partition) -> Option<Timestamp> {
        self.member(partition).map(|member| member.watermark)
    }

    /// What a partition is doing. Read it unless it is paused or finished.
    pub fn state(&self, partition: Partition) -> PartitionState {
        match self.member(partition) {
            None => PartitionState::Finished,
            Some(member) if member.paused || member.ahead || self.all_paused => {
                PartitionState::Paused
            }
            Some(member) if member.idle => PartitionState::Idle,
            Some(member) if member.backlogged || member.catching_up => PartitionState::Backlogged,
            Some(_) => PartitionState::Active,
        }
    }

    fn member(&self, partition: Partition) -> Option<&Member<P, G>> {
        self.slots.get(partition.slot)?.as_ref().filter(|member| member.serial == partition.serial)
    }
}

impl<P: fmt::Debug, G, E: ?Sized> fmt::Debug for Partitions<P, G, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partitions")
            .field("watermark", &self.watermark)
            .field("idle", &self.idle)
            .field("partitions", &self.ids.len())
            .field("slowest", &self.slowest().and_then(|slowest| self.id(slowest)))
            .finish_non_exhaustive()
    }
}
