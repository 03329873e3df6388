use crate::engine::lane::Step;
use crate::engine::publish::Published;
use crate::engine::token::{Bundle, Delivery};
use crate::graph::{Edit, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Key, Shutdown, Tracker};

/// An optional extra that runs on the propagator and watches it: a stall report, a recording.
pub(crate) trait Observer<K: Key>: Send {
    /// The tracker is mutable only because finding a least item tidies its trees.
    fn observe(&mut self, event: &Event<'_, K>, tracker: &mut Tracker<K>);

    /// A time that, once the steady clock is past it, should bring a walk even if nothing else does.
    fn deadline(&mut self) -> Option<Timestamp> {
        None
    }
}

/// What the propagator does, in the order in which it does it.
#[cfg_attr(
    not(all(feature = "trace", feature = "metrics")),
    expect(dead_code, reason = "recordings and metrics each read parts that nothing else does")
)]
pub(crate) enum Event<'a, K: Key> {
    /// The first walk is over, and no commit has been applied.
    Started(&'a Published),
    /// This part of a commit is about to be applied. Only an engine that is recorded says so.
    Applying(&'a Step<K>),
    /// A walk has been published.
    Walked(&'a Published),
    Took {
        limit: usize,
        deliveries: &'a [Delivery<K>],
    },
    BundleDropped(TransformId, BundleId),
    DeliveryDropped(TransformId, &'a Option<K>),
    /// A delivery never reached its taker. Its timers are armed again, unless it is a `redelivery`,
    /// which is queued again.
    Unclaimed {
        at: TransformId,
        key: &'a Option<K>,
        redelivery: bool,
    },
    /// The tracker has a new graph, and these initial bundles.
    Changed(&'a Edit, &'a [Bundle]),
    /// No more commits can go by the graph from before the oldest change, which cancels these.
    Settled(&'a [TransformId]),
    /// Every dropped token has been reclaimed.
    Reclaimed,
    ShuttingDown(Shutdown),
}
