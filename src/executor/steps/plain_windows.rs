//! Windows that never merge and fire once, at their end. All the keys of a window fire together, so
//! each window has a table of its keys, and no key needs a timer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::Pane;
use super::windows::{UNASSIGNED, Windows};
use crate::executor::shard::{DROPPED, Effects, Events, Item, Store};
use crate::executor::{Event, SideOutput, Transform};
use crate::window::{Aggregate, Assigner, Timing, Window, end_timer};
use crate::{Key, Timer, Timestamp};

/// About how many times events join windows before the shard looks for what is due.
const STRETCH: usize = 512;

/// A window's keys, each with its accumulator and its hash.
type Table<K, A> = HashTable<(K, A, u32)>;

pub(super) struct PlainWindows<K, W, A> {
    tables: Vec<Table<K, A>>,
    /// The tables that no window has. They keep their memory for the next.
    spare: Vec<usize>,
    /// How many accumulators there are, and the most since memory was last given back.
    len: usize,
    most: usize,
    /// The buckets before this are empty in the earliest window, which may fire over many bundles.
    /// No event is processed meanwhile, so nothing moves in its table.
    fired_buckets: usize,
    /// Each open window with the number of its table, in two orders.
    by_window: HashMap<W, usize>,
    by_end: BinaryHeap<Reverse<(Timestamp, W, usize)>>,
    /// The latest two, since events that are out of order alternate across a window's end.
    recent: [Assignment; 2],
}

/// The table goes by both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The tables that the events of a span join.
#[derive(Default)]
struct Assignment {
    span: Span,
    tables: Vec<usize>,
}

/// A range of event times and one of watermarks, each as its start and its length.
#[derive(Clone, Copy, Default)]
struct Span([(i64, u64); 2]);

impl Span {
    fn covers(self, times: [Timestamp; 2]) -> bool {
        let within =
            |it: usize| (times[it].as_millis() - self.0[it].0).cast_unsigned() < self.0[it].1;
        within(0) & within(1)
    }
}

impl<K: Key, W: Window, A> PlainWindows<K, W, A> {
    pub(super) fn new() -> Self {
        let (tables, spare, len, most, fired_buckets, by_window, by_end, recent) =
            Default::default();
        Self { tables, spare, len, most, fired_buckets, by_window, by_end, recent }
    }

    /// How many accumulators there are, and each with its key and window.
    #[cfg(feature = "recovery")]
    pub(super) fn contents(&self) -> (usize, impl Iterator<Item = (&K, &W, &A)>) {
        let all = self.by_end.iter().flat_map(|Reverse((_, window, number))| {
            self.tables[*number].iter().map(move |(key, value, _)| (key, window, value))
        });
        (self.len, all)
    }

    /// Adds keys to `window`, and gives back the first that it has already. One at a time, a restore
    /// would take twice as long.
    pub(super) fn restore(
        &mut self,
        window: W,
        keys: impl ExactSizeIterator<Item = (K, A, u32)>,
    ) -> Result<(), K> {
        let number = self.open(window);
        let table = &mut self.tables[number];
        table.reserve(keys.len(), |it| widen(it.2));
        for new in keys {
            match table.entry(widen(new.2), |it| it.0 == new.0, |it| widen(it.2)) {
                Entry::Occupied(_) => return Err(new.0),
                Entry::Vacant(vacant) => vacant.insert(new),
            };
            self.len += 1;
        }
        Ok(())
    }

    /// The number of the table of `window`. If that is new, it must be given a key.
    fn open(&mut self, window: W) -> usize {
        *self.by_window.entry(window).or_insert_with_key(|window| {
            let number = self.spare.pop().unwrap_or_else(|| {
                self.tables.push(Table::default());
                self.tables.len() - 1
            });
            self.by_end.push(Reverse((window.max_timestamp(), window.clone(), number)));
            number
        })
    }

    /// Makes the windows of `at` that have not expired the first of `recent`. If there are none, it
    /// returns the counter for that.
    fn assign(
        &mut self,
        assigner: &impl Assigner<Window = W>,
        [at, watermark]: [Timestamp; 2],
    ) -> Result<(), &'static str> {
        let mut windows = assigner.assign(at).peekable();
        windows.peek().ok_or(UNASSIGNED)?;
        let (mut from, mut to) = (Timestamp::MIN.as_millis(), Timestamp::MAX.as_millis() + 1);
        let mut live = windows.filter(|window| {
            let last = window.max_timestamp();
            if last < watermark {
                from = from.max(last.as_millis() + 1);
            } else {
                to = to.min(last.as_millis() + 1);
            }
            last >= watermark
        });
        let first = live.next().ok_or(DROPPED)?;
        let mut tables = mem::take(&mut self.recent[1].tables);
        tables.clear();
        tables.extend([first].into_iter().chain(live).map(|window| self.open(window)));
        let Range { start, end } = assigner.same_windows(at);
        let times = (start.min(at).as_millis(), end.as_millis().max(at.as_millis() + 1));
        let span = Span([times, (from, to)].map(|(start, end)| (start, end.abs_diff(start))));
        self.recent[1] = mem::replace(&mut self.recent[0], Assignment { span, tables });
        Ok(())
    }
}

/// Adds `events` to `table` for as long as `span` covers them. Returns how many it added, and how many
/// of those were late.
fn add_span<X: Transform, G: Aggregate<X::Input>>(
    table: &mut Table<X::Key, G::Accumulator>,
    span: Span,
    events: &Events<'_, X>,
    aggregate: &G,
) -> (usize, u64) {
    let (mut done, mut late) = (0, 0);
    for (Item { key, hash, .. }, event) in events.iter() {
        let (at, watermark) = (event.at(), event.watermark().max(events.input));
        if !span.covers([at, watermark]) {
            break;
        }
        (done, late) = (done + 1, late + u64::from(at < watermark));
        match table.find_mut(widen(*hash), |it| it.0 == *key) {
            Some((_, accumulator, _)) => aggregate.add(accumulator, event.value()),
            None => {
                let mut new = (key.clone(), aggregate.empty(), *hash);
                aggregate.add(&mut new.1, event.value());
                table.insert_unique(widen(*hash), new, |it| widen(it.2));
            }
        }
    }
    (done, late)
}

impl<T, K, F, S, G> Store<Windows<T, F, S, G>> for PlainWindows<K, S::Window, G::Accumulator>
where
    Windows<T, F, S, G>: Transform<Key = K, Input = T, Output = Pane<K, S::Window, G::Accumulator>>,
    T: Clone + 'static,
    K: Key,
    S: Assigner<Window: Send + 'static>,
    G: Aggregate<T, Accumulator: Send + 'static>,
{
    fn events(
        &mut self,
        step: &Windows<T, F, S, G>,
        events: Events<'_, Windows<T, F, S, G>>,
        effects: &mut Effects<Windows<T, F, S, G>>,
    ) -> usize {
        let (assigner, aggregate) = step.windowing.parts();
        let times = |event: &Event<T>| [event.at(), event.watermark().max(events.input)];
        let is_late = |[at, watermark]: [Timestamp; 2]| u64::from(at < watermark);
        let (before, mut done, mut joins, mut late) = (self.len, 0, 0, 0);
        while joins < STRETCH
            && let Some((_, first)) = events.skip(done).iter().next()
        {
            let mut recent = &self.recent[usize::from(self.recent[1].span.covers(times(first)))];
            if !recent.span.covers(times(first)) {
                if let Err(counter) = self.assign(assigner, times(first)) {
                    if counter == DROPPED {
                        effects.drop_event(&SideOutput::new(DROPPED), || first.clone());
                    } else {
                        effects.count(counter, 1);
                    }
                    (done, joins, late) = (done + 1, joins + 1, late + is_late(times(first)));
                    continue;
                }
                recent = &self.recent[0];
            }
            // The events in a row that have the same windows go to one table after another.
            let rest = events.skip(done).take(1 + (STRETCH >> recent.tables.len().ilog2()));
            let (mut len, mut late_ones) = (0, 0);
            for &number in &recent.tables {
                let table = &mut self.tables[number];
                self.len -= table.len();
                (len, late_ones) = add_span(table, recent.span, &rest, aggregate);
                self.len += table.len();
            }
            late += late_ones;
            (done, joins) = (done + len, joins + len * recent.tables.len());
        }
        effects.totals.timers[0] += (self.len - before) as i64;
        effects.totals.late += late;
        done
    }

    fn fire(
        &mut self,
        watermark: Timestamp,
        limit: usize,
        effects: &mut Effects<Windows<T, F, S, G>>,
    ) {
        let mut fired = 0;
        while fired < limit
            && let Some(&Reverse((last, ref window, number))) = self.by_end.peek()
            && end_timer(window).at() < watermark
        {
            let table = &mut self.tables[number];
            let pane = |(key, accumulator, _)| {
                Event::new(Pane::new(key, window.clone(), accumulator, Timing::OnTime), last, last)
            };
            let (len, room) = (table.len(), limit - fired);
            fired += len.min(room);
            if len > room {
                let buckets = self.fired_buckets..;
                let take = |bucket| {
                    self.fired_buckets = bucket + 1;
                    Some(table.get_bucket_entry(bucket).ok()?.remove().0)
                };
                effects.main.events.extend(buckets.filter_map(take).take(room).map(pane));
            } else {
                effects.main.events.extend(table.drain().map(pane));
                // Emptying it costs as much as its capacity, however few keys the next window has.
                if mem::take(&mut self.fired_buckets) == 0 {
                    table.shrink_to(4 * len, |it| widen(it.2));
                }
                self.by_window.remove(window);
                self.by_end.pop();
                self.spare.push(number);
                self.recent.iter_mut().for_each(|recent| recent.span = Span::default());
            }
        }
        (self.most, self.len) = (self.most.max(self.len), self.len - fired);
        effects.totals.emitted += fired;
        effects.totals.timers[0] -= fired as i64;
    }

    fn first_timer(&self) -> Option<Timer> {
        self.by_end.peek().map(|Reverse((_, window, _))| end_timer(window))
    }

    fn first_key(&self) -> Option<&K> {
        let table = &self.tables[self.by_end.peek()?.0.2];
        (self.fired_buckets..table.num_buckets()).find_map(|it| Some(&table.get_bucket(it)?.0))
    }

    fn len(&self) -> usize {
        self.len
    }

    fn is_sparse(&self) -> bool {
        self.most > 1024 && self.len < self.most / 8
    }

    fn shrink(&mut self) {
        let Self { mut tables, by_window, .. } = mem::replace(self, Self::new());
        for (window, number) in by_window {
            let keys = mem::take(&mut tables[number]).into_iter();
            self.restore(window, keys).expect("a table has each key once");
        }
    }
}
