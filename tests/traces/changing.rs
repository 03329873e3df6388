//! Recording and replaying an engine whose graph changes.

use std::sync::{Arc, Mutex};

use waterline::trace::Replay;
use waterline::{Bundle, Commit, Committer, Engine, Graph, ManualClock, Timer};

use crate::job::ms;
use crate::recorded::Tape;
use crate::{data, queries};

#[test]
fn queries_that_come_and_go_under_load_replay() {
    for seed in 0..4 {
        let ((mut builder, positions), tape) = (queries::builder(), Tape::default());
        let recording = builder.record(tape.clone()).unwrap();
        queries::run(&builder.start().unwrap(), positions, 60, &mut fastrand::Rng::with_seed(seed));
        recording.result().unwrap();
        let replay = tape.replay();
        assert!(replay.snapshot().is_done() && replay.compared() > 500);
        assert_eq!(replay.graph().transforms().len(), 1);
    }
}

/// `old` is retired and `new` added, as a commit races with that. Then a take is cancelled.
fn race() -> Tape {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let (read, old) =
        (graph.transform("read", &[], &[events]), graph.transform("old", &[events], &[]));
    let builder = Engine::builder(graph.build().unwrap()).clock(ManualClock::new(ms(0)));
    // Routing runs after the propagator has scanned for commits, and before it makes the change.
    let racer = Arc::new(Mutex::new((None::<Committer<u8>>, Vec::<Bundle>::new())));
    let theirs = racer.clone();
    let route = move |_, _: Option<&u8>| {
        let (committer, bundles) = &mut *theirs.lock().unwrap();
        if let Some(mut committer) = committer.take() {
            let commit = Commit::completing(bundles.remove(0)).output(events, ms(20));
            let mut made = committer.try_commit(commit.remainder(ms(30))).unwrap();
            bundles.extend(made.take_remainder().into_iter().chain(made));
        }
        1
    };
    let (mut builder, tape) = (builder.shard_timers(2, route), Tape::default());
    let (position, _recording) =
        (builder.initial_bundle(read, ms(0)).unwrap(), builder.record(tape.clone()));
    let (engine, propagator) = builder.inline().unwrap();
    let mut committer = engine.committer();

    *racer.lock().unwrap() = (Some(committer.clone()), vec![position]);
    drop(committer.commit(Commit::on(read).set_timer(Timer::processing(ms(1000)))).unwrap());
    let mut change = engine.change_graph();
    change.retire(old);
    change.transform("new", &[events], &[]);
    change.apply().wait().unwrap();

    let [_position, raced] = std::mem::take(&mut racer.lock().unwrap().1).try_into().unwrap();
    engine.flush().unwrap();
    assert_eq!((raced.transform(), engine.watermarks(old).unwrap().input()), (old, ms(20)));
    drop(
        committer.commit(Commit::completing(raced).key(1).set_timer(Timer::event(ms(99)))).unwrap(),
    );
    let cancelled = engine.next_timers(1, 1);
    propagator.step().unwrap();
    drop(cancelled);
    let delivery = engine.next_timers(1, 1).wait().unwrap().remove(0);
    drop(committer.commit(Commit::finishing(delivery)).unwrap());
    drop(engine);
    tape
}

#[test]
fn a_commit_that_raced_with_a_change_replays_and_stays_readable() {
    let (fresh, stored) =
        (race().0.lock().unwrap().clone(), data::read("recordings/v1-changes.jsonl.gz"));
    for trace in [fresh, stored].map(|bytes| String::from_utf8(bytes).unwrap()) {
        for part in
            [r#""behind":1"#, r#""op":"settle""#, r#""op":"unclaimed""#, r#""sharded":true"#]
        {
            assert!(trace.contains(part), "{part} is not in {trace}");
        }
        let replay = Replay::run(trace.as_bytes()).unwrap();
        let names = replay
            .snapshot()
            .iter()
            .map(|(id, marks)| (replay.graph().transform_name(id), marks.input()))
            .collect::<Vec<_>>();
        assert_eq!(names, [(Some("read"), ms(30)), (Some("new"), ms(30))]);
    }
}

/// One of a source's two positions goes idle, and a query is cancelled with a token still out.
fn idle_and_cancelled() -> Tape {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let read = graph.transform("read", &[], &[events]);
    let query = graph.transform("query", &[events], &[]);
    let mut builder = Engine::<u8>::builder(graph.build().unwrap()).clock(ManualClock::new(ms(0)));
    let [quiet, _busy] = [10, 9000].map(|at| builder.initial_bundle(read, ms(at)).unwrap());
    let tape = Tape::default();
    let _recording = builder.record(tape.clone()).unwrap();
    let (engine, _) = builder.inline().unwrap();
    let mut committer = engine.committer();

    let commit = Commit::completing(quiet).output(events, ms(10)).remainder(ms(10)).idle();
    let mut made = committer.commit(commit).unwrap();
    _ = committer.commit(Commit::on(query).key(1).set_timer(Timer::event(ms(99)))).unwrap();
    assert_eq!(engine.cancel([query]).wait().unwrap().len(), 2);
    drop(made.next());
    engine.flush().unwrap();
    drop(engine);
    tape
}

#[test]
fn idle_positions_and_a_cancellation_replay_and_stay_readable() {
    let fresh = idle_and_cancelled().0.lock().unwrap().clone();
    for trace in [fresh, data::read("recordings/v2.jsonl.gz")] {
        let replay = Replay::run(&trace[..]).unwrap();
        assert!(replay.snapshot().iter().map(|(_, marks)| marks.output()).eq([ms(9000)]));
    }
}

#[test]
fn in_a_recording_of_version_1_an_idle_position_still_holds_its_source() {
    let trace = r#"{"op":"graph","version":1,"transforms":[{"name":"read"}],"clock":0}
{"op":"initialize","bundles":[{"id":1,"transform":"read","min":10,"sync":"max"},{"id":2,"transform":"read","min":9000,"sync":"max"}]}
{"op":"commit","transform":"read","completed":1,"unprocessed":{"id":3,"min":20,"idle":true}}
"#;
    let replay = Replay::run(trace.as_bytes()).unwrap();
    assert!(replay.snapshot().iter().map(|(_, marks)| marks.output()).eq([ms(20)]));
}
