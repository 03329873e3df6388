//! A job that has started, and how it ends.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::recovering::Start;
use super::supervisor::supervise;
use super::{Driven, Handle, Recovering};
use crate::engine::Site;
use crate::executor::answer::{Answer, Questions, block_on};
use crate::executor::control::{Control, Counters, Started};
use crate::executor::error::guarded;
use crate::executor::flow::{Outbox, Task};
use crate::executor::life::{Change, Phase};
use crate::executor::{AnyKey, JobError};
use crate::sync::{Arc, Mutex, lock, thread};
use crate::time::Reading;
use crate::{Propagator, Restraint, Shutdown};

/// Each task, with the name of its step. They go with the last worker, and not only at `join`,
/// since others may be waiting for a sink to be dropped or for a receipt.
pub(super) type Tasks = Vec<(Arc<str>, Mutex<Box<dyn Task>>)>;

/// A job with its threads. [`join`](Self::join) it; dropping it aborts the job, and waits for its
/// threads all the same. The [module](crate::executor) has an example.
#[must_use = "dropping a running job aborts it"]
pub struct Running {
    handle: Handle,
    threads: Vec<thread::JoinHandle<()>>,
    /// Closed once every thread has done its work.
    end_waiters: Arc<Questions<()>>,
}

/// What each of the job's threads has a share of, and lets go of last.
struct Crew {
    control: Arc<Control>,
    /// It keeps other jobs out of the storage while a sink may publish.
    storage: Mutex<Option<Box<dyn Send>>>,
    end_waiters: Arc<Questions<()>>,
}

impl Drop for Crew {
    fn drop(&mut self) {
        // The waiters must hear even if the caller's `Storage` panics as it is dropped.
        let storage = lock(&self.storage).take();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(storage)));
        self.end_waiters.close();
    }
}

impl Running {
    pub(super) fn spawn(
        control: Arc<Control>,
        (sources, tasks): (Vec<Arc<dyn Driven>>, Tasks),
        (propagator, recovering): (Propagator<AnyKey>, Option<Recovering>),
        workers: usize,
    ) -> Result<Self, JobError> {
        let end_waiters = Arc::new(Questions::default());
        let handle = Handle { control: control.clone() };
        let mut running = Self { handle, threads: Vec::new(), end_waiters: end_waiters.clone() };
        let crew = Arc::new(Crew { control, storage: Mutex::new(None), end_waiters });
        let tasks = Arc::new(tasks);

        // The supervisor comes first, since it is what stops the propagator.
        running.add_thread("waterline-supervisor", &crew, move |crew| {
            supervise(&crew.control, &sources);
        })?;
        running.add_thread("waterline", &crew, move |crew| {
            if let Err(error) = propagator.run() {
                crew.control.fail(error.into());
            }
        })?;
        if let Some(Recovering { coordinator, has_new_step, .. }) = recovering {
            let at = crew.control.engine().clock().steady();
            let start = Start { is_whole: !has_new_step, at };
            running.add_thread("waterline-checkpoints", &crew, move |crew| {
                let storage = coordinator(&crew.control, start);
                *lock(&crew.storage) = Some(storage);
            })?;
        }
        for worker in 0..workers {
            let tasks = tasks.clone();
            running.add_thread("waterline-worker", &crew, move |crew| {
                work(&crew.control, &tasks, worker);
            })?;
        }
        Ok(running)
    }

    fn add_thread(
        &mut self,
        name: &str,
        crew: &Arc<Crew>,
        run: impl FnOnce(&Crew) + Send + 'static,
    ) -> Result<(), JobError> {
        let crew = crew.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            crew.control.adopt_this_thread();
            run(&crew);
        });
        self.threads.push(spawned.map_err(|error| {
            JobError::setup(format!("could not start a thread ({error}); ask for fewer"))
        })?);
        Ok(())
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
    pub fn join(self, how: Shutdown) -> Result<Report, JobError> {
        block_on(self.join_async(how))
    }

    /// As [`join`](Self::join), for async code on any runtime. Once it has returned, the steps and
    /// sinks have been dropped and the checkpoints' directory is free.
    ///
    /// ```
    /// use std::time::Duration;
    /// use waterline::Shutdown;
    /// use waterline::executor::{JobError, Report, Running};
    ///
    /// /// Gives the processing timers ten seconds, and then abandons them.
    /// async fn stop(running: Running) -> Result<Report, JobError> {
    ///     let gently = running.join_async(Shutdown::Wait);
    ///     match tokio::time::timeout(Duration::from_secs(10), gently).await {
    ///         Ok(result) => result,
    ///         Err(_) => running.join_async(Shutdown::Cancel).await,
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As `join`. Only one call gets the job's error, and others get [`JobError::AlreadyReported`].
    ///
    /// # Cancel safety
    ///
    /// Dropping it loses nothing, and the job goes on ending. Call it again for the result. A later
    /// call can make the shutdown more forceful, and not gentler.
    pub async fn join_async(&self, how: Shutdown) -> Result<Report, JobError> {
        let control = &self.handle.control;
        if how == Shutdown::Abort {
            control.abort();
        } else {
            control.change(Change::Close(how));
        }
        Answer::ask(&self.end_waiters).get().await;
        if control.phase() != Phase::Finished {
            return Err(control.take_failure().unwrap_or(JobError::AlreadyReported));
        }
        let steps = control.started().steps.iter();
        let counters =
            steps.map(|step| (step.name.to_string(), control.counters(step.id))).collect();
        Ok(Report { counters, abandoned: abandoned(control.started())? })
    }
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
            let items = lock(shard).abandoned.clone();
            abandoned.extend(items.into_iter().map(|item| Restraint::new(site.clone(), item)));
        }
    }
    Ok(abandoned)
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.abort();
        for thread in self.threads.drain(..) {
            // All that one can still panic in is the `Drop` of a transform or sink.
            drop(thread.join());
        }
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
