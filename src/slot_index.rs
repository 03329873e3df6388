//! Finds values in numbered slots by their hashes, for the tracker's tables of keys and the executor's.
//!
//! With many keys the cost is all in cache misses. Here a lookup reads one line, growing copies the
//! index in order, and a removal does not touch it. hashbrown does none of these. With it beside a slab,
//! a million timers took longer than in a `BTreeSet`, and a job with a million keys two fifths longer.

use std::hint::select_unpredictable;
use std::mem;

/// Probed linearly. A removed value leaves its pointer here, so a pointer counts only if the slot that
/// it leads to agrees. Stale ones go when the index is next [rebuilt](Self::rebuild).
pub(crate) struct SlotIndex {
    /// Their number is a power of two.
    places: Vec<Pointer>,
    /// The owner must keep this below the number of places.
    pointers: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct Pointer {
    hash: u32,
    slot: u32,
}

const NOWHERE: Pointer = Pointer { hash: 0, slot: u32::MAX };
const FEWEST_PLACES: usize = 8;

impl Default for SlotIndex {
    fn default() -> Self {
        Self::with_places(FEWEST_PLACES)
    }
}

impl SlotIndex {
    fn with_places(places: usize) -> Self {
        Self { places: vec![NOWHERE; places.max(FEWEST_PLACES).next_power_of_two()], pointers: 0 }
    }

    #[inline]
    pub(crate) fn places(&self) -> usize {
        self.places.len()
    }

    /// How many pointers it has, stale ones included.
    #[inline]
    pub(crate) fn pointers(&self) -> usize {
        self.pointers
    }

    /// Where the search for `hash` starts. It rises with the hash, so growing copies in order.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.places.len() as u64) >> 32) as usize
    }

    /// The first place, from the home of `hash`, that is empty or leads to a slot which is `wanted`.
    #[inline(always)]
    fn probe(&self, hash: u32, wanted: impl Fn(usize) -> bool) -> usize {
        let mut place = self.home(hash);
        loop {
            let pointer = self.places[place];
            if pointer == NOWHERE || pointer.hash == hash && wanted(pointer.slot as usize) {
                return place;
            }
            place = (place + 1) & (self.places.len() - 1);
        }
    }

    /// The slot with `hash` that `is_it`.
    #[inline(always)]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        let pointer = self.places[self.probe(hash, is_it)];
        (pointer != NOWHERE).then_some(pointer.slot as usize)
    }

    /// The likeliest slot for `hash`. There is no branch, so the cache misses of many overlap.
    #[inline]
    pub(crate) fn guess(&self, hash: u32) -> u32 {
        let home = self.home(hash);
        let [first, second] = [0, 1].map(|on| self.places[(home + on) & (self.places.len() - 1)]);
        select_unpredictable(first.hash == hash, first.slot, second.slot)
    }

    /// Points `hash` to `slot`. A key that comes and goes takes back its pointer, which `is_stale`
    /// since its slot no longer has that hash, or they would pile up in one place.
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, slot: usize, is_stale: impl Fn(usize) -> bool) {
        let place = self.probe(hash, is_stale);
        let old = mem::replace(&mut self.places[place], Pointer { hash, slot: slot as u32 });
        self.pointers += usize::from(old == NOWHERE);
    }

    /// Keeps every pointer, in at least so many `places`.
    pub(crate) fn grow(&mut self, places: usize) {
        let old = mem::replace(self, Self::with_places(places));
        for Pointer { hash, slot } in old.places.into_iter().filter(|it| *it != NOWHERE) {
            self.insert(hash, slot as usize, |_| false);
        }
    }

    /// Starts again with at least so many `places`, and only the `live` hashes, each with its slot.
    pub(crate) fn rebuild(&mut self, places: usize, live: impl Iterator<Item = (u32, usize)>) {
        if places.next_power_of_two() == self.places() {
            self.places.fill(NOWHERE);
            self.pointers = 0;
        } else {
            *self = Self::with_places(places);
        }
        for (hash, slot) in live {
            self.insert(hash, slot, |_| false);
        }
    }
}
