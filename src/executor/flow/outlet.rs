//! One output of one shard.

use std::any::Any;
use std::mem;

use super::batch::{Activity, Batch, Events, Queued, Receipt, Run};
use super::idleness::IdleEpochs;
use super::outbox::{Edge, Outbox, Outgoing};
use super::position::Position;
use crate::Timestamp;
use crate::executor::Event;
use crate::executor::control::Control;
use crate::executor::spares::Spares;
use crate::sync::Arc;

/// Add events, [mark](Self::mark) where they were made, and [pack](Self::pack) them.
pub(crate) struct Outlet<T> {
    pub(crate) events: Vec<Event<T>>,
    pub(crate) receipt: Option<Arc<Receipt>>,
    runs: Vec<Run>,
    edges: Vec<Edge>,
    /// What the consumers last heard.
    sent: Run,
    activity: Activity,
    epochs: IdleEpochs,
    /// The highest watermark that they have had from here.
    watermark: Timestamp,
    spare_events: Spares<Event<T>>,
    spare_runs: Spares<Run>,
    /// Made where the bounds on `T` are known, which a `Feed` does not have.
    erase: fn(&mut Self, &Control) -> Box<dyn Any + Send + Sync>,
}

/// An [`Outlet`], whatever its type.
pub(crate) trait AnyOutlet: Any + Send + Sync {
    fn has_room(&self) -> bool;
    fn is_read(&self) -> bool;
    fn mark(&mut self, position: Position, hold: Timestamp);
    fn pack(&mut self, activity: Activity, epochs: &IdleEpochs, outbox: &mut Outbox);
    fn send_barrier(&self);
    /// Forgets all that has not been packed, and gets ready for a bundle's events.
    fn begin(&mut self);
}

impl<T: Send + Sync + 'static> Outlet<T> {
    pub(crate) fn new(edges: Vec<Edge>) -> Self {
        Self {
            events: Vec::new(),
            receipt: None,
            runs: Vec::new(),
            edges,
            sent: Run::START,
            activity: Activity::Active,
            epochs: IdleEpochs::default(),
            watermark: Timestamp::MIN,
            spare_events: Spares::new(),
            spare_runs: Spares::new(),
            erase: |outlet, control| {
                let events = mem::take(&mut outlet.events);
                let list = outlet.spare_events.lend(events, |it| control.release_later(it));
                Box::new(Events { list, kept: Default::default() })
            },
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

    /// Where the lists of events come back to, once every consumer has finished with them.
    pub(crate) fn spares(&self) -> &Spares<Event<T>> {
        &self.spare_events
    }

    /// All that was packed must have been sent.
    pub(crate) fn send_barrier(&self) {
        for edge in &self.edges {
            edge.sender.send(Queued::Barrier);
        }
    }

    /// Says that the events since the last mark were made at `position`, and that from there on the
    /// sender holds its watermark at `hold`.
    #[inline]
    pub(crate) fn mark(&mut self, position: Position, hold: Timestamp) {
        self.mark_to(self.events.len(), position, hold);
    }

    /// As [`mark`](Self::mark), for the events up to `end`.
    #[inline]
    pub(crate) fn mark_to(&mut self, end: usize, position: Position, hold: Timestamp) {
        let (start, hold_before) = match self.runs[..] {
            [.., before, _] => (before.end, before.hold),
            _ => (0, self.sent.hold),
        };
        let run = Run { position, end, hold };
        match self.runs.last_mut() {
            // A run that leaves the hold alone is taken into the next if it is empty, or at one position.
            Some(last)
                if last.hold == hold_before && (last.end == start || last.position == position) =>
            {
                *last = run;
            }
            _ => self.runs.push(run),
        }
    }

    /// Sets the hold for the events from `start` on, which is where the last mark was. They will be
    /// marked with `next`, which after a union can be earlier than that mark.
    pub(crate) fn hold_from(&mut self, start: usize, next: Position, hold: Timestamp) {
        let last = self.runs.last().unwrap_or(&self.sent);
        if last.hold != hold {
            self.mark_to(start, last.position.min(next), hold);
        }
    }

    /// Moves what has gathered to `outbox`, as one batch for each consumer to whom it is news. Every
    /// event must have been marked.
    pub(crate) fn pack(&mut self, activity: Activity, epochs: &IdleEpochs, outbox: &mut Outbox) {
        if self.runs.is_empty() {
            self.runs.push(Run { end: 0, ..self.sent });
        }
        let (len, sent) = (self.events.len(), self.sent);
        let moves_time = |run: &Run| {
            run.hold != sent.hold || run.position.stamp.watermark != sent.position.stamp.watermark
        };
        let is_news = len > 0
            || activity != self.activity
            || *epochs != self.epochs
            || self.runs.iter().any(moves_time);

        outbox.events += len as u64;
        let control = &outbox.control;
        let runs = mem::replace(&mut self.runs, self.spare_runs.take());
        let batch = Arc::new(Batch {
            events: (self.erase)(self, control),
            len,
            runs: self.spare_runs.lend(runs, |it| control.release_later(it)),
            activity,
            epochs: epochs.clone(),
            _receipt: self.receipt.take(),
        });
        self.sent = batch.last_run();
        self.activity = activity;
        self.epochs = epochs.clone();
        // Until the batch is processed, the engine must keep the consumer where it was.
        let earliest = self.watermark;
        self.watermark = earliest.max(self.sent.watermark());
        for edge in &self.edges {
            if is_news || edge.is_ordered && self.sent.position != sent.position {
                outbox.outgoing.push(Outgoing {
                    batch: batch.clone(),
                    edge: edge.clone(),
                    earliest,
                });
            }
        }
    }
}

impl<T: Send + Sync + 'static> AnyOutlet for Outlet<T> {
    fn has_room(&self) -> bool {
        self.has_room()
    }

    fn is_read(&self) -> bool {
        self.is_read()
    }

    fn mark(&mut self, position: Position, hold: Timestamp) {
        self.mark(position, hold);
    }

    fn pack(&mut self, activity: Activity, epochs: &IdleEpochs, outbox: &mut Outbox) {
        self.pack(activity, epochs, outbox);
    }

    fn send_barrier(&self) {
        self.send_barrier();
    }

    fn begin(&mut self) {
        self.runs.clear();
        self.events = self.spare_events.take();
    }
}
