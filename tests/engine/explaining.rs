//! What `explain` says, in values and in words.

use std::time::Duration;

use waterline::{Bundle, Commit, Engine, Explanation, RestraintKind, Timer};

use crate::support::{Job, MAX, graph, ms};

fn explain(job: &Job, name: &str) -> Explanation<&'static str> {
    job.engine.explain(job.id(name)).wait().unwrap().unwrap()
}

#[test]
fn a_late_bundle_on_an_idle_path_does_not_hide_the_hold_that_binds() {
    let mut job = Job::new(&["quiet", "busy", "window: quiet", "join: window busy"]);
    _ = job.commit(job.at("window", "k").hold(ms(40)));
    job.idle("quiet", 100);
    job.advance("busy", 500);
    let late = job.emit("quiet", 10);

    let explanation = explain(&job, "join");
    assert_eq!(
        (explanation.cause().kind(), explanation.watermark()),
        (RestraintKind::Hold, ms(40))
    );
    _ = job.commit(job.at("window", "k").release_hold());
    let explanation = explain(&job, "join");
    assert_eq!((explanation.cause().bundle(), explanation.watermark()), (Some(late.id()), ms(100)));
}

#[test]
fn why_stuck() {
    let mut job = Job::new(&["source", "map: source", "aggregate: map", "sink: aggregate"]);
    _ = job.commit(job.at("aggregate", "k7").hold(ms(120)));
    _ = job.commit(job.at("aggregate", "k8").hold(ms(950)));
    _ = job.advance_with("source", 900, |commit| commit.partition("eu-3"));
    job.set_clock(30_000);

    let explanation = explain(&job, "sink");
    let cause = explanation.cause();
    assert_eq!((cause.transform(), cause.kind()), (job.id("aggregate"), RestraintKind::Hold));
    assert_eq!((cause.key(), cause.at()), (Some(&"k7"), ms(120)));
    assert_eq!((cause.age(), cause.is_dropped()), (Duration::from_secs(30), false));
    assert_eq!(explanation.path(), [job.id("aggregate"), job.id("sink")]);
    assert_eq!(
        explanation.to_string(),
        "`sink` is held at 1970-01-01T00:00:00.120Z by a hold for key \"k7\" in `aggregate` at \
         1970-01-01T00:00:00.120Z, there for 30s (aggregate -> sink)"
    );

    _ = job.commit(job.at("aggregate", "k7").release_hold());
    let explanation = explain(&job, "sink");
    let cause = explanation.cause();
    assert_eq!((cause.transform(), cause.kind()), (job.id("source"), RestraintKind::Partition));
    assert_eq!((cause.partition(), cause.at()), (Some("eu-3"), ms(900)));
    assert_eq!(explanation.path(), job.engine.graph().transforms());
}

#[test]
fn age_runs_from_when_a_thing_got_to_its_time() {
    type Place = fn(&mut Job, i64);
    let ways: [Place; 3] = [
        |job, at| job.advance("source", at),
        |job, at| drop(job.commit(job.at("sink", "k").hold(ms(at)))),
        |job, at| job.set("sink", "k", Timer::event(ms(5000)).with_output(ms(at))),
    ];
    for (way, place) in ways.into_iter().enumerate() {
        let mut job = Job::new(&["source", "sink: source"]);
        let age = |job: &Job| explain(job, "sink").cause().age().as_millis();
        job.set_clock(1000);
        place(&mut job, 10);
        if way > 0 {
            job.advance("source", 900);
        }
        job.set_clock(3000);
        place(&mut job, 10);
        assert_eq!(age(&job), 2000, "way {way}: saying it again is not progress");
        place(&mut job, 20);
        job.set_clock(3500);
        assert_eq!(age(&job), 500, "way {way}");
    }
}

#[test]
fn a_timer_says_what_it_waits_for() {
    let mut job = Job::new(&["source", "sink: source"]);
    let says = |job: &Job, words: &str| {
        let sentence = explain(job, "sink").to_string();
        assert!(sentence.contains("a timer in event time for key \"k\" in `sink`"), "{sentence}");
        assert!(sentence.contains(words), "{sentence}");
    };
    job.set("sink", "k", Timer::event(ms(100)).with_output(ms(10)));
    job.advance("source", 50);
    says(&job, "waits for the input watermark, at 1970-01-01T00:00:00.050Z");
    job.advance("source", 200);
    says(&job, "it is due, and not yet taken");
    let [delivery] = job.take();
    says(&job, "handed out, and not yet finished");
    drop(delivery);
    says(&job, "its token was dropped, so call `reclaim`");
    assert!(job.engine.reclaim().unwrap().is_empty());
    says(&job, "it is due, and not yet taken");
}

#[test]
fn an_idle_position_does_not_hold_an_active_one() {
    let graph = graph(&["source"]);
    let source = graph.transforms()[0];
    let mut builder = Engine::<()>::builder(graph);
    let [quiet, busy] = [10, 9000].map(|at| builder.initial_bundle(source, ms(at)).unwrap());
    let (engine, _) = builder.inline().unwrap();
    let idle = |position: Bundle| {
        let at = position.earliest();
        let commit = Commit::completing(position).remainder(at).idle();
        engine.committer().commit(commit).unwrap().take_remainder().unwrap()
    };

    let _quiet = idle(quiet);
    let why = engine.explain(source).wait().unwrap().unwrap();
    assert_eq!((why.watermark(), why.cause().bundle()), (ms(9000), Some(busy.id())));
    assert!(!engine.watermarks(source).unwrap().is_idle());
    let busy = idle(busy);
    let why = engine.explain(source).wait().unwrap().unwrap();
    assert_eq!((why.watermark(), why.cause().bundle()), (ms(9000), Some(busy.id())));
    assert!(why.to_string().ends_with("; the source is idle"), "{why}");
}

#[test]
fn a_window_behind_an_idle_source_names_that_source_and_the_cure() {
    let mut job = Job::new(&["a", "b", "parse: a", "window: parse", "both: window b"]);
    job.set("window", "k", Timer::event(ms(99)));
    job.advance("b", 5000);
    job.advance("a", 10);
    assert_eq!(explain(&job, "both").idle_source(), None);
    job.idle("a", 10);
    let why = explain(&job, "both");
    assert_eq!((why.cause().key(), why.idle_source()), (Some(&"k"), Some(job.id("a"))));
    let cure = "its source `a` is idle, so give that a generator that follows the clock";
    assert!(why.to_string().contains(cure), "{why}");
}

#[test]
fn there_is_nothing_to_explain_once_done() {
    let mut job = Job::new(&["source", "sink: source"]);
    assert!(explain(&job, "sink").to_string().contains("held at the start of time"));
    job.close("source");
    assert!(job.engine.explain(job.id("sink")).wait().unwrap().is_none());
}

#[test]
fn what_outlives_the_watermark_is_named_from_upstream_down() {
    let mut job = Job::new(&["source", "work: source", "sink: work"]);
    let timer = Timer::processing(ms(50));
    job.set("work", "k", timer);
    let empty = job.emit("work", MAX.as_millis());
    job.close("source");

    let why = explain(&job, "sink");
    assert_eq!((why.watermark(), why.cause().timer()), (MAX, Some(timer)));
    assert_eq!(why.path(), [job.id("work"), job.id("sink")]);
    let words = "`sink` is at the end of time, and kept from being done by a timer in processing";
    assert!(why.to_string().starts_with(words), "{why}");

    job.set_clock(51);
    assert_eq!(job.fire(), [timer]);
    assert_eq!(explain(&job, "sink").cause().bundle(), Some(empty.id()));
    _ = job.commit(Commit::completing(empty));
    assert!(job.engine.explain(job.id("sink")).wait().unwrap().is_none());
}
