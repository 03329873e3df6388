//! Each key's timers, and what the key is ranked by.

use std::collections::HashSet;
use std::mem;

use slab::Slab;
use smallvec::SmallVec;

use super::key_table::KeyTable;
use super::{DeliveryId, Item, Key, TimerState};
use crate::time::{TimeDomain, Timer, TimerName, TimerSet, Timestamp};

/// The timers that one key is given at once.
pub(crate) type TimerGroup = SmallVec<[Timer; 1]>;

/// Each timer is noted with the clock reading at which it was set.
pub(super) type Armed = TimerSet<Timestamp>;
pub(super) type FiredTimers = SmallVec<[(Timer, Timestamp); 1]>;

pub(super) struct Table<K> {
    pub(super) keys: KeyTable<K, KeyTimers>,
    pub(super) deliveries: Slab<OpenDelivery>,
}

pub(super) enum KeyTimers {
    Armed(Armed),
    Open(DeliveryId),
}

pub(super) struct OpenDelivery {
    pub(super) position: usize,
    pub(super) fired: FiredTimers,
    pub(super) state: TimerState,
    /// Whether it has been dropped or restored, so that somebody may have begun to run it.
    pub(super) seen: bool,
    /// Once the key's timers have changed, those of `fired` that have been neither set nor deleted.
    #[expect(clippy::box_collection, reason = "few deliveries have one, and all would be larger")]
    pub(super) unchanged: Option<Box<HashSet<TimerName>>>,
    /// The key's other timers, which wait until this delivery is done.
    pub(super) armed: Armed,
}

/// What keys are ranked by. The first four are for the earliest timers that could fire.
#[derive(Clone, Copy)]
pub(super) enum Rank {
    Event,
    Processing,
    Synchronized,
    /// In place of both `Event` and `Output` where they are equal, as they usually are.
    EventAndOutput,
    /// The least output among the key's armed timers.
    Output,
    /// Its earliest armed processing or synchronized timer.
    Clock,
}

pub(super) const READY: [(Rank, TimeDomain); 4] = [
    (Rank::EventAndOutput, TimeDomain::Event),
    (Rank::Event, TimeDomain::Event),
    (Rank::Processing, TimeDomain::Processing),
    (Rank::Synchronized, TimeDomain::Synchronized),
];

pub(super) const NEVER: Timestamp = Timestamp::MAX;

/// A key's time in each [`Rank`].
pub(super) type Ranks = [Timestamp; 6];

/// No timer of a key can fire while it has an open delivery.
fn ranks_of(armed: &Armed, is_open: bool) -> Ranks {
    let first = |domain| armed.first(domain).map_or(NEVER, |timer| timer.at());
    let [event, processing, synchronized] = TimeDomain::ALL.map(first);
    let output = armed.least_restraint().map_or(NEVER, |(timer, _)| timer.restraint());
    let clock = processing.min(synchronized);
    if is_open {
        [NEVER, NEVER, NEVER, NEVER, output, clock]
    } else if event == output {
        [NEVER, processing, synchronized, event, NEVER, clock]
    } else {
        [event, processing, synchronized, NEVER, output, clock]
    }
}

impl<K: Key> Table<K> {
    /// The time of the usual key, which has one event timer that holds the output there. Without
    /// the short ways for such a key, timers take a third longer.
    #[inline(always)]
    pub(super) fn only_timer(&self, position: usize) -> Option<Timestamp> {
        let KeyTimers::Armed(TimerSet::One((timer, _))) = self.keys.get(position)? else {
            return None;
        };
        (timer.domain() == TimeDomain::Event && timer.at() == timer.restraint()).then(|| timer.at())
    }

    #[inline(always)]
    pub(super) fn ranks(&self, position: usize) -> Ranks {
        if let Some(at) = self.only_timer(position) {
            return [NEVER, NEVER, NEVER, at, NEVER, NEVER];
        }
        let (armed, is_open) = match self.keys.get(position) {
            None => return [NEVER; 6],
            Some(KeyTimers::Armed(armed)) => (armed, false),
            Some(KeyTimers::Open(id)) => (&self.deliveries[id.index()].armed, true),
        };
        if armed.is_empty() { [NEVER; 6] } else { ranks_of(armed, is_open) }
    }

    #[inline]
    pub(super) fn armed(&mut self, position: usize) -> &mut Armed {
        match &mut self.keys[position] {
            KeyTimers::Armed(armed) => armed,
            KeyTimers::Open(id) => &mut self.deliveries[id.index()].armed,
        }
    }

    /// The key's open delivery, which is new and empty if it had none.
    #[inline(always)]
    pub(super) fn open(&mut self, position: usize) -> DeliveryId {
        let id = DeliveryId(self.deliveries.vacant_key() as u32);
        let armed = match &mut self.keys[position] {
            KeyTimers::Open(id) => return *id,
            KeyTimers::Armed(armed) => mem::take(armed),
        };
        self.keys[position] = KeyTimers::Open(id);
        let (fired, state, seen, unchanged) = (SmallVec::new(), TimerState::Queued, false, None);
        self.deliveries.insert(OpenDelivery { position, fired, state, seen, unchanged, armed });
        id
    }

    pub(super) fn items(&self, position: usize) -> impl Iterator<Item = Item<K>> {
        let (open, armed) = match &self.keys[position] {
            KeyTimers::Armed(armed) => (None, armed),
            KeyTimers::Open(id) => {
                let open = &self.deliveries[id.index()];
                (Some(open), &open.armed)
            }
        };
        let fired = open.into_iter().flat_map(|open| open.fired.iter().map(|t| (*t, open.state)));
        let live = fired.chain(armed.iter().map(|timer| (timer, TimerState::Armed)));
        live.map(move |((timer, since), state)| Item::Timer {
            key: self.keys.key(position).clone(),
            timer,
            since,
            state,
        })
    }
}
