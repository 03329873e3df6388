//! From the push that closes a window to its pane, in a job that is mostly asleep.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use waterline::executor::{Job, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

use crate::input::{Sale, key, millis};
use crate::plain::Tables;
use crate::report::{Bar, Report, medians, quantile};

/// Ten to the millisecond, in event time as on the clock.
const EVENTS: i64 = 5000;
const GAP: Duration = Duration::from_micros(100);
const KEYS: u32 = 16;
/// In milliseconds. It is no multiple of the time for which events linger.
const WINDOW: i64 = 7;
const WINDOWS: usize = ((EVENTS - 1) / 10 / WINDOW) as usize;

/// The end of a pane's window, and when it came out.
type Fired = (i64, Instant);

pub fn cases(report: &mut Report) {
    if !report.wants("latency_p50") {
        return;
    }
    let [ours, theirs, busy] = medians(|| {
        let pacing = busy_during(|| drop(pace(|_, _| {}))).1;
        let (ours, busy) = busy_during(job);
        [ours, plain(), busy - pacing]
    });
    report.ratio("latency_p50", [ours, theirs], "µs", theirs / ours, 0.2);
    report.alone("latency_cores", busy, "of a core, beyond the feeder's", Bar::AtMost(0.1));
}

/// Gives `push` each event when it is due, and returns when it gave each one that closes a window.
fn pace(mut push: impl FnMut(Sale, i64)) -> Vec<Instant> {
    let (began, mut closed) = (Instant::now(), Vec::new());
    for number in 0..EVENTS {
        thread::sleep((began + GAP * number as u32).saturating_duration_since(Instant::now()));
        if number > 0 && number % (10 * WINDOW) == 0 {
            closed.push(Instant::now());
        }
        push(Sale { key: number as u32 % KEYS, value: 0 }, number / 10);
    }
    closed
}

/// In µs, over all the panes of the windows that a push closed.
fn median(closed: &[Instant], panes: &Receiver<Fired>) -> f64 {
    let wait = |(end, at): Fired| Some(at - *closed.get((end / WINDOW - 1) as usize)?);
    let mut waits: Vec<_> =
        panes.iter().filter_map(wait).map(|it| it.as_secs_f64() * 1e6).collect();
    assert_eq!(waits.len(), WINDOWS * KEYS as usize);
    quantile(&mut waits, 0.5)
}

fn job() -> f64 {
    let mut job = Job::new();
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, sales) = job.source("read", generator, SourceOptions::new());
    let windowing = Windowing::new(Tumbling::new(millis(WINDOW)).unwrap(), Count);
    let (counts, _) = job.window("count", &sales, key, windowing);
    let (fired, panes) = channel();
    job.for_each("time", &counts, move |pane| {
        Ok(fired.send((pane.value().window.end().as_millis(), Instant::now()))?)
    });
    let running = job.start().unwrap();
    let closed = pace(|sale, at| _ = feed.push(sale, Timestamp::from_millis(at)).unwrap());
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    median(&closed, &panes)
}

fn plain() -> f64 {
    let ((sender, events), (fired, panes)) = (channel(), channel());
    let counter = thread::spawn(move || count(&events, &fired));
    let closed = pace(move |sale, at| sender.send((sale, at)).unwrap());
    counter.join().unwrap();
    median(&closed, &panes)
}

fn count(events: &Receiver<(Sale, i64)>, fired: &Sender<Fired>) {
    let mut tables = Tables::<u32, u64, WINDOW>::new();
    for (sale, at) in events {
        *tables.at(at).unwrap().entry(sale.key).or_default() += 1;
        tables.expire(at, |end, _, _| fired.send((end, Instant::now())).unwrap());
    }
}

/// What `work` gives, and how many cores the process kept busy meanwhile.
fn busy_during<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let (began, before) = (Instant::now(), processor_time());
    let result = work();
    (result, (processor_time() - before).div_duration_f64(began.elapsed()))
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `time`.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
