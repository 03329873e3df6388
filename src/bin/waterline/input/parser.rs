//! Parses a block on any worker, ahead of its turn.
//!
//! What a line means depends on what came before it in only two ways: it may be inside a quoted cell,
//! and earlier rows have settled some guesses. So a worker takes each line for a whole record, under
//! the guesses as they were when the block was asked for, and keeps those that make events.
//!
//! The [log](super::log) then goes through the block in order. It takes the worker's event for a line
//! that does start a record, if the guesses are still the same. Every other line it reads itself, so
//! bad rows, warnings and line numbers are those of one thread.

use memchr::memchr2_iter;

use super::blocks::Block;
use super::decoder::{self, Decoder};
use super::event::Event;
use super::fields::Split;
use super::lines::{BYTE_ORDER_MARK, is_remark};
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

/// An event, and where its line is in the block.
pub struct Row {
    pub event: Event,
    pub start: u32,
    pub length: u32,
    /// The row before it is on the line above.
    pub follows: bool,
}

impl Parser {
    pub fn guesses(&self) -> Guesses {
        let width = self.table.as_ref().and_then(|table| table.width);
        Guesses { values: self.decoder.guesses(), width }
    }

    /// Whether `line` is a whole, good row, which is then in `event`.
    #[inline]
    fn read_alone(&mut self, line: &[u8], event: &mut Event) -> bool {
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
}

impl Unparsed {
    /// Fills `parsed`, and reuses its buffer of rows.
    pub fn parse(self, parsed: &mut Parsed) {
        let Self { input, block, mut parser } = self;
        let guesses = parser.guesses();
        parsed.rows.clear();
        // A first event changes the guesses, and a longer block may have a line over the limit.
        if parser.decoder.has_read_event() && block.bytes.len() <= RECORD_BYTES {
            parse_lines(&mut parser, &block.bytes, &mut parsed.rows);
        }
        parsed.guesses = (parser.guesses() == guesses).then_some(guesses);
        (parsed.input, parsed.block) = (input, block);
    }
}

fn parse_lines(parser: &mut Parser, bytes: &[u8], rows: &mut Vec<Row>) {
    let (mut start, mut follows) = (0, false);
    for end in memchr2_iter(b'\n', b'\r', bytes) {
        if end < start {
            continue;
        }
        let (event, length) = (Event::default(), (end - start) as u32);
        let row = rows.push_mut(Row { event, start: start as u32, length, follows });
        follows = parser.read_alone(&bytes[start..end], &mut row.event);
        if !follows {
            rows.pop();
        }
        start = end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 };
    }
}
