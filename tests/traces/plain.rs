//! Legal traces in the plain format.

use serde_json::{Value, json};
use waterline::trace::{Replay, ReplayError};

use crate::data;

/// read -> map, with bundle 1 as the source's position, followed by `lines`.
pub fn trace(lines: &[&str]) -> String {
    let head = [
        r#"{"op":"graph","transforms":[{"name":"read","inputs":[],"outputs":["a"]},{"name":"map","inputs":["a"],"outputs":[]}],"clock":100}"#,
        r#"{"op":"initialize","bundles":[{"id":1,"transform":"read","min":0,"sync":"max"}]}"#,
    ];
    [&head, lines].concat().join("\n")
}

/// The lines of a stored trace.
pub fn stored(name: &str) -> Vec<Value> {
    let bytes = data::read(name);
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

pub fn run(lines: &[Value]) -> Result<Replay, ReplayError> {
    Replay::run(lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes())
}

/// A JSON pointer to everything inside `value`.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().zip(0..).map(|(v, i)| (format!("{i}"), v)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, v)| (name.clone(), v)).collect(),
        _ => Vec::new(),
    };
    let below = |(name, child)| {
        pointers(child).into_iter().chain([String::new()]).map(move |rest| format!("/{name}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn all_of_beams_traces_replay_exactly() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/traces"));
    let names: Vec<_> = folder.unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(names.len(), 71);
    for name in names {
        let name = format!("traces/{}", name.display());
        let replay = Replay::run(&data::read(&name)[..]).unwrap_or_else(|e| panic!("{name}: {e}"));
        assert!(replay.compared() > 0 && replay.snapshot().is_done(), "{name}");
    }
}

#[test]
fn every_changed_expectation_is_a_mismatch_at_its_line() {
    let lines = stored("traces/timer_delivery_order.jsonl.gz");
    let mut tried = 0;
    for (index, line) in lines.iter().enumerate() {
        let is_expected = |path: &String| {
            path.starts_with("/expect") || path.starts_with("/outputs") && path.ends_with("/sync")
        };
        for path in pointers(line).into_iter().filter(is_expected) {
            let mut lines = lines.clone();
            match lines[index].pointer_mut(&path).unwrap() {
                value @ Value::Number(_) => *value = json!(value.as_i64().unwrap() + 1),
                value if *value == "min" || *value == "max" => *value = json!(7),
                Value::Array(timers) if path.ends_with("timers") && timers.len() > 1 => {
                    timers.swap(0, 1);
                }
                Value::Array(items) if !items.is_empty() => drop(items.pop()),
                _ => continue,
            }
            let Err(ReplayError::Mismatch { line, expected, actual, .. }) = run(&lines) else {
                panic!("{path} of line {} was not compared", index + 1);
            };
            assert_eq!(line, index as u64 + 1);
            assert_ne!(expected, actual);
            tried += 1;
        }
    }
    assert!(tried > 100, "{tried}");
}

#[test]
fn only_the_expectations_that_are_present_are_compared() {
    let mut lines = stored("traces/timer_delivery_order.jsonl.gz");
    for line in &mut lines {
        line.as_object_mut().unwrap().remove("expect");
    }
    assert!(run(&lines).unwrap().snapshot().is_done());

    let partial = trace(&[r#"{"op":"check","expect":{"map":{"in":0}}}"#, r#"{"op":"check"}"#]);
    assert_eq!(Replay::run(partial.as_bytes()).unwrap().compared(), 1);
}

#[test]
fn a_byte_order_mark_blank_lines_and_crlf_change_nothing_but_line_numbers() {
    let text = trace(&["", r#"{"op":"check","expect":{"map":{"in":5}}}"#]).replace('\n', "\r\n");
    let error = Replay::run(format!("\u{feff}{text}").as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "line 4: `in` of `map`: expected 5, actual 0");
}

#[test]
fn ties_are_ordered_by_name_and_names_that_look_like_one_number_stay_apart() {
    let timer = |namespace, id| json!({"namespace": namespace, "id": id, "domain": "event", "at": -1, "output": -1});
    let sorted = [
        ("w", "+1"),
        ("w", "01"),
        ("10", "1"),
        ("9", "1"),
        ("w", "10"),
        ("w", "2147483648"),
        ("w", "9"),
    ];
    let sorted = sorted.map(|(namespace, id)| timer(namespace, id));
    let set: Vec<_> = sorted.iter().rev().collect();
    let commit = json!({"op": "commit", "transform": "map", "key": "k", "hold": "max", "set": set});
    let fire =
        json!({"op": "fire", "expect": [{"transform": "map", "key": "k", "timers": sorted}]});
    Replay::run(trace(&[&commit.to_string(), &fire.to_string()]).as_bytes()).unwrap();
}

#[test]
fn a_clock_timer_holds_the_output_only_if_it_has_an_output() {
    for (fields, out) in
        [(r#""output":500"#, 900), (r#""output":400"#, 400), (r#""output":500,"holds":true"#, 500)]
    {
        let text = trace(&[
            &format!(
                r#"{{"op":"commit","transform":"map","hold":"max","set":[{{"namespace":"w","id":"p","domain":"processing","at":500,{fields}}}]}}"#
            ),
            r#"{"op":"commit","transform":"read","completed":1,"unprocessed":{"id":2,"min":900},"hold":"max"}"#,
            &format!(r#"{{"op":"check","expect":{{"map":{{"out":{out}}}}}}}"#),
        ]);
        Replay::run(text.as_bytes()).unwrap();
    }
}

#[test]
fn one_commit_can_complete_a_bundle_finish_a_delivery_and_set_its_timer_again() {
    let timer = r#"{"namespace":"w","id":"e","domain":"event","at":-1,"output":-1}"#;
    let fire = format!(r#"{{"op":"fire","expect":[{{"transform":"read","timers":[{timer}]}}]}}"#);
    let text = trace(&[
        &format!(r#"{{"op":"commit","transform":"read","hold":"max","set":[{timer}]}}"#),
        &fire,
        &format!(
            r#"{{"op":"commit","transform":"read","completed":1,"hold":"max","set":[{timer}],"done":[{timer}]}}"#
        ),
        r#"{"op":"check","expect":{"read":{"in":"max","out":0}}}"#,
        &fire,
    ]);
    Replay::run(text.as_bytes()).unwrap();
}

#[test]
fn explanations_use_the_traces_own_names() {
    let emit = r#"{"op":"commit","transform":"read","completed":1,"outputs":[{"id":77,"collection":"a","min":5,"key":"k"}],"hold":"max"}"#;
    let arm = r#"{"op":"commit","transform":"map","completed":77,"key":"k","hold":"max","set":[{"namespace":"w","id":"e","domain":"event","at":9,"output":8}]}"#;
    let cases: [(&[&str], _); 5] = [
        (
            &[emit, r#"{"op":"clock","now":130}"#],
            json!({"kind": "bundle", "transform": "map", "id": 77, "key": "k", "at": 5, "age_ms": 30}),
        ),
        (
            &[emit, r#"{"op":"drop","transform":"map","bundle":77}"#],
            json!({"kind": "bundle", "transform": "map", "id": 77, "key": "k", "at": 5, "age_ms": 0, "dropped": true}),
        ),
        (
            &[emit, arm],
            json!({"kind": "timer", "transform": "map", "key": "k", "at": 8, "age_ms": 0, "timer": {"namespace": "w", "id": "e", "domain": "event", "at": 9, "output": 8}}),
        ),
        (
            &[
                r#"{"op":"commit","transform":"read","completed":1,"unprocessed":{"id":9,"min":3,"partition":"B"},"hold":"max"}"#,
            ],
            json!({"kind": "partition", "transform": "read", "id": 9, "partition": "B", "at": 3, "age_ms": 0}),
        ),
        (&[r#"{"op":"commit","transform":"read","completed":1,"hold":"max"}"#], Value::Null),
    ];
    for (lines, cause) in cases {
        let replay = Replay::run(trace(lines).as_bytes()).unwrap();
        let answer = replay.explain_json(replay.graph().transform("map").unwrap()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["cause"], cause);
    }
}

#[test]
fn a_limited_take_may_give_any_key_that_ties_and_no_later_one() {
    let timer =
        |at| json!([{"namespace": "w", "id": "e", "domain": "event", "at": at, "output": at}]);
    let keys = [("a", -5), ("b", -5), ("c", -4)];
    let sets = keys.map(|(key, at)| {
        json!({"op": "commit", "transform": "map", "key": key, "hold": "max", "set": timer(at)})
            .to_string()
    });
    for (key, at) in keys {
        let expect = json!([{"transform": "map", "key": key, "timers": timer(at)}]);
        let fire = json!({"op": "fire", "limit": 1, "expect": expect}).to_string();
        let outcome = Replay::run(trace(&[&sets[0], &sets[1], &sets[2], &fire]).as_bytes());
        assert_eq!(matches!(outcome, Err(ReplayError::Mismatch { .. })), key == "c");
        assert_eq!(outcome.is_ok(), key != "c");
    }
}
