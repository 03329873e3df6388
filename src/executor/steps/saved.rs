//! Keyed steps that are saved in checkpoints.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::executor::codec::{Encoder, StepKind};
use crate::executor::shard::{ByKey, Saving};
use crate::executor::{Job, Stream, Transform};

/// Keyed steps that are saved in checkpoints. Without [checkpoints](Job::with_checkpoints) each is
/// the same as the plain step.
impl Job {
    /// As [`transform`](Self::transform). A checkpoint has its keys' states, timers and holds, its
    /// counters, and the events that are deferred.
    pub fn saved_transform<X>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        transform: X,
    ) -> Stream<X::Output>
    where
        X: Transform,
        X::Key: Serialize + DeserializeOwned,
        X::State: Serialize + DeserializeOwned,
        X::Input: Serialize + DeserializeOwned,
    {
        let sections = self.claim(name);
        let saving = Saving::<ByKey<X>>::of_sections(
            StepKind::Transform,
            sections,
            |shard| {
                let mut encoder = Encoder::new(StepKind::Transform);
                shard.encode_keys(&mut encoder)?;
                shard.encode_deferred(&mut encoder)?;
                Ok(encoder.finish())
            },
            |shards, decoder| {
                shards.load_keys(decoder)?;
                shards.load_deferred(decoder)
            },
        );
        self.transform_step(name, input, transform, Some(saving))
    }
}
