//! Ids, slots and buffers for committers, which name new bundles without asking the propagator.
//!
//! What the propagator has finished with comes back through work-stealing deques, which are
//! lock-free. A slot is offered only once its bundle's completion has been applied, so it can never
//! name two bundles.

use std::ops::Range;

use crate::graph::{CollectionId, Graph, TransformId};
use crate::sync::{Counter, Steal, Stealer, Worker};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Changes, Note, PendingBundle, Slot};

/// Slots move between threads in blocks. Under loom these are small enough for models to see it.
const BLOCK: usize = if cfg!(waterline_loom) { 1 } else { 32 };
const IDS_AT_ONCE: u64 = 8192;
/// A buffer is freed, and not kept, if the spare ones would pass this were they all its size.
const SPARE_BYTES: usize = 4 << 20;

/// What all of an engine's committers draw on.
pub(crate) struct Allocator<K> {
    pub(crate) next_id: Counter,
    next_slot: Counter,
    slots: Stealer<[Slot; BLOCK]>,
    buffers: Stealer<Box<Changes<K>>>,
    pub(crate) transforms: Indexes,
    pub(crate) collections: Indexes,
}

/// For what a change adds to the graph: the indexes of what has left it, and then new ones.
pub(crate) struct Indexes(Stealer<u32>, Counter);

impl Indexes {
    pub(crate) fn take(&self) -> u32 {
        steal(&self.0).unwrap_or_else(|| self.1.add(1) as u32)
    }
}

/// The propagator's end.
pub(crate) struct Recycler<K> {
    slots: Worker<[Slot; BLOCK]>,
    buffers: Worker<Box<Changes<K>>>,
    transforms: Worker<u32>,
    collections: Worker<u32>,
}

/// One committer's share of ids and slots.
#[derive(Default)]
pub(crate) struct Reserve {
    pub(super) ids: Range<u64>,
    pub(crate) slots: Vec<Slot>,
}

/// A steal is tried again only if another has succeeded meanwhile.
fn steal<T>(from: &Stealer<T>) -> Option<T> {
    std::iter::repeat_with(|| from.steal()).find(|it| !it.is_retry()).and_then(Steal::success)
}

impl<K> Allocator<K> {
    pub(crate) fn new(graph: &Graph) -> (Self, Recycler<K>) {
        let [transforms, collections] = [(); 2].map(|()| Worker::new_fifo());
        let recycler = Recycler {
            slots: Worker::new_fifo(),
            buffers: Worker::new_fifo(),
            transforms,
            collections,
        };
        let [transforms, collections] = graph.ends().map(|end| Counter::new(end as u64));
        let allocator = Self {
            next_id: Counter::new(1),
            next_slot: Counter::new(0),
            slots: recycler.slots.stealer(),
            buffers: recycler.buffers.stealer(),
            transforms: Indexes(recycler.transforms.stealer(), transforms),
            collections: Indexes(recycler.collections.stealer(), collections),
        };
        (allocator, recycler)
    }

    /// A source's initial bundle, whose age is yet to be set.
    pub(crate) fn position(&self, earliest: Timestamp, stamp: Timestamp) -> PendingBundle {
        let (id, since, note) = (BundleId(self.next_id.add(1)), Timestamp::MIN, Note::default());
        PendingBundle { id, earliest, stamp, since, dropped: false, note }
    }

    /// A slot for a bundle that no commit makes.
    pub(crate) fn fresh_slot(&self) -> Slot {
        Slot(self.next_slot.add(1) as u32)
    }

    /// At least `count` consecutive ids.
    pub(super) fn ids(&self, count: u64) -> Range<u64> {
        let first = self.next_id.add(count + IDS_AT_ONCE);
        first..first + count + IDS_AT_ONCE
    }

    pub(super) fn buffer(&self) -> Box<Changes<K>> {
        steal(&self.buffers).unwrap_or_default()
    }
}

impl<K> Recycler<K> {
    /// Takes whole blocks from `slots`, and leaves the rest.
    pub(crate) fn slots(&self, slots: &mut Vec<Slot>) {
        while let Some(block) = slots.last_chunk() {
            self.slots.push(*block);
            slots.truncate(slots.len() - BLOCK);
        }
    }

    pub(crate) fn indexes(
        &self,
        transforms: impl IntoIterator<Item = TransformId>,
        collections: impl IntoIterator<Item = CollectionId>,
    ) {
        transforms.into_iter().for_each(|id| self.transforms.push(id.index() as u32));
        collections.into_iter().for_each(|id| self.collections.push(id.index() as u32));
    }

    pub(crate) fn buffer(&self, buffer: Box<Changes<K>>) {
        if (self.buffers.len() + 1) * buffer.bytes() <= SPARE_BYTES {
            self.buffers.push(buffer);
        }
    }
}

impl Reserve {
    pub(crate) fn slot<K>(&mut self, from: &Allocator<K>) -> Slot {
        self.slots.pop().unwrap_or_else(|| self.restock(from))
    }

    #[cold]
    fn restock<K>(&mut self, from: &Allocator<K>) -> Slot {
        let [slot, rest @ ..] = steal(&from.slots).unwrap_or_else(|| {
            let first = from.next_slot.add(BLOCK as u64) as u32;
            std::array::from_fn(|index| Slot(first + index as u32))
        });
        self.slots.extend(rest);
        slot
    }
}
