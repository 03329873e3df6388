//! Files and pipes as the job's source.
//!
//! One file can feed many partitions, so its position is none of theirs. It is kept by a second
//! source that has no events, and checkpoints are taken only here, between two blocks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use waterline::executor::{Feed, Feeds, Handle, Job};
use waterline::source::Partition;

use super::record::Record;
use super::source::{Bound, Input, Keeper, Reading, Recorder, SOURCE, Seen, keeper};
use crate::failure::{Failure, Result};
use crate::input::{self, Consumer, Event, FileReader, Logs, Opened, Origin, Row, Span};
use crate::partitions::{Roster, Tally};
use crate::reading::{Progress, Reader, read_to_end};

/// All that the feeder needs to go on.
#[derive(Clone, Serialize, Deserialize)]
struct Position {
    logs: Vec<input::Position>,
    tally: Tally,
    recorder: Recorder,
    behind: u64,
}

/// Adds the logs to `job`, from where its checkpoint left them.
pub fn attach(mut opened: Opened, job: &mut Job, reading: Reading) -> Result<Input> {
    let (source, records) = job.saved_partitioned_source(SOURCE, reading.source_options());
    let Reading { bound, partitions, idle_timeout, checkpoint_every, recorder } = reading;
    let keeper = checkpoint_every.map(|_| keeper::<Position>(job));
    let safe_jump = partitions.safe_jump().filter(|_| partitions.partition_by.is_none());
    let feeder = match keeper.as_ref().and_then(Feed::position) {
        Some(Position { logs, tally, recorder, behind }) => {
            opened.resume(logs)?;
            let names = tally.members.iter().map(|member| member.name.clone()).collect();
            let start = Some((names, Some(tally)));
            Feeder { start, roster: Roster::new(), bound, safe_jump, recorder, behind }
        }
        None => {
            let names = partitions.listed().chain(opened.logs.partitions().to_vec()).collect();
            Feeder {
                start: Some((names, None)),
                roster: Roster::new(),
                bound,
                safe_jump,
                recorder,
                behind: 0,
            }
        }
    };
    let (name, header) = (opened.logs.name(), opened.logs.header());
    let files = opened.attach(job, source, feeder, take);
    let read = move |job: &Handle| {
        let mut reader = Saving { files, keeper, job };
        let ended = read_to_end(&mut reader, checkpoint_every);
        reader.finish(ended, idle_timeout.is_none())
    };
    Ok(Input { name, header, records, reader: Box::new(read) })
}

/// Makes records of the logs' events, and keeps count.
struct Feeder {
    /// Until the first turn: the partitions to wait for, and what a checkpoint knows of them.
    start: Option<(Vec<String>, Option<Tally>)>,
    roster: Roster<Partition>,
    bound: Bound,
    /// Rows whose times are this near the highest go to the source together, as none is an outlier.
    /// `None` if each has its own partition, or is judged by the clock.
    safe_jump: Option<Duration>,
    recorder: Recorder,
    behind: u64,
}

fn take(
    logs: &mut Logs,
    feeder: &mut Feeder,
    feeds: &mut Feeds<'_, Record, Bound, ()>,
) -> Result<()> {
    let mut feeding = Feeding { feeder, feeds };
    if let Some((names, saved)) = feeding.feeder.start.take() {
        for name in names {
            feeding.partition(&name)?;
        }
        if let Some(tally) = saved {
            feeding.feeder.roster.tally = tally;
        }
    }
    logs.drain(&mut feeding)
}

/// The feeder during a block's turn.
struct Feeding<'a, 'b> {
    feeder: &'a mut Feeder,
    feeds: &'a mut Feeds<'b, Record, Bound, ()>,
}

impl Feeding<'_, '_> {
    #[inline(always)]
    fn partition(&mut self, name: &str) -> Result<Partition> {
        let Feeder { roster, bound, .. } = self.feeder;
        roster.select(name, |name| self.feeds.add(name, bound.clone()).map_err(Failure::run))
    }
}

impl Consumer for Feeding<'_, '_> {
    #[inline(always)]
    fn event(
        &mut self,
        event: &mut Event,
        origin: &Origin<'_>,
        written: impl FnOnce() -> Vec<u8>,
    ) -> Result<()> {
        let partition = self.partition(origin.partition_of(event))?;
        let record = self.feeder.recorder.record(event, written);
        let arrival = self.feeds.push(partition, record, event.time).map_err(Failure::run)?;
        self.feeder.roster.arrived(event.time, origin, arrival);
        self.feeder.behind += u64::from(arrival.is_late());
        Ok(())
    }

    fn rows(
        &mut self,
        mut rows: &mut [Row],
        origin: &Origin<'_>,
        written: impl Fn(Span) -> Vec<u8>,
    ) -> Result<()> {
        let all = rows.len();
        while let Some((first, rest)) = rows.split_first_mut() {
            let origin = origin.below(all - rest.len() - 1);
            self.event(&mut first.event, &origin, || written(first.span))?;
            let Some(jump) = self.feeder.safe_jump else {
                rows = rest;
                continue;
            };
            let partition = self.partition(origin.partition_of(&first.event))?;
            let Feeder { roster, recorder, behind, .. } = self.feeder;
            let count = roster.arrive_near(rest.iter().map(|row| row.event.time), jump);
            let (near, late) = (rest[..count].iter_mut(), self.feeds.late());
            let record = |Row { event, span, .. }: &mut Row| {
                (recorder.record(event, || written(*span)), event.time)
            };
            self.feeds.push_all(partition, near.map(record)).map_err(Failure::run)?;
            *behind += self.feeds.late() - late;
            rows = &mut rest[count..];
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<()> {
        if let Some(partition) = self.feeder.roster.close(name) {
            self.feeds.close(partition);
        }
        Ok(())
    }
}

/// Reads the files, and keeps their position for the job's checkpoints.
struct Saving<'a> {
    files: FileReader<Feeder>,
    keeper: Option<Keeper<Position>>,
    job: &'a Handle,
}

impl Reader for Saving<'_> {
    fn read_some(&mut self) -> Result<Progress> {
        self.files.read_some()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.keep_position()?;
        self.job.checkpoint().map(drop).map_err(Failure::run)
    }
}

impl Saving<'_> {
    fn keep_position(&mut self) -> Result<()> {
        let Some(keeper) = &mut self.keeper else { return Ok(()) };
        let (logs, Feeder { roster, recorder, behind, .. }) = &*self.files.settled()?;
        keeper.set_position(Position {
            logs: logs.positions(),
            tally: roster.tally.clone(),
            recorder: recorder.clone(),
            behind: *behind,
        });
        Ok(())
    }

    /// Without an idle timeout, the watermark `waits` for every partition.
    fn finish(mut self, ended: Result<()>, waits: bool) -> Seen {
        let ended = ended.and_then(|()| self.keep_position());
        let seen = self.files.finish(ended.clone(), |logs, feeder| {
            let mut notes = logs.notes();
            notes.extend(feeder.roster.tally.notes(waits));
            feeder.recorder.seen(feeder.behind, notes)
        });
        match (self.keeper, ended) {
            (Some(keeper), Ok(())) => keeper.close(),
            (Some(keeper), Err(failure)) => keeper.fail(failure),
            (None, _) => {}
        }
        seen
    }
}
