//! One log, read in order from the blocks that the [workers](super::parser) have been through.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::mem;
use std::path::Path;

use waterline::Timestamp;

use super::blocks::Blocks;
use super::bytes::{self, Decoded, Stream};
use super::decoder::{Decoder, Learnt};
use super::event::{Consumer, Event, Origin, Row, Span};
use super::layout::{self, Layout};
use super::lines::{Line, Lines, Place, is_remark};
use super::live::Doubt;
use super::parser::{Guesses, Parsed, Parser};
use super::table::Table;
use super::{Column, Syntax, file};
use crate::failure::{Failure, Result};

pub struct Log {
    pub lines: Lines,
    pub parser: Parser,
    /// Not even a header. A quiet hour of JSON Lines looks like this, so it is no mistake.
    pub empty: bool,
    /// Its stream is the file, byte for byte.
    plain: bool,
    /// The blocks after the one being read.
    queue: VecDeque<Parsed>,
    ahead: Ahead,
    /// Where the event of the current record is, until it is taken.
    pending: Option<Pending>,
    /// The last event that no worker had.
    event: Event,
    /// The buffers of blocks that have been read.
    pub spent: Vec<Vec<u8>>,
}

/// What a worker made of the block being read.
#[derive(Default)]
struct Ahead {
    /// The block's, in the stream.
    offset: u64,
    rows: Vec<Row>,
    /// The first of `rows` that has not been taken or passed.
    next: usize,
    guesses: Option<Guesses>,
}

#[derive(Clone, Copy)]
enum Pending {
    Ahead,
    Own,
}

/// What a log has next.
#[derive(Clone, Copy)]
pub enum Next {
    Event(Timestamp),
    /// It needs another block.
    Wanted,
    End,
}

/// All that it takes to go on with a log from its next event.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Position {
    place: Place,
    learnt: Learnt,
    width: Option<usize>,
}

impl Log {
    /// Reads the stream that `open` gives as far as its header. Returns the log, and the blocks that
    /// it has yet to be given, which `cut` makes of a stream.
    pub fn new(
        name: String,
        open: impl FnOnce(&Doubt) -> io::Result<Stream>,
        cut: impl FnOnce(Stream) -> Blocks,
        syntax: &Syntax,
        columns: &[Column],
    ) -> Result<(Self, Blocks)> {
        let (doubt, mut decoder) = (Doubt::default(), Decoder::new(syntax, columns.into()));
        let decoded = open(&doubt).and_then(|stream| bytes::decode(stream, syntax));
        let Decoded { stream, charset, plain } =
            decoded.map_err(|it| file::unreadable(&name, it))?;
        let mut blocks = cut(stream);
        let mut lines = Lines::new(name, Place { offset: 0, line: 1 }, doubt);
        decoder.charset = charset;
        let skipped = &mut decoder.learnt.skipped;
        let layout = layout::find(&mut lines, &mut blocks, columns, syntax, skipped)?;
        lines.doubt.set(None);
        let (mut table, empty) = (None, matches!(layout, Layout::Empty));
        if let Layout::Table(header) = layout {
            if let Some(why) = header.duplicate() {
                return Err(Failure::usage(format!("{}: {why}", lines.location())));
            }
            decoder.learnt.columns.clone_from(&header.columns);
            table = Some(Table::new(header, (!syntax.no_header).then(|| lines.record().into())));
        }
        match &mut table {
            Some(table) if !syntax.no_header => table.warn_of_swallowed_rows(&lines, &syntax.times),
            _ => lines.unread(),
        }
        let log = Self {
            lines,
            parser: Parser { table, decoder },
            empty,
            plain,
            queue: VecDeque::new(),
            ahead: Ahead::default(),
            pending: None,
            event: Event::default(),
            spent: Vec::new(),
        };
        Ok((log, blocks))
    }

    pub fn supply(&mut self, parsed: Parsed) {
        self.queue.push_back(parsed);
    }

    /// How many blocks it has been given and has not begun.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// The buffer of the block's rows, once none is left to take.
    pub fn spent_rows(&mut self) -> Vec<Row> {
        if self.ahead.next < self.ahead.rows.len() {
            return Vec::new();
        }
        mem::take(&mut self.ahead).rows
    }

    /// Moves on to the next event, unless it has one that has not been taken.
    pub fn peek(&mut self) -> Result<Next> {
        loop {
            match self.pending {
                Some(Pending::Own) => return Ok(Next::Event(self.event.time)),
                Some(Pending::Ahead) => {
                    return Ok(Next::Event(self.ahead.rows[self.ahead.next].event.time));
                }
                None => {}
            }
            match self.read_record()? {
                Line::Found => {}
                Line::End => return self.parser.decoder.finish().map(|()| Next::End),
                Line::Wanted => {
                    let Some(Parsed { block, rows, guesses, .. }) = self.queue.pop_front() else {
                        return Ok(Next::Wanted);
                    };
                    let (offset, spent) = self.lines.supply(block);
                    self.ahead = Ahead { offset, rows, next: 0, guesses };
                    self.spent.push(spent);
                }
            }
        }
    }

    /// Goes through one record. If that is an event, it is then pending.
    fn read_record(&mut self) -> Result<Line> {
        if !self.is_in_quote() {
            let line = self.lines.advance()?;
            if line != Line::Found {
                return Ok(line);
            }
            if self.ahead.skip_to(self.lines.place.offset)
                && self.ahead.guesses == Some(self.parser.guesses())
            {
                self.pending = Some(Pending::Ahead);
                return Ok(Line::Found);
            }
        }
        let Self { lines, parser: Parser { table, decoder }, event, .. } = self;
        let doubts = decoder.doubts();
        *event = Event::default();
        let read = match table {
            Some(table) => match table.split(lines, &decoder.syntax.times)? {
                Some(split) => decoder.read_record(table, split, lines.record(), event),
                None => return Ok(Line::Wanted),
            },
            None if is_remark(lines.record()) => Ok(false),
            None => decoder.read_json(lines.record(), event).map(|()| true),
        };
        match read {
            Ok(is_event) => self.pending = is_event.then_some(Pending::Own),
            Err(flaw) => decoder.skip(flaw, || lines.location(), lines.record())?,
        }
        if decoder.doubts() != doubts {
            lines.doubt.set(decoder.doubt(&lines.name));
        }
        Ok(Line::Found)
    }

    fn is_in_quote(&self) -> bool {
        self.parser.table.as_ref().is_some_and(Table::is_in_quote)
    }

    /// Gives `consumer` the pending event, and then those on the lines right below it, for as long as
    /// their times `come_next`.
    pub fn emit(
        &mut self,
        mut origin: Origin<'_>,
        come_next: impl Fn(Timestamp) -> bool,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let Self { lines, parser: Parser { table, decoder }, ahead, event, .. } = self;
        let written = |row: &[u8]| match &table {
            Some(table) => table.guarded(row, &decoder.syntax),
            None => row.into(),
        };
        origin.number = lines.place.line;
        match self.pending.take() {
            None => return Ok(()),
            Some(Pending::Own) => {
                return consumer.event(event, &origin, || written(lines.record()));
            }
            Some(Pending::Ahead) => {}
        }
        let rows = &mut ahead.rows[ahead.next..];
        let is_next = |row: &&Row| row.follows && come_next(row.event.time);
        let more = rows[1..].iter().take_while(is_next).count();
        let rows = &mut rows[..=more];
        let offset = |span: Span| ahead.offset + u64::from(span.start);
        let text = |span| written(&lines.text_from(offset(span))[..span.length as usize]);
        consumer.rows(rows, &origin, text)?;
        let (last, line) = (rows[rows.len() - 1].span, origin.below(rows.len() - 1).number);
        lines.jump(Place { offset: offset(last), line }, last.length as usize);
        ahead.next += rows.len();
        Ok(())
    }

    /// The delimiter, and the header as `--late` has it.
    pub fn form(&self) -> Option<(u8, Option<Vec<u8>>)> {
        let table = self.parser.table.as_ref()?;
        let guarded = |header| table.guarded(header, &self.parser.decoder.syntax);
        Some((table.header.delimiter, table.written.as_deref().map(guarded)))
    }

    pub fn position(&self) -> Position {
        let is_read = self.pending.is_none() && !self.is_in_quote();
        Position {
            place: if is_read { self.lines.next_place() } else { self.lines.place },
            learnt: self.parser.decoder.learnt.clone(),
            width: self.parser.table.as_ref().and_then(|table| table.width),
        }
    }

    /// Makes the next event the one at `position`, and returns the stream from there. Only a plain
    /// file need not be read again up to it.
    pub fn resume(&mut self, path: &Path, position: Position) -> io::Result<Stream> {
        let Position { place, learnt, width } = position;
        let (name, doubt) = (self.lines.name.clone(), Doubt::default());
        let mut stream = file::open_log(path, if self.plain { place.offset } else { 0 }, &doubt)?;
        if !self.plain {
            stream = bytes::decode(stream, &self.parser.decoder.syntax)?.stream;
            if io::copy(&mut stream.by_ref().take(place.offset), &mut io::sink())? < place.offset {
                return Err(io::Error::other(
                    "it ends before the place that the checkpoint saved; put the earlier file back, \
                     or start again with an empty `--checkpoint-dir` and no output",
                ));
            }
        }
        self.lines = Lines::new(name, place, doubt);
        self.parser.decoder.learnt = learnt;
        if let Some(table) = &mut self.parser.table {
            table.width = width;
        }
        Ok(stream)
    }
}

impl Ahead {
    /// Passes the rows before an `offset` of the stream, and says whether one starts there.
    fn skip_to(&mut self, offset: u64) -> bool {
        while let Some(row) = self.rows.get(self.next) {
            let start = self.offset + u64::from(row.span.start);
            if start >= offset {
                return start == offset;
            }
            self.next += 1;
        }
        false
    }
}
