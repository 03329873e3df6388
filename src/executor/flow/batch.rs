//! What one task sends another.

use std::any::Any;
use std::collections::BTreeMap;
use std::mem;

use super::idleness::IdleEpochs;
use super::position::Position;
use crate::executor::Event;
use crate::executor::spares::Lent;
use crate::sync::{Arc, Mutex, OnceLock, lock};
use crate::{Bundle, Timestamp};

/// Events, if any, and how far their sender has got.
pub(crate) struct Batch {
    /// An [`Events`].
    pub(super) events: Box<dyn Any + Send + Sync>,
    pub(super) len: usize,
    /// There is at least one. Nothing that the sender makes later comes before the last.
    pub(super) runs: Lent<Run>,
    /// The sender's, after these events.
    pub(super) activity: Activity,
    pub(super) epochs: IdleEpochs,
    pub(super) _receipt: Option<Arc<Receipt>>,
}

/// The events of a batch from the end of the run before up to `end`, of which there may be none.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) position: Position,
    pub(super) end: usize,
    /// After these events, the sender's watermark is the position's or this, whichever is less.
    pub(super) hold: Timestamp,
}

impl Run {
    /// A sender that has said nothing yet holds everything back.
    pub(super) const START: Self = Self { position: Position::START, end: 0, hold: Timestamp::MIN };

    /// The sender's watermark after these events.
    pub(super) fn watermark(&self) -> Timestamp {
        self.position.stamp.watermark.min(self.hold)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Activity {
    #[default]
    Active,
    /// Every source behind it is idle or finished, so only its holds keep a consumer back.
    Idle,
    /// It will send nothing more but barriers.
    Ended,
}

impl Batch {
    pub(super) fn typed<T: 'static>(&self) -> &Events<T> {
        self.events.downcast_ref().expect("a step is sent the type that it reads")
    }

    pub(crate) fn events<T: 'static>(&self) -> &[Event<T>] {
        &self.typed().list
    }

    pub(super) fn last_run(&self) -> Run {
        *self.runs.last().expect("a batch has a run")
    }
}

pub(super) struct Events<T> {
    pub(super) list: Lent<Event<T>>,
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

/// Called when the last step has let go of its batch.
pub(crate) struct Receipt(pub(crate) Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(receipt) = lock(&self.0).take() {
            receipt();
        }
    }
}
