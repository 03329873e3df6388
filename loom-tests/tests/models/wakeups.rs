//! No wake-up is lost: the propagator's, a flush's, or that of a committer who waits for room.

use waterline_loom::{Commit, Error};

use crate::support::{Chain, advance, at, complete, finish, model, spawn};

#[test]
fn a_commit_wakes_the_propagator() {
    model(3, || {
        let (_, engine, [position]) = Chain::start();
        // Asked for first, so that the commit is the last to ring.
        let done = engine.when_done();
        complete(&mut engine.committer(), position);
        done.wait().unwrap();
        finish();
    });
}

#[test]
fn flush_returns_with_the_commit_visible() {
    model(3, || {
        let (chain, engine, [position]) = Chain::start();
        let _position = advance(&mut engine.committer(), position, 10);
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(10), "flush returned early");
        finish();
    });
}

#[test]
fn a_committer_that_waits_for_room_gets_it() {
    model(1, || {
        let (_, builder, [first, second]) = Chain::builder::<u8, 2>();
        let engine = builder.queue_capacity(1).start().unwrap();
        let (mut ours, mut theirs) = (engine.committer(), engine.committer());
        let other = spawn(move || complete(&mut theirs, second));
        complete(&mut ours, first);
        other.join().unwrap();
        finish();
        engine.flush().unwrap();
        assert!(engine.is_done(), "a commit is missing");
    });
}

#[test]
fn a_cancelled_wait_for_room_does_not_take_anothers_turn() {
    model(1, || {
        let (_, builder, [first, second]) = Chain::builder::<u8, 2>();
        let engine = builder.queue_capacity(1).start().unwrap();
        let mut committer = engine.committer();
        complete(&mut committer, first);
        if let Err(refused) = committer.try_commit(Commit::completing(second)) {
            assert_eq!(refused.error(), &Error::Full);
            drop(committer.when_room());
            committer.when_room().wait().unwrap();
            committer.try_commit(refused.into_commit()).expect("there was no room after all");
        }
        finish();
    });
}
