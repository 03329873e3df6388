//! Splitting a keyed step's input among its shards. The events stay where they are.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::Transform;
use super::table::shorten;
use crate::Bundle;
use crate::executor::JobError;
use crate::executor::flow::{Inlet, Merged, Outbox, Queued, Task, take_list};
use crate::executor::schedule::Sender;
use crate::sync::Arc;

/// Every key is in one of this many groups, whatever the number of workers. A shard owns a range.
pub(crate) const KEY_GROUPS: usize = 1024;

/// One shard's part of a stretch of input. Every shard gets one, since it also tells the time.
pub(crate) struct Part<K> {
    pub(super) merged: Arc<Merged>,
    pub(super) items: Vec<Item<K>>,
    pub(super) tokens: Vec<Bundle>,
}

/// One of a shard's events.
pub(crate) struct Item<K> {
    pub(crate) key: K,
    pub(crate) hash: u32,
    /// How many events of the stretch come before it.
    pub(super) offset: u32,
}

pub(crate) struct Router<X: Transform> {
    pub(crate) transform: Arc<X>,
    pub(crate) shards: Vec<Sender<Queued<Part<X::Key>>>>,
    pub(super) inlet: Inlet,
    /// No result depends on a hash, so it can be one that nobody outside can predict.
    pub(super) hasher: RandomState,
    /// By shard, where its items gather.
    items: Vec<Vec<Item<X::Key>>>,
}

impl<X: Transform> Router<X> {
    pub(crate) fn new(transform: X, inlet: Inlet) -> Self {
        let (shards, hasher, items) = Default::default();
        Self { transform: Arc::new(transform), shards, inlet, hasher, items }
    }
}

/// Which of so many shards owns the key with `hash`, and what its table knows the key by.
#[inline]
pub(super) fn place(hash: u64, shards: usize) -> (usize, u32) {
    let group = (hash >> 32) as usize % KEY_GROUPS;
    (group * shards / KEY_GROUPS, shorten(hash))
}

impl<X: Transform> Task for Router<X> {
    fn run(&mut self, _: &mut Outbox) -> Result<bool, JobError> {
        if !self.shards.iter().all(Sender::has_room) {
            return Ok(false);
        }
        let Some((merged, tokens)) = self.inlet.next() else {
            let pass_on = || self.shards.iter().for_each(|shard| shard.send(Queued::Barrier));
            return Ok(self.inlet.take_barrier().then(pass_on).is_some());
        };
        let (merged, shards) = (Arc::new(merged), self.shards.len());
        assert!(u32::try_from(merged.len()).is_ok(), "a bundle has fewer than 2^32 events");
        self.items.resize_with(shards, Vec::new);
        let (transform, hasher, items) =
            (&*self.transform, self.hasher.clone(), &mut self.items[..]);
        for (event, offset) in merged.events().iter().zip(0..) {
            let key = transform.key(event.value());
            let (shard, hash) = place(hasher.hash_one(&key), shards);
            items[shard].push(Item { key, hash, offset });
        }
        let part =
            |items| Part { merged: merged.clone(), items: take_list(items), tokens: Vec::new() };
        let mut parts: Vec<_> = self.items.iter_mut().map(part).collect();
        for (index, token) in tokens.into_iter().enumerate() {
            parts[index % shards].tokens.push(token);
        }
        self.shards.iter().zip(parts).for_each(|(shard, part)| shard.send(Queued::Work(part)));
        Ok(true)
    }
}
