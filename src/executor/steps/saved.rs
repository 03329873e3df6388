//! Keyed steps that are saved in checkpoints.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Pane;
use super::windows::Windows;
use crate::Key;
use crate::executor::codec::layout::{Header, StoredPlain};
use crate::executor::codec::{Decoder, Encoder, StepKind, same_key};
use crate::executor::shard::{ByKey, Saving, Shards};
use crate::executor::{BoxError, Job, Stream, Transform};
use crate::window::{Aggregate, Assigner, Meaning, OpenWindows, Window, Windowing};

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
        let saving = Saving::<ByKey<X>> {
            save: |shard| {
                let mut encoder = Encoder::new(StepKind::Transform);
                shard.encode_keys(&mut encoder)?;
                shard.encode_deferred(&mut encoder)?;
                Ok(encoder.finish())
            },
            load: Box::new(|shards| {
                read_each(sections, StepKind::Transform, |decoder| {
                    shards.load_keys(decoder, |_, _| ())?;
                    shards.load_deferred(decoder)
                })
            }),
        };
        self.transform_step(name, input, transform, Some(saving))
    }

    /// As [`window`](Self::window). A checkpoint has its open windows, their triggers and panes, and
    /// its counters. A restored job does not start if the step's assigner or aggregate is another.
    /// The [module](crate::executor::recovery) has an example.
    #[allow(clippy::type_complexity)]
    pub fn saved_window<T, K, S, G>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        windowing: Windowing<S, G>,
    ) -> (Stream<Pane<K, S::Window, G::Accumulator>>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        K: Key + Serialize + DeserializeOwned,
        S: Assigner<Window: Serialize + DeserializeOwned + Send + Sync> + Send + Sync + 'static,
        G: Aggregate<T> + Send + Sync + 'static,
        G::Accumulator: Serialize + DeserializeOwned + Send + Sync,
    {
        let sections = self.claim(name);
        let mut windowing = self.fit_to_input(name, input, windowing);
        if let Err(error) = resume(&mut windowing, &sections) {
            self.mistake.get_or_insert(format!("`{name}`: {error}"));
        }
        let saving = Saving::<ByKey<Windows<T, _, S, G>>> {
            save: |shard| {
                let mut encoder = Encoder::new(StepKind::Window);
                encoder.put::<Meaning>(&shard.backend.transform().windowing.meaning())?;
                shard.encode_keys(&mut encoder)?;
                encoder.put_all::<StoredPlain<K, S::Window, G::Accumulator>>(0, [(); 0])?;
                Ok(encoder.finish())
            },
            load: Box::new(|shards| {
                read_each(sections, StepKind::Window, |decoder| {
                    decoder.take_added::<Meaning>()?;
                    shards.load_keys(decoder, OpenWindows::adopt)?;
                    load_plain_windows(shards, decoder)
                })
            }),
        };
        self.window_step(name, input, key, windowing, Some(saving))
    }
}

/// Has `windowing` go on from what `sections` say of the windows that were saved.
fn resume<T, S: Assigner, G: Aggregate<T>>(
    windowing: &mut Windowing<S, G>,
    sections: &[Vec<u8>],
) -> Result<(), BoxError> {
    for section in sections {
        let mut decoder = Decoder::new(section, StepKind::Window)?;
        if let Some(saved) = decoder.take_added()? {
            windowing.resume(&saved, Header::read(&mut decoder)?.reach)?;
        }
    }
    Ok(())
}

/// Has `read` read the whole of each section, and frees it.
fn read_each(
    sections: Vec<Vec<u8>>,
    kind: StepKind,
    mut read: impl FnMut(&mut Decoder<'_>) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    sections.into_iter().try_for_each(|section| Decoder::read(&section, kind, &mut read))
}

/// Gives windows that were not kept by key to their keys.
fn load_plain_windows<X, W, A>(
    shards: &mut Shards<ByKey<X>>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError>
where
    X: Transform<Key: DeserializeOwned, State = OpenWindows<W, A>>,
    W: Window + DeserializeOwned + 'static,
    A: Clone + DeserializeOwned + 'static,
    OpenWindows<W, A>: DeserializeOwned,
{
    decoder.take_all(|(key, window, accumulator): StoredPlain<X::Key, W, A>| {
        shards.add_to_key(&key, |state| {
            let timer = state.get_or_insert_default().add_plain(window, accumulator);
            timer.ok_or_else(|| same_key(&key))
        })
    })
}
