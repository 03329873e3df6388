//! The readers of one source, combined into one position in the engine and one barrier.
//!
//! A reader is *settled* except in the middle of a call that sends: its offset then covers exactly
//! what it has sent. A checkpoint passes a settled reader through the barrier at once, and any other
//! passes at the end of its call. No such call waits, so no checkpoint waits for a reader's task.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::checkpoint::{SavedReader, SavedSource};
use super::error::Error;
use super::holder::Holder;
use crate::alignment::Alignment;
use crate::source::{External, Partition, PartitionState, Partitions};
use crate::{Bundle, Commit, Committer, Timestamp, TransformId};

/// Readers say when they are idle, so the partitions need no clock.
const NO_CLOCK: Timestamp = Timestamp::MIN;

const NEW_READER: SavedReader =
    SavedReader { offset: 0, watermark: Timestamp::MIN, is_declared: false };

pub(super) struct Source {
    transform: TransformId,
    committer: Committer<Holder>,
    /// Gone once the source has ended or been cancelled.
    position: Option<Bundle>,
    is_position_idle: bool,
    partitions: Partitions<String, External>,
    /// By their numbers in `alignment`.
    readers: BTreeMap<usize, ReaderState>,
    /// Those that the query names which have finished.
    finished: BTreeSet<String>,

    alignment: Alignment,
    /// The last barrier that has begun, and what it has saved until every reader has passed it.
    barrier: u64,
    saving: Option<SavedSource>,
}

struct ReaderState {
    name: String,
    partition: Partition,
    progress: SavedReader,
    is_settled: bool,
}

/// What goes with a reader's batches.
#[derive(Clone, Copy)]
pub(super) struct Sending {
    pub(super) watermark: Timestamp,
    pub(super) passed: u64,
    pub(super) has_woken_source: bool,
}

impl Source {
    /// Has the `declared` readers that have not finished, and any others that were `saved`. Its
    /// position stays where it is until [`publish`](Self::publish).
    pub(super) fn new(
        position: Bundle,
        committer: Committer<Holder>,
        barrier: u64,
        declared: &[String],
        mut saved: SavedSource,
    ) -> Self {
        let mut source = Self {
            transform: position.transform(),
            committer,
            position: Some(position),
            is_position_idle: false,
            partitions: Partitions::new(),
            readers: BTreeMap::new(),
            finished: saved.finished,
            alignment: Alignment::default(),
            barrier,
            saving: None,
        };
        let mut readers = Vec::new();
        for name in declared.iter().filter(|name| !source.finished.contains(*name)) {
            let progress = saved.readers.remove(name).unwrap_or(NEW_READER);
            readers.push((name.clone(), SavedReader { is_declared: true, ..progress }));
        }
        readers.extend(saved.readers);
        for (name, progress) in readers {
            source.insert(name, progress);
        }
        // Only now, or the first reader's watermark would be the source's.
        for reader in source.readers.values() {
            _ = source.partitions.advance(reader.partition, reader.progress.watermark, NO_CLOCK);
        }
        source
    }

    fn insert(&mut self, name: String, progress: SavedReader) -> Option<usize> {
        let partition = self.partitions.add(name.clone(), External, NO_CLOCK).ok()?;
        let reader = self.alignment.join();
        self.readers.insert(reader, ReaderState { name, partition, progress, is_settled: true });
        Some(reader)
    }

    /// Each reader's number, name and offset.
    pub(super) fn readers(&self) -> impl Iterator<Item = (usize, &str, u64)> {
        self.readers.iter().map(|(&number, it)| (number, it.name.as_str(), it.progress.offset))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.readers.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.partitions.is_idle()
    }

    /// The reader whose watermark is the source's.
    pub(super) fn slowest(&self) -> Option<usize> {
        let slowest = self.partitions.slowest();
        let found = self.readers.iter().find(|(_, reader)| Some(reader.partition) == slowest);
        found.or(self.readers.first_key_value()).map(|(&number, _)| number)
    }

    /// A reader that has yet to pass the barrier.
    pub(super) fn awaited(&self) -> Option<usize> {
        self.alignment.awaited()
    }

    pub(super) fn name_of(&self, reader: usize) -> Option<&str> {
        self.readers.get(&reader).map(|reader| reader.name.as_str())
    }

    /// Unsettles `reader` until it advances, and wakes it if it was idle.
    pub(super) fn begin_sending(&mut self, reader: usize) -> Result<Sending, Error> {
        let state = self.readers.get_mut(&reader).expect("a reader is there until it finishes");
        state.is_settled = false;
        let watermark = state.progress.watermark;
        if self.partitions.state(state.partition) == PartitionState::Idle {
            _ = self.partitions.set_idle(state.partition, false, NO_CLOCK);
        }
        Ok(Sending {
            has_woken_source: self.publish()?,
            watermark: watermark.max(self.partitions.watermark()),
            passed: self.barrier - u64::from(self.is_awaited(reader)),
        })
    }

    /// Says whether the source's position has changed.
    pub(super) fn advance(
        &mut self,
        reader: usize,
        watermark: Timestamp,
        offset: u64,
    ) -> Result<bool, Error> {
        let state = self.readers.get_mut(&reader).expect("a reader is there until it finishes");
        state.progress.watermark = state.progress.watermark.max(watermark);
        state.progress.offset = offset;
        state.is_settled = true;
        _ = self.partitions.advance(state.partition, watermark, NO_CLOCK);
        self.pass_barrier(reader);
        self.publish()
    }

    pub(super) fn idle(&mut self, reader: usize) -> Result<bool, Error> {
        _ = self.partitions.set_idle(self.readers[&reader].partition, true, NO_CLOCK);
        self.publish()
    }

    /// Adds readers on the same side of the barrier as their `parent`, and moves that to `offset`.
    pub(super) fn add(
        &mut self,
        parent: usize,
        names: &[String],
        offset: u64,
    ) -> Result<Vec<usize>, Error> {
        let mut seen = HashSet::new();
        for name in names {
            let is_known = self.partitions.get(name).is_some() || self.finished.contains(name);
            if is_known || !seen.insert(name) {
                return Err(Error::DuplicateName { name: name.clone() });
            }
        }
        let readers =
            Vec::from_iter(names.iter().filter_map(|name| self.insert(name.clone(), NEW_READER)));
        // The parent is settled, so it has passed any barrier that has begun.
        if self.saving.is_some() {
            readers.iter().for_each(|&reader| self.alignment.arrive(reader));
        }
        self.readers.entry(parent).and_modify(|state| state.progress.offset = offset);
        self.publish()?;
        Ok(readers)
    }

    pub(super) fn finish(&mut self, reader: usize) -> Result<(), Error> {
        let state = self.readers.remove(&reader).expect("a reader finishes once");
        _ = self.partitions.finish(state.partition, NO_CLOCK);
        if state.progress.is_declared {
            self.finished.insert(state.name);
        }
        self.alignment.leave(reader);
        self.publish().map(drop)
    }

    /// What a checkpoint has of a source that has ended.
    pub(super) fn without_readers(&self) -> SavedSource {
        SavedSource { readers: BTreeMap::new(), finished: self.finished.clone() }
    }

    /// Returns the time at which the source is held until the barrier has been sent on.
    pub(super) fn begin_barrier(&mut self, barrier: u64) -> Timestamp {
        // Before any reader passes, or its next watermark could overtake the barrier.
        let watermark = self.partitions.watermark();
        _ = self.committer.commit(Commit::on(self.transform).key(Holder::Barrier).hold(watermark));
        self.barrier = barrier;
        self.saving = Some(self.without_readers());
        for reader in Vec::from_iter(self.readers.keys().copied()) {
            self.pass_barrier(reader);
        }
        watermark
    }

    fn is_awaited(&self, reader: usize) -> bool {
        self.saving.is_some() && !self.alignment.has_arrived(reader)
    }

    fn pass_barrier(&mut self, reader: usize) {
        if self.is_awaited(reader)
            && let (Some(saving), state) = (&mut self.saving, &self.readers[&reader])
            && state.is_settled
        {
            saving.readers.insert(state.name.clone(), state.progress);
            self.alignment.arrive(reader);
        }
    }

    /// Whether [`take_saved`](Self::take_saved) would give something.
    pub(super) fn has_passed_barrier(&self) -> bool {
        self.alignment.is_aligned()
    }

    /// What the barrier saved, once every reader has passed it.
    pub(super) fn take_saved(&mut self) -> Option<SavedSource> {
        if self.alignment.take_aligned() { self.saving.take() } else { None }
    }

    /// Brings the position up to date, and says whether it has changed.
    pub(super) fn publish(&mut self) -> Result<bool, Error> {
        let (watermark, is_idle) = (self.partitions.watermark(), self.partitions.is_idle());
        let has_ended = self.has_ended();
        let is_stale = |position: &mut Bundle| {
            has_ended || position.earliest() != watermark || self.is_position_idle != is_idle
        };
        let Some(position) = self.position.take_if(is_stale) else { return Ok(false) };
        let mut commit = Commit::completing(position);
        if !has_ended {
            commit = commit.remainder(watermark);
            if is_idle {
                commit = commit.idle();
            }
        }
        self.position = self.committer.commit(commit).map_err(crate::Error::from)?.take_remainder();
        self.is_position_idle = is_idle;
        Ok(true)
    }

    pub(super) fn take_position(&mut self) -> Option<Bundle> {
        self.position.take()
    }
}
