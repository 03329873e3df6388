//! A shard's keys in a checkpoint.

use serde::de::DeserializeOwned;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::ByKey;
use super::entry::{Deferred, Entry};
use super::transform::Transform;
use crate::executor::BoxError;
use crate::executor::codec::layout::{Header, StoredDeferred, StoredEntry};
use crate::executor::codec::{Decoder, Encoder, same_key};
use crate::executor::flow::Kept;
use crate::executor::shard::{Shard, Shards};
use crate::time::TimerSet;
use crate::{Timer, Timestamp};

struct Timers<'a>(&'a TimerSet<()>);

impl Serialize for Timers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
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

impl<X> Shard<ByKey<X>>
where
    X: Transform<Key: Serialize + DeserializeOwned, State: Serialize + DeserializeOwned>,
{
    /// Encodes the header, and all of each key but its deferred events.
    pub(crate) fn encode_keys(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        let ByKey { keys, loops, may_have_deferred, .. } = &self.backend;
        let (latest_event, may_have_deferred) = (loops.latest_event(), *may_have_deferred);
        Header { latest_event, may_have_deferred, ..self.header() }.write(encoder)?;
        let stored = keys.iter().map(|Entry { key, state, timers, restraint, rank, rare }| {
            let rare = rare.as_ref().map(|rare| [rare.hold, rare.input]);
            (key, state.as_slice(), Timers(timers), restraint, rank, rare)
        });
        encoder.put_all::<StoredEntry<X::Key, X::State>>(keys.len(), stored)
    }

    pub(crate) fn encode_deferred(&self, encoder: &mut Encoder) -> Result<(), BoxError>
    where
        X::Input: Serialize + DeserializeOwned,
    {
        let mut pinned = Vec::new();
        for entry in self.backend.keys.iter() {
            pinned.extend(
                entry.deferred().iter().map(|it| (&entry.key, it.watermark, it.event.pin())),
            );
        }
        let stored = pinned.iter().map(|(key, watermark, event)| (key, watermark, event.event()));
        encoder.put_all::<StoredDeferred<X::Key, X::Input>>(pinned.len(), stored)
    }
}

impl<X> Shards<ByKey<X>>
where
    X: Transform<Key: DeserializeOwned, State: DeserializeOwned>,
{
    /// Deals out what [`Shard::encode_keys`] wrote.
    pub(crate) fn load_keys(&mut self, decoder: &mut Decoder<'_>) -> Result<(), BoxError> {
        let header = Header::read(decoder)?;
        self.resume(&header)?;
        for backend in self.backends() {
            backend.loops.see_event(header.latest_event);
            backend.may_have_deferred |= header.may_have_deferred;
        }
        decoder.take_all(|stored| self.load_entry(stored))
    }

    fn load_entry(
        &mut self,
        (key, state, timers, restraint, rank, rare): StoredEntry<X::Key, X::State>,
    ) -> Result<(), BoxError> {
        self.rank_after(rank);
        let owner = self.owner(&key);
        self.backend(owner.shard).change_entry(&key, owner.hash, |entry| {
            if !entry.is_empty() {
                return Err(same_key(&key));
            }
            entry.state = state.into_iter().next();
            for (domain, at, output, namespace, id) in timers {
                let timer = Timer::new(domain, at).with_namespace(namespace).with_id(id);
                let timer = timer.with_output(output.unwrap_or(Timestamp::MAX));
                entry.timers.set(timer, ());
            }
            entry.restraint = restraint;
            entry.rank = rank;
            if let Some([hold, input]) = rare {
                entry.rare().hold = hold;
                entry.rare().input = input;
            }
            Ok(())
        })
    }

    pub(crate) fn load_deferred(&mut self, decoder: &mut Decoder<'_>) -> Result<(), BoxError>
    where
        X::Input: DeserializeOwned,
    {
        decoder.take_all(|(key, watermark, event): StoredDeferred<X::Key, X::Input>| {
            let owner = self.owner(&key);
            let Shard { backend, effects, .. } = &mut self.list[owner.shard];
            let slot = backend.keys.slot(&key, owner.hash);
            let (event, _share) = (Kept::alone(event), effects.note_deferred(watermark));
            backend.keys[slot].defer(Deferred { event, watermark, _share });
            backend.keys.list(slot);
            Ok(())
        })
    }
}

impl<X: Transform> ByKey<X> {
    /// Changes the entry of `key` outside any bundle, and lists and counts it anew.
    fn change_entry(
        &mut self,
        key: &X::Key,
        hash: u32,
        change: impl FnOnce(&mut Entry<X>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let slot = self.keys.slot(key, hash);
        self.count(slot, -1);
        change(&mut self.keys[slot])?;
        self.count(slot, 1);
        self.keys.list(slot);
        if let Some(changed) = &mut self.changed_timers {
            let timers = self.keys[slot].timers.iter().map(|(timer, ())| timer);
            changed.push((key.clone(), timers.collect()));
        }
        Ok(())
    }

    fn count(&mut self, slot: usize, sign: i64) {
        let (entry, counts) = (&self.keys[slot], &mut self.journal.counts);
        for (timer, ()) in entry.timers.iter() {
            counts.timers[timer.domain() as usize] += sign;
        }
        if entry.hold() < Timestamp::MAX {
            counts.holds += sign;
        }
    }
}
