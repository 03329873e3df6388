//! What a committer needs in order to name new bundles without asking the propagator.
//!
//! A slot may be used again as soon as the commit that freed it is in the channel: whatever uses it
//! next is sent later, so the propagator sees the two in order. Freeing it any sooner would let a
//! new bundle overwrite one that is still pending.

use std::ops::Range;

use crate::sync::{Counter, Queue};
use crate::tracker::{BundleId, Slot};

/// How many slots move between a lane and the common stock at a time. Under loom, few enough that
/// the models see it happen.
const SLOTS_AT_ONCE: usize = if cfg!(waterline_loom) { 1 } else { 256 };
const IDS_AT_ONCE: u64 = 8192;

/// The stock that all of an engine's committers draw on.
pub(super) struct Supplies {
    pub(super) next_id: Counter,
    next_slot: Counter,
    next_lane: Counter,
    spare_slots: Queue<Vec<Slot>>,
    spare_lanes: Queue<Lane>,
}

/// One committer's share. It outlives the committer and passes to the next, so what is kept for
/// lanes follows the most committers there have been at once.
#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) index: u32,
    /// How many messages have been sent on this lane.
    pub(super) sent: u64,
    ids: Range<u64>,
    slots: Vec<Slot>,
    /// The slots that a batch which has not been sent would take, and would free.
    lent: Vec<Slot>,
    freeing: Vec<Slot>,
}

impl Supplies {
    pub(super) fn new() -> Self {
        Self {
            next_id: Counter::new(1),
            next_slot: Counter::new(0),
            next_lane: Counter::new(0),
            spare_slots: Queue::new(),
            spare_lanes: Queue::new(),
        }
    }

    /// A slot for a bundle that no commit makes.
    pub(super) fn fresh_slot(&self) -> Slot {
        Slot(self.next_slot.add(1) as u32)
    }

    pub(super) fn take_lane(&self) -> Lane {
        self.spare_lanes.pop().unwrap_or_else(|| self.fresh_lane())
    }

    pub(super) fn fresh_lane(&self) -> Lane {
        Lane { index: self.next_lane.add(1) as u32, ..Lane::default() }
    }

    pub(super) fn return_lane(&self, lane: Lane) {
        self.spare_lanes.push(lane);
    }
}

impl Lane {
    #[inline]
    pub(super) fn take_slot(&mut self, supplies: &Supplies) -> Slot {
        loop {
            match self.slots.pop() {
                Some(slot) => return slot,
                None => self.restock(supplies),
            }
        }
    }

    #[cold]
    fn restock(&mut self, supplies: &Supplies) {
        match supplies.spare_slots.pop() {
            Some(slots) => self.slots.extend(slots),
            None => {
                let first = supplies.next_slot.add(SLOTS_AT_ONCE as u64) as u32;
                self.slots.extend((first..first + SLOTS_AT_ONCE as u32).rev().map(Slot));
            }
        }
    }

    #[inline]
    pub(super) fn free_slot(&mut self, slot: Slot) {
        self.slots.push(slot);
    }

    /// Takes a slot for a batch that may yet be refused.
    #[inline]
    pub(super) fn lend_slot(&mut self, supplies: &Supplies) -> Slot {
        let slot = self.take_slot(supplies);
        self.lent.push(slot);
        slot
    }

    #[inline]
    pub(super) fn free_once_sent(&mut self, slot: Slot) {
        self.freeing.push(slot);
    }

    /// The batch is in the channel.
    pub(super) fn settle_slots(&mut self, supplies: &Supplies) {
        self.lent.clear();
        self.slots.append(&mut self.freeing);
        self.share_surplus(supplies);
    }

    /// The batch was not sent.
    pub(super) fn take_back_slots(&mut self) {
        self.freeing.clear();
        self.slots.append(&mut self.lent);
    }

    /// Passes on what a committer that mostly completes bundles would otherwise hoard.
    #[inline]
    pub(super) fn share_surplus(&mut self, supplies: &Supplies) {
        while self.slots.len() >= 2 * SLOTS_AT_ONCE {
            supplies.spare_slots.push(self.slots.split_off(self.slots.len() - SLOTS_AT_ONCE));
        }
    }

    /// The id that the lane's next bundle gets, if `take_ids` finds enough left.
    #[inline]
    pub(super) fn next_id(&self) -> BundleId {
        BundleId(self.ids.start)
    }

    /// The first of `count` consecutive ids.
    #[inline]
    pub(super) fn take_ids(&mut self, count: usize, supplies: &Supplies) -> BundleId {
        let count = count as u64;
        if self.ids.end - self.ids.start < count {
            let block = IDS_AT_ONCE.max(count);
            let first = supplies.next_id.add(block);
            self.ids = first..first + block;
        }
        self.ids.start += count;
        BundleId(self.ids.start - count)
    }
}
