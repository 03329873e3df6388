//! From the partitions' watermarks to the source's: the minimum, timeouts and alignment.

use super::Partitions;
use crate::Timestamp;
use crate::time::MinTree;

/// Keys by slot.
pub(super) type Ranking = MinTree<i64>;

/// Gives `slot` this key, or takes it out for `None`.
fn file(ranking: &mut Ranking, slot: usize, key: Option<i64>) {
    match key {
        Some(key) => ranking.set(slot, key),
        None => ranking.clear(slot),
    }
}

/// A ranking gives its least key, so those that want the highest watermark negate it.
#[derive(Default)]
pub(super) struct Rankings {
    /// Partitions that are not idle, slowest first.
    pub(super) counted: Ranking,
    /// Idle partitions, highest first.
    idle: Ranking,
    /// Partitions whose silence is being timed, by the reading time at which it began. An event
    /// does not refile its partition, but the next tick does, before it looks here.
    pub(super) silent: Ranking,
    /// Under alignment, counted partitions that it has not paused, fastest first.
    running: Ranking,
    /// Partitions that alignment has paused, slowest first.
    ahead: Ranking,
    /// Partitions whose guard has seen an event, by slot.
    pub(super) witnesses: Ranking,
}

impl Rankings {
    /// Takes `slot` out of every ranking, and leaves room for only `slots` slots.
    pub(super) fn forget(&mut self, slot: usize, slots: usize) {
        let Self { counted, idle, silent, running, ahead, witnesses } = self;
        for ranking in [counted, idle, silent, running, ahead, witnesses] {
            ranking.clear(slot);
            ranking.shrink_to(slots);
        }
    }
}

impl<P, G, E: ?Sized> Partitions<P, G, E> {
    pub(super) fn rank(&mut self, slot: usize) {
        let Some(member) = &mut self.slots[slot] else { return };
        let (key, counted) = (member.watermark.as_millis(), !member.idle);
        file(&mut self.rankings.counted, slot, counted.then_some(key));
        file(&mut self.rankings.idle, slot, member.idle.then_some(-key));
        if self.max_drift.is_some() {
            // An idle partition has to be read, or it could never wake.
            if member.idle && std::mem::take(&mut member.ahead) && !self.realigned.remove(&slot) {
                self.realigned.insert(slot);
            }
            file(&mut self.rankings.running, slot, (counted && !member.ahead).then_some(-key));
            file(&mut self.rankings.ahead, slot, member.ahead.then_some(key));
        }
        member.time_silence(self.reading);
        if self.idle_timeout.is_some() {
            let timed = counted && member.blocked_since.is_none();
            file(&mut self.rankings.silent, slot, timed.then_some(member.silent_since));
        }
    }

    pub(super) fn rank_all(&mut self) {
        (0..self.slots.len()).for_each(|slot| self.rank(slot));
        self.settle();
    }

    /// Raises the watermark of a partition that is not idle, short of the end of time.
    pub(super) fn raise(&mut self, slot: usize, watermark: Timestamp) {
        let Some(member) = &mut self.slots[slot] else { return };
        member.watermark = watermark;
        if self.max_drift.is_some() {
            self.rank(slot);
        } else {
            self.rankings.counted.set(slot, watermark.as_millis());
        }
        self.settle();
    }

    /// The least watermark that counts, apart from `own`, which is that of `slot`.
    pub(super) fn least_but(&mut self, slot: usize, own: Timestamp) -> Timestamp {
        let counted = &mut self.rankings.counted;
        counted.clear(slot);
        let least = counted.least().map_or(Timestamp::MAX, |(key, _)| Timestamp::from_millis(key));
        counted.set(slot, own.as_millis());
        least
    }

    /// The slot of a partition that has been silent for too long, and is not idle yet.
    #[inline(always)]
    pub(super) fn overdue(&mut self) -> Option<usize> {
        let timeout = self.idle_timeout?;
        let (since, slot) = self.rankings.silent.least()?;
        (self.reading - since > timeout.millis()).then_some(slot)
    }

    pub(super) fn idle_the_silent(&mut self) {
        while let Some(slot) = self.overdue()
            && let Some(member) = &mut self.slots[slot]
        {
            member.idle = true;
            self.rank(slot);
        }
        if let Some(timeout) = self.idle_timeout.filter(|_| self.ids.is_empty()) {
            let since = *self.empty_since.get_or_insert(self.reading);
            self.idle |= self.reading - since > timeout.millis();
        }
    }

    pub(super) fn settle(&mut self) {
        self.combine();
        if self.max_drift.is_some() {
            self.align();
        }
        // `next_deadline` only looks, as `slowest` does at what `combine` has asked for.
        self.rankings.silent.least();
    }

    /// watermark = max(previous, least counted partition or, failing one, highest idle partition)
    fn combine(&mut self) {
        let (millis, idle) = match self.rankings.counted.least() {
            Some((least, _)) => (least, false),
            None => match self.rankings.idle.least() {
                Some((negated, _)) => (-negated, true),
                None => return,
            },
        };
        self.watermark = self.watermark.max(Timestamp::from_millis(millis));
        self.idle = idle;
    }

    /// A partition whose watermark is later than this is too far ahead.
    pub(crate) fn drift_limit(&self) -> Timestamp {
        self.max_drift.map_or(Timestamp::MAX, |drift| drift.after(self.watermark))
    }

    #[inline(never)]
    fn align(&mut self) {
        let limit = self.drift_limit().as_millis();
        loop {
            let resume = self.rankings.ahead.least().filter(|&(key, _)| key <= limit);
            let pause = self.rankings.running.least().filter(|&(key, _)| -key > limit);
            let Some((_, slot)) = resume.or(pause) else { return };
            let Some(member) = &mut self.slots[slot] else { return };
            member.ahead = !member.ahead;
            if !self.realigned.remove(&slot) {
                self.realigned.insert(slot);
            }
            self.rank(slot);
        }
    }
}
