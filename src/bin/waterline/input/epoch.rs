//! Times written as a number since 1970, and the rule that tells their unit.

use std::ops::Range;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use waterline::Timestamp;

use super::Flaw;
use crate::decimal::Decimal;

/// 1990 to 2100. The units are a thousand times apart, so at most one puts a number in here.
const PLAUSIBLE_MILLIS: Range<i64> = 631_152_000_000..4_102_444_800_000;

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

    pub fn plausible_for(number: &Decimal) -> Option<Self> {
        let fits = |unit: &Self| unit.millis(number).is_some_and(|m| PLAUSIBLE_MILLIS.contains(&m));
        Self::value_variants().iter().copied().find(fits)
    }
}

/// Reads one column. Unless the unit is given, the first value settles it for the rest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epochs {
    pub inferred: Option<EpochUnit>,
    first: Option<Decimal>,
}

impl Epochs {
    /// The unit that was inferred, or a doubt about the one that was given. A wrong one makes every
    /// length of time a thousand times off, and `lateness` prints no date that would show it.
    pub fn note(&self, given: Option<EpochUnit>) -> Option<String> {
        let first = self.first.as_ref()?;
        let likely = EpochUnit::plausible_for(first).filter(|&it| Some(it) != given)?.name();
        Some(match given.map(EpochUnit::name) {
            None => format!("Times were read as epoch {likely}."),
            Some(given) => format!(
                "Times were read as epoch {given}, but the first, {first}, looks like {likely}; \
                 check `--epoch-unit`."
            ),
        })
    }

    pub fn read(
        &mut self,
        number: &Decimal,
        text: &str,
        given: Option<EpochUnit>,
    ) -> Result<Timestamp, Flaw> {
        let unit = given.map_or_else(|| self.infer(number, text), Ok)?;
        self.first.get_or_insert_with(|| number.clone());
        // The bounds of time mean "not begun" and "ended", so no event may be at or near them.
        let ordinary =
            |time: &Timestamp| Timestamp::MIN < *time && *time < Timestamp::END_OF_GLOBAL_WINDOW;
        unit.millis(number).map(Timestamp::from_millis).filter(ordinary).ok_or_else(|| {
            Flaw::bad(format!("is out of range as epoch {}; check `--epoch-unit`", unit.name()))
        })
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
