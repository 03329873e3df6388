//! The job's sink. It has the outcomes in the order in which one thread would have made them, and
//! sorts the rows that fire together by end and key.
//!
//! Those rows are all here once the watermark has passed them, or the outcome of a later record has
//! come. So nothing waits for more input, and nothing piles up while the watermark stands still.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};

use waterline::executor::recovery::{Staged, TwoPhaseSink};
use waterline::executor::{BoxError, Event, Sink};
use waterline::window::{Timing, Window};
use waterline::{Clock, Timestamp};

use super::output::{Output, Printed};
use super::record::{Outcome, Record, Row};
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::plot::{Fate, Point};
use crate::reading::lock;

/// Shared, so that the output of a job that has failed can still be completed.
#[derive(Clone)]
pub struct Printer(Arc<Mutex<InOrder>>);

pub struct InOrder {
    pub output: Output,
    held: Held,
    /// In a cluster: how many of this process's own records were dropped, wherever that was.
    pub returned: u64,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Held {
    /// The rows on time that have the latest end so far, each after those that it replaces.
    rows: Vec<Arc<Row>>,
    /// Those that the next row replaces.
    withdrawn: Vec<Arc<Row>>,
    /// The record that is about to be read was dropped.
    dropped: bool,
}

impl Printer {
    pub fn new(output: Output) -> Self {
        Self(Arc::new(Mutex::new(InOrder { output, held: Held::default(), returned: 0 })))
    }

    pub fn lock(&self) -> MutexGuard<'_, InOrder> {
        lock(&self.0)
    }
}

impl InOrder {
    /// Prints the rows that are held, if their windows' last time `is_complete`.
    fn release(&mut self, is_complete: impl FnOnce(Timestamp) -> bool) -> Result<()> {
        let rows = &mut self.held.rows;
        if rows.last().is_some_and(|row| is_complete(row.window.max_timestamp())) {
            sort_by_key(rows);
            self.output.rows(rows)?;
            rows.clear();
        }
        Ok(())
    }

    fn take(&mut self, event: &Event<Outcome>) -> Result<()> {
        match event.value() {
            Outcome::Fired(row) if row.withdrawn => self.held.withdrawn.push(row.clone()),
            Outcome::Fired(row) => {
                let alone = row.timing != Timing::OnTime
                    || self.output.style().windows.fire_ahead_of_watermark();
                self.release(|last| alone || last != row.window.max_timestamp())?;
                self.held.rows.extend(self.held.withdrawn.drain(..).chain([row.clone()]));
                self.release(|_| alone)?;
            }
            Outcome::Room(room) => {
                self.release(|_| true).map(|()| self.output.printed.widths.make(*room))?
            }
            Outcome::Dropped(text) => {
                self.release(|_| true)?;
                self.held.dropped = true;
                text.iter().try_for_each(|text| self.output.dropped(text))?;
            }
            Outcome::Read => {
                self.release(|_| true)?;
                let fate = match mem::take(&mut self.held.dropped) {
                    true => Fate::Dropped,
                    false if event.is_late() => Fate::Behind,
                    false => Fate::OnTime,
                };
                self.output.point(Point { time: event.at(), watermark: event.watermark(), fate });
            }
        }
        Ok(())
    }
}

/// A stable sort. Most comparisons look only at a copy of each key's first bytes, and follow no pointer.
fn sort_by_key(rows: &mut Vec<Arc<Row>>) {
    let with_start = |row: Arc<Row>| {
        let (mut start, length) = ([0; 16], row.key.len().min(16));
        start[..length].copy_from_slice(&row.key.as_bytes()[..length]);
        (u128::from_be_bytes(start), row)
    };
    let mut sorted: Vec<_> = rows.drain(..).map(with_start).collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.key.cmp(&b.1.key)));
    rows.extend(sorted.into_iter().map(|(_, row)| row));
}

impl Sink<Outcome> for Printer {
    fn write(&mut self, events: &[Event<Outcome>]) -> Result<(), BoxError> {
        // A few events can have millions of windows to fire.
        if interrupt::waited(2) {
            return Err(Failure::Interrupted.into());
        }
        let mut sink = self.lock();
        events.iter().try_for_each(|event| sink.take(event))?;
        Ok(sink.output.flush()?)
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        let mut sink = self.lock();
        sink.release(|last| last < watermark)?;
        Ok(sink.output.flush()?)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        let output = &mut self.lock().output;
        output.finish()?;
        for file in output.rolling() {
            file.roll()?;
        }
        Ok(())
    }
}

/// Takes the dropped records that a cluster returns, which come in no order with the rows.
impl Sink<Record> for Printer {
    fn write(&mut self, records: &[Event<Record>]) -> Result<(), BoxError> {
        let InOrder { output, returned, .. } = &mut *self.lock();
        *returned += records.len() as u64;
        records
            .iter()
            .filter_map(|it| it.value().text())
            .try_for_each(|text| output.dropped(text))?;
        Ok(output.flush()?)
    }
}

impl TwoPhaseSink<Outcome> for Printer {
    /// With what each of the output's staged files is to gain.
    type Prepared = (Held, Printed, Vec<Staged>);

    fn prepare(&mut self) -> Result<Self::Prepared, BoxError> {
        let InOrder { output, held, .. } = &mut *self.lock();
        for file in output.rolling() {
            file.roll_if_due(Clock::system().now())?;
        }
        let staged = output.staged().map(|file| file.prepare()).collect::<Result<_, _>>()?;
        Ok((held.clone(), output.printed.clone(), staged))
    }

    fn publish(&mut self, (.., staged): &Self::Prepared) -> Result<(), BoxError> {
        Ok(self.lock().output.staged().zip(staged).try_for_each(|(file, it)| file.publish(it))?)
    }

    fn resume(&mut self, last: Option<Self::Prepared>) -> Result<(), BoxError> {
        let sink = &mut *self.lock();
        let Some((held, printed, staged)) = last else { return Ok(sink.output.begin()?) };
        (sink.held, sink.output.printed) = (held, printed);
        Ok(sink.output.staged().zip(&staged).try_for_each(|(file, it)| file.resume(Some(it)))?)
    }
}
