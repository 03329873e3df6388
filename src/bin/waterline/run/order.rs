//! The job's sink: puts outcomes in the order in which one thread would have made them.
//!
//! That order is: verdicts by turn, and between two of them the windows that the watermark passed
//! in between, by end and key. A row is let out once the sink's watermark has passed it, since every
//! row and verdict that belongs before it holds that watermark until it is here. A verdict waits for
//! its turn and for the watermark to reach its own, but never to pass it. So nothing waits for more
//! input, and nothing piles up while the watermark stands still.

use std::collections::{BTreeMap, VecDeque};

use compact_str::CompactString;
use waterline::Timestamp;
use waterline::executor::{BoxError, Event, Sink};

use super::record::{Outcome, Row, Verdict};
use crate::failure::Result;

/// Takes the job's results, in order.
pub trait Results: Send + 'static {
    /// A firing, on time or late.
    fn row(&mut self, row: &Row) -> Result<()>;

    /// Comes before the rows that are in it.
    fn verdict(&mut self, verdict: &Verdict) -> Result<()>;

    /// There is no more for now.
    fn flush(&mut self) -> Result<()>;

    /// There will be no more, and the job has succeeded.
    fn finish(&mut self) -> Result<()>;
}

pub struct InOrder<R> {
    results: R,
    watermark: Timestamp,
    /// By last timestamp, key, start and count. Only in a cluster is a window here twice.
    rows: BTreeMap<(Timestamp, CompactString, Timestamp, u64), Row>,
    /// By turn, from the one after `turns_done`.
    verdicts: VecDeque<Option<Verdict>>,
    turns_done: u64,
}

impl<R: Results> InOrder<R> {
    pub fn new(results: R) -> Self {
        let (rows, verdicts) = Default::default();
        Self { results, watermark: Timestamp::MIN, rows, verdicts, turns_done: 0 }
    }

    fn release(&mut self) -> Result<()> {
        while let Some(Some(next)) = self.verdicts.front()
            && next.point.watermark <= self.watermark
            && let Some(verdict) = self.verdicts.pop_front().flatten()
        {
            self.release_rows_before(verdict.point.watermark)?;
            self.release_verdict(&verdict)?;
            self.turns_done += 1;
        }
        self.release_rows_before(self.watermark)?;
        self.results.flush()
    }

    fn release_rows_before(&mut self, watermark: Timestamp) -> Result<()> {
        while let Some(first) = self.rows.first_entry().filter(|first| first.key().0 < watermark) {
            self.results.row(&first.remove())?;
        }
        Ok(())
    }

    fn release_verdict(&mut self, verdict: &Verdict) -> Result<()> {
        self.results.verdict(verdict)?;
        verdict.rows.iter().try_for_each(|row| self.results.row(row))
    }
}

impl<R: Results> Sink<Outcome> for InOrder<R> {
    fn write(&mut self, events: &[Event<Outcome>]) -> Result<(), BoxError> {
        for event in events {
            match event.value() {
                Outcome::Fired(row) => {
                    let place = (row.last(), row.key.clone(), row.window.start(), row.count);
                    self.rows.insert(place, row.clone());
                }
                Outcome::Judged(verdict @ Verdict { turn: Some(turn), .. }) => {
                    let place = (turn.get() - 1 - self.turns_done) as usize;
                    self.verdicts.resize(self.verdicts.len().max(place + 1), None);
                    self.verdicts[place] = Some(verdict.clone());
                }
                Outcome::Judged(verdict) => self.release_verdict(verdict)?,
            }
        }
        Ok(self.release()?)
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        self.watermark = watermark;
        Ok(self.release()?)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(self.results.finish()?)
    }
}
