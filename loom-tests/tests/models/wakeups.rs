//! No wake-up is lost: the propagator's, a flush's, or that of a committer who waits for room.

use waterline_loom::{Commit, Error};

use crate::support::{Chain, advance, at, complete, finish, model};

#[test]
fn a_commit_wakes_the_propagator() {
    model(2, || {
        let (_, engine, [position]) = Chain::start();
        // Asked for first, so that the commit is the last to wake it.
        let done = engine.when_done();
        complete(&mut engine.committer(), position);
        done.wait().unwrap();
        finish();
    });
}

/// The lane is active for the first commit, and may or may not be for the second.
#[test]
fn a_commit_races_with_its_lane_going_inactive() {
    model(2, || {
        let (_, engine, [first, second]) = Chain::start();
        let (done, mut committer) = (engine.when_done(), engine.committer());
        complete(&mut committer, first);
        complete(&mut committer, second);
        done.wait().unwrap();
        finish();
    });
}

#[test]
fn flush_returns_with_the_commit_visible() {
    model(2, || {
        let (chain, engine, [position]) = Chain::start();
        let _position = advance(&mut engine.committer(), position, 10);
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(10), "flush returned early");
        finish();
    });
}

#[test]
fn a_committer_that_waits_for_room_gets_it() {
    model(2, || {
        let (_, builder, [first, second]) = Chain::builder::<u8, 2>();
        let engine = builder.queue_capacity(1).start().unwrap();
        let mut committer = engine.committer();
        complete(&mut committer, first);
        if let Err(refused) = committer.try_commit(Commit::completing(second)) {
            assert_eq!(refused.error(), &Error::Full);
            committer.when_room().wait().unwrap();
            _ = committer.try_commit(refused.into_commit()).expect("there was no room after all");
        }
        finish();
    });
}
