//! The backend of as-of joins and side inputs, which look each event up in a table.
//!
//! The router gives a shard its versions apart from its events, so they go into the table before
//! anything else in their stretch. An event waits only until the table's own watermark has passed it.
//! Since the step's other input may still be behind, older versions are kept until the step's has.

use super::table::{Table, TableView, Versions};
use super::{KeyOf, LATE_FIRST, LATE_SECOND, Value};
use crate::executor::flow::Stretch;
use crate::executor::shard::{Backend, Calls, Counts, Effects, Events, Pending, Route, Shares};
use crate::executor::steps::timeline::Timeline;
use crate::executor::{Event, JobError, SideOutput};
use crate::sync::Arc;
use crate::{Key, Timer, Timestamp};

/// Makes the results of an event of type `T` and key `K`, from a table of `V` by `Q`.
pub(super) trait Look<K, T, Q, V>: Send + Sync + 'static {
    type Output: Send + Sync + 'static;
    /// Every shard has the whole table. If not, an event's key and a version's are of one type, and a
    /// shard has those that it owns.
    const IS_BROADCAST: bool;

    fn results(
        &self,
        key: &K,
        event: &T,
        table: TableView<'_, Q, V>,
    ) -> impl IntoIterator<Item = Self::Output>;
}

pub(super) struct AsOf<F>(pub(super) F);
pub(super) struct SideInput<F>(pub(super) F);

impl<K: Key, T, V, I, F> Look<K, T, K, V> for AsOf<F>
where
    I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    F: Fn(&T, Option<&V>) -> I + Send + Sync + 'static,
{
    type Output = I::Item;
    const IS_BROADCAST: bool = false;

    #[inline]
    fn results(
        &self,
        key: &K,
        event: &T,
        table: TableView<'_, K, V>,
    ) -> impl IntoIterator<Item = I::Item> {
        self.0(event, table.get(key))
    }
}

impl<K, T, Q, V, I, F> Look<K, T, Q, V> for SideInput<F>
where
    I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    F: Fn(&T, TableView<'_, Q, V>) -> I + Send + Sync + 'static,
{
    type Output = I::Item;
    const IS_BROADCAST: bool = true;

    #[inline]
    fn results(
        &self,
        _: &K,
        event: &T,
        table: TableView<'_, Q, V>,
    ) -> impl IntoIterator<Item = I::Item> {
        self.0(event, table)
    }
}

/// What a job has said of one step.
pub(super) struct Rules<K, T, Q, V, F> {
    pub(super) key: KeyOf<T, K>,
    pub(super) table: Table<Q, V>,
    pub(super) look: F,
}

pub(super) struct Lookup<K, T, Q, V, F> {
    rules: Arc<Rules<K, T, Q, V, F>>,
    versions: Versions<Q, V>,
    /// Every version before this is in `versions`, or has been.
    table_watermark: Timestamp,
    waiting: Timeline<(K, T)>,
}

impl<K: Key, T: Value, Q: Key, V: Value, F: Look<K, T, Q, V>> Lookup<K, T, Q, V, F> {
    pub(super) fn new(rules: Arc<Rules<K, T, Q, V, F>>) -> Self {
        let table_watermark = if rules.table.is_timed() { Timestamp::MIN } else { Timestamp::MAX };
        Self { rules, versions: Versions::new(), table_watermark, waiting: Timeline::new() }
    }

    pub(super) fn versions(&self) -> &Versions<Q, V> {
        &self.versions
    }

    pub(super) fn waiting(&self) -> &Timeline<(K, T)> {
        &self.waiting
    }

    pub(super) fn key(&self, event: &T) -> K {
        (self.rules.key)(event)
    }

    pub(super) fn wait(&mut self, key: K, event: T, at: Timestamp) {
        self.waiting.push(at, (key, event));
    }

    #[inline]
    pub(super) fn add_version(&mut self, key: Q, at: Timestamp, value: Option<V>) {
        if self.rules.table.is_timed() {
            self.versions.insert(key, at, value);
        } else {
            self.versions.replace(key, value);
        }
    }

    #[inline]
    fn emit(&self, key: &K, event: Event<&T>, effects: &mut Effects<F::Output>) {
        let (at, carried) = (event.at(), event.watermark());
        for result in self.rules.look.results(key, event.into_value(), self.versions.view(at)) {
            effects.emit(Event::new(result, at, carried));
        }
    }

    /// Looks up the waiting events before `watermark` for as long as the bundle has room, and says
    /// whether that was all of them.
    fn release(&mut self, watermark: Timestamp, effects: &mut Effects<F::Output>) -> bool {
        let carried = self.waiting.due().min(effects.progress.input());
        while !effects.is_full()
            && let Some((at, (key, event))) = self.waiting.pop_before(watermark)
        {
            self.emit(&key, Event::new(&event, at, carried), effects);
        }
        self.waiting.due() >= watermark
    }
}

fn timer<K: Clone, T>(due: Timestamp, (key, _): &(K, T)) -> (K, Pending) {
    (key.clone(), Pending::Timer(Timer::event(due)))
}

impl<K: Key, T: Value, Q: Key, V: Value, F: Look<K, T, Q, V>> Backend for Lookup<K, T, Q, V, F> {
    type Key = K;
    type Input = T;
    type Output = F::Output;
    type Combined = Vec<(Q, Event<V>)>;
    type Router = Arc<Rules<K, T, Q, V, F>>;

    fn router(&self) -> Self::Router {
        self.rules.clone()
    }

    fn attempt(&mut self, _: bool) -> impl Calls<Self> {
        self
    }

    fn earliest(&mut self) -> Vec<(K, Pending)> {
        Vec::from_iter(self.waiting.first().map(|first| timer(self.waiting.due(), first)))
    }

    fn counts(&self) -> Counts {
        Counts::of_event_timers(self.versions.keys(), self.waiting.len())
    }

    fn abandon(&mut self) -> Vec<(K, Pending)> {
        let waiting = std::mem::replace(&mut self.waiting, Timeline::new());
        waiting.iter().map(|(at, event)| timer(*at, event)).collect()
    }

    fn is_sparse(&self) -> bool {
        self.versions.is_sparse()
    }

    fn shrink(&mut self) {
        self.versions.shrink();
    }
}

impl<K: Key, T: Value, Q: Key, V: Value, F: Look<K, T, Q, V>> Calls<Lookup<K, T, Q, V, F>>
    for &mut Lookup<K, T, Q, V, F>
{
    fn take_combined(
        &mut self,
        versions: Vec<(Q, Event<V>)>,
        stretch: &Stretch,
        effects: &mut Effects<F::Output>,
    ) {
        let passed = self.table_watermark.max(effects.progress.input());
        for (key, version) in versions {
            let at = version.at();
            if !self.rules.table.is_timed() || at >= passed.max(version.watermark()) {
                let value = self.rules.table.value(version.into_value());
                self.add_version(key, at, value);
            } else if !F::IS_BROADCAST || effects.shard == 0 {
                effects.drop_late(&version, &SideOutput::new(LATE_SECOND));
            }
        }
        effects.mark(self.hold());
        self.table_watermark = self.table_watermark.max(stretch.second_watermark);
    }

    fn catch_up(&mut self, effects: &mut Effects<F::Output>) -> bool {
        let is_done = self.release(self.table_watermark, effects);
        effects.mark(self.hold());
        is_done
    }

    fn take_events(
        &mut self,
        events: &Events<'_, K, T>,
        effects: &mut Effects<F::Output>,
    ) -> Result<usize, JobError> {
        let is_timed = self.rules.table.is_timed();
        for (taken, item) in events.items[events.range.clone()].iter().enumerate() {
            let event = events.event(item);
            if !effects.admits(events.watermark_at(event), self.waiting.due()) {
                return Ok(taken);
            }
            let (value, at) = (event.value(), event.at());
            if !is_timed {
                self.emit(&item.key, Event::new(value, at, event.watermark()), effects);
            } else if effects.drop_if_late(event, &SideOutput::new(LATE_FIRST)) {
                // It could need a version that has been freed.
            } else if at < self.table_watermark {
                self.emit(&item.key, Event::new(value, at, effects.progress.input()), effects);
            } else {
                self.wait(item.key.clone(), value.clone(), at);
            }
            effects.mark_event(events.number(item), self.hold());
        }
        Ok(events.range.len())
    }

    fn first_event_timer(&self) -> Timestamp {
        self.waiting.due()
    }

    /// The step's watermark gets to an event first only while the table is idle.
    fn fire_event_timers(&mut self, effects: &mut Effects<F::Output>) -> Result<(), JobError> {
        let due = self.waiting.due();
        self.release(effects.progress.input(), effects);
        effects.mark_timer(due, 0, self.hold());
        Ok(())
    }

    fn hold(&self) -> Timestamp {
        self.waiting.due()
    }

    /// Freeing emits nothing, so once for each bundle is enough.
    fn check(&mut self, effects: &Effects<F::Output>) -> Result<(), JobError> {
        self.versions.free(effects.progress.input().min(self.waiting.due()));
        Ok(())
    }
}

impl<K: Key, T: Value, Q: Key, V: Value, F: Look<K, T, Q, V>> Route<K, Vec<(Q, Event<V>)>>
    for Arc<Rules<K, T, Q, V, F>>
{
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<K, Vec<(Q, Event<V>)>>) {
        let Some(versions) = stretch.only_second::<V>() else {
            return shares.add_all(stretch, &self.key);
        };
        for version in versions {
            let key = self.table.key(version.value());
            if F::IS_BROADCAST {
                for versions in &mut shares.combined {
                    versions.push((key.clone(), version.clone()));
                }
            } else {
                let shard = shares.placement.owner(&key).shard;
                shares.combined[shard].push((key, version.clone()));
            }
        }
    }
}
