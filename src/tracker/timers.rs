use slab::Slab;

use super::key_table::KeyTable;
use super::time_queue::TimeQueue;
use super::timer_table::{
    Armed, FiredTimers, KeyTimers, NEVER, OpenDelivery, READY, Rank, Ranks, Table, TimerGroup,
};
use super::{DeliveryId, Item, Key, KeyChange, Router, TimerChange, TimerState, is_sparse};
use crate::graph::TransformId;
use crate::time::{MinTree, TimeDomain, Timer, Timestamp};

/// The live timers of one transform: those that are armed, and those fired but not yet done.
///
/// Each key keeps its own timers in order, and the queues rank the keys. So taking the earliest keys
/// touches no other key, however many timers are live or due.
pub(super) struct Timers<K> {
    table: Table<K>,
    /// By shard and [`Rank`]. The ranks that restrain a watermark are all in the first shard.
    queues: Vec<[TimeQueue; 6]>,
    router: Option<(TransformId, Router<K>)>,
    /// By position, each key's shard, if there is a router.
    shards: Vec<u32>,
    /// By open delivery, the least output of its timers, and the earliest that waits for a clock.
    fired_outputs: MinTree,
    fired_clocks: MinTree,
    /// How many entries the queues have been given, which bounds the stale ones among them.
    pushes: usize,
    /// How many timers are live in each domain.
    live: [usize; 3],
}

/// A delivery that has just been handed out.
pub(crate) struct Fired<K> {
    pub(crate) transform: TransformId,
    pub(crate) id: DeliveryId,
    pub(crate) key: Option<K>,
    pub(crate) timers: TimerGroup,
}

#[inline]
fn shard_at(shards: &[u32], position: usize) -> usize {
    shards.get(position).map_or(0, |&shard| shard as usize)
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        let table = Table { keys: KeyTable::default(), deliveries: Slab::new() };
        let (queues, router, shards, fired_outputs, fired_clocks, pushes, live) =
            Default::default();
        Self { table, queues, router, shards, fired_outputs, fired_clocks, pushes, live }
    }
}

impl<K: Key> Timers<K> {
    pub(super) fn len(&self) -> usize {
        self.live.iter().sum()
    }

    pub(super) fn has_event_timers(&self) -> bool {
        self.live[TimeDomain::Event as usize] > 0
    }

    /// The likeliest position of the key of `change`, which is then in the cache.
    pub(super) fn guess(&self, change: &KeyChange<K>) -> u32 {
        let Table { keys, deliveries } = &self.table;
        match change.done {
            Some(id) => {
                let position = deliveries[id.index()].position;
                keys.get(position).map_or(0, |_| position as u32)
            }
            None => keys.guess(&change.key),
        }
    }

    fn position(&mut self, key: Option<K>) -> usize {
        let keys = self.table.keys.len();
        let position = self.table.keys.find_or_insert(key, || KeyTimers::Armed(Armed::default()));
        if self.table.keys.len() > keys {
            self.assign_shard(position);
        }
        position
    }

    fn assign_shard(&mut self, position: usize) {
        if let Some((at, router)) = &self.router {
            self.shards.resize(self.shards.len().max(position + 1), 0);
            self.shards[position] = router(*at, self.table.keys.key(position).as_ref()) as u32;
        }
    }

    pub(super) fn route(&mut self, at: TransformId, router: &Router<K>) {
        self.router = Some((at, router.clone()));
        self.rebuild();
    }

    pub(super) fn shard_of(&self, id: DeliveryId) -> usize {
        shard_at(&self.shards, self.table.deliveries[id.index()].position)
    }

    /// Applies `changes` in order, and then ends the key's delivery if it is `done`.
    pub(super) fn change(
        &mut self,
        key: Option<K>,
        changes: &[TimerChange],
        done: Option<DeliveryId>,
        now: Timestamp,
    ) {
        let position = match done {
            Some(id) => self.table.deliveries[id.index()].position,
            None => self.position(key),
        };
        let before = self.table.ranks(position);
        if let (None, KeyTimers::Open(id)) = (done, &self.table.keys[position]) {
            let OpenDelivery { fired, unchanged, .. } = &mut self.table.deliveries[id.index()];
            let all = || Box::new(fired.iter().map(|(timer, _)| timer.name()).collect());
            let unchanged = unchanged.get_or_insert_with(all);
            for TimerChange::Set(timer) | TimerChange::Delete(timer) in changes {
                unchanged.remove(&timer.name());
            }
        }
        let armed = self.table.armed(position);
        for change in changes {
            let gone = match *change {
                TimerChange::Set(timer) => {
                    self.live[timer.domain() as usize] += 1;
                    let gone = armed.set(timer, now);
                    if let Some((_, since)) = gone.filter(|(old, _)| *old == timer) {
                        armed.set(timer, since);
                    }
                    gone
                }
                TimerChange::Delete(timer) => armed.delete(timer.name()),
            };
            if let Some((timer, _)) = gone {
                self.live[timer.domain() as usize] -= 1;
            }
        }
        if let Some(id) = done {
            let open = self.table.deliveries.remove(id.index());
            open.fired.iter().for_each(|(timer, _)| self.live[timer.domain() as usize] -= 1);
            self.fired_outputs.clear(id.index());
            self.fired_clocks.clear(id.index());
            self.table.keys[position] = KeyTimers::Armed(open.armed);
        }
        self.rerank(position, before);
        self.tidy();
    }

    /// Ends a delivery that nobody has seen, and returns its key, with those of its timers that
    /// would still be armed if it had never been opened.
    pub(super) fn take_back(&mut self, id: DeliveryId) -> (Option<K>, FiredTimers) {
        let OpenDelivery { position, fired, unchanged, armed, .. } =
            &self.table.deliveries[id.index()];
        let (key, mut fired) = (self.table.keys.key(*position).clone(), fired.clone());
        // A checkpoint keeps what is armed, and not what had changed.
        fired.retain(|(timer, _)| armed.get(timer.name()).is_none());
        fired.retain(|(timer, _)| unchanged.as_ref().is_none_or(|it| it.contains(&timer.name())));
        self.change(None, &[], Some(id), NEVER);
        (key, fired)
    }

    /// The key of an open delivery, if an earlier taker has had that delivery.
    pub(super) fn key_if_seen(&self, id: DeliveryId) -> Option<&Option<K>> {
        let open = &self.table.deliveries[id.index()];
        open.seen.then(|| self.table.keys.key(open.position))
    }

    /// Queues a key under each of its ranks that has changed, or forgets it if it has no timers.
    fn rerank(&mut self, position: usize, before: Ranks) {
        if matches!(&self.table.keys[position], KeyTimers::Armed(armed) if armed.is_empty()) {
            return self.table.keys.remove(position);
        }
        for (rank, time) in self.table.ranks(position).into_iter().enumerate() {
            if time != before[rank] && time != NEVER {
                let is_ready = rank < READY.len();
                let shard = if is_ready { shard_at(&self.shards, position) } else { 0 };
                if shard >= self.queues.len() {
                    self.queues.resize_with(shard + 1, Default::default);
                }
                self.queues[shard][rank].push(time, position);
                self.pushes += 1;
            }
        }
    }

    /// Gives back the memory of keys that have gone, and of entries that have gone stale.
    #[inline]
    fn tidy(&mut self) {
        let Table { keys, deliveries } = &mut self.table;
        if deliveries.is_empty() && is_sparse(keys.len(), deliveries.capacity()) {
            (*deliveries, self.fired_outputs, self.fired_clocks) = Default::default();
        }
        if keys.compact().is_some() || self.pushes > 3 * keys.capacity() + 256 {
            self.rebuild();
        }
    }

    fn rebuild(&mut self) {
        (self.queues, self.shards) = Default::default();
        for position in 0..self.table.keys.capacity() {
            let Some(timers) = self.table.keys.get(position) else { continue };
            if let KeyTimers::Open(id) = timers {
                self.table.deliveries[id.index()].position = position;
            }
            self.assign_shard(position);
            self.rerank(position, [NEVER; 6]);
        }
        self.pushes = 0;
    }

    #[inline(always)]
    fn least_by(&mut self, shard: usize, rank: Rank) -> Option<(Timestamp, usize)> {
        let queue =
            Some(&mut self.queues.get_mut(shard)?[rank as usize]).filter(|it| !it.is_empty())?;
        queue.least(|time, position| {
            let ranked = match self.table.only_timer(position) {
                Some(at) => at == time && matches!(rank, Rank::EventAndOutput),
                None => self.table.ranks(position)[rank as usize] == time,
            };
            // Another key, of another shard, may have taken the position.
            ranked && (rank as usize >= READY.len() || shard_at(&self.shards, position) == shard)
        })
    }

    /// The earliest timer that is due, given the time in each domain, and its key's position.
    #[inline]
    pub(super) fn earliest_due(
        &mut self,
        shard: usize,
        now: [Timestamp; 3],
    ) -> Option<(Timestamp, usize)> {
        let mut earliest = None;
        for (rank, domain) in READY {
            if self.live[domain as usize] > 0
                && now[domain as usize] > Timestamp::MIN
                && let Some(due) =
                    self.least_by(shard, rank).filter(|(at, _)| *at < now[domain as usize])
            {
                earliest = Some(earliest.map_or(due, |other| due.min(other)));
            }
        }
        earliest
    }

    /// The position of `key`, if it has no open delivery and a timer no later than `latest` is due.
    #[cfg(feature = "trace")]
    pub(super) fn due_by(
        &self,
        key: &Option<K>,
        latest: Timestamp,
        now: [Timestamp; 3],
    ) -> Option<usize> {
        self.table.keys.find(key).filter(|&position| {
            let ranks = self.table.ranks(position);
            let mut ready =
                READY.iter().map(|&(rank, domain)| (ranks[rank as usize], now[domain as usize]));
            ready.any(|(at, now)| at <= latest && at < now)
        })
    }

    /// The delivery of `key`, if it is waiting to be handed out again.
    #[cfg(feature = "trace")]
    pub(super) fn queued(&self, key: &Option<K>) -> Option<DeliveryId> {
        let KeyTimers::Open(id) = self.table.keys[self.table.keys.find(key)?] else { return None };
        (self.table.deliveries[id.index()].state == TimerState::Queued).then_some(id)
    }

    /// Opens a delivery with all that is due for the key at `position`.
    #[inline]
    pub(super) fn fire(&mut self, position: usize, now: [Timestamp; 3]) -> DeliveryId {
        if let Some(only) = self.table.armed(position).take_only() {
            let id = self.table.open(position);
            self.add_fired(id, only);
            return id;
        }
        let before = self.table.ranks(position);
        let id = self.table.open(position);
        for (domain, now) in TimeDomain::ALL.into_iter().zip(now) {
            while let Some(due) = self.table.armed(position).pop_due(domain, now) {
                self.add_fired(id, due);
            }
        }
        self.rerank(position, before);
        id
    }

    #[inline(always)]
    fn add_fired(&mut self, id: DeliveryId, (timer, since): (Timer, Timestamp)) {
        let lower = |tree: &mut MinTree, time: Timestamp| {
            tree.set(id.index(), time.min(tree.get(id.index())))
        };
        lower(&mut self.fired_outputs, timer.restraint());
        if timer.domain() != TimeDomain::Event {
            lower(&mut self.fired_clocks, timer.at());
        }
        self.table.deliveries[id.index()].fired.push((timer, since));
    }

    /// Notes who has an open delivery, and returns its key.
    #[inline]
    pub(super) fn set_state(&mut self, id: DeliveryId, state: TimerState) -> &Option<K> {
        let open = &mut self.table.deliveries[id.index()];
        open.state = state;
        open.seen |= state == TimerState::Dropped;
        self.table.keys.key(open.position)
    }

    #[inline(always)]
    pub(super) fn hand_out(&mut self, transform: TransformId, id: DeliveryId) -> Fired<K> {
        let key = self.set_state(id, TimerState::Fired).clone();
        let timers = match &self.table.deliveries[id.index()].fired[..] {
            &[(only, _)] => TimerGroup::from_buf([only]),
            all => all.iter().map(|(timer, _)| *timer).collect(),
        };
        Fired { transform, id, key, timers }
    }

    /// Adds `timer` to the open delivery of `key`, which it returns if it is new. Add a key's
    /// timers in their order.
    #[cfg(feature = "serde")]
    pub(super) fn restore_fired(
        &mut self,
        key: Option<K>,
        timer: Timer,
        since: Timestamp,
    ) -> Option<DeliveryId> {
        let position = self.position(key);
        let (before, id) = (self.table.ranks(position), self.table.open(position));
        self.add_fired(id, (timer, since));
        self.table.deliveries[id.index()].seen = true;
        self.live[timer.domain() as usize] += 1;
        self.rerank(position, before);
        (self.table.deliveries[id.index()].fired.len() == 1).then_some(id)
    }

    /// Disarms every timer in `domains`, and returns them.
    pub(super) fn cancel(&mut self, domains: &[TimeDomain]) -> Vec<Item<K>> {
        let mut cancelled = Vec::new();
        for position in self.table.keys.positions().collect::<Vec<_>>() {
            let before = self.table.ranks(position);
            for &domain in domains {
                while let Some((timer, since)) = self.table.armed(position).pop_due(domain, NEVER) {
                    self.live[domain as usize] -= 1;
                    let key = self.table.keys.key(position).clone();
                    cancelled.push(Item::Timer { key, timer, since, state: TimerState::Armed });
                }
            }
            self.rerank(position, before);
        }
        self.tidy();
        cancelled
    }

    fn least_holder(&mut self) -> Option<(Timestamp, usize)> {
        let fired =
            self.fired_outputs.least().map(|(at, id)| (at, self.table.deliveries[id].position));
        let ready =
            (0..self.queues.len()).filter_map(|it| self.least_by(it, Rank::EventAndOutput)).min();
        [ready, self.least_by(0, Rank::Output), fired].into_iter().flatten().min()
    }

    /// Where the live timers hold the output watermark.
    pub(super) fn least_output(&mut self) -> Timestamp {
        self.least_holder().map_or(NEVER, |(time, _)| time)
    }

    /// Where the live timers limit synchronized time.
    pub(super) fn least_clock(&mut self) -> Timestamp {
        self.least_by(0, Rank::Clock)
            .map_or(NEVER, |(time, _)| time)
            .min(self.fired_clocks.least_time())
    }

    /// The timer behind [`least_output`](Self::least_output).
    pub(super) fn least(&mut self) -> Option<Item<K>> {
        let (time, position) = self.least_holder()?;
        self.table.items(position).find(|item| item.restraint() == time)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<K>> {
        self.table.keys.positions().flat_map(|position| self.table.items(position))
    }
}
