//! What ties a task to its dataflow.

use std::mem;

use super::channel::ChannelId;
use super::driver::Driver;
use super::error::Error;
use super::registry::{QueryStatus, Registry};
use crate::sync::{Arc, Mutex, lock, thread};
use crate::{CollectionId, TransformId};

/// A dataflow. It runs for as long as its handle or any of its tasks is alive.
pub(super) struct Shared {
    pub(super) driver: Arc<Driver>,
    registry: Mutex<Registry>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Shared {
    pub(super) fn start(driver: Arc<Driver>, registry: Registry) -> Result<Arc<Self>, Error> {
        let theirs = driver.clone();
        let thread = thread::Builder::new()
            .name("waterline".into())
            .spawn(move || theirs.run())
            .map_err(|error| Error::NoThread { reason: error.to_string() })?;
        Ok(Arc::new(Self { driver, registry: Mutex::new(registry), thread: Some(thread) }))
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Registry) -> T) -> T {
        read(&lock(&self.registry))
    }

    /// Makes `change` under the registry's lock, and then wakes those whom it concerns.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Registry) -> T) -> T {
        let mut registry = lock(&self.registry);
        let result = change(&mut registry);
        let later = mem::take(&mut registry.later);
        drop(registry);
        self.driver.request_step();
        later.run();
        result
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.stop();
        // A waker that the thread drops may own the last task.
        let is_other = |it: &mut thread::JoinHandle<()>| it.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take_if(is_other) {
            _ = thread.join();
        }
    }
}

/// What the tasks of one operator share.
pub(super) struct Member {
    pub(super) shared: Arc<Shared>,
    pub(super) id: TransformId,
    pub(super) name: String,
    pub(super) query: Arc<QueryStatus>,
    pub(super) outputs: Vec<(ChannelId, CollectionId)>,
}

impl Member {
    /// Fails once the query has stopped.
    #[inline]
    pub(super) fn check(&self) -> Result<(), Error> {
        self.query.stopped.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// The engine refuses the commits of a query that was cancelled, which is the better reason.
    pub(super) fn refusal(&self, error: impl Into<crate::Error>) -> Error {
        self.check().err().unwrap_or_else(|| Error::Engine(error.into()))
    }
}
