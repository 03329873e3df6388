//! What a job does between a source's failure and its end.

use std::sync::mpsc::{Receiver, channel};

use waterline::executor::{FeedError, Job, Running, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timer};

use crate::support::{
    Gate, Item, Rig, Script, ascending, ms, next, span, start_at, totals, values,
};

/// Adds a sink that keeps the job busy, from its first event until the gate is next stepped.
fn held(job: &mut Job, input: &Stream<Item>) -> Gate {
    let gate = Gate::new();
    let mut once = Some(gate.clone());
    job.for_each("held", input, move |_| {
        once.take().inspect(Gate::pass);
        Ok(())
    });
    gate
}

/// Joins on another thread, so that a job which never ends fails the test.
fn failure(running: Running) -> Receiver<String> {
    let (sender, failure) = channel();
    std::thread::spawn(move || sender.send(running.join(Shutdown::Wait).unwrap_err().to_string()));
    failure
}

#[test]
fn closing_a_feed_after_a_failure_fires_no_window() {
    let mut job = Job::new().threads(2);
    let ((broken, _), (mut feed, items)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let (gate, panes) = (held(&mut job, &items), totals(&mut job, &items, 10));
    let running = job.start().unwrap();
    feed.push((1, 1), ms(0)).unwrap();
    gate.step();
    broken.fail("boom");
    assert_eq!(feed.push((1, 1), ms(1)), Err(FeedError::Stopped));
    feed.close();
    gate.step();
    assert_eq!((next(&failure(running)), values(&panes)), ("`a` failed: boom".into(), vec![]));
}

#[test]
fn a_partition_that_has_failed_does_not_time_out() {
    let mut job = Job::new().threads(2);
    let (source, items) =
        job.partitioned_source("read", SourceOptions::new().idle_timeout(span(100)));
    let [mut slow, mut fast] =
        ["slow", "fast"].map(|name| source.add(name, BoundedOutOfOrderness::ascending()).unwrap());
    let (gate, panes) = (held(&mut job, &items), totals(&mut job, &items, 10));
    let (running, clock) = start_at(job, 0);
    slow.push((1, 1), ms(5)).and(fast.push((1, 1), ms(1000))).unwrap();
    fast.set_backlogged(true).unwrap();
    gate.step();
    slow.fail("boom");
    clock.set(ms(500));
    gate.step();
    assert_eq!((next(&failure(running)), values(&panes)), ("`read` failed: boom".into(), vec![]));
}

#[test]
fn a_timer_that_keeps_setting_itself_does_not_keep_a_failed_job_alive() {
    let (sender, calls) = channel();
    let script = Script::<()>::new(move |_, count, cx| {
        if count.replace(count.unwrap_or(0) + 1) == Some(3) {
            sender.send(())?;
        }
        cx.set_timer(Timer::processing(ms(-1)));
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 0)]);
    next(&calls);
    rig.feed.fail("boom");
    assert_eq!(next(&failure(rig.running)), "`source` failed: boom");
}

#[test]
fn a_paused_feed_finds_out_that_the_job_has_failed() {
    let mut job = Job::new().max_drift(span(10));
    let ((mut ahead, _), (behind, _)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let running = job.start().unwrap();
    ahead.push((1, 1), ms(1000)).unwrap();
    running.handle().settle().unwrap();
    assert!(ahead.is_paused());
    behind.fail("boom");
    assert!(!ahead.is_paused());
    assert_eq!(ahead.push((1, 1), ms(1001)), Err(FeedError::Stopped));
}

/// With no sink, recording or timer on the clock, no other thread is waiting for the engine.
#[test]
fn a_panic_of_the_propagator_ends_the_job_although_no_source_commits() {
    let script = Script::<()>::new(|_, _, cx| {
        cx.set_timer(Timer::event(ms(100)));
        Ok(())
    });
    let mut job = Job::new().threads(1);
    let (mut feed, items) = ascending(&mut job, "source");
    _ = job.transform("script", &items, script);
    // The propagator routes the timer, which comes in the job's last commit.
    let running =
        job.start_with(|engine| Ok(engine.shard_timers(1, |_, _| panic!("the router broke"))));
    feed.push((1, 1), ms(0)).unwrap();
    assert!(next(&failure(running.unwrap())).contains("the router broke"));
}
