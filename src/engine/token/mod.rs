//! Work in flight, as values that can be completed only once.

pub(super) mod dropped;

use std::fmt;

use self::dropped::Dropped;
use super::lane::Order;
use crate::graph::TransformId;
use crate::time::{Timer, Timestamp};
use crate::tracker::{BundleId, DeliveryId, Fired, Key, PendingBundle, Slot, TimerGroup};

/// In place of an engine's number, on a token that stands for nothing, or is spent.
const NO_ENGINE: u32 = 0;

/// Some elements that a transform has yet to process. It holds that transform's input watermark at
/// [`earliest`](Self::earliest) until it is given to [`Commit::completing`](crate::Commit::completing).
///
/// The elements themselves are yours to carry; send this token along with them. Dropping it waits for
/// neither room nor the propagator, and never lets the watermark go: see
/// [`Engine::reclaim`](crate::Engine::reclaim).
///
/// ```
/// # use waterline::{Bundle, Commit};
/// fn once(bundle: Bundle) -> Commit<()> {
///     Commit::completing(bundle)
/// }
/// ```
///
/// ```compile_fail,E0382
/// # use waterline::{Bundle, Commit};
/// fn twice(bundle: Bundle) -> [Commit<()>; 2] {
///     [Commit::completing(bundle), Commit::completing(bundle)]
/// }
/// ```
#[must_use = "a bundle holds the watermark back until it is committed"]
pub struct Bundle {
    engine: u32,
    slot: Slot,
    order: Order,
    transform: TransformId,
    id: BundleId,
    earliest: Timestamp,
}

/// Where a bundle comes from.
#[derive(Clone, Copy)]
pub(super) struct Maker {
    /// The number of its engine.
    pub(super) engine: u32,
    /// The order of the commit that made it.
    pub(super) order: Order,
}

impl Bundle {
    #[inline(always)]
    pub(super) fn new(
        maker: Maker,
        slot: Slot,
        transform: TransformId,
        id: BundleId,
        earliest: Timestamp,
    ) -> Self {
        Self { engine: maker.engine, order: maker.order, slot, transform, id, earliest }
    }

    /// The token for a bundle that the tracker has already.
    pub(super) fn pending(
        engine: u32,
        slot: Slot,
        at: TransformId,
        bundle: &PendingBundle,
    ) -> Self {
        Self::new(Maker { engine, order: Order::FIRST }, slot, at, bundle.id, bundle.earliest)
    }

    /// A token that stands for no bundle.
    #[inline]
    pub(super) fn blank(transform: TransformId) -> Self {
        let maker = Maker { engine: NO_ENGINE, order: Order::FIRST };
        Self::new(maker, Slot(0), transform, BundleId(0), Timestamp::MAX)
    }

    #[inline]
    pub(super) fn is_blank(&self) -> bool {
        self.engine == NO_ENGINE
    }

    /// Makes it blank, so that dropping it is no loss.
    #[inline]
    pub(super) fn spend(&mut self) {
        self.engine = NO_ENGINE;
    }

    #[inline]
    pub(super) fn maker(&self) -> Maker {
        Maker { engine: self.engine, order: self.order }
    }

    #[inline]
    pub(super) fn slot(&self) -> Slot {
        self.slot
    }

    /// The transform that is to process it.
    #[inline]
    pub fn transform(&self) -> TransformId {
        self.transform
    }

    /// The least timestamp of its elements. For a source's bundle this is the source's position.
    #[inline]
    pub fn earliest(&self) -> Timestamp {
        self.earliest
    }

    /// Its id, by which explanations and checkpoints refer to it.
    #[inline]
    pub fn id(&self) -> BundleId {
        self.id
    }
}

impl Drop for Bundle {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_blank() {
            report_dropped(self.engine, self.transform, self.slot);
        }
    }
}

/// Takes values, so that dropping a token is small enough to inline even where a panic unwinds.
/// Otherwise tokens cannot live in registers, and batches take half as long again.
#[cold]
#[inline(never)]
fn report_dropped(engine: u32, transform: TransformId, slot: Slot) {
    dropped::report(engine, Dropped::Bundle(transform, slot), true);
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle")
            .field("id", &self.id)
            .field("transform", &self.transform)
            .field("earliest", &self.earliest)
            .finish()
    }
}

/// The due timers of one key. They go on holding their watermarks, and the key gets no other
/// delivery, until this is given to [`Commit::finishing`](crate::Commit::finishing).
///
/// Dropping it waits for neither room nor the propagator. It is delivered again after
/// [`Engine::reclaim`](crate::Engine::reclaim).
#[must_use = "a delivery holds the watermark back until it is committed"]
pub struct Delivery<K: Key> {
    token: DeliveryToken,
    key: Option<K>,
}

/// A delivery, less its key.
#[derive(Debug)]
pub(super) struct DeliveryToken {
    engine: u32,
    transform: TransformId,
    id: DeliveryId,
    timers: TimerGroup,
    /// Whether the caller has had it.
    claimed: bool,
}

impl DeliveryToken {
    pub(super) fn engine(&self) -> u32 {
        self.engine
    }

    pub(super) fn id(&self) -> DeliveryId {
        self.id
    }

    /// Makes dropping it no loss.
    pub(super) fn spend(&mut self) {
        self.engine = NO_ENGINE;
    }
}

impl<K: Key> Delivery<K> {
    pub(super) fn new(engine: u32, fired: Fired<K>) -> Self {
        let Fired { transform, id, key, timers } = fired;
        Self { token: DeliveryToken { engine, transform, id, timers, claimed: false }, key }
    }

    pub(super) fn from_parts(token: DeliveryToken, key: Option<K>) -> Self {
        Self { token, key }
    }

    pub(super) fn into_parts(self) -> (DeliveryToken, Option<K>) {
        (self.token, self.key)
    }

    /// Takes the answer of a `Wait`. Until then, a delivery that is dropped is simply due again.
    pub(super) fn claim(deliveries: &mut Vec<Self>) -> Vec<Self> {
        for delivery in deliveries.iter_mut() {
            delivery.token.claimed = true;
        }
        std::mem::take(deliveries)
    }

    /// The transform that set the timers.
    pub fn transform(&self) -> TransformId {
        self.token.transform
    }

    /// Their key, unless the commits that set them had none.
    pub fn key(&self) -> Option<&K> {
        self.key.as_ref()
    }

    /// The timers: event, then processing, then synchronized, and each kind earliest first.
    pub fn timers(&self) -> &[Timer] {
        &self.token.timers
    }
}

impl Drop for DeliveryToken {
    fn drop(&mut self) {
        if self.engine != NO_ENGINE {
            dropped::report(self.engine, Dropped::Delivery(self.transform, self.id), self.claimed);
        }
    }
}

impl<K: Key> fmt::Debug for Delivery<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("transform", &self.transform())
            .field("key", &self.key)
            .field("timers", &self.timers())
            .finish()
    }
}
