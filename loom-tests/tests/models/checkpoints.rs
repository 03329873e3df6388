//! Taking a checkpoint while another thread commits.

use waterline_loom::Commit;

use crate::support::{Chain, at, finish, model, spawn};

#[test]
fn a_checkpoint_has_exactly_the_commits_that_it_says_it_includes() {
    model(2, || {
        let (_, engine, _propagator, [mut position]) = Chain::inline();
        let (mut committer, first) = (engine.committer(), position.id());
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
