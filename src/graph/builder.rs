use std::num::NonZeroU32;

use super::{CollectionId, Edit, Graph, GraphError, Shape, TransformId};
use crate::sync::{Arc, unique_id};

/// Collects transforms and collections, in any order, for a [`Graph`], which has an example.
#[derive(Debug)]
#[must_use]
pub struct GraphBuilder {
    id: NonZeroU32,
    edit: Edit,
}

impl GraphBuilder {
    pub(super) fn new() -> Self {
        Self { id: unique_id(), edit: Edit::default() }
    }

    /// Declares a collection.
    pub fn collection(&mut self, name: impl Into<String>) -> CollectionId {
        self.edit.collection(self.id, self.edit.collections.len() as u32, name.into())
    }

    /// Declares a transform that reads `inputs` and writes `outputs`. With no inputs it is a source.
    pub fn transform(
        &mut self,
        name: impl Into<String>,
        inputs: &[CollectionId],
        outputs: &[CollectionId],
    ) -> TransformId {
        let index = self.edit.transforms.len() as u32;
        self.edit.transform(self.id, index, name.into(), inputs, outputs)
    }

    /// Checks the graph.
    ///
    /// # Errors
    ///
    /// On a duplicate name, a collection with no producer or two, a collection of another builder,
    /// or a cycle. The error has the names involved.
    pub fn build(self) -> Result<Graph, GraphError> {
        let mut shape = Shape::default();
        let order = shape.add(&self.edit)?;
        Ok(Graph(Arc::new(Shape { order: order.into(), ..shape })))
    }
}
