//! Commits as the tracker takes them: checked already, and flattened for speed.

use std::fmt;

use smallvec::SmallVec;

use super::Note;
use crate::time::{Timer, Timestamp};

/// Tells one pending bundle from every other that its engine has had.
///
/// It survives a checkpoint, so it can name the payload that you save beside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct BundleId(pub(crate) u64);

impl From<BundleId> for u64 {
    fn from(id: BundleId) -> Self {
        id.0
    }
}

impl fmt::Display for BundleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where the tracker finds a pending bundle. The committer chooses it, so that it can return a token
/// without hearing back, and uses it again once that bundle is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(pub(crate) u32);

impl Slot {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One step of a commit. Each commit is one of the first four, followed by its `Output`s.
///
/// Every `Continue`, `Pass` and `Output` makes a bundle, and these take consecutive ids.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// A commit that completes no bundle.
    Bare { transform: u32 },
    /// A commit that completes a bundle.
    Complete { transform: u32, slot: Slot },
    /// A commit that completes a bundle and leaves a remainder in its slot.
    Continue { transform: u32, slot: Slot, earliest: Timestamp },
    /// The commonest commit, in half the space: it completes a bundle, and its one output,
    /// which has one consumer, takes over the slot.
    Pass { transform: u32, collection: u32, slot: Slot, earliest: Timestamp },
    /// An output, for one of its consumers.
    #[cfg_attr(
        not(feature = "trace"),
        expect(dead_code, reason = "a recording reads `collection`")
    )]
    Output { consumer: u32, collection: u32, slot: Slot, earliest: Timestamp },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TimerChange {
    Set(Timer),
    Delete(Timer),
}

/// A guess at where a key is in its transform's table. A wrong one costs only time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row(pub(super) u32);

/// What one commit does to its key.
#[derive(Debug)]
pub(crate) struct KeyChange<K> {
    /// The index in `ops` at which the commit starts.
    pub(crate) op: u32,
    pub(crate) key: Option<K>,
    /// The end of time releases the hold.
    pub(crate) hold: Option<Timestamp>,
    pub(crate) timers: SmallVec<[TimerChange; 1]>,
    /// Whether it ends the key's open delivery.
    pub(crate) done: bool,
    /// If so, where the key was when its timers fired, which saves looking it up.
    pub(crate) row: Row,
}

/// Any number of commits, applied together. Bundles and keys do not affect each other until the
/// next walk, so each has a list of its own.
#[derive(Debug)]
pub(crate) struct Changes<K> {
    pub(crate) ops: Vec<Op>,
    pub(crate) keys: Vec<KeyChange<K>>,
    /// Each goes with the `Continue` at its index in `ops`.
    pub(crate) notes: Vec<(u32, Note)>,
}

impl<K> Default for Changes<K> {
    fn default() -> Self {
        Self { ops: Vec::new(), keys: Vec::new(), notes: Vec::new() }
    }
}

impl<K> Changes<K> {
    /// Reads a word from each cache line. Another core wrote them, and fetched all at once like this
    /// they come several times faster than one by one as they are needed.
    #[inline]
    pub(crate) fn warm(&self) {
        let ops = self.ops.iter().step_by(2).map(|op| op.transform());
        let keys = self.keys.iter().map(|change| change.op as usize + change.timers.len());
        std::hint::black_box(ops.chain(keys).fold(0, usize::wrapping_add));
    }

    /// Moves everything out of `other`, into an empty buffer.
    #[inline]
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        // An outsize batch goes whole, so that its committer is not left with the memory.
        if other.is_outsize() {
            return std::mem::swap(self, other);
        }
        self.ops.append(&mut other.ops);
        self.keys.append(&mut other.keys);
        self.notes.append(&mut other.notes);
    }

    /// Whether one huge batch has stretched it beyond what is worth keeping.
    #[inline]
    pub(crate) fn is_outsize(&self) -> bool {
        self.ops.capacity() > 4096
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.ops.clear();
        self.keys.clear();
        self.notes.clear();
    }
}

impl Op {
    /// The transform that commits, or for an output the one that consumes it.
    #[inline]
    pub(crate) fn transform(self) -> usize {
        let (Self::Bare { transform }
        | Self::Complete { transform, .. }
        | Self::Continue { transform, .. }
        | Self::Pass { transform, .. }
        | Self::Output { consumer: transform, .. }) = self;
        transform as usize
    }
}
