//! Parses a block on any worker, ahead of its turn.
//!
//! What a line means depends on what came before it in only two ways: it may be inside a quoted cell,
//! and earlier rows have settled some guesses. So a worker takes each line for a whole record, under
//! the guesses as they were when the block was asked for, and keeps those that make events.
//!
//! The [log](super::log) then goes through the block in order. It takes the worker's event for a line
//! that does start a record, if the guesses are still the same. Every other line it reads itself, so
//! bad rows, warnings and line numbers are those of one thread.

use std::ops::Range;

use memchr::memchr2_iter;

use super::blocks::Block;
use super::decoder::{self, Decoder};
use super::event::{Event, Row, Span};
use super::fields::Split;
use super::header::Header;
use super::lines::{BYTE_ORDER_MARK, is_remark};
use super::marks::Marks;
use super::table::Table;
use crate::limits::RECORD_BYTES;

/// All that turns a record into an event.
#[derive(Clone)]
pub struct Parser {
    /// Unless the log is JSON Lines, or empty.
    pub table: Option<Table>,
    pub decoder: Decoder,
}

/// Two parsers of one log that have the same guesses read any row alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    values: decoder::Guesses,
    width: Option<usize>,
}

/// A block on its way to a worker.
pub struct Unparsed {
    /// Its log's place among the inputs.
    pub input: usize,
    pub block: Block,
    pub parser: Parser,
}

/// A block, and the events of those of its lines that a worker could read.
#[derive(Default)]
pub struct Parsed {
    pub input: usize,
    pub block: Block,
    pub rows: Vec<Row>,
    /// What `rows` were read under.
    pub guesses: Option<Guesses>,
}

impl Parser {
    pub fn guesses(&self) -> Guesses {
        let width = self.table.as_ref().and_then(|table| table.width);
        Guesses { values: self.decoder.guesses(), width }
    }

    /// Whether `line` is a whole, good row, which is then in `event`.
    fn read_alone(&mut self, line: &[u8], event: &mut Event) -> bool {
        *event = Event::default();
        match &mut self.table {
            _ if line.is_empty() || line.starts_with(BYTE_ORDER_MARK) => false,
            Some(table) => {
                table.fields.split(line) == Split::Complete
                    && table.has_cells(line) == Some(true)
                    && self.decoder.read_cells(table, line, event).is_ok()
            }
            None => !is_remark(line) && self.decoder.read_json(line, event).is_ok(),
        }
    }

    /// Reads the lines of JSON, or of a table that is not all UTF-8.
    fn read_lines(&mut self, bytes: &[u8], text: Option<&str>, rows: &mut Rows<'_>) {
        for end in memchr2_iter(b'\n', b'\r', bytes) {
            rows.add(bytes, end, |line, event| match text {
                Some(text) if bytes[line.start] == b'{' => {
                    self.decoder.read_object(&text[line], None, event).is_ok()
                }
                _ => self.read_alone(&bytes[line], event),
            });
        }
    }

    /// Reads the lines of a table with this `header`, whose rows have `width` fields. A line with no
    /// quote is cut where the `marks` say, and has its cells read at once if they are all usual.
    fn read_table(
        &mut self,
        text: &str,
        header: &Header,
        width: usize,
        marks: &Marks,
        rows: &mut Rows<'_>,
    ) {
        let bytes = text.as_bytes();
        let (mut delimiters, mut has_quote) = (&marks.delimiters[..], false);
        for &end in &marks.stops {
            if bytes[end as usize] == b'"' {
                has_quote = true;
                continue;
            }
            let is_full = delimiters.get(width - 1).is_some_and(|&next| next > end)
                && delimiters[..width - 1].last().is_none_or(|&last| last < end);
            let count = if is_full {
                width - 1
            } else {
                delimiters.iter().take_while(|&&at| at < end).count()
            };
            let (own, is_plain) = (&delimiters[..count], is_full && !has_quote);
            (delimiters, has_quote) = (&delimiters[count..], false);
            rows.add(bytes, end as usize, |line, event| {
                let cell = |place: usize| {
                    let start = place.checked_sub(1).map_or(line.start, |it| own[it] as usize + 1);
                    text.get(start..own.get(place).map_or(line.end, |&at| at as usize))
                };
                is_plain
                    && bytes[line.start] != BYTE_ORDER_MARK[0]
                    && self.decoder.read_usual_cells(header, cell, event)
                    || self.read_alone(&bytes[line], event)
            });
        }
    }
}

impl Unparsed {
    /// Fills `parsed`, and reuses its buffer of rows.
    pub fn parse(self, parsed: &mut Parsed, marks: &mut Marks) {
        let Self { input, block, mut parser } = self;
        let (guesses, bytes) = (parser.guesses(), &block.bytes);
        parsed.rows.clear();
        // A first event changes the guesses, and a longer block may have a line over the limit.
        if parser.decoder.has_read_event() && bytes.len() <= RECORD_BYTES {
            let mut rows = Rows { rows: &mut parsed.rows, start: 0, follows: false };
            let text = str::from_utf8(bytes).ok().filter(|_| !parser.decoder.guesses_encoding());
            let table = parser.table.as_ref().map(|it| (it.header.clone(), it.plain_width()));
            match (table, text) {
                (Some((header, Some(width))), Some(text)) => {
                    marks.find(bytes, header.delimiter);
                    parser.read_table(text, &header, width, marks, &mut rows);
                }
                (Some(_), _) => parser.read_lines(bytes, None, &mut rows),
                (None, text) => parser.read_lines(bytes, text, &mut rows),
            }
        }
        parsed.guesses = (parser.guesses() == guesses).then_some(guesses);
        (parsed.input, parsed.block) = (input, block);
    }
}

/// The rows of a block so far.
struct Rows<'a> {
    rows: &'a mut Vec<Row>,
    /// Where the next line starts, and whether the one before it was a row.
    start: usize,
    follows: bool,
}

impl Rows<'_> {
    /// Has `read` try the line that ends with the CR or LF at `end`.
    #[inline(always)]
    fn add(
        &mut self,
        bytes: &[u8],
        end: usize,
        read: impl FnOnce(Range<usize>, &mut Event) -> bool,
    ) {
        // The LF of a CRLF.
        if end < self.start {
            return;
        }
        // The row is filled in where it will stay, since moving it costs as much as reading it.
        let count = self.rows.len();
        self.rows.resize_with(count + 1, Row::default);
        let row = &mut self.rows[count];
        row.span = Span { start: self.start as u32, length: (end - self.start) as u32 };
        row.follows = self.follows;
        self.follows = read(self.start..end, &mut row.event);
        if !self.follows {
            self.rows.truncate(count);
        }
        self.start = end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 };
    }
}
