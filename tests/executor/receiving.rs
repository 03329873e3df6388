//! Reading and joining a job from async code.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::sync::mpsc;
use tokio::time::timeout;
use waterline::executor::{Job, JobError, Receiver, Running};
use waterline::{Shutdown, Timer};

use crate::support::{
    Ascending, Call, Item, PATIENCE, Rig, Script, ascending, collect, ms, values,
};

/// Polls `future` once, and drops it.
pub fn poll_once<T>(future: impl Future<Output = T> + Send) -> Poll<T> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// The amounts that can be read without waiting. It has come back for more after the last.
pub fn ready(receiver: &mut Receiver<Item>) -> Vec<i64> {
    let mut amounts = Vec::new();
    while let Poll::Ready(Some(event)) = poll_once(receiver.recv()) {
        amounts.push(event.unwrap().into_value().1);
    }
    amounts
}

fn start(mut job: Job) -> (Ascending, Receiver<Item>, Running) {
    let (feed, items) = ascending(&mut job, "source");
    let receiver = job.receiver("output", &items);
    (feed, receiver, job.start().unwrap())
}

fn push(feed: &mut Ascending, amounts: std::ops::Range<i64>) {
    feed.push_all(amounts.map(|amount| ((0, amount), ms(amount)))).unwrap();
}

#[tokio::test(flavor = "current_thread")]
async fn a_million_events_go_through_bounded_channels_on_one_thread() {
    const EVENTS: i64 = 1_000_000;
    let (mut feed, mut receiver, running) = start(Job::new().threads(1));
    let ((to_job, mut input), (from_job, mut output)) = (mpsc::channel(256), mpsc::channel(256));
    let produce = tokio::spawn(async move {
        for amount in 0..EVENTS {
            to_job.send(amount).await.unwrap();
        }
    });
    let push = tokio::spawn(async move {
        while let Some(amount) = input.recv().await {
            feed.push_async((0, amount), ms(amount)).await.unwrap();
        }
        feed.close();
    });
    let forward = tokio::spawn(async move {
        while let Some(event) = receiver.recv().await {
            from_job.send(event.unwrap().into_value().1).await.unwrap();
        }
    });
    let join = tokio::spawn(async move { running.join_async(Shutdown::Wait).await.map(drop) });

    let mut count = 0;
    while let Some(amount) = output.recv().await {
        assert_eq!(amount, count);
        count += 1;
    }
    assert_eq!(count, EVENTS);
    let ((), (), (), joined) = tokio::try_join!(produce, push, forward, join).unwrap();
    joined.unwrap();
}

#[test]
fn a_receiver_that_is_not_read_holds_back_its_feed_and_no_worker() {
    let mut job = Job::new().threads(1).bundle_size(100);
    let ((mut feed, items), (mut other, others)) =
        (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let (mut receiver, others) =
        (job.receiver("output", &items), collect(&mut job, "sink", &others));
    let running = job.start().unwrap();
    let mut pushed = 0;
    for _ in 0..3 {
        loop {
            assert!(pushed < 20_000, "nothing holds the feed back");
            let mut push = pin!(feed.push_async((0, pushed), ms(pushed)));
            pushed += 1;
            if poll_once(&mut push).is_pending() {
                running.handle().settle().unwrap();
                if poll_once(&mut push).is_pending() {
                    break;
                }
            }
        }
        push(&mut other, pushed..pushed + 1);
        running.handle().settle().unwrap();
        assert_eq!(values(&others), [(0, pushed)]);

        let mut last = None;
        while last != Some(pushed - 1) {
            last = ready(&mut receiver).pop();
            assert!(last.is_some(), "reading did not let the job go on");
            running.handle().settle().unwrap();
        }
    }
}

#[test]
fn the_stream_ends_with_its_input_whether_the_job_is_joined_before_or_after() {
    let (mut feed, mut receiver, running) = start(Job::new());
    push(&mut feed, 0..3);
    running.handle().settle().unwrap();
    assert_eq!(ready(&mut receiver), [0, 1, 2]);
    assert!(poll_once(receiver.recv()).is_pending());
    feed.close();
    running.handle().settle().unwrap();
    assert_eq!(poll_once(receiver.recv()), Poll::Ready(None));
    running.join(Shutdown::Wait).unwrap();

    let (mut feed, mut receiver, running) = start(Job::new());
    push(&mut feed, 0..3);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(ready(&mut receiver), [0, 1, 2]);
    assert_eq!(poll_once(receiver.recv()), Poll::Ready(None));
}

#[test]
fn the_stream_of_a_keyed_step_ends_after_its_last_processing_timer() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(Timer::processing(ms(100)).with_output(ms(0))),
            Call::Timer(_) => cx.emit((0, 7), ms(0)),
        }
        Ok(())
    });
    let mut job = Job::new().threads(2);
    let (mut feed, items) = ascending(&mut job, "source");
    let items = job.transform("script", &items, script);
    let mut receiver = job.receiver("output", &items);
    let (running, clock) = crate::support::start_at(job, 0);
    push(&mut feed, 0..1);
    feed.close();
    running.handle().settle().unwrap();
    assert!(poll_once(receiver.recv()).is_pending());
    clock.set(ms(101));
    running.handle().settle().unwrap();
    assert_eq!(ready(&mut receiver), [7]);
    assert_eq!(poll_once(receiver.recv()), Poll::Ready(None));
}

#[tokio::test]
async fn a_job_that_stops_early_ends_the_stream_with_one_error_after_its_events() {
    let (mut feed, mut receiver, running) = start(Job::new());
    push(&mut feed, 0..5000);
    feed.fail("boom");
    assert!(running.join_async(Shutdown::Wait).await.is_err());
    for amount in 0..5000 {
        assert_eq!(receiver.recv().await.unwrap().unwrap().into_value().1, amount);
    }
    assert!(receiver.recv().await.unwrap().is_err());
    assert!(receiver.recv().await.is_none());

    let (_feed, mut receiver, running) = start(Job::new());
    let waiting = tokio::spawn(async move { receiver.recv().await });
    tokio::task::yield_now().await;
    running.handle().abort();
    assert!(timeout(PATIENCE, waiting).await.unwrap().unwrap().unwrap().is_err());
}

#[test]
fn dropping_a_receiver_fails_the_job_only_if_an_event_is_lost() {
    for (read, later, is_lost) in [(2, 0, false), (1, 0, true), (0, 0, true), (2, 1, true)] {
        let (mut feed, mut receiver, running) = start(Job::new());
        push(&mut feed, 0..2);
        running.handle().settle().unwrap();
        for _ in 0..read {
            assert!(poll_once(receiver.recv()).is_ready());
        }
        drop(receiver);
        if later > 0 {
            push(&mut feed, 2..3);
        }
        feed.close();
        let error = running.join(Shutdown::Wait).err().map(|error| error.to_string());
        assert_eq!(error.is_some_and(|it| it.contains("`output` failed: its receiver")), is_lost);
    }
}

#[tokio::test]
async fn a_join_that_was_cancelled_can_be_made_again_and_more_forcefully() {
    let script = Script::<()>::new(|_, _, cx| {
        cx.set_timer(Timer::processing(ms(100)).with_output(ms(0)));
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 0)]);
    rig.feed.close();
    for _ in 0..3 {
        assert!(poll_once(rig.running.join_async(Shutdown::Wait)).is_pending());
        rig.running.handle().settle_async().await.unwrap();
    }
    for how in [Shutdown::Cancel, Shutdown::Wait, Shutdown::Abort] {
        assert_eq!(rig.running.join_async(how).await.unwrap().abandoned().len(), 1);
    }
    // The sink has been dropped, although the job has not.
    assert!(rig.outputs.recv().is_err());
}

#[tokio::test]
async fn only_the_first_join_has_the_error() {
    let (feed, _receiver, running) = start(Job::new());
    feed.fail("boom");
    assert!(matches!(running.join_async(Shutdown::Wait).await, Err(JobError::Failed { .. })));
    assert!(matches!(running.join(Shutdown::Wait), Err(JobError::AlreadyReported)));
}

#[test]
fn a_receiver_is_a_stream() {
    let (mut feed, receiver, running) = start(Job::new());
    push(&mut feed, 4..5);
    running.handle().settle().unwrap();
    let mut context = Context::from_waker(Waker::noop());
    let polled = futures_core::Stream::poll_next(pin!(receiver), &mut context);
    assert_eq!(polled.map(|event| event.unwrap().unwrap().into_value()), Poll::Ready((0, 4)));
}
