//! Sharing a keyed step's input out among its shards. The events stay where they are.

use std::hash::{BuildHasher, Hash};
use std::mem;

use foldhash::quality::RandomState;

use crate::executor::JobError;
use crate::executor::flow::{Outbox, Queued, Stage, Stretch};
use crate::executor::schedule::Sender;
use crate::executor::spares::{Lent, Spares};
use crate::sync::Arc;
use crate::{Bundle, Timestamp};

/// Every key is in one of this many groups, whatever the number of workers. A shard owns a range.
pub(crate) const KEY_GROUPS: usize = 1024;

/// One shard's part of a stretch. Every shard gets one, since it also tells the time.
pub(crate) struct Part<K, C> {
    pub(super) stretch: Arc<Stretch>,
    /// In order of offset.
    pub(super) items: Lent<Item<K>>,
    /// Until the backend has taken it.
    pub(super) combined: Option<C>,
    pub(super) tokens: Vec<Bundle>,
}

impl<K, C> Part<K, C> {
    /// The first part of a restored shard. Its token holds the step's watermarks and synchronized
    /// time until the engine has heard of the shard's holds and timers.
    pub(super) fn restoring(token: Bundle) -> Self {
        let stretch = Arc::new(Stretch::new(0, Timestamp::MIN));
        Self { stretch, items: Lent::default(), combined: None, tokens: vec![token] }
    }
}

/// One of a shard's events.
pub(crate) struct Item<K> {
    pub(crate) key: K,
    pub(crate) hash: u32,
    /// How many events of the stretch come before it.
    pub(crate) offset: u32,
}

/// Says which shard owns a key.
#[derive(Clone)]
pub(crate) struct Placement {
    /// No result depends on a hash, so it can be one that nobody outside can predict.
    hasher: RandomState,
    shards: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) shard: usize,
    /// What the shard's tables know the key by. It is never zero.
    pub(crate) hash: u32,
}

impl Placement {
    pub(super) fn new(shards: usize) -> Self {
        Self { hasher: RandomState::default(), shards }
    }

    #[inline(always)]
    pub(crate) fn owner(&self, key: &(impl Hash + ?Sized)) -> Owner {
        let hash = self.hasher.hash_one(key);
        let group = (hash >> 32) as usize % KEY_GROUPS;
        Owner { shard: group * self.shards / KEY_GROUPS, hash: (hash as u32).max(1) }
    }
}

/// What a router has made of one stretch.
pub(crate) struct Shares<K, C> {
    pub(crate) placement: Placement,
    /// Both are by shard.
    pub(crate) items: Vec<Vec<Item<K>>>,
    pub(crate) combined: Vec<C>,
}

impl<K: Hash, C> Shares<K, C> {
    /// Gives the event at `offset` in the stretch to the shard that owns `key`.
    #[inline(always)]
    pub(crate) fn add(&mut self, key: K, offset: usize) {
        let Owner { shard, hash } = self.placement.owner(&key);
        self.items[shard].push(Item { key, hash, offset: offset as u32 });
    }

    /// Gives every event of `stretch` to the shard that owns its key.
    #[inline]
    pub(crate) fn add_all<T: 'static>(&mut self, stretch: &Stretch, key_of: impl Fn(&T) -> K) {
        let (placement, items) = (self.placement.clone(), &mut self.items[..]);
        stretch.events::<T>().for_each(|offset, event| {
            let key = key_of(event.value());
            let Owner { shard, hash } = placement.owner(&key);
            items[shard].push(Item { key, hash, offset: offset as u32 });
        });
    }
}

/// A backend's way of sharing out a stretch. Each lane has one, and they run alongside each other.
pub(crate) trait Route<K, C>: Send + 'static {
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<K, C>);
}

/// By shard.
type Queues<K, C> = Arc<[Sender<Queued<Part<K, C>>>]>;

/// One lane before a keyed step's shards.
pub(super) struct Router<K, C, R> {
    route: R,
    shares: Shares<K, C>,
    spares: Spares<Item<K>>,
    queues: Queues<K, C>,
}

impl<K, C, R> Router<K, C, R> {
    pub(super) fn new(
        route: R,
        placement: Placement,
        spares: Spares<Item<K>>,
        queues: Queues<K, C>,
    ) -> Self {
        let shares = Shares { placement, items: Vec::new(), combined: Vec::new() };
        Self { route, shares, spares, queues }
    }
}

impl<K: Send + 'static, C: Default + Send + 'static, R: Route<K, C>> Stage for Router<K, C, R> {
    fn has_room(&self) -> bool {
        self.queues.iter().all(Sender::has_room)
    }

    fn work(&mut self, stretch: &Stretch) -> Result<(), JobError> {
        assert!(u32::try_from(stretch.len()).is_ok(), "a bundle has fewer than 2^32 events");
        let list = || if stretch.len() == 0 { Vec::new() } else { self.spares.take() };
        self.shares.items.resize_with(self.queues.len(), list);
        self.shares.combined.resize_with(self.queues.len(), C::default);
        self.route.route(stretch, &mut self.shares);
        Ok(())
    }

    fn hand_on(
        &mut self,
        stretch: &Arc<Stretch>,
        tokens: &mut Vec<Bundle>,
        outbox: &mut Outbox,
    ) -> Result<bool, JobError> {
        let shares = self.shares.items.drain(..).zip(self.shares.combined.drain(..));
        let part = |(items, combined)| Part {
            stretch: stretch.clone(),
            items: self.spares.lend(items, |it| outbox.control.release_later(it)),
            combined: Some(combined),
            tokens: Vec::new(),
        };
        let mut parts: Vec<_> = shares.map(part).collect();
        // Each batch came with a token for each shard.
        for (token, shard) in mem::take(tokens).into_iter().zip((0..parts.len()).cycle()) {
            parts[shard].tokens.push(token);
        }
        for (queue, part) in self.queues.iter().zip(parts) {
            queue.send(Queued::Work(part));
        }
        Ok(true)
    }

    fn send_barrier(&self) {
        for queue in self.queues.iter() {
            queue.send(Queued::Barrier);
        }
    }
}
