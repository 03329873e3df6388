//! Which commits a checkpoint includes, across restarts.
//!
//! A checkpoint closes a gate, so it includes exactly the commits that had fewer checkpoints before
//! them than the next gate has. A commit is named by a random number for its engine, and a number of
//! its own with that count in the upper half. A checkpoint lists the numbers that its own engine had
//! applied, after the lists of the engines that it went on from.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

/// Every engine's number has this bit.
const ENGINE: u32 = 1 << 31;

/// Names one commit or batch, to ask whether a [`Checkpoint`](crate::Checkpoint) includes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommitId {
    /// In ids stored with version 1 this is a committer's index, which is below every engine.
    #[serde(rename = "lane")]
    engine: u32,
    /// One more than the commit's number, or zero for no commit.
    sent: u64,
}

impl CommitId {
    pub(super) fn is_in(self, by_committer: &[u64], runs: &[Run]) -> bool {
        let Some(number) = self.sent.checked_sub(1) else { return true };
        let in_run = |run: &Run| number < run.end && !run.missing.contains(&number);
        by_committer.get(self.engine as usize).is_some_and(|&count| number < count)
            || runs.iter().any(|run| run.engine == self.engine && in_run(run))
    }
}

/// The numbers of the commits that one engine had applied: all below `end`, but for the `missing`,
/// which only earlier releases wrote.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) engine: u32,
    pub(super) end: u64,
    pub(super) missing: Vec<u64>,
}

/// A running engine's number, and what the checkpoint that it went on from included.
pub(crate) struct Lineage {
    engine: u32,
    by_committer: Vec<u64>,
    runs: Vec<Run>,
}

/// After this many checkpoints the numbers of commits start again, under the next engine number.
const CHECKPOINTS_PER_RUN: u64 = 1 << 31;

impl Lineage {
    pub(super) fn new(by_committer: Vec<u64>, runs: Vec<Run>) -> Self {
        Self { engine: RandomState::new().hash_one(()) as u32, by_committer, runs }
    }

    fn engine(&self, run: u64) -> u32 {
        self.engine.wrapping_add(run as u32) | ENGINE
    }

    pub(super) fn no_commit(&self) -> CommitId {
        CommitId { engine: self.engine(0), sent: 0 }
    }

    /// The id of a commit that came after so many `checkpoints`.
    pub(super) fn commit(&self, checkpoints: u64, serial: u64) -> CommitId {
        let number = (checkpoints % CHECKPOINTS_PER_RUN) << 32 | u64::from(serial as u32);
        CommitId { engine: self.engine(checkpoints / CHECKPOINTS_PER_RUN), sent: number + 1 }
    }

    /// What a checkpoint includes, if it brings their count to `checkpoints`.
    pub(super) fn until(&self, checkpoints: u64) -> (Vec<u64>, Vec<Run>) {
        let own = (0..checkpoints.div_ceil(CHECKPOINTS_PER_RUN)).map(|run| Run {
            engine: self.engine(run),
            end: (checkpoints - run * CHECKPOINTS_PER_RUN).min(CHECKPOINTS_PER_RUN) << 32,
            missing: Vec::new(),
        });
        (self.by_committer.clone(), self.runs.iter().cloned().chain(own).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_includes_the_commits_before_it_however_many_it_follows() {
        let lineage = Lineage::new(Vec::new(), Vec::new());
        let counts = [1, 2, CHECKPOINTS_PER_RUN - 1, CHECKPOINTS_PER_RUN, CHECKPOINTS_PER_RUN + 1];
        for checkpoints in counts {
            let (by_committer, runs) = lineage.until(checkpoints);
            for before in counts.into_iter().chain([0]) {
                for serial in [0, u64::from(u32::MAX), u64::MAX] {
                    let is_in = lineage.commit(before, serial).is_in(&by_committer, &runs);
                    assert_eq!(is_in, before < checkpoints);
                }
            }
        }
    }
}
