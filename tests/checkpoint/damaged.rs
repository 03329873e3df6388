//! The stored form: version 1 goes on loading, and whatever is not a checkpoint is refused.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use waterline::{Checkpoint, Engine, Graph, ManualClock, RestoreError};

use crate::data;
use crate::job::{Twin, graph, ms};
use crate::restarts::{busy_checkpoint, chain};

fn fixture() -> Value {
    serde_json::from_slice(&data::read("checkpoints/v1.json.gz")).unwrap()
}

fn restore(saved: Value) -> Result<(), String> {
    let checkpoint = serde_json::from_value(saved).map_err(|error| error.to_string())?;
    Engine::<Twin>::restore(graph(), checkpoint).map(drop).map_err(|error| error.to_string())
}

#[test]
fn checkpoints_of_version_1_go_on_loading() {
    let from_json: Checkpoint<Twin> = serde_json::from_value(fixture()).unwrap();
    let from_binary = bincode::deserialize(&data::read("checkpoints/v1.bincode.gz")).unwrap();
    for checkpoint in [from_json, from_binary] {
        let (engine, pending) = Engine::restore(graph(), checkpoint).unwrap();
        let engine = engine.clock(ManualClock::new(ms(0))).start().unwrap();
        let mut bundles = 0;
        for saved in fixture()["transforms"].as_array().unwrap() {
            let id = engine.graph().transform(saved["name"].as_str().unwrap()).unwrap();
            let (marks, stats) =
                (engine.watermarks(id).unwrap(), engine.transform_stats(id).unwrap());
            assert_eq!(saved["marks"]["input"], marks.input().as_millis());
            assert_eq!(saved["marks"]["output"], marks.output().as_millis());
            assert_eq!(
                ["bundles", "holds", "timers"]
                    .map(|list| saved[list].as_array().unwrap().len() as u64),
                [stats.pending_bundles, stats.holds, stats.timers]
            );
            bundles += stats.pending_bundles;
        }
        assert_eq!(pending.len() as u64, bundles);
    }
}

#[test]
fn a_newer_version_is_refused_as_that() {
    let json = r#"{"version":2,"transforms":"something else"}"#;
    let errors = [
        serde_json::from_str::<Checkpoint<Twin>>(json).unwrap_err().to_string(),
        bincode::deserialize::<Checkpoint<Twin>>(&[2, 0, 0, 0, 9]).unwrap_err().to_string(),
    ];
    for error in errors {
        assert!(error.contains("format version 2"), "{error}");
    }
}

#[test]
fn another_graph_is_refused_and_another_order_is_not() {
    let engine = Engine::<()>::builder(chain().0).start().unwrap();
    let restore = |transforms: &[(&str, usize, usize)]| {
        let mut graph = Graph::builder();
        let events = [graph.collection("events"); 2];
        for &(name, inputs, outputs) in transforms {
            graph.transform(name, &events[..inputs], &events[..outputs]);
        }
        Engine::restore(graph.build().unwrap(), engine.checkpoint().wait().unwrap()).map(drop)
    };
    let (read, count) = (("read", 0, 1), ("count", 1, 0));
    assert_eq!(restore(&[count, read]), Ok(()));
    for (transforms, part) in [
        (&[read][..], "this graph has no `count`"),
        (&[read, count, ("audit", 1, 0)], "it has no `audit`"),
        (&[read, ("count", 2, 0)], "`count` had the inputs"),
    ] {
        let Err(RestoreError::OtherGraph(difference)) = restore(transforms) else {
            panic!("{part}")
        };
        assert!(difference.contains(part), "{difference}");
    }
}

#[test]
fn a_checkpoint_that_is_cut_short_is_refused() {
    let (json, binary) =
        (data::read("checkpoints/v1.json.gz"), data::read("checkpoints/v1.bincode.gz"));
    for end in 0..json.len() {
        assert!(serde_json::from_slice::<Checkpoint<Twin>>(&json[..end]).is_err());
    }
    for end in 0..binary.len() {
        assert!(bincode::deserialize::<Checkpoint<Twin>>(&binary[..end]).is_err());
    }
}

/// Every way to change one value of `value`, other than a key, or to lose or repeat one entry.
fn changes(value: &Value) -> Vec<Value> {
    let within = |child: &Value, put: &dyn Fn(&mut Value, Value)| {
        let rebuild = |changed| {
            let mut whole = value.clone();
            put(&mut whole, changed);
            whole
        };
        changes(child).into_iter().map(rebuild).collect::<Vec<_>>()
    };
    match value {
        Value::Null => vec![json!("p")],
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(n) => [-1, 1].map(|by| json!(n.as_i64().unwrap() + by)).into(),
        Value::String(text) => vec![json!(if text == "event" { "processing" } else { "event" })],
        Value::Object(fields) => (fields.iter().filter(|(name, _)| *name != "key"))
            .flat_map(|(name, child)| within(child, &|whole, changed| whole[name] = changed))
            .collect(),
        Value::Array(items) => (0..items.len())
            .flat_map(|i| {
                let lost = [&items[..i], &items[i + 1..]].concat();
                let repeated = [&items[..=i], &items[i..]].concat();
                let inner = within(&items[i], &|whole, changed| whole[i] = changed);
                inner.into_iter().chain([json!(lost), json!(repeated)])
            })
            .collect(),
    }
}

#[test]
fn every_single_change_is_refused_and_each_check_finds_some() {
    let errors: Vec<_> =
        changes(&fixture()).into_iter().map(|it| restore(it).unwrap_err()).collect();
    for part in [
        "a second time",
        "outside a source",
        "a hold with",
        "a timer with",
        "ahead of the input",
        "after the checkpoint",
        "nothing in it keeps the watermarks",
        "checksum",
    ] {
        assert!(errors.iter().any(|error| error.contains(part)), "{part}");
    }
    for (next_id, part) in [(1, "had not been given out"), (u64::MAX, "no engine has counted")] {
        let mut saved = fixture();
        saved["next_id"] = json!(next_id);
        assert!(restore(saved).unwrap_err().contains(part));
    }
}

proptest! {
    #[test]
    fn damaged_bytes_never_give_a_panic_or_other_watermarks(
        seed in 0..8_u64,
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let marks = |checkpoint| {
            let (engine, _pending) = Engine::<Twin>::restore(graph(), checkpoint).ok()?;
            let (engine, _) = engine.clock(ManualClock::new(ms(0))).inline().unwrap();
            Some(engine.snapshot().iter().map(|(_, marks)| marks).collect::<Vec<_>>())
        };
        let checkpoint = busy_checkpoint(seed);
        let mut bytes = bincode::serialize(&checkpoint).unwrap();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Some(restored) = bincode::deserialize(&bytes).ok().and_then(marks) {
            prop_assert_eq!(Some(restored), marks(checkpoint));
        }
    }
}
