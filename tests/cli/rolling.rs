//! `--roll-every`, with processes that are really killed.

use std::fs;
use std::process::Stdio;

use crate::support::{Folder, flights, wait_until};

const JOB: &str =
    "run log --time scheduled --key carrier --window tumbling:1h --out-of-orderness 15m";
const ROLLING: &str = "--output out.txt --late late.csv --checkpoint-dir saved --checkpoint-every 1ms --roll-every 1ms";

/// Removes the finished files whose names start with `stem`, and returns what they had, in order.
fn collect(folder: &Folder, stem: &str) -> Vec<String> {
    let names = fs::read_dir(folder.path("")).unwrap().map(|it| it.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.retain(|name| name.starts_with(&format!("{stem}.0")));
    names.sort();
    let take = |name: &String| {
        let text = folder.read(name);
        fs::remove_file(folder.path(name)).unwrap();
        text
    };
    names.iter().map(take).collect()
}

#[track_caller]
fn assert_add_up_to(files: &[String], whole: &str) {
    let (header, rows) = whole.split_once('\n').unwrap();
    let parts = files.iter().map(|file| file.split_once('\n').unwrap());
    assert!(parts.clone().all(|part| part.0 == header && !part.1.is_empty()));
    assert!(parts.map(|part| part.1).collect::<String>() == rows);
}

#[test]
fn each_row_is_in_one_finished_file_under_its_header() {
    let week = flights("flights-week");
    let rows = |year: u32| week.split_once('\n').unwrap().1.replace("2013-", &format!("{year}-"));
    for format in ["csv", "table"] {
        let folder = Folder::with_log(format!("{week}{}{}", rows(2014), rows(2015)));
        let job = format!("{JOB} --format {format}");
        let whole = folder.run(&format!("{job} --late whole")).succeeds().stdout;
        let (mut out, mut late) = (Vec::new(), Vec::new());
        loop {
            let mut run = folder.start(&format!("{job} {ROLLING}"), Stdio::null());
            wait_until("a file is finished", || {
                let before = out.len();
                out.extend(collect(&folder, "out"));
                out.len() > before || run.child.try_wait().unwrap().is_some()
            });
            run.child.kill().unwrap();
            let outcome = run.ends();
            out.extend(collect(&folder, "out"));
            late.extend(collect(&folder, "late"));
            if outcome.code.is_some() {
                outcome.succeeds();
                break;
            }
        }
        assert!(out.len() > 1, "{format}");
        assert_add_up_to(&out, &whole);
        assert_add_up_to(&late, &folder.read("whole"));
        folder.run(&format!("{job} {ROLLING}")).succeeds();
        assert_eq!((collect(&folder, "out").len(), folder.read("out.txt")), (0, String::new()));
    }
}

#[test]
fn rolling_needs_checkpoints() {
    let line = format!("{JOB} --output out --roll-every 1h");
    Folder::with_log("").run(&line).refuses(&["--checkpoint-dir"]);
}
