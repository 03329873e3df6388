//! A barrier's way from the sources to the sinks.
//!
//! An operator *admits* a barrier to its mailboxes once it has come from every input, and *passes*
//! it once every subtask has. So it costs one step for each subtask, and none for each pair.
//!
//! Batches cannot overtake it, since a mailbox sets aside those of a sender that has passed.
//! Watermarks cannot either. The first task of an operator to pass leaves a hold. When the last has
//! passed, the hold becomes a token at each consumer, which stays until that one has passed too.

use std::collections::BTreeSet;
use std::mem;
use std::task::{Poll, Waker};

use super::{Body, Registry};
use crate::operator::checkpoint::{Checkpoint, SavedOperator};
use crate::operator::error::Error;
use crate::operator::holder::Holder;
use crate::sync::{Arc, Mutex, lock};
use crate::{Bundle, Commit, Timestamp, TransformId};

/// Where a checkpoint is left for the one who asked for it.
pub(in crate::operator) type Outcome = Arc<Mutex<Option<Result<Checkpoint, Error>>>>;

/// The checkpoint that is being taken.
pub(super) struct Progress {
    saved: Checkpoint,
    /// The operators that have yet to pass. One that started after the barrier began has no part.
    awaited: BTreeSet<TransformId>,
    /// Gone once a failure has been reported. The barrier still goes on through the other queries.
    outcome: Option<Outcome>,
}

/// The barrier at one operator.
pub(super) struct Passage {
    /// One from each input that the barrier has come from.
    pub(super) tokens: Vec<Bundle>,
    pub(super) is_admitted: bool,
    /// The least watermark of the tasks that have passed.
    hold: Timestamp,
    saved: SavedOperator,
}

impl Default for Passage {
    fn default() -> Self {
        Self {
            tokens: Vec::new(),
            is_admitted: false,
            hold: Timestamp::MAX,
            saved: SavedOperator::default(),
        }
    }
}

impl Registry {
    /// Begins a checkpoint, once no other is being taken.
    pub(in crate::operator) fn poll_begin(
        &mut self,
        waker: &Waker,
    ) -> Poll<Result<Outcome, Error>> {
        if let Some(failure) = self.operators.values().find_map(|it| it.query.stopped.get()) {
            return Poll::Ready(Err(failure.clone()));
        }
        if let Some(restored) = &self.restored {
            return Poll::Ready(Ok(Arc::new(Mutex::new(Some(Ok(restored.clone()))))));
        }
        if self.operators.is_empty() {
            return Poll::Ready(Err(Error::NoQuery));
        }
        if self.checkpoint.is_some() {
            self.wake_after_checkpoint(waker);
            return Poll::Pending;
        }

        self.barrier += 1;
        let outcome = Arc::new(Mutex::new(None));
        let operators = Vec::from_iter(self.operators.keys().copied());
        self.checkpoint = Some(Progress {
            saved: Checkpoint::new(self.barrier),
            awaited: operators.iter().copied().collect(),
            outcome: Some(outcome.clone()),
        });
        for id in operators {
            let Some(operator) = self.operators.get_mut(&id) else { continue };
            if operator.has_ended {
                self.save_as_ended(id);
            } else if let Body::Source(source) = &operator.body {
                operator.passage.hold = lock(source).begin_barrier(self.barrier);
                self.pass_if_aligned(id);
            }
        }
        self.finish_if_complete();
        Poll::Ready(Ok(outcome))
    }

    pub(in crate::operator) fn wake_after_checkpoint(&mut self, waker: &Waker) {
        if !self.waiting.iter().any(|waiting| waiting.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
    }

    /// A subtask has saved its state, and will send nothing earlier than `watermark`.
    pub(in crate::operator) fn pass_subtask(
        &mut self,
        id: TransformId,
        subtask: usize,
        watermark: Timestamp,
        saved: SavedOperator,
    ) {
        let Some(operator) = self.running(id) else { return };
        operator.open_subtasks.arrive(subtask);
        operator.passage.saved.add(saved);
        if watermark < operator.passage.hold {
            operator.passage.hold = watermark;
            self.hold(id, Holder::Barrier, watermark);
        }
        self.pass_if_aligned(id);
    }

    /// Sends the barrier on, if every task of the operator has passed it.
    pub(in crate::operator) fn pass_if_aligned(&mut self, id: TransformId) {
        let (Some(operator), Some(progress)) = (self.operators.get_mut(&id), &mut self.checkpoint)
        else {
            return;
        };
        if !progress.awaited.contains(&id) {
            return;
        }
        let name = operator.name.clone();
        if let Body::Source(source) = &operator.body {
            let Some(saved) = lock(source).take_saved() else { return };
            progress.saved.sources.insert(name, saved);
        } else if operator.open_subtasks.take_aligned() {
            progress.saved.operators.insert(name, mem::take(&mut operator.passage.saved));
        } else {
            return;
        }
        progress.awaited.remove(&id);

        let Passage { tokens, hold, .. } = mem::take(&mut operator.passage);
        let consumers = operator.consumers.clone();
        let mut commit = Commit::on(id).key(Holder::Barrier).release_hold();
        for &(_, collection) in &operator.outputs {
            commit = commit.output(collection, hold);
        }
        for token in self.committer.commit(commit).into_iter().flatten() {
            let is_awaited = progress.awaited.contains(&token.transform());
            match self.operators.get_mut(&token.transform()).filter(|_| is_awaited) {
                Some(consumer) => consumer.passage.tokens.push(token),
                None => _ = self.committer.commit(Commit::completing(token)),
            }
        }
        self.complete(tokens);
        for (consumer, input) in consumers {
            self.arrive(consumer, input);
        }
        self.finish_if_complete();
    }

    fn arrive(&mut self, id: TransformId, input: usize) {
        if self.checkpoint.as_ref().is_some_and(|progress| progress.awaited.contains(&id))
            && let Some(operator) = self.running(id)
        {
            operator.open_inputs.arrive(input);
            self.admit_if_aligned(id);
        }
    }

    pub(super) fn admit_if_aligned(&mut self, id: TransformId) {
        if let Some(operator) = self.operators.get_mut(&id)
            && operator.open_inputs.take_aligned()
            && let Body::Subtasks(mailboxes) = &operator.body
        {
            operator.passage.is_admitted = true;
            mailboxes.add_barrier(self.barrier, &mut self.later);
        }
    }

    /// An operator that ends before the barrier reaches it has sent all that it ever will.
    pub(super) fn save_as_ended(&mut self, id: TransformId) {
        let Some(progress) = &mut self.checkpoint else { return };
        if progress.awaited.remove(&id) {
            let operator = &self.operators[&id];
            let name = operator.name.clone();
            match &operator.body {
                Body::Source(source) => {
                    progress.saved.sources.insert(name, lock(source).without_readers());
                }
                Body::Subtasks(_) => {
                    progress.saved.operators.insert(name, SavedOperator::ended());
                }
            }
            self.finish_if_complete();
        }
    }

    /// Takes an operator that has stopped out of the checkpoint.
    pub(super) fn leave_checkpoint(&mut self, id: TransformId) {
        let Some(operator) = self.operators.get_mut(&id) else { return };
        let tokens = mem::take(&mut operator.passage).tokens;
        if let Some(progress) = &mut self.checkpoint {
            progress.awaited.remove(&id);
        }
        self.complete(tokens);
    }

    /// A checkpoint that lacks some state must not take the place of an earlier one that has it.
    pub(in crate::operator) fn fail_checkpoint(&mut self, failure: &Error) {
        if let Some(outcome) = self.checkpoint.as_mut().and_then(|it| it.outcome.take()) {
            *lock(&outcome) = Some(Err(failure.clone()));
        }
        self.later.wakers.append(&mut self.waiting);
    }

    pub(super) fn finish_if_complete(&mut self) {
        if let Some(progress) = self.checkpoint.take_if(|progress| progress.awaited.is_empty()) {
            if let Some(outcome) = progress.outcome {
                *lock(&outcome) = Some(Ok(progress.saved));
            }
            self.later.wakers.append(&mut self.waiting);
        }
    }
}
