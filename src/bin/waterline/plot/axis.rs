//! Axes, with the ticks that plotters chooses.

use std::ops::Range;

use chrono::DateTime;
use itertools::Itertools;
use plotters::coord::types::{RangedCoordi64, RangedDateTime};
use plotters::prelude::{BindKeyPoints, Ranged};
use waterline::Timestamp;

use super::Scale;
use crate::text::{Utc, grouped};

const MOST_TICKS: usize = 8;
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
        let ticks = round_numbers(&range).into_iter().map(|at| (at, grouped(at.unsigned_abs())));
        let ticks = ticks.collect();
        Self { title: "arrival (events, in the order read)", range, ticks }
    }

    /// Times in milliseconds, with a margin on both sides.
    pub fn times(earliest: i64, latest: i64) -> Self {
        let margin = (latest - earliest) / 30 + 1;
        let range = earliest - margin..latest + margin;
        let ticks = round_times(&range).unwrap_or_else(|| round_numbers(&range));
        let is_unit = |unit: &i64| ticks.iter().all(|at| at % unit == 0);
        let step = [DAY, 60_000, 1000].into_iter().find(is_unit).unwrap_or(1);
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

fn round_numbers(range: &Range<i64>) -> Vec<i64> {
    RangedCoordi64::from(range.clone()).key_points(MOST_TICKS)
}

/// `None` beyond the years that plotters knows.
fn round_times(range: &Range<i64>) -> Option<Vec<i64>> {
    let time = DateTime::from_timestamp_millis;
    // It looks at the next day too.
    time(range.end + 2 * DAY)?;
    let times = RangedDateTime::from(time(range.start)?..time(range.end)?).key_points(MOST_TICKS);
    Some(times.iter().map(DateTime::timestamp_millis).dedup().collect())
}

/// A full date, and as much of the time of day as multiples of `step` need.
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
