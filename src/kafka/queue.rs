//! The records that librdkafka has fetched for one partition.
//!
//! librdkafka stops fetching a partition while its queue is full, so a partition is paused by not
//! reading it. Its own `pause` would throw the queue away, to be fetched again on each resume.
//!
//! That does not bound memory for a partition that is read slowly. Each queued record keeps alive the
//! whole response that it came in, with a megabyte of every other partition's backlog. So records that
//! will wait for long are copied, and librdkafka's `pause` keeps more from coming meanwhile.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use crossbeam_channel::Sender;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, OwnedMessage};

use super::client::{Client, list};
use super::config::Share;
use super::context::Context;
use super::error::Result;
use super::handle::Wake;
use super::record::Held;
use super::{KafkaError, Record, TopicPartition};

/// How many records are taken from librdkafka, and freed, at a time. Partitions take turns by the
/// record, and doing this by the record too would miss the cache for each.
const RUN: usize = 64;

/// How often [`Queue::review`] is called, and for how many such intervals a record may wait uncopied.
pub(super) const REVIEW_EVERY: Duration = Duration::from_millis(250);
const REVIEWS_AHEAD: usize = 4;

const UNKNOWN_WORDING: &str = "this version of librdkafka does not say where a partition ends; build \
                               with the rdkafka-sys that waterline's Cargo.lock names";

type Run<'a> = Vec<BorrowedMessage<'a>>;

self_cell::self_cell!(
    struct Buffered {
        owner: PartitionQueue<Context>,
        #[covariant]
        dependent: Run,
    }
);

enum Interruption {
    End(i64),
    Error(Option<Code>, String),
}

pub(super) enum Fetched<'a> {
    Record(Record<'a>),
    /// There was nothing more to read at this offset.
    End(i64),
    Nothing,
}

/// Dropping it stops the fetching.
pub(super) struct Queue {
    partition: TopicPartition,
    /// These come before the run.
    copies: VecDeque<OwnedMessage>,
    /// The copy that was taken last, for its `Record` to borrow.
    lent: Option<OwnedMessage>,
    /// Whether librdkafka's `pause` is on. It is only while there are copies.
    paused: bool,
    /// How many records have been taken since the last review.
    pace: usize,
    buffered: Buffered,
    /// How many records of the run have been taken.
    taken: usize,
    /// What came after the run.
    interruption: Option<Interruption>,
    client: Client,
}

impl Queue {
    /// Starts fetching `partition` from `offset`. `waker` is told of `index` when there is something
    /// to take.
    pub(super) fn assign(
        client: &Client,
        partition: &TopicPartition,
        offset: i64,
        waker: Sender<Wake>,
        index: usize,
    ) -> Result<Self> {
        // Before it is assigned, so that no record goes to the consumer's own queue.
        let queue = client.consumer.split_partition_queue(partition.topic(), partition.partition());
        let mut queue =
            queue.ok_or_else(|| failed(partition, "the client has no queue for it".into()))?;
        queue.set_nonempty_callback(move || _ = waker.send(Wake::Fetched(index)));
        let queue = Self {
            partition: partition.clone(),
            copies: VecDeque::new(),
            lent: None,
            paused: false,
            pace: 0,
            buffered: Buffered::new(queue, |_| Vec::new()),
            taken: 0,
            interruption: None,
            client: client.clone(),
        };
        queue.fetch_from(offset)?;
        Ok(queue)
    }

    fn fetch_from(&self, offset: i64) -> Result<()> {
        let assignment = list([(&self.partition, Offset::Offset(offset))]);
        self.checked(self.client.consumer.incremental_assign(&assignment))
    }

    /// Drops what has been fetched, and starts again at `offset`. It is for before any review.
    pub(super) fn restart_at(&mut self, offset: i64) -> Result<()> {
        let own = list([(&self.partition, Offset::Invalid)]);
        self.checked(self.client.consumer.incremental_unassign(&own))?;
        self.buffered.with_dependent_mut(|_, run| run.clear());
        (self.taken, self.interruption) = (0, None);
        self.fetch_from(offset)
    }

    /// Takes what is first in the queue, without waiting. `next` is the offset that is expected.
    #[inline]
    pub(super) fn take(&mut self, next: i64) -> Result<Fetched<'_>> {
        if let Some(copy) = self.copies.pop_front() {
            self.set_paused(self.paused && !self.copies.is_empty())?;
            self.pace += 1;
            let message = Held::Copied(self.lent.insert(copy));
            return Ok(Fetched::Record(Record { partition: &self.partition, message }));
        }
        if !self.has_record(next)? {
            return Ok(match self.interruption.take() {
                Some(Interruption::End(offset)) => Fetched::End(offset),
                _ => Fetched::Nothing,
            });
        }
        let message = Held::Borrowed(&self.buffered.borrow_dependent()[self.taken]);
        (self.taken, self.pace) = (self.taken + 1, self.pace + 1);
        Ok(Fetched::Record(Record { partition: &self.partition, message }))
    }

    /// What [`take`](Self::take) would give. It is for before any review.
    pub(super) fn peek(&mut self, next: i64) -> Result<Fetched<'_>> {
        if !self.has_record(next)? {
            return Ok(match self.interruption {
                Some(Interruption::End(offset)) => Fetched::End(offset),
                _ => Fetched::Nothing,
            });
        }
        let message = Held::Borrowed(&self.buffered.borrow_dependent()[self.taken]);
        Ok(Fetched::Record(Record { partition: &self.partition, message }))
    }

    /// Whether a record comes first in the run, which is refilled if need be. If not, any interruption
    /// is an end of the partition.
    #[inline]
    fn has_record(&mut self, next: i64) -> Result<bool> {
        while self.taken == self.buffered.borrow_dependent().len() {
            match self.interruption.take() {
                Some(Interruption::Error(code, reason)) => self.judge(code, reason, next)?,
                end @ Some(Interruption::End(_)) => {
                    self.interruption = end;
                    return Ok(false);
                }
                None => {}
            }
            if !self.refill()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Copies the queue if, at the present pace, its end is far off. `lag` is how many records are
    /// unread. Fetching goes on before the copies run out, so that the reader need not wait for it.
    pub(super) fn review(&mut self, lag: usize, share: Share) -> Result<()> {
        let soon = REVIEWS_AHEAD * mem::take(&mut self.pace);
        if soon < lag.min(share.records) {
            self.copy(share)?;
        }
        self.copies.shrink_to(2 * self.copies.len());
        let must_pause = self.copies.len() > soon;
        if must_pause && !self.paused {
            self.set_paused(true)?;
            // librdkafka frees the records that a pause has made stale only when they are polled for.
            self.copy(Share::UNLIMITED)?;
        }
        self.set_paused(must_pause)
    }

    fn copy(&mut self, share: Share) -> Result<()> {
        let mut bytes = 0;
        loop {
            self.buffered.with_dependent_mut(|_, run| {
                let size = |it: &BorrowedMessage<'_>| it.key_len() + it.payload_len();
                bytes += run[self.taken..].iter().map(size).sum::<usize>();
                self.copies
                    .extend(run.drain(..).skip(mem::take(&mut self.taken)).map(|it| it.detach()));
            });
            let is_full = self.copies.len() >= share.records || bytes / 1024 >= share.kilobytes;
            if is_full || matches!(self.interruption, Some(Interruption::Error(..))) {
                return Ok(());
            }
            // An end of the partition matters only if nothing follows it.
            let end = self.interruption.take();
            if !self.refill()? {
                self.interruption = end;
                return Ok(());
            }
        }
    }

    /// librdkafka goes on after the last record that was polled, and fetches the others again.
    #[inline]
    fn set_paused(&mut self, paused: bool) -> Result<()> {
        if mem::replace(&mut self.paused, paused) == paused {
            return Ok(());
        }
        let (consumer, own) = (&self.client.consumer, list([(&self.partition, Offset::Invalid)]));
        self.checked(if paused { consumer.pause(&own) } else { consumer.resume(&own) })
    }

    fn checked(&self, result: KafkaResult<()>) -> Result<()> {
        result.map_err(|error| failed(&self.partition, self.client.describe(&error)))
    }

    /// Replaces the run and its interruption, and says whether anything has come.
    fn refill(&mut self) -> Result<bool> {
        let context = self.client.consumer.context();
        self.taken = 0;
        self.interruption = self.buffered.with_dependent_mut(|queue, run| {
            run.clear();
            while run.len() < RUN {
                match queue.poll(Duration::ZERO)? {
                    Ok(message) => run.push(message),
                    Err(ClientError::PartitionEOF(_)) => {
                        return Some(match context.take_end() {
                            Some(offset) => Interruption::End(offset),
                            None => Interruption::Error(None, UNKNOWN_WORDING.into()),
                        });
                    }
                    Err(error) => {
                        let (code, reason) = (error.rdkafka_error_code(), context.describe(&error));
                        return Some(Interruption::Error(code, reason));
                    }
                }
            }
            None
        });
        if self.buffered.borrow_dependent().is_empty() && self.interruption.is_none() {
            return Ok(false);
        }
        // After the poll and before any use, so that nothing of a new topic passes for the old one's.
        self.client.check_topics()?;
        Ok(true)
    }

    /// librdkafka tries again by itself after the errors of a broker or a connection. After most that
    /// it reports here it goes on with the next batch, so passing over one would lose records.
    #[cold]
    fn judge(&self, code: Option<Code>, reason: String, offset: i64) -> Result<()> {
        let partition = self.partition.clone();
        match code {
            // The monitor fails the source if the partition stays away.
            Some(Code::UnknownPartition | Code::UnknownTopic | Code::UnknownTopicOrPartition) => {
                Ok(())
            }
            // A broker's answer for one partition, after which the same offset is asked for again.
            Some(Code::RequestTimedOut | Code::NetworkException) => Ok(()),
            Some(Code::AutoOffsetReset) => {
                let reason = format!("it has been removed, or the log was cut short ({reason})");
                Err(KafkaError::OffsetOutOfRange { partition, offset, reason })
            }
            _ => {
                let subject = format!("`{partition}` at offset {offset}");
                let way_out = match code {
                    Some(Code::BadMessage) => "; the setting `check.crcs=false` reads it as it is",
                    _ => "",
                };
                let reason = reason + way_out;
                Err(KafkaError::Read { subject, reason })
            }
        }
    }
}

fn failed(partition: &TopicPartition, reason: String) -> KafkaError {
    KafkaError::Read { subject: format!("`{partition}`"), reason }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Unassigning is slower when there are many partitions. If this is refused, the
        // fetching stops anyway once the queue is full.
        if self.set_paused(true).is_ok() {
            // This frees what was queued.
            drop(self.buffered.borrow_owner().poll(Duration::ZERO));
        }
    }
}
