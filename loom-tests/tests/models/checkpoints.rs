//! Taking a checkpoint while another thread commits.

use waterline_loom::Commit;

use crate::support::{Chain, at, finish, model, spawn};

#[test]
fn a_checkpoint_has_exactly_the_commits_that_it_says_it_includes() {
    model(2, || {
        let (_, engine, _propagator, [mut position]) = Chain::inline();
        let (mut committer, first) = (engine.committer(), position.id());
        drop(committer.commit(Commit::on(position.transform())).unwrap());
        let source = spawn(move || {
            let mut made = Vec::new();
            for time in [1, 2] {
                let commit = Commit::completing(position).remainder(at(time));
                position = committer.commit(commit).unwrap().take_remainder().unwrap();
                made.push((committer.last_commit(), position.id()));
            }
            (made, position)
        });
        let checkpoint = engine.checkpoint().wait().unwrap();
        let (made, _position) = source.join().unwrap();
        finish();

        let included = made.iter().take_while(|(commit, _)| checkpoint.includes(*commit));
        let expected = included.last().map_or(first, |(_, bundle)| *bundle);
        assert!(checkpoint.bundles().eq([expected]), "it has other commits than it says");
    });
}

/// The later commit goes through a lane that was active before the earlier one was made.
#[test]
fn a_checkpoint_that_includes_a_commit_includes_those_before_it() {
    model(2, || {
        let (_, engine, _propagator, [position]) = Chain::inline();
        let (mut first, mut second) = (engine.committer(), engine.committer());
        drop(second.commit(Commit::on(position.transform())).unwrap());
        let source = spawn(move || {
            drop(first.commit(Commit::on(position.transform())).unwrap());
            drop(second.commit(Commit::on(position.transform())).unwrap());
            (first.last_commit(), second.last_commit(), position)
        });
        let checkpoint = engine.checkpoint().wait().unwrap();
        let (earlier, later, _position) = source.join().unwrap();
        finish();
        let has_gap = checkpoint.includes(later) && !checkpoint.includes(earlier);
        assert!(!has_gap, "it has only the later commit");
    });
}

#[test]
fn a_commit_that_is_taken_back_goes_through_the_next_gate_whole() {
    model(2, || {
        let (chain, engine, _propagator, [position]) = Chain::inline();
        let (mut committer, lines) = (engine.committer(), chain.lines);
        let source = spawn(move || {
            let commit = Commit::completing(position).output(lines, at(5)).output(lines, at(6));
            Vec::from_iter(committer.commit(commit.key(7).hold(at(2))).unwrap())
        });
        engine.checkpoint().wait().unwrap();
        let made = source.join().unwrap();
        finish();

        let mut pending = Vec::from_iter(engine.checkpoint().wait().unwrap().bundles());
        pending.sort();
        assert!(pending.into_iter().eq(made.iter().map(|it| it.id())), "the bundles differ");
        let why = engine.explain(chain.source).wait().unwrap().unwrap();
        assert_eq!(why.cause().key(), Some(&7), "the key was lost");
    });
}
