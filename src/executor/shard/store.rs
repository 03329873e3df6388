//! For a step that can keep its state better than one entry for each key.

use std::any::Any;

use super::{Effects, Item, Transform};
use crate::executor::Event;
use crate::executor::flow::ByOffset;
use crate::{Timer, Timestamp};

/// Stands in for a transform's calls and keys, with the same outputs and counts. It is used only if
/// no consumer needs positions, cannot fail, and has nothing but event timers.
pub(crate) trait Store<X: Transform>: Any + Send {
    /// Processes some of `events`, at least one and few enough to leave little due.
    fn events(&mut self, transform: &X, events: Events<'_, X>, effects: &mut Effects<X>) -> usize;

    /// Runs up to `limit` of the timers before `watermark`, earliest first.
    fn fire(&mut self, watermark: Timestamp, limit: usize, effects: &mut Effects<X>);

    fn first_timer(&self) -> Option<Timer>;

    /// A key that has that timer. Finding one may take a search.
    fn first_key(&self) -> Option<&X::Key>;

    /// How many timers it stands in for.
    fn len(&self) -> usize;

    fn is_sparse(&self) -> bool;

    /// Gives back spare memory.
    fn shrink(&mut self);
}

/// A shard's next items, and their events.
pub(crate) struct Events<'a, X: Transform> {
    pub(super) items: &'a [Item<X::Key>],
    pub(super) events: &'a ByOffset<'a, X::Input>,
    /// The shard's input watermark.
    pub(crate) input: Timestamp,
}

impl<'a, X: Transform> Events<'a, X> {
    pub(crate) fn skip(&self, count: usize) -> Self {
        Self { items: &self.items[count..], ..*self }
    }

    pub(crate) fn take(&self, count: usize) -> Self {
        Self { items: &self.items[..count.min(self.items.len())], ..*self }
    }

    pub(crate) fn iter(
        &self,
    ) -> impl Iterator<Item = (&'a Item<X::Key>, &'a Event<X::Input>)> + Clone + use<'a, X> {
        let Self { items, events, .. } = *self;
        items.iter().map(move |item| (item, &events[item.offset as usize]))
    }
}
