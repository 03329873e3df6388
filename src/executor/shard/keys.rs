//! All that a shard keeps for its keys.

use std::mem;

use super::Transform;
use super::agenda::Agenda;
use super::router::Item;
use super::table::Table;
use crate::executor::flow::Kept;
use crate::sync::Arc;
use crate::time::TimerSet;
use crate::{TimeDomain, Timer, Timestamp};

pub(super) struct Entry<X: Transform> {
    pub(super) key: X::Key,
    pub(super) state: Option<X::State>,
    pub(super) timers: TimerSet<()>,
    /// Where the key holds the output watermark: the least of its hold, its timers' outputs and
    /// its own input, but never behind where the key's output watermark has been.
    pub(super) restraint: Timestamp,
    /// The number of its latest event among all of the step's.
    pub(super) rank: u64,
    pub(super) rare: Option<Box<Rare<X::Input>>>,
}

/// What most keys do not have.
pub(super) struct Rare<T> {
    pub(super) hold: Timestamp,
    /// The key's input watermark goes no further, because of events that are or were deferred.
    pub(super) input: Timestamp,
    pub(super) deferred: Vec<Deferred<T>>,
}

pub(super) struct Deferred<T> {
    pub(super) event: Kept<T>,
    /// Where it holds its key's input watermark.
    pub(super) watermark: Timestamp,
    /// The shard keeps a token for as long as any event has a share in this.
    pub(super) share: Arc<()>,
}

impl<T> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self { event: self.event.clone(), watermark: self.watermark, share: self.share.clone() }
    }
}

impl<X: Transform> Entry<X> {
    pub(super) fn rare(&mut self) -> &mut Rare<X::Input> {
        let (hold, input) = (Timestamp::MAX, Timestamp::MAX);
        self.rare.get_or_insert_with(|| Box::new(Rare { hold, input, deferred: Vec::new() }))
    }

    pub(super) fn hold(&self) -> Timestamp {
        self.rare.as_ref().map_or(Timestamp::MAX, |rare| rare.hold)
    }

    pub(super) fn deferred(&self) -> &[Deferred<X::Input>] {
        self.rare.as_ref().map_or(&[], |rare| &rare.deferred)
    }

    /// The key's input watermark, if its shard's is `input`.
    pub(super) fn input(&self, input: Timestamp) -> Timestamp {
        self.rare.as_ref().map_or(input, |rare| rare.input.min(input))
    }

    /// The first timer of `domain`, unless it waits behind a deferred event.
    #[inline]
    pub(super) fn next(&self, domain: TimeDomain) -> Option<Timer> {
        let waits = self.deferred().first().filter(|_| domain == TimeDomain::Event);
        self.timers.first(domain).filter(|timer| waits.is_none_or(|on| timer.at() < on.watermark))
    }

    #[inline]
    pub(super) fn due(&self, domain: TimeDomain) -> Timestamp {
        self.next(domain).map_or(Timestamp::MAX, |timer| timer.at())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.is_none() && self.timers.is_empty() && self.rare.is_none()
    }

    /// Works out the restraint after a change that was made with the shard's input at `input`.
    fn settle(&mut self, input: Timestamp) {
        let output = self.restraint.min(self.input(input));
        let mut least = self.timers.least_restraint().map_or(Timestamp::MAX, |t| t.0.restraint());
        if self.rare.is_some() {
            let overdue = self.due(TimeDomain::Event) < input;
            let rare = self.rare();
            // The key catches up one timer at a time.
            if !overdue {
                rare.input = rare.deferred.first().map_or(Timestamp::MAX, |first| first.watermark);
            } else if let Some(first) = rare.deferred.first() {
                rare.input = rare.input.min(first.watermark);
            }
            least = least.min(rare.hold).min(rare.input);
            if rare.deferred.is_empty() && rare.hold.min(rare.input) == Timestamp::MAX {
                self.rare = None;
            }
        }
        self.restraint = least.max(output);
    }
}

impl<X: Transform> Clone for Entry<X> {
    fn clone(&self) -> Self {
        let rare = self.rare.as_deref();
        let rare = rare.map(|rare| Box::new(Rare { deferred: rare.deferred.clone(), ..*rare }));
        let (key, state, timers) = (self.key.clone(), self.state.clone(), self.timers.clone());
        Self { key, state, timers, rare, ..*self }
    }
}

pub(super) struct Keys<X: Transform> {
    pub(super) entries: Table<Entry<X>>,
    /// By domain. A key may be listed earlier than its first event timer, but never later.
    pub(super) timers: [Agenda; 3],
    /// The keys whose restraint is earlier than their first event timer.
    pub(super) holds: Agenda,
}

impl<X: Transform> Default for Keys<X> {
    fn default() -> Self {
        let (entries, timers, holds) = Default::default();
        Self { entries, timers, holds }
    }
}

impl<X: Transform> Keys<X> {
    /// Adds the slot of each item's key to `slots`. In a loop of their own, lookups wait for memory
    /// together and not in turn.
    pub(super) fn look_up(&mut self, items: &[Item<X::Key>], slots: &mut Vec<usize>) {
        self.entries.reserve(items.len());
        slots.extend(items.iter().map(|item| self.slot(&item.key, item.hash)));
    }

    /// A new key gets an empty entry, for which there must be room.
    #[inline]
    pub(super) fn slot(&mut self, key: &X::Key, hash: u32) -> usize {
        self.entries.find(hash, |entry| entry.key == *key).unwrap_or_else(|| {
            self.entries.insert(hash, || {
                let (key, timers, restraint) = (key.clone(), TimerSet::default(), Timestamp::MAX);
                Entry { key, state: None, timers, restraint, rank: 0, rare: None }
            })
        })
    }

    /// Frees `slot` if its entry is there and empty.
    pub(super) fn free(&mut self, slot: usize) {
        if self.entries.get(slot).is_some_and(Entry::is_empty) {
            self.entries.remove(slot);
        }
    }

    /// Settles the entry in `slot` after a call, and [lists](Self::list) it.
    #[inline(always)]
    pub(super) fn update(&mut self, slot: usize, input: Timestamp, exact: bool) {
        let entry = &mut self.entries[slot];
        // As for most keys, an agenda of event timers is all that it is or will be in.
        let others = self.holds.least().min(self.timers[1].least()).min(self.timers[2].least());
        let due = match entry.timers {
            _ if entry.rare.is_some() || others != Timestamp::MAX => None,
            TimerSet::One((timer, ())) => (timer.domain() == TimeDomain::Event
                && timer.restraint() == timer.at())
            .then_some(timer.at()),
            _ => entry.timers.is_empty().then_some(Timestamp::MAX),
        };
        if let Some(due) = due {
            entry.restraint = entry.restraint.min(input).max(due);
            self.list_event_timer(slot, due, exact);
        } else {
            entry.settle(input);
            self.list(slot, exact);
        }
    }

    #[inline(always)]
    fn list_event_timer(&mut self, slot: usize, due: Timestamp, exact: bool) {
        if exact || due == Timestamp::MAX || due < self.timers[0].time(slot) {
            self.timers[0].set(slot, due);
        }
    }

    /// Brings the agendas up to date with the entry in `slot`. Unless `exact`, an event timer that
    /// has moved later stays listed where it was, which spares a session a move for each event.
    pub(super) fn list(&mut self, slot: usize, exact: bool) {
        let due = self.entries[slot].due(TimeDomain::Event);
        self.list_event_timer(slot, due, exact);
        let (entry, [_, processing, synchronized]) = (&self.entries[slot], &mut self.timers);
        processing.set(slot, entry.due(TimeDomain::Processing));
        synchronized.set(slot, entry.due(TimeDomain::Synchronized));
        self.holds.set(slot, if entry.restraint < due { entry.restraint } else { Timestamp::MAX });
    }

    /// The key with the earliest timer of `domain`, and that timer.
    #[inline]
    pub(super) fn first(&mut self, domain: TimeDomain) -> Option<(usize, Timer)> {
        loop {
            let agenda = &self.timers[domain as usize];
            let slot = agenda.first()?;
            match self.entries[slot].next(domain) {
                Some(timer) if timer.at() == agenda.least() => return Some((slot, timer)),
                _ => self.list(slot, true),
            }
        }
    }

    /// The output watermark may go no further. An event timer holds it until it has run.
    pub(super) fn restraint(&self) -> Timestamp {
        self.holds.least().min(self.timers[0].least())
    }

    /// Gives back spare memory. Keys move to other slots.
    pub(super) fn shrink(&mut self) {
        let old = mem::take(self).entries;
        self.entries.reserve(old.len());
        for (hash, entry) in old.into_values() {
            let slot = self.entries.insert(hash, || entry);
            self.list(slot, true);
        }
    }
}
