use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

use super::checkpoint::Checkpoint;
use super::driver::Driver;
use super::error::Error;
use super::explanation::Explanation;
use super::member::Shared;
use super::query::Query;
use super::registry::{GivenUp, Outcome, Registry};
use crate::sync::{Arc, lock};
use crate::{Clock, Engine, Graph, Timestamp};

const DEFAULT_CAPACITY: usize = 32;

/// The queries that are running. Clones share them.
///
/// It has one thread, which sleeps unless a watermark or a processing timer needs it. That ends
/// when the last clone and the last task have been dropped. No call here waits for a task, other
/// than [`checkpoint`](Self::checkpoint), so all of them suit async code.
#[derive(Clone)]
pub struct Dataflow {
    shared: Arc<Shared>,
}

/// Sets up a [`Dataflow`].
#[derive(Debug)]
#[must_use]
pub struct DataflowBuilder {
    clock: Clock,
    capacity: usize,
    restored: Option<Checkpoint>,
}

impl DataflowBuilder {
    /// Sets where processing time comes from. The default is the system's clock.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Sets how many batches may wait for a subtask before its senders do. The default is 32. Each
    /// sender can go over that by what one call sends.
    pub fn capacity(mut self, batches: usize) -> Self {
        self.capacity = batches;
        self
    }

    /// Goes on from `checkpoint`, if there is one. The first call of [`start`](Dataflow::start) must
    /// then have every operator that was saved, under the same name and with any number of subtasks.
    pub fn restore(mut self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        self.restored = checkpoint.into();
        self
    }

    /// Makes the dataflow, with no queries yet.
    ///
    /// # Errors
    ///
    /// If the capacity is 0, or the thread cannot be started.
    pub fn build(self) -> Result<Dataflow, Error> {
        if self.capacity == 0 {
            return Err(Error::ZeroCapacity);
        }
        let graph = Graph::builder().build().map_err(crate::Error::from)?;
        let (engine, propagator) = Engine::builder(graph).clock(self.clock).inline()?;
        let driver = Driver::new(engine, propagator);
        let registry = Registry::new(driver.clone(), self.capacity as u64, self.restored);
        Ok(Dataflow { shared: Shared::start(driver, registry)? })
    }
}

impl Dataflow {
    /// A dataflow with the default settings, and no queries yet.
    ///
    /// # Errors
    ///
    /// If its thread cannot be started.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Begins to set one up.
    pub fn builder() -> DataflowBuilder {
        DataflowBuilder { clock: Clock::system(), capacity: DEFAULT_CAPACITY, restored: None }
    }

    /// Starts `queries`, all or none, whether or not others are running. Their
    /// [tasks](super::Tasks) can then be taken.
    ///
    /// # Errors
    ///
    /// If a name is taken, the channels do not fit together or form a cycle, a query that is read
    /// has failed, or the checkpoint to restore has an operator that the queries lack.
    pub fn start(&self, queries: impl IntoIterator<Item = Query>) -> Result<(), Error> {
        let (plans, launchers): (Vec<_>, Vec<_>) =
            queries.into_iter().map(|query| (query.plan, query.launchers)).unzip();
        let launches = self.shared.change(|registry| registry.start(&plans))?;
        for (launcher, launch) in launchers.into_iter().flatten().zip(launches) {
            launcher(&self.shared, launch);
        }
        Ok(())
    }

    /// Sends a barrier from every source to every sink, and gives what they saved. If another
    /// checkpoint is being taken, this one begins after it.
    ///
    /// A query that starts meanwhile is not in it.
    ///
    /// # Errors
    ///
    /// If state would be missing: a query has failed and is still there, one is cancelled meanwhile,
    /// a subtask's `save` was refused, or there is no query.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the barrier goes on its way, and what it saves is thrown away.
    pub fn checkpoint(&self) -> impl Future<Output = Result<Checkpoint, Error>> + use<> {
        let shared = self.shared.clone();
        let mut begun: Option<Outcome> = None;
        poll_fn(move |context| {
            shared.change(|registry| {
                let outcome = match &begun {
                    Some(outcome) => outcome,
                    None => begun.insert(std::task::ready!(registry.poll_begin(context.waker()))?),
                };
                let result = lock(outcome).take();
                if result.is_none() {
                    registry.wake_after_checkpoint(context.waker());
                }
                result.map_or(Poll::Pending, Poll::Ready)
            })
        })
    }

    /// Takes out the query called `query`, and any that read it, and reports what each operator had
    /// not finished. It works whether their tasks are running, stuck, dead or finished.
    ///
    /// Tasks that are still there get [`Error::Cancelled`], and never a last watermark. The other
    /// queries go on, and the names and channels can be used again at once.
    ///
    /// # Errors
    ///
    /// If there is no such query.
    pub fn cancel(&self, query: &str) -> Result<Vec<GivenUp>, Error> {
        self.shared.change(|registry| registry.cancel(query))
    }

    /// The output watermark of the operator or source called `operator`, as of this call. For a
    /// sink, that is the last watermark that all its subtasks have finished with.
    ///
    /// # Errors
    ///
    /// If there is no such operator.
    pub fn watermark(&self, operator: &str) -> Result<Timestamp, Error> {
        self.shared.driver.step_now();
        self.shared.read(|registry| {
            Ok(self.shared.driver.engine.watermarks(registry.find(operator)?)?.output())
        })
    }

    /// Finds the task that holds the watermark of `operator` back, there or upstream. If that task
    /// is waiting to send, it follows the backpressure to the one that causes it. There is nothing
    /// to find once the watermark has reached the end of time, with no work left.
    ///
    /// # Errors
    ///
    /// If there is no such operator.
    pub fn explain(&self, operator: &str) -> Result<Option<Explanation>, Error> {
        self.shared.driver.step_now();
        self.shared.read(|registry| registry.explain(operator))
    }
}

impl fmt::Debug for Dataflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataflow").finish_non_exhaustive()
    }
}
