//! Nothing that a source, sink or timer does keeps a checkpoint from completing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, LazyLock, OnceLock};
use std::{iter, thread};

use serde::{Deserialize, Serialize, Serializer};
use waterline::executor::recovery::CheckpointError;
use waterline::executor::{Handle, Job, JobError, SourceOptions};
use waterline::source::{BoundedOutOfOrderness, Generator, Output};
use waterline::{Shutdown, Timer, Timestamp};

use super::support::{Memory, Published, crash, push, rows, source};
use crate::support::{Call, Gate, PATIENCE, Script, id, ms, next, settle, span, start_at, until};

#[test]
fn idle_paused_finished_and_blocked_sources() {
    let mut job = Memory::default().job(2).max_drift(span(10));
    let names = ["idle", "paused", "finished", "blocked", "silent"];
    let (feeds, streams): (Vec<_>, Vec<_>) = names.iter().map(|it| source(&mut job, it)).unzip();
    rows(&mut job, "windows", &streams.into_iter().reduce(|a, b| a.union(&b)).unwrap());
    let [mut idle, mut paused, finished, mut blocked, silent] = feeds.try_into().unwrap();
    let running = job.start().unwrap();

    idle.set_idle(true).unwrap();
    push(&mut paused, &[(1, 1, 1000)]).unwrap();
    assert!(paused.is_paused());
    finished.close();
    let gate = Gate::new();
    thread::scope(|scope| {
        scope.spawn(|| paused.wait_while_paused());
        let waits = iter::once_with(|| (gate.pass(), ms(0))).map(|((), at)| ((2, 2), at));
        scope.spawn(|| blocked.push_all_at(waits, 1));
        gate.step();
        assert_eq!(running.handle().checkpoint().unwrap(), 1);
        gate.step();
        running.handle().abort();
    });
    crash(running, [idle, paused, blocked, silent]);
}

#[test]
fn a_slow_sink_behind_a_source_that_never_stops() {
    let mut job = Memory::default().job(2).bundle_size(4).queue_capacity(1);
    let ((mut feed, items), written) = (source(&mut job, "read"), Arc::new(AtomicU64::new(0)));
    let (rows, count) = (rows(&mut job, "windows", &items), written.clone());
    job.for_each("slow", &rows, move |_| {
        (0..20).for_each(|_| thread::yield_now());
        count.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    let running = job.start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..).try_for_each(|n| feed.push_at((0, 0), ms(10 * n), 0).map(drop)));
        for number in 1..=5 {
            until(|| written.load(Ordering::Relaxed) > 20 * number);
            assert_eq!(running.handle().checkpoint().unwrap(), number);
        }
        running.handle().abort();
    });
    crash(running, feed);
}

/// Each key with an amount of 0 sets a timer that is always due again.
fn storm(timer: fn(Timestamp) -> Timer) -> Script<()> {
    Script::new(move |call, _, cx| {
        let next = match call {
            Call::Event(event) if event.value().1 == 1 => return Ok(()),
            Call::Event(_) => ms(0),
            Call::Timer(timer) => timer.at() + span(1),
        };
        cx.count("timers", 1);
        cx.emit((), next);
        cx.set_timer(timer(next));
        Ok(())
    })
}

#[test]
fn processing_timers_that_are_due_without_end() {
    const FAR: i64 = 1 << 47;
    let (storage, mut counted) = (Memory::default(), 0);
    for threads in [4, 1, 3] {
        let mut job = storage.job(threads).bundle_size(50);
        let [(mut a, first), (b, second)] = ["a", "b"].map(|it| source(&mut job, it));
        let ticks = job.saved_transform("storm", &first.union(&second), storm(Timer::processing));
        job.for_each("sink", &ticks, |_| Ok(()));
        let (running, _) = start_at(job, FAR);
        let count = || running.handle().counter("storm", "timers");
        until(|| count() >= counted);

        push(&mut a, &[(1, 0, 0)]).unwrap();
        until(|| count() > counted + 500);
        a.push_at((2, 1), ms(1), 2).unwrap();
        counted = count();
        running.handle().checkpoint().unwrap();
        crash(running, [a, b]);
    }
}

#[test]
fn many_due_timers_on_an_ordered_stream() {
    let mut job = Memory::default().job(2);
    let (mut feed, items) = source(&mut job, "read");
    job.saved_transform("storm", &items, storm(Timer::event));
    let running = job.start().unwrap();
    push(&mut feed, &Vec::from_iter((0..1000).map(|key| (key, 0, 0)))).unwrap();
    feed.advance(ms(100)).unwrap();
    running.handle().checkpoint().unwrap();
    assert_eq!(running.handle().counter("storm", "timers"), 101_000);
    crash(running, feed);
}

#[test]
fn a_watermark_from_after_the_barrier_fires_nothing_before_it() {
    static SAVED: AtomicBool = AtomicBool::new(false);

    #[derive(Clone, Deserialize)]
    struct Noticed;

    impl Serialize for Noticed {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            SAVED.store(true, Ordering::Release);
            serializer.serialize_unit()
        }
    }

    let (mut job, output, gate) = (Memory::default().job(1), Published::new(), Gate::new());
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, items) = job.saved_source("read", generator, SourceOptions::new());
    let [(ended, nothing), (mut other, others)] = ["ended", "other"].map(|it| source(&mut job, it));
    let (rows, theirs) = (rows(&mut job, "windows", &items.union(&nothing)), gate.clone());
    output.attach(&mut job, "sink", &rows);
    job.for_each("occupy", &others, move |_| {
        theirs.pass();
        Ok(())
    });
    ended.close();
    let running = job.start().unwrap();
    feed.push_at((1, 1), ms(5), Noticed).unwrap();
    settle(&running);

    // The one worker is kept busy until the source has sent a watermark after the barrier.
    push(&mut other, &[(0, 0, 0)]).unwrap();
    gate.step();
    thread::scope(|scope| {
        scope.spawn(|| running.handle().checkpoint().unwrap());
        until(|| SAVED.load(Ordering::Acquire));
        feed.advance(ms(100)).unwrap();
        let mut passed = running.handle().when_output_passes(id(&running, "read"), ms(99));
        passed.wait_timeout(PATIENCE).unwrap();
        gate.step();
    });
    assert_eq!(output.values(), []);
    settle(&running);
    running.handle().checkpoint().unwrap();
    assert_eq!(output.values(), [(1, 0, [1, 1])]);
    crash(running, (feed, other));
}

#[test]
fn a_partition_that_is_closed_because_the_job_failed_is_not_saved_as_finished() {
    static GATE: LazyLock<Gate> = LazyLock::new(Gate::new);

    /// Keeps the supervisor in one source until the other has been closed.
    #[derive(Clone, Deserialize)]
    struct Slow;

    impl Serialize for Slow {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            static FIRST: std::sync::Once = std::sync::Once::new();
            FIRST.call_once(|| GATE.pass());
            serializer.serialize_unit()
        }
    }

    let storage = Memory::default();
    let mut job = storage.job(1);
    let (closed, _) = source(&mut job, "closed");
    let generator = BoundedOutOfOrderness::ascending();
    let (mut failed, _) = job.saved_source::<(), _, _>("failed", generator, SourceOptions::new());
    failed.set_position(Slow);
    let running = job.start().unwrap();
    running.handle().request_checkpoint();
    GATE.step();
    failed.fail("broken");
    closed.close();
    GATE.step();
    assert!(matches!(running.join(Shutdown::Wait), Err(JobError::Failed { .. })));
    assert_eq!(storage.open().newest(), None);
}

#[test]
fn a_sink_that_waits_for_a_checkpoint_is_refused() {
    let mut job = Memory::default().job(2);
    let ((mut feed, items), (sender, results)) = (source(&mut job, "read"), channel());
    let handle = Arc::new(OnceLock::<Handle>::new());
    let theirs = handle.clone();
    job.for_each("sink", &items, move |_| Ok(sender.send(theirs.wait().checkpoint())?));
    let running = job.start().unwrap();
    handle.set(running.handle().clone()).unwrap();
    push(&mut feed, &[(0, 0, 0)]).unwrap();
    assert!(matches!(next(&results), Err(CheckpointError::WouldDeadlock)));
    crash(running, feed);
}

#[test]
fn a_job_that_is_stuck_says_so_although_it_takes_checkpoints() {
    let mut job = Job::with_checkpoints(Memory::default().open().every(span(0))).threads(2);
    let (mut feed, items) = source(&mut job, "read");
    let holds = Script::<()>::new(|_, _, cx| {
        cx.hold(ms(0));
        Ok(())
    });
    job.saved_transform("holds", &items, holds);
    let running = job.start().unwrap();
    push(&mut feed, &[(0, 0, 0)]).unwrap();
    feed.close();
    assert!(matches!(running.join(Shutdown::Wait), Err(JobError::Stuck { .. })));
}

#[test]
fn a_push_that_panicked_half_way_is_never_saved() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Fussy;

    impl Generator<bool> for Fussy {
        fn on_event(&mut self, fine: &bool, _: Timestamp, _: Option<Timestamp>, _: &mut Output) {
            assert!(fine);
        }

        fn on_tick(&mut self, _: Option<Timestamp>, _: &mut Output) {}
    }

    let storage = Memory::default();
    let mut job = storage.job(1);
    let (mut feed, _) = job.saved_source("read", Fussy, SourceOptions::new());
    let running = job.start().unwrap();
    let push = || feed.push_all_at([(true, ms(0)), (false, ms(1))], 2);
    assert!(thread::scope(|scope| scope.spawn(push).join()).is_err());
    assert!(running.handle().checkpoint().is_err());
    assert!(
        running.join(Shutdown::Wait).unwrap_err().to_string().contains("a panic during a push")
    );
    assert_eq!(storage.open().newest(), None);
}
