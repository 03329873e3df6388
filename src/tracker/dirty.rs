/// The transforms that the next walk must visit, by rank in topological order.
#[derive(Debug)]
pub(super) struct DirtySet {
    words: Vec<u64>,
    /// One bit for each word that is not zero, so that quiet transforms cost next to nothing.
    summary: Vec<u64>,
    /// The summary is zero before here.
    first: usize,
    len: usize,
}

impl DirtySet {
    pub(super) fn new(ranks: usize) -> Self {
        let words = ranks.div_ceil(64);
        Self { words: vec![0; words], summary: vec![0; words.div_ceil(64)], first: 0, len: 0 }
    }

    /// Adds a rank that is not in the set.
    #[inline]
    pub(super) fn insert(&mut self, rank: usize) {
        let (word, group) = (rank / 64, rank / 64 / 64);
        self.words[word] |= 1 << (rank % 64);
        self.summary[group] |= 1 << (word % 64);
        self.first = if self.len == 0 { group } else { self.first.min(group) };
        self.len += 1;
    }

    /// Removes the lowest rank.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.len = self.len.checked_sub(1)?;
        while self.summary[self.first] == 0 {
            self.first += 1;
        }
        let group = &mut self.summary[self.first];
        let word = self.first * 64 + group.trailing_zeros() as usize;
        let bits = &mut self.words[word];
        let rank = word * 64 + bits.trailing_zeros() as usize;
        *bits &= *bits - 1;
        if *bits == 0 {
            *group &= *group - 1;
        }
        Some(rank)
    }
}
