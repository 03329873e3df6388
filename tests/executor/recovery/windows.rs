//! Window steps under random rules, workers, interleavings and crashes, against one key's
//! `OpenWindows` on one thread.

use std::collections::BTreeMap;
use std::io::Read;

use fastrand::Rng;
use waterline::executor::{Event, Job, Pane, Running, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::*;
use waterline::{Shutdown, TimeDomain, Timer, Timestamp};

use super::support::{Counted, Memory, Published, crash, refusal};
use crate::random::seeds;
use crate::support::{Item, Total, ms, span, start_at};

/// Events come in this many rounds. Between two the clock moves, and the job may crash.
const ROUNDS: usize = 6;
const EVENTS_IN_A_ROUND: usize = 70;

/// One of the built-in assigners, so that the job is compiled once.
#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding(Sliding),
    Sessions(Sessions),
}

macro_rules! inner {
    ($shape:expr, $it:ident => $call:expr) => {
        match $shape {
            Shape::Sliding($it) => $call,
            Shape::Sessions($it) => $call,
        }
    };
}

impl Assigner for Shape {
    type Window = IntervalWindow;

    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        inner!(self, it => Vec::from_iter(it.assign(at))).into_iter()
    }

    fn merges(&self) -> bool {
        inner!(self, it => it.merges())
    }

    fn merge(&self, a: &IntervalWindow, b: &IntervalWindow) -> Option<IntervalWindow> {
        inner!(self, it => it.merge(a, b))
    }

    fn span(&self, first: &IntervalWindow, last: &IntervalWindow) -> Option<IntervalWindow> {
        inner!(self, it => it.span(first, last))
    }

    fn session_gap(&self) -> Option<i64> {
        inner!(self, it => it.session_gap())
    }

    fn slice(&self, at: Timestamp) -> Option<Timestamp> {
        inner!(self, it => it.slice(at))
    }

    fn same_windows(&self, at: Timestamp) -> std::ops::Range<Timestamp> {
        inner!(self, it => it.same_windows(at))
    }
}

/// A count and a sum. Unless it is `unordered`, the sum depends on the order of the events.
#[derive(Clone, Copy, Debug)]
struct Tally {
    unordered: bool,
}

impl Aggregate<Item> for Tally {
    type Accumulator = [i64; 2];

    fn empty(&self) -> [i64; 2] {
        [0, 0]
    }

    fn add(&self, totals: &mut [i64; 2], item: &Item) {
        self.merge(totals, [1, item.1]);
    }

    fn merge(&self, totals: &mut [i64; 2], later: [i64; 2]) {
        let sum = if self.unordered { totals[1] } else { totals[1] * 31 % 1_000_003 };
        *totals = [totals[0] + later[0], sum + later[1]];
    }

    fn unordered_merge(&self) -> Option<fn(&mut [i64; 2], &[i64; 2])> {
        let merge: fn(&mut [i64; 2], &[i64; 2]) = |a, b| *a = [a[0] + b[0], a[1] + b[1]];
        self.unordered.then_some(merge)
    }
}

#[derive(Debug)]
struct Case {
    windowing: Windowing<Shape, Tally>,
    source_bound: u64,
    key_bound: Option<u64>,
    /// Each source's events, which it pushes in equal shares for each round.
    logs: Vec<Vec<(Item, Timestamp)>>,
}

fn random_part(random: &mut Rng, depth: u32) -> Trigger {
    let kind = random.u8(..if depth == 0 { 3 } else { 8 });
    let (count, delay) = (random.u64(1..7), span(random.u64(..25)));
    let mut part = || random_part(random, depth - 1);
    match kind {
        0 => Trigger::count(count),
        1 => Trigger::after(delay),
        2 => Trigger::end_of_window(),
        3 => Trigger::first([part(), part()]),
        4 => Trigger::all([part(), part()]),
        5 => Trigger::each([part(), part()]),
        6 => part().or_finally(part()),
        _ => Trigger::repeatedly(part()),
    }
}

fn random_trigger(random: &mut Rng) -> Trigger {
    let (early, late) = (random_part(random, 1), random_part(random, 1));
    match random.u8(..6) {
        0 => Trigger::default(),
        1 => Trigger::at_watermark().early(Trigger::every(span(random.u64(..25)))).into(),
        2 => Trigger::at_watermark().early(early).late(late).into(),
        3 => Trigger::at_watermark().late(late).into(),
        4 => Trigger::repeatedly(early),
        _ => random_part(random, 2).allow_data_loss(),
    }
}

/// With several sources, no rule is chosen that depends on the order among them.
fn random_case(random: &mut Rng, sources: usize) -> Case {
    let size = random.u64(5..60);
    let shape = match random.u8(..7) {
        0 | 1 => Shape::Sliding(Sliding::new(span(size), span(size)).unwrap()),
        2..5 => Shape::Sliding(Sliding::new(span(size), span(random.u64(5..25))).unwrap()),
        5 => Shape::Sessions(Sessions::new(span(size / 2)).unwrap()),
        _ => Shape::Sessions(Sessions::new(span(size / 2)).unwrap().merging_touching()),
    };
    let lateness = if random.bool() { random.u64(..60) } else { 0 };
    let mut windowing =
        Windowing::new(shape, Tally { unordered: sources > 1 || random.u8(..4) > 0 })
            .with_allowed_lateness(span(lateness));
    if random.u8(..3) > 0 {
        use {Accumulation::*, EmptyPanes::*};
        let accumulation = random.choice([Accumulating, Discarding, Retracting]).unwrap();
        windowing = windowing.numbering_panes().with_accumulation(accumulation);
        windowing =
            windowing.with_empty_panes(random.choice([OnTime, OnTime, Never, Last]).unwrap());
        if sources == 1 {
            use TimestampCombiner::*;
            let combiner = random.choice([EndOfWindow, EndOfWindow, EndOfWindow, Earliest, Latest]);
            windowing = windowing.with_timestamp_combiner(combiner.unwrap());
            windowing = windowing.with_trigger(random_trigger(random)).unwrap();
        }
    }

    // No two sources ever have the same watermark, so their late events have one order.
    let (keys, step) = (random.u32(1..9), sources as i64);
    let log = |source: i64| {
        let event = |number: usize| {
            let behind = if random.u8(..4) == 0 { random.i64(0..90) } else { 0 };
            let at = (200 + number as i64 - behind) / step * step + source;
            ((random.u32(..keys), random.i64(0..100)), ms(at))
        };
        (0..ROUNDS * EVENTS_IN_A_ROUND).map(event).collect()
    };
    let logs = (0..step).map(log).collect();
    Case { windowing, source_bound: sources as u64 * random.u64(..10), key_bound: None, logs }
}

/// Each window's panes in order with their event times, and the dropped events in no order.
#[derive(Debug, Default, PartialEq)]
struct Results {
    panes: BTreeMap<(u32, IntervalWindow), Vec<(Total, Timestamp)>>,
    dropped: Vec<(Item, Timestamp)>,
}

impl Results {
    fn add(&mut self, pane: Total, at: Timestamp) {
        self.panes.entry((pane.key, pane.window)).or_default().push((pane, at));
    }
}

#[derive(Default)]
struct Key {
    open: OpenWindows<IntervalWindow, [i64; 2]>,
    timers: BTreeMap<TimeDomain, Timer>,
    watermark: Option<Timestamp>,
    met_closed_window: bool,
}

impl Key {
    fn note(
        &mut self,
        key: u32,
        effect: Effect<'_, IntervalWindow, [i64; 2]>,
        results: &mut Results,
    ) {
        match effect {
            Effect::Fired { window, accumulator, timing, at, info, .. } => {
                results.add(Pane::new(key, *window, *accumulator, timing).with_info(info), at);
            }
            Effect::Retracted { window, accumulator, timing, at, info, .. } => {
                results.add(Pane::new(key, *window, *accumulator, timing).with_info(info), at);
            }
            Effect::SetTimer(timer) => _ = self.timers.insert(timer.domain(), timer),
            Effect::DeleteTimer(timer) => _ = self.timers.remove(&timer.domain()),
            Effect::Dropped { reason: DropReason::Closed, .. } => self.met_closed_window = true,
            _ => {}
        }
    }
}

struct Model {
    windowing: Windowing<Shape, Tally>,
    keys: BTreeMap<u32, Key>,
    results: Results,
}

impl Model {
    /// Runs the timers of `domain` that are earlier than `time`, or than their key's own watermark.
    fn advance(&mut self, domain: TimeDomain, time: Timestamp) {
        for (&id, key) in &mut self.keys {
            let own = key.watermark.filter(|_| domain == TimeDomain::Event);
            while key
                .timers
                .get(&domain)
                .is_some_and(|timer| timer.at() < own.unwrap_or(time).max(time))
            {
                let (timer, mut open) = (key.timers.remove(&domain).unwrap(), key.open.clone());
                self.windowing.on_timer(&mut open, timer, |it| key.note(id, it, &mut self.results));
                key.open = open;
            }
        }
    }

    fn event(&mut self, event: &Event<Item>, clock: Timestamp, key_bound: Option<u64>) {
        let (&item, at) = (event.value(), event.at());
        self.advance(TimeDomain::Event, event.watermark());
        let key = self.keys.entry(item.0).or_default();
        let watermark = key.watermark.max(Some(event.watermark())).unwrap();
        let mut open = key.open.clone();
        let note = |effect: Effect<'_, _, _>| key.note(item.0, effect, &mut self.results);
        let placed = self.windowing.on_bundle(&mut open, &[(&item, at)], watermark, clock, note);
        key.open = open;
        if std::mem::take(&mut key.met_closed_window) || placed == [Placement::Dropped] {
            self.results.dropped.push((item, at));
        }
        key.watermark = key.watermark.max(key_bound.map(|bound| at - span(bound)));
        self.advance(TimeDomain::Event, event.watermark());
    }
}

fn clock_in(round: usize) -> i64 {
    10 * round as i64
}

/// One thread takes the events of all sources in order of the watermarks that they carry.
fn expected(case: &Case) -> Results {
    let mut events = Vec::new();
    for log in &case.logs {
        let mut watermark = Timestamp::MIN;
        for (number, &(item, at)) in log.iter().enumerate() {
            let before = watermark;
            watermark = watermark.max(at - span(case.source_bound));
            events.push((Event::new(item, at, before), number / EVENTS_IN_A_ROUND, watermark));
        }
    }
    events.sort_by_key(|(event, ..)| event.watermark());

    let is_ordered = case.logs.len() == 1;
    let windowing = case.windowing.clone();
    let windowing = if is_ordered { windowing } else { windowing.dropping_before_merging() };
    let mut model = Model { windowing, keys: BTreeMap::new(), results: Results::default() };
    for (event, round, watermark_after) in events {
        model.advance(TimeDomain::Processing, ms(clock_in(round)));
        model.event(&event, ms(clock_in(round)), case.key_bound);
        if is_ordered {
            model.advance(TimeDomain::Event, watermark_after);
        }
    }
    model.advance(TimeDomain::Event, Timestamp::MAX);
    model.results.dropped.sort();
    model.results
}

fn run(case: &Case, random: &mut Rng) -> Results {
    let (memory, panes, dropped) = (Memory::default(), Published::new(), Published::new());
    let start = |random: &mut Rng, round| {
        let size = random.choice([7, 40, 1000, 1000]).unwrap();
        let mut job: Job = memory.job(random.usize(1..4)).bundle_size(size);
        let generator = BoundedOutOfOrderness::new(span(case.source_bound));
        let source = |n| job.saved_source(&format!("{n}"), generator.clone(), SourceOptions::new());
        let (feeds, inputs): (Vec<_>, Vec<_>) = (0..case.logs.len()).map(source).unzip();
        let input = inputs.into_iter().reduce(|a, b| a.union(&b)).unwrap();
        let (key, windowing) = (|item: &Item| item.0, case.windowing.clone());
        let (fired, late) = match case.key_bound.map(span).map(BoundedOutOfOrderness::new) {
            Some(own) => {
                job.saved_window_with_key_watermarks("windows", &input, key, own, windowing)
            }
            None => job.saved_window("windows", &input, key, windowing),
        };
        let fired = if case.logs.len() == 1 && random.bool() {
            job.in_order("order", &fired)
        } else {
            fired
        };
        panes.attach(&mut job, "panes", &fired);
        dropped.attach(&mut job, "dropped", &late);
        let (running, clock) = start_at(job, clock_in(round));
        (feeds, running, clock)
    };

    let (mut feeds, mut running, mut clock) = start(random, 0);
    let mut pushed = vec![0; case.logs.len()];
    for round in 0..ROUNDS {
        clock.set(ms(clock_in(round)));
        running.handle().settle().unwrap();
        for (source, feed) in feeds.iter_mut().enumerate() {
            // One of several may fall behind by any number of rounds.
            if case.logs.len() == 1 || round + 1 == ROUNDS || random.bool() {
                let end = (round + 1) * EVENTS_IN_A_ROUND;
                let events = &case.logs[source][std::mem::replace(&mut pushed[source], end)..end];
                feed.push_all_at(events.iter().copied(), end).unwrap();
            }
        }
        running.handle().settle().unwrap();
        if random.u8(..3) == 0 {
            running.handle().checkpoint().unwrap();
            crash(running, feeds);
            (feeds, running, clock) = start(random, round);
        }
    }
    feeds.into_iter().for_each(|feed| feed.close());
    running.join(Shutdown::Wait).unwrap();

    let mut results = Results::default();
    for pane in panes.events() {
        let is_first_on_time =
            pane.value().timing == Timing::OnTime && !pane.value().is_retraction();
        assert!(!(is_first_on_time && pane.is_late()), "{pane:?}");
        results.add(pane.value().clone(), pane.at());
    }
    results.dropped = dropped.events().iter().map(|event| (*event.value(), event.at())).collect();
    results.dropped.sort();
    results
}

/// Returns how many late panes there were, and how many events were dropped.
fn check(seed: u64, case: &Case, random: &mut Rng) -> (usize, usize) {
    let (got, wanted) = (run(case, random), expected(case));
    let rules = (&case.windowing, case.source_bound, case.key_bound);
    assert_eq!(got.dropped, wanted.dropped, "seed {seed}: {rules:?}");
    for (got, wanted) in got.panes.iter().zip(&wanted.panes) {
        assert_eq!(got, wanted, "seed {seed}: {rules:?}");
    }
    assert_eq!(got.panes.len(), wanted.panes.len(), "seed {seed}: {rules:?}");
    let panes = got.panes.values().flatten();
    (panes.filter(|(pane, _)| pane.timing == Timing::Late).count(), got.dropped.len())
}

fn check_all(cases_for_a_seed: u64, case: impl Fn(&mut Rng) -> Case) {
    let (mut late, mut dropped) = (0, 0);
    for seed in seeds().flat_map(|seed| cases_for_a_seed * seed..cases_for_a_seed * (seed + 1)) {
        let random = &mut Rng::with_seed(seed);
        let counts = check(seed, &case(random), random);
        (late, dropped) = (late + counts.0, dropped + counts.1);
    }
    assert!(late > 100 && dropped > 100, "{late} late panes and {dropped} drops tell too little");
}

#[test]
fn one_source_under_any_rules() {
    check_all(4, |random| random_case(random, 1));
}

#[test]
fn several_sources_give_one_result_however_they_interleave() {
    check_all(2, |random| {
        let sources = random.usize(2..4);
        random_case(random, sources)
    });
}

#[test]
fn a_watermark_for_each_key() {
    check_all(2, |random| {
        let mut case = random_case(random, 1);
        // Each key's clock is slow by its own amount, and the slowest by more than the source allows.
        for (item, at) in &mut case.logs[0] {
            *at = *at - span(14 * u64::from(item.0));
        }
        Case { source_bound: 90, key_bound: Some(random.u64(..20)), ..case }
    });
}

/// A job with a step for each thing that a checkpoint can have of windows, and what outlives its runs.
struct EveryKind {
    memory: Memory,
    panes: Published<Total>,
}

impl EveryKind {
    fn new() -> Self {
        Self { memory: Memory::default(), panes: Published::new() }
    }

    fn describe(&self, job: &mut Job, key_bound: Option<u64>) -> [Counted; 2] {
        let [(ahead, first), (behind, second)] = ["ahead", "behind"].map(|name| {
            job.saved_source(name, BoundedOutOfOrderness::new(span(20)), SourceOptions::new())
        });
        let (both, key) = (first.union(&second), |item: &Item| item.0);
        let rules = |shape| {
            Windowing::new(shape, Tally { unordered: true }).with_allowed_lateness(span(40))
        };
        let sliding = || rules(Shape::Sliding(Sliding::new(span(20), span(10)).unwrap()));
        let sessions = rules(Shape::Sessions(Sessions::new(span(6)).unwrap()));
        let early = Trigger::at_watermark().early(Trigger::count(3));
        let retracting = sliding().with_accumulation(Accumulation::Retracting);
        let own = match key_bound.map(span).map(BoundedOutOfOrderness::new) {
            Some(own) => job.saved_window_with_key_watermarks("own", &first, key, own, sliding()),
            None => job.saved_window("own", &first, key, sliding()),
        };
        let steps = [
            job.saved_window("waiting", &both, key, sliding()),
            job.saved_window("sessions", &both, key, sessions),
            job.saved_window("early", &first, key, retracting.with_trigger(early).unwrap()),
            own,
        ];
        let all = steps.into_iter().map(|(panes, _)| panes).reduce(|a, b| a.union(&b)).unwrap();
        self.panes.attach(job, "panes", &all);
        [ahead, behind]
    }

    /// Starts the job, and pushes the events that it has not had up to `end`.
    fn start(&self, key_bound: u64, end: usize) -> ([Counted; 2], Running) {
        let mut job = self.memory.job(2);
        let [mut ahead, behind] = self.describe(&mut job, Some(key_bound));
        let (running, numbers) = (job.start().unwrap(), ahead.position().unwrap_or(0)..end);
        let event = |n: i64| ((n as u32 % 3, n), ms(100 + 2 * n - n * n % 47));
        ahead.push_all_at(numbers.map(|number| event(number as i64)), end).unwrap();
        ([ahead, behind], running)
    }

    fn interrupt(self) -> Self {
        let (mut feeds, running) = self.start(5, 60);
        feeds[1].advance(ms(150)).unwrap();
        running.handle().settle().unwrap();
        running.handle().checkpoint().unwrap();
        crash(running, feeds);
        self
    }

    /// The panes of all runs, sorted.
    fn finish(self, key_bound: u64) -> Vec<String> {
        let (feeds, running) = self.start(key_bound, 100);
        feeds.into_iter().for_each(|feed| feed.close());
        running.join(Shutdown::Wait).unwrap();
        let mut lines = Vec::from_iter(self.panes.values().iter().map(|pane| format!("{pane:?}")));
        lines.sort();
        lines
    }
}

fn count_late(lines: &[String]) -> usize {
    lines.iter().filter(|line| line.contains("Late")).count()
}

#[test]
fn stored_tables_waiting_events_and_key_watermarks_go_on_exactly() {
    let (whole, stored) = (EveryKind::new().finish(5), EveryKind::new().interrupt());
    assert!(count_late(&whole) > 20);
    assert_eq!(EveryKind::new().interrupt().finish(5), whole);
    for name in ["manifest", "checkpoint-1"] {
        let path = format!("{}/tests/data/jobs/v2-windows/{name}.gz", env!("CARGO_MANIFEST_DIR"));
        let (file, mut bytes) = (std::fs::File::open(path).unwrap(), Vec::new());
        flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
        stored.memory.0.lock().unwrap().insert(name.into(), bytes).unwrap();
    }
    assert_eq!(stored.finish(5), whole);
}

#[test]
fn key_watermarks_can_change_between_runs_but_not_go_away() {
    let interrupted = EveryKind::new().interrupt();
    let mut job = interrupted.memory.job(1);
    let _feeds = interrupted.describe(&mut job, None);
    let error = refusal(job);
    assert!(error.contains("`own`") && error.contains("a watermark for each key"), "{error}");

    // Under a longer bound, fewer events are late for their keys.
    assert!(count_late(&interrupted.finish(20)) < count_late(&EveryKind::new().finish(5)));
}
