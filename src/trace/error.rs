use std::fmt::Display;
use std::io;

use serde::Serialize;

use crate::engine::Error;

/// Why a [`Replay`](super::Replay) stopped. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The engine's answer is not the one that the trace expects.
    #[error("line {line}: {what}: expected {expected}, actual {actual}")]
    #[non_exhaustive]
    Mismatch {
        /// Where the expectation is.
        line: u64,
        /// What was compared.
        what: String,
        /// What the trace says, as JSON.
        expected: String,
        /// What the engine says, as JSON.
        actual: String,
    },
    /// The input is not a legal trace, or is in a newer version of the format.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Illegal {
        /// The first line at fault.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// The input could not be read.
    #[error("line {line}: cannot read it: {error}")]
    #[non_exhaustive]
    Read {
        /// The line that was being read.
        line: u64,
        /// What the reader said.
        error: io::Error,
    },
    /// The engine could not start, or has stopped.
    #[error(transparent)]
    Engine(Error),
}

/// A [`ReplayError`] that has yet to be given its line.
#[derive(Debug)]
pub(super) enum Fault {
    Mismatch { what: String, expected: String, actual: String },
    Illegal(String),
    Read(io::Error),
    Engine(Error),
}

impl Fault {
    pub(super) fn illegal(cause: impl Display) -> Self {
        Self::Illegal(cause.to_string())
    }

    pub(super) fn mismatch<T: Serialize>(what: impl Display, expected: &T, actual: &T) -> Self {
        let (expected, actual) = (super::format::json(expected), super::format::json(actual));
        Self::Mismatch { what: what.to_string(), expected, actual }
    }

    pub(super) fn at(self, line: u64) -> ReplayError {
        match self {
            Self::Mismatch { what, expected, actual } => {
                ReplayError::Mismatch { line, what, expected, actual }
            }
            Self::Illegal(cause) => ReplayError::Illegal { line, cause },
            Self::Read(error) => ReplayError::Read { line, error },
            Self::Engine(error) => ReplayError::Engine(error),
        }
    }
}

/// Whatever else the engine refuses is the trace's fault.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped(_) | Error::Spawn { .. } => Self::Engine(error),
            refusal => Self::illegal(refusal),
        }
    }
}
