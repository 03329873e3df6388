//! Running a job to a digest of its output, and racing it against others that must give the same.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use waterline::executor::{BoxError, Event, Job, Sink, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timestamp};

use crate::report::medians;

pub const MINUTE: i64 = 60_000;
pub const BOUND: i64 = 1000;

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

struct Digesting<F> {
    row: F,
    digest: Digest,
    result: Sender<Digest>,
}

impl<T, F: FnMut(&T) -> Option<[u64; 3]> + Send + 'static> Sink<T> for Digesting<F> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        for row in events.iter().filter_map(|event| (self.row)(event.value())) {
            self.digest.add(row);
        }
        Ok(())
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(self.result.send(self.digest)?)
    }
}

/// Ends `output` in a sink that digests what `row` makes of it.
pub fn digested<U: Send + Sync + 'static>(
    job: &mut Job,
    output: &Stream<U>,
    row: impl FnMut(&U) -> Option<[u64; 3]> + Send + 'static,
) -> Receiver<Digest> {
    let (result, digest) = channel();
    job.sink("digest", output, Digesting { row, digest: Digest::default(), result });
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

/// Runs each contender once, requires one result of them, and returns their times in seconds.
pub fn lap<const N: usize>(contenders: [&dyn Fn() -> Digest; N]) -> [f64; N] {
    let results = contenders.map(|contender| {
        let began = Instant::now();
        (contender(), began.elapsed().as_secs_f64())
    });
    let agree = |(digest, _): &(Digest, f64)| digest.0 > 0 && *digest == results[0].0;
    assert!(results.iter().all(agree), "the contenders disagree: {results:?}");
    results.map(|(_, seconds)| seconds)
}

/// The contenders' median rates.
pub fn race<const N: usize>(events: usize, contenders: [&dyn Fn() -> Digest; N]) -> [f64; N] {
    medians(|| lap(contenders).map(|seconds| events as f64 / seconds))
}

/// Random keys, ten events to the millisecond, up to 1.2 s out of order.
pub fn events(count: usize, keys: u64) -> Vec<(u64, i64)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count as i64)
        .map(|n| (random.u64(..keys), MINUTE + n / 10 - random.i64(0..=1200)))
        .collect()
}
