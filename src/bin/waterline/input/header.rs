//! Finds the header of delimited text, and with it the delimiter.

use super::Problem;
use super::charset::lenient;
use super::columns::{Column, listed, positions};
use super::fields::{Fields, Split, too_wide};
use super::json::Json;
use super::lines::{Lines, is_remark};
use super::options::can_delimit;
use super::time::looks_like_time;
use crate::limits::LINES_ABOVE_HEADER;

const DELIMITERS: &[u8] = b",;\t|";

/// After this many rows with a time in the same place, no header is still to come.
const ROWS_THAT_ARE_DATA: usize = 3;

/// How far we follow an open quote while looking for the header.
const HEADER_LINES: usize = 20;

/// One line split by one delimiter, as a possible header.
pub struct Header {
    pub line: u64,
    /// Lines after the first, where a quoted name has a line end in it.
    more_lines: usize,
    pub delimiter: u8,
    pub names: Vec<String>,
    /// How many wanted columns it has, then how many names: more is likelier.
    score: (usize, usize),
}

/// What the lines at the top of a log lead to.
pub enum Found {
    Header(Header),
    /// The current line is an event in JSON, below this many that are not, such as a banner.
    Json {
        below: u64,
    },
    /// Nothing but a `sep=` line.
    Nothing,
}

/// Reads from the current line to the header: the first line that names every wanted column.
/// Knowing those names is what lets us decide without looking at any row below.
pub fn find(
    lines: &mut Lines,
    columns: &[Column],
    mut delimiter: Option<u8>,
) -> Result<Found, Problem> {
    let mut best: Option<Header> = None;
    let mut times = (None, 0);
    let mut passed = 0;
    loop {
        let line = lines.record().trim_ascii();
        if line.starts_with(b"{") && Json::new(columns).pick(&lenient(line), columns).is_ok() {
            return Ok(Found::Json { below: passed });
        }
        passed += u64::from(!is_remark(line));
        if let Some(declared) = declared_delimiter(lines.record()) {
            delimiter = delimiter.or(Some(declared));
        } else {
            let delimiters = if delimiter.is_some() { delimiter.as_slice() } else { DELIMITERS };
            let candidate = Header::best(lines, delimiters, columns)?;
            if candidate.score.0 == columns.len() {
                for _ in 0..candidate.more_lines {
                    lines.extend()?;
                }
                return Ok(Found::Header(candidate));
            }
            let time = candidate.names.iter().position(|name| looks_like_time(name));
            times = (time, if time.is_some() && time == times.0 { times.1 + 1 } else { 1 });
            if best.as_ref().is_none_or(|best| candidate.score > best.score) {
                best = Some(candidate);
            }
        }
        let hopeless = times.1 >= ROWS_THAT_ARE_DATA || lines.number() > LINES_ABOVE_HEADER;
        if hopeless || !lines.advance()? {
            return best.map_or(Ok(Found::Nothing), |best| Err(best.lacks(columns)));
        }
    }
}

impl Header {
    fn best(lines: &mut Lines, delimiters: &[u8], columns: &[Column]) -> Result<Self, Problem> {
        let mut best: Option<Self> = None;
        for &delimiter in delimiters {
            let mut fields = Fields::new(delimiter);
            let (mut split, mut more_lines) = (fields.split(lines.record()), 0);
            while split == Split::Open && more_lines < HEADER_LINES && lines.extend()? {
                (split, more_lines) = (fields.resume(lines.record()), more_lines + 1);
            }
            if split == Split::TooWide {
                return Err(Problem::Row(too_wide()));
            }
            let names = names(&fields, lines.record());
            lines.retreat();
            let found = columns.iter().filter(|c| !positions(&names, &c.name).is_empty()).count();
            let score = (found, names.iter().filter(|name| !name.is_empty()).count());
            if best.as_ref().is_none_or(|best| score > best.score) {
                best = Some(Self { line: lines.number(), more_lines, delimiter, names, score });
            }
        }
        Ok(best.expect("there is a delimiter to try"))
    }

    fn lacks(self, columns: &[Column]) -> Problem {
        let missing: Vec<_> = columns
            .iter()
            .filter(|column| positions(&self.names, &column.name).is_empty())
            .map(|column| format!("`{}` (for `{}`)", column.name, column.role.flag()))
            .collect();
        let hint = if self.names.iter().any(|name| looks_like_time(name)) {
            ". That looks like data: the file needs a header line"
        } else if self.names.len() == 1 && self.score.0 == 0 {
            ". If that is several columns, name what divides them with `--delimiter`"
        } else {
            ""
        };
        let (missing, names) = (missing.join(" or "), listed(&self.names));
        let message = format!("there is no column {missing}; the columns are {names}{hint}");
        Problem::Header { line: self.line, message }
    }
}

/// The fields of `record`, which has just been split, as names of columns.
pub fn names(fields: &Fields, record: &[u8]) -> Vec<String> {
    let mut scratch = Vec::new();
    (0..fields.len()).map(|i| lenient(fields.get(i, record, &mut scratch)).trim().into()).collect()
}

/// The delimiter in Excel's `sep=;` line.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let alone = rest.iter().all(|&byte| byte == delimiter || b"\" ".contains(&byte));
    (word.eq_ignore_ascii_case(b"sep=") && alone && can_delimit(delimiter)).then_some(delimiter)
}
