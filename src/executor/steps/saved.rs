//! Keyed steps that are saved in checkpoints.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Pane;
use super::join::IntervalJoin;
use super::keyed::Saving;
use super::plain_windows::PlainWindows;
use super::windows::Windows;
use crate::Key;
use crate::executor::codec::layout::{Header, StoredPlain};
use crate::executor::codec::{Decoder, Encoder, StepKind, same_key};
use crate::executor::shard::{Loader, Shard};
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
        let saving = Saving::<X> {
            save: |shard, control| {
                let mut encoder = Encoder::new(StepKind::Transform);
                shard.encode(&mut encoder, control)?;
                shard.encode_deferred(&mut encoder)?;
                Ok(encoder.finish())
            },
            load: Box::new(|router, shards| {
                Loader::new(router, shards).load(
                    StepKind::Transform,
                    sections,
                    |loader, decoder| {
                        loader.keys(decoder, |_, _| ())?;
                        loader.deferred(decoder)
                    },
                )
            }),
        };
        self.keyed(name, input, transform, |_| None, Some(saving))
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
        let saving = Saving::<Windows<T, _, S, G>> {
            save: |shard, control| {
                let mut encoder = Encoder::new(StepKind::Window);
                encoder.put::<Meaning>(&shard.transform().windowing.meaning())?;
                shard.encode(&mut encoder, control)?;
                save_plain_windows(shard, &mut encoder)?;
                Ok(encoder.finish())
            },
            load: Box::new(|router, shards| {
                Loader::new(router, shards).load(StepKind::Window, sections, |loader, decoder| {
                    decoder.take_added::<Meaning>()?;
                    loader.keys(decoder, OpenWindows::adopt)?;
                    load_plain_windows(loader, decoder)
                })
            }),
        };
        self.window_step(name, input, key, windowing, Some(saving))
    }

    /// As [`interval_join`](Self::interval_join). A checkpoint has the events that can still match,
    /// and its counter.
    pub fn saved_interval_join<K, L, R, O>(
        &mut self,
        name: &str,
        left: (&Stream<L>, impl Fn(&L) -> K + Send + Sync + 'static),
        right: (&Stream<R>, impl Fn(&R) -> K + Send + Sync + 'static),
        before: Duration,
        after: Duration,
        join: impl Fn(&L, &R) -> O + Send + Sync + 'static,
    ) -> (Stream<O>, Stream<L>, Stream<R>)
    where
        K: Key + Serialize + DeserializeOwned,
        L: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        R: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        O: Send + Sync + 'static,
    {
        let sections = self.claim(name);
        let saving = Saving::<IntervalJoin<K, L, R, _>> {
            save: |shard, control| {
                let mut encoder = Encoder::new(StepKind::Join);
                shard.encode(&mut encoder, control)?;
                Ok(encoder.finish())
            },
            load: Box::new(|router, shards| {
                Loader::new(router, shards).load(StepKind::Join, sections, |loader, decoder| {
                    loader.keys(decoder, |_, _| ())
                })
            }),
        };
        self.join_step(name, left, right, (before, after, join), Some(saving))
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

/// A shard has either these, or keys with their windows.
fn save_plain_windows<X, W, A>(shard: &Shard<X>, encoder: &mut Encoder) -> Result<(), BoxError>
where
    X: Transform<Key: Serialize + DeserializeOwned, State = OpenWindows<W, A>>,
    W: Window + Serialize + DeserializeOwned + 'static,
    A: Clone + Serialize + DeserializeOwned + 'static,
{
    let none = PlainWindows::new();
    let (len, all) = shard.store::<PlainWindows<X::Key, W, A>>().unwrap_or(&none).contents();
    encoder.put_all::<StoredPlain<X::Key, W, A>>(len, all)
}

/// The step may keep its windows by key now, as when an ordered step has been put after it.
fn load_plain_windows<X, W, A>(
    loader: &mut Loader<'_, X>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError>
where
    X: Transform<Key: DeserializeOwned, State = OpenWindows<W, A>>,
    W: Window + DeserializeOwned + 'static,
    A: Clone + DeserializeOwned + 'static,
{
    let mut tables = foldhash::HashMap::<_, Vec<_>>::default();
    decoder.take_all(|(key, window, accumulator): StoredPlain<X::Key, W, A>| {
        let (shard, hash) = loader.place(&key);
        tables.entry((shard, window)).or_default().push((key, accumulator, hash));
        Ok(())
    })?;
    for ((shard, window), keys) in tables {
        if let Some(store) = loader.store::<PlainWindows<X::Key, W, A>>(shard) {
            store.restore(window, keys.into_iter()).map_err(|key| same_key(&key))?;
            continue;
        }
        for (key, accumulator, _) in keys {
            loader.add_to_key(&key, |state| {
                let timer = state.get_or_insert_default().add_plain(window.clone(), accumulator);
                timer.ok_or_else(|| same_key(&key))
            })?;
        }
    }
    Ok(())
}
