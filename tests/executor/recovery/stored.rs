//! Stored checkpoints of a job with every kind of source, window, aggregate and state.

use std::collections::BTreeMap;
use std::convert::identity;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use waterline::executor::recovery::{Checkpoints, Upgrade};
use waterline::executor::{
    BoxError, Context, Event, Feed, Job, Pane, Running, SourceOptions, Stream, Transform,
};
use waterline::source::{Adaptive, Guard, Lull, MinStep, Throttled};
use waterline::window::{
    Accumulation, Count, Global, IntervalWindow, Max, Mean, Net, Sessions, Sliding, Sum, Top, TopN,
    Tumbling, Windowing,
};
use waterline::{Shutdown, Timer};

use super::support::crash;
use crate::support::{Item, ms, span, start_at};

const EVENTS: usize = 120;
const BEFORE_THE_CHECKPOINT: usize = 70;

#[derive(Clone, Serialize, Deserialize)]
struct Offset {
    file: String,
    next: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Account {
    balance: i128,
    by_pair: BTreeMap<(u32, bool), Vec<f32>>,
    last: Option<Movement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Movement {
    Nothing,
    In(u64),
    Out { amount: i64, memo: String },
}

/// Keeps an account for each key, and reports it at the end.
struct Accounts;

impl Transform for Accounts {
    type Key = String;
    type Input = Item;
    type Output = Account;
    type State = Account;

    fn key(&self, item: &Item) -> String {
        format!("account {}", item.0)
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        account: &mut Option<Account>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (&(key, amount), account) = (event.value(), account.get_or_insert_default());
        account.balance += i128::from(amount) << 70;
        account.by_pair.entry((key, amount < 0)).or_default().push(amount as f32 / 3.0);
        account.last = Some(match amount {
            0 => Movement::Nothing,
            1.. => Movement::In(amount.unsigned_abs()),
            _ => Movement::Out { amount, memo: "café".into() },
        });
        cx.set_timer(Timer::event(ms(10_000)));
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        account: &mut Option<Account>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.emit(account.take().ok_or("no account")?, timer.at());
        Ok(())
    }
}

/// Passes each item on the first time that it comes. Its state is only whether there is one.
struct Distinct;

impl Transform for Distinct {
    type Key = Item;
    type Input = Item;
    type Output = Item;
    type State = ();

    fn key(&self, item: &Item) -> Item {
        *item
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        seen: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        if seen.replace(()).is_none() {
            cx.emit(*event.value(), event.at());
        }
        Ok(())
    }
}

struct Started {
    partitions: [Feed<Item, Adaptive, Offset>; 2],
    clocked: Feed<Item, Throttled<Lull, MinStep>, ()>,
    running: Running,
}

fn lines<T: Debug + Send + Sync + 'static>(
    job: &mut Job,
    name: &'static str,
    stream: &Stream<T>,
) -> Stream<String> {
    job.map(&format!("{name} lines"), stream, move |value| format!("{name} {value:?}"))
}

fn start(mut job: Job, output: &Path) -> Started {
    let options = SourceOptions::new().guard(Guard::max_jump(span(5000))).tick_every_events(3);
    let (source, items) = job.saved_partitioned_source("partitions", options);
    let add = |name| source.add(name, Adaptive::new(0.2).unwrap()).unwrap();
    let partitions = [add("even"), add("odd")];
    add("closed").close();
    source.close();
    let generator = Throttled::new(Lull::new(span(4), span(1000)), MinStep::new(span(7)));
    let (clocked, others) = job.saved_source("clocked", generator, SourceOptions::new());

    let (key, amount) = (|item: &Item| item.0, |item: &Item| item.1);
    let tens = Tumbling::new(span(10)).unwrap();
    let sliding = Windowing::new(Sliding::new(span(30), span(10)).unwrap(), Sum::new(amount));
    let (sums, _) = job.saved_window("sums", &items, key, sliding);
    let means = Windowing::new(tens, Mean::new(|item: &Item| item.1 as f64));
    let (means, _) = job.saved_window("means", &items, key, means.with_allowed_lateness(span(25)));
    let (greatest, _) =
        job.saved_window("greatest", &others, |_| (), Windowing::new(Global, Max::new(amount)));
    let (counts, dropped) = job.saved_window("counts", &others, key, Windowing::new(tens, Count));
    let sessions = Windowing::new(Sessions::new(span(9)).unwrap(), Count)
        .with_allowed_lateness(span(40))
        .with_accumulation(Accumulation::Retracting);
    let (sessions, _) = job.saved_window("sessions", &items, key, sessions);
    let length = |pane: &Pane<u32, IntervalWindow, u64>| (pane.accumulator, pane.key);
    let longest = Net::new(TopN::new(2, length), Pane::is_retraction);
    let longest = Windowing::new(Tumbling::new(span(100)).unwrap(), longest);
    let (longest, _) = job.saved_window("longest", &sessions, |_| (), longest);
    let accounts = job.saved_transform("accounts", &items, Accounts);
    let distinct = job.saved_transform("distinct", &items, Distinct);

    let all = [
        lines(&mut job, "sums", &sums),
        lines(&mut job, "dropped", &dropped),
        lines(&mut job, "means", &means),
        lines(&mut job, "greatest", &greatest),
        lines(&mut job, "counts", &counts),
        lines(&mut job, "sessions", &sessions),
        lines(&mut job, "longest", &longest),
        lines(&mut job, "accounts", &accounts),
        lines(&mut job, "distinct", &distinct),
    ];
    let all = all.into_iter().reduce(|a, b| a.union(&b)).unwrap();
    job.file_sink("write", &all, output, |line, out| writeln!(out, "{}", line.value()));
    Started { partitions, clocked, running: start_at(job, 0).0 }
}

impl Started {
    /// Pushes the events from the saved positions up to `end`.
    fn push(&mut self, end: usize) {
        let positions = self.partitions.iter().filter_map(Feed::position);
        for number in positions.map(|offset| offset.next).max().unwrap_or(0)..end {
            let wide = number as i64;
            let item = ((number * 7 % 4) as u32, wide * 5 % 11 - 5);
            let at = if number == 68 { 900_000 } else { 100 + 3 * wide - wide * wide % 47 };
            let offset = Offset { file: "log".into(), next: number + 1 };
            self.partitions[number % 2].push_at(item, ms(at), offset).unwrap();
            self.clocked.push_at(item, ms(100 + 3 * wide - wide % 5 * 4), ()).unwrap();
        }
    }
}

/// The sorted output of all the events.
fn finish(job: Job, output: &Path) -> Vec<String> {
    let mut started = start(job, output);
    started.push(EVENTS);
    started.partitions.into_iter().for_each(Feed::close);
    started.clocked.close();
    started.running.join(Shutdown::Wait).unwrap();
    sorted_lines(output)
}

fn sorted_lines(file: &Path) -> Vec<String> {
    let mut lines: Vec<_> = fs::read_to_string(file).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

/// Leaves a checkpoint, and the output so far.
fn interrupt(directory: &Path) {
    let job = Job::with_checkpoints(Checkpoints::open(directory).unwrap()).threads(2);
    let mut started = start(job, &directory.join("out"));
    started.push(BEFORE_THE_CHECKPOINT);
    started.running.handle().checkpoint().unwrap();
    crash(started.running, (started.partitions, started.clocked));
}

/// What `interrupt` left, and in `whole` what the same code gave with no interruption.
fn unpack(folder: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for name in ["manifest", "checkpoint-1", "out", "whole"] {
        let path = format!("{}/tests/data/jobs/{folder}/{name}.gz", env!("CARGO_MANIFEST_DIR"));
        let mut bytes = Vec::new();
        GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    directory
}

fn assert_goes_on(directory: &Path) {
    assert_goes_on_from(Checkpoints::open(directory).unwrap(), directory);
}

fn assert_goes_on_from(checkpoints: Checkpoints, directory: &Path) {
    assert!(checkpoints.newest().is_some());
    let restored = finish(Job::with_checkpoints(checkpoints).threads(3), &directory.join("out"));
    assert!(restored.iter().any(|line| line.contains("is_retraction: true")));
    assert!(restored.iter().any(|line| line.contains("timing: Late")));
    assert_eq!(restored, sorted_lines(&directory.join("whole")));
}

#[test]
fn every_stored_version_goes_on_exactly() {
    for folder in ["v1-kinds", "v2-kinds"] {
        assert_goes_on(unpack(folder).path());
    }
}

#[test]
fn version_1_goes_on_exactly_after_it_has_been_saved_again() {
    let directory = unpack("v1-kinds");
    interrupt(directory.path());
    assert_goes_on(directory.path());
}

#[test]
fn a_new_checkpoint_goes_on_exactly() {
    let directory = tempfile::tempdir().unwrap();
    finish(Job::new(), &directory.path().join("whole"));
    interrupt(directory.path());
    assert_goes_on(directory.path());
}

#[test]
fn every_stored_version_can_be_upgraded() {
    fn same_windows<K, A>() -> Upgrade
    where
        K: Serialize + serde::de::DeserializeOwned + 'static,
        A: Clone + Serialize + serde::de::DeserializeOwned,
    {
        Upgrade::window(identity::<K>, |_: &IntervalWindow, accumulator: A| accumulator)
    }
    for folder in ["v1-kinds", "v2-kinds"] {
        let directory = unpack(folder);
        let accounts =
            Upgrade::transform(identity::<String>, identity::<Account>, identity::<Item>);
        let checkpoints = Checkpoints::open(directory.path())
            .unwrap()
            .upgrade("partitions", 1, Upgrade::source(identity::<Adaptive>, identity::<Offset>))
            .upgrade("accounts", 1, accounts)
            .upgrade("counts", 1, same_windows::<u32, u64>())
            .upgrade("sessions", 1, same_windows::<u32, u64>())
            .upgrade("longest", 1, same_windows::<(), Top<(u64, u32)>>());
        assert_goes_on_from(checkpoints, directory.path());
    }
}
