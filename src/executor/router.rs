//! Splitting a batch by key. The events stay where they are, and only their indexes are sorted.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Range;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::Transform;
use super::event::least_watermark;
use super::key::shard_of;
use super::scheduler::Payload;
use super::stream::{Events, Route};
use crate::Timestamp;
use crate::sync::{Arc, OnceLock};

pub(super) struct Router<X> {
    pub(super) transform: X,
    hasher: RandomState,
    /// Known once the job starts.
    pub(super) shards: OnceLock<usize>,
}

impl<X> Router<X> {
    pub(super) fn new(transform: X) -> Self {
        Self { transform, hasher: RandomState::default(), shards: OnceLock::new() }
    }
}

/// One shard's part of a batch.
pub(super) struct Part<X: Transform> {
    pub(super) batch: Events<X::Input>,
    /// The indexes of all the batch's events, key by key, and each key's in order.
    order: Arc<Vec<u32>>,
    groups: Vec<Group<X::Key>>,
}

struct Group<K> {
    key: K,
    hash: u64,
    /// Its place in the order.
    range: Range<usize>,
    earliest: Timestamp,
}

impl<X: Transform> Part<X> {
    /// Each key, with its hash and the indexes of its events.
    pub(super) fn keys(&self) -> impl Iterator<Item = (&X::Key, u64, &[u32])> {
        self.groups.iter().map(|group| (&group.key, group.hash, &self.order[group.range.clone()]))
    }

    /// Reads the events ahead. They were most likely written on another core, and loads that do
    /// not depend on each other wait for it together, where the transform's would wait in turn.
    pub(super) fn fetch(&self) {
        let events: usize = self.groups.iter().map(|group| group.range.len()).sum();
        if events >= self.batch.len() / 8 {
            black_box(least_watermark(&self.batch));
        } else {
            let indexes = self.keys().flat_map(|(_, _, indexes)| indexes);
            black_box(indexes.map(|&index| self.batch[index as usize].watermark()).min());
        }
    }
}

impl<X: Transform> Route<X::Input> for Router<X> {
    fn route(&self, batch: &Events<X::Input>, send: &mut dyn FnMut(usize, Timestamp, Payload)) {
        let len = u32::try_from(batch.len()).expect("a bundle has fewer than 2^32 events");
        let mut table = HashTable::<u32>::with_capacity(batch.len().min(128));
        let mut groups = Vec::<Group<X::Key>>::new();
        let group_of = batch.iter().map(|event| {
            let key = self.transform.key(event.value());
            let hash = self.hasher.hash_one(&key);
            let found = table.find(hash, |&id| groups[id as usize].key == key).copied();
            found.unwrap_or_else(|| {
                let id = groups.len() as u32;
                table.insert_unique(hash, id, |&id| groups[id as usize].hash);
                groups.push(Group { key, hash, range: 0..0, earliest: Timestamp::MAX });
                id
            })
        });
        let group_of: Vec<_> = group_of.collect();
        // In a pass of its own, or each lookup would wait to learn where the last one stores.
        for (event, &id) in batch.iter().zip(&group_of) {
            let group = &mut groups[id as usize];
            group.range.end += 1;
            group.earliest = group.earliest.min(event.watermark());
        }

        let mut start = 0;
        for group in &mut groups {
            (group.range, start) = (start..start, start + group.range.end);
        }
        let mut order = vec![0; batch.len()];
        for (index, id) in (0..len).zip(group_of) {
            let range = &mut groups[id as usize].range;
            order[range.end] = index;
            range.end += 1;
        }

        let (order, shards) = (Arc::new(order), self.shards.get().copied().unwrap_or(1));
        let mut parts: Vec<Vec<_>> = (0..shards).map(|_| Vec::new()).collect();
        for group in groups {
            parts[shard_of(group.hash, shards)].push(group);
        }
        for (shard, groups) in parts.into_iter().enumerate() {
            if let Some(earliest) = groups.iter().map(|group| group.earliest).min() {
                let part = Part::<X> { batch: batch.clone(), order: order.clone(), groups };
                send(shard, earliest, Box::new(part));
            }
        }
    }
}
