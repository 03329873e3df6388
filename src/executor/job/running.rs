//! A job that has started, and how it ends.

use std::collections::BTreeMap;
use std::fmt;

use super::supervisor::supervise;
use super::{Driven, Handle, Recovering};
use crate::engine::Site;
use crate::executor::control::{Control, Counters, Started};
use crate::executor::error::guarded;
use crate::executor::flow::{Outbox, Task};
use crate::executor::{AnyKey, JobError};
use crate::sync::{Arc, Mutex, lock, thread};
use crate::time::Reading;
use crate::{Propagator, Restraint, Shutdown};

/// Each task, with the name of its step. They go with the last worker, and not only at `join`,
/// since others may be waiting for a sink to be dropped or for a receipt.
pub(super) type Tasks = Vec<(Arc<str>, Mutex<Box<dyn Task>>)>;

const SUPERVISOR: &str = "waterline-supervisor";
const WORKER: &str = "waterline-worker";
const COORDINATOR: &str = "waterline-checkpoints";
/// The names of the threads that run the caller's code.
pub(crate) const OWN_THREADS: [&str; 3] = [SUPERVISOR, WORKER, COORDINATOR];

/// A job with its threads. [`join`](Self::join) it; dropping it aborts the job, and waits for its
/// threads all the same. The [module](crate::executor) has an example.
#[must_use = "dropping a running job aborts it"]
pub struct Running {
    handle: Handle,
    threads: Vec<thread::JoinHandle<()>>,
    /// Joined last, since its result keeps other jobs out of the storage while a sink may publish.
    coordinator: Option<thread::JoinHandle<Box<dyn Send>>>,
}

impl Running {
    pub(super) fn spawn(
        control: Arc<Control>,
        (sources, tasks): (Vec<Arc<dyn Driven>>, Tasks),
        (propagator, recovering): (Propagator<AnyKey>, Option<Recovering>),
        workers: usize,
    ) -> Result<Self, JobError> {
        let handle = Handle { control: control.clone() };
        let mut running = Self { handle, threads: Vec::new(), coordinator: None };
        // The supervisor comes first, since it is what stops the propagator. It also hears why.
        let (theirs, tasks) = (control.clone(), Arc::new(tasks));
        running.threads.push(spawn(SUPERVISOR, move || supervise(&theirs, &sources))?);
        let theirs = control.clone();
        let propagate = move || propagator.run().unwrap_or_else(|error| theirs.fail(error.into()));
        running.threads.push(spawn("waterline", propagate)?);
        if let Some(Recovering { coordinator, has_new_step, .. }) = recovering {
            let control = control.clone();
            running.coordinator =
                Some(spawn(COORDINATOR, move || coordinator(&control, !has_new_step))?);
        }
        for worker in 0..workers {
            let (control, tasks) = (control.clone(), tasks.clone());
            running.threads.push(spawn(WORKER, move || work(&control, &tasks, worker))?);
        }
        Ok(running)
    }

    /// A handle on the job, which can be cloned for other threads.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Waits for the sources to be closed, the job to end and all its threads with it. `how` says
    /// what becomes of the processing timers and holds that outlive the input.
    ///
    /// Close the sources first, or on other threads. A job that fails does not wait for them, but
    /// it does wait for calls of your transforms and sinks to return.
    ///
    /// # Errors
    ///
    /// The first thing that went wrong. That is [`JobError::Stuck`], and not a hang, if the sources
    /// have ended and what is left can never move.
    pub fn join(mut self, how: Shutdown) -> Result<Report, JobError> {
        let control = self.handle.control.clone();
        if how == Shutdown::Abort {
            self.handle.abort();
        }
        control.shutdown.get_or_init(|| how);
        control.supervisor.raise();
        self.join_threads();
        if let Some(failure) = control.take_failure() {
            return Err(failure);
        }
        let steps = control.started().steps.iter();
        let counters =
            steps.map(|step| (step.name.to_string(), control.counters(step.id))).collect();
        Ok(Report { counters, abandoned: abandoned(control.started())? })
    }

    fn join_threads(&mut self) {
        for thread in self.threads.drain(..) {
            // All that one can still panic in is the `Drop` of a transform or sink.
            drop(thread.join());
        }
        drop(self.coordinator.take().map(thread::JoinHandle::join));
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<thread::JoinHandle<T>, JobError> {
    thread::Builder::new().name(name.into()).spawn(run).map_err(|error| {
        JobError::setup(format!("could not start a thread ({error}); ask for fewer"))
    })
}

fn work(control: &Arc<Control>, tasks: &Tasks, worker: usize) {
    let mut outbox = Outbox::new(control);
    control.started().scheduler.work(worker, |task| {
        // The scheduler gives a task to one worker at a time, so nobody waits for this lock.
        let (name, task) = &tasks[task];
        let run = || Ok(!control.is_stopped() && lock(task).run(&mut outbox)?);
        guarded(name, run).map_err(|error| control.fail(error)).unwrap_or(false)
    });
}

/// What the shards gave up.
fn abandoned(job: &Started) -> Result<Vec<Restraint<AnyKey>>, JobError> {
    let processing = job.engine.processing_time();
    let now = Reading { processing, steady: processing };
    let mut abandoned = Vec::new();
    for step in &job.steps {
        let site = Site::new(&job.graph, step.id, job.engine.watermarks(step.id)?, now);
        for shard in &step.shards {
            let items = std::mem::take(&mut lock(shard).abandoned);
            abandoned.extend(items.into_iter().map(|item| Restraint::new(site.clone(), item)));
        }
    }
    Ok(abandoned)
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.abort();
        self.join_threads();
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").field("handle", &self.handle).finish_non_exhaustive()
    }
}

/// What a finished job counted, and what its [`Shutdown`] gave up.
#[derive(Clone, Debug)]
pub struct Report {
    counters: BTreeMap<String, Counters>,
    abandoned: Vec<Restraint<AnyKey>>,
}

impl Report {
    /// What `transform` [counted](crate::executor::Context::count) under `name`, which is zero if it did not.
    pub fn counter(&self, transform: &str, name: &str) -> u64 {
        self.counters.get(transform).and_then(|counters| counters.get(name)).copied().unwrap_or(0)
    }

    /// The timers and holds that were abandoned.
    pub fn abandoned(&self) -> &[Restraint<AnyKey>] {
        &self.abandoned
    }
}
