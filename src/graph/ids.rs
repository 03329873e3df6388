use std::fmt;
use std::num::NonZeroU32;

/// Names one step of a [`Graph`](super::Graph).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TransformId {
    pub(super) graph: NonZeroU32,
    pub(super) index: u32,
}

/// Names one stream of a [`Graph`](super::Graph), with one producer and any number of consumers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId {
    pub(super) graph: NonZeroU32,
    pub(super) index: u32,
}

impl TransformId {
    /// How many transforms were declared before this one, for indexing your own tables. One that is
    /// added to a running engine may have the index of one that has left.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[cfg(feature = "serde")]
impl TransformId {
    /// An id that no graph has, for a transform of which only a report is left.
    pub(crate) fn of_no_graph() -> Self {
        Self { graph: crate::sync::unique_id(), index: 0 }
    }
}

impl CollectionId {
    /// How many collections were declared before this one, for indexing your own tables.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

impl fmt::Debug for TransformId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TransformId({})", self.index)
    }
}

impl fmt::Debug for CollectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CollectionId({})", self.index)
    }
}
