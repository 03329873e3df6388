//! Turns the wanted fields of a row into an event, whatever format they came from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use waterline::Timestamp;

use super::charset::{Charset, composed};
use super::columns::{Column, Role};
use super::fields::Split;
use super::flaw::{Flaw, Skipped};
use super::json::{self, Json};
use super::number::{self, Mark};
use super::options::Syntax;
use super::table::Table;
use super::time::Times;
use super::version_1::Guess;
use crate::decimal::Decimal;
use crate::failure::{Failure, Result};
use crate::text::quoted;

/// One row of a log. Columns that were not asked for are empty.
pub struct Event {
    pub time: Timestamp,
    pub key: String,
    /// In the order of their columns.
    pub amounts: Vec<Option<Decimal>>,
    pub partition: String,
    pub origin: Origin,
}

/// Where an event was read.
#[derive(Default)]
pub struct Origin {
    /// Its log's name and place among the inputs, if there are several.
    pub log: String,
    pub input: usize,
    /// Its line, or in a topic its offset.
    pub number: u64,
    pub in_topic: bool,
}

impl Event {
    pub fn location(&self) -> String {
        match &self.origin {
            Origin { in_topic: true, number, .. } => {
                format!("offset {number} of {}", self.partition)
            }
            Origin { log, number, .. } if log.is_empty() => format!("line {number}"),
            Origin { log, number, .. } => format!("line {number} of {log}"),
        }
    }
}

/// What the rows so far have settled. Reading a good row a second time changes none of it.
///
/// A checkpoint of version 1 has these fields, and those of their types, by position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Learnt {
    pub(super) columns: Vec<Column>,
    guess: Guess,
    pub(super) skipped: Skipped,
    pub(super) json: Json,
    times: Times,
    /// For each measure.
    marks: [Option<Mark>; 4],
    pub(super) any_event: bool,
}

pub struct Decoder {
    pub(super) syntax: Syntax,
    pub(super) charset: Charset,
    pub learnt: Learnt,
    /// The row that was just read. Its buffers are reused, so a row allocates nothing.
    pub event: Event,
    /// The parts so far of a time that has several.
    time_text: String,
}

/// What decides how a number is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Written {
    AsText,
    BetweenSemicolons,
    /// JSON has its own rule, whatever `--decimal` says of text.
    AsJson,
}

impl Decoder {
    pub fn new(syntax: &Syntax, columns: Vec<Column>) -> Self {
        let (key, amounts, partition, origin, time_text) = Default::default();
        let event = Event { time: Timestamp::MIN, key, amounts, partition, origin };
        let learnt = Learnt { columns, ..Learnt::default() };
        Self { syntax: syntax.clone(), charset: Charset::Assumed, learnt, event, time_text }
    }

    /// Reads the value of a Kafka record, in the encoding that a byte-order mark or `--encoding`
    /// names. Returns it as `--late` has it.
    #[cfg(feature = "kafka")]
    pub fn read_value<'a>(&mut self, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Flaw> {
        let (encoding, value) = match encoding_rs::Encoding::for_bom(value) {
            Some((marked, length)) => (Some(marked), &value[length..]),
            None => (self.syntax.encoding, value),
        };
        let Some(encoding) = encoding else { return self.read_json(value).map(|()| value.into()) };
        let text = encoding.decode_without_bom_handling_and_without_replacement(value);
        let text = text.ok_or_else(|| Charset::Declared.flaw())?;
        self.read_object(&text)?;
        Ok(match text {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    pub fn read_json(&mut self, row: &[u8]) -> Result<(), Flaw> {
        let line = self.text(row)?;
        self.read_object(&line)
    }

    fn read_object(&mut self, line: &str) -> Result<(), Flaw> {
        let Learnt { json, columns, .. } = &mut self.learnt;
        let found = json.pick(line, columns)?;
        self.read(|decoder, index| {
            let raw = found[index].1;
            let written = if raw.starts_with('"') { Written::AsText } else { Written::AsJson };
            let text = decoder.charset.check(raw).and_then(|()| json::text(raw));
            let set = text.and_then(|text| decoder.set(index, &text, written));
            set.map_err(|flaw| flaw.of(&decoder.learnt.columns[index].name, raw.trim_matches('"')))
        })
    }

    /// Reads the record that `table` has just `split`. False if it is not a row of data.
    pub(super) fn read_record(
        &mut self,
        table: &mut Table,
        split: Split,
        row: &[u8],
    ) -> Result<bool, Flaw> {
        let semicolons = table.header.delimiter == b';';
        let written = if semicolons { Written::BetweenSemicolons } else { Written::AsText };
        let read = match table.is_row(split, row) {
            Ok(false) => return Ok(false),
            Err(flaw) => Err(flaw),
            Ok(true) => self.read(|decoder, index| {
                let cell = table.fields.get(table.header.places[index][0], row);
                let set = decoder.text(&cell).and_then(|text| {
                    decoder.charset.check(&text)?;
                    decoder.set(index, &text, written)
                });
                let Self { learnt, syntax, .. } = decoder;
                set.map_err(|flaw| flaw.of(&learnt.columns[index].name, &syntax.lossy(&cell)))
            }),
        };
        match read {
            // Only a bad row is looked at as a header, so good rows pay nothing.
            Err(flaw) if !flaw.ambiguous && table.is_header(row, &self.syntax)? => Ok(false),
            read => read.map(|()| true),
        }
    }

    #[inline(always)]
    fn text<'a>(&mut self, bytes: &'a [u8]) -> Result<Cow<'a, str>, Flaw> {
        let guess = &mut self.learnt.guess;
        // A topic makes no new guess, since its records to come were never read by version 1.
        let guesses = self.syntax.began_in_version_1 || *guess == Guess::Windows1252;
        if guesses && self.charset == Charset::Assumed {
            return guess.decode(bytes);
        }
        self.charset.text(bytes).map(Cow::Borrowed)
    }

    fn read(&mut self, column: impl Fn(&mut Self, usize) -> Result<(), Flaw>) -> Result<(), Flaw> {
        self.time_text.clear();
        self.event.key.clear();
        self.event.amounts.clear();
        (0..self.learnt.columns.len()).try_for_each(|index| column(self, index))?;
        self.learnt.any_event = true;
        Ok(())
    }

    #[inline(always)]
    fn set(&mut self, index: usize, text: &str, written: Written) -> Result<(), Flaw> {
        let Self { syntax, event, time_text, learnt: Learnt { columns, times, marks, .. }, .. } =
            self;
        let Column { role, name, part } = &columns[index];
        let trimmed = if matches!(role, Role::Key | Role::Partition) { text } else { text.trim() };
        match (*role, *part, trimmed) {
            (Role::Partition, ..) => composed(text).as_ref().clone_into(&mut event.partition),
            (Role::Key, None, _) => event.key += &composed(text),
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
            (Role::Amount(_), _, "") => event.amounts.push(None),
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

    /// What is wrong if the `log` ends here: an amount that no row has is probably misspelt.
    pub fn absent(&self, log: &str) -> Option<String> {
        let (_, lacks) = self.learnt.json.absent.first()?;
        Some(format!("{log}: the first row {lacks}. No later row has it either"))
    }

    /// What the user should know of how the log was read, one line each.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let Learnt { guess, skipped, times, .. } = &self.learnt;
        [times.epochs.note(), guess.note(), skipped.note()].into_iter().flatten()
    }
}
