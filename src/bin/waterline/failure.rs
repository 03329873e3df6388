//! How the command ends: every exit code is decided here.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use waterline::executor::JobError;
use waterline::source::SourceError;

use crate::interrupt;
use crate::text::printable;

/// Why a subcommand stopped early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Exit 1: the run failed, or a replay did not match.
    #[error("{0}")]
    Run(String),
    /// Exit 2: bad usage or bad input. `clap` uses the same code.
    #[error("{0}")]
    Usage(String),
    /// Exit 0, without a word: whoever was reading the results has seen enough.
    #[error("standard output was closed")]
    ClosedPipe,
    /// Exit 130 or 143, as shells report Ctrl-C and SIGTERM.
    #[error("The run was interrupted, so the results are not complete.")]
    Interrupted,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn run(message: impl Display) -> Self {
        Self::Run(message.to_string())
    }

    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// A failed write to standard output.
    pub fn stdout(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::run(format!("cannot write to standard output: {error}")),
        }
    }

    pub fn no_thread(error: io::Error) -> Self {
        Self::run(format!("cannot start a thread: {error}"))
    }

    #[cfg(feature = "kafka")]
    pub fn kafka(error: &waterline::kafka::KafkaError) -> Self {
        use waterline::kafka::KafkaError::{Settings, Undecodable, UnknownTopic};
        match error {
            Undecodable(it) => it.error.downcast_ref().cloned().unwrap_or(Self::usage(error)),
            Settings(_) | UnknownTopic(_) => Self::usage(error),
            _ => Self::run(error),
        }
    }

    /// Prints the message, if there is one, and gives the exit code.
    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::ClosedPipe => return ExitCode::SUCCESS,
            Self::Interrupted => {
                note(self);
                return ExitCode::from(interrupt::exit_code());
            }
            Self::Run(message) => (1, message),
            Self::Usage(message) => (2, message),
        };
        // Messages quote the input, which must not be able to drive the terminal.
        let lines: Vec<_> = message.lines().map(printable).collect();
        note(format_args!("error: {}", lines.join("\n")));
        ExitCode::from(code)
    }
}

/// A failure of ours that stopped a job comes back as it was, with its exit code.
impl From<JobError> for Failure {
    fn from(error: JobError) -> Self {
        let JobError::Failed { error: cause, .. } = &error else { return Self::run(error) };
        #[cfg(feature = "kafka")]
        if let Some(cause) = cause.downcast_ref() {
            return Self::kafka(cause);
        }
        cause.downcast_ref().cloned().unwrap_or_else(|| Self::run(error))
    }
}

impl From<SourceError> for Failure {
    fn from(error: SourceError) -> Self {
        Self::run(error)
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn note(line: impl Display) {
    // In one write, since the processes of a cluster may share a terminal.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
