//! Delimited text: finds the header and the delimiter, then checks each row against them.

use super::charset::lenient;
use super::columns::{Column, listed, positions};
use super::fields::{Fields, Split};
use super::lines::Lines;
use super::time::looks_like_time;
use super::{Flaw, Problem};
use crate::limits::{COLUMNS, LINES_ABOVE_HEADER};
use crate::text::counted;

const DELIMITERS: &[u8] = b",;\t|";

/// After this many rows with a time in the same place, no header is still to come.
const ROWS_THAT_ARE_DATA: usize = 3;

/// How far we follow an open quote while looking for the header.
const HEADER_LINES: usize = 20;

pub struct Table {
    fields: Fields,
    /// The header as it was written, and the names in it.
    header: Vec<u8>,
    names: Vec<String>,
    /// Where each wanted column is.
    positions: Vec<usize>,
    /// The header's fields, up to its last named one.
    named: usize,
    /// How many fields the first row has. Some programs end every row with a delimiter.
    width: Option<usize>,
    scratch: Vec<u8>,
}

/// One line split by one delimiter, as a possible header.
struct Candidate {
    line: u64,
    /// Lines after the first, where a quoted name has a line end in it.
    more_lines: usize,
    delimiter: u8,
    names: Vec<String>,
    /// How many wanted columns it has, then how many names: more is likelier.
    score: (usize, usize),
}

impl Table {
    /// Reads from the current line to the header: the first line that names every wanted column.
    /// Knowing those names is what lets us decide without looking at any row below.
    pub fn find(
        lines: &mut Lines,
        columns: &[Column],
        mut delimiter: Option<u8>,
    ) -> Result<Self, Problem> {
        let mut best: Option<Candidate> = None;
        let mut times = (None, 0);
        loop {
            if let Some(declared) = declared_delimiter(lines.record()) {
                delimiter = delimiter.or(Some(declared));
            } else {
                let delimiters =
                    if delimiter.is_some() { delimiter.as_slice() } else { DELIMITERS };
                let candidate = Candidate::best(lines, delimiters, columns)?;
                if candidate.score.0 == columns.len() {
                    for _ in 0..candidate.more_lines {
                        lines.extend()?;
                    }
                    return Self::new(candidate, lines.record(), columns);
                }
                let time = candidate.names.iter().position(|name| looks_like_time(name));
                times = (time, if time.is_some() && time == times.0 { times.1 + 1 } else { 1 });
                if best.as_ref().is_none_or(|best| candidate.score > best.score) {
                    best = Some(candidate);
                }
            }
            let hopeless = times.1 >= ROWS_THAT_ARE_DATA || lines.number() > LINES_ABOVE_HEADER;
            if hopeless || !lines.advance()? {
                return Err(best.map_or(Problem::Empty, |best| best.lacks(columns)));
            }
        }
    }

    fn new(found: Candidate, header: &[u8], columns: &[Column]) -> Result<Self, Problem> {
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
            Split::TooWide => return Err(too_wide()),
            Split::Open | Split::StrayQuote => {
                lines.retreat();
                let column = self.names.get(self.fields.len()).map_or("", String::as_str);
                let flaw = format!("has a quote in column `{column}` that is never closed");
                return Err(Problem::Row(Flaw::bad(flaw)));
            }
        }
        // Files that were joined end to end repeat their header.
        if self.fields.used() == 0 || lines.record() == self.header {
            return Ok(false);
        }
        let (count, expected) = (self.fields.len(), self.names.len());
        let padded = count > expected && self.fields.used() <= expected;
        if (self.named..=expected).contains(&count)
            || padded && self.width.is_none_or(|width| width == count)
        {
            self.width.get_or_insert(count);
            return Ok(true);
        }
        let hint = match self.names.get(count) {
            Some(name) => format!("it stops before column `{name}`"),
            None => format!("a value that contains {:?} needs quotes", self.delimiter() as char),
        };
        let fields = counted(count as u64, "field");
        let flaw = format!("has {fields} where the header has {expected}; {hint}");
        Err(Problem::Row(Flaw::bad(flaw)))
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

impl Candidate {
    fn best(lines: &mut Lines, delimiters: &[u8], columns: &[Column]) -> Result<Self, Problem> {
        let mut best: Option<Self> = None;
        for &delimiter in delimiters {
            let (mut fields, mut scratch) = (Fields::new(delimiter), Vec::new());
            let (mut split, mut more_lines) = (fields.split(lines.record()), 0);
            while split == Split::Open && more_lines < HEADER_LINES && lines.extend()? {
                (split, more_lines) = (fields.resume(lines.record()), more_lines + 1);
            }
            if split == Split::TooWide {
                return Err(too_wide());
            }
            let names: Vec<String> = (0..fields.len())
                .map(|i| lenient(fields.get(i, lines.record(), &mut scratch)).trim().to_owned())
                .collect();
            lines.retreat();
            let found = columns.iter().filter(|c| !positions(&names, &c.name).is_empty()).count();
            let score = (found, names.iter().filter(|name| !name.is_empty()).count());
            if best.as_ref().is_none_or(|best| score > best.score) {
                best = Some(Self { line: lines.number(), more_lines, delimiter, names, score });
            }
        }
        best.ok_or(Problem::Empty)
    }

    fn lacks(self, columns: &[Column]) -> Problem {
        let missing: Vec<_> = columns
            .iter()
            .filter(|column| positions(&self.names, &column.name).is_empty())
            .map(|column| format!("`{}` (for `{}`)", column.name, column.role.flag()))
            .collect();
        let hint = if self.names.iter().any(|name| looks_like_time(name)) {
            ". That looks like data: the file needs a header line"
        } else if self.names.len() == 1 {
            ". If that is several columns, name what divides them with `--delimiter`"
        } else {
            ""
        };
        let (missing, names) = (missing.join(" or "), listed(&self.names));
        let message = format!("there is no column {missing}; the columns are {names}{hint}");
        Problem::Header { line: self.line, message }
    }
}

fn too_wide() -> Problem {
    Problem::Row(Flaw::bad(format!("has more than the limit of {COLUMNS} fields")))
}

/// The delimiter in Excel's `sep=;` line.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let alone = rest.iter().all(|&byte| byte == delimiter || b"\" ".contains(&byte));
    (word.eq_ignore_ascii_case(b"sep=") && alone && super::can_delimit(delimiter))
        .then_some(delimiter)
}
