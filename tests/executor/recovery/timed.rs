//! Sorting and the joins give the result of a batch computation, on random streams and workers, with
//! and without crashes.

use std::collections::BTreeMap;
use std::convert::identity;
use std::time::Duration;

use fastrand::Rng;
use waterline::executor::recovery::{Checkpoints, Upgrade};
use waterline::executor::{
    BoxError, Context, Event, Job, Joined, SourceOptions, Stream, Table, Transform,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timer};

use super::support::{Counted, Memory, Published, crash, refusal, source};
use crate::support::{Item, collect, ms, span, values};

const BOUND: i64 = 8;
/// Set `WATERLINE_SEEDS` to try more.
const SEEDS: u64 = 12;
/// In place of an event's number.
const NOTHING: i64 = -1;

type Timed = (Item, i64);
/// The numbers of two events, as a rule.
type Row = (i64, i64);
/// Each with its time.
type Results = Vec<(Row, i64)>;
/// A step's results, and its late events.
type Outputs = (Stream<Row>, Stream<Item>);

/// Events with a key and a number. The even ones are on the left, and the odd on the right.
struct Case {
    seed: u64,
    /// One for each source.
    logs: Vec<Vec<Timed>>,
    /// Whether each side passes through a keyed step first.
    detours: [bool; 2],
}

fn side(item: &Item) -> usize {
    item.1 as usize % 2
}

fn key(item: &Item) -> u32 {
    item.0
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

struct Pass;

impl Transform for Pass {
    type Key = u32;
    type Input = Item;
    type Output = Item;
    type State = ();

    fn key(&self, item: &Item) -> u32 {
        item.0
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        _: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.emit(*event.value(), event.at());
        Ok(())
    }
}

impl Case {
    fn new(seed: u64) -> Self {
        let (mut random, sources) = (Rng::with_seed(seed), 1 + seed as usize % 2);
        let (mut logs, pace) = (vec![Vec::new(); sources], random.i64(1..6));
        for number in 0..200 {
            let (item, at) = ((random.u32(..5), number), number / pace - random.i64(0..12));
            logs[side(&item) % sources].push((item, at));
        }
        Self { seed, logs, detours: [random.bool(), random.bool()] }
    }

    /// The events that are on time, by side and in their order, and those that are late.
    fn judged(&self) -> ([Vec<Timed>; 2], Vec<Item>) {
        let (mut on_time, mut late) = ([Vec::new(), Vec::new()], Vec::new());
        for log in &self.logs {
            let mut watermark = i64::MIN;
            for &(item, at) in log {
                if at < watermark {
                    late.push(item);
                } else {
                    on_time[side(&item)].push((item, at));
                }
                watermark = watermark.max(at - BOUND);
            }
        }
        (on_time, sorted(late))
    }

    fn describe(&self, job: &mut Job) -> (Vec<Counted>, [Stream<Item>; 2]) {
        let generator = BoundedOutOfOrderness::new(span(BOUND as u64));
        let source =
            |n| job.saved_source(&format!("read {n}"), generator.clone(), SourceOptions::new());
        let (feeds, streams): (_, Vec<Stream<Item>>) = (0..self.logs.len()).map(source).unzip();
        let sides = [0, 1].map(|own| {
            let mut items = streams[own % streams.len()].clone();
            if streams.len() == 1 {
                let filter = move |item: &Item| (side(item) == own).then_some(*item);
                items = job.flat_map(&format!("side {own}"), &items, filter);
            }
            if self.detours[own] {
                items = job.saved_transform(&format!("pass {own}"), &items, Pass);
            }
            items
        });
        (feeds, sides)
    }

    /// Runs `steps` to the end, with random settings and pace, and returns its results. Checks that it
    /// returns and counts the late events, and that no result is late.
    fn run(
        &self,
        crashes: bool,
        steps: impl Fn(&mut Job, [Stream<Item>; 2]) -> Outputs,
    ) -> Results {
        let mut random = Rng::with_seed(2 * self.seed + u64::from(crashes));
        let (storage, results, late) = (Memory::default(), Published::new(), Published::new());
        let report = loop {
            let mut job = Job::with_checkpoints(storage.open().only_on_request())
                .threads(random.usize(1..5))
                .bundle_size([1, 2, 11, 16_384][random.usize(..4)])
                .queue_capacity(random.usize(1..4));
            let (feeds, sides) = self.describe(&mut job);
            let outputs = steps(&mut job, sides);
            results.attach(&mut job, "results", &outputs.0);
            late.attach(&mut job, "late", &outputs.1);

            let running = job.start().unwrap();
            let mut feeds: Vec<_> = feeds.into_iter().zip(&self.logs).collect();
            for _ in 0..if crashes { random.usize(..25) } else { usize::MAX } {
                let Some(place) = random.choice(0..feeds.len()) else { break };
                let (feed, log) = &mut feeds[place];
                let from = feed.position().unwrap_or(0);
                let to = log.len().min(from + random.usize(..16));
                feed.push_all_at(log[from..to].iter().map(|it| (it.0, ms(it.1))), to).unwrap();
                if to == log.len() {
                    feeds.swap_remove(place).0.close();
                }
                match random.u8(..8) {
                    0 => drop(running.handle().checkpoint().unwrap()),
                    1 => running.handle().request_checkpoint(),
                    2 | 3 => running.handle().settle().unwrap(),
                    _ => {}
                }
            }
            if feeds.is_empty() && (!crashes || random.bool()) {
                break running.join(Shutdown::Wait).unwrap();
            }
            crash(running, feeds);
        };

        let (seed, expected) = (self.seed, self.judged().1);
        assert_eq!(sorted(late.values()), expected, "seed {seed}");
        assert_eq!(report.counter("step", "dropped"), expected.len() as u64, "seed {seed}");
        assert!(results.events().iter().all(|result| !result.is_late()), "seed {seed}");
        results.events().iter().map(|result| (*result.value(), result.at().as_millis())).collect()
    }
}

fn cases() -> impl Iterator<Item = Case> {
    let seeds = std::env::var("WATERLINE_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    (0..seeds).map(Case::new)
}

fn both_late((results, first, second): (Stream<Row>, Stream<Item>, Stream<Item>)) -> Outputs {
    (results, first.union(&second))
}

#[test]
fn a_sort_goes_by_time_then_rank_then_input_then_arrival() {
    for case in cases() {
        let ranks = case.seed as u32 % 3 + 1;
        let rank = move |item: &Item| item.0 % ranks;
        let mut expected = case.judged().0.concat();
        expected.sort_by_key(|(item, at)| (*at, rank(item), side(item)));
        let expected: Vec<_> = expected.iter().map(|&(item, at)| ((item.1, NOTHING), at)).collect();
        for crashes in [false, true] {
            let results = case.run(crashes, |job, [left, right]| {
                let (items, late) = job.saved_sort_by_time("step", &left.union(&right), rank);
                (job.map("rows", &items, |item| (item.1, NOTHING)), late)
            });
            assert_eq!(results, expected, "seed {}", case.seed);
        }
    }
}

/// Passes an item on with its watermark, unless its key has had one in the last 5 ms, and says when it
/// forgets a key.
struct Deduplicate;

impl Transform for Deduplicate {
    type Key = u32;
    type Input = Item;
    type Output = Row;
    type State = i64;

    fn key(&self, item: &Item) -> u32 {
        item.0
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        first: &mut Option<i64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        if first.is_none() {
            *first = Some(event.value().1);
            cx.emit((event.value().1, cx.input_watermark().as_millis()), event.at());
            cx.set_timer(Timer::event(event.at() + span(5)));
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        first: &mut Option<i64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.emit((NOTHING, first.take().ok_or("no state")?), timer.at());
        Ok(())
    }
}

#[test]
fn after_a_sort_transforms_and_their_union_have_one_result_in_one_order() {
    for case in cases() {
        let mut items = case.judged().0.concat();
        items.sort_by_key(|(item, at)| (*at, side(item)));
        let (mut expected, mut remembered) = (Vec::new(), BTreeMap::new());
        for ((key, number), at) in items {
            if remembered.get(&key).is_none_or(|until| *until < at) {
                remembered.insert(key, at + 5);
                expected.extend([((number, at), at), ((NOTHING, number), at + 5)]);
            }
        }

        let copies = 1 + case.seed as usize / 2 % 2;
        let [once, crashing] = [false, true].map(|crashes| {
            case.run(crashes, |job, [left, right]| {
                let (items, late) = job.saved_sort_by_time("step", &left.union(&right), |_| ());
                let copy = |n| job.saved_transform(&format!("copy {n}"), &items, Deduplicate);
                let all = (0..copies).map(copy).reduce(|a, b| a.union(&b)).unwrap();
                (job.in_order("order", &all), late)
            })
        });
        assert_eq!(once, crashing, "seed {}", case.seed);
        assert_eq!(sorted(once), sorted(expected.repeat(copies)), "seed {}", case.seed);
    }
}

/// The pairs of a nested loop, and the events that are in none.
fn nested_loop(case: &Case, before: i64, after: i64) -> (Results, Results) {
    let ([lefts, rights], mut pairs) = (case.judged().0, Vec::new());
    for &(left, left_at) in &lefts {
        for &(right, right_at) in &rights {
            if left.0 == right.0 && (-before..=after).contains(&(right_at - left_at)) {
                pairs.push(((left.1, right.1), left_at.max(right_at)));
            }
        }
    }
    let is_alone = |it: &&Timed| pairs.iter().all(|((l, r), _)| *l != it.0.1 && *r != it.0.1);
    let lefts = lefts.iter().filter(is_alone).map(|it| ((it.0.1, NOTHING), it.1 + after));
    let rights = rights.iter().filter(is_alone).map(|it| ((NOTHING, it.0.1), it.1 + before));
    let alone = lefts.chain(rights).collect();
    (pairs, alone)
}

fn row(joined: Joined<&Item, &Item>) -> [Row; 1] {
    match joined {
        Joined::Both(left, right) => [(left.1, right.1)],
        Joined::Left(left) => [(left.1, NOTHING)],
        Joined::Right(right) => [(NOTHING, right.1)],
    }
}

#[test]
fn interval_joins_give_the_rows_of_a_nested_loop_and_keep_the_order_of_one_source() {
    for case in cases() {
        let (before, after) = (case.seed % 3, case.seed % 5);
        let (pairs, alone) = nested_loop(&case, before as i64, after as i64);
        assert!(!pairs.is_empty() && !alone.is_empty());
        for is_outer in [false, true] {
            let [once, crashing] = [false, true].map(|crashes| {
                case.run(crashes, |job, [left, right]| {
                    let (left, right, before, after) =
                        ((&left, key), (&right, key), span(before), span(after));
                    let (rows, late) = both_late(if is_outer {
                        job.saved_outer_interval_join("step", left, right, before, after, row)
                    } else {
                        job.saved_interval_join("step", left, right, before, after, |l, r| {
                            (l.1, r.1)
                        })
                    });
                    (job.in_order("order", &rows), late)
                })
            });
            if case.logs.len() == 1 {
                assert_eq!(once, crashing, "seed {}", case.seed);
            }
            let expected = sorted(pairs.iter().chain(alone.iter().filter(|_| is_outer)).copied());
            assert_eq!(
                [sorted(once), sorted(crashing)],
                [expected.clone(), expected],
                "seed {}",
                case.seed
            );
        }
    }
}

fn is_removal(version: &Item) -> bool {
    version.1 % 5 == 0
}

fn table(versions: &Stream<Item>) -> Table<u32, Item> {
    Table::new(versions, key).removing(is_removal)
}

/// The number of the version that `key` has at `at`.
fn version_of(versions: &[Timed], key: u32, at: i64) -> Option<i64> {
    let known = versions.iter().filter(|(version, since)| version.0 == key && *since <= at);
    let (latest, _) = known.max_by_key(|(version, since)| (*since, version.1))?;
    (!is_removal(latest)).then_some(latest.1)
}

#[test]
fn an_as_of_join_gives_each_event_the_version_of_its_own_time() {
    for case in cases() {
        let [events, versions] = case.judged().0;
        let expected = sorted(events.iter().map(|&((key, number), at)| {
            ((number, version_of(&versions, key, at).unwrap_or(NOTHING)), at)
        }));
        for crashes in [false, true] {
            let results = case.run(crashes, |job, [events, versions]| {
                let join =
                    |event: &Item, it: Option<&Item>| [(event.1, it.map_or(NOTHING, |it| it.1))];
                both_late(job.saved_as_of_join("step", (&events, key), table(&versions), join))
            });
            assert_eq!(sorted(results), expected, "seed {}", case.seed);
        }
    }
}

#[test]
fn a_side_input_gives_each_event_the_whole_table_of_its_own_time() {
    for case in cases() {
        let [events, versions] = &case.judged().0;
        let expected = sorted(events.iter().flat_map(|&((_, number), at)| {
            (0..5).filter_map(move |key| Some(((number, version_of(versions, key, at)?), at)))
        }));
        for crashes in [false, true] {
            let results = case.run(crashes, |job, [events, versions]| {
                let events = (&events, |event: &Item| event.1);
                both_late(job.saved_side_input("step", events, table(&versions), |event, table| {
                    Vec::from_iter(table.values().map(|version| (event.1, version.1)))
                }))
            });
            assert_eq!(sorted(results), expected, "seed {}", case.seed);
        }
    }
}

#[test]
fn an_untimed_table_is_restored_even_after_its_events_have_ended() {
    let storage = Memory::default();
    let start = |threads| {
        let mut job = storage.job(threads);
        let ((events, left), (versions, right)) =
            (source(&mut job, "events"), source(&mut job, "table"));
        let (rows, ..) =
            job.saved_side_input("step", (&left, key), table(&right).untimed(), |_, table| {
                [sorted(table.values().copied())]
            });
        let rows = collect(&mut job, "rows", &rows);
        (job.start().unwrap(), events, versions, rows)
    };
    let (running, events, mut versions, _rows) = start(2);
    versions
        .push_all_at([(1, 1), (2, 2), (1, 3), (2, 5), (3, 4)].map(|it| (it, ms(900))), 5)
        .unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, (events, versions));

    let (running, mut events, versions, rows) = start(3);
    events.push_all_at((0..9).map(|key| ((key, 0), ms(0))), 9).unwrap();
    events.close();
    running.handle().checkpoint().unwrap();
    assert_eq!(values(&rows), [[(1, 3), (3, 4)]; 9]);
    crash(running, versions);

    let (running, events, versions, _rows) = start(1);
    events.close();
    versions.close();
    running.join(Shutdown::Wait).unwrap();
}

/// Runs a job with each of the steps on the events of one case that it has not had. It ends with a
/// checkpoint after half of them, or else returns what it has made.
fn every_step(checkpoints: Checkpoints, is_interrupted: bool) -> Vec<(usize, Row)> {
    let (case, mut job) = (Case::new(1), Job::with_checkpoints(checkpoints).threads(2));
    let (mut feeds, [left, right]) = case.describe(&mut job);
    let (items, _) = job.saved_sort_by_time("sort", &left.union(&right), key);
    let (lefts, rights, reach) = ((&left, key), (&right, key), Duration::from_millis(3));
    let pair = |event: &Item, version: Option<&Item>| Some((event.1, version?.1));
    let outputs = [
        job.map("sorted", &items, |item| (item.1, NOTHING)),
        job.saved_outer_interval_join("outer", lefts, rights, reach, reach, row).0,
        job.saved_as_of_join("as of", lefts, table(&right), pair).0,
        job.saved_side_input("side", lefts, table(&right), move |it, table| {
            pair(it, table.get(&0))
        })
        .0,
    ];
    let mut names = ["a", "b", "c", "d"].into_iter();
    let outputs = outputs.map(|rows| collect(&mut job, names.next().unwrap(), &rows));

    let running = job.start().unwrap();
    for ((feed, log), half) in feeds.iter_mut().zip(&case.logs).zip([60, 40]) {
        let (from, to) =
            (feed.position().unwrap_or(0), if is_interrupted { half } else { log.len() });
        feed.push_all_at(log[from..to].iter().map(|it| (it.0, ms(it.1))), to).unwrap();
    }
    if is_interrupted {
        running.handle().checkpoint().unwrap();
        crash(running, feeds);
    } else {
        feeds.into_iter().for_each(Counted::close);
        running.join(Shutdown::Wait).unwrap();
    }
    let rows = outputs.iter().map(values).enumerate();
    sorted(rows.flat_map(|(step, rows)| rows.into_iter().map(move |row| (step, row))))
}

/// What `every_step` left when it was interrupted.
fn stored() -> Memory {
    let storage = Memory::default();
    for name in ["manifest", "checkpoint-1"] {
        let path = format!("{}/tests/data/jobs/v2-joins/{name}", env!("CARGO_MANIFEST_DIR"));
        storage.0.lock().unwrap().insert(name.into(), std::fs::read(path).unwrap());
    }
    storage
}

#[test]
fn a_stored_checkpoint_goes_on_exactly_with_or_without_upgrades() {
    let before = every_step(Memory::default().open(), true);
    let whole = every_step(Memory::default().open(), false);
    let join = || Upgrade::join(identity::<u32>, identity::<Item>, identity::<Item>);
    let upgraded = stored()
        .open()
        .upgrade("sort", 1, Upgrade::sort(identity::<Item>))
        .upgrade("outer", 1, join())
        .upgrade("as of", 1, join())
        .upgrade("side", 1, join());
    for checkpoints in [stored().open(), upgraded] {
        let after = every_step(checkpoints, false);
        assert!((0..4).all(|step| after.iter().any(|row| row.0 == step)));
        assert_eq!(sorted([before.clone(), after].concat()), whole);
    }
}

#[test]
fn an_inner_join_is_not_restored_as_an_outer_one() {
    let storage = Memory::default();
    super::support::interrupt(storage.job(1), &[(1, 1, 1)], |job, items| {
        job.saved_interval_join("step", (items, key), (items, key), span(0), span(5), |_, _| ());
    })
    .unwrap();
    let mut job = storage.job(1);
    let (_feed, items) = source(&mut job, "read");
    job.saved_outer_interval_join("step", (&items, key), (&items, key), span(0), span(5), row);
    let refusal = refusal(job);
    assert!(refusal.contains("it was a join and is an outer join"), "{refusal}");
}
