//! What any shard has in a checkpoint. Nothing there depends on a hash or on the number of shards: a
//! restore hashes each key anew.

use std::hash::Hash;

use super::backend::Backend;
use super::build::{Saving, Shards};
use super::router::Owner;
use super::task::{Save, Shard};
use crate::Timestamp;
use crate::executor::BoxError;
use crate::executor::codec::layout::Header;
use crate::executor::codec::{Decoder, StepKind};
use crate::executor::control;

impl<B: Backend> Saving<B> {
    /// `load` reads the whole of one of the checkpoint's `sections`.
    pub(crate) fn of_sections(
        kind: StepKind,
        sections: Vec<Vec<u8>>,
        save: Save<B>,
        load: fn(&mut Shards<B>, &mut Decoder<'_>) -> Result<(), BoxError>,
    ) -> Self {
        let load_all = move |shards: &mut Shards<B>| {
            sections.into_iter().try_for_each(|it| Decoder::read(&it, kind, |it| load(shards, it)))
        };
        Self { save, load: Box::new(load_all) }
    }
}

impl<B: Backend> Shard<B> {
    /// Its place among the shards of its step.
    pub(crate) fn index(&self) -> usize {
        self.effects.shard
    }

    /// A backend that has a latest event or defers events must add that.
    pub(crate) fn header(&self) -> Header {
        let effects = &self.effects;
        let counters = effects.control.counters.get(&(effects.settings.id, effects.shard));
        Header {
            input: effects.progress.input(),
            reach: effects.progress.input(),
            latest_event: Timestamp::MIN,
            late: self.reporter.late(),
            counters: counters.map(|counters| counters.clone()).unwrap_or_default(),
            may_have_deferred: false,
        }
    }
}

impl<B: Backend> Shards<B> {
    /// Has every shard go on from the header of one that was saved.
    pub(crate) fn resume(&mut self, header: &Header) -> Result<(), BoxError> {
        // In a checkpoint of version 1, some shards may be behind others. They catch up at once.
        for Shard { effects, .. } in &mut self.list {
            effects.settings.check_restored(header.reach)?;
            effects.progress.resume(header.reach);
        }
        self.inlet.resume(0, header.reach);

        let Shard { effects, reporter, .. } = &mut self.list[0];
        reporter.count_late(&effects.control, header.late)?;
        let counters = &mut effects.control.counters.entry((effects.settings.id, 0)).or_default();
        control::add(counters, header.counters.clone());
        Ok(())
    }

    /// Has events from now on rank after a saved key of `rank`.
    pub(crate) fn rank_after(&mut self, rank: u64) {
        self.inlet.resume(rank, Timestamp::MIN);
    }

    pub(crate) fn owner(&self, key: &impl Hash) -> Owner {
        self.placement.owner(key)
    }

    pub(crate) fn backend(&mut self, shard: usize) -> &mut B {
        &mut self.list[shard].backend
    }

    pub(crate) fn backends(&mut self) -> impl Iterator<Item = &mut B> {
        self.list.iter_mut().map(|shard| &mut shard.backend)
    }
}
