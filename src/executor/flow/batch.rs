//! Events on their way, and their places in the one order.

use std::any::Any;
use std::collections::BTreeMap;
use std::mem;

use crate::executor::Event;
use crate::sync::{Arc, Mutex, OnceLock, Weak, lock};
use crate::{Bundle, Timestamp};

/// How far the source had got. Whatever is made from an event inherits that event's stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    /// The source's watermark.
    pub(crate) watermark: Timestamp,
    /// Zero as the watermark gets there, even for an event, and odd between two events.
    number: u64,
}

impl Stamp {
    /// Of the event that has `index` others before it.
    pub(crate) fn event(watermark: Timestamp, index: u64) -> Self {
        Self { watermark, number: 2 * index + 2 }
    }

    /// Of the end of a batch, after `events` in all. Only the clock makes anything happen there.
    pub(crate) fn between(watermark: Timestamp, events: u64) -> Self {
        Self { watermark, number: 2 * events + 1 }
    }

    /// Of the moment at which the source's watermark passes `time`.
    pub(crate) fn passing(time: Timestamp) -> Self {
        Self { watermark: Timestamp::from_millis(time.as_millis() + 1), number: 0 }
    }

    /// Later than any other.
    pub(super) const END: Self = Self { watermark: Timestamp::MAX, number: u64::MAX };

    pub(super) fn is_between(self) -> bool {
        self.number % 2 == 1
    }
}

/// The place of a call among all the calls of its step, on whichever shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) stamp: Stamp,
    /// How many events the step had been given before it. Zero may stand for "none of this stamp".
    pub(crate) events: u64,
    /// A timer's time, or the end of time for an event.
    pub(crate) due: Timestamp,
    /// Orders timers of one time: the number of the latest event of the timer's key.
    pub(crate) rank: u64,
}

impl Position {
    pub(crate) const START: Self = Self::at(Stamp { watermark: Timestamp::MIN, number: 0 });

    /// The first with `stamp`.
    pub(crate) const fn at(stamp: Stamp) -> Self {
        Self { stamp, events: 0, due: Timestamp::MIN, rank: 0 }
    }
}

/// The events of a batch from the end of the run before up to `end`, of which there may be none.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) position: Position,
    pub(super) end: usize,
    /// After these events, the sender's watermark is the source's or this, whichever is less.
    pub(super) hold: Timestamp,
}

pub(crate) struct Batch {
    /// An [`Events`].
    pub(super) events: Box<dyn Any + Send + Sync>,
    pub(super) len: usize,
    /// Nothing that the sender makes later comes before the last of these.
    pub(super) runs: Vec<Run>,
    pub(super) _receipt: Option<Arc<Receipt>>,
}

impl Batch {
    fn typed<T: 'static>(&self) -> &Events<T> {
        self.events.downcast_ref().expect("a step is sent the type that it reads")
    }

    pub(crate) fn events<T: 'static>(&self) -> &[Event<T>] {
        &self.typed().list
    }
}

/// What is in a queue between two tasks.
pub(crate) enum Queued<M> {
    Work(M),
    /// What came before it is in the checkpoint that is being taken, and what follows is not.
    Barrier,
}

/// A batch for one consumer, with a token for each of that consumer's shards.
pub(crate) struct Message {
    pub(super) batch: Arc<Batch>,
    pub(super) tokens: Vec<Bundle>,
}

pub(super) struct Events<T> {
    pub(super) list: Vec<Event<T>>,
    /// Where to move the events that must outlive the batch, by index.
    pub(super) kept: Mutex<BTreeMap<usize, Arc<OnceLock<Event<T>>>>>,
}

impl<T> Drop for Events<T> {
    fn drop(&mut self) {
        for (index, place) in mem::take(&mut *lock(&self.kept)).into_iter().rev() {
            drop(place.set(self.list.swap_remove(index)));
        }
    }
}

/// One event that does not keep its batch alive. It cannot be cloned or taken while others read the
/// batch, so whoever drops the batch moves it here.
pub(crate) struct Kept<T> {
    batch: Weak<Batch>,
    index: usize,
    moved: Arc<OnceLock<Event<T>>>,
}

impl<T: 'static> Kept<T> {
    pub(crate) fn new((batch, index): (&Arc<Batch>, usize)) -> Self {
        let moved = lock(&batch.typed().kept).entry(index).or_default().clone();
        Self { batch: Arc::downgrade(batch), index, moved }
    }

    /// An event that was never in a batch.
    pub(crate) fn alone(event: Event<T>) -> Self {
        Self { batch: Weak::new(), index: 0, moved: Arc::new(event.into()) }
    }

    /// What [`event`](Self::event) needs: the batch, if that is still where the event is.
    pub(crate) fn pin(&self) -> Option<Arc<Batch>> {
        self.batch.upgrade()
    }

    pub(crate) fn event<'a>(&'a self, pin: &'a Option<Arc<Batch>>) -> &'a Event<T> {
        // With no batch, it has been moved, or another thread is about to move it.
        pin.as_ref().map_or_else(|| self.moved.wait(), |batch| &batch.events()[self.index])
    }
}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        Self { batch: self.batch.clone(), index: self.index, moved: self.moved.clone() }
    }
}

/// Called when the last step has let go of its batch.
pub(crate) struct Receipt(pub(crate) Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(receipt) = lock(&self.0).take() {
            receipt();
        }
    }
}
