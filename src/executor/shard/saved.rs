//! What any shard has in a checkpoint. Nothing there depends on a hash or on the number of shards: a
//! restore hashes each key anew.

use super::backend::Backend;
use super::build::Shards;
use super::router::Owner;
use super::task::Shard;
use crate::Timestamp;
use crate::executor::BoxError;
use crate::executor::codec::layout::Header;
use crate::executor::control;

impl<B: Backend> Shard<B> {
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

    pub(crate) fn owner(&self, key: &B::Key) -> Owner {
        self.placement.owner(key)
    }

    pub(crate) fn backend(&mut self, shard: usize) -> &mut B {
        &mut self.list[shard].backend
    }

    pub(crate) fn backends(&mut self) -> impl Iterator<Item = &mut B> {
        self.list.iter_mut().map(|shard| &mut shard.backend)
    }
}
