//! The backend of interval joins, inner and outer.
//!
//! An event is matched as it comes, and then kept under its key. One queue for the whole shard says
//! when each has had its last chance.

use std::mem;
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::series::Series;
use super::{KeyOf, LATE_FIRST, LATE_SECOND, Value};
use crate::executor::flow::{Either, Stretch};
use crate::executor::shard::{
    Backend, Calls, Counts, Effects, Events, Item, Pending, Route, Shares, Table as Slots,
};
use crate::executor::steps::timeline::{LAST_DUE, Timeline};
use crate::executor::{Event, JobError, SideOutput};
use crate::sync::Arc;
use crate::{Key, Timer, Timestamp};

/// What an [outer join](crate::executor::Job::outer_interval_join) has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Joined<L, R> {
    /// A left and a right event that match.
    Both(L, R),
    /// A left event that has matched nothing.
    Left(L),
    /// A right event that has matched nothing.
    Right(R),
}

/// What a job has said of one join.
pub(super) struct Rules<K, L, R, J> {
    left_key: KeyOf<L, K>,
    right_key: KeyOf<R, K>,
    before: Duration,
    after: Duration,
    join: J,
}

impl<K, L, R, J> Rules<K, L, R, J> {
    pub(super) fn new(
        left_key: impl Fn(&L) -> K + Send + Sync + 'static,
        right_key: impl Fn(&R) -> K + Send + Sync + 'static,
        before: Duration,
        after: Duration,
        join: J,
    ) -> Self {
        // Times differ by whole milliseconds, and subtracting a fraction would round it up.
        let [before, after] =
            [before, after].map(|it| Duration::new(it.as_secs(), it.subsec_millis() * 1_000_000));
        Self { left_key: Box::new(left_key), right_key: Box::new(right_key), before, after, join }
    }

    /// The times of the other side's events that match one of `side` at `at`.
    #[inline]
    fn matching(&self, side: Side, at: Timestamp) -> RangeInclusive<Timestamp> {
        match side {
            Side::Left => at - self.before..=at + self.after,
            Side::Right => at - self.after..=at + self.before,
        }
    }

    #[inline]
    fn last_chance(&self, side: Side, at: Timestamp) -> Timestamp {
        LAST_DUE.min(*self.matching(side, at).end())
    }
}

/// Makes a join's results.
pub(super) trait Join<L, R>: Send + Sync + 'static {
    type Output: Send + Sync + 'static;
    /// Whether an event that has matched nothing can have a result.
    const IS_OUTER: bool;

    fn results(&self, joined: Joined<&L, &R>) -> impl IntoIterator<Item = Self::Output>;
}

pub(super) struct Inner<F>(pub(super) F);
pub(super) struct Outer<F>(pub(super) F);

impl<L, R, O, F> Join<L, R> for Inner<F>
where
    O: Send + Sync + 'static,
    F: Fn(&L, &R) -> O + Send + Sync + 'static,
{
    type Output = O;
    const IS_OUTER: bool = false;

    #[inline]
    fn results(&self, joined: Joined<&L, &R>) -> impl IntoIterator<Item = O> {
        match joined {
            Joined::Both(left, right) => Some(self.0(left, right)),
            Joined::Left(_) | Joined::Right(_) => None,
        }
    }
}

impl<L, R, I, F> Join<L, R> for Outer<F>
where
    I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    F: Fn(Joined<&L, &R>) -> I + Send + Sync + 'static,
{
    type Output = I::Item;
    const IS_OUTER: bool = true;

    #[inline]
    fn results(&self, joined: Joined<&L, &R>) -> impl IntoIterator<Item = I::Item> {
        self.0(joined)
    }
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

pub(super) struct Entry<K, L, R> {
    pub(super) key: K,
    pub(super) lefts: Series<Kept<L>>,
    pub(super) rights: Series<Kept<R>>,
}

pub(super) struct Kept<T> {
    pub(super) value: T,
    /// While an event of an outer join has matched nothing: its rank among the step's events, which
    /// orders the results of those that have their last chance together.
    pub(super) unmatched: Option<NonZero<u64>>,
}

/// Where a kept event is.
#[derive(Clone, Copy)]
struct Place {
    slot: u32,
    side: Side,
    at: Timestamp,
}

pub(super) struct IntervalJoin<K, L, R, J> {
    rules: Arc<Rules<K, L, R, J>>,
    entries: Slots<Entry<K, L, R>>,
    /// Every kept event, at its last chance.
    expiries: Timeline<Place>,
}

impl<K: Key, L: Value, R: Value, J: Join<L, R>> IntervalJoin<K, L, R, J> {
    pub(super) fn new(rules: Arc<Rules<K, L, R, J>>) -> Self {
        Self { rules, entries: Slots::default(), expiries: Timeline::new() }
    }

    pub(super) fn entries(&self) -> &Slots<Entry<K, L, R>> {
        &self.entries
    }

    /// For a restore, which must end with [`list_expiries`](Self::list_expiries).
    pub(super) fn entry(&mut self, key: &K, hash: u32) -> &mut Entry<K, L, R> {
        self.entries.reserve(1);
        let slot = self.slot(key, hash);
        &mut self.entries[slot]
    }

    /// A new key gets an empty entry, for which there must be room.
    #[inline]
    fn slot(&mut self, key: &K, hash: u32) -> usize {
        self.entries.find(hash, |entry| entry.key == *key).unwrap_or_else(|| {
            let (lefts, rights) = (Series::default(), Series::default());
            self.entries.insert(hash, || Entry { key: key.clone(), lefts, rights })
        })
    }

    /// Makes the queue anew from the entries, which must be in the first slots.
    pub(super) fn list_expiries(&mut self) {
        let mut all = Vec::new();
        for (Entry { lefts, rights, .. }, slot) in self.entries.values().zip(0..) {
            let place = |side, at| Place { slot, side, at };
            all.extend(lefts.iter().map(|(at, it)| (it.unmatched, place(Side::Left, *at))));
            all.extend(rights.iter().map(|(at, it)| (it.unmatched, place(Side::Right, *at))));
        }
        all.sort_by_key(|(rank, _)| *rank);
        self.expiries = Timeline::new();
        for (_, place) in all {
            self.expiries.push(self.rules.last_chance(place.side, place.at), place);
        }
    }

    /// Emits what an event that is on time matches, and keeps it.
    #[inline]
    fn add(
        &mut self,
        item: &Item<K>,
        event: Either<'_, L, R>,
        rank: Option<NonZero<u64>>,
        effects: &mut Effects<J::Output>,
    ) {
        let slot = self.slot(&item.key, item.hash);
        let (Entry { lefts, rights, .. }, rules) = (&mut self.entries[slot], &*self.rules);
        let (at, carried) = (event.at(), event.watermark().max(effects.progress.input()));
        let mut unmatched = rank;
        let mut emit = |left: &L, right: &R, other_at: Timestamp| {
            unmatched = None;
            for result in rules.join.results(Joined::Both(left, right)) {
                effects.emit(Event::new(result, at.max(other_at), carried));
            }
        };
        let side = match event {
            Either::Main(left) => {
                rights.for_each_within(rules.matching(Side::Left, at), |right_at, right| {
                    right.unmatched = None;
                    emit(left.value(), &right.value, right_at);
                });
                lefts.insert(at, Kept { value: left.value().clone(), unmatched });
                Side::Left
            }
            Either::Second(right) => {
                lefts.for_each_within(rules.matching(Side::Right, at), |left_at, left| {
                    left.unmatched = None;
                    emit(&left.value, right.value(), left_at);
                });
                rights.insert(at, Kept { value: right.value().clone(), unmatched });
                Side::Right
            }
        };
        self.expiries.push(rules.last_chance(side, at), Place { slot: slot as u32, side, at });
    }

    /// Frees an event that has had its last chance, and emits its results if it has matched nothing.
    #[inline]
    fn expire(&mut self, last_chance: Timestamp, place: Place, effects: &mut Effects<J::Output>) {
        let (entry, join) = (&mut self.entries[place.slot as usize], &self.rules.join);
        let mut emit = |joined: Joined<&L, &R>, unmatched: Option<NonZero<u64>>| {
            if let Some(rank) = unmatched {
                for result in join.results(joined) {
                    effects.emit(Event::new(result, last_chance, last_chance));
                }
                effects.mark_timer(last_chance, rank.get(), last_chance);
            }
        };
        match place.side {
            Side::Left => {
                let left = entry.lefts.remove_first_from(place.at);
                emit(Joined::Left(&left.value), left.unmatched);
            }
            Side::Right => {
                let right = entry.rights.remove_first_from(place.at);
                emit(Joined::Right(&right.value), right.unmatched);
            }
        }
        if entry.lefts.is_empty() && entry.rights.is_empty() {
            self.entries.remove(place.slot as usize);
        }
    }

    fn timer(&self, last_chance: Timestamp, place: &Place) -> (K, Pending) {
        let key = self.entries[place.slot as usize].key.clone();
        (key, Pending::Timer(Timer::event(last_chance)))
    }
}

impl<K: Key, L: Value, R: Value, J: Join<L, R>> Backend for IntervalJoin<K, L, R, J> {
    type Key = K;
    type Input = L;
    type Output = J::Output;
    type Combined = ();
    type Router = Arc<Rules<K, L, R, J>>;

    fn router(&self) -> Self::Router {
        self.rules.clone()
    }

    fn attempt(&mut self, _: bool) -> impl Calls<Self> {
        self
    }

    fn earliest(&mut self) -> Vec<(K, Pending)> {
        let first = self.expiries.first().filter(|_| J::IS_OUTER);
        Vec::from_iter(first.map(|place| self.timer(self.expiries.due(), place)))
    }

    fn counts(&self) -> Counts {
        Counts::of_event_timers(self.entries.len(), self.expiries.len())
    }

    fn abandon(&mut self) -> Vec<(K, Pending)> {
        let timers = self.expiries.iter().map(|(at, place)| self.timer(*at, place)).collect();
        *self = Self::new(self.rules.clone());
        timers
    }

    fn is_sparse(&self) -> bool {
        self.entries.is_sparse()
    }

    fn shrink(&mut self) {
        let old = mem::take(&mut self.entries);
        self.entries.reserve(old.len());
        for (hash, entry) in old.into_values() {
            self.entries.insert(hash, || entry);
        }
        self.list_expiries();
    }
}

impl<K: Key, L: Value, R: Value, J: Join<L, R>> Calls<IntervalJoin<K, L, R, J>>
    for &mut IntervalJoin<K, L, R, J>
{
    fn carried(&self, events: &Events<'_, K, L>, item: &Item<K>) -> Timestamp {
        events.stretch.either::<L, R>(item.offset as usize).watermark()
    }

    fn take_events(
        &mut self,
        events: &Events<'_, K, L>,
        effects: &mut Effects<J::Output>,
    ) -> Result<usize, JobError> {
        for (taken, item) in events.items[events.range.clone()].iter().enumerate() {
            let event = events.stretch.either(item.offset as usize);
            if !effects.admits(event.watermark().min(events.segment.limit()), self.expiries.due()) {
                return Ok(taken);
            }
            let is_dropped = match event {
                Either::Main(left) => effects.drop_if_late(left, &SideOutput::new(LATE_FIRST)),
                Either::Second(right) => effects.drop_if_late(right, &SideOutput::new(LATE_SECOND)),
            };
            let number = events.number(item);
            if !is_dropped {
                self.entries.reserve(1);
                self.add(item, event, NonZero::new(number + 1).filter(|_| J::IS_OUTER), effects);
            }
            effects.mark_event(number, self.hold());
        }
        Ok(events.range.len())
    }

    fn first_event_timer(&self) -> Timestamp {
        self.expiries.due()
    }

    fn fire_event_timers(&mut self, effects: &mut Effects<J::Output>) -> Result<(), JobError> {
        let due = self.expiries.due();
        while self.expiries.due() == due
            && !effects.is_full()
            && let Some((last_chance, place)) = self.expiries.pop_before(Timestamp::MAX)
        {
            self.expire(last_chance, place, effects);
        }
        if J::IS_OUTER && self.expiries.due() != due {
            // It follows the results of every shard for that time.
            effects.mark_timer(due, u64::MAX, self.hold());
        }
        Ok(())
    }

    /// An inner join emits nothing when an event expires, so it holds nothing back.
    fn hold(&self) -> Timestamp {
        if J::IS_OUTER { self.expiries.due() } else { Timestamp::MAX }
    }
}

impl<K: Key, L: Value, R: Value, J: Join<L, R>> Route<K, ()> for Arc<Rules<K, L, R, J>> {
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<K, ()>) {
        for offset in 0..stretch.len() {
            let key = match stretch.either::<L, R>(offset) {
                Either::Main(left) => (self.left_key)(left.value()),
                Either::Second(right) => (self.right_key)(right.value()),
            };
            shares.add(key, offset);
        }
    }
}
