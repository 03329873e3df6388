use std::fmt;
use std::time::Duration;

use super::client::Client;
use super::error::{Error, Stopped};
use crate::sync::Arc;
use crate::tracker::Key;

/// The propagator of an [inline](crate::EngineBuilder::inline) engine, to step or to run on a thread
/// of your own.
///
/// ```
/// use waterline::{Commit, Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let read = graph.transform("read", &[], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let (engine, propagator) = engine.inline()?;
///
/// _ = engine.committer().commit(Commit::completing(position))?;
/// assert!(!engine.is_done());
/// propagator.step()?;
/// assert!(engine.is_done());
///
/// let thread = std::thread::spawn(move || propagator.run());
/// drop(engine);
/// thread.join().unwrap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Propagator<K: Key>(pub(super) Arc<Client<K>>);

impl<K: Key> Propagator<K> {
    /// Applies the commits that are queued, publishes the result, and answers those who wait.
    ///
    /// Returns how long from now a clock timer will need another step, if one will. Under a
    /// [`ManualClock`](crate::ManualClock) that is always `None`, even with timers pending, since
    /// waiting does not move it: step after you move it. Steps from several threads take turns
    /// under a mutex.
    ///
    /// # Errors
    ///
    /// If the engine has stopped, or does so in this step.
    pub fn step(&self) -> Result<Option<Duration>, Error> {
        self.0.step()
    }

    /// Makes the calling thread the propagator's, until the engine is dropped or shut down.
    ///
    /// # Errors
    ///
    /// If the propagator panics.
    pub fn run(self) -> Result<(), Error> {
        match self.0.run_inline() {
            Some(panicked @ Stopped::Panicked(_)) => Err(panicked.into()),
            _ => Ok(()),
        }
    }
}

impl<K: Key> fmt::Debug for Propagator<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Propagator").finish_non_exhaustive()
    }
}
