//! What can be wrong with a log, and how it is worded.

use std::io;

use super::charset::lenient;
use super::lines::Lines;
use crate::text::{printable, shortened};

/// What is wrong with a value or a row, worded to follow it in a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    message: String,
    /// A doubt about the whole file, which skipping this row would only hide.
    ambiguous: bool,
}

impl Flaw {
    pub fn bad(message: impl Into<String>) -> Self {
        Self { message: message.into(), ambiguous: false }
    }

    pub fn ambiguous(message: impl Into<String>) -> Self {
        Self { message: message.into(), ambiguous: true }
    }
}

/// Why reading stopped, before the file's name is put to it.
#[derive(Debug)]
pub enum Problem {
    Io(io::Error),
    Header { line: u64, message: String },
    Row(Flaw),
    Value { column: String, value: String, flaw: Flaw },
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Problem {
    pub fn skippable(&self) -> bool {
        matches!(self, Self::Row(flaw) | Self::Value { flaw, .. } if !flaw.ambiguous)
    }

    pub fn describe(&self, name: &str, lines: &Lines) -> String {
        let line = lines.number();
        let quoted = |text: &str| format!("\"{}\"", printable(&shortened(text)));
        match self {
            Self::Io(error) => format!("{name}:{line}: {error}"),
            Self::Header { line, message } => format!("{name}:{line}: {message}"),
            Self::Row(flaw) => {
                let row = quoted(&lenient(lines.record()));
                format!("{name}:{line}: the row {row} {}", flaw.message)
            }
            Self::Value { column, value, flaw } => {
                format!("{name}:{line}: {} in column `{column}` {}", quoted(value), flaw.message)
            }
        }
    }
}
