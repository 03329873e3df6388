//! Kafka and its watermark, for an executor of the caller's own.

use std::fmt;
use std::mem;
use std::time::Duration;

use super::consumer::{Consumer, Standing, Step, Taken, Watermarks};
use super::error::Result;
use super::position::Position;
use super::{Decoded, KafkaError, KafkaHandle, Offsets, Record, Status, TopicPartition, Topics};
use crate::executor::{BoxError, Event, LATEST_PLAUSIBLE};
use crate::source::{Generator, Guard, Partition, PartitionState, Partitions};
use crate::sync::Instant;
use crate::{Clock, Timestamp};

/// How often a reader that has nothing to read makes the generators' periodic call.
const TICK: Duration = Duration::from_millis(10);

type Decode<T> = dyn FnMut(&Record<'_>) -> Decoded<T> + Send;

/// Reads Kafka and keeps its watermark, with no job or engine. The [module](super) has an example.
///
/// To go on later, save [`offsets`](Self::offsets) and [`partitions`](Self::partitions) together.
/// Then open a reader with the restored partitions and [`Start::Offsets`](super::Start::Offsets).
pub struct Reader<T, G> {
    consumer: Consumer,
    tracked: Tracked<T, G>,
    decode: Box<Decode<T>>,
    clock: Clock,
    /// The default guard is to be put on at the first poll.
    lacks_guard: bool,
    /// Any later time is taken for a mistake.
    latest: Timestamp,
    /// What the error was, once there has been one that reading cannot go on from.
    failure: Option<String>,
}

impl<T, G: Generator<T> + Clone> Reader<T, G> {
    /// Connects, and adds every partition that `partitions` lacks, with a copy of `generator`. The
    /// idle timeout, alignment and guard are those of `partitions`. If they have no guard, they are
    /// given the [default one](Guard), so that one far-future time cannot make the rest late.
    ///
    /// Restored partitions keep their saved generators, with the settings of those, unless you call
    /// [`replacing_generators`](Self::replacing_generators).
    ///
    /// A record whose time `decode` puts after the year 9999 is [undecodable](KafkaError::Undecodable).
    ///
    /// # Errors
    ///
    /// If a setting is refused, no broker answers, or a topic, partition or offset does not exist.
    pub fn open(
        topics: &Topics,
        mut partitions: Partitions<TopicPartition, G, T>,
        generator: G,
        decode: impl FnMut(&Record<'_>) -> Decoded<T> + Send + 'static,
    ) -> Result<Self> {
        let idle_timeout = partitions.delegate_idle_timeout();
        let lacks_guard = !partitions.has_guard();
        let mut tracked =
            Tracked { partitions, generator, handles: Vec::new(), now: Timestamp::MIN, read: None };
        Ok(Self {
            consumer: Consumer::open(topics, idle_timeout, &mut tracked)?,
            tracked,
            decode: Box::new(decode),
            clock: Clock::system(),
            lacks_guard,
            latest: LATEST_PLAUSIBLE,
            failure: None,
        })
    }

    /// Leaves out the default guard, so that every event can move the watermark. Call it before the
    /// first `poll`.
    #[must_use]
    pub fn unguarded(self) -> Self {
        Self { lacks_guard: false, ..self }
    }

    /// Gives restored partitions a copy of the generator that was passed to [`open`](Self::open), in
    /// place of their own. It goes on from their watermarks. Call it before the first `poll`, when the
    /// generator's settings have changed.
    #[must_use]
    pub fn replacing_generators(mut self) -> Self {
        let Tracked { partitions, generator, handles, .. } = &mut self.tracked;
        for &handle in &*handles {
            // It is refused only for a partition that has finished.
            let _ = partitions.replace_generator(handle, generator.clone());
        }
        self
    }

    /// Takes times after the year 9999 as meant, and not as micro- or nanoseconds.
    #[must_use]
    pub fn allow_any_time(self) -> Self {
        Self { latest: Timestamp::MAX, ..self }
    }

    /// Sets the clock for the idle timeout, the guard and the generators. Call it before the first
    /// `poll`.
    #[must_use]
    pub fn with_clock(self, clock: impl Into<Clock>) -> Self {
        Self { clock: clock.into(), ..self }
    }

    /// The next event, with the watermark from before it. It returns `None` after `timeout`, or
    /// sooner if the watermark or idleness changes without an event. Once the input has ended, the
    /// partitions [are closed](Partitions::is_closed).
    ///
    /// While it is not called, the client fetches until its queues are full, and nothing idles.
    ///
    /// # Errors
    ///
    /// After [`KafkaError::Undecodable`], the next call goes on with the next record. After any other
    /// error, every call fails.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<Event<T>>> {
        if let Some(failure) = &self.failure {
            let subject = "on after an error".into();
            return Err(KafkaError::Read { subject, reason: failure.clone() });
        }
        self.read(timeout).inspect_err(|error| self.failure = Some(error.to_string()))?;
        self.tracked.read.take().transpose()
    }

    fn read(&mut self, timeout: Duration) -> Result<()> {
        self.consumer.start(&self.clock)?;
        if mem::take(&mut self.lacks_guard) {
            let partitions = &mut self.tracked.partitions;
            *partitions = mem::take(partitions).with_guard(Guard::default());
        }
        let mut decode = |record: &Record<'_>| match (self.decode)(record)? {
            Some((_, at)) if at > self.latest => Err(wrong_unit(at)),
            decoded => Ok(decoded),
        };
        let state = |it: &Tracked<T, G>| (it.partitions.watermark(), it.partitions.is_idle());
        let (before, began) = (state(&self.tracked), Instant::now());
        let mut now = began;
        while !self.tracked.partitions.is_closed() {
            self.consumer.tick(now, &mut self.tracked)?;
            if self.tracked.partitions.needs_clock() {
                self.tracked.now = self.tracked.partitions.read_clock(&self.clock);
            }
            let step = self.consumer.step(&mut self.tracked, &mut decode)?;
            match step {
                Step::Busy => {}
                Step::Waiting => self.tracked.partitions.tick(self.tracked.now),
                Step::Ended => self.tracked.partitions.close(),
            }
            if self.tracked.read.is_some() || state(&self.tracked) != before {
                break;
            }
            match timeout.checked_sub(now - began).filter(|left| !left.is_zero()) {
                Some(left) if step == Step::Waiting => self.consumer.wait(left.min(TICK)),
                Some(_) => {}
                None => break,
            }
            now = Instant::now();
        }
        Ok(())
    }
}

impl<T, G> Reader<T, G> {
    /// The watermark, whether the source is idle or has ended, and which partition is slowest.
    pub fn partitions(&self) -> &Partitions<TopicPartition, G, T> {
        &self.tracked.partitions
    }

    /// The offsets after the events that `poll` has returned, and what identifies their log.
    pub fn offsets(&self) -> Offsets {
        self.consumer.offsets()
    }

    /// Commits `offsets` to the group that the `group.id` setting names, if there is one, for
    /// monitoring. It does not wait, and a failure is only logged.
    pub fn commit(&self, offsets: &Offsets) {
        self.consumer.committer().commit(offsets);
    }

    /// A handle for other threads, which gives each partition's lag.
    pub fn handle(&self) -> KafkaHandle {
        self.consumer.handle()
    }
}

impl<T, G> fmt::Debug for Reader<T, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("partitions", self.partitions()).finish_non_exhaustive()
    }
}

#[cold]
fn wrong_unit(at: Timestamp) -> BoxError {
    format!(
        "its time is {at}, and so is probably not in milliseconds; use `Timestamp::from_micros` or \
         `from_nanos`, or `Reader::allow_any_time` if it is meant"
    )
    .into()
}

struct Tracked<T, G> {
    partitions: Partitions<TopicPartition, G, T>,
    generator: G,
    handles: Vec<Partition>,
    now: Timestamp,
    /// What `poll` is to return.
    read: Option<Result<Event<T>>>,
}

impl<T, G: Generator<T> + Clone> Watermarks<T> for Tracked<T, G> {
    fn add(&mut self, partition: &TopicPartition) -> Result<Option<Position>> {
        let handle = match self.partitions.get(partition) {
            Some(restored) => restored,
            None => self.partitions.add(partition.clone(), self.generator.clone(), self.now)?,
        };
        self.partitions.set_backlogged(handle, true, self.now)?;
        self.handles.push(handle);
        Ok(None)
    }

    fn left_over(&self) -> Option<String> {
        let mut all = self.partitions.iter();
        all.find(|(handle, _)| !self.handles.contains(handle)).map(|(_, id)| id.to_string())
    }

    #[inline]
    fn push(&mut self, index: usize, record: Taken<T>, _: Position) -> Result<Standing> {
        self.read = match record {
            Ok(Some((value, at))) => {
                let handle = self.handles[index];
                let arrival = self.partitions.event_and_tick(handle, &value, at, self.now)?;
                Some(Ok(Event::new(value, at, arrival.watermark())))
            }
            Ok(None) => None,
            Err(undecodable) => Some(Err(KafkaError::Undecodable(undecodable))),
        };
        Ok(self.standing(index))
    }

    fn update(&mut self, index: usize, status: Status, _: Position) -> Result<()> {
        let (partitions, handle, now) = (&mut self.partitions, self.handles[index], self.now);
        match status {
            Status::Lagging => partitions.set_backlogged(handle, true, now)?,
            Status::CaughtUp => partitions.set_backlogged(handle, false, now)?,
            Status::Idle => partitions.set_idle(handle, true, now)?,
            // It is refused only if the last record has finished it already.
            Status::Finished => _ = partitions.finish(handle, now),
        }
        Ok(())
    }

    #[inline]
    fn standing(&mut self, index: usize) -> Standing {
        let (partitions, handle) = (&self.partitions, self.handles[index]);
        let watermark = partitions.watermark_of(handle).unwrap_or(Timestamp::MAX);
        (watermark, partitions.state(handle) == PartitionState::Paused)
    }
}
