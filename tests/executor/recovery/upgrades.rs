//! Converting a step's state from one version to the next.

use std::convert::identity;

use waterline::Shutdown;
use waterline::executor::recovery::{Checkpoints, TwoPhaseSink, Upgrade};
use waterline::executor::{BoxError, Event, Job, Sink, SourceOptions, Stream};
use waterline::source::{Adaptive, BoundedOutOfOrderness};
use waterline::window::{Accumulation, Count, IntervalWindow, Sum, Tumbling, Windowing};

use super::support::{Keep, Memory, complete, interrupt, tens, windows};
use crate::support::{Call, Item, Script, ms, span};

const LOG: [(u32, i64, i64); 4] = [(1, 1, 1), (1, 1, 2), (1, 1, 12), (1, 5, 3)];

fn job(checkpoints: Checkpoints) -> Job {
    Job::with_checkpoints(checkpoints).threads(2)
}

fn keep<S>(job: &mut Job, items: &Stream<Item>, state: Option<S>) -> Stream<S>
where
    S: Clone + serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    job.saved_transform("step", items, Keep(state))
}

fn to_text() -> Upgrade {
    Upgrade::transform(identity::<u32>, |number: u8| number.to_string(), identity::<Item>)
}

fn doubling() -> Upgrade {
    Upgrade::transform(identity::<u32>, |text: String| text.repeat(2), identity::<Item>)
}

fn seven() -> Memory {
    let storage = Memory::default();
    interrupt(storage.job(2), &LOG[..1], |job, items| _ = keep(job, items, Some(7_u8))).unwrap();
    storage
}

fn text(checkpoints: Checkpoints) -> Result<Vec<String>, String> {
    complete(job(checkpoints), &LOG[..2], |job, items| keep(job, items, None))
        .map_err(|error| error.to_string())
}

#[test]
fn upgrades_run_in_order_and_only_once() {
    let both = |storage: &Memory| {
        storage.open().upgrade("step", 2, doubling()).upgrade("step", 1, to_text())
    };
    assert_eq!(text(both(&seven())).unwrap(), ["77"]);

    let storage = seven();
    interrupt(job(both(&storage)), &[], |job, items| _ = keep(job, items, None::<String>)).unwrap();
    assert!(
        text(storage.open()).unwrap_err().contains("has version 2 of it and the job has version 0")
    );
    assert_eq!(text(storage.open().upgrade("step", 2, doubling())).unwrap(), ["77"]);
}

#[test]
fn an_upgrade_that_does_not_fit_is_refused_and_the_state_is_kept() {
    let storage = seven();
    let sink = || Upgrade::sink(identity::<u8>);
    let cases = [
        (storage.open().upgrade("step", 2, doubling()), "no upgrade to version 1"),
        (storage.open().upgrade("step", 1, doubling()), "in the upgrade to version 1"),
        (storage.open().upgrade("step", 1, sink()), "was a transform and is a sink"),
        (storage.open().upgrade("step", 0, to_text()), "count from 1"),
        (storage.open().upgrade("stpe", 1, to_text()), "`stpe` has an upgrade"),
    ];
    for (checkpoints, wanted) in cases {
        let error = text(checkpoints).unwrap_err();
        assert!(error.contains(wanted), "{error}");
    }
    assert_eq!(text(storage.open().upgrade("step", 1, to_text())).unwrap(), ["7"]);
}

#[test]
fn a_renamed_step_keeps_its_state() {
    let states = complete(job(seven().open().rename("step", "new")), &LOG[..2], |job, items| {
        job.saved_transform("new", items, Keep(None::<u8>))
    });
    assert_eq!(states.unwrap(), [7]);
}

#[test]
fn deferred_events_are_converted() {
    let script = || {
        Script::new(|call, opened, cx| {
            match call {
                Call::Event(event) if event.value().1 == 5 => *opened = Some(0),
                Call::Event(event) if opened.is_some() => cx.emit(event.value().1, event.at()),
                _ => cx.defer(),
            }
            Ok(())
        })
    };
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..2], |job, it| _ = job.saved_transform("step", it, script()))
        .unwrap();
    let upgrade =
        Upgrade::transform(identity::<u32>, identity::<i64>, |it: Item| (it.0, 100 * it.1));
    let job = job(storage.open().upgrade("step", 1, upgrade));
    let amounts = complete(job, &LOG, |job, items| job.saved_transform("step", items, script()));
    assert_eq!(amounts.unwrap(), [100, 100, 1]);
}

#[test]
fn a_window_can_have_another_aggregate() {
    fn retracting<G>(windowing: Windowing<Tumbling, G>) -> Windowing<Tumbling, G> {
        windowing.with_allowed_lateness(span(50)).with_accumulation(Accumulation::Retracting)
    }
    let sums = || tens(Sum::new(|item: &Item| item.1));
    let upgraded = |storage: Memory| {
        let upgrade =
            Upgrade::window(identity::<u32>, |_: &IntervalWindow, count: u64| 100 * count);
        job(storage.open().upgrade("step", 1, upgrade))
    };

    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..1], |job, it| _ = windows(job, it, tens(Count))).unwrap();
    let panes = complete(upgraded(storage), &LOG, |job, it| windows(job, it, sums()));
    assert_eq!(panes.unwrap(), [(0, 101), (10, 1)]);

    // The first is the retraction of the pane from before the upgrade.
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..3], |job, it| _ = windows(job, it, retracting(tens(Count))))
        .unwrap();
    let panes = complete(upgraded(storage), &LOG, |job, it| windows(job, it, retracting(sums())));
    assert_eq!(panes.unwrap(), [(0, 200), (0, 205), (10, 100)]);
}

#[test]
fn a_window_can_have_another_assigner_only_by_choice() {
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..2], |job, it| _ = windows(job, it, tens(Count))).unwrap();
    let run = |upgrade| {
        let minutes = Windowing::new(Tumbling::new(span(60)).unwrap(), Count);
        let job = job(storage.open().upgrade("step", 1, upgrade));
        complete(job, &LOG[..3], |job, items| windows(job, items, minutes))
    };
    let same = || Upgrade::window(identity::<u32>, |_: &IntervalWindow, count: u64| count);
    assert!(run(same()).unwrap_err().to_string().contains("keeping_open_windows"));
    assert_eq!(run(same().keeping_open_windows()).unwrap(), [(0, 2), (0, 1)]);
}

#[test]
fn two_keys_may_not_become_one() {
    for lateness in [0, 5] {
        let (storage, log) = (Memory::default(), [(1, 0, 1), (2, 0, 1)]);
        let counts = || tens(Count).with_allowed_lateness(span(lateness));
        interrupt(storage.job(2), &log, |job, it| _ = windows(job, it, counts())).unwrap();
        let upgrade = Upgrade::window(|_: u32| 0, |_: &IntervalWindow, count: u64| count);
        let job = job(storage.open().upgrade("step", 1, upgrade));
        let error = complete(job, &log, |job, it| windows(job, it, counts())).unwrap_err();
        assert!(error.to_string().contains("two keys are read as 0"), "{error}");
    }
}

#[test]
fn a_join_keeps_its_events() {
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..1], |job, items| {
        let side = (items, |item: &Item| item.0);
        job.saved_interval_join("step", side, side, span(0), span(5), |_, _| ());
    })
    .unwrap();
    let upgrade =
        Upgrade::join(|_: u32| (), |left: Item| format!("old {}", left.1), identity::<Item>);
    let pairs =
        complete(job(storage.open().upgrade("step", 1, upgrade)), &LOG[..2], |job, items| {
            let texts = job.map("texts", items, |item| format!("new {}", item.1));
            let left = |text: &String, _: &Item| text.clone();
            job.saved_interval_join(
                "step",
                (&texts, |_| ()),
                (items, |_| ()),
                span(0),
                span(5),
                left,
            )
            .0
        });
    assert_eq!(pairs.unwrap(), ["old 1", "new 1"]);
}

#[test]
fn a_source_can_have_another_kind_of_generator_and_position() {
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..3], |_, _| ()).unwrap();
    let adaptive = || Adaptive::new(0.1).unwrap();
    let upgrade = Upgrade::source(
        move |_: BoundedOutOfOrderness| adaptive(),
        |line: usize| format!("line {line}"),
    );
    let mut job = job(storage.open().upgrade("read", 1, upgrade));
    let (mut feed, _) = job.saved_source("read", adaptive(), SourceOptions::new());
    assert_eq!(feed.position(), Some("line 3".to_owned()));
    let running = job.start().unwrap();
    assert_eq!(feed.push_at((), ms(0), String::new()).unwrap().watermark(), ms(12));
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_sink_is_given_what_it_prepared_in_the_new_type() {
    /// Prepares its value, and expects to resume from the second.
    struct Constant<P>(P, Option<P>);

    impl<P: Send + 'static> Sink<Item> for Constant<P> {
        fn write(&mut self, _: &[Event<Item>]) -> Result<(), BoxError> {
            Ok(())
        }
    }

    impl<P> TwoPhaseSink<Item> for Constant<P>
    where
        P: Copy + PartialEq + serde::Serialize + serde::de::DeserializeOwned + Send + 'static,
    {
        type Prepared = P;

        fn prepare(&mut self) -> Result<P, BoxError> {
            Ok(self.0)
        }

        fn publish(&mut self, _: &P) -> Result<(), BoxError> {
            Ok(())
        }

        fn resume(&mut self, last: Option<P>) -> Result<(), BoxError> {
            if last == self.1 { Ok(()) } else { Err("it resumed from another value".into()) }
        }
    }

    let storage = Memory::default();
    interrupt(storage.job(1), &[], |job, it| job.saved_sink("sink", it, Constant(65_u8, None)))
        .unwrap();
    let job = job(storage.open().upgrade("sink", 1, Upgrade::sink(|byte: u8| char::from(byte))));
    interrupt(job, &[], |job, it| job.saved_sink("sink", it, Constant('B', Some('A')))).unwrap();
}
