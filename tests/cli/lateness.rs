use crate::support::{Folder, assert_has, flights};

/// The `behind` column for the week.
fn behind(flags: &str) -> Vec<u64> {
    let week = Folder::with_log(flights("flights-week"));
    let csv = week.run(&format!("lateness log --time scheduled --format csv {flags}")).succeeds();
    csv.stdout.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().parse().unwrap()).collect()
}

#[test]
fn the_week_has_the_known_counts() {
    assert_eq!(behind("--bounds 0s,5m,15m,30m,1h,2h,4h"), [3389, 2072, 1179, 711, 322, 86, 18]);
}

#[test]
fn the_recommendation_is_the_smallest_bound_that_meets_the_target() {
    let week = Folder::with_log(flights("flights-week"));
    let chosen = week.run("lateness log --time scheduled").succeeds();
    assert_has(
        &chosen.stdout,
        &["recommended  --out-of-orderness 2h20m leaves 57", "--adaptive 1%"],
    );
    // 1% of the week is 60 events.
    assert!(behind("--bounds 2h19m59s999ms")[0] > 60);

    let listed = week.run("lateness log --time scheduled --bounds 4h,1h,2h --target 2%").succeeds();
    assert_has(&listed.stdout, &["recommended  --out-of-orderness 2h leaves 86"]);
    let none = week.run("lateness log --time scheduled --bounds 5m").succeeds();
    assert_has(&none.stdout, &["--out-of-orderness 2h20m", "no listed bound"]);
}

#[test]
fn partitions_go_by_the_slowest() {
    let log = Folder::with_log("t,p\n100,a\n50,b\n40,a\n60,b\n");
    let rows = |flags| {
        let command = format!("lateness log --time t --epoch-unit ms --bounds 0s,10ms {flags}");
        log.run(&command).succeeds().stdout
    };
    assert_eq!(rows("--format csv"), "bound_ms,behind,share\n0,3,0.75\n10,3,0.75\n");
    assert_eq!(
        rows("--format jsonl --partition-by p --partitions a,b"),
        "{\"bound_ms\":0,\"behind\":1,\"share\":0.25}\n{\"bound_ms\":10,\"behind\":0,\"share\":0}\n"
    );
}

#[test]
fn a_listed_partition_that_never_comes_is_named() {
    let log = Folder::with_log("t,p\n2024-01-01,a\n");
    let outcome = log.run("lateness log --time t --partition-by p --partitions a,A").succeeds();
    assert_has(&outcome.stderr, &["Partition `A` had no events"]);
}

#[test]
fn a_partition_that_is_misspelt_once_is_named() {
    let log = Folder::with_log("t,p\n2024-01-01,A\n2024-01-02,a\n2024-01-03,a\n");
    let outcome = log.run("lateness log --time t --partition-by p").succeeds();
    assert_has(&outcome.stderr, &["Partition `A` had no event after 2024-01-01T00:00:00Z"]);
}

#[test]
fn partitions_are_limited() {
    let rows: String = (0..=100_000).map(|n| format!("2024-01-01,{n}\n")).collect();
    let log = Folder::with_log(format!("t,p\n{rows}"));
    log.run("lateness log --time t --partition-by p --target 0").refuses(&["limit of 100000"]);
}

#[test]
fn small_numbers_need_their_unit() {
    let log = Folder::with_log("t\n100\n");
    log.run("lateness log --time t").refuses(&["log:2", "\"100\"", "--epoch-unit"]);
}

#[test]
fn logs_with_no_disorder_or_no_events_are_drawn_too() {
    for (rows, advice) in [("", "no events"), ("2024-01-01\n2024-01-02\n", "0s leaves 0")] {
        let log = Folder::with_log(format!("t\n{rows}"));
        let outcome = log.run("lateness log --time t --target 0% --plot p.svg").succeeds();
        assert_has(&outcome.stdout, &[advice]);
        assert_eq!(outcome.stdout.contains("<- recommended"), !rows.is_empty());
        assert_has(&log.read("p.svg"), &["share behind the watermark", "</svg>"]);
    }
}
