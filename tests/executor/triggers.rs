//! Window steps with triggers, and windows that read other windows.

use std::collections::BTreeMap;
use std::sync::Arc;

use waterline::Shutdown;
use waterline::executor::{Job, Pane, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::*;

use crate::support::{Item, ascending, collect, ms, next, reach, span, start_at, until, values};

type Counted = Pane<u32, IntervalWindow, u64>;

fn tens<G>(aggregate: G) -> Windowing<Tumbling, G> {
    Windowing::new(Tumbling::new(span(10)).unwrap(), aggregate)
}

#[test]
fn early_by_the_clock_then_on_time_then_late() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let trigger = Trigger::at_watermark().early(Trigger::every(span(10_000)));
    let windowing = tens(Count).with_allowed_lateness(span(5)).with_trigger(trigger).unwrap();
    let (panes, _) = job.window("count", &items, |item| item.0, windowing);
    let panes = collect(&mut job, "sink", &panes);
    let (running, clock) = start_at(job, 500);
    let pane = || {
        let pane = next(&panes).into_value();
        (pane.accumulator, pane.timing, pane.info().unwrap().index)
    };

    feed.push_all([((1, 0), ms(1)), ((1, 0), ms(2))]).unwrap();
    reach(&running, "count", 2);
    clock.set(ms(10_500));
    feed.push((1, 0), ms(3)).unwrap();
    reach(&running, "count", 3);
    clock.set(ms(10_501));
    assert_eq!(pane(), (3, Timing::Early, 0));
    feed.push((1, 0), ms(4)).unwrap();
    feed.advance(ms(10)).unwrap();
    assert_eq!(pane(), (4, Timing::OnTime, 1));
    feed.push((1, 0), ms(5)).unwrap();
    assert_eq!(pane(), (5, Timing::Late, 2));

    // The end of the input does not wait for this one's deadline.
    feed.push((2, 0), ms(20)).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(pane(), (1, Timing::OnTime, 0));
}

#[test]
fn what_a_finished_trigger_drops_is_counted_and_returned() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let windowing = Windowing::new(Sliding::new(span(10), span(5)).unwrap(), Count);
    let windowing = windowing.with_trigger(Trigger::count(2).allow_data_loss()).unwrap();
    let (_, dropped) = job.window("count", &items, |item| item.0, windowing);
    let dropped = collect(&mut job, "sink", &dropped);
    let running = job.start().unwrap();
    // Both windows of 3 have closed and one of 6 has. Both of the last event have expired.
    feed.push_all([1, 2, 3, 6, 40, 0].map(|at| ((1, at), ms(at)))).unwrap();
    feed.close();
    let report = running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&dropped), [(1, 3), (1, 6), (1, 0)]);
    assert_eq!(["dropped", "closed"].map(|name| report.counter("count", name)), [3, 2]);
}

/// The panes that no retraction has withdrawn, by key and window.
fn standing<A: PartialEq + std::fmt::Debug>(
    panes: Vec<Pane<u32, IntervalWindow, A>>,
) -> BTreeMap<(u32, IntervalWindow), A> {
    let mut standing = BTreeMap::new();
    for pane in panes {
        match (pane.is_retraction(), (pane.key, pane.window)) {
            (true, place) => assert_eq!(standing.remove(&place), Some(pane.accumulator)),
            (false, place) => assert_eq!(standing.insert(place, pane.accumulator), None),
        }
    }
    standing
}

/// Counts by key, and then the sum and the top three of those counts. With `live`, events are up to
/// 40 late and every window fires early too. Without, the watermark waits for all of them.
fn chain(
    first: impl Assigner<Window = IntervalWindow> + Send + Sync + 'static,
    seed: u64,
    live: bool,
) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let events: Vec<_> =
        (0..400).map(|n| ((random.u32(..6), 0), ms(2 * n - random.i64(0..40)))).collect();
    let mut job = Job::new().threads(random.usize(1..4)).bundle_size(random.usize(1..200));
    let mut trigger = || match (live, random.u8(..4), Trigger::count(random.u64(1..6))) {
        (false, ..) | (_, 0, _) => Trigger::default(),
        (_, 1, count) => Trigger::at_watermark().early(count.clone()).late(count).into(),
        (_, 2, count) => Trigger::repeatedly(count),
        (_, _, count) => Trigger::repeatedly(Trigger::first([count, Trigger::after(span(0))])),
    };
    fn rules<S: Assigner, G>(assigner: S, aggregate: G, trigger: Trigger) -> Windowing<S, G> {
        let windowing = Windowing::new(assigner, aggregate).with_trigger(trigger).unwrap();
        windowing.with_accumulation(Accumulation::Retracting)
    }

    let generator = BoundedOutOfOrderness::new(span(if live { 0 } else { 10_000 }));
    let (mut feed, items) = job.source("source", generator, SourceOptions::new());
    let counts = rules(first, Count, trigger()).with_allowed_lateness(span(40));
    let (counts, _) = job.window("counts", &items, |item: &Item| item.0, counts);
    let hundreds = Tumbling::new(span(100)).unwrap();
    let sum = Net::new(Sum::new(|pane: &Counted| pane.accumulator), Pane::is_retraction);
    let (sums, _) =
        job.window("sums", &counts, |pane| pane.key % 2, rules(hundreds, sum, trigger()));
    let top =
        Net::new(TopN::new(3, |pane: &Counted| (pane.accumulator, pane.key)), Pane::is_retraction);
    let (tops, _) = job.window("tops", &counts, |_| 0, rules(hundreds, top, trigger()));
    let (counts, sums) = (collect(&mut job, "a", &counts), collect(&mut job, "b", &sums));
    let tops = collect(&mut job, "c", &tops);

    let running = job.start().unwrap();
    feed.push_all(events).unwrap();
    feed.close();
    let report = running.join(Shutdown::Wait).unwrap();
    assert_eq!(["counts", "sums", "tops"].map(|step| report.counter(step, "dropped")), [0; 3]);
    let (counts, sums) = (values(&counts), standing(values(&sums)));
    assert_eq!(counts.iter().any(Pane::is_retraction), live, "seed {seed}");
    assert_eq!(sums.values().sum::<u64>(), 400, "seed {seed}");
    format!("{:?}", (standing(counts), sums, standing(values(&tops))))
}

#[test]
fn chained_windows_with_lateness() {
    let (tumbling, sessions) = (Tumbling::new(span(30)).unwrap(), Sessions::new(span(15)).unwrap());
    for seed in 0..20 {
        assert_eq!(chain(tumbling, seed, true), chain(tumbling, seed, false), "seed {seed}");
        assert_eq!(chain(sessions, seed, true), chain(sessions, seed, false), "seed {seed}");
    }
}

#[test]
fn a_window_waits_for_the_late_panes_of_one_that_discards() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let first = tens(Count).with_allowed_lateness(span(5));
    let first = first.with_accumulation(Accumulation::Discarding);
    let (counts, _) = job.window("counts", &items, |item| item.0, first);
    let sum = tens(Sum::new(|pane: &Counted| pane.accumulator));
    let (sums, _) = job.window("sums", &counts, |_| (), sum);
    let sums = collect(&mut job, "sink", &sums);
    let running = job.start().unwrap();
    feed.push_all([1, 2, 12, 3].map(|at| ((1, 0), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let sums = values(&sums).into_iter().map(|pane| (pane.window.start(), pane.accumulator));
    assert_eq!(sums.collect::<BTreeMap<_, _>>(), [(ms(0), 3), (ms(10), 1)].into());
}

#[test]
#[cfg(feature = "serde")]
fn a_pane_keeps_its_saved_form_and_a_numbered_one_has_its_own() {
    use serde_json::json;

    let info =
        json!({"index": 2, "non_speculative_index": null, "is_last": false, "is_retraction": true});
    let numbered = json!({"numbered": {"timing": "early", "info": info}});
    let panes = [json!("late"), numbered].map(|timing| {
        let saved = json!({"key": 7, "window": [0, 10], "accumulator": 3, "timing": timing});
        let pane: Counted = serde_json::from_value(saved.clone()).unwrap();
        assert_eq!(json!(pane), saved);
        assert_eq!(
            bincode::deserialize::<Counted>(&bincode::serialize(&pane).unwrap()).unwrap(),
            pane
        );
        pane
    });
    assert_eq!(panes.each_ref().map(Pane::is_retraction), [false, true]);
    let fields = bincode::serialize(&(7_u32, [0_i64, 10], 3_u64, 1_u32)).unwrap();
    assert_eq!(bincode::serialize(&panes[0]).unwrap(), fields);
}

#[test]
fn a_pane_takes_no_time_from_an_event_that_is_behind_its_own_source() {
    let mut job = Job::new();
    let ((mut feed, items), (silent, none)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let hundreds = Windowing::new(Tumbling::new(span(100)).unwrap(), Count)
        .with_accumulation(Accumulation::Discarding)
        .with_timestamp_combiner(TimestampCombiner::Earliest)
        .with_trigger(Trigger::repeatedly(Trigger::count(1)))
        .unwrap();
    let (panes, _) = job.window("first", &items.union(&none), |item| item.0, hundreds);
    let (panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
    feed.push_all([50, 5].map(|at| ((1, 0), ms(at)))).unwrap();
    let panes = [next(&panes), next(&panes)];
    assert_eq!(panes.map(|pane| (pane.at(), pane.is_late())), [(ms(50), false), (ms(99), false)]);
    [feed, silent].into_iter().for_each(|feed| feed.close());
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_key_is_freed_once_its_only_session_has_been_retracted() {
    let mut job = Job::new();
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, changes) = job.source("source", generator, SourceOptions::new());
    type Change = (Arc<u8>, bool);
    let sessions = Sessions::new(span(10)).unwrap();
    let sessions = Windowing::new(sessions, Net::new(Count, |change: &Change| change.1));
    let (panes, _) = job.window("net", &changes, |change: &Change| change.0.clone(), sessions);
    let (_panes, running) = (collect(&mut job, "sink", &panes), job.start().unwrap());
    let key = Arc::new(1);
    feed.push_all([false, true].map(|undo| ((key.clone(), undo), ms(1)))).unwrap();
    reach(&running, "sink", 1);
    until(|| Arc::strong_count(&key) == 1);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}
