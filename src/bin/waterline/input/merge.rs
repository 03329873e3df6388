//! One log or several, as one stream of events. The next is always the earliest that any log has
//! next, so the order does not depend on how fast each can be read.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::path::PathBuf;

use itertools::Itertools;
use waterline::Timestamp;

use super::log::{Log, Position};
use super::{Column, Role, Syntax, file};
use crate::failure::{Failure, Result};
use crate::progress;
use crate::text::printable;

pub struct Logs {
    pub logs: Vec<Log>,
    paths: Vec<PathBuf>,
    /// Each log that has not ended, with the time of its event if that is yet to be taken.
    waiting: BinaryHeap<Reverse<(Option<Timestamp>, usize)>>,
    /// The partitions that the logs themselves are.
    pub partitions: Vec<String>,
}

pub enum Next {
    /// The decoder of the log with this index has it.
    Event(usize),
    /// This partition has no more.
    Closed(String),
}

impl Logs {
    /// Reads each of `paths` as far as its header.
    pub fn open(paths: &[PathBuf], syntax: &Syntax, columns: &[Column]) -> Result<Self> {
        if paths.iter().filter(|path| file::path(path).is_none()).count() > 1 {
            return Err(Failure::usage("`-` is given twice, and standard input can be read once"));
        }
        progress::start(paths.iter().map(|path| file::length(path)).sum());
        let open = |path: &PathBuf| {
            Log::new(file::name(path), |doubt| file::open_log(path, 0, doubt), syntax, columns)
        };
        let mut merged =
            Self { paths: paths.into(), ..Self::of(paths.iter().map(open).try_collect()?) };
        for (index, log) in merged.logs.iter_mut().enumerate().filter(|_| paths.len() > 1) {
            let (name, event) = (&log.lines.name, &mut log.decoder.event);
            (event.origin.log, event.origin.input) = (name.clone(), index);
            if columns.iter().all(|column| column.role != Role::Partition) {
                event.partition.clone_from(name);
                merged.partitions.push(name.clone());
            }
        }
        Ok(merged)
    }

    pub fn of(logs: Vec<Log>) -> Self {
        let waiting = (0..logs.len()).map(|index| Reverse((None, index))).collect();
        Self { logs, paths: Vec::new(), waiting, partitions: Vec::new() }
    }

    pub fn name(&self) -> String {
        match &self.logs[..] {
            [only] => only.lines.name.clone(),
            several => format!("{} files", several.len()),
        }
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

    /// Moves on. `None` at the end.
    pub fn advance(&mut self) -> Result<Option<Next>> {
        // A log with no time sorts first, so every log has moved on before an event is chosen.
        while let Some(mut first) = self.waiting.peek_mut() {
            let Reverse((time, index)) = &mut *first;
            let log = &mut self.logs[*index];
            if time.take().is_some() {
                return Ok(Some(Next::Event(*index)));
            } else if log.advance()? {
                *time = Some(log.decoder.event.time);
            } else if let Some(partition) = self.partitions.get(PeekMut::pop(first).0.1) {
                return Ok(Some(Next::Closed(partition.clone())));
            }
        }
        let logs = self.logs.iter().filter(|log| !log.empty);
        let absent: Option<Vec<_>> = logs.map(|log| log.decoder.absent(&log.lines.name)).collect();
        absent.into_iter().flatten().next().map_or(Ok(None), |why| Err(Failure::Usage(why)))
    }

    /// Where to go on so that the present event is the first.
    pub fn positions(&self) -> Vec<Position> {
        self.logs.iter().map(Log::position).collect()
    }

    pub fn resume(&mut self, positions: Vec<Position>) -> Result<()> {
        itertools::izip!(&mut self.logs, &self.paths, positions).try_for_each(
            |(log, path, position)| {
                log.resume(path, position).map_err(|error| file::unreadable(&log.lines.name, error))
            },
        )
    }

    /// What the user should know of how the logs were read, one line each.
    pub fn notes(&self) -> Vec<String> {
        let empty =
            |log: &Log| log.empty.then(|| format!("{} is empty.", printable(&log.lines.name)));
        self.logs
            .iter()
            .flat_map(|log| empty(log).into_iter().chain(log.decoder.notes()))
            .unique()
            .collect()
    }
}
