//! A job's memory follows its open windows and live keys. The heap is the whole program's, so these
//! are apart from the executor's other tests, and take turns.

#[path = "../benches/support/heap.rs"]
mod heap;
#[allow(dead_code)]
#[path = "executor/support.rs"]
mod support;

use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use support::{ascending, ms, reach, span, until};
use waterline::Shutdown;
use waterline::executor::{BoxError, Context, Event, Job, Sink, SourceOptions, Transform};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Aggregate, Sliding, Tumbling, Windowing};

const MB: isize = 1 << 20;

/// Waits for the other tests, and returns how much is on the heap then.
fn alone() -> (MutexGuard<'static, ()>, isize) {
    static TURN: Mutex<()> = Mutex::new(());
    (TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), heap::live_bytes())
}

struct Count;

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

/// Counts events, and looks at the heap whenever some come.
#[derive(Clone, Default)]
struct Meter(Arc<(AtomicU64, AtomicIsize)>);

impl<T> Sink<T> for Meter {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        self.0.0.fetch_add(events.len() as u64, Ordering::Relaxed);
        self.0.1.fetch_max(heap::live_bytes(), Ordering::Relaxed);
        Ok(())
    }
}

impl Meter {
    fn read(&self) -> (u64, isize) {
        (self.0.0.load(Ordering::Relaxed), self.0.1.load(Ordering::Relaxed))
    }
}

#[test]
fn sliding_output() {
    peak_of_sliding_windows(10_000, 0);
    // With lateness a window keeps its table after it has fired.
    peak_of_sliding_windows(2500, 1);
}

fn peak_of_sliding_windows(events: i64, lateness: u64) {
    let ((_turn, before), meter, mut job) = (alone(), Meter::default(), Job::new().threads(2));
    let (mut feed, items) = ascending(&mut job, "source");
    let hours = Sliding::new(span(3_600_000), span(10_000)).unwrap();
    let hours = Windowing::new(hours, Count).with_allowed_lateness(span(lateness));
    let (panes, _) = job.window("windows", &items, |item| item.0, hours);
    job.sink("sink", &panes, meter.clone());
    let running = job.start().unwrap();
    feed.push_all((0..events).map(|hour| ((hour as u32 % 16, 0), ms(hour * 3_600_000)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let (panes, peak) = meter.read();
    println!("peak: {} MB", (peak - before) / MB);
    assert!(panes == 360 * events as u64 && peak - before <= 32 * MB, "{panes} panes");
}

#[test]
fn a_flat_map_that_makes_much_of_little() {
    let ((_turn, before), meter, mut job) = (alone(), Meter::default(), Job::new().threads(2));
    let (mut feed, items) = ascending(&mut job, "source");
    let copies = job.flat_map("copies", &items, |item| [*item; 300]);
    job.sink("sink", &copies, meter.clone());
    let running = job.start().unwrap();
    feed.push_all((0..10_000).map(|at| ((0, 0), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let (events, peak) = meter.read();
    assert!(events == 3_000_000 && peak - before <= 8 * MB, "{events}, {}", peak - before);
}

#[test]
fn deferred_event() {
    /// It is not `Clone`.
    struct Large(u64, [u8; 1016]);
    struct Picky;

    impl Transform for Picky {
        type Key = u64;
        type Input = Large;
        type Output = u64;
        type State = ();

        fn key(&self, input: &Large) -> u64 {
            input.0
        }

        fn on_event(
            &self,
            event: &Event<Large>,
            released: &mut Option<()>,
            cx: &mut Context<'_, Self>,
        ) -> Result<(), BoxError> {
            cx.count("seen", 1);
            match event.value() {
                Large(_, [1, ..]) => *released = Some(()),
                Large(number, _) if number % 1000 != 500 => {}
                Large(number, _) if released.is_some() => cx.emit(*number, event.at()),
                _ => cx.defer(),
            }
            Ok(())
        }
    }

    let ((_turn, before), mut job) = (alone(), Job::new().threads(2).bundle_size(1000));
    let (mut feed, events) =
        job.source("source", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    let numbers = job.transform("picky", &events, Picky);
    let numbers = support::collect(&mut job, "sink", &numbers);
    let running = job.start().unwrap();
    feed.push_all((0..500_000).map(|number| (Large(number, [0; _]), ms(0)))).unwrap();
    until(|| running.handle().counter("picky", "seen") == 500_000);
    let kept = heap::live_bytes() - before;
    println!("kept: {} MB", kept / MB);
    assert!(kept <= 16 * MB);

    let deferred = (500..500_000).step_by(1000);
    feed.push_all(deferred.clone().map(|number| (Large(number, [1; _]), ms(0)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let mut numbers = support::values(&numbers);
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(deferred));
}

#[test]
fn bytes_per_key_and_none_once_the_windows_have_fired() {
    [0, 1].into_iter().for_each(a_million_keys);
}

fn a_million_keys(lateness: u64) {
    const KEYS: isize = 1_000_000;
    let ((_turn, before), mut job) = (alone(), Job::new().threads(2));
    let (mut feed, keys) =
        job.source("source", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    let minutes = Windowing::new(Tumbling::new(span(60_000)).unwrap(), Count);
    job.window("windows", &keys, |key: &u64| *key, minutes.with_allowed_lateness(span(lateness)));
    let running = job.start().unwrap();
    feed.push_all((0..KEYS as u64).map(|key| (key, ms(0)))).unwrap();
    feed.advance(ms(1)).unwrap();
    reach(&running, "windows", 1);
    let each = (heap::live_bytes() - before) / KEYS;
    println!("{each} bytes a key");
    assert!((16..=200).contains(&each));

    feed.advance(ms(60_001)).unwrap();
    // Buffers for a few bundles stay.
    until(|| heap::live_bytes() - before < 8 * MB);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}
