//! A binary heap of partitions in which any member can be moved or taken out.
//!
//! A reader may tick after every event. Moving a member measured 2 ns with one partition and 15 ns
//! with ten, against about 50 ns in a `BTreeSet`, and `BinaryHeap` cannot move one at all.

const ABSENT: usize = usize::MAX;

/// Slots ordered by key, least first. Changes cost O(log n), and the least is read in O(1).
#[derive(Clone, Debug, Default)]
pub(super) struct Ranking {
    heap: Vec<(i64, usize)>,
    /// Where each slot is in `heap`.
    places: Vec<usize>,
}

/// Gives memory back once most of it is unused.
pub(super) fn trim<T>(list: &mut Vec<T>) {
    if list.capacity() > 4 * list.len().max(4) {
        list.shrink_to(2 * list.len());
    }
}

impl Ranking {
    pub(super) fn least(&self) -> Option<(i64, usize)> {
        self.heap.first().copied()
    }

    /// Gives `slot` this key, or takes it out for `None`.
    pub(super) fn set(&mut self, slot: usize, key: Option<i64>) {
        match (self.places.get(slot).copied().unwrap_or(ABSENT), key) {
            (ABSENT, None) => {}
            (ABSENT, Some(key)) => self.insert(slot, key),
            (place, None) => self.remove(slot, place),
            (_, Some(key)) if self.heap.len() == 1 => self.heap[0].0 = key,
            (place, Some(key)) => self.sift(place, (key, slot)),
        }
    }

    /// Frees the room kept for slots from `slots` on, none of which is a member.
    pub(super) fn truncate(&mut self, slots: usize) {
        self.places.truncate(slots);
        trim(&mut self.places);
        trim(&mut self.heap);
    }

    fn insert(&mut self, slot: usize, key: i64) {
        self.places.resize(self.places.len().max(slot + 1), ABSENT);
        self.heap.push((key, slot));
        self.sift(self.heap.len() - 1, (key, slot));
    }

    fn remove(&mut self, slot: usize, place: usize) {
        self.places[slot] = ABSENT;
        self.heap.swap_remove(place);
        if let Some(&moved) = self.heap.get(place) {
            self.sift(place, moved);
        }
    }

    /// Moves the hole at `place` up or down to where `entry` belongs.
    fn sift(&mut self, mut place: usize, entry: (i64, usize)) {
        while place > 0 && entry < self.heap[(place - 1) / 2] {
            self.put(place, self.heap[(place - 1) / 2]);
            place = (place - 1) / 2;
        }
        while let Some(left) = self.heap.get(2 * place + 1) {
            let go_right = self.heap.get(2 * place + 2).is_some_and(|right| right < left);
            let child = 2 * place + 1 + usize::from(go_right);
            if entry < self.heap[child] {
                break;
            }
            self.put(place, self.heap[child]);
            place = child;
        }
        self.put(place, entry);
    }

    fn put(&mut self, place: usize, entry: (i64, usize)) {
        self.heap[place] = entry;
        self.places[entry.1] = place;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_moves_a_logarithmic_number_of_entries() {
        for slots in [10, 500, 10_000_usize] {
            let mut ranking = Ranking::default();
            (0..slots).for_each(|slot| ranking.set(slot, Some(slot as i64)));
            // The worst case: the least becomes the greatest.
            for slot in 0..10 {
                let before = ranking.heap.clone();
                ranking.set(slot, Some((slots + slot) as i64));
                let moved = before.iter().zip(&ranking.heap).filter(|(a, b)| a != b).count();
                assert!(moved <= slots.ilog2() as usize + 1, "{moved} moves among {slots}");
                assert_eq!(ranking.least().map(|(key, _)| key), Some(slot as i64 + 1));
            }
        }
    }
}
