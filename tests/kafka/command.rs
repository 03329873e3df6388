//! `waterline run` and `lateness` on a topic.

use std::process::Stdio;

use rdkafka::producer::BaseRecord;

use crate::cli::{Folder, Outcome};
use crate::flights::{self, HOUR};
use crate::support::*;

pub const MINUTES: &str = "--window tumbling:1m --out-of-orderness 0s --format csv";

pub fn url(topic: &Topic) -> String {
    format!("kafka://{}/{}", topic.address, topic.name)
}

/// A record's value, `seconds` after 10:00.
pub fn at(seconds: u32) -> String {
    format!(r#"{{"t":"2024-05-06T10:{:02}:{:02}Z","n":1}}"#, seconds / 60, seconds % 60)
}

fn run(arguments: &str) -> Outcome {
    Folder::with_log("").run(arguments)
}

/// Each airport is a partition, and either kind of time gives what a plain group-by does.
pub fn check_the_flights(topic: &Topic, settings: &str, url: &str) {
    let expected = flights::group(&flights::write(topic), HOUR / 4);
    let kept: u64 = expected.values().map(|it| it[0]).sum();
    let [by_field, by_record] = ["--time scheduled --threads 1", "--record-time"].map(|time| {
        let job = "--key carrier --sum distance --window tumbling:1h --out-of-orderness 15m";
        run(&format!("run {url} --until-end {time} {job} --format csv {settings}")).succeeds()
    });
    assert_eq!(by_field.stdout, by_record.stdout);
    assert_has(&by_field.stderr, &["Read 6064 events", &format!("dropped {} (", 6064 - kept)]);

    let row = |line: &str| {
        let [key, start, _, count, sum, ..] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!()
        };
        ((key.to_owned(), flights::millis(start)), [count, sum].map(|it| it.parse().unwrap()))
    };
    let mut rows: Vec<_> = by_field.stdout.lines().skip(1).map(row).collect();
    rows.sort();
    assert!(rows.into_iter().eq(expected));

    // `lateness` foretells how many `run` finds behind the watermark.
    let bounds = "--until-end --time scheduled --bounds 15m --format csv";
    let survey = run(&format!("lateness {url} {bounds} {settings}")).succeeds().stdout;
    let behind = survey.lines().nth(1).unwrap().split(',').nth(1).unwrap();
    assert_has(&by_field.stderr, &[&format!("Found {behind} (")]);
}

#[test]
fn the_flights_by_origin_agree_with_a_plain_group_by() {
    let mock = Mock::new(3);
    check_the_flights(&mock, "", &url(&mock));
}

#[test]
fn lateness_does_not_wait_for_a_partition_that_has_ended() {
    let mock = Mock::new(3);
    mock.write(0, [at(1)]);
    mock.write(1, [at(2), at(100), at(40), at(101)]);
    let flags = "--time t --bounds 59s,60s --format csv";
    let survey = run(&format!("lateness {} --until-end {flags}", url(&mock))).succeeds().stdout;
    let behind = survey.lines().skip(1).map(|line| line.split(',').nth(1).unwrap());
    assert_eq!(Vec::from_iter(behind), ["1", "0"]);
}

#[test]
fn lateness_gives_the_offset_and_partition_of_an_outlier() {
    let mock = Mock::new(2);
    mock.write(0, [at(1), at(2), at(3)]);
    mock.write(1, [at(1), at(3000), at(2)]);
    let survey = run(&format!("lateness {} --until-end --time t --max-jump 10m", url(&mock)));
    assert_has(&survey.succeeds().stderr, &[&format!("found at offset 1 of {}-1.", mock.name)]);
}

#[cfg(unix)]
#[test]
fn an_empty_partition_is_named_and_an_idle_timeout_goes_on_without_it() {
    let (mock, folder) = (Mock::new(2), Folder::with_log(""));
    mock.write(0, [at(1), at(2), at(61)]);
    let job = format!("run {} --time t {MINUTES}", url(&mock));
    let stuck = folder.start(&job, Stdio::null());
    stuck.wait_for("stderr", "Partition `clicks-1` is empty");
    stuck.signal(libc::SIGINT);
    let outcome = stuck.ends();
    assert_eq!((outcome.code, outcome.stdout.contains("2024")), (Some(130), false));

    let live = folder.start(&format!("{job} --idle-timeout 50ms"), Stdio::null());
    live.wait_for("stdout", "2024-05-06T10:01:00Z,2");
    mock.cluster.broker_down(1).unwrap();
    live.wait_for("stderr", "Waiting for Kafka");
    mock.cluster.broker_up(1).unwrap();
    live.wait_for("stderr", "Kafka answers again");
    live.signal(libc::SIGINT);
    let outcome = live.ends();
    assert_eq!(outcome.code, Some(130));
    assert_has(&outcome.stderr, &["Read 3 events and wrote 1 row"]);
}

#[cfg(unix)]
#[test]
fn a_live_run_goes_on_from_its_checkpoint_after_ctrl_c() {
    let (mock, folder) = (Mock::new(1), Folder::with_log(""));
    let flags = format!("--time t {MINUTES} --skip-bad-rows --output out --checkpoint-dir state");
    let job =
        format!("run {} {flags} --checkpoint-every 20ms --kafka group.id=reports", url(&mock));
    let mut summary = String::new();
    for (minute, password) in [(0, "swordfish"), (1, "changed")] {
        mock.write(0, ["bad".into(), at(60 * minute + 1), at(60 * minute + 60)]);
        folder.write("login", format!("sasl.password={password}"));
        let live = folder.start(&format!("{job} --kafka @login"), Stdio::null());
        live.wait_for("out", &format!("10:0{}:00Z,", minute + 1));
        live.signal(libc::SIGINT);
        summary = live.ends().stderr;
        for file in std::fs::read_dir(folder.path("state")).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(password));
        }
    }
    assert_has(summary, &["Going on from", "Read 4 events and wrote 2 rows", "Skipped 2 bad rows"]);
    assert_eq!(folder.read("out").lines().count(), 3);
    assert_eq!(mock.committed("reports", 1), [rdkafka::Offset::Offset(6)]);
    folder.run(&format!("run {}2 {flags}", url(&mock))).refuses(&["`topic clicks`", "clicks2"]);
    folder.run(&format!("run log {flags}")).refuses(&["`topic clicks`"]);
}

#[test]
fn bad_records_are_named_or_skipped_and_late_ones_get_a_line_each() {
    let (mock, folder) = (Mock::new(1), Folder::with_log(""));
    mock.send(mock.record(0));
    mock.write(0, [at(70), r#"{"t":"soon"}"#.into(), at(5).replace(',', ",\n") + "\n"]);
    let job = format!("run {} --until-end {MINUTES}", url(&mock));
    let named = ["offset 2 of clicks-0: \"soon\"", "--skip-bad-rows"];
    folder.run(&format!("{job} --time t")).refuses(&named);
    folder.run(&format!("lateness {} --until-end --time t", url(&mock))).refuses(&named);
    folder.run(&format!("{job} --time when --skip-bad-rows")).refuses(&["every row is bad"]);
    folder.run(&format!("{job} --time t --sum m --skip-bad-rows")).refuses(&["has no `m`"]);

    let outcome = folder.run(&format!("{job} --time t --skip-bad-rows --late late")).succeeds();
    assert_has(&outcome.stderr, &["Read 2 events", "Found 1 (", "Skipped 1 bad row"]);
    assert_has(&outcome.stderr, &["tombstones, which have no value. The first is at offset 0 of"]);
    assert_eq!(folder.read("late"), at(5).replace(',', ", ") + "\n");
}

#[test]
fn values_are_read_in_the_encoding_that_is_named_or_marked() {
    let (mock, folder) = (Mock::new(1), Folder::with_log(""));
    let json = |seconds| at(seconds).replace("\"n\"", "\"k\":\"café\",\"n\"");
    let latin = |seconds| json(seconds).chars().map(|it| it as u8).collect();
    let marked =
        format!("\u{feff}{}\n", json(71)).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for value in [latin(70), marked, latin(5)] as [Vec<u8>; 3] {
        mock.send(BaseRecord::<(), _>::to("clicks").payload(&value));
    }
    mock.flush();
    let job = format!("run {} --until-end --time t --key k {MINUTES}", url(&mock));
    folder.run(&job).refuses(&["offset 0 of clicks-0", "--encoding windows-1252"]);
    let outcome = folder.run(&format!("{job} --encoding windows-1252 --late late"));
    assert_eq!(outcome.rows(), ["café,10:01,10:02,2,"]);
    assert_eq!(folder.read("late"), json(5) + "\n");
}

#[test]
fn mistakes_are_refused_without_quoting_a_password() {
    let (mock, folder) = (Mock::new(1), Folder::with_log("# Login\n\nsasl.password swordfish==\n"));
    let (url, address) = (url(&mock), &mock.address);
    for (input, part) in [
        (format!("{url}s"), "no topic `clickss`"),
        (format!("kafka://{address}/"), "has no topic"),
        (format!("kafka://ann:swordfish@{address}/clicks"), "pass them with `--kafka`"),
        (format!("{url}?sasl.password=swordfish"), "pass them with `--kafka`"),
        (format!("{url} --kafka sasl.password:swordfish"), "is not KEY=VALUE"),
        (format!("{url} --kafka sasl.password swordfish"), "the only input"),
        (format!("{url} --kafka sasl.pasword=swordfish"), "`sasl.pasword` was refused"),
        (format!("{url} --kafka sasl.password=swordfish"), "put `sasl.password=...` in a file"),
        (format!("{url} --kafka ssl.key.pem=swordfish"), "`--kafka @FILE`"),
        (format!("{url} --kafka @log"), "log:3 is not KEY=VALUE"),
        (format!("{url} --kafka @missing"), "cannot read `--kafka @missing`"),
        (format!("{url} --partition-by host"), "leave out `--partition-by`"),
        (format!("{url} --record-time"), "cannot be used with"),
        ("log --until-end".into(), "`--until-end` needs an input like kafka://"),
    ] {
        for command in [format!("run {MINUTES}"), "lateness".into()] {
            let outcome = folder.run(&format!("{command} {input} --time t")).refuses(&[part]);
            assert!(!outcome.stderr.contains("swordfish"), "{}", outcome.stderr);
        }
    }

    mock.cluster.broker_down(1).unwrap();
    let outcome = folder.run(&format!("run {url} --time t {MINUTES}"));
    assert_eq!(outcome.code, Some(1));
    assert_has(&outcome.stderr, &[&format!("cannot connect to Kafka at {address}"), "within 5s"]);
}
