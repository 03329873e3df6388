use std::{fmt, mem, slice};

use super::draft::Draft;
use super::lane::Lane;
use super::message::{Body, Message};
use super::plain::{Encoded, Plain, Unissued};
use super::shared::Shared;
use super::token::NO_ENGINE;
use super::{Batch, Bundle, Bundles, Commit, Error, Refused, RefusedBatch, Wait};
use crate::sync::{Arc, TrySendError};
use crate::tracker::{BundleId, Changes, Key};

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
/// for line in outputs {
///     committer.commit(Commit::completing(line))?;
/// }
/// engine.flush()?;
/// assert!(engine.watermarks(print)?.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Committer<K: Key> {
    shared: Arc<Shared<K>>,
    engine: u32,
    pub(super) lane: Lane,
    /// Scratch space for encoding.
    changes: Changes<K>,
    /// Scratch space for the tokens of a single commit.
    outputs: Vec<Bundle>,
    remainders: Vec<Bundle>,
}

#[derive(Clone, Copy, PartialEq)]
enum IfFull {
    Wait,
    Refuse,
}

impl<K: Key> Committer<K> {
    pub(super) fn new(shared: Arc<Shared<K>>) -> Self {
        let lane = shared.supplies.take_lane();
        Self {
            engine: shared.mailbox.engine,
            shared,
            lane,
            changes: Changes::default(),
            outputs: Vec::new(),
            remainders: Vec::new(),
        }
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
    /// [`when_room`](Self::when_room) has an example.
    ///
    /// # Errors
    ///
    /// As `commit_batch`, and with [`Error::Full`] if the queue is full.
    pub fn try_commit_batch(&mut self, batch: &mut Batch<K>) -> Result<(), RefusedBatch> {
        self.send_many(batch, IfFull::Refuse)
    }

    /// Ready once the queue has had room for a `try_` call. Another thread may take the room first.
    ///
    /// This is how async code commits. The function below is cancel-safe, because the tokens stay
    /// in the caller's batch. One that owned a commit while it waited would drop it if cancelled.
    ///
    /// ```
    /// # use waterline::{Batch, Committer, Error};
    /// async fn send(committer: &mut Committer<u64>, batch: &mut Batch<u64>) -> Result<(), Error> {
    ///     loop {
    ///         match committer.try_commit_batch(batch) {
    ///             Err(refused) if *refused.error() == Error::Full => committer.when_room().await?,
    ///             result => return Ok(result?),
    ///         }
    ///     }
    /// }
    /// ```
    pub fn when_room(&self) -> Wait {
        self.shared.when_room()
    }

    #[inline]
    fn send_one(&mut self, commit: Commit<K>, if_full: IfFull) -> Result<Bundles, Refused<K>> {
        match Plain::of(&commit, self.engine, self.shared.graph.pipes()) {
            Some(plain) => self.send_plain(commit, plain, if_full),
            None => self.send_as_batch(commit, if_full),
        }
    }

    /// The commonest commits go straight into the channel, with no buffer.
    #[inline]
    fn send_plain(
        &mut self,
        mut commit: Commit<K>,
        plain: Plain,
        if_full: IfFull,
    ) -> Result<Bundles, Refused<K>> {
        let (lane, supplies) = (&mut self.lane, &self.shared.supplies);
        let first_id = lane.take_ids(2, supplies);
        let encoded = plain.encode(&mut { first_id }, || lane.take_slot(supplies));
        let (body, output, remainder) = match encoded {
            Encoded::Passes(op, output) => (Body::One([op]), Some(output), None),
            Encoded::Emits(ops, [output, rest]) => (Body::Two(ops), Some(output), Some(rest)),
            Encoded::Remains(op, rest) => (Body::One([op]), None, Some(rest)),
            Encoded::Ends(op) => (Body::One([op]), None, None),
        };
        if let Err((error, _)) = enqueue(&self.shared, lane, first_id, body, if_full) {
            if let Encoded::Emits(_, [output, _]) = encoded {
                lane.free_slot(output.slot);
            }
            return Err(Refused::new(error, commit));
        }

        // Only now, with the commit in the channel, may a token exist or a slot be freed.
        commit.bundle.engine = NO_ENGINE;
        if let Encoded::Ends(_) = encoded {
            lane.free_slot(commit.bundle.slot);
            lane.share_surplus(supplies);
        }
        let issue = |token: Unissued| token.issue(self.engine);
        let bundles = Bundles {
            first: output.map(issue),
            others: Vec::new(),
            remainder: remainder.map(issue),
        };
        self.shared.mailbox.bell.ring_all();
        Ok(bundles)
    }

    #[inline(never)]
    fn send_as_batch(
        &mut self,
        mut commit: Commit<K>,
        if_full: IfFull,
    ) -> Result<Bundles, Refused<K>> {
        let (mut outputs, mut remainders) =
            (mem::take(&mut self.outputs), mem::take(&mut self.remainders));
        let sent = self.send(slice::from_mut(&mut commit), &mut outputs, &mut remainders, if_full);
        let result = match sent {
            Err(refused) => Err(Refused::new(refused.into(), commit)),
            Ok(()) => {
                let others = outputs.drain(outputs.len().min(1)..).rev().collect();
                Ok(Bundles { first: outputs.pop(), others, remainder: remainders.pop() })
            }
        };
        (self.outputs, self.remainders) = (outputs, remainders);
        result
    }

    fn send_many(&mut self, batch: &mut Batch<K>, if_full: IfFull) -> Result<(), RefusedBatch> {
        let Batch { commits, outputs, remainders } = batch;
        if !commits.is_empty() {
            self.send(commits, outputs, remainders, if_full)?;
            commits.clear();
        }
        Ok(())
    }

    /// On success the tokens in `commits` are spent, and the new ones are in the vectors.
    fn send(
        &mut self,
        commits: &mut [Commit<K>],
        outputs: &mut Vec<Bundle>,
        remainders: &mut Vec<Bundle>,
        if_full: IfFull,
    ) -> Result<(), RefusedBatch> {
        let shared = &self.shared;
        let mut draft = Draft::new(shared, &mut self.lane, &mut self.changes, outputs, remainders);
        draft.add_all(commits)?;
        let first_id = draft.settle_ids();
        // A spare buffer is cold, or in another core's cache. One copy into it costs much less than
        // the many small stores of encoding would.
        let mut buffer = shared.buffers.pop().unwrap_or_default();
        buffer.take_from(draft.changes);
        if let Err((error, body)) =
            enqueue(shared, draft.lane, first_id, Body::Buffer(buffer), if_full)
        {
            if let Body::Buffer(mut buffer) = body {
                buffer.clear();
                shared.recycle(buffer);
            }
            return Err(RefusedBatch::new(error, None));
        }
        draft.sent(commits);
        shared.mailbox.bell.ring_all();
        Ok(())
    }
}

/// Puts a message in the channel, or gives its body back. The caller rings the bell, once the tokens
/// are in order: ringing can run a waker, which can panic.
#[inline(always)]
#[expect(
    clippy::result_large_err,
    reason = "it is inlined, and a box would cost each refusal more"
)]
fn enqueue<K: Key>(
    shared: &Arc<Shared<K>>,
    lane: &mut Lane,
    first_id: BundleId,
    body: Body<K>,
    if_full: IfFull,
) -> Result<(), (Error, Body<K>)> {
    let mut message = Message { lane: lane.index, first_id, body };
    loop {
        if let Some(stopped) = shared.mailbox.stopped() {
            return Err((stopped.into(), message.body));
        }
        match shared.commits.try_send(message) {
            Ok(()) => {
                lane.sent += 1;
                return Ok(());
            }
            Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) => message = back,
        }
        let room = match if_full {
            IfFull::Wait => shared.when_room().wait(),
            IfFull::Refuse => Err(shared.mailbox.stopped().map_or(Error::Full, Error::from)),
        };
        if let Err(error) = room {
            return Err((error, message.body));
        }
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
