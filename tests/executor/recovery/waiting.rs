//! Who may wait for a checkpoint, and what settling waits for.

use std::sync::mpsc::channel;

use waterline::executor::Job;

use super::support::{Memory, Published, push, source};
use crate::support::{ascending, ms, next, span, start_at};

#[test]
fn a_sink_may_checkpoint_another_job() {
    let other = Memory::default().job(1).start().unwrap();
    let mut job = Job::new();
    let ((mut feed, items), (sender, results)) = (ascending(&mut job, "read"), channel());
    let handle = other.handle().clone();
    job.for_each("sink", &items, move |_| Ok(sender.send(handle.checkpoint())?));
    let _running = job.start().unwrap();
    feed.push((1, 1), ms(0)).unwrap();
    assert_eq!(next(&results).unwrap(), 1);
}

#[test]
fn settling_publishes_the_checkpoints_that_are_due_and_no_others() {
    for _ in 0..30 {
        let mut job = Job::with_checkpoints(Memory::default().open().every(span(1000))).threads(2);
        let ((mut feed, items), published) = (source(&mut job, "read"), Published::new());
        published.attach(&mut job, "sink", &items);
        let (running, clock) = start_at(job, 0);
        let count = || {
            running.handle().settle().unwrap();
            published.values().len()
        };
        let log = [(1, 1, 1), (1, 1, 2), (1, 1, 3)];

        push(&mut feed, &log[..1]).unwrap();
        clock.advance(span(1000));
        assert_eq!(count(), 1);
        push(&mut feed, &log[..2]).unwrap();
        clock.advance(span(999));
        assert_eq!(count(), 1);
        clock.advance(span(1));
        assert_eq!(count(), 2);
        push(&mut feed, &log).unwrap();
        running.handle().request_checkpoint();
        assert_eq!(count(), 3);
    }
}

#[test]
fn a_job_that_is_always_taking_a_checkpoint_settles() {
    let mut job = Job::with_checkpoints(Memory::default().open().every(span(0))).threads(2);
    let ((mut feed, items), published) = (source(&mut job, "read"), Published::new());
    published.attach(&mut job, "sink", &items);
    let running = job.start().unwrap();
    push(&mut feed, &[(1, 1, 1)]).unwrap();
    running.handle().settle().unwrap();
    assert_eq!(published.values(), [(1, 1)]);
}
