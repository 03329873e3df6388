//! One log being read, record by record.

use std::io;

use super::bytes::{self, Decoded, Stream};
use super::decoder::{Decoder, Learnt};
use super::header::{self, Found};
use super::lines::{Lines, Place, is_remark};
use super::live::Doubt;
use super::table::Table;
use super::{Column, Event, Problem, Syntax, file};
use crate::failure::{Failure, Result};
use crate::text::printable;

pub struct Log {
    lines: Lines,
    /// Unless it is JSON Lines, or empty.
    pub table: Option<Table>,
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
    /// Reads `stream` as far as its header.
    pub fn new(
        name: String,
        stream: Stream,
        doubt: Doubt,
        syntax: &Syntax,
        columns: &[Column],
    ) -> Result<Self> {
        let Decoded { stream, charset, plain } = bytes::decode(stream, syntax.encoding)
            .map_err(|error| file::unreadable(&name, error))?;
        let (mut lines, mut decoder) =
            (Lines::new(name, stream, doubt), Decoder::new(syntax, columns.into()));
        decoder.learnt.charset = charset;
        let found = header::find(&mut lines, columns, syntax, &mut decoder.learnt.skipped)?;
        lines.doubt.set(None);
        let (mut table, empty) = (None, matches!(found, Found::Nothing));
        if let Found::Header(header) = found {
            decoder.learnt.columns.clone_from(&header.columns);
            let made = Table::new(header, (!syntax.no_header).then(|| lines.record()));
            table =
                Some(made.map_err(|why| Failure::usage(format!("{}: {why}", lines.location())))?);
        }
        match &mut table {
            Some(table) if !syntax.no_header => table.warn_of_swallowed_rows(&lines, &syntax.times),
            _ => lines.unread(),
        }
        Ok(Self { lines, table, decoder, empty, plain })
    }

    pub fn name(&self) -> &str {
        &self.lines.name
    }

    /// Moves to the next event. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        let first = !self.decoder.learnt.any_event;
        loop {
            let mut problem = match self.read() {
                Ok(true) => {
                    if first {
                        self.lines.doubt.set(None);
                        self.doubt_amounts();
                    }
                    return Ok(true);
                }
                Ok(false) => return self.decoder.finish().map(|()| false),
                Err(problem) => problem,
            };
            // Only a row that cannot be read is looked at as a header, so good rows pay nothing.
            if let Some(table) = self.table.as_ref().filter(|_| problem.skippable()) {
                match table.is_header(self.lines.record(), &self.decoder.learnt.columns) {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(worse) => problem = worse,
                }
            }
            self.decoder.skip(problem, || self.lines.location(), self.lines.record())?;
            if first {
                self.lines.doubt.set(self.decoder.learnt.skipped.doubt());
            }
        }
    }

    /// An amount that no row has had is the only doubt that outlasts a good row.
    fn doubt_amounts(&self) {
        let absent = self.decoder.absent();
        self.lines.doubt.set(absent.map(|why| format!("{}: {why}, so far", self.name())));
    }

    fn read(&mut self) -> Result<bool, Problem> {
        let Self { lines, decoder, .. } = self;
        while lines.advance()? {
            if let Some(table) = &mut self.table {
                if table.split(lines, &decoder.syntax.times)? {
                    return decoder.read_cells(table, lines.record()).map(|()| true);
                }
            } else if !is_remark(lines.record()) {
                let absent = decoder.learnt.json.absent.len();
                let read = decoder.read_json(lines.record());
                if decoder.learnt.json.absent.len() < absent {
                    self.doubt_amounts();
                }
                return read.map(|()| true);
            }
        }
        Ok(false)
    }

    pub fn event(&self) -> Event<'_> {
        self.decoder.event(self.lines.record(), self.table.as_ref(), self.lines.number())
    }

    pub fn position(&self) -> Position {
        let width = self.table.as_ref().and_then(|table| table.width);
        Position { place: self.lines.place(), learnt: self.decoder.learnt.clone(), width }
    }

    /// Makes the next event the one at `position`. `seek` opens the file again at an offset.
    pub fn resume(
        &mut self,
        position: Position,
        seek: impl FnOnce(u64) -> io::Result<Stream>,
    ) -> io::Result<()> {
        let Position { place, learnt, width } = position;
        self.decoder.learnt = learnt;
        self.table.iter_mut().for_each(|table| table.width = width);
        self.lines.skip_to(place, self.plain.then(|| seek(place.offset)).transpose()?)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let empty = self.empty.then(|| format!("{} is empty.", printable(self.name())));
        empty.into_iter().chain(self.decoder.notes())
    }
}
