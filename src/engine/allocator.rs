//! Ids and slots for committers, which name new bundles without asking the propagator, and indexes
//! for changes to the graph.
//!
//! What the propagator has finished with comes back through work-stealing deques, which are
//! lock-free. A slot is offered only once its bundle's completion has been applied, so it can never
//! name two bundles.

use std::ops::Range;

use crate::graph::{CollectionId, Graph, TransformId};
use crate::sync::{Counter, Stealer, Worker, steal};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Note, PendingBundle, Slot};

/// Slots move between threads in blocks. Under loom these are small enough for models to see it.
const BLOCK: usize = if cfg!(waterline_loom) { 1 } else { 32 };
const IDS_AT_ONCE: u64 = 8192;

/// What all of an engine's committers draw on.
pub(crate) struct Allocator {
    next_id: Counter,
    next_slot: Counter,
    slots: Stealer<[Slot; BLOCK]>,
    transforms: Indexes,
    collections: Indexes,
}

/// The indexes of what has left the graph, and then new ones.
struct Indexes {
    free: Stealer<u32>,
    next: Counter,
}

impl Indexes {
    fn new(free: &Worker<u32>, next: usize) -> Self {
        Self { free: free.stealer(), next: Counter::new(next as u64) }
    }

    fn take(&self) -> u32 {
        steal(&self.free).unwrap_or_else(|| self.next.add(1) as u32)
    }
}

/// The propagator's end.
pub(super) struct Recycler {
    slots: Worker<[Slot; BLOCK]>,
    transforms: Worker<u32>,
    collections: Worker<u32>,
}

impl Allocator {
    pub(super) fn new(graph: &Graph) -> (Self, Recycler) {
        let recycler = Recycler {
            slots: Worker::new_fifo(),
            transforms: Worker::new_fifo(),
            collections: Worker::new_fifo(),
        };
        let [transforms, collections] = graph.ends();
        let allocator = Self {
            next_id: Counter::new(1),
            next_slot: Counter::new(0),
            slots: recycler.slots.stealer(),
            transforms: Indexes::new(&recycler.transforms, transforms),
            collections: Indexes::new(&recycler.collections, collections),
        };
        (allocator, recycler)
    }

    /// A source's initial bundle, whose age is yet to be set.
    pub(super) fn position(&self, earliest: Timestamp, stamp: Timestamp) -> PendingBundle {
        let (id, since, note) = (BundleId(self.next_id.add(1)), Timestamp::MIN, Note::default());
        PendingBundle { id, earliest, stamp, since, dropped: false, note }
    }

    pub(super) fn ids(&self) -> Range<u64> {
        let first = self.next_id.add(IDS_AT_ONCE);
        first..first + IDS_AT_ONCE
    }

    /// Higher than every id that has been given out.
    #[cfg(feature = "serde")]
    pub(super) fn next_id(&self) -> u64 {
        self.next_id.get()
    }

    #[cfg(feature = "serde")]
    pub(super) fn resume_ids(&self, next_id: u64) {
        self.next_id.set(next_id);
    }

    /// A slot for a bundle that is there before the engine starts.
    pub(super) fn fresh_slot(&self) -> Slot {
        Slot(self.next_slot.add(1) as u32)
    }

    /// Takes a slot from the caller's `reserve`, which it fills if that is empty.
    #[inline]
    pub(super) fn slot(&self, reserve: &mut Vec<Slot>) -> Slot {
        reserve.pop().unwrap_or_else(|| self.restock(reserve))
    }

    #[cold]
    fn restock(&self, reserve: &mut Vec<Slot>) -> Slot {
        let [slot, rest @ ..] = steal(&self.slots).unwrap_or_else(|| {
            let first = self.next_slot.add(BLOCK as u64) as u32;
            std::array::from_fn(|index| Slot(first + index as u32))
        });
        reserve.extend(rest);
        slot
    }

    pub(super) fn transform_index(&self) -> u32 {
        self.transforms.take()
    }

    pub(super) fn collection_index(&self) -> u32 {
        self.collections.take()
    }
}

impl Recycler {
    /// Takes whole blocks from `slots`, and leaves the rest.
    pub(super) fn slots(&self, slots: &mut Vec<Slot>) {
        while let Some(block) = slots.last_chunk() {
            self.slots.push(*block);
            slots.truncate(slots.len() - BLOCK);
        }
    }

    pub(super) fn indexes(
        &self,
        transforms: impl IntoIterator<Item = TransformId>,
        collections: impl IntoIterator<Item = CollectionId>,
    ) {
        for id in transforms {
            self.transforms.push(id.index() as u32);
        }
        for id in collections {
            self.collections.push(id.index() as u32);
        }
    }
}
