use std::collections::{BTreeSet, HashMap};
use std::mem;

use foldhash::fast::RandomState;
use slab::Slab;

use super::bundles::Directory;
use super::{BundleId, Note, PendingBundle, Slot, is_sparse};
use crate::time::{MinTree, Timestamp};

/// What a source's idle positions count for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IdleRule {
    /// Nothing while another is active. If none is, the highest counts.
    PassedOver,
    /// As much as any other, which is how recordings of version 1 were made.
    #[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "only a trace is replayed"))]
    Counted,
}

/// The bundles that are pending at one transform, each at a position.
#[derive(Default)]
pub(super) struct Pending {
    entries: Slab<Entry>,
    /// Leaves out the idle ones.
    earliest: MinTree,
    stamps: MinTree,
    /// By position, each with its bundle's time. Only sources have these.
    notes: HashMap<usize, (Note, Timestamp), RandomState>,
    /// The time and position of each whose note says idle.
    idle: BTreeSet<(Timestamp, usize)>,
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
        self.forget_note(position);
        self.earliest.clear(position);
        self.stamps.clear(position);
    }

    /// Replaces a bundle by its remainder, which keeps the stamp, and the age if it has not moved.
    pub(super) fn replace(&mut self, position: usize, id: BundleId, at: Timestamp, now: Timestamp) {
        self.forget_note(position);
        let entry = &mut self.entries[position];
        entry.id = id;
        if self.earliest.get(position) != at {
            entry.since = now;
            self.earliest.set(position, at);
        }
    }

    /// Attaches a note to a bundle that has none.
    pub(super) fn add_note(&mut self, position: usize, note: Note) {
        if note.idle || note.partition.is_some() {
            let at = self.earliest.get(position);
            if note.idle {
                self.earliest.clear(position);
                self.idle.insert((at, position));
            }
            self.notes.insert(position, (note, at));
        }
    }

    #[inline]
    fn forget_note(&mut self, position: usize) {
        if !self.notes.is_empty()
            && let Some((note, at)) = self.notes.remove(&position)
            && note.idle
        {
            self.idle.remove(&(at, position));
            self.earliest.set(position, at);
        }
    }

    pub(super) fn set_dropped(&mut self, position: usize, dropped: bool) {
        self.entries[position].dropped = dropped;
    }

    /// Whether the source follows an idle position, for want of an active one.
    pub(super) fn is_idle(&mut self, rule: IdleRule) -> bool {
        match rule {
            _ if self.idle.is_empty() => false,
            IdleRule::PassedOver => self.earliest.least_time() == Timestamp::MAX,
            IdleRule::Counted => self.idle.len() == self.len(),
        }
    }

    /// The time and position of the bundle that sets the input watermark. One at the end of time
    /// has as good as finished, and never does.
    #[inline]
    fn holder(&mut self, rule: IdleRule) -> Option<(Timestamp, usize)> {
        let active = self.earliest.least();
        if self.idle.is_empty() {
            return active;
        }
        let mut idle = self.idle.range(..(Timestamp::MAX, 0)).copied();
        match rule {
            IdleRule::PassedOver => active.or_else(|| idle.next_back()),
            IdleRule::Counted => active.into_iter().chain(idle.next()).min(),
        }
    }

    pub(super) fn least_time(&mut self, rule: IdleRule) -> Timestamp {
        self.holder(rule).map_or(Timestamp::MAX, |(at, _)| at)
    }

    pub(super) fn least_stamp(&mut self) -> Timestamp {
        self.stamps.least_time()
    }

    pub(super) fn least(&mut self, rule: IdleRule) -> Option<PendingBundle> {
        self.holder(rule).map(|(_, position)| self.get(position))
    }

    pub(super) fn get(&self, position: usize) -> PendingBundle {
        let Entry { id, since, dropped, .. } = self.entries[position];
        let (note, earliest) = match self.notes.get(&position) {
            Some(noted) => noted.clone(),
            None => (Note::default(), self.earliest.get(position)),
        };
        let stamp = self.stamps.get(position);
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
