//! What a transform's producers allow it.

use super::Progress;
use crate::time::Timestamp;

/// The progress of any number of producers, taken together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Upstream {
    /// What no consumer may pass: the least output watermark or, of one that is idle, the work on its path.
    pub(super) barrier: Timestamp,
    /// The least of their limits on synchronized time.
    pub(super) limit: Timestamp,
    /// The highest output among those that are idle.
    idle: Option<Timestamp>,
    /// Whether one is neither idle nor at the end of time.
    active: bool,
    pub(super) done: bool,
}

impl Upstream {
    pub(super) const NOTHING: Self = Self {
        barrier: Timestamp::MAX,
        limit: Timestamp::MAX,
        idle: None,
        active: false,
        done: true,
    };

    pub(super) fn of(progress: &Progress, barrier: Timestamp) -> Self {
        Self {
            barrier,
            limit: progress.synchronized_output.limit,
            idle: progress.idle.then_some(progress.output),
            active: !progress.idle && progress.output != Timestamp::MAX,
            done: progress.done,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            barrier: self.barrier.min(other.barrier),
            limit: self.limit.min(other.limit),
            idle: self.idle.max(other.idle),
            active: self.active | other.active,
            done: self.done & other.done,
        }
    }

    /// The highest output among them, if every unfinished one is idle.
    pub(super) fn idle_at(self) -> Option<Timestamp> {
        self.idle.filter(|_| !self.active)
    }
}

/// A binary tree with a leaf for each producer, so that a change in one of thousands costs a
/// logarithm. Node `n` combines nodes `2n + 1` and `2n + 2`, and the leaves come last.
#[derive(Default)]
pub(super) struct UpstreamTree(Box<[Upstream]>);

impl UpstreamTree {
    pub(super) fn new(producers: usize) -> Self {
        Self(vec![Upstream::NOTHING; (2 * producers).saturating_sub(1)].into())
    }

    pub(super) fn all(&self) -> Upstream {
        self.0.first().copied().unwrap_or(Upstream::NOTHING)
    }

    pub(super) fn set(&mut self, producer: usize, upstream: Upstream) {
        let mut node = self.0.len() / 2 + producer;
        self.0[node] = upstream;
        while node > 0 {
            node = (node - 1) / 2;
            self.0[node] = self.0[2 * node + 1].and(self.0[2 * node + 2]);
        }
    }
}
