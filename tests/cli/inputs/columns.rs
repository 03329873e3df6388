//! Which columns a name or number picks, and what is read from them.

use super::{CSV, HOURS, hours, run};
use crate::support::{Folder, assert_has};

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
fn the_fraction_of_an_epoch_second_is_read() {
    for pattern in ["%s.%f", "%s%.f"] {
        let flags = format!("--time ts --time-format {pattern} --window tumbling:250ms {CSV}");
        assert_eq!(run("epoch-fraction.csv", &flags).rows(), [",10:00:00.750Z,10:00:01Z,1,"]);
    }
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
    hours(&Folder::with_log("ts,n\n2024-05-06,tbd\n"), "--sum n").refuses(&["not a number"]);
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
