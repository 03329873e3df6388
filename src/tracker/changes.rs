//! Commits as the tracker takes them: checked already, and flattened for speed.

use std::fmt;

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
pub(crate) struct DeliveryId(pub(crate) u32);

impl DeliveryId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a commit does to bundles. Each commit is one of the first four, followed by its `Output`s.
#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Op {
    #[inline]
    pub(crate) fn begins_commit(self) -> bool {
        !matches!(self, Self::Output(_))
    }

    #[inline]
    pub(crate) fn makes_bundle(self) -> bool {
        !matches!(self, Self::Bare { .. } | Self::Complete { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Output {
    pub(crate) consumer: u32,
    pub(crate) slot: Slot,
    pub(crate) earliest: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimerChange {
    Set(Timer),
    Delete(Timer),
}

/// What one commit does to its key, besides setting and deleting timers.
pub(crate) struct KeyChange<K> {
    pub(crate) transform: u32,
    pub(crate) key: Option<K>,
    /// The end of time releases the hold.
    pub(crate) hold: Option<Timestamp>,
    /// The delivery that it ends.
    pub(crate) done: Option<DeliveryId>,
}
