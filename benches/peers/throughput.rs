//! Commits applied and published per second.

use waterline::Commit;

use crate::contenders::{Outcome, engine, engine_after, timely, tracker};
use crate::flow::{Load, Setup, Shape};
use crate::handoff;
use crate::report::{Report, medians};

pub const BATCH: usize = 64;

type Ours<'a> = &'a dyn Fn(Load<'_>) -> Outcome;

/// Runs a load, and propagates after every so many commits.
type Rival<'a> = &'a dyn Fn(Load<'_>, usize) -> Outcome;

fn mutex(load: Load<'_>, every: usize) -> Outcome {
    tracker(load, every, false)
}

/// The median rates of the engine and a rival, and of the commits between publications. The rival
/// propagates as often as the engine has just published.
fn contest(load: Load<'_>, ours: Ours<'_>, rival: Rival<'_>) -> [f64; 3] {
    medians(|| {
        let ours = ours(load);
        let theirs = rival(load, ours.every);
        assert!(load.keys > 0 || ours.watermarks == theirs.watermarks, "the contenders disagree");
        assert!(ours.watermarks.iter().all(|&time| time > 0), "a watermark never moved");
        [ours.rate, theirs.rate, ours.every as f64]
    })
}

/// With 10,000 more committers, which have each committed once.
fn among_idle(load: Load<'_>) -> Outcome {
    engine_after(load, |setup: &Setup| {
        let mut idle = Vec::from_iter((0..10_000).map(|_| setup.engine.committer()));
        for committer in &mut idle {
            drop(committer.commit(Commit::on(setup.transforms[0])).unwrap());
        }
        idle
    })
}

/// With a `Reader` for every transform.
fn with_readers(load: Load<'_>) -> Outcome {
    engine_after(load, |setup: &Setup| {
        Vec::from_iter(setup.transforms.iter().map(|&id| setup.engine.reader(id).unwrap()))
    })
}

/// After a change to the graph, which leaves a transform that is still being drained.
fn after_change(load: Load<'_>) -> Outcome {
    engine_after(load, |setup: &Setup| {
        let mut change = setup.engine.change_graph();
        let source = change.transform("drained", &[], &[]);
        change.initial_bundle(source, waterline::Timestamp::MIN);
        let position = change.apply().wait().unwrap();
        let mut change = setup.engine.change_graph();
        change.drain(source);
        change.apply().wait().unwrap();
        position
    })
}

pub fn against_rivals(report: &mut Report) {
    let (chain10, chain100, dag1000) = (Shape::chain(10), Shape::chain(100), Shape::layers(20, 50));
    let sparse = Shape::chain(10).among_quiet(100_000);
    let batched = |shape, millions: usize| Load::new(shape, 2, BATCH, millions * 1_000_000);
    let single = |shape, millions: usize| Load::new(shape, 2, 1, millions * 1_000_000);
    let ceiling = |load: Load<'_>, every| tracker(load, every, true);
    let plain = |load: Load<'_>, _| engine(Load { keys: 0, ..load });
    let alone = |load: Load<'_>, _| engine(Load { shape: &chain10, ..load });
    let many = Load { threads: 64, ..single(&chain10, 8) };

    let cases: [(&str, Load<'_>, Ours<'_>, Rival<'_>, f64); _] = [
        ("single_chain10_vs_mutex", single(&chain10, 8), &engine, &mutex, 2.0),
        ("single_chain10_vs_timely", single(&chain10, 4), &engine, &timely, 6.0),
        ("single_64_vs_mutex", many, &engine, &mutex, 2.0),
        ("handoff_vs_mutex", single(&chain10, 4), &handoff::engine, &handoff::mutex, 1.5),
        ("single_keyed_vs_mutex", Load { keys: 997, ..single(&chain10, 4) }, &engine, &mutex, 1.2),
        ("batched_chain10_vs_mutex", batched(&chain10, 20), &engine, &mutex, 1.2),
        ("batched_chain10_vs_ceiling", batched(&chain10, 20), &engine, &ceiling, 0.7),
        ("batched_chain10_vs_timely", batched(&chain10, 8), &engine, &timely, 12.0),
        ("batched_chain100_vs_timely", batched(&chain100, 6), &engine, &timely, 6.0),
        ("batched_dag1000_vs_timely", batched(&dag1000, 4), &engine, &timely, 20.0),
        ("sparse_100k_vs_chain10", batched(&sparse, 20), &engine, &alone, 0.5),
        ("keyed_vs_plain", Load { keys: 1000, ..batched(&chain10, 20) }, &engine, &plain, 0.4),
        ("idle_committers_vs_none", batched(&chain10, 20), &among_idle, &plain, 0.8),
        ("readers_vs_none", single(&dag1000, 8), &with_readers, &plain, 0.8),
        ("changed_graph_vs_first", single(&chain10, 8), &after_change, &plain, 0.8),
    ];
    for (name, load, ours, rival, bar) in cases {
        if report.wants(name) {
            let [ours, theirs, every] = contest(load, ours, rival);
            report.rates(name, [ours, theirs], "commits", bar);
            println!("  (published every {every} commits, or {:.0} µs)", every / ours * 1e6);
        }
    }
}

pub fn by_threads() {
    println!("\nchain of 10, M commits/s    batched  with a mutex      single  with a mutex");
    let shape = Shape::chain(10);
    for threads in [1, 2, 8, 64] {
        print!("{threads:>2} committers         ");
        for (batch, commits) in [(BATCH, 16_000_000), (1, 2_000_000)] {
            let [ours, mutex, _] =
                contest(Load::new(&shape, threads, batch, commits), &engine, &mutex);
            print!("{:>12.1}{:>14.1}", ours / 1e6, mutex / 1e6);
        }
        println!();
    }
}
