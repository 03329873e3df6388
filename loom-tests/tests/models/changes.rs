//! Changing the graph while another thread commits or reads.

use waterline_loom::Commit;

use crate::support::{Chain, advance, at, complete, finish, model, spawn, spawn_with};

#[test]
fn a_commit_that_races_with_a_retirement_strands_nothing() {
    model(2, || {
        let (chain, engine, _propagator, [position]) = Chain::inline();
        let (mut committer, lines) = (engine.committer(), chain.lines);
        let mut reader = engine.reader(chain.sink).unwrap();
        let source = spawn(move || {
            committer
                .commit(Commit::completing(position).output(lines, at(5)).remainder(at(9)))
                .unwrap()
        });
        let mut change = engine.change_graph();
        change.drain(chain.sink);
        change.apply().wait().unwrap();
        let seen = reader.get().input();
        let mut made = source.join().unwrap();

        finish();
        if let Some(bundle) = made.next() {
            assert!(seen <= at(5), "a bundle went to a transform that had ended");
            complete(&mut engine.committer(), bundle);
        }
        engine.flush().unwrap();
        assert!(reader.get().is_done() && engine.watermarks(chain.sink).is_err(), "it never left");
    });
}

#[test]
fn a_new_consumer_is_seen_whole_and_gets_later_commits() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut committer, lines) = (engine.committer(), chain.lines);
        let position = advance(&mut committer, position, 3);
        let mut change = engine.change_graph();
        let new = change.transform("new", &[lines], &[]);
        let applied = change.apply();
        let reader = spawn_with(&engine, move |engine| {
            let seen = engine.snapshot().watermarks(new).map(|marks| marks.input());
            assert!(seen.is_err() || seen == Ok(at(3)), "it was seen before its first walk");
        });
        propagator.step().unwrap();
        applied.wait().unwrap();
        let made = committer.commit(Commit::completing(position).output(lines, at(5))).unwrap();
        assert_eq!(made.len(), 2, "a later commit missed it");
        reader.join().unwrap();
        finish();
    });
}

#[test]
fn an_older_committer_knows_a_transform_that_a_snapshot_has_shown() {
    model(2, || {
        let (chain, engine, propagator, [_position]) = Chain::inline();
        let (mut committer, mut change) = (engine.committer(), engine.change_graph());
        let new = change.transform("new", &[chain.lines], &[]);
        let _applied = change.apply();
        let worker = spawn_with(&engine, move |engine| {
            if engine.snapshot().watermarks(new).is_ok() {
                assert!(committer.commit(Commit::on(new)).is_ok(), "a valid commit was refused");
            }
        });
        propagator.step().unwrap();
        worker.join().unwrap();
        finish();
    });
}

#[test]
fn an_older_committer_checks_a_new_transforms_bundle_by_the_new_graph() {
    model(2, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut older, mut change) = (engine.committer(), engine.change_graph());
        change.transform("new", &[chain.lines], &[]);
        let _applied = change.apply();
        let worker = spawn_with(&engine, move |engine| {
            let commit = Commit::completing(position).output(chain.lines, at(5));
            let mut made = Vec::from_iter(engine.committer().commit(commit).unwrap());
            let idle = Commit::completing(made.pop().unwrap()).remainder(at(5)).idle();
            (older.commit(idle).expect_err("only a source can be idle"), made)
        });
        propagator.step().unwrap();
        let _tokens = worker.join().unwrap();
        finish();
    });
}
