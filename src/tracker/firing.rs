//! Which timers are due across the graph, and handing them out.

use super::min_tree::MinTree;
use super::{Fired, Key, Row, Tracker};
use crate::graph::TransformId;
use crate::time::{TimeDomain, Timestamp};

/// Each transform's next timer, so that finding one does not depend on the size of the graph.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// The earliest that is due whatever the clock reads.
    due: MinTree,
    /// The earliest that waits for nothing but the clock.
    timed: MinTree,
}

impl<K: Key> Tracker<K> {
    /// What each domain's timers must be earlier than to be due, if the clock read `now`.
    #[inline]
    fn thresholds(&self, index: usize, now: Timestamp) -> [Timestamp; 3] {
        let node = &self.nodes[index];
        if node.keyed.as_ref().is_some_and(|keyed| keyed.ending) {
            return [Timestamp::MAX; 3];
        }
        [node.progress.input, now, now.min(node.progress.synchronized_input.limit)]
    }

    #[inline]
    pub(super) fn reschedule(&mut self, index: usize) {
        let thresholds = self.thresholds(index, Timestamp::MAX);
        let Some(keyed) = &mut self.nodes[index].keyed else { return };
        let mut earliest = |domain| {
            let at = keyed.timers.earliest_ready(domain);
            if at < thresholds[domain as usize] { at } else { Timestamp::MAX }
        };
        let event = earliest(TimeDomain::Event);
        let timed = earliest(TimeDomain::Processing).min(earliest(TimeDomain::Synchronized));
        self.agenda.due.set(index, if keyed.ending { event.min(timed) } else { event });
        self.agenda.timed.set(index, timed);
    }

    #[inline]
    fn next_due(&mut self) -> Option<(Timestamp, usize)> {
        let timed = self.agenda.timed.least().filter(|(at, _)| *at < self.walked_at);
        self.agenda.due.least().into_iter().chain(timed).min()
    }

    /// Whether [`fire`](Self::fire) would return something. Call it after a walk.
    pub(crate) fn timers_due(&mut self) -> bool {
        !self.redeliveries.is_empty() || self.next_due().is_some()
    }

    /// The time that the clock must pass for a timer to be due, unless it has done so for one.
    pub(crate) fn next_deadline(&mut self) -> Option<Timestamp> {
        self.agenda.timed.least().map(|(at, _)| at).filter(|at| *at >= self.walked_at)
    }

    /// Hands out every due timer of the key that has the earliest one. Call it after a walk.
    ///
    /// Deliveries that are being handed out again come first.
    #[inline]
    pub(crate) fn fire(&mut self) -> Option<(TransformId, Fired<K>)> {
        if let Some((index, key)) = self.redeliveries.pop_front() {
            if self.redeliveries.is_empty() {
                self.redeliveries.shrink_to_fit();
            }
            let keyed = self.nodes[index as usize].keyed.as_mut()?;
            let timers = keyed.timers.set_dropped(&key, false)?;
            return Some((
                self.graph.transform_at(index as usize),
                Fired { key, timers, row: Row::default() },
            ));
        }
        let (_, index) = self.next_due()?;
        let thresholds = self.thresholds(index, self.walked_at);
        let fired = self.nodes[index].keyed.as_mut()?.timers.fire(thresholds)?;
        self.reschedule(index);
        Some((self.graph.transform_at(index), fired))
    }

    /// Puts `key` among the next `limit` that [`fire`](Self::fire) gives, if no key's timer is due
    /// before its own. Any of several that tie may come first, and a replay needs the recorded one.
    #[cfg(feature = "trace")]
    pub(crate) fn win_tie(&mut self, at: TransformId, key: &Option<K>, limit: usize) {
        let thresholds = self.thresholds(at.index(), self.walked_at);
        if self.redeliveries.len() < limit
            && let Some((earliest, _)) = self.next_due()
            && let Some(keyed) = &mut self.nodes[at.index()].keyed
            && keyed.timers.fire_key(key, earliest, thresholds)
        {
            self.reschedule(at.index());
            self.redeliver(at, key.clone());
        }
    }

    /// Notes whether the token for the open delivery of `key` is lost.
    pub(crate) fn set_delivery_dropped(&mut self, at: TransformId, key: &Option<K>, lost: bool) {
        if let Some(keyed) = &mut self.nodes[at.index()].keyed {
            keyed.timers.set_dropped(key, lost);
        }
    }

    /// Queues the open delivery of `key` to be handed out again, as it was.
    pub(crate) fn redeliver(&mut self, at: TransformId, key: Option<K>) {
        self.set_delivery_dropped(at, &key, false);
        self.redeliveries.push_back((at.index() as u32, key));
    }
}
