//! Statistics, `tracing` events and exported metrics. An inline engine emits them on the test's own
//! thread, so tests that run side by side do not hear each other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Once;
use std::time::Duration;

use tracing::{Event, Level, Metadata, Subscriber, span};
use waterline::{Commit, Error, Stopped, Timer};

use crate::heap::thread_allocations;
use crate::support::{Job, Way, ms, without_hanging};

const CHAIN: &[&str] = &["source", "work: source", "sink: work"];

type Fields = BTreeMap<&'static str, String>;

thread_local!(static HEARD: RefCell<Option<Vec<(Level, Fields)>>> = const { RefCell::new(None) });
thread_local!(static PANICS: Cell<bool> = const { Cell::new(false) });

struct Listener;

impl Subscriber for Listener {
    fn register_callsite(&self, _: &Metadata<'_>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        HEARD.try_with(|heard| heard.borrow().is_some()).unwrap_or(false)
    }

    fn event(&self, event: &Event<'_>) {
        if PANICS.get() && *event.metadata().level() <= Level::WARN {
            std::panic::resume_unwind(Box::new("bad logger"));
        }
        let mut fields = Fields::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            fields.insert(field.name(), format!("{value:?}").trim_matches('"').into());
        });
        HEARD.with_borrow_mut(|heard| {
            heard.as_mut().unwrap().push((*event.metadata().level(), fields))
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// The events at `level` that `action` causes on this thread.
fn events(level: Level, action: impl FnOnce()) -> Vec<Fields> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Listener).unwrap());
    // Another test's thread may have cached "no subscriber" while this one was being installed.
    tracing::callsite::rebuild_interest_cache();
    HEARD.set(Some(Vec::new()));
    action();
    let heard = HEARD.take().unwrap().into_iter();
    heard.filter(|event| event.0 == level).map(|event| event.1).collect()
}

fn pick<'a, const N: usize>(events: &'a [Fields], names: [&str; N]) -> Vec<[&'a str; N]> {
    events.iter().map(|fields| names.map(|name| fields[name].as_str())).collect()
}

#[test]
fn a_logger_that_always_panics_leaves_nobody_waiting() {
    without_hanging(|| {
        for _ in 0..20 {
            let mut job = Job::<()>::with(CHAIN, Way::Inline, |builder| builder.queue_capacity(4));
            let (bundle, work) = (job.emit("source", 1), job.id("work"));
            let (propagator, (ready, running)) =
                (job.propagator.take().unwrap(), std::sync::mpsc::channel());
            let errors = std::thread::scope(|scope| {
                scope.spawn(|| {
                    PANICS.set(true);
                    events(Level::WARN, || {
                        ready.send(()).unwrap();
                        drop(propagator.run());
                    })
                });
                running.recv().unwrap();
                // A commit and no call that waits, until the other thread is the propagator.
                let commits = job.engine.stats().commits;
                drop(job.committer.try_commit(Commit::on(work)).unwrap());
                while job.engine.stats().commits == commits {
                    std::thread::yield_now();
                }
                let flood = scope.spawn(|| {
                    std::iter::repeat_with(|| job.committer.commit(Commit::on(work)).err())
                        .find_map(|refused| refused.map(Error::from))
                });
                drop(bundle);
                [
                    std::iter::repeat_with(|| job.engine.flush().err()).flatten().next(),
                    flood.join().unwrap(),
                ]
            });
            let panicked = Error::from(Stopped::Panicked("bad logger".into()));
            assert_eq!(errors, [Some(panicked.clone()), Some(panicked)]);
        }
    });
}

#[test]
fn each_of_many_stalls_is_reported_once() {
    let names = Vec::from_iter((0..300).map(|index| index.to_string()));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut job =
        Job::<()>::with(&names, Way::Inline, |it| it.report_stalls(Duration::from_secs(1)));
    for (name, now) in names.iter().zip(0..) {
        job.set_clock(now);
        job.advance(name, 1);
    }
    for (name, now) in names.iter().zip(1000..) {
        assert_eq!(pick(&events(Level::WARN, || job.set_clock(now)), ["transform"]), [[*name]]);
    }
    assert_eq!(events(Level::WARN, || job.set_clock(9000)), []);
}

#[test]
fn a_commit_to_a_transform_that_is_done_is_reported_as_late() {
    let mut job = Job::new(CHAIN);
    job.close("source");
    let heard = events(Level::WARN, || drop(job.commit(job.at("work", "k").hold(ms(4)))));
    assert_eq!(pick(&heard, ["transform"]), [["work"]]);
    let late =
        ["work", "sink"].map(|it| job.engine.transform_stats(job.id(it)).unwrap().late_commits);
    assert_eq!((late, job.engine.is_done()), ([1, 0], false));
    drop(job.commit(job.at("work", "k").release_hold()));
    assert!(job.engine.is_done());
}

#[test]
fn a_step_of_the_wall_clock_is_no_stall_and_no_age() {
    let job = Job::<()>::with(CHAIN, Way::Inline, |it| it.report_stalls(Duration::from_secs(1)));
    let after = |change: &dyn Fn()| {
        let stalls = events(Level::WARN, || {
            change();
            job.engine.flush().unwrap();
        });
        (
            stalls.len(),
            job.engine.explain(job.id("sink")).wait().unwrap().unwrap().cause().age().as_millis(),
        )
    };
    assert_eq!(after(&|| job.clock.step(ms(3_600_000))), (0, 0));
    assert_eq!(after(&|| job.clock.step(ms(-3_600_000))), (0, 0));
    assert_eq!(after(&|| job.clock.advance(Duration::from_secs(1))), (1, 1000));
}

#[test]
fn progress_is_traced_with_the_transforms_name() {
    let mut job = Job::new(CHAIN);
    _ = job.commit(job.at("work", "k").hold(ms(4)));
    let heard = events(Level::TRACE, || job.advance("source", 9));
    assert_eq!(
        pick(&heard, ["transform", "input", "output"]),
        [["source", "9", "9"], ["work", "9", "4"], ["sink", "4", "4"]]
    );
}

#[test]
fn a_dropped_token_is_a_warning_with_the_transforms_name() {
    let job = Job::new(CHAIN);
    job.set("sink", "k", Timer::processing(ms(-1)));
    let tokens = (job.emit("source", 5), job.take::<1>());
    let id = tokens.0.id().to_string();
    let heard = events(Level::WARN, || {
        drop(tokens);
        job.engine.flush().unwrap();
    });
    assert_eq!(pick(&heard, ["transform"]), [["work"], ["sink"]]);
    assert_eq!((&heard[0]["bundle"], heard[1]["key"].as_str()), (&id, "k"));
}

#[test]
fn a_stall_is_reported_once_with_its_explanation() {
    let patience = Duration::from_secs(10);
    let mut job = Job::with(CHAIN, Way::Inline, |builder| builder.report_stalls(patience));
    let warnings = |job: &Job, now| events(Level::WARN, || job.set_clock(now));
    _ = job.commit(job.at("work", "k7").hold(ms(120)));
    job.advance("source", 500);
    job.set_clock(9000);
    job.advance("source", 900);
    assert!(warnings(&job, 9999).is_empty());

    let heard = warnings(&job, 10_000);
    let fields = ["transform", "cause.kind", "cause.transform"];
    assert_eq!(pick(&heard, fields), [["sink", "hold", "work"]]);
    let explanation = job.engine.explain(job.id("sink")).wait().unwrap().unwrap();
    assert!(heard[0]["message"].ends_with(&explanation.to_string()));
    assert!(warnings(&job, 15_000).is_empty());

    _ = job.commit(job.at("work", "k7").release_hold());
    job.advance("source", 1000);
    assert!(warnings(&job, 24_999).is_empty());
    assert_eq!(pick(&warnings(&job, 25_000), fields), [["sink", "bundle", "source"]]);
    job.close("source");
    assert!(warnings(&job, 1_000_000).is_empty(), "a finished job is not stalled");
}

#[test]
fn stalls_are_not_reported_unless_asked_for() {
    let job = Job::new(CHAIN);
    assert!(events(Level::WARN, || job.set_clock(1_000_000_000)).is_empty());
}

/// Gives each count at `work` a value of its own, in five commits.
fn load(job: &mut Job) -> Vec<waterline::Bundle> {
    let (work, source) = (job.id("work"), job.collection("source"));
    job.advance("source", 2000);
    let commit = [1, 2, 2000, 2001, 2002]
        .iter()
        .fold(Commit::on(job.id("source")), |commit, &at| commit.output(source, ms(at)));
    let mut bundles: Vec<_> = job.commit(commit).collect();
    bundles.pop();
    for key in ["a", "b", "c"] {
        let timers = [Timer::event(ms(5000)), Timer::processing(ms(1_000_000))];
        _ = job
            .commit(timers.into_iter().fold(job.at("work", key).hold(ms(3000)), Commit::set_timer));
    }
    job.engine.count_late(work, 3).unwrap();
    job.engine.count_late(work, 4).unwrap();
    job.engine.count_outliers(work, 8).unwrap();
    bundles
}

#[test]
fn statistics_count_what_is_there() {
    let mut job = Job::new(CHAIN);
    assert_eq!(job.engine.transform_stats(job.id("work")).unwrap().lag, None);
    let _bundles = load(&mut job);
    job.set_clock(11_000);
    let stats = job.engine.transform_stats(job.id("work")).unwrap();
    assert_eq!((stats.lag, job.counts("work")), (Some(Duration::from_secs(9)), [5, 3, 6]));
    assert_eq!(
        [stats.dropped_tokens, stats.late_bundles, stats.late_events, stats.outliers],
        [1, 2, 7, 8]
    );

    job.engine.flush().unwrap();
    let before = job.engine.stats();
    job.engine.flush().unwrap();
    assert_eq!((job.engine.stats(), before.commits), (before, 5), "nothing new to publish");
    _ = job.committer.commit(job.at("work", "a").release_hold()).unwrap();
    _ = job.committer.commit(Commit::on(job.id("work"))).unwrap();
    assert_eq!((job.engine.stats().queue_depth, job.engine.stats().commits), (0, 5));
    job.advance("source", 2500);
    assert_eq!((job.engine.stats().queue_depth, job.engine.stats().commits), (2, 8));
    assert!(job.engine.stats().publications > before.publications);
}

#[cfg(feature = "metrics")]
mod export {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};

    use metrics::{
        Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
    };

    use super::*;

    #[derive(Default)]
    struct Series(RefCell<BTreeMap<String, Arc<AtomicU64>>>);

    impl Series {
        fn cell(&self, key: &Key) -> Arc<AtomicU64> {
            let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
            let name = key.name().to_owned() + &labels.collect::<String>();
            self.0.borrow_mut().entry(name).or_default().clone()
        }

        fn get(&self, name: &str, labels: &str) -> f64 {
            let bits =
                self.0.borrow()[&format!("waterline_{name} {labels}")].load(Ordering::SeqCst);
            if name.ends_with("_total") { bits as f64 } else { f64::from_bits(bits) }
        }
    }

    impl Recorder for Series {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            Counter::from_arc(self.cell(key))
        }

        fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::from_arc(self.cell(key))
        }

        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    #[test]
    fn counters_go_on_rising_when_another_engine_takes_the_names() {
        let (series, every) = (Series::default(), Duration::from_secs(1));
        let _guard = metrics::set_default_local_recorder(&series);
        for (late, total) in [(7, 7.0), (2, 9.0)] {
            let job =
                Job::<()>::with(CHAIN, Way::Inline, |builder| builder.export_metrics("job", every));
            job.engine.count_late(job.id("work"), late).unwrap();
            [1000, 2000].into_iter().for_each(|now| job.set_clock(now));
            assert_eq!(series.get("late_events_total", "engine=job transform=work"), total);
        }
    }

    #[test]
    fn metrics_are_exported_at_each_interval_and_at_the_end() {
        let (series, every) = (Series::default(), Duration::from_secs(11));
        let _guard = metrics::set_default_local_recorder(&series);
        let of_work = |name| series.get(name, "engine=job transform=work");
        let mut job = Job::with(CHAIN, Way::Inline, |builder| builder.export_metrics("job", every));
        let bundles = load(&mut job);
        job.set_clock(10_999);
        assert_eq!(of_work("holds"), 0.0);

        job.set_clock(11_000);
        let expected = [
            ("lag_seconds", 9.0),
            ("pending_bundles", 5.0),
            ("holds", 3.0),
            ("timers", 6.0),
            ("dropped_tokens", 1.0),
            ("late_bundles_total", 2.0),
            ("late_events_total", 7.0),
            ("outliers_total", 8.0),
        ];
        assert_eq!(expected.map(|(name, _)| (name, of_work(name))), expected);
        assert_eq!(
            ["queue_depth", "commits_total", "publications_total"]
                .map(|n| series.get(n, "engine=job")),
            [0.0, 5.0, job.engine.stats().publications as f64]
        );
        let manual = include_str!("../../docs/metrics.md");
        for series in series.0.borrow().keys() {
            assert!(manual.contains(series.split(' ').next().unwrap()), "{series} is undocumented");
        }

        for bundle in bundles.into_iter().chain(job.engine.reclaim().unwrap()) {
            _ = job.commit(Commit::completing(bundle));
        }
        job.close("source");
        job.fire();
        job.engine.shutdown(waterline::Shutdown::Cancel).wait().unwrap();
        assert_eq!(["pending_bundles", "holds", "timers"].map(of_work), [0.0; 3]);
    }
}

#[test]
fn a_stall_report_costs_no_allocation_for_each_commit() {
    let patience = Duration::from_secs(1);
    let mut job = Job::<()>::with(CHAIN, Way::Inline, |builder| builder.report_stalls(patience));
    let mut position = job.position("source");
    let before = thread_allocations();
    for at in 0..1000 {
        let commit = Commit::completing(position).remainder(ms(at));
        position = job.committer.commit(commit).unwrap().take_remainder().unwrap();
    }
    job.engine.flush().unwrap();
    assert_eq!(job.output("sink"), ms(999));
    let allocations = thread_allocations() - before;
    assert!(allocations < 100, "{allocations} allocations for 1,000 commits");
}
