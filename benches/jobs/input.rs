//! The events of every case, and the pieces that most jobs are made of.
//!
//! The cases share one type of event, and named functions in place of closures, so that few copies
//! of the executor are compiled.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use waterline::executor::{Feed, Job, Pane, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, IntervalWindow, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

use crate::jobs::{BOUND, Digest, MINUTE, digested, events};

const EVENTS: usize = 2_000_000;
/// How many events a feeder that has several feeds gives to one at a time.
pub const CHUNK: usize = 16_384;

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Sale {
    pub key: u32,
    pub value: u32,
}

pub fn key(sale: &Sale) -> u32 {
    sale.key
}

#[derive(Clone)]
pub struct Input {
    pub name: &'static str,
    pub keys: u32,
    /// Each with its time in milliseconds.
    pub events: Vec<(Sale, i64)>,
}

impl Input {
    /// Random keys, ten events to the millisecond, of which some are behind the watermark.
    pub fn new(name: &'static str, keys: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(2);
        let sale = |(key, at)| (Sale { key: key as u32, value: random.u32(..1_000_000) }, at);
        Self { name, keys, events: events(EVENTS, keys.into()).into_iter().map(sale).collect() }
    }

    /// With no event behind the watermark, so that the result is the same however they are split up.
    pub fn punctual(&self) -> Self {
        let (mut punctual, mut random) = (self.clone(), fastrand::Rng::with_seed(3));
        for (number, (_, at)) in punctual.events.iter_mut().enumerate() {
            *at = MINUTE + number as i64 / 10 - random.i64(0..=BOUND);
        }
        punctual
    }

    /// The first twentieth, for cases that do much work for each event.
    pub fn short(&self) -> Self {
        Self { events: self.events[..EVENTS / 20].to_vec(), ..*self }
    }
}

pub fn millis(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

pub fn stamped(events: &[(Sale, i64)]) -> impl Iterator<Item = (Sale, Timestamp)> {
    events.iter().map(|&(sale, at)| (sale, Timestamp::from_millis(at)))
}

pub type Sales = Feed<Sale, BoundedOutOfOrderness>;

pub fn generator() -> BoundedOutOfOrderness {
    BoundedOutOfOrderness::new(millis(BOUND))
}

pub fn source(job: &mut Job, name: &str) -> (Sales, Stream<Sale>) {
    job.source(name, generator(), SourceOptions::new())
}

/// What a job can end in.
pub trait Row: Send + Sync + 'static {
    fn row(&self) -> [u64; 3];
}

impl Row for [u64; 3] {
    fn row(&self) -> [u64; 3] {
        *self
    }
}

pub type Total = Pane<u32, IntervalWindow, u64>;

impl Row for Total {
    fn row(&self) -> [u64; 3] {
        let total = if self.is_retraction() { !self.accumulator } else { self.accumulator };
        [self.key.into(), self.window.end().as_millis() as u64, total]
    }
}

/// Starts `job`, has `feed` push to its sources and close them, and digests `output`.
pub fn finish<U: Row>(mut job: Job, output: &Stream<U>, feed: impl FnOnce()) -> Digest {
    let digest = digest_rows(&mut job, output);
    let running = job.start().unwrap();
    feed();
    running.join(Shutdown::Wait).unwrap();
    digest.recv().unwrap()
}

/// Apart from `finish`, so that its closure has one type for each kind of row.
pub fn digest_rows<U: Row>(job: &mut Job, output: &Stream<U>) -> Receiver<Digest> {
    digested(job, output, |output| Some(output.row()))
}

pub fn push_all(mut feed: Sales, events: &[(Sale, i64)]) {
    feed.push_all(stamped(events)).unwrap();
    feed.close();
}

/// Pushes `input` through the steps that `steps` adds to `job`.
pub fn through<U: Row>(
    mut job: Job,
    input: &Input,
    steps: impl FnOnce(&mut Job, &Stream<Sale>) -> Stream<U>,
) -> Digest {
    let (feed, sales) = source(&mut job, "read");
    let output = steps(&mut job, &sales);
    finish(job, &output, || push_all(feed, &input.events))
}

pub fn minutes() -> Windowing<Tumbling, Count> {
    Windowing::new(Tumbling::new(millis(MINUTE)).unwrap(), Count)
}

pub fn count_by_minute(job: &mut Job, sales: &Stream<Sale>) -> Stream<Total> {
    job.window("count", sales, key, minutes()).0
}
