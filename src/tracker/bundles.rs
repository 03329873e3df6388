//! Applying what commits do to bundles.
//!
//! Under load most bundles are made and completed between two walks, and no watermark ever depends
//! on them. So a new bundle is only noted as an *arrival*, over whatever arrival its slot had
//! before. The next walk files those that are still pending with their transforms. The work of
//! keeping bundles in order then follows how many are in flight, not how many commits there are.

use super::{BundleId, Key, Note, Op, PendingBundle, Slot, Tracker, is_sparse};
use crate::graph::TransformId;
use crate::time::Timestamp;

/// Where each slot's bundle is.
#[derive(Debug, Default)]
pub(super) struct Directory {
    places: Vec<Place>,
    arrivals: Vec<Arrival>,
}

/// An index into the arrivals, or a position in the transform's `Pending`, told apart by one bit.
#[derive(Clone, Copy, Debug)]
struct Place(u32);

impl Place {
    const ARRIVAL: u32 = 1 << 31;

    #[inline]
    fn arrived(index: usize) -> Self {
        Self(index as u32 | Self::ARRIVAL)
    }

    #[inline]
    fn arrival(self) -> Option<usize> {
        (self.0 & Self::ARRIVAL != 0).then_some((self.0 & !Self::ARRIVAL) as usize)
    }
}

#[derive(Clone, Copy, Debug)]
struct Arrival {
    /// `COMPLETED` once there is nothing to file.
    transform: u32,
    slot: Slot,
    id: BundleId,
    earliest: Timestamp,
    stamp: Timestamp,
    since: Timestamp,
}

const COMPLETED: u32 = u32::MAX;

impl Directory {
    #[inline]
    pub(super) fn file(&mut self, slot: Slot, position: u32) {
        self.set(slot, Place(position));
    }

    #[inline]
    fn set(&mut self, slot: Slot, place: Place) {
        if slot.index() >= self.places.len() {
            self.places.resize(slot.index() + 1, Place(0));
        }
        self.places[slot.index()] = place;
    }

    #[inline(always)]
    fn arrive(&mut self, arrival: Arrival) {
        match self.places.get(arrival.slot.index()).and_then(|place| place.arrival()) {
            Some(index) => self.arrivals[index] = arrival,
            None => {
                self.set(arrival.slot, Place::arrived(self.arrivals.len()));
                self.arrivals.push(arrival);
            }
        }
    }
}

impl<K: Key> Tracker<K> {
    /// Applies commits that have nothing but bundles in them, and returns how many there were.
    pub(crate) fn apply_ops(&mut self, ops: &[Op], first_id: BundleId) -> usize {
        let since = self.clock;
        let (mut next_id, mut stamp, mut commits) = (first_id.0, Timestamp::MIN, 0);
        for op in ops {
            let transform = match *op {
                Op::Pass { transform, collection, slot, earliest } => {
                    let consumer = self.graph.pipes().consumer_at(collection);
                    self.complete(transform, slot);
                    let (id, stamp) = (BundleId(next_id), self.stamp(transform));
                    self.arrive(Arrival { transform: consumer, slot, id, earliest, stamp, since });
                    (next_id, commits) = (next_id + 1, commits + 1);
                    continue;
                }
                Op::Output { consumer: transform, slot, earliest, .. } => {
                    let id = BundleId(next_id);
                    self.arrive(Arrival { transform, slot, id, earliest, stamp, since });
                    next_id += 1;
                    continue;
                }
                Op::Complete { transform, slot } => {
                    if let Some(index) = self.complete(transform, slot) {
                        self.directory.arrivals[index].transform = COMPLETED;
                    }
                    transform
                }
                Op::Continue { transform, slot, earliest } => {
                    self.leave_remainder(transform as usize, slot, BundleId(next_id), earliest);
                    next_id += 1;
                    transform
                }
                Op::Bare { transform } => transform,
            };
            stamp = self.stamp(transform);
            commits += 1;
        }
        commits
    }

    /// What the outputs of `transform` are stamped with: its synchronized time at the last walk.
    #[inline(always)]
    fn stamp(&self, transform: u32) -> Timestamp {
        self.nodes[transform as usize].progress.synchronized_output.at(self.walked_at)
    }

    /// Removes a bundle that has been filed. For an arrival it returns the index, to be overwritten.
    #[inline(always)]
    fn complete(&mut self, transform: u32, slot: Slot) -> Option<usize> {
        let place = self.directory.places[slot.index()];
        if place.arrival().is_none() {
            self.touch(transform as usize).pending.remove(place.0);
        }
        place.arrival()
    }

    #[inline(always)]
    fn arrive(&mut self, arrival: Arrival) {
        if arrival.earliest < self.nodes[arrival.transform as usize].progress.input {
            self.touch(arrival.transform as usize).late_bundles += 1;
        }
        self.directory.arrive(arrival);
    }

    /// A remainder keeps its bundle's stamp, and its age if it has not moved.
    #[inline]
    fn leave_remainder(&mut self, transform: usize, slot: Slot, id: BundleId, earliest: Timestamp) {
        let (place, now) = (self.directory.places[slot.index()], self.clock);
        match place.arrival() {
            None => self.touch(transform).pending.replace(place.0, id, earliest, now),
            Some(index) => {
                let arrival = &mut self.directory.arrivals[index];
                let since = if arrival.earliest == earliest { arrival.since } else { now };
                *arrival = Arrival { id, earliest, since, ..*arrival };
            }
        }
    }

    /// Files the arrivals that are still pending with their transforms.
    #[inline]
    pub(super) fn file_arrivals(&mut self) {
        let count = self.directory.arrivals.len();
        for index in 0..count {
            let Arrival { transform, slot, id, earliest, stamp, since } =
                self.directory.arrivals[index];
            let position = match transform {
                COMPLETED => 0,
                _ => {
                    self.touch(transform as usize).pending.insert(slot, id, earliest, stamp, since)
                }
            };
            self.directory.file(slot, position);
        }
        self.directory.arrivals.clear();
        if is_sparse(count, self.directory.arrivals.capacity() / 16) {
            self.directory.arrivals.shrink_to(count);
        }
    }

    /// Puts a bundle in place without a commit: at the start, or from a checkpoint.
    pub(crate) fn restore_bundle(&mut self, at: TransformId, slot: Slot, bundle: PendingBundle) {
        let PendingBundle { id, earliest, stamp, since, note, dropped: _ } = bundle;
        let pending = &mut self.touch(at.index()).pending;
        let position = pending.insert(slot, id, earliest, stamp, since);
        if note != Note::default() {
            pending.note(slot, note);
        }
        self.directory.file(slot, position);
    }

    /// Notes whether the token for the bundle in `slot` is lost, and returns the bundle.
    pub(crate) fn set_dropped(&mut self, at: TransformId, slot: Slot, lost: bool) -> PendingBundle {
        self.file_arrivals();
        self.nodes[at.index()].pending.set_dropped(self.directory.places[slot.index()].0, lost);
        self.bundle(at, slot)
    }

    /// The bundle that is pending in `slot`.
    pub(crate) fn bundle(&self, at: TransformId, slot: Slot) -> PendingBundle {
        let place = self.directory.places[slot.index()];
        let Some(index) = place.arrival() else {
            return self.nodes[at.index()].pending.get(place.0);
        };
        let Arrival { id, earliest, stamp, since, .. } = self.directory.arrivals[index];
        PendingBundle { id, earliest, stamp, since, dropped: false, note: Note::default() }
    }
}
