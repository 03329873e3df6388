//! Finds out from the first lines of a log whether it is JSON or a table, and with which header.

use std::cmp::Reverse;

use super::blocks::Blocks;
use super::columns::{Column, Role};
use super::fields::{Fields, Split, too_wide};
use super::flaw::{Flaw, Skipped};
use super::header::Header;
use super::json::{Found, Json};
use super::lines::{Line, Lines, is_remark};
use super::options::{Syntax, can_delimit};
use super::time::{Times, looks_like_time};
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::limits::LINES_ABOVE_HEADER;

const DELIMITERS: &[u8] = b",;\t|";

/// After this many rows with a time in the same place, no header is still to come.
const ROWS_THAT_ARE_DATA: usize = 3;

/// How far we follow an open quote while looking for the header.
const HEADER_LINES: usize = 20;

/// The longest line above the header that is kept, to see whether it was a row.
const LONGEST_KEPT: usize = 64 << 10;

pub enum Layout {
    /// The current record is the header or, if there is none, the first row.
    Table(Header),
    /// The current line is JSON.
    Json,
    Empty,
}

/// Reads as far as the header: the first line that names every wanted column. Knowing those names
/// is what lets us decide without looking at any row below.
///
/// Lines that may be broken events, unlike a header's titles, are added to `skipped`.
pub fn find(
    lines: &mut Lines,
    blocks: &mut Blocks,
    columns: &[Column],
    syntax: &Syntax,
    skipped: &mut Skipped,
) -> Result<Layout> {
    let (mut delimiter, mut best) = (syntax.delimiter, None::<Candidate>);
    let (mut above, mut times) = (None, (None, 0));
    let mut titles = Vec::new();
    while advance(lines, blocks)? {
        let delimiters = if delimiter.is_some() { delimiter.as_slice() } else { DELIMITERS };
        let mut likeliest =
            |lines: &mut _| Candidate::likeliest(lines, blocks, delimiters, columns, syntax);
        // A row may start as a comment or JSON does.
        let row = syntax.no_header.then(|| likeliest(lines)).transpose()?;
        let is_event = |line| {
            let (line, columns) = (syntax.lossy(line), &mut columns.to_vec());
            Json::default().pick(&line, columns, false, &mut Found::new()).is_ok()
        };
        match (lines.record().trim_ascii(), &mut above) {
            _ if row.as_ref().is_some_and(|row| row.timed) => {}
            (line, above) if is_remark(line) && (above.is_none() || syntax.no_header) => continue,
            ([b'{', ..], None) => return Ok(Layout::Json),
            (line @ [b'{', ..], Some((first, count))) if is_event(line) => {
                let why = format!("{first}: this is not JSON, but line {} is", lines.place.line);
                *skipped = Skipped::default();
                skipped.add(syntax.skip_bad_rows, *count, || Failure::Usage(why))?;
                return Ok(Layout::Json);
            }
            ([b'[', rest @ ..], None) if matches!(rest.trim_ascii(), [] | [b'{', ..]) => {
                return Err(Failure::usage(format!(
                    "{}: this is one JSON array, not JSON Lines; put each object on a line of its \
                     own, as `jq -c '.[]'` does",
                    lines.location()
                )));
            }
            (line, above) => {
                above.get_or_insert((lines.location(), 0)).1 += u64::from(!is_remark(line))
            }
        }
        if let Some(declared) = declared_delimiter(lines.record()) {
            delimiter = delimiter.or(Some(declared));
            continue;
        }
        let candidate = row.map_or_else(|| likeliest(lines), Ok)?;
        let too_far = lines.place.line > LINES_ABOVE_HEADER;
        // A title, or a row whose start was cut off, must not set the layout for the rest.
        if syntax.no_header
            && syntax.skip_bad_rows
            && !too_far
            && let Some(fault) = candidate.fault(syntax)
        {
            skipped.add(true, 1, || fault)?;
            lines.doubt.set(skipped.doubt());
            continue;
        }
        if candidate.header.missing() == 0 {
            // Version 1 passed over them all, and has already decided what its log holds.
            if !syntax.began_in_version_1 {
                refuse_rows(&titles, &candidate, syntax, skipped)?;
            }
            (0..candidate.more_lines).try_for_each(|_| lines.extend().map(drop))?;
            return Ok(Layout::Table(candidate.header));
        }
        if lines.record().len() <= LONGEST_KEPT {
            titles.push((lines.location(), lines.record().to_vec()));
        }
        let time = candidate.header.names.iter().position(|name| looks_like_time(name));
        times = (time, if time.is_some() && time == times.0 { times.1 + 1 } else { 1 });
        best = [Some(candidate), best].into_iter().flatten().max_by_key(Candidate::score);
        if syntax.no_header || times.1 >= ROWS_THAT_ARE_DATA || too_far {
            break;
        }
        lines
            .doubt
            .set(best.as_ref().map(|best| format!("{}. A header may still come", best.lacks())));
    }
    best.map_or(Ok(Layout::Empty), |best| Err(best.lacks()))
}

/// Moves to the next line. False at the end of the input.
fn advance(lines: &mut Lines, blocks: &mut Blocks) -> Result<bool> {
    loop {
        match lines.advance()? {
            Line::Found => return Ok(true),
            Line::End => return Ok(false),
            Line::Wanted => read_block(lines, blocks)?,
        }
    }
}

fn read_block(lines: &mut Lines, blocks: &mut Blocks) -> Result<()> {
    if interrupt::requested() {
        return Err(Failure::Interrupted);
    }
    lines.supply(blocks.next(Vec::new()));
    Ok(())
}

/// Takes for bad rows those `titles`, each with its location, that would be events below `header`.
fn refuse_rows(
    titles: &[(String, Vec<u8>)],
    Candidate { header, location: header_location, .. }: &Candidate,
    syntax: &Syntax,
    skipped: &mut Skipped,
) -> Result<()> {
    for (location, line) in titles {
        let (fields, timed) = header.as_row(line, &syntax.times);
        // A spreadsheet pads a title with empty cells, and the title may be a date.
        let is_row =
            fields.spans.len() == header.names.len() && fields.used() >= header.names.len().min(2);
        if timed && is_row {
            let why =
                format!("is above the header at {header_location}; move the header to the top");
            skipped.add(syntax.skip_bad_rows, 1, || Flaw::bad(why).at(location, line))?;
        }
    }
    Ok(())
}

/// One record split by one delimiter, as a possible header or first row.
struct Candidate {
    header: Header,
    location: String,
    /// Lines after the first, where a quoted name has a line end in it.
    more_lines: usize,
    /// What the time column holds, and with no header, whether that is a time.
    time: String,
    timed: bool,
}

impl Candidate {
    /// The current line, split by whichever of `delimiters` fits best.
    fn likeliest(
        lines: &mut Lines,
        blocks: &mut Blocks,
        delimiters: &[u8],
        columns: &[Column],
        syntax: &Syntax,
    ) -> Result<Self> {
        let each = delimiters
            .iter()
            .map(|&delimiter| Self::read(lines, blocks, delimiter, columns, syntax));
        let each = each.collect::<Result<Vec<_>>>()?;
        // As in `10:00:00,123|INFO`, where the comma may end the time or start its fraction.
        let mut fitting = each.iter().filter(|it| it.timed && it.header.names.len() > 1);
        if let Some(one) = fitting.next()
            && let Some(other) = fitting.find(|other| other.time != one.time)
        {
            let [one, other] = [one, other].map(|it| char::from(it.header.delimiter));
            let why = format!(
                "could be divided by {one:?} or by {other:?}; say which with `--delimiter`"
            );
            return Err(Flaw::ambiguous(why).at(&lines.location(), lines.record()));
        }
        Ok(each.into_iter().rev().max_by_key(Self::score).expect("there is a delimiter"))
    }

    fn read(
        lines: &mut Lines,
        blocks: &mut Blocks,
        delimiter: u8,
        columns: &[Column],
        syntax: &Syntax,
    ) -> Result<Self> {
        let (mut fields, location) = (Fields::new(delimiter), lines.location());
        let of = |fields: &Fields, record: &[u8], more_lines| {
            let numbers = (1..=fields.spans.len()).map(|number| number.to_string());
            let names =
                if syntax.no_header { numbers.collect() } else { fields.names(record, syntax) };
            let header = Header::new(delimiter, names, columns);
            let time = header.time_in(fields, record);
            let timed = syntax.no_header && syntax.times.recognizes(&time);
            Self { header, location: location.clone(), more_lines, time, timed }
        };
        let alone = of(&Fields::of_line(delimiter, lines.record()), lines.record(), 0);
        let (mut split, mut more_lines) = (fields.split(lines.record()), 0);
        if let Split::Open(mut quote) = split {
            let mut refused = |_: &[u8], line: &[u8]| {
                let (next, timed) = alone.header.as_row(line, &syntax.times);
                let is_row = timed && next.spans.len() >= alone.header.names.len();
                more_lines += 1;
                more_lines > HEADER_LINES || is_row && (alone.timed || !syntax.no_header)
            };
            split = loop {
                match fields.follow_quote(&mut quote, lines, &mut refused)? {
                    Some(split) => break split,
                    None => read_block(lines, blocks)?,
                }
            };
        }
        let candidate = match split {
            Split::TooWide => return Err(too_wide().at(&location, lines.record())),
            Split::Complete if more_lines > 0 => of(&fields, lines.record(), more_lines),
            // A quote that is not closed before the next row is part of its field.
            _ => alone,
        };
        lines.retreat();
        Ok(candidate)
    }

    /// Why this is a bad row, as the first of a log with no header.
    fn fault(&self, syntax: &Syntax) -> Option<Failure> {
        if self.header.missing() > 0 {
            return Some(self.lacks());
        }
        let flaw = Times::default().parse(&self.time, &syntax.times).err()?;
        let column = self.header.columns.iter().rfind(|column| column.role == Role::Time)?;
        (!flaw.ambiguous).then(|| flaw.of(&column.name, &self.time).at(&self.location, &[]))
    }

    /// The greater is likelier.
    fn score(&self) -> (Reverse<usize>, bool, usize) {
        let named = self.header.names.iter().filter(|name| !name.is_empty()).count();
        (Reverse(self.header.missing()), self.timed, named)
    }

    fn lacks(&self) -> Failure {
        Failure::usage(format!("{}: {}", self.location, self.header.lacks()))
    }
}

/// The delimiter in Excel's `sep=;` line.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let alone = rest.iter().all(|&byte| byte == delimiter || b"\" ".contains(&byte));
    (word.eq_ignore_ascii_case(b"sep=") && alone && can_delimit(delimiter)).then_some(delimiter)
}
