//! What a source's reading thread shares with its monitor and its handles.

use std::fmt;

use crossbeam_channel::Sender;

use super::progress::End;
use super::{KafkaError, Status, TopicPartition};
use crate::sync::{Arc, AtomicBool, AtomicI64, Instant, Mutex, Ordering, lock};

/// Wakes the reading thread.
pub(super) enum Wake {
    /// The queue of the partition with this index is no longer empty.
    Fetched(usize),
    /// The [`State`] has changed.
    Changed,
}

pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) waker: Sender<Wake>,
    /// A `Wake::Changed` is on its way, so they do not pile up while the reader is blocked.
    pub(super) changed: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// By index. Only the monitor adds to it.
    pub(super) partitions: Vec<Entry>,
    /// When the end offsets were asked for, if the last question was answered.
    pub(super) checked: Option<Instant>,
    pub(super) problem: Option<String>,
    pub(super) failure: Option<KafkaError>,
    pub(super) closing: bool,
    pub(super) losses: Vec<String>,
}

pub(super) struct Entry {
    pub(super) partition: TopicPartition,
    pub(super) end: End,
    pub(super) status: Status,
    pub(super) awaits_transaction: bool,
    /// The offset to read next. The reading thread stores it for each record, without the lock.
    pub(super) next: Arc<AtomicI64>,
}

impl Entry {
    pub(super) fn new(partition: TopicPartition, next: i64, end: i64) -> Self {
        let next = Arc::new(AtomicI64::new(next));
        Self {
            partition,
            end: End::new(end),
            status: Status::Lagging,
            awaits_transaction: false,
            next,
        }
    }
}

impl Shared {
    pub(super) fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        if !self.changed.swap(true, Ordering::AcqRel) {
            // It is refused only if the reader is gone.
            let _ = self.waker.send(Wake::Changed);
        }
    }
}

/// Watches, closes or stops a Kafka source from any thread.
#[derive(Clone)]
pub struct KafkaHandle(pub(super) Arc<Shared>);

impl KafkaHandle {
    /// How far each partition has been read. It takes a lock, and asks no broker.
    pub fn stats(&self) -> Vec<PartitionStats> {
        let stats = |entry: &Entry| {
            let offset = entry.next.load(Ordering::Relaxed);
            let lag = (entry.end.offset - offset).try_into().unwrap_or(0);
            PartitionStats {
                partition: entry.partition.clone(),
                offset,
                lag,
                status: entry.status,
                awaits_transaction: entry.awaits_transaction,
            }
        };
        lock(&self.0.state).partitions.iter().map(stats).collect()
    }

    /// Why the brokers did not answer the last check, if they did not. The source goes on trying.
    pub fn outage(&self) -> Option<String> {
        lock(&self.0.state).problem.clone()
    }

    /// A sentence for each partition whose loss [was accepted](super::Topics::after_loss) at the start.
    pub fn losses(&self) -> Vec<String> {
        lock(&self.0.state).losses.clone()
    }

    /// Ends the input where it is, so that the watermark goes to the end of time and every window
    /// fires. A job cannot go on from there.
    pub fn close(&self) {
        self.0.change(|state| state.closing = true);
    }

    /// Fails the source with [`KafkaError::Stopped`]. What it has read runs its course: the windows
    /// that the watermark has passed fire, and no others. A job can go on from its last checkpoint.
    pub fn stop(&self) {
        self.0.change(|state| _ = state.failure.get_or_insert(KafkaError::Stopped));
    }
}

impl fmt::Debug for KafkaHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaHandle").field(&self.stats()).finish()
    }
}

/// One partition's line in [`KafkaHandle::stats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionStats {
    /// Its topic and number.
    pub partition: TopicPartition,
    /// The offset to read next.
    pub offset: i64,
    /// How far that is behind the end offset at the last check. Open transactions count.
    pub lag: u64,
    /// How it stands with its broker.
    pub status: Status,
    /// The source is to [stop at the end](super::Topics::until_end), and cannot get there until the
    /// transaction at `offset` is committed or aborted. The broker aborts it when it times out.
    pub awaits_transaction: bool,
}
