//! The partitions of a log, and what is worth telling the user about them.

use std::time::Duration;

use foldhash::HashMap;
use waterline::Timestamp;
use waterline::source::{Arrival, Guard};

use crate::failure::{Failure, Result};
use crate::flags;
use crate::input::{Event, composed};
use crate::limits::PARTITIONS;
use crate::text::{Utc, counted, printable, shortened};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Partitions and outliers")]
pub struct PartitionOptions {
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

impl PartitionOptions {
    pub fn guard(&self) -> Option<Guard> {
        self.max_jump.map(Guard::max_jump).or(self.max_skew.map(Guard::max_skew))
    }
}

struct Member<H> {
    name: String,
    handle: H,
    /// Its highest time that was not an outlier.
    highest: Option<Timestamp>,
}

/// Each partition's handle `H`, by name. A log with no partitions is one with an empty name.
pub struct Roster<H> {
    members: Vec<Member<H>>,
    places: HashMap<String, usize>,
    /// The place of the last event's partition.
    current: usize,
    first_time: Option<Timestamp>,
    outliers: u64,
    /// The first outlier's time, and the line on which it was found out.
    first_outlier: Option<(Timestamp, u64)>,
}

impl<H> Roster<H> {
    /// Opens the partitions that are known from the start.
    pub fn new(
        options: &PartitionOptions,
        mut open: impl FnMut(&str) -> Result<H>,
    ) -> Result<Self> {
        let (members, places, first_time, first_outlier) = Default::default();
        let mut roster =
            Self { members, places, current: 0, first_time, outliers: 0, first_outlier };
        for name in &options.partitions {
            roster.select(&composed(name.trim()), &mut open)?;
        }
        Ok(roster)
    }

    /// The handle for `event`, opened if it is its partition's first. Call `arrived` next.
    pub fn join(&mut self, event: &Event, open: impl FnOnce(&str) -> Result<H>) -> Result<&mut H> {
        self.select(event.partition, open)?;
        Ok(&mut self.members[self.current].handle)
    }

    fn select(&mut self, name: &str, open: impl FnOnce(&str) -> Result<H>) -> Result<()> {
        // Not `==`: `memcmp` of empty strings is very slow on some processors, and with no partitions
        // it would run for every event.
        if self.members.get(self.current).is_some_and(|member| member.name.bytes().eq(name.bytes()))
        {
            return Ok(());
        }
        self.current = match self.places.get(name) {
            Some(&place) => place,
            None if self.members.len() == PARTITIONS => {
                return Err(Failure::usage(format!(
                    "`--partition-by` gives more than the limit of {PARTITIONS} partitions; name \
                     the column that says where events came from"
                )));
            }
            None => {
                self.members.push(Member { name: name.into(), handle: open(name)?, highest: None });
                self.places.insert(name.into(), self.members.len() - 1);
                self.members.len() - 1
            }
        };
        Ok(())
    }

    pub fn arrived(&mut self, event: &Event, arrival: Arrival) {
        self.first_time.get_or_insert(event.time);
        if let Some(time) = arrival.outlier() {
            self.outliers += 1;
            self.first_outlier.get_or_insert((time, event.line));
        } else {
            let highest = &mut self.members[self.current].highest;
            *highest = (*highest).max(Some(event.time));
        }
    }

    pub fn into_handles(self) -> impl Iterator<Item = H> {
        self.members.into_iter().map(|member| member.handle)
    }

    /// What the user should know once the log has ended, one line each.
    pub fn notes(&self) -> Vec<String> {
        let outliers = self.first_outlier.map(|(time, line)| {
            let (outliers, time) = (counted(self.outliers, "outlier"), Utc(time));
            format!("Kept {outliers} from moving the watermark. The first is {time}, found at line {line}.")
        });
        outliers.into_iter().chain(self.laggard()).collect()
    }

    /// A partition that fell silent early, or was misspelt once, stops the watermark for all.
    fn laggard(&self) -> Option<String> {
        let fastest = self.members.iter().filter_map(|member| member.highest).max()?;
        let slowest = self.members.iter().min_by_key(|member| member.highest)?;
        let whole = fastest.saturating_duration_since(self.first_time?);
        let what = match slowest.highest {
            None => "had no events".into(),
            Some(at) if fastest.saturating_duration_since(at) > whole / 2 => {
                format!("had no event after {}", Utc(at))
            }
            Some(_) => return None,
        };
        let name = printable(&shortened(&slowest.name)).into_owned();
        Some(format!("Partition `{name}` {what}, so it held the watermark back to the end."))
    }
}
