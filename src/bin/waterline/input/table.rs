//! The rows of delimited text, each checked against the header.

use foldhash::HashSet;

use super::charset::lenient;
use super::columns::{Column, Role, folded, positions};
use super::fields::{Fields, Split, too_wide};
use super::header::Header;
use super::lines::Lines;
use super::number::{self, Mark};
use super::time::TimeOptions;
use super::{Flaw, Problem};
use crate::failure::note;
use crate::text::{counted, needs_apostrophe, printable};

/// How many quotes that may have swallowed rows are reported.
const MOST_WARNINGS: u8 = 5;

pub struct Table {
    fields: Fields,
    /// The header as it was written, if there is one, and the names of the columns.
    header: Option<Vec<u8>>,
    names: Vec<String>,
    /// The same names, as a second header is matched against them.
    folded: HashSet<String>,
    /// Where each wanted column is.
    positions: Vec<(usize, Role)>,
    /// The header's fields, up to its last named one.
    named: usize,
    /// How many fields the first row has. Some programs end every row with a delimiter.
    pub width: Option<usize>,
    scratch: Vec<u8>,
    warnings: u8,
}

impl Table {
    pub fn new(found: Header, header: Option<&[u8]>) -> Result<Self, String> {
        let position = |column: &Column| match positions(&found.names, &column.name)[..] {
            [only] => Ok((only, column.role)),
            ref several => Err(format!(
                "`{} {}` could be column {} or column {}; give them different names",
                column.flag(),
                column.name,
                several[0] + 1,
                several[1] + 1
            )),
        };
        Ok(Self {
            positions: found.columns.iter().map(position).collect::<Result<_, _>>()?,
            fields: Fields::new(found.delimiter),
            header: header.map(Vec::from),
            named: found.names.iter().rposition(|name| !name.is_empty()).map_or(0, |i| i + 1),
            folded: found.names.iter().map(|name| folded(name)).collect(),
            names: found.names,
            width: None,
            scratch: Vec::new(),
            warnings: 0,
        })
    }

    pub fn delimiter(&self) -> u8 {
        self.fields.delimiter()
    }

    /// The header, as `--late` has it.
    pub fn header(&self) -> Option<Vec<u8>> {
        let header = self.header.as_ref()?;
        Some(self.guarded_by(&Fields::of_line(self.delimiter(), header), header))
    }

    /// The record that was just split, with an apostrophe before each cell that a spreadsheet would
    /// take for a formula. Numbers stay, so that the row can be read again.
    pub fn guarded(&self, record: &[u8]) -> Vec<u8> {
        self.guarded_by(&self.fields, record)
    }

    fn guarded_by(&self, fields: &Fields, record: &[u8]) -> Vec<u8> {
        let (mut guarded, mut scratch, mut copied) =
            (Vec::with_capacity(record.len()), Vec::new(), 0);
        for index in 0..fields.len() {
            let cell = fields.get(index, record, &mut scratch);
            let is_number = |mark| number::parse(lenient(cell).trim(), mark).is_ok();
            if !cell.first().is_none_or(u8::is_ascii_alphanumeric)
                && needs_apostrophe(&lenient(cell))
                && (self.positions.contains(&(index, Role::Key))
                    || !is_number(Mark::Point) && !is_number(Mark::Comma))
            {
                guarded.extend(record[copied..fields.start(index)].iter().chain(b"'"));
                copied = fields.start(index);
            }
        }
        guarded.extend_from_slice(&record[copied..]);
        guarded
    }

    /// Splits the record that starts on the current line. False if it is not a row of data.
    pub fn split(&mut self, lines: &mut Lines, times: &TimeOptions) -> Result<bool, Problem> {
        match self.fields.split(lines.record()) {
            Split::Complete => {}
            Split::Open => self.follow_quote(lines, times)?,
            _ => return Err(Problem::Row(too_wide())),
        }
        // Files that were joined end to end repeat their header, and a Markdown fence has an end.
        let record = lines.record();
        if self.fields.used() == 0 || Some(record) == self.header.as_deref() || record == b"```" {
            return Ok(false);
        }
        let (count, expected) = (self.fields.len(), self.names.len());
        let fits = (self.named..=expected).contains(&count);
        let padded = count > expected && self.fields.used() <= expected;
        // A padded first row that the others do not match may be an unquoted `1,234`.
        let padded_width = self.width.filter(|&width| width > expected);
        if fits && padded_width.is_none() || padded && self.width.is_none_or(|width| width == count)
        {
            self.width.get_or_insert(count);
            return Ok(true);
        }
        let fields = counted(count as u64, "field");
        if let Some(width) = padded_width.filter(|_| fits) {
            return Err(Problem::Row(Flaw::bad(format!(
                "has {fields} where the first row has {width}; look there for a value that \
                 contains {:?} and needs quotes",
                self.delimiter() as char
            ))));
        }
        let hint = match self.names.get(count) {
            Some(name) => format!("it stops before column `{name}`"),
            None => format!("a value that contains {:?} needs quotes", self.delimiter() as char),
        };
        let model = if self.header.is_some() { "header" } else { "first row" };
        let flaw = format!("has {fields} where the {model} has {expected}; {hint}");
        Err(Problem::Row(Flaw::bad(flaw)))
    }

    /// Adds lines until the record's quotes are closed. If two of its lines could each be a row, a
    /// stray quote is swallowing events.
    fn follow_quote(&mut self, lines: &mut Lines, times: &TimeOptions) -> Result<(), Problem> {
        let column = self.names.get(self.fields.len()).map_or("", String::as_str);
        let quote = format!("has a quote in column `{column}` that is");
        lines.doubt.set(Some(format!("{}: the row {quote} not closed yet", lines.location())));
        let (mut split, mut rows) = (Split::Open, 0);
        // A first line whose time comes before the quote starts a row, whatever the quote holds.
        let timed =
            self.positions.iter().all(|&(at, role)| role != Role::Time || at < self.fields.len());
        let mut most_fields = if timed { usize::MAX } else { self.names.len() };
        loop {
            rows += usize::from(self.could_be_row(lines.last_line(), most_fields, times));
            most_fields = self.names.len();
            if rows > 1 || split != Split::Open || !lines.extend()? {
                break;
            }
            split = self.fields.resume(lines.record());
        }
        lines.doubt.set(None);
        let fault = match split {
            _ if rows > 1 => {
                "not closed before the next row; remove it, or double it inside quotes"
            }
            Split::Complete => {
                self.warn_of_swallowed_rows(lines, times);
                return Ok(());
            }
            Split::TooWide => return Err(Problem::Row(too_wide())),
            Split::Open | Split::StrayQuote => "never closed",
        };
        lines.retreat();
        Err(Problem::Row(Flaw::bad(format!("{quote} {fault}"))))
    }

    fn could_be_row(&self, line: &[u8], most_fields: usize, times: &TimeOptions) -> bool {
        let fields = Fields::of_line(self.delimiter(), line);
        fields.len() >= self.named
            && fields.used() <= most_fields
            && self.has_time(&fields.texts(line), times)
    }

    fn has_time(&self, cells: &[String], times: &TimeOptions) -> bool {
        let time = self
            .positions
            .iter()
            .filter(|it| it.1 == Role::Time)
            .map(|it| cells.get(it.0).cloned());
        time.collect::<Option<Vec<_>>>().is_some_and(|time| times.recognizes(&time.join(" ")))
    }

    /// A cell of several lines is legal, so if they look only like bad rows it may be meant.
    pub fn warn_of_swallowed_rows(&mut self, lines: &Lines, times: &TimeOptions) {
        let resembles_row = |line: &&[u8]| {
            let cells = Fields::of_line(self.delimiter(), line).texts(line);
            cells.len() >= self.named.max(2) || self.has_time(&cells, times)
        };
        let record = lines.record().split(|byte| b"\r\n".contains(byte));
        if self.warnings < MOST_WARNINGS && record.filter(resembles_row).nth(1).is_some() {
            self.warnings += 1;
            let last =
                if self.warnings == MOST_WARNINGS { " No more of these are shown." } else { "" };
            note(format_args!(
                "warning: {}: a quote runs on over lines that look like rows, and they are read as \
                 one cell. If they are rows, remove the quote.{last}",
                printable(&lines.location())
            ));
        }
    }

    /// Whether a bad row is only the header again, spelled another way. One that moves a wanted
    /// column must not be skipped as bad: the rows below it would be misread.
    pub fn is_header(&self, record: &[u8], columns: &[Column]) -> Result<bool, Problem> {
        let names = Fields::of_line(self.delimiter(), record).texts(record);
        let shared =
            names.iter().filter(|name| !name.is_empty() && self.folded.contains(&folded(name)));
        if self.header.is_none() || shared.count() * 2 <= self.named {
            return Ok(false);
        }
        let stays = |(column, &(at, _)): (&Column, _)| positions(&names, &column.name) == [at];
        if names.len() == self.names.len() && columns.iter().zip(&self.positions).all(stays) {
            return Ok(true);
        }
        Err(Problem::Row(Flaw::ambiguous(
            "is a second header, with other columns than the first; give the joined files the \
             same columns in the same order, or run them one at a time",
        )))
    }

    /// The value of the `index`th wanted column in the record that was just split.
    pub fn value<'a>(&'a mut self, index: usize, record: &'a [u8]) -> &'a [u8] {
        self.fields.get(self.positions[index].0, record, &mut self.scratch)
    }
}
