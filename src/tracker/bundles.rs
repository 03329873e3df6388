//! Applying what commits do to bundles.
//!
//! Under load most bundles are made and completed between two walks, and no watermark ever depends
//! on them. So a new bundle is only noted as an *arrival*, over whatever arrival its slot had
//! before. The next walk files those that are still pending with their transforms. The work of
//! keeping bundles in order then follows how many are in flight, not how many commits there are.

use super::pending::Pending;
use super::{BundleId, Key, Note, Op, Output, PendingBundle, Slot, Tracker, is_sparse};
use crate::graph::TransformId;
use crate::time::Timestamp;

/// Where each slot's bundle is.
#[derive(Default)]
pub(super) struct Directory {
    places: Vec<Place>,
    arrivals: Vec<Arrival>,
    /// The slots of completed bundles, for the caller to use again.
    freed: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Place {
    /// `COMPLETED` once the bundle is.
    transform: u32,
    /// A position in the transform's `Pending` or, with the `ARRIVAL` bit, among the arrivals.
    position: u32,
}

const COMPLETED: u32 = u32::MAX;
const ARRIVAL: u32 = 1 << 31;

impl Place {
    fn arrival(self) -> Option<usize> {
        (self.position & ARRIVAL != 0).then_some((self.position & !ARRIVAL) as usize)
    }
}

#[derive(Clone, Copy, Debug)]
struct Arrival {
    slot: Slot,
    id: BundleId,
    earliest: Timestamp,
    stamp: Timestamp,
    since: Timestamp,
}

impl Directory {
    pub(super) fn file(&mut self, slot: Slot, position: usize) {
        self.places[slot.index()].position = position as u32;
    }

    #[inline]
    fn place(&mut self, slot: Slot) -> &mut Place {
        if slot.index() >= self.places.len() {
            self.places.resize(slot.index() + 1, Place::default());
        }
        &mut self.places[slot.index()]
    }

    #[inline]
    fn arrive(&mut self, transform: u32, arrival: Arrival) {
        let next = self.arrivals.len() as u32 | ARRIVAL;
        let place = self.place(arrival.slot);
        place.transform = transform;
        match place.arrival() {
            Some(index) => self.arrivals[index] = arrival,
            None => {
                place.position = next;
                self.arrivals.push(arrival);
            }
        }
    }
}

impl<K: Key> Tracker<K> {
    /// Applies one op of a commit. If it makes a bundle, that has the `id`.
    #[inline(always)]
    pub(crate) fn apply(&mut self, op: Op, id: BundleId) {
        match op {
            Op::Pass(output) => {
                self.committing = self.complete(output.slot);
                self.add_output(output, id);
            }
            Op::Output(output) => self.add_output(output, id),
            Op::Complete { slot } => {
                self.committing = self.complete(slot);
                self.directory.places[slot.index()].transform = COMPLETED;
                self.directory.freed.push(slot);
            }
            Op::Continue { slot, earliest } => {
                let now = self.steady;
                let (pending, position) = self.filed(slot);
                pending.replace(position, id, earliest, now);
                self.committing = self.owner(slot);
            }
            Op::Bare { transform } => self.committing = transform as usize,
        }
    }

    /// An output is stamped with its producer's synchronized time at the last walk.
    #[inline(always)]
    fn add_output(&mut self, output: Output, id: BundleId) {
        let Output { consumer, slot, earliest } = output;
        let stamp = self.nodes[self.committing].progress.synchronized_output.at(self.walked_at);
        if earliest < self.nodes[consumer as usize].progress.input {
            self.touch(consumer as usize).late_bundles += 1;
        }
        self.directory.arrive(consumer, Arrival { slot, id, earliest, stamp, since: self.steady });
    }

    /// Attaches what a source has said to the position that it has just left in `slot`.
    pub(crate) fn note(&mut self, slot: Slot, note: Note) {
        let (pending, position) = self.filed(slot);
        pending.add_note(position, note);
    }

    /// Removes the bundle in `slot` if it has been filed, and returns its transform.
    #[inline(always)]
    fn complete(&mut self, slot: Slot) -> usize {
        let place = self.directory.places[slot.index()];
        if place.arrival().is_none() {
            self.touch(place.transform as usize).pending.remove(place.position as usize);
        }
        place.transform as usize
    }

    /// Where the bundle in `slot` is filed, for changing it.
    #[inline]
    pub(super) fn filed(&mut self, slot: Slot) -> (&mut Pending, usize) {
        if self.directory.places[slot.index()].arrival().is_some() {
            self.file_arrivals();
        }
        let Place { transform, position } = self.directory.places[slot.index()];
        (&mut self.touch(transform as usize).pending, position as usize)
    }

    /// Files the arrivals that are still pending with their transforms.
    pub(super) fn file_arrivals(&mut self) {
        let count = self.directory.arrivals.len();
        for index in 0..count {
            let Arrival { slot, id, earliest, stamp, since } = self.directory.arrivals[index];
            let position = match self.directory.places[slot.index()].transform {
                COMPLETED => 0,
                at => {
                    let (dropped, note) = (false, Note::default());
                    let bundle = PendingBundle { id, earliest, stamp, since, dropped, note };
                    self.touch(at as usize).pending.insert(slot, bundle)
                }
            };
            self.directory.file(slot, position);
        }
        self.directory.arrivals.clear();
        if is_sparse(count, self.directory.arrivals.capacity() / 16) {
            self.directory.arrivals.shrink_to(count);
            self.directory.freed.shrink_to(count);
        }
    }

    /// The slots that no bundle is in any more.
    pub(crate) fn freed_slots(&mut self) -> &mut Vec<Slot> {
        &mut self.directory.freed
    }

    /// Puts a bundle in place without a commit: at the start, or from a checkpoint.
    pub(crate) fn restore_bundle(&mut self, at: TransformId, slot: Slot, bundle: PendingBundle) {
        let position = self.touch(at.index()).pending.insert(slot, bundle) as u32;
        *self.directory.place(slot) = Place { transform: at.index() as u32, position };
    }

    /// The index of the transform at which the bundle in `slot` is pending.
    pub(crate) fn owner(&self, slot: Slot) -> usize {
        self.directory.places[slot.index()].transform as usize
    }

    /// Notes whether the token for the bundle in `slot` is lost, and returns the bundle.
    pub(crate) fn set_dropped(&mut self, slot: Slot, lost: bool) -> PendingBundle {
        let (pending, position) = self.filed(slot);
        pending.set_dropped(position, lost);
        pending.get(position)
    }

    /// The id of the bundle that is pending in `slot`.
    #[cfg(feature = "trace")]
    pub(crate) fn bundle_id(&self, slot: Slot) -> BundleId {
        let place = self.directory.places[slot.index()];
        match place.arrival() {
            Some(index) => self.directory.arrivals[index].id,
            None => self.nodes[place.transform as usize].pending.get(place.position as usize).id,
        }
    }
}
