//! Commits applied and published per second.

use crate::contenders::{Outcome, engine, timely, tracker};
use crate::flow::{Load, Shape};
use crate::report::{Report, medians};

const BATCH: usize = 64;

/// About as seldom as a rival can propagate and still do so a few thousand times a second.
const RARELY: usize = 16_384;

/// How many commits a rival takes between propagations.
fn promptly(load: Load<'_>) -> usize {
    if load.batch == 1 { 1 } else { 256 }
}

fn mutex(load: Load<'_>) -> Outcome {
    tracker(load, promptly(load), false)
}

fn two_threads(shape: &Shape, batch: usize, commits: usize) -> Load<'_> {
    Load { shape, threads: 2, batch, commits }
}

/// The median rates of the engine and a rival, and how often the engine published.
fn contest(load: Load<'_>, rival: impl Fn(Load<'_>) -> Outcome) -> ([f64; 2], f64) {
    let [ours, theirs, publications] = medians(|| {
        let (ours, theirs) = (engine(load), rival(load));
        assert_eq!(ours.watermarks, theirs.watermarks, "the contenders disagree");
        assert!(ours.watermarks.iter().all(|&time| time > 0), "a watermark never moved");
        [ours.rate, theirs.rate, ours.publications.unwrap_or_default()]
    });
    ([ours, theirs], publications)
}

pub fn against_rivals(report: &mut Report) {
    let (chain10, chain100, dag1000) = (Shape::chain(10), Shape::chain(100), Shape::layers(20, 50));
    let sparse = Shape::chain(10).among_quiet(100_000);
    let timely = |load: Load<'_>| timely(load, promptly(load));
    let ceiling = |load: Load<'_>| tracker(load, RARELY, true);
    let chain_alone = |load: Load<'_>| engine(Load { shape: &chain10, ..load });

    type Rival<'a> = &'a dyn Fn(Load<'_>) -> Outcome;
    let cases: [(&str, Load<'_>, Rival<'_>, f64); 8] = [
        ("batched_chain10_vs_timely", two_threads(&chain10, BATCH, 8_000_000), &timely, 6.0),
        ("batched_chain100_vs_timely", two_threads(&chain100, BATCH, 6_000_000), &timely, 6.0),
        ("batched_dag1000_vs_timely", two_threads(&dag1000, BATCH, 4_000_000), &timely, 12.0),
        ("batched_chain10_vs_mutex", two_threads(&chain10, BATCH, 20_000_000), &mutex, 1.5),
        ("batched_chain10_vs_ceiling", two_threads(&chain10, BATCH, 20_000_000), &ceiling, 0.7),
        ("single_chain10_vs_timely", two_threads(&chain10, 1, 2_000_000), &timely, 6.0),
        ("single_chain10_vs_mutex", two_threads(&chain10, 1, 4_000_000), &mutex, 2.0),
        ("sparse_100k_vs_chain10", two_threads(&sparse, BATCH, 20_000_000), &chain_alone, 0.5),
    ];
    let mut least = f64::INFINITY;
    for (name, load, rival, bar) in cases {
        if report.wants(name) {
            let (rates, publications) = contest(load, rival);
            report.rates(name, rates, "commits", bar);
            least = least.min(publications);
        }
    }
    if least.is_finite() {
        let verdict = if least < 1000.0 { "  MISSED" } else { "" };
        println!("  (fewest publications a second in any of these: {least:.0}, >= 1000{verdict})");
    }
}

/// The case that suits a mutex best: its readers put up with watermarks that move only now and then.
pub fn lazy_mutex() {
    let shape = Shape::chain(10);
    let load = two_threads(&shape, BATCH, 20_000_000);
    let [ours, rival] = contest(load, |load| tracker(load, RARELY, false)).0.map(|rate| rate / 1e6);
    println!(
        "  (a mutex that walks every {RARELY}: {ours:.2} against {rival:.2}, {:.2})",
        ours / rival
    );
}

pub fn by_threads() {
    println!("\nchain of 10, M commits/s    batched  with a mutex      single  with a mutex");
    let shape = Shape::chain(10);
    for threads in [1, 2, 8, 64] {
        print!("{threads:>2} committers         ");
        for (batch, commits) in [(BATCH, 16_000_000), (1, 2_000_000)] {
            let load = Load { shape: &shape, threads, batch, commits };
            let ([ours, mutex], _) = contest(load, mutex);
            print!("{:>12.1}{:>14.1}", ours / 1e6, mutex / 1e6);
        }
        println!();
    }
}
