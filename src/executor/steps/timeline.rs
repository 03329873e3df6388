//! A buffer that releases in order of time.
//!
//! It is a radix heap. Times are written in base 256, and an item lies in the bucket of the highest
//! digit in which its time differs from that of an item already released. A bucket of the lowest level
//! thus has one time. When that level runs out, the next bucket is spread over the levels below it.
//! So an item moves once for each digit of its wait, and is never compared with another.

use std::collections::VecDeque;
use std::collections::vec_deque::Drain;
use std::mem;

use crate::Timestamp;

const DIGIT_BITS: u32 = 8;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (u64::BITS / DIGIT_BITS) as usize;
/// An empty bucket of the lowest level keeps room for at most this many items. Those above are filled
/// too seldom to keep any.
const SPARE_ROOM: usize = 64;

/// The latest time that a watermark can pass.
pub(super) const LAST_DUE: Timestamp = Timestamp::from_millis(Timestamp::MAX.as_millis() - 1);

/// Items of one time come out in the order in which they went in.
pub(super) struct Timeline<T> {
    levels: [Level<T>; LEVELS],
    /// What times are compared with. It is no later than the last that was released.
    base: u64,
    due: Timestamp,
    len: usize,
}

struct Level<T> {
    occupied: Digits,
    /// There are none until the level is first used.
    buckets: Vec<Bucket<T>>,
}

impl<T> Level<T> {
    #[cold]
    fn make_buckets(&mut self) {
        self.buckets.resize_with(BUCKETS, Bucket::default);
    }
}

/// A set of digits, with a bit for each.
#[derive(Default)]
struct Digits([u64; BUCKETS / 64]);

impl Digits {
    #[inline]
    fn insert(&mut self, digit: usize) {
        self.0[digit / 64] |= 1 << (digit % 64);
    }

    #[inline]
    fn remove(&mut self, digit: usize) {
        self.0[digit / 64] &= !(1 << (digit % 64));
    }

    #[inline]
    fn least(&self) -> Option<usize> {
        let word = self.0.iter().position(|bits| *bits != 0)?;
        Some(64 * word + self.0[word].trailing_zeros() as usize)
    }
}

struct Bucket<T> {
    earliest: Timestamp,
    /// Where the first item of that time is. On the lowest level that is always the front.
    first: usize,
    items: VecDeque<(Timestamp, T)>,
}

impl<T> Default for Bucket<T> {
    fn default() -> Self {
        Self { earliest: Timestamp::MAX, first: 0, items: VecDeque::new() }
    }
}

#[inline]
fn since_the_start(at: Timestamp) -> u64 {
    at.as_millis().abs_diff(Timestamp::MIN.as_millis())
}

impl<T> Timeline<T> {
    pub(super) fn new() -> Self {
        let levels =
            std::array::from_fn(|_| Level { occupied: Digits::default(), buckets: Vec::new() });
        Self { levels, base: 0, due: Timestamp::MAX, len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The time that a watermark must pass to release the first item, or the end of time if there is
    /// none. An item at the end of time is due just before it.
    #[inline]
    pub(super) fn due(&self) -> Timestamp {
        self.due
    }

    /// `at` must be no earlier than any item that has been released.
    #[inline(always)]
    pub(super) fn push(&mut self, at: Timestamp, item: T) {
        assert!(since_the_start(at) >= self.base, "a timeline is given no time that it has passed");
        self.place(at, item);
        self.due = self.due.min(at).min(LAST_DUE);
        self.len += 1;
    }

    #[inline(always)]
    fn place(&mut self, at: Timestamp, item: T) {
        let time = since_the_start(at);
        let height = ((time ^ self.base) | 1).ilog2() / DIGIT_BITS;
        let digit = (time >> (height * DIGIT_BITS)) as usize % BUCKETS;
        let level = &mut self.levels[height as usize];
        if level.buckets.is_empty() {
            level.make_buckets();
        }
        let bucket = &mut level.buckets[digit];
        if bucket.items.is_empty() {
            level.occupied.insert(digit);
        }
        if at < bucket.earliest {
            bucket.earliest = at;
            bucket.first = bucket.items.len();
        }
        bucket.items.push_back((at, item));
    }

    /// The level and digit of the bucket that has the first item.
    #[inline]
    fn first_bucket(&self) -> Option<(usize, usize)> {
        let mut levels = self.levels.iter().enumerate();
        levels.find_map(|(height, level)| Some((height, level.occupied.least()?)))
    }

    /// Brings the items of the first time to the lowest level, and returns their digit.
    #[inline]
    fn lower_first(&mut self) -> Option<usize> {
        let (height, digit) = self.first_bucket()?;
        Some(if height == 0 { digit } else { self.spread(height, digit) })
    }

    #[inline(never)]
    fn spread(&mut self, height: usize, digit: usize) -> usize {
        let level = &mut self.levels[height];
        level.occupied.remove(digit);
        let Bucket { earliest, items, .. } = mem::take(&mut level.buckets[digit]);
        self.base = since_the_start(earliest);
        for (at, item) in items {
            self.place(at, item);
        }
        self.base as usize % BUCKETS
    }

    /// Releases the first item, if it is [due](Self::due) before `watermark`.
    #[inline]
    pub(super) fn pop_before(&mut self, watermark: Timestamp) -> Option<(Timestamp, T)> {
        if self.due >= watermark {
            return None;
        }
        let digit = self.lower_first()?;
        let items = &mut self.levels[0].buckets[digit].items;
        let first = items.pop_front();
        if items.is_empty() {
            self.vacate(digit);
        }
        self.len -= 1;
        first
    }

    /// Releases the items of the first time, or the first `most` of them.
    #[inline]
    pub(super) fn release_firsts(
        &mut self,
        most: usize,
        take: impl FnOnce(Drain<'_, (Timestamp, T)>),
    ) {
        let Some(digit) = self.lower_first() else { return };
        let items = &mut self.levels[0].buckets[digit].items;
        let count = most.min(items.len());
        take(items.drain(..count));
        if items.is_empty() {
            self.vacate(digit);
        }
        self.len -= count;
    }

    /// For a bucket of the lowest level that has been emptied.
    fn vacate(&mut self, digit: usize) {
        let level = &mut self.levels[0];
        level.occupied.remove(digit);
        level.buckets[digit].earliest = Timestamp::MAX;
        level.buckets[digit].items.shrink_to(SPARE_ROOM);
        self.due = match self.first_bucket() {
            Some((height, digit)) => self.levels[height].buckets[digit].earliest.min(LAST_DUE),
            None => Timestamp::MAX,
        };
    }

    /// The items of the first time, to be put in another order. That time counts as released.
    pub(super) fn firsts_mut(&mut self) -> &mut [(Timestamp, T)] {
        match self.lower_first() {
            Some(digit) => self.levels[0].buckets[digit].items.make_contiguous(),
            None => &mut [],
        }
    }

    pub(super) fn first(&self) -> Option<&T> {
        let (height, digit) = self.first_bucket()?;
        let bucket = &self.levels[height].buckets[digit];
        Some(&bucket.items[bucket.first].1)
    }

    /// Only the items of one time are in order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &(Timestamp, T)> {
        self.levels.iter().flat_map(|level| &level.buckets).flat_map(|bucket| &bucket.items)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_sorted_set_at_every_scale_of_time() {
        for seed in 0..56 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut timeline, mut model) = (Timeline::new(), BTreeSet::new());
            let mut watermark = [Timestamp::MIN, Timestamp::from_millis(-70)][seed as usize % 2];
            let mut later_than = |time: Timestamp, bits: u64| {
                Timestamp::from_millis(time.as_millis() + random.i64(0..=1 << bits))
            };
            for number in 0..1500 {
                let at = later_than(watermark, seed);
                timeline.push(at, number);
                model.insert((at, number));
                watermark = later_than(watermark, seed.saturating_sub(6));
                while let Some(released) = timeline.pop_before(watermark) {
                    assert_eq!(Some(released), model.pop_first());
                }
                if number % 7 == 0 && timeline.due() == watermark {
                    timeline.release_firsts(2, |mut firsts| {
                        assert!(
                            firsts.all(|it| it.0 == watermark && Some(it) == model.pop_first())
                        );
                    });
                }
                let due = model.first().map_or(Timestamp::MAX, |first| first.0.min(LAST_DUE));
                assert!(timeline.due() == due && due >= watermark);
                assert_eq!(timeline.first(), model.first().map(|first| &first.1));
                assert_eq!(timeline.len(), model.len());
            }
            assert_eq!(timeline.iter().copied().collect::<BTreeSet<_>>(), model);
        }
    }
}
