//! The loop that reads any input, for `run` and for `lateness`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};
use crate::interrupt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    Ended,
}

/// Files, pipes or a topic, with whatever their events go to.
pub trait Reader {
    /// Reads a little. It returns promptly after Ctrl-C, and at other times too if it can be resumed.
    fn read_some(&mut self) -> Result<Progress>;

    /// Takes a checkpoint that has all that has been read.
    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Reads until the end or Ctrl-C. With `checkpoint_every`, Ctrl-C also takes a checkpoint.
pub fn read_to_end(reader: &mut impl Reader, checkpoint_every: Option<Duration>) -> Result<()> {
    let mut saved_at = Instant::now();
    while reader.read_some()? == Progress::More {
        let interrupted = interrupt::requested();
        if checkpoint_every.is_some_and(|every| interrupted || saved_at.elapsed() >= every) {
            reader.checkpoint()?;
            saved_at = Instant::now();
        }
        if interrupted {
            return Err(Failure::Interrupted);
        }
    }
    Ok(())
}

/// For what a reader shares with the job. A panic under the lock fails the run by itself.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
