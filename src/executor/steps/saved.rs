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
use crate::executor::checkpointing::Encoded;
use crate::executor::codec::{Decoder, StepKind};
use crate::executor::control::Control;
use crate::executor::shard::{Loader, Shard};
use crate::executor::{BoxError, Job, Stream, Transform};
use crate::window::{Aggregate, Assigner, OpenWindows, Window, Windowing};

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
        let sections = (StepKind::Transform, self.claim(name));
        let saving = Saving::<X> {
            save: |shard, control| {
                let mut encoder = shard.encode(StepKind::Transform, control)?;
                shard.encode_deferred(&mut encoder)?;
                encoder.finish()
            },
            load: Box::new(|router, shards| {
                Loader::load((router, shards), sections, |_, _| (), Loader::deferred)
            }),
        };
        self.keyed(name, input, transform, |_| None, Some(saving))
    }

    /// As [`window`](Self::window). A checkpoint has its open windows, their triggers and panes, and
    /// its counters. The [module](crate::executor::recovery) has an example.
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
        let sections = (StepKind::Window, self.claim(name));
        let saving = Saving::<Windows<T, _, S, G>> {
            save: save_windows,
            load: Box::new(|router, shards| {
                Loader::load((router, shards), sections, OpenWindows::adopt, load_plain_windows)
            }),
        };
        self.window_step(name, input, (key, windowing), Some(saving))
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
        let sections = (StepKind::Join, self.claim(name));
        let saving = Saving::<IntervalJoin<K, L, R, _>> {
            save: |shard, control| shard.encode(StepKind::Join, control)?.finish(),
            load: Box::new(|router, shards| {
                Loader::load((router, shards), sections, |_, _| (), |_, _| Ok(()))
            }),
        };
        self.join_step(name, left, right, (before, after, join), Some(saving))
    }
}

/// The keys with their windows, and then the plain windows. A shard has one kind or the other.
fn save_windows<X, W, A>(shard: &Shard<X>, control: &Control) -> Result<Encoded, BoxError>
where
    X: Transform<Key: Serialize + DeserializeOwned, State = OpenWindows<W, A>>,
    W: Window + Serialize + DeserializeOwned + 'static,
    A: Clone + Serialize + DeserializeOwned + 'static,
{
    let mut encoder = shard.encode(StepKind::Window, control)?;
    let none = PlainWindows::new();
    let (len, all) = shard.store::<PlainWindows<X::Key, W, A>>().unwrap_or(&none).contents();
    encoder.put_all::<(X::Key, W, A)>(len, all)?;
    encoder.finish()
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
    decoder.take_all(|(key, window, accumulator): (X::Key, W, A)| {
        let (shard, hash) = loader.place(&key);
        tables.entry((shard, window)).or_default().push((key, accumulator, hash));
        Ok(())
    })?;
    for ((shard, window), keys) in tables {
        match loader.store::<PlainWindows<X::Key, W, A>>(shard) {
            Some(store) => store.restore(window, keys.into_iter()),
            None => keys.into_iter().for_each(|(key, accumulator, _)| {
                loader.add_to_key(&key, |state| {
                    state.get_or_insert_default().add_plain(window.clone(), accumulator)
                });
            }),
        }
    }
    Ok(())
}
