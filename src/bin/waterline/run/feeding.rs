//! Files and pipes as the job's source.
//!
//! One file can feed many partitions, so its position is none of theirs. It is kept by a second
//! source that has no events, and checkpoints are taken only here, between two events.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use waterline::executor::{Feed, Handle, Job, Source};

use super::reading::{Bound, Input, Keeper, Reading, Recorder, SOURCE, Seen, keeper};
use super::record::Record;
use crate::failure::{Failure, Result};
use crate::input::{self, Logs, Next};
use crate::interrupt;
use crate::partitions::{Roster, Tally};

/// How many events go by between two looks at the clock.
const UNTIMED: u64 = 64;

/// All that the feeder needs to go on.
#[derive(Clone, Serialize, Deserialize)]
struct Position {
    logs: Vec<input::Position>,
    tally: Tally,
    recorder: Recorder,
    behind: u64,
}

struct Feeder {
    logs: Logs,
    source: Source<Record, Bound, ()>,
    roster: Roster<Feed<Record, Bound, ()>>,
    reading: Reading,
    behind: u64,
    keeper: Option<Keeper<Position>>,
}

/// Adds `logs` to `job`, from where its checkpoint left them.
pub fn attach(mut logs: Logs, job: &mut Job, mut reading: Reading) -> Result<Input> {
    let (source, records) = job.saved_partitioned_source(SOURCE, reading.source_options());
    let keeper = reading.checkpoint_every.map(|_| keeper::<Position>(job));
    let (mut roster, mut behind) = (Roster::new(), 0);
    let add = |name: &str| source.add(name, reading.bound.clone()).map_err(Failure::run);
    let mut open = |name: &str| roster.select(name, add).map(drop);
    if let Some(saved) = keeper.as_ref().and_then(Feed::position) {
        saved.tally.members.iter().try_for_each(|member| open(&member.name))?;
        logs.resume(saved.logs)?;
        (roster.tally, reading.recorder, behind) = (saved.tally, saved.recorder, saved.behind);
    } else {
        reading.partitions.listed().chain(logs.partitions.clone()).try_for_each(|it| open(&it))?;
    }
    let (name, header) = (logs.name(), logs.header());
    let feeder = Feeder { logs, source, roster, reading, behind, keeper };
    Ok(Input { name, header, records, reader: Box::new(|handle| feeder.run(handle)) })
}

impl Feeder {
    fn run(mut self, handle: &Handle) -> Seen {
        let pushed = self.push_all(handle);
        let mut notes = self.logs.notes();
        notes.extend(self.roster.tally.notes(self.reading.idle_timeout.is_none()));
        match pushed {
            Ok(()) => {
                self.keep_position();
                self.keeper.into_iter().for_each(Feed::close);
                self.source.close();
                self.roster.handles.into_iter().flatten().for_each(Feed::close);
            }
            Err(failure) => self.source.fail(failure),
        }
        self.reading.recorder.seen(self.behind, notes)
    }

    fn push_all(&mut self, handle: &Handle) -> Result<()> {
        let mut saved_at = Instant::now();
        while let Some(next) = self.logs.advance()? {
            let index = match next {
                Next::Event(index) => index,
                Next::Closed(partition) => {
                    self.roster.close(&partition).into_iter().for_each(Feed::close);
                    continue;
                }
            };
            let interrupted = interrupt::requested();
            let timed = self.reading.recorder.events.is_multiple_of(UNTIMED);
            let is_due = |every| interrupted || timed && saved_at.elapsed() >= every;
            if self.reading.checkpoint_every.is_some_and(is_due) {
                self.keep_position();
                handle.checkpoint().map_err(Failure::run)?;
                saved_at = Instant::now();
            }
            if interrupted {
                return Err(Failure::Interrupted);
            }
            let (log, Reading { bound, recorder, .. }) =
                (&self.logs.logs[index], &mut self.reading);
            let add = |name: &str| self.source.add(name, bound.clone()).map_err(Failure::run);
            let (event, record) =
                (&log.decoder.event, recorder.record(&log.decoder.event, || log.text()));
            let feed = self.roster.select(&event.partition, add)?;
            let arrival = feed.push_at(record, event.time, ()).map_err(Failure::run)?;
            self.roster.arrived(event, arrival);
            self.behind += u64::from(arrival.is_late());
        }
        Ok(())
    }

    fn keep_position(&mut self) {
        let Some(keeper) = &mut self.keeper else { return };
        let (tally, recorder) = (self.roster.tally.clone(), self.reading.recorder.clone());
        let (logs, behind) = (self.logs.positions(), self.behind);
        keeper.set_position(Position { logs, tally, recorder, behind });
    }
}
