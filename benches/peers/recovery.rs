//! What a job's checkpoints cost, in a directory on the disk.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use waterline::executor::recovery::Checkpoints;
use waterline::executor::{Feed, Job, Pane, Running, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Aggregate, Count, Fold, IntervalWindow, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

use crate::jobs::{BOUND, Digest, MINUTE, digested, events, race};
use crate::report::{Report, medians};

const EVENTS: usize = 4_000_000;
/// How often they are repeated, so that a run lasts some seconds.
const LAPS: usize = 40;
const CHUNK: usize = 16_384;

fn directory() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn minutes<G>(aggregate: G, lateness: Duration) -> Windowing<Tumbling, G> {
    let minutes = Tumbling::new(Duration::from_millis(MINUTE as u64)).unwrap();
    Windowing::new(minutes, aggregate).with_allowed_lateness(lateness)
}

fn generator() -> BoundedOutOfOrderness {
    BoundedOutOfOrderness::new(Duration::from_millis(BOUND as u64))
}

/// A state whose fields a checkpoint has to name.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Statistics {
    count: u64,
    total: u64,
    greatest: Option<u64>,
    sum_of_squares: f64,
}

impl Statistics {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total += other.total;
        self.greatest = self.greatest.max(other.greatest);
        self.sum_of_squares += other.sum_of_squares;
    }
}

pub fn against_none(report: &mut Report) {
    compare(report, "checkpointing_vs_none", || Count, |count| *count);
}

pub fn struct_against_none(report: &mut Report) {
    let add = |all: &mut Statistics, &value: &u64| {
        let sum_of_squares = (value * value) as f64;
        all.merge(&Statistics { count: 1, total: value, greatest: Some(value), sum_of_squares });
    };
    let aggregate = || Fold::new(Statistics::default(), add, Statistics::merge);
    compare(report, "checkpointing_struct_vs_none", aggregate, |all| all.count + all.total);
}

fn compare<G>(
    report: &mut Report,
    name: &'static str,
    aggregate: impl Fn() -> G,
    result: impl Fn(&G::Accumulator) -> u64 + Copy + Send + 'static,
) where
    G: Aggregate<u64> + Send + Sync + 'static,
    G::Accumulator: Serialize + DeserializeOwned + Send + Sync,
{
    let events = events(EVENTS, 100_000);
    let chunks = || {
        (0..LAPS as i64).flat_map(|lap| {
            let event =
                move |&(key, at)| (key, Timestamp::from_millis(at + lap * EVENTS as i64 / 10));
            events.chunks(CHUNK).map(move |chunk| chunk.iter().map(event))
        })
    };
    let row = move |pane: &Pane<u64, IntervalWindow, G::Accumulator>| {
        Some([pane.key, pane.window.end().as_millis() as u64, result(&pane.accumulator)])
    };
    let saved = |job: Job| -> Digest {
        let mut job = job.threads(2);
        let (mut feed, keys) = job.saved_source("read", generator(), SourceOptions::new());
        let (panes, _) =
            job.saved_window("count", &keys, |key| *key, minutes(aggregate(), Duration::ZERO));
        let digest = digested(&mut job, &panes, row);
        let running = job.start().unwrap();
        chunks().zip(0_u32..).for_each(|(chunk, place)| feed.push_all_at(chunk, place).unwrap());
        feed.close();
        running.join(Shutdown::Wait).unwrap();
        digest.recv().unwrap()
    };
    let with = || {
        let (directory, began) = (directory(), Instant::now());
        let open = || Checkpoints::open(directory.path()).unwrap();
        let digest = saved(Job::with_checkpoints(open().every(Duration::from_secs(1))));
        let taken = open().newest().unwrap().number();
        assert!(taken as f64 > 0.8 * began.elapsed().as_secs_f64(), "only {taken} checkpoints");
        digest
    };
    let plain = || {
        let mut job = Job::new().threads(2);
        let (mut feed, keys) = job.source("read", generator(), SourceOptions::new());
        let (panes, _) =
            job.window("count", &keys, |key| *key, minutes(aggregate(), Duration::ZERO));
        let digest = digested(&mut job, &panes, row);
        let running = job.start().unwrap();
        chunks().for_each(|chunk| feed.push_all(chunk).unwrap());
        feed.close();
        running.join(Shutdown::Wait).unwrap();
        digest.recv().unwrap()
    };
    // The rival is the faster of the plain steps, and the same steps with no checkpoints.
    let [with, plain, same] = race(LAPS * EVENTS, [&with, &plain, &|| saved(Job::new())]);
    report.rates(name, [with, plain.max(same)], "events", 0.8);
}

/// A job that counts, and hands back each event that is too late.
struct Probed {
    running: Running,
    feed: Feed<u64, BoundedOutOfOrderness, ()>,
    dropped: Receiver<()>,
}

impl Probed {
    fn start(directory: &Path, lateness: Duration) -> Self {
        let mut job =
            Job::with_checkpoints(Checkpoints::open(directory).unwrap().only_on_request())
                .threads(2);
        let (feed, keys) = job.saved_source("read", generator(), SourceOptions::new());
        let (_, late) = job.saved_window("count", &keys, |key| *key, minutes(Count, lateness));
        let (sender, dropped) = channel();
        job.for_each("dropped", &late, move |_| Ok(sender.send(())?));
        Self { running: job.start().unwrap(), feed, dropped }
    }

    /// How long it takes for events to get through both shards, in ms.
    fn probe(feed: &mut Feed<u64, BoundedOutOfOrderness, ()>, dropped: &Receiver<()>) -> f64 {
        let began = Instant::now();
        feed.push_all_at((0..32).map(|key| (key, Timestamp::from_millis(0))), ()).unwrap();
        dropped.iter().take(32).for_each(drop);
        1e3 * began.elapsed().as_secs_f64()
    }
}

/// The longest pause and the time to restore in ms, and the checkpoint's size in MB.
fn costs(keys: u64, lateness: Duration) -> [f64; 3] {
    let directory = directory();
    let Probed { running, mut feed, dropped } = Probed::start(directory.path(), lateness);
    let at = Timestamp::from_millis(1_800_000_000_000);
    for from in (0..keys).step_by(CHUNK) {
        feed.push_all_at((from..keys).take(CHUNK).map(|key| (key, at)), ()).unwrap();
    }
    Probed::probe(&mut feed, &dropped);
    let pause = std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| running.handle().checkpoint().unwrap());
        let probe = || (!checkpoint.is_finished()).then(|| Probed::probe(&mut feed, &dropped));
        std::iter::from_fn(probe).fold(0.0, f64::max)
    });
    drop(running);

    let began = Instant::now();
    let Probed { running, mut feed, dropped } = Probed::start(directory.path(), lateness);
    Probed::probe(&mut feed, &dropped);
    let restore = 1e3 * began.elapsed().as_secs_f64();
    let (handle, count) = (running.handle(), running.handle().graph().transform("count").unwrap());
    handle.flush().unwrap();
    assert_eq!(handle.transform_stats(count).unwrap().timers, keys);
    let size = std::fs::metadata(directory.path().join("checkpoint-1")).unwrap().len();
    [pause, restore, size as f64 / 1e6]
}

pub fn pauses() {
    for (kind, lateness) in [("plain windows", 0), ("windows with lateness", 1)] {
        for keys in [250_000, 1_000_000, 4_000_000] {
            let [pause, restore, size] = medians(|| costs(keys, Duration::from_secs(lateness)));
            println!(
                "checkpoint_pause: {keys} keys of {kind}: {size:.0} MB, a pause of {pause:.0} ms, \
                 restored in {restore:.0} ms"
            );
        }
    }
}
