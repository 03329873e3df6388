use std::collections::HashMap;
use std::mem;

use foldhash::fast::RandomState;
use slab::Slab;

use super::bundles::Directory;
use super::min_tree::MinTree;
use super::{BundleId, Note, PendingBundle, Slot, is_sparse};
use crate::time::Timestamp;

/// The bundles that are pending at one transform, each at a position.
#[derive(Default)]
pub(super) struct Pending {
    entries: Slab<Entry>,
    earliest: MinTree,
    stamps: MinTree,
    /// By position. Only sources have these.
    notes: HashMap<usize, Note, RandomState>,
    /// How many of the notes say idle.
    idle: usize,
}

struct Entry {
    slot: Slot,
    id: BundleId,
    since: Timestamp,
    dropped: bool,
}

impl Pending {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, slot: Slot, bundle: PendingBundle) -> usize {
        let PendingBundle { id, earliest, stamp, since, dropped, note } = bundle;
        let position = self.entries.insert(Entry { slot, id, since, dropped });
        self.earliest.set(position, earliest);
        self.stamps.set(position, stamp);
        self.add_note(position, note);
        position
    }

    #[inline]
    pub(super) fn remove(&mut self, position: usize) {
        self.entries.remove(position);
        self.earliest.clear(position);
        self.stamps.clear(position);
        self.forget_note(position);
    }

    /// Replaces a bundle by its remainder, which keeps the stamp, and the age if it has not moved.
    pub(super) fn replace(&mut self, position: usize, id: BundleId, at: Timestamp, now: Timestamp) {
        let entry = &mut self.entries[position];
        entry.id = id;
        if self.earliest.get(position) != at {
            entry.since = now;
            self.earliest.set(position, at);
        }
        self.forget_note(position);
    }

    /// Attaches a note to a bundle that has none.
    pub(super) fn add_note(&mut self, position: usize, note: Note) {
        if note.idle || note.partition.is_some() {
            self.idle += usize::from(note.idle);
            self.notes.insert(position, note);
        }
    }

    fn forget_note(&mut self, position: usize) {
        if !self.notes.is_empty() && self.notes.remove(&position).is_some_and(|note| note.idle) {
            self.idle -= 1;
        }
    }

    pub(super) fn set_dropped(&mut self, position: usize, dropped: bool) {
        self.entries[position].dropped = dropped;
    }

    /// Whether there are bundles, and the source has called every one of them idle.
    pub(super) fn all_idle(&self) -> bool {
        self.idle > 0 && self.idle == self.len()
    }

    pub(super) fn least_time(&mut self) -> Timestamp {
        self.earliest.least_time()
    }

    pub(super) fn least_stamp(&mut self) -> Timestamp {
        self.stamps.least_time()
    }

    pub(super) fn least(&mut self) -> Option<PendingBundle> {
        self.earliest.least().map(|(_, position)| self.get(position))
    }

    pub(super) fn get(&self, position: usize) -> PendingBundle {
        let Entry { id, since, dropped, .. } = self.entries[position];
        let (earliest, stamp) = (self.earliest.get(position), self.stamps.get(position));
        let note = self.notes.get(&position).cloned().unwrap_or_default();
        PendingBundle { id, earliest, stamp, since, dropped, note }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = PendingBundle> {
        self.entries.iter().map(|(position, _)| self.get(position))
    }

    /// Gives memory back if most of it is unused, and writes each slot's new position.
    pub(super) fn compact(&mut self, directory: &mut Directory) {
        if is_sparse(self.len(), self.entries.capacity()) {
            let old = mem::take(self);
            for (position, &Entry { slot, .. }) in &old.entries {
                directory.file(slot, self.insert(slot, old.get(position)));
            }
        }
    }
}
