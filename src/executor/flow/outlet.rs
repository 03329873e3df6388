//! One output of one shard.

use std::any::Any;

use super::batch::{Events, Run};
use super::{Batch, Message, Outbox, Position, Queued, Receipt};
use crate::executor::Event;
use crate::executor::schedule::Sender;
use crate::sync::Arc;
use crate::{CollectionId, Timestamp};

/// The way from one shard to one consumer.
#[derive(Clone)]
pub(crate) struct Edge {
    pub(crate) collection: CollectionId,
    pub(crate) sender: Sender<Queued<Message>>,
    /// How many shards the consumer has.
    pub(crate) shards: usize,
    /// The consumer goes by positions, and so must hear of progress even when there are no events.
    pub(crate) ordered: bool,
}

pub(crate) struct Outlet<T> {
    pub(crate) events: Vec<Event<T>>,
    pub(crate) receipt: Option<Arc<Receipt>>,
    runs: Vec<Run>,
    edges: Vec<Edge>,
    ordered: bool,
    /// The last run that was sent.
    sent: Run,
    /// The watermark that ordered consumers have from this sender.
    watermark: Timestamp,
    /// Made where the bounds on `T` are known, which a `Feed` does not have.
    erase: fn(Events<T>) -> Box<dyn Any + Send + Sync>,
}

/// An [`Outlet`], whatever its type.
pub(crate) trait AnyOutlet: Any + Send + Sync {
    fn has_room(&self) -> bool;
    fn is_ordered(&self) -> bool;
    fn mark(&mut self, position: Position, hold: Timestamp);
    fn pack(&mut self, outbox: &mut Outbox);
    fn send_barrier(&self);
    /// Forgets all that has not been packed.
    fn clear(&mut self);
}

impl<T: Send + Sync + 'static> Outlet<T> {
    pub(crate) fn new(edges: Vec<Edge>) -> Self {
        Self {
            events: Vec::new(),
            receipt: None,
            runs: Vec::new(),
            ordered: edges.iter().any(|edge| edge.ordered),
            edges,
            sent: Run { position: Position::START, end: 0, hold: Timestamp::MAX },
            watermark: Timestamp::MIN,
            erase: |events| Box::new(events),
        }
    }
}

impl<T> Outlet<T> {
    pub(crate) fn has_room(&self) -> bool {
        self.edges.iter().all(|edge| edge.sender.has_room())
    }

    pub(crate) fn is_read(&self) -> bool {
        !self.edges.is_empty()
    }

    /// All that was packed must have been sent.
    pub(crate) fn send_barrier(&self) {
        self.edges.iter().for_each(|edge| edge.sender.send(Queued::Barrier));
    }

    /// Says that the events up to `end` were made at `position`, after which the sender holds its
    /// watermark at `hold`.
    pub(crate) fn mark_to(&mut self, end: usize, position: Position, hold: Timestamp) {
        if !self.ordered {
            return;
        }
        let run = Run { position, end, hold };
        let (start, before) = match self.runs[..] {
            [.., before, _] => (before.end, before.hold),
            _ => (0, self.sent.hold),
        };
        match self.runs.last_mut() {
            // A run that only tells of progress is outdated by the next.
            Some(last)
                if last.hold == before && (last.end == start || last.position == position) =>
            {
                *last = run;
            }
            _ => self.runs.push(run),
        }
    }

    /// Moves what has gathered to `outbox`, as one batch.
    pub(crate) fn pack(&mut self, outbox: &mut Outbox) {
        let (len, receipt) = (self.events.len(), self.receipt.take());
        let unchanged =
            |run: &Run| (run.position, run.hold) == (self.sent.position, self.sent.hold);
        if len == 0 && self.runs.iter().all(unchanged) {
            return self.runs.clear();
        }
        // No step's watermark may pass what an event carries, and a very late event stalls nothing.
        let carried = self.events.iter().map(Event::watermark).min().unwrap_or(Timestamp::MAX);
        let before = self.watermark;
        if let Some(&last) = self.runs.last() {
            self.sent = last;
            self.watermark = before.max(last.position.stamp.watermark.min(last.hold));
        }
        let events =
            (self.erase)(Events { list: take_list(&mut self.events), kept: Default::default() });
        let runs = take_list(&mut self.runs);
        let batch = Arc::new(Batch { events, len, runs, _receipt: receipt });
        for edge in self.edges.iter().filter(|edge| edge.ordered || len > 0) {
            let earliest = if edge.ordered { carried.min(before) } else { carried };
            outbox.batches.push((batch.clone(), edge.clone(), earliest));
        }
    }
}

/// Takes `list`, and leaves room for another as long.
pub(crate) fn take_list<T>(list: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(list, Vec::with_capacity(list.len()))
}

impl<T: Send + Sync + 'static> AnyOutlet for Outlet<T> {
    fn has_room(&self) -> bool {
        self.has_room()
    }

    fn is_ordered(&self) -> bool {
        self.ordered
    }

    fn mark(&mut self, position: Position, hold: Timestamp) {
        self.mark_to(self.events.len(), position, hold);
    }

    fn pack(&mut self, outbox: &mut Outbox) {
        self.pack(outbox);
    }

    fn send_barrier(&self) {
        self.send_barrier();
    }

    fn clear(&mut self) {
        self.events.clear();
        self.runs.clear();
    }
}
