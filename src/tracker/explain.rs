//! Following the least restraint upstream.

use super::{Item, Key, Tracker};
use crate::graph::TransformId;
use crate::time::Timestamp;

impl<K: Key> Tracker<K> {
    /// What holds the output of `transform` back, and the path from where that is to `transform`.
    /// Call it after a walk. Once the output is at the end of time, it is what keeps the transform
    /// from being done, and after that there is no answer.
    ///
    /// This retraces the equations in `walk`.
    pub(crate) fn explain(
        &mut self,
        transform: TransformId,
    ) -> Option<(Item<K>, Vec<TransformId>)> {
        let mut index = transform.index();
        if self.nodes[index].progress.output == Timestamp::MAX {
            return self.explain_unfinished(index);
        }
        let mut path = Vec::new();
        // Set while following an idle transform's barrier, in which sources' positions play no part.
        let mut work_only = false;
        loop {
            path.push(self.graph.transform_at(index));
            let (bundle, keyed) = self.least_items(index, work_only);
            // A hold or timer behind the input watermark binds, whatever keeps the input there.
            let input = self.nodes[index].progress.input;
            let binds = keyed.as_ref().is_some_and(|item| item.restraint() < input);
            let above = self.least_producer(index, work_only).filter(|_| !binds);
            let here = match (binds, work_only) {
                (true, _) => keyed,
                (false, false) => bundle,
                (false, true) => bundle.into_iter().chain(keyed).min_by_key(Item::restraint),
            };
            match above {
                Some((at, producer, idle)) if here.as_ref().is_none_or(|i| at < i.restraint()) => {
                    (index, work_only) = (producer, idle);
                }
                _ => {
                    path.reverse();
                    return Some((here?, path));
                }
            }
        }
    }

    /// An idle source that feeds `transform`, if all its unfinished inputs are idle.
    pub(crate) fn idle_source_above(&self, transform: TransformId) -> Option<TransformId> {
        let idle_producer =
            |&index: &usize| self.nodes[index].producers().find(|&it| self.nodes[it].progress.idle);
        let start = Some(transform.index()).filter(|&index| self.nodes[index].progress.idle);
        let source = std::iter::successors(start, idle_producer).last()?;
        Some(self.graph.transform_at(source))
    }

    /// Names something at the first transform on the way that is not done, since synchronized timers
    /// further down may be waiting for just that.
    fn explain_unfinished(&self, index: usize) -> Option<(Item<K>, Vec<TransformId>)> {
        let unfinished_producer = |&index: &usize| {
            self.nodes[index].producers().find(|&it| !self.nodes[it].progress.done)
        };
        let upwards = std::iter::successors(Some(index), unfinished_producer);
        let mut path: Vec<_> = upwards.map(|index| self.graph.transform_at(index)).collect();
        path.reverse();
        let item = self.items(path[0]).next()?;
        Some((item, path))
    }

    /// The producer that allows least, how much, and whether that is by the work on an idle path.
    fn least_producer(&self, index: usize, work_only: bool) -> Option<(Timestamp, usize, bool)> {
        let upstream = self.nodes[index].upstream.all();
        let mut producers = self.nodes[index].producers().map(|it| (it, &self.nodes[it]));
        match upstream.idle_at() {
            Some(at) if !work_only && at < upstream.barrier => producers
                .find(|(_, node)| node.progress.idle && node.progress.output == at)
                .map(|(producer, _)| (at, producer, false)),
            _ => producers
                .find(|(_, node)| node.allows.barrier == upstream.barrier)
                .filter(|_| upstream.barrier < Timestamp::MAX)
                .map(|(producer, node)| (upstream.barrier, producer, node.progress.idle)),
        }
    }

    /// The earliest bundle, and the earliest hold or timer output.
    fn least_items(&mut self, index: usize, work_only: bool) -> (Option<Item<K>>, Option<Item<K>>) {
        let node = &mut self.nodes[index];
        let is_position = node.producers.is_empty();
        let bundle = node.pending.least(self.idle_rule).filter(|_| !(work_only && is_position));
        let keyed = node.keyed.iter_mut().flat_map(|k| [k.holds.least(), k.timers.least()]);
        (bundle.map(Item::Bundle), keyed.flatten().min_by_key(Item::restraint))
    }
}
