//! Adding transforms to the tracker, and retiring them.
//!
//! A retiring transform is first *disconnected* from the producers that go on. Its input then goes to
//! the end of time, it finishes its work as usual, and once it is done it is removed.

use std::collections::BTreeSet;
use std::mem;

use super::upstream::{Upstream, UpstreamTree};
use super::{Key, Node, Notice, Tracker};
use crate::graph::{Graph, TransformId};

/// In place of a producer that has been disconnected or removed.
const GONE: u32 = u32::MAX;

impl<K: Key> Tracker<K> {
    /// Goes on with `graph`, which is this one with transforms `added`, and some perhaps retiring.
    pub(crate) fn extend(&mut self, graph: Graph, added: impl Iterator<Item = TransformId>) {
        self.graph = graph;
        self.nodes.resize_with(self.graph.ends()[0], Node::default);
        added.for_each(|id| self.connect(id));
    }

    fn connect(&mut self, id: TransformId) {
        let producers = self.graph.inputs(id).iter().filter_map(|&c| self.graph.producer(c));
        let mut producers: Vec<_> = producers.map(|producer| producer.index() as u32).collect();
        producers.sort_unstable();
        producers.dedup();
        let mut upstream = UpstreamTree::new(producers.len());
        for (&producer, place) in producers.iter().zip(0..) {
            let producer = &mut self.nodes[producer as usize];
            producer.consumers.push((id.index() as u32, place));
            upstream.set(place as usize, producer.allows);
        }
        let node = &mut self.nodes[id.index()];
        (node.producers, node.upstream, node.rank) =
            (producers.into(), upstream, self.graph.rank(id));
        self.unfinished += 1;
        self.touch(id.index());
    }

    /// Call it once no commit can give `retiring` another bundle from outside them.
    pub(crate) fn disconnect(&mut self, retiring: &BTreeSet<TransformId>) {
        retiring.iter().for_each(|id| self.touch(id.index()).disconnected = true);
        let mut left = BTreeSet::new();
        for index in retiring.iter().map(|id| id.index()) {
            for place in 0..self.nodes[index].producers.len() {
                let producer = self.nodes[index].producers[place] as usize;
                if !self.nodes[producer].disconnected {
                    self.nodes[index].forget_producer(place);
                    left.insert(producer);
                }
            }
        }
        for producer in left {
            let mut consumers = mem::take(&mut self.nodes[producer].consumers);
            consumers
                .retain(|&(it, place)| self.nodes[it as usize].producers[place as usize] != GONE);
            self.nodes[producer].consumers = consumers;
        }
    }

    /// Nothing could release the holds of a retiring transform that has no other work.
    #[cold]
    pub(super) fn release_last_holds(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if let Some(keyed) = &mut node.keyed
            && node.pending.len() + keyed.timers.len() == 0
            && keyed.holds.len() > 0
        {
            let notice = Notice::HoldsReleased(mem::take(&mut keyed.holds).len());
            self.notices.push((self.graph.transform_at(index), notice));
        }
    }

    pub(crate) fn has_retired(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Removes the retiring transforms that the last walk found done, and returns them. Call it
    /// after every walk.
    pub(crate) fn remove_retired(&mut self) -> Vec<TransformId> {
        let removed = mem::take(&mut self.retired);
        // Producers come first, so each of these has none left.
        for id in &removed {
            for (consumer, place) in mem::take(&mut self.nodes[id.index()]).consumers {
                self.nodes[consumer as usize].forget_producer(place as usize);
            }
        }
        self.graph = self.graph.without(&removed);
        self.visited.clear();
        self.changed.clear();
        removed
    }
}

impl<K> Node<K> {
    pub(super) fn producers(&self) -> impl Iterator<Item = usize> {
        self.producers.iter().filter(|&&producer| producer != GONE).map(|&it| it as usize)
    }

    fn forget_producer(&mut self, place: usize) {
        self.producers[place] = GONE;
        self.upstream.set(place, Upstream::NOTHING);
    }
}
