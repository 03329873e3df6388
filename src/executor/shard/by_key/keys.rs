//! A shard's entries, and the agendas that rank them by their timers and holds.

use std::mem;
use std::ops::{Index, IndexMut};

use super::agenda::Agenda;
use super::entry::Entry;
use super::table::Table;
use super::transform::Transform;
use crate::executor::shard::router::Item;
use crate::time::TimerSet;
use crate::{TimeDomain, Timer, Timestamp};

/// An entry is known by its slot.
pub(super) struct Keys<X: Transform> {
    entries: Table<Entry<X>>,
    /// A key may be listed earlier than its first event timer, but never later. That spares a session
    /// a move for each event.
    event_timers: Agenda,
    processing_timers: Agenda,
    synchronized_timers: Agenda,
    /// The keys whose restraint is earlier than their first event timer.
    holds: Agenda,
    /// No key is ever listed early. When such a listing is put right depends on timing, and that
    /// would show in a union's order.
    is_exact: bool,
    /// The keys that are listed up to this time have been put in order of rank.
    sorted_through: Option<Timestamp>,
}

impl<X: Transform> Keys<X> {
    pub(super) fn new(is_exact: bool) -> Self {
        Self {
            entries: Table::default(),
            event_timers: Agenda::default(),
            processing_timers: Agenda::default(),
            synchronized_timers: Agenda::default(),
            holds: Agenda::default(),
            is_exact,
            sorted_through: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<X>> {
        self.entries.values()
    }

    /// Adds the slot of each item's key to `slots`. In a loop of their own, lookups wait for memory
    /// together and not in turn.
    pub(super) fn look_up(&mut self, items: &[Item<X::Key>], slots: &mut Vec<usize>) {
        self.entries.reserve(items.len());
        slots.extend(items.iter().map(|item| self.reserved_slot(&item.key, item.hash)));
    }

    /// A new key gets an empty entry.
    pub(super) fn slot(&mut self, key: &X::Key, hash: u32) -> usize {
        self.entries.reserve(1);
        self.reserved_slot(key, hash)
    }

    #[inline]
    fn reserved_slot(&mut self, key: &X::Key, hash: u32) -> usize {
        match self.entries.find(hash, |entry| entry.key == *key) {
            Some(slot) => slot,
            None => self.entries.insert(hash, || Entry::new(key.clone())),
        }
    }

    /// Frees `slot` if its entry is there and empty.
    pub(super) fn free(&mut self, slot: usize) {
        if self.entries.get(slot).is_some_and(Entry::is_empty) {
            self.entries.remove(slot);
        }
    }

    /// Settles the entry in `slot` after a call, and lists it. If a timer has run, it is listed exactly.
    #[inline(always)]
    pub(super) fn update(&mut self, slot: usize, input: Timestamp, has_fired: bool) {
        let entry = &mut self.entries[slot];
        let others = [&self.holds, &self.processing_timers, &self.synchronized_timers];
        let only_event_timers = others.iter().all(|agenda| agenda.least() == Timestamp::MAX);
        // Most keys have one plain event timer or none, in a shard with nothing else.
        let plain_due = match entry.timers {
            _ if entry.rare.is_some() || !only_event_timers => None,
            TimerSet::One((timer, ())) => {
                let is_plain =
                    timer.domain() == TimeDomain::Event && timer.restraint() == timer.at();
                is_plain.then_some(timer.at())
            }
            _ => entry.timers.is_empty().then_some(Timestamp::MAX),
        };
        let due = match plain_due {
            Some(due) => {
                entry.restraint = entry.restraint.min(input).max(due);
                due
            }
            None => {
                entry.settle(input);
                self.list_others(slot)
            }
        };
        let may_stay = !has_fired && !self.is_exact && due != Timestamp::MAX;
        if !may_stay || due < self.event_timers.time(slot) {
            self.event_timers.set(slot, due);
        }
    }

    /// Brings every agenda exactly up to date with the entry in `slot`.
    pub(super) fn list(&mut self, slot: usize) {
        let due = self.list_others(slot);
        self.event_timers.set(slot, due);
    }

    /// The same for all but the agenda of event timers. Returns the key's time for that.
    fn list_others(&mut self, slot: usize) -> Timestamp {
        let entry = &self.entries[slot];
        let due = entry.due(TimeDomain::Event);
        self.processing_timers.set(slot, entry.due(TimeDomain::Processing));
        self.synchronized_timers.set(slot, entry.due(TimeDomain::Synchronized));
        self.holds.set(slot, if entry.restraint < due { entry.restraint } else { Timestamp::MAX });
        due
    }

    #[inline]
    pub(super) fn agenda(&self, domain: TimeDomain) -> &Agenda {
        match domain {
            TimeDomain::Event => &self.event_timers,
            TimeDomain::Processing => &self.processing_timers,
            TimeDomain::Synchronized => &self.synchronized_timers,
        }
    }

    /// The key with the earliest timer of `domain`, and that timer.
    pub(super) fn first(&mut self, domain: TimeDomain) -> Option<(usize, Timer)> {
        loop {
            let slot = self.agenda(domain).first()?;
            if let Some(timer) = self.listed_timer(slot, domain) {
                return Some((slot, timer));
            }
        }
    }

    /// The timer of the key that is first in the agenda of `domain`. If that key was listed early,
    /// it is moved instead.
    #[inline]
    pub(super) fn listed_timer(&mut self, slot: usize, domain: TimeDomain) -> Option<Timer> {
        let listed_at = self.agenda(domain).least();
        let timer = self.entries[slot].next(domain).filter(|timer| timer.at() == listed_at);
        if timer.is_none() {
            self.list(slot);
        }
        timer
    }

    /// Has the keys with the earliest event timers come out in order of rank.
    pub(super) fn sort_first_event_timers(&mut self) {
        let time = Some(self.event_timers.least());
        if self.sorted_through < time {
            self.sorted_through = time;
            self.event_timers.sort_first(|slot| self.entries[slot].rank);
        }
    }

    /// For after an undo, which lists keys in another order.
    pub(super) fn forget_sorting(&mut self) {
        self.sorted_through = None;
    }

    /// The key that holds the output furthest back, other than with its first event timer.
    pub(super) fn most_held(&self) -> Option<&Entry<X>> {
        self.holds.first().map(|slot| &self.entries[slot])
    }

    /// The output watermark may go no further. An event timer holds it until it has run.
    #[inline]
    pub(super) fn restraint(&self) -> Timestamp {
        self.holds.least().min(self.event_timers.least())
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Entry<X>> + use<X> {
        let all = mem::replace(self, Self::new(self.is_exact));
        all.entries.into_values().map(|(_, entry)| entry)
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.entries.is_sparse()
    }

    /// Gives back spare memory. Keys move to other slots.
    pub(super) fn shrink(&mut self) {
        let old = mem::replace(self, Self::new(self.is_exact)).entries;
        self.entries.reserve(old.len());
        for (hash, entry) in old.into_values() {
            let slot = self.entries.insert(hash, || entry);
            self.list(slot);
        }
    }
}

impl<X: Transform> Index<usize> for Keys<X> {
    type Output = Entry<X>;

    #[inline(always)]
    fn index(&self, slot: usize) -> &Entry<X> {
        &self.entries[slot]
    }
}

/// After a change to an entry's timers, hold or deferred events, [update](Keys::update) it.
impl<X: Transform> IndexMut<usize> for Keys<X> {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut Entry<X> {
        &mut self.entries[slot]
    }
}
