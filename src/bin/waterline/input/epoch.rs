//! Times written as a number since 1970, and the rule that tells their unit.

use std::ops::Range;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use waterline::Timestamp;

use super::Flaw;
use super::number::{self, Mark};
use super::time::TimeOptions;
use crate::decimal::Decimal;

/// 1990 to 2100. The units are a thousand times apart, so at most one puts a number in here.
const PLAUSIBLE_MILLIS: Range<i64> = 631_152_000_000..4_102_444_800_000;

/// The start of the year 10000.
const ABSURD_MILLIS: i64 = 253_402_300_800_000;

/// How many times in a row show that the unit has changed. Fewer may be bad timestamps, which must
/// not stop a run, and this many would confirm a jump and move the watermark.
const STRAYS_THAT_ARE_A_CHANGE: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum EpochUnit {
    #[value(name = "s")]
    Seconds,
    #[value(name = "ms")]
    Milliseconds,
    #[value(name = "us")]
    Microseconds,
    #[value(name = "ns")]
    Nanoseconds,
}

impl EpochUnit {
    fn name(self) -> &'static str {
        ["seconds", "milliseconds", "microseconds", "nanoseconds"][self as usize]
    }

    fn millis(self, number: &Decimal) -> Option<i64> {
        number.floor_scaled(3 - 3 * self as i32)
    }

    fn is_plausible(self, number: &Decimal) -> bool {
        self.millis(number).is_some_and(|millis| PLAUSIBLE_MILLIS.contains(&millis))
    }

    pub fn plausible_for(number: &Decimal) -> Option<Self> {
        Self::value_variants().iter().copied().find(|unit| unit.is_plausible(number))
    }
}

/// Reads one column. Unless the unit is given, the first value settles it for the rest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epochs {
    pub inferred: Option<EpochUnit>,
    first: Option<Decimal>,
    /// How many of the latest values looked to be in another unit.
    #[serde(skip)]
    strays: u32,
    /// How many ever have.
    #[serde(skip)]
    all_strays: u64,
}

/// What decides how the next number is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    inferred: Option<EpochUnit>,
    has_first: bool,
    strays: u32,
    all_strays: u64,
}

impl Epochs {
    /// The unit that was inferred. `lateness` prints no date that would show it.
    pub fn note(&self) -> Option<String> {
        Some(format!("Times were read as epoch {}.", self.inferred?.name()))
    }

    pub fn guesses(&self) -> Guesses {
        let Self { inferred, strays, all_strays, .. } = *self;
        Guesses { inferred, has_first: self.first.is_some(), strays, all_strays }
    }

    /// The time that `text` is, if it is a plain number that [`read`](Self::read) would learn
    /// nothing from.
    #[inline]
    pub fn usual(&self, text: &[u8], options: &TimeOptions) -> Option<Timestamp> {
        let is_settled = self.first.is_some() && self.strays == 0;
        let unit = options.epoch_unit.or(self.inferred).filter(|_| is_settled)?;
        let millis = unit.millis(&number::plain(text, Some(Mark::Point))?)?;
        PLAUSIBLE_MILLIS.contains(&millis).then(|| Timestamp::from_millis(millis))
    }

    pub fn read(
        &mut self,
        number: &Decimal,
        text: &str,
        options: &TimeOptions,
    ) -> Result<Timestamp, Flaw> {
        let unit = options.epoch_unit.map_or_else(|| self.infer(number, text), Ok)?;
        let millis = unit.millis(number);
        if options.any_time || millis.is_some_and(|millis| PLAUSIBLE_MILLIS.contains(&millis)) {
            self.strays = 0;
        } else {
            self.check_unit(number, unit, millis)?;
        }
        // The bounds of time mean "not begun" and "ended", so no event may be at or near them.
        let ordinary =
            |time: &Timestamp| Timestamp::MIN < *time && *time < Timestamp::END_OF_GLOBAL_WINDOW;
        let time = millis.map(Timestamp::from_millis).filter(ordinary).ok_or_else(|| {
            Flaw::bad(format!("is out of range as epoch {}; check `--epoch-unit`", unit.name()))
        })?;
        self.first.get_or_insert_with(|| number.clone());
        Ok(time)
    }

    /// Refuses a `unit` under which `number` gives `millis` that are not plausible, if it is the first
    /// value or ends a run of such. A wrong one makes every length of time a thousand times off.
    fn check_unit(
        &mut self,
        number: &Decimal,
        unit: EpochUnit,
        millis: Option<i64>,
    ) -> Result<(), Flaw> {
        // Times that count from zero pass through the dates of every coarser unit.
        let are_dates = self.first.as_ref().is_none_or(|first| unit.is_plausible(first));
        let is_absurd = millis.is_some_and(|millis| millis >= ABSURD_MILLIS);
        let likely = if are_dates || is_absurd { EpochUnit::plausible_for(number) } else { None };
        if likely.is_none() && !is_absurd {
            self.strays = 0;
            return Ok(());
        }
        self.strays += 1;
        self.all_strays += 1;
        if self.first.is_some() && self.strays < STRAYS_THAT_ARE_A_CHANGE {
            return Ok(());
        }
        let cause = match likely {
            Some(likely) => format!("looks like epoch {}, not {}", likely.name(), unit.name()),
            None => format!("is after the year 9999 as epoch {}", unit.name()),
        };
        let others = match self.strays - 1 {
            0 => String::new(),
            others => format!(", like the {others} before it"),
        };
        Err(Flaw::ambiguous(format!(
            "{cause}{others}; name the right unit with `--epoch-unit`, or add `--any-time` if such \
             times are meant"
        )))
    }

    fn infer(&mut self, number: &Decimal, text: &str) -> Result<EpochUnit, Flaw> {
        // What a spreadsheet or awk leaves of a long number. R writes a round one like awk, so
        // among whole ones that form is exact.
        let rounded = |mark| text.len() <= "1.35704E+12".len() && text.contains(mark);
        let why = match (self.inferred, EpochUnit::plausible_for(number)) {
            _ if text.contains('+')
                && (rounded("E+") || self.inferred.is_none() && rounded("e+")) =>
            {
                "looks rounded by a spreadsheet or a script; export it with all its digits, or take \
                 it as it is with `--epoch-unit`"
            }
            (Some(above), Some(here)) if above != here => &format!(
                "looks like epoch {}, but the rows above are in {}; if they all have one unit, \
                 name it with `--epoch-unit`",
                here.name(),
                above.name()
            ),
            (None, Some(_)) if is_date_and_hour(text) => {
                "could be epoch seconds or a date and hour; say which with `--epoch-unit s` or \
                 `--time-format %Y%m%d%H`"
            }
            (Some(unit), _) | (None, Some(unit)) => return Ok(*self.inferred.insert(unit)),
            (None, None) => {
                "is a number that no unit turns into a date from 1990 to 2099, so its unit is \
                 unknown; name it with `--epoch-unit s`, `ms`, `us` or `ns`, or if it is a date, \
                 describe it with `--time-format`"
            }
        };
        Err(Flaw::ambiguous(why))
    }
}

/// 2013010110 is also a second in 2033.
fn is_date_and_hour(text: &str) -> bool {
    text.len() == 10
        && text.starts_with("20")
        && jiff::civil::DateTime::strptime("%Y%m%d%H", text).is_ok()
}
