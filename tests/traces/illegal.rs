//! Whatever is not a trace gets an error with its line, and never a panic.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use waterline::trace::{Replay, ReplayError};

use crate::plain::{pointers, run, stored, trace};

#[track_caller]
fn assert_illegal(text: &str, at: usize, part: &str) {
    match Replay::run(text.as_bytes()) {
        Err(ReplayError::Illegal { line, cause, .. }) => {
            assert!(line == at as u64 && cause.contains(part), "line {line}: {cause}\n{text}");
        }
        other => panic!("{other:?}\n{text}"),
    }
}

#[test]
fn a_bad_start_is_refused() {
    let graph = |transforms| format!(r#"{{"op":"graph","transforms":[{transforms}],"clock":0}}"#);
    let (source, sink) = (r#"{"name":"s","outputs":["a"]}"#, r#"{"name":"t","inputs":["a"]}"#);
    assert_illegal("", 1, "empty");
    assert_illegal("time,key\n", 1, "not a JSON object");
    assert_illegal(r#"{"op":"clock","now":1}"#, 1, "must be a `graph`");
    assert_illegal(r#"{"op":"start","version":3,"shape":{}}"#, 1, "format version 3");
    assert_illegal(&graph(source.into()), 2, "`initialize`");
    assert_illegal(&graph(sink.into()), 1, "`a`");
    assert_illegal(&graph(format!("{source},{source}")), 1, "`s`");
    assert_illegal(&graph(format!("{sink},{source}")), 1, "`t` is listed before");
    assert_illegal(&graph(r#"{"name":"o","inputs":["a"],"outputs":["a"]}"#.into()), 1, "cycle");
    assert_illegal(
        &trace(&[]).replace(r#""transform":"read""#, r#""transform":"map""#),
        2,
        "source",
    );
}

#[test]
fn a_bad_last_line_is_refused() {
    let timer =
        |id, at| json!({"namespace": "w", "id": id, "domain": "event", "at": at, "output": -1});
    let commit = |transform: &str, fields: Value| {
        let mut line = json!({"op": "commit", "transform": transform, "hold": "max"});
        line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        line.to_string()
    };
    let output = |id, collection| json!([{"id": id, "collection": collection, "min": 5, "sync": 100, "key": "k"}]);
    let (a, b) = (timer("a", json!(-1)), timer("b", json!(-1)));
    let before = [
        commit("read", json!({"outputs": output(2, "a")})),
        commit("map", json!({"key": "k", "set": [a, b]})),
        r#"{"op":"fire"}"#.into(),
    ];
    let cases = [
        (r#"{"op":"clock","now":"#.into(), "bad JSON at column 20"),
        (r#"{"op":"clock","now":101} {}"#.into(), "trailing"),
        (format!(r#"{{"op":"check","expect":{}"#, "[".repeat(100_000)), "recursion"),
        (r#"["clock",101]"#.into(), "not a JSON object"),
        (r#"{"op":"dance"}"#.into(), "`dance`"),
        (r#"{"op":"check","expcet":{}}"#.into(), "`expcet`"),
        (r#"{"op":"initialize"}"#.into(), "second line"),
        (r#"{"op":"graph","transforms":[],"clock":0}"#.into(), "first line"),
        (r#"{"op":"clock","now":99}"#.into(), "back from 100 to 99"),
        (r#"{"op":"clock","now":9223372036854776}"#.into(), "out of range"),
        (r#"{"op":"clock","now":18446744073709551615}"#.into(), "18446744073709551615"),
        (r#"{"op":"clock","now":100.5}"#.into(), "100.5"),
        (r#"{"op":"clock","now":"soon"}"#.into(), "soon"),
        (r#"{"op":"check","expect":{"map":{"in":77},"nope":{}}}"#.into(), "`nope`"),
        (r#"{"op":"fire","expect":[{"transform":"nope"}]}"#.into(), "`nope`"),
        (r#"{"op":"commit","transform":"map"}"#.into(), "`hold`"),
        (r#"{"op":"drop","transform":"map","bundle":9}"#.into(), "bundle 9 is not pending"),
        (commit("nope", json!({})), "no transform `nope`"),
        (commit("map", json!({"completed": 1})), "bundle 1 is not pending at `map`"),
        (commit("map", json!({"completed": 2, "key": "j"})), r#"has key "k", not "j""#),
        (commit("map", json!({"unprocessed": {"id": 3, "min": 0}})), "`completed`"),
        (commit("map", json!({"outputs": output(3, "a")})), "`read` produces"),
        (commit("read", json!({"outputs": output(3, "nope")})), "no collection `nope`"),
        (commit("read", json!({"outputs": output(2, "a")})), "id 2 is used twice"),
        (commit("read", json!({"completed": 1, "unprocessed": {"id": 1, "min": 0}})), "twice"),
        (commit("map", json!({"set": [timer("late", json!("max"))]})), "end of time"),
        (commit("map", json!({"key": "j", "done": [a, b]})), r#"no open delivery for key "j""#),
        (commit("map", json!({"key": "k", "done": [a]})), "whole group"),
        (commit("map", json!({"key": "k", "done": [a, a]})), "whole group"),
    ];
    for (line, part) in cases {
        assert_illegal(&trace(&[&before[0], &before[1], &before[2], &line]), 6, part);
    }
}

static SAMPLES: LazyLock<[Vec<Value>; 3]> = LazyLock::new(|| {
    let mut recording = stored("recordings/v1.jsonl.gz");
    recording.truncate(150);
    [stored("traces/diamond.jsonl.gz"), stored("traces/timer_delete.jsonl.gz"), recording]
});

/// The engine must have survived, and a replay that passed must be able to explain itself.
fn assert_sound(outcome: Result<Replay, ReplayError>) {
    match outcome {
        Ok(replay) => replay
            .graph()
            .transforms()
            .iter()
            .for_each(|&id| drop(replay.explain_json(id).unwrap())),
        Err(error) => assert!(!matches!(error, ReplayError::Engine(_)), "{error}"),
    }
}

proptest! {
    #[test]
    fn no_bytes_cause_a_panic(bytes: Vec<u8>, at: Index, cut: Index) {
        assert_sound(Replay::run(&bytes[..]));
        let mut text = crate::data::read("traces/timer_delete.jsonl.gz");
        let at = at.index(text.len());
        text.splice(at..at + cut.index(40).min(text.len() - at), bytes);
        assert_sound(Replay::run(&text[..]));
    }

    #[test]
    fn no_changes_to_a_trace_cause_a_panic(
        sample: Index,
        changes in prop::collection::vec(any::<(u8, Index, Index, Index)>(), 1..4),
    ) {
        let mut lines = sample.get(&*SAMPLES).clone();
        // Without expectations, a changed trace runs on and reaches states that no real one has.
        for line in &mut lines {
            line.as_object_mut().unwrap().remove("expect");
            for output in line.get_mut("outputs").and_then(Value::as_array_mut).into_iter().flatten() {
                output["sync"] = Value::Null;
            }
        }
        let values = [
            json!(null), json!("min"), json!("max"), json!(""), json!("map"), json!(true), json!([]),
            json!(0), json!(-1), json!(2), json!(5000), json!(i64::MIN), json!(u64::MAX),
        ];
        for (kind, a, b, c) in changes {
            let (here, there) = (a.index(lines.len()), b.index(lines.len()));
            match kind % 6 {
                0 => drop(lines.remove(here)),
                1 => lines.swap(here, there),
                2 => lines.insert(here, lines[there].clone()),
                3 => {
                    let how = c.get(&["wait", "fire_once", "cancel", "abort"]);
                    lines.insert(here, json!({"op": "shutdown", "how": how}));
                }
                _ => {
                    let path = b.get(&pointers(&lines[here])).clone();
                    *lines[here].pointer_mut(&path).unwrap() = c.get(&values).clone();
                }
            }
        }
        assert_sound(run(&lines));
    }
}
