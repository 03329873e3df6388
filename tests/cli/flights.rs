//! The five jobs on the week of flights, against what Flink computes.

use crate::support::{Folder, assert_has, flights};

const COLUMNS: &str = "run log --time scheduled --key carrier --sum distance --format csv";

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines[1..].sort_unstable();
    lines
}

/// Flink's rows and dropped count, and the same bytes on any number of threads.
fn check(job: &str, flags: &str, dropped: usize) {
    let log = flights("flights-week");
    let week = Folder::with_log(&log);
    let run = |threads| {
        let outcome = week.run(&format!("{COLUMNS} {flags} --threads {threads} --late late"));
        (outcome.succeeds(), week.read("late"))
    };
    let (first, late) = run(1);
    assert_eq!(sorted(&first.stdout), sorted(&flights(&format!("expected-week-{job}"))));
    assert_has(&first.stderr, &[&format!("dropped {dropped} ")]);

    assert_eq!(late.lines().count(), 1 + dropped);
    assert_eq!(late.lines().next(), log.lines().next());
    let mut rows = log.lines();
    assert!(late.lines().all(|late| rows.any(|row| row == late)), "not rows of the log, in order");

    for threads in [2, 8, 32] {
        let (outcome, other_late) = run(threads);
        assert!(outcome == first && other_late == late, "{threads} threads differ from one");
    }
    assert_eq!(week.run(&format!("{COLUMNS} {flags}")), first, "differs without --late");
}

#[test]
fn tumbling() {
    check("tumbling", "--window tumbling:1h --out-of-orderness 15m", 571);
}

#[test]
fn sliding() {
    check("sliding", "--window sliding:2h/30m --out-of-orderness 30m", 70);
}

#[test]
fn lateness() {
    check("lateness", "--window tumbling:1h --out-of-orderness 15m --allowed-lateness 1h", 130);
}

#[test]
fn per_origin() {
    let partitions = "--partition-by origin --partitions EWR,JFK,LGA";
    check("per-origin", &format!("--window tumbling:1h --out-of-orderness 15m {partitions}"), 426);
}

#[test]
fn sessions() {
    check("sessions", "--window session:20m --out-of-orderness 15m", 420);
}

#[test]
fn the_adaptive_bound_leaves_as_many_behind_as_lateness_says() {
    let week = Folder::with_log(flights("flights-week"));
    let advice = week.run("lateness log --time scheduled --target 5%").succeeds().stdout;
    let behind = advice.split("--adaptive 5% leaves ").nth(1).unwrap().split(' ').next().unwrap();
    let run = week.run(&format!("{COLUMNS} --window tumbling:1h --adaptive 5%")).succeeds();
    assert_has(&run.stderr, &[&format!("{behind} (")]);
}

#[test]
fn a_pipe_gets_the_summary_and_no_progress_bar() {
    let week = Folder::with_log(flights("flights-week"));
    let run = week.run(&format!("{COLUMNS} --window tumbling:1h --out-of-orderness 15m"));
    assert_eq!(
        run.succeeds().stderr,
        "Read 6064 events and wrote 1144 rows.\n\
         Found 1179 (19.44%) behind the watermark and dropped 571 (9.42%) as too late.\n"
    );
}

#[test]
fn the_demo_needs_no_file_and_fits_one_screen() {
    let folder = Folder::with_log("");
    let demo = folder.run("demo --plot week.svg").succeeds();
    assert_has(&demo.stdout, &["6064", "1144", "571", "watermark"]);
    assert!(demo.stdout.lines().count() <= 24, "{}", demo.stdout);
    assert!(demo.stdout.lines().all(|line| line.chars().count() <= 80), "{}", demo.stdout);
    assert_has(&folder.read("week.svg"), &["2013-01-04", "dropped as too late (571)"]);
    assert_eq!(folder.run("demo --threads 8 --plot again.svg").stdout, demo.stdout);
    assert!(folder.read("again.svg") == folder.read("week.svg"));
}

#[test]
fn a_recorded_run_replays() {
    let week = Folder::with_log(flights("flights-week"));
    let flags = "--window session:20m --out-of-orderness 15m --threads 4 --trace trace";
    week.run(&format!("{COLUMNS} {flags}")).succeeds();
    assert_has(&week.read("trace"), &["window", "\"set\":[", "expect"]);
    week.run("replay trace").succeeds();
}
