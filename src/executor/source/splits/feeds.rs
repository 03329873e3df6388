//! The step in order: a split's events go to the source's partitions.

use std::fmt;

use super::Block;
use super::queue::End;
use crate::Timestamp;
use crate::executor::source::intake::{Intake, Locked, OpenPartition};
use crate::executor::{BoxError, Feed, FeedError, NoPosition, Source};
use crate::source::{Arrival, Generator, Partition, SourceError};
use crate::sync::Arc;

/// The handle of a source that is read in splits, with the partitions that it has open.
pub(super) struct Reader<T, G: Generator<T>, P> {
    source: Source<T, G, P>,
    open: OpenPartitions,
    /// Whether the handle is the one that adds partitions, and so must have added all the saved ones.
    is_whole_source: bool,
}

/// By slot.
#[derive(Default)]
struct OpenPartitions(Vec<Option<OpenPartition>>);

impl OpenPartitions {
    fn insert(&mut self, partition: OpenPartition) -> Partition {
        let handle = partition.handle();
        if handle != Partition::FINISHED {
            if self.0.len() <= handle.slot() {
                self.0.resize_with(handle.slot() + 1, || None);
            }
            self.0[handle.slot()] = Some(partition);
        }
        handle
    }

    #[inline(always)]
    fn get(&mut self, handle: Partition) -> Result<&mut OpenPartition, FeedError> {
        match self.0.get_mut(handle.slot()) {
            Some(Some(partition)) if partition.handle() == handle => Ok(partition),
            _ => Err(SourceError::Finished.into()),
        }
    }

    fn remove(&mut self, handle: Partition) -> Option<OpenPartition> {
        self.0.get_mut(handle.slot())?.take_if(|partition| partition.handle() == handle)
    }
}

impl<T, G: Generator<T>, P> Reader<T, G, P> {
    pub(super) fn of_source(source: Source<T, G, P>) -> Self {
        Self { source, open: OpenPartitions::default(), is_whole_source: true }
    }

    pub(super) fn of_feed(feed: Feed<T, G, P>) -> (Self, Partition) {
        let ((source, partition), mut open) = (feed.into_parts(), OpenPartitions::default());
        let partition = open.insert(partition);
        (Self { source, open, is_whole_source: false }, partition)
    }

    pub(super) fn intake(&self) -> &Arc<Intake<T, G, P>> {
        &self.source.intake
    }

    /// Sends what `take` pushes, and says whether the consumers have room for more.
    pub(super) fn take_split(
        &mut self,
        take: impl FnOnce(&mut Feeds<'_, T, G, P>) -> Result<(), BoxError>,
    ) -> bool {
        let Ok(mut intake) = self.source.intake.enter() else { return false };
        intake.begin_split();
        let mut feeds = Feeds { intake, open: &mut self.open };
        let taken = take(&mut feeds);
        let mut intake = feeds.intake;
        if let Err(error) = taken {
            self.source.intake.fail_input(error);
            intake.mark_torn();
        }
        // A failure stops the job, which the next call of the feeder reports.
        let _ = intake.send_now().and_then(|()| intake.send_barrier_if_pending());
        intake.end_split();
        intake.had_room()
    }

    pub(super) fn end(self, end: End) {
        if let End::Fail(error) = end {
            // The first failure stands, and not that of the handle, which is dropped open.
            return self.source.intake.control().fail_input(error);
        }
        if let Ok(mut intake) = self.source.intake.lock_unless_stopped() {
            for partition in self.open.0.iter().flatten() {
                intake.finish(partition);
            }
        }
        if self.is_whole_source {
            self.source.close();
        } else {
            self.source.release(None);
        }
    }
}

/// The partitions of a source, while one split is taken. No call locks or waits, and no checkpoint
/// falls between two of them.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::mpsc;
/// use waterline::executor::{Job, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// let mut job = Job::new();
/// let (source, _readings) = job.partitioned_source("readings", SourceOptions::new());
/// let (report, late_lines) = mpsc::channel();
/// let (mut sensors, mut line) = (HashMap::new(), 0);
/// let mut splits = job.read_partitioned_splits(
///     source,
///     |text: &'static str, rows: &mut Vec<Option<(&'static str, i64)>>| {
///         let fields = text.lines().map(|line| line.split_once(','));
///         rows.extend(fields.map(|fields| Some((fields?.0, fields?.1.parse().ok()?))));
///     },
///     move |rows, feeds| {
///         for row in rows.drain(..) {
///             line += 1;
///             let (name, at) = row.ok_or_else(|| format!("line {line} is not a reading"))?;
///             if !sensors.contains_key(name) {
///                 sensors.insert(name, feeds.add(name, BoundedOutOfOrderness::ascending())?);
///             }
///             if feeds.push(sensors[name], name, Timestamp::from_millis(at))?.is_late() {
///                 report.send(line)?;
///             }
///         }
///         Ok(())
///     },
/// );
///
/// let running = job.start()?;
/// splits.push("north,10\nsouth,20")?;
/// splits.push("north,30\nsouth,15")?;
/// splits.close();
/// running.join(Shutdown::Wait)?;
/// assert_eq!(late_lines.iter().collect::<Vec<_>>(), [4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Feeds<'a, T, G: Generator<T>, P = NoPosition> {
    intake: Locked<'a, T, G, P>,
    open: &'a mut OpenPartitions,
}

impl<T, G: Generator<T>, P> Feeds<'_, T, G, P> {
    /// As [`Source::add`]. The partition is closed with the [`Splits`](super::Splits), unless you
    /// close it sooner.
    ///
    /// # Errors
    ///
    /// As `Source::add`.
    pub fn add(&mut self, name: &str, generator: G) -> Result<Partition, FeedError> {
        Ok(self.open.insert(self.intake.add(name, generator)?))
    }

    /// As [`Feed::push`].
    ///
    /// # Errors
    ///
    /// If the partition is finished, or the timestamps are in the [wrong unit](FeedError::WrongUnit).
    #[inline]
    pub fn push(
        &mut self,
        partition: Partition,
        value: T,
        at: Timestamp,
    ) -> Result<Arrival, FeedError> {
        let arrival = self.intake.take(self.open.get(partition)?, value, at)?;
        self.intake.send_if_full()?;
        Ok(arrival)
    }

    /// As [`push`](Self::push) for each of `events`, and faster.
    ///
    /// # Errors
    ///
    /// As `push`.
    pub fn push_all(
        &mut self,
        partition: Partition,
        events: impl IntoIterator<Item = (T, Timestamp)>,
    ) -> Result<(), FeedError> {
        self.intake.take_all(self.open.get(partition)?, events)
    }

    /// As [`push_all`](Self::push_all), and leaves `block` empty. If its events are the split's
    /// first, they are not moved.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push).
    pub fn push_block(
        &mut self,
        partition: Partition,
        block: &mut Block<T>,
    ) -> Result<(), FeedError> {
        self.take_block(partition, block, false)
    }

    /// As [`Locked::take_block`].
    pub(super) fn take_block(
        &mut self,
        partition: Partition,
        block: &mut Block<T>,
        refills: bool,
    ) -> Result<(), FeedError> {
        if block.events().is_empty() {
            return Ok(());
        }
        self.intake.take_block(self.open.get(partition)?, block.events(), refills)
    }

    /// As [`Feed::advance`].
    ///
    /// # Errors
    ///
    /// If the partition is finished, or `watermark` is in the [wrong unit](FeedError::WrongUnit).
    pub fn advance(&mut self, partition: Partition, watermark: Timestamp) -> Result<(), FeedError> {
        self.intake.advance(self.open.get(partition)?, watermark)
    }

    /// As [`Feed::set_idle`].
    ///
    /// # Errors
    ///
    /// If the partition is finished.
    pub fn set_idle(&mut self, partition: Partition, idle: bool) -> Result<(), FeedError> {
        self.intake.set_idle(self.open.get(partition)?, idle)
    }

    /// Ends the partition, unless it has ended.
    pub fn close(&mut self, partition: Partition) {
        if let Some(partition) = self.open.remove(partition) {
            self.intake.finish(&partition);
        }
    }

    /// The source's watermark, which the next event will carry.
    pub fn watermark(&self) -> Timestamp {
        self.intake.watermark()
    }

    /// How many of the source's events have been late so far.
    pub fn late(&self) -> u64 {
        self.intake.tally().late
    }

    /// How many outliers the source has had so far.
    pub fn outliers(&self) -> u64 {
        self.intake.tally().outliers
    }

    pub(super) fn move_to(&mut self, partition: Partition, position: P) {
        if let Ok(partition) = self.open.get(partition) {
            self.intake.set_position(partition, position);
        }
    }
}

/// For a source that is saved in checkpoints.
#[cfg(feature = "recovery")]
impl<T, G: Generator<T>, P: Clone + serde::Serialize> Feeds<'_, T, G, P> {
    /// Says where the reading of an open partition would go on after this split.
    /// [`Source::position`] gives it back after a restore.
    pub fn set_position(&mut self, partition: Partition, position: P) {
        self.move_to(partition, position);
    }
}

impl<T, G: Generator<T>, P> fmt::Debug for Feeds<'_, T, G, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feeds").field("watermark", &self.watermark()).finish_non_exhaustive()
    }
}
