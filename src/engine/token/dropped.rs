//! How a dropped token finds its engine.
//!
//! A token carries only its engine's number, so making and completing one touches no reference
//! count. The rare token that is dropped looks the number up here, without a lock.

use std::collections::HashMap;

use crate::graph::TransformId;
use crate::sync::{GlobalArcSwap, LazyLock, Weak};
use crate::tracker::{DeliveryId, Slot};

/// A token that was dropped without a commit.
#[derive(Clone, Copy)]
pub(crate) enum Dropped {
    Bundle(TransformId, Slot),
    Delivery(TransformId, DeliveryId),
}

impl Dropped {
    pub(crate) fn transform(self) -> TransformId {
        let (Self::Bundle(transform, _) | Self::Delivery(transform, _)) = self;
        transform
    }
}

/// Receives those of one engine.
pub(crate) trait DroppedTokens: Send + Sync {
    /// A delivery is not `claimed` if it was on its way to a taker who had given up.
    fn report(&self, token: Dropped, claimed: bool);
}

type Engines = HashMap<u32, Weak<dyn DroppedTokens>>;

/// Starting or ending an engine copies its shard, so many engines are spread over many shards.
static SHARDS: LazyLock<[GlobalArcSwap<Engines>; 64]> =
    LazyLock::new(|| std::array::from_fn(|_| GlobalArcSwap::default()));

fn shard(engine: u32) -> &'static GlobalArcSwap<Engines> {
    &SHARDS[engine as usize % SHARDS.len()]
}

/// Enters an engine's address, or with `None` removes it.
pub(crate) fn register(engine: u32, address: Option<Weak<dyn DroppedTokens>>) {
    shard(engine).rcu(|engines| {
        let mut engines = Engines::clone(engines);
        match &address {
            Some(address) => engines.insert(engine, address.clone()),
            None => engines.remove(&engine),
        };
        engines
    });
}

/// Tells the engine, unless it is gone, in which case there is nothing left to hold back.
#[cold]
pub(super) fn report(engine: u32, token: Dropped, claimed: bool) {
    let address = shard(engine).load().get(&engine).and_then(Weak::upgrade);
    if let Some(address) = address {
        address.report(token, claimed);
    }
}
