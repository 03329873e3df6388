//! Commits as the tracker takes them: checked already, and flattened for speed.

use std::fmt;
use std::ops::Range;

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
/// without hearing back. It is used again once that bundle is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(pub(crate) u32);

impl Slot {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where the tracker finds an open delivery of one transform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DeliveryId(pub(super) u32);

impl DeliveryId {
    pub(super) fn index(self) -> usize {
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
    /// A commit that completes a bundle, and frees its slot.
    Complete { slot: Slot },
    /// A commit that completes a bundle and leaves a remainder in its slot.
    Continue { slot: Slot, earliest: Timestamp },
    /// `Complete` and one `Output` that takes over the slot, which is the commonest commit.
    Pass(Output),
    /// An output, for one of its consumers.
    Output(Output),
}

#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Output {
    #[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "only a recording reads it"))]
    pub(crate) collection: u32,
    pub(crate) consumer: u32,
    pub(crate) slot: Slot,
    pub(crate) earliest: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TimerChange {
    Set(Timer),
    Delete(Timer),
}

/// What one commit does to its key.
pub(crate) struct KeyChange<K> {
    /// How many commits come before it.
    pub(crate) commit: u32,
    pub(crate) transform: u32,
    pub(crate) key: Option<K>,
    /// The end of time releases the hold.
    pub(crate) hold: Option<Timestamp>,
    /// Which of the `timers` are its own.
    pub(crate) timers: Range<u32>,
    /// The delivery that it ends.
    pub(crate) done: Option<DeliveryId>,
}

impl<K> KeyChange<K> {
    pub(crate) fn has_timers(&self) -> bool {
        self.done.is_some() || !self.timers.is_empty()
    }
}

/// Any number of commits, applied together. Bundles and keys do not affect each other until the
/// next walk, so each has a list of its own.
pub(crate) struct Changes<K> {
    pub(crate) ops: Vec<Op>,
    pub(crate) keys: Vec<KeyChange<K>>,
    pub(crate) timers: Vec<TimerChange>,
    /// Each goes with the `Continue` of its slot.
    pub(crate) notes: Vec<(Slot, Note)>,
}

impl<K> Default for Changes<K> {
    fn default() -> Self {
        Self { ops: Vec::new(), keys: Vec::new(), timers: Vec::new(), notes: Vec::new() }
    }
}

impl<K> Changes<K> {
    /// The memory that it keeps when it is empty.
    pub(crate) fn bytes(&self) -> usize {
        fn of<T>(list: &Vec<T>) -> usize {
            list.capacity() * size_of::<T>()
        }
        size_of::<Self>() + of(&self.ops) + of(&self.keys) + of(&self.timers) + of(&self.notes)
    }
}
