//! The partitions of a log, and what is worth telling the user about them.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use waterline::Timestamp;
use waterline::source::{Arrival, Generator, Guard, Partitions};

use crate::failure::{Failure, Result};
use crate::flags;
use crate::input::{Origin, composed};
use crate::limits::PARTITIONS;
use crate::text::{self, Utc, counted, printable, shortened};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Partitions and outliers")]
pub struct PartitionOptions {
    /// Keep a watermark for each value of this column, and go by the slowest
    #[arg(long, value_name = "COL")]
    pub partition_by: Option<String>,

    /// Partitions to wait for from the start. Others join when first seen
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', requires = "partition_by")]
    pub partitions: Vec<String>,

    /// Don't let an event move the watermark if it is this far ahead of all before it, or `off` to
    /// let any [default: 30d]
    #[arg(long, value_name = "DURATION")]
    pub max_jump: Option<MaxJump>,

    /// Don't let an event move the watermark if it is this far ahead of the clock. This takes the
    /// place of --max-jump
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    #[arg(conflicts_with = "max_jump")]
    pub max_skew: Option<Duration>,
}

/// The value of `--max-jump`.
#[derive(Clone, Copy, Debug)]
pub enum MaxJump {
    Off,
    Of(Duration),
}

impl Default for MaxJump {
    fn default() -> Self {
        Self::Of(Duration::from_hours(30 * 24))
    }
}

impl FromStr for MaxJump {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        flags::duration(text).map(Self::Of).map_err(|why| why + "; `off` allows any jump")
    }
}

impl fmt::Display for MaxJump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Of(jump) => f.write_str(&text::duration(*jump)),
        }
    }
}

impl PartitionOptions {
    pub fn guard(&self) -> Option<Guard> {
        match (self.max_skew, self.max_jump.unwrap_or_default()) {
            (Some(skew), _) => Some(Guard::max_skew(skew)),
            (None, MaxJump::Of(jump)) => Some(Guard::max_jump(jump)),
            (None, MaxJump::Off) => None,
        }
    }

    /// How far an event can be from the highest time so far, and surely not be an outlier.
    pub fn safe_jump(&self) -> Option<Duration> {
        match (self.max_skew, self.max_jump.unwrap_or_default()) {
            (Some(_), _) => None,
            (None, MaxJump::Of(jump)) => Some(jump),
            (None, MaxJump::Off) => Some(Duration::MAX),
        }
    }

    /// No partitions yet, under the guard.
    pub fn guarded<P: Clone + Debug + Eq + Hash, G: Generator<E>, E>(&self) -> Partitions<P, G, E> {
        self.guard().into_iter().fold(Partitions::new(), Partitions::with_guard)
    }

    /// The partitions to wait for from the start.
    pub fn listed(&self) -> impl Iterator<Item = String> {
        self.partitions.iter().map(|name| composed(name.trim()).into())
    }
}

/// Each partition's handle `H`, by name. A log with no partitions is one with an empty name.
pub struct Roster<H> {
    /// For each of the tally's members, until it is closed.
    handles: Vec<Option<H>>,
    places: HashMap<String, usize>,
    /// The place of the last event's partition.
    current: usize,
    pub tally: Tally,
}

/// What the partitions' events have shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub members: Vec<Member>,
    first_time: Option<Timestamp>,
    outliers: u64,
    /// The first outlier's time, and where it was found out.
    first_outlier: Option<(Timestamp, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// Its highest time that was not an outlier.
    highest: Option<Timestamp>,
    /// How far its first event was behind the watermark.
    pub late_start: Duration,
    closed: bool,
}

impl<H: Copy> Roster<H> {
    pub fn new() -> Self {
        Self {
            handles: Vec::new(),
            places: HashMap::default(),
            current: 0,
            tally: Tally::default(),
        }
    }

    /// The handle of a partition, opened if it is new. For an event, call `arrived` next.
    #[inline(always)]
    pub fn select(&mut self, name: &str, open: impl FnOnce(&str) -> Result<H>) -> Result<H> {
        // Not `==`: `memcmp` of empty strings is very slow on some processors, and with no partitions
        // it would run for every event.
        if !self.tally.members.get(self.current).is_some_and(|it| it.name.bytes().eq(name.bytes()))
        {
            self.find(name, open)?;
        }
        self.handles[self.current].ok_or_else(|| Failure::run("the partition has ended"))
    }

    #[inline(never)]
    fn find(&mut self, name: &str, open: impl FnOnce(&str) -> Result<H>) -> Result<()> {
        let members = &mut self.tally.members;
        self.current = self.places.get(name).copied().unwrap_or(members.len());
        if self.current == PARTITIONS {
            return Err(Failure::usage(format!(
                "`--partition-by` gives more than the limit of {PARTITIONS} partitions; name the \
                 column that says where events came from"
            )));
        } else if self.current == members.len() {
            self.handles.push(Some(open(name)?));
            self.places.insert(name.into(), members.len());
            members.push(Member { name: name.into(), ..Member::default() });
        }
        Ok(())
    }

    #[inline]
    pub fn arrived(&mut self, at: Timestamp, origin: &Origin<'_>, arrival: Arrival) {
        let Tally { members, first_time, outliers, first_outlier } = &mut self.tally;
        let member = &mut members[self.current];
        if let Some(time) = arrival.outlier() {
            *outliers += 1;
            first_outlier.get_or_insert_with(|| (time, origin.location()));
            if time == at {
                return;
            }
            // This event has shown up its partition's first.
            member.highest = None;
            first_time.take_if(|first| *first == time);
        }
        first_time.get_or_insert(at);
        if member.highest.is_none() {
            member.late_start = arrival.watermark().saturating_duration_since(at);
        }
        member.highest = member.highest.max(Some(at));
    }

    /// Notes the first of `times` in the selected partition, for as long as each is within `jump` of
    /// its highest. Those need no call of `arrived`. Returns how many they are.
    #[inline]
    pub fn arrive_near(&mut self, times: impl Iterator<Item = Timestamp>, jump: Duration) -> usize {
        let member = &mut self.tally.members[self.current];
        let Some(mut highest) = member.highest else { return 0 };
        let jump = u64::try_from(jump.as_millis()).unwrap_or(u64::MAX);
        let mut count = 0;
        for time in times {
            if time.as_millis().abs_diff(highest.as_millis()) >= jump {
                break;
            }
            (highest, count) = (highest.max(time), count + 1);
        }
        member.highest = Some(highest);
        count
    }

    /// Gives up the handle of a partition that has no more events.
    pub fn close(&mut self, name: &str) -> Option<H> {
        let place = *self.places.get(name)?;
        self.tally.members[place].closed = true;
        self.handles[place].take()
    }
}

impl Tally {
    /// What the user should know once the log has ended, one line each. Without an idle timeout,
    /// the watermark `waits` for every partition.
    pub fn notes(&self, waits: bool) -> impl Iterator<Item = String> {
        let outliers = self.first_outlier.as_ref().map(|(time, place)| {
            let (kept, time, place) = (kept(self.outliers), Utc(*time), printable(place));
            format!("{kept} The first is {time}, found at {place}.")
        });
        outliers.into_iter().chain(self.laggard().filter(|_| waits))
    }

    /// A partition that fell silent early, or was misspelt once, stops the watermark for all.
    fn laggard(&self) -> Option<String> {
        let fastest = self.members.iter().filter_map(|member| member.highest).max()?;
        let open = self.members.iter().filter(|member| !member.closed);
        let slowest = open.min_by_key(|member| member.highest)?;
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

pub fn kept(outliers: u64) -> String {
    format!("Kept {} from moving the watermark.", counted(outliers, "outlier"))
}
