//! Where each partition of a saved source has got to, in the caller's terms.

use std::collections::{BTreeSet, HashMap};

use crate::sync::Arc;

/// In place of the type of a position, for a source that is not saved in checkpoints.
#[derive(Clone, Copy, Debug)]
pub enum NoPosition {}

pub(super) type Listener<P> = dyn Fn(&[(Arc<str>, P)]) + Send + Sync;

/// Each partition has a place in the list. Closed partitions stay, or a restored job would read
/// them again. In a source that is not saved, the list stays empty.
pub(super) struct Positions<P> {
    list: Vec<(Arc<str>, Option<P>)>,
    places: HashMap<Arc<str>, usize>,
    /// The partitions of the checkpoint that have not been added yet.
    unclaimed: BTreeSet<Arc<str>>,
    listener: Option<Arc<Listener<P>>>,
}

impl<P> Positions<P> {
    pub(super) fn restore(list: Vec<(Arc<str>, Option<P>)>) -> Self {
        let names = || list.iter().map(|(name, _)| name.clone());
        let (places, unclaimed) = (names().zip(0..).collect(), names().collect());
        Self { list, places, unclaimed, listener: None }
    }

    pub(super) fn add(&mut self, name: Arc<str>) -> usize {
        self.places.insert(name.clone(), self.list.len());
        self.list.push((name, None));
        self.list.len() - 1
    }

    /// Says whether `name` is from the checkpoint, and is asked for the first time.
    pub(super) fn claim(&mut self, name: &str) -> bool {
        self.unclaimed.remove(name)
    }

    pub(super) fn unclaimed(&self) -> impl Iterator<Item = &Arc<str>> {
        self.unclaimed.iter()
    }

    pub(super) fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub(super) fn name(&self, place: usize) -> Option<&str> {
        self.list.get(place).map(|(name, _)| &**name)
    }

    pub(super) fn get(&self, place: usize) -> Option<&P> {
        self.list.get(place)?.1.as_ref()
    }

    #[inline]
    pub(super) fn set(&mut self, place: usize, position: P) {
        if let Some((_, last)) = self.list.get_mut(place) {
            *last = Some(position);
        }
    }

    pub(super) fn list(&self) -> &[(Arc<str>, Option<P>)] {
        &self.list
    }

    pub(super) fn listener(&self) -> Option<Arc<Listener<P>>> {
        self.listener.clone()
    }

    pub(super) fn set_listener(&mut self, listener: Arc<Listener<P>>) {
        self.listener = Some(listener);
    }
}

/// Each open partition's generator as it was given, before any event. Those of two runs show whether
/// the settings have changed, whatever the type.
pub(super) struct Origins<G> {
    by_partition: HashMap<Arc<str>, G>,
    copy: fn(&G) -> G,
    are_alike: fn(&G, &G) -> bool,
}

impl<G> Origins<G> {
    pub(super) fn new(are_alike: fn(&G, &G) -> bool) -> Self
    where
        G: Clone,
    {
        Self { by_partition: HashMap::new(), copy: G::clone, are_alike }
    }

    pub(super) fn restore(&mut self, saved: Vec<(Arc<str>, G)>) {
        self.by_partition.extend(saved);
    }

    /// Notes the generator that the partition is given, and says whether it is known to have had another.
    pub(super) fn replace(&mut self, partition: &str, generator: &G) -> bool {
        let before = self.by_partition.insert(partition.into(), (self.copy)(generator));
        before.is_some_and(|before| !(self.are_alike)(&before, generator))
    }

    pub(super) fn forget(&mut self, partition: &str) {
        self.by_partition.remove(partition);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &G)> {
        self.by_partition.iter()
    }
}
