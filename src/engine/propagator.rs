use std::fmt;

use super::shared::Shared;
use super::{Error, Stopped};
use crate::sync::{Arc, Ordering, lock};
use crate::tracker::Key;

/// The propagator of an [inline](super::EngineBuilder::inline) engine, to step or to run on a thread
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
/// engine.committer().commit(Commit::completing(position))?;
/// assert!(!engine.is_done());
/// propagator.step()?;
/// assert!(engine.is_done());
///
/// let thread = std::thread::spawn(move || propagator.run());
/// drop(engine);
/// thread.join().unwrap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Propagator<K: Key>(pub(super) Arc<Shared<K>>);

impl<K: Key> Propagator<K> {
    /// Applies the commits that are queued, publishes the result, and answers those who wait.
    ///
    /// Returns how long from now a clock timer will need another step, if one will. Steps from
    /// several threads take turns under a mutex.
    ///
    /// # Errors
    ///
    /// If the engine has stopped, or does so in this step.
    pub fn step(&self) -> Result<Option<std::time::Duration>, Error> {
        self.0.step()
    }

    /// Makes the calling thread the propagator's, until the engine is dropped or shut down.
    ///
    /// # Errors
    ///
    /// If the propagator panics.
    pub fn run(self) -> Result<(), Error> {
        let rounds = self.0.inline.as_ref().and_then(|inline| {
            inline.taken.store(true, Ordering::Relaxed);
            lock(&inline.rounds).take()
        });
        match rounds.map(|rounds| rounds.run(&self.0)).or_else(|| self.0.mailbox.stopped()) {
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
