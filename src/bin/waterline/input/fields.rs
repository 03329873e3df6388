//! Splits a delimited record into fields.
//!
//! `csv` and `csv-core` read any bytes as some table. They report no stray quote, take a quote after
//! padding (`a, "b,c"`) for text, and drop the quotes of `"Hi" she said`, so they would change results.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use super::lines::{Line, Lines};
use super::{Flaw, Syntax};
use crate::failure::Result;
use crate::limits::COLUMNS;

/// How far a record got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Complete,
    /// It ends inside the quote that opens here. [`Fields::follow_quote`] goes on.
    Open(usize),
    /// A quote runs on to a later line and is not closed at the end of a field.
    StrayQuote,
    /// A quote runs on to a line that was refused.
    Stopped,
    TooWide,
}

pub fn too_wide() -> Flaw {
    Flaw::bad(format!("has more than the limit of {COLUMNS} fields"))
}

/// The fields of one record, as places in it.
#[derive(Clone, Debug)]
pub struct Fields {
    pub delimiter: u8,
    /// Each value without its padding and quotes, and whether it may have doubled quotes.
    pub spans: Vec<(Range<usize>, bool)>,
    /// Whether a quote can run on to the next line. If not, one with no partner is plain text.
    multiline: bool,
    /// A quote has had to wait for more input.
    is_in_doubt: bool,
}

impl Fields {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, spans: Vec::new(), multiline: true, is_in_doubt: false }
    }

    /// The fields of `line`, as if it were a whole record.
    pub fn of_line(delimiter: u8, line: &[u8]) -> Self {
        let mut fields = Self { multiline: false, ..Self::new(delimiter) };
        fields.split(line);
        fields
    }

    /// How many fields there are, not counting empty ones at the end.
    #[inline]
    pub fn used(&self) -> usize {
        self.spans.iter().rposition(|(span, _)| !span.is_empty()).map_or(0, |last| last + 1)
    }

    /// The value of a field, with one quote for each doubled one.
    #[inline]
    pub fn get<'a>(&self, index: usize, record: &'a [u8]) -> Cow<'a, [u8]> {
        let (span, doubled) = &self.spans[index];
        let value = &record[span.clone()];
        if !doubled {
            return value.into();
        }
        value.split_inclusive(|&byte| byte == b'"').step_by(2).flatten().copied().collect()
    }

    /// A value, only for a check of what the record is.
    pub fn text(&self, index: usize, record: &[u8]) -> String {
        String::from_utf8_lossy(&self.get(index, record)).trim().into()
    }

    /// The values as the names of columns.
    pub fn names(&self, record: &[u8], syntax: &Syntax) -> Vec<String> {
        let name = |index| syntax.lossy(&self.get(index, record)).trim().into();
        (0..self.spans.len()).map(name).collect()
    }

    pub fn split(&mut self, line: &[u8]) -> Split {
        self.spans.clear();
        self.split_from(line, 0, None)
    }

    /// Adds lines to a record that is open at `quote`, until it is closed or one is `refused`. That
    /// is given the record so far, and its last line.
    ///
    /// Returns `None` if `lines` need another block first. Then call it again with `quote` as it is
    /// left. For as long as that takes, the quote is in doubt.
    pub fn follow_quote(
        &mut self,
        quote: &mut usize,
        lines: &mut Lines,
        mut refused: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<Option<Split>> {
        let split = loop {
            let seen = lines.record().len();
            match lines.extend()? {
                Line::Found => {}
                Line::End => break Split::Open(*quote),
                Line::Wanted => {
                    let place = lines.location();
                    lines
                        .doubt
                        .set(Some(format!("{place}: the row has a quote that is not closed yet")));
                    self.is_in_doubt = true;
                    return Ok(None);
                }
            }
            let record = lines.record();
            let line = record[seen..].strip_prefix(b"\r\n").unwrap_or(&record[seen + 1..]);
            if refused(record, line) {
                break Split::Stopped;
            }
            match self.split_from(record, *quote, Some(seen)) {
                Split::Open(next) => *quote = next,
                split => break split,
            }
        };
        if mem::take(&mut self.is_in_doubt) {
            lines.doubt.set(None);
        }
        Ok(Some(split))
    }

    /// If the field at `at` was left open, `seen` is how far its closing quote has been looked for.
    fn split_from(&mut self, record: &[u8], mut at: usize, mut seen: Option<usize>) -> Split {
        while self.spans.len() < COLUMNS {
            let (start, mut quoted) = (self.skip_padding(record, at), None);
            if record.get(start) == Some(&b'"') {
                match closing_quote(record, seen.unwrap_or(start + 1)) {
                    Some((close, doubled)) => {
                        at = self.skip_padding(record, close + 1);
                        let ends_field = record.get(at).is_none_or(|&byte| byte == self.delimiter);
                        quoted =
                            ends_field.then_some((start + 1..close, doubled || seen.is_some()));
                    }
                    None if self.multiline => return Split::Open(start),
                    None => {}
                }
                if seen.take().is_some() && quoted.is_none() {
                    return Split::StrayQuote;
                }
            }
            // Text that merely begins with a quotation, as in `"Hi" she said`, is taken as it is.
            self.spans.push(quoted.unwrap_or_else(|| {
                let rest = &record[start..];
                let length = rest.iter().position(|&b| b == self.delimiter).unwrap_or(rest.len());
                at = start + length;
                (start..start + rest[..length].trim_ascii_end().len(), false)
            }));
            if at == record.len() {
                return Split::Complete;
            }
            at += 1;
        }
        Split::TooWide
    }

    fn skip_padding(&self, record: &[u8], mut at: usize) -> usize {
        while record.get(at).is_some_and(|&b| matches!(b, b' ' | b'\t') && b != self.delimiter) {
            at += 1;
        }
        at
    }
}

/// The first quote from `at` on that is not doubled, and whether one before it is.
fn closing_quote(record: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut doubled = false;
    loop {
        at += memchr::memchr(b'"', &record[at..])?;
        if record.get(at + 1) != Some(&b'"') {
            return Some((at, doubled));
        }
        (at, doubled) = (at + 2, true);
    }
}
