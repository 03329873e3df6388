//! What each item costs must not grow with how many there are.

use std::time::{Duration, Instant};

use waterline::{Bundle, Commit, Engine, EngineBuilder, Graph, ManualClock, Timestamp};

use crate::job_scaling;

/// At ten times the size: 1 is linear and 10 is quadratic.
const MOST_GROWTH: f64 = 3.0;

/// Does its work at a size, and returns how long the part to be measured took.
type Case = fn(i64) -> Duration;

pub fn check() {
    let cases: &[(&str, Case, i64)] = &[
        ("sources that feed one transform", fan_in, 20_000),
        ("stall reports", stall_reports, 20_000),
        ("changes to a graph of that size", changes, 20_000),
        #[cfg(feature = "serde")]
        ("restored timers of one delivery", restore_fired_timers, 50_000),
        ("keys that each defer an event", job_scaling::deferring_keys, 5000),
        ("timers of one key, with retries", job_scaling::timers_of_one_key, 8000),
        ("events that a join keeps for one key, with retries", job_scaling::join_buffer, 8000),
        ("keyed steps that are cancelled", job_scaling::cancelled_steps, 500),
    ];
    for (name, case, size) in cases {
        let best = |size| (0..5).map(|_| case(size)).min().unwrap().as_secs_f64() / size as f64;
        let growth = best(*size) / best(size / 10);
        println!("{size} {name}: each costs {growth:.2} times as much as among a tenth");
        assert!(growth <= MOST_GROWTH, "the cost of {name} grows with their number");
    }
}

fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// Sources at 0, which one transform may read.
fn sources(count: i64, joined: bool) -> (EngineBuilder<()>, Vec<Bundle>) {
    let mut graph = Graph::builder();
    let outputs = Vec::from_iter((0..count).map(|index| graph.collection(index.to_string())));
    let source = |index: usize| graph.transform(index.to_string(), &[], &outputs[index..=index]);
    let ids = Vec::from_iter((0..outputs.len()).map(source));
    graph.transform("join", if joined { &outputs } else { &[] }, &[]);
    let mut builder = Engine::builder(graph.build().unwrap());
    let positions = ids.iter().map(|&id| builder.initial_bundle(id, ms(0)).unwrap()).collect();
    (builder, positions)
}

fn fan_in(count: i64) -> Duration {
    let (builder, positions) = sources(count, true);
    let (engine, propagator) = builder.inline().unwrap();
    let (mut committer, began) = (engine.committer(), Instant::now());
    let _positions = Vec::from_iter(positions.into_iter().map(|position| {
        let made = committer.commit(Commit::completing(position).remainder(ms(1))).unwrap();
        propagator.step().unwrap();
        made
    }));
    let join = engine.graph().transform("join").unwrap();
    assert_eq!(engine.watermarks(join).unwrap().input(), ms(1));
    began.elapsed()
}

/// Each adds a query to one of the sources, and keeps it.
fn changes(count: i64) -> Duration {
    let (builder, _positions) = sources(count, false);
    let ((engine, _), began) = (builder.inline().unwrap(), Instant::now());
    for index in 0..count {
        let mut change = engine.change_graph();
        change.transform(
            format!("query {index}"),
            &[engine.graph().collection(&index.to_string()).unwrap()],
            &[],
        );
        change.apply().wait().unwrap();
    }
    began.elapsed()
}

fn stall_reports(count: i64) -> Duration {
    let ((builder, positions), clock) = (sources(count, false), ManualClock::new(ms(0)));
    let patience = Duration::from_millis(count as u64 + 1);
    let (engine, propagator) =
        builder.clock(clock.clone()).report_stalls(patience).inline().unwrap();
    let tick = || {
        clock.advance(Duration::from_millis(1));
        propagator.step().unwrap();
    };
    let mut committer = engine.committer();
    let _positions = Vec::from_iter(positions.into_iter().map(|position| {
        let made = committer.commit(Commit::completing(position).remainder(ms(1))).unwrap();
        tick();
        made
    }));
    let began = Instant::now();
    (0..=count).for_each(|_| tick());
    began.elapsed()
}

#[cfg(feature = "serde")]
fn restore_fired_timers(count: i64) -> Duration {
    let engine = sources(0, false).0.start().unwrap();
    let timers = (0..count).map(|at| waterline::Timer::event(ms(at)).with_namespace(at));
    let commit = timers.fold(Commit::on(engine.graph().transforms()[0]), Commit::set_timer);
    drop(engine.committer().commit(commit).unwrap());
    let _taken = engine.take_timers(1).unwrap();
    let (checkpoint, began) = (engine.checkpoint().wait().unwrap(), Instant::now());
    let (restored, _) = Engine::<()>::restore(engine.graph(), checkpoint).unwrap();
    let again = restored.inline().unwrap().0.take_timers(1).unwrap();
    assert_eq!(again[0].timers().len(), count as usize);
    began.elapsed()
}
