//! A job that has started, and how it ends.

use std::collections::BTreeMap;
use std::fmt;

use super::control::Counters;
use super::supervisor::Crew;
use super::{AnyKey, Handle, JobError};
use crate::sync::{Arc, OnceLock, thread};
use crate::{Abandoned, Propagator, Restraint, Shutdown};

/// A job with its threads. [`join`](Self::join) it; dropping it aborts the job, and waits for its
/// threads all the same. The [module](super) has an example.
#[must_use = "dropping a running job aborts it"]
pub struct Running {
    handle: Handle,
    threads: Vec<thread::JoinHandle<()>>,
    abandoned: Arc<OnceLock<Option<Abandoned<AnyKey>>>>,
}

impl Running {
    pub(super) fn spawn(
        crew: Crew,
        propagator: Propagator<AnyKey>,
        workers: usize,
    ) -> Result<Self, JobError> {
        let (handle, crew) = (Handle { control: crew.control.clone() }, Arc::new(crew));
        let mut running = Self { handle, threads: Vec::new(), abandoned: Arc::default() };
        // The supervisor comes first, since it is what stops the propagator. It also hears why.
        let (theirs, abandoned) = (crew.clone(), running.abandoned.clone());
        running.thread("waterline-timers", move || drop(abandoned.set(theirs.supervise())))?;
        running.thread("waterline", move || drop(propagator.run()))?;
        for _ in 0..workers {
            let crew = crew.clone();
            running.thread("waterline-worker", move || crew.work())?;
        }
        Ok(running)
    }

    fn thread(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> Result<(), JobError> {
        let thread = thread::Builder::new().name(name.into()).spawn(run).map_err(|error| {
            JobError::setup(format!("could not start a thread ({error}); ask for fewer"))
        })?;
        self.threads.push(thread);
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
        let graph = control.started().graph();
        let name = |id| graph.transform_name(id).unwrap_or_default().to_owned();
        let counters = control.counters.iter().map(|of| (name(*of.key()), of.value().clone()));
        let counters = counters.collect();
        Ok(Report { counters, abandoned: self.abandoned.get().cloned().flatten() })
    }

    fn join_threads(&mut self) {
        for thread in self.threads.drain(..) {
            // All that one can still panic in is the `Drop` of a transform or sink.
            drop(thread.join());
        }
    }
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
    abandoned: Option<Abandoned<AnyKey>>,
}

impl Report {
    /// What `transform` [counted](super::Context::count) under `name`, which is zero if it did not.
    pub fn counter(&self, transform: &str, name: &str) -> u64 {
        self.counters.get(transform).and_then(|counters| counters.get(name)).copied().unwrap_or(0)
    }

    /// The timers and holds that were abandoned.
    pub fn abandoned(&self) -> &[Restraint<AnyKey>] {
        self.abandoned.as_deref().unwrap_or_default()
    }
}
