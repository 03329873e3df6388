//! Real threads on random graphs, with every promise of the engine checked as they run.
//!
//! `cargo bench --bench stress` makes 50 million commits and exits non-zero on any violation.
//! `WATERLINE_COMMITS` sets another number, and the churn cases use a fifth of it. `WATERLINE_SEED`
//! repeats a run's graphs and settings, though not its scheduling. With the `recovery` feature it also
//! kills jobs, as often as `WATERLINE_KILLS` says.

mod churn;
#[cfg(unix)]
mod frozen;
#[path = "../support/heap.rs"]
mod heap;
mod job;
mod job_scaling;
#[cfg(all(unix, feature = "recovery"))]
mod killed;
#[cfg(all(unix, feature = "recovery"))]
mod kills;
#[path = "../support/queries.rs"]
mod queries;
mod reader;
mod scaling;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, panic, process, thread};

use fastrand::Rng;
use waterline::Error;

use crate::job::Job;

const THREADS: [usize; 3] = [2, 8, 64];
const FEWEST_GRAPHS: u64 = 4;
const MOST_COMMITS_PER_GRAPH: u64 = 1_000_000;
const PATIENCE: Duration = Duration::from_secs(30);

fn setting(name: &str, default: u64) -> u64 {
    let Ok(text) = env::var(name) else { return default };
    text.replace('_', "").parse().unwrap_or_else(|_| {
        eprintln!("{name} is {text:?}; give it a whole number");
        process::exit(2)
    })
}

fn main() {
    #[cfg(all(unix, feature = "recovery"))]
    if let Some((job, threads)) = env::var(killed::VARIABLE).unwrap_or_default().split_once(' ') {
        return killed::run(job, threads.parse().unwrap()).unwrap();
    }
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !env::args().any(|arg| arg == "--bench") {
        return;
    }
    let seed = setting("WATERLINE_SEED", fastrand::u64(..));
    let commits = setting("WATERLINE_COMMITS", 50_000_000);
    println!("WATERLINE_SEED={seed}");

    // A failed check on any thread ends the run, rather than leave the others waiting for it.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |violation| {
        report(violation);
        eprintln!("violation with WATERLINE_SEED={seed} WATERLINE_COMMITS={commits}");
        process::exit(1);
    }));

    let (mut rng, started) = (Rng::with_seed(seed), Instant::now());
    let share = commits.div_ceil(THREADS.len() as u64);
    let graphs = share.div_ceil(MOST_COMMITS_PER_GRAPH).max(FEWEST_GRAPHS);
    let columns = ["commits", "timers", "reclaimed", "wakings", "snapshots", "past idle"];
    println!("threads{}", columns.map(|column| format!("{column:>11}")).concat());
    let mut total = 0;
    for threads in THREADS {
        let mut sums = [0; 6];
        for _ in 0..graphs {
            let counts = run(&mut rng, threads, share.div_ceil(graphs));
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        println!("{threads:>7}{}", sums.map(|sum| format!("{sum:>11}")).concat());
        total += sums[0];
    }
    println!("{total} commits on {} graphs in {:.1?}", graphs * 3, started.elapsed());

    churn::keys(commits / 5);
    churn::straggler(commits / 5);
    churn::queries(commits / 30, &mut rng);
    #[cfg(unix)]
    frozen::trials(&mut rng, 3000);
    #[cfg(all(unix, feature = "recovery"))]
    kills::trials(&mut rng, setting("WATERLINE_KILLS", 600) as usize);
    scaling::check();
    println!("no violations");
}

/// Runs one random graph to its end, and returns the table's columns.
fn run(rng: &mut Rng, threads: usize, commits: u64) -> [u64; 6] {
    let job = &Job::random(rng, commits);
    thread::scope(|scope| {
        for mut rng in (0..threads).map(|_| rng.fork()).collect::<Vec<_>>() {
            scope.spawn(move || worker::work(job, &mut rng));
        }
        for mut rng in [rng.fork(), rng.fork()] {
            scope.spawn(move || reader::watch(job, &mut rng));
        }
        let (mut done, mut seen) = (job.engine.when_done(), 0);
        while done.wait_timeout(PATIENCE) == Err(Error::TimedOut) {
            let before = std::mem::replace(&mut seen, job.commits.load(Relaxed));
            assert!(seen > before, "stuck: {}", job.explanations());
        }
    });
    job.check_the_end();
    [&job.commits, &job.timers, &job.reclaimed, &job.wakings, &job.snapshots, &job.passed_idle]
        .map(|count| count.load(Relaxed))
}
