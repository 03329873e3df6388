//! An engine whose waiters step the propagator.

use waterline_loom::{Error, Stopped};

use crate::support::{Chain, Task, complete, finish, model, spawn};

#[test]
fn a_commit_wakes_a_waiter_to_step_the_propagator() {
    model(3, || {
        let (_, engine, _propagator, [first, second]) = Chain::inline();
        let mut committer = engine.committer();
        let source = spawn(move || {
            complete(&mut committer, first);
            complete(&mut committer, second);
        });
        engine.when_done().wait().unwrap();
        assert!(engine.is_done());
        source.join().unwrap();
        finish();
    });
}

#[test]
fn a_commit_wakes_a_task_to_step_the_propagator() {
    model(3, || {
        let (_, engine, _propagator, [position]) = Chain::inline();
        let mut committer = engine.committer();
        let source = spawn(move || complete(&mut committer, position));
        Task::new().block_on(engine.when_done()).unwrap();
        assert!(engine.is_done());
        source.join().unwrap();
        finish();
    });
}

#[test]
fn a_dropped_token_wakes_a_waiter_to_step_the_propagator() {
    model(3, || {
        let (_, engine, propagator, [position]) = Chain::inline();
        let reclaimed = engine.next_reclaimed();
        propagator.step().unwrap();
        let source = spawn(move || drop(position));
        let _position = reclaimed.wait().unwrap();
        source.join().unwrap();
        finish();
    });
}

#[test]
fn a_thread_takes_the_propagator_over_from_a_waiter() {
    model(2, || {
        let (_, engine, propagator, [position]) = Chain::inline();
        complete(&mut engine.committer(), position);
        let runner = spawn(move || propagator.run());
        assert_eq!(engine.when_done().wait(), Ok(()), "the waiter was turned away");
        finish();
        drop(engine);
        runner.join().unwrap().unwrap();
    });
}

#[test]
fn dropping_an_inline_engine_ends_a_wait() {
    model(3, || {
        let (_, engine, _propagator, [_position]) = Chain::inline();
        let done = engine.when_done();
        let waiter = spawn(move || done.wait());
        drop(engine);
        assert_eq!(waiter.join().unwrap(), Err(Error::Stopped(Stopped::Dropped)));
    });
}
