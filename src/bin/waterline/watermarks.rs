//! The watermark of a log: a generator for each partition, called after every event.

use std::time::{Duration, SystemTime};

use waterline::Timestamp;
use waterline::source::{Arrival, Generator, Guard, Partition, Partitions};

use crate::failure::{Failure, Result};
use crate::flags;
use crate::input::{Event, composed};
use crate::limits::PARTITIONS;
use crate::text::{Utc, counted, printable, shortened};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Partitions and outliers")]
pub struct SourceOptions {
    /// Keep a watermark for each value of this column, and go by the slowest
    #[arg(long, value_name = "COL")]
    pub partition_by: Option<String>,

    /// Partitions to wait for from the start. Others join when first seen
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', requires = "partition_by")]
    pub partitions: Vec<String>,

    /// Don't let an event move the watermark if it is this far ahead of all before it
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    pub max_jump: Option<Duration>,

    /// Don't let an event move the watermark if it is this far ahead of the clock
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    #[arg(conflicts_with = "max_jump")]
    pub max_skew: Option<Duration>,
}

pub struct Watermarks<G> {
    partitions: Partitions<String, G>,
    count: usize,
    /// What each new partition starts with.
    generator: G,
    /// The last event's partition, which saves a look-up when there is only one.
    last: Option<Partition>,
    /// The first outlier's time, and the line on which it was found out.
    first_outlier: Option<(Timestamp, u64)>,
}

impl<G: Generator + Clone> Watermarks<G> {
    pub fn new(options: &SourceOptions, generator: G) -> Result<Self> {
        let guard = options.max_jump.map(Guard::max_jump).or(options.max_skew.map(Guard::max_skew));
        let partitions = guard.into_iter().fold(Partitions::new(), Partitions::with_guard);
        let mut watermarks =
            Self { partitions, count: 0, generator, last: None, first_outlier: None };
        for name in &options.partitions {
            watermarks.partition(&composed(name.trim()))?;
        }
        Ok(watermarks)
    }

    /// Judges `event` by the watermark that the events before it left, then lets it move that.
    pub fn observe(&mut self, event: &Event) -> Result<Arrival> {
        let now = match self.partitions.needs_clock() {
            true => Timestamp::try_from(SystemTime::now()).map_err(Failure::run)?,
            false => Timestamp::MIN,
        };
        let partition = self.partition(event.partition)?;
        let arrival = self.partitions.event(partition, &(), event.time, now).map_err(|_| {
            Failure::usage(format!("line {}: an earlier event is at the end of time", event.line))
        })?;
        self.partitions.tick(now);
        if let Some(time) = arrival.outlier() {
            self.first_outlier.get_or_insert((time, event.line));
        }
        Ok(arrival)
    }

    pub fn watermark(&self) -> Timestamp {
        self.partitions.watermark()
    }

    fn partition(&mut self, name: &str) -> Result<Partition> {
        let same = |&last: &Partition| self.partitions.id(last).is_some_and(|id| id == name);
        let partition = match self.last.filter(same).or_else(|| self.partitions.get(name)) {
            Some(known) => known,
            None if self.count == PARTITIONS => {
                return Err(Failure::usage(format!(
                    "`--partition-by` gives more than the limit of {PARTITIONS} partitions; name \
                     the column that says where events came from"
                )));
            }
            None => {
                self.count += 1;
                (self.partitions.add(name.to_owned(), self.generator.clone(), Timestamp::MIN))
                    .map_err(Failure::run)?
            }
        };
        Ok(*self.last.insert(partition))
    }

    /// What the user should know once the log has ended, one line each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some((time, line)) = self.first_outlier {
            notes.push(format!(
                "{} too far ahead to move the watermark, but still counted. The first is {}, \
                 found at line {line}.",
                counted(self.partitions.outliers(), "outlier"),
                Utc(time)
            ));
        }
        let silent = |&(partition, name): &(Partition, &String)| {
            !name.is_empty() && self.partitions.watermark_of(partition) == Some(Timestamp::MIN)
        };
        if let Some((_, name)) = self.partitions.iter().find(silent) {
            notes.push(format!(
                "Partition `{}` never gave a watermark, so it held the others back to the end.",
                printable(&shortened(name))
            ));
        }
        notes
    }
}
