//! What is particular to JSON Lines.

use super::*;

#[test]
fn lines_above_json_are_bad_rows() {
    let text = "\n[INFO] Starting\n\n\"n\":1}\n{\"t\":\"2013-01-01\",\"k\":\"a\",\"n\":1}\n";
    assert_stops(read(text, ""), &["log:2: this is not JSON, but line 5 is", "--skip-bad-rows"]);
    let (rows, notes) = read_all(text, "--skip-bad-rows");
    assert_eq!(rows.len(), 1);
    assert!(notes.unwrap()[0].starts_with("Skipped 2 bad rows. The first is log:2:"));
}

#[test]
fn json_paths_reach_nested_and_dotted_names() {
    let line = r#"{"a":{"b.c":{"t":1357035300}},"a.k":7,"b":{"a":{"k":8}}}"#;
    let flags = "--time a.b.c.t --key a.k --window tumbling:1m --out-of-orderness 0s --format csv";
    let rows = Folder::with_log(line).run(&format!("run log {flags}")).rows();
    assert_eq!(rows, ["7,2013-01-01T10:15:00Z,2013-01-01T10:16:00Z,1,"]);
}

#[test]
fn beyond_the_limits_on_json_fields_only_an_exact_name_is_found() {
    let find =
        |line: &str, time: &str| Folder::with_log(line).run(&format!("lateness log --time {time}"));
    let wide = |others| format!("{{{}\"t\":1357035300}}", "\"x\":0,".repeat(others));
    find(&wide(9_999), "T").succeeds();
    find(&wide(10_000), "T").refuses(&["has no `T`"]);
    find(&wide(10_000), "t").succeeds();

    let [short, long] = [999, 1000].map(|length| "a".repeat(length));
    let nested = |name| format!("{{\"{name}\":{{\"t\":1357035300}}}}");
    find(&nested(&short), &format!("{short}.T")).succeeds();
    find(&nested(&long), &format!("{long}.T")).refuses(&["has no `aaa"]);
    find(&nested(&long), &format!("{long}.t")).succeeds();
}

#[test]
fn half_a_character_matters_only_in_a_value_that_is_wanted() {
    let line = r#"{"x":"cut \ud83d","t":1357035300,"K":"\ud83d\ude00\ud55c","n":1}"#;
    assert_eq!(read(line, "").unwrap()[0].1, "😀한");
    assert_stops(read(line.replace(r"\ude00", ""), ""), &["stands for no character"]);
}

#[test]
fn a_name_that_is_written_with_escapes_is_still_exact() {
    let line = "{\"t\":1357035300,\"K\":\"loose\",\"\\u006b\":\"exact\",\"n\":1}\n";
    assert_eq!(read(line.repeat(2), "").unwrap(), [(FIRST, "exact".into(), "2".into())]);
}
