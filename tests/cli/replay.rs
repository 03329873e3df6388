use std::fs;

use crate::support::{Folder, assert_has};

/// source -> map -> aggregate -> sink. The source is at 900, and `k7` has held 120 for 30 s.
const STUCK: &str = r#"{"op":"graph","transforms":[{"name":"source","inputs":[],"outputs":["a"]},{"name":"map","inputs":["a"],"outputs":["b"]},{"name":"aggregate","inputs":["b"],"outputs":["c"]},{"name":"sink","inputs":["c"],"outputs":[]}],"clock":0}
{"op":"initialize","bundles":[{"id":41,"transform":"source","min":"min","sync":"max"}]}
{"op":"commit","transform":"aggregate","key":"k7","hold":120}
{"op":"commit","transform":"source","completed":41,"unprocessed":{"id":42,"min":900},"hold":"max"}
{"op":"clock","now":30000}
{"op":"check","expect":{"sink":{"in":120}}}
"#;

#[test]
fn a_gzipped_trace_replays() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/traces/diamond.jsonl.gz");
    let outcome = Folder::with_log(fs::read(path).unwrap()).run("replay log").succeeds();
    assert_has(&outcome.stdout, &["log: ok"]);
}

#[test]
fn the_exit_code_is_that_of_the_worst_trace() {
    let folder = Folder::with_log(STUCK);
    fs::write(folder.path("wrong"), STUCK.replace(r#""in":120"#, r#""in":121"#)).unwrap();
    fs::write(folder.path("illegal"), STUCK.replace("30000", "-1")).unwrap();

    let outcome = folder.run("replay wrong log");
    assert_eq!(outcome.code, Some(1));
    assert_has(&outcome.stderr, &["wrong: line 6", "`sink`", "expected 121", "actual 120"]);
    assert_has(&outcome.stdout, &["log: ok, 1 expectation met"]);
    assert_eq!(folder.run("replay wrong --explain sink").code, Some(1));

    folder.run("replay illegal wrong log").refuses(&["illegal: line 5", "wrong: line 6"]);
    folder.run("replay absent").refuses(&["cannot read absent"]);
    folder.run("replay .").refuses(&["cannot read ."]);
    Folder::with_log("").run("replay log").refuses(&["line 1", "empty"]);
    folder.run("replay -").refuses(&["<stdin>: line 1"]);
}

#[test]
fn explain_names_the_cause_and_the_path() {
    let folder = Folder::with_log(STUCK);
    assert_eq!(
        folder.run("replay log --explain sink --format json").succeeds().stdout.trim_end(),
        r#"{"cause":{"kind":"hold","transform":"aggregate","key":"k7","at":120,"age_ms":30000},"path":["aggregate","sink"]}"#
    );
    let text = |name| folder.run(&format!("replay log --explain {name}")).succeeds().stdout;
    assert_has(&text("sink"), &["a hold for key \"k7\"", "30s", "aggregate -> sink"]);
    assert_has(&text("map"), &["bundle 42", "source -> map"]);

    folder.run("replay log --explain snik").refuses(&["`snik`", "source, map, aggregate, sink"]);
    folder.run("replay log log --explain sink").refuses(&["one trace"]);
}
