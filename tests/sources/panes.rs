//! Triggers and retractions beyond the cases recorded from Beam, which has no retractions.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use waterline::window::*;
use waterline::{TimeDomain, Timer, Timestamp};

use crate::support::{bounds, ms, span};

fn tens() -> Windowing<Tumbling, Count> {
    Windowing::new(Tumbling::new(span(10)).unwrap(), Count)
}

#[test]
fn a_trigger_that_can_finish_is_refused_and_named() {
    let (count, forever) = (|| Trigger::count(2), || Trigger::every(span(5)));
    let finishing = [
        (count(), "count(2)"),
        (Trigger::end_of_window(), "end_of_window()"),
        (Trigger::at_watermark().early(count()).then_finish(), ".then_finish()"),
        (Trigger::first([forever(), count()]), "first(repeatedly(after(5 ms)), count(2))"),
        (forever().or_finally(count()), ".or_finally(count(2))"),
        (Trigger::each([count().allow_data_loss(), count()]), "each(count(2), count(2))"),
    ];
    for (trigger, name) in finishing {
        let message = tens().with_trigger(trigger.clone()).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains("allow_data_loss"), "{message}");
        assert!(tens().with_trigger(trigger.allow_data_loss()).is_ok());
    }
    let early = Trigger::at_watermark().early(count()).into();
    for trigger in [forever(), Trigger::never(), Trigger::each([count(), forever()]), early] {
        assert!(tens().with_trigger(trigger).is_ok());
    }
}

#[test]
fn impossible_triggers_are_refused_with_the_reason() {
    let impossible = [
        (Trigger::count(0), "counts to 0"),
        (Trigger::all([]), "no parts"),
        (Trigger::after(Duration::from_micros(10)), "delay of 10µs"),
        (Trigger::after_aligned(span(0), span(0), ms(0)), "period of 0ns"),
    ];
    for (trigger, reason) in impossible {
        let message = tens().with_trigger(Trigger::repeatedly(trigger)).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_closed_window_drops_events_until_it_expires() {
    let windowing = tens().with_trigger(Trigger::count(1).allow_data_loss()).unwrap();
    let mut open = OpenWindows::new();
    let placements = [1, 2].map(|at| windowing.on_event(&mut open, &(), ms(at), ms(0), |_| {}));
    assert_eq!((placements, open.is_empty()), ([Placement::Joined, Placement::Dropped], false));
    windowing.advance(&mut open, ms(10), ms(0), |_| {});
    assert!(open.is_empty());
}

#[test]
fn a_merge_into_the_bounds_of_a_closed_session_is_refused_and_loses_nothing_else() {
    let sessions = Windowing::new(Sessions::new(span(10)).unwrap(), Count);
    let windowing = sessions.with_trigger(Trigger::count(2).allow_data_loss()).unwrap();
    let mut open = OpenWindows::new();
    let placed = [0, 5, 0, 5].map(|at| windowing.on_event(&mut open, &(), ms(at), ms(0), |_| {}));
    assert_eq!(placed[2..], [Placement::Joined, Placement::Dropped]);
    assert!(open.iter().map(|(window, count)| (bounds(window), *count)).eq([([0, 10], 1)]));
}

#[test]
fn the_timeline_in_the_manual() {
    let at =
        |hour: i64, minute: i64, second| Timestamp::from_secs(3600 * hour + 60 * minute + second);
    let expected: [(_, &[i64]); 3] = [
        (Accumulation::Accumulating, &[2, 3, 4]),
        (Accumulation::Discarding, &[2, 1, 1]),
        (Accumulation::Retracting, &[2, -2, 3, -3, 4]),
    ];
    for (accumulation, counts) in expected {
        let trigger = Trigger::at_watermark().early(Trigger::every(span(10_000)));
        let hourly = Windowing::new(Tumbling::new(span(3_600_000)).unwrap(), Count);
        let hourly = hourly.with_allowed_lateness(span(600_000)).with_accumulation(accumulation);
        let mut step = Step::new(hourly.with_trigger(trigger.late(Trigger::count(1))).unwrap());
        _ = step.event(0, &(), at(12, 19, 0), at(12, 20, 0));
        _ = step.event(0, &(), at(12, 19, 0), at(12, 20, 4));
        step.advance(at(12, 19, 0), at(12, 20, 11));
        _ = step.event(0, &(), at(12, 59, 0), at(13, 0, 58));
        step.advance(at(13, 0, 0), at(13, 1, 0));
        _ = step.event(0, &(), at(12, 40, 0), at(13, 5, 0));
        step.advance(at(13, 10, 0), at(13, 11, 0));
        assert_eq!(step.event(0, &(), at(12, 50, 0), at(13, 12, 0)), Placement::Dropped);
        let signed =
            |pane: &Change<u64>| pane.value as i64 * if pane.is_retraction { -1 } else { 1 };
        assert_eq!(step.output.iter().map(signed).collect::<Vec<_>>(), counts);
        let timings = step.output.iter().filter(|pane| !pane.is_retraction).map(|pane| pane.timing);
        assert!(timings.eq([Timing::Early, Timing::OnTime, Timing::Late]));
    }
}

#[test]
fn a_key_with_one_window_is_small() {
    assert!(size_of::<Option<OpenWindows<IntervalWindow, u64>>>() <= 72);
}

/// A pane, or its retraction, with its event time.
#[derive(Clone, Debug, PartialEq)]
struct Change<A> {
    key: i64,
    window: [i64; 2],
    value: A,
    at: Timestamp,
    timing: Timing,
    is_retraction: bool,
}

/// A keyed window step on one thread, which goes by its timers alone.
struct Step<S, G, A> {
    windowing: Windowing<S, G>,
    keys: BTreeMap<i64, OpenWindows<IntervalWindow, A>>,
    timers: BTreeMap<(i64, TimeDomain), Timer>,
    output: Vec<Change<A>>,
    watermark: Timestamp,
}

impl<S: Assigner<Window = IntervalWindow>, G, A: Clone> Step<S, G, A> {
    fn new(windowing: Windowing<S, G>) -> Self {
        let (keys, timers) = (BTreeMap::new(), BTreeMap::new());
        Self { windowing, keys, timers, output: Vec::new(), watermark: Timestamp::MIN }
    }

    fn call<R>(
        &mut self,
        key: i64,
        call: impl FnOnce(
            &Windowing<S, G>,
            &mut OpenWindows<IntervalWindow, A>,
            &mut dyn FnMut(Effect<'_, IntervalWindow, A>),
        ) -> R,
    ) -> R {
        call(&self.windowing, self.keys.entry(key).or_default(), &mut |effect| {
            let is_retraction = matches!(effect, Effect::Retracted { .. });
            match effect {
                Effect::Fired { window, accumulator, at, timing, .. }
                | Effect::Retracted { window, accumulator, at, timing, .. } => {
                    let (window, value) = (bounds(window), accumulator.clone());
                    self.output.push(Change { key, window, value, at, timing, is_retraction });
                }
                Effect::SetTimer(timer) => _ = self.timers.insert((key, timer.domain()), timer),
                Effect::DeleteTimer(timer) => _ = self.timers.remove(&(key, timer.domain())),
                _ => {}
            }
        })
    }

    fn event<E>(&mut self, key: i64, event: &E, at: Timestamp, clock: Timestamp) -> Placement
    where
        G: Aggregate<E, Accumulator = A>,
    {
        let watermark = self.watermark;
        self.call(key, |rules, open, report| {
            rules.on_bundle(open, &[(event, at)], watermark, clock, report)[0]
        })
    }

    /// Runs the timers that are due, and returns the output watermark.
    fn advance(&mut self, watermark: Timestamp, clock: Timestamp) -> Timestamp {
        self.watermark = self.watermark.max(watermark);
        let now = |domain| if domain == TimeDomain::Event { watermark } else { clock };
        while let Some((&(key, domain), &timer)) =
            self.timers.iter().find(|(_, timer)| timer.at() < now(timer.domain()))
        {
            self.timers.remove(&(key, domain));
            self.call(key, |rules, open, report| rules.on_timer(open, timer, report));
        }
        self.timers.values().filter_map(Timer::output).fold(self.watermark, Timestamp::min)
    }
}

/// The panes that stand at the end, where each retraction must withdraw exactly one.
fn standing<A: PartialEq + std::fmt::Debug>(changes: Vec<Change<A>>) -> BTreeMap<Place, A> {
    let mut standing = BTreeMap::new();
    for Change { key, window, value, at, is_retraction, .. } in changes {
        match is_retraction {
            true => assert_eq!(standing.remove(&(key, window)), Some((value, at))),
            false => assert_eq!(standing.insert((key, window), (value, at)), None),
        }
    }
    standing.into_iter().map(|(place, (value, _))| (place, value)).collect()
}

type Place = (i64, [i64; 2]);

/// The most that an event is behind the watermark.
const LATENESS: i64 = 30;

/// Each event is its key, its timestamp, and the watermark after it.
fn stream(random: &mut fastrand::Rng) -> Vec<[i64; 3]> {
    let mut watermark = 0;
    let event = |_| {
        let at = watermark + random.i64(-LATENESS..20);
        watermark += random.i64(0..8);
        [random.i64(0..3), at, watermark]
    };
    (0..80).map(event).collect()
}

fn random_part(random: &mut fastrand::Rng, depth: u32) -> Trigger {
    let kind = random.u8(..if depth == 0 { 4 } else { 10 });
    let (count, delay) = (random.u64(1..5), span(random.i64(0..9)));
    let mut part = || random_part(random, depth - 1);
    match kind {
        0 => Trigger::count(count),
        1 => Trigger::after(delay),
        2 => Trigger::end_of_window(),
        3 => Trigger::never(),
        4 => Trigger::first([part(), part()]),
        5 => Trigger::all([part(), part()]),
        6 => Trigger::each([part(), part()]),
        7 => part().or_finally(part()),
        8 => Trigger::repeatedly(part()),
        _ => Trigger::at_watermark().early(part()).late(part()).into(),
    }
}

/// One that cannot finish.
fn random_trigger(random: &mut fastrand::Rng) -> Trigger {
    let (kind, early, late) = (random.u8(..4), random_part(random, 2), random_part(random, 2));
    match kind {
        0 => Trigger::default(),
        1 => Trigger::repeatedly(early),
        2 => Trigger::each([early, Trigger::repeatedly(late)]),
        _ => Trigger::at_watermark().early(early).late(late).into(),
    }
}

fn retracting<S: Assigner, G>(
    assigner: S,
    aggregate: G,
    random: &mut fastrand::Rng,
) -> Windowing<S, G> {
    let empty = [EmptyPanes::Never, EmptyPanes::OnTime, EmptyPanes::Last];
    Windowing::new(assigner, aggregate)
        .with_allowed_lateness(span(LATENESS))
        .with_accumulation(Accumulation::Retracting)
        .with_empty_panes(random.choice(empty).unwrap())
        .with_trigger(random_trigger(random))
        .unwrap()
}

/// The values in each key and window, greatest first, with all events at hand.
fn batch<V: Ord + Copy>(
    assigner: &impl Assigner<Window = IntervalWindow>,
    events: impl Iterator<Item = (i64, i64, V)>,
) -> BTreeMap<Place, Vec<V>> {
    let copies = |(key, at, value)| assigner.assign(ms(at)).map(move |w| (key, w, value));
    let mut copies: Vec<_> = events.flat_map(copies).collect();
    copies.sort();
    let mut rows: Vec<(i64, IntervalWindow, Vec<V>)> = Vec::new();
    for (key, window, value) in copies {
        match rows.last_mut().filter(|row| row.0 == key) {
            Some((_, last, values))
                if *last == window || assigner.merges() && last.intersects(&window) =>
            {
                *last = last.span(&window);
                values.insert(values.partition_point(|other| *other > value), value);
            }
            _ => rows.push((key, window, vec![value])),
        }
    }
    rows.into_iter().map(|(key, window, values)| ((key, bounds(&window)), values)).collect()
}

fn batch_counts(
    assigner: &impl Assigner<Window = IntervalWindow>,
    events: &[[i64; 3]],
) -> BTreeMap<Place, u64> {
    let groups = batch(assigner, events.iter().map(|&[key, at, _]| (key, at, ())));
    groups.into_iter().map(|(place, group)| (place, group.len() as u64)).collect()
}

/// Counts in the `first` windows, then the sum and the top two of those counts in the `second`.
/// Returns how many retractions the first step made.
fn chain(
    first: impl Assigner<Window = IntervalWindow> + Copy,
    second: impl Assigner<Window = IntervalWindow> + Copy,
    seed: u64,
) -> usize {
    let random = &mut fastrand::Rng::with_seed(seed);
    let events = stream(random);
    let is_retraction = |pane: &Change<u64>| pane.is_retraction;
    let sum = Net::new(Sum::new(|pane: &Change<u64>| pane.value), is_retraction);
    let top = Net::new(TopN::new(2, |pane: &Change<u64>| (pane.value, pane.key)), is_retraction);
    let mut counts = Step::new(retracting(first, Count, random));
    let mut sums = Step::new(retracting(second, sum, random));
    let mut tops = Step::new(retracting(second, top, random));

    let mut passed_on = 0;
    for (clock, event) in (0..).map(ms).zip(events.iter().map(Some).chain([None])) {
        if let Some(&[key, at, _]) = event {
            assert_ne!(counts.event(key, &(), ms(at), clock), Placement::Dropped);
        }
        let output = counts.advance(event.map_or(Timestamp::MAX, |event| ms(event[2])), clock);
        for pane in &counts.output[passed_on..] {
            assert_eq!(sums.event(0, pane, pane.at, clock), Placement::Joined, "seed {seed}");
            assert_eq!(tops.event(0, pane, pane.at, clock), Placement::Joined, "seed {seed}");
        }
        passed_on = counts.output.len();
        sums.advance(output, clock);
        tops.advance(output, clock);
    }

    let rows = batch_counts(&first, &events);
    let panes = rows.iter().map(|(&(key, [_, end]), &count)| (0, end - 1, (count, key)));
    let groups = batch(&second, panes);
    let retractions = counts.output.iter().filter(|pane| pane.is_retraction).count();
    assert!(counts.timers.is_empty() && counts.keys.values().all(OpenWindows::is_empty));
    assert_eq!(standing(counts.output), rows, "seed {seed}");
    let summed = groups.iter().map(|(at, group)| (*at, group.iter().map(|row| row.0).sum()));
    assert_eq!(standing(sums.output), summed.collect(), "seed {seed}");
    let ranked = standing(tops.output);
    assert!(ranked.keys().eq(groups.keys()), "seed {seed}");
    for (top, group) in ranked.values().zip(groups.values()) {
        assert!(top.iter().eq(group.iter().take(2)), "seed {seed}: {top:?} of {group:?}");
    }
    retractions
}

#[test]
fn chained_windows_with_retractions_equal_the_batch_answer() {
    fn check(second: impl Assigner<Window = IntervalWindow> + Copy, seed: u64) -> usize {
        let length = span(3 + seed as i64 % 12);
        chain(Tumbling::new(length).unwrap(), second, seed)
            + chain(Sliding::new(length, span(4)).unwrap().aligned_to(ms(1)), second, seed)
            + chain(Sessions::new(length).unwrap(), second, seed)
    }
    let mut retractions = 0;
    for seed in 0..100 {
        retractions +=
            check(Sliding::new(span(40), span(20 + seed as i64 % 2 * 20)).unwrap(), seed);
        retractions += check(Sessions::new(span(2 + seed as i64 % 11)).unwrap(), seed);
    }
    assert!(retractions > 5000, "{retractions} retractions are too few to tell");
}

#[test]
fn retracting_the_event_that_bridged_a_session_splits_it() {
    let net = Net::new(Count, |retracts: &bool| *retracts);
    let sessions = Windowing::new(Sessions::new(span(10)).unwrap(), net);
    let (mut open, mut splits) = (OpenWindows::new(), Vec::new());
    let events = [(&false, ms(0)), (&false, ms(8)), (&false, ms(16)), (&true, ms(8))];
    _ = sessions.on_bundle(&mut open, &events, ms(0), ms(0), |effect| {
        if let Effect::Split { from, into, .. } = effect {
            splits.push([from, into].map(bounds));
        }
    });
    assert_eq!(splits, [[[0, 26], [0, 10]], [[0, 26], [16, 26]]]);
    assert!(open.iter().map(|(_, count)| *count).eq([1, 1]));
}

#[test]
fn a_setting_at_its_default_numbers_no_pane() {
    let is_numbered = |windowing: Windowing<Tumbling, Count>| {
        let (mut open, mut numbered) = (OpenWindows::new(), Vec::new());
        _ = windowing.on_event(&mut open, &(), ms(1), ms(0), |_| {});
        windowing.advance(&mut open, ms(10), ms(0), |effect| {
            if let Effect::Fired { info, .. } = effect {
                numbered.push(info.is_some());
            }
        });
        numbered
    };
    let defaults = tens()
        .with_accumulation(Accumulation::Retracting)
        .with_accumulation(Accumulation::Accumulating)
        .with_empty_panes(EmptyPanes::OnTime)
        .with_timestamp_combiner(TimestampCombiner::EndOfWindow)
        .with_trigger(Trigger::at_watermark())
        .unwrap();
    assert_eq!(is_numbered(defaults.clone()), [false]);
    assert_eq!(is_numbered(defaults.numbering_panes()), [true]);
    assert_eq!(is_numbered(tens().with_accumulation(Accumulation::Discarding)), [true]);
}

#[test]
fn a_delay_that_starts_with_no_clock_is_over_at_the_next_reading() {
    let windowing = tens().with_trigger(Trigger::every(span(1000))).unwrap();
    let (mut open, mut counts) = (OpenWindows::new(), Vec::new());
    _ = windowing.on_event(&mut open, &(), ms(1), ms(0), |_| {});
    windowing.advance(&mut open, ms(0), ms(0), |effect| {
        if let Effect::Fired { accumulator, .. } = effect {
            counts.push(*accumulator);
        }
    });
    assert_eq!(counts, [1]);
}

/// Counts what is asked of it.
struct Watched<'a>(Sessions, &'a Cell<u64>);

impl Assigner for Watched<'_> {
    type Window = IntervalWindow;

    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        self.1.set(self.1.get() + 1);
        self.0.assign(at)
    }

    fn merges(&self) -> bool {
        true
    }

    fn merge(&self, a: &IntervalWindow, b: &IntervalWindow) -> Option<IntervalWindow> {
        self.0.merge(a, b)
    }

    fn span(&self, first: &IntervalWindow, last: &IntervalWindow) -> Option<IntervalWindow> {
        self.0.span(first, last)
    }
}

#[test]
fn an_event_or_retraction_costs_the_same_however_long_its_session() {
    const EVENTS: i64 = 5000;
    let calls = Cell::new(0);
    let sessions = Watched(Sessions::new(span(10)).unwrap(), &calls);
    let windowing = Windowing::new(sessions, Net::new(Count, |retracts: &bool| *retracts));
    let mut open = OpenWindows::new();
    let mut push =
        |at, retracts| _ = windowing.on_event(&mut open, &retracts, ms(at), ms(0), |_| {});
    // The newest is replaced, as a pane is. Then they go from the middle, and from the front.
    for at in 0..EVENTS {
        [false, true, false].into_iter().for_each(|retracts| push(at, retracts));
    }
    (1..EVENTS - 1).step_by(2).for_each(|at| push(at, true));
    (0..EVENTS / 2).step_by(2).for_each(|at| push(at, true));
    let left = open.iter().map(|(window, count)| (bounds(window), *count));
    assert!(left.eq([([EVENTS / 2, EVENTS + 9], EVENTS as u64 / 4 + 1)]));
    assert!(calls.get() < 10 * EVENTS as u64, "{} timestamps were assigned", calls.get());
}

#[test]
fn sessions_that_are_bridged_one_by_one_are_all_retracted_in_order() {
    const SESSIONS: i64 = 3000;
    let windowing = Windowing::new(Sessions::new(span(10)).unwrap(), Count)
        .with_allowed_lateness(span(1_000_000))
        .with_accumulation(Accumulation::Retracting);
    let mut step = Step::new(windowing);
    for session in 0..=SESSIONS {
        _ = step.event(0, &(), ms(15 * session), ms(0));
    }
    step.advance(ms(15 * SESSIONS), ms(0));
    for session in (0..SESSIONS).rev() {
        _ = step.event(0, &(), ms(15 * session + 8), ms(0));
    }
    step.advance(Timestamp::MAX, ms(0));
    let retracted = step.output.iter().filter(|pane| pane.is_retraction);
    assert!(retracted.map(|pane| pane.window[0]).eq((0..SESSIONS).map(|session| 15 * session)));
    let whole = ((0, [0, 15 * SESSIONS + 10]), 2 * SESSIONS as u64 + 1);
    assert_eq!(standing(step.output), [whole].into());
}

/// All that comes out for a random stream.
fn panes<S: Assigner<Window = IntervalWindow>, G: Aggregate<(), Accumulator = u64>>(
    windowing: Windowing<S, G>,
    seed: u64,
) -> (Vec<Placement>, Vec<Change<u64>>) {
    let (mut step, mut placements) = (Step::new(windowing), Vec::new());
    for ([key, at, watermark], clock) in
        stream(&mut fastrand::Rng::with_seed(seed)).into_iter().zip(0..)
    {
        placements.push(step.event(key, &(), ms(at), ms(clock)));
        step.advance(ms(watermark), ms(clock));
    }
    step.advance(Timestamp::MAX, ms(0));
    (placements, step.output)
}

#[test]
fn numbering_changes_no_pane() {
    fn check(assigner: impl Assigner<Window = IntervalWindow> + Clone, seed: u64) {
        let plain = Windowing::new(assigner, Count).with_allowed_lateness(span(seed as i64 % 20));
        let triggered = plain.clone().numbering_panes();
        assert_eq!(panes(plain, seed), panes(triggered, seed), "seed {seed}");
    }
    for seed in 0..60 {
        check(Sliding::new(span(10), span(4)).unwrap(), seed);
        check(Sessions::new(span(8)).unwrap(), seed);
    }
}

#[test]
fn shared_slices_change_no_pane() {
    let in_order = || Fold::new(0, |count, (): &()| *count += 1, |count, later| *count += later);
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let sliding = Sliding::new(span(random.i64(1..60)), span(random.i64(1..15))).unwrap();
        let sliding = sliding.aligned_to(ms(random.i64(-20..20)));
        let modes =
            [Accumulation::Accumulating, Accumulation::Discarding, Accumulation::Retracting];
        let (mode, trigger) = (random.choice(modes).unwrap(), random_trigger(random));
        macro_rules! run {
            ($aggregate:expr) => {{
                let rules = Windowing::new(sliding, $aggregate).with_allowed_lateness(span(10));
                let triggered = rules.clone().with_accumulation(mode).with_trigger(trigger.clone());
                [panes(rules, seed), panes(triggered.unwrap(), seed)]
            }};
        }
        assert_eq!(run!(Count), run!(in_order()), "seed {seed}");
    }
}

#[test]
fn an_event_is_added_to_its_slice_once() {
    let adds = Cell::new(0);
    let add = |count: &mut u64, (): &()| (*count, _) = (*count + 1, adds.replace(adds.get() + 1));
    let counting = Fold::unordered(0, add, |count, other| *count += other);
    let plain = Windowing::new(Sliding::new(span(600), span(10)).unwrap(), counting);
    let early = Trigger::at_watermark().early(Trigger::every(span(25)));
    for windowing in [plain.clone(), plain.with_trigger(early).unwrap()] {
        let mut step = Step::new(windowing);
        for at in (0..1000).map(ms) {
            assert_eq!(step.event(0, &(), at, at), Placement::Joined);
            step.advance(at, at);
        }
        step.advance(Timestamp::MAX, ms(0));
        let on_time = step.output.iter().filter(|pane| pane.timing == Timing::OnTime);
        assert_eq!((adds.take(), on_time.map(|pane| pane.value).sum()), (1000, 60_000));
    }
}

#[test]
fn slices_are_right_at_the_bounds_of_time() {
    let sliding = Sliding::new(span(10), span(3)).unwrap();
    let (min, max) = (Timestamp::MIN.as_millis(), Timestamp::MAX.as_millis());
    let events: Vec<_> = (min..min + 12).chain(max - 12..=max).map(|at| [0, at, 0]).collect();
    let mut step = Step::new(Windowing::new(sliding, Count));
    events.iter().for_each(|event| _ = step.event(0, &(), ms(event[1]), ms(0)));
    step.advance(Timestamp::MAX, ms(0));
    assert_eq!(standing(step.output), batch_counts(&sliding, &events));
}
