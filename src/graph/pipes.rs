//! The collections that have exactly one consumer, in a table that every commit can afford to read.

use super::ids::{CollectionId, TransformId};
use crate::sync::Arc;

/// A change to the graph copies one chunk of this many entries, and the list of chunks.
const CHUNK: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Pipe {
    pub(super) collection: CollectionId,
    pub(super) producer: TransformId,
    pub(super) consumer: TransformId,
}

/// By the collection's index.
#[derive(Clone, Default)]
pub(super) struct Pipes(Vec<Arc<[Option<Pipe>; CHUNK]>>);

impl Pipes {
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Option<&Pipe> {
        self.0.get(index / CHUNK)?[index % CHUNK].as_ref()
    }

    pub(super) fn set(&mut self, index: usize, pipe: Option<Pipe>) {
        if pipe.is_none() && self.get(index).is_none() {
            return;
        }
        if index / CHUNK >= self.0.len() {
            self.0.resize(index / CHUNK + 1, Arc::new([None; CHUNK]));
        }
        Arc::make_mut(&mut self.0[index / CHUNK])[index % CHUNK] = pipe;
    }
}
