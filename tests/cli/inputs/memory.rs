//! Very many windows in limited memory.

use std::process::Stdio;

use super::CSV;
use crate::support::{Folder, assert_has};

fn in_limited_memory(log: &Folder, kilobytes: u64, flags: &str) -> std::process::Child {
    let line =
        format!("ulimit -v {kilobytes} && exec \"$0\" run log --time ts {CSV} --threads 2 {flags}");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &line, env!("CARGO_BIN_EXE_waterline")]).current_dir(log.path(""));
    shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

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

#[test]
fn windows_that_cannot_fit_name_the_flag() {
    let rows: String = (0..1000).map(|key| format!("2024-05-06,{key}\n")).collect();
    let log = Folder::with_log(format!("ts,k\n{rows}"));
    // With lateness, each window keeps its keys after it has fired.
    let flags = "--key k --window sliding:1d/1s --allowed-lateness 2d --output /dev/null";
    let child = in_limited_memory(&log, 600_000, flags);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8(output.stderr).unwrap(), &["out of memory", "`--window`"]);
}
