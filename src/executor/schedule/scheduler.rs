//! A fixed set of tasks on a fixed set of workers, with no queue and no lock that they share.
//!
//! A task is idle, ready, running, or running and woken again. Waking sets one bit, and a worker
//! finds a ready task by looking at each in turn, from the one after its last. So a task is on one
//! worker at a time, runs after every wake, and starves no other.
//!
//! Tasks are numbered in the order that events pass through them, and a worker that has run one lane
//! of a step skips the others. So it usually takes its batch on to the next step itself, while that is
//! still in its cache.
//!
//! The race that matters is between a wake and a worker on its way to sleep. The worker says that it
//! is asleep and then looks once more; the waker sets its bit and then looks for a sleeper. A task
//! may block its worker, so none may be left ready while another worker sleeps.

use std::task::{Wake, Waker};

use super::Signal;
use crate::sync::{Arc, AtomicBool, AtomicUsize, CachePadded, Ordering, fence};

const IDLE: usize = 0;
const WOKEN: usize = 1;
const RUNNING: usize = 2;

pub(crate) struct Scheduler {
    tasks: Box<[AtomicUsize]>,
    /// By task, the last of its group.
    last_of_group: Box<[usize]>,
    /// Whether each worker is asleep, and what it sleeps on.
    workers: Box<[CachePadded<(AtomicBool, Signal)>]>,
    /// No less than the number of tasks that are not idle.
    busy: AtomicUsize,
    /// Whether `on_idle` is to be woken when no task is busy.
    watched: AtomicBool,
    on_idle: Waker,
    closed: AtomicBool,
}

impl Scheduler {
    /// Takes the size of each group of tasks. The tasks of a group must take turns, as lanes do.
    pub(crate) fn new(
        groups: impl IntoIterator<Item = usize>,
        workers: usize,
        on_idle: Waker,
    ) -> Arc<Self> {
        let mut last_of_group = Vec::new();
        for size in groups.into_iter().filter(|size| *size > 0) {
            let end = last_of_group.len() + size;
            last_of_group.resize(end, end - 1);
        }
        Arc::new(Self {
            tasks: last_of_group.iter().map(|_| AtomicUsize::new(IDLE)).collect(),
            last_of_group: last_of_group.into(),
            workers: (0..workers).map(|_| CachePadded::default()).collect(),
            busy: AtomicUsize::new(0),
            watched: AtomicBool::new(false),
            on_idle,
            closed: AtomicBool::new(false),
        })
    }

    pub(crate) fn waker(self: &Arc<Self>, task: usize) -> Waker {
        Arc::new(TaskWaker(self.clone(), task)).into()
    }

    pub(crate) fn wake(&self, task: usize) {
        // Counted first, or the task could be run and uncounted while its waker is still busy.
        self.busy.fetch_add(1, Ordering::AcqRel);
        match self.tasks[task].fetch_or(WOKEN, Ordering::AcqRel) {
            IDLE => self.wake_worker(),
            _ => self.uncount(),
        }
    }

    pub(crate) fn wake_all(&self) {
        (0..self.tasks.len()).for_each(|task| self.wake(task));
    }

    fn wake_worker(&self) {
        // Pairs with the fence in `work`: either we see the worker asleep, or it sees the task.
        fence(Ordering::SeqCst);
        let claim = |asleep: &AtomicBool| {
            asleep.load(Ordering::Relaxed) && asleep.swap(false, Ordering::AcqRel)
        };
        if let Some(worker) = self.workers.iter().find(|worker| claim(&worker.0)) {
            worker.1.raise();
        }
    }

    fn uncount(&self) {
        if self.busy.fetch_sub(1, Ordering::AcqRel) == 1
            && self.watched.swap(false, Ordering::Relaxed)
        {
            self.on_idle.wake_by_ref();
        }
    }

    /// Whether no task is ready or running. If one is, `on_idle` hears when none is.
    pub(crate) fn is_idle(&self) -> bool {
        self.watched.store(true, Ordering::Relaxed);
        // A write, so that a later `uncount` acquires the flag.
        self.busy.fetch_add(0, Ordering::AcqRel) == 0
    }

    /// Sends the workers away once they have finished what they are running.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.workers.iter().for_each(|worker| worker.1.raise());
    }

    /// Is worker number `worker` until closed. `run` says whether its task has more to do at once.
    pub(crate) fn work(&self, worker: usize, mut run: impl FnMut(usize) -> bool) {
        let (asleep, signal) = &*self.workers[worker];
        // `left_ready` is the task that this worker let go of while it was woken.
        let (mut last, mut left_ready) = (0, None);
        loop {
            let seen = signal.count();
            if self.closed.load(Ordering::Acquire) {
                return;
            }
            let (mut task, mut took_a_wake) = (self.claim(last), false);
            if task.is_none() {
                asleep.store(true, Ordering::Relaxed);
                fence(Ordering::SeqCst);
                task = self.claim(last);
                if task.is_none() {
                    signal.wait(seen, None);
                }
                took_a_wake = !asleep.swap(false, Ordering::AcqRel);
            }
            let other_is_ready = left_ready.take().is_some_and(|left| task != Some(left));
            let Some(task) = task else { continue };
            if took_a_wake || other_is_ready {
                self.wake_worker();
            }
            let again = if run(task) { WOKEN } else { IDLE };
            self.tasks[task].fetch_or(again, Ordering::AcqRel);
            match self.tasks[task].fetch_and(!RUNNING, Ordering::AcqRel) {
                RUNNING => self.uncount(),
                _ => left_ready = Some(task),
            }
            last = self.last_of_group[task];
        }
    }

    fn claim(&self, last: usize) -> Option<usize> {
        let after = (last + 1).min(self.tasks.len());
        (after..self.tasks.len()).chain(0..after).find(|&task| {
            let state = &self.tasks[task];
            state.load(Ordering::Relaxed) == WOKEN
                && state
                    .compare_exchange(WOKEN, RUNNING, Ordering::AcqRel, Ordering::Relaxed)
                    .is_ok()
        })
    }
}

struct TaskWaker(Arc<Scheduler>, usize);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake(self.1);
    }
}
