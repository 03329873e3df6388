//! Starts the processes of a cluster, and kills those that outlive their test.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{self, Child, ChildStdin, Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::PATIENCE;

/// For logs of `t,k` with times in seconds.
pub const SMALL: &str = "--time t --epoch-unit s --key k --window tumbling:10s \
                         --out-of-orderness 0s --format csv";

/// How many ports have been tried. It is also held to start a child, which for a moment has a copy
/// of every open socket, and must not keep a port that is being tried.
static TRIED: Mutex<u32> = Mutex::new(0);

/// Below the range from which systems give ports to outgoing connections.
fn free_address() -> String {
    let mut tried = TRIED.lock().unwrap();
    loop {
        *tried += 1;
        assert!(*tried < 12_000, "no free port");
        let address =
            format!("127.0.0.1:{}", 20_000 + (process::id() % 120 * 100 + *tried) % 12_000);
        if TcpListener::bind(&address).is_ok() {
            return address;
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn flights(name: &str) -> String {
    let path = format!("{}/tests/data/flights/{name}.csv.gz", env!("CARGO_MANIFEST_DIR"));
    let mut text = String::new();
    flate2::read::GzDecoder::new(File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

/// The lines of all `tables` but their headers, sorted.
pub fn rows(tables: impl IntoIterator<Item = String>) -> Vec<String> {
    let body = |table: String| table.lines().skip(1).map(String::from).collect::<Vec<_>>();
    let mut rows: Vec<_> = tables.into_iter().flat_map(body).collect();
    rows.sort_unstable();
    rows
}

pub fn count(row: &str) -> u64 {
    row.split(',').nth(3).unwrap().parse().unwrap()
}

pub fn total(rows: &[String]) -> u64 {
    rows.iter().map(|row| count(row)).sum()
}

pub struct Cluster {
    pub addresses: Vec<String>,
}

impl Cluster {
    pub fn of(processes: usize) -> Self {
        Self { addresses: (0..processes).map(|_| free_address()).collect() }
    }

    pub fn place(&self, process: usize) -> String {
        format!("--cluster {} --process {process}", self.addresses.join(","))
    }

    pub fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.addresses[process])
    }

    /// A process that reads `log` from a file.
    pub fn reading(&self, process: usize, log: &str, flags: &str) -> Process {
        Process::start(log, &format!("run log {flags} {}", self.place(process)), None)
    }

    /// A process that reads `log` from standard input, which stays open.
    pub fn streaming(&self, process: usize, log: &str, flags: &str) -> Process {
        let mut process =
            Process::start("", &format!("run - {flags} {}", self.place(process)), None);
        process.write(log);
        process
    }
}

/// Runs a process for each of `logs`, and expects them to succeed.
pub fn run_all(logs: &[String], flags: &str) -> Vec<Process> {
    let cluster = Cluster::of(logs.len());
    let start = |(process, log): (_, &String)| cluster.reading(process, log, flags);
    let mut processes: Vec<_> = logs.iter().enumerate().map(start).collect();
    processes.iter_mut().for_each(Process::succeeds);
    processes
}

/// The rows that they have printed so far.
pub fn printed(processes: &[Process]) -> Vec<String> {
    rows(processes.iter().map(|process| process.read("stdout")))
}

pub struct Process {
    pub child: Child,
    folder: TempDir,
}

impl Process {
    /// `waterline`, in a folder where the file `log` holds `log`.
    pub fn start(log: &str, arguments: &str, stdout: Option<Stdio>) -> Self {
        let folder = TempDir::new().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        file("log").write_all(log.as_bytes()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_waterline"));
        command.args(arguments.split_whitespace()).current_dir(&folder).stdin(Stdio::piped());
        command.stdout(stdout.unwrap_or(file("stdout").into())).stderr(file("stderr"));
        let child = TRIED.lock().map(|_held| command.spawn()).unwrap().unwrap();
        Self { child, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Dropping it ends the input.
    pub fn take_input(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        let status = TRIED.lock().map(|_held| Command::new("sh").args(["-c", &kill]).status());
        assert!(status.unwrap().unwrap().success());
    }

    /// It exits with `code`, all of `parts` in its message, and no panic.
    #[track_caller]
    pub fn exits(&mut self, code: i32, parts: &[&str]) {
        wait_until("a process exits", || self.child.try_wait().unwrap().is_some());
        let stderr = self.read("stderr");
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{stderr}");
        assert!(!stderr.contains("panic"), "{stderr}");
        parts.iter().for_each(|part| assert!(stderr.contains(part), "no {part:?} in:\n{stderr}"));
    }

    #[track_caller]
    pub fn succeeds(&mut self) {
        self.exits(0, &[]);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
