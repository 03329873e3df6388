//! The rows of delimited text, each checked against the header.

use foldhash::HashSet;

use super::columns::{Role, folded};
use super::fields::{Fields, Split, too_wide};
use super::header::Header;
use super::lines::Lines;
use super::number::{self, Mark};
use super::time::TimeOptions;
use super::{Flaw, Syntax};
use crate::failure::{Result, note};
use crate::text::{counted, needs_apostrophe, printable};

/// How many quotes that may have swallowed rows are reported.
const MOST_WARNINGS: u8 = 5;

pub struct Table {
    pub header: Header,
    /// The header as it was written, if there is one.
    pub written: Option<Vec<u8>>,
    /// Of the record that was just split.
    pub fields: Fields,
    /// The names, as a second header is matched against them.
    folded: HashSet<String>,
    /// The header's fields, up to its last named one.
    named: usize,
    /// How many fields the first row has. Some programs end every row with a delimiter.
    pub width: Option<usize>,
    warnings: u8,
}

impl Table {
    pub fn new(header: Header, written: Option<Vec<u8>>) -> Self {
        let fields = Fields::new(header.delimiter);
        let named = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |i| i + 1);
        let folded = header.names.iter().map(|name| folded(name)).collect();
        Self { header, written, fields, folded, named, width: None, warnings: 0 }
    }

    /// `record`, with an apostrophe before each cell that a spreadsheet would take for a formula.
    /// Numbers stay, so that the row can be read again.
    pub fn guarded(&self, fields: &Fields, record: &[u8], syntax: &Syntax) -> Vec<u8> {
        let (mut guarded, mut copied) = (Vec::with_capacity(record.len()), 0);
        for (index, (span, _)) in fields.spans.iter().enumerate() {
            let cell = &record[span.clone()];
            let is_number = |mark| number::parse(syntax.lossy(cell).trim(), mark).is_ok();
            if !cell.first().is_none_or(u8::is_ascii_alphanumeric)
                && needs_apostrophe(&syntax.lossy(cell))
                && (self.header.places_of(Role::Key).any(|key| key == index)
                    || !is_number(Mark::Point) && !is_number(Mark::Comma))
            {
                guarded.extend(record[copied..span.start].iter().chain(b"'"));
                copied = span.start;
            }
        }
        guarded.extend_from_slice(&record[copied..]);
        guarded
    }

    /// Splits the record that starts on the current line, adding lines until its quotes are closed.
    /// If two of them could each be a row, a stray quote is swallowing events.
    pub fn split(&mut self, lines: &mut Lines, times: &TimeOptions) -> Result<Split> {
        let split = self.fields.split(lines.record());
        let Split::Open(quote) = split else { return Ok(split) };
        let (Self { header, named, fields, .. }, first) = (&mut *self, lines.record().len());
        // A first line whose time comes before the quote starts a row, whatever the quote holds.
        let starts_row = header.places_of(Role::Time).all(|at| at < fields.spans.len());
        let is_row = |(fields, timed): &(Fields, bool), any_width: bool| {
            *timed
                && fields.spans.len() >= *named
                && (any_width || fields.used() <= header.names.len())
        };
        let (mut rows, mut suspect) = (0, false);
        let split = fields.follow_quote(quote, lines, |record, line| {
            if !line.iter().any(|&byte| byte == header.delimiter || byte.is_ascii_digit()) {
                return false;
            }
            let next = header.as_row(line, times);
            suspect |= next.1 || next.0.spans.len() >= *named;
            is_row(&next, false) && {
                rows += 1;
                rows > 1 || is_row(&header.as_row(&record[..first], times), starts_row)
            }
        })?;
        match split {
            Split::Complete if suspect => self.warn_of_swallowed_rows(lines, times),
            Split::Complete | Split::TooWide => {}
            _ => lines.retreat(),
        }
        Ok(split)
    }

    /// A cell of several lines is legal, so if they look only like bad rows it may be meant.
    pub fn warn_of_swallowed_rows(&mut self, lines: &Lines, times: &TimeOptions) {
        let resembles_row = |line: &&[u8]| {
            let (fields, timed) = self.header.as_row(line, times);
            timed || fields.spans.len() >= self.named.max(2)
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

    /// Whether the `record` that was just `split` is a row of data, with the right number of fields.
    pub fn is_row(&mut self, split: Split, record: &[u8]) -> Result<bool, Flaw> {
        let fault = match split {
            Split::Complete => return self.has_cells(record),
            Split::TooWide => return Err(too_wide()),
            Split::Stopped => {
                "not closed before the next row; remove it, or double it inside quotes"
            }
            Split::Open(_) | Split::StrayQuote => "never closed",
        };
        let column = self.header.names.get(self.fields.spans.len()).map_or("", String::as_str);
        Err(Flaw::bad(format!("has a quote in column `{column}` that is {fault}")))
    }

    fn has_cells(&mut self, record: &[u8]) -> Result<bool, Flaw> {
        // Files that were joined end to end repeat their header, and a Markdown fence has an end.
        if self.fields.used() == 0 || Some(record) == self.written.as_deref() || record == b"```" {
            return Ok(false);
        }
        let (count, expected) = (self.fields.spans.len(), self.header.names.len());
        let fits = (self.named..=expected).contains(&count);
        let padded = count > expected && self.fields.used() <= expected;
        // A padded first row that the others do not match may be an unquoted `1,234`.
        let padded_width = self.width.filter(|&width| width > expected);
        if fits && padded_width.is_none() || padded && self.width.is_none_or(|it| it == count) {
            self.width.get_or_insert(count);
            return Ok(true);
        }
        let model = if self.written.is_some() { "header" } else { "first row" };
        let value = format!("a value that contains {:?}", char::from(self.header.delimiter));
        let rest = match (padded_width, self.header.names.get(count)) {
            (Some(width), _) if fits => {
                format!("first row has {width}; look there for {value} and needs quotes")
            }
            (_, Some(name)) => format!("{model} has {expected}; it stops before column `{name}`"),
            (_, None) => format!("{model} has {expected}; {value} needs quotes"),
        };
        Err(Flaw::bad(format!("has {} where the {rest}", counted(count as u64, "field"))))
    }

    /// Whether a bad row is only the header again, spelled another way. One that moves a wanted
    /// column must not be skipped as bad: the rows below it would be misread.
    pub fn is_header(&self, record: &[u8], syntax: &Syntax) -> Result<bool, Flaw> {
        let Header { delimiter, names: first, columns, places } = &self.header;
        let names = Fields::of_line(*delimiter, record).names(record, syntax);
        let shared = names.iter().filter(|it| !it.is_empty() && self.folded.contains(&folded(it)));
        if self.written.is_none() || shared.count() * 2 <= self.named {
            Ok(false)
        } else if names.len() == first.len()
            && Header::new(*delimiter, names, columns).places == *places
        {
            Ok(true)
        } else {
            Err(Flaw::ambiguous(
                "is a second header, with other columns than the first; give the joined files the \
                 same columns in the same order, or run them one at a time",
            ))
        }
    }
}
