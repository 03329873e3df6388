//! The order in which commits, tokens and slots pass between threads.

use waterline_loom::{Commit, Timestamp};

use crate::support::{Chain, advance, at, complete, finish, model, spawn, spawn_with};

#[test]
fn two_committers_and_a_reader() {
    model(1, || {
        let (chain, engine, [left, right]) = Chain::start();
        let committers = [(left, 10), (right, 20)].map(|(position, to)| {
            let mut committer = engine.committer();
            spawn(move || advance(&mut committer, position, to))
        });
        let early = chain.reached(&engine);
        assert!(early == at(0) || early == at(10), "the watermark passed a position");

        let _positions = committers.map(|committer| committer.join().unwrap());
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(10), "a commit is missing");
        finish();
    });
}

#[test]
fn a_bundle_handed_on_is_never_overtaken() {
    model(1, || {
        let (chain, engine, [position]) = Chain::start();
        let (mut first, mut second) = (engine.committer(), engine.committer());
        let commit = Commit::completing(position).output(chain.lines, at(5));
        let bundle = first.commit(commit).unwrap().next().unwrap();

        let theirs = chain.clone();
        let worker = spawn_with(&engine, move |engine| {
            assert!(theirs.reached(engine) <= at(5), "the bundle was overtaken");
            advance(&mut second, bundle, 7)
        });
        let _rest = worker.join().unwrap();
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(7), "the remainder was overtaken");
        finish();
    });
}

#[test]
fn a_slot_freed_by_one_committer_is_reused_by_another() {
    model(3, || {
        let (chain, engine, _propagator, [position]) = Chain::inline();
        let (mut producer, mut consumer) = (engine.committer(), engine.committer());
        let commit = Commit::completing(position).remainder(at(3));
        let commit = commit.output(chain.lines, at(1)).output(chain.lines, at(2));
        let mut bundles = producer.commit(commit).unwrap();
        let position = bundles.take_remainder().unwrap();

        // Freeing two slots at once puts one in the common stock, where the producer looks first.
        let consumer = spawn(move || {
            let mut batch = bundles.map(Commit::completing).collect();
            consumer.commit_batch(&mut batch).unwrap();
        });
        let commit = Commit::completing(position).output(chain.lines, at(5)).remainder(at(9));
        let mut bundles = producer.commit(commit).unwrap();
        let position = bundles.take_remainder();
        consumer.join().unwrap();

        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(5), "two bundles shared a slot");
        bundles.chain(position).for_each(|bundle| complete(&mut producer, bundle));
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), Timestamp::MAX);
    });
}

#[test]
fn a_dropped_token_races_with_a_commit() {
    model(1, || {
        let (chain, engine, [left, right]) = Chain::start();
        let (mut careless, mut careful) = (engine.committer(), engine.committer());
        let other = spawn(move || complete(&mut careful, right));
        let commit = Commit::completing(left).remainder(at(5));
        let lost = careless.commit(commit).unwrap().take_remainder().unwrap().id();

        let found = engine.reclaim().unwrap();
        let found: Vec<_> = found.iter().map(|bundle| (bundle.id(), bundle.earliest())).collect();
        assert_eq!(found, [(lost, at(5))], "the wrong bundle was reclaimed");
        assert!(chain.reached(&engine) <= at(5), "the dropped token let the watermark go");
        other.join().unwrap();
        finish();
    });
}
