//! The operators that are running, and all that happens to them only now and then: starting,
//! barriers, ending and stopping. One lock guards it, and no batch takes that lock.

mod barriers;
mod explain;
mod start;
mod stop;

use std::collections::{BTreeMap, HashMap};
use std::task::Waker;

pub(super) use self::barriers::Outcome;
pub(super) use self::start::{Declaration, Launch, Plan, Role};
pub use self::stop::GivenUp;

use self::barriers::{Passage, Progress};
use super::channel::ChannelId;
use super::checkpoint::Checkpoint;
use super::driver::Driver;
use super::error::Error;
use super::holder::Holder;
use super::mailbox::{AnyMailboxes, Deferred};
use super::source::Source;
use super::token::Token;
use crate::alignment::Alignment;
use crate::sync::{Arc, Mutex, OnceLock, lock};
use crate::{Bundle, CollectionId, Commit, Committer, Timestamp, TransformId};

pub(super) struct Registry {
    driver: Arc<Driver>,
    committer: Committer<Holder>,
    capacity: u64,
    queries: BTreeMap<String, Vec<TransformId>>,
    operators: BTreeMap<TransformId, Operator>,
    names: HashMap<String, TransformId>,
    /// Who writes each channel.
    producers: HashMap<ChannelId, (TransformId, CollectionId)>,
    /// Until the first queries start.
    restored: Option<Checkpoint>,

    /// The last barrier that has begun.
    barrier: u64,
    checkpoint: Option<Progress>,
    /// Those who wait for the checkpoint to end.
    waiting: Vec<Waker>,

    /// For whoever holds the lock to do once it has let go.
    pub(super) later: Deferred,
}

/// What all the tasks of a query share.
pub(super) struct QueryStatus {
    name: String,
    /// Set once, when it fails or is cancelled.
    pub(super) stopped: OnceLock<Error>,
}

/// A source, or an operator with inputs.
struct Operator {
    name: String,
    query: Arc<QueryStatus>,
    body: Body,
    /// Each input, with its producer.
    inputs: Vec<(ChannelId, TransformId)>,
    outputs: Vec<(ChannelId, CollectionId)>,
    /// Each operator that reads an output, with which of its inputs that is.
    consumers: Vec<(TransformId, usize)>,
    /// The inputs and subtasks that have not ended.
    open_inputs: Alignment,
    open_subtasks: Alignment,
    has_ended: bool,
    passage: Passage,
}

#[derive(Clone)]
enum Body {
    Source(Arc<Mutex<Source>>),
    Subtasks(Arc<dyn AnyMailboxes>),
}

impl Operator {
    fn mailboxes(&self) -> Option<&Arc<dyn AnyMailboxes>> {
        match &self.body {
            Body::Source(_) => None,
            Body::Subtasks(mailboxes) => Some(mailboxes),
        }
    }

    fn is_stopped(&self) -> bool {
        self.query.stopped.get().is_some()
    }
}

impl Registry {
    pub(super) fn new(driver: Arc<Driver>, capacity: u64, restored: Option<Checkpoint>) -> Self {
        Self {
            committer: driver.engine.committer(),
            driver,
            capacity,
            queries: BTreeMap::new(),
            operators: BTreeMap::new(),
            names: HashMap::new(),
            producers: HashMap::new(),
            barrier: restored.as_ref().map_or(0, Checkpoint::id),
            restored,
            checkpoint: None,
            waiting: Vec::new(),
            later: Deferred::default(),
        }
    }

    pub(super) fn find(&self, name: &str) -> Result<TransformId, Error> {
        self.names.get(name).copied().ok_or_else(|| Error::UnknownName { name: name.into() })
    }

    pub(super) fn contains(&self, operator: TransformId) -> bool {
        self.operators.contains_key(&operator)
    }

    /// The mailboxes of `consumer`, and which of its inputs `channel` is, unless it is gone.
    pub(super) fn route(
        &self,
        channel: ChannelId,
        consumer: TransformId,
    ) -> Option<(Arc<dyn AnyMailboxes>, usize)> {
        let operator = self.operators.get(&consumer)?;
        let input = operator.inputs.iter().position(|(input, _)| *input == channel)?;
        Some((operator.mailboxes()?.clone(), input))
    }

    /// The operator, unless its query has failed or been cancelled.
    fn running(&mut self, id: TransformId) -> Option<&mut Operator> {
        self.operators.get_mut(&id).filter(|operator| !operator.is_stopped())
    }

    pub(super) fn end_subtask(&mut self, id: TransformId, subtask: usize) {
        let Some(operator) = self.running(id) else { return };
        operator.open_subtasks.leave(subtask);
        let is_last = operator.open_subtasks.is_deserted();
        self.pass_if_aligned(id);
        if is_last {
            self.end(id);
        }
    }

    pub(super) fn finish_reader(&mut self, id: TransformId, reader: usize) -> Result<(), Error> {
        let Some(Operator { body: Body::Source(source), .. }) = self.running(id) else {
            return Ok(());
        };
        let mut source = lock(source);
        source.finish(reader)?;
        let is_last = source.has_ended();
        drop(source);
        self.pass_if_aligned(id);
        if is_last {
            self.end(id);
        }
        Ok(())
    }

    /// Tells the consumers that nothing more will come from `id`.
    fn end(&mut self, id: TransformId) {
        let Some(operator) = self.running(id) else { return };
        operator.has_ended = true;
        for (consumer, input) in operator.consumers.clone() {
            self.end_input(consumer, input);
        }
        self.driver.forget(id);
        self.save_as_ended(id);
    }

    fn end_input(&mut self, id: TransformId, input: usize) {
        let Some(operator) = self.running(id) else { return };
        operator.open_inputs.leave(input);
        let is_last = operator.open_inputs.is_deserted();
        self.admit_if_aligned(id);
        if is_last && let Some(mailboxes) = self.operators[&id].mailboxes() {
            mailboxes.end(&mut self.later);
        }
    }

    /// These commits are refused only if the engine has stopped, which the driver reports.
    fn hold(&mut self, id: TransformId, holder: Holder, at: Timestamp) {
        _ = self.committer.commit(Commit::on(id).key(holder).hold(at));
    }

    pub(super) fn release(&mut self, tokens: impl IntoIterator<Item = Token>) {
        for commit in tokens.into_iter().filter_map(Token::release) {
            _ = self.committer.commit(commit);
        }
    }

    fn complete(&mut self, tokens: impl IntoIterator<Item = Bundle>) {
        for token in tokens {
            _ = self.committer.commit(Commit::completing(token));
        }
    }
}
