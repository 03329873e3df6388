//! The slowest calls, with more threads than cores: 8 commit singly while 2 poll a watermark.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::contenders::{Locked, locked_tracker, race};
use crate::flow::{Load, Setup, Shape, Step, Worker};
use crate::report::{Report, medians};

/// Counts of durations, in buckets that each span a factor of 2^(1/8).
struct Histogram([u64; 320]);

impl Histogram {
    fn new() -> Self {
        Self([0; 320])
    }

    fn time(&mut self, call: impl FnOnce()) {
        let began = Instant::now();
        call();
        self.0[((began.elapsed().as_nanos() as f32).log2() * 8.0) as usize] += 1;
    }

    /// The p99.99 of them all, in µs.
    fn tail(all: &[Self]) -> f64 {
        let counts: Vec<u64> = (0..320).map(|i| all.iter().map(|one| one.0[i]).sum()).collect();
        let mut above = counts.iter().sum::<u64>() / 10_000;
        let is_tail = |&count: &u64| above.checked_sub(count).map(|left| above = left).is_none();
        2f64.powf((counts.iter().rposition(is_tail).unwrap() + 1) as f64 / 8.0) / 1e3
    }
}

/// What the eight committers offer together, in commits a second, where both sides are given the same.
const OFFERED: u32 = 2_000_000;

struct Timed<W> {
    worker: W,
    times: Histogram,
    /// The time between its commits, and when the next is due.
    pace: Option<(Duration, Instant)>,
}

impl<W: Worker> Worker for Timed<W> {
    type Token = W::Token;

    fn place(token: &W::Token) -> (usize, i64) {
        W::place(token)
    }

    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<W::Token>>,
        outputs: &mut Vec<W::Token>,
        remainders: &mut Vec<W::Token>,
    ) {
        if let Some((gap, due)) = &mut self.pace {
            *due += *gap;
            // Sleeps are too coarse for each commit to have one.
            let early = due.saturating_duration_since(Instant::now());
            if early > Duration::from_micros(200) {
                thread::sleep(early);
            }
        }
        self.times.time(|| self.worker.commit(batch, outputs, remainders));
    }
}

/// The tails of a commit and of a read.
fn measure<W: Worker<Token: Send> + Send>(
    load: Load<'_>,
    gap: Option<Duration>,
    workers: Vec<(W, Vec<W::Token>)>,
    read: impl FnMut() + Clone + Send,
) -> [f64; 2] {
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        let readers = [read.clone(), read].map(|mut read| {
            scope.spawn(move || {
                let mut reads = Histogram::new();
                while !stop.load(Ordering::Relaxed) {
                    reads.time(&mut read);
                }
                reads
            })
        });
        let work = |(worker, start)| {
            let mut timed = Timed {
                worker,
                times: Histogram::new(),
                pace: gap.map(|gap| (gap, Instant::now())),
            };
            let in_flight = load.drive(&mut timed, start);
            (timed.times, in_flight)
        };
        let (_, done) = race(workers, work, || stop.store(true, Ordering::Relaxed));
        let commits = Vec::from_iter(done.into_iter().map(|(commits, _)| commits));
        [Histogram::tail(&commits), Histogram::tail(&readers.map(|it| it.join().unwrap()))]
    })
}

/// The tails of our commit and read, and then of the mutex's.
fn contest(load: Load<'_>, gap: Option<Duration>) -> [f64; 4] {
    medians(|| {
        let mut setup = Setup::start(load);
        let (starts, sink) = (std::mem::take(&mut setup.positions), setup.transforms[9]);
        let mut reader = setup.engine.reader(sink).unwrap();
        let workers = starts.into_iter().map(|start| (setup.singly(), start)).collect();
        let [commit, read] = measure(load, gap, workers, move || _ = black_box(reader.get()));

        let every = load.total() / setup.engine.stats().publications as usize;
        let (shared, starts) = locked_tracker(load, every);
        let workers = starts.into_iter().map(|(start, free)| (Locked::new(&shared, free), start));
        let locked = measure(load, gap, workers.collect(), || {
            let tracker = &shared.lock().unwrap().tracker;
            black_box(tracker.progress(9).at(tracker.now()));
        });
        [commit, read, locked[0], locked[1]]
    })
}

pub fn against_mutex(report: &mut Report) {
    let shape = Shape::chain(10);
    let load = Load::new(&shape, 8, 1, 2_000_000);
    let [commit, read, locked_commit, locked_read] = contest(load, None);
    report.ratio(
        "commit_tail_vs_mutex",
        [commit, locked_commit],
        "µs",
        locked_commit / commit,
        1.0,
    );
    report.times("read_tail_vs_mutex", [read, locked_read]);
    let gap = Duration::from_secs(load.threads as u64) / OFFERED;
    let [commit, _, locked_commit, _] = contest(load, Some(gap));
    report.times("paced_tail_vs_mutex", [commit, locked_commit]);
}
