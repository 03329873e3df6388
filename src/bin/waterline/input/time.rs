//! Event times: decides what instant a value means, or says why it cannot.

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};
use waterline::Timestamp;

use super::Flaw;
use super::calendar::{self, Written};
use super::epoch::{EpochUnit, Epochs};
use super::number::{self, Mark};
use super::pattern::{self, Pattern, mismatch};
use crate::millis::DAY;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// How to read the time column.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading times")]
#[command(group = clap::ArgGroup::new("zoned").args(["timezone", "time_format"]).multiple(true))]
pub struct TimeOptions {
    /// The zone of calendar windows and of times with no offset, such as Europe/Paris or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, allow_hyphen_values = true)]
    pub timezone: Option<TimeZone>,

    /// Which is meant by a local time that happens twice as the clocks go back
    #[arg(long, value_name = "WHICH", requires = "zoned")]
    pub repeated_hour: Option<RepeatedHour>,

    /// The unit of times that are numbers. Needed unless the first falls in 1990 to 2099
    #[arg(long, value_name = "UNIT")]
    pub epoch_unit: Option<EpochUnit>,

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RepeatedHour {
    Earlier,
    Later,
}

fn zone(text: &str) -> Result<TimeZone, String> {
    match calendar::parse_offset(text).map(Offset::from_seconds) {
        Some(Ok(offset)) => Ok(TimeZone::fixed(offset)),
        _ => TimeZone::get(text).map_err(|_| {
            "use an IANA name such as America/New_York, or an offset such as +02:00".into()
        }),
    }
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
}

impl Times {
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
        if let Some(pattern) = &options.time_format {
            return options.parse_with(pattern, text).map(Some);
        }
        let Some(written) = calendar::parse(text) else { return Ok(None) };
        let midnight = self.midnight(&written, options.date_order)?;
        let Written { weekday, millis_of_day, offset_seconds, zone, .. } = written;
        // 1970 began on a Thursday.
        if weekday.is_some_and(|day| day as i64 != (midnight / DAY as i64 + 3).rem_euclid(7)) {
            return Err(Flaw::bad("names a weekday on which that date does not fall"));
        }
        let (local, zone) = (
            midnight + i64::from(millis_of_day.unwrap_or(0)),
            zone.and_then(|it| TimeZone::get(it).ok()),
        );
        options.instant(local, millis_of_day.is_none(), offset_seconds, zone).map(Some)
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
        self.epochs.read(&number, text, options.epoch_unit)
    }

    fn midnight(&mut self, written: &Written, given: Option<DateOrder>) -> Result<i64, Flaw> {
        let (first, second) = written.month_day;
        let day_first = !written.month_known
            && given.map_or_else(|| self.order(first, second), Ok)? == DateOrder::Dmy;
        let (month, day) = if day_first { (second, first) } else { (first, second) };
        if let Some((_, midnight)) =
            self.last_date.filter(|last| last.0 == (written.year, month, day))
        {
            return Ok(midnight);
        }
        // The scanner takes at most four digits for a year and two for the others.
        let date = Date::new(written.year as i16, month as i8, day as i8).map_err(|_| {
            let ordered = !written.month_known && given.is_some();
            let hint = if ordered { "; check `--date-order`" } else { "" };
            Flaw::bad(format!("is not a date on the calendar{hint}"))
        })?;
        let midnight = date.duration_since(EPOCH.date()).as_secs() * 1000;
        Ok(self.last_date.insert(((written.year, month, day), midnight)).1)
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
    /// Whether `text` is a time, judged without the rows above.
    pub fn recognizes(&self, text: &str) -> bool {
        let described = self.time_format.is_some() || self.epoch_unit.is_some();
        // An epoch time may have a decimal comma.
        looks_like_time(&text.replacen(',', ".", 1))
            || looks_like_time(text)
            || described && Times::default().parse(text, self).is_ok()
    }

    /// jiff's own conversions would drop the fraction after `%s`, and guess at a repeated hour.
    fn parse_with(&self, pattern: &Pattern, text: &str) -> Result<Timestamp, Flaw> {
        let parsed = pattern.read(text)?;
        let zone = parsed.iana_time_zone().map(TimeZone::get).transpose().map_err(mismatch)?;
        let offset = parsed.offset().map(Offset::seconds);
        let floor = |nanos: i128| nanos.div_euclid(1_000_000) as i64;
        if let Some(whole) = parsed.timestamp() {
            let sign = if whole.as_second() < 0 || text.starts_with("-0") { -1 } else { 1 };
            let fraction = sign * i128::from(parsed.subsec_nanosecond().unwrap_or(0));
            return in_zone(floor(whole.as_nanosecond() + fraction), offset, zone);
        }
        let local = parsed.to_datetime().map_err(mismatch)?.duration_since(EPOCH);
        self.instant(floor(local.as_nanos()), parsed.hour().is_none(), offset, zone)
    }

    /// The instant at which clocks show `local`: in the time's own offset or zone, or in `--timezone`.
    #[inline]
    fn instant(
        &self,
        local: i64,
        date_only: bool,
        offset: Option<i32>,
        zone: Option<TimeZone>,
    ) -> Result<Timestamp, Flaw> {
        let seconds = match (offset, zone.as_ref().or(self.timezone.as_ref())) {
            (None, Some(zone)) => self.offset_in(zone, local, date_only)?.seconds(),
            _ => offset.unwrap_or(0),
        };
        in_zone(local - i64::from(seconds) * 1000, offset, zone)
    }

    fn offset_in(&self, zone: &TimeZone, local: i64, date_only: bool) -> Result<Offset, Flaw> {
        let local = EPOCH.saturating_add(jiff::SignedDuration::from_millis(local));
        match (zone.to_ambiguous_timestamp(local).offset(), self.repeated_hour) {
            (AmbiguousOffset::Unambiguous { offset }, _)
            | (AmbiguousOffset::Fold { before: offset, .. }, Some(RepeatedHour::Earlier))
            | (AmbiguousOffset::Fold { after: offset, .. }, Some(RepeatedHour::Later)) => {
                Ok(offset)
            }
            // A day starts at its first instant, also where midnight is skipped or repeated.
            (AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. }, _)
                if date_only =>
            {
                Ok(before)
            }
            (AmbiguousOffset::Fold { .. }, None) => Err(Flaw::ambiguous(
                "happens twice in that zone, as the clocks go back; say which with \
                 `--repeated-hour earlier` or `--repeated-hour later`",
            )),
            (AmbiguousOffset::Gap { .. }, _) => Err(Flaw::bad(
                "never happens in that zone, as the clocks go forward; check `--timezone`",
            )),
        }
    }
}

/// An instant, unless it was written with an offset and a zone that disagree.
#[inline]
fn in_zone(millis: i64, offset: Option<i32>, zone: Option<TimeZone>) -> Result<Timestamp, Flaw> {
    if let Some((offset, zone)) = offset.zip(zone)
        && jiff::Timestamp::from_millisecond(millis)
            .is_ok_and(|at| zone.to_offset(at).seconds() != offset)
    {
        return Err(Flaw::bad("has an offset that its zone does not have at that time"));
    }
    Ok(Timestamp::from_millis(millis))
}
