//! What a bundle has changed. Timers and holds are always counted. The rest is kept only for a
//! bundle that is *watched*: one that may be undone, has enforcements, or is recorded.

use std::collections::BTreeMap;

use super::entry::{Entry, Rare};
use super::keys::Keys;
use super::transform::Transform;
use crate::executor::shard::backend::Counts;
use crate::time::TimerName;
use crate::{Timer, Timestamp};

pub(super) struct Journal<X: Transform> {
    pub(super) counts: Counts,
    counts_before: Counts,
    is_watched: bool,
    may_undo: bool,
    /// The keys that have had a call, in the order of their first.
    touched: Vec<Touched<X>>,
    /// By slot, one more than its place among those, or zero.
    places: Vec<u32>,
    /// The place of the key that is having a call.
    current: usize,
    /// A key may have very many timers, so they are not copied with the rest of it.
    timers: Vec<TimerChange>,
}

struct Touched<X: Transform> {
    slot: usize,
    before: Option<Before<X>>,
}

/// An entry as it was, but for its timers.
struct Before<X: Transform> {
    state: Option<X::State>,
    restraint: Timestamp,
    rank: u64,
    rare: Option<Box<Rare<X::Input>>>,
}

struct TimerChange {
    /// Of its key, among those that were touched.
    place: usize,
    name: TimerName,
    before: Option<Timer>,
}

impl<X: Transform> Journal<X> {
    pub(super) fn new() -> Self {
        Self {
            counts: Counts::default(),
            counts_before: Counts::default(),
            is_watched: false,
            may_undo: false,
            touched: Vec::new(),
            places: Vec::new(),
            current: 0,
            timers: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, is_watched: bool, may_undo: bool) {
        self.counts_before = self.counts;
        self.is_watched = is_watched || may_undo;
        self.may_undo = may_undo;
    }

    /// Comes before anything else is done to the entry in `slot` for an event or a timer.
    #[inline(always)]
    pub(super) fn touch(&mut self, slot: usize, entry: &Entry<X>) {
        if self.is_watched {
            if self.places.get(slot).is_none_or(|place| *place == 0) {
                self.add(slot, entry);
            }
            self.current = self.places[slot] as usize - 1;
        }
    }

    fn add(&mut self, slot: usize, entry: &Entry<X>) {
        let before = self.may_undo.then(|| Before {
            state: entry.state.clone(),
            restraint: entry.restraint,
            rank: entry.rank,
            rare: entry.rare.clone(),
        });
        self.touched.push(Touched { slot, before });
        if slot >= self.places.len() {
            self.places.resize(slot + 1, 0);
        }
        self.places[slot] = self.touched.len() as u32;
    }

    /// Notes that the key which was last touched has set, deleted or run the timer called `name`.
    #[inline(always)]
    pub(super) fn note_timer(&mut self, name: TimerName, before: Option<Timer>, is_armed: bool) {
        self.counts.timers[name.domain as usize] +=
            i64::from(is_armed) - i64::from(before.is_some());
        if self.is_watched {
            self.timers.push(TimerChange { place: self.current, name, before });
        }
    }

    pub(super) fn note_hold(&mut self, before: Timestamp, now: Timestamp) {
        self.counts.holds += i64::from(now < Timestamp::MAX) - i64::from(before < Timestamp::MAX);
    }

    pub(super) fn touched(&self) -> impl Iterator<Item = usize> {
        self.touched.iter().map(|touched| touched.slot)
    }

    /// Each timer that may have changed, key by key: its slot, its name, and what it was at first.
    pub(super) fn timers_before(&self) -> impl Iterator<Item = (usize, TimerName, Option<Timer>)> {
        let mut first = BTreeMap::new();
        for change @ TimerChange { place, name, .. } in &self.timers {
            first.entry((*place, name.domain, name.namespace, name.id)).or_insert(change);
        }
        first.into_values().map(|it| (self.touched[it.place].slot, it.name, it.before))
    }

    /// Puts the keys back as they were when the bundle began.
    pub(super) fn undo(&mut self, keys: &mut Keys<X>) {
        for TimerChange { place, name, before } in self.timers.drain(..).rev() {
            let timers = &mut keys[self.touched[place].slot].timers;
            match before {
                Some(timer) => timers.set(timer, ()),
                None => timers.delete(name),
            };
        }
        for Touched { slot, before } in &mut self.touched {
            let Before { state, restraint, rank, rare } =
                before.take().expect("a bundle that may be undone keeps copies");
            let entry = &mut keys[*slot];
            entry.state = state;
            entry.restraint = restraint;
            entry.rank = rank;
            entry.rare = rare;
            keys.list(*slot);
            keys.free(*slot);
        }
        keys.forget_sorting();
        self.counts = self.counts_before;
        self.end();
    }

    /// Forgets the bundle.
    pub(super) fn end(&mut self) {
        for Touched { slot, .. } in self.touched.drain(..) {
            self.places[slot] = 0;
        }
        self.timers.clear();
    }

    pub(super) fn shrink(&mut self) {
        *self = Self { counts: self.counts, ..Self::new() };
    }
}
