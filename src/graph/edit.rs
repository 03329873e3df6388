//! Adding to a graph and retiring from it, at a cost that follows the size of the edit.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::num::NonZeroU32;

use super::{Collection, CollectionId, Graph, GraphError, Shape, Transform, TransformId};
use crate::sync::Arc;

/// What to add to a graph, as it was declared, and what to retire first.
#[derive(Debug, Default)]
pub(crate) struct Edit {
    pub(super) transforms: Vec<(String, Transform)>,
    pub(super) collections: Vec<(String, CollectionId)>,
    pub(crate) retired: BTreeSet<TransformId>,
}

impl Edit {
    pub(crate) fn collection(
        &mut self,
        graph: NonZeroU32,
        index: u32,
        name: String,
    ) -> CollectionId {
        self.collections.push((name, CollectionId { graph, index }));
        CollectionId { graph, index }
    }

    pub(crate) fn transform(
        &mut self,
        graph: NonZeroU32,
        index: u32,
        name: String,
        inputs: &[CollectionId],
        outputs: &[CollectionId],
    ) -> TransformId {
        let (id, inputs, outputs) = (TransformId { graph, index }, inputs.into(), outputs.into());
        self.transforms.push((name, Transform { id, inputs, outputs, rank: 0, retiring: false }));
        id
    }

    pub(crate) fn transforms(&self) -> impl Iterator<Item = TransformId> {
        self.transforms.iter().map(|(_, transform)| transform.id)
    }

    pub(crate) fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.collections.iter().map(|(_, id)| *id)
    }
}

impl Graph {
    /// The next version of this graph. What it retires stays until it is [removed](Self::without),
    /// under other names, and no longer among the consumers of what goes on.
    pub(crate) fn edited(&self, edit: &Edit) -> Result<Self, GraphError> {
        let mut shape = self.0.copy();
        shape.version += 1;
        shape.retire(&edit.retired)?;
        shape.add(edit)?;
        Ok(Self(Arc::new(shape)))
    }

    /// This graph less some transforms that are retiring, and their outputs.
    pub(crate) fn without(&self, transforms: &[TransformId]) -> Self {
        let mut shape = self.0.copy();
        for id in transforms {
            let Some((_, transform)) = shape.transforms.remove(id.index()) else { continue };
            for &output in &transform.outputs {
                shape.collections.remove(output.index());
                shape.update_pipe(output);
            }
            shape.retiring -= 1;
        }
        Self(Arc::new(shape))
    }
}

impl Shape {
    /// A copy to edit, without what only describes this one.
    fn copy(&self) -> Self {
        let (transforms, collections) = (self.transforms.clone(), self.collections.clone());
        Self {
            transforms,
            collections,
            pipes: self.pipes.clone(),
            order: Default::default(),
            ..*self
        }
    }

    fn name(&self, id: TransformId) -> String {
        self.transform(id).map_or_else(String::new, |(name, _)| name.clone())
    }

    fn retire(&mut self, retired: &BTreeSet<TransformId>) -> Result<(), GraphError> {
        let (suffix, mut left) = (format!(" (retired {})", self.version), BTreeSet::new());
        for &id in retired {
            let found = self.transform(id).filter(|(_, transform)| !transform.retiring);
            let (name, Transform { inputs, outputs, .. }) =
                found.ok_or(GraphError::NoSuchTransform)?;
            for (collection, output) in outputs.iter().filter_map(|&id| self.collection(id)) {
                if let Some(&reader) = output.consumers.iter().find(|it| !retired.contains(it)) {
                    let (transform, collection) = (name.clone(), collection.clone());
                    return Err(GraphError::StillRead {
                        transform,
                        collection,
                        consumer: self.name(reader),
                    });
                }
            }
            left.extend(inputs.iter().copied());
        }
        for input in left {
            let collection = self.collections.get_mut(input.index());
            if let Some(collection) = collection.filter(|it| !retired.contains(&it.producer)) {
                collection.consumers.retain(|consumer| !retired.contains(consumer));
            }
            self.update_pipe(input);
        }
        for id in retired {
            let Some(transform) = self.transforms.get_mut(id.index()) else { continue };
            transform.retiring = true;
            transform.outputs.iter().for_each(|it| self.collections.rename(it.index(), &suffix));
            self.transforms.rename(id.index(), &suffix);
            self.retiring += 1;
        }
        Ok(())
    }

    /// Returns the new transforms, producers first.
    pub(super) fn add(&mut self, edit: &Edit) -> Result<Vec<TransformId>, GraphError> {
        for (name, transform) in &edit.transforms {
            (self.transforms.insert(transform.id.index(), name.clone(), transform.clone()))
                .map_err(|name| GraphError::DuplicateTransform { name })?;
        }
        self.wire(edit)?;
        let order = self.sort(edit)?;
        for id in &order {
            self.ranks += 1;
            self.transforms.get_mut(id.index()).into_iter().for_each(|it| it.rank = self.ranks);
        }
        Ok(order)
    }

    /// Finds each new collection's producer, and lists each new transform as a consumer.
    fn wire(&mut self, edit: &Edit) -> Result<(), GraphError> {
        let mut producers: HashMap<_, _> = edit.collections().map(|id| (id, None)).collect();
        let names: HashMap<_, _> = edit.collections.iter().map(|(name, id)| (id, name)).collect();
        for (name, Transform { id, inputs, outputs, .. }) in &edit.transforms {
            let existing =
                |id| self.collection(id).filter(|(_, it)| !self.is_retiring(it.producer));
            if inputs
                .iter()
                .chain(outputs)
                .any(|it| !names.contains_key(it) && existing(*it).is_none())
            {
                return Err(GraphError::ForeignCollection { transform: name.clone() });
            }
            for output in outputs {
                let first = match producers.get_mut(output) {
                    Some(producer) => producer.replace(*id).map(|first| (names[output], first)),
                    None => existing(*output).map(|(collection, it)| (collection, it.producer)),
                };
                if let Some((collection, first)) = first {
                    let (collection, first, second) =
                        (collection.clone(), self.name(first), name.clone());
                    return Err(GraphError::TwoProducers { collection, first, second });
                }
            }
        }
        // A name that is there twice is the likelier mistake, so it is reported first.
        let mut unproduced = None;
        for (name, id) in &edit.collections {
            let producer = producers[id].unwrap_or_else(|| {
                unproduced.get_or_insert((name, id));
                TransformId { graph: id.graph, index: u32::MAX }
            });
            let collection = Collection { id: *id, producer, consumers: Default::default() };
            (self.collections.insert(id.index(), name.clone(), collection))
                .map_err(|name| GraphError::DuplicateCollection { name })?;
        }
        for (_, transform) in &edit.transforms {
            for input in &transform.inputs {
                self.collections
                    .get_mut(input.index())
                    .into_iter()
                    .for_each(|it| it.consumers.push(transform.id));
                self.update_pipe(*input);
            }
        }
        let Some((name, id)) = unproduced else { return Ok(()) };
        let consumers = self.consumers(*id).iter().map(|&id| self.name(id)).collect();
        Err(GraphError::NoProducer { collection: name.clone(), consumers })
    }

    /// Orders producers before consumers, keeping the declared order where it can.
    fn sort(&self, edit: &Edit) -> Result<Vec<TransformId>, GraphError> {
        let declared: HashMap<_, usize> = edit.transforms().zip(0..).collect();
        let producers = |nth: usize| {
            let inputs = edit.transforms[nth].1.inputs.iter();
            inputs.filter_map(|&input| declared.get(&self.collection(input)?.1.producer).copied())
        };
        let mut unmet: Vec<_> = (0..declared.len()).map(|nth| producers(nth).count()).collect();
        let mut ready: BinaryHeap<_> =
            (0..unmet.len()).filter(|&nth| unmet[nth] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(unmet.len());
        while let Some(Reverse(nth)) = ready.pop() {
            let transform = &edit.transforms[nth].1;
            order.push(transform.id);
            for consumer in transform.outputs.iter().flat_map(|&output| self.consumers(output)) {
                unmet[declared[consumer]] -= 1;
                if unmet[declared[consumer]] == 0 {
                    ready.push(Reverse(declared[consumer]));
                }
            }
        }
        let Some(mut here) = unmet.iter().position(|&inputs| inputs > 0) else { return Ok(order) };

        // Every unsorted transform has an unsorted producer, so going upstream must come round.
        let (mut step_of, mut path) = (vec![None; unmet.len()], Vec::new());
        let start = loop {
            if let Some(step) = step_of[here].replace(path.len()) {
                break step;
            }
            path.push(edit.transforms[here].0.clone());
            here = (producers(here).find(|&producer| unmet[producer] > 0))
                .expect("an unsorted transform has an unsorted producer");
        };
        let mut transforms = path.split_off(start);
        transforms[1..].reverse();
        Err(GraphError::Cycle { transforms })
    }
}
