//! Lines with any line end. `BufRead::lines` knows no lone CR, has no limit, and cannot go back.

use std::io::{self, BufRead, BufReader};
use std::mem;

use memchr::memchr2;

use super::bytes::{CHUNK, Stream};
use super::live::Doubt;
use crate::failure::{Failure, Result};
use crate::limits::RECORD_BYTES;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A blank line, a `//` comment or a Markdown fence, none of which can be a JSON object or a header.
pub fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}

/// Where a record starts.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub offset: u64,
    pub line: u64,
}

/// A cursor over records. A record is one line, until [`extend`](Self::extend) adds the next.
pub struct Lines {
    pub name: String,
    pub doubt: Doubt,
    pub place: Place,
    stream: BufReader<Stream>,
    buffer: Vec<u8>,
    /// Where the record starts in `buffer`, its length without the last line end, and its lines.
    start: usize,
    length: usize,
    count: u64,
    /// `None` unless a quote is open.
    quote_in_doubt: Option<bool>,
}

impl Lines {
    /// The lines of a `stream` that starts at `place`.
    pub fn new(name: String, stream: Stream, place: Place, doubt: Doubt) -> Self {
        let stream = BufReader::with_capacity(CHUNK, stream);
        let (buffer, start, length, count, quote_in_doubt) = Default::default();
        Self { name, doubt, place, stream, buffer, start, length, count, quote_in_doubt }
    }

    /// `file:line`, for a message.
    pub fn location(&self) -> String {
        format!("{}:{}", self.name, self.place.line)
    }

    pub fn record(&self) -> &[u8] {
        &self.buffer[self.start..][..self.length]
    }

    /// Calls `read` while a quote is open. If that has to wait for input, the quote is in doubt.
    pub fn in_quote<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.quote_in_doubt = Some(false);
        let result = read(self);
        if self.quote_in_doubt.take() == Some(true) {
            self.doubt.set(None);
        }
        result
    }

    /// Moves to the next line. False at the end of the input.
    pub fn advance(&mut self) -> Result<bool> {
        self.place.line += self.count;
        let next = self.next_line()?;
        self.pass(next);
        self.unread();
        let found = self.extend()?;
        // Not only on the first line: files are often joined end to end.
        if self.record().starts_with(BYTE_ORDER_MARK) {
            self.pass(BYTE_ORDER_MARK.len());
            self.length -= BYTE_ORDER_MARK.len();
        }
        Ok(found)
    }

    /// Adds the next line to the record, with the line end between them. False if there is none.
    #[inline(always)]
    pub fn extend(&mut self) -> Result<bool> {
        let from = self.next_line()?;
        let mut end = from;
        loop {
            let unseen = &self.buffer[self.start + end..];
            let found = memchr2(b'\n', b'\r', unseen);
            end += found.unwrap_or(unseen.len());
            if end > RECORD_BYTES {
                return Err(self.failure(io::Error::other(format!(
                    "the record is longer than the limit of {} MiB; look for a quote that is never \
                     closed, or for missing line ends",
                    RECORD_BYTES >> 20
                ))));
            } else if found.is_some() || !self.fill()? {
                let is_line = found.is_some() || end > from;
                if is_line {
                    (self.length, self.count) = (end, self.count + 1);
                }
                return Ok(is_line);
            }
        }
    }

    /// Cuts the record back to its first line, so that the others are read again.
    pub fn retreat(&mut self) {
        (self.length, self.count) =
            (memchr2(b'\n', b'\r', self.record()).unwrap_or(self.length), 1);
    }

    /// Makes the next line the first of this record again.
    pub fn unread(&mut self) {
        (self.length, self.count) = (0, 0);
    }

    fn pass(&mut self, bytes: usize) {
        self.start += bytes;
        self.place.offset += bytes as u64;
    }

    /// Only here do we look for the LF of a CRLF, so a line is never kept waiting for it.
    #[inline(always)]
    fn next_line(&mut self) -> Result<usize> {
        if self.buffer[self.start + self.length..] == *b"\r" && self.count > 0 {
            self.fill()?;
        }
        Ok(match (self.count, &self.buffer[self.start + self.length..]) {
            (0, _) | (_, []) => self.length,
            (_, [b'\r', b'\n', ..]) => self.length + 2,
            _ => self.length + 1,
        })
    }

    /// Reads once, taking whatever has arrived. False at the end of the input.
    fn fill(&mut self) -> Result<bool> {
        if self.quote_in_doubt.is_some() {
            let doubt = format!("{}: the row has a quote that is not closed yet", self.location());
            self.doubt.set(Some(doubt));
            self.quote_in_doubt = Some(true);
        }
        self.doubt.warn_if_due();
        self.buffer.drain(..mem::take(&mut self.start));
        let read = self.stream.fill_buf().map(<[u8]>::len).map_err(|error| self.failure(error))?;
        self.buffer.extend_from_slice(self.stream.buffer());
        self.stream.consume(read);
        if read == 0 {
            // A file that grows now would give the rest of its last line as another.
            *self.stream.get_mut() = Box::new(io::empty());
        }
        Ok(read > 0)
    }

    fn failure(&self, error: io::Error) -> Failure {
        error.downcast().unwrap_or_else(|it| Failure::usage(format!("{}: {it}", self.location())))
    }
}
