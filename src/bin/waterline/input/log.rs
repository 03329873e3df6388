//! One log being read, record by record.

use std::io::{self, Read};
use std::path::Path;

use super::bytes::{self, Decoded, Stream};
use super::decoder::{Decoder, Learnt};
use super::fields::Fields;
use super::layout::{self, Layout};
use super::lines::{Lines, Place, is_remark};
use super::live::Doubt;
use super::table::Table;
use super::{Column, Syntax, file};
use crate::failure::{Failure, Result};

pub struct Log {
    pub lines: Lines,
    /// Unless it is JSON Lines, or empty.
    table: Option<Table>,
    pub decoder: Decoder,
    /// Not even a header. A quiet hour of JSON Lines looks like this, so it is no mistake.
    pub empty: bool,
    plain: bool,
}

/// All that it takes to go on with a log from its current event.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Position {
    place: Place,
    learnt: Learnt,
    width: Option<usize>,
}

impl Log {
    /// Reads the stream that `open` gives as far as its header.
    pub fn new(
        name: String,
        open: impl FnOnce(&Doubt) -> io::Result<Stream>,
        syntax: &Syntax,
        columns: &[Column],
    ) -> Result<Self> {
        let (doubt, mut decoder) = (Doubt::default(), Decoder::new(syntax, columns.into()));
        let decoded = open(&doubt).and_then(|stream| bytes::decode(stream, syntax));
        let Decoded { stream, charset, plain } =
            decoded.map_err(|it| file::unreadable(&name, it))?;
        let mut lines = Lines::new(name, stream, Place { offset: 0, line: 1 }, doubt);
        decoder.charset = charset;
        let layout = layout::find(&mut lines, columns, syntax, &mut decoder.learnt.skipped)?;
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
        Ok(Self { lines, table, decoder, empty, plain })
    }

    /// Reads the next event into the decoder. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        let Self { lines, table, decoder, .. } = self;
        let doubts = |it: &Decoder| (it.learnt.any_event, it.learnt.json.absent.len());
        let before = doubts(decoder);
        while lines.advance()? {
            let read = match table {
                Some(table) => {
                    let split = table.split(lines, &decoder.syntax.times)?;
                    decoder.read_record(table, split, lines.record())
                }
                None if is_remark(lines.record()) => continue,
                None => decoder.read_json(lines.record()).map(|()| true),
            };
            match read {
                Ok(true) => {
                    // An amount that no row has had is the only doubt that outlasts a good row.
                    if doubts(decoder) != before {
                        lines.doubt.set(decoder.absent(&lines.name).map(|why| why + ", so far"));
                    }
                    decoder.event.origin.number = lines.place.line;
                    return Ok(true);
                }
                Ok(false) => continue,
                Err(flaw) => decoder.skip(flaw, || lines.location(), lines.record())?,
            }
            if !decoder.learnt.any_event {
                lines.doubt.set(decoder.learnt.skipped.doubt());
            }
        }
        decoder.finish().map(|()| false)
    }

    /// The delimiter, and the header as `--late` has it.
    pub fn form(&self) -> Option<(u8, Option<Vec<u8>>)> {
        let (table, delimiter) = self.table.as_ref().map(|it| (it, it.header.delimiter))?;
        let syntax = &self.decoder.syntax;
        let guarded = |header| table.guarded(&Fields::of_line(delimiter, header), header, syntax);
        Some((delimiter, table.written.as_deref().map(guarded)))
    }

    /// The row as it was written, without its line end, and with no cell that is a formula.
    pub fn text(&self) -> Vec<u8> {
        let row = self.lines.record();
        match &self.table {
            Some(table) => table.guarded(&table.fields, row, &self.decoder.syntax),
            None => row.into(),
        }
    }

    pub fn position(&self) -> Position {
        let width = self.table.as_ref().and_then(|table| table.width);
        Position { place: self.lines.place, learnt: self.decoder.learnt.clone(), width }
    }

    /// Makes the next event the one at `position`. Only a plain file need not be read again up to it.
    pub fn resume(
        &mut self,
        path: &Path,
        Position { place, learnt, width }: Position,
    ) -> io::Result<()> {
        let (name, doubt) = (self.lines.name.clone(), Doubt::default());
        let mut stream = file::open_log(path, if self.plain { place.offset } else { 0 }, &doubt)?;
        if !self.plain {
            stream = bytes::decode(stream, &self.decoder.syntax)?.stream;
            if io::copy(&mut stream.by_ref().take(place.offset), &mut io::sink())? < place.offset {
                return Err(io::Error::other(
                    "it ends before the place that the checkpoint saved; put the earlier file back, \
                     or start again with an empty `--checkpoint-dir` and no output",
                ));
            }
        }
        (self.lines, self.decoder.learnt) = (Lines::new(name, stream, place, doubt), learnt);
        self.table.iter_mut().for_each(|table| table.width = width);
        Ok(())
    }
}
