//! How a dropped token finds its engine.
//!
//! A token carries only its engine's number, so making and completing one touches no reference
//! count. The rare token that is dropped looks the number up here, without a lock.

use std::any::Any;
use std::collections::HashMap;

use crate::graph::TransformId;
use crate::sync::{GlobalArcSwap, LazyLock, Weak};
use crate::tracker::Slot;

/// Receives the tokens of one engine that were dropped without a commit.
pub(super) trait LostAndFound: Send + Sync {
    fn bundle_dropped(&self, transform: TransformId, slot: Slot);

    /// `key` is an `Option` of the engine's key type.
    fn delivery_dropped(&self, transform: TransformId, key: &mut dyn Any);
}

type Engines = HashMap<u32, Weak<dyn LostAndFound>>;

/// Starting or ending an engine copies its shard, so many engines are spread over many shards.
static SHARDS: LazyLock<[GlobalArcSwap<Engines>; 64]> =
    LazyLock::new(|| std::array::from_fn(|_| GlobalArcSwap::default()));

fn shard(engine: u32) -> &'static GlobalArcSwap<Engines> {
    &SHARDS[engine as usize % SHARDS.len()]
}

/// Enters an engine's address, or with `None` removes it.
pub(super) fn update(engine: u32, address: Option<Weak<dyn LostAndFound>>) {
    shard(engine).rcu(|engines| {
        let mut engines = Engines::clone(engines);
        match &address {
            Some(address) => engines.insert(engine, address.clone()),
            None => engines.remove(&engine),
        };
        engines
    });
}

/// Calls `report` unless the engine is gone, in which case there is nothing left to hold back.
#[cold]
pub(super) fn report(engine: u32, report: impl FnOnce(&dyn LostAndFound)) {
    let address = shard(engine).load().get(&engine).and_then(Weak::upgrade);
    if let Some(address) = address {
        report(&*address);
    }
}
