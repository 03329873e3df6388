//! Version 2 of the stored form, and the ids of commits across engines and versions.

use serde_json::{Value, json};
use waterline::{Checkpoint, Commit, CommitId, Engine, ManualClock, Timer};

use crate::data;
use crate::job::{Twin, graph, ms};
use crate::restarts::chain;

fn stored<K: serde::Serialize>(checkpoint: &Checkpoint<K>) -> Value {
    serde_json::to_value(checkpoint).unwrap()
}

fn restarted(checkpoint: Checkpoint<Twin>) -> Checkpoint<Twin> {
    let (engine, _pending) = Engine::restore(graph(), checkpoint).unwrap();
    let engine = engine.clock(ManualClock::new(ms(0))).start().unwrap();
    serde_json::from_value(stored(&engine.checkpoint().wait().unwrap())).unwrap()
}

fn fixture(name: &str) -> Checkpoint<Twin> {
    let bytes = data::read(&format!("checkpoints/{name}.gz"));
    match name.ends_with("json") {
        true => serde_json::from_slice(&bytes).unwrap(),
        false => bincode::deserialize(&bytes).unwrap(),
    }
}

#[test]
fn checkpoints_of_version_2_go_on_loading() {
    let v1 = stored(&restarted(fixture("v1.json")));
    for name in ["v2.json", "v2.bincode"] {
        assert_eq!(stored(&fixture(name))["version"], 2);
        assert_eq!(stored(&restarted(fixture(name)))["transforms"], v1["transforms"]);
    }
}

#[test]
fn a_checkpoint_of_version_1_is_written_again_as_version_2() {
    let written = bincode::serialize(&fixture("v1.bincode")).unwrap();
    let again: Checkpoint<Twin> = bincode::deserialize(&written).unwrap();
    assert_eq!(stored(&again)["version"], 2);
    let (direct, again) = (restarted(fixture("v1.bincode")), restarted(again));
    assert_eq!(stored(&again)["transforms"], stored(&direct)["transforms"]);
}

#[test]
fn version_3_is_refused_as_newer() {
    let errors = [
        serde_json::from_str::<Checkpoint<Twin>>(r#"{"version":3,"now":[]}"#)
            .unwrap_err()
            .to_string(),
        bincode::deserialize::<Checkpoint<Twin>>(&[3, 0, 0, 0, 9]).unwrap_err().to_string(),
    ];
    for error in errors {
        assert!(
            error.contains("format version 3 and this release reads versions 1 to 2"),
            "{error}"
        );
    }
}

#[test]
fn commit_ids_of_version_1_keep_their_meaning_through_a_restart() {
    let old = fixture("v1.json");
    let applied = stored(&old)["applied"][0].as_u64().unwrap();
    let id = |sent| serde_json::from_value::<CommitId>(json!({"lane": 0, "sent": sent})).unwrap();
    for checkpoint in [restarted(old.clone()), old] {
        assert!(applied > 0 && checkpoint.includes(id(applied)));
        assert!(!checkpoint.includes(id(applied + 1)));
    }
}

#[test]
fn a_checkpoint_includes_no_commit_of_another_engine() {
    let (graph, read, _) = chain();
    let commit = |engine: &Engine<()>, count| {
        let mut committer = engine.committer();
        (0..count).for_each(|_| drop(committer.commit(Commit::on(read)).unwrap()));
        bincode::deserialize(&bincode::serialize(&committer.last_commit()).unwrap()).unwrap()
    };
    let [first, second] = [(); 2].map(|()| Engine::builder(graph.clone()).start().unwrap());
    let (own, foreign) = (commit(&first, 9), commit(&second, 2));
    let checkpoint = first.checkpoint().wait().unwrap();
    let lost = commit(&first, 1);

    let saved = serde_json::from_value(stored(&checkpoint)).unwrap();
    let restored = Engine::restore(graph, saved).unwrap().0.start().unwrap();
    let later = commit(&restored, 30);
    let includes = |it: Checkpoint<()>| [own, foreign, lost, later].map(|id| it.includes(id));
    assert_eq!(includes(checkpoint), [true, false, false, false]);
    assert_eq!(includes(restored.checkpoint().wait().unwrap()), [true, false, false, true]);
}

#[test]
fn no_flipped_bit_restores_other_content() {
    let (graph, _, count) = chain();
    let engine = Engine::builder(graph.clone()).clock(ManualClock::new(ms(0))).start().unwrap();
    for (key, at) in ["alice", "bob", "carol"].into_iter().zip([5, 6, 7].map(ms)) {
        let commit = Commit::on(count).key(key.to_owned()).hold(at).set_timer(Timer::event(at));
        drop(engine.committer().commit(commit).unwrap());
    }
    let checkpoint = engine.checkpoint().wait().unwrap();
    type Read = fn(&[u8]) -> Option<Checkpoint<String>>;
    let forms: [(_, Read); 2] = [
        (serde_json::to_vec(&checkpoint).unwrap(), |bytes| serde_json::from_slice(bytes).ok()),
        (bincode::serialize(&checkpoint).unwrap(), |bytes| bincode::deserialize(bytes).ok()),
    ];
    for (bytes, read) in forms {
        let mut refused_for_a_key = 0;
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let Some(damaged) = read(&damaged) else { continue };
            match Engine::restore(graph.clone(), damaged.clone()) {
                Ok(_) => assert_eq!(stored(&damaged), stored(&checkpoint)),
                Err(error) => {
                    refused_for_a_key += usize::from(error.to_string().contains("its copy"))
                }
            }
        }
        assert!(refused_for_a_key > 100);
    }
}
