//! Converting a step's saved state to new types. An upgrade reads each section with the old types and
//! writes it again with the new, before the step sees it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::Sections;
use super::storage::joined;
use crate::executor::codec::layout::{
    Buffer, Header, StoredDeferred, StoredEntry, StoredKept, StoredKeyWatermark, StoredOrigins,
    StoredPlain, StoredRow, StoredSide, StoredSink, StoredSource, StoredUnsorted, StoredVersion,
    StoredWaiter, StoredWaiting, take_tables,
};
use crate::executor::codec::{Decoder, Encoder, StepKind};
use crate::executor::{BoxError, Event};
use crate::window::{Meaning, OpenWindows, Window};

/// Converts the saved state of one step, when its types or its meaning have changed in a way that a
/// restore refuses. Give it to [`Checkpoints::upgrade`](super::Checkpoints::upgrade).
///
/// Each constructor takes a function for each of the step's saved types, from the old to the new. For
/// one that stays the same, pass such as `|key: u32| key`.
///
/// ```
/// use waterline::executor::recovery::{Checkpoints, Upgrade};
/// use waterline::window::IntervalWindow;
///
/// # let directory = tempfile::tempdir()?;
/// // `takings` added up whole euros by the shop's number. It now adds up cents by its name.
/// let upgrade = Upgrade::window(
///     |shop: u32| format!("shop {shop}"),
///     |_: &IntervalWindow, euros: u64| 100 * euros,
/// );
/// let checkpoints = Checkpoints::open(directory.path())?.upgrade("takings", 1, upgrade);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Upgrade {
    kind: StepKind,
    /// Converts a section's values, but for a window's `Meaning`.
    convert: Box<Convert>,
    keeps_open_windows: bool,
}

type Convert = dyn Fn(&mut Decoder<'_>, &mut Encoder) -> Result<(), BoxError> + Send;

impl Upgrade {
    fn new(
        kind: StepKind,
        convert: impl Fn(&mut Decoder<'_>, &mut Encoder) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        Self { kind, convert: Box::new(convert), keeps_open_windows: false }
    }

    /// For a saved source: converts each partition's generator and position. The partitions keep their
    /// watermarks.
    pub fn source<G, P, NewG, NewP>(
        generator: impl Fn(G) -> NewG + Send + 'static,
        position: impl Fn(P) -> NewP + Send + 'static,
    ) -> Self
    where
        G: DeserializeOwned,
        P: DeserializeOwned,
        NewG: Serialize + DeserializeOwned,
        NewP: Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Source, move |old, new| {
            let (partitions, positions, counts, last_watermark): StoredSource<G, P> = old.take()?;
            let partitions = partitions.map_generators(|_, old| generator(old));
            let positions = positions
                .into_iter()
                .map(|(name, at)| (name, at.into_iter().map(&position).collect()));
            let source: StoredSource<NewG, NewP> =
                (partitions, positions.collect(), counts, last_watermark);
            new.put::<StoredSource<NewG, NewP>>(&source)?;

            let origins: StoredOrigins<G> = old.take_added()?.unwrap_or_default();
            let origins = origins.into_iter().map(|(name, old)| (name, generator(old)));
            new.put::<StoredOrigins<NewG>>(&Vec::from_iter(origins))
        })
    }

    /// For a saved transform: converts each key, its state, and the inputs that it has deferred.
    pub fn transform<K, S, I, NewK, NewS, NewI>(
        key: impl Fn(K) -> NewK + Send + 'static,
        state: impl Fn(S) -> NewS + Send + 'static,
        input: impl Fn(I) -> NewI + Send + 'static,
    ) -> Self
    where
        K: DeserializeOwned,
        S: DeserializeOwned,
        I: DeserializeOwned,
        NewK: Serialize + DeserializeOwned,
        NewS: Serialize + DeserializeOwned,
        NewI: Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Transform, move |old, new| {
            convert_keys(old, new, &key, &state)?;
            convert_all(old, new, |(own, held_at, event): StoredDeferred<K, I>| {
                let (at, watermark) = (event.at(), event.watermark());
                (key(own), held_at, Event::new(input(event.into_value()), at, watermark))
            })
        })
    }

    /// For a saved window: converts each key and accumulator. The step may then have another aggregate.
    pub fn window<K, W, A, NewK, NewA>(
        key: impl Fn(K) -> NewK + Send + 'static,
        accumulator: impl Fn(&W, A) -> NewA + Send + 'static,
    ) -> Self
    where
        K: DeserializeOwned,
        W: Window + Serialize + DeserializeOwned,
        A: Clone + DeserializeOwned,
        NewK: Serialize + DeserializeOwned,
        NewA: Clone + Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Window, move |old, new| {
            convert_keys(old, new, &key, |open: OpenWindows<W, A>| open.convert(&accumulator))?;
            convert_all(old, new, |(own, window, value): StoredPlain<K, W, A>| {
                let value = accumulator(&window, value);
                (key(own), window, value)
            })?;
            let Some(tables) = take_tables(old) else { return Ok(()) };
            new.put::<usize>(&tables)?;
            for _ in 0..tables {
                let (window, has_ended): (W, bool) = old.take()?;
                new.put::<(W, bool)>(&(&window, has_ended))?;
                convert_all(old, new, |row: StoredRow<K, W, A>| -> StoredRow<NewK, W, NewA> {
                    let (own, rank, value, state) = row;
                    let value =
                        value.into_iter().map(|value| accumulator(&window, value)).collect();
                    (key(own), rank, value, state.map(|state| state.convert(&window, &accumulator)))
                })?;
            }
            convert_all(old, new, |(own, at, carried, window, value): StoredWaiter<K, W, A>| {
                let value = accumulator(&window, value);
                (key(own), at, carried, window, value)
            })?;
            convert_all(old, new, |(own, watermark, settings, learnt): StoredKeyWatermark<K>| {
                (key(own), watermark, settings, learnt)
            })
        })
    }

    /// Lets a [window](Self::window) also have another assigner or accumulation.
    ///
    /// The windows that are open keep their bounds and their events, and new events go by the new
    /// assigner. So for a time there are results of both shapes, each with part of the events. Sessions
    /// merge with any open window that they overlap.
    pub fn keeping_open_windows(self) -> Self {
        Self { keeps_open_windows: true, ..self }
    }

    /// For any saved join or side input: converts each key, and the events that are kept of each side.
    /// A table is the right side, and the keys are its own.
    pub fn join<K, L, R, NewK, NewL, NewR>(
        key: impl Fn(K) -> NewK + Send + 'static,
        left: impl Fn(L) -> NewL + Send + 'static,
        right: impl Fn(R) -> NewR + Send + 'static,
    ) -> Self
    where
        K: DeserializeOwned,
        L: DeserializeOwned,
        R: DeserializeOwned,
        NewK: Serialize + DeserializeOwned,
        NewL: Serialize + DeserializeOwned,
        NewR: Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Join, move |old, new| match new.kind() {
            StepKind::OuterJoin => {
                Header::read(old)?.write(new)?;
                convert_all(old, new, |(own, lefts, rights): StoredKept<K, L, R>| {
                    (key(own), convert_side(lefts, &left), convert_side(rights, &right))
                })
            }
            StepKind::Lookup => {
                Header::read(old)?.write(new)?;
                convert_all(old, new, |(at, event): StoredWaiting<L>| (at, left(event)))?;
                convert_all(
                    old,
                    new,
                    |(own, at, version): StoredVersion<K, R>| -> StoredVersion<_, _> {
                        (key(own), at, version.into_iter().map(&right).collect())
                    },
                )
            }
            _ => convert_keys(old, new, &key, |(lefts, rights)| {
                (convert_buffer(lefts, &left), convert_buffer(rights, &right))
            }),
        })
    }

    /// For a saved sort: converts the events that wait.
    ///
    /// ```
    /// use waterline::executor::recovery::Upgrade;
    ///
    /// let to_cents = Upgrade::sort(|euros: u32| 100 * u64::from(euros));
    /// ```
    pub fn sort<T, NewT>(event: impl Fn(T) -> NewT + Send + 'static) -> Self
    where
        T: DeserializeOwned,
        NewT: Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Sort, move |old, new| {
            Header::read(old)?.write(new)?;
            convert_all(old, new, |(at, input, value): StoredUnsorted<T>| (at, input, event(value)))
        })
    }

    /// For a two-phase sink: converts what it has prepared.
    pub fn sink<P, NewP>(prepared: impl Fn(P) -> NewP + Send + 'static) -> Self
    where
        P: DeserializeOwned,
        NewP: Serialize + DeserializeOwned,
    {
        Self::new(StepKind::Sink, move |old, new| {
            let (watermark, finished, unpublished): StoredSink<P> = old.take()?;
            let unpublished: Vec<_> = unpublished.into_iter().map(&prepared).collect();
            new.put::<StoredSink<NewP>>(&(watermark, finished, unpublished))
        })
    }

    fn apply(&self, section: &[u8]) -> Result<Vec<u8>, BoxError> {
        let kind = match self.kind {
            StepKind::Join if StepKind::OuterJoin.is_of(section) => StepKind::OuterJoin,
            StepKind::Join if StepKind::Lookup.is_of(section) => StepKind::Lookup,
            kind => kind,
        };
        let mut new = Encoder::new(kind);
        Decoder::read(section, kind, |old| {
            if matches!(self.kind, StepKind::Window) {
                let mut meaning: Meaning = old.take_added()?.unwrap_or_default();
                meaning.allow_other_aggregate();
                if self.keeps_open_windows {
                    meaning.allow_other_windows();
                }
                new.put::<Meaning>(&meaning)?;
            }
            (self.convert)(old, &mut new)
        })?;
        Ok(joined(new.finish().0()?))
    }
}

impl fmt::Debug for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upgrade").field("kind", &self.kind).finish_non_exhaustive()
    }
}

fn convert_all<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(
    old: &mut Decoder<'_>,
    new: &mut Encoder,
    convert: impl Fn(Old) -> New,
) -> Result<(), BoxError> {
    let mut all = Vec::new();
    old.take_all(|value| {
        all.push(convert(value));
        Ok(())
    })?;
    new.put_all::<New>(all.len(), all)
}

/// Converts the header and the entries, which every keyed step has.
fn convert_keys<K, S, NewK, NewS>(
    old: &mut Decoder<'_>,
    new: &mut Encoder,
    key: impl Fn(K) -> NewK,
    state: impl Fn(S) -> NewS,
) -> Result<(), BoxError>
where
    K: DeserializeOwned,
    S: DeserializeOwned,
    NewK: Serialize + DeserializeOwned,
    NewS: Serialize + DeserializeOwned,
{
    Header::read(old)?.write(new)?;
    convert_all(old, new, |entry: StoredEntry<K, S>| -> StoredEntry<NewK, NewS> {
        let (own, saved, timers, restraint, rank, rare) = entry;
        (key(own), saved.into_iter().map(&state).collect(), timers, restraint, rank, rare)
    })
}

fn convert_side<Old, New>(side: StoredSide<Old>, convert: impl Fn(Old) -> New) -> StoredSide<New> {
    side.into_iter().map(|(at, rank, value)| (at, rank, convert(value))).collect()
}

fn convert_buffer<Old, New>(buffer: Buffer<Old>, convert: impl Fn(Old) -> New) -> Buffer<New> {
    buffer
        .into_iter()
        .map(|(at, events)| (at, events.into_iter().map(&convert).collect()))
        .collect()
}

/// By step, and then by the version that each leads to.
#[derive(Default)]
pub(super) struct Upgrades(BTreeMap<String, BTreeMap<u32, Upgrade>>);

impl Upgrades {
    pub(super) fn add(&mut self, step: &str, version: u32, upgrade: Upgrade) {
        self.0.entry(step.into()).or_default().insert(version, upgrade);
    }

    pub(super) fn versions(&self) -> BTreeMap<String, u32> {
        self.0.keys().map(|step| (step.clone(), self.version(step))).collect()
    }

    fn version(&self, step: &str) -> u32 {
        self.0.get(step).and_then(BTreeMap::last_key_value).map_or(0, |(version, _)| *version)
    }

    /// Brings `sections` up from the versions that they were `saved` at. Returns, by step, why that
    /// could not be done.
    pub(super) fn apply(
        &self,
        sections: &mut Sections,
        saved: &BTreeMap<String, u32>,
    ) -> BTreeMap<String, BoxError> {
        let mut failures = BTreeMap::new();
        for (step, sections) in sections {
            if let Err(error) = self.apply_to(step, sections, saved.get(step).map_or(0, |it| *it)) {
                failures.insert(step.clone(), error);
            }
        }
        failures
    }

    fn apply_to(&self, step: &str, sections: &mut [Vec<u8>], saved: u32) -> Result<(), BoxError> {
        if self.0.get(step).is_some_and(|upgrades| upgrades.contains_key(&0)) {
            return Err("it has an upgrade to version 0, where it starts; count from 1".into());
        }
        let wanted = self.version(step);
        if saved > wanted {
            return Err(format!(
                "the checkpoint has version {saved} of it and the job has version {wanted}; run the \
                 newer program, or put back the call of `Checkpoints::upgrade`"
            )
            .into());
        }
        for from in saved..wanted {
            let to = from + 1;
            let upgrade = self.0[step].get(&to).ok_or_else(|| {
                format!("the checkpoint has version {saved} of it, and there is no upgrade to version {to}")
            })?;
            for section in &mut *sections {
                *section = upgrade
                    .apply(section)
                    .map_err(|error| format!("in the upgrade to version {to}, {error}"))?;
            }
        }
        Ok(())
    }
}
