//! Starts fetching, and checks that each partition still has the log that its position is in.
//!
//! The topic's id shows a topic that has been made again. A log that has lost its end keeps its id, so
//! the last record that was read is fetched again and compared. That also gives librdkafka a leader
//! epoch, without which it does not notice such a loss later on.
//!
//! That record may be gone from a healthy topic. If retention has removed it, the earliest offset says
//! so. Otherwise only compaction can have, and the topic's settings are asked for.

use std::collections::HashMap;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::client::Client;
use super::compaction::is_compacted;
use super::error::Result;
use super::handle::Wake;
use super::position::{Position, RecordId};
use super::queue::{Fetched, Queue};
use super::start::{Extent, Planned};
use super::{AfterLoss, KafkaError, Topics};
use crate::sync::{Instant, thread};

/// The least time that a partition's first fetch is given, since it may be megabytes.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns each partition's queue, unless it has finished. The positions are given their marks, and are
/// moved if a loss is accepted.
pub(super) fn begin(
    topics: &Topics,
    fetching: &Client,
    plans: &mut [Planned],
    waker: &Sender<Wake>,
) -> Result<Vec<Option<Queue>>> {
    fetching.retrying(|timeout| fetching.partitions(&topics.names, timeout))?;
    fetching.check_topics()?;

    // All are assigned before any is waited for, so that they share their fetches.
    let mut queues = Vec::new();
    for (index, plan) in plans.iter_mut().enumerate() {
        let topic = fetching.topic_id(&plan.partition);
        let loss = match (plan.position.marks.topic, topic) {
            (Some(saved), Some(found)) if saved != found => {
                Some(KafkaError::TopicReplaced(plan.partition.topic().into()))
            }
            _ => out_of_range(plan),
        };
        if let Some(loss) = loss {
            accept(topics.after_loss, plan, loss)?;
        }
        plan.position.marks.topic = topic;
        let from = look_back_to(plan).unwrap_or(plan.position.next);
        let assign = || Queue::assign(fetching, &plan.partition, from, waker.clone(), index);
        queues.push((!plan.is_over).then(assign).transpose()?);
    }

    let mut check = Check { topics, fetching, compacted: HashMap::new() };
    for (plan, queue) in plans.iter_mut().zip(&mut queues) {
        if let Some(queue) = queue
            && let Some(loss) = check.last_record(plan, queue)?
        {
            accept(topics.after_loss, plan, loss)?;
            queue.restart_at(plan.position.next)?;
        }
        if plan.position.is_finished() {
            *queue = None;
        }
    }
    Ok(queues)
}

fn out_of_range(plan: &Planned) -> Option<KafkaError> {
    let Position { next, stop, marks } = plan.position;
    let Extent { earliest, readable, end } = plan.extent;
    let reason = if plan.is_over {
        return None;
    } else if next < 0 {
        "offsets count from 0".into()
    } else if next < earliest {
        format!("the records before offset {earliest} have been removed")
    } else if next > end || stop.is_some_and(|stop| stop > end) {
        format!("the partition ends at offset {end}")
    } else if marks.last.is_some_and(|last| last.offset >= readable) {
        format!("what was read from offset {readable} on is now behind an open transaction")
    } else {
        return None;
    };
    Some(lost(plan, reason))
}

fn lost(plan: &Planned, reason: String) -> KafkaError {
    let (partition, offset) = (plan.partition.clone(), plan.position.next);
    KafkaError::OffsetOutOfRange { partition, offset, reason }
}

/// Moves the position as `after_loss` says, or fails with `loss`.
fn accept(after_loss: AfterLoss, plan: &mut Planned, loss: KafkaError) -> Result<()> {
    let Position { next, stop, marks } = plan.position;
    let Extent { earliest, end, .. } = plan.extent;
    plan.position = match after_loss {
        AfterLoss::Fail => return Err(loss),
        AfterLoss::Earliest if plan.is_over => {
            return Err(KafkaError::Settings(format!(
                "`{}` has been read to its end, and cannot be read again; start without the checkpoint",
                plan.partition
            )));
        }
        AfterLoss::Earliest => Position::new(earliest, stop.map(|_| end)),
        AfterLoss::Nearest if plan.is_over => Position::new(next, stop),
        AfterLoss::Nearest => {
            Position::new(next.min(end).max(earliest), stop.map(|it| it.min(end)))
        }
    };
    plan.position.marks.topic = marks.topic;
    let cause = match loss {
        KafkaError::OffsetOutOfRange { reason, .. } => reason,
        _ => "the topic has been replaced".into(),
    };
    let (partition, moved_to) = (&plan.partition, plan.position.next);
    let loss = format!("`{partition}` goes on from offset {moved_to}, and was at {next}: {cause}");
    tracing::warn!("{loss}");
    plan.loss = Some(loss);
    Ok(())
}

/// The offset of the record to fetch again, if the broker can give it. A position that has no last
/// record takes the one before it on trust, so that a later loss shows.
fn look_back_to(plan: &Planned) -> Option<i64> {
    let offset = plan.position.marks.last.map_or(plan.position.next - 1, |last| last.offset);
    (plan.extent.earliest..plan.extent.readable).contains(&offset).then_some(offset)
}

struct Check<'a> {
    topics: &'a Topics,
    fetching: &'a Client,
    /// What the brokers have said of each topic that they were asked about.
    compacted: HashMap<String, Option<bool>>,
}

impl Check<'_> {
    /// Takes the record that was fetched again from `queue`, and returns the loss that it shows.
    fn last_record(&mut self, plan: &mut Planned, queue: &mut Queue) -> Result<Option<KafkaError>> {
        let Some(offset) = look_back_to(plan) else { return Ok(None) };
        let saved = plan.position.marks.last.take();
        let found = match self.fetch(queue, offset) {
            Ok(found) => found,
            // Retention has only just removed it.
            Err(KafkaError::OffsetOutOfRange { .. }) => {
                return queue.restart_at(plan.position.next).map(|()| None);
            }
            // It may be the damaged batch that the caller has chosen to start after.
            Err(KafkaError::Read { .. }) if saved.is_none() => {
                return queue.restart_at(plan.position.next).map(|()| None);
            }
            Err(error) => return Err(error),
        };
        plan.position.marks.last = found;
        let change = match (saved, found) {
            (Some(saved), Some(found)) if saved != found => "is another now",
            (Some(_), None) if !self.may_be_compacted(plan) => {
                "is gone, and the topic is not compacted"
            }
            _ => return Ok(None),
        };
        let reason = format!(
            "the record that was read at offset {offset} {change}, so the log has been cut short or \
             replaced"
        );
        Ok(Some(lost(plan, reason)))
    }

    /// Waits for the first fetch of `queue`, and takes the record at `offset` if that has it.
    fn fetch(&self, queue: &mut Queue, offset: i64) -> Result<Option<RecordId>> {
        let (began, timeout) = (Instant::now(), self.topics.timeout.max(FETCH_TIMEOUT));
        loop {
            match queue.peek(offset)? {
                Fetched::Record(record) if record.offset() == offset => {
                    let found = record.id();
                    return queue.take(offset).map(|_| Some(found));
                }
                Fetched::Record(_) | Fetched::End(_) => return Ok(None),
                Fetched::Nothing if began.elapsed() > timeout => {
                    return Err(self
                        .fetching
                        .no_connection(format!("no records within {timeout:?}")));
                }
                Fetched::Nothing => thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    fn may_be_compacted(&mut self, plan: &Planned) -> bool {
        let topic = plan.partition.topic();
        let ask = || is_compacted(self.topics, topic);
        let answer = *self.compacted.entry(topic.into()).or_insert_with(ask);
        if answer.is_none() {
            tracing::warn!(
                "the last record that was read from `{}` is gone, and is taken to have been \
                 compacted; allow the client to describe the topic's settings to have that checked",
                plan.partition
            );
        }
        answer.unwrap_or(true)
    }
}
