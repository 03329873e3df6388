//! Results recorded from Flink, Jet and Beam.

use serde_json::{Value, json};
use waterline::Timestamp;
use waterline::source::*;
use waterline::window::*;

use crate::support::{Job, Source, bounds, data, ms, span};

fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is not an integer"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Flink's watermarks are 1 ms less than ours.
fn from_flink(value: &Value) -> Timestamp {
    ms(int(value).saturating_add(1))
}

#[test]
fn all_592_pass() {
    let files = [
        ("generators", generator as fn(&Value)),
        ("partitions", partitions),
        ("emission", emission),
        ("jet-policies", jet_policy),
        ("windows", windows),
        ("timestamps", timestamps),
    ];
    let mut passed = 0;
    for (file, check) in files {
        for line in data(&format!("vectors/{file}.jsonl")).lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let outcome = std::panic::catch_unwind(|| check(&case));
            assert!(outcome.is_ok(), "{file}: case {} failed", case["id"]);
            passed += 1;
        }
    }
    assert_eq!(passed, 592);
}

fn generator(case: &Value) {
    let generator: &mut dyn Generator = &mut match text(&case["generator"]) {
        "ascending" => BoundedOutOfOrderness::ascending(),
        _ => BoundedOutOfOrderness::new(span(int(&case["bound"]))),
    };
    for step in list(&case["steps"]) {
        let mut output = Output::new();
        match text(&step["op"]) {
            "event" => generator.on_event(&(), ms(int(&step["ts"])), None, &mut output),
            _ => generator.on_tick(None, &mut output),
        }
        assert_eq!(output.watermark(), step["out"].get(0).map(from_flink), "{step}");
    }
}

fn partitions(case: &Value) {
    let (mut source, now) = (Source::new(), ms(0));
    for id in 0..int(&case["partitions"]) {
        source.add(id as usize, External, now).unwrap();
    }
    let (mut watermark, mut idle) = (Timestamp::MIN, false);
    for step in list(&case["steps"]) {
        let (op, id) = (text(&step["op"]), step["p"].as_u64().unwrap_or(0) as usize);
        match (op, source.get(&id)) {
            ("periodic", _) => {
                source.tick(now);
                Ok(())
            }
            ("add", None) => source.add(id, External, now).map(drop),
            ("watermark", Some(p)) => source.advance(p, from_flink(&step["wm"]), now),
            ("idle" | "active", Some(p)) => source.set_idle(p, op == "idle", now),
            ("finish", Some(p)) => source.finish(p, now),
            _ => panic!("cannot do {step}"),
        }
        .unwrap();
        // Waking leaves no mark in the recording.
        idle &= matches!(op, "idle" | "finish" | "periodic");
        for said in step["out"].as_array().into_iter().flatten() {
            match said.as_str() {
                Some(word) => idle = word == "idle",
                None => watermark = from_flink(said),
            }
        }
        assert_eq!((source.watermark(), source.is_idle()), (watermark, idle), "{step}");
    }
}

fn emission(case: &Value) {
    let policy: &dyn EmissionPolicy = match text(&case["policy"]) {
        "noThrottling" => &NoThrottling,
        "emitByMinStep" => &MinStep::new(span(int(&case["min_step"]))),
        _ => &ByFrame::new(span(int(&case["slide"]))).unwrap().aligned_to(ms(int(&case["offset"]))),
    };
    for call in list(&case["calls"]) {
        let [current, last, result] = ["current", "last", "result"].map(|key| ms(int(&call[key])));
        assert_eq!(policy.throttle(current, last), result, "{call}");
    }
}

fn jet_policy(case: &Value) {
    let length = |key: &str| span(int(&case[key]));
    let generator: &mut dyn Generator = match text(&case["policy"]) {
        "limitingLag" => &mut BoundedOutOfOrderness::new(length("lag")),
        "limitingLagAndLull" => &mut Lull::new(length("lag"), length("max_lull")),
        "limitingRealTimeLag" => &mut RealTime::new(length("lag")),
        _ => &mut WallClock::new(length("lag"), length("wall_clock_lag")),
    };
    for step in list(&case["steps"]) {
        let (now, mut output) = (Some(ms(int(&step["now"]))), Output::new());
        if step["op"] == "event" {
            generator.on_event(&(), ms(int(&step["ts"])), now, &mut output);
        }
        generator.on_tick(now, &mut output);
        assert_eq!(output.watermark(), Some(ms(int(&step["wm"]))), "{step}");
    }
}

fn windows(case: &Value) {
    fn assigns(assigner: impl Assigner<Window = IntervalWindow>, case: &Value) {
        for event in list(&case["at"]) {
            let found: Vec<_> =
                assigner.assign(ms(int(&event["ts"]))).map(|w| bounds(&w)).collect();
            assert_eq!(json!(found), event["windows"]);
        }
    }
    let length = |key: &str| span(int(&case[key]));
    let offset = || ms(int(&case["offset"]));
    match text(&case["kind"]) {
        "tumbling" => assigns(Tumbling::new(length("size")).unwrap().aligned_to(offset()), case),
        "sliding" => {
            let sliding = Sliding::new(length("size"), length("slide")).unwrap();
            assigns(sliding.aligned_to(offset()), case);
        }
        _ => {
            let mut job = Job::new(Sessions::new(length("gap")).unwrap(), 0);
            for at in list(&case["events"]) {
                assert_eq!(job.event("k", 0, int(at), Timestamp::MIN), Placement::Joined);
            }
            job.advance(Timestamp::MAX);
            let found: Vec<_> = job.out.rows.iter().map(|row| row.1).collect();
            assert_eq!(json!(found), case["windows"]);
        }
    }
}

fn timestamps(case: &Value) {
    match text(&case["kind"]) {
        "constants" => assert_eq!(
            [Timestamp::MIN, Timestamp::MAX, GlobalWindow.max_timestamp()].map(i64::from),
            ["min", "max", "end_of_global_window"].map(|key| int(&case[key])),
        ),
        "timestamp" => {
            let time = Timestamp::try_from(int(&case["ts"])).ok();
            assert_eq!(case["valid"], time.is_some());
            assert_eq!(case["formatted"], json!(time.map(|time| time.to_string())));
        }
        _ => {
            let [a, b] = ["a", "b"].map(|key| {
                IntervalWindow::new(ms(int(&case[key][0])), ms(int(&case[key][1]))).unwrap()
            });
            assert_eq!(case["a_max_timestamp"], a.max_timestamp().as_millis());
            assert_eq!(case["a_text"], a.to_string());
            assert_eq!(case["a_contains_b"], a.contains(&b));
            assert_eq!(case["intersects"], a.intersects(&b));
            assert_eq!(case["span"], json!(bounds(&a.span(&b))));
        }
    }
}
