//! What `lateness` says of a log that no bound suits.

use crate::support::{Folder, assert_has};

fn advice(log: &Folder, flags: &str) -> String {
    log.run(&format!("lateness log --time ts {flags}")).succeeds().stdout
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
    let unguarded = advice(&log, "--max-jump off");
    assert_has(&unguarded, &["2099-01-01T00:00:00Z at line 6", "`--max-jump 1d`"]);
    let guarded = advice(&log, "");
    assert!(
        guarded.contains("--out-of-orderness 0s") && !guarded.contains("Try again"),
        "{guarded}"
    );

    let past = Folder::with_log(log.read("log").replace("2099", "1970"));
    assert_has(&advice(&past, ""), &["1970-01-01T00:00:00Z at line 6", "behind the rest"]);

    let week = crate::support::flights("flights-week");
    let times = || week.lines().skip(1).map(|row| row.split(',').next().unwrap());
    for (place, wild) in [(0, "2031-01-01T00:00:00Z"), (3000, "2013-01-24T00:00:00Z")] {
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
        assert_has(
            &advice(&log, "--max-jump off"),
            &["2025-05-06T10:00:00Z at line 101", "--max-jump"],
        );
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
    assert_has(&advice(&spaced, "--partition-by site"), &[r#"`--partitions east,"St John's"`"#]);
}

#[test]
fn a_log_of_one_source_after_another_is_called_so() {
    let log = Folder::with_input("grouped.csv");
    for flags in ["", "--max-jump 1d"] {
        let advice = advice(&log, flags);
        assert_has(&advice, &["Time starts again at line 302", "`--partition-by`"]);
        assert!(!advice.contains("--max-jump"), "{advice}");
    }
    let partitioned = advice(&log, "--partition-by station");
    assert_has(&partitioned, &["`--partitions north,south`"]);
    assert!(!partitioned.contains("--partition-by"), "{partitioned}");
}

#[test]
fn no_flag_that_was_given_is_advised() {
    let partly =
        advice(&Folder::with_input("grouped.csv"), "--partition-by station --partitions north");
    assert!(partly.contains("`south` starts late") && !partly.contains("--partition"), "{partly}");
    let wild = advice(&Folder::with_input("far-future.csv"), "--max-jump 100000d");
    assert!(wild.contains("at line 6") && !wild.contains("--max-jump"), "{wild}");
}

#[test]
fn a_log_that_is_only_out_of_order_has_no_cause() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows = (0..2000).map(|n| format!("{}\n", 1_714_989_600 + n - random.i64(0..7200)));
        let advice = advice(&Folder::with_log(format!("ts\n{}", rows.collect::<String>())), "");
        assert!(advice.trim_end().lines().last().unwrap().contains("adaptive"), "{advice}");
    }
}

#[test]
fn an_outlier_that_was_kept_from_the_watermark_is_not_blamed() {
    let log = Folder::with_input("grouped.csv");
    let restart = "2024-01-01 00:00,south";
    log.write(
        "log",
        log.read("log").replace(restart, &format!("2099-01-01 00:00,north\n{restart}")),
    );
    assert_has(&advice(&log, ""), &["Time starts again at line 303"]);
}
