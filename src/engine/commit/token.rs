//! Work in flight, as values that can be completed only once.

use std::fmt;
use std::iter::FusedIterator;

use super::dropped::{self, Dropped};
use super::encoder::Tokens;
use super::extras::Extras;
use crate::graph::TransformId;
use crate::time::{Timer, Timestamp};
use crate::tracker::{BundleId, DeliveryId, Fired, Key, PendingBundle, Slot, TimerGroup};

/// In place of an engine's number, on a token that stands for nothing, or is spent.
pub(super) const NO_ENGINE: u32 = 0;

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
    pub(super) engine: u32,
    pub(super) slot: Slot,
    pub(super) transform: TransformId,
    pub(super) id: BundleId,
    pub(super) earliest: Timestamp,
}

impl Bundle {
    pub(crate) fn new(engine: u32, slot: Slot, at: TransformId, bundle: &PendingBundle) -> Self {
        Self { engine, slot, transform: at, id: bundle.id, earliest: bundle.earliest }
    }

    /// A token that stands for no bundle.
    pub(super) fn blank(transform: TransformId) -> Self {
        Self {
            engine: NO_ENGINE,
            slot: Slot(0),
            transform,
            id: BundleId(0),
            earliest: Timestamp::MAX,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.engine == NO_ENGINE
    }

    /// The transform that is to process it.
    pub fn transform(&self) -> TransformId {
        self.transform
    }

    /// The least timestamp of its elements. For a source's bundle this is the source's position.
    pub fn earliest(&self) -> Timestamp {
        self.earliest
    }

    /// Its id, by which explanations and checkpoints refer to it.
    pub fn id(&self) -> BundleId {
        self.id
    }
}

impl Drop for Bundle {
    #[inline(always)]
    fn drop(&mut self) {
        if self.engine != NO_ENGINE {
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

/// The bundles that one commit made.
///
/// It yields the outputs: one for each consumer of each output's collection, in the order of the
/// outputs and then of [`Graph::consumers`](crate::Graph::consumers). It never yields the
/// remainder, since completing that by mistake would end a source. Call
/// [`take_remainder`](Self::take_remainder) first. Whatever is not taken is dropped, and holds its watermark
/// until it is [reclaimed](crate::Engine::reclaim).
///
/// ```
/// # use waterline::{Commit, Engine, Graph, Timestamp};
/// # let mut graph = Graph::builder();
/// # let lines = graph.collection("lines");
/// # let read = graph.transform("read", &[], &[lines]);
/// # let print = graph.transform("print", &[lines], &[]);
/// # let mut engine = Engine::<()>::builder(graph.build()?);
/// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// # let engine = engine.start()?;
/// # let mut committer = engine.committer();
/// let mut times = [10, 20, 30].map(Timestamp::from_millis).into_iter();
/// let mut next = Some(position);
/// while let Some(position) = next {
///     let mut bundles = committer.commit(match times.next() {
///         Some(time) => Commit::completing(position).output(lines, time).remainder(time),
///         None => Commit::completing(position),
///     })?;
///     next = bundles.take_remainder();
///     for line in bundles {
///         assert_eq!(line.transform(), print);
///         _ = committer.commit(Commit::completing(line))?;
///     }
/// }
/// engine.flush()?;
/// assert!(engine.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The compiler warns of bundles that are ignored:
///
/// ```compile_fail
/// # use waterline::{Commit, Committer};
/// #[deny(unused_must_use)]
/// fn send(committer: &mut Committer<()>, commit: Commit<()>) {
///     committer.commit(commit).unwrap();
/// }
/// ```
#[derive(Debug)]
#[must_use = "a bundle that is ignored holds its watermark; write `_ =` if the commit makes none"]
pub struct Bundles {
    pub(super) first: Option<Bundle>,
    /// Last first, so that each comes off the end.
    pub(super) others: Extras,
    pub(super) remainder: Option<Bundle>,
}

impl Bundles {
    /// Takes the bundle for the commit's [`remainder`](crate::Commit::remainder), if it left one.
    #[inline]
    pub fn take_remainder(&mut self) -> Option<Bundle> {
        self.remainder.take()
    }
}

impl Tokens for Bundles {
    #[inline]
    fn output(&mut self, bundle: Bundle) {
        match self.first {
            None => self.first = Some(bundle),
            Some(_) => self.others.make().bundles.push(bundle),
        }
    }

    #[inline]
    fn remainder(&mut self, bundle: Bundle) {
        self.remainder = Some(bundle);
    }

    fn undo(&mut self) {
        self.take_remainder().into_iter().chain(self).for_each(std::mem::forget);
    }
}

impl Iterator for Bundles {
    type Item = Bundle;

    #[inline]
    fn next(&mut self) -> Option<Bundle> {
        self.first.take().or_else(|| self.others.get_mut()?.bundles.pop())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.first.iter().len() + self.others.get().map_or(0, |it| it.bundles.len());
        (len, Some(len))
    }
}

impl ExactSizeIterator for Bundles {}

impl FusedIterator for Bundles {}

/// The due timers of one key. They go on holding their watermarks, and the key gets no other
/// delivery, until this is given to [`Commit::finishing`](crate::Commit::finishing).
///
/// Dropping it waits for neither room nor the propagator. It is delivered again after
/// [`Engine::reclaim`](crate::Engine::reclaim).
#[must_use = "a delivery holds the watermark back until it is committed"]
pub struct Delivery<K: Key> {
    pub(super) token: DeliveryToken,
    pub(super) key: Option<K>,
    pub(super) timers: TimerGroup,
}

#[derive(Debug)]
pub(super) struct DeliveryToken {
    pub(super) engine: u32,
    pub(super) transform: TransformId,
    pub(super) id: DeliveryId,
    /// Whether the caller has had it.
    claimed: bool,
}

impl<K: Key> Delivery<K> {
    pub(crate) fn new(engine: u32, Fired { transform, id, key, timers }: Fired<K>) -> Self {
        Self { token: DeliveryToken { engine, transform, id, claimed: false }, key, timers }
    }

    /// Takes the answer of a `Wait`. Until then, a delivery that is dropped is simply due again.
    pub(crate) fn claim(deliveries: &mut Vec<Self>) -> Vec<Self> {
        deliveries.iter_mut().for_each(|delivery| delivery.token.claimed = true);
        std::mem::take(deliveries)
    }

    /// Spends the token, for a replay that tells the tracker itself what became of it.
    #[cfg(feature = "trace")]
    pub(crate) fn into_id(mut self) -> DeliveryId {
        self.token.engine = NO_ENGINE;
        self.token.id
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
        &self.timers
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
            .field("timers", &self.timers)
            .finish()
    }
}
