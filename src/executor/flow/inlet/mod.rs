//! All the inputs of one step, as one stream.

mod arrival;
mod head;
mod merge;
mod senders;

pub(crate) use self::senders::Queue;
use self::senders::Senders;
use super::stretch::Stretch;
use crate::executor::settings::Order;
use crate::sync::{Arc, Counter};
use crate::{Bundle, Timestamp};

pub(crate) struct Inlet {
    senders: Senders,
    order: Order,
    /// How many events and runs to merge at a time.
    bundle_size: usize,
    /// How many events the step has had, and its input watermark after them.
    events: u64,
    watermark: Timestamp,
    /// Counts the events of this run alone, for metrics.
    events_in: Arc<Counter>,
}

/// A stretch, and the tokens of the batches that end in it.
pub(crate) struct Input {
    pub(crate) stretch: Stretch,
    pub(crate) tokens: Vec<Bundle>,
}

impl Inlet {
    pub(crate) fn new(
        queues: Vec<Queue>,
        order: Order,
        bundle_size: usize,
        events_in: Arc<Counter>,
    ) -> Self {
        let senders = Senders::new(queues);
        Self { senders, order, bundle_size, events: 0, watermark: Timestamp::MIN, events_in }
    }

    /// Goes on from a checkpoint, by which the step had got at least so far.
    pub(crate) fn resume(&mut self, events: u64, watermark: Timestamp) {
        self.events = self.events.max(events);
        self.watermark = self.watermark.max(watermark);
    }

    /// What can be processed now.
    pub(crate) fn next(&mut self) -> Option<Input> {
        let mut stretch = Stretch::new(self.events, self.watermark);
        let keeps_stamps = self.order.keeps_stamps;
        let tokens = if self.order.is_followed && self.senders.len() > 1 {
            merge::fill(&mut stretch, &mut self.senders, keeps_stamps, self.bundle_size)
        } else {
            arrival::fill(&mut stretch, &mut self.senders, keeps_stamps)
        };
        if stretch.segments.is_empty() {
            return None;
        }
        stretch.activity = self.senders.activity();
        stretch.epochs = self.senders.epochs().clone();
        self.events += stretch.len() as u64;
        self.events_in.add(stretch.len() as u64);
        self.watermark = stretch.watermark_after;
        Some(Input { stretch, tokens })
    }

    /// Says whether every sender has come to a barrier, and if so lets them go on. Ask when there
    /// is nothing [next](Self::next).
    pub(crate) fn take_barrier(&mut self) -> bool {
        self.senders.take_barrier()
    }

    /// If not, there is no next stretch and no barrier to take until a sender sends more.
    pub(crate) fn may_have_more(&self) -> bool {
        self.senders.may_have_more()
    }
}
