//! Lines with any line end. `BufRead::lines` knows no lone CR, has no limit, and cannot go back.

use std::mem;

use memchr::memchr2;

use super::blocks::Block;
use super::live::Doubt;
use crate::failure::{Failure, Result};
use crate::limits::{BLANK_LINES, RECORD_BYTES};
use crate::text::grouped;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A blank line, a `//` comment or a Markdown fence, none of which can be a JSON object or a header.
#[inline]
pub fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}

/// Where a record starts.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub offset: u64,
    pub line: u64,
}

/// What came of asking for a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Found,
    /// [Supply](Lines::supply) the next block, and ask again.
    Wanted,
    End,
}

/// A cursor over records, which reads nothing itself. A record is one line, until
/// [`extend`](Self::extend) adds the next.
pub struct Lines {
    pub name: String,
    pub doubt: Doubt,
    pub place: Place,
    text: Vec<u8>,
    /// Where the record starts in `text`, its length without the last line end, and its lines.
    start: usize,
    length: usize,
    count: u64,
    /// How many lines in a row have been blank.
    blank: u64,
    /// Set once `text` has all that will come.
    end: Option<Result<(), Unread>>,
}

/// Why the rest of the stream cannot be had.
enum Unread {
    Interrupted,
    Error(String),
}

impl Lines {
    /// The lines of a stream that starts at `place`.
    pub fn new(name: String, place: Place, doubt: Doubt) -> Self {
        let text = Vec::new();
        Self { name, doubt, place, text, start: 0, length: 0, count: 0, blank: 0, end: None }
    }

    /// Adds the next block. Returns its offset in the stream, and a spent buffer.
    pub fn supply(&mut self, Block { mut bytes, end }: Block) -> (u64, Vec<u8>) {
        self.doubt.warn_if_due();
        self.text.drain(..mem::take(&mut self.start));
        let offset = self.place.offset + self.text.len() as u64;
        if self.text.is_empty() {
            mem::swap(&mut self.text, &mut bytes);
        } else {
            self.text.extend_from_slice(&bytes);
        }
        self.end = end.map(|end| {
            end.map_err(|error| match error.downcast::<Failure>() {
                Ok(Failure::Interrupted) => Unread::Interrupted,
                Ok(other) => Unread::Error(other.to_string()),
                Err(other) => Unread::Error(other.to_string()),
            })
        });
        (offset, bytes)
    }

    /// `file:line`, for a message.
    pub fn location(&self) -> String {
        format!("{}:{}", self.name, self.place.line)
    }

    pub fn record(&self) -> &[u8] {
        &self.text[self.start..][..self.length]
    }

    /// The bytes from an `offset` of the stream, which is not before the record.
    pub fn text_from(&self, offset: u64) -> &[u8] {
        &self.text[self.start + (offset - self.place.offset) as usize..]
    }

    /// Where the record after this one starts.
    pub fn next_place(&self) -> Place {
        let length = self.next_line().unwrap_or(self.length + 1);
        Place { offset: self.place.offset + length as u64, line: self.place.line + self.count }
    }

    /// Moves to the next line.
    pub fn advance(&mut self) -> Result<Line> {
        let Some(next) = self.next_line() else { return Ok(Line::Wanted) };
        self.place.line += self.count;
        self.pass(next);
        self.unread();
        let line = self.extend()?;
        // Not only on the first line: files are often joined end to end.
        if self.record().starts_with(BYTE_ORDER_MARK) {
            self.pass(BYTE_ORDER_MARK.len());
            self.length -= BYTE_ORDER_MARK.len();
        }
        if line == Line::Found {
            self.count_blank()?;
        }
        Ok(line)
    }

    /// Moves on to the line of this `length` at `place`, which has been supplied.
    pub fn jump(&mut self, place: Place, length: usize) {
        self.pass((place.offset - self.place.offset) as usize);
        (self.place, self.length, self.count) = (place, length, 1);
    }

    /// Adds the next line to the record, with the line end between them.
    #[inline]
    pub fn extend(&mut self) -> Result<Line> {
        let Some(from) = self.next_line() else { return Ok(Line::Wanted) };
        let unseen = &self.text[self.start + from..];
        let found = memchr2(b'\n', b'\r', unseen);
        let end = from + found.unwrap_or(unseen.len());
        if end > RECORD_BYTES {
            return Err(self.failure(&format!(
                "the record is longer than the limit of {} MiB; look for a quote that is never \
                 closed, or for missing line ends",
                RECORD_BYTES >> 20
            )));
        }
        match (found, &self.end) {
            (None, None) => Ok(Line::Wanted),
            (None, Some(Err(Unread::Interrupted))) => Err(Failure::Interrupted),
            (None, Some(Err(Unread::Error(why)))) => Err(self.failure(why)),
            (None, Some(Ok(()))) if end == from => Ok(Line::End),
            _ => {
                (self.length, self.count) = (end, self.count + 1);
                Ok(Line::Found)
            }
        }
    }

    /// Cuts the record back to its first line, so that the others are read again.
    pub fn retreat(&mut self) {
        self.length = memchr2(b'\n', b'\r', self.record()).unwrap_or(self.length);
        self.count = 1;
    }

    /// Makes the next line the first of this record again.
    pub fn unread(&mut self) {
        (self.length, self.count) = (0, 0);
    }

    fn pass(&mut self, bytes: usize) {
        self.start += bytes;
        self.place.offset += bytes as u64;
    }

    /// Where the next line starts, from the start of the record, if that is known yet. Only here do
    /// we look for the LF of a CRLF, so a line is never kept waiting for it.
    #[inline]
    fn next_line(&self) -> Option<usize> {
        match (self.count, &self.text[self.start + self.length..]) {
            (0, _) | (_, []) => Some(self.length),
            (_, [b'\r']) if self.end.is_none() => None,
            (_, [b'\r', b'\n', ..]) => Some(self.length + 2),
            _ => Some(self.length + 1),
        }
    }

    fn count_blank(&mut self) -> Result<()> {
        self.blank = if self.record().trim_ascii_start().is_empty() { self.blank + 1 } else { 0 };
        if self.blank > BLANK_LINES {
            return Err(self.failure(&format!(
                "there are more than the limit of {} blank lines in a row; remove them, as \
                 `grep '[^[:space:]]'` does",
                grouped(BLANK_LINES)
            )));
        }
        Ok(())
    }

    fn failure(&self, why: &str) -> Failure {
        Failure::usage(format!("{}: {why}", self.location()))
    }
}
