use std::mem;

use slab::Slab;
use smallvec::SmallVec;

use super::key_table::KeyTable;
use super::min_tree::MinTree;
use super::{Item, Key, Row, TimerChange, TimerState};
use crate::time::{TimeDomain, Timer, TimerSet, Timestamp};

/// The timers that one key is given at once.
pub(crate) type TimerGroup = SmallVec<[Timer; 1]>;

/// A delivery that has just been opened.
pub(crate) struct Fired<K> {
    pub(crate) key: Option<K>,
    pub(crate) timers: TimerGroup,
    pub(crate) row: Row,
}

/// The live timers of one transform: those that are armed, and those fired but not yet done.
///
/// Each key keeps its own timers in order, and the trees rank the keys. So taking the earliest keys
/// touches no other key, however many timers are live or due.
#[derive(Debug)]
pub(super) struct Timers<K> {
    keys: KeyTable<K, KeyTimers>,
    deliveries: Slab<OpenDelivery>,
    ranks: Ranks,
    /// How many timers are live in each domain.
    live: [usize; 3],
}

/// Each timer is noted with the clock reading at which it was set.
#[derive(Debug, Default)]
struct KeyTimers {
    armed: TimerSet<Timestamp>,
    /// Its place in `deliveries`.
    open: Option<u32>,
}

type NotedTimers = SmallVec<[(Timer, Timestamp); 1]>;

impl KeyTimers {
    fn pop_all_due(&mut self, now: [Timestamp; 3]) -> (NotedTimers, TimerGroup) {
        let mut due = NotedTimers::new();
        for (domain, now) in TimeDomain::ALL.into_iter().zip(now) {
            due.extend(std::iter::from_fn(|| self.armed.pop_due(domain, now)));
        }
        let group = due.iter().map(|(timer, _)| *timer).collect();
        (due, group)
    }
}

#[derive(Debug, Default)]
struct OpenDelivery {
    timers: NotedTimers,
    dropped: bool,
}

#[derive(Debug, Default)]
struct Ranks {
    /// By domain, each key's earliest armed timer. A key with an open delivery is left out.
    ready: [MinTree; 3],
    /// Each key's least output among its live timers.
    output: MinTree,
    /// Each key's earliest live processing or synchronized timer.
    clock: MinTree,
}

impl Ranks {
    #[inline(always)]
    fn update(&mut self, position: usize, key: &KeyTimers, deliveries: &Slab<OpenDelivery>) {
        match (&key.armed, key.open) {
            (TimerSet::One((timer, _)), None) if timer.domain() == TimeDomain::Event => {
                self.rank_event_timer(position, timer.at(), timer.restraint());
            }
            (armed, None) if armed.is_empty() => {
                self.rank_event_timer(position, Timestamp::MAX, Timestamp::MAX);
            }
            _ => self.rank_any(position, key, deliveries),
        }
    }

    /// For the usual key, which has one event timer or none.
    #[inline(always)]
    fn rank_event_timer(&mut self, position: usize, at: Timestamp, output: Timestamp) {
        let [event, processing, synchronized] = &mut self.ready;
        event.set(position, at);
        self.output.set(position, output);
        processing.clear(position);
        synchronized.clear(position);
        self.clock.clear(position);
    }

    fn rank_any(&mut self, position: usize, key: &KeyTimers, deliveries: &Slab<OpenDelivery>) {
        let at = |timer: Option<Timer>| timer.map_or(Timestamp::MAX, |timer| timer.at());
        let first = TimeDomain::ALL.map(|domain| at(key.armed.first(domain)));
        let mut clock = first[1].min(first[2]);
        let least = key.armed.least_restraint();
        let mut output = least.map_or(Timestamp::MAX, |(timer, _)| timer.restraint());
        for (timer, _) in key.open.iter().flat_map(|&open| &deliveries[open as usize].timers) {
            output = output.min(timer.restraint());
            if timer.domain() != TimeDomain::Event {
                clock = clock.min(timer.at());
            }
        }
        for (ready, first) in self.ready.iter_mut().zip(first) {
            ready.set(position, if key.open.is_some() { Timestamp::MAX } else { first });
        }
        self.output.set(position, output);
        self.clock.set(position, clock);
    }
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self {
            keys: KeyTable::default(),
            deliveries: Slab::new(),
            ranks: Ranks::default(),
            live: [0; 3],
        }
    }
}

impl<K: Key> Timers<K> {
    pub(super) fn len(&self) -> usize {
        self.live.iter().sum()
    }

    #[inline]
    pub(super) fn warm(&self, key: &Option<K>) -> u32 {
        self.keys.warm(key)
    }

    pub(super) fn has_event_timers(&self) -> bool {
        self.live[TimeDomain::Event as usize] > 0
    }

    /// Applies `changes` in order, and then ends the key's delivery if it is `done`.
    #[inline]
    pub(super) fn change(
        &mut self,
        key: Option<K>,
        changes: &[TimerChange],
        done: Option<Row>,
        now: Timestamp,
    ) {
        let guess = done.map(|row| row.0 as usize).filter(|&at| self.keys.is_at(at, &key));
        let position = guess.unwrap_or_else(|| self.keys.find_or_insert(key, KeyTimers::default));
        let timers = &mut self.keys[position];
        for change in changes {
            let gone = match *change {
                TimerChange::Set(timer) => {
                    self.live[timer.domain() as usize] += 1;
                    let gone = timers.armed.set(timer, now);
                    if let Some((_, since)) = gone.filter(|(old, _)| *old == timer) {
                        timers.armed.set(timer, since);
                    }
                    gone
                }
                TimerChange::Delete(timer) => timers.armed.delete(timer.name()),
            };
            if let Some((timer, _)) = gone {
                self.live[timer.domain() as usize] -= 1;
            }
        }
        if done.is_some()
            && let Some(open) = timers.open.take()
        {
            for (timer, _) in &self.deliveries.remove(open as usize).timers {
                self.live[timer.domain() as usize] -= 1;
            }
        }
        self.ranks.update(position, timers, &self.deliveries);
        if timers.armed.is_empty() && timers.open.is_none() {
            self.keys.remove(position);
            self.compact();
        }
    }

    #[inline]
    fn compact(&mut self) {
        if self.keys.compact() {
            self.ranks = Ranks::default();
            let mut old = mem::take(&mut self.deliveries);
            // Compaction leaves no gaps among the keys.
            for position in 0..self.keys.len() {
                if let Some(open) = &mut self.keys[position].open {
                    *open = self.deliveries.insert(old.remove(*open as usize)) as u32;
                }
                self.ranks.update(position, &self.keys[position], &self.deliveries);
            }
        }
    }

    /// The earliest timer of `domain` that could be handed out.
    #[inline]
    pub(super) fn earliest_ready(&mut self, domain: TimeDomain) -> Timestamp {
        self.ranks.ready[domain as usize].least_time()
    }

    /// Opens a delivery for the key with the earliest due timer, given the time in each domain.
    #[inline]
    pub(super) fn fire(&mut self, now: [Timestamp; 3]) -> Option<Fired<K>> {
        let earliest = self.ranks.ready.iter_mut().zip(now);
        let due = earliest.filter_map(|(ready, now)| ready.least().filter(|(at, _)| *at < now));
        let (_, position) = due.min()?;
        Some(self.open(position, now))
    }

    /// Opens a delivery for `key` if it has none and a timer at `at` is due, and says whether it did.
    #[cfg(feature = "trace")]
    pub(super) fn fire_key(&mut self, key: &Option<K>, at: Timestamp, now: [Timestamp; 3]) -> bool {
        let is_due = |&position: &usize| {
            let mut domains = self.ranks.ready.iter().zip(now);
            domains.any(|(ready, now)| ready.get(position) == at && at < now)
        };
        self.keys.find(key).filter(is_due).map(|position| self.open(position, now)).is_some()
    }

    /// Opens a delivery for a key that has a timer due.
    #[inline(always)]
    fn open(&mut self, position: usize, now: [Timestamp; 3]) -> Fired<K> {
        let timers = &mut self.keys[position];
        let (due, group) = match timers.armed.take_only() {
            Some(only) => (SmallVec::from_buf([only]), TimerGroup::from_buf([only.0])),
            None => timers.pop_all_due(now),
        };
        let open = OpenDelivery { timers: due, dropped: false };
        timers.open = Some(self.deliveries.insert(open) as u32);
        // Firing lifts no restraint, so only these ranks change.
        self.ranks.ready.iter_mut().for_each(|ready| ready.clear(position));
        Fired { key: self.keys.key(position).clone(), timers: group, row: Row(position as u32) }
    }

    /// Notes whether the token for the delivery of `key` is lost, and returns its timers.
    pub(super) fn set_dropped(&mut self, key: &Option<K>, dropped: bool) -> Option<TimerGroup> {
        let position = self.keys.find(key)?;
        let open = &mut self.deliveries[self.keys[position].open? as usize];
        open.dropped = dropped;
        Some(open.timers.iter().map(|(timer, _)| *timer).collect())
    }

    /// Adds `timer` to the open delivery of `key`, and says whether it is the first there.
    #[cfg(feature = "serde")]
    pub(super) fn restore_fired(&mut self, key: Option<K>, timer: Timer, since: Timestamp) -> bool {
        let position = self.keys.find_or_insert(key, KeyTimers::default);
        let new = || self.deliveries.insert(OpenDelivery::default()) as u32;
        let place = *self.keys[position].open.get_or_insert_with(new);
        let open = &mut self.deliveries[place as usize];
        open.timers.insert(open.timers.partition_point(|other| other.0 < timer), (timer, since));
        let first = open.timers.len() == 1;
        self.live[timer.domain() as usize] += 1;
        self.ranks.update(position, &self.keys[position], &self.deliveries);
        first
    }

    /// Disarms every processing and synchronized timer, and returns them.
    pub(super) fn cancel_clock_timers(&mut self) -> Vec<Item<K>> {
        let mut cancelled = Vec::new();
        for position in self.keys.positions().collect::<Vec<_>>() {
            for domain in [TimeDomain::Processing, TimeDomain::Synchronized] {
                while let Some(armed) = self.keys[position].armed.pop_due(domain, Timestamp::MAX) {
                    self.live[domain as usize] -= 1;
                    cancelled.push(self.item(position, armed, TimerState::Armed));
                }
            }
            let timers = &self.keys[position];
            self.ranks.update(position, timers, &self.deliveries);
            if timers.armed.is_empty() && timers.open.is_none() {
                self.keys.remove(position);
            }
        }
        self.compact();
        cancelled
    }

    /// Where the live timers hold the output watermark.
    #[inline]
    pub(super) fn least_output(&mut self) -> Timestamp {
        self.ranks.output.least_time()
    }

    /// Where the live timers limit synchronized time.
    #[inline]
    pub(super) fn least_clock(&mut self) -> Timestamp {
        self.ranks.clock.least_time()
    }

    /// The timer behind [`least_output`](Self::least_output).
    pub(super) fn least(&mut self) -> Option<Item<K>> {
        let (_, position) = self.ranks.output.least()?;
        let armed = self.keys[position].armed.least_restraint();
        let armed = armed.map(|armed| (armed, TimerState::Armed));
        let (timer, state) =
            self.fired(position).chain(armed).min_by_key(|((timer, _), _)| timer.restraint())?;
        Some(self.item(position, timer, state))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<K>> {
        self.keys.positions().flat_map(move |position| {
            let armed = self.keys[position].armed.iter().map(|armed| (armed, TimerState::Armed));
            let live = self.fired(position).chain(armed);
            live.map(move |(timer, state)| self.item(position, timer, state))
        })
    }

    fn fired(&self, position: usize) -> impl Iterator<Item = ((Timer, Timestamp), TimerState)> {
        self.keys[position].open.iter().flat_map(|&open| {
            let open = &self.deliveries[open as usize];
            let state = if open.dropped { TimerState::Dropped } else { TimerState::Fired };
            open.timers.iter().map(move |timer| (*timer, state))
        })
    }

    fn item(&self, position: usize, timer: (Timer, Timestamp), state: TimerState) -> Item<K> {
        Item::Timer { key: self.keys.key(position).clone(), timer: timer.0, since: timer.1, state }
    }
}
