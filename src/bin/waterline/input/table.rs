//! The rows of delimited text, each checked against the header.

use std::sync::Arc;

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

#[derive(Clone)]
pub struct Table {
    pub header: Arc<Header>,
    /// The header as it was written, if there is one.
    pub written: Option<Arc<[u8]>>,
    /// Of the record that was just split.
    pub fields: Fields,
    /// The names, as a second header is matched against them.
    folded: Arc<HashSet<String>>,
    /// The header's fields, up to its last named one.
    named: usize,
    /// How many fields the first row has. Some programs end every row with a delimiter.
    pub width: Option<usize>,
    warnings: u8,
    open: Option<OpenQuote>,
}

/// A record whose quote runs on to lines that have yet to come.
#[derive(Clone)]
struct OpenQuote {
    /// Where it opens in the record.
    at: usize,
    /// The length of the record's first line.
    first: usize,
    /// That line has its time before the quote, so it starts a row whatever the quote holds.
    starts_row: bool,
    /// How many of the later lines could be rows, and whether any is a little like one.
    rows: usize,
    is_suspect: bool,
}

impl Table {
    pub fn new(header: Header, written: Option<Arc<[u8]>>) -> Self {
        let fields = Fields::new(header.delimiter);
        let named = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |i| i + 1);
        let folded = Arc::new(header.names.iter().map(|name| folded(name)).collect());
        let header = Arc::new(header);
        Self { header, written, fields, folded, named, width: None, warnings: 0, open: None }
    }

    /// Whether the last [`split`](Self::split) has yet to be completed.
    pub fn is_in_quote(&self) -> bool {
        self.open.is_some()
    }

    /// `record`, with an apostrophe before each cell that a spreadsheet would take for a formula.
    /// Numbers stay, so that the row can be read again.
    pub fn guarded(&self, record: &[u8], syntax: &Syntax) -> Vec<u8> {
        let fields = Fields::of_line(self.header.delimiter, record);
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
    ///
    /// Returns `None` if `lines` need another block first. The next call goes on from there.
    pub fn split(&mut self, lines: &mut Lines, times: &TimeOptions) -> Result<Option<Split>> {
        let Self { header, named, fields, .. } = self;
        let mut open = match self.open.take() {
            Some(open) => open,
            None => match fields.split(lines.record()) {
                Split::Open(at) => OpenQuote {
                    at,
                    first: lines.record().len(),
                    starts_row: header.places_of(Role::Time).all(|at| at < fields.spans.len()),
                    rows: 0,
                    is_suspect: false,
                },
                split => return Ok(Some(split)),
            },
        };
        let is_row = |(fields, timed): &(Fields, bool), any_width: bool| {
            *timed
                && fields.spans.len() >= *named
                && (any_width || fields.used() <= header.names.len())
        };
        let split = fields.follow_quote(&mut open.at, lines, |record, line| {
            if !line.iter().any(|&byte| byte == header.delimiter || byte.is_ascii_digit()) {
                return false;
            }
            let next = header.as_row(line, times);
            open.is_suspect |= next.1 || next.0.spans.len() >= *named;
            if !is_row(&next, false) {
                return false;
            }
            open.rows += 1;
            open.rows > 1 || is_row(&header.as_row(&record[..open.first], times), open.starts_row)
        })?;
        match split {
            None => self.open = Some(open),
            Some(Split::Complete) if open.is_suspect => self.warn_of_swallowed_rows(lines, times),
            Some(Split::Complete | Split::TooWide) => {}
            Some(_) => lines.retreat(),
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
    pub fn is_row(
        &mut self,
        split: Split,
        record: &[u8],
        times: &TimeOptions,
    ) -> Result<bool, Flaw> {
        let fault = match split {
            Split::Complete => {
                return self.has_cells(record).ok_or_else(|| self.miscounted(record, times));
            }
            Split::TooWide => return Err(too_wide()),
            Split::Stopped => {
                "not closed before the next row; remove it, or double it inside quotes"
            }
            Split::Open(_) | Split::StrayQuote => "never closed",
        };
        let column = self.header.names.get(self.fields.spans.len()).map_or("", String::as_str);
        Err(Flaw::bad(format!("has a quote in column `{column}` that is {fault}")))
    }

    /// Whether a complete `record` is a row of data. `None` if it has too few or too many fields.
    #[inline]
    pub fn has_cells(&mut self, record: &[u8]) -> Option<bool> {
        // Files that were joined end to end repeat their header, and a Markdown fence has an end.
        let is_header = self.written.as_deref().is_some_and(|header| header.iter().eq(record));
        if self.fields.used() == 0 || is_header || record == b"```" {
            return Some(false);
        }
        let (count, expected) = (self.fields.spans.len(), self.header.names.len());
        let fits = match self.padded_width() {
            Some(width) => count == width && self.fields.used() <= expected,
            None if count > expected => self.width.is_none() && self.fields.used() <= expected,
            None => count >= self.named,
        };
        if fits {
            self.width.get_or_insert(count);
        }
        fits.then_some(true)
    }

    /// A number of fields that is right for any row, if the rows so far have shown one.
    pub fn plain_width(&self) -> Option<usize> {
        self.width.filter(|_| self.padded_width().is_none())
    }

    /// The first row's width, if it ends in more empty fields than the header. Then the others must
    /// too, or it may have had an unquoted `1,234`.
    #[inline]
    fn padded_width(&self) -> Option<usize> {
        self.width.filter(|&width| width > self.header.names.len())
    }

    #[cold]
    fn miscounted(&self, record: &[u8], times: &TimeOptions) -> Flaw {
        let (count, expected) = (self.fields.spans.len(), self.header.names.len());
        let is_time = |at: usize| times.recognizes(&self.fields.text(at, record));
        let is_shifted =
            || self.header.places_of(Role::Time).any(|at| is_time(at + 1) && !is_time(at));
        if self.width.is_none() && count == expected + 1 && is_shifted() {
            return Flaw::bad(format!(
                "has one field more than the header, before its time, as when R writes row names; \
                 save it with `row.names = FALSE`, or start the header with a name and {:?}",
                char::from(self.header.delimiter)
            ));
        }
        let fits = (self.named..=expected).contains(&count);
        let model = if self.written.is_some() { "header" } else { "first row" };
        let value = format!("a value that contains {:?}", char::from(self.header.delimiter));
        let rest = match (self.padded_width(), self.header.names.get(count)) {
            (Some(width), _) if fits => {
                format!("first row has {width}; look there for {value} and needs quotes")
            }
            (_, Some(name)) => format!("{model} has {expected}; it stops before column `{name}`"),
            (_, None) => format!("{model} has {expected}; {value} needs quotes"),
        };
        Flaw::bad(format!("has {} where the {rest}", counted(count as u64, "field")))
    }

    /// Whether a bad row is only the header again, spelled another way. One that moves a wanted
    /// column must not be skipped as bad: the rows below it would be misread.
    pub fn is_header(&self, record: &[u8], syntax: &Syntax) -> Result<bool, Flaw> {
        let Header { delimiter, names: first, columns, places } = &*self.header;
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
