//! Which timers are due across the graph, and handing them out.

use std::collections::VecDeque;

use super::timers::{Fired, Timers};
use super::{DeliveryId, Item, Key, TimerChange, TimerState, Tracker};
use crate::graph::TransformId;
use crate::sync::Arc;
use crate::time::{MinTree, TimeDomain, Timestamp};

/// Each transform's next timer in one shard, so that finding one does not depend on the size of the
/// graph.
#[derive(Default)]
pub(super) struct Agenda {
    /// The earliest that is due whatever the clock reads.
    due: MinTree,
    /// The earliest that waits for nothing but the clock.
    timed: MinTree,
    /// Open deliveries that nobody holds a token for, to be handed out again.
    pub(super) redeliveries: VecDeque<(TransformId, DeliveryId)>,
}

/// Says which shard a key's timers are in.
pub(crate) type Router<K> = Arc<dyn Fn(TransformId, Option<&K>) -> usize + Send + Sync>;

impl<K: Key> Tracker<K> {
    fn timers(&mut self, index: usize) -> &mut Timers<K> {
        &mut self.keyed(index).timers
    }

    /// Divides the timers among `shards`, before the first walk. The router's answers are below that.
    pub(crate) fn shard_timers(&mut self, shards: usize, router: Router<K>) {
        let old =
            std::mem::replace(&mut self.agendas, (0..shards).map(|_| Agenda::default()).collect());
        for &id in self.graph.transforms() {
            if let Some(keyed) = &mut self.nodes[id.index()].keyed {
                keyed.timers.route(id, &router);
            }
        }
        self.router = Some(router);
        old.into_iter().flat_map(|it| it.redeliveries).for_each(|(at, id)| self.redeliver(at, id));
    }

    pub(crate) fn shards(&self) -> usize {
        self.agendas.len()
    }

    /// What each domain's timers must be earlier than to be due, if the clock read `now`.
    fn thresholds(&self, index: usize, now: Timestamp) -> [Timestamp; 3] {
        let node = &self.nodes[index];
        if node.keyed.as_ref().is_some_and(|keyed| keyed.ending) {
            return [Timestamp::MAX; 3];
        }
        [node.progress.input, now, now.min(node.progress.synchronized_input.limit)]
    }

    pub(super) fn reschedule(&mut self, index: usize, shard: usize) {
        let due = self.thresholds(index, Timestamp::MIN);
        let [_, processing, synchronized] = self.thresholds(index, Timestamp::MAX);
        let timers = self.timers(index);
        let mut earliest = |now| timers.earliest_due(shard, now).map_or(Timestamp::MAX, |it| it.0);
        let (due, timed) = (earliest(due), earliest([Timestamp::MIN, processing, synchronized]));
        self.agendas[shard].due.set(index, due);
        self.agendas[shard].timed.set(index, timed);
    }

    /// The given shard, or all.
    fn agendas(&mut self, shard: Option<usize>) -> impl Iterator<Item = (&mut Agenda, usize)> {
        let shards = shard.map_or(0..self.agendas.len(), |shard| shard..shard + 1);
        self.agendas[shards.clone()].iter_mut().zip(shards)
    }

    /// The time of the earliest timer that is due, its transform's index, and its shard.
    fn next_due(&mut self, shard: Option<usize>) -> Option<(Timestamp, usize, usize)> {
        let now = self.walked_at;
        let next = self.agendas(shard).filter_map(|(agenda, shard)| {
            let timed = agenda.timed.least().filter(|(at, _)| *at < now);
            agenda.due.least().into_iter().chain(timed).min().map(|(at, index)| (at, index, shard))
        });
        next.min()
    }

    /// Whether [`fire`](Self::fire) would return something. Call it after a walk.
    pub(crate) fn timers_due(&mut self, shard: Option<usize>) -> bool {
        self.agendas(shard).any(|(it, _)| !it.redeliveries.is_empty())
            || self.next_due(shard).is_some()
    }

    /// The time that the clock must pass for a timer to be due in a shard in which none is yet.
    pub(crate) fn next_deadline(&mut self) -> Option<Timestamp> {
        let now = self.walked_at;
        self.agendas(None)
            .filter_map(|(it, _)| Some(it.timed.least()?.0))
            .filter(|at| *at >= now)
            .min()
    }

    /// Hands out the due timers of up to `limit` keys, earliest first, and each key's together. Call
    /// it after a walk.
    ///
    /// Deliveries that are being handed out again come first.
    pub(crate) fn fire(
        &mut self,
        shard: Option<usize>,
        limit: usize,
        mut give: impl FnMut(Fired<K>),
    ) {
        let mut left = limit;
        while left > 0
            && let Some((transform, id)) = self.next_redelivery(shard)
        {
            give(self.timers(transform.index()).hand_out(transform, id));
            left -= 1;
        }
        while left > 0
            && let Some((_, index, due_shard)) = self.next_due(shard)
        {
            // This transform's keys are next until they reach the earliest of any other.
            self.agendas[due_shard].due.clear(index);
            self.agendas[due_shard].timed.clear(index);
            let rival = self.next_due(shard);
            let transform = self.graph.transform_at(index);
            let now = self.thresholds(index, self.walked_at);
            let timers = self.timers(index);
            while left > 0
                && let Some((at, position)) = timers.earliest_due(due_shard, now)
                && rival.is_none_or(|rival| (at, index, due_shard) < rival)
            {
                let id = timers.fire(position, now);
                give(timers.hand_out(transform, id));
                left -= 1;
            }
            self.reschedule(index, due_shard);
        }
    }

    fn next_redelivery(&mut self, shard: Option<usize>) -> Option<(TransformId, DeliveryId)> {
        self.agendas(shard).find_map(|(agenda, _)| {
            let next = agenda.redeliveries.pop_front()?;
            if agenda.redeliveries.is_empty() {
                agenda.redeliveries.shrink_to_fit();
            }
            Some(next)
        })
    }

    /// For a replay, whose engine has one shard: puts `key` among the next `limit` that
    /// [`fire`](Self::fire) gives, if no key's timer is due before its own. Any of several that tie
    /// may come first, and a replay needs the recorded one.
    #[cfg(feature = "trace")]
    pub(crate) fn win_tie(&mut self, at: TransformId, key: &Option<K>, limit: usize) {
        if self.agendas[0].redeliveries.len() < limit
            && let Some((earliest, ..)) = self.next_due(None)
            && let Some(id) = self.fire_key(at, key, earliest)
        {
            self.redeliver(at, id);
        }
    }

    /// Likewise puts `key` first, if it is due at all, as it may have been in its own shard.
    #[cfg(feature = "trace")]
    pub(crate) fn put_first(&mut self, at: TransformId, key: &Option<K>) {
        let queued = self.timers(at.index()).queued(key);
        if let Some(id) = queued.or_else(|| self.fire_key(at, key, Timestamp::MAX)) {
            let redeliveries = &mut self.agendas[0].redeliveries;
            queued.inspect(|_| redeliveries.retain(|other| *other != (at, id)));
            redeliveries.push_front((at, id));
        }
    }

    /// Opens a delivery for `key`, if a timer of its own is due and is no later than `latest`.
    #[cfg(feature = "trace")]
    fn fire_key(
        &mut self,
        at: TransformId,
        key: &Option<K>,
        latest: Timestamp,
    ) -> Option<DeliveryId> {
        let now = self.thresholds(at.index(), self.walked_at);
        let position = self.timers(at.index()).due_by(key, latest, now)?;
        let id = self.timers(at.index()).fire(position, now);
        self.reschedule(at.index(), 0);
        Some(id)
    }

    /// Notes that the token for an open delivery is lost, and returns its key.
    pub(crate) fn set_delivery_dropped(&mut self, at: TransformId, id: DeliveryId) -> Option<K> {
        self.timers(at.index()).set_state(id, TimerState::Dropped).clone()
    }

    /// Undoes the handing out of a delivery that never reached its taker. Returns its key, and
    /// whether it is a redelivery, which is queued as it was. Walk after it.
    pub(crate) fn unclaimed(&mut self, at: TransformId, id: DeliveryId) -> (Option<K>, bool) {
        match self.timers(at.index()).key_if_seen(id).cloned() {
            Some(key) => {
                self.redeliver(at, id);
                (key, true)
            }
            None => (self.rearm(at, id), false),
        }
    }

    /// Ends a delivery as if it had never been opened, and returns its key. So a shutdown that has
    /// cancelled timers since then gets these too.
    pub(crate) fn rearm(&mut self, at: TransformId, id: DeliveryId) -> Option<K> {
        self.touch(at.index());
        let (key, fired) = self.timers(at.index()).take_back(id);
        for (timer, since) in fired {
            let key = key.clone();
            if self.keyed(at.index()).cancelled && timer.domain() != TimeDomain::Event {
                let state = TimerState::Armed;
                self.abandoned.push((at, Item::Timer { key, timer, since, state }));
            } else {
                self.timers(at.index()).change(key, &[TimerChange::Set(timer)], None, since);
            }
        }
        key
    }

    /// Queues an open delivery to be handed out again, as it was.
    pub(crate) fn redeliver(&mut self, at: TransformId, id: DeliveryId) {
        if self.is_cancelled(at) {
            return self.discard_delivery(at, id);
        }
        self.timers(at.index()).set_state(id, TimerState::Queued);
        let shard = self.timers(at.index()).shard_of(id);
        self.agendas[shard].redeliveries.push_back((at, id));
    }
}
