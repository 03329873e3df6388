//! One pass over a log that serves every bound.
//!
//! Under bound B the watermark is that of no bound, less B, with partitions too. So it is enough to
//! know how far each event is behind that one, even for bounds that are only chosen afterwards.

use std::time::Duration;

use waterline::source::{Adaptive, BoundedOutOfOrderness, Partition, Partitions};
use waterline::{Clock, Timestamp};

use super::causes::Causes;
use super::histogram::Histogram;
use crate::failure::Result;
use crate::flags::Share;
use crate::input::{Consumer, Event, Origin};
use crate::millis::{DAY, HOUR, MINUTE, SECOND};
use crate::partitions::{PartitionOptions, Roster};

/// Its generators are called after every event, as in `waterline run`.
pub struct Survey {
    /// Each partition in `unbounded` and in `adaptive`.
    pub roster: Roster<(Partition, Option<Partition>)>,
    unbounded: Partitions<String, BoundedOutOfOrderness>,
    adaptive: Partitions<String, Adaptive>,
    /// Absent if the target is one that the adaptive generator does not take.
    generator: Option<Adaptive>,
    pub histogram: Histogram,
    pub causes: Causes,
    /// Under the adaptive generator: the events that met a watermark, those behind it, and the sum
    /// of their bounds in milliseconds.
    judged: u64,
    behind: u64,
    bounds: u128,
}

impl Survey {
    pub fn new(options: &PartitionOptions, bounds: &[Duration], target: Share) -> Result<Self> {
        let mut survey = Self {
            roster: Roster::new(),
            unbounded: options.guarded(),
            adaptive: options.guarded(),
            generator: Adaptive::new(target.fraction()).ok(),
            histogram: Histogram::new(bounds),
            causes: Causes::default(),
            judged: 0,
            behind: 0,
            bounds: 0,
        };
        options.listed().try_for_each(|name| survey.open(&name).map(drop)).map(|()| survey)
    }

    /// Waits for a partition from now on, though it may have had no event.
    #[inline]
    pub fn open(&mut self, name: &str) -> Result<(Partition, Option<Partition>)> {
        let add = |name: &str| {
            let (ascending, now) = (BoundedOutOfOrderness::ascending(), Timestamp::MIN);
            let adaptive = self.generator.clone().map(|it| self.adaptive.add(name.into(), it, now));
            Ok((self.unbounded.add(name.into(), ascending, now)?, adaptive.transpose()?))
        };
        self.roster.select(name, add)
    }

    #[inline]
    pub fn observe(&mut self, time: Timestamp, partition: &str, origin: &Origin<'_>) -> Result<()> {
        let now = if self.unbounded.needs_clock() { Clock::system().now() } else { Timestamp::MIN };
        let (unbounded, adaptive) = self.open(partition)?;
        let arrival = self.unbounded.event(unbounded, &(), time, now)?;
        self.unbounded.tick(now);
        self.roster.arrived(time, origin, arrival);
        self.histogram.record(arrival.watermark().saturating_duration_since(time));
        self.causes.observe(time, arrival.watermark(), origin);

        let Some(adaptive) = adaptive else { return Ok(()) };
        let adapted = self.adaptive.event(adaptive, &(), time, now)?;
        self.adaptive.tick(now);
        if adapted.watermark() > Timestamp::MIN {
            self.judged += 1;
            self.behind += u64::from(adapted.is_late());
            self.bounds +=
                arrival.watermark().saturating_duration_since(adapted.watermark()).as_millis();
        }
        Ok(())
    }

    /// The mean bound of the adaptive generator, and how many events it left behind.
    pub fn adaptive(&self) -> Option<(Duration, u64)> {
        let mean = (self.bounds / u128::from(self.judged.max(1))) as u64;
        // To two units at most: nobody needs the milliseconds of an hour.
        let step = match mean {
            0..MINUTE => 1,
            MINUTE..HOUR => SECOND,
            HOUR..DAY => MINUTE,
            _ => HOUR,
        };
        let mean = Duration::from_millis((mean + step / 2) / step * step);
        self.generator.as_ref().map(|_| (mean, self.behind))
    }
}

impl Consumer for Survey {
    #[inline]
    fn event(
        &mut self,
        event: &mut Event,
        origin: &Origin<'_>,
        _: impl FnOnce() -> Vec<u8>,
    ) -> Result<()> {
        self.observe(event.time, origin.partition_of(event), origin)
    }

    fn close(&mut self, partition: &str) -> Result<()> {
        let Some((unbounded, adaptive)) = self.roster.close(partition) else { return Ok(()) };
        adaptive.map(|it| self.adaptive.finish(it, Timestamp::MIN)).transpose()?;
        Ok(self.unbounded.finish(unbounded, Timestamp::MIN)?)
    }
}
