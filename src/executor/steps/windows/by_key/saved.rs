//! The keys and their watermarks in a checkpoint.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Generated, KeyWatermark, Unused, WindowsByKey};
use crate::Timestamp;
use crate::executor::BoxError;
use crate::executor::codec::layout::{StoredEntry, StoredKeyWatermark, StoredTimer};
use crate::executor::codec::{Encoder, fingerprint, mismatch, same_key};
use crate::executor::steps::windows::saved::{Loaded, SavedBackend, SavedStep};
use crate::executor::steps::windows::waiting::Waiting;
use crate::window::{OpenWindows, processing_timer};

/// A [`KeyWatermark`] that can be saved.
pub(in crate::executor) trait SavedKeyWatermark: Sized {
    /// Tells a generator that has had no event from one of another type, or with other settings.
    fn settings(&self) -> Result<u64, BoxError>;

    /// All that it has learnt.
    fn encode(&self) -> Result<Vec<u8>, BoxError>;

    /// Goes on from `watermark`, and from what was `learnt` if it had the same settings. Says whether
    /// it can.
    fn restore(&mut self, watermark: Timestamp, learnt: Option<&[u8]>) -> Result<bool, BoxError>;
}

impl SavedKeyWatermark for Unused {
    fn settings(&self) -> Result<u64, BoxError> {
        Ok(0)
    }

    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _: Timestamp, _: Option<&[u8]>) -> Result<bool, BoxError> {
        Ok(false)
    }
}

impl<G: Serialize + DeserializeOwned> SavedKeyWatermark for Generated<G> {
    fn settings(&self) -> Result<u64, BoxError> {
        fingerprint(&self.generator)
    }

    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        Ok(rmp_serde::to_vec_named(&(&self.generator, &self.guard))?)
    }

    fn restore(&mut self, watermark: Timestamp, learnt: Option<&[u8]>) -> Result<bool, BoxError> {
        self.watermark = watermark;
        if let Some(bytes) = learnt {
            (self.generator, self.guard) = rmp_serde::from_slice(bytes).map_err(mismatch)?;
        }
        Ok(true)
    }
}

impl<X: SavedStep, M: KeyWatermark<X::Input> + SavedKeyWatermark> SavedBackend<X>
    for WindowsByKey<X, M>
{
    fn step(&self) -> &X {
        &self.step
    }

    fn waiting(&self) -> &Waiting<X::Key, X::Accumulator> {
        &self.waiting
    }

    fn encode_keys(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        let with_windows = || self.entries.values().filter(|entry| !entry.open.is_empty());
        let stored = with_windows().map(|entry| {
            let timers = entry
                .open
                .event_timer()
                .into_iter()
                .chain(entry.open.deadline().map(processing_timer));
            let timers =
                timers.map(|it| (it.domain(), it.at(), it.output(), it.namespace(), it.id()));
            let (timers, rare) = (Vec::<StoredTimer>::from_iter(timers), None::<()>);
            (
                &entry.key,
                std::slice::from_ref(&entry.open),
                timers,
                entry.restraint(),
                entry.rank,
                rare,
            )
        });
        type Stored<K, W, A> = StoredEntry<K, OpenWindows<W, A>>;
        encoder.put_all::<Stored<X::Key, X::Window, X::Accumulator>>(with_windows().count(), stored)
    }

    fn encode_tables(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        encoder.put::<usize>(&0_usize)
    }

    fn encode_key_watermarks(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        let settings = self.new_watermark.settings()?;
        let mut stored = Vec::new();
        for entry in self.entries.values().filter(|_| M::IS_USED) {
            stored.push((&entry.key, entry.watermark.get(), settings, entry.watermark.encode()?));
        }
        encoder.put_all::<StoredKeyWatermark<X::Key>>(stored.len(), stored)
    }

    fn load(&mut self, key: X::Key, hash: u32, loaded: Loaded<X>) -> Result<(), BoxError> {
        let slot = self.slot(&key, hash);
        let entry = &mut self.entries[slot];
        match loaded {
            Loaded::Key { open, rank } => {
                if !entry.open.is_empty() {
                    return Err(same_key(&key));
                }
                (entry.open, entry.rank) = (open, rank);
                if entry.open.event_timer().is_none() {
                    self.step.windowing().schedule(&mut entry.open);
                }
            }
            Loaded::Window { window, rank } => {
                if !entry.open.put(window) {
                    return Err(same_key(&key));
                }
                entry.rank = entry.rank.max(rank);
                self.step.windowing().schedule(&mut entry.open);
            }
            Loaded::Waiter(waiter) => self.waiting.push(waiter),
            Loaded::KeyWatermark { watermark, settings, learnt, is_ahead } => {
                let is_same = settings == self.new_watermark.settings()?;
                let goes_on = entry.watermark.restore(watermark, is_same.then_some(&learnt))?;
                if is_ahead && !goes_on {
                    return Err(Loaded::<X>::NEEDS_KEY_WATERMARKS.into());
                }
            }
        }
        self.settle(slot, Timestamp::MIN);
        Ok(())
    }
}
