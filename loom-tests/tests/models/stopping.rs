//! However the engine stops, everyone hears why and nobody hangs.

use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use waterline_loom::{Commit, Engine, Error, Shutdown, Stopped, Timestamp, Wait};

use crate::support::{Chain, Hook, Task, at, complete, finish, model, spawn, spawn_with};

#[test]
fn a_shutdown_waits_for_a_racing_commit() {
    model(2, || {
        let (_, engine, [position]) = Chain::start();
        let mut committer = engine.committer();
        let source = spawn(move || committer.commit(Commit::completing(position)).is_ok());
        let abandoned = engine.shutdown(Shutdown::Wait).wait().unwrap();
        assert!(abandoned.is_empty() && engine.is_done(), "the shutdown did not wait");
        assert!(source.join().unwrap());
        finish();
    });
}

#[test]
fn an_abort_races_with_a_commit_and_a_flush() {
    model(2, || {
        let (chain, engine, [position]) = Chain::start();
        let source = spawn_with(&engine, move |engine| {
            let sent = engine.committer().commit(Commit::completing(position));
            (sent.is_ok(), engine.flush())
        });
        let abandoned = engine.shutdown(Shutdown::Abort).wait().unwrap();
        let (accepted, flushed) = source.join().unwrap();

        let applied = chain.reached(&engine) == Timestamp::MAX;
        assert_eq!(accepted, applied, "a commit was neither applied nor refused");
        assert_eq!(abandoned.len(), usize::from(!applied), "the report and the watermark disagree");
        assert!(matches!(flushed, Ok(()) | Err(Error::Stopped(Stopped::ShutDown))));
        finish();
    });
}

#[test]
fn dropping_the_engine_publishes_what_was_committed() {
    model(3, || {
        let (chain, engine, [position]) = Chain::start();
        let mut reader = engine.reader(chain.sink).unwrap();
        complete(&mut engine.committer(), position);
        drop(engine);
        assert!(reader.get().is_done(), "a commit was lost");
    });
}

#[test]
fn a_commit_that_races_with_the_drop_is_applied_or_refused() {
    model(2, || {
        let (chain, engine, [position]) = Chain::start();
        let (mut committer, mut reader) = (engine.committer(), engine.reader(chain.sink).unwrap());
        let source = spawn(move || committer.commit(Commit::completing(position)).is_ok());
        drop(engine);
        let applied = reader.get().is_done();
        assert_eq!(source.join().unwrap(), applied, "a commit was neither applied nor refused");
    });
}

/// The checkpoint is asked for during the last round, so it replaces the gate after the stop.
#[test]
fn a_commit_finds_no_open_gate_after_the_last_checkpoint() {
    model(2, || {
        let (chain, builder, [position]) = Chain::builder::<Hook, 1>();
        let (engine, propagator) = builder.inline().unwrap();
        let (mut committer, mut reader) = (engine.committer(), engine.reader(chain.sink).unwrap());
        engine.checkpoint().wait().unwrap();
        let mut hooked = engine.committer();
        drop(hooked.commit(Hook::commit(chain.sink, move || drop(engine.checkpoint()))).unwrap());
        let source = spawn(move || committer.commit(Commit::completing(position)).is_ok());
        assert_eq!(propagator.step(), Err(Error::Stopped(Stopped::Dropped)));
        let accepted = source.join().unwrap();
        assert_eq!(accepted, reader.get().is_done(), "a commit was neither applied nor refused");
    });
}

/// The key is in the channel before the committer learns that its gate has closed.
#[test]
fn a_commit_that_is_refused_at_the_last_moment_comes_back_with_its_key() {
    model(3, || {
        let (chain, engine, _propagator, [_position]) = Chain::inline();
        let mut committer = engine.committer();
        let source = spawn(move || {
            if let Err(refused) = committer.commit(Commit::on(chain.sink).key(7).hold(at(1))) {
                let commit = format!("{:?}", refused.into_commit());
                assert!(commit.contains("key: Some(7)"), "the key was lost");
            }
        });
        drop(engine);
        source.join().unwrap();
    });
}

/// Three threads sleep and wake here, and a bound of 2 takes minutes.
#[test]
fn dropping_the_engine_frees_a_committer_that_waits_for_room() {
    model(1, || {
        let (_, builder, [first, second]) = Chain::builder::<u8, 2>();
        let engine = builder.queue_capacity(1).start().unwrap();
        let mut committer = engine.committer();
        complete(&mut committer, first);
        let source = spawn(move || {
            if let Err(refused) = committer.commit(Commit::completing(second)) {
                assert_eq!(refused.error(), &Error::Stopped(Stopped::Dropped));
            }
        });
        drop(engine);
        source.join().unwrap();
    });
}

#[test]
fn dropping_the_engine_ends_blocked_and_polled_waits() {
    model(2, || {
        let (chain, engine, [_position]) = Chain::start();
        let (blocked, polled) = (engine.when_done(), engine.when_input_passes(chain.sink, at(5)));
        let waiter = spawn(move || [blocked.wait(), Task::new().block_on(polled)]);
        drop(engine);
        for result in waiter.join().unwrap() {
            assert_eq!(result, Err(Error::Stopped(Stopped::Dropped)));
        }
    });
}

/// A task whose runtime has gone, so that waking it only drops it, and the engine with it.
struct Orphan {
    _engine: Arc<Engine<u8>>,
}

impl Wake for Orphan {
    fn wake(self: Arc<Self>) {}
}

/// Returns a wait for the end, whose waker is all that keeps the engine.
fn orphan(engine: Arc<Engine<u8>>) -> Wait {
    let mut done = engine.when_done();
    let waker = Waker::from(Arc::new(Orphan { _engine: engine }));
    assert!(Pin::new(&mut done).poll(&mut Context::from_waker(&waker)).is_pending());
    done
}

#[test]
fn a_waker_may_drop_the_engine_on_its_own_thread() {
    model(2, || {
        let (_, engine, [position]) = Chain::start();
        let mut committer = engine.committer();
        let finished = engine.when_output_passes(position.transform(), Timestamp::MAX);
        let _done = orphan(engine);
        complete(&mut committer, position);
        finished.wait().unwrap();
    });
}

#[test]
fn a_waker_may_drop_the_engine_during_a_step() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut committer, mut reader) = (engine.committer(), engine.reader(chain.sink).unwrap());
        let _done = orphan(engine);
        let source = spawn(move || complete(&mut committer, position));
        _ = propagator.step();
        source.join().unwrap();
        assert_eq!(propagator.step(), Err(Error::Stopped(Stopped::Dropped)));
        assert!(reader.get().is_done());
    });
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct BadKey;

impl Hash for BadKey {
    fn hash<H: Hasher>(&self, _: &mut H) {
        // Unlike `panic!`, this does not call the hook that fails the model.
        std::panic::resume_unwind(Box::new("bad hash"));
    }
}

#[test]
fn a_panic_in_the_propagator_reaches_everyone() {
    model(2, || {
        let (chain, builder, [position]) = Chain::builder::<BadKey, 1>();
        let engine = Arc::new(builder.start().unwrap());
        let panicked = Error::Stopped(Stopped::Panicked("bad hash".into()));

        let theirs = engine.clone();
        let waiter = spawn(move || theirs.when_done().wait());
        let mut committer = engine.committer();
        _ = committer.commit(Commit::on(chain.sink).key(BadKey).hold(at(5))).unwrap();
        assert_eq!(engine.flush(), Err(panicked.clone()), "the reason was lost");
        assert_eq!(waiter.join().unwrap(), Err(panicked.clone()), "the reason was lost");
        let refused = committer.commit(Commit::completing(position)).unwrap_err();
        assert_eq!(refused.error(), &panicked);
        finish();
    });
}
