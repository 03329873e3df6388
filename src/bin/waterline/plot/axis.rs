//! Axes with round ticks.

use std::ops::Range;

use jiff::tz::TimeZone;
use plotters::prelude::BindKeyPoints;
use waterline::Timestamp;

use super::Scale;
use crate::text::{Utc, grouped};

const MOST_TICKS: i64 = 8;
const DAY: i64 = crate::millis::DAY as i64;

pub struct Axis {
    pub title: &'static str,
    pub range: Range<i64>,
    pub ticks: Vec<(i64, String)>,
}

impl Axis {
    /// Events counted from `first` to `last`.
    pub fn arrivals(first: i64, last: i64) -> Self {
        let range = first - 1..last.max(first) + 1;
        let steps = (0..18).flat_map(|power| [1, 2, 5].map(|n| n * 10_i64.pow(power)));
        let ticks = multiples(&range, steps).1.map(|at| (at, grouped(at.unsigned_abs()))).collect();
        Self { title: "arrival (events, in the order read)", range, ticks }
    }

    /// Times in milliseconds, with a margin on both sides.
    pub fn times(earliest: i64, latest: i64) -> Self {
        let margin = (latest - earliest) / 30 + 1;
        let range = earliest - margin..latest + margin;
        let units: [(i64, &[i64]); 4] = [
            (1, &[1, 2, 5, 10, 20, 50, 100, 200, 500]),
            (1000, &[1, 2, 5, 15, 30, 60, 120, 300, 900, 1800]),
            (3_600_000, &[1, 2, 3, 6, 12]),
            (DAY, &[1, 2, 4, 7, 14]),
        ];
        let steps =
            units.into_iter().flat_map(|(unit, counts)| counts.iter().map(move |n| n * unit));
        let longer = (0..23).map(|doublings| (28 * DAY) << doublings);
        let (step, even) = multiples(&range, steps.chain(longer));
        let months = if step > 14 * DAY { month_starts(&range) } else { None };
        let ticks = months.unwrap_or_else(|| even.collect());
        let ticks = ticks.into_iter().map(|at| (at, time_label(at, step))).collect();
        Self { title: "event time (UTC)", range, ticks }
    }

    pub fn scale(&self) -> Scale {
        self.range.clone().with_key_points(self.ticks.iter().map(|tick| tick.0).collect())
    }

    pub fn label(&self, at: i64) -> String {
        self.ticks.iter().find(|tick| tick.0 == at).map(|tick| tick.1.clone()).unwrap_or_default()
    }

    /// The pixels that the widest label needs.
    pub fn label_width(&self) -> u32 {
        self.ticks.iter().map(|tick| tick.1.len() as u32 * 15 / 2).max().unwrap_or(0)
    }
}

/// The first of `steps` that gives few enough ticks, and its multiples within `range`.
fn multiples(
    range: &Range<i64>,
    mut steps: impl Iterator<Item = i64>,
) -> (i64, impl Iterator<Item = i64>) {
    let Range { start, end } = *range;
    let step = steps.find(|step| (end - start) / step < MOST_TICKS).unwrap_or(end - start);
    (step, (-(-start).div_euclid(step)..=end.div_euclid(step)).map(move |n| n * step))
}

/// The first days of some months within `range`, unless it is beyond the calendar's years.
fn month_starts(range: &Range<i64>) -> Option<Vec<i64>> {
    let month = |millis| {
        let date = TimeZone::UTC.to_datetime(jiff::Timestamp::from_millisecond(millis).ok()?);
        Some(i64::from(date.year()) * 12 + i64::from(date.month()) - 1)
    };
    let years = (0..4).flat_map(|power| [12, 24, 60].map(|n| n * 10_i64.pow(power)));
    let months = month(range.start)? + 1..month(range.end)?;
    let start = |month: i64| {
        let (year, month) = (month.div_euclid(12) as i16, month.rem_euclid(12) as i8 + 1);
        let midnight = jiff::civil::Date::new(year, month, 1).ok()?.at(0, 0, 0, 0);
        Some(TimeZone::UTC.to_timestamp(midnight).ok()?.as_millisecond())
    };
    multiples(&months, [1, 2, 3, 6].into_iter().chain(years)).1.map(start).collect()
}

/// A full date, and as much of the time of day as tells ticks `step` apart.
fn time_label(millis: i64, step: i64) -> String {
    let text = Utc(Timestamp::from_millis(millis)).to_string();
    let (date, time) = text.trim_end_matches('Z').split_once('T').unwrap_or((&text, ""));
    match step {
        DAY.. => date.into(),
        60_000.. => format!("{date} {time:.5}"),
        1000.. => format!("{date} {time:.8}"),
        _ => format!("{date} {time:.8}.{:03}", millis.rem_euclid(1000)),
    }
}
