//! The commonest kind of commit, which is encoded with no loop and no allocation.

use super::{Bundle, Commit};
use crate::graph::{CollectionId, Pipes, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Key, Op, Slot};

/// A valid commit that completes a bundle, has nothing keyed, and outputs at most one bundle.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    transform: TransformId,
    slot: Slot,
    remainder: Option<Timestamp>,
    output: Option<(CollectionId, TransformId, Timestamp)>,
}

/// A token that has not been issued, and so means nothing if it is dropped.
#[derive(Clone, Copy)]
pub(super) struct Unissued {
    pub(super) slot: Slot,
    transform: TransformId,
    id: BundleId,
    earliest: Timestamp,
}

impl Unissued {
    /// Takes its id from `ids`. Make them in the order of their ops, as the tracker counts them.
    #[inline(always)]
    pub(super) fn new(
        ids: &mut BundleId,
        slot: Slot,
        at: TransformId,
        earliest: Timestamp,
    ) -> Self {
        ids.0 += 1;
        Self { slot, transform: at, id: BundleId(ids.0 - 1), earliest }
    }

    /// The op that makes it an output on `collection`.
    #[inline(always)]
    pub(super) fn output_on(self, collection: CollectionId) -> Op {
        let (consumer, collection) = (self.transform.index() as u32, collection.index() as u32);
        Op::Output { consumer, collection, slot: self.slot, earliest: self.earliest }
    }

    #[inline(always)]
    pub(super) fn issue(self, engine: u32) -> Bundle {
        let Self { slot, transform, id, earliest } = self;
        Bundle { engine, slot, transform, id, earliest }
    }
}

/// The op that starts a commit which completes the bundle in `slot`.
#[inline(always)]
pub(super) fn completion(at: TransformId, slot: Slot, remainder: Option<Timestamp>) -> Op {
    let transform = at.index() as u32;
    match remainder {
        None => Op::Complete { transform, slot },
        Some(earliest) => Op::Continue { transform, slot, earliest },
    }
}

impl Plain {
    #[inline(always)]
    pub(super) fn of<K: Key>(commit: &Commit<K>, engine: u32, pipes: Pipes<'_>) -> Option<Self> {
        let Bundle { transform, slot, .. } = commit.bundle;
        if commit.bundle.engine != engine || commit.more.is_some() {
            return None;
        }
        let output = match commit.output {
            None => None,
            Some((to, earliest)) => Some((to, pipes.consumer(transform, to)?, earliest)),
        };
        Some(Self { transform, slot, remainder: commit.remainder, output })
    }

    #[inline(always)]
    pub(super) fn head(&self) -> Op {
        completion(self.transform, self.slot, self.remainder)
    }

    #[inline(always)]
    pub(super) fn remainder(&self, ids: &mut BundleId) -> Option<Unissued> {
        self.remainder.map(|earliest| Unissued::new(ids, self.slot, self.transform, earliest))
    }

    /// The output takes over the completed bundle's slot, unless a remainder keeps that.
    #[inline(always)]
    pub(super) fn output(
        &self,
        ids: &mut BundleId,
        take_slot: impl FnOnce() -> Slot,
    ) -> Option<(Op, Unissued)> {
        let (collection, consumer, earliest) = self.output?;
        let slot = if self.remainder.is_some() { take_slot() } else { self.slot };
        let token = Unissued::new(ids, slot, consumer, earliest);
        Some((token.output_on(collection), token))
    }
}
