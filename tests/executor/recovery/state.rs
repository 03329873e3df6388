//! What a restored job has.

use std::sync::mpsc::{Sender, channel};
use std::thread;

use waterline::executor::recovery::{CheckpointError, TwoPhaseSink};
use waterline::executor::{BoxError, Event, FeedError, Job, JobError, Sink, Source, SourceOptions};
use waterline::source::{BoundedOutOfOrderness, Guard, SourceError};
use waterline::window::{Accumulation, Timing, Trigger};
use waterline::{Shutdown, Timer, Timestamp};

use super::support::{Counted, Memory, Published, crash, push, rows, source};
use crate::support::{
    Call, Gate, Item, Script, collect, id, marks, ms, next, settle, span, start_at, tumbling,
    until, values,
};

/// An amount of 1 holds, 2 is deferred until the state is set, and 3 sets it at processing time 50.
fn restrained() -> Script<i64> {
    Script::new(|call, state, cx| {
        cx.count("calls", 1);
        match call {
            Call::Event(event) => match event.value().1 {
                1 => cx.hold(event.at()),
                2 if state.is_none() => cx.defer(),
                3 => cx.set_timer(Timer::processing(ms(50)).with_id(7).with_namespace(-4)),
                amount => {
                    cx.release_hold();
                    cx.emit(amount, event.at());
                }
            },
            Call::Timer(timer) => {
                *state = Some(0);
                cx.emit(i64::from(timer.id()) * timer.namespace(), cx.output_watermark());
            }
        }
        Ok(())
    })
}

#[test]
fn holds_deferred_events_timers_and_counts_are_restored() {
    let log = [(1, 1, 10), (2, 2, 20), (2, 3, 30), (3, 9, 100), (3, 8, 90), (1, 5, 100)];
    let (storage, output) = (Memory::default(), Published::new());
    let start = |threads| {
        let mut job = storage.job(threads);
        let (feed, items) = source(&mut job, "read");
        let amounts = job.saved_transform("script", &items, restrained());
        output.attach(&mut job, "sink", &amounts);
        (feed, start_at(job, 0))
    };
    let (mut feed, (running, _)) = start(1);
    push(&mut feed, &log[..5]).unwrap();
    assert_eq!(running.handle().checkpoint().unwrap(), 1);
    assert_eq!(output.values(), [9, 8]);
    crash(running, feed);

    // The second restore is from a checkpoint that a restored job took.
    for threads in [3, 2] {
        let (feed, (running, _)) = start(threads);
        assert_eq!(feed.position(), Some(5));
        running.handle().checkpoint().unwrap();
        let (read, script) = (marks(&running, "read"), marks(&running, "script"));
        assert_eq!([read.output(), script.input(), script.output()], [ms(100), ms(10), ms(10)]);
        let stats = running.handle().transform_stats(id(&running, "script")).unwrap();
        assert_eq!((stats.holds, stats.timers, stats.late_events), (1, 1, 1));
        assert_eq!(running.handle().transform_stats(id(&running, "read")).unwrap().late_events, 1);
        crash(running, feed);
    }

    let (mut feed, (running, clock)) = start(4);
    clock.set(ms(51));
    settle(&running);
    assert_eq!(marks(&running, "script").output(), ms(10));
    push(&mut feed, &log).unwrap();
    feed.close();
    assert_eq!(running.join(Shutdown::Wait).unwrap().counter("script", "calls"), 9);
    assert_eq!(output.values(), [9, 8, -28, 2, 5]);
}

#[test]
fn a_synchronized_timer_waits_for_the_restored_timers_upstream() {
    let (storage, gate) = (Memory::default(), Gate::new());
    let start = |now| {
        let (mut job, gate) = (storage.job(2), gate.clone());
        let (feed, items) = source(&mut job, "read");
        let up = Script::new(move |call, _, cx| {
            match call {
                Call::Event(_) => cx.set_timer(Timer::processing(ms(100))),
                Call::Timer(_) => gate.pass(),
            }
            cx.emit((1, 0), ms(0));
            Ok(())
        });
        let down = Script::new(|call, _, cx| {
            match call {
                Call::Event(_) => cx.set_timer(Timer::synchronized(ms(200))),
                Call::Timer(_) => cx.emit((), ms(0)),
            }
            Ok(())
        });
        let up = job.saved_transform("up", &items, up);
        let down = job.saved_transform("down", &up, down);
        (feed, collect(&mut job, "sink", &down), start_at(job, now).0)
    };
    let (mut feed, _fired, running) = start(0);
    push(&mut feed, &[(1, 0, 0)]).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);

    let (feed, fired, running) = start(1000);
    gate.step();
    let synchronized = marks(&running, "down").synchronized_input();
    gate.step();
    assert!(synchronized <= ms(100), "{synchronized}");
    next(&fired);
    crash(running, feed);
}

#[test]
fn a_window_that_had_expired_is_not_opened_again() {
    let (storage, output) = (Memory::default(), Published::new());
    let start = |threads| {
        let mut job = Job::with_checkpoints(storage.open().every(span(0))).threads(threads);
        let [(fast, first), (slow, second)] = ["fast", "slow"].map(|it| source(&mut job, it));
        let rows = rows(&mut job, "windows", &first.union(&second));
        output.attach(&mut job, "sink", &rows);
        (fast, slow, job.start().unwrap())
    };
    let (mut fast, mut slow, running) = start(4);
    slow.set_idle(true).unwrap();
    push(&mut fast, &[(1, 1, 0), (1, 1, 50)]).unwrap();
    settle(&running);
    slow.set_idle(false).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, [fast, slow]);

    let (fast, mut slow, running) = start(1);
    push(&mut slow, &[(1, 1, 5)]).unwrap();
    [fast, slow].into_iter().for_each(Counted::close);
    assert_eq!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped"), 1);
    assert_eq!(output.values(), [(1, 0, [1, 1]), (1, 50, [1, 1])]);
}

#[test]
fn a_trigger_goes_on_with_its_deadline_and_its_panes() {
    let (storage, output) = (Memory::default(), Published::new());
    let start = |now| {
        let mut job = storage.job(2);
        let (feed, items) = source(&mut job, "read");
        let early = Trigger::at_watermark().early(Trigger::after(span(50)));
        let windowing = tumbling(10).with_trigger(early).unwrap();
        let windowing = windowing.with_accumulation(Accumulation::Retracting);
        let (panes, _) = job.saved_window("windows", &items, |item| item.0, windowing);
        output.attach(&mut job, "sink", &panes);
        (feed, collect(&mut job, "seen", &panes), start_at(job, now))
    };
    let log = [(1, 5, 1), (1, 6, 2)];
    let (mut feed, _seen, (running, _)) = start(0);
    push(&mut feed, &log[..1]).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);

    let (feed, seen, (running, _)) = start(60);
    next(&seen);
    running.handle().checkpoint().unwrap();
    crash(running, feed);

    let (mut feed, _seen, (running, _)) = start(70);
    push(&mut feed, &log).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let panes = output.values().into_iter();
    let panes: Vec<_> =
        panes.map(|it| (it.accumulator[1], it.timing, it.is_retraction())).collect();
    let wanted = [(5, Timing::Early, false), (5, Timing::Early, true), (11, Timing::OnTime, false)];
    assert_eq!(panes, wanted);
}

#[test]
fn a_join_keeps_the_events_that_can_still_match() {
    let (storage, output) = (Memory::default(), Published::new());
    let start = |threads| {
        let mut job = storage.job(threads);
        let [(left, lefts), (right, rights)] = ["left", "right"].map(|it| source(&mut job, it));
        let (key, pair) = (|item: &Item| item.0, |left: &Item, right: &Item| (left.1, right.1));
        let (pairs, ..) =
            job.saved_interval_join("join", (&lefts, key), (&rights, key), span(0), span(9), pair);
        output.attach(&mut job, "sink", &pairs);
        ([left, right], job.start().unwrap())
    };
    let (lefts, rights) =
        ([(1, 10, 0), (2, 20, 5), (3, 30, 6)], [(1, 1, 3), (3, 3, 7), (2, 2, 14)]);
    let ([mut left, mut right], running) = start(3);
    push(&mut left, &lefts[..2]).and_then(|()| push(&mut right, &rights[..2])).unwrap();
    running.handle().checkpoint().unwrap();
    push(&mut right, &rights).unwrap();
    crash(running, [left, right]);

    let ([mut left, mut right], running) = start(2);
    push(&mut left, &lefts).and_then(|()| push(&mut right, &rights)).unwrap();
    [left, right].into_iter().for_each(Counted::close);
    running.join(Shutdown::Wait).unwrap();
    let mut pairs = output.values();
    pairs.sort_unstable();
    assert_eq!(pairs, [(10, 1), (20, 2), (30, 3)]);
}

fn partitioned(
    job: &mut Job,
    options: SourceOptions,
) -> Source<Item, BoundedOutOfOrderness, usize> {
    job.saved_partitioned_source("read", options).0
}

fn add(source: &Source<Item, BoundedOutOfOrderness, usize>, name: &str) -> Counted {
    source.add(name, BoundedOutOfOrderness::new(span(5))).unwrap()
}

/// `a` is open at 95, `b` at 45, and `c` has been closed.
fn three_partitions() -> Memory {
    let storage = Memory::default();
    let mut job = storage.job(1);
    let source = partitioned(&mut job, SourceOptions::new());
    let (sender, heard) = channel();
    source.on_checkpoint(move |positions| {
        sender.send(positions.iter().map(|(name, at)| format!("{name}{at}")).collect()).unwrap();
    });
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|name| add(&source, name));
    c.set_position(7);
    let running = job.start().unwrap();
    push(&mut a, &[(0, 0, 90), (0, 0, 100)]).and_then(|()| push(&mut b, &[(0, 0, 50)])).unwrap();
    c.close();
    running.handle().checkpoint().unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<String>>(), ["a2b1c7"]);
    crash(running, (source, a, b));
    storage
}

#[test]
fn each_partition_has_its_position_and_generator_and_a_closed_one_stays_closed() {
    let mut job = three_partitions().job(1);
    let source = partitioned(&mut job, SourceOptions::new());
    let [mut a, mut c] = ["a", "c"].map(|name| add(&source, name));
    assert_eq!(source.saved_partitions(), ["b".into()]);
    assert_eq!([a.position(), c.position()], [Some(2), Some(7)]);
    assert_eq!([a.is_finished(), c.is_finished()], [false, true]);
    assert!(source.add("a", BoundedOutOfOrderness::ascending()).is_err());

    let running = job.start().unwrap();
    assert_eq!(c.push_at((0, 0), ms(0), 8), Err(FeedError::Partition(SourceError::Finished)));
    assert_eq!(a.push_at((0, 0), ms(60), 3).unwrap().watermark(), ms(45));
    add(&source, "b").close();
    assert_eq!(a.push_at((0, 0), ms(60), 4).unwrap().watermark(), ms(95));
    [a, c].into_iter().for_each(Counted::close);
    source.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn an_open_partition_is_not_given_up_silently() {
    let mut job = three_partitions().job(1);
    let source = partitioned(&mut job, SourceOptions::new());
    add(&source, "a").close();
    source.close();
    let error = job.start().unwrap().join(Shutdown::Wait).unwrap_err().to_string();
    assert!(error.contains("the open partition `b`"), "{error}");
}

#[test]
fn the_options_are_those_of_the_restored_job() {
    let mut job = three_partitions().job(1);
    let options = SourceOptions::new().idle_timeout(span(10)).guard(Guard::max_skew(span(1000)));
    let source = partitioned(&mut job, options);
    let [mut a, b] = ["a", "b"].map(|name| add(&source, name));
    let (running, clock) = start_at(job, 0);
    assert_eq!(a.push_at((0, 0), ms(5000), 3).unwrap().outlier(), Some(ms(5000)));
    clock.set(ms(11));
    running.handle().settle().unwrap();
    assert!(marks(&running, "read").output() >= ms(95));
    crash(running, (source, a, b));
}

#[test]
fn periodic_calls_fall_on_the_same_events() {
    let storage = Memory::default();
    let mut carried = Vec::new();
    for next in 0..7 {
        let mut job = storage.job(1);
        let options = SourceOptions::new().tick_every_events(3);
        let (mut feed, _) = job.saved_source("read", BoundedOutOfOrderness::ascending(), options);
        let running = job.start().unwrap();
        carried.push(feed.push_at((), ms(next), ()).unwrap().watermark());
        running.handle().checkpoint().unwrap();
        crash(running, feed);
    }
    let start = Timestamp::MIN;
    assert_eq!(carried, [start, start, start, ms(2), ms(2), ms(2), ms(5)]);
}

/// Reports each call but `write`.
struct Calls(Sender<&'static str>);

impl<T> Sink<T> for Calls {
    fn write(&mut self, _: &[Event<T>]) -> Result<(), BoxError> {
        Ok(())
    }

    fn advance(&mut self, _: Timestamp) -> Result<(), BoxError> {
        Ok(self.0.send("advance")?)
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(self.0.send("checkpoint")?)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(self.0.send("finish")?)
    }
}

impl<T> TwoPhaseSink<T> for Calls {
    type Prepared = ();

    fn prepare(&mut self) -> Result<(), BoxError> {
        Ok(self.0.send("prepare")?)
    }

    fn publish(&mut self, (): &()) -> Result<(), BoxError> {
        Ok(self.0.send("publish")?)
    }

    fn resume(&mut self, _: Option<()>) -> Result<(), BoxError> {
        Ok(self.0.send("resume")?)
    }
}

fn calls(mut job: Job) -> Vec<&'static str> {
    let ((feed, items), (sender, calls)) = (source(&mut job, "read"), channel());
    job.saved_sink("sink", &items, Calls(sender));
    feed.close();
    job.start().unwrap().join(Shutdown::Wait).unwrap();
    calls.iter().collect()
}

#[test]
fn a_job_that_has_finished_changes_nothing_when_it_is_run_again() {
    let storage = Memory::default();
    let first = ["resume", "advance", "finish", "prepare", "publish"];
    assert_eq!(calls(Job::with_checkpoints(storage.open().note("hello"))), first);
    let files = storage.0.lock().unwrap().clone();
    let checkpoints = storage.open();
    let newest = checkpoints.newest().unwrap();
    assert_eq!((newest.number(), newest.is_finished(), newest.note()), (1, true, "hello"));

    assert_eq!(calls(Job::with_checkpoints(checkpoints.every(span(0)))), ["publish", "resume"]);
    assert_eq!(*storage.0.lock().unwrap(), files);
}

#[test]
fn a_job_that_had_finished_still_waits_for_its_feed_to_close_or_fail() {
    let storage = Memory::default();
    calls(storage.job(1));
    // Only in some rounds does `join` get far enough ahead of the feeder.
    for round in 0..100 {
        let mut job = storage.job(1);
        let ((feed, items), (sender, _calls)) = (source(&mut job, "read"), channel());
        job.saved_sink("sink", &items, Calls(sender));
        let running = job.start().unwrap();
        let handle = running.handle().clone();
        let joined = thread::spawn(|| running.join(Shutdown::Wait));
        let is_done = || handle.snapshot().iter().all(|(_, marks)| marks.is_done());
        until(|| is_done() || joined.is_finished());
        if round % 2 == 0 {
            feed.close();
            joined.join().unwrap().unwrap();
        } else {
            feed.fail("the input is another one");
            let error = joined.join().unwrap().unwrap_err().to_string();
            assert!(error.contains("the input is another one"), "{error}");
        }
    }
}

#[test]
fn without_checkpoints_a_saved_sink_publishes_at_the_end() {
    assert_eq!(calls(Job::new()), ["resume", "advance", "finish", "prepare", "publish"]);
    let running = Job::new().start().unwrap();
    assert!(matches!(running.handle().checkpoint(), Err(CheckpointError::NotEnabled)));
}

#[test]
fn an_ordinary_sink_sees_repeats_and_a_two_phase_sink_none() {
    let (storage, output, mut seen) = (Memory::default(), Published::new(), Vec::new());
    let log = [(1, 1, 0), (1, 2, 10), (1, 3, 20)];
    for is_last in [false, true] {
        let mut job = storage.job(2);
        let (mut feed, items) = source(&mut job, "read");
        let rows = rows(&mut job, "windows", &items);
        let ordinary = collect(&mut job, "ordinary", &rows);
        output.attach(&mut job, "sink", &rows);
        let running = job.start().unwrap();
        push(&mut feed, &log[..2]).unwrap();
        running.handle().checkpoint().unwrap();
        push(&mut feed, &log).unwrap();
        if is_last {
            feed.close();
            running.join(Shutdown::Wait).unwrap();
        } else {
            settle(&running);
            crash(running, feed);
        }
        seen.extend(values(&ordinary).iter().map(|row| row.1));
    }
    assert_eq!(seen, [0, 10, 10, 20]);
    assert_eq!(output.values().iter().map(|row| row.1).collect::<Vec<_>>(), [0, 10, 20]);
}

#[test]
fn the_interval_goes_by_the_engines_clock() {
    let mut job = Job::with_checkpoints(Memory::default().open().every(span(3_600_000)));
    let ((feed, items), (sender, calls)) = (source(&mut job, "read"), channel());
    job.sink("sink", &items, Calls(sender));
    let (running, clock) = start_at(job, 0);
    assert_eq!(next(&calls), "checkpoint", "the call at the start");
    assert_eq!((running.handle().checkpoint().unwrap(), next(&calls)), (1, "checkpoint"));
    clock.advance(span(3_599_999));
    assert_eq!((running.handle().checkpoint().unwrap(), next(&calls)), (2, "checkpoint"));
    clock.advance(span(3_600_000));
    assert_eq!(next(&calls), "checkpoint");

    feed.fail("no more");
    let handle = running.handle().clone();
    assert!(matches!(running.join(Shutdown::Wait), Err(JobError::Failed { .. })));
    assert!(matches!(handle.checkpoint(), Err(CheckpointError::Stopped)));
}
