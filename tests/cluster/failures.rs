//! Processes that die, never come, or disagree.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::*;

/// So that a failure can only have been seen, not waited out.
const NO_TIMEOUT: &str = "--peer-timeout 1h";

/// Three processes with open input. One window has fired, and two cannot yet.
fn midway(cluster: &Cluster, flags: &str) -> [Process; 3] {
    let logs = ["t,k\n1,a\n15,a\n25,b\n", "t,k\n2,a\n12,b\n", "t,k\n3,a\n99,c\n"];
    let processes = [0, 1, 2].map(|n| cluster.streaming(n, logs[n], &format!("{SMALL} {flags}")));
    wait_until("the first window fires", || !printed(&processes).is_empty());
    processes
}

/// Process 1 is gone, and the others fail with its name.
#[track_caller]
fn the_others_fail(cluster: &Cluster, processes: &mut [Process; 3], why: &str) {
    let began = Instant::now();
    for process in [0, 2] {
        processes[process].exits(1, &[&cluster.name(1), why, "incomplete"]);
    }
    assert!(began.elapsed() < Duration::from_secs(25), "they outlasted the stated time");
    assert_eq!(printed(processes), ["a,1970-01-01T00:00:00Z,1970-01-01T00:00:10Z,3,"]);
}

#[test]
fn a_process_that_is_killed_ends_the_others() {
    let cluster = Cluster::of(3);
    let mut processes = midway(&cluster, NO_TIMEOUT);
    // With their own input at its end, only the dead process holds their windows open.
    [0, 2].into_iter().for_each(|process| drop(processes[process].take_input()));
    processes[1].child.kill().unwrap();
    the_others_fail(&cluster, &mut processes, "connection closed");
}

#[cfg(unix)]
#[test]
fn a_process_that_goes_silent_ends_the_others_but_quiet_input_does_not() {
    let mut quiet = midway(&Cluster::of(3), "--peer-timeout 6s");
    let cluster = Cluster::of(3);
    let mut processes = midway(&cluster, "--peer-timeout 6s");
    processes[1].signal("STOP");
    the_others_fail(&cluster, &mut processes, "silent for 6s");

    // The first cluster has now had no input for longer than its timeout.
    quiet.iter_mut().for_each(|process| drop(process.take_input()));
    quiet.iter_mut().for_each(Process::succeeds);
}

#[test]
fn a_bad_row_ends_the_others_with_its_message() {
    let cluster = Cluster::of(3);
    let mut processes = midway(&cluster, NO_TIMEOUT);
    processes[1].write("noon,a\n");
    processes[1].exits(2, &["<stdin>:4", "noon"]);
    the_others_fail(&cluster, &mut processes, "failed");
}

#[test]
fn a_process_that_never_starts_ends_the_others() {
    for absent in [0, 1] {
        let cluster = Cluster::of(2);
        let flags = format!("{SMALL} --peer-timeout 1s");
        let mut process = cluster.reading(1 - absent, "t,k\n1,a\n99,a\n", &flags);
        process.exits(1, &[&format!("{} did not join within 1s", cluster.name(absent))]);
        assert_eq!(process.read("stdout").lines().skip(1).count(), 0);
    }
}

#[test]
fn a_closed_output_ends_the_others() {
    let cluster = Cluster::of(2);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut other = cluster.streaming(0, "t,k\n1,a\n", &format!("{SMALL} --peer-timeout 10s"));
    let arguments = format!("run - {SMALL} {}", cluster.place(1));
    let mut closed = Process::start("", &arguments, Some(Stdio::from(writer)));
    closed.write("t,k\n1,a\n");
    closed.exits(0, &[]);
    other.exits(1, &[&cluster.name(1)]);
}

#[test]
fn a_misspelt_column_is_reported_without_waiting_for_the_others() {
    let flags = format!("{SMALL} {NO_TIMEOUT}");
    Cluster::of(2).reading(0, "time,k\n1,a\n", &flags).exits(2, &["`t`"]);
}

#[test]
fn different_flags_are_refused() {
    let log = "t,k\n1,a\n99,a\n";
    for (flag, theirs) in [
        ("--window tumbling:20s", SMALL.replace("10s", "20s")),
        ("no `--key`", SMALL.replace("--key k", "")),
        ("--sum t", format!("{SMALL} --sum t")),
        ("--allowed-lateness 1m", format!("{SMALL} --allowed-lateness 1m")),
    ] {
        let cluster = Cluster::of(2);
        let mut processes = [cluster.reading(0, log, SMALL), cluster.reading(1, log, &theirs)];
        processes.iter_mut().for_each(|process| process.exits(2, &[flag, "must be the same"]));
        assert_eq!(printed(&processes), [""; 0]);
    }
}

#[test]
fn different_address_lists_are_refused() {
    let three = Cluster::of(3);
    let two = Cluster { addresses: three.addresses[..2].to_vec() };
    let mut processes = [three.reading(0, "t,k\n", SMALL), two.reading(1, "t,k\n", SMALL)];
    processes.iter_mut().for_each(|process| process.exits(2, &["addresses", "same `--cluster`"]));

    let (ours, mut theirs) = (Cluster::of(2), Cluster::of(2));
    theirs.addresses[0] = ours.addresses[0].clone();
    let mut processes = [ours.reading(0, "t,k\n", SMALL), theirs.reading(1, "t,k\n", SMALL)];
    processes.iter_mut().for_each(|process| process.exits(2, &["`--cluster 127", "the same"]));
}

#[test]
fn strangers_at_the_port_are_ignored() {
    let cluster = Cluster::of(2);
    let first = cluster.reading(0, "t,k\n1,a\n", SMALL);
    let call = || TcpStream::connect(&cluster.addresses[0]);
    wait_until("it listens", || call().is_ok());
    let _callers = ["", "wl", "GET / HTTP/1.1\r\n\r\n", "\0\0\0\0\0\0\0\x01"].map(|words| {
        let mut caller = call().unwrap();
        caller.write_all(words.as_bytes()).unwrap();
        caller
    });
    let mut processes = [first, cluster.reading(1, "t,k\n2,a\n", SMALL)];
    processes.iter_mut().for_each(Process::succeeds);
    assert_eq!(total(&printed(&processes)), 2);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = Cluster { addresses: vec![taken.local_addr().unwrap().to_string()] };
    cluster.reading(0, "t,k\n", SMALL).exits(1, &["cannot listen", &cluster.addresses[0]]);
}

#[test]
fn impossible_flags_are_refused() {
    let cluster = Cluster::of(1);
    let (address, place) = (&cluster.addresses[0], cluster.place(0));
    for (flags, message) in [
        (format!("--cluster {address}"), "--process"),
        ("--process 0".into(), "--cluster"),
        (cluster.place(1), "use 0 to 0"),
        (format!("--cluster {address},{address} --process 0"), "twice"),
        ("--cluster 127.0.0.1 --process 0".into(), "a port"),
        (format!("{place} --peer-timeout 10ms"), "1s or more"),
        (format!("{place} --plot a.svg"), "cannot be used with"),
    ] {
        Process::start("t,k\n", &format!("run log {SMALL} {flags}"), None).exits(2, &[message]);
    }
}
