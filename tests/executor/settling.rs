//! Waiting until a job has done all that it can.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use waterline::executor::{BoxError, Event, Handle, Job, SettleError, Sink, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Sum, Timing, Trigger, Tumbling, Windowing};
use waterline::{Shutdown, Timer, Timestamp};

use crate::support::{
    Call, Item, Rig, Script, ascending, collect, id, ms, next, row, span, start_at, totals, values,
};

const MINUTE: i64 = 60_000;

fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

/// The team scores of Beam's leaderboard: hourly windows, early firings five minutes after a pane's
/// first score, late ones ten minutes after, and two hours of lateness.
fn leaderboard(threads: usize) {
    const RED: u32 = 0;
    const BLUE: u32 = 1;

    let mut job = Job::new().threads(threads);
    let generator = BoundedOutOfOrderness::new(minutes(24 * 60));
    let (mut feed, scores) = job.source("scores", generator, SourceOptions::new());
    let trigger =
        Trigger::at_watermark().early(Trigger::after(minutes(5))).late(Trigger::after(minutes(10)));
    let hours =
        Windowing::new(Tumbling::new(minutes(60)).unwrap(), Sum::new(|score: &Item| score.1));
    let hours = hours.with_allowed_lateness(minutes(120)).with_trigger(trigger).unwrap();
    let (panes, dropped) = job.window("teams", &scores, |score| score.0, hours);
    let (panes, dropped) =
        (collect(&mut job, "panes", &panes), collect(&mut job, "late", &dropped));
    let (running, clock) = start_at(job, 0);
    let fired = || {
        running.handle().settle().unwrap();
        let mut fired = values(&panes);
        fired.sort_by_key(|pane| pane.key);
        fired.iter().map(|pane| (pane.key, pane.accumulator, pane.timing)).collect::<Vec<_>>()
    };

    feed.push((BLUE, 3), ms(MINUTE)).unwrap();
    feed.push((BLUE, 2), ms(2 * MINUTE)).unwrap();
    assert_eq!(fired(), []);
    clock.advance(minutes(4));
    feed.push((RED, 5), ms(3 * MINUTE)).unwrap();
    assert_eq!(fired(), []);
    clock.advance(minutes(2));
    assert_eq!(fired(), [(BLUE, 5, Timing::Early)]);
    clock.advance(minutes(4));
    assert_eq!(fired(), [(RED, 5, Timing::Early)]);

    feed.push((BLUE, 4), ms(50 * MINUTE)).unwrap();
    feed.advance(ms(61 * MINUTE)).unwrap();
    assert_eq!(fired(), [(RED, 5, Timing::OnTime), (BLUE, 9, Timing::OnTime)]);

    feed.push((RED, 1), ms(30 * MINUTE)).unwrap();
    assert_eq!(fired(), []);
    clock.advance(minutes(9));
    feed.push((RED, 2), ms(31 * MINUTE)).unwrap();
    assert_eq!(fired(), []);
    clock.advance(minutes(2));
    assert_eq!(fired(), [(RED, 8, Timing::Late)]);

    feed.advance(ms(181 * MINUTE)).unwrap();
    feed.push((BLUE, 100), ms(40 * MINUTE)).unwrap();
    assert_eq!(fired(), []);
    assert_eq!(values(&dropped), [(BLUE, 100)]);
    assert_eq!(running.handle().counter("teams", "dropped"), 1);
}

#[test]
fn the_leaderboard_fires_early_on_time_and_late_in_every_run() {
    for run in 0..150 {
        leaderboard(1 + run % 4);
    }
}

#[test]
fn an_idle_timeout_that_the_clock_owes_has_fired_its_windows() {
    for _ in 0..50 {
        let mut job = Job::new().threads(2);
        let (mut busy, items) = ascending(&mut job, "busy");
        let options = SourceOptions::new().idle_timeout(span(1000));
        let (_quiet, none) = job.source("quiet", BoundedOutOfOrderness::ascending(), options);
        let panes = totals(&mut job, &items.union(&none), 10);
        let (running, clock) = start_at(job, 0);
        busy.push_all([((1, 7), ms(1)), ((1, 7), ms(11))]).unwrap();
        running.handle().settle().unwrap();
        assert!(panes.try_recv().is_err());

        clock.advance(span(1001));
        running.handle().settle().unwrap();
        assert_eq!(panes.try_iter().map(row).collect::<Vec<_>>(), [(1, 0, [1, 7])]);
    }
}

#[test]
fn a_tick_that_the_clock_owes_has_reached_the_sink_and_the_handle() {
    struct Latest(Arc<Mutex<Timestamp>>);
    impl Sink<Item> for Latest {
        fn write(&mut self, _: &[Event<Item>]) -> Result<(), BoxError> {
            Ok(())
        }
        fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
            *self.0.lock().unwrap() = watermark;
            Ok(())
        }
    }
    let mut job = Job::new().threads(2);
    let options = SourceOptions::new().tick_every(span(200));
    let (mut feed, items) = job.source("read", BoundedOutOfOrderness::ascending(), options);
    let (items, latest) = (job.map("map", &items, |it| *it), Arc::new(Mutex::new(Timestamp::MIN)));
    job.sink("sink", &items, Latest(latest.clone()));
    let (running, clock) = start_at(job, 0);
    let watermarks = || {
        running.handle().settle().unwrap();
        let published = running.handle().watermarks(id(&running, "sink")).unwrap().input();
        (*latest.lock().unwrap(), published)
    };
    for at in 1..200 {
        let before = watermarks();
        feed.push((1, 1), ms(at)).unwrap();
        assert_eq!(watermarks(), before);
        clock.advance(span(200));
        assert_eq!(watermarks(), (ms(at), ms(at)));
    }
}

#[test]
fn timers_that_wait_for_each_other_have_all_run() {
    let delay = |timer: fn(Timestamp) -> Timer| {
        Script::<Item>::new(move |call, _, cx| {
            match call {
                Call::Event(_) => cx.set_timer(timer(ms(100)).with_output(ms(0))),
                Call::Timer(_) => cx.emit((1, 1), ms(0)),
            }
            Ok(())
        })
    };
    for run in 0..50 {
        let mut job = Job::new().threads(1 + run % 3);
        let (mut feed, items) = ascending(&mut job, "source");
        let items = job.transform("first", &items, delay(Timer::processing));
        let items = job.transform("second", &items, delay(Timer::synchronized));
        let items = job.transform("third", &items, delay(Timer::processing));
        let outputs = collect(&mut job, "sink", &items);
        let (running, clock) = start_at(job, 0);
        feed.push((1, 1), ms(0)).unwrap();
        running.handle().settle().unwrap();
        assert_eq!(values(&outputs), []);
        clock.set(ms(101));
        running.handle().settle().unwrap();
        assert_eq!(values(&outputs), [(1, 1)]);
    }
}

#[test]
fn several_threads_settle_at_once_and_each_sees_its_own_events() {
    let mut job = Job::new().threads(2);
    let inputs = ["a", "b", "c"].map(|name| {
        let (feed, items) = ascending(&mut job, name);
        (feed, collect(&mut job, &format!("{name} sink"), &items))
    });
    let running = job.start().unwrap();
    thread::scope(|scope| {
        for (mut feed, outputs) in inputs {
            let handle = running.handle();
            scope.spawn(move || {
                for at in 0..100 {
                    feed.push((0, at), ms(at)).unwrap();
                    handle.settle().unwrap();
                    assert_eq!(values(&outputs), [(0, at)]);
                }
                feed.close();
            });
        }
    });
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_job_that_has_finished_is_settled_and_one_that_fails_says_so() {
    let rig = || {
        let script = Script::<()>::new(|_, _, _| Err("boom".into()));
        let rig = Rig::new(Job::new(), script);
        (rig.running.handle().clone(), rig)
    };
    let (handle, finished) = rig();
    finished.finish();
    assert_eq!(handle.settle(), Ok(()));

    let (handle, mut failing) = rig();
    failing.push(&[(1, 1, 1)]);
    assert_eq!(handle.settle(), Err(SettleError::Failed));
    assert_eq!(handle.settle(), Err(SettleError::Failed));

    let (handle, draining) = rig();
    draining.feed.fail("boom");
    assert_eq!(handle.settle(), Err(SettleError::Failed));

    let (handle, dropped) = rig();
    drop(dropped.running);
    assert_eq!(handle.settle(), Err(SettleError::Failed));
}

#[test]
fn a_job_that_is_being_joined_settles_while_it_waits_for_the_clock() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(Timer::processing(ms(100)).with_output(ms(0))),
            Call::Timer(_) => cx.emit(1, ms(0)),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 0)]);
    rig.feed.close();
    let handle = rig.running.handle().clone();
    let joined = thread::spawn(|| rig.running.join(Shutdown::Wait));
    handle.settle().unwrap();
    assert_eq!(values(&rig.outputs), [0; 0]);
    rig.clock.set(ms(101));
    handle.settle().unwrap();
    assert_eq!(values(&rig.outputs), [1]);
    joined.join().unwrap().unwrap();
}

#[test]
fn a_sink_may_settle_another_job_and_not_its_own() {
    let other = Job::new().start().unwrap();
    let (own, theirs) = (Arc::new(OnceLock::<Handle>::new()), other.handle().clone());
    let mut job = Job::new();
    let ((mut feed, items), (sender, results)) = (ascending(&mut job, "read"), channel());
    let ours = own.clone();
    job.for_each(
        "sink",
        &items,
        move |_| Ok(sender.send((ours.wait().settle(), theirs.settle()))?),
    );
    let running = job.start().unwrap();
    own.set(running.handle().clone()).unwrap();
    feed.push((1, 1), ms(0)).unwrap();
    assert_eq!(next(&results), (Err(SettleError::WouldDeadlock), Ok(())));
}
