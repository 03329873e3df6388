//! What flows through the job.

use std::num::NonZero;

use compact_str::CompactString;
use waterline::Timestamp;
use waterline::window::{IntervalWindow, Timing, Window};

use crate::decimal::Decimal;
use crate::failure::{Failure, Result};
use crate::plot::Point;
use crate::text::{Utc, shortened};

/// An event, from the source to the window step. The executor carries its time and watermark.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Record {
    pub key: CompactString,
    pub amount: Decimal,
    /// Its place among the records that must get a [`Verdict`], counted from 1 with no gaps.
    /// Records from several sources have no one order, and must go without.
    pub turn: Option<NonZero<u64>>,
    /// The row as it was written, if it may be dropped and somebody wants it then.
    pub text: Option<Box<[u8]>>,
}

/// From the window step to the sink.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The watermark fired a window.
    Fired(Row),
    Judged(Verdict),
}

/// One firing of one key's window.
#[derive(Clone, Debug)]
pub struct Row {
    pub key: CompactString,
    pub window: IntervalWindow,
    pub count: u64,
    /// `None` if it has outgrown a [`Decimal`].
    pub sum: Option<Decimal>,
    pub timing: Timing,
}

impl Row {
    pub fn last(&self) -> Timestamp {
        self.window.max_timestamp()
    }

    pub fn exact_sum(&self) -> Result<Decimal> {
        self.sum.ok_or_else(|| {
            Failure::usage(format!(
                "the sum for key `{}` in the window from {} needs more than the limit of {} \
                 digits; round the column first",
                shortened(&self.key),
                Utc(self.window.start()),
                Decimal::DIGITS
            ))
        })
    }
}

/// What became of one record.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub turn: Option<NonZero<u64>>,
    pub point: Point,
    /// The windows that it fired again, by coming within their allowed lateness.
    pub rows: Vec<Row>,
    /// Its text, if it was dropped.
    pub dropped: Option<Box<[u8]>>,
}
