//! What a job exports. The recorder is the whole program's, so each test's engine has its own name.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use waterline::executor::{Job, Running};
use waterline::{ManualClock, Shutdown};

use crate::receiving::ready;
use crate::support::{Script, ascending, ms, span, totals};

static SERIES: Mutex<BTreeMap<String, Arc<AtomicU64>>> = Mutex::new(BTreeMap::new());

struct Series;

fn cell(key: &Key) -> Arc<AtomicU64> {
    let labels: Vec<_> = key.labels().map(|label| label.value()).collect();
    let name = format!("{} {}", key.name(), labels.join(" "));
    SERIES.lock().unwrap().entry(name).or_default().clone()
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

fn value(name: &str, labels: &str) -> f64 {
    let series = SERIES.lock().unwrap().get(&format!("waterline_{name} {labels}")).cloned();
    let bits = series.unwrap().load(Ordering::SeqCst);
    if name.ends_with("_total") { bits as f64 } else { f64::from_bits(bits) }
}

fn start(job: Job, name: &str) -> (Running, ManualClock) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| metrics::set_global_recorder(Series).unwrap());
    let clock = ManualClock::new(ms(0));
    let running = job.start_with(|it| Ok(it.clock(clock.clone()).export_metrics(name, span(1000))));
    (running.unwrap(), clock)
}

/// Settles the job, and lets a second pass.
fn export(running: &Running, clock: &ManualClock) {
    running.handle().settle().unwrap();
    clock.advance(span(1000));
    running.handle().settle().unwrap();
}

#[test]
fn events_drops_and_keys_are_counted_for_each_step() {
    let mut job = Job::new().threads(3);
    let (mut feed, items) = ascending(&mut job, "read");
    let twice = job.flat_map("twice", &items, |item| [*item; 2]);
    let _panes = totals(&mut job, &twice, 10);
    let keep = Script::<()>::new(|call, state, _| {
        let crate::support::Call::Event(event) = call else { unreachable!() };
        *state = Some(event.value().1).filter(|amount| *amount > 0);
        Ok(())
    });
    job.transform("keep", &items, keep);
    let (running, clock) = start(job, "counts");
    let of_steps = |name| {
        ["read", "twice", "windows", "totals", "keep"]
            .map(|it| value(name, &format!("counts {it}")))
    };

    feed.push_all([(1, 1), (2, 2), (3, 3)].map(|(key, at)| ((key, 1), ms(at)))).unwrap();
    export(&running, &clock);
    assert_eq!(of_steps("live_keys"), [0.0, 0.0, 3.0, 0.0, 3.0]);

    feed.push_all([((1, 0), ms(15)), ((2, 0), ms(4))]).unwrap();
    export(&running, &clock);
    export(&running, &clock);
    assert_eq!(of_steps("events_in_total"), [0.0, 5.0, 10.0, 3.0, 5.0]);
    assert_eq!(of_steps("events_out_total"), [5.0, 10.0, 3.0, 0.0, 0.0]);
    assert_eq!(of_steps("dropped_events_total"), [0.0, 0.0, 2.0, 0.0, 0.0]);
    assert_eq!(of_steps("live_keys"), [0.0, 0.0, 1.0, 0.0, 1.0]);

    // A job that fails exports once more as it stops.
    feed.push((1, 1), ms(16)).unwrap();
    feed.fail("boom");
    running.join(Shutdown::Wait).unwrap_err();
    assert_eq!(of_steps("events_out_total")[0], 6.0);
}

#[test]
fn backpressure_shows_from_the_slow_reader_up_to_its_source() {
    let mut job = Job::new().threads(1).queue_capacity(1);
    let ((mut feed, items), (_other, others)) =
        (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let mut receiver = job.receiver("slow", &items);
    job.for_each("fast", &others, |_| Ok(()));
    let (running, clock) = start(job, "pressure");
    let pressure = || {
        export(&running, &clock);
        ["a", "slow", "b", "fast"].map(|it| value("backpressured", &format!("pressure {it}")))
    };
    feed.push_all((0..2000).map(|at| ((0, at), ms(at)))).unwrap();
    assert_eq!(pressure(), [0.0, 1.0, 0.0, 0.0]);
    drop(feed.push_async((0, 0), ms(2000)));
    assert_eq!(pressure(), [1.0, 1.0, 0.0, 0.0]);
    ready(&mut receiver);
    assert_eq!(pressure(), [0.0; 4]);
}

#[cfg(feature = "recovery")]
#[test]
fn checkpoints_are_counted_measured_and_aged() {
    use waterline::executor::SourceOptions;
    use waterline::executor::recovery::Checkpoints;
    use waterline::source::BoundedOutOfOrderness;

    let directory = tempfile::tempdir().unwrap();
    let state = directory.path().join("state");
    let mut job = Job::with_checkpoints(Checkpoints::open(&state).unwrap().only_on_request());
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, _) = job.saved_source("read", generator, SourceOptions::new());
    let (running, clock) = start(job, "saved");
    let counts =
        || ["checkpoints_total", "checkpoint_failures_total"].map(|name| value(name, "saved"));

    feed.push_at(0, ms(0), "x".repeat(5000)).unwrap();
    running.handle().checkpoint().unwrap();
    // The file that it would write first cannot be made.
    std::fs::create_dir(state.join("waterline.tmp")).unwrap();
    running.handle().checkpoint().unwrap_err();
    std::fs::remove_dir(state.join("waterline.tmp")).unwrap();
    export(&running, &clock);
    export(&running, &clock);
    assert_eq!(counts(), [1.0, 1.0]);
    assert_eq!(value("checkpoint_age_seconds", "saved"), 2.0);
    assert_eq!(value("checkpoint_duration_seconds", "saved"), 0.0);
    assert!((5000.0..6000.0).contains(&value("checkpoint_bytes", "saved")));

    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(counts(), [2.0, 1.0]);
}
