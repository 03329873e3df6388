//! What other programs write where a value is missing, and around their rows.

use super::{CSV, hours};
use crate::support::{Folder, assert_has};

#[test]
fn a_row_of_json_with_no_key_has_the_empty_one() {
    let log = Folder::with_input("optional-key.jsonl");
    assert_eq!(hours(&log, "--key error").rows(), [",10:00,11:00,3,", "Denied,10:00,11:00,1,"]);
    hours(&log, "--key eror --skip-bad-rows").refuses(&["no `eror` (for `--key`)", "No later row"]);
    hours(&log, "--key error,code").refuses(&["no `code`"]);
    hours(&log, "--partition-by error").refuses(&["log:1", "no `error`"]);

    let rows = ["", r#","a":"x""#, r#","B":"y""#];
    let log = Folder::with_log(rows.map(|it| format!("{{\"ts\":1714989600{it}}}\n")).concat());
    let keys = [r#"",""#, r#"",y""#, r#""x,""#];
    assert_eq!(hours(&log, "--key a,b").rows(), keys.map(|key| format!("{key},10:00,11:00,1,")));
}

#[test]
fn a_marker_of_no_value_is_no_amount() {
    let log = Folder::with_input("markers.csv");
    let outcome = hours(&log, "--sum amount");
    assert_has(&outcome.stderr, &["7 events had no `amount`"]);
    assert_eq!(outcome.rows(), [",10:00,11:00,9,7"]);
    // As a key it is text, such as Namibia's code.
    assert!(hours(&log, "--key amount").rows().contains(&"NA,10:00,11:00,1,".into()));
    log.write("log", log.read("log").replace("NULL", "NULLS"));
    hours(&log, "--sum amount").refuses(&["log:6", "not a number"]);
}

#[test]
fn the_numbers_that_python_adds_to_json_are_read() {
    let log = Folder::with_input("nan.jsonl");
    assert_eq!(hours(&log, "").rows(), [",10:00,11:00,2,"]);
    assert_eq!(hours(&log, "--sum amount").rows(), [",10:00,11:00,2,2"]);
    log.write("log", log.read("log").replace("NaN", "-Infinity"));
    assert_eq!(hours(&log, "").rows(), [",10:00,11:00,2,"]);
    hours(&log, "--sum amount").refuses(&["log:2", "\"-Infinity\"", "not a number"]);
}

#[test]
fn row_names_are_named_as_the_cause() {
    let log = Folder::with_input("row-names.csv");
    let outcome = hours(&log, "").refuses(&["log:2", "row names", "row.names = FALSE"]);
    assert!(!outcome.stderr.contains("needs quotes"));
    log.write("log", format!("name,{}", log.read("log")));
    assert_eq!(hours(&log, "").rows(), [",10:00,11:00,2,"]);
}

#[test]
fn a_time_may_have_its_year_last() {
    assert_eq!(hours(&Folder::with_input("ctime.csv"), "").rows(), [",10:00,11:00,2,"]);
    let times = "ts\nMon May  6 10:00:00 UTC 2024\nMon May 06 12:10:00 +0200 2024\n\
                 Mon May 6 05:20:00 2024 -0500\nMay 6 10:30:00.123456 2024\n";
    assert_eq!(hours(&Folder::with_log(times), "").rows(), [",10:00,11:00,4,"]);
    for time in ["Tue May  6 10:00:00 2024", "Mon May  6 10:00:00 CST 2024", "May 6 10:00 Z 2024 Z"]
    {
        hours(&Folder::with_log(format!("ts\n{time}\n")), "").refuses(&["log:2"]);
    }
}

#[test]
fn events_in_an_array_are_named_with_their_cure() {
    let log = Folder::with_input("wrapped.json");
    for flags in ["", "--skip-bad-rows"] {
        let outcome = hours(&log, flags).refuses(&["log:1", "jq -c '.Records[]'"]);
        assert!(!outcome.stderr.contains("--skip-bad-rows"));
    }
    let nested = Folder::with_log(r#"{"tags":[{"a":1}],"page":{"items":[{"ts":1714989600}]}}"#);
    hours(&nested, "").refuses(&["jq -c '.page.items[]'"]);
}

#[test]
fn windows_that_do_not_follow_the_zones_clocks_get_a_note() {
    let log = Folder::with_input("india.csv");
    let stderr =
        |flags: &str| log.run(&format!("run log --time ts {CSV} {flags}")).succeeds().stderr;
    for (flags, cure) in [
        ("--timezone Asia/Kolkata --window tumbling:1h", "`--window-offset 30m`"),
        ("--timezone Asia/Kathmandu --window sliding:2h/1h", "`--window-offset 15m`"),
        ("--timezone -05:00 --window tumbling:6h", "`--window-offset 5h`"),
        ("--timezone Asia/Kolkata --window tumbling:1d", "calendar:day"),
        ("--timezone Europe/London --window tumbling:24h", "calendar:day"),
    ] {
        assert_has(&stderr(flags), &[cure]);
    }
    for flags in [
        "--timezone Asia/Kolkata --window tumbling:1h --window-offset 30m",
        "--timezone Asia/Kolkata --window tumbling:15m",
        "--timezone Asia/Kolkata --window session:1h",
        "--timezone Europe/Paris --window tumbling:1h",
    ] {
        assert!(stderr(flags).starts_with("Read 4 events"), "{flags}");
    }
}
