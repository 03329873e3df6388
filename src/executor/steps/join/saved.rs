//! Joins that are saved in checkpoints.

use std::num::NonZero;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interval::{Entry, Inner, IntervalJoin, Join, Joined, Kept, Outer, Rules};
use super::lookup::{AsOf, Look, Lookup, SideInput};
use super::series::Series;
use super::{Table, TableView, Value};
use crate::executor::checkpointing::Encoded;
use crate::executor::codec::layout::{
    Buffer, Header, StoredEntry, StoredKept, StoredTimer, StoredVersion, StoredWaiting,
};
use crate::executor::codec::{Decoder, Encoder, StepKind, same_key};
use crate::executor::shard::{Saving, Shard, Shards};
use crate::executor::{BoxError, Job, Stream};
use crate::{Key, Timestamp};

trait Stored: Value + Serialize + DeserializeOwned {}

impl<T: Value + Serialize + DeserializeOwned> Stored for T {}

/// Joins that are saved in checkpoints. Without [checkpoints](Job::with_checkpoints) each is the same as
/// the plain step.
impl Job {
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
        let rules = Rules::new(left.1, right.1, before, after, Inner(join));
        let saving = Saving::of_sections(StepKind::Join, self.claim(name), save_inner, load_inner);
        self.interval_step(name, left.0, right.0, rules, Some(listing_expiries(saving)))
    }

    /// As [`outer_interval_join`](Self::outer_interval_join). A checkpoint has the events that can still
    /// match, whether each has, and its counter.
    pub fn saved_outer_interval_join<K, L, R, I>(
        &mut self,
        name: &str,
        left: (&Stream<L>, impl Fn(&L) -> K + Send + Sync + 'static),
        right: (&Stream<R>, impl Fn(&R) -> K + Send + Sync + 'static),
        before: Duration,
        after: Duration,
        join: impl Fn(Joined<&L, &R>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<L>, Stream<R>)
    where
        K: Key + Serialize + DeserializeOwned,
        L: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        R: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        let rules = Rules::new(left.1, right.1, before, after, Outer(join));
        let saving =
            Saving::of_sections(StepKind::OuterJoin, self.claim(name), save_outer, load_outer);
        self.interval_step(name, left.0, right.0, rules, Some(listing_expiries(saving)))
    }

    /// As [`as_of_join`](Self::as_of_join). A checkpoint has the table, the events that wait for it, and
    /// its counter.
    pub fn saved_as_of_join<K, T, V, I>(
        &mut self,
        name: &str,
        events: (&Stream<T>, impl Fn(&T) -> K + Send + Sync + 'static),
        table: Table<K, V>,
        join: impl Fn(&T, Option<&V>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<T>, Stream<V>)
    where
        K: Key + Serialize + DeserializeOwned,
        T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        V: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        let saving =
            Saving::of_sections(StepKind::Lookup, self.claim(name), save_lookup, load_lookup);
        self.lookup_step(name, events, table, AsOf(join), Some(saving))
    }

    /// As [`side_input`](Self::side_input). A checkpoint has one copy of the table, the events that wait
    /// for it, and its counter.
    pub fn saved_side_input<K, T, Q, V, I>(
        &mut self,
        name: &str,
        events: (&Stream<T>, impl Fn(&T) -> K + Send + Sync + 'static),
        table: Table<Q, V>,
        function: impl Fn(&T, TableView<'_, Q, V>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<T>, Stream<V>)
    where
        K: Key,
        T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        Q: Key + Serialize + DeserializeOwned,
        V: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        let saving =
            Saving::of_sections(StepKind::Lookup, self.claim(name), save_lookup, load_lookup);
        self.lookup_step(name, events, table, SideInput(function), Some(saving))
    }
}

/// Has `saving` make each shard's queue once all the sections have been read.
fn listing_expiries<K: Key, L: Value, R: Value, J: Join<L, R>>(
    Saving { save, load }: Saving<IntervalJoin<K, L, R, J>>,
) -> Saving<IntervalJoin<K, L, R, J>> {
    let load = |shards: &mut Shards<IntervalJoin<K, L, R, J>>| {
        load(shards)?;
        shards.backends().for_each(IntervalJoin::list_expiries);
        Ok(())
    };
    Saving { save, load: Box::new(load) }
}

/// A key is stored as a transform's is. Its timer follows from its events, and is left out.
fn save_inner<K: Key + Stored, L: Stored, R: Stored, J: Join<L, R>>(
    shard: &Shard<IntervalJoin<K, L, R, J>>,
) -> Result<Encoded, BoxError> {
    fn by_time<T>(series: &Series<Kept<T>>) -> Buffer<&T> {
        let mut buffer = Buffer::new();
        for (at, kept) in series.iter() {
            buffer.entry(*at).or_default().push(&kept.value);
        }
        buffer
    }
    let mut encoder = Encoder::new(StepKind::Join);
    shard.header().write(&mut encoder)?;
    let entries = shard.backend.entries();
    let stored = entries.values().map(|Entry { key, lefts, rights }| -> StoredEntry<_, _> {
        let state = [(by_time(lefts), by_time(rights))].into();
        (key, state, Vec::<StoredTimer>::new(), Timestamp::MAX, 0, None)
    });
    encoder.put_all::<StoredEntry<K, (Buffer<L>, Buffer<R>)>>(entries.len(), stored)?;
    Ok(encoder.finish())
}

fn load_inner<K: Key + Stored, L: Stored, R: Stored, J: Join<L, R>>(
    shards: &mut Shards<IntervalJoin<K, L, R, J>>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError> {
    fn fill<T>(series: &mut Series<Kept<T>>, buffer: Buffer<T>) {
        for (at, values) in buffer {
            for value in values {
                series.insert(at, Kept { value, unmatched: None });
            }
        }
    }
    shards.resume(&Header::read(decoder)?)?;
    decoder.take_all(|(key, state, ..): StoredEntry<K, (Buffer<L>, Buffer<R>)>| {
        for (lefts, rights) in state {
            let entry = new_entry(shards, &key)?;
            fill(&mut entry.lefts, lefts);
            fill(&mut entry.rights, rights);
        }
        Ok(())
    })
}

fn new_entry<'a, K: Key, L: Value, R: Value, J: Join<L, R>>(
    shards: &'a mut Shards<IntervalJoin<K, L, R, J>>,
    key: &K,
) -> Result<&'a mut Entry<K, L, R>, BoxError> {
    let owner = shards.owner(key);
    let entry = shards.backend(owner.shard).entry(key, owner.hash);
    if entry.lefts.is_empty() && entry.rights.is_empty() { Ok(entry) } else { Err(same_key(key)) }
}

fn save_outer<K: Key + Stored, L: Stored, R: Stored, J: Join<L, R>>(
    shard: &Shard<IntervalJoin<K, L, R, J>>,
) -> Result<Encoded, BoxError> {
    fn list<T>(series: &Series<Kept<T>>) -> Vec<(Timestamp, Option<NonZero<u64>>, &T)> {
        series.iter().map(|(at, kept)| (*at, kept.unmatched, &kept.value)).collect()
    }
    let mut encoder = Encoder::new(StepKind::OuterJoin);
    shard.header().write(&mut encoder)?;
    let entries = shard.backend.entries();
    let stored =
        entries.values().map(|entry| (&entry.key, list(&entry.lefts), list(&entry.rights)));
    encoder.put_all::<StoredKept<K, L, R>>(entries.len(), stored)?;
    Ok(encoder.finish())
}

fn load_outer<K: Key + Stored, L: Stored, R: Stored, J: Join<L, R>>(
    shards: &mut Shards<IntervalJoin<K, L, R, J>>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError> {
    shards.resume(&Header::read(decoder)?)?;
    decoder.take_all(|(key, lefts, rights): StoredKept<K, L, R>| {
        let ranks = lefts.iter().map(|it| it.1).chain(rights.iter().map(|it| it.1));
        shards.rank_after(ranks.flatten().max().map_or(0, NonZero::get));
        let entry = new_entry(shards, &key)?;
        for (at, unmatched, value) in lefts {
            entry.lefts.insert(at, Kept { value, unmatched });
        }
        for (at, unmatched, value) in rights {
            entry.rights.insert(at, Kept { value, unmatched });
        }
        Ok(())
    })
}

fn save_lookup<K: Key, T: Stored, Q: Key + Stored, V: Stored, F: Look<K, T, Q, V>>(
    shard: &Shard<Lookup<K, T, Q, V, F>>,
) -> Result<Encoded, BoxError> {
    let mut encoder = Encoder::new(StepKind::Lookup);
    shard.header().write(&mut encoder)?;
    let waiting = shard.backend.waiting();
    let stored = waiting.iter().map(|(at, (_, event))| (at, event));
    encoder.put_all::<StoredWaiting<T>>(waiting.len(), stored)?;

    let is_a_copy = F::IS_BROADCAST && shard.index() > 0;
    let versions = || shard.backend.versions().iter().take_while(|_| !is_a_copy);
    let stored = versions().map(|(key, at, value)| (key, at, value.as_slice()));
    encoder.put_all::<StoredVersion<Q, V>>(versions().count(), stored)?;
    Ok(encoder.finish())
}

fn load_lookup<K: Key, T: Stored, Q: Key + Stored, V: Stored, F: Look<K, T, Q, V>>(
    shards: &mut Shards<Lookup<K, T, Q, V, F>>,
    decoder: &mut Decoder<'_>,
) -> Result<(), BoxError> {
    shards.resume(&Header::read(decoder)?)?;
    decoder.take_all(|(at, event): StoredWaiting<T>| {
        let key = shards.backend(0).key(&event);
        shards.backend(shards.owner(&key).shard).wait(key, event, at);
        Ok(())
    })?;
    decoder.take_all(|(key, at, value): StoredVersion<Q, V>| {
        let value = value.into_iter().next();
        if F::IS_BROADCAST {
            for backend in shards.backends() {
                backend.add_version(key.clone(), at, value.clone());
            }
        } else {
            shards.backend(shards.owner(&key).shard).add_version(key, at, value);
        }
        Ok(())
    })
}
