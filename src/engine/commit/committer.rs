use std::{fmt, slice};

use super::batch::Batch;
use super::bundles::Bundles;
use super::checks::check_retiring;
use super::encoder::{Encoder, Tokens};
use super::extras;
use super::refused::{Refused, RefusedBatch};
use super::result::Commit;
use crate::engine::client::Client;
use crate::engine::error::Error;
use crate::engine::lane::{Appended, Entrance, Order, Writer};
#[cfg(feature = "serde")]
use crate::engine::lineage::CommitId;
use crate::engine::propagate::Request;
use crate::engine::wait::Wait;
use crate::sync::Arc;
use crate::tracker::Key;

/// Sends [`Commit`]s to an engine. Make one for each thread, and keep it.
///
/// When a call returns, the commit is in this committer's own queue, so its new bundles may go to any thread
/// at once. It is applied even if the engine is being dropped or shut down, and becomes visible a
/// moment later; [`flush`](crate::Engine::flush) waits for that.
///
/// Committing is lock-free: a thread that stops in the middle of it holds up no other's commit.
/// `commit` and `commit_batch` wait only for [room](crate::EngineBuilder::queue_capacity) in that queue.
///
/// ```
/// use waterline::{Commit, Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let lines = graph.collection("lines");
/// let read = graph.transform("read", &[], &[lines]);
/// let print = graph.transform("print", &[lines], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
///
/// let mut committer = engine.committer();
/// let [early, late] = [10, 20].map(Timestamp::from_millis);
/// let outputs = committer.commit(Commit::completing(position).output(lines, early).output(lines, late))?;
/// for line in outputs {
///     _ = committer.commit(Commit::completing(line))?;
/// }
/// engine.flush()?;
/// assert!(engine.watermarks(print)?.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Committer<K: Key> {
    client: Arc<Client<K>>,
    entrance: Arc<Entrance<K>>,
    encoder: Encoder<K>,
    writer: Writer<K>,
    /// The id of the last commit in an earlier lane.
    #[cfg(feature = "serde")]
    earlier_commit: CommitId,
    waking: Waking,
}

/// When a commit wakes the propagator, if it has to.
#[derive(Clone, Copy, PartialEq)]
enum Waking {
    AtOnce,
    Later,
    /// It was to be later, and is needed.
    Owed,
}

#[derive(Clone, Copy, PartialEq)]
enum IfFull {
    Wait,
    Refuse,
}

impl<K: Key> Committer<K> {
    pub(in crate::engine) fn new(client: Arc<Client<K>>) -> Self {
        let shared = client.shared();
        let entrance = shared.entrance.clone();
        extras::prepare_thread();
        // The gate first, since a new graph is published before its gate is opened.
        let writer = Writer::new(&entrance, entrance.gate());
        let graph = shared.published.graph();
        let encoder =
            Encoder::new(shared.engine(), graph, shared.allocator.clone(), shared.is_recorded);
        Self {
            waking: Waking::AtOnce,
            #[cfg(feature = "serde")]
            earlier_commit: shared.lineage.no_commit(),
            client,
            entrance,
            encoder,
            writer,
        }
    }

    /// Sends `commit`, waiting for room if the queue is full, and returns the bundles that it made.
    ///
    /// # Errors
    ///
    /// If the commit is not valid or the engine has stopped. It then comes back unchanged.
    #[inline(always)]
    pub fn commit(&mut self, commit: Commit<K>) -> Result<Bundles, Refused<K>> {
        self.send_one(commit, IfFull::Wait)
    }

    /// As [`commit`](Self::commit), but never waits for room.
    ///
    /// # Errors
    ///
    /// As `commit`, and with [`Error::Full`] if the queue is full.
    #[inline(always)]
    pub fn try_commit(&mut self, commit: Commit<K>) -> Result<Bundles, Refused<K>> {
        self.send_one(commit, IfFull::Refuse)
    }

    /// Sends the commits of `batch` as one, waiting for room if the queue is full, and adds the
    /// bundles that they made to it. Readers see all of them or none. [`Batch`] has an example.
    ///
    /// # Errors
    ///
    /// If any commit is not valid or the engine has stopped. The batch is then unchanged.
    pub fn commit_batch(&mut self, batch: &mut Batch<K>) -> Result<(), RefusedBatch> {
        self.send_many(batch, IfFull::Wait)
    }

    /// As [`commit_batch`](Self::commit_batch), but `hand_on` is given the accepted batch before the
    /// propagator is woken, which could take this thread's core. It must not wait for the engine.
    #[cfg(feature = "executor")]
    pub(crate) fn commit_batch_and(
        &mut self,
        batch: &mut Batch<K>,
        hand_on: impl FnOnce(&mut Batch<K>),
    ) -> Result<(), RefusedBatch> {
        self.waking = Waking::Later;
        let sent = self.commit_batch(batch);
        let waking = std::mem::replace(&mut self.waking, Waking::AtOnce);
        if sent.is_ok() {
            hand_on(batch);
        }
        if waking == Waking::Owed {
            self.client.shared().mailbox.notifier.wake_all();
        }
        sent
    }

    /// As [`commit_batch`](Self::commit_batch), but never waits for room.
    ///
    /// # Errors
    ///
    /// As `commit_batch`, and with [`Error::Full`] if the queue is full.
    pub fn try_commit_batch(&mut self, batch: &mut Batch<K>) -> Result<(), RefusedBatch> {
        self.send_many(batch, IfFull::Refuse)
    }

    /// As [`commit_batch`](Self::commit_batch), for async code on any runtime.
    ///
    /// # Errors
    ///
    /// As `commit_batch`.
    ///
    /// # Cancel safety
    ///
    /// The batch is sent whole in the poll that returns. Until then it is unchanged, so dropping the
    /// future loses nothing: send the batch again.
    pub async fn commit_async(&mut self, batch: &mut Batch<K>) -> Result<(), RefusedBatch> {
        loop {
            match self.try_commit_batch(batch) {
                Err(refused) if *refused.error() == Error::Full => {}
                result => return result,
            }
            self.when_room().await.map_err(|error| RefusedBatch::new(error, None))?;
        }
    }

    /// Ready once this committer's queue has had room for a `try_` call.
    pub fn when_room(&self) -> Wait {
        match self.client.shared().stopped() {
            Some(stopped) => Wait::failed(stopped.into()),
            None if self.writer.has_room(&self.entrance) => Wait::ready((), |()| ()),
            None => self.client.when_flushed(),
        }
    }

    /// The id of the last commit or batch that this committer sent. Before its first, it is one
    /// that every checkpoint includes.
    #[cfg(feature = "serde")]
    pub fn last_commit(&self) -> CommitId {
        let lineage = &self.client.shared().lineage;
        match self.writer.last_serial() {
            Some(serial) => lineage.commit(self.writer.gate().checkpoints(), serial),
            None => self.earlier_commit,
        }
    }

    /// Inlined, so that a commit of one op and its bundle stay in registers.
    #[inline(always)]
    fn send_one(&mut self, mut commit: Commit<K>, if_full: IfFull) -> Result<Bundles, Refused<K>> {
        if commit.key.is_none()
            && commit.hold.get().is_none()
            && self.is_ready()
            && let Some(only) = self.encoder.only_op(&commit)
        {
            let order = self.order_for(slice::from_ref(&commit));
            let appended = self.writer.append_op(&self.entrance, only.op(), order);
            if self.is_accepted(appended) {
                commit.spend();
                self.encoder.set_order(order);
                return Ok(Bundles::of(self.encoder.issue_for(only)));
            }
        }
        // A copy for the call to point at, so that the way above has no need of memory.
        let (mut commit, mut bundles) = (commit, Bundles::of(None));
        match self.send_any(&mut commit, &mut bundles, if_full) {
            Ok(()) => commit.spend(),
            Err(refused) => return Err(Refused::new(refused.into(), commit)),
        }
        drop(commit);
        Ok(bundles.in_order())
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        commit: &mut Commit<K>,
        bundles: &mut Bundles,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        let sent = self.send(slice::from_mut(commit), bundles, if_full);
        self.encoder.draft().shrink();
        sent
    }

    fn send_many(&mut self, batch: &mut Batch<K>, if_full: IfFull) -> Result<(), RefusedBatch> {
        let (commits, mut tokens) = batch.split();
        if commits.is_empty() {
            return Ok(());
        }
        let sent = self.send(commits, &mut tokens, if_full);
        self.encoder.draft().shrink();
        sent.inspect(|()| batch.spend())
    }

    /// On success the new tokens are in `tokens`, and the caller must spend those in `commits`.
    #[inline(always)]
    fn send(
        &mut self,
        commits: &mut [Commit<K>],
        tokens: &mut impl Tokens,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        loop {
            if !self.is_ready() {
                self.get_ready(if_full).map_err(|error| RefusedBatch::new(error, None))?;
            }
            if self.encoder.graph().has_retiring() {
                check_retiring(commits, self.encoder.graph())?;
            }
            if self.append(commits, tokens)? {
                return Ok(());
            }
        }
    }

    /// Says whether they were accepted. If not, their gate has closed, and all has been undone.
    #[inline(always)]
    fn append(
        &mut self,
        commits: &mut [Commit<K>],
        tokens: &mut impl Tokens,
    ) -> Result<bool, RefusedBatch> {
        let order = self.order_for(commits);
        self.encoder.set_order(order);
        self.encoder.encode(commits, tokens)?;
        let appended =
            self.writer.append(&self.entrance, self.encoder.draft(), commits.len(), order);
        let is_accepted = self.is_accepted(appended);
        if !is_accepted {
            self.encoder.undo(commits, tokens);
        }
        Ok(is_accepted)
    }

    #[inline(always)]
    fn is_ready(&mut self) -> bool {
        self.entrance.is_newest(self.writer.gate()) && self.writer.find_room(&self.entrance)
    }

    /// Also wakes the propagator, if it has to be.
    #[inline(always)]
    fn is_accepted(&mut self, appended: Appended) -> bool {
        if appended == Appended::Announced {
            match self.waking {
                Waking::AtOnce => self.client.shared().mailbox.notifier.wake_all(),
                Waking::Later | Waking::Owed => self.waking = Waking::Owed,
            }
        }
        appended != Appended::TakenBack
    }

    /// `lane::order` has the rule.
    #[inline(always)]
    fn order_for(&mut self, commits: &[Commit<K>]) -> Order {
        let (mut order, mut changes_keys) = (self.writer.order(), false);
        for commit in commits {
            let made_at = commit.bundle.maker().order;
            if made_at >= order && !self.encoder.has_lately_made(&commit.bundle) {
                order = made_at.next();
            }
            changes_keys |= commit.changes_key();
        }
        if changes_keys { self.writer.order_for_keys(&self.entrance, order) } else { order }
    }

    /// Goes on to the newest gate and graph, and finds room there.
    #[cold]
    fn get_ready(&mut self, if_full: IfFull) -> Result<(), Error> {
        loop {
            if !self.entrance.is_newest(self.writer.gate()) {
                self.follow_gate()?;
            }
            if self.writer.find_room(&self.entrance) {
                return Ok(());
            } else if if_full == IfFull::Refuse {
                return Err(Error::Full);
            }
            self.when_room().wait()?;
        }
    }

    /// The newest gate may not be open yet. This one then still is, and the graph may be either.
    fn follow_gate(&mut self) -> Result<(), Error> {
        if let Some(stopped) = self.client.shared().stopped() {
            return Err(stopped.into());
        }
        let gate = self.entrance.gate();
        if !Arc::ptr_eq(&gate, self.writer.gate()) {
            #[cfg(feature = "serde")]
            {
                self.earlier_commit = self.last_commit();
            }
            self.writer = Writer::new(&self.entrance, gate);
            self.encoder.give_up_ids();
        }
        self.encoder.set_graph(self.client.shared().published.graph());
        Ok(())
    }

    /// For a replay: sends `batch` as a committer did that went by `graph`, which may be an old one.
    #[cfg(feature = "trace")]
    pub(in crate::engine) fn commit_by(
        &mut self,
        graph: crate::graph::Graph,
        batch: &mut Batch<K>,
    ) -> Result<(), Error> {
        let (commits, mut tokens) = batch.split();
        loop {
            self.get_ready(IfFull::Wait)?;
            self.encoder.set_graph(graph.clone());
            if self.append(commits, &mut tokens)? {
                batch.spend();
                return Ok(());
            }
        }
    }
}

/// Another committer for the same engine.
impl<K: Key> Clone for Committer<K> {
    fn clone(&self) -> Self {
        Self::new(self.client.clone())
    }
}

impl<K: Key> Drop for Committer<K> {
    fn drop(&mut self) {
        let slots = self.encoder.take_slots();
        if !slots.is_empty() {
            // It wakes nobody: the slots can wait for the next round.
            _ = self.client.shared().mailbox.requests.push(Request::Slots(slots));
        }
    }
}

impl<K: Key> fmt::Debug for Committer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Committer").finish_non_exhaustive()
    }
}
