//! What can be wrong with a row, and how it is worded.

use std::fmt::Display;

use crate::failure::{Failure, Result};
use crate::text::{counted, printable, shortened};

/// For text with a zero byte.
pub const UTF_16_HINT: &str =
    ". If the file is UTF-16, say so with `--encoding utf-16le` or `--encoding utf-16be`";

/// What is wrong with a value or a row.
#[derive(Debug)]
pub struct Flaw {
    /// The value and its column, unless it is the whole row.
    value: Option<String>,
    /// Worded to follow either in a sentence.
    message: String,
    /// A doubt about the whole file, which skipping this row would only hide.
    pub ambiguous: bool,
}

impl Flaw {
    pub fn bad(message: impl Display) -> Self {
        Self { value: None, message: message.to_string(), ambiguous: false }
    }

    pub fn ambiguous(message: impl Display) -> Self {
        Self { ambiguous: true, ..Self::bad(message) }
    }

    /// Names the value that has it, if none is named yet.
    pub fn of(mut self, column: &str, value: &str) -> Self {
        self.value.get_or_insert_with(|| format!("{} in column `{column}`", quoted(value.trim())));
        self
    }

    /// As found in `row`, which is at `place`.
    pub fn at(self, place: &str, row: &[u8]) -> Failure {
        let whole_row = || format!("the row {}", quoted(&String::from_utf8_lossy(row)));
        let subject = self.value.unwrap_or_else(whole_row);
        // Every other byte of UTF-16 is zero, where the text is in ASCII.
        let is_utf_16 = row.windows(4).take(2).any(|it| matches!(it, [1..=255, 0, 1..=255, 0]));
        let hint = if is_utf_16 { UTF_16_HINT } else { "" };
        Failure::Usage(format!("{place}: {subject} {}{hint}", self.message))
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&shortened(text)))
}

/// The bad rows that were passed over.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Skipped {
    count: u64,
    first: Option<String>,
}

impl Skipped {
    pub fn add(&mut self, allowed: bool, rows: u64, why: impl FnOnce() -> Failure) -> Result<()> {
        if !allowed {
            let way_out = "`--skip-bad-rows` counts such rows and goes on";
            return Err(Failure::usage(format!("{} ({way_out})", why())));
        }
        self.count += rows;
        self.first.get_or_insert_with(|| why().to_string());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// What to say if no row is good.
    pub fn only(&self) -> Option<String> {
        self.first.as_ref().map(|first| format!("every row is bad; the first is {first}"))
    }

    /// The same, while more may come.
    pub fn doubt(&self) -> Option<String> {
        self.only().map(|why| format!("so far, {why}"))
    }

    pub fn note(&self) -> Option<String> {
        let (skipped, first) = (counted(self.count, "bad row"), self.first.as_ref()?);
        Some(format!("Skipped {skipped}. The first is {}", printable(first)))
    }
}
