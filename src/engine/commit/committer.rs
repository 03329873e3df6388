use std::{array, fmt, mem};

use super::allocator::Reserve;
use super::channel::{Body, Message, Outbox};
use super::encoder::{Encoder, Tokens, check_retiring};
use super::extras::Extras;
use super::tickets::{Seen, Ticket};
use super::{Batch, Bundle, Bundles, Commit};
use crate::engine::propagate::mailbox::Request;
use crate::engine::shared::Shared;
use crate::engine::{Error, Refused, RefusedBatch, Wait};
use crate::graph::Graph;
use crate::sync::Arc;
use crate::tracker::{BundleId, Changes, Key};

/// Sends [`Commit`]s to an engine. Make one for each thread, and keep it.
///
/// When a call returns, the commit is in the engine's queue, so its new bundles may go to any thread
/// at once. It is applied even if the engine is being dropped or shut down, and becomes visible a
/// moment later; [`flush`](crate::Engine::flush) waits for that.
///
/// Committing is lock-free: a thread that stops in the middle of it holds up no other's commit.
/// `commit` and `commit_batch` wait only for room in the queue.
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
    pub(crate) shared: Arc<Shared<K>>,
    seen: Seen,
    /// The ticket after that of its last commit.
    pub(crate) sent: Ticket,
    engine: u32,
    graph: Graph,
    /// For a replay: goes by `graph` although it has changed, as a commit that raced with that did.
    pinned: bool,
    reserve: Reserve,
    /// Where the next message is encoded.
    changes: Box<Changes<K>>,
    outbox: Outbox<K>,
}

#[derive(Clone, Copy, PartialEq)]
enum IfFull {
    Wait,
    Refuse,
}

impl<K: Key> Committer<K> {
    pub(crate) fn new(shared: Arc<Shared<K>>) -> Self {
        let (seen, sent, reserve, changes) = Default::default();
        let (engine, graph) = (shared.mailbox.engine, shared.published.graph());
        Self {
            shared,
            seen,
            sent,
            engine,
            graph,
            pinned: false,
            reserve,
            changes,
            outbox: Outbox::new(),
        }
    }

    #[cfg(feature = "trace")]
    pub(crate) fn pin_to(&mut self, graph: Graph) {
        (self.graph, self.pinned) = (graph, true);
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
    /// bundles that they made to it. That costs much less than sending them singly. [`Batch`] has
    /// an example.
    ///
    /// # Errors
    ///
    /// If any commit is not valid or the engine has stopped. The batch is then unchanged.
    pub fn commit_batch(&mut self, batch: &mut Batch<K>) -> Result<(), RefusedBatch> {
        self.send_many(batch, IfFull::Wait)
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

    /// Ready once the queue has had room for a `try_` call. Another thread may take the room first.
    pub fn when_room(&self) -> Wait {
        self.shared.when_room()
    }

    /// Inlined, so that neither the commit nor its bundles are copied on the way.
    #[inline(always)]
    fn send_one(&mut self, mut commit: Commit<K>, if_full: IfFull) -> Result<Bundles, Refused<K>> {
        let mut bundles = Bundles { first: None, others: Extras::default(), remainder: None };
        match self.send(array::from_mut(&mut commit), &mut bundles, if_full) {
            Ok(()) => commit.spend(),
            Err(refused) => return Err(Refused::new(refused.into(), commit)),
        }
        if let Some(others) = bundles.others.get_mut() {
            others.bundles.reverse();
        }
        Ok(bundles)
    }

    fn send_many(&mut self, batch: &mut Batch<K>, if_full: IfFull) -> Result<(), RefusedBatch> {
        let Batch { commits, outputs, remainders } = batch;
        if !commits.is_empty() {
            let mut tokens = [outputs, remainders].map(|list| (list.len(), list));
            self.send(commits, &mut tokens, if_full)?;
            commits.drain(..).for_each(Commit::spend);
        }
        Ok(())
    }

    /// On success the new tokens are in `tokens`, and the caller must spend those in `commits`.
    fn send(
        &mut self,
        commits: &mut impl AsMut<[Commit<K>]>,
        tokens: &mut impl Tokens,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        let commits = commits.as_mut();
        loop {
            let Self { shared, seen, engine, graph, pinned, reserve, changes, .. } = self;
            let newer = |graph: &Graph| shared.published.graph_after(graph).filter(|_| !*pinned);
            if let Some(newer) = newer(graph) {
                *graph = newer;
            }
            if graph.has_retiring() && !*pinned {
                check_retiring(commits, graph)?;
            }
            let (engine, allocator) = (*engine, &shared.allocator);
            let mut encoder = Encoder { engine, graph, allocator, reserve, changes, tokens };
            let first_id = encoder.encode(commits)?;
            let ticket = shared.tickets.take(seen);
            let ticket = ticket.map_or_else(|| wait_for_ticket(shared, seen, if_full), Ok);
            // A change is settled once the tickets from before it are applied, so one that we took
            // after it must not go by the old graph.
            let is_stale = newer(graph).is_some();
            if is_stale || ticket.is_err() {
                encoder.undo(commits);
            }
            let ticket = ticket?;
            self.send_encoded(ticket, first_id);
            if !is_stale {
                self.sent = ticket.next();
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn send_encoded(&mut self, ticket: Ticket, first_id: BundleId) {
        let Self { shared, changes, graph, outbox, .. } = self;
        let body = match (&changes.ops[..], changes.keys.len() + changes.notes.len()) {
            (&[only], 0) => Body::One(only),
            _ => Body::Buffer(mem::replace(changes, shared.allocator.buffer())),
        };
        changes.ops.clear();
        let message = Message { ticket, first_id, graph: graph.version(), body };
        if outbox.send(message, shared.tickets.capacity()) {
            shared.announced.push(&outbox.channel);
            shared.mailbox.notifier.wake_all();
        }
    }
}

#[cold]
fn wait_for_ticket<K: Key>(
    shared: &Arc<Shared<K>>,
    seen: &mut Seen,
    if_full: IfFull,
) -> Result<Ticket, RefusedBatch> {
    loop {
        let room = match shared.stopped() {
            None if if_full == IfFull::Wait => shared.when_room().wait(),
            stopped => {
                // The room may be that of a committer which stopped before it woke the propagator.
                shared.mailbox.notifier.wake_thread();
                Err(stopped.map_or(Error::Full, Error::from))
            }
        };
        room.map_err(|error| RefusedBatch::new(error, None))?;
        if let Some(ticket) = shared.tickets.take(seen) {
            return Ok(ticket);
        }
    }
}

/// A batch's outputs and remainders, each with its length from before.
impl Tokens for [(usize, &mut Vec<Bundle>); 2] {
    #[inline]
    fn output(&mut self, bundle: Bundle) {
        self[0].1.push(bundle);
    }

    #[inline]
    fn remainder(&mut self, bundle: Bundle) {
        self[1].1.push(bundle);
    }

    fn undo(&mut self) {
        self.iter_mut().flat_map(|(before, list)| list.drain(*before..)).for_each(mem::forget);
    }
}

/// Another committer for the same engine.
impl<K: Key> Clone for Committer<K> {
    fn clone(&self) -> Self {
        Self::new(self.shared.clone())
    }
}

impl<K: Key> Drop for Committer<K> {
    fn drop(&mut self) {
        if !self.reserve.slots.is_empty() {
            // It wakes nobody: the slots can wait for the next round.
            let slots = Request::Slots(mem::take(&mut self.reserve.slots));
            _ = self.shared.mailbox.requests.push(slots);
        }
    }
}

impl<K: Key> fmt::Debug for Committer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Committer").finish_non_exhaustive()
    }
}
