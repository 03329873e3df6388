//! The one place that reads a log: bytes, then lines, then fields, then times and numbers.
//!
//! Nothing here looks ahead. Each guess (the delimiter, the encoding, the epoch's unit, the decimal
//! mark, day or month first) is made from the first value that needs it, and only if that value can
//! be read one way. Later rows are held to it. So a stream gives the same events as a file, each as
//! soon as its line is complete, and what is in doubt stops the run and names a flag.

pub mod bytes;
mod calendar;
mod charset;
mod columns;
mod epoch;
mod fields;
pub mod file;
mod header;
mod json;
mod lines;
mod number;
mod options;
mod pattern;
mod problem;
mod skipped;
mod table;
#[cfg(test)]
mod tests;
mod time;
mod values;

use waterline::Timestamp;

use self::bytes::Stream;
pub use self::charset::composed;
use self::charset::{Charset, lenient};
use self::columns::Column;
pub use self::columns::Role;
use self::header::Found;
use self::json::Json;
use self::lines::{Lines, is_remark};
pub use self::options::{InputOptions, Syntax};
use self::problem::{Flaw, Problem};
use self::skipped::Skipped;
use self::table::Table;
use self::values::Values;
use crate::decimal::Decimal;
use crate::failure::{Failure, Result};
use crate::text::printable;

/// One row of the log. Columns that were not asked for are empty or zero.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub time: Timestamp,
    pub key: &'a str,
    pub amount: Decimal,
    pub partition: &'a str,
    /// The row as it was written, without its line end.
    pub row: &'a [u8],
    /// Where the key starts in `row`, if that is delimited text.
    pub key_offset: Option<usize>,
    pub line: u64,
}

enum Layout {
    Table(Table),
    Json(Json),
    /// Not even a header. A quiet hour of JSON Lines looks like this, so it is no mistake.
    Empty,
}

/// Lines above the first event of JSON Lines. Unlike a table's titles, they may be broken events.
struct Passed {
    first_line: u64,
    count: u64,
}

/// A log being read.
pub struct Input {
    name: String,
    lines: Lines,
    layout: Layout,
    columns: Vec<Column>,
    values: Values,
    charset: Charset,
    /// The current line was read to tell the format, and is still to be given as a row.
    unread: bool,
    events: u64,
    skipped: Skipped,
}

impl Input {
    /// Reads `stream` as far as its header. `wanted` must include [`Role::Time`], and no role twice.
    pub fn new(
        name: &str,
        stream: Stream,
        syntax: &Syntax,
        wanted: &[(Role, Option<&str>)],
    ) -> Result<Self> {
        let columns: Vec<_> = wanted
            .iter()
            .filter_map(|&(role, name)| Some(Column { role, name: name?.to_owned() }))
            .collect();
        let (stream, utf8) = bytes::decode(stream, syntax.encoding)
            .map_err(|error| file::unreadable(name, error))?;
        let mut lines = Lines::new(stream);
        let mut skipped = Skipped::new(syntax.skip_bad_rows);
        let (layout, passed) = Self::layout(&mut lines, &columns, syntax)
            .map_err(|problem| Failure::usage(problem.describe(name, &lines)))?;
        if let Some(Passed { first_line, count }) = passed {
            let json = lines.number();
            skipped.add(count, || {
                format!("{name}:{first_line}: this is not JSON, but line {json} is")
            })?;
        }
        let semicolons = matches!(&layout, Layout::Table(table) if table.delimiter() == b';');
        Ok(Self {
            name: name.to_owned(),
            lines,
            unread: matches!(layout, Layout::Json(_)),
            layout,
            columns,
            values: Values::new(syntax, semicolons),
            charset: if utf8 { Charset::DeclaredUtf8 } else { Charset::Unknown },
            events: 0,
            skipped,
        })
    }

    fn layout(
        lines: &mut Lines,
        columns: &[Column],
        syntax: &Syntax,
    ) -> Result<(Layout, Option<Passed>), Problem> {
        while lines.advance()? {
            let (first_line, json) = (lines.number(), Layout::Json(Json::new(columns)));
            return match lines.record().trim_ascii() {
                line if is_remark(line) => continue,
                [b'{', ..] => Ok((json, None)),
                [b'[', rest @ ..] if matches!(rest.trim_ascii(), [] | [b'{', ..]) => {
                    let message = "this is one JSON array, not JSON Lines; put each object on a \
                                   line of its own, as `jq -c '.[]'` does";
                    Err(Problem::Header { line: first_line, message: message.into() })
                }
                _ => match header::find(lines, columns, syntax.delimiter)? {
                    Found::Header(header) => {
                        Ok((Layout::Table(Table::new(header, lines.record(), columns)?), None))
                    }
                    Found::Json { below } => Ok((json, Some(Passed { first_line, count: below }))),
                    Found::Nothing => break,
                },
            };
        }
        Ok((Layout::Empty, None))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The header line as it was written. JSON Lines have none.
    pub fn header(&self) -> Option<&[u8]> {
        match &self.layout {
            Layout::Table(table) => Some(table.header()),
            Layout::Json(_) | Layout::Empty => None,
        }
    }

    /// The next event, or `None` at the end.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>> {
        loop {
            match self.read_event_past_headers() {
                Ok(true) => break,
                Ok(false) if self.events == 0 => return self.skipped.refuse_any().map(|()| None),
                Ok(false) => return Ok(None),
                Err(problem) => {
                    let describe = || problem.describe(&self.name, &self.lines);
                    if !problem.skippable() {
                        return Err(Failure::Usage(describe()));
                    }
                    self.skipped.add(1, describe)?;
                }
            }
        }
        self.events += 1;
        let key_offset = match (&self.layout, self.columns.iter().position(|c| c.role == Role::Key))
        {
            (Layout::Table(table), Some(key)) => Some(table.start(key)),
            _ => None,
        };
        Ok(Some(self.values.event(self.lines.record(), key_offset, self.lines.number())))
    }

    /// Only a row that cannot be read is looked at as a header, so good rows pay nothing for it.
    fn read_event_past_headers(&mut self) -> Result<bool, Problem> {
        loop {
            match (self.read_event(), &self.layout) {
                (Err(problem), Layout::Table(table))
                    if problem.skippable()
                        && table.is_header(self.lines.record(), &self.columns)? => {}
                (outcome, _) => return outcome,
            }
        }
    }

    fn read_event(&mut self) -> Result<bool, Problem> {
        while std::mem::take(&mut self.unread) || self.lines.advance()? {
            let Self { lines, columns, values, charset, .. } = self;
            let in_column = |column: &Column, value: &str, flaw| Problem::Value {
                column: column.name.clone(),
                value: value.to_owned(),
                flaw,
            };
            match &mut self.layout {
                Layout::Table(table) => {
                    if !table.split(lines)? {
                        continue;
                    }
                    for (index, column) in columns.iter().enumerate() {
                        let bytes = table.value(index, lines.record());
                        charset
                            .decode(bytes)
                            .and_then(|text| values.set_text(column.role, &text))
                            .map_err(|flaw| in_column(column, &lenient(bytes), flaw))?;
                    }
                }
                Layout::Empty => break,
                Layout::Json(_) if is_remark(lines.record()) => continue,
                Layout::Json(json) => {
                    let line = charset.decode(lines.record()).map_err(Problem::Row)?;
                    let picked = json.pick(&line, columns).map_err(Problem::Row)?;
                    for (column, raw) in columns.iter().zip(picked) {
                        json::scalar(raw)
                            .and_then(|scalar| values.set_json(column.role, scalar))
                            .map_err(|flaw| in_column(column, raw.trim_matches('"'), flaw))?;
                    }
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// What the user should know of how the log was read, one line each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if matches!(self.layout, Layout::Empty) {
            notes.push(format!("{} is empty.", printable(&self.name)));
        }
        notes.extend(self.values.note());
        if self.charset == Charset::Windows1252 {
            notes.push("Text was read as Windows-1252; `--encoding` names another.".into());
        }
        notes.extend(self.skipped.note());
        notes
    }
}
