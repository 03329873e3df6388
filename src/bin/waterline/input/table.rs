//! The rows of delimited text, each checked against the header.

use foldhash::HashSet;

use super::columns::{Column, folded, positions};
use super::fields::{Fields, Split, too_wide};
use super::header::{Header, names};
use super::lines::Lines;
use super::{Flaw, Problem};
use crate::text::counted;

pub struct Table {
    fields: Fields,
    /// The header as it was written, and the names in it.
    header: Vec<u8>,
    names: Vec<String>,
    /// The same names, as a second header is matched against them.
    folded: HashSet<String>,
    /// Where each wanted column is.
    positions: Vec<usize>,
    /// The header's fields, up to its last named one.
    named: usize,
    /// How many fields the first row has. Some programs end every row with a delimiter.
    width: Option<usize>,
    scratch: Vec<u8>,
}

impl Table {
    pub fn new(found: Header, header: &[u8], columns: &[Column]) -> Result<Self, Problem> {
        let position = |column: &Column| match positions(&found.names, &column.name)[..] {
            [only] => Ok(only),
            ref several => Err(Problem::Header {
                line: found.line,
                message: format!(
                    "`{} {}` could be column {} or column {}; give them different names",
                    column.role.flag(),
                    column.name,
                    several[0] + 1,
                    several[1] + 1
                ),
            }),
        };
        Ok(Self {
            positions: columns.iter().map(position).collect::<Result<_, _>>()?,
            fields: Fields::new(found.delimiter),
            header: header.to_vec(),
            named: found.names.iter().rposition(|name| !name.is_empty()).map_or(0, |i| i + 1),
            folded: found.names.iter().map(|name| folded(name)).collect(),
            names: found.names,
            width: None,
            scratch: Vec::new(),
        })
    }

    pub fn delimiter(&self) -> u8 {
        self.fields.delimiter()
    }

    pub fn header(&self) -> &[u8] {
        &self.header
    }

    /// Splits the record that starts on the current line. False if it is not a row of data.
    pub fn split(&mut self, lines: &mut Lines) -> Result<bool, Problem> {
        let mut split = self.fields.split(lines.record());
        while split == Split::Open && lines.extend()? {
            split = self.fields.resume(lines.record());
        }
        match split {
            Split::Complete => {}
            Split::TooWide => return Err(Problem::Row(too_wide())),
            Split::Open | Split::StrayQuote => {
                lines.retreat();
                let column = self.names.get(self.fields.len()).map_or("", String::as_str);
                let flaw = format!("has a quote in column `{column}` that is never closed");
                return Err(Problem::Row(Flaw::bad(flaw)));
            }
        }
        // Files that were joined end to end repeat their header, and a Markdown fence has an end.
        if self.fields.used() == 0 || lines.record() == self.header || lines.record() == b"```" {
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
        let flaw = format!("has {fields} where the header has {expected}; {hint}");
        Err(Problem::Row(Flaw::bad(flaw)))
    }

    /// Whether a bad row is only the header again, spelled another way. One that moves a wanted
    /// column must not be skipped as bad: the rows below it would be misread.
    pub fn is_header(&self, record: &[u8], columns: &[Column]) -> Result<bool, Problem> {
        let mut fields = Fields::new(self.delimiter());
        if fields.split(record) != Split::Complete {
            return Ok(false);
        }
        let names = names(&fields, record);
        let shared =
            names.iter().filter(|name| !name.is_empty() && self.folded.contains(&folded(name)));
        if shared.count() * 2 <= self.named {
            return Ok(false);
        }
        let stays = |(column, &at): (&Column, _)| positions(&names, &column.name) == [at];
        if names.len() == self.names.len() && columns.iter().zip(&self.positions).all(stays) {
            return Ok(true);
        }
        Err(Problem::Row(Flaw::ambiguous(
            "is a second header, with other columns than the first; give the joined files the \
             same columns in the same order, or run them one at a time",
        )))
    }

    /// Where the value of the `index`th wanted column starts in the record that was just split.
    pub fn start(&self, index: usize) -> usize {
        self.fields.start(self.positions[index])
    }

    /// The value of the `index`th wanted column in the record that was just split.
    pub fn value<'a>(&'a mut self, index: usize, record: &'a [u8]) -> &'a [u8] {
        self.fields.get(self.positions[index], record, &mut self.scratch)
    }
}
