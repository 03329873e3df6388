//! What flows through the job, and what a window keeps of it.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use waterline::window::{Aggregate, IntervalWindow, Timing};

use crate::decimal::Decimal;
use crate::input::{Amounts, Measure};

/// An event, from the source to the window step. The executor carries its time and watermark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub key: CompactString,
    pub amounts: Amounts,
    pub extra: Option<Box<Extra>>,
    /// The process that read it.
    pub process: u8,
}

/// What few records have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extra {
    /// The row as it was written, if it may be dropped and somebody wants it then.
    pub text: Option<Box<[u8]>>,
    /// The room that a table needs from now on, if this record needs more than those before it.
    pub room: Option<Room>,
}

impl Record {
    pub fn text(&self) -> Option<&[u8]> {
        self.extra.as_ref()?.text.as_deref()
    }

    pub fn room(&self) -> Option<Room> {
        self.extra.as_ref()?.room
    }
}

/// The widest key, and whether the bounds of windows have milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub key: u8,
    pub millis: bool,
}

/// What the sink hears. Those of one record come in the order given here.
#[derive(Clone, Debug)]
pub enum Outcome {
    Room(Room),
    /// A record was dropped. It has its text, if that is wanted.
    Dropped(Option<Box<[u8]>>),
    /// A record was read.
    Read,
    Fired(Arc<Row>),
}

/// One firing of one key's window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub key: CompactString,
    pub window: IntervalWindow,
    pub total: Total,
    pub timing: Timing,
    /// It repeats an earlier row, which no longer holds.
    pub withdrawn: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    pub count: u64,
    pub figures: SmallVec<[Figure; 1]>,
}

/// One measure of the amounts in one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    pub measure: Measure,
    amounts: u64,
    /// The sum or the extreme.
    value: Option<Decimal>,
}

impl Figure {
    #[inline]
    fn add(&mut self, more: Option<&Decimal>, amounts: u64) {
        let Some(more) = more else { return };
        self.amounts += amounts;
        match (&mut self.value, self.measure) {
            (Some(sum), Measure::Sum | Measure::Mean) => sum.add(more),
            (Some(least), Measure::Min) if least.compare(more).is_le() => {}
            (Some(most), Measure::Max) if most.compare(more).is_ge() => {}
            (value, _) => *value = Some(more.clone()),
        }
    }

    /// `None` if no event had an amount.
    pub fn result(&self) -> Option<Decimal> {
        let (value, mean) = (self.value.as_ref()?, self.measure == Measure::Mean);
        Some(if mean { value.divided_by(self.amounts) } else { value.clone() })
    }
}

/// Counts records, and makes these measures of their amounts.
pub struct Totals(pub Vec<Measure>);

impl Aggregate<Record> for Totals {
    type Accumulator = Total;

    fn empty(&self) -> Total {
        let figures = self.0.iter().map(|&measure| Figure { measure, amounts: 0, value: None });
        Total { count: 0, figures: figures.collect() }
    }

    #[inline]
    fn add(&self, total: &mut Total, record: &Record) {
        total.count += 1;
        let amounts = total.figures.iter_mut().zip(&record.amounts);
        amounts.for_each(|(figure, amount)| figure.add(amount.as_ref(), 1));
    }

    fn merge(&self, total: &mut Total, later: Total) {
        merge(total, &later);
    }

    fn unordered_merge(&self) -> Option<fn(&mut Total, &Total)> {
        Some(merge)
    }

    fn is_exact(&self) -> bool {
        true
    }
}

fn merge(total: &mut Total, other: &Total) {
    total.count += other.count;
    let figures = total.figures.iter_mut().zip(&other.figures);
    figures.for_each(|(figure, other)| figure.add(other.value.as_ref(), other.amounts));
}
