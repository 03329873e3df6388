//! One pass over a log that serves every bound.
//!
//! Under bound B the watermark is that of no bound, less B, with partitions too. So it is enough to
//! know how far each event is behind that one, even for bounds that are only chosen afterwards.

use std::time::{Duration, SystemTime};

use waterline::Timestamp;
use waterline::source::{
    Adaptive, Arrival, BoundedOutOfOrderness, Generator, Partition, Partitions,
};

use super::histogram::Histogram;
use crate::failure::{Failure, Result};
use crate::flags::Share;
use crate::input::Event;
use crate::millis::{DAY, HOUR, MINUTE, SECOND};
use crate::partitions::{PartitionOptions, Roster};

pub struct Survey {
    unbounded: Watermark<BoundedOutOfOrderness>,
    histogram: Histogram,
    /// Absent if the target is one that the adaptive generator does not take.
    adaptive: Option<(Watermark<Adaptive>, AdaptiveResult)>,
}

impl Survey {
    pub fn new(options: &PartitionOptions, bounds: &[Duration], target: Share) -> Result<Self> {
        let adaptive = match Adaptive::new(target.fraction()) {
            Ok(generator) => Some((Watermark::new(options, generator)?, AdaptiveResult::default())),
            Err(_) => None,
        };
        let unbounded = Watermark::new(options, BoundedOutOfOrderness::ascending())?;
        Ok(Self { unbounded, histogram: Histogram::new(bounds), adaptive })
    }

    pub fn observe(&mut self, event: &Event) -> Result<()> {
        let watermark = self.unbounded.observe(event)?.watermark();
        self.histogram.record(watermark.saturating_duration_since(event.time));
        if let Some((adaptive, result)) = &mut self.adaptive {
            let arrival = adaptive.observe(event)?;
            if arrival.watermark() > Timestamp::MIN {
                let bound = watermark.saturating_duration_since(arrival.watermark());
                result.record(bound, arrival.is_late());
            }
        }
        Ok(())
    }

    pub fn notes(&self) -> Vec<String> {
        self.unbounded.roster.notes()
    }

    pub fn finish(self) -> (Histogram, Option<AdaptiveResult>) {
        (self.histogram, self.adaptive.map(|(_, result)| result))
    }
}

/// What the adaptive generator did on the same log.
#[derive(Clone, Copy, Debug, Default)]
pub struct AdaptiveResult {
    pub behind: u64,
    events: u64,
    total_bound_millis: u128,
}

impl AdaptiveResult {
    fn record(&mut self, bound: Duration, behind: bool) {
        self.behind += u64::from(behind);
        self.events += 1;
        self.total_bound_millis += bound.as_millis();
    }

    /// To two units at most: nobody needs the milliseconds of an hour.
    pub fn mean_bound(&self) -> Duration {
        let mean = (self.total_bound_millis / u128::from(self.events.max(1))) as u64;
        let step = match mean {
            0..MINUTE => 1,
            MINUTE..HOUR => SECOND,
            HOUR..DAY => MINUTE,
            _ => HOUR,
        };
        Duration::from_millis((mean + step / 2) / step * step)
    }
}

/// A generator for each partition, called after every event, as in `waterline run`.
struct Watermark<G> {
    partitions: Partitions<String, G>,
    roster: Roster<Partition>,
    generator: G,
}

impl<G: Generator + Clone> Watermark<G> {
    fn new(options: &PartitionOptions, generator: G) -> Result<Self> {
        let mut partitions =
            options.guard().into_iter().fold(Partitions::new(), Partitions::with_guard);
        let roster = Roster::new(options, |name| Self::add(&mut partitions, name, &generator))?;
        Ok(Self { partitions, roster, generator })
    }

    fn add(partitions: &mut Partitions<String, G>, name: &str, generator: &G) -> Result<Partition> {
        partitions.add(name.to_owned(), generator.clone(), Timestamp::MIN).map_err(Failure::run)
    }

    fn observe(&mut self, event: &Event) -> Result<Arrival> {
        let Self { partitions, roster, generator } = self;
        let now = match partitions.needs_clock() {
            true => Timestamp::try_from(SystemTime::now()).map_err(Failure::run)?,
            false => Timestamp::MIN,
        };
        let partition = *roster.join(event, |name| Self::add(partitions, name, generator))?;
        let arrival = partitions.event(partition, &(), event.time, now).map_err(Failure::run)?;
        partitions.tick(now);
        roster.arrived(event, arrival);
        Ok(arrival)
    }
}
