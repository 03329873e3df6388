//! Steps the engine, and tells the subtasks of their watermarks and their processing timers.
//!
//! A propagator that spun on a thread of its own would take a core from the tasks. So the engine is
//! inline, and is stepped in two ways:
//!
//! - Whoever commits something that may move a watermark [requests](Driver::request_step) a step.
//!   The driver's thread makes one after a short pause. All that is correct rests on this.
//! - A task that has run out of work [steps at once](Driver::step_if_worthwhile), so that a watermark
//!   crosses a quiet dataflow with no pause. A budget keeps that to a small share of a busy one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::budget::Budget;
use super::holder::Holder;
use super::mailbox::{AnyMailboxes, Deferred, TaskId};
use crate::sync::{Arc, AtomicBool, CachePadded, Mutex, Ordering, fence, lock, thread};
use crate::time::ClockWatcher;
use crate::{Engine, Propagator, Timestamp, TransformId};

/// How long the thread lets commits gather before it steps.
const PACE: Duration = Duration::from_millis(1);
/// The same while the tasks are making the steps. Each time that it wakes, it interrupts one of them.
const BUSY_PACE: Duration = Duration::from_millis(4);
/// The thread looks at the clock this often while there is an alarm, since the clock may be set.
const LONGEST_NAP: Duration = Duration::from_secs(1);

pub(super) struct Driver {
    pub(super) engine: Engine<Holder>,
    /// Whether there may be a commit that no step has applied.
    is_requested: CachePadded<AtomicBool>,
    is_stopping: AtomicBool,
    budget: Budget,
    stepper: CachePadded<Mutex<Stepper>>,
    /// Each subtask that waits for the clock to pass a time.
    alarms: Mutex<BTreeMap<(Timestamp, TaskId), Arc<dyn AnyMailboxes>>>,
    /// Empty until the thread runs. It looks for work after it has filled this.
    thread: Mutex<Option<thread::Thread>>,
}

struct Stepper {
    propagator: Propagator<Holder>,
    watched: BTreeMap<TransformId, Watched>,
}

struct Watched {
    told: Timestamp,
    mailboxes: Arc<dyn AnyMailboxes>,
}

impl Driver {
    pub(super) fn new(engine: Engine<Holder>, propagator: Propagator<Holder>) -> Arc<Self> {
        let stepper = Stepper { propagator, watched: BTreeMap::new() };
        let driver = Arc::new(Self {
            engine,
            is_requested: CachePadded::new(AtomicBool::new(false)),
            budget: Budget::new(),
            is_stopping: AtomicBool::new(false),
            stepper: CachePadded::new(Mutex::new(stepper)),
            alarms: Mutex::new(BTreeMap::new()),
            thread: Mutex::new(None),
        });
        driver.engine.clock().watch(Arc::<Self>::downgrade(&driver));
        driver
    }

    /// Tells `mailboxes` the input watermark of `operator` from now on.
    pub(super) fn watch(&self, operator: TransformId, mailboxes: Arc<dyn AnyMailboxes>) {
        lock(&self.stepper).watched.insert(operator, Watched { told: Timestamp::MIN, mailboxes });
    }

    pub(super) fn forget(&self, operator: TransformId) {
        lock(&self.stepper).watched.remove(&operator);
    }

    /// Sees to it that a step applies the commits that the caller has made.
    #[inline]
    pub(super) fn request_step(&self) {
        // Pairs with the fence in `step`: either that step finds our commit, or we find the flag down.
        fence(Ordering::SeqCst);
        if !self.is_requested.load(Ordering::Relaxed)
            && !self.is_requested.swap(true, Ordering::Relaxed)
        {
            self.wake_thread();
        }
    }

    /// Makes a step that has been requested, unless one is being made or too many have been.
    pub(super) fn step_if_worthwhile(&self) {
        if !self.is_requested.load(Ordering::Relaxed) || !self.budget.allows_step() {
            return;
        }
        let Ok(mut stepper) = self.stepper.try_lock() else { return };
        let later = self.step(&mut stepper);
        self.budget.charge(stepper.watched.len(), later.wakers.len());
        drop(stepper);
        later.run();
    }

    /// Applies every commit that has returned, and tells the subtasks.
    pub(super) fn step_now(&self) {
        let later = self.step(&mut lock(&self.stepper));
        later.run();
    }

    fn step(&self, stepper: &mut Stepper) -> Deferred {
        self.is_requested.swap(false, Ordering::Relaxed);
        // Pairs with the fence in `request_step`. Without it, a watermark can stand still for ever.
        fence(Ordering::SeqCst);
        let has_panicked = stepper.propagator.step().is_err();
        let mut later = Deferred::default();
        let snapshot = self.engine.snapshot();
        for (&operator, watched) in &mut stepper.watched {
            let watermark = snapshot.watermarks(operator).map_or(Timestamp::MIN, |it| it.input());
            if has_panicked {
                drop(watched.mailboxes.stop(&mut later));
            } else if watermark > watched.told && watermark != Timestamp::MAX {
                // The end of time is told by the mailbox's own end, which follows every batch.
                watched.told = watermark;
                watched.mailboxes.raise_watermark(watermark, &mut later);
            }
        }
        later
    }

    /// Rings the mailbox of `task` once the clock is past `at`.
    pub(super) fn set_alarm(&self, task: TaskId, at: Timestamp, mailboxes: Arc<dyn AnyMailboxes>) {
        let mut alarms = lock(&self.alarms);
        alarms.insert((at, task), mailboxes);
        let is_first = alarms.first_key_value().is_some_and(|(first, _)| *first == (at, task));
        drop(alarms);
        if is_first {
            self.wake_thread();
        }
    }

    pub(super) fn clear_alarm(&self, task: TaskId, at: Timestamp) {
        if at != Timestamp::MAX {
            lock(&self.alarms).remove(&(at, task));
        }
    }

    /// Rings the alarms that are due, and returns how long no other will be.
    fn ring_alarms(&self) -> Option<Duration> {
        let mut later = Deferred::default();
        let mut alarms = lock(&self.alarms);
        while let Some(alarm) = alarms.first_entry()
            && alarm.key().0 < self.engine.processing_time()
        {
            let ((_, task), mailboxes) = alarm.remove_entry();
            mailboxes.ring_alarm(task.number, &mut later);
        }
        let next = alarms.first_key_value().map(|(&(at, _), _)| at);
        drop(alarms);
        later.run();
        let past = next? + Duration::from_millis(1);
        Some(past.saturating_duration_since(self.engine.processing_time()).min(LONGEST_NAP))
    }

    /// The driver's thread.
    pub(super) fn run(&self) {
        *lock(&self.thread) = Some(thread::current());
        while !self.is_stopping.load(Ordering::Relaxed) {
            let nap = self.ring_alarms();
            if self.is_requested.load(Ordering::Relaxed) {
                self.pause(nap);
                self.step_now();
            } else {
                nap.map_or_else(thread::park, thread::park_timeout);
            }
        }
    }

    /// It sleeps and does not park, so the requests that come meanwhile cost no system call.
    fn pause(&self, until_alarm: Option<Duration>) {
        let pace = if self.budget.is_in_full_use() { BUSY_PACE } else { PACE };
        // Loom's time stands still.
        if !cfg!(waterline_loom) {
            std::thread::sleep(pace.min(until_alarm.unwrap_or(pace)));
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.wake_thread();
    }

    fn wake_thread(&self) {
        if let Some(thread) = &*lock(&self.thread) {
            thread.unpark();
        }
    }
}

impl ClockWatcher for Driver {
    fn clock_changed(&self) {
        self.wake_thread();
    }
}
