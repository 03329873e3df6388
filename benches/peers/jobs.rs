//! The executor on counts by key: against a plain loop, and against itself.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use waterline::executor::{BoxError, Context, Event, Job, Sink, SourceOptions, Stream, Transform};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Aggregate, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

use crate::report::{Report, medians};

const EVENTS: usize = 4_000_000;
pub const MINUTE: i64 = 60_000;
pub const BOUND: i64 = 1000;

pub struct Count;

impl<T> Aggregate<T> for Count {
    type Accumulator = u64;

    fn empty(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, later: u64) {
        *count += later;
    }
}

/// How many rows there were, and a checksum that does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest(pub u64, pub u64);

impl Digest {
    #[inline]
    pub fn add(&mut self, row: [u64; 3]) {
        let mix = |hash: u64, field: u64| {
            (hash ^ field).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        *self = Self(self.0 + 1, self.1.wrapping_add(row.into_iter().fold(0, mix)));
    }
}

struct Digesting<F>(F, Digest, Sender<Digest>);

impl<T, F: Fn(&T) -> Option<[u64; 3]> + Send + 'static> Sink<T> for Digesting<F> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        events.iter().filter_map(|event| self.0(event.value())).for_each(|row| self.1.add(row));
        Ok(())
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(self.2.send(self.1)?)
    }
}

/// Ends `output` in a sink that digests what `row` makes of it.
pub fn digested<U: Send + Sync + 'static>(
    job: &mut Job,
    output: &Stream<U>,
    row: impl Fn(&U) -> Option<[u64; 3]> + Send + 'static,
) -> Receiver<Digest> {
    let (sender, digest) = channel();
    job.sink("digest", output, Digesting(row, Digest::default(), sender));
    digest
}

/// Pushes each reader's events, from a source and a thread of its own, through the steps that `steps`
/// adds. Digests what `row` makes of the output.
pub fn run<T: Send + Sync + 'static, U: Send + Sync + 'static>(
    (mut job, bound): (Job, i64),
    readers: Vec<impl Iterator<Item = (T, i64)> + Send>,
    steps: impl FnOnce(&mut Job, &Stream<T>) -> Stream<U>,
    row: impl Fn(&U) -> Option<[u64; 3]> + Send + 'static,
) -> Digest {
    let generator = BoundedOutOfOrderness::new(Duration::from_millis(bound as u64));
    let source = |n| job.source(&format!("read {n}"), generator.clone(), SourceOptions::new());
    let (feeds, inputs): (Vec<_>, Vec<Stream<T>>) = (0..readers.len()).map(source).unzip();
    let input = inputs.into_iter().reduce(|a, b| a.union(&b)).unwrap();
    let output = steps(&mut job, &input);
    let digest = digested(&mut job, &output, row);
    let running = job.start().unwrap();
    std::thread::scope(|scope| {
        for (mut feed, events) in feeds.into_iter().zip(readers) {
            scope.spawn(move || {
                feed.push_all(events.map(|(value, at)| (value, Timestamp::from_millis(at))))
                    .unwrap();
                feed.close();
            });
        }
    });
    running.join(Shutdown::Wait).unwrap();
    digest.recv().unwrap()
}

/// Runs the contenders in turn, requires one result of them, and returns their median rates.
pub fn race<const N: usize>(events: usize, contenders: [&dyn Fn() -> Digest; N]) -> [f64; N] {
    medians(|| {
        let results = contenders.map(|contender| {
            let began = Instant::now();
            (contender(), events as f64 / began.elapsed().as_secs_f64())
        });
        let agree = |(digest, _): &(Digest, f64)| digest.0 > 0 && *digest == results[0].0;
        assert!(results.iter().all(agree), "the contenders disagree: {results:?}");
        results.map(|(_, rate)| rate)
    })
}

/// Random keys, ten events to the millisecond, up to 1.2 s out of order.
pub fn events(count: usize, keys: u64) -> Vec<(u64, i64)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count as i64)
        .map(|n| (random.u64(..keys), MINUTE + n / 10 - random.i64(0..=1200)))
        .collect()
}

fn plain_loop(events: &[(u64, i64)]) -> Digest {
    let mut open = BTreeMap::<i64, HashMap<u64, u64>>::new();
    let (mut watermark, mut rows) = (i64::MIN, Digest::default());
    let mut fire = |(end, counts): (i64, HashMap<u64, u64>)| {
        counts.into_iter().for_each(|(key, count)| rows.add([key, end as u64, count]));
    };
    for &(key, time) in events {
        let end = (time.div_euclid(MINUTE) + 1) * MINUTE;
        if end > watermark {
            *open.entry(end).or_default().entry(key).or_default() += 1;
        }
        watermark = watermark.max(time - BOUND);
        while let Some(first) = open.first_entry().filter(|first| *first.key() <= watermark) {
            fire(first.remove_entry());
        }
    }
    open.into_iter().for_each(fire);
    rows
}

/// Counts by the minute, after a keyed step that does `rounds` of work if any are given.
fn counts(job: Job, events: &[(u64, i64)], rounds: Option<u32>) -> Digest {
    let steps = |job: &mut Job, keys: &Stream<u64>| {
        let keys = rounds.map_or(keys.clone(), |rounds| job.transform("work", keys, Work(rounds)));
        let minutes = Tumbling::new(Duration::from_millis(MINUTE as u64)).unwrap();
        job.window("count", &keys, |key| *key, Windowing::new(minutes, Count)).0
    };
    run((job, BOUND), vec![events.iter().copied()], steps, |pane| {
        Some([pane.key, pane.window.end().as_millis() as u64, pane.accumulator])
    })
}

pub fn against_loop(report: &mut Report, name: &str, keys: u64) {
    let events = events(EVENTS, keys);
    let ours = || counts(Job::new().threads(2), &events, None);
    report.rates(name, race(EVENTS, [&ours, &|| plain_loop(&events)]), "events", 0.75);
}

/// Passes each event on, after some rounds of arithmetic on its key's state.
struct Work(u32);

fn churn(seed: u64, rounds: u32) -> u64 {
    (0..rounds).fold(seed, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Transform for Work {
    type Key = u64;
    type Input = u64;
    type Output = u64;
    type State = u64;

    fn key(&self, key: &u64) -> u64 {
        *key
    }

    fn on_event(
        &self,
        event: &Event<u64>,
        state: &mut Option<u64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        *state = Some(churn(state.unwrap_or(1), self.0));
        cx.emit(*event.value(), event.at());
        Ok(())
    }
}

pub fn two_workers(report: &mut Report) {
    let began = Instant::now();
    black_box(churn(black_box(1), 20_000_000));
    let rounds = (2e-6 * 20e6 / began.elapsed().as_secs_f64()) as u32;
    let events = events(EVENTS / 10, 1000);
    let on = |threads| counts(Job::new().threads(threads), &events, Some(rounds));
    report.rates("two_workers_vs_one", race(events.len(), [&|| on(2), &|| on(1)]), "events", 1.5);
}

/// What one order costs where it costs most: after a keyed step that does nothing.
pub fn keeping_order() {
    let events = events(EVENTS, 1000);
    let with = |keep| counts(Job::new().threads(2).keep_order(keep), &events, Some(0));
    let [kept, not] = race(EVENTS, [&|| with(true), &|| with(false)]).map(|rate| rate / 1e6);
    println!("ordered_vs_unordered: {kept:.2} against {not:.2} M events/s, or {:.2}", kept / not);
}
