use std::fmt;
use std::marker::PhantomData;

use crate::sync::unique_serial;

/// Names a stream of batches of type `T`, with one operator that writes it and any number that read
/// it. Each of those gets a clone of every batch, so put a large one in an `Arc`.
///
/// The channel says how many subtasks read it. **Key `k` belongs to subtask `k % subtasks`**: send
/// its rows there, and its timers and saved state follow it to another parallelism.
pub struct Channel<T> {
    pub(super) id: ChannelId,
    batches: PhantomData<fn(T) -> T>,
}

/// A channel of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ChannelId {
    serial: u64,
    pub(super) subtasks: usize,
}

impl<T> Channel<T> {
    /// A channel into operators of so many `subtasks`. A query that uses it starts only if that is
    /// from 1 to 65,536.
    pub fn new(subtasks: usize) -> Self {
        Self::with_id(ChannelId { serial: unique_serial(), subtasks })
    }

    pub(super) fn with_id(id: ChannelId) -> Self {
        Self { id, batches: PhantomData }
    }

    /// How many subtasks each operator that reads it has.
    pub fn subtasks(&self) -> usize {
        self.id.subtasks
    }
}

impl<T> Clone for Channel<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Channel<T> {}

impl<T> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// Where to send a batch. A plain number is that subtask, on the first output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct To {
    pub(super) output: usize,
    pub(super) target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Subtask(usize),
    Key(u64),
    All,
}

impl To {
    /// One subtask, counted from 0.
    pub fn subtask(subtask: usize) -> Self {
        Self { output: 0, target: Target::Subtask(subtask) }
    }

    /// The subtask that `key` belongs to.
    pub fn key(key: u64) -> Self {
        Self { output: 0, target: Target::Key(key) }
    }

    /// Every subtask.
    pub fn all() -> Self {
        Self { output: 0, target: Target::All }
    }

    /// The same on another of the sender's outputs, counted from 0 as they were declared.
    #[must_use]
    pub fn on_output(self, output: usize) -> Self {
        Self { output, ..self }
    }
}

impl From<usize> for To {
    fn from(subtask: usize) -> Self {
        Self::subtask(subtask)
    }
}

/// The subtask that `key` belongs to.
pub(super) fn owner(key: u64, subtasks: usize) -> usize {
    (key % subtasks as u64) as usize
}
