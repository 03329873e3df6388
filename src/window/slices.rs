//! Slices: stretches of time whose events all belong to the same sliding windows.
//!
//! An event is added to its slice alone. The slice is merged into each of its windows just before
//! the first of them fires, so nothing else needs to know of it.

use super::Window;
use super::kinds::ByEnd;
use super::shared_map::SharedMap;
use crate::Timestamp;

#[derive(Clone)]
pub(super) struct Slices<W, A> {
    pub(super) by_start: SharedMap<Timestamp, Slice<W, A>>,
    /// Kept here, since neither a timer nor a serializer has the aggregate.
    pub(super) merge: fn(&mut A, &A),
    /// Saving needs copies, and does not require `A: Clone`.
    #[cfg(feature = "serde")]
    pub(super) copy: fn(&A) -> A,
}

/// Events that every window from `first` to `last` has yet to be given. All those are open.
#[derive(Clone)]
pub(super) struct Slice<W, A> {
    pub(super) first: ByEnd<W>,
    pub(super) last: ByEnd<W>,
    pub(super) accumulator: A,
}

impl<W: Window, A: Clone> Slices<W, A> {
    pub(super) fn new(merge: fn(&mut A, &A)) -> Self {
        Self {
            by_start: SharedMap::new(),
            merge,
            #[cfg(feature = "serde")]
            copy: A::clone,
        }
    }

    /// Completes the windows whose last timestamp is before `end`.
    pub(super) fn flush(&mut self, windows: &mut SharedMap<ByEnd<W>, A>, end: Timestamp) {
        while let Some(&(start, ref slice)) = self.by_start.first()
            && slice.first.last() < end
        {
            windows.for_each_mut(&slice.first, &slice.last, &mut |accumulator| {
                (self.merge)(accumulator, &slice.accumulator);
            });
            self.by_start.remove(&start);
        }
    }
}
