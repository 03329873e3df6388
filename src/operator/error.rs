use std::fmt;

use crate::Timer;

/// Why a dataflow did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each field is shown in its variant's message")]
pub enum Error {
    /// A task of this query, or of one that it reads, was dropped with work unfinished.
    #[error("{task} {problem}, so query `{query}` has failed; cancel it, or restore a checkpoint")]
    #[non_exhaustive]
    Failed { query: String, task: TaskName, problem: &'static str },
    /// This query, or one that it reads, was cancelled.
    #[error("query `{query}` was cancelled")]
    #[non_exhaustive]
    Cancelled { query: String },

    /// Two queries, two operators or two readers of one source share a name.
    #[error("the name `{name}` is in use; choose another")]
    #[non_exhaustive]
    DuplicateName { name: String },
    /// No query or operator has the name.
    #[error("nothing called `{name}` is in the dataflow; check the name, and that it has started")]
    #[non_exhaustive]
    UnknownName { name: String },
    /// An operator's channels do not fit together.
    #[error("`{operator}` {problem}")]
    #[non_exhaustive]
    Wiring { operator: String, problem: String },
    /// Tasks were asked for before their query had started.
    #[error("`{operator}` has no tasks yet; give its query to `Dataflow::start` first")]
    #[non_exhaustive]
    NotStarted { operator: String },
    /// The checkpoint to restore has an operator that the queries lack.
    #[error(
        "the checkpoint has `{operator}`, and the queries do not; start all its queries in one \
         call, or give up its state with `Checkpoint::discard`"
    )]
    #[non_exhaustive]
    Unclaimed { operator: String },
    /// The checkpoint to restore has a reader that its source no longer names.
    #[error(
        "the checkpoint has {reader}, and the query does not; name it as before and let it finish, \
         or give up the source's offsets with `Checkpoint::discard`"
    )]
    #[non_exhaustive]
    UnclaimedReader { reader: TaskName },
    /// A checkpoint was asked for, and would have been empty.
    #[error("there is no query to take a checkpoint of; start one first")]
    NoQuery,
    /// Channels were to hold nothing.
    #[error("a capacity of 0 would let no batch through; choose at least 1")]
    ZeroCapacity,

    /// A batch was sent to an output that the sender does not have.
    #[error("{task} has no output {output} among {outputs}; they count from 0")]
    #[non_exhaustive]
    NoOutput { task: TaskName, output: usize, outputs: usize },
    /// A batch was sent to a subtask that the channel does not have.
    #[error("{task} sent to subtask {subtask} of {subtasks}; they count from 0")]
    #[non_exhaustive]
    NoSubtask { task: TaskName, subtask: usize, subtasks: usize },
    /// A subtask set a timer or saved state for a key that belongs to another.
    #[error("key {key} belongs to subtask {owner}, not to {task}; route by `key % subtasks`")]
    #[non_exhaustive]
    ForeignKey { task: TaskName, key: u64, owner: usize },
    /// A timer is in synchronized time, or at the end of time.
    #[error(
        "{task} set a timer in {} time at {}; use event or processing time, before the end of time",
        .timer.domain(), .timer.at()
    )]
    #[non_exhaustive]
    UnusableTimer { task: TaskName, timer: Timer },
    /// A call came at a moment when it cannot be obeyed.
    #[error("{task} {problem}")]
    #[non_exhaustive]
    OutOfTurn { task: TaskName, problem: &'static str },

    /// The operating system would not start a thread.
    #[error("could not start the dataflow's thread: {reason}")]
    #[non_exhaustive]
    NoThread { reason: String },
    /// The engine underneath refused, or has stopped.
    #[error(transparent)]
    Engine(#[from] crate::Error),
}

/// Names a subtask of an operator, or a reader of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskName {
    operator: Box<str>,
    part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Subtask(usize),
    Reader(Box<str>),
}

impl TaskName {
    pub(super) fn of_subtask(operator: &str, subtask: usize) -> Self {
        Self { operator: operator.into(), part: Part::Subtask(subtask) }
    }

    pub(super) fn of_reader(source: &str, reader: &str) -> Self {
        Self { operator: source.into(), part: Part::Reader(reader.into()) }
    }

    /// The operator or source.
    pub fn operator(&self) -> &str {
        &self.operator
    }

    /// Which subtask it is, unless it is a reader.
    pub fn subtask(&self) -> Option<usize> {
        match self.part {
            Part::Subtask(subtask) => Some(subtask),
            Part::Reader(_) => None,
        }
    }

    /// Which reader it is, unless it is a subtask.
    pub fn reader(&self) -> Option<&str> {
        match &self.part {
            Part::Subtask(_) => None,
            Part::Reader(reader) => Some(reader),
        }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.part {
            Part::Subtask(subtask) => write!(f, "subtask {subtask} of `{}`", self.operator),
            Part::Reader(reader) => write!(f, "reader {reader:?} of `{}`", self.operator),
        }
    }
}
