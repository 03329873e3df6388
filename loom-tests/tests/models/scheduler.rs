//! The executor's scheduler, queues and signals, compiled on loom's own atomics and locks.

#[path = "../../../src/executor/schedule/mod.rs"]
mod schedule;

/// What `src/sync.rs` is to that code.
pub mod sync {
    pub use std::sync::Arc;

    pub use crossbeam_utils::CachePadded;
    pub use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};
    pub use loom::sync::{Condvar, Mutex, MutexGuard};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::task::Waker;

use loom::thread::JoinHandle;
use schedule::{Scheduler, Signal, Turn, channel};
use sync::Ordering::{Acquire, Relaxed, Release};
use sync::{AtomicBool, AtomicUsize};

use crate::support::{model, spawn};

/// Starts `count` workers that each call `run`.
fn start(
    scheduler: &Arc<Scheduler>,
    count: usize,
    run: impl Fn(&Scheduler, usize) -> bool + Send + Sync + 'static,
) -> Vec<JoinHandle<()>> {
    let run = Arc::new(run);
    let worker = |index| {
        let (scheduler, run) = (scheduler.clone(), run.clone());
        spawn(move || scheduler.work(index, |task| run(&scheduler, task)))
    };
    (0..count).map(worker).collect()
}

fn join(workers: Vec<JoinHandle<()>>) {
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

fn scheduler(tasks: usize, workers: usize) -> Arc<Scheduler> {
    Scheduler::new(vec![1; tasks], workers, Waker::noop().clone())
}

/// Blocks until `done`, as a feeder or the supervisor does.
fn wait_until(signal: &Signal, done: impl Fn() -> bool) {
    signal.watch(|| if done() { Break(()) } else { Continue(None) });
}

#[test]
fn a_stop_that_comes_while_the_supervisor_looks_is_not_missed() {
    model(3, || {
        let shared = Arc::new((Signal::default(), AtomicBool::new(false)));
        let theirs = shared.clone();
        let supervisor = spawn(move || wait_until(&theirs.0, || theirs.1.load(Acquire)));
        shared.1.store(true, Release);
        shared.0.raise();
        join(vec![supervisor]);
    });
}

#[test]
fn a_worker_on_its_way_to_sleep_misses_no_wake() {
    model(3, || {
        let scheduler = scheduler(1, 1);
        let workers = start(&scheduler, 1, |scheduler, _| {
            scheduler.close();
            false
        });
        scheduler.wake_all();
        join(workers);
    });
}

#[test]
fn a_task_runs_after_every_wake_and_on_one_worker_at_a_time() {
    model(2, || {
        let (scheduler, sent) = (scheduler(1, 2), Arc::new(AtomicUsize::new(0)));
        let (theirs, running) = (sent.clone(), AtomicBool::new(false));
        let workers = start(&scheduler, 2, move |scheduler, _| {
            assert!(!running.swap(true, Relaxed), "a task is on two workers");
            if theirs.load(Relaxed) == 2 {
                scheduler.close();
            }
            running.store(false, Relaxed);
            false
        });
        for count in 1..=2 {
            sent.store(count, Relaxed);
            scheduler.wake(0);
        }
        join(workers);
    });
}

/// Task 1 wakes task 0, which keeps its worker until task 1 has run once more.
#[test]
fn a_task_that_blocks_keeps_none_that_was_put_back_from_a_sleeping_worker() {
    model(2, || {
        let (scheduler, signal, runs) = (scheduler(2, 2), Signal::default(), AtomicUsize::new(0));
        scheduler.wake(1);
        join(start(&scheduler, 2, move |scheduler, task| {
            if task == 0 {
                wait_until(&signal, || runs.load(Relaxed) == 2);
                scheduler.close();
            } else if runs.fetch_add(1, Relaxed) == 0 {
                scheduler.wake(0);
                return true;
            }
            signal.raise();
            false
        }));
    });
}

/// Task 0 keeps its worker until task 1 has run.
#[test]
fn a_task_that_blocks_keeps_no_other_from_a_sleeping_worker() {
    model(2, || {
        let (scheduler, signal, ran) = (scheduler(2, 2), Signal::default(), AtomicBool::new(false));
        let workers = start(&scheduler, 2, move |scheduler, task| {
            if task == 0 {
                wait_until(&signal, || ran.load(Relaxed));
                scheduler.close();
            } else {
                ran.store(true, Relaxed);
                signal.raise();
            }
            false
        });
        scheduler.wake_all();
        join(workers);
    });
}

#[test]
fn a_sender_with_no_room_is_run_again_once_there_is_some() {
    model(1, || {
        let scheduler = scheduler(2, 2);
        let (sender, receiver) = channel(1, scheduler.waker(0), scheduler.waker(1));
        let (sender, [sent, taken]) = (sender.clone(), [0, 0].map(AtomicUsize::new));
        let workers = start(&scheduler, 2, move |scheduler, task| {
            if task == 0 {
                let more = sent.load(Relaxed) < 2 && sender.has_room();
                more.then(|| sender.send(sent.fetch_add(1, Relaxed))).is_some()
            } else if let Some(message) = receiver.take() {
                assert_eq!(message, taken.fetch_add(1, Relaxed));
                (message == 1).then(|| scheduler.close()).is_none()
            } else {
                false
            }
        });
        scheduler.wake(0);
        join(workers);
    });
}

#[test]
fn a_feeder_waits_for_room_and_no_longer() {
    model(3, || {
        let (scheduler, room) = (scheduler(1, 1), Arc::new(Signal::default()));
        let (sender, receiver) = channel(1, room.clone().into(), scheduler.waker(0));
        let taken = Arc::new(AtomicUsize::new(0));
        let theirs = taken.clone();
        let workers = start(&scheduler, 1, move |_, _| {
            // Counted first, so that whoever finds room sees it.
            theirs.fetch_add(1, Relaxed);
            receiver.take().is_some()
        });
        sender.send(());
        wait_until(&room, || sender.has_room());
        assert!(taken.load(Relaxed) > 0, "a full queue had room");
        scheduler.close();
        join(workers);
    });
}

#[test]
fn the_job_is_idle_only_when_no_task_can_wake_another_and_the_supervisor_hears_of_it() {
    model(3, || {
        let (supervisor, finished) =
            (Arc::new(Signal::default()), Arc::new(AtomicBool::new(false)));
        let (scheduler, theirs) =
            (Scheduler::new([1, 1], 1, supervisor.clone().into()), finished.clone());
        let workers = start(&scheduler, 1, move |scheduler, task| {
            match task {
                0 => scheduler.wake(1),
                _ => theirs.store(true, Relaxed),
            }
            false
        });
        scheduler.wake(0);
        wait_until(&supervisor, || scheduler.is_idle());
        assert!(finished.load(Relaxed), "idle with work left");
        scheduler.close();
        join(workers);
    });
}

#[test]
fn closing_ends_every_worker_and_drops_what_is_sent_too_late() {
    model(2, || {
        let (scheduler, message) = (scheduler(1, 2), Arc::new(()));
        let (sender, receiver) = channel(1, Waker::noop().clone(), scheduler.waker(0));
        let workers = start(&scheduler, 2, move |_, _| receiver.take().is_some());
        scheduler.close();
        sender.send(message.clone());
        join(workers);
        assert_eq!(Arc::strong_count(&message), 1, "a message outlived its receiver");
    });
}

/// Each of two lanes has a result to hand on, and the second may ask for its turn first.
#[test]
fn a_lane_that_asks_before_its_turn_is_woken_for_it() {
    model(2, || {
        let scheduler = Scheduler::new([2], 2, Waker::noop().clone());
        let turn = Turn::new(vec![scheduler.waker(0), scheduler.waker(1)]);
        let handed_on = AtomicUsize::new(0);
        scheduler.wake_all();
        join(start(&scheduler, 2, move |scheduler, lane| {
            if turn.ask(lane) {
                assert_eq!(handed_on.fetch_add(1, Relaxed), lane, "out of turn");
                if lane == 0 { turn.pass() } else { scheduler.close() }
            }
            false
        }));
    });
}

/// Each of two lanes takes one message, as `flow::lane` does, while they are being sent.
#[test]
fn a_message_that_comes_while_the_turn_is_passed_wakes_the_lane_that_has_it() {
    model(2, || {
        let scheduler = Scheduler::new([2], 1, Waker::noop().clone());
        let turn = Arc::new(Turn::new(vec![scheduler.waker(0), scheduler.waker(1)]));
        let (sender, receiver) = channel(2, Waker::noop().clone(), turn.clone().into());
        let workers = start(&scheduler, 1, move |scheduler, lane| {
            if turn.is_with(lane)
                && let Some(message) = receiver.take()
            {
                assert_eq!(message, lane);
                if lane == 1 {
                    scheduler.close();
                }
                turn.pass_and_wake_if(|| !receiver.is_empty());
            }
            false
        });
        sender.send(0);
        sender.send(1);
        join(workers);
    });
}
