//! Turns the wanted fields of a row into the parts of an event, whatever format they came from.

use waterline::Timestamp;

use super::charset::composed;
use super::json::Scalar;
use super::number::{self, Mark, Numbers};
use super::time::Times;
use super::{Event, Flaw, Role, Syntax};
use crate::decimal::Decimal;

/// The values of the current row. The strings are reused, so a row allocates nothing.
pub struct Values {
    times: Times,
    numbers: Numbers,
    time: Timestamp,
    key: String,
    amount: Decimal,
    partition: String,
}

impl Values {
    pub fn new(syntax: &Syntax, semicolons: bool) -> Self {
        Self {
            times: Times::new(syntax.times.clone()),
            numbers: Numbers::new(syntax.decimal, semicolons),
            time: Timestamp::MIN,
            key: String::new(),
            amount: Decimal::default(),
            partition: String::new(),
        }
    }

    pub fn set_text(&mut self, role: Role, text: &str) -> Result<(), Flaw> {
        match (role, text.trim()) {
            (Role::Key, _) => composed(text).as_ref().clone_into(&mut self.key),
            (Role::Partition, _) => composed(text).as_ref().clone_into(&mut self.partition),
            (Role::Time | Role::Sum, "") => {
                return Err(Flaw::bad(format!("has no value, which `{}` needs", role.flag())));
            }
            (Role::Time, text) => self.time = self.times.parse(text)?,
            (Role::Sum, text) => self.amount = self.numbers.parse(text)?,
        }
        Ok(())
    }

    pub fn set_json(&mut self, role: Role, scalar: Scalar) -> Result<(), Flaw> {
        match (role, scalar) {
            // JSON has its own rule for numbers, whatever `--decimal` says of text.
            (Role::Sum, Scalar::Literal(text)) => {
                number::parse(text, Mark::Point).map(|n| self.amount = n).map_err(Flaw::from)
            }
            (_, Scalar::Literal(text)) => self.set_text(role, text),
            (_, Scalar::Text(text)) => self.set_text(role, &text),
            (_, Scalar::Null) => self.set_text(role, ""),
        }
    }

    pub fn event<'a>(&'a self, row: &'a [u8], key_offset: Option<usize>, line: u64) -> Event<'a> {
        let Self { time, key, amount, partition, .. } = self;
        Event { time: *time, key, amount: *amount, partition, row, key_offset, line }
    }

    pub fn note(&self) -> Option<String> {
        self.times.note()
    }
}
