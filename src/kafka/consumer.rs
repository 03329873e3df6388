//! Reads the partitions in the order of their watermarks, and says which lag and which are idle.
//!
//! The partition with the lowest watermark is read first, and is waited for if it is known to have
//! more. In a backlog the source's watermark is therefore that of the partition being read, however
//! the records were fetched.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};

use super::client::Client;
use super::config::Share;
use super::error::Result;
use super::handle::{Entry, Shared, State, Wake};
use super::monitor::{self, Monitor};
use super::position::{Marks, Position};
use super::progress::{End, Progress};
use super::queue::{Fetched, Queue, REVIEW_EVERY};
use super::{
    Decoded, KafkaError, KafkaHandle, Offsets, Record, Status, TopicPartition, Topics, Undecodable,
    config, continuity, start,
};
use crate::sync::{Arc, AtomicBool, AtomicI64, Instant, Mutex, Ordering, lock};
use crate::{Clock, Timestamp};

/// How long an end offset is relied on, beyond two of the monitor's intervals.
const GRACE: Duration = Duration::from_secs(1);

/// A record that has been decoded, passed over or refused.
pub(super) type Taken<T> = std::result::Result<Option<(T, Timestamp)>, Box<Undecodable>>;

/// A partition's own watermark, and whether alignment has paused it.
pub(super) type Standing = (Timestamp, bool);

/// What keeps the watermarks: a job's source, or `Partitions`. A partition's index is the number of
/// those added before it.
pub(super) trait Watermarks<T> {
    /// Adds a partition that lags, and returns the position that a checkpoint has for it.
    fn add(&mut self, partition: &TopicPartition) -> Result<Option<Position>>;
    /// The name of a restored partition that has not been added.
    fn left_over(&self) -> Option<String>;
    fn push(&mut self, index: usize, record: Taken<T>, position: Position) -> Result<Standing>;
    fn update(&mut self, index: usize, status: Status, position: Position) -> Result<()>;
    fn standing(&mut self, index: usize) -> Standing;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// There may be more to do at once.
    Busy,
    /// There is nothing to do until [`Consumer::wait`] returns.
    Waiting,
    Ended,
}

struct Assigned {
    partition: TopicPartition,
    /// `None` once it has finished.
    queue: Option<Queue>,
    progress: Progress,
    status: Status,
    awaits_transaction: bool,
    paused: bool,
    /// Whether it is in `Consumer::order`.
    listed: bool,
    next: Arc<AtomicI64>,
}

pub(super) struct Consumer {
    assigned: Vec<Assigned>,
    /// The partitions that have records, or may have, by watermark and then by index.
    order: BinaryHeap<Reverse<(Timestamp, usize)>>,
    unfinished: usize,
    closing: bool,
    idle_timeout: Option<Duration>,
    /// Until when the end offsets can be relied on.
    recent_until: Option<Instant>,
    share: Share,
    reviewed: Instant,
    wakes: Receiver<Wake>,
    /// A wake-up that `wait` has taken from the channel.
    woken: Option<Wake>,
    monitor: Monitor,
    monitoring: Option<monitor::Running>,
}

impl Consumer {
    /// Connects, and adds every partition to `watermarks` before any is read.
    pub(super) fn open<T>(
        topics: &Topics,
        idle_timeout: Option<Duration>,
        watermarks: &mut impl Watermarks<T>,
    ) -> Result<Self> {
        topics.check()?;
        let client = Client::new(topics, &config::monitoring(topics)?)?;
        let partitions = client.retrying(|timeout| client.partitions(&topics.names, timeout))?;
        let share = Share::among(partitions.len());
        let fetching = Client::new(topics, &config::fetching(topics, share)?)?;
        let saved: Vec<_> =
            partitions.iter().map(|it| watermarks.add(it)).collect::<Result<_>>()?;
        if let Some(name) = watermarks.left_over() {
            return Err(KafkaError::UnknownPartition(name));
        }
        let mut plans = start::plan(topics, &fetching, &client, &partitions, saved)?;
        let (waker, wakes) = unbounded();
        let queues = continuity::begin(topics, &fetching, &mut plans, &waker)?;

        let entries = plans.iter();
        let entries =
            entries.map(|it| Entry::new(it.partition.clone(), it.position.next, it.extent.end));
        let losses = plans.iter().filter_map(|it| it.loss.clone()).collect();
        let state = Mutex::new(State { partitions: entries.collect(), losses, ..State::default() });
        let monitor = Monitor {
            client,
            fetching,
            shared: Arc::new(Shared { state, waker, changed: AtomicBool::new(false) }),
            topics: topics.names.clone(),
            partitions,
            discovers: !topics.until_end,
            interval: topics.interval,
        };
        let mut consumer = Self {
            assigned: Vec::new(),
            order: BinaryHeap::new(),
            unfinished: 0,
            closing: false,
            idle_timeout,
            recent_until: None,
            share,
            reviewed: Instant::now(),
            wakes,
            woken: None,
            monitor,
            monitoring: None,
        };
        for (plan, queue) in plans.iter().zip(queues) {
            consumer.assign(plan.position, queue, watermarks)?;
        }
        Ok(consumer)
    }

    pub(super) fn handle(&self) -> KafkaHandle {
        KafkaHandle(self.monitor.shared.clone())
    }

    /// The offsets after the records that have been passed on.
    pub(super) fn offsets(&self) -> Offsets {
        let mut offsets = Offsets::new();
        for Assigned { partition, progress, .. } in &self.assigned {
            offsets.insert_position(partition.clone(), progress.position);
        }
        offsets
    }

    /// The client that commits offsets.
    pub(super) fn committer(&self) -> &Client {
        &self.monitor.client
    }

    /// Starts the monitor, unless it has been started. It times silence on `clock`.
    pub(super) fn start(&mut self, clock: &Clock) -> Result<()> {
        if self.monitoring.is_none() {
            self.monitoring = Some(self.monitor.clone().spawn(clock.clone())?);
        }
        Ok(())
    }

    /// Starts on the next of the shared entries, which `watermarks` has already.
    fn assign<T>(
        &mut self,
        position: Position,
        queue: Option<Queue>,
        watermarks: &mut impl Watermarks<T>,
    ) -> Result<()> {
        let index = self.assigned.len();
        let (partition, end, next) = {
            let entry = &lock(&self.monitor.shared.state).partitions[index];
            (entry.partition.clone(), entry.end, entry.next.clone())
        };
        self.assigned.push(Assigned {
            partition,
            queue,
            progress: Progress::new(position, end),
            status: Status::Lagging,
            awaits_transaction: false,
            paused: false,
            listed: false,
            next,
        });
        self.unfinished += 1;
        watermarks.update(index, Status::Lagging, position)?;
        self.list(index, watermarks);
        Ok(())
    }

    /// Passes on what the monitor has learnt, and then at most one record.
    #[inline]
    pub(super) fn step<T>(
        &mut self,
        watermarks: &mut impl Watermarks<T>,
        decode: &mut impl FnMut(&Record<'_>) -> Decoded<T>,
    ) -> Result<Step> {
        while let Some(wake) = self.next_wake() {
            match wake {
                Wake::Fetched(index) => self.list(index, watermarks),
                Wake::Changed => self.refresh(watermarks)?,
            }
        }
        if self.closing || self.unfinished == 0 {
            return Ok(Step::Ended);
        }
        let Some(&Reverse((listed_at, index))) = self.order.peek() else {
            return Ok(Step::Waiting);
        };
        let assigned = &mut self.assigned[index];
        if assigned.paused {
            // If it is still paused and still first, the rest are further ahead.
            let standing = watermarks.standing(index);
            self.relist(standing);
            return Ok(if standing == (listed_at, true) { Step::Waiting } else { Step::Busy });
        }

        let progress = &mut assigned.progress;
        let fetched = assigned.queue.as_mut().map(|queue| queue.take(progress.position.next));
        match fetched.transpose()? {
            Some(Fetched::Record(record)) if progress.take(record.id()) => {
                let taken = decode(&record).map_err(|error| record.undecodable(error));
                if matches!(taken, Ok(Some(_))) {
                    progress.note_event();
                }
                let standing = watermarks.push(index, taken, progress.position)?;
                if standing.0 == Timestamp::MAX && !progress.position.is_finished() {
                    return Err(ended_early(&assigned.partition, progress.position));
                }
                self.relist(standing);
                self.report(index, false, watermarks)?;
            }
            Some(Fetched::Record(_)) => self.report(index, true, watermarks)?,
            Some(Fetched::End(offset)) => {
                progress.reach_end(offset);
                self.report(index, true, watermarks)?;
            }
            Some(Fetched::Nothing) if progress.expects_more() => return Ok(Step::Waiting),
            Some(Fetched::Nothing) | None => {
                assigned.listed = false;
                self.order.pop();
                self.report(index, false, watermarks)?;
            }
        }
        Ok(Step::Busy)
    }

    #[inline]
    fn next_wake(&mut self) -> Option<Wake> {
        // `try_recv` has a fence even when the channel is empty, as it is for most records.
        if self.woken.is_none() && !self.wakes.is_empty() {
            self.woken = self.wakes.try_recv().ok();
        }
        self.woken.take()
    }

    /// Sleeps until there may be something to do, or for `timeout`.
    pub(super) fn wait(&mut self, timeout: Duration) {
        self.woken = self.woken.take().or_else(|| self.wakes.recv_timeout(timeout).ok());
    }

    /// Reviews the queues, and makes every partition lag if the brokers have not answered lately. It
    /// is apart from `step` because reading the clock for each record is slow.
    #[inline]
    pub(super) fn tick<T>(
        &mut self,
        now: Instant,
        watermarks: &mut impl Watermarks<T>,
    ) -> Result<()> {
        if now > self.reviewed + REVIEW_EVERY {
            self.reviewed = now;
            for Assigned { queue, progress, .. } in &mut self.assigned {
                queue.iter_mut().try_for_each(|it| it.review(progress.lag(), self.share))?;
            }
        }
        match self.recent_until {
            Some(until) if now > until => self.suspend(watermarks),
            _ => Ok(()),
        }
    }

    /// Makes every partition lag, since records may pile up unseen, until the next step.
    pub(super) fn suspend_for_a_step<T>(
        &mut self,
        watermarks: &mut impl Watermarks<T>,
    ) -> Result<()> {
        self.monitor.shared.change(|_| {});
        self.suspend(watermarks)
    }

    fn suspend<T>(&mut self, watermarks: &mut impl Watermarks<T>) -> Result<()> {
        self.recent_until = None;
        (0..self.assigned.len()).try_for_each(|index| self.report(index, false, watermarks))
    }

    #[cold]
    fn refresh<T>(&mut self, watermarks: &mut impl Watermarks<T>) -> Result<()> {
        let shared = &self.monitor.shared;
        // Before the state is read, so that a later change sends another wake-up.
        shared.changed.swap(false, Ordering::AcqRel);
        let mut state = lock(&shared.state);
        state.failure.take().map_or(Ok(()), Err)?;
        let until = state.checked.map(|checked| checked + 2 * self.monitor.interval + GRACE);
        self.recent_until = until.filter(|&until| Instant::now() <= until);
        self.closing = state.closing;
        let ends: Vec<End> = state.partitions.iter().map(|entry| entry.end).collect();
        let new = state.partitions[self.assigned.len()..].iter();
        let new: Vec<_> = new.map(|entry| entry.partition.clone()).collect();
        drop(state);

        for partition in new {
            watermarks.add(&partition)?;
            let Monitor { shared, fetching, .. } = &self.monitor;
            let (waker, index) = (shared.waker.clone(), self.assigned.len());
            let queue = Queue::assign(fetching, &partition, 0, waker, index)?;
            let marks = Marks { topic: fetching.topic_id(&partition), last: None };
            self.assign(Position { next: 0, stop: None, marks }, Some(queue), watermarks)?;
        }
        // Those that lag come first, or one that idles could let the watermark past them.
        for (index, end) in ends.into_iter().enumerate() {
            let Assigned { partition, progress, .. } = &mut self.assigned[index];
            progress.hear(end);
            if let Some(stop) = progress.lost_stop() {
                let (partition, offset) = (partition.clone(), end.offset);
                let reason = format!("the log has been cut short there, and once reached {stop}");
                return Err(KafkaError::OffsetOutOfRange { partition, offset, reason });
            }
            if self.status(index) != Status::Idle {
                self.report(index, false, watermarks)?;
            }
            if self.assigned[index].progress.expects_more() {
                self.list(index, watermarks);
            }
        }
        (0..self.assigned.len()).try_for_each(|index| self.report(index, false, watermarks))
    }

    #[inline]
    fn status(&self, index: usize) -> Status {
        self.assigned[index].progress.status(self.recent_until.is_some(), self.idle_timeout)
    }

    /// Tells `watermarks` of the partition if its status has changed or it has `moved` with no event.
    #[inline]
    fn report<T>(
        &mut self,
        index: usize,
        moved: bool,
        watermarks: &mut impl Watermarks<T>,
    ) -> Result<()> {
        let (status, assigned) = (self.status(index), &mut self.assigned[index]);
        assigned.next.store(assigned.progress.position.next, Ordering::Relaxed);
        if assigned.progress.awaits_transaction() != assigned.awaits_transaction {
            assigned.awaits_transaction = !assigned.awaits_transaction;
            report_transaction(assigned, &mut lock(&self.monitor.shared.state).partitions[index]);
        }
        if status != assigned.status || moved {
            if (assigned.status, status) == (Status::Idle, Status::CaughtUp) {
                // An outage that was over before we looked ends idleness, as a backlog would.
                watermarks.update(index, Status::Lagging, assigned.progress.position)?;
            }
            assigned.status = status;
            watermarks.update(index, status, assigned.progress.position)?;
            lock(&self.monitor.shared.state).partitions[index].status = status;
            if status == Status::Finished {
                (assigned.queue, assigned.paused) = (None, false);
                self.unfinished -= 1;
            }
        }
        Ok(())
    }

    fn list<T>(&mut self, index: usize, watermarks: &mut impl Watermarks<T>) {
        let assigned = &mut self.assigned[index];
        if !assigned.listed && assigned.status != Status::Finished {
            let (watermark, paused) = watermarks.standing(index);
            (assigned.listed, assigned.paused) = (true, paused);
            self.order.push(Reverse((watermark, index)));
        }
    }

    /// Moves the first partition to its new place.
    #[inline]
    fn relist(&mut self, (watermark, paused): Standing) {
        if let Some(mut first) = self.order.peek_mut() {
            self.assigned[first.0.1].paused = paused;
            first.0.0 = watermark;
        }
    }
}

#[cold]
fn report_transaction(assigned: &Assigned, entry: &mut Entry) {
    entry.awaits_transaction = assigned.awaits_transaction;
    if assigned.awaits_transaction {
        let (offset, partition) = (assigned.progress.position.next, &assigned.partition);
        tracing::warn!(
            "waiting for the open transaction at offset {offset} of `{partition}` to end"
        );
    }
}

/// Treating the partition as finished would drop the rest of it without a word.
#[cold]
fn ended_early(partition: &TopicPartition, position: Position) -> KafkaError {
    KafkaError::Read {
        subject: format!("`{partition}` after offset {}", position.next - 1),
        reason: "that record took its watermark to the end of time; check that times are in \
                 milliseconds, or use a guard"
            .into(),
    }
}
