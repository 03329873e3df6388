//! Input that stays open: Ctrl-C, silent partitions, and mistakes that are named at once.

use super::HOURS;
use crate::support::{Folder, assert_has};

#[cfg(unix)]
#[test]
fn ctrl_c_and_sigterm_end_a_run_with_its_summary_and_no_unfinished_window() {
    // In a pipeline, the writer dies too.
    for (signal, code, writer_dies) in
        [(libc::SIGINT, 130, false), (libc::SIGINT, 130, true), (libc::SIGTERM, 143, false)]
    {
        let log = Folder::with_input("interrupt.csv");
        let run = log.live(&format!("run - --time ts {HOURS} --plot plot.svg --late late"));
        run.wait_for("late", "10:10");
        run.signal(signal);
        let outcome = if writer_dies { run.close() } else { run.ends() };
        assert_eq!(outcome.code, Some(code));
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

#[cfg(unix)]
#[test]
fn a_signal_ends_a_run_that_finds_no_rows() {
    use std::io::Write;

    for (command, start) in
        [(&format!("run - --time ts {HOURS}")[..], "ts\n"), ("lateness - --time ts", "")]
    {
        let log = Folder::with_log(start);
        let mut run = log.live(command);
        let (mut stdin, remarks) =
            (run.child.stdin.take().unwrap(), if start.is_empty() { "//\n" } else { ",\n" });
        // More than a pipe holds, so the command is reading by the time that this returns.
        stdin.write_all(remarks.repeat(100_000).as_bytes()).unwrap();
        std::thread::spawn(
            move || while stdin.write_all(remarks.repeat(1000).as_bytes()).is_ok() {},
        );
        run.signal(libc::SIGTERM);
        assert_eq!(run.ends().code, Some(143));
    }
}
