use crate::time::Timestamp;

const WIDTH: usize = 8;
const VACANT: i64 = Timestamp::MAX.as_millis();

/// An array of timestamps that can say which is least. An unset position reads as the end of time.
///
/// It is a tournament tree whose inner nodes are only *lower bounds* on what lies below them. So
/// raising or clearing a position is one store, and lowering one stops at the first ancestor that
/// is low enough. [`least`](Self::least) repairs the bounds that it finds stale. Each write can
/// cost one repair per level, once, and the many writes between two walks share their repairs. The
/// order in which timestamps arrive does not matter, and nothing is left behind by a straggler.
pub(crate) struct MinTree {
    leaves: Vec<i64>,
    /// From just above the leaves to the top, which is one block.
    levels: Vec<Vec<i64>>,
    /// No (time, position) is less. It is the answer if its position still holds its time.
    bound: (i64, usize),
}

impl Default for MinTree {
    fn default() -> Self {
        Self { leaves: Vec::new(), levels: Vec::new(), bound: (VACANT, 0) }
    }
}

impl MinTree {
    #[inline]
    pub(crate) fn get(&self, position: usize) -> Timestamp {
        self.leaves.get(position).map_or(Timestamp::MAX, |&time| Timestamp::from_valid_millis(time))
    }

    pub(crate) fn clear(&mut self, position: usize) {
        if let Some(leaf) = self.leaves.get_mut(position) {
            *leaf = VACANT;
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, position: usize, time: Timestamp) {
        let time = time.as_millis();
        match self.leaves.get_mut(position) {
            Some(leaf) => *leaf = time,
            None if time == VACANT => return,
            None => {
                self.grow(position);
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
    pub(crate) fn least(&mut self) -> Option<(Timestamp, usize)> {
        if self.bound.0 != VACANT && self.leaves[self.bound.1] != self.bound.0 {
            self.repair();
        }
        (self.bound.0 != VACANT).then(|| (Timestamp::from_valid_millis(self.bound.0), self.bound.1))
    }

    /// The least time, which for an empty tree is the end of time.
    pub(crate) fn least_time(&mut self) -> Timestamp {
        self.least().map_or(Timestamp::MAX, |(time, _)| time)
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
            let Some((height, index)) = astray.filter(|_| winner.0 != VACANT) else {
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
    fn grow(&mut self, position: usize) {
        self.leaves.resize((position + 1).next_power_of_two().max(WIDTH), VACANT);
        self.levels.clear();
        loop {
            let below = self.levels.last().unwrap_or(&self.leaves);
            if below.len() == WIDTH {
                return;
            }
            let mut level: Vec<_> = (0..below.len() / WIDTH).map(|b| scan(below, b).0).collect();
            level.resize(level.len().max(WIDTH), VACANT);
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
