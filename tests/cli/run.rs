//! `run` on small logs, with times in milliseconds.

use std::fs;

use crate::support::{Folder, assert_has};

const RUN: &str = "run log --time t --epoch-unit ms --window tumbling:1s --out-of-orderness 0s";

/// CSV rows without the header, the date or the hour.
fn rows(log: &Folder, flags: &str) -> Vec<String> {
    let csv = log.run(&format!("{RUN} --format csv {flags}")).succeeds().stdout;
    csv.lines().skip(1).map(|row| row.replace("1970-01-01T00:", "")).collect()
}

#[test]
fn rows_come_in_the_order_in_which_one_thread_would_fire_them() {
    let log =
        Folder::with_log("t,k,n\n0,b,0.1\n1,a,1\n1000,c,1\n2,b,0.2\n3,d,4\n2000,a,1\n4,a,1\n");
    assert_eq!(
        rows(&log, "--key k --sum n --allowed-lateness 1s --threads 8 --late late"),
        [
            "a,00:00Z,00:01Z,1,1",
            "b,00:00Z,00:01Z,1,0.1",
            "b,00:00Z,00:01Z,2,0.3",
            "d,00:00Z,00:01Z,1,4",
            "c,00:01Z,00:02Z,1,1",
            "a,00:02Z,00:03Z,1,1",
        ]
    );
    assert_eq!(log.read("late"), "t,k,n\n4,a,1\n");
}

#[test]
fn each_format_without_a_key_or_a_sum() {
    let log = Folder::with_log("t\n-1\n");
    let printed = |format| log.run(&format!("{RUN} --format {format}")).succeeds().stdout;
    let (start, end) = ("1969-12-31T23:59:59Z", "1970-01-01T00:00:00Z");
    assert_eq!(printed("csv"), format!("key,start,end,count,sum\n,{start},{end},1,\n"));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&printed("jsonl")).unwrap(),
        serde_json::json!({
            "key": null, "start": start, "end": end, "count": 1, "sum": null, "late": false
        })
    );
    let table = printed("table");
    assert_eq!(
        table.split_whitespace().collect::<Vec<_>>(),
        ["start", "end", "count", start, end, "1"]
    );
}

#[test]
fn a_log_with_no_rows_gives_the_headers() {
    let log = Folder::with_log("t\n");
    assert_eq!(rows(&log, "--late late --plot p.svg"), [""; 0]);
    assert_eq!(log.read("late"), "t\n");
}

#[test]
fn an_empty_file_or_pipe_is_a_log_with_no_events() {
    let log = Folder::with_log("");
    for (file, name) in [("log", "log"), ("-", "<stdin>")] {
        let run = log.run(&format!("{} --format csv", RUN.replace("log", file))).succeeds();
        assert_eq!(run.stdout, "key,start,end,count,sum\n");
        assert_has(&run.stderr, &["Read 0 events", &format!("{name} is empty")]);
        let lateness = log.run(&format!("lateness {file} --time t")).succeeds();
        assert_has(&lateness.stdout, &["no events"]);
    }
}

#[test]
fn json_lines_are_dropped_as_they_were_written() {
    let late = r#"{"t": 0, "user": {"id": 7}}"#;
    let log = Folder::with_log(format!("{}\n{late}\n", r#"{"t":1000,"user":{"id":7}}"#));
    assert_eq!(rows(&log, "--key user.id --late late"), ["7,00:01Z,00:02Z,1,"]);
    assert_eq!(log.read("late"), format!("{late}\n"));
}

#[test]
fn a_key_stays_text() {
    let keys = ["'=1", "-5", "=1+1", "@A1", "a;=1", "b\x1b[2J\u{9b}"];
    let lines: String = keys.iter().map(|key| format!("1000,{key}\n")).collect();
    let log = Folder::with_log(format!("t,k\n{lines}0,\"=2,\"\n"));
    let csv = rows(&log, "--key k --late late");
    let cells: Vec<_> = csv.iter().map(|row| row.split(',').next().unwrap()).collect();
    assert_eq!(cells, ["''=1", "-5", "'=1+1", "'@A1", "\"a;=1\"", keys[5]]);
    assert_eq!(log.read("late"), "t,k\n0,\"'=2,\"\n");

    let printed = |format| log.run(&format!("{RUN} --key k --format {format}")).succeeds().stdout;
    let (table, json) = (printed("table"), printed("jsonl"));
    assert!(!format!("{table}{json}").contains(['\x1b', '\u{9b}']));
    let key = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["key"].clone();
    assert_eq!(json.lines().map(key).collect::<Vec<_>>(), keys);
}

#[test]
fn a_guard_keeps_one_wild_time_from_dropping_the_rest() {
    let log = Folder::with_log("t\n0\n1\n9000000000000\n2\n");
    assert_has(&log.run(&format!("{RUN} --max-jump off")).succeeds().stderr, &["dropped 1 "]);
    for guard in ["", "--max-jump 1h", "--max-skew 1h"] {
        let guarded = log.run(&format!("{RUN} {guard}")).succeeds();
        assert_has(&guarded.stderr, &["dropped 0 ", "1 outlier", "2255-03-14T16:00:00Z", "line 4"]);
    }
}

#[test]
fn a_mistyped_year_on_any_row_drops_nothing() {
    for wild in [0, 1, 50] {
        let row = |n: u32| {
            let year = if n == wild { 2042 } else { 2024 };
            format!("{year}-05-06T{:02}:{}0:00Z,{}\n", n / 6, n % 6, n % 2)
        };
        let log = Folder::with_log(format!("t,k\n{}", (0..102).map(row).collect::<String>()));
        for flags in ["", "--partition-by k"] {
            let job = "--time t --window tumbling:1h --out-of-orderness 0s --format csv";
            let run = log.run(&format!("run log {job} {flags}")).succeeds();
            let count = |row: &str| row.split(',').nth(3).unwrap().parse::<u32>().unwrap();
            assert_eq!(run.stdout.lines().skip(1).map(count).sum::<u32>(), 102);
            assert_has(&run.stderr, &["Found 0 ", "1 outlier", "2042-05-06"]);
            assert!(!run.stderr.contains("held the watermark back"), "{}", run.stderr);

            let lateness = log.run(&format!("lateness log --time t {flags}")).succeeds();
            assert_has(&lateness.stdout, &["--out-of-orderness 0s leaves 0 "]);
        }
    }
}

#[test]
fn the_guard_makes_no_event_less_late_in_a_log_with_no_jump() {
    let log = Folder::with_log("t\n2024-05-06T12:00:00Z\n2024-05-06T10:00:00Z\n");
    for bound in ["--out-of-orderness 0s", "--adaptive 1%"] {
        let job = format!("run log --time t --window tumbling:1h {bound}");
        assert_eq!(log.run(&job).succeeds(), log.run(&format!("{job} --max-jump off")));
    }
}

#[test]
fn events_between_sliding_windows_are_counted() {
    let log = Folder::with_log("t\n0\n1500\n");
    let outcome = log.run(&RUN.replace("tumbling:1s", "sliding:1s/2s")).succeeds();
    assert_has(&outcome.stderr, &["1 event fell between windows"]);
}

#[test]
fn a_bad_row_ends_the_run_after_the_windows_that_were_complete() {
    let log = Folder::with_log("t,n\n0,1\n1000,1\n5,1\n1001,oops\n2000,1\n");
    let command = format!("{RUN} --sum n --format csv --late late");
    let outcome = log.run(&command).refuses(&["log:5", "\"oops\"", "column `n`"]);
    assert_eq!(
        outcome.stdout.lines().skip(1).collect::<Vec<_>>(),
        [",1970-01-01T00:00:00Z,1970-01-01T00:00:01Z,1,1"]
    );
    assert_eq!(log.read("late"), "t,n\n5,1\n");

    let skipping = log.run(&format!("{command} --skip-bad-rows")).succeeds();
    assert_has(&skipping.stderr, &["Skipped 1 bad row"]);
    assert_eq!(skipping.stdout.lines().count(), 4);
}

#[test]
fn a_sum_is_exact_however_long_it_is() {
    let log = Folder::with_log("t,k,n\n0,big,1e30\n1,big,1e-30\n");
    let sum = format!("1{0}.{1}1", "0".repeat(30), "0".repeat(29));
    assert_eq!(rows(&log, "--key k --sum n"), [format!("big,00:00Z,00:01Z,2,{sum}")]);
}

#[test]
fn the_help_starts_with_what_a_first_run_needs() {
    let help = Folder::with_log("").run("run -h").succeeds().stdout;
    let first = help.split("\n\n").find(|part| part.starts_with("Options:")).unwrap();
    let flags = first.lines().filter(|line| line.starts_with("      --"));
    let flags: Vec<_> = flags.map(|line| line.split_whitespace().next().unwrap()).collect();
    assert_eq!(flags, ["--time", "--key", "--sum", "--window", "--out-of-orderness", "--format"]);
}

#[test]
fn bad_usage_names_the_cause() {
    let log = Folder::with_log("t,k\n0,a\n");
    let cases = [
        (RUN.replace("log", "absent"), "cannot read absent"),
        (RUN.replace("log", "absent --output absent"), "cannot read absent"),
        (format!("{RUN} --key user"), "the columns are `t`, `k`"),
        (RUN.replace("tumbling:1s", "tumbling:0s"), "is not possible"),
        (RUN.replace("tumbling:1s", "hopping:1s"), "sliding:SIZE/SLIDE"),
        (RUN.replace("tumbling:1s", "sliding:365d/1ms"), "the most is 100000"),
        (RUN.replace(" 0s", " 15"), "such as 500ms"),
        (RUN.replace(" 0s", " -5m"), "`-5m` is negative"),
        (RUN.replace(" 0s", " 99999999999d"), "longer than the limit"),
        (RUN.replace(" --out-of-orderness 0s", ""), "--adaptive"),
        (format!("{RUN} --adaptive 1%"), "cannot be used with"),
        (format!("{RUN} --max-jump none"), "`off` allows any jump"),
        (format!("{RUN} --threads 0"), "1..=1024"),
        (format!("{RUN} --threads 1025"), "1..=1024"),
        (format!("{RUN} --partitions a"), "--partition-by"),
        (format!("{RUN} --plot p.png"), ".svg"),
        (format!("{RUN} --early 0s"), "1ms or more"),
        (format!("{RUN} --idle-timeout 0s"), "1ms or more"),
        (RUN.replace("tumbling:1s", "calendar:year"), "calendar:month"),
        (RUN.replace("tumbling:1s", "session:1s --window-offset 1s"), "not session:1s"),
        (format!("{RUN} --where k=a"), "| waterline run -"),
        (format!("{RUN} --output log"), "is the same file as"),
        (format!("{RUN} --late no/such/folder"), "cannot create"),
    ];
    for (command, cause) in cases {
        assert_eq!(log.run(&command).refuses(&[cause]).stdout, "", "{command}");
    }
}

#[test]
fn no_output_may_be_the_input_or_another_output() {
    let log = Folder::with_log("t\n0\n");
    fs::hard_link(log.path("log"), log.path("link")).unwrap();
    for flags in ["--late log", "--late ./log", "--plot link", "--late a --plot ./a"] {
        log.run(&format!("{RUN} {flags}")).refuses(&["is the same file as"]);
    }
    let mut redirected = log.command(&format!("{} --late log", RUN.replace("log", "-")));
    let output = redirected.stdin(fs::File::open(log.path("log")).unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(log.read("log"), "t\n0\n");
}

#[cfg(unix)]
#[test]
fn no_output_may_be_one_that_another_run_is_writing() {
    let log = Folder::with_log("t\n0\n1000\n5\n");
    let files = "--output out --late late --plot plot --trace trace";
    let first = log.live(&format!("{} {files}", RUN.replace("log", "-")));
    first.wait_for("late", "5");
    for name in ["out", "late", "plot", "trace"] {
        let saved = "--checkpoint-dir saved --output";
        for flag in ["--output", "--late", "--plot", "--trace", saved] {
            log.run(&format!("{RUN} {flag} {name}")).refuses(&[name, "written by another run"]);
        }
        log.run(&format!("lateness log --time t --plot {name}")).refuses(&["another run"]);
    }
    first.close().succeeds();
    assert_eq!(log.read("out"), log.run(RUN).stdout);
    assert_eq!(log.read("late"), "t\n5\n");
    log.run(&format!("{RUN} --output /dev/null --late /dev/null")).succeeds();
}

#[test]
fn output_goes_to_a_file_which_a_misspelt_column_leaves_alone() {
    let log = Folder::with_log("t,k\n0,a\n1000,b\n");
    log.write("out", "a longer file from an earlier run\n".repeat(20));
    let (printed, written) =
        (log.run(RUN).succeeds(), log.run(&format!("{RUN} --output out")).succeeds());
    assert_eq!(
        (log.read("out"), written.stdout, written.stderr),
        (printed.stdout.clone(), String::new(), printed.stderr)
    );

    log.run(&format!("{RUN} --output out --late late --key kk")).refuses(&["`kk`"]);
    assert_eq!(log.read("out"), printed.stdout);
    assert!(!log.path("late").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_the_run() {
    let outcome = Folder::with_log("t\n1000\n0\n").run(&format!("{RUN} --late /dev/full"));
    assert_eq!(outcome.code, Some(1));
    assert_has(&outcome.stderr, &["cannot write /dev/full"]);
}

#[test]
fn the_reader_does_not_outrun_the_windows_that_are_due() {
    let lines: String = (0..400_000).map(|n| format!("{n},{n}\n")).collect();
    let log = Folder::with_log(format!("t,k\n{lines}"));
    assert_eq!(rows(&log, "--key k --threads 2 --trace trace").len(), 400_000);

    // There is an event each millisecond, so those between the first timer and the reader are in memory.
    let (mut first_timer, mut most) = (0, 0);
    for line in log.read("trace").lines() {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        first_timer = line["set"][0]["at"].as_i64().unwrap_or(first_timer);
        if line["transform"] == "read"
            && let Some(read) = line["unprocessed"]["min"].as_i64()
        {
            most = most.max(read - first_timer);
        }
    }
    assert!((1000..=200_000).contains(&most), "{most} events at once");
}
