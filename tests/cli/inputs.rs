//! The files of `tests/data/inputs`, each of which was once got wrong, and others of their kinds.

use std::process::Stdio;

use crate::support::{Folder, Outcome, assert_has};

const CSV: &str = "--out-of-orderness 0s --format csv";
const HOURS: &str = "--window tumbling:1h --out-of-orderness 0s --format csv";

fn hours(folder: &Folder, flags: &str) -> Outcome {
    folder.run(&format!("run log --time ts {HOURS} {flags}"))
}

fn run(input: &str, flags: &str) -> Outcome {
    Folder::with_input(input).run(&format!("run log {flags}"))
}

fn advice(log: &Folder, flags: &str) -> String {
    log.run(&format!("lateness log --time ts {flags}")).succeeds().stdout
}

#[test]
fn an_exact_name_wins_in_every_row() {
    let rows = hours(&Folder::with_input("case-shadowed.jsonl"), "--key id").rows();
    assert_eq!(rows, ["a,10:00,11:00,1,", "b,10:00,11:00,1,", "batch7,10:00,11:00,1,"]);
    assert_eq!(
        hours(&Folder::with_input("case-changes.jsonl"), "--key shop").rows(),
        ["a,10:00,11:00,2,"]
    );

    let lines =
        [r#""a":{"n":1}"#, r#""A":{"N":2}"#, r#""A":{"N":100},"a":{"n":4}"#, r#""a":{"_n":8}"#];
    let log = Folder::with_log(
        lines.map(|it| format!("{{\"ts\":\"2024-05-06 10:00\",{it}}}\n")).concat(),
    );
    assert_eq!(hours(&log, "--sum a.n").rows(), [",10:00,11:00,4,15"]);
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let log = Folder::with_input("stray-quote.tsv");
    hours(&log, "--key shop").refuses(&["log:2", "quote in column `note`"]);
    let skipping = hours(&log, "--key shop --skip-bad-rows");
    assert_has(&skipping.stderr, &["Skipped 1 bad row"]);
    assert_eq!(skipping.rows(), ["b,10:00,11:00,1,", "c,10:00,11:00,1,", "d,10:00,11:00,1,"]);

    let before_the_time = "note,ts\n\"urgent,1714989600\n12\",1714989601\n";
    hours(&Folder::with_log(before_the_time), "").refuses(&["log:2", "quote"]);
    let described = Folder::with_log("ts,note\n240506,\"urgent\r\n240507,12\"\n");
    hours(&described, "--time-format %y%m%d").refuses(&["log:2", "quote"]);
}

#[test]
fn a_stray_quote_in_the_header_or_before_a_delimiter_swallows_no_rows() {
    let log = |text: &str| Folder::with_log(text.replace('@', "2024-05-06 "));
    for last in ["y", "12\"", "\"y\""] {
        let text = format!("ts,\"note\n@10:00,x\n@10:01,{last}\n@10:02,z\n");
        assert_eq!(hours(&log(&text), "").rows(), [",10:00,11:00,3,"]);
    }
    let dated = log("\"two\nlines\",2024-01-01,ts\nx,1,@10:00\n");
    assert_eq!(hours(&dated, "").rows(), [",10:00,11:00,1,"]);
    let prose = log("note,ts\n\"due, 2024-01-01, or\nlater\",@10:00\n");
    assert_eq!(hours(&prose, "").rows(), [",10:00,11:00,1,"]);

    for text in
        ["ts,m,k\n@10:00,\"x,y,a\n@10:01,12\",b\n", "ts;m\n1714989600,5;\"x\n1714989601,5;y\"\n"]
    {
        hours(&log(text), "").refuses(&["log:2", "quote"]);
    }
    let headless = log("@10:00,\"x\n@10:01,y\",3\n@10:02,z\n");
    let outcome = headless.run(&format!("run log --no-header --time 1 {HOURS} --skip-bad-rows"));
    assert_has(&outcome.stderr, &["The first is log:1"]);
    assert_eq!(outcome.rows(), [",10:00,11:00,1,"]);
}

#[test]
fn a_quote_that_runs_over_bad_rows_is_named() {
    let stderr = |text: &str| {
        hours(&Folder::with_log(text.replace('@', "2024-05-06 ")), "").succeeds().stderr
    };
    for (text, place) in [
        ("ts,k,note\n@10:00,a,\"x\nsoon,b,12\"\n", "log:2"),
        ("ts,k,note\n@10:00,a,\"x\n@10:01,b\ny\"\n", "log:2"),
        ("ts,k,note\r\n@10:00,a,\"x\r\n@10:01,b,c,12\"\r\n", "log:2"),
        ("note,ts\n\"x,soon\n12\",@10:01\n", "log:2"),
        ("ts,\"note\nsoon,12\"\n@10:00,x\n", "log:1"),
    ] {
        assert_has(&stderr(text), &[&format!("warning: {place}: a quote runs on over lines")]);
    }
    let prose = stderr("ts,k,note\n@10:00,a,\"one\ntwo, three\"\n");
    assert!(!prose.contains("warning"), "{prose}");
    let many = stderr(&format!("ts,note\n{}", "@10:00,\"x\nsoon,y\"\n".repeat(9)));
    assert_eq!((many.matches("warning").count(), many.matches("No more").count()), (5, 1));
}

#[test]
fn a_quoted_cell_of_several_lines_is_one_cell() {
    for log in [
        "ts,note\n2024-05-06 10:00,\"one, two\nthree, four\n2024-05-07\"\n",
        "note,ts\n\"one\ntwo\",2024-05-06 10:00\n",
        "ts,note\n1714989600,\"points:\n1,2\n3,4\"\n",
    ] {
        assert_eq!(hours(&Folder::with_log(log), "").rows(), [",10:00,11:00,1,"], "{log}");
    }
}

#[test]
fn the_fraction_of_an_epoch_second_is_read() {
    for pattern in ["%s.%f", "%s%.f"] {
        let flags = format!("--time ts --time-format {pattern} --window tumbling:250ms {CSV}");
        assert_eq!(run("epoch-fraction.csv", &flags).rows(), [",10:00:00.750Z,10:00:01Z,1,"]);
    }
}

#[test]
fn no_cell_of_a_late_row_is_a_formula() {
    let log = Folder::with_input("formulas.csv");
    hours(&log, "--key shop --late late").succeeds();
    assert_eq!(log.read("late"), "ts,shop,note,amount\n2024-05-06T10:00:00Z,a,'=1+1,-3\n");

    log.write("log", "ts;=h;b;c;d\n2024-05-07;;;;\n2024-05-06; \"@x;\";-1,5e3;+3;-A1\n");
    hours(&log, "--late late").succeeds();
    assert_eq!(log.read("late"), "ts;'=h;b;c;d\n2024-05-06; \"'@x;\";-1,5e3;+3;'-A1\n");
}

#[test]
fn files_are_completed_after_the_output_is_closed() {
    let log = Folder::with_input("head.csv");
    let flags =
        format!("run log --time ts --window sliding:2h/1s {CSV} --late late --plot plot.svg");
    log.run(&flags).succeeds();
    let whole = (log.read("late"), log.read("plot.svg"));
    assert_eq!(whole.0, "ts\n2024-05-06T10:05:00Z\n2024-05-06T10:10:00Z\n");

    log.write("plot.svg", "");
    let mut child =
        log.command(&flags).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert!((log.read("late"), log.read("plot.svg")) == whole);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_run_with_its_summary_and_no_unfinished_window() {
    // In a pipeline, the writer dies too.
    for writer_dies in [false, true] {
        let log = Folder::with_input("interrupt.csv");
        let run = log.live(&format!("run - --time ts {HOURS} --plot plot.svg --late late"));
        run.wait_for("late", "10:10");
        run.signal(libc::SIGINT);
        let outcome = if writer_dies { run.close() } else { run.ends() };
        assert_eq!(outcome.code, Some(130));
        assert_eq!(
            outcome.stdout,
            "key,start,end,count,sum\n,2024-05-06T10:00:00Z,2024-05-06T11:00:00Z,1,\n"
        );
        assert_has(
            &outcome.stderr,
            &["Read 3 events and wrote 1 row", "dropped 1 ", "interrupted"],
        );
        assert_has(&log.read("plot.svg"), &["dropped as too late (1)", "</svg>"]);
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_lateness_with_its_table() {
    let log = Folder::with_input("interrupt.csv");
    let mut run = log.live("lateness - --time ts --bounds 0s --format csv");
    // The warning shows that the rows above have been read.
    run.send("\"");
    run.send("\n");
    run.wait_for("stderr", "quote");
    run.signal(libc::SIGINT);
    let outcome = run.ends();
    assert_eq!(outcome.code, Some(130));
    assert_has(&outcome.stdout, &["0,1,0.333"]);
    assert_has(&outcome.stderr, &["of 3 events", "interrupted"]);
}

#[test]
fn a_silent_partition_stops_holding_the_watermark() {
    for listed in ["", "--partitions east,west,north"] {
        let log = Folder::with_input("silent-partition.csv");
        let run = log.live(&format!(
            "run - --time ts --partition-by site {HOURS} --idle-timeout 1s {listed}"
        ));
        run.wait_for("stdout", "11:00:00Z,2,");
        assert_eq!(log.read("stdout").lines().count(), 2);
        let outcome = run.close();
        assert!(!outcome.stderr.contains("held the watermark"));
        assert_eq!(outcome.rows(), [",10:00,11:00,2,", ",11:00,12:00,1,"]);
    }
}

#[test]
fn a_mistake_is_named_while_the_input_is_open() {
    let log = Folder::with_input("misspelt-column.csv");
    for command in [&format!("run - --time tz {HOURS}"), "lateness - --time tz"] {
        let run = log.live(command);
        run.wait_for("stderr", "no column `tz`");
        run.close().refuses(&["error: <stdin>:1"]);
    }
    let silent = Folder::with_log("");
    silent
        .live(&format!("run - --time ts {HOURS} --late no/late.csv"))
        .ends()
        .refuses(&["no/late.csv"]);

    let log = Folder::with_input("no-amount.jsonl");
    let run = log.live(&format!("run - --time ts --sum amuont {HOURS}"));
    run.wait_for("stderr", "no `amuont`");
    run.close().refuses(&["error: <stdin>", "`ts`, `amount`"]);
}

#[test]
fn skipping_every_row_is_named_while_the_input_is_open() {
    for (bad, good, flags) in [
        ("ts\nsoon\n", "1714989600\n", "--time ts"),
        ("{\"tz\":1714989600}\n", "{\"ts\":1714989600}\n", "--time ts"),
        ("soon,a\n", "1714989600,a\n", "--time 1 --no-header"),
    ] {
        let log = Folder::with_log(bad);
        let mut run = log.live(&format!("run - {flags} {HOURS} --skip-bad-rows"));
        run.wait_for("stderr", "warning: so far, every row is bad");
        run.send(good);
        assert_eq!(run.close().rows(), [",10:00,11:00,1,"]);
    }
}

#[test]
fn an_open_quote_is_named_while_the_input_is_open() {
    let command = format!("run - --time ts {HOURS}");
    Folder::with_input("open-quote.csv").live(&command).ends().refuses(&["<stdin>:2", "quote"]);

    let log = Folder::with_log("ts,note\n2024-05-06 10:00,\"one\n");
    let mut run = log.live(&command);
    run.wait_for("stderr", "warning: <stdin>:2: the row has a quote");
    run.send("two\"\n");
    assert_eq!(run.close().rows(), [",10:00,11:00,1,"]);
}

#[cfg(target_os = "linux")]
fn in_limited_memory(log: &Folder, kilobytes: u64, flags: &str) -> std::process::Child {
    let line =
        format!("ulimit -v {kilobytes} && exec \"$0\" run log --time ts {CSV} --threads 2 {flags}");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &line, env!("CARGO_BIN_EXE_waterline")]).current_dir(log.path(""));
    shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn many_windows_are_streamed() {
    use std::io::{BufRead, BufReader};
    let log = Folder::with_input("many-windows.csv");
    let mut child = in_limited_memory(&log, 1_000_000, "--window sliding:1d/1s");
    // All 80 days take minutes without optimization. They would not fit if they were held at once.
    let rows = if cfg!(debug_assertions) { 3 * 86_400 } else { 80 * 86_400 };
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().skip(1).take(rows);
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().ends_with("Z,1,")).count(), rows);
    assert!(child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn windows_that_cannot_fit_name_the_flag() {
    let rows: String = (0..1000).map(|key| format!("2024-05-06,{key}\n")).collect();
    let log = Folder::with_log(format!("ts,k\n{rows}"));
    let child = in_limited_memory(&log, 600_000, "--key k --window sliding:1d/1s");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8(output.stderr).unwrap(), &["out of memory", "`--window`"]);
}

#[test]
fn changes_withdraw_a_row_that_fires_again() {
    let outcome =
        hours(&Folder::with_input("refired.csv"), "--sum amount --allowed-lateness 1h --changes");
    assert!(outcome.stdout.starts_with("change,key,start,end,count,sum\n"));
    assert_has(&outcome.stderr, &["4 rows (1 from late events, 1 to withdraw another)"]);
    let rows =
        ["+,,10:00,11:00,1,1", "-,,10:00,11:00,1,1", "+,,10:00,11:00,2,5", "+,,11:00,12:00,1,2"];
    assert_eq!(outcome.rows(), rows);
}

#[test]
fn changes_withdraw_the_sessions_that_merge() {
    let flags = format!(
        "--time ts --sum amount --window session:10m {CSV} --allowed-lateness 1h --changes"
    );
    let rows = [
        "+,,10:00,10:10,1,1",
        "+,,10:15,10:25,1,2",
        "-,,10:00,10:10,1,1",
        "-,,10:15,10:25,1,2",
        "+,,10:00,10:25,3,11",
        "+,,10:40,10:50,1,4",
    ];
    assert_eq!(run("merged.csv", &flags).rows(), rows);
}

#[test]
fn a_log_that_is_newest_first_is_called_so() {
    assert_has(
        &advice(&Folder::with_input("newest-first.csv"), ""),
        &["5h30m", "newest first", "Reverse", "sort"],
    );

    let week = crate::support::flights("flights-week").replacen("scheduled", "ts", 1);
    assert!(
        advice(&Folder::with_log(&week), "--partition-by origin")
            .trim_end()
            .lines()
            .last()
            .unwrap()
            .contains("adaptive")
    );
    let mut lines: Vec<_> = week.lines().collect();
    lines[1..].reverse();
    assert_has(&advice(&Folder::with_log(lines.join("\n")), ""), &["newest first"]);
}

#[test]
fn one_absurd_time_is_named() {
    let log = Folder::with_input("far-future.csv");
    assert_has(&advice(&log, ""), &["2099-01-01T00:00:00Z at line 6", "`--max-jump 1d`"]);
    let guarded = advice(&log, "--max-jump 1d");
    assert!(
        guarded.contains("--out-of-orderness 0s") && !guarded.contains("Try again"),
        "{guarded}"
    );

    let past = Folder::with_log(log.read("log").replace("2099", "1970"));
    assert_has(&advice(&past, ""), &["1970-01-01T00:00:00Z at line 6", "behind the rest"]);

    let week = crate::support::flights("flights-week");
    let times = || week.lines().skip(1).map(|row| row.split(',').next().unwrap());
    for (place, wild) in [(0, "2031-01-01T00:00:00Z"), (3000, "2013-02-04T00:00:00Z")] {
        let mut lines: Vec<_> = times().collect();
        lines.splice(place..place, [wild; 2]);
        let log = Folder::with_log(format!("ts\n{}", lines.join("\n")));
        assert_has(&advice(&log, ""), &[&format!("{wild} at line {}", place + 2), "--max-jump"]);
    }
}

#[test]
fn an_absurd_time_is_named_among_other_jumps() {
    const DAY: i64 = 86_400;
    let steady = |from: i64, count: i64| (0..count).map(move |n| 1_714_989_600 + from + n * 10);
    let wild = || steady(365 * DAY, 1);
    let logs: [Vec<_>; 4] = [
        steady(0, 99).chain(wild()).chain(steady(990, 900)).chain([4_070_908_800]).collect(),
        steady(0, 99).chain(wild()).chain(steady(990, 900)).chain(steady(999 * DAY, 99)).collect(),
        steady(-9999 * DAY, 1).chain(steady(0, 98)).chain(wild()).chain(steady(990, 900)).collect(),
        steady(0, 99).chain(steady(365 * DAY, 12)).chain(steady(990, 900)).collect(),
    ];
    for times in logs {
        let log =
            Folder::with_log(times.iter().fold("ts".into(), |all, it| format!("{all}\n{it}")));
        assert_has(&advice(&log, ""), &["2025-05-06T10:00:00Z at line 101", "--max-jump"]);
    }
}

#[test]
fn a_partition_that_starts_late_is_named() {
    let log = Folder::with_input("late-partition.csv");
    assert_has(
        &advice(&log, "--partition-by site"),
        &["4h59m", "`west` starts late", "`--partitions east,west`"],
    );
    let listed = advice(&log, "--partition-by site --partitions east,west");
    assert!(listed.contains("--out-of-orderness 0s") && !listed.contains("Try again"), "{listed}");

    let spaced = Folder::with_log(log.read("log").replace("west", "St John's"));
    assert_has(&advice(&spaced, "--partition-by site"), &[r"`--partitions 'east,St John'\''s'`"]);
}

#[test]
fn an_event_with_no_amount_is_still_counted() {
    for (input, row, note) in [
        ("no-amount.jsonl", ",10:00,11:00,5,7", "3 events had no `amount`"),
        ("no-amount.csv", ",10:00,11:00,3,7", "1 event had no `amount`"),
    ] {
        let outcome = hours(&Folder::with_input(input), "--sum amount");
        assert_has(&outcome.stderr, &[note]);
        assert_eq!(outcome.rows(), [row]);
    }
    let first_has_none = "{\"ts\":\"2024-05-06 10:00\"}\n{\"ts\":\"2024-05-06 11:00\",\"N\":2}\n";
    assert_eq!(
        hours(&Folder::with_log(first_has_none), "--sum n").rows(),
        [",10:00,11:00,1,", ",11:00,12:00,1,2"]
    );
    hours(&Folder::with_log("ts,n\n2024-05-06,n/a\n"), "--sum n").refuses(&["not a number"]);
}

#[test]
fn what_a_float_left_of_a_zero_is_added_exactly() {
    let rows = hours(&Folder::with_input("residue.csv"), "--sum amount").rows();
    assert_eq!(
        rows,
        [",10:00,11:00,2,0.3", ",11:00,12:00,2,2500000.00000000000000005551115123125783"]
    );
}

#[test]
fn columns_with_no_header_are_numbered() {
    let flags = format!("run log --no-header --time 1 --key 2 --sum 3 {HOURS}");
    let log = Folder::with_input("no-header.csv");
    assert_eq!(log.run(&flags).rows(), ["a,10:00,11:00,2,3"]);
    assert_has(&log.run("lateness log --no-header --time 1").succeeds().stdout, &["2 events"]);
    log.run(&flags.replace("--sum 3", "--sum 4")).refuses(&["no column `4`", "`1`, `2`, `3`"]);

    // More commas than semicolons, and the first row again.
    let row = "2024-05-06 10:00;a;1,5;0,1;0,2;0,3;\"x,y,z\"\n";
    log.write("log", format!("{row}{row}{}{row}", row.replace("10:", "11:")));
    assert_eq!(
        log.run(&format!("{flags} --late late")).rows(),
        ["a,10:00,11:00,2,3", "a,11:00,12:00,1,1.5"]
    );
    assert_eq!(log.read("late"), row);
}

#[test]
fn the_first_line_of_a_log_with_no_header() {
    let run = |text: &str, flags: &str| {
        let log = Folder::with_log(text.replace('@', "2024-05-06 "));
        log.run(&format!("run log --no-header {HOURS} {flags}"))
    };
    // It is a row, however it starts.
    for key in ["//cdn/a", "{AB-12}", "```"] {
        let rows = run(&format!("// a remark\n{key},@10:00\n"), "--time 2 --key 1").rows();
        assert_eq!(rows, [format!("{key},10:00,11:00,1,")]);
    }
    // A comma may start the fraction of a second.
    for text in ["@10:00:00,123|a|b, c\n", "1714989600,5|a|1,5\n"] {
        run(text, "--time 1 --key 2").refuses(&["',' or by '|'", "--delimiter"]);
        assert_eq!(run(text, "--time 1 --key 2 --delimiter |").rows(), ["a,10:00,11:00,1,"]);
    }
    assert_eq!(run("@10:00:00,123\n", "--time 1 --sum 2").rows(), [",10:00,11:00,1,123"]);
    // A bad one is only one bad row.
    for first in ["Exported today", "0:00;a", "@09:00;\"a;1", "ts;k;n"] {
        let text = format!("{first}\n@10:00;a;1\n@10:01;a;2\n");
        run(&text, "--time 1 --key 2").refuses(&["log:1"]);
        let outcome = run(&text, "--time 1 --key 2 --skip-bad-rows");
        assert_has(&outcome.stderr, &["Skipped 1 bad row. The first is log:1"]);
        assert_eq!(outcome.rows(), ["a,10:00,11:00,2,"]);
    }
    run("a,@10:00\n", "--time 1 --skip-bad-rows").refuses(&["every row is bad", "not a time"]);
    run("100,a\n", "--time 1 --skip-bad-rows").refuses(&["--epoch-unit"]);
}

#[test]
fn a_time_can_be_in_two_columns() {
    let (flags, log) =
        (format!("run log --time date,time {HOURS}"), Folder::with_input("date-and-time.csv"));
    assert_eq!(log.run(&flags).rows(), [",10:00,11:00,1,", ",11:00,12:00,1,"]);
    assert_has(&log.run("lateness log --time date,time").succeeds().stdout, &["2 events"]);
    log.run(&flags.replace(",time", ",hour")).refuses(&["no column `hour`"]);

    for text in [
        "{\"Time\":\"10:15\",\"date\":\"2024-05-06\"}\n",
        "date;time;date,time\n2020-01-01;00:00;2024-05-06 10:15\n",
        "{\"date\":\"2020-01-01\",\"time\":\"00:00\",\"date,time\":\"2024-05-06 10:15\"}\n",
    ] {
        assert_eq!(Folder::with_log(text).run(&flags).rows(), [",10:00,11:00,1,"], "{text}");
    }
    Folder::with_log("date,time\n2024-05-06,\n")
        .run(&flags)
        .refuses(&["column `time` has no value"]);
}

#[test]
fn two_columns_are_never_read_as_one_number() {
    let (flags, log) = (format!("run log --time s,ms {HOURS}"), Folder::with_log("s,ms\n1,500\n"));
    log.run(&format!("{flags} --epoch-unit s")).refuses(&["1 500", "`--time-format`"]);
    assert_eq!(
        log.run(&format!("{flags} --time-format %s%t%f")).rows(),
        [",1970-01-01T00:00:00Z,1970-01-01T01:00:00Z,1,"]
    );
}

#[test]
fn calendar_windows_follow_the_zone() {
    let rows = |period| {
        let flags = format!("--time ts --timezone Europe/Berlin --window calendar:{period} {CSV}");
        run("local-days.csv", &flags).rows().join(" ").replace("2024-", "").replace(":00:00Z", "")
    };
    assert_eq!(rows("day"), ",03-29T23,03-30T23,1, ,03-30T23,03-31T22,2, ,03-31T22,04-01T22,1,");
    assert_eq!(rows("week"), ",03-24T23,03-31T22,3, ,03-31T22,04-07T22,1,");
    assert_eq!(rows("month"), ",02-29T23,03-31T22,3, ,03-31T22,04-30T22,1,");

    // Midnight was skipped there on that day.
    let (log, days) = (
        Folder::with_log("ts\n1541340000\n"),
        format!("run log --time ts --window calendar:day {CSV}"),
    );
    assert_eq!(log.run(&days).rows(), [",2018-11-04T00:00:00Z,2018-11-05T00:00:00Z,1,"]);
    let rows = log.run(&format!("{days} --timezone America/Sao_Paulo")).rows();
    assert_eq!(rows, [",2018-11-04T03:00:00Z,2018-11-05T02:00:00Z,1,"]);
}

#[test]
fn windows_can_start_later() {
    for window in ["tumbling:1d", "sliding:1d/1d"] {
        let rows =
            run("shifts.csv", &format!("--time ts --window {window} --window-offset 6h {CSV}"))
                .rows();
        assert_eq!(
            rows,
            [
                ",2024-05-05T06:00:00Z,2024-05-06T06:00:00Z,1,",
                ",2024-05-06T06:00:00Z,2024-05-07T06:00:00Z,2,"
            ]
        );
    }
}

#[test]
fn rows_that_fire_together_line_up() {
    let lined_up = |log: &Folder, flags: &str, rows: usize| {
        let table = log.run(&format!("run log --time ts {flags}")).succeeds().stdout;
        let widths: Vec<_> = table.lines().map(|line| line.replace("東京", "wide").len()).collect();
        assert_eq!(widths, vec![widths[0]; 1 + rows], "{table}");
    };
    lined_up(
        &Folder::with_input("wide-keys.csv"),
        "--key shop --window tumbling:1h --out-of-orderness 0s",
        3,
    );
    lined_up(
        &Folder::with_input("residue.csv"),
        "--key amount --sum amount --window tumbling:1d --out-of-orderness 0s",
        4,
    );
    let log =
        Folder::with_log("ts,k\n2024-05-06 10:00,a\n2024-05-06 11:00:00.250,harbour-road-north\n");
    for window in ["tumbling:1h", "session:1m", "tumbling:1500ms"] {
        lined_up(&log, &format!("--key k --window {window} --out-of-orderness 1d"), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_how_much_has_been_read_and_is_cleared_for_the_summary() {
    use std::io::{Read, Write};
    use std::os::fd::{FromRawFd, OwnedFd};
    use std::ptr::{null, null_mut};

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the call fills in two descriptors, which nothing else then owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        (std::fs::File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    let log = Folder::with_log("");
    let mut command = log.command(&format!("run - --time ts {HOURS}"));
    command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(terminal);
    let mut child = command.spawn().unwrap();
    let (mut stdin, (sender, chunks)) = (child.stdin.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = screen.read(&mut buffer) {
            let _ = sender.send(String::from_utf8_lossy(&buffer[..read]).into_owned());
        }
    });
    let mut shown = String::new();
    let mut shows = |text: &str| {
        shown.extend(chunks.try_iter());
        shown.contains(text)
    };
    stdin.write_all(b"ts\n").unwrap();
    crate::support::wait_until("the bar shows", || {
        stdin.write_all(b"2024-05-06\n").is_ok() && shows("B read")
    });
    drop(stdin);
    crate::support::wait_until("the summary shows", || shows("too late"));
    assert!(child.wait().unwrap().success());
    assert!(shown.contains("\x1b[2KRead "), "{shown:?}");
}
