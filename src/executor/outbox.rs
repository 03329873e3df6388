use super::control::Control;
use super::relay::Receipt;
use super::scheduler::{Address, Payload, Task, Work};
use super::{AnyKey, JobError};
use crate::sync::Arc;
use crate::{Batch, Bundle, CollectionId, Commit, Committer, Error, Timestamp, TransformId};

/// Events on their way to one shard, before the engine has counted them.
pub(super) struct Parcel {
    pub(super) to: Address,
    pub(super) collection: CollectionId,
    pub(super) earliest: Timestamp,
    pub(super) payload: Payload,
}

/// One result in the making, which goes to the engine as one batch and only then to the queues.
pub(super) struct Outbox {
    pub(super) parcels: Vec<Parcel>,
    /// Its commits have no outputs, and at most one has a remainder.
    pub(super) batch: Batch<AnyKey>,
    pub(super) receipt: Option<Arc<Receipt>>,
    /// Whether the consumers had room for more when outputs were last queued.
    pub(super) has_room: bool,
    /// How many more timers the engine has because of events, for the scheduler's debt.
    pub(super) added_timers: usize,
    committer: Committer<AnyKey>,
    tasks: Vec<Task>,
}

impl Outbox {
    pub(super) fn new(committer: Committer<AnyKey>) -> Self {
        Self {
            parcels: Vec::new(),
            batch: Batch::new(),
            receipt: None,
            has_room: true,
            added_timers: 0,
            committer,
            tasks: Vec::new(),
        }
    }

    /// Sends everything as a result of `transform`, and returns the remainder if there is one.
    pub(super) fn send(
        &mut self,
        transform: TransformId,
        control: &Control,
    ) -> Result<Option<Bundle>, JobError> {
        // First, so that it is not kept if the commit is refused.
        let receipt = self.receipt.take();
        if !self.parcels.is_empty() {
            let output = |commit: Commit<_>, p: &Parcel| commit.output(p.collection, p.earliest);
            self.batch.commits.push(self.parcels.iter().fold(Commit::on(transform), output));
        }
        if let Err(refused) = self.committer.commit_batch(&mut self.batch) {
            let name = control.started().graph().transform_name(transform).unwrap_or_default();
            return Err(match refused.error().clone() {
                error @ Error::Stopped(_) => error.into(),
                error => JobError::failed(name, error),
            });
        }
        let tokens = self.batch.outputs.drain(..);
        self.tasks.extend(self.parcels.drain(..).zip(tokens).map(|(parcel, token)| Task {
            to: parcel.to,
            work: Work::Events(token, parcel.payload),
            receipt: receipt.clone(),
        }));
        if !self.tasks.is_empty() {
            self.has_room = control.scheduler.submit(transform.index(), &mut self.tasks);
        }
        Ok(self.batch.remainders.pop())
    }
}
