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
pub(super) struct Pipes(Vec<Chunk>);

type Chunk = Arc<[Option<Pipe>; CHUNK]>;

impl Pipes {
    #[inline(always)]
    pub(super) fn lookup(&self) -> PipeLookup<'_> {
        PipeLookup(&self.0)
    }

    pub(super) fn set(&mut self, index: usize, pipe: Option<Pipe>) {
        if pipe.is_none() && self.lookup().get(index).is_none() {
            return;
        }
        if index / CHUNK >= self.0.len() {
            self.0.resize(index / CHUNK + 1, Arc::new([None; CHUNK]));
        }
        Arc::make_mut(&mut self.0[index / CHUNK])[index % CHUNK] = pipe;
    }
}

/// Small enough to stay in registers through a batch.
#[derive(Clone, Copy)]
pub(crate) struct PipeLookup<'a>(&'a [Chunk]);

impl<'a> PipeLookup<'a> {
    #[inline(always)]
    fn get(self, index: usize) -> Option<&'a Pipe> {
        self.0.get(index / CHUNK)?[index % CHUNK].as_ref()
    }

    /// The consumer of `to`, if it has just one and `from` produces it.
    #[inline(always)]
    pub(crate) fn consumer(self, from: TransformId, to: CollectionId) -> Option<TransformId> {
        let pipe = self.get(to.index())?;
        (pipe.collection == to && pipe.producer == from).then_some(pipe.consumer)
    }
}
