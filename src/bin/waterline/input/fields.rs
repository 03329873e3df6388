//! Splits a delimited record into fields.
//!
//! The `csv` crate reads any bytes as some table: a stray quote swallows the rows after it without a
//! word. We must report that, keep each row as it was written, and never wait for the next one.

use std::ops::Range;

use super::Flaw;
use crate::limits::COLUMNS;

/// How far a record got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Complete,
    /// It ends inside quotes. Add a line and call [`Fields::resume`].
    Open,
    /// A quote runs on to a later line and is not closed at the end of a field.
    StrayQuote,
    TooWide,
}

pub fn too_wide() -> Flaw {
    Flaw::bad(format!("has more than the limit of {COLUMNS} fields"))
}

/// The fields of one record, as places in it.
#[derive(Debug)]
pub struct Fields {
    delimiter: u8,
    /// Without the padding around each field, but with its quotes.
    spans: Vec<(Range<usize>, Quoting)>,
    /// The opening quote of an unfinished field, and how far we have looked for its partner.
    open: (usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Quoting {
    Bare,
    Quoted,
}

impl Fields {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, spans: Vec::new(), open: (0, 0) }
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// How many fields there are, not counting empty ones at the end.
    pub fn used(&self) -> usize {
        let filled = |(span, quoting): &(Range<usize>, Quoting)| match quoting {
            Quoting::Bare => !span.is_empty(),
            Quoting::Quoted => span.len() > 2,
        };
        self.spans.iter().rposition(filled).map_or(0, |last| last + 1)
    }

    /// The value of a field. `scratch` is used only if it has doubled quotes.
    pub fn get<'a>(&self, index: usize, record: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let (span, quoting) = &self.spans[index];
        if *quoting == Quoting::Bare {
            return &record[span.clone()];
        }
        let mut rest = &record[span.start + 1..span.end - 1];
        if !rest.contains(&b'"') {
            return rest;
        }
        scratch.clear();
        while let Some(quote) = memchr::memchr(b'"', rest) {
            scratch.extend_from_slice(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        scratch.extend_from_slice(rest);
        scratch
    }

    /// Where a field's value starts in the record.
    pub fn start(&self, index: usize) -> usize {
        let (span, quoting) = &self.spans[index];
        span.start + usize::from(*quoting == Quoting::Quoted)
    }

    pub fn split(&mut self, line: &[u8]) -> Split {
        self.spans.clear();
        self.split_from(line, 0, None)
    }

    /// Goes on after [`Split::Open`], with the longer record.
    pub fn resume(&mut self, record: &[u8]) -> Split {
        self.split_from(record, self.open.0, Some(self.open.1))
    }

    fn split_from(&mut self, record: &[u8], mut at: usize, mut resumed: Option<usize>) -> Split {
        while self.spans.len() < COLUMNS {
            let start = self.skip_padding(record, at);
            let mut quoted = None;
            if record.get(start) == Some(&b'"') {
                let Some(close) = closing_quote(record, resumed.unwrap_or(start + 1)) else {
                    self.open = (start, record.len());
                    return Split::Open;
                };
                at = self.skip_padding(record, close + 1);
                if record.get(at).is_none_or(|&byte| byte == self.delimiter) {
                    quoted = Some((start..close + 1, Quoting::Quoted));
                } else if resumed.is_some() {
                    return Split::StrayQuote;
                }
                resumed = None;
            }
            // Text that merely begins with a quotation, as in `"Hi" she said`, is taken as it is.
            let span = quoted.unwrap_or_else(|| {
                let rest = &record[start..];
                let length = rest.iter().position(|&b| b == self.delimiter).unwrap_or(rest.len());
                at = start + length;
                (start..start + rest[..length].trim_ascii_end().len(), Quoting::Bare)
            });
            self.spans.push(span);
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

/// The first quote from `at` on that is not doubled.
fn closing_quote(record: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &record[at..])?;
        if record.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
