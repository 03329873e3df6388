use std::fmt;

use crate::Timestamp;
use crate::executor::Event;

/// The events of one split, in the form in which they go through the job, so that none is copied.
/// [`Splits`](super::Splits) has an example.
pub struct Block<T> {
    /// Their watermarks are filled in when the block is taken.
    events: Vec<Event<T>>,
}

impl<T> Block<T> {
    /// Adds an event with timestamp `at`.
    #[inline]
    pub fn push(&mut self, value: T, at: Timestamp) {
        self.events.push(Event::new(value, at, Timestamp::MIN));
    }

    pub(super) fn events(&mut self) -> &mut Vec<Event<T>> {
        &mut self.events
    }
}

impl<T> Default for Block<T> {
    fn default() -> Self {
        Self { events: Vec::new() }
    }
}

impl<T> Extend<(T, Timestamp)> for Block<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = (T, Timestamp)>>(&mut self, events: I) {
        let events = events.into_iter().map(|(value, at)| Event::new(value, at, Timestamp::MIN));
        self.events.extend(events);
    }
}

impl<T> fmt::Debug for Block<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("events", &self.events.len()).finish()
    }
}
