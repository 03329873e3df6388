use std::cmp::Reverse;
use std::collections::BTreeMap;

use slab::Slab;
use smallvec::SmallVec;

use crate::Timestamp;

/// In place of a list's number.
const NONE: u32 = u32::MAX;

/// Ranks a shard's keys, by their slots, under at most one time each.
///
/// Windows give many keys the same few times, so it is a list of slots for each time, and only a new
/// time or the last slot of one costs a search.
pub(crate) struct Agenda {
    lists: Slab<(Timestamp, SmallVec<[u32; 4]>)>,
    by_time: BTreeMap<Timestamp, u32>,
    /// By slot, its list and its place there.
    places: Vec<(u32, u32)>,
    /// The earliest time with its list, and the one that was last added to.
    first: (Timestamp, u32),
    recent: (Timestamp, u32),
}

impl Default for Agenda {
    fn default() -> Self {
        let ((lists, by_time, places), none) = (Default::default(), (Timestamp::MAX, NONE));
        Self { lists, by_time, places, first: none, recent: none }
    }
}

impl Agenda {
    /// The earliest time, or the end of time.
    pub(crate) fn least(&self) -> Timestamp {
        self.first.0
    }

    /// A slot of the earliest time. Lists are taken from the end, so they are sorted in reverse.
    #[inline]
    pub(crate) fn first(&self) -> Option<usize> {
        self.lists.get(self.first.1 as usize)?.1.last().map(|&slot| slot as usize)
    }

    /// The slots that are earlier than `time`, earliest first.
    pub(crate) fn before(&self, time: Timestamp) -> impl Iterator<Item = usize> {
        let lists = self.by_time.range(..time).map(|(_, &list)| &self.lists[list as usize].1);
        lists.flatten().map(|&slot| slot as usize)
    }

    #[inline]
    pub(crate) fn time(&self, slot: usize) -> Timestamp {
        let list = self.places.get(slot).and_then(|place| self.lists.get(place.0 as usize));
        list.map_or(Timestamp::MAX, |list| list.0)
    }

    /// Moves `slot` to `time`. The end of time takes it out.
    #[inline(always)]
    pub(crate) fn set(&mut self, slot: usize, time: Timestamp) {
        let old = self.time(slot);
        if old != time && old != Timestamp::MAX {
            self.remove(slot);
        }
        if old != time && time != Timestamp::MAX {
            self.insert(slot, time);
        }
    }

    fn remove(&mut self, slot: usize) {
        let (number, place) = std::mem::replace(&mut self.places[slot], (NONE, 0));
        let list = &mut self.lists[number as usize].1;
        list.swap_remove(place as usize);
        if let Some(&moved) = list.get(place as usize) {
            self.places[moved as usize].1 = place;
        } else if list.is_empty() {
            self.by_time.remove(&self.lists.remove(number as usize).0);
            let first = self.by_time.first_key_value().map(|(&time, &list)| (time, list));
            self.first = first.unwrap_or((Timestamp::MAX, NONE));
            self.recent = self.first;
        }
    }

    fn insert(&mut self, slot: usize, time: Timestamp) {
        if self.recent.0 != time {
            let new = || self.lists.insert((time, SmallVec::new())) as u32;
            self.recent = (time, *self.by_time.entry(time).or_insert_with(new));
            self.first = self.first.min(self.recent);
        }
        if slot >= self.places.len() {
            self.places.resize(slot + 1, (NONE, 0));
        }
        let list = &mut self.lists[self.recent.1 as usize].1;
        self.places[slot] = (self.recent.1, list.len() as u32);
        list.push(slot as u32);
    }

    /// Makes [`first`](Self::first) give the earliest time's slots in order of `rank`.
    pub(crate) fn sort_first(&mut self, rank: impl Fn(usize) -> u64) {
        let list = &mut self.lists[self.first.1 as usize].1;
        list.sort_by_cached_key(|&slot| Reverse(rank(slot as usize)));
        list.iter().zip(0..).for_each(|(&slot, place)| self.places[slot as usize].1 = place);
    }
}
