//! The bridges from library code, with timely's workers as threads.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Filter;
use timely::worker::Worker;
use waterline::executor::{BoxError, Event, Feed, Job, JobError, Sink, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::timely::{Inbound, Outbound};
use waterline::{Shutdown, Timestamp};

use crate::PATIENCE;

type Numbers = Feed<u64, BoundedOutOfOrderness>;

/// Several times a sender's credits.
const MANY: u64 = 150_000;

fn sender(job: &mut Job, bound: Duration) -> (Numbers, Outbound<u64>) {
    let (feed, numbers): (_, Stream<u64>) =
        job.source("read", BoundedOutOfOrderness::new(bound), SourceOptions::new());
    (feed, Outbound::new(job, "send", &numbers))
}

/// Each number is its own timestamp.
fn push(feed: &mut Numbers, count: u64) -> bool {
    feed.push_all((0..count).map(|n| (n, Timestamp::from_millis(n as i64)))).is_ok()
}

fn push_and_close(mut feed: Numbers, count: u64) {
    if push(&mut feed, count) {
        feed.close();
    }
}

fn step_to_the_end(worker: &mut Worker) {
    let began = Instant::now();
    while worker.step_or_park(Some(Duration::from_millis(100))) {
        assert!(began.elapsed() < PATIENCE, "the dataflow does not end");
    }
}

struct Ending {
    result: Result<(), JobError>,
    events: u64,
    watermark: Timestamp,
}

/// Checks that no event comes after a watermark that passes it.
struct Check {
    events: u64,
    watermark: Timestamp,
    broken: bool,
    report: mpsc::Sender<(u64, Timestamp)>,
}

impl Sink<u64> for Check {
    fn write(&mut self, events: &[Event<u64>]) -> Result<(), BoxError> {
        if self.broken {
            return Err("the disk is full".into());
        }
        assert!(events.iter().all(|event| event.watermark() >= self.watermark));
        self.events += events.len() as u64;
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        self.watermark = watermark;
        Ok(())
    }
}

impl Drop for Check {
    fn drop(&mut self) {
        let _ = self.report.send((self.events, self.watermark));
    }
}

/// Three workers, each with a job on one thread, exchange the multiples of `every`.
fn exchange(
    (bound, every): (Duration, u64),
    broken_sink: Option<usize>,
    read: fn(usize, Numbers),
) -> Vec<Ending> {
    let workers = timely::execute(timely::Config::process(3), move |worker| {
        let (own, mut job) = (worker.index(), Job::new().threads(1));
        let (feed, outbound) = sender(&mut job, bound);
        let (inbound, numbers) = Inbound::new(&mut job, "receive");
        let ((report, reports), broken) = (mpsc::channel(), broken_sink == Some(own));
        job.sink("check", &numbers, Check { events: 0, watermark: Timestamp::MIN, broken, report });
        let running = job.start().unwrap();
        worker.dataflow(|scope| {
            outbound.connect(
                scope,
                |all| all.filter(move |n| n.value() % every == 0).exchange(|n| *n.value()),
                inbound,
            );
        });
        thread::spawn(move || read(own, feed));
        step_to_the_end(worker);
        let result = running.join(Shutdown::Wait).map(drop);
        let (events, watermark) = reports.recv().unwrap();
        Ending { result, events, watermark }
    });
    workers.unwrap().join().into_iter().map(Result::unwrap).collect()
}

#[test]
fn events_come_before_the_watermark_under_any_bound_and_through_a_filter() {
    for (bound, every) in [(Duration::ZERO, 1), (Duration::from_secs(86_400), 1000)] {
        for ending in exchange((bound, every), None, |_, feed| push_and_close(feed, MANY)) {
            ending.result.unwrap();
            assert_eq!((ending.events, ending.watermark), (MANY / every, Timestamp::MAX));
        }
    }
}

#[test]
fn a_failed_source_fails_every_job_and_lets_no_watermark_past() {
    let endings = exchange((Duration::ZERO, 1), None, |own, mut feed| match own {
        1 if push(&mut feed, 100) => feed.fail("bad row"),
        _ => push_and_close(feed, MANY),
    });
    for (own, Ending { result, watermark, .. }) in endings.into_iter().enumerate() {
        let (error, cause) = (result.unwrap_err(), if own == 1 { "bad row" } else { "worker 1" });
        assert!(error.to_string().contains(cause), "{error}");
        assert!(watermark < Timestamp::from_millis(100));
    }
}

#[test]
fn a_job_that_fails_after_it_has_sent_everything_leaves_nobody_waiting_for_credits() {
    let endings = exchange((Duration::ZERO, 1), Some(2), |own, feed| {
        push_and_close(feed, if own == 2 { 0 } else { u64::MAX >> 20 });
    });
    for (own, ending) in endings.into_iter().enumerate() {
        let (error, cause) =
            (ending.result.unwrap_err(), if own == 2 { "disk" } else { "worker 2" });
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_bridge_that_is_dropped_fails_its_job() {
    let mut job = Job::new();
    let (feed, outbound) = sender(&mut job, Duration::ZERO);
    let running = job.start().unwrap();
    thread::spawn(move || push_and_close(feed, MANY));
    drop(outbound);
    let error = running.join(Shutdown::Wait).unwrap_err().to_string();
    assert!(error.contains("`send`") && error.contains("dropped"), "{error}");
}

#[test]
#[should_panic(expected = "stopped early")]
fn a_stream_that_is_cut_short_does_not_end_as_if_it_were_whole() {
    timely::execute_directly(|worker| {
        let mut job = Job::new();
        let (feed, outbound) = sender(&mut job, Duration::ZERO);
        let _running = job.start().unwrap();
        worker.dataflow(|scope| drop(outbound.into_stream(scope)));
        feed.fail("bad row");
        step_to_the_end(worker);
    });
}
