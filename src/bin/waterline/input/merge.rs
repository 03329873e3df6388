//! One log or several, as one stream of events. The next is always the earliest that any log has
//! next, so the order does not depend on how fast each can be read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use waterline::Timestamp;

use super::event::{Consumer, Origin};
use super::log::{Log, Next, Position};
use crate::failure::{Failure, Result};
use crate::text::printable;

pub struct Logs {
    pub(super) logs: Vec<Log>,
    /// Each log's name, if there are several.
    names: Vec<String>,
    /// Whether each log is a partition.
    are_partitions: bool,
    /// Each log that has not ended, with the time of its next event if that is known.
    waiting: BinaryHeap<Reverse<(Option<Timestamp>, usize)>>,
}

impl Logs {
    /// Several `logs` are partitions, unless a column names those.
    pub(super) fn new(logs: Vec<Log>, has_partition_column: bool) -> Self {
        let several = logs.len() > 1;
        let names = logs.iter().filter(|_| several).map(|log| log.lines.name.clone()).collect();
        let waiting = (0..logs.len()).map(|index| Reverse((None, index))).collect();
        Self { logs, names, are_partitions: several && !has_partition_column, waiting }
    }

    pub fn name(&self) -> String {
        match &self.logs[..] {
            [only] => only.lines.name.clone(),
            several => format!("{} files", several.len()),
        }
    }

    /// The partitions that the logs themselves are.
    pub fn partitions(&self) -> &[String] {
        if self.are_partitions { &self.names } else { &[] }
    }

    /// The one header under which any row belongs. JSON Lines have none.
    pub fn header(&self) -> Result<Option<Vec<u8>>> {
        let mut logs = self.logs.iter().filter(|log| !log.empty);
        let Some(first) = logs.next() else { return Ok(None) };
        match logs.find(|other| other.form() != first.form()) {
            None => Ok(first.form().and_then(|(_, header)| header)),
            Some(other) => Err(Failure::usage(format!(
                "`--late` has room for one header, but {} and {} differ in theirs; give them the \
                 same, or leave `--late` out",
                first.lines.name, other.lines.name
            ))),
        }
    }

    /// Gives `consumer` events, until a log needs a block that it has not been given, or all end.
    pub fn drain(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        // A log with no time sorts first, so every log has moved on before an event is chosen.
        while let Some(Reverse((time, index))) = self.waiting.pop() {
            let log = &mut self.logs[index];
            if time.is_some() {
                let name = self.names.get(index).map_or("", String::as_str);
                let is_partition = self.are_partitions;
                let origin = Origin { name, input: index, is_partition, ..Origin::default() };
                let rival = self.waiting.peek().map(|rival| rival.0);
                let comes_next = |time| rival.is_none_or(|rival| (Some(time), index) < rival);
                log.emit(origin, comes_next, consumer)?;
            }
            match log.peek()? {
                Next::Event(time) => self.waiting.push(Reverse((Some(time), index))),
                Next::Wanted => {
                    self.waiting.push(Reverse((None, index)));
                    return Ok(());
                }
                Next::End if self.are_partitions => consumer.close(&self.names[index])?,
                Next::End => {}
            }
        }
        let logs = self.logs.iter().filter(|log| !log.empty);
        let absent: Option<Vec<_>> =
            logs.map(|log| log.parser.decoder.absent(&log.lines.name)).collect();
        absent.into_iter().flatten().next().map_or(Ok(()), |why| Err(Failure::Usage(why)))
    }

    /// The log that [`drain`](Self::drain) stopped for, unless all have ended.
    pub(super) fn starved(&self) -> Option<usize> {
        self.waiting.peek().map(|first| first.0.1)
    }

    /// Where to go on after the events so far.
    pub fn positions(&self) -> Vec<Position> {
        self.logs.iter().map(Log::position).collect()
    }

    /// What the user should know of how the logs were read, one line each.
    pub fn notes(&self) -> Vec<String> {
        let empty =
            |log: &Log| log.empty.then(|| format!("{} is empty.", printable(&log.lines.name)));
        self.logs
            .iter()
            .flat_map(|log| empty(log).into_iter().chain(log.parser.decoder.notes()))
            .unique()
            .collect()
    }
}
