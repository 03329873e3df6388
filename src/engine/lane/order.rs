//! The order of the commits within one cut: a Lamport time, by which the lanes are merged.
//!
//! Nobody sees a cut until all of it has been applied, so only two orders matter within one:
//!
//! - **A bundle is made before it is completed.** A token carries the order of the commit that made
//!   it. A committer that is given another's token goes on from after that.
//! - **Changes to a key keep their order.** Two such commits need have no token in common, so all
//!   commits for keys pass one shared word along, as if it were a token.
//!
//! A committer's order stays as it is otherwise, so the merge takes long runs from each lane.

use crate::sync::{AtomicU64, CachePadded, Ordering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order(pub(super) u64);

impl Order {
    /// For a token that the propagator issues, whose bundle is in place already.
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// The order of the latest commit for a key. No two committers ever have the same one for that.
pub(super) struct KeyOrder(CachePadded<AtomicU64>);

impl KeyOrder {
    pub(super) fn new() -> Self {
        Self(CachePadded::new(AtomicU64::new(0)))
    }

    /// Whether `order` is still the latest, so that its owner can use it again.
    ///
    /// A commit that returned before ours began happens before this load, so it needs no ordering.
    #[inline]
    pub(super) fn is_at(&self, order: Order) -> bool {
        self.0.load(Ordering::Relaxed) == order.0
    }

    /// An order after `ours`, and after that of every commit for a key so far.
    pub(super) fn take(&self, ours: Order) -> Order {
        let mut latest = self.0.load(Ordering::Relaxed);
        loop {
            let next = ours.max(Order(latest)).next();
            match self.0.compare_exchange(latest, next.0, Ordering::Relaxed, Ordering::Relaxed) {
                Ok(_) => return next,
                Err(actual) => latest = actual,
            }
        }
    }
}
