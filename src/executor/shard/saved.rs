//! A shard's keys in a checkpoint. Nothing there depends on a hash or on the number of shards: a
//! restore hashes each key anew.

use std::any::Any;
use std::hash::BuildHasher;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use super::keys::{Deferred, Entry};
use super::router::place;
use super::{Router, Shard, Transform};
use crate::executor::BoxError;
use crate::executor::codec::layout::{Header, StoredDeferred, StoredEntry};
use crate::executor::codec::{Decoder, Encoder, StepKind, same_key};
use crate::executor::control::Control;
use crate::executor::flow::{Kept, Order};
use crate::time::TimerSet;
use crate::{TimeDomain, Timer, Timestamp};

struct Timers<'a>(&'a TimerSet<()>);

impl Serialize for Timers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeSeq;
        let mut timers = serializer.serialize_seq(Some(self.0.len()))?;
        for (it, ()) in self.0.iter() {
            timers.serialize_element(&(
                it.domain(),
                it.at(),
                it.output(),
                it.namespace(),
                it.id(),
            ))?;
        }
        timers.end()
    }
}

impl<X> Shard<X>
where
    X: Transform<Key: Serialize + DeserializeOwned, State: Serialize + DeserializeOwned>,
{
    /// Encodes all but the deferred events and the store, which the caller may add.
    pub(crate) fn encode(&self, encoder: &mut Encoder, control: &Control) -> Result<(), BoxError> {
        let counters = control.counters.get(&(self.settings.id, self.index));
        let (cursor, entries) = (self.cursor, &self.keys.entries);
        let header = Header {
            input: cursor.input,
            reach: cursor.input.max(cursor.restored),
            latest_event: cursor.loops.latest_event,
            late: self.late,
            counters: counters.map(|counters| counters.clone()).unwrap_or_default(),
            may_have_deferred: cursor.may_have_deferred,
        };
        header.write(encoder)?;
        let stored = entries.values().map(|Entry { key, state, timers, restraint, rank, rare }| {
            let rare = rare.as_ref().map(|rare| [rare.hold, rare.input]);
            (key, state.as_slice(), Timers(timers), restraint, rank, rare)
        });
        encoder.put_all::<StoredEntry<X::Key, X::State>>(entries.len(), stored)
    }

    pub(crate) fn encode_deferred(&self, encoder: &mut Encoder) -> Result<(), BoxError>
    where
        X::Input: Serialize + DeserializeOwned,
    {
        let entries = self.keys.entries.values();
        let all = entries.flat_map(|entry| entry.deferred().iter().map(|it| (&entry.key, it)));
        let pinned: Vec<_> = all.map(|(key, it)| (key, it, it.event.pin())).collect();
        let stored = pinned.iter().map(|(key, it, pin)| (key, it.watermark, it.event.event(pin)));
        encoder.put_all::<StoredDeferred<X::Key, X::Input>>(pinned.len(), stored)
    }

    pub(crate) fn transform(&self) -> &X {
        &self.transform
    }

    pub(crate) fn store<S: 'static>(&self) -> Option<&S> {
        (self.store.as_deref()? as &dyn Any).downcast_ref()
    }
}

/// Deals a checkpoint's keys out to the shards of a step that has not started.
pub(crate) struct Loader<'a, X: Transform> {
    router: &'a mut Router<X>,
    shards: &'a mut [Shard<X>],
    /// No section has been read yet.
    is_first: bool,
}

impl<'a, X> Loader<'a, X>
where
    X: Transform<Key: DeserializeOwned, State: DeserializeOwned>,
{
    pub(crate) fn new(router: &'a mut Router<X>, shards: &'a mut [Shard<X>]) -> Self {
        Self { router, shards, is_first: true }
    }

    /// Has `read` read each of `sections`, and readies the shards.
    pub(crate) fn load(
        mut self,
        kind: StepKind,
        sections: Vec<Vec<u8>>,
        read: impl Fn(&mut Self, &mut Decoder<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        for section in sections {
            Decoder::read(&section, kind, |decoder| read(&mut self, decoder))?;
            self.is_first = false;
        }
        self.shards.iter_mut().for_each(Shard::list_restored);
        Ok(())
    }

    /// Reads what [`Shard::encode`] wrote. `adopt` shows a state its timers.
    pub(crate) fn keys(
        &mut self,
        decoder: &mut Decoder<'_>,
        adopt: impl Fn(&mut X::State, Timer),
    ) -> Result<(), BoxError> {
        self.header(Header::read(decoder)?)?;
        decoder.take_all(|entry| self.entry(entry, &adopt))
    }

    fn header(&mut self, header: Header) -> Result<(), BoxError> {
        let Header { input, reach, latest_event, late, counters, may_have_deferred } = header;
        // On a stream that is not ordered, shards get through their timers at their own pace. All go
        // on from the slowest, and catch up with the fastest as they would with the engine.
        for Shard { cursor, settings, .. } in &mut *self.shards {
            settings.check_restored(reach)?;
            cursor.restored = cursor.restored.max(reach);
            cursor.input = match settings.order {
                Order::Arrival if self.is_first => input,
                Order::Arrival => cursor.input.min(input),
                Order::Source | Order::Position => cursor.restored,
            };
            cursor.loops.see_event(latest_event);
            cursor.may_have_deferred |= may_have_deferred;
        }
        let first = &mut self.shards[0];
        first.effects.totals.late += late;
        crate::executor::control::add(&mut first.restored_counters, counters);
        Ok(())
    }

    fn entry(
        &mut self,
        (key, state, timers, restraint, rank, rare): StoredEntry<X::Key, X::State>,
        adopt: impl Fn(&mut X::State, Timer),
    ) -> Result<(), BoxError> {
        let mut state = state.into_iter().next();
        // Events from now on must rank after the saved ones.
        self.router.inlet.events = self.router.inlet.events.max(rank);
        let (shard, slot) = self.slot(&key);
        let entry = &mut shard.keys.entries[slot];
        if !entry.is_empty() {
            return Err(same_key(&key));
        }
        for (domain, at, output, namespace, id) in timers {
            let timer = Timer::new(domain, at).with_namespace(namespace).with_id(id);
            let timer = timer.with_output(output.unwrap_or(Timestamp::MAX));
            state.iter_mut().for_each(|state| adopt(state, timer));
            entry.timers.set(timer, ());
        }
        (entry.state, entry.restraint, entry.rank) = (state, restraint, rank);
        if let Some([hold, input]) = rare {
            (entry.rare().hold, entry.rare().input) = (hold, input);
        }
        Ok(())
    }

    pub(crate) fn deferred(&mut self, decoder: &mut Decoder<'_>) -> Result<(), BoxError>
    where
        X::Input: DeserializeOwned,
    {
        decoder.take_all(|(key, watermark, event): StoredDeferred<X::Key, X::Input>| {
            let (shard, slot) = self.slot(&key);
            let (event, share) = (Kept::alone(event), shard.share.clone());
            shard.keys.entries[slot].rare().deferred.push(Deferred { event, watermark, share });
            shard.cursor.deferred = shard.cursor.deferred.min(watermark);
            Ok(())
        })
    }

    /// The store of `shard`, if that is in use.
    pub(crate) fn store<S: 'static>(&mut self, shard: usize) -> Option<&mut S> {
        (self.shards[shard].store.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }

    /// The shard that `key` belongs to, and its hash.
    pub(crate) fn place(&self, key: &X::Key) -> (usize, u32) {
        place(self.router.hasher.hash_one(key), self.shards.len())
    }

    /// Changes the state of `key`, and sets the timer that `change` returns.
    pub(crate) fn add_to_key(
        &mut self,
        key: &X::Key,
        change: impl FnOnce(&mut Option<X::State>) -> Result<Timer, BoxError>,
    ) -> Result<(), BoxError> {
        let (shard, slot) = self.slot(key);
        let entry = &mut shard.keys.entries[slot];
        let timer = change(&mut entry.state)?;
        entry.timers.set(timer, ());
        entry.restraint = entry.restraint.min(timer.restraint());
        Ok(())
    }

    /// The entry of `key`, which is empty if it is new.
    fn slot(&mut self, key: &X::Key) -> (&mut Shard<X>, usize) {
        let (shard, hash) = self.place(key);
        // A store takes only what a store saved. Without it, the results are the same.
        if self.shards[shard].store.is_some() {
            self.shards.iter_mut().for_each(|shard| shard.store = None);
        }
        self.shards[shard].keys.entries.reserve(1);
        let slot = self.shards[shard].keys.slot(key, hash);
        (&mut self.shards[shard], slot)
    }
}

impl<X: Transform> Shard<X> {
    /// Puts the keys in the agendas, and counts what the engine is to hear of.
    fn list_restored(&mut self) {
        let stored = self.store.as_ref().map_or(0, |store| store.len());
        self.effects.totals.timers[TimeDomain::Event as usize] += stored as i64;
        for slot in 0..self.keys.entries.len() {
            self.keys.list(slot, true);
            let (entry, totals) = (&self.keys.entries[slot], &mut self.effects.totals);
            let timers = || entry.timers.iter().map(|(timer, ())| timer);
            timers().for_each(|timer| totals.timers[timer.domain() as usize] += 1);
            totals.holds += i64::from(entry.hold() != Timestamp::MAX);
            if let Some(recorded) = &mut self.recorded {
                recorded.changed.push((entry.key.clone(), timers().collect()));
            }
        }
    }
}
