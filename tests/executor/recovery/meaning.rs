//! Settings that change between runs, and what a restore takes for granted.

use std::io::{BufWriter, Write};
use std::sync::mpsc::{Sender, channel};

use waterline::executor::recovery::{Checkpoints, Storage};
use waterline::executor::{BoxError, Event, Feed, Job, Running, Sink, SourceOptions, Stream};
use waterline::source::{BoundedOutOfOrderness, WallClock};
use waterline::window::{
    Accumulation, Assigner, Count, IntervalWindow, Max, Min, Sessions, Sliding, Sum, TopN,
    Tumbling, Windowing,
};
use waterline::{ManualClock, Shutdown, Timer, Timestamp};

use super::support::{Memory, complete, crash, interrupt, refusal, source, tens, windows};
use crate::support::{Call, Item, Script, collect, ms, next, settle, span, start_at, values};

type Step = Box<dyn FnOnce(&mut Job, &Stream<Item>)>;

macro_rules! step {
    ($windowing:expr) => {
        Box::new(move |job: &mut Job, items: &Stream<Item>| _ = windows(job, items, $windowing))
            as Step
    };
}

fn counts<S: Assigner, E: std::fmt::Debug>(assigner: Result<S, E>) -> Windowing<S, Count> {
    Windowing::new(assigner.unwrap(), Count)
}

/// An assigner that does not describe itself.
struct Shifts(Tumbling);

impl Assigner for Shifts {
    type Window = IntervalWindow;

    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        self.0.assign(at)
    }
}

#[test]
fn a_change_of_meaning_is_refused_with_what_it_was_and_is() {
    let late = || tens(Count).with_allowed_lateness(span(5));
    let cases = [
        (
            step!(tens(Count)),
            step!(tens(Sum::new(|it: &Item| it.1.unsigned_abs()))),
            r#"was "Count" and is "Sum""#,
        ),
        (
            step!(tens(Min::new(|it: &Item| it.1))),
            step!(tens(Max::new(|it: &Item| it.1))),
            r#"was "Min" and is "Max""#,
        ),
        (
            step!(tens(TopN::new(1, |it: &Item| it.1))),
            step!(tens(TopN::new(2, |it: &Item| it.1))),
            "TopN(2)",
        ),
        (
            step!(tens(Count)),
            step!(counts(Tumbling::new(span(60)))),
            r#"was "tumbling 10 ms" and is "tumbling 60 ms""#,
        ),
        (
            step!(tens(Count)),
            step!(counts(Tumbling::new(span(10)).map(|it| it.aligned_to(ms(-3))))),
            "offset by 7 ms",
        ),
        (
            step!(counts(Sliding::new(span(20), span(10)))),
            step!(counts(Sessions::new(span(10)))),
            r#"was "sliding 20 ms every 10 ms" and is "sessions with a gap of 10 ms""#,
        ),
        (
            step!(counts(Tumbling::new(span(10)).map(Shifts))),
            step!(counts(Tumbling::new(span(60)).map(Shifts))),
            "Shifts",
        ),
        (
            step!(late().with_accumulation(Accumulation::Discarding)),
            step!(late()),
            r#"was "discarding" and is "accumulating""#,
        ),
    ];
    for (before, after, wanted) in cases {
        let storage = Memory::default();
        interrupt(storage.job(2), &[(1, 5, 1), (1, 5, 2)], before).unwrap();
        let error = interrupt(storage.job(1), &[], after).unwrap_err().to_string();
        assert!(error.contains("`step`") && error.contains(wanted), "{error}");
        assert_eq!(storage.open().newest().unwrap().number(), 1);
    }
}

#[test]
fn a_window_that_has_expired_stays_so_under_more_lateness() {
    let log = [(1, 0, 1), (1, 0, 2), (1, 0, 3), (1, 0, 15), (1, 0, 4), (1, 0, 25), (1, 0, 16)];
    let lenient = |lateness| tens(Count).with_allowed_lateness(span(lateness));
    for (before, restores) in [(0, 0), (5, 0), (0, 2)] {
        let storage = Memory::default();
        for lateness in [before].into_iter().chain([100].repeat(restores)) {
            interrupt(storage.job(2), &log[..4], |job, it| _ = windows(job, it, lenient(lateness)))
                .unwrap();
        }
        let panes = complete(storage.job(3), &log, |job, it| windows(job, it, lenient(100)));
        assert_eq!(panes.unwrap(), [(10, 1), (10, 2), (20, 1)], "from {before}");
    }
}

#[test]
fn a_generator_with_new_settings_goes_on_from_the_saved_watermark() {
    let storage = Memory::default();
    let run = |bound, times: &[i64]| {
        let mut job = storage.job(1);
        let generator = BoundedOutOfOrderness::new(span(bound));
        let (mut feed, _) = job.saved_source("read", generator, SourceOptions::new());
        let running = job.start().unwrap();
        let carried = times.iter().map(|&at| feed.push_at((), ms(at), ()).unwrap().watermark());
        let carried: Vec<_> = carried.map(Timestamp::as_millis).collect();
        running.handle().checkpoint().unwrap();
        crash(running, feed);
        carried
    };
    run(0, &[1]);
    assert_eq!(run(100, &[50, 2, 300, 0]), [1, 1, 1, 200]);
    assert_eq!(run(10, &[0, 310, 0]), [200, 200, 300]);
}

struct Clocked {
    feed: Feed<Item, WallClock, ()>,
    panes: std::sync::mpsc::Receiver<Event<(i64, u64)>>,
    running: Running,
    clock: ManualClock,
}

/// A source that follows the clock, restored a minute after an event at 1.
fn restored_a_minute_later() -> Clocked {
    let storage = Memory::default();
    let start = |now| {
        let mut job = storage.job(1);
        let generator = WallClock::new(span(0), span(100));
        let (feed, items) = job.saved_source("read", generator, SourceOptions::new());
        let panes = windows(&mut job, &items, tens(Count));
        let panes = collect(&mut job, "sink", &panes);
        let (running, clock) = start_at(job, now);
        Clocked { feed, panes, running, clock }
    };
    let Clocked { mut feed, running, .. } = start(1);
    feed.push_at((1, 0), ms(1), ()).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);
    start(60_001)
}

#[test]
fn a_generator_that_follows_the_clock_does_not_pass_the_backlog() {
    let Clocked { mut feed, panes, running, .. } = restored_a_minute_later();
    for at in [2, 3, 11, 12] {
        feed.push_at((1, 0), ms(at), ()).unwrap();
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&panes), [(0, 3), (10, 2)]);
}

#[test]
fn the_backlog_of_a_restored_partition_ends() {
    let endings: [fn(&mut Clocked); 3] = [
        |job| job.feed.set_backlogged(false).unwrap(),
        |job| _ = job.feed.push_at((2, 0), ms(59_500), ()).unwrap(),
        |job| job.clock.advance(span(60_001)),
    ];
    for end in endings {
        let mut job = restored_a_minute_later();
        end(&mut job);
        settle(&job.running);
        assert_eq!(next(&job.panes).into_value(), (0, 1));
        crash(job.running, job.feed);
    }
}

#[test]
fn processing_time_goes_on_after_a_restore_on_an_earlier_clock() {
    const HOUR: i64 = 3_600_000;
    let storage = Memory::default();
    let start = |now| {
        let mut job = storage.job(2);
        let (feed, items) = source(&mut job, "read");
        let script = Script::new(|call, _, cx| {
            match call {
                Call::Event(_) => cx.set_timer(Timer::processing(cx.processing_time() + span(10))),
                Call::Timer(timer) => cx.emit(timer.at(), Timestamp::MAX),
            }
            Ok(())
        });
        let fired = job.saved_transform("script", &items, script);
        (feed, collect(&mut job, "sink", &fired), start_at(job, now))
    };
    let (mut feed, _fired, (running, _)) = start(2 * HOUR);
    feed.push_at((1, 0), ms(0), 1).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);

    let (feed, fired, (running, clock)) = start(HOUR);
    assert_eq!(running.handle().snapshot().processing_time(), ms(2 * HOUR));
    clock.advance(span(60_000));
    assert_eq!(next(&fired).into_value(), ms(2 * HOUR + 10));
    crash(running, feed);
}

#[test]
fn a_sink_must_say_what_it_does_at_a_checkpoint() {
    struct Buffering(BufWriter<Vec<u8>>);

    impl Sink<Item> for Buffering {
        fn write(&mut self, events: &[Event<Item>]) -> Result<(), BoxError> {
            Ok(events.iter().try_for_each(|event| writeln!(self.0, "{:?}", event.value()))?)
        }
    }

    let with_sink = |mut job: Job| {
        let (feed, items) = source(&mut job, "read");
        job.sink("buffering", &items, Buffering(BufWriter::new(Vec::new())));
        feed.close();
        job
    };
    let refusal = refusal(with_sink(Memory::default().job(1)));
    assert!(refusal.contains("`buffering`") && refusal.contains("`on_checkpoint`"), "{refusal}");
    with_sink(Job::new()).start().unwrap().join(Shutdown::Wait).unwrap();
}

/// Reports each checkpoint that a sink hears of.
struct Checkpointed(Sender<()>);

impl Sink<Item> for Checkpointed {
    fn write(&mut self, _: &[Event<Item>]) -> Result<(), BoxError> {
        Ok(())
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(self.0.send(())?)
    }
}

#[test]
fn checkpoints_are_taken_every_ten_seconds_by_default() {
    let storage = Memory::default();
    let mut job = storage.job(1);
    let ((feed, items), (sender, heard)) = (source(&mut job, "read"), channel());
    job.sink("sink", &items, Checkpointed(sender));
    let (running, clock) = start_at(job, 0);
    assert_eq!(running.handle().checkpoint().unwrap(), 1);
    clock.advance(span(9_999));
    running.handle().settle().unwrap();
    assert_eq!(running.handle().checkpoint().unwrap(), 2);
    heard.try_iter().for_each(drop);
    clock.advance(span(10_000));
    running.handle().settle().unwrap();
    assert_eq!(heard.try_iter().count(), 1);
    assert!(storage.0.lock().unwrap().contains_key("checkpoint-3"));
    crash(running, feed);
}

#[test]
fn opening_removes_what_the_manifest_does_not_name() {
    let mut storage = Memory::default();
    for _ in 0..2 {
        interrupt(storage.job(1), &[], |_, _| ()).unwrap();
    }
    for stale in ["checkpoint-1", "checkpoint-3"] {
        storage.write(stale, b"left by a crash").unwrap();
    }
    drop(Checkpoints::in_storage(storage.clone()).unwrap());
    assert_eq!(storage.list().unwrap(), ["checkpoint-2", "manifest"]);
}
