use crate::time::Timestamp;

/// How many entries are sorted at a time. Few in tests, so that small cases split too.
const SORTED: usize = if cfg!(test) { 4 } else { 256 };
/// A range is split into up to this many.
const PARTS: usize = if cfg!(test) { 4 } else { 128 };

/// A priority queue of (time, position) that sorts a range of times only when it is next.
///
/// Entries are never removed or changed. Whoever asks for the least says which still hold, and the
/// others are dropped as they come up. Pushing appends to a range, and a range is split by its
/// leading bits until it is small enough to sort, so memory is read in order whatever the order of the times.
#[derive(Default)]
pub(super) struct TimeQueue {
    /// The least entries, greatest first.
    near: Vec<Entry>,
    /// Unsorted ranges, each with its lower bound, greatest first.
    far: Vec<(Entry, Vec<Entry>)>,
}

/// One number, which compares without a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(i128);

impl Entry {
    fn new(time: Timestamp, position: usize) -> Self {
        Self(i128::from(time.as_millis()) << 64 | position as i128)
    }

    fn get(self) -> (Timestamp, usize) {
        (Timestamp::from_valid_millis((self.0 >> 64) as i64), self.0 as u32 as usize)
    }
}

impl TimeQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.near.is_empty() && self.far.is_empty()
    }

    #[inline]
    pub(super) fn push(&mut self, time: Timestamp, position: usize) {
        let entry = Entry::new(time, position);
        match self.far.first_mut() {
            Some((bound, latest)) if entry >= *bound => latest.push(entry),
            _ => self.insert(entry),
        }
    }

    fn insert(&mut self, entry: Entry) {
        let range = self.far.partition_point(|(bound, _)| entry < *bound);
        if let Some((_, range)) = self.far.get_mut(range) {
            return range.push(entry);
        }
        self.near.insert(self.near.partition_point(|other| entry < *other), entry);
        if self.near.len() > 2 * SORTED {
            self.far.push((self.near[SORTED - 1], self.near.drain(..SORTED).collect()));
        }
    }

    /// The least entry that `holds`: the one at the lowest position, if several tie.
    #[inline(always)]
    pub(super) fn least(
        &mut self,
        holds: impl Fn(Timestamp, usize) -> bool,
    ) -> Option<(Timestamp, usize)> {
        loop {
            match self.near.last().map(|entry| entry.get()) {
                Some((time, position)) if holds(time, position) => return Some((time, position)),
                Some(_) => _ = self.near.pop(),
                None if self.far.is_empty() => return None,
                None => self.refill(&holds),
            }
        }
    }

    #[inline(never)]
    fn refill(&mut self, holds: &impl Fn(Timestamp, usize) -> bool) {
        let Some((_, mut range)) = self.far.pop() else { return };
        if range.len() > SORTED {
            return self.split(range);
        }
        // Checked together, the entries' cache misses overlap.
        range.retain(|entry| holds(entry.get().0, entry.get().1));
        range.sort_unstable_by(|a, b| b.cmp(a));
        if let ([], Some(&greatest)) = (&self.far[..], range.first()) {
            // Later times are then appended, and not inserted in order.
            self.far.push((greatest, Vec::new()));
        }
        self.near = range;
    }

    fn split(&mut self, range: Vec<Entry>) {
        let bounds = (i128::MAX, i128::MIN);
        let (least, most) = range.iter().fold(bounds, |(a, b), it| (a.min(it.0), b.max(it.0)));
        if least == most {
            return self.far.push((Entry(least), vec![Entry(least)]));
        }
        let shift = ((most - least).ilog2() + 1).saturating_sub(PARTS.ilog2());
        let part = |entry: &Entry| ((entry.0 - least) >> shift) as usize;
        let mut counts = [0; PARTS];
        range.iter().for_each(|entry| counts[part(entry)] += 1);
        let mut parts = counts.map(Vec::with_capacity);
        range.iter().for_each(|entry| parts[part(entry)].push(*entry));
        for (index, part) in parts.into_iter().enumerate().rev().filter(|it| !it.1.is_empty()) {
            self.far.push((Entry(least + ((index as i128) << shift)), part));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_scan_of_everything() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut queue, mut plain) = (TimeQueue::default(), vec![None; 300]);
            for step in 0..4000 {
                let (position, drift) = (rng.usize(..300), step * (seed as i64 % 3 - 1) / 10);
                plain[position] = (rng.u8(..10) < [9, 2][step as usize / 1000 % 2])
                    .then(|| Timestamp::from_millis(drift + rng.i64(-20..20)));
                plain[position].inspect(|time| queue.push(*time, position));
                if rng.u64(..=seed) == 0 {
                    let least = plain.iter().zip(0..).filter_map(|(t, p)| Some(((*t)?, p))).min();
                    assert_eq!(queue.least(|time, p| plain[p] == Some(time)), least, "seed {seed}");
                    least.inspect(|(_, position)| plain[*position] = None);
                }
            }
        }
    }
}
