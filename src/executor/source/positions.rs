//! Where each partition of a saved source has got to, in the caller's terms.

use std::collections::{BTreeSet, HashMap};

use crate::sync::Arc;

/// In place of the type of a position, for a source that is not saved in checkpoints.
#[derive(Clone, Copy, Debug)]
pub enum NoPosition {}

pub(super) type Listener<P> = dyn Fn(&[(Arc<str>, P)]) + Send + Sync;

/// Closed partitions stay, or a restored job would read them again.
pub(super) struct Positions<P> {
    pub(super) list: Vec<(Arc<str>, Option<P>)>,
    places: HashMap<Arc<str>, usize>,
    /// The partitions of the checkpoint that have no feed yet.
    pub(super) unclaimed: BTreeSet<Arc<str>>,
    pub(super) listener: Option<Arc<Listener<P>>>,
}

impl<P> Positions<P> {
    pub(super) fn restore(list: Vec<(Arc<str>, Option<P>)>) -> Self {
        let names = || list.iter().map(|(name, _)| name.clone());
        let (places, unclaimed) = (names().zip(0..).collect(), names().collect());
        Self { list, places, unclaimed, listener: None }
    }

    pub(super) fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub(super) fn add(&mut self, name: Arc<str>) -> usize {
        self.places.insert(name.clone(), self.list.len());
        self.list.push((name, None));
        self.list.len() - 1
    }
}

/// Each open partition's generator as it was given, before any event. Those of two runs show whether
/// the settings have changed, whatever the type.
pub(super) struct Origins<G> {
    pub(super) by_partition: HashMap<Arc<str>, G>,
    pub(super) copy: fn(&G) -> G,
    pub(super) are_alike: fn(&G, &G) -> bool,
}

impl<G> Origins<G> {
    /// Notes the generator that the partition is given, and says whether it is known to have had another.
    pub(super) fn replace(&mut self, partition: &str, generator: &G) -> bool {
        let before = self.by_partition.insert(partition.into(), (self.copy)(generator));
        before.is_some_and(|before| !(self.are_alike)(&before, generator))
    }
}
