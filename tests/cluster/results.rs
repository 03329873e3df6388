//! What a cluster prints, against what one process does.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

const COLUMNS: &str = "--time scheduled --key carrier --sum distance --format csv";
const EVENTS: u64 = 6064;

fn airports() -> [String; 3] {
    let week = flights("flights-week");
    ["EWR", "JFK", "LGA"].map(|origin| {
        let from_here =
            |row: &&str| [Some("origin"), Some(origin)].contains(&row.split(',').nth(2));
        week.lines().filter(from_here).flat_map(|row| [row, "\n"]).collect()
    })
}

fn alone(log: &str, flags: &str) -> Process {
    let mut process = Process::start(log, &format!("run log {flags}"), None);
    process.succeeds();
    process
}

/// A row's key, start and end.
fn window(row: &str) -> &str {
    row.rsplitn(3, ',').last().unwrap()
}

/// The count in each window's last row, where the counts before it must be smaller.
fn final_counts(processes: &[Process]) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for stdout in processes.iter().map(|process| process.read("stdout")) {
        for row in stdout.lines().skip(1) {
            assert!(counts.insert(window(row).into(), count(row)) < Some(count(row)), "{row}");
        }
    }
    counts
}

#[test]
fn three_airports_give_the_result_of_one_process() {
    for shape in ["tumbling:1h", "sliding:2h/30m", "session:20m"] {
        let flags = format!("{COLUMNS} --window {shape} --out-of-orderness 24h");
        let processes = run_all(&airports(), &flags);
        assert_eq!(printed(&processes), printed(&[alone(&flights("flights-week"), &flags)]));

        let keys = |process: &Process| -> BTreeSet<String> {
            let rows = rows([process.read("stdout")]);
            rows.iter().map(|row| row.split(',').next().unwrap().into()).collect()
        };
        let [a, b, c] = [0, 1, 2].map(|process| keys(&processes[process]));
        assert!([&a, &b, &c].iter().all(|keys| !keys.is_empty()));
        assert!(a.is_disjoint(&b) && a.is_disjoint(&c) && b.is_disjoint(&c));
    }
}

#[test]
fn windows_come_out_while_input_is_still_open() {
    let flags = format!("{COLUMNS} --window tumbling:1h --out-of-orderness 24h --threads 1");
    let expected = printed(&[alone(&flights("flights-week"), &flags)]);
    let (cluster, logs) = (Cluster::of(3), airports());
    let mut processes = [0, 1, 2].map(|process| cluster.streaming(process, "", &flags));
    processes.iter_mut().zip(&logs).for_each(|(process, log)| process.write(log));

    wait_until("most windows are out", || printed(&processes).len() > expected.len() / 2);
    assert!(printed(&processes).len() < expected.len());
    processes.iter_mut().for_each(|process| drop(process.take_input()));
    processes.iter_mut().for_each(Process::succeeds);
    assert_eq!(printed(&processes), expected);
}

/// Lateness goes by the sender's watermark, so each process drops what it would drop alone.
#[test]
fn every_event_is_counted_or_reported_late_by_the_process_that_read_it() {
    for lateness in ["0s", "1h"] {
        let flags = format!(
            "{COLUMNS} --window tumbling:1h --out-of-orderness 15m --allowed-lateness {lateness} \
             --late late"
        );
        let (logs, mut dropped) = (airports(), 0);
        let processes = run_all(&logs, &flags);
        for (process, log) in processes.iter().zip(&logs) {
            let late = rows([process.read("late")]);
            assert_eq!(late, rows([alone(log, &flags).read("late")]));
            assert_eq!(process.read("late").lines().next(), log.lines().next());
            assert!(process.read("stderr").contains(&format!("dropped {} (", late.len())));
            assert!(!late.is_empty());
            dropped += late.len() as u64;
        }
        let counts = final_counts(&processes);
        assert_eq!(counts.values().sum::<u64>() + dropped, EVENTS);
        if lateness == "0s" {
            assert_eq!(counts.len(), printed(&processes).len(), "a window was printed twice");
        }
    }
}

#[test]
fn sessions_count_or_report_every_event() {
    let flags = format!("{COLUMNS} --window session:20m --out-of-orderness 15m --late late");
    let processes = run_all(&airports(), &flags);
    let dropped = rows(processes.iter().map(|process| process.read("late"))).len() as u64;
    assert_eq!(total(&printed(&processes)) + dropped, EVENTS);
}

#[test]
fn a_late_event_fires_a_window_again_while_input_is_open() {
    let (cluster, flags) = (Cluster::of(2), format!("{SMALL} --allowed-lateness 1m"));
    let mut processes =
        [0, 1].map(|process| cluster.streaming(process, "t,k\n1,a\n15,a\n", &flags));
    wait_until("the window fires", || printed(&processes).len() == 1);
    processes[1].write("2,a\n");
    wait_until("it fires again", || printed(&processes).len() == 2);
    assert_eq!(Vec::from_iter(final_counts(&processes).into_values()), [3]);
}

#[test]
fn a_process_with_an_empty_file_holds_nobody_up() {
    let cluster = Cluster::of(3);
    let mut processes = [
        cluster.streaming(0, "t,k\n1,a\n2,b\n3,c\n15,a\n", SMALL),
        cluster.reading(1, "", SMALL),
        cluster.reading(2, "t,k\n", SMALL),
    ];
    wait_until("the first windows fire", || printed(&processes).len() == 3);
    drop(processes[0].take_input());
    processes.iter_mut().for_each(Process::succeeds);
    assert_eq!(total(&printed(&processes)), 4);
}

#[test]
fn a_million_events_with_one_timestamp_get_through() {
    let log = format!("t,k\n{}", "5,a\n5,b\n5,c\n5,d\n".repeat(125_000));
    let rows = printed(&run_all(&[log.clone(), log], &format!("{SMALL} --threads 1")));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| count(row))), [250_000; 4]);
}

#[test]
fn a_cluster_of_one_is_one_process() {
    let flags = format!("{COLUMNS} --window tumbling:1h --out-of-orderness 15m");
    let week = flights("flights-week");
    let (one, cluster) = (alone(&week, &flags), run_all(&[week], &flags).remove(0));
    assert_eq!(cluster.read("stdout"), one.read("stdout"));
    assert_eq!(cluster.read("stderr"), one.read("stderr"));
}

#[test]
fn each_process_records_a_trace_that_replays() {
    let flags = format!("{COLUMNS} --window tumbling:1h --out-of-orderness 15m --trace trace");
    for process in run_all(&airports(), &flags) {
        assert!(process.read("trace").contains("receive"));
        Process::start(&process.read("trace"), "replay log", None).succeeds();
    }
}
