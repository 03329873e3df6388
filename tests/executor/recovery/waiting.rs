//! Who may wait for a checkpoint, what it waits for, and what settling does.

use std::pin::pin;
use std::sync::mpsc::channel;

use waterline::Shutdown;
use waterline::executor::recovery::{CheckpointError, Checkpoints};
use waterline::executor::{Job, Receiver, Running};

use super::support::{Counted, Memory, Published, crash, push, source};
use crate::receiving::{poll_once, ready};
use crate::support::{Item, ascending, ms, next, span, start_at};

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

const LOG: [(u32, i64, i64); 3] = [(0, 1, 1), (0, 2, 2), (0, 3, 3)];

fn received(storage: &Memory) -> (Counted, Receiver<Item>, Running) {
    let mut job = Job::with_checkpoints(storage.open().only_on_request()).threads(1);
    let (feed, items) = source(&mut job, "read");
    let receiver = job.receiver("output", &items);
    (feed, receiver, job.start().unwrap())
}

#[tokio::test]
async fn a_checkpoint_waits_until_the_reader_has_come_back_for_more() {
    let storage = Memory::default();
    let (mut feed, mut receiver, running) = received(&storage);
    let handle = running.handle().clone();
    push(&mut feed, &LOG[..1]).unwrap();
    let mut checkpoint = pin!(handle.checkpoint_async());
    assert!(poll_once(&mut checkpoint).is_pending());
    receiver.recv().await.unwrap().unwrap();
    handle.settle_async().await.unwrap();
    assert!(poll_once(&mut checkpoint).is_pending());
    assert_eq!(ready(&mut receiver), [0; 0]);
    assert_eq!(checkpoint.await.unwrap(), 1);

    // The reader crashes with the second event in its hands.
    push(&mut feed, &LOG[..2]).unwrap();
    receiver.recv().await.unwrap().unwrap();
    handle.request_checkpoint();
    handle.settle_async().await.unwrap();
    crash(running, feed);

    let (mut feed, mut receiver, running) = received(&storage);
    push(&mut feed, &LOG).unwrap();
    running.handle().settle_async().await.unwrap();
    assert_eq!(ready(&mut receiver), [2, 3]);
}

#[tokio::test]
async fn the_last_checkpoint_waits_for_the_reader_too() {
    let storage = Memory::default();
    let (mut feed, mut receiver, running) = received(&storage);
    push(&mut feed, &LOG).unwrap();
    feed.close();
    assert!(poll_once(running.join_async(Shutdown::Wait)).is_pending());
    running.handle().settle_async().await.unwrap();
    assert!(storage.open().newest().is_none());
    assert_eq!(ready(&mut receiver), [1, 2, 3]);
    running.join_async(Shutdown::Wait).await.unwrap();
    assert!(storage.open().newest().unwrap().is_finished());
}

#[tokio::test]
async fn a_reader_that_is_dropped_with_an_event_in_its_hands_fails_the_checkpoint() {
    let storage = Memory::default();
    let (mut feed, mut receiver, running) = received(&storage);
    push(&mut feed, &LOG[..1]).unwrap();
    receiver.recv().await.unwrap().unwrap();
    drop(receiver);
    assert!(matches!(running.handle().checkpoint_async().await, Err(CheckpointError::Stopped)));
    assert!(running.join_async(Shutdown::Wait).await.is_err());
    assert!(storage.open().newest().is_none());
}

#[tokio::test]
async fn the_directory_is_free_once_the_job_has_been_joined() {
    let directory = tempfile::tempdir().unwrap();
    let mut joined = Vec::new();
    for _ in 0..10 {
        let running =
            Job::with_checkpoints(Checkpoints::open(&directory).unwrap()).start().unwrap();
        drop(poll_once(running.handle().checkpoint_async()));
        running.join_async(Shutdown::Wait).await.unwrap();
        joined.push(running);
    }
}
