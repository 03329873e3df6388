//! Committing a task's result, and then queueing its batches.

use super::batch::{Batch, Message, Queued};
use crate::executor::control::Control;
use crate::executor::schedule::Sender;
use crate::executor::{AnyKey, JobError};
use crate::sync::Arc;
use crate::{Bundle, CollectionId, Commit, Committer, Error, Timestamp, TransformId};

/// What a worker runs: a shard, a lane or a sink.
pub(crate) trait Task: Send {
    /// Does a bounded amount of work, and says whether there may be more to do at once.
    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError>;

    /// Is called once before any `run`, when nothing else can keep the job from starting.
    fn open(&mut self) -> Result<(), JobError> {
        Ok(())
    }
}

/// The way from one shard to one consumer.
#[derive(Clone)]
pub(crate) struct Edge {
    pub(crate) collection: CollectionId,
    pub(crate) sender: Sender<Queued<Message>>,
    /// How many shards the consumer has.
    pub(crate) shards: usize,
    /// The consumer goes by positions, and so must hear of each, even if the watermark is the same.
    pub(crate) is_ordered: bool,
}

/// A batch that waits for its tokens.
pub(super) struct Outgoing {
    pub(super) batch: Arc<Batch>,
    pub(super) edge: Edge,
    /// Where the tokens hold the consumer's watermark.
    pub(super) earliest: Timestamp,
}

/// One thread's result in the making. It goes to the engine as one, and only then to the queues.
pub(crate) struct Outbox {
    pub(crate) control: Arc<Control>,
    /// Its commits have no outputs.
    pub(crate) result: crate::Batch<AnyKey>,
    pub(super) outgoing: Vec<Outgoing>,
    /// How many events have been packed since the last send.
    pub(super) events: u64,
    committer: Committer<AnyKey>,
}

impl Outbox {
    pub(crate) fn new(control: &Arc<Control>) -> Self {
        Self {
            control: control.clone(),
            result: crate::Batch::new(),
            outgoing: Vec::new(),
            events: 0,
            committer: control.engine().committer(),
        }
    }

    pub(crate) fn complete(&mut self, tokens: impl IntoIterator<Item = Bundle>) {
        self.result.commits.extend(tokens.into_iter().map(Commit::completing));
    }

    /// Sends everything as a result of `transform`. The remainders are left in `result`.
    pub(crate) fn send(&mut self, transform: TransformId) -> Result<(), JobError> {
        let step = &self.control.started().steps[transform.index()];
        step.events_out.add(std::mem::take(&mut self.events));
        for Outgoing { edge, earliest, .. } in &self.outgoing {
            let mut commit = Commit::on(transform);
            for _ in 0..edge.shards {
                commit = commit.output(edge.collection, *earliest);
            }
            self.result.commits.push(commit);
        }
        let queue = |result: &mut crate::Batch<AnyKey>| {
            let mut tokens = result.outputs.drain(..);
            for Outgoing { batch, edge, .. } in self.outgoing.drain(..) {
                let tokens = tokens.by_ref().take(edge.shards).collect();
                edge.sender.send(Queued::Work(Message { batch, tokens }));
            }
        };
        if let Err(refused) = self.committer.commit_batch_and(&mut self.result, queue) {
            self.outgoing.clear();
            return Err(match refused.error().clone() {
                error @ Error::Stopped(_) => error.into(),
                error => JobError::failed(&step.name, error),
            });
        }
        Ok(())
    }
}
