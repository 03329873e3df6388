use std::marker::PhantomData;

use super::Timestamp;

const WIDTH: usize = 8;

/// What a [`MinTree`] orders.
pub(crate) trait Rank: Copy {
    /// What an unset position reads as. No value is further from zero, and three bits are spare.
    const VACANT: i64;

    fn to_bits(self) -> i64;
    fn from_bits(bits: i64) -> Self;
}

impl Rank for Timestamp {
    const VACANT: i64 = Self::MAX.as_millis();

    #[inline(always)]
    fn to_bits(self) -> i64 {
        self.as_millis()
    }

    #[inline(always)]
    fn from_bits(bits: i64) -> Self {
        Self::from_valid_millis(bits)
    }
}

/// For sums and differences of timestamps, which can be beyond the end of time.
impl Rank for i64 {
    const VACANT: i64 = i64::MAX / WIDTH as i64;

    #[inline(always)]
    fn to_bits(self) -> i64 {
        self
    }

    #[inline(always)]
    fn from_bits(bits: i64) -> Self {
        bits
    }
}

/// An array of times that can say which is least. An unset position reads as the end of time.
///
/// It is a tournament tree whose inner nodes are only *lower bounds* on what lies below them. So
/// raising or clearing a position is one store, and lowering one stops at the first ancestor that
/// is low enough. [`least`](Self::least) repairs the bounds that it finds stale. Each write can
/// cost one repair per level, once, and the many writes between two walks share their repairs. The
/// order in which timestamps arrive does not matter, and nothing is left behind by a straggler.
pub(crate) struct MinTree<T = Timestamp> {
    leaves: Vec<i64>,
    /// From just above the leaves to the top, which is one block.
    levels: Vec<Vec<i64>>,
    /// No (time, position) is less. It is the answer if its position still holds its time.
    bound: (i64, usize),
    times: PhantomData<T>,
}

impl<T: Rank> Default for MinTree<T> {
    fn default() -> Self {
        Self { leaves: Vec::new(), levels: Vec::new(), bound: (T::VACANT, 0), times: PhantomData }
    }
}

impl<T: Rank> MinTree<T> {
    #[inline]
    pub(crate) fn get(&self, position: usize) -> T {
        T::from_bits(self.leaves.get(position).copied().unwrap_or(T::VACANT))
    }

    pub(crate) fn clear(&mut self, position: usize) {
        if let Some(leaf) = self.leaves.get_mut(position) {
            *leaf = T::VACANT;
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, position: usize, time: T) {
        let time = time.to_bits();
        match self.leaves.get_mut(position) {
            Some(leaf) => *leaf = time,
            None if time == T::VACANT => return,
            None => {
                self.resize(position + 1);
                self.leaves[position] = time;
            }
        }
        if time <= self.bound.0 {
            self.bound = self.bound.min((time, position));
        }
        let mut index = position;
        for level in &mut self.levels {
            index /= WIDTH;
            if level[index] <= time {
                break;
            }
            level[index] = time;
        }
    }

    /// The least time and its position: the lowest, if several tie, so that replays agree.
    #[inline]
    pub(crate) fn least(&mut self) -> Option<(T, usize)> {
        if self.bound.0 != T::VACANT && self.leaves[self.bound.1] != self.bound.0 {
            self.repair();
        }
        self.last_least()
    }

    /// What [`least`](Self::least) gives, if that has been called since the last change.
    #[inline]
    pub(crate) fn last_least(&self) -> Option<(T, usize)> {
        (self.bound.0 != T::VACANT).then(|| (T::from_bits(self.bound.0), self.bound.1))
    }

    /// The least time, which for an empty tree is the end of time.
    pub(crate) fn least_time(&mut self) -> T {
        self.least().map_or(T::from_bits(T::VACANT), |(time, _)| time)
    }

    /// Gives memory back if it has room for far more than `len` positions. No later one may be set.
    pub(crate) fn shrink_to(&mut self, len: usize) {
        if self.leaves.len() > 4 * len.max(WIDTH) {
            // The bound may name a position that is about to go.
            self.least();
            self.resize(len);
            self.leaves.shrink_to_fit();
        }
    }

    /// Finds the least leaf, starting from the one that was.
    fn repair(&mut self) {
        let mut block = self.bound.1 / WIDTH;
        loop {
            // Make the bounds above this block of leaves as tight as their children allow.
            let leaf = scan(&self.leaves, block);
            let mut winner = leaf;
            let mut astray = None;
            for (height, level) in self.levels.iter_mut().enumerate() {
                level[block] = winner.0;
                winner = scan(level, block / WIDTH);
                if winner.1 != block {
                    astray = Some((height, winner.1));
                }
                block /= WIDTH;
            }
            let Some((height, index)) = astray.filter(|_| winner.0 != T::VACANT) else {
                self.bound = (winner.0, leaf.1);
                return;
            };
            // Another branch promises less. Follow it down, and see whether that is still true.
            block = self.levels[..height].iter().rfold(index, |block, level| scan(level, block).1);
            let leaf = scan(&self.leaves, block);
            if leaf.0 == winner.0 {
                self.bound = leaf;
                return;
            }
        }
    }

    #[cold]
    fn resize(&mut self, len: usize) {
        self.leaves.resize(len.next_power_of_two().max(WIDTH), T::VACANT);
        self.levels.clear();
        loop {
            let below = self.levels.last().unwrap_or(&self.leaves);
            if below.len() == WIDTH {
                return;
            }
            let mut level: Vec<_> = (0..below.len() / WIDTH).map(|b| scan(below, b).0).collect();
            level.resize(level.len().max(WIDTH), T::VACANT);
            self.levels.push(level);
        }
    }
}

/// The least entry in one block of a level, and its index in the level.
fn scan(level: &[i64], block: usize) -> (i64, usize) {
    // A timestamp leaves its top bits spare, so the lane can ride below it, with no branch.
    let entries = &level[block * WIDTH..][..WIDTH];
    let tagged = |lane: usize| entries[lane] * WIDTH as i64 + lane as i64;
    let pair = |lane: usize| tagged(lane).min(tagged(lane + 1));
    let least = pair(0).min(pair(2)).min(pair(4).min(pair(6)));
    (least >> WIDTH.ilog2(), block * WIDTH + (least as usize) % WIDTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_scan_of_everything() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let size = [5, 9, 70, 600][seed as usize % 4];
            let (mut tree, mut plain) = (MinTree::default(), vec![Timestamp::MAX; size]);
            for step in 0..3000 {
                let position = rng.usize(..size.min(step + 1));
                plain[position] = match rng.u8(..20) {
                    0 if seed % 3 == 0 => Timestamp::MIN,
                    _ if step / 700 % 2 == 1 => Timestamp::MAX,
                    0..8 => Timestamp::MAX,
                    _ => Timestamp::from_millis(step as i64 / 50 + rng.i64(-9..9)),
                };
                tree.set(position, plain[position]);
                if step % 1000 == 999 {
                    let len = rng.usize(..size / 4);
                    (len..size).for_each(|position| tree.clear(position));
                    plain[len..].fill(Timestamp::MAX);
                    tree.shrink_to(len);
                    assert!(tree.leaves.len() <= 4 * len.max(WIDTH));
                }
                if rng.u64(..=seed) == 0 {
                    let least = plain.iter().copied().zip(0..).min();
                    let least = least.filter(|(time, _)| *time != Timestamp::MAX);
                    assert_eq!(tree.least(), least, "seed {seed}, step {step}");
                    if let Some((_, position)) = least.filter(|_| rng.bool()) {
                        tree.clear(position);
                        plain[position] = Timestamp::MAX;
                    }
                }
            }
        }
    }
}
