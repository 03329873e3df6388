//! What readers see of a publication that is under way. One thread steps an inline propagator, so
//! that the search is spent on publication.

use waterline_loom::{Commit, Engine, Graph, ManualClock, Timer};

use crate::support::{Chain, advance, at, finish, model, spawn, spawn_with};

#[test]
fn a_commit_is_seen_whole_or_not_at_all() {
    model(3, || {
        let mut graph = Graph::builder();
        let sources = ["left", "right"].map(|name| graph.transform(name, &[], &[]));
        let builder = Engine::<u8>::builder(graph.build().unwrap());
        let mut builder = builder.clock(ManualClock::new(at(0)));
        let positions = sources.map(|source| builder.initial_bundle(source, at(0)).unwrap());
        let (engine, propagator) = builder.queue_capacity(8).inline().unwrap();

        let stepper = spawn(move || propagator.step().unwrap());
        let mut readers = sources.map(|source| engine.reader(source).unwrap());
        let reader = spawn(move || {
            let seen = [0, 1, 0].map(|side| readers[side].get().output());
            assert!(seen.is_sorted(), "half a batch was seen: {seen:?}");
        });
        let commits = positions.map(|bundle| Commit::completing(bundle).remainder(at(10)));
        let mut batch = commits.into_iter().collect();
        engine.committer().commit_batch(&mut batch).unwrap();
        stepper.join().unwrap();
        reader.join().unwrap();
        finish();
    });
}

#[test]
fn a_snapshot_is_one_cut() {
    model(4, || {
        let (chain, engine, propagator, [mut position]) = Chain::inline();
        let (source, sink) = (chain.source, chain.sink);
        let reader = spawn_with(&engine, move |engine| {
            let cut = engine.snapshot();
            let [source, sink] = [source, sink].map(|id| cut.watermarks(id).unwrap());
            let seen = [source.output(), sink.input(), cut.processing_time()];
            assert_eq!(seen, [seen[0]; 3], "the snapshot mixes two walks");
        });
        let mut committer = engine.committer();
        for time in [10, 20] {
            position = advance(&mut committer, position, time);
            chain.clock.set(at(time));
            propagator.step().unwrap();
        }
        reader.join().unwrap();
        finish();
    });
}

#[test]
fn the_two_views_never_go_back() {
    model(2, || {
        let (chain, engine, propagator, [mut position]) = Chain::inline();
        let mut cached = engine.reader(chain.sink).unwrap();
        let reader = spawn_with(&engine, move |engine| {
            let cut = || engine.snapshot().watermarks(chain.sink).unwrap().input();
            let seen = [cached.get().input(), cut(), cached.get().input(), chain.reached(engine)];
            assert!(seen.is_sorted(), "time went back: {seen:?}");
        });
        let mut committer = engine.committer();
        for time in [10, 20] {
            position = advance(&mut committer, position, time);
            propagator.step().unwrap();
        }
        reader.join().unwrap();
        finish();
    });
}

#[test]
fn a_reader_that_is_made_during_a_publication_does_not_miss_it() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let _position = advance(&mut engine.committer(), position, 10);
        let maker = spawn_with(&engine, move |engine| engine.reader(chain.sink).unwrap());
        propagator.step().unwrap();
        assert_eq!(maker.join().unwrap().get().input(), at(10), "the reader missed a walk");
        finish();
    });
}

/// One walk moves the clock from 10 to 30, and lowers the limit to 15. The next lowers it to 5.
#[test]
fn synchronized_time_neither_overshoots_nor_goes_back() {
    model(2, || {
        let (chain, engine, propagator, [_position]) = Chain::inline();
        chain.clock.set(at(10));
        propagator.step().unwrap();

        let sink = chain.sink;
        let mut cached = engine.reader(sink).unwrap();
        let reader = spawn_with(&engine, move |engine| {
            let seen = [cached.get(), engine.watermarks(sink).unwrap(), cached.get()];
            let seen = seen.map(|marks| marks.synchronized_output().as_millis());
            assert!(seen.iter().all(|&time| time <= 15), "it overshot: {seen:?}");
            assert!(seen[0] >= 10 && seen.is_sorted(), "it went back: {seen:?}");
        });
        let mut committer = engine.committer();
        chain.clock.set(at(30));
        for limit in [15, 5] {
            _ = committer.commit(Commit::on(sink).set_timer(Timer::processing(at(limit)))).unwrap();
            propagator.step().unwrap();
        }
        reader.join().unwrap();
        assert_eq!(engine.watermarks(sink).unwrap().synchronized_output(), at(15), "it went back");
        finish();
    });
}

#[test]
fn processing_time_does_not_go_back_with_the_clock() {
    model(2, || {
        let (chain, engine, propagator, [_position]) = Chain::inline();
        let stepper = spawn(move || propagator.step().unwrap());
        let seen = [100, 50].map(|time| {
            chain.clock.set(at(time));
            engine.processing_time()
        });
        assert_eq!(seen, [at(100); 2], "time went back");
        stepper.join().unwrap();
        finish();
    });
}
