//! Event times: decides what instant a value means, or says why it cannot.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use waterline::Timestamp;

use super::Flaw;
use super::calendar::{self, Written};
use super::epoch::{self, EpochUnit, Epochs};
use super::number::{self, Mark};
use super::pattern::{self, Pattern};
use super::zone::{self, EPOCH, Local, RepeatedHour};
use crate::millis::DAY;

/// How to read the time column.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading times")]
#[command(group = clap::ArgGroup::new("zoned").args(["timezone", "time_format"]).multiple(true))]
pub struct TimeOptions {
    /// The zone of calendar windows and of times with no offset, such as Europe/Paris or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone::parse, allow_hyphen_values = true)]
    pub timezone: Option<TimeZone>,

    /// Which is meant by a local time that happens twice as the clocks go back
    #[arg(long, value_name = "WHICH", requires = "zoned")]
    pub repeated_hour: Option<RepeatedHour>,

    /// The unit of times that are numbers. Needed unless the first falls in 1990 to 2099
    #[arg(long, value_name = "UNIT")]
    pub epoch_unit: Option<EpochUnit>,

    /// Take numbers as times even if they look to be in another unit, or fall after the year 9999
    #[arg(long)]
    pub any_time: bool,

    /// Whether the day or the month comes first in dates like 01/02/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,

    /// A strptime pattern for any other way of writing times, such as '%y%m%d %H%M%S'
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["epoch_unit", "date_order"])]
    #[arg(value_parser = pattern::parse)]
    pub time_format: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// Whether a value is surely a time and not the name of a column.
pub fn looks_like_time(text: &str) -> bool {
    calendar::parse(text).is_some()
        || number::parse(text, Mark::Point).is_ok_and(|n| EpochUnit::plausible_for(&n).is_some())
}

/// Reads one column of times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Times {
    pub epochs: Epochs,
    /// Settled by the first date, if that can be read only one way.
    inferred_order: Option<DateOrder>,
    /// The last date and its midnight in milliseconds. Most rows share it with the row above.
    last_date: Option<((i32, i32, i32), i64)>,
    #[serde(skip)]
    last_day: Option<Day>,
}

/// What a time like `2024-01-31T09:30:00Z` had around its time of day. Others that have the same
/// need only that read.
#[derive(Clone, Debug)]
struct Day {
    date: [u8; 11],
    offset: Box<[u8]>,
    midnight_millis: i64,
}

/// What decides how the next time is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    epochs: epoch::Guesses,
    order: Option<DateOrder>,
    has_dates: bool,
}

impl Times {
    pub fn guesses(&self) -> Guesses {
        let has_dates = self.last_date.is_some();
        Guesses { epochs: self.epochs.guesses(), order: self.inferred_order, has_dates }
    }

    /// What [`parse`](Self::parse) would make of `text`, if it is much like the times before it.
    #[inline(always)]
    pub fn usual(&self, text: &[u8], options: &TimeOptions) -> Option<Timestamp> {
        let Some(day) = &self.last_day else { return self.epochs.usual(text, options) };
        let (_, rest) = text.split_first_chunk().filter(|(date, _)| **date == day.date)?;
        let (millis, offset) = calendar::clock(rest)?;
        // Not `==`, which is a call.
        let is_alike = offset.iter().eq(day.offset.iter());
        is_alike.then(|| Timestamp::from_millis(day.midnight_millis + i64::from(millis)))
    }

    /// Notes the day of `text`, which is `written` and stands for `time`.
    fn remember(&mut self, text: &[u8], written: &Written, time: Timestamp) {
        if let Some((&date, rest)) = text.split_first_chunk()
            && let Some((millis, offset @ ([] | [b'Z' | b'+' | b'-', ..]))) = calendar::clock(rest)
            && written.millis_of_day == Some(millis)
        {
            let midnight_millis = time.as_millis() - i64::from(millis);
            self.last_day = Some(Day { date, offset: offset.into(), midnight_millis });
        }
    }

    pub fn parse(&mut self, text: &str, options: &TimeOptions) -> Result<Timestamp, Flaw> {
        self.date(text, options)?.map_or_else(|| self.epoch(text, options), Ok)
    }

    /// Several columns with spaces between them are never a number, though `1 500` looks like one.
    pub fn parse_joined(&mut self, text: &str, options: &TimeOptions) -> Result<Timestamp, Flaw> {
        self.date(text, options)?.ok_or_else(|| {
            Flaw::bad("is not a date and a time of day; describe it with `--time-format`")
        })
    }

    fn date(&mut self, text: &str, options: &TimeOptions) -> Result<Option<Timestamp>, Flaw> {
        let (zone, repeated) = (options.timezone.as_ref(), options.repeated_hour);
        if let Some(pattern) = &options.time_format {
            return pattern.read(text)?.instant(zone, repeated).map(Some);
        }
        let Some(written) = calendar::parse(text) else { return Ok(None) };
        let time = self.local(&written, options.date_order)?.instant(zone, repeated)?;
        // A zone's offset may change within a day.
        if written.offset_seconds.is_some() || zone.is_none() {
            self.remember(text.as_bytes(), &written, time);
        }
        Ok(Some(time))
    }

    fn epoch(&mut self, text: &str, options: &TimeOptions) -> Result<Timestamp, Flaw> {
        let number = match (number::parse(text, Mark::Point), text.contains(',')) {
            (Ok(number), false) => number,
            (Ok(_), true) if number::parse(text, Mark::Comma).is_ok() => {
                return Err(Flaw::bad("has a comma that could mark thousands or a fraction"));
            }
            (point, _) => point.or_else(|_| number::parse(text, Mark::Comma)).map_err(|_| {
                Flaw::bad(
                    "is not a time; use RFC 3339 (2024-01-31T09:30:00Z) or an epoch number, or \
                     describe it with `--time-format`",
                )
            })?,
        };
        // A placeholder such as 0 among dates is one bad row, and no doubt about the whole file.
        let unit = options.epoch_unit.or(self.epochs.inferred);
        if self.last_date.is_some() && unit.or_else(|| EpochUnit::plausible_for(&number)).is_none()
        {
            return Err(Flaw::bad("is a number, where the rows above have dates"));
        }
        self.epochs.read(&number, text, options)
    }

    fn local(&mut self, written: &Written, given: Option<DateOrder>) -> Result<Local, Flaw> {
        let Written { year, month_day: (first, second), month_known, millis_of_day, .. } = *written;
        let day_first =
            !month_known && given.map_or_else(|| self.order(first, second), Ok)? == DateOrder::Dmy;
        let date = if day_first { (year, second, first) } else { (year, first, second) };
        let midnight = match self.last_date {
            Some((last, midnight)) if last == date => midnight,
            _ => {
                let hint =
                    if !month_known && given.is_some() { "; check `--date-order`" } else { "" };
                // A year has at most four digits, and the others two.
                let day = Date::new(year as i16, date.1 as i8, date.2 as i8)
                    .map_err(|_| Flaw::bad(format!("is not a date on the calendar{hint}")))?;
                self.last_date.insert((date, day.duration_since(EPOCH.date()).as_secs() * 1000)).1
            }
        };
        // 1970 began on a Thursday.
        if written.weekday.is_some_and(|it| it as i64 != (midnight / DAY as i64 + 3).rem_euclid(7))
        {
            return Err(Flaw::bad("names a weekday on which that date does not fall"));
        }
        let (millis, offset) =
            (midnight + i64::from(millis_of_day.unwrap_or(0)), written.offset_seconds);
        Ok(Local { millis, date_only: millis_of_day.is_none(), offset, zone: None })
    }

    fn order(&mut self, first: i32, second: i32) -> Result<DateOrder, Flaw> {
        let shown = match (first, second) {
            (13..=31, 1..=12) => Some(DateOrder::Dmy),
            (1..=12, 13..=31) => Some(DateOrder::Mdy),
            (1..=12, 1..=12) => None,
            _ => return Err(Flaw::bad("is not a date on the calendar")),
        };
        let cause = match (self.inferred_order, shown) {
            (Some(above), Some(here)) if above != here => {
                "has its day and month the other way round from the rows above"
            }
            (Some(order), _) | (None, Some(order)) => {
                return Ok(*self.inferred_order.insert(order));
            }
            (None, None) => "could have the day or the month first",
        };
        Err(Flaw::ambiguous(format!(
            "{cause}; say which with `--date-order dmy` or `--date-order mdy`"
        )))
    }
}

impl TimeOptions {
    /// A time that was given as a flag, in any form that a log could have it without a pattern.
    #[cfg(feature = "kafka")]
    pub fn read_flag(&self, text: &str) -> Option<Timestamp> {
        let options = Self { time_format: None, epoch_unit: None, ..self.clone() };
        Times::default().parse(text.trim(), &options).ok()
    }

    /// Whether `text` is a time, judged without the rows above.
    pub fn recognizes(&self, text: &str) -> bool {
        let described = self.time_format.is_some() || self.epoch_unit.is_some();
        // An epoch time may have a decimal comma.
        looks_like_time(&text.replacen(',', ".", 1))
            || looks_like_time(text)
            || described && Times::default().parse(text, self).is_ok()
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_usual_time_is_what_any_other_would_be(
        texts in proptest::collection::vec(
            r"(2024-03-31[T ]|31/03/2024 )[0-2][0-9]:[056]9:[056]0(\.[0-9]{0,4})?(Z|\+01:00| PM|)|171[0-9]{7}(000|\.5)?",
            20,
        ),
        zone in proptest::option::of(proptest::strategy::Just("Europe/Paris")),
    ) {
        let timezone = zone.map(|name| zone::parse(name).unwrap());
        let (options, mut times) = (TimeOptions { timezone, ..TimeOptions::default() }, Times::default());
        for text in texts {
            let (usual, guesses) = (times.usual(text.as_bytes(), &options), times.guesses());
            let parsed = times.parse(&text, &options).ok();
            assert!(usual.is_none() || usual == parsed && guesses == times.guesses(), "{text}");
        }
    }
}
