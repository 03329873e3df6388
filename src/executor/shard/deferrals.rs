//! The tokens that hold a step's input watermark in the engine for its deferred events.
//!
//! The events that are deferred from one part share what remains of a token of that part. It is
//! completed when the last of their shares has been dropped.

use std::collections::BTreeMap;
use std::mem;

use crate::sync::{Arc, Mutex, lock};
use crate::{Bundle, Timestamp};

/// A deferred event's share in a token.
#[derive(Clone)]
pub(crate) struct Share(Arc<Group>);

struct Group {
    number: u64,
    resolved: Arc<Mutex<Vec<u64>>>,
}

impl Drop for Group {
    fn drop(&mut self) {
        lock(&self.resolved).push(self.number);
    }
}

pub(super) struct Deferrals {
    /// The group that has no token of its own yet, and the least watermark of its events.
    open: Share,
    least: Timestamp,
    /// By the number of their group.
    tokens: BTreeMap<u64, Bundle>,
}

impl Deferrals {
    pub(super) fn new() -> Self {
        let open = Share(Arc::new(Group { number: 0, resolved: Arc::default() }));
        Self { open, least: Timestamp::MAX, tokens: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, watermark: Timestamp) -> Share {
        self.least = self.needs_token().map_or(watermark, |least| least.min(watermark));
        self.open.clone()
    }

    /// Where a token must stay for the events that have none yet, if there are any.
    pub(super) fn needs_token(&self) -> Option<Timestamp> {
        (Arc::strong_count(&self.open.0) > 1).then_some(self.least)
    }

    /// Gives those events `token`.
    pub(super) fn keep(&mut self, token: Bundle) {
        let Group { number, resolved } = &*self.open.0;
        self.tokens.insert(*number, token);
        self.open = Share(Arc::new(Group { number: number + 1, resolved: resolved.clone() }));
    }

    /// The tokens that no event has a share in any more.
    pub(super) fn take_resolved(&mut self) -> Vec<Bundle> {
        let resolved = mem::take(&mut *lock(&self.open.0.resolved));
        resolved.iter().filter_map(|number| self.tokens.remove(number)).collect()
    }

    /// Where the oldest token is, if any event is deferred.
    pub(super) fn first_token(&self) -> Option<Timestamp> {
        self.tokens.values().next().map(Bundle::earliest).or(self.needs_token())
    }
}
