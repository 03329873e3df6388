//! Commits that were not accepted.

use std::fmt;

use super::result::Commit;
use crate::engine::error::Error;
use crate::tracker::Key;

/// A commit that was not accepted, with its token.
///
/// Dropping this drops the token, which then holds its watermark until it is reclaimed.
///
/// ```
/// # use waterline::{Commit, Engine, Error, Graph, Timer, Timestamp};
/// # let mut graph = Graph::builder();
/// # let read = graph.transform("read", &[], &[]);
/// # let mut engine = Engine::<&str>::builder(graph.build()?);
/// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// # let engine = engine.start()?;
/// # let mut committer = engine.committer();
/// let never = Timer::event(Timestamp::MAX);
/// let commit = Commit::completing(position).key("alice").set_timer(never);
/// let refused = committer.commit(commit).unwrap_err();
/// assert!(matches!(refused.error(), Error::TimerAtEndOfTime { .. }));
///
/// let position = refused.into_commit().into_bundle().expect("it completes a bundle");
/// _ = committer.commit(Commit::completing(position))?;
/// engine.when_done().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Refused<K: Key>(Box<(Error, Commit<K>)>);

impl<K: Key> Refused<K> {
    #[cold]
    pub(super) fn new(error: Error, commit: Commit<K>) -> Self {
        Self(Box::new((error, commit)))
    }

    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// The commit, as it was, to send again or to take the token out of.
    pub fn into_commit(self) -> Commit<K> {
        self.0.1
    }
}

impl<K: Key> fmt::Debug for Refused<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refused").field(self.error()).finish()
    }
}

impl<K: Key> fmt::Display for Refused<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<K: Key> std::error::Error for Refused<K> {}

/// Drops the commit, and with it the token.
impl<K: Key> From<Refused<K>> for Error {
    fn from(refused: Refused<K>) -> Self {
        refused.0.0
    }
}

/// Why a batch was not accepted. Its commits are still in it.
///
/// ```
/// # use waterline::{Batch, Commit, Engine, Graph, RefusedBatch, Timer, Timestamp};
/// # let mut graph = Graph::builder();
/// # let read = graph.transform("read", &[], &[]);
/// # let mut engine = Engine::<&str>::builder(graph.build()?);
/// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// # let engine = engine.start()?;
/// # let mut committer = engine.committer();
/// let never = Commit::on(read).key("alice").set_timer(Timer::event(Timestamp::MAX));
/// let mut batch = Batch::from_iter([Commit::completing(position), never]);
/// let refused: RefusedBatch = committer.commit_batch(&mut batch).unwrap_err();
/// assert_eq!((refused.index(), batch.commits.len()), (Some(1), 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedBatch(Box<(Error, Option<usize>)>);

impl RefusedBatch {
    #[cold]
    pub(super) fn new(error: Error, index: Option<usize>) -> Self {
        Self(Box::new((error, index)))
    }

    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// Which commit is at fault, unless the queue was full or the engine had stopped.
    pub fn index(&self) -> Option<usize> {
        self.0.1
    }
}

impl From<RefusedBatch> for Error {
    fn from(refused: RefusedBatch) -> Self {
        refused.0.0
    }
}

impl fmt::Display for RefusedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index() {
            Some(index) => write!(f, "commit {index} of the batch: {}", self.error()),
            None => self.error().fmt(f),
        }
    }
}

impl std::error::Error for RefusedBatch {}
