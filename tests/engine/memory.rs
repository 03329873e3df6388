//! Memory follows what is live. An inline engine does all its work on the test's own thread.

use waterline::{Batch, Commit, Timer};

use crate::heap::{thread_allocations, thread_live_bytes};
use crate::support::{Job, Way, ms};

const FORK: &[&str] = &["source", "left: source", "right: source"];

fn job() -> Job<String> {
    Job::with(FORK, Way::Inline, |builder| builder)
}

#[test]
fn no_commit_allocates_in_a_steady_state() {
    let mut job = job();
    let (events, left) = (job.collection("source"), job.id("left"));
    let (mut position, mut batch) = (job.position("source"), Batch::new());
    let (mut consumer, mut allocations) = (job.engine.committer(), Vec::new());
    for now in 1..400 {
        let mut keys = Vec::from_iter((0..20).map(|key| key.to_string()));
        let (due, timer) = (job.engine.take_timers(9).unwrap(), Timer::event(ms(now - 1)));
        let before = thread_allocations();

        let commit = Commit::completing(position).remainder(ms(now)).idle();
        let mut made =
            job.committer.commit(commit.output(events, ms(now)).output(events, ms(now))).unwrap();
        position = made.take_remainder().unwrap();
        for (bundle, key) in made.zip(keys.drain(..4)) {
            drop(consumer.commit(Commit::completing(bundle).key(key).hold(ms(now))).unwrap());
        }
        let set = |key| Commit::on(left).key(key).set_timer(timer).delete_timer(timer.with_id(1));
        batch.commits.extend(keys.drain(..).map(set));
        let finishing = due.len();
        batch.commits.extend(due.into_iter().map(Commit::finishing));
        consumer.commit_batch(&mut batch).unwrap();

        let made = thread_allocations() - before;
        allocations.push((made, finishing));
    }
    assert_eq!(allocations[200..], [(0, 9); 199]);
}

#[test]
fn a_burst_of_batches_leaves_little_behind() {
    let mut job = Job::<u64>::with(FORK, Way::Inline, |builder| builder.queue_capacity(1 << 20));
    let (left, before, mut batch) = (job.id("left"), thread_live_bytes(), Batch::new());
    for round in 0..1000 {
        let hold = if round % 2 == 0 { ms(round) } else { crate::support::MAX };
        batch.commits.extend((0..1000).map(|key| Commit::on(left).key(key).hold(hold)));
        job.committer.try_commit_batch(&mut batch).unwrap();
    }
    assert!(thread_live_bytes() - before > 30 << 20, "the burst was queued");
    job.engine.flush().unwrap();
    let left = thread_live_bytes() - before;
    assert!(left < 6 << 20, "{left} bytes are left");
}

#[test]
fn cancelled_waits_are_freed_with_no_new_wait() {
    let job = job();
    let (left, before) = (job.id("left"), thread_live_bytes());
    let waits = Vec::from_iter((0..100_000).map(|at| job.engine.when_input_passes(left, ms(at))));
    job.engine.flush().unwrap();
    assert!(thread_live_bytes() - before > 8 << 20, "the waits were kept");
    drop(waits);
    job.engine.flush().unwrap();
    let left = thread_live_bytes() - before;
    assert!(left < 64 << 10, "{left} bytes are left");
}

#[test]
fn committers_are_small_and_leave_nothing_behind() {
    let job = job();
    let (source, events) = (job.id("source"), job.collection("source"));
    let commit_once = |_| {
        let mut committer = job.engine.committer();
        let made = committer.commit(Commit::on(source).output(events, ms(1))).unwrap();
        committer.commit_batch(&mut made.map(Commit::completing).collect()).unwrap();
        committer
    };
    let before = thread_live_bytes();
    let idle = Vec::from_iter((0..2000).map(commit_once));
    job.engine.flush().unwrap();
    let each = (thread_live_bytes() - before) / 2000;
    assert!(each < 3000, "{each} bytes for each committer");
    drop(idle);
    let live_after = |count| {
        (0..count).map(commit_once).for_each(drop);
        job.engine.flush().unwrap();
        thread_live_bytes()
    };
    let (warm, later) = (live_after(4000), live_after(20_000));
    assert!(later - warm < 200_000, "{warm} bytes grew to {later}");
}
