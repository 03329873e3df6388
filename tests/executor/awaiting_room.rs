//! Feeding a source from async code.

use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use waterline::Shutdown;
use waterline::executor::{FeedError, Job, Running, SourceOptions};
use waterline::source::BoundedOutOfOrderness;

use crate::support::{
    Ascending, Gate, Item, ascending, collect, marks, ms, next, span, start_at, until,
};

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Polls `future` once, and returns what hears of its wake.
fn poll<F: Future + Send>(future: Pin<&mut F>) -> (Poll<F::Output>, mpsc::Receiver<()>) {
    let (bell, rung) = mpsc::channel();
    (future.poll(&mut Context::from_waker(&Waker::from(Arc::new(Bell(bell))))), rung)
}

/// Does `cause` once `future` is pending, and then polls it only when it is woken.
fn finish_after<F: Future + Send>(future: F, cause: impl FnOnce()) -> F::Output {
    let mut future = pin!(future);
    let (mut polled, mut rung) = poll(future.as_mut());
    assert!(polled.is_pending());
    cause();
    loop {
        next(&rung);
        (polled, rung) = poll(future.as_mut());
        if let Poll::Ready(output) = polled {
            return output;
        }
    }
}

/// A job whose sink is inside its call for the first event, with room for one more bundle of one.
fn stalled(job: Job, gate: &Gate) -> (Job, Ascending, mpsc::Receiver<Item>) {
    let mut job = job.bundle_size(1).queue_capacity(1);
    let options = SourceOptions::new().idle_timeout(span(1000));
    let (feed, items) = job.source("source", BoundedOutOfOrderness::ascending(), options);
    let (gate, (sender, seen)) = (gate.clone(), mpsc::channel());
    job.for_each("sink", &items, move |event| {
        if *event.value() == (0, 0) {
            gate.pass();
        }
        Ok(sender.send(*event.value())?)
    });
    (job, feed, seen)
}

fn end(feed: Ascending, running: Running) {
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_push_waits_for_room_without_blocking_and_is_not_timed_meanwhile() {
    let gate = Gate::new();
    let (job, mut feed, seen) = stalled(Job::new(), &gate);
    let (running, clock) = start_at(job, 0);
    feed.push((0, 0), ms(10)).unwrap();
    gate.step();
    let arrival = finish_after(feed.push_async((0, 1), ms(5)), || {
        clock.set(ms(5000));
        gate.step();
    });
    assert!(arrival.unwrap().is_late());
    feed.advance(ms(20)).unwrap();
    until(|| marks(&running, "source").output() == ms(20));
    assert!(!marks(&running, "source").is_idle());
    end(feed, running);
    assert_eq!(seen.iter().collect::<Vec<_>>(), [(0, 0), (0, 1)]);
}

#[test]
fn a_cancelled_push_loses_nothing_and_leaves_no_pause() {
    let gate = Gate::new();
    let (job, mut feed, seen) = stalled(Job::new(), &gate);
    let running = job.start().unwrap();
    feed.push((0, 0), ms(0)).unwrap();
    gate.step();
    let (polled, rung) = poll(pin!(feed.push_async((0, 1), ms(1))));
    drop(feed.push_async((0, 2), ms(2)));
    let is_paused = feed.is_paused();
    // The job has let go of the waker.
    let is_forgotten = rung.iter().count() <= 1;
    gate.step();
    assert!(polled.is_pending() && !is_paused && is_forgotten);
    end(feed, running);
    assert_eq!(seen.iter().collect::<Vec<_>>(), [(0, 0), (0, 1), (0, 2)]);
}

#[test]
fn a_job_that_stops_ends_the_wait() {
    let gate = Gate::new();
    let (job, mut feed, _seen) = stalled(Job::new(), &gate);
    assert_eq!(
        poll(pin!(feed.push_async((0, 0), ms(0)))).0,
        Poll::Ready(Err(FeedError::NotStarted))
    );
    let running = job.start().unwrap();
    feed.push((0, 0), ms(0)).unwrap();
    gate.step();
    let pushed = finish_after(feed.push_async((0, 1), ms(1)), || running.handle().abort());
    gate.step();
    assert_eq!(pushed, Err(FeedError::Stopped));
}

#[test]
fn a_paused_feed_is_woken_when_the_slowest_catches_up() {
    let mut job = Job::new().max_drift(span(100));
    let [(mut fast, items), (mut slow, _)] = ["fast", "slow"].map(|name| ascending(&mut job, name));
    let _seen = collect(&mut job, "sink", &items);
    let running = job.start().unwrap();
    fast.push((0, 0), ms(1000)).unwrap();
    finish_after(fast.until_resumed(), || slow.advance(ms(950)).unwrap()).unwrap();
    slow.close();
    end(fast, running);
}

#[cfg(feature = "recovery")]
#[test]
fn a_cancelled_push_has_moved_the_position() {
    let mut job = Job::new();
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, items) = job.saved_source("source", generator, SourceOptions::new());
    let seen = collect(&mut job, "sink", &items);
    let running = job.start().unwrap();
    drop(feed.push_at_async(7, ms(0), 1_u64));
    assert_eq!((feed.position(), next(&seen).into_value()), (Some(1), 7));
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}
