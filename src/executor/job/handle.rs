use std::fmt;

use crate::executor::AnyKey;
use crate::executor::control::Control;
use crate::sync::Arc;
use crate::{
    Engine, Error, Explanation, Graph, Snapshot, Stats, Timestamp, TransformId, TransformStats,
    Wait, Watermarks,
};

/// Watches or aborts a job from any thread. Its watermarks and counts stay readable after it ends.
///
/// It shows the job's engine without lending it, since a commit or a take of timers from outside
/// would lose the job's results.
///
/// ```
/// use waterline::executor::{Job, JobError, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// let mut job = Job::new();
/// let generator = BoundedOutOfOrderness::ascending();
/// let (mut feed, words) = job.source("read", generator, SourceOptions::new());
/// job.for_each("write", &words, |_| Ok(()));
/// let running = job.start()?;
///
/// let handle = running.handle();
/// let read = handle.graph().transform("read").unwrap();
/// let write = handle.graph().transform("write").unwrap();
/// feed.push("hello", Timestamp::from_millis(100))?;
/// handle.when_output_passes(read, Timestamp::from_millis(99)).wait()?;
/// handle.when_input_passes(write, Timestamp::from_millis(99)).wait()?;
///
/// handle.flush()?;
/// assert_eq!(handle.watermarks(write)?.input(), Timestamp::from_millis(100));
/// assert_eq!(handle.snapshot().iter().count(), 2);
/// assert!(handle.stats().commits > 0);
/// assert_eq!(handle.transform_stats(read)?.late_events, 0);
/// assert_eq!(handle.counter("write", "dropped"), 0);
/// let why = handle.explain(write).wait()?.unwrap();
/// assert_eq!(why.watermark(), Timestamp::from_millis(100));
///
/// handle.abort();
/// assert!(matches!(running.join(Shutdown::Wait), Err(JobError::Aborted)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(in crate::executor) control: Arc<Control>,
}

impl Handle {
    fn engine(&self) -> &Engine<AnyKey> {
        self.control.engine()
    }

    /// Stops the job where it is, without waiting. No window fires because of it.
    pub fn abort(&self) {
        self.control.abort();
    }

    /// What the committed bundles of `transform` have [counted](crate::executor::Context::count) under `name`,
    /// which is zero if they have not. It locks each part of a map in turn.
    pub fn counter(&self, transform: &str, name: &str) -> u64 {
        let counted = |id| self.control.counters(id).get(name).copied();
        self.graph().transform(transform).and_then(counted).unwrap_or(0)
    }

    /// The job's graph, in which each source, step and sink has the name that you gave it.
    pub fn graph(&self) -> &Graph {
        &self.control.started().graph
    }

    /// As [`Engine::watermarks`].
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph.
    pub fn watermarks(&self, transform: TransformId) -> Result<Watermarks, Error> {
        self.engine().watermarks(transform)
    }

    /// As [`Engine::snapshot`].
    pub fn snapshot(&self) -> Snapshot {
        self.engine().snapshot()
    }

    /// As [`Engine::flush`]. It does not wait for events that are queued or being processed, as
    /// [`settle`](Self::settle) does.
    ///
    /// # Errors
    ///
    /// If the job has ended.
    pub fn flush(&self) -> Result<(), Error> {
        self.engine().flush()
    }

    /// As [`Engine::when_input_passes`].
    pub fn when_input_passes(&self, transform: TransformId, time: Timestamp) -> Wait {
        self.engine().when_input_passes(transform, time)
    }

    /// As [`Engine::when_output_passes`].
    pub fn when_output_passes(&self, transform: TransformId, time: Timestamp) -> Wait {
        self.engine().when_output_passes(transform, time)
    }

    /// As [`Engine::explain`].
    pub fn explain(&self, transform: TransformId) -> Wait<Option<Explanation<AnyKey>>> {
        self.engine().explain(transform)
    }

    /// As [`Engine::stats`].
    pub fn stats(&self) -> Stats {
        self.engine().stats()
    }

    /// As [`Engine::transform_stats`].
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph.
    pub fn transform_stats(&self, transform: TransformId) -> Result<TransformStats, Error> {
        self.engine().transform_stats(transform)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(self.engine()).finish()
    }
}
