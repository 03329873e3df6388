//! Window steps: each kind of assigner against a group-by, several sources, combining, and a
//! watermark for each key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use waterline::executor::{Job, SourceOptions};
use waterline::source::{BoundedOutOfOrderness, Lull};
use waterline::window::*;
use waterline::{Shutdown, Timestamp};

use crate::support::{Item, Totals, ascending, collect, ms, row, span, tumbling, until, values};

/// Two sources take turns, and one is so far ahead that its events have lost windows which the
/// other's, at the same times, still join. Times are multiples of `unit`.
fn agrees_with_a_group_by<S>(assigner: S, unit: i64)
where
    S: Assigner<Window: Send + Sync> + Clone + Send + Sync + 'static,
{
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut job = Job::new().threads(random.usize(1..4)).bundle_size(1 << random.u32(..8));
        let [(ahead, first), (behind, second)] =
            [("ahead", 3), ("behind", 25)].map(|(name, bound)| {
                let generator = BoundedOutOfOrderness::new(span(bound * unit as u64));
                job.source(name, generator, SourceOptions::new())
            });
        let windowing = Windowing::new(assigner.clone(), Totals);
        let (panes, _) =
            job.window("windows", &first.union(&second), |it: &(u32, i64)| it.0, windowing);
        let (panes, running) = (collect(&mut job, "panes", &panes), job.start().unwrap());

        let (mut feeds, mut expected, mut counters) = ([ahead, behind], BTreeMap::new(), [0, 0]);
        for step in 0..1500 {
            let (key, at) = (random.u32(..5), ms((step / 20 - random.i64(0..30)) * unit));
            let watermark = feeds[random.usize(..2)].push((key, step), at).unwrap().watermark();
            let all: Vec<_> = assigner.assign(at).collect();
            let live: Vec<_> = all.iter().filter(|it| it.max_timestamp() >= watermark).collect();
            counters[usize::from(all.is_empty())] += u64::from(live.is_empty());
            for window in live {
                let [count, sum] = expected.entry((key, window.clone())).or_insert([0, 0]);
                (*count, *sum) = (*count + 1, *sum + step);
            }
        }
        feeds.into_iter().for_each(|feed| feed.close());
        let report = running.join(Shutdown::Wait).unwrap();

        let rows = values(&panes).into_iter().map(|it| ((it.key, it.window), it.accumulator));
        let mut rows: Vec<_> = rows.collect();
        rows.sort();
        assert_eq!(rows, Vec::from_iter(expected), "seed {seed}");
        assert_eq!(["dropped", "unassigned"].map(|it| report.counter("windows", it)), counters);
    }
}

#[test]
fn built_in_windows() {
    agrees_with_a_group_by(Global, 1);
    agrees_with_a_group_by(Tumbling::new(span(7)).unwrap(), 1);
    for (size, slide) in [(12, 4), (13, 5), (3, 8)] {
        agrees_with_a_group_by(Sliding::new(span(size), span(slide)).unwrap().aligned_to(ms(1)), 1);
    }
}

#[cfg(feature = "jiff")]
#[test]
fn calendar_windows() {
    let zone = jiff::tz::TimeZone::get("America/New_York").unwrap();
    let days = waterline::window::Calendar::new(jiff::Span::new().days(1), zone).unwrap();
    agrees_with_a_group_by(days, 4 * 3_600_000);
}

#[test]
fn windows_of_the_users_own_that_end_together_and_are_not_intervals() {
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    struct Remainder(i64, i64);

    impl Window for Remainder {
        fn max_timestamp(&self) -> Timestamp {
            ms(self.1 * 10 + 9)
        }
    }

    #[derive(Clone)]
    struct Remainders;

    impl Assigner for Remainders {
        type Window = Remainder;

        fn assign(&self, at: Timestamp) -> impl Iterator<Item = Remainder> {
            let (rest, ten) = (at.as_millis().rem_euclid(3), at.as_millis().div_euclid(10));
            (0..rest).rev().map(move |later| Remainder(rest, ten + later))
        }
    }

    agrees_with_a_group_by(Remainders, 1);
}

#[test]
fn sessions_are_the_same_whenever_another_source_closes() {
    for closes_first in [true, false] {
        let mut job = Job::new();
        let ((mut a, items), (b, none)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
        let sessions = Windowing::new(Sessions::new(span(20)).unwrap(), Totals);
        let (panes, _) = job.window("sessions", &items.union(&none), |item| item.0, sessions);
        let (panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
        let mut b = Some(b);
        if let Some(b) = b.take_if(|_| closes_first) {
            b.close();
        }
        running.handle().settle().unwrap();
        a.push_all([1, 25, 8].map(|at| ((1, at), ms(at)))).unwrap();
        running.handle().settle().unwrap();
        b.into_iter().chain([a]).for_each(|feed| feed.close());
        running.join(Shutdown::Wait).unwrap();
        assert_eq!(Vec::from_iter(panes.iter().map(row)), [(1, 1, [1, 1]), (1, 8, [2, 33])]);
    }
}

#[test]
fn a_late_event_from_a_source_that_is_ahead_makes_a_late_pane() {
    let mut job = Job::new();
    let ((mut a, items), (mut b, none)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let counts = Windowing::new(Tumbling::new(span(10)).unwrap(), Count);
    let counts = counts.with_allowed_lateness(span(200));
    let (panes, _) = job.window("counts", &items.union(&none), |item| item.0, counts);
    let (panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
    a.push((1, 0), ms(4)).unwrap();
    a.advance(ms(100)).unwrap();
    a.push((1, 0), ms(5)).unwrap();
    running.handle().settle().unwrap();
    b.advance(ms(100)).unwrap();
    running.handle().settle().unwrap();
    let panes =
        panes.try_iter().map(|it| (it.value().accumulator, it.value().timing, it.is_late()));
    assert_eq!(Vec::from_iter(panes), [(1, Timing::OnTime, false), (2, Timing::Late, true)]);
    [a, b].into_iter().for_each(|feed| feed.close());
    running.join(Shutdown::Wait).unwrap();
}

/// The accumulators that `aggregate` makes of 3,000 events with `keys` keys, by key and window.
fn accumulators<G>(job: Job, keys: u32, aggregate: G) -> Vec<G::Accumulator>
where
    G: Aggregate<Item, Accumulator: Send + Sync> + Send + Sync + 'static,
{
    let (mut job, mut random) = (job, fastrand::Rng::with_seed(1));
    let (mut feed, items) = ascending(&mut job, "source");
    let windowing = Windowing::new(Tumbling::new(span(1000)).unwrap(), aggregate);
    let (panes, _) = job.window("windows", &items, |item| item.0, windowing);
    let (panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
    feed.push_all((0..3000).map(|at| ((at as u32 % keys, random.i64(1..1000)), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let mut panes = values(&panes);
    panes.sort_by_key(|pane| (pane.key, pane.window));
    panes.into_iter().map(|pane| pane.accumulator).collect()
}

#[test]
fn events_are_combined_before_the_exchange_only_while_that_gains() {
    static MERGES: AtomicUsize = AtomicUsize::new(0);
    let merges_with = |keys| {
        let merge = |count: &mut u64, other: &u64| {
            MERGES.fetch_add(1, Ordering::Relaxed);
            *count += other;
        };
        let count = Fold::unordered(0, |count: &mut u64, _: &Item| *count += 1, merge);
        let counts = accumulators(Job::new().threads(1).bundle_size(50), keys, count);
        assert_eq!(counts.iter().sum::<u64>(), 3000);
        MERGES.swap(0, Ordering::Relaxed)
    };
    assert!((3..=300).contains(&merges_with(2)));
    assert!((1..=300).contains(&merges_with(3000)));
}

#[test]
fn no_rounding_or_tie_depends_on_the_size_of_a_bundle() {
    /// Ordered by its first field alone.
    #[derive(Clone, Debug)]
    struct Scored(i64, #[allow(dead_code)] i64);

    impl PartialEq for Scored {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }

    impl PartialOrd for Scored {
        fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
            self.0.partial_cmp(&other.0)
        }
    }

    let results = [(1, 1), (2, 64), (3, 1000)].map(|(threads, size)| {
        let job = || Job::new().threads(threads).bundle_size(size);
        let sums = accumulators(job(), 2, Sum::new(|item: &Item| 1.0 / item.1 as f64));
        let best = accumulators(job(), 2, Max::new(|item: &Item| Scored(item.1 % 3, item.1)));
        format!("{sums:?} {best:?}")
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:#?}");
}

#[test]
fn panes_of_one_time_come_in_the_order_of_their_first_events() {
    let mut job = Job::new().threads(3);
    let (mut feed, items) = ascending(&mut job, "source");
    let (panes, _) = job.window("windows", &items, |item| item.0, tumbling(10));
    let panes = job.in_order("order", &panes);
    let (panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
    feed.push_all([7, 3, 9, 1, 9, 7].map(|key| ((key, 0), ms(0)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert!(values(&panes).iter().map(|pane| pane.key).eq([7, 3, 9, 1]));
}

fn bounded(bound: u64) -> BoundedOutOfOrderness {
    BoundedOutOfOrderness::new(span(bound))
}

#[test]
fn key_watermarks_agree_with_a_group_by() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut job = Job::new().threads(random.usize(1..4)).bundle_size(1 << random.u32(..9));
        let (mut feed, items) = job.source("source", bounded(200), SourceOptions::new());
        let key = |item: &Item| item.0;
        let (panes, dropped) =
            job.window_with_key_watermarks("windows", &items, key, bounded(8), tumbling(10));
        let (panes, dropped) = (collect(&mut job, "a", &panes), collect(&mut job, "b", &dropped));
        let running = job.start().unwrap();

        let (mut highest, mut rows, mut late) = ([0; 8], BTreeMap::new(), Vec::new());
        for number in 0..1000 {
            let key = random.u32(..8);
            let at = 1000 + number / 2 - 30 * i64::from(key) - random.i64(0..25);
            let source = feed.push((key, number), ms(at)).unwrap().watermark();
            let start = at / 10 * 10;
            if ms(start + 10) <= source.max(ms(highest[key as usize] - 8)) {
                late.push((key, number));
            } else {
                let [count, sum] = rows.entry((key, start)).or_insert([0, 0]);
                (*count, *sum) = (*count + 1, *sum + number);
            }
            highest[key as usize] = at.max(highest[key as usize]);
        }
        feed.close();
        running.join(Shutdown::Wait).unwrap();

        let mut got = Vec::from_iter(panes.iter().map(row).map(|it| ((it.0, it.1), it.2)));
        got.sort();
        assert_eq!(got, Vec::from_iter(rows), "seed {seed}");
        let mut dropped = values(&dropped);
        dropped.sort_by_key(|item| item.1);
        assert!(late.len() > 50 && dropped == late, "seed {seed}");
    }
}

#[test]
fn a_prompt_key_fires_at_once_and_is_forgotten_when_the_step_catches_up() {
    let mut job = Job::new();
    let (mut feed, devices) = job.source("source", bounded(1000), SourceOptions::new());
    let counts = Windowing::new(Tumbling::new(span(10)).unwrap(), Count);
    // Its watermark is ahead of its events, as when a device says that it is done.
    let generator = waterline::source::Punctuated::new(|_: &Arc<u8>, at| Some(at + span(50)));
    let (panes, dropped) =
        job.window_with_key_watermarks("counts", &devices, Arc::clone, generator, counts);
    let counts = job.map("count", &panes, |pane| pane.accumulator);
    let late = job.map("late", &dropped, |_| ());
    let (counts, late) = (collect(&mut job, "a", &counts), collect(&mut job, "b", &late));
    let (running, device) = (job.start().unwrap(), Arc::new(1));
    let handle = running.handle();

    feed.push_all([2005, 2006].map(|at| (device.clone(), ms(at)))).unwrap();
    handle.settle().unwrap();
    assert_eq!((values(&counts), values(&late).len()), (vec![1], 1));
    let step = crate::support::id(&running, "counts");
    assert_eq!(handle.transform_stats(step).unwrap().timers, 1);
    assert_eq!(handle.watermarks(step).unwrap().output(), ms(1006));

    feed.advance(ms(2056)).unwrap();
    handle.settle().unwrap();
    assert_eq!(handle.transform_stats(step).unwrap().timers, 0);
    until(|| Arc::strong_count(&device) == 1);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_far_future_event_does_not_move_its_keys_watermark() {
    let mut job = Job::new();
    let (mut feed, items) = job.source("source", bounded(100), SourceOptions::new());
    let key = |item: &Item| item.0;
    job.window_with_key_watermarks("windows", &items, key, bounded(0), tumbling(10));
    let running = job.start().unwrap();
    feed.push_all([1, 4_000_000_000_000, 2, 15].map(|at| ((1, 0), ms(at)))).unwrap();
    feed.close();
    assert_eq!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped"), 0);
}

#[test]
fn a_key_that_holds_the_output_under_its_own_watermark_is_named() {
    let mut job = Job::new();
    let (mut feed, items) = job.source("source", bounded(20), SourceOptions::new());
    let windowing = tumbling(100).with_timestamp_combiner(TimestampCombiner::Earliest);
    job.window_with_key_watermarks("windows", &items, |item: &Item| item.0, bounded(0), windowing);
    let running = job.start().unwrap();
    feed.push_all([((1, 0), ms(3)), ((2, 0), ms(5)), ((1, 0), ms(100))]).unwrap();
    running.handle().settle().unwrap();
    let why =
        running.handle().explain(crate::support::id(&running, "windows")).wait().unwrap().unwrap();
    assert_eq!(why.cause().key().and_then(|key| key.downcast_ref()), Some(&2_u32), "{why}");
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_keys_generator_may_not_follow_the_clock() {
    let mut job = Job::new();
    let (_feed, items) = ascending(&mut job, "source");
    let generator = Lull::new(span(1), span(1000));
    job.window_with_key_watermarks("windows", &items, |it: &Item| it.0, generator, tumbling(10));
    let error = job.start().unwrap_err().to_string();
    assert!(error.contains("`windows`") && error.contains("follows the clock"), "{error}");
}
