//! Jobs for [`scaling`](crate::scaling), each at a size. They return how long they took.

use std::time::{Duration, Instant};

use waterline::executor::{BoxError, Context, Event, Job, SourceOptions, Stream, Transform};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timer, Timestamp};

#[derive(Clone, Copy)]
enum Step {
    /// Each event has a key of its own, and is deferred.
    Defer,
    /// One key sets a timer for each event.
    SetTimer,
    /// It sets a processing timer that never comes.
    Wait,
}

impl Transform for Step {
    type Key = i64;
    type Input = i64;
    type Output = i64;
    type State = ();

    fn key(&self, number: &i64) -> i64 {
        if let Self::Defer = self { *number } else { 0 }
    }

    fn on_event(
        &self,
        event: &Event<i64>,
        _: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let far = Duration::from_secs(86_400);
        match self {
            Self::Defer => cx.defer(),
            Self::SetTimer => cx.set_timer(Timer::event(event.at() + far).by_time()),
            Self::Wait => {
                cx.set_timer(Timer::processing(cx.processing_time() + far));
                cx.emit(*event.value(), event.at());
            }
        }
        Ok(())
    }

    fn on_timer(
        &self,
        _: Timer,
        _: &mut Option<()>,
        _: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

/// Pushes so many `events` through `steps` in bundles of one, with retries, and cancels what is left.
fn run(events: i64, steps: impl FnOnce(&mut Job, &Stream<i64>)) -> Duration {
    let mut job = Job::new().threads(1).bundle_size(1).retries(1);
    let (mut feed, numbers) =
        job.source("numbers", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    steps(&mut job, &numbers);
    let (began, running) = (Instant::now(), job.start().unwrap());
    feed.push_all((0..events).map(|number| (number, Timestamp::from_millis(number)))).unwrap();
    feed.close();
    running.join(Shutdown::Cancel).unwrap();
    began.elapsed()
}

pub fn deferring_keys(count: i64) -> Duration {
    run(count, |job, numbers| drop(job.transform("defer", numbers, Step::Defer)))
}

pub fn timers_of_one_key(count: i64) -> Duration {
    run(count, |job, numbers| drop(job.transform("timers", numbers, Step::SetTimer)))
}

pub fn join_buffer(count: i64) -> Duration {
    run(count, |job, numbers| {
        let (none, far) =
            (job.flat_map("none", numbers, |_| None::<i64>), Duration::from_secs(86_400));
        job.interval_join("join", (numbers, |_| 0), (&none, |_| 0), far, far, |_, _| ());
    })
}

pub fn cancelled_steps(count: i64) -> Duration {
    run(1, |job, numbers| {
        let mut numbers = numbers.clone();
        for step in 0..count {
            numbers = job.transform(&step.to_string(), &numbers, Step::Wait);
        }
    })
}
