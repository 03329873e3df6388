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

/// What a plain commit comes to.
#[derive(Clone, Copy)]
pub(super) enum Encoded {
    /// The bundle ends here, and its slot is free once the commit is sent.
    Ends(Op),
    /// One bundle takes over the slot: the output, or the remainder.
    Passes(Op, Unissued),
    Remains(Op, Unissued),
    /// An output in a new slot, and a remainder.
    Emits([Op; 2], [Unissued; 2]),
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
    pub(super) fn encode(self, ids: &mut BundleId, take_slot: impl FnOnce() -> Slot) -> Encoded {
        let Self { transform, slot, remainder, output } = self;
        let head = completion(transform, slot, remainder);
        match (output, remainder) {
            (Some((to, consumer, earliest)), None) => {
                let output = Unissued::new(ids, slot, consumer, earliest);
                let (transform, collection) = (transform.index() as u32, to.index() as u32);
                Encoded::Passes(Op::Pass { transform, collection, slot, earliest }, output)
            }
            (Some((collection, consumer, earliest)), Some(rest)) => {
                let remainder = Unissued::new(ids, slot, transform, rest);
                let output = Unissued::new(ids, take_slot(), consumer, earliest);
                Encoded::Emits([head, output.output_on(collection)], [output, remainder])
            }
            (None, Some(rest)) => Encoded::Remains(head, Unissued::new(ids, slot, transform, rest)),
            (None, None) => Encoded::Ends(head),
        }
    }
}
