//! Window steps in checkpoints. Either backend reads what either wrote, so a step may change from one
//! to the other between runs. [`layout`](crate::executor::codec::layout) lists the values.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::by_key::{Generated, Unused, WindowsByKey};
use super::by_window::ByWindow;
use super::goes_by_key;
use super::step::{Step, Windows};
use super::waiting::{Waiter, Waiting};
use crate::executor::codec::layout::{
    Header, StoredEntry, StoredKeyWatermark, StoredPlain, StoredRow, StoredWaiter, take_tables,
};
use crate::executor::codec::{Decoder, Encoder, StepKind};
use crate::executor::shard::{Backend, Owner, Saving, Shard, Shards};
use crate::executor::{BoxError, Job, Pane, Stream};
use crate::source::Generator;
use crate::window::{Aggregate, Assigner, Meaning, OneWindow, OpenWindows, Windowing};
use crate::{Key, Timer, Timestamp};

/// Window steps that are saved in checkpoints. Without [checkpoints](Job::with_checkpoints) each is the
/// same as the plain step.
impl Job {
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
        let (windowing, sections) = self.resume_windows(name, input, windowing);
        let step = Windows::new(key, windowing);
        if goes_by_key!(S, step) {
            let saving = saving::<_, WindowsByKey<_, Unused>>(sections);
            self.windows_by_key(name, input, step, Unused, Some(saving))
        } else {
            self.windows_by_window(name, input, step, Some(saving::<_, ByWindow<_>>(sections)))
        }
    }

    /// As [`window_with_key_watermarks`](Self::window_with_key_watermarks). A checkpoint has all that
    /// [`saved_window`](Self::saved_window) saves, and each key's watermark and generator.
    ///
    /// If the generator or its settings have changed, each key gets a new one and keeps its watermark.
    /// The step can go on from a `saved_window` of the same name. The other way round is refused while
    /// any key is ahead of the step, since its windows would open again.
    #[allow(clippy::type_complexity)]
    pub fn saved_window_with_key_watermarks<T, K, S, G, P>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        generator: P,
        windowing: Windowing<S, G>,
    ) -> (Stream<Pane<K, S::Window, G::Accumulator>>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        K: Key + Serialize + DeserializeOwned,
        S: Assigner<Window: Serialize + DeserializeOwned + Send + Sync> + Send + Sync + 'static,
        G: Aggregate<T> + Send + Sync + 'static,
        G::Accumulator: Serialize + DeserializeOwned + Send + Sync,
        P: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let (windowing, sections) = self.resume_windows(name, input, windowing);
        let watermark = self.key_watermark(name, generator);
        let saving = saving::<_, WindowsByKey<_, Generated<P>>>(sections);
        self.windows_by_key(name, input, Windows::new(key, windowing), watermark, Some(saving))
    }

    /// Claims the step's sections, and has `windowing` go on from what they say of the saved windows.
    fn resume_windows<T, S: Assigner, G: Aggregate<T>>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        windowing: Windowing<S, G>,
    ) -> (Windowing<S, G>, Vec<Vec<u8>>) {
        let sections = self.claim(name);
        let mut windowing = self.fit_to_input(name, input, windowing);
        let resumed = sections.iter().try_for_each(|section| -> Result<(), BoxError> {
            let mut decoder = Decoder::new(section, StepKind::Window)?;
            if let Some(saved) = decoder.take_added()? {
                windowing.resume(&saved, Header::read(&mut decoder)?.reach)?;
            }
            Ok(())
        });
        if let Err(error) = resumed {
            self.mistake.get_or_insert(format!("`{name}`: {error}"));
        }
        (windowing, sections)
    }
}

pub(in crate::executor) trait SavedStep:
    Step<
        Key: Serialize + DeserializeOwned,
        Window: Serialize + DeserializeOwned,
        Accumulator: Serialize + DeserializeOwned,
    >
{
}

impl<X> SavedStep for X where
    X: Step<
            Key: Serialize + DeserializeOwned,
            Window: Serialize + DeserializeOwned,
            Accumulator: Serialize + DeserializeOwned,
        >
{
}

/// Something of one key's that has been read.
pub(super) enum Loaded<X: Step> {
    Key {
        open: OpenWindows<X::Window, X::Accumulator>,
        rank: u64,
    },
    Window {
        window: OneWindow<X::Window, X::Accumulator>,
        rank: u64,
    },
    Waiter(Waiter<X::Key, X::Accumulator>),
    KeyWatermark {
        watermark: Timestamp,
        settings: u64,
        learnt: Vec<u8>,
        /// It is ahead of the step's.
        is_ahead: bool,
    },
}

impl<X: Step> Loaded<X> {
    pub(super) const NEEDS_KEY_WATERMARKS: &str = "it had a watermark for each key and now has none, \
        so windows that have fired would open again; give it a generator for its keys, or give it a \
        new name and give the old name to `Checkpoints::discard`";
}

pub(super) trait SavedBackend<X: SavedStep>: Backend<Key = X::Key> {
    fn step(&self) -> &X;
    fn waiting(&self) -> &Waiting<X::Key, X::Accumulator>;
    fn encode_keys(&self, encoder: &mut Encoder) -> Result<(), BoxError>;
    fn encode_tables(&self, encoder: &mut Encoder) -> Result<(), BoxError>;
    fn encode_key_watermarks(&self, encoder: &mut Encoder) -> Result<(), BoxError>;
    fn load(&mut self, key: X::Key, hash: u32, loaded: Loaded<X>) -> Result<(), BoxError>;

    fn finish_loading(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

fn saving<X: SavedStep, B: SavedBackend<X>>(sections: Vec<Vec<u8>>) -> Saving<B> {
    Saving {
        save: |shard| {
            let mut encoder = Encoder::new(StepKind::Window);
            save(shard, &mut encoder)?;
            Ok(encoder.finish())
        },
        load: Box::new(|shards| {
            for section in sections {
                Decoder::read(&section, StepKind::Window, |decoder| load(shards, decoder))?;
            }
            shards.backends().try_for_each(B::finish_loading)
        }),
    }
}

fn save<X: SavedStep, B: SavedBackend<X>>(
    shard: &Shard<B>,
    encoder: &mut Encoder,
) -> Result<(), BoxError> {
    let (backend, step) = (&shard.backend, shard.backend.step());
    encoder.put::<Meaning>(&step.windowing().meaning())?;
    shard.header().write(encoder)?;
    backend.encode_keys(encoder)?;
    encoder.put_all::<StoredPlain<X::Key, X::Window, X::Accumulator>>(0, [(); 0])?;
    backend.encode_tables(encoder)?;
    // One has no window only if the assigner has changed since it came.
    let waiters = || {
        backend.waiting().iter().filter_map(|Waiter { key, at, carried, accumulator, .. }| {
            Some((key, at, carried, step.assigner().assign(*at).next()?, accumulator))
        })
    };
    let (count, waiters) = (waiters().count(), waiters());
    encoder.put_all::<StoredWaiter<X::Key, X::Window, X::Accumulator>>(count, waiters)?;
    backend.encode_key_watermarks(encoder)
}

fn load<X: SavedStep, B: SavedBackend<X>>(
    shards: &mut Shards<B>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError> {
    decoder.take_added::<Meaning>()?;
    let header = Header::read(decoder)?;
    shards.resume(&header)?;
    let mut give = |key: X::Key, mut loaded: Loaded<X>| {
        let Owner { shard, hash } = shards.owner(&key);
        match &mut loaded {
            Loaded::Key { rank, .. } | Loaded::Window { rank, .. } => shards.rank_after(*rank),
            Loaded::Waiter(waiter) => waiter.hash = hash,
            Loaded::KeyWatermark { .. } => {}
        }
        shards.backend(shard).load(key, hash, loaded)
    };

    type Open<X> = OpenWindows<<X as Step>::Window, <X as Step>::Accumulator>;
    decoder.take_all(|(key, state, timers, _, rank, _): StoredEntry<X::Key, Open<X>>| {
        let Some(mut open) = state.into_iter().next() else { return Ok(()) };
        for (domain, at, output, _, _) in timers {
            open.adopt(Timer::new(domain, at).with_output(output.unwrap_or(Timestamp::MAX)));
        }
        give(key, Loaded::Key { open, rank })
    })?;
    decoder.take_all(|(key, window, accumulator): StoredPlain<X::Key, X::Window, _>| {
        let window =
            OneWindow { window, has_ended: false, accumulator: Some(accumulator), state: None };
        give(key, Loaded::Window { window, rank: 0 })
    })?;

    let Some(tables) = take_tables(decoder) else { return Ok(()) };
    for _ in 0..tables {
        let (window, has_ended): (X::Window, bool) = decoder.take()?;
        decoder.take_all(|(key, rank, accumulator, state): StoredRow<X::Key, X::Window, _>| {
            let accumulator = accumulator.into_iter().next();
            let window = OneWindow { window: window.clone(), has_ended, accumulator, state };
            give(key, Loaded::Window { window, rank })
        })?;
    }
    decoder.take_all(
        |(key, at, carried, _, accumulator): StoredWaiter<X::Key, X::Window, _>| {
            give(key.clone(), Loaded::Waiter(Waiter { key, hash: 0, at, carried, accumulator }))
        },
    )?;
    decoder.take_all(|(key, watermark, settings, learnt): StoredKeyWatermark<X::Key>| {
        let is_ahead = watermark > header.reach;
        give(key, Loaded::KeyWatermark { watermark, settings, learnt, is_ahead })
    })
}
