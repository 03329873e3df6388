//! Turns the wanted fields of a row into an event, whatever format they came from.

use std::borrow::Cow;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::charset::{Charset, composed};
use super::columns::{Column, RECORD_KEY, Role};
use super::event::Event;
use super::fields::Split;
use super::flaw::{Flaw, Skipped};
use super::header::Header;
use super::json::{self, Json};
use super::number::{self, Mark};
use super::options::Syntax;
use super::table::Table;
use super::time::{self, Times};
use super::version_1::Guess;
use crate::failure::{Failure, Result};
use crate::text::quoted;

/// What the rows so far have settled. Reading a good row a second time changes none of it.
///
/// A checkpoint of version 1 has these fields, and those of their types, by position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Learnt {
    pub(super) columns: Vec<Column>,
    guess: Guess,
    pub(super) skipped: Skipped,
    json: Json,
    times: Times,
    /// For each measure.
    marks: [Option<Mark>; 4],
    any_event: bool,
}

/// The part of [`Learnt`] that decides how a row is read. It never comes back to an earlier value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    encoding: Guess,
    json: json::Guesses,
    times: time::Guesses,
    marks: [Option<Mark>; 4],
    any_event: bool,
}

#[derive(Clone)]
pub struct Decoder {
    pub(super) syntax: Arc<Syntax>,
    pub(super) charset: Charset,
    pub learnt: Learnt,
    /// The parts so far of a time that has several.
    time_text: String,
    /// The values in the last row of JSON.
    found: json::Found,
}

/// What decides how a number is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Written {
    AsText,
    BetweenSemicolons,
    /// JSON has its own rule, whatever `--decimal` says of text.
    AsJson,
}

impl Written {
    #[inline]
    fn between(delimiter: u8) -> Self {
        if delimiter == b';' { Self::BetweenSemicolons } else { Self::AsText }
    }
}

/// Fills in an empty `name`, if `value` is ASCII and has no backslash, which in JSON starts an escape.
#[inline(always)]
fn set_name(name: &mut CompactString, value: &str) -> Option<()> {
    let is_plain = value.bytes().all(|byte| byte.is_ascii() && byte != b'\\');
    is_plain.then(|| name.push_str(value))
}

impl Decoder {
    pub fn new(syntax: &Syntax, columns: Vec<Column>) -> Self {
        Self {
            syntax: Arc::new(syntax.clone()),
            charset: Charset::Assumed,
            learnt: Learnt { columns, ..Learnt::default() },
            time_text: String::new(),
            found: json::Found::new(),
        }
    }

    pub(super) fn guesses(&self) -> Guesses {
        let Learnt { guess, ref json, ref times, marks, any_event, .. } = self.learnt;
        Guesses { encoding: guess, json: json.guesses(), times: times.guesses(), marks, any_event }
    }

    pub(super) fn has_read_event(&self) -> bool {
        self.learnt.any_event
    }

    #[inline]
    pub(super) fn read_json(&mut self, row: &[u8], event: &mut Event) -> Result<(), Flaw> {
        let line = self.text(row)?;
        self.read_object(&line, None, event)
    }

    /// `record_key` is the value of [`RECORD_KEY`], in a topic.
    pub(super) fn read_object(
        &mut self,
        line: &str,
        record_key: Option<&[u8]>,
        event: &mut Event,
    ) -> Result<(), Flaw> {
        let Learnt { json, columns, .. } = &mut self.learnt;
        json.pick(line, columns, record_key.is_some(), &mut self.found)?;
        self.time_text.clear();
        for index in 0..self.learnt.columns.len() {
            match record_key {
                Some(key) if self.learnt.columns[index].name == RECORD_KEY => {
                    self.set_cell(index, key, Written::AsText, event)?;
                }
                _ => self.set_json(index, self.found[index].value_in(line), event)?,
            }
        }
        self.learnt.any_event = true;
        Ok(())
    }

    /// Reads the record that `table` has just `split`. False if it is not a row of data.
    pub(super) fn read_record(
        &mut self,
        table: &mut Table,
        split: Split,
        row: &[u8],
        event: &mut Event,
    ) -> Result<bool, Flaw> {
        let read = match table.is_row(split, row, &self.syntax.times) {
            Ok(false) => return Ok(false),
            Ok(true) => self.read_cells(table, row, event),
            Err(flaw) => Err(flaw),
        };
        match read {
            // Only a bad row is looked at as a header, so good rows pay nothing.
            Err(flaw) if !flaw.ambiguous && table.is_header(row, &self.syntax)? => Ok(false),
            read => read.map(|()| true),
        }
    }

    /// Reads a `row` of data that `table` has just split.
    #[inline]
    pub(super) fn read_cells(
        &mut self,
        table: &Table,
        row: &[u8],
        event: &mut Event,
    ) -> Result<(), Flaw> {
        let written = Written::between(table.header.delimiter);
        self.time_text.clear();
        for (index, places) in table.header.places.iter().enumerate() {
            let cell = table.fields.get(places[0], row);
            let text = str::from_utf8(&cell).ok();
            if text.and_then(|text| self.set_usual(index, text, written, event)).is_none() {
                self.set_cell(index, &cell, written, event)?;
            }
        }
        self.learnt.any_event = true;
        Ok(())
    }

    /// Reads a row that has no quotes, if each wanted `cell` is usual and has no padding. If not, part
    /// of it may be in `event`.
    #[inline(always)]
    pub(super) fn read_usual_cells<'a>(
        &self,
        header: &Header,
        cell: impl Fn(usize) -> Option<&'a str>,
        event: &mut Event,
    ) -> bool {
        let written = Written::between(header.delimiter);
        let is_bare = |cell: &&str| !matches!(cell.as_bytes(), [..=b' ', ..] | [.., ..=b' ']);
        for (index, places) in header.places.iter().enumerate() {
            let Some(cell) = cell(places[0]).filter(is_bare) else { return false };
            if self.set_usual(index, cell, written, event).is_none() {
                return false;
            }
        }
        true
    }

    /// Whether text has to be looked at to tell its encoding, as in version 1.
    #[inline(always)]
    pub(super) fn guesses_encoding(&self) -> bool {
        // A topic makes no new guess, since its records to come were never read by version 1.
        (self.syntax.began_in_version_1 || self.learnt.guess == Guess::Windows1252)
            && self.charset == Charset::Assumed
    }

    #[inline(always)]
    fn text<'a>(&mut self, bytes: &'a [u8]) -> Result<Cow<'a, str>, Flaw> {
        if self.guesses_encoding() {
            return self.learnt.guess.decode(bytes);
        }
        self.charset.text(bytes).map(Cow::Borrowed)
    }

    /// Reads a value of one of the usual kinds straight from its bytes: a time on the same day as the
    /// last, a plain number, or a name in ASCII. [`set`](Self::set) would make the same of it.
    #[inline(always)]
    fn set_usual(
        &self,
        index: usize,
        value: &str,
        written: Written,
        event: &mut Event,
    ) -> Option<()> {
        let Learnt { columns, times, marks, .. } = &self.learnt;
        match (columns[index].role, columns[index].part) {
            (_, Some(_)) => return None,
            (Role::Time, None) => event.time = times.usual(value.as_bytes(), &self.syntax.times)?,
            (Role::Key, None) => set_name(&mut event.key, value)?,
            (Role::Partition, None) => set_name(&mut event.partition, value)?,
            (Role::Amount(measure), None) => {
                let mark = match written {
                    Written::AsJson => Some(Mark::Point),
                    _ => self.syntax.decimal.or(marks[measure as usize]),
                };
                event.amounts.push(Some(number::plain(value.as_bytes(), mark)?));
            }
        }
        Some(())
    }

    #[inline(always)]
    fn set_json(&mut self, index: usize, raw: &str, event: &mut Event) -> Result<(), Flaw> {
        let usual = match raw.as_bytes() {
            [b'"', .., b'"'] => {
                self.set_usual(index, &raw[1..raw.len() - 1], Written::AsText, event)
            }
            [b'-' | b'0'..=b'9', ..] => self.set_usual(index, raw, Written::AsJson, event),
            _ => None,
        };
        if usual.is_some() { Ok(()) } else { self.set_any_json(index, raw, event) }
    }

    fn set_any_json(&mut self, index: usize, raw: &str, event: &mut Event) -> Result<(), Flaw> {
        let written = if raw.starts_with('"') { Written::AsText } else { Written::AsJson };
        let text = self.charset.check(raw).and_then(|()| json::text(raw));
        let set = text.and_then(|text| self.set(index, &text, written, event));
        set.map_err(|flaw| flaw.of(&self.learnt.columns[index].name, raw.trim_matches('"')))
    }

    fn set_cell(
        &mut self,
        index: usize,
        cell: &[u8],
        written: Written,
        event: &mut Event,
    ) -> Result<(), Flaw> {
        let set = self.text(cell).and_then(|text| {
            self.charset.check(&text)?;
            self.set(index, &text, written, event)
        });
        set.map_err(|flaw| flaw.of(&self.learnt.columns[index].name, &self.syntax.lossy(cell)))
    }

    fn set(
        &mut self,
        index: usize,
        text: &str,
        written: Written,
        event: &mut Event,
    ) -> Result<(), Flaw> {
        let Self { syntax, time_text, learnt: Learnt { columns, times, marks, .. }, .. } = self;
        let Column { role, name, part } = &columns[index];
        let trimmed = if matches!(role, Role::Key | Role::Partition) { text } else { text.trim() };
        match (*role, *part, trimmed) {
            (Role::Partition, ..) => event.partition = composed(text).into(),
            (Role::Key, None, _) => event.key = composed(text).into(),
            // Joined as a line of CSV, so that different parts never make the same key.
            (Role::Key, Some(last), _) => {
                event.key += &quoted(composed(text), text.contains([',', '"']));
                event.key += if last { "" } else { "," };
            }
            (Role::Time, _, "") => return Err(Flaw::bad("has no value, which `--time` needs")),
            (Role::Time, None, text) => event.time = times.parse(text, &syntax.times)?,
            (Role::Time, Some(false), text) => time_text.extend([text, " "]),
            (Role::Time, Some(true), text) => {
                *time_text += text;
                let time = times.parse_joined(time_text, &syntax.times);
                event.time = time.map_err(|flaw| flaw.of(name, time_text))?;
            }
            (Role::Amount(_), _, text) if number::is_missing(text) => event.amounts.push(None),
            (Role::Amount(_), _, text) if written == Written::AsJson => {
                event.amounts.push(Some(number::parse(text, Mark::Point).map_err(Flaw::bad)?));
            }
            (Role::Amount(measure), _, text) => {
                let (mark, semicolons) =
                    (&mut marks[measure as usize], written == Written::BetweenSemicolons);
                event.amounts.push(Some(number::amount(text, syntax.decimal, mark, semicolons)?));
            }
        }
        Ok(())
    }

    /// Counts a bad row, or fails with it.
    pub fn skip(&mut self, flaw: Flaw, place: impl Fn() -> String, row: &[u8]) -> Result<()> {
        if flaw.ambiguous {
            return Err(flaw.at(&place(), row));
        }
        self.learnt.skipped.add(self.syntax.skip_bad_rows, 1, || flaw.at(&place(), row))
    }

    /// For the end of a log. Skipping every row is a wrong flag, not a result.
    pub fn finish(&self) -> Result<()> {
        let why = self.learnt.skipped.only().filter(|_| !self.learnt.any_event);
        why.map_or(Ok(()), |why| Err(Failure::Usage(why)))
    }

    /// What is wrong if the `log` ends here: a field that no row has is probably misspelt.
    pub fn absent(&self, log: &str) -> Option<String> {
        let (_, lacks) = self.learnt.json.absent.first()?;
        Some(format!("{log}: the first row {lacks}. No later row has it either"))
    }

    /// What looks like a mistake in the `log`, though later rows may put it right.
    pub fn doubt(&self, log: &str) -> Option<String> {
        if self.learnt.any_event {
            self.absent(log).map(|why| why + ", so far")
        } else {
            self.learnt.skipped.doubt()
        }
    }

    /// It changes whenever [`doubt`](Self::doubt) does, and costs less.
    pub(super) fn doubts(&self) -> (bool, bool, usize) {
        let Learnt { any_event, skipped, json, .. } = &self.learnt;
        (*any_event, *any_event || skipped.is_empty(), json.absent.len())
    }

    /// What the user should know of how the log was read, one line each.
    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let Learnt { guess, skipped, times, .. } = &self.learnt;
        [times.epochs.note(), guess.note(), skipped.note()].into_iter().flatten()
    }

    /// Reads JSON whose encoding nothing names.
    #[cfg(feature = "kafka")]
    pub(super) fn read_assumed(
        &mut self,
        value: &[u8],
        record_key: &[u8],
        event: &mut Event,
    ) -> Result<(), Flaw> {
        let line = self.text(value)?;
        self.read_object(&line, Some(record_key), event)
    }
}
