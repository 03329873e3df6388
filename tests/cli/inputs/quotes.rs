//! Quotes that are stray, and cells of several lines.

use super::{HOURS, hours};
use crate::support::{Folder, assert_has};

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
