//! Faults that users of other engines have met.

use std::time::{Duration, Instant};

use waterline::{Batch, Clock, Commit, RestraintKind, Shutdown, Stopped, Timer};

use crate::heap::thread_live_bytes;
use crate::support::{Job, MAX, PATIENCE, WAYS, Way, ms, without_hanging};

const PAIR: &[&str] = &["source", "work: source"];

#[test]
fn boundary() {
    let (mut job, timer) = (Job::new(PAIR), Timer::event(ms(100)));
    job.set("work", "k", timer);
    job.advance("source", 99);
    assert_eq!(job.fire(), []);
    job.advance("source", 100);
    assert_eq!(job.fire(), []);
    for (event, late_so_far) in [(100, 0), (99, 1)] {
        _ = job.commit(Commit::completing(job.emit("source", event)));
        assert_eq!(job.engine.transform_stats(job.id("work")).unwrap().late_bundles, late_so_far);
    }
    job.advance("source", 101);
    assert_eq!(job.fire(), [timer]);
}

#[test]
fn storm() {
    let mut job = Job::<i64>::with(PAIR, Way::OwnThread, |builder| builder.queue_capacity(4));
    let (work, mut batch) = (job.id("work"), Batch::new());
    for thousand in 0..1000 {
        let keys = (1..=1000).map(|key| key * 1000 - thousand);
        batch
            .commits
            .extend(keys.map(|key| Commit::on(work).key(key).set_timer(Timer::event(ms(key)))));
        job.committer.commit_batch(&mut batch).unwrap();
    }
    job.advance("source", 2_000_000);

    let taken = job.engine.take_timers(1000).unwrap();
    assert!(taken.iter().map(|delivery| *delivery.key().unwrap()).eq(1..=1000));
    for delivery in taken {
        _ = job.commit(Commit::finishing(delivery));
    }
    assert_eq!((job.output("work"), job.counts("work")), (ms(1001), [0, 0, 999_000]));
    assert_eq!(job.engine.shutdown(Shutdown::Abort).wait().unwrap().len(), 999_000 + 1);
}

#[test]
fn clock_steps_back() {
    for way in WAYS {
        let job = Job::with(PAIR, way, |builder| builder);
        let [first, second] = [1400, 1550].map(|at| Timer::processing(ms(at)));
        job.set("work", "a", first);
        job.set("work", "b", second);
        for (clock, time, fired) in [
            (1000, 1000, vec![]),
            (1500, 1500, vec![first]),
            (1200, 1500, vec![]),
            (1600, 1600, vec![second]),
        ] {
            job.set_clock(clock);
            assert_eq!((job.engine.processing_time(), job.fire()), (ms(time), fired));
        }
    }
}

#[test]
fn asleep_until_the_next_deadline_but_awake_to_a_step_of_the_clock() {
    let job = Job::with(PAIR, Way::Inline, |builder| builder.clock(Clock::system()));
    let step = || job.propagator.as_ref().unwrap().step().unwrap();
    assert_eq!(step(), None);
    job.set("work", "far", Timer::processing(job.engine.processing_time() + 10 * PATIENCE));
    assert_eq!(step(), Some(Duration::from_millis(500)), "a step would go unseen for longer");

    let (before, delay) = (job.engine.processing_time(), Duration::from_millis(300));
    job.set("work", "near", Timer::processing(before + delay));
    let nap = step().unwrap();
    let passed = job.engine.processing_time().saturating_duration_since(before);
    let expected = delay.saturating_sub(passed)..=delay + Duration::from_millis(1);
    assert!(passed > delay || expected.contains(&nap), "{nap:?}");
}

#[test]
fn processing_time_goes_on_slowly_behind_a_clock_that_went_ahead_and_back() {
    const HOUR: i64 = 3_600_000;
    for way in WAYS {
        let job = Job::with(PAIR, way, |builder| builder);
        job.clock.step(ms(HOUR));
        job.engine.flush().unwrap();
        job.clock.step(ms(0));
        let timer = Timer::processing(job.engine.processing_time() + Duration::from_millis(10));
        job.set("work", "k", timer);
        for (clock, time, fired) in [
            (40, HOUR + 10, vec![]),
            (44, HOUR + 11, vec![timer]),
            (HOUR, HOUR + HOUR / 4, vec![]),
            (2 * HOUR, 2 * HOUR, vec![]),
        ] {
            job.set_clock(clock);
            assert_eq!((job.engine.processing_time(), job.fire()), (ms(time), fired));
        }
    }
}

#[test]
fn asleep_and_woken_by_an_earlier_timer() {
    // Only the system's clock puts the propagator to sleep with a timeout.
    for way in WAYS {
        let mut job = Job::with(PAIR, way, |builder| builder.clock(Clock::system()));
        job.set("work", "far", Timer::processing(job.engine.processing_time() + 100 * PATIENCE));
        for _ in 0..30 {
            let mut due = job.engine.when_timers_due();
            let soon = Timer::processing(job.engine.processing_time() + Duration::from_millis(1));
            // With no flush, nothing but this commit can wake it.
            _ = job.committer.commit(job.at("work", "near").set_timer(soon)).unwrap();
            let started = Instant::now();
            due.wait_timeout(PATIENCE).unwrap();
            assert!(started.elapsed() < PATIENCE, "only the timeout woke it");
            assert_eq!(job.fire(), [soon]);
        }
    }
}

#[test]
fn idle_with_work_in_flight() {
    let mut job = Job::new(&["quiet", "busy", "map: quiet", "join: map busy"]);
    let bundle = job.emit("quiet", 1000);
    job.idle("quiet", 900);
    job.advance("busy", 5000);
    assert_eq!(job.marks("join").input(), ms(1000));
    let mut outputs =
        job.commit(Commit::completing(bundle).output(job.collection("map"), ms(1000)));
    assert_eq!(job.marks("join").input(), ms(1000));
    _ = job.commit(Commit::completing(outputs.next().unwrap()));
    assert_eq!((job.marks("join").input(), job.output("map")), (ms(5000), ms(900)));
}

#[test]
fn all_inputs_idle_in_any_order() {
    let sources = [("a", 70), ("b", 40), ("c", 55)];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut job = Job::new(&["a", "b", "c", "ended", "join: a b c ended"]);
        sources.iter().for_each(|&(source, at)| job.advance(source, at));
        job.close("ended");
        order.iter().for_each(|&index| job.idle(sources[index].0, sources[index].1));
        assert_eq!((job.output("join"), job.marks("join").is_idle()), (ms(70), true));
    }
}

#[test]
fn a_source_that_wakes_behind_is_late_and_holds_the_consumer_in_place() {
    let mut job = Job::new(&["a", "b", "join: a b"]);
    job.idle("a", 10);
    job.advance("b", 50);
    job.advance("a", 20);
    _ = job.commit(Commit::completing(job.emit("a", 20)));
    job.advance("b", 80);
    job.idle("b", 80);
    assert_eq!(job.output("join"), ms(50));
    assert_eq!(job.engine.transform_stats(job.id("join")).unwrap().late_bundles, 1);
    job.idle("a", 20);
    assert_eq!(job.output("join"), ms(80));
}

/// A small version of what `cargo bench --bench stress` measures.
#[test]
fn churn() {
    let mut job = Job::<i64>::with(&["a", "b", "keyed: a", "join: a b"], Way::Inline, |b| b);
    let (keyed, _old) = (job.id("keyed"), job.engine.snapshot());
    let _straggler = job.emit("b", 0);
    let mut live_after = |rounds: std::ops::Range<i64>| {
        for round in rounds {
            let timer = |key| Timer::event(ms(key));
            let mut batch: Batch<_> = (round * 100..(round + 1) * 100)
                .map(|key| Commit::on(keyed).key(key).hold(ms(key)).set_timer(timer(key)))
                .collect();
            job.committer.commit_batch(&mut batch).unwrap();
            let a = job.collection("a");
            let outputs =
                job.advance_with("a", (round + 1) * 100, |c| c.output(a, ms(round * 100)));
            outputs.for_each(|bundle| drop(job.commit(Commit::completing(bundle))));
            let due = job.take::<100>().into_iter();
            batch.commits.extend(due.map(|delivery| Commit::finishing(delivery).release_hold()));
            job.committer.commit_batch(&mut batch).unwrap();
        }
        thread_live_bytes()
    };
    let (warm, later) = (live_after(0..50), live_after(50..600));
    assert!(later - warm < 4096, "{warm} bytes grew to {later}");
}

#[test]
fn memory_is_given_back_after_a_burst() {
    let mut job = Job::<i64>::with(PAIR, Way::Inline, |builder| builder);
    let (work, before) = (job.id("work"), thread_live_bytes());
    let mut for_each_key = |change: fn(Commit<i64>, i64) -> Commit<i64>| {
        for first in (0..50_000).step_by(100) {
            let keys = first..first + 100;
            let mut batch = keys.map(|key| change(Commit::on(work).key(key), key)).collect();
            job.committer.commit_batch(&mut batch).unwrap();
            job.engine.flush().unwrap();
        }
        thread_live_bytes() - before
    };
    let peak = for_each_key(|commit, key| commit.hold(ms(key)).set_timer(Timer::event(ms(key))));
    let left = for_each_key(|commit, _| commit.release_hold().delete_timer(Timer::event(MAX)));
    assert!(left < peak / 10, "{left} of {peak} bytes are left");
}

/// The sources have finished, and all that is left is a timer that will set itself again.
fn heartbeat(way: Way) -> Job {
    let mut job = Job::with(&["source", "work: source", "sink: work"], way, |builder| builder);
    job.set("work", "k", beat(5000));
    job.close("source");
    assert_eq!(job.output("sink"), ms(70));
    job
}

fn beat(at: i64) -> Timer {
    Timer::processing(ms(at)).with_output(ms(70))
}

fn assert_shut_down(job: Job) {
    // A loop that takes timers until the graph is done must end as cleanly as the job did.
    let clean = job.engine.is_done();
    assert_eq!(job.engine.when_timers_due().wait().is_ok(), clean);
    assert_eq!(job.engine.take_timers(1).is_ok_and(|due| due.is_empty()), clean);
    assert_eq!(job.engine.flush(), Err(Stopped::ShutDown.into()));
    job.thread.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
}

#[test]
fn shutdown_can_wait_for_timers() {
    without_hanging(|| {
        for job in WAYS.map(heartbeat) {
            let shutdown = job.engine.shutdown(Shutdown::Wait);
            for (now, next) in [(5001, Some(beat(10_000))), (10_001, None)] {
                let [] = job.take();
                job.set_clock(now);
                let [delivery] = job.take();
                assert_eq!(job.output("sink"), ms(70));
                let commit = next.into_iter().fold(Commit::finishing(delivery), Commit::set_timer);
                _ = job.engine.committer().commit(commit).unwrap();
            }
            assert!(shutdown.wait().unwrap().is_empty() && job.engine.is_done());
            assert_shut_down(job);
        }
    });
}

#[test]
fn shutdown_can_fire_timers_once() {
    without_hanging(|| {
        for mut job in WAYS.map(heartbeat) {
            let shutdown = job.engine.shutdown(Shutdown::FireOnce);
            let [delivery] = job.take();
            assert_eq!(delivery.timers(), [beat(5000)]);
            let commit = Commit::finishing(delivery).output(job.collection("work"), ms(70));
            let output = job.commit(commit.set_timer(beat(10_000))).next().unwrap();
            assert_eq!(job.output("sink"), ms(70), "its last output is still on time");
            _ = job.committer.commit(Commit::completing(output)).unwrap();

            let abandoned = shutdown.wait().unwrap();
            let abandoned: Vec<_> = abandoned.iter().map(|it| (it.key(), it.timer())).collect();
            assert_eq!(abandoned, [(Some(&"k"), Some(beat(10_000)))]);
            assert_eq!(job.output("sink"), MAX);
            assert_shut_down(job);
        }
    });
}

#[test]
fn shutdown_can_cancel_timers_and_can_be_made_more_forceful() {
    without_hanging(|| {
        for job in WAYS.map(heartbeat) {
            _ = job.commit(job.at("work", "h").hold(ms(80)));
            let gentle = job.engine.shutdown(Shutdown::Wait);
            for shutdown in [job.engine.shutdown(Shutdown::Cancel), gentle] {
                let abandoned = shutdown.wait().unwrap();
                let abandoned: Vec<_> = abandoned.iter().map(|it| (it.kind(), it.at())).collect();
                assert_eq!(
                    abandoned,
                    [(RestraintKind::Timer, ms(70)), (RestraintKind::Hold, ms(80))]
                );
            }
            assert!(job.engine.is_done());
            assert_shut_down(job);
        }
    });
}

#[test]
fn shutdown_can_abort_and_leaves_watermarks_where_they_are() {
    without_hanging(|| {
        for job in WAYS.map(heartbeat) {
            let (bundle, done) = (job.emit("work", 70), job.engine.when_done());
            let abandoned = job.engine.shutdown(Shutdown::Abort).wait().unwrap();
            let abandoned: Vec<_> = abandoned.iter().map(|it| (it.timer(), it.bundle())).collect();
            assert_eq!(abandoned, [(Some(beat(5000)), None), (None, Some(bundle.id()))]);
            assert_eq!((done.wait(), job.output("sink")), (Err(Stopped::ShutDown.into()), ms(70)));
            assert_shut_down(job);
        }
    });
}

#[test]
fn shutdown_cancels_nothing_while_a_source_or_an_event_timer_is_left() {
    without_hanging(|| {
        let mut job = Job::new(PAIR);
        job.set("work", "clock", beat(5000));
        job.set("work", "event", Timer::event(ms(10)));
        let shutdown = job.engine.shutdown(Shutdown::Cancel);
        job.advance("source", 5);
        job.close("source");
        assert_eq!(job.counts("work"), [0, 0, 2]);
        let [delivery] = job.take();
        _ = job.committer.commit(Commit::finishing(delivery)).unwrap();
        assert_eq!(shutdown.wait().unwrap()[0].timer(), Some(beat(5000)));
    });
}
