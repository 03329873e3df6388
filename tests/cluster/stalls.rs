//! While one process is stalled, another that has endless input stops reading it. What a process
//! has not read it cannot hold in memory. Nothing is lost when the stall ends.

use std::fs::File;
use std::io::{self, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::support::*;

const CREDITS: u64 = 32_768;

/// Writes events to a process for as long as it takes them.
struct Flood {
    written: Arc<AtomicU64>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Flood {
    /// The events are a second apart, and take turns among `keys`.
    fn start(process: &mut Process, keys: u64) -> Self {
        let (written, stop) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let (mut input, count, stopped) =
            (process.take_input().unwrap(), written.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(SeqCst) {
                let from = count.load(SeqCst);
                let row = |n| format!("{},{}\n", 100 + n, n % keys);
                if input
                    .write_all(String::from_iter((from..from + 500).map(row)).as_bytes())
                    .is_err()
                {
                    return;
                }
                count.fetch_add(500, SeqCst);
            }
        });
        Self { written, stop, thread }
    }

    /// A slow machine can only make this return early, and never fail.
    fn is_stopped_between(&self, least: u64, most: u64) {
        let mut last = (0, Instant::now());
        wait_until("the process stops reading", || {
            let written = self.written.load(SeqCst);
            assert!(written < most, "it has taken {written} events, and goes on");
            if written != last.0 {
                last = (written, Instant::now());
            }
            written > least && last.1.elapsed() > Duration::from_secs(2)
        });
    }

    /// Ends all input once the flood moves again, and says how many events it had.
    fn finish(self, processes: &mut [Process]) -> u64 {
        self.stop.store(true, SeqCst);
        processes.iter_mut().for_each(|process| drop(process.take_input()));
        processes.iter_mut().for_each(Process::succeeds);
        self.thread.join().unwrap();
        self.written.load(SeqCst)
    }
}

#[cfg(unix)]
#[test]
fn a_process_that_is_suspended() {
    let (cluster, flags) = (Cluster::of(2), format!("{SMALL} --peer-timeout 5m"));
    let mut processes =
        [cluster.streaming(0, "t,k\n1,a\n15,a\n", &flags), cluster.reading(1, "t,k\n", &flags)];
    wait_until("the cluster is running", || printed(&processes).len() == 1);
    processes[1].signal("STOP");
    let flood = Flood::start(&mut processes[0], 1);
    flood.is_stopped_between(CREDITS, 150_000);
    processes[1].signal("CONT");
    assert_eq!(flood.finish(&mut processes) + 2, total(&printed(&processes)));
}

#[test]
fn a_process_whose_output_is_not_read() {
    let (cluster, flags) = (Cluster::of(2), format!("{SMALL} --threads 1"));
    let arguments = format!("run log {flags} {}", cluster.place(1));
    let mut processes = [
        cluster.streaming(0, "t,k\n", &flags),
        Process::start("t,k\n", &arguments, Some(Stdio::piped())),
    ];
    let flood = Flood::start(&mut processes[0], 8);
    flood.is_stopped_between(CREDITS, 500_000);

    let mut pipe = processes[1].child.stdout.take().unwrap();
    let mut file = File::create(processes[1].path("stdout")).unwrap();
    let reader = thread::spawn(move || io::copy(&mut pipe, &mut file).unwrap());
    let written = flood.finish(&mut processes);
    reader.join().unwrap();
    assert_eq!(written, total(&printed(&processes)));
}

/// Credits keep coming back, but no window can close.
#[test]
fn a_process_whose_input_is_silent() {
    let cluster = Cluster::of(2);
    let mut processes = [0, 1].map(|process| cluster.streaming(process, "t,k\n1,a\n", SMALL));
    let flood = Flood::start(&mut processes[0], 1);
    flood.is_stopped_between(262_144, 450_000);
    assert_eq!(printed(&processes), [""; 0]);
    assert_eq!(flood.finish(&mut processes) + 2, total(&printed(&processes)));
}
