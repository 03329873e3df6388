use std::{fmt, mem, slice};

use super::commit::Subject;
use super::encode::Encoder;
use super::lane::Lane;
use super::message::{Body, Message};
use super::shared::Shared;
use super::token::NO_ENGINE;
use super::{Bundle, Bundles, Commit, Error, Refused, RefusedBatch};
use crate::sync::{Arc, TrySendError};
use crate::tracker::{BundleId, Changes, Key, Op};

/// Sends [`Commit`]s to an engine. Make one for each thread, and keep it.
///
/// When a call returns, the commit is in the engine's queue, so its new bundles may go to any thread
/// at once. It becomes visible a moment later, unless the engine stops first;
/// [`flush`](super::Engine::flush) waits for that.
///
/// A commit that finds room takes no mutex. It is not lock-free: it may spin while a preempted
/// thread is halfway through using one of the engine's queues.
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
///
/// let mut batch: Vec<_> = outputs.map(Commit::completing).collect();
/// committer.commit_batch(&mut batch, &mut Vec::new())?;
/// engine.flush()?;
/// assert!(engine.watermarks(print)?.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Committer<K: Key> {
    shared: Arc<Shared<K>>,
    pub(super) lane: Lane,
    changes: Box<Changes<K>>,
    /// Scratch space for the tokens of a single commit.
    tokens: Vec<Bundle>,
}

#[derive(Clone, Copy, PartialEq)]
enum IfFull {
    Wait,
    Refuse,
}

impl<K: Key> Committer<K> {
    pub(super) fn new(shared: Arc<Shared<K>>) -> Self {
        let lane = shared.supplies.take_lane();
        Self { shared, lane, changes: Box::default(), tokens: Vec::new() }
    }

    /// Sends `commit`, waiting for room if the queue is full, and returns the bundles that it made.
    ///
    /// # Errors
    ///
    /// If the commit is not valid or the engine has stopped. It then comes back unchanged.
    #[inline]
    pub fn commit(&mut self, commit: Commit<K>) -> Result<Bundles, Refused<K>> {
        self.send_one(commit, IfFull::Wait)
    }

    /// As [`commit`](Self::commit), but never waits for room.
    ///
    /// # Errors
    ///
    /// As `commit`, and with [`Error::Full`] if the queue is full.
    #[inline]
    pub fn try_commit(&mut self, commit: Commit<K>) -> Result<Bundles, Refused<K>> {
        self.send_one(commit, IfFull::Refuse)
    }

    /// Sends all of `commits` as one, waiting for room if the queue is full. Readers see the whole
    /// batch or none of it, and it costs much less than sending them singly.
    ///
    /// It empties `commits`, and appends the new bundles to `bundles`: commit by commit, each in
    /// the order of [`Bundles`]. Use both vectors again, and nothing is allocated.
    ///
    /// # Errors
    ///
    /// If any commit is not valid or the engine has stopped. Both vectors are then unchanged.
    pub fn commit_batch(
        &mut self,
        commits: &mut Vec<Commit<K>>,
        bundles: &mut Vec<Bundle>,
    ) -> Result<(), RefusedBatch> {
        self.send_many(commits, bundles, IfFull::Wait)
    }

    /// As [`commit_batch`](Self::commit_batch), but never waits for room.
    ///
    /// # Errors
    ///
    /// As `commit_batch`, and with [`Error::Full`] if the queue is full.
    pub fn try_commit_batch(
        &mut self,
        commits: &mut Vec<Commit<K>>,
        bundles: &mut Vec<Bundle>,
    ) -> Result<(), RefusedBatch> {
        self.send_many(commits, bundles, IfFull::Refuse)
    }

    #[inline]
    fn send_one(&mut self, mut commit: Commit<K>, if_full: IfFull) -> Result<Bundles, Refused<K>> {
        let mut tokens = mem::take(&mut self.tokens);
        let sent = self.send(slice::from_mut(&mut commit), &mut tokens, if_full);
        let result = match sent {
            Err(refused) => Err(Refused::new(refused.into_error(), commit)),
            Ok(()) => {
                let remainder = commit.remainder.and_then(|_| tokens.pop());
                let mut bundles = Bundles { outputs: Default::default(), remainder };
                while let Some(output) = tokens.pop() {
                    bundles.outputs.push(output);
                }
                Ok(bundles)
            }
        };
        self.tokens = tokens;
        result
    }

    fn send_many(
        &mut self,
        commits: &mut Vec<Commit<K>>,
        bundles: &mut Vec<Bundle>,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        if !commits.is_empty() {
            self.send(commits, bundles, if_full)?;
            commits.clear();
        }
        Ok(())
    }

    /// On success the tokens in `commits` are spent and those added to `tokens` are live.
    #[inline(always)]
    fn send(
        &mut self,
        commits: &mut [Commit<K>],
        tokens: &mut Vec<Bundle>,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        let first = tokens.len();
        let sent = self.encode(commits, tokens).and_then(|()| {
            let first_id = self.lane.take_ids(tokens.len() - first, &self.shared.supplies);
            let sent = self.enqueue(first_id, if_full);
            sent.map(|()| first_id).map_err(|error| RefusedBatch::new(error, None))
        });
        let first_id = sent.inspect_err(|_| self.undo(tokens, first))?;

        // Only now, with the commits in the channel, may a token be used or a slot be freed.
        let engine = self.shared.mailbox.engine;
        for token in &mut tokens[first..] {
            token.engine = engine;
            token.id.0 += first_id.0;
        }
        for commit in commits {
            match &mut commit.subject {
                Subject::Bundle(bundle) => {
                    bundle.engine = NO_ENGINE;
                    if commit.remainder.is_none() {
                        self.lane.free_slot(bundle.slot);
                    }
                }
                Subject::Delivery(delivery) => delivery.engine = NO_ENGINE,
                Subject::Transform(_) => {}
            }
        }
        self.lane.share_surplus(&self.shared.supplies);
        Ok(())
    }

    #[inline(always)]
    fn encode(
        &mut self,
        commits: &[Commit<K>],
        tokens: &mut Vec<Bundle>,
    ) -> Result<(), RefusedBatch> {
        // Cleared here and not afterwards, since a key's `Clone` may have panicked last time.
        self.changes.clear();
        let mut encoder = Encoder {
            engine: self.shared.mailbox.engine,
            graph: &self.shared.graph,
            supplies: &self.shared.supplies,
            lane: &mut self.lane,
            changes: &mut self.changes,
            tokens,
            made: 0,
        };
        for (index, commit) in commits.iter().enumerate() {
            encoder.add(commit).map_err(|error| RefusedBatch::new(error, Some(index)))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn enqueue(&mut self, first_id: BundleId, if_full: IfFull) -> Result<(), Error> {
        let shared = &*self.shared;
        let plain = self.changes.keys.is_empty() && self.changes.notes.is_empty();
        let body = match self.changes.ops[..] {
            [only] if plain => Body::One([only]),
            [first, second] if plain => Body::Two([first, second]),
            _ => {
                let spare = shared.buffers.pop().unwrap_or_default();
                Body::Buffer(mem::replace(&mut self.changes, spare))
            }
        };
        let mut message = Message { lane: self.lane.index, first_id, body };
        let error = loop {
            if let Some(stopped) = shared.mailbox.stopped() {
                break stopped.into();
            }
            match shared.commits.try_send(message) {
                Ok(()) => {
                    self.lane.sent += 1;
                    shared.mailbox.bell.ring_all();
                    return Ok(());
                }
                Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) => message = back,
            }
            if if_full == IfFull::Refuse {
                break shared.mailbox.stopped().map_or(Error::Full, Error::from);
            }
            if let Err(error) = self.shared.when_room().wait() {
                break error;
            }
        };
        if let Body::Buffer(changes) = message.body {
            shared.recycle(mem::replace(&mut self.changes, changes));
        }
        Err(error)
    }

    /// Takes back the blank tokens and the slots of commits that were not sent.
    #[cold]
    fn undo(&mut self, tokens: &mut Vec<Bundle>, first: usize) {
        tokens.truncate(first);
        for op in &self.changes.ops {
            if let Op::Output { slot, .. } = *op {
                self.lane.free_slot(slot);
            }
        }
        self.changes.clear();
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
        self.shared.supplies.return_lane(mem::take(&mut self.lane));
    }
}

impl<K: Key> fmt::Debug for Committer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Committer").finish_non_exhaustive()
    }
}
