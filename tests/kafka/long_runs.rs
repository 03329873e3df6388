//! What a run of the command on a topic meets sooner or later, and must get past.

use std::process::Stdio;

use rdkafka::producer::BaseRecord;

use crate::cli::{Folder, Outcome};
use crate::command::url;
use crate::support::*;

const HOURS: &str = "--window tumbling:1h --out-of-orderness 0s --format csv";
const SAVE: &str = "--output out.csv --checkpoint-dir saved --checkpoint-every 20ms";
/// 2024-05-06T10:00:00Z.
const TEN: i64 = 1_714_989_600_000;
const HOUR: i64 = 3_600_000;

fn input(name: &str) -> Vec<String> {
    let folder = Folder::with_input(name);
    folder.read("log").lines().map(String::from).collect()
}

fn counts(csv: &str) -> Vec<&str> {
    csv.lines().skip(1).map(|row| row.split(',').nth(3).unwrap()).collect()
}

fn run_to_end(mock: &Mock, flags: &str) -> Outcome {
    Folder::with_log("").run(&format!("run {} --until-end {HOURS} {flags}", url(mock)))
}

#[cfg(unix)]
#[test]
fn a_run_gets_past_a_bad_record_with_the_flag_that_it_advises() {
    let (mock, folder, lines) = (Mock::new(1), Folder::with_log(""), input("poison.jsonl"));
    let job = format!("run {} --time ts {HOURS} {SAVE}", url(&mock));
    mock.write(0, &lines[..3]);
    let first = folder.start(&job, Stdio::null());
    first.wait_for("out.csv", "11:00:00Z,1");
    first.signal(libc::SIGTERM);
    assert_eq!(first.ends().code, Some(143));

    mock.write(0, &lines[3..]);
    folder.run(&job).refuses(&["offset 3", "--skip-bad-rows"]);
    let flags = "--skip-bad-rows --idle-timeout 1h --until-end --start-at latest";
    let outcome = folder.run(&format!("{} {flags}", job.replace(":1h", ":60m"))).succeeds();
    assert_has(outcome.stderr, &["Going on", "Read 5 events", "Skipped 1 bad row"]);
    assert_eq!(counts(&folder.read("out.csv")), ["1", "2", "1", "1"]);
}

#[test]
fn a_partition_that_has_only_tombstones_and_bad_rows_is_idle() {
    let (mock, folder) = (Mock::new(2), Folder::with_log(""));
    mock.write(0, input("three-hours.jsonl"));
    let job = format!("run {} --time ts {HOURS} --idle-timeout 1s --skip-bad-rows", url(&mock));
    let _live = folder.start(&job, Stdio::null());
    wait_until(|| {
        mock.send(mock.record(1));
        mock.write(1, ["bad"]);
        folder.read("stdout").contains("12:00:00Z,1")
    });
    assert_eq!(counts(&folder.read("stdout")), ["1", "1"]);
}

#[test]
fn a_schema_registrys_prefix_is_passed_over() {
    let mock = Mock::new(1);
    let write = |value: &[u8]| {
        mock.send(BaseRecord::<(), _>::to("clicks").payload(&[b"\0\0\0\0\x07", value].concat()));
        mock.flush();
    };
    for time in ["10:01", "10:02", "11:01"] {
        write(format!(r#"{{"ts":"2024-05-06T{time}:00Z"}}"#).as_bytes());
    }
    assert_eq!(counts(&run_to_end(&mock, "--time ts").succeeds().stdout), ["2", "1"]);
    write(b"\x80\xe2\x02\x06ann\0");
    let outcome = run_to_end(&mock, "--time ts").refuses(&["offset 3", "Avro or Protobuf"]);
    assert!(!outcome.stderr.contains("UTF-16"), "{}", outcome.stderr);
}

#[test]
fn a_value_is_not_read_unless_a_field_of_it_is_wanted() {
    let mock = Mock::new(1);
    for (key, value) in [("ann", &b"\xff\0"[..]), ("bob", b"plain text"), ("ann", b"")] {
        mock.send(BaseRecord::to("clicks").key(key).payload(value).timestamp(TEN));
    }
    mock.send(mock.record(0).payload("no key").timestamp(TEN));
    mock.flush();
    assert_eq!(run_to_end(&mock, "--record-time").rows(), [",10:00,11:00,4,"]);
    assert_eq!(
        run_to_end(&mock, "--record-time --key @key").rows(),
        [",10:00,11:00,1,", "ann,10:00,11:00,2,", "bob,10:00,11:00,1,"]
    );
    run_to_end(&mock, "--record-time --key user").refuses(&["offset 0"]);
}

#[test]
fn a_records_key_is_a_column_beside_its_fields() {
    let mock = Mock::new(1);
    let value = r#"{"ts":"2024-05-06T10:01:00Z","shop":"a","n":2}"#;
    for key in ["ann", "bob", "ann"] {
        mock.send(mock.record(0).key(key).payload(value));
    }
    mock.flush();
    assert_eq!(
        run_to_end(&mock, "--time ts --key shop,@key --sum n").rows(),
        ["\"a,ann\",10:00,11:00,2,4", "\"a,bob\",10:00,11:00,1,2"]
    );
    run_to_end(&mock, "--time ts --sum @key").refuses(&["\"ann\" in column `@key`"]);
}

#[test]
fn a_record_with_no_timestamp_is_a_bad_row() {
    let mock = Mock::new(1);
    for time in [TEN, -1, TEN + 1] {
        mock.send(mock.record(0).payload("{}").timestamp(time));
        mock.flush();
    }
    run_to_end(&mock, "--record-time").refuses(&["offset 1", "has no timestamp"]);
    let outcome = run_to_end(&mock, "--record-time --skip-bad-rows");
    assert_has(&outcome.stderr, &["Skipped 1 bad row"]);
    assert_eq!(outcome.rows(), [",10:00,11:00,2,"]);
}

#[test]
fn a_finished_run_says_how_many_records_are_newer() {
    let (mock, folder) = (Mock::new(2), Folder::with_log(""));
    let job = format!("run {} --time ts {HOURS} {SAVE} --until-end", url(&mock));
    mock.write(0, input("three-hours.jsonl"));
    assert!(!folder.run(&job).succeeds().stderr.contains("unread"));
    mock.write(0, ["{}"]);
    mock.write(1, ["{}"]);
    assert_has(
        folder.run(&job).succeeds().stderr,
        &["already finished", "2 newer records are unread"],
    );
}

#[test]
fn a_key_that_no_record_has_is_named_while_the_run_goes_on() {
    let (mock, folder) = (Mock::new(1), Folder::with_log(""));
    mock.write(0, input("three-hours.jsonl"));
    let live =
        folder.start(&format!("run {} --time ts --key usr {HOURS}", url(&mock)), Stdio::null());
    live.wait_for("stderr", "warning: topic clicks: the first row has no `usr`");
}

/// `topic` has one partition, and is empty.
pub fn check_starts(topic: &Topic, starts: &[(&str, usize)]) {
    for hour in 0..3 {
        topic.send(topic.record(0).payload("{}").timestamp(TEN + hour * HOUR));
        topic.flush();
    }
    let (folder, input) =
        (Folder::with_log(""), format!("{} --until-end --record-time", url(topic)));
    for (start, events) in starts {
        let outcome = folder.run(&format!("run {input} {HOURS} --start-at {start}"));
        assert_eq!(outcome.rows().len(), *events, "{start}");
    }
    folder
        .run(&format!("lateness {input} --start-at soon"))
        .refuses(&["earliest, latest, or a time"]);
}

/// The mock cluster cannot look a time up, so a real broker is asked for those.
#[test]
fn reading_starts_where_it_is_told_to() {
    check_starts(&Mock::new(1), &[("earliest", 3), ("latest", 0)]);
}
