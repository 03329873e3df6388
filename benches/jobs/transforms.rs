//! Keyed steps of the user's own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use waterline::executor::{BoxError, Context, Event, Job, Transform};
use waterline::{Shutdown, Timer};

use crate::bench::Bench;
use crate::input::{Input, Sale, millis, push_all, source, through};
use crate::jobs::{BOUND, Digest, digested};

const DELAY: i64 = 10_000;

pub fn cases(bench: &mut Bench) {
    bench.against_loop("transform", &|input| totals(Job::new(), input), &plain_totals::<false>);
    let retrying = |input: &Input| totals(Job::new().retries(3), input);
    bench.against_loop("retries", &retrying, &plain_totals::<false>);
    bench.against_loop("in_order", &in_order, &plain_totals::<true>);
    bench.against_loop("many_timers", &timers, &plain_timers);
}

/// Emits each key's running total.
struct Totals;

impl Transform for Totals {
    type Key = u32;
    type Input = Sale;
    type Output = [u64; 3];
    type State = u64;

    fn key(&self, sale: &Sale) -> u32 {
        sale.key
    }

    fn on_event(
        &self,
        event: &Event<Sale>,
        total: &mut Option<u64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (sale, total) = (event.value(), total.get_or_insert(0));
        *total += u64::from(sale.value);
        cx.emit([sale.key.into(), *total, 0], event.at());
        Ok(())
    }
}

fn totals(job: Job, input: &Input) -> Digest {
    through(job, input, |job, sales| job.transform("totals", sales, Totals))
}

/// The sink numbers the rows, so that the digest depends on their order.
fn in_order(input: &Input) -> Digest {
    let mut job = Job::new();
    let (feed, sales) = source(&mut job, "read");
    let totals = job.transform("totals", &sales, Totals);
    let (totals, mut numbers) = (job.in_order("order", &totals), 0..);
    let digest = digested(&mut job, &totals, move |row| Some([row[0], row[1], numbers.next()?]));
    let running = job.start().unwrap();
    push_all(feed, &input.events);
    running.join(Shutdown::Wait).unwrap();
    digest.recv().unwrap()
}

fn plain_totals<const NUMBERED: bool>(input: &Input) -> Digest {
    let (mut totals, mut rows) = (HashMap::<u32, u64>::default(), Digest::default());
    for (&(sale, _), number) in input.events.iter().zip(0..) {
        let total = totals.entry(sale.key).or_default();
        *total += u64::from(sale.value);
        rows.add([sale.key.into(), *total, if NUMBERED { number } else { 0 }]);
    }
    rows
}

/// Sets a timer for ten seconds after each event. With few keys, each has thousands.
struct Reminders;

impl Transform for Reminders {
    type Key = u32;
    type Input = Sale;
    type Output = [u64; 3];
    type State = ();

    fn key(&self, sale: &Sale) -> u32 {
        sale.key
    }

    fn on_event(
        &self,
        event: &Event<Sale>,
        _: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.set_timer(Timer::event(event.at() + millis(DELAY)).by_time());
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        _: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.emit([(*cx.key()).into(), timer.at().as_millis() as u64, 0], timer.at());
        Ok(())
    }
}

fn timers(input: &Input) -> Digest {
    through(Job::new(), input, |job, sales| job.transform("remind", sales, Reminders))
}

/// One heap, from which a key's timers of one time come out together.
fn plain_timers(input: &Input) -> Digest {
    let (mut timers, mut rows, mut last) = (BinaryHeap::new(), Digest::default(), None);
    let mut fire_before = |timers: &mut BinaryHeap<Reverse<(i64, u32)>>, watermark: i64| {
        while let Some(&Reverse((at, key))) = timers.peek()
            && at < watermark
        {
            timers.pop();
            if last.replace((at, key)) != Some((at, key)) {
                rows.add([key.into(), at as u64, 0]);
            }
        }
    };
    for &(sale, at) in &input.events {
        timers.push(Reverse((at + DELAY, sale.key)));
        fire_before(&mut timers, at - BOUND);
    }
    fire_before(&mut timers, i64::MAX);
    rows
}
