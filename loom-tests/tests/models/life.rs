//! A job's phases and mailboxes, compiled on loom's own atomics and locks.

#[path = "../../../src/executor/life/mod.rs"]
mod source;

use std::sync::Arc;

use source::{Change, Life, Mailbox, Phase, Request};

use crate::Shutdown;
use crate::support::{model, spawn};
use crate::sync::AtomicBool;
use crate::sync::Ordering::Relaxed;

fn life_after(changes: impl IntoIterator<Item = Change<&'static str>>) -> Arc<Life<&'static str>> {
    let life = Life::default();
    for change in changes {
        life.change(change).unwrap();
    }
    Arc::new(life)
}

#[test]
fn a_job_that_is_aborted_as_it_finishes_has_one_outcome() {
    model(3, || {
        let life = life_after([Change::Close(Shutdown::Wait), Change::StepsDone]);
        let theirs = life.clone();
        let caller = spawn(move || theirs.change(Change::Fail("aborted")));
        let finished = life.change(Change::Finish);
        let failed = caller.join().unwrap();
        let outcome = (finished, failed, life.phase(), life.take_failure());
        assert!(
            outcome == (Some(Phase::Finished), None, Phase::Finished, None)
                || outcome == (None, Some(Phase::Failed), Phase::Failed, Some("aborted")),
            "the job both finished and failed"
        );
    });
}

#[test]
fn a_source_that_fails_as_the_job_stops_does_not_start_it_again() {
    model(3, || {
        let life = life_after([]);
        let theirs = life.clone();
        let feeder = spawn(move || theirs.change(Change::Drain("source")));
        life.change(Change::Fail("step"));
        assert!(life.is_at_least(Phase::Finished), "a stopped job went on");
        let first = if feeder.join().unwrap().is_some() { "source" } else { "step" };
        assert_eq!(life.phase(), Phase::Failed, "a stopped job went on");
        assert_eq!(life.take_failure(), Some(first), "a later failure replaced the first");
    });
}

#[test]
fn a_job_whose_source_has_failed_never_takes_its_last_checkpoint() {
    model(3, || {
        let life = life_after([Change::Close(Shutdown::Wait)]);
        let theirs = life.clone();
        let supervisor = spawn(move || {
            theirs.change(Change::StepsDone);
            theirs.change(Change::SinksFinished);
        });
        life.change(Change::Drain("source"));
        supervisor.join().unwrap();
        assert_eq!(life.phase(), Phase::Draining, "the failure was forgotten");
    });
}

#[test]
fn whoever_sees_a_phase_sees_the_work_that_led_to_it() {
    model(3, || {
        let life = life_after([Change::Close(Shutdown::Wait)]);
        let is_done = Arc::new(AtomicBool::new(false));
        let theirs = (life.clone(), is_done.clone());
        let sink = spawn(move || {
            if theirs.0.phase() == Phase::Finishing {
                assert!(theirs.1.load(Relaxed), "a sink finished before the steps");
            }
        });
        is_done.store(true, Relaxed);
        life.change(Change::StepsDone);
        sink.join().unwrap();
    });
}

#[test]
fn the_more_forceful_of_two_shutdowns_stands() {
    model(3, || {
        let life = life_after([]);
        let theirs = life.clone();
        let other = spawn(move || theirs.change(Change::Close(Shutdown::Cancel)));
        life.change(Change::Close(Shutdown::Wait));
        other.join().unwrap();
        assert_eq!(life.shutdown(), Some(Shutdown::Cancel), "the shutdown became gentler");
    });
}

/// Its sender waits for as long as it exists.
struct Waiting(Arc<()>);

impl Request for Waiting {
    fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

#[test]
fn a_request_that_comes_as_its_thread_ends_is_not_left_waiting() {
    model(3, || {
        let (mailbox, sender) = (Arc::new(Mailbox::default()), Arc::new(()));
        let theirs = mailbox.clone();
        let thread = spawn(move || {
            drop(theirs.take());
            theirs.close();
        });
        mailbox.post(Waiting(sender.clone()));
        thread.join().unwrap();
        assert_eq!(Arc::strong_count(&sender), 1, "a request outlived its thread");
    });
}
