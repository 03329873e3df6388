//! Triggers and panes, against cases recorded from Beam. `docs/windows.md` has the rules.
//!
//! `WATERLINE_TRIGGER_CASES` names another gzipped file of cases to read instead.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::{Value, json};
use waterline::window::*;
use waterline::{TimeDomain, Timer, Timestamp};

fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is not an integer"))
}

fn time(value: &Value) -> Timestamp {
    Timestamp::from_millis(int(value))
}

fn length(value: &Value) -> Duration {
    Duration::from_millis(int(value).try_into().unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn cases() -> Vec<Value> {
    let other = std::env::var_os("WATERLINE_TRIGGER_CASES");
    let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/triggers.jsonl.gz");
    let path = other.clone().unwrap_or(ours.into());
    let file = std::fs::File::open(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let lines = BufReader::new(flate2::read::MultiGzDecoder::new(file)).lines();
    let lines = lines.map(Result::unwrap).filter(|line| !line.trim().is_empty());
    let cases: Vec<_> = lines.map(|line| serde_json::from_str(&line).unwrap()).collect();
    let is_whole = if other.is_some() { !cases.is_empty() } else { cases.len() == 427 };
    assert!(is_whole, "{path:?} has {} cases", cases.len());
    cases
}

fn trigger(spec: &Value) -> Trigger {
    let parts = || list(&spec["of"]).iter().map(trigger);
    match spec["kind"].as_str().unwrap() {
        "default" => Trigger::at_watermark().into(),
        "end_of_window" => Trigger::end_of_window(),
        "never" => Trigger::never(),
        "count" => Trigger::count(spec["n"].as_u64().unwrap()),
        "processing_time" if spec["period"].is_null() => Trigger::after(length(&spec["delay"])),
        "processing_time" => {
            let [delay, period] = ["delay", "period"].map(|name| length(&spec[name]));
            Trigger::after_aligned(delay, period, time(&spec["offset"]))
        }
        "first" => Trigger::first(parts()),
        "all" => Trigger::all(parts()),
        "each" => Trigger::each(parts()),
        "repeatedly" => Trigger::repeatedly(trigger(&spec["of"][0])),
        "or_finally" => trigger(&spec["of"][0]).or_finally(trigger(&spec["of"][1])),
        "early_late" => {
            let early = match &spec["early"] {
                Value::Null => Trigger::at_watermark(),
                early => Trigger::at_watermark().early(trigger(early)),
            };
            match &spec["late"] {
                Value::Null => early.then_finish(),
                late => early.late(trigger(late)).into(),
            }
        }
        other => panic!("unknown trigger {other}"),
    }
}

/// The ids of a window's elements, and whether sliding windows may share slices of them.
struct Ids(bool);

impl Aggregate<i64> for Ids {
    type Accumulator = Vec<i64>;

    fn empty(&self) -> Vec<i64> {
        Vec::new()
    }

    fn add(&self, ids: &mut Vec<i64>, id: &i64) {
        ids.push(*id);
    }

    fn merge(&self, ids: &mut Vec<i64>, later: Vec<i64>) {
        ids.extend(later);
    }

    fn unordered_merge(&self) -> Option<fn(&mut Vec<i64>, &Vec<i64>)> {
        self.0.then_some(|ids, other| ids.extend(other))
    }
}

fn rules<S: Assigner>(assigner: S, ids: Ids, case: &Value) -> Windowing<S, Ids> {
    let accumulation = match case["mode"].as_str().unwrap() {
        "accumulating" => Accumulation::Accumulating,
        "discarding" => Accumulation::Discarding,
        other => panic!("unknown mode {other}"),
    };
    let combiner = match case["combiner"].as_str().unwrap() {
        "end_of_window" => TimestampCombiner::EndOfWindow,
        "earliest" => TimestampCombiner::Earliest,
        "latest" => TimestampCombiner::Latest,
        other => panic!("unknown combiner {other}"),
    };
    let empty_panes = match ["on_time", "closing"].map(|name| case[name] == "always") {
        [false, false] => EmptyPanes::Never,
        [true, false] => EmptyPanes::OnTime,
        [false, true] => EmptyPanes::Last,
        [true, true] => EmptyPanes::OnTimeAndLast,
    };
    Windowing::new(assigner, ids)
        .with_allowed_lateness(length(&case["allowed_lateness"]))
        .numbering_panes()
        .with_accumulation(accumulation)
        .with_timestamp_combiner(combiner)
        .with_empty_panes(empty_panes)
        .dropping_before_merging()
        .with_trigger(trigger(&case["trigger"]).allow_data_loss())
        .unwrap()
}

/// A window as the cases write it, and how its state is saved and loaded.
trait Recorded: Window {
    fn show(&self) -> Value;

    #[cfg(feature = "serde")]
    fn restart(open: &OpenWindows<Self, Vec<i64>>, binary: bool) -> OpenWindows<Self, Vec<i64>>;
}

macro_rules! recorded {
    ($window:ty, $show:expr) => {
        impl Recorded for $window {
            fn show(&self) -> Value {
                ($show)(self)
            }

            #[cfg(feature = "serde")]
            fn restart(
                open: &OpenWindows<Self, Vec<i64>>,
                binary: bool,
            ) -> OpenWindows<Self, Vec<i64>> {
                match binary {
                    true => bincode::deserialize(&bincode::serialize(open).unwrap()).unwrap(),
                    false => serde_json::from_value(json!(open)).unwrap(),
                }
            }
        }
    };
}

recorded!(GlobalWindow, |_| json!("global"));
recorded!(IntervalWindow, |w: &Self| json!([w.start().as_millis(), w.end().as_millis()]));

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plainly,
    SharingSlices,
    /// With `on_event` and `on_timer` wherever a step can be put that way.
    ByEventsAndTimers,
    #[cfg(feature = "serde")]
    Restarting,
}

/// What a step reported, and the timers that are set.
#[derive(Default)]
struct Results {
    panes: Vec<Value>,
    dropped: Vec<Value>,
    timers: HashMap<TimeDomain, Timer>,
}

impl Results {
    fn note<W: Recorded>(
        &mut self,
        effect: Effect<'_, W, Vec<i64>>,
        elements: &[(&i64, Timestamp)],
    ) {
        match effect {
            Effect::Fired { window, accumulator, timing, at, info, .. } => {
                let (info, mut ids) = (info.unwrap(), accumulator.clone());
                ids.sort_unstable();
                let timing = match timing {
                    Timing::Early => "EARLY",
                    Timing::OnTime => "ON_TIME",
                    _ => "LATE",
                };
                self.panes.push(json!({
                    "window": window.show(), "ids": ids, "timing": timing, "index": info.index,
                    "non_speculative_index": info.non_speculative_index.map_or(-1, |n| n as i64),
                    "is_first": info.is_first(), "is_last": info.is_last, "ts": at.as_millis(),
                }));
            }
            Effect::Dropped { event, window, reason, .. } => {
                let why = if reason == DropReason::Closed { "closed" } else { "expired" };
                let id = elements[event].0;
                self.dropped.push(json!({"id": id, "window": window.show(), "why": why}));
            }
            Effect::SetTimer(timer) => _ = self.timers.insert(timer.domain(), timer),
            Effect::DeleteTimer(timer) => assert!(self.timers.remove(&timer.domain()).is_some()),
            _ => {}
        }
    }

    fn due(&self, domain: TimeDomain, now: Timestamp) -> Option<Timer> {
        self.timers.get(&domain).copied().filter(|timer| timer.at() < now)
    }
}

fn run<S: Assigner<Window: Recorded>>(assigner: S, case: &Value, way: Way) {
    let windowing = rules(assigner, Ids(way != Way::Plainly), case);
    let (mut open, mut results) = (OpenWindows::new(), Results::default());
    let (mut watermark, mut clock) = (Timestamp::MIN, Timestamp::from_millis(0));
    for (number, step) in list(&case["steps"]).iter().enumerate() {
        let place = format!("case {}, step {number}", case["id"]);
        let elements = step["elements"].as_array().into_iter().flatten();
        let elements: Vec<_> = elements.map(|e| (int(&e["id"]), time(&e["ts"]))).collect();
        let elements: Vec<_> = elements.iter().map(|(id, at)| (id, *at)).collect();
        match step["op"].as_str().unwrap() {
            "watermark" => watermark = time(&step["to"]),
            "clock" => clock = time(&step["to"]),
            other => assert_eq!(other, "elements"),
        }
        let due = [(TimeDomain::Event, watermark), (TimeDomain::Processing, clock)]
            .map(|(domain, now)| results.due(domain, now));
        let just_due = [(due[0], watermark), (due[1], clock)].into_iter().find_map(|(due, now)| {
            due.filter(|timer| timer.at().as_millis() + 1 == now.as_millis())
        });
        if let Some(timer) = just_due.filter(|_| way == Way::ByEventsAndTimers) {
            results.timers.remove(&timer.domain());
            windowing.on_timer(&mut open, timer, |effect| results.note(effect, &[]));
        } else {
            let note = |effect: Effect<'_, _, _>| results.note(effect, &elements);
            match elements[..] {
                // As under an executor, time does nothing for a key that has no timer due.
                [] if due == [None, None] => {}
                [] => windowing.advance(&mut open, watermark, clock, note),
                [(id, at)] if way == Way::ByEventsAndTimers && !windowing.needs_clock() => {
                    _ = windowing.on_event(&mut open, id, at, watermark, note);
                }
                _ => _ = windowing.on_bundle(&mut open, &elements, watermark, clock, note),
            }
        }

        let start = |row: &Value| row["window"][0].as_i64();
        results.panes.sort_by_key(start);
        results.dropped.sort_by_key(|row| (int(&row["id"]), start(row)));
        assert_eq!(std::mem::take(&mut results.panes), list(&step["panes"]), "{place}");
        assert_eq!(std::mem::take(&mut results.dropped), list(&step["dropped"]), "{place}");
        assert_eq!(json!(open.hold().map(i64::from)), step["hold"], "{place}");
        let held = results.timers.get(&TimeDomain::Event).and_then(Timer::output);
        assert!(open.hold().is_none_or(|hold| held.is_some_and(|held| held <= hold)), "{place}");
        #[cfg(feature = "serde")]
        if way == Way::Restarting {
            open = Recorded::restart(&open, number % 2 == 0);
            results.timers.clear();
            windowing.advance(&mut open, watermark, clock, |effect| results.note(effect, &[]));
        }
    }
    assert!(open.is_empty() && results.timers.is_empty(), "case {} left state", case["id"]);
}

fn run_all(way: Way) {
    for case in &cases() {
        let spec = &case["window"];
        let (size, offset) = (|| length(&spec["size"]), || time(&spec["offset"]));
        match spec["kind"].as_str().unwrap() {
            "fixed" => run(Tumbling::new(size()).unwrap().aligned_to(offset()), case, way),
            "sliding" => {
                let sliding = Sliding::new(size(), length(&spec["slide"])).unwrap();
                run(sliding.aligned_to(offset()), case, way);
            }
            "sessions" => run(Sessions::new(length(&spec["gap"])).unwrap(), case, way),
            "global" => run(Global, case, way),
            other => panic!("unknown window {other}"),
        }
    }
}

#[test]
fn every_case_passes() {
    run_all(Way::Plainly);
}

#[test]
fn every_case_passes_with_shared_slices() {
    run_all(Way::SharingSlices);
}

#[test]
fn every_case_passes_by_single_events_and_timers() {
    run_all(Way::ByEventsAndTimers);
}

#[test]
#[cfg(feature = "serde")]
fn every_case_passes_with_a_restart_after_each_step() {
    run_all(Way::Restarting);
}

#[test]
fn every_trigger_that_lost_data_is_refused_by_default() {
    for case in cases().iter().filter(|case| case["loses_data"] == true) {
        let refusal = Windowing::new(Global, Count).with_trigger(trigger(&case["trigger"]));
        assert!(matches!(refusal, Err(WindowError::LosesData { .. })), "case {}", case["id"]);
    }
}
