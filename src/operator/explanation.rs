use std::fmt;
use std::time::Duration;

use super::error::TaskName;
use crate::{Timer, Timestamp};

/// Why an operator's watermark is where it is, from [`Dataflow::explain`](super::Dataflow::explain).
///
/// It displays as one sentence, such as:
///
/// ```text
/// `print` is held at 1970-01-01T00:00:00.020Z, for 30s, by reader "log" of `read`, which waits for
/// subtask 2 of `write`, which is busy or not being run
/// ```
#[derive(Clone, Debug)]
pub struct Explanation {
    pub(super) operator: String,
    pub(super) watermark: Timestamp,
    pub(super) age: Duration,
    /// Never empty.
    pub(super) tasks: Vec<TaskName>,
    pub(super) reason: Reason,
}

/// What the [cause](Explanation::cause) of a stuck watermark is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The reader has not advanced any further, and nothing keeps it from doing so.
    Behind,
    /// The reader is idle, as are the other readers of its source.
    Idle,
    /// The subtask has an item to deal with, and has not asked for the next.
    Busy,
    /// The subtask has [kept](super::Subtask::keep) a batch.
    Kept,
    /// The subtask has a timer that holds the watermark.
    Timer {
        /// The timer's key.
        key: u64,
        /// The timer.
        timer: Timer,
    },
    /// The task was dropped, and its query has failed.
    Failed,
}

impl Explanation {
    /// The task that has to act before the watermark can move.
    pub fn cause(&self) -> &TaskName {
        &self.tasks[self.tasks.len() - 1]
    }

    /// What that task is doing.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// The task that holds the watermark, then the one that it waits for, and so on to the cause.
    pub fn tasks(&self) -> &[TaskName] {
        &self.tasks
    }

    /// The output watermark of the operator that was asked about.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// How long the first of the tasks has held it there. In a healthy dataflow this stays short.
    pub fn age(&self) -> Duration {
        self.age
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is held at ", self.operator)?;
        match self.watermark {
            Timestamp::MIN => f.write_str("the start of time")?,
            watermark => watermark.fmt(f)?,
        }
        write!(f, ", for {:?}, by {}", self.age, self.tasks[0])?;
        for task in &self.tasks[1..] {
            write!(f, ", which waits for {task}")?;
        }
        match &self.reason {
            Reason::Behind => f.write_str(", which has not advanced any further"),
            Reason::Idle if self.tasks.len() > 1 => f.write_str(
                ", which is idle; advance it by the clock or, if no state of that subtask waits \
                 for a watermark, call `ignore_watermarks` on each of the operator's subtasks",
            ),
            Reason::Idle => {
                f.write_str(", which is idle, like every other input; advance it by the clock")
            }
            Reason::Busy => f.write_str(", which is busy or not being run"),
            Reason::Kept => f.write_str(", which has kept a batch and not released it"),
            Reason::Timer { key, timer } => write!(
                f,
                ", whose timer for key {key} waits for {} time to pass {}",
                timer.domain(),
                timer.at()
            ),
            Reason::Failed => f.write_str(", which was dropped; cancel its query"),
        }
    }
}
