//! Days, weeks, months and years as people in one time zone count them.

use std::ops::Range;

use jiff::Span;
use jiff::civil::{Date, DateTime, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::{Assigner, IntervalWindow, WindowError};
use crate::Timestamp;
use crate::sync::{Arc, GlobalArcSwap};

/// Windows that follow the calendar of a time zone, end to end. A day lasts 23 or 25 hours when the
/// clocks change.
///
/// A window starts at the first instant at which the local time has reached its start. So where
/// midnight is skipped the day starts with the change, and a day that is skipped has no window. An
/// event that jiff's years, −9999 to 9999, do not cover is in none.
///
/// ```
/// use jiff::{ToSpan, tz::TimeZone};
/// use waterline::Timestamp;
/// use waterline::window::{Assigner, Calendar};
///
/// let days = Calendar::new(1.day(), TimeZone::get("America/New_York")?)?;
/// let noon: jiff::Timestamp = "2013-03-10T12:00-04".parse()?;
/// let day = days.assign(Timestamp::from_millis(noon.as_millisecond())).next().unwrap();
/// assert_eq!(day.to_string(), "[2013-03-10T05:00:00.000Z..2013-03-11T04:00:00.000Z)");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calendar {
    zone: TimeZone,
    /// The local time at which one window starts.
    origin: DateTime,
    period: Period,
    latest: Latest,
}

/// The window that was last worked out. That takes far longer than anything else about an event.
#[derive(Debug, Default)]
struct Latest(GlobalArcSwap<Option<IntervalWindow>>);

impl Clone for Latest {
    fn clone(&self) -> Self {
        Self::default()
    }
}

#[derive(Clone, Copy, Debug)]
enum Period {
    Days(i64),
    Months(i64),
}

impl Calendar {
    /// Windows of `period` in `zone`, such as `1.day()`, `2.weeks()`, `3.months()` or `1.year()`.
    /// One starts at midnight on 1 January 1970 or, for weeks, on the Monday before.
    ///
    /// # Errors
    ///
    /// [`WindowError::Period`] unless `period` is a positive number of days and weeks, or of months
    /// and years.
    pub fn new(period: Span, zone: TimeZone) -> Result<Self, WindowError> {
        let (days, weeks) = (i64::from(period.get_days()), i64::from(period.get_weeks()));
        let months = 12 * i64::from(period.get_years()) + i64::from(period.get_months());
        let has_time = !period.years(0).months(0).weeks(0).days(0).is_zero();
        let period = match (7 * weeks + days, months) {
            (days @ 1.., 0) if !has_time => Period::Days(days),
            (0, months @ 1..) if !has_time => Period::Months(months),
            _ => return Err(WindowError::Period { period: format!("{period:#}") }),
        };
        let origin = if weeks > 0 { date(1969, 12, 29) } else { date(1970, 1, 1) };
        Ok(Self { zone, origin: origin.into(), period, latest: Latest::default() })
    }

    /// Offsets the windows so that one starts at the local time `start`: for weeks from Sunday, a
    /// financial year, or a day from 06:00. A month that lacks its day starts on its last.
    #[must_use]
    #[doc(alias = "offset")]
    pub fn aligned_to(self, start: impl Into<DateTime>) -> Self {
        Self { origin: start.into(), latest: Latest::default(), ..self }
    }

    /// The start of the window `number` periods after the origin, in milliseconds.
    fn start(&self, number: i64) -> Option<i64> {
        let distance = match self.period {
            Period::Days(days) => Span::new().try_days(number * days),
            Period::Months(months) => Span::new().try_months(number * months),
        };
        let local = self.origin.checked_add(distance.ok()?).ok()?;
        let candidates = self.zone.to_ambiguous_timestamp(local);
        let mut start = candidates.earlier().ok()?;
        if let AmbiguousOffset::Gap { .. } = candidates.offset() {
            start = self.zone.following(start).next()?.timestamp();
        }
        Some(start.as_millisecond())
    }

    /// The number of the window that starts in the same period as `day`.
    fn estimate(&self, day: Date) -> i64 {
        let month = |day: Date| 12 * i64::from(day.year()) + i64::from(day.month());
        let origin = self.origin.date();
        match self.period {
            Period::Days(days) => (day.duration_since(origin).as_hours() / 24).div_euclid(days),
            Period::Months(months) => (month(day) - month(origin)).div_euclid(months),
        }
    }

    fn window(&self, at: Timestamp) -> Option<IntervalWindow> {
        let latest = **self.latest.0.load();
        if latest.is_some_and(|window| (window.start()..window.end()).contains(&at)) {
            return latest;
        }
        let window = self.work_out(at.as_millis());
        self.latest.0.store(Arc::new(window));
        window
    }

    fn work_out(&self, at: i64) -> Option<IntervalWindow> {
        let local = self.zone.to_datetime(jiff::Timestamp::from_millisecond(at).ok()?);
        let mut number = self.estimate(local.date());
        loop {
            let (start, end) = (self.start(number)?, self.start(number + 1)?);
            if (start..end).contains(&at) {
                return IntervalWindow::around(Timestamp::from_millis(at), start, end - start);
            }
            number += if at < start { -1 } else { 1 };
        }
    }
}

impl Assigner for Calendar {
    type Window = IntervalWindow;
    const MERGES: Option<bool> = Some(false);

    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        self.window(at).into_iter()
    }

    fn same_windows(&self, at: Timestamp) -> Range<Timestamp> {
        self.window(at).map_or(at..at, |window| window.start()..window.end())
    }

    fn describe(&self) -> String {
        let period = match self.period {
            Period::Days(days) => format!("{days} days"),
            Period::Months(months) => format!("{months} months"),
        };
        let zone = match self.zone.iana_name() {
            Some(name) => name.into(),
            None => {
                format!("{} s from UTC", self.zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds())
            }
        };
        format!("calendar {period} from {} in {zone}", self.origin)
    }
}
