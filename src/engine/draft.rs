//! Checking commits and flattening them for the tracker.

use smallvec::SmallVec;

use super::commit::More;
use super::lane::{Lane, Supplies};
use super::plain::{Encoded, Plain, Unissued, completion};
use super::shared::Shared;
use super::token::NO_ENGINE;
use super::{Bundle, Commit, Error, RefusedBatch};
use crate::graph::{CollectionId, Graph, Pipes, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Changes, Key, KeyChange, Op, TimerChange};

/// A batch on its way to the channel. It only borrows the commits, and unless it is told that they
/// were [`sent`](Self::sent), dropping it undoes all that it did. So after a refusal, or a panic in
/// a key's `Clone`, the caller has its commits as they were and no new token.
pub(super) struct Draft<'a, K: Key> {
    engine: u32,
    graph: &'a Graph,
    supplies: &'a Supplies,
    pub(super) lane: &'a mut Lane,
    pub(super) changes: &'a mut Changes<K>,
    outputs: Provisional<'a>,
    remainders: Provisional<'a>,
    next_id: BundleId,
}

/// The tokens that a draft has added to a vector of the caller's. Dropping this takes them back.
struct Provisional<'a> {
    tokens: &'a mut Vec<Bundle>,
    first: usize,
}

impl<'a> Provisional<'a> {
    #[inline]
    fn new(tokens: &'a mut Vec<Bundle>) -> Self {
        Self { first: tokens.len(), tokens }
    }

    #[inline]
    fn added(&mut self) -> &mut [Bundle] {
        &mut self.tokens[self.first..]
    }

    #[inline]
    fn keep(&mut self) {
        self.first = self.tokens.len();
    }
}

impl Drop for Provisional<'_> {
    #[inline]
    fn drop(&mut self) {
        self.added().iter_mut().for_each(|token| token.engine = NO_ENGINE);
        self.tokens.truncate(self.first);
    }
}

impl<'a, K: Key> Draft<'a, K> {
    #[inline]
    pub(super) fn new(
        shared: &'a Shared<K>,
        lane: &'a mut Lane,
        changes: &'a mut Changes<K>,
        outputs: &'a mut Vec<Bundle>,
        remainders: &'a mut Vec<Bundle>,
    ) -> Self {
        let (engine, graph, supplies) = (shared.mailbox.engine, &shared.graph, &shared.supplies);
        let (outputs, remainders) = (Provisional::new(outputs), Provisional::new(remainders));
        let next_id = lane.next_id();
        Self { engine, graph, supplies, lane, changes, outputs, remainders, next_id }
    }

    pub(super) fn add_all(&mut self, commits: &[Commit<K>]) -> Result<(), RefusedBatch> {
        let (engine, pipes) = (self.engine, self.graph.pipes());
        let mut ids = self.next_id;
        let mut rest = commits;
        loop {
            if rest.first().is_some_and(|commit| commit.more.is_none()) {
                let (ops, outputs) = (&mut self.changes.ops, &mut *self.outputs.tokens);
                rest = add_passes(rest, engine, pipes, &mut ids, ops, outputs);
            }
            let [commit, later @ ..] = rest else { return Ok(()) };
            let index = commits.len() - rest.len();
            rest = later;
            let Some(plain) = Plain::of(commit, engine, pipes) else {
                self.next_id = ids;
                self.add_any(commit).map_err(|error| RefusedBatch::new(error, Some(index)))?;
                ids = self.next_id;
                continue;
            };
            match plain.encode(&mut ids, || self.lane.lend_slot(self.supplies)) {
                Encoded::Passes(op, output) => {
                    self.changes.ops.push(op);
                    self.outputs.tokens.push(output.issue(engine));
                }
                Encoded::Remains(op, remainder) => {
                    self.changes.ops.push(op);
                    self.remainders.tokens.push(remainder.issue(engine));
                }
                Encoded::Emits(ops, [output, remainder]) => {
                    self.changes.ops.extend(ops);
                    self.outputs.tokens.push(output.issue(engine));
                    self.remainders.tokens.push(remainder.issue(engine));
                }
                Encoded::Ends(op) => {
                    self.changes.ops.push(op);
                    self.lane.free_once_sent(commit.bundle.slot);
                }
            }
        }
    }

    #[inline(never)]
    fn add_any(&mut self, commit: &Commit<K>) -> Result<(), Error> {
        let Bundle { transform: id, slot, .. } = commit.bundle;
        let op = self.changes.ops.len() as u32;
        let head = self.head(commit)?;
        self.changes.ops.push(head);
        let remainder = commit.remainder.map(|at| Unissued::new(&mut self.next_id, slot, id, at));

        if let Some(first) = commit.output {
            self.add_output(id, first)?;
            for &output in commit.more.iter().flat_map(|more| &more.outputs) {
                self.add_output(id, output)?;
            }
        }
        self.remainders.tokens.extend(remainder.map(|token| token.issue(self.engine)));
        if let Op::Complete { slot, .. } = head {
            self.lane.free_once_sent(slot);
        }

        let Some(more) = &commit.more else { return Ok(()) };
        if let Some(note) = &more.note {
            if !self.graph.inputs(id).is_empty() {
                return Err(Error::NotSource { transform: self.name(id) });
            }
            if remainder.is_none() {
                return Err(Error::NoRemainder { transform: self.name(id) });
            }
            self.changes.notes.push((op, note.clone()));
        }
        if let Some(second) = &more.stray_key {
            return Err(self.two_keys(id, more.key.as_ref(), second));
        }
        if more.delivery.is_some() || more.hold.is_some() || !more.timers.is_empty() {
            self.add_key(more, id, op)?;
        }
        Ok(())
    }

    #[inline]
    fn add_output(
        &mut self,
        id: TransformId,
        (collection, earliest): (CollectionId, Timestamp),
    ) -> Result<(), Error> {
        if self.graph.producer(collection) != Some(id) {
            return Err(self.not_producer(id, collection));
        }
        for &consumer in self.graph.consumers(collection) {
            let slot = self.lane.lend_slot(self.supplies);
            let token = Unissued::new(&mut self.next_id, slot, consumer, earliest);
            self.changes.ops.push(token.output_on(collection));
            self.outputs.tokens.push(token.issue(self.engine));
        }
        Ok(())
    }

    /// The op that starts a commit, if its token is ours.
    #[inline]
    fn head(&self, commit: &Commit<K>) -> Result<Op, Error> {
        let Bundle { transform: id, slot, .. } = commit.bundle;
        let delivery = commit.more.as_ref().and_then(|more| more.delivery.as_ref());
        let engine = delivery.map_or(commit.bundle.engine, |delivery| delivery.engine);
        if engine != self.engine && engine != NO_ENGINE {
            Err(Error::ForeignToken)
        } else if !commit.bundle.is_blank() {
            Ok(completion(id, slot, commit.remainder))
        } else if !self.graph.contains(id) {
            Err(Error::ForeignId)
        } else if commit.remainder.is_some() {
            Err(Error::NoBundle { transform: self.name(id) })
        } else {
            Ok(Op::Bare { transform: id.index() as u32 })
        }
    }

    #[inline]
    fn add_key(&mut self, more: &More<K>, id: TransformId, op: u32) -> Result<(), Error> {
        for change in &more.timers {
            if let TimerChange::Set(timer) = *change
                && timer.at() == Timestamp::MAX
            {
                return Err(Error::TimerAtEndOfTime { transform: self.name(id), timer });
            }
        }
        let key = match (&more.delivery, &more.key) {
            (Some(delivery), Some(named)) if delivery.key != more.key => {
                return Err(self.two_keys(id, delivery.key(), named));
            }
            (Some(delivery), _) => delivery.key.clone(),
            (None, key) => key.clone(),
        };
        let timers = match more.timers[..] {
            [] => SmallVec::new(),
            [only] => SmallVec::from_buf([only]),
            _ => more.timers.clone(),
        };
        let done = more.delivery.is_some();
        let row = more.delivery.as_ref().map(|delivery| delivery.row).unwrap_or_default();
        self.changes.keys.push(KeyChange { op, key, hold: more.hold, timers, done, row });
        Ok(())
    }

    /// Reserves the new tokens' ids, and returns the first. They were numbered in the hope that the
    /// lane had enough left, which it nearly always has.
    pub(super) fn settle_ids(&mut self) -> BundleId {
        let (outputs, remainders) = (self.outputs.added(), self.remainders.added());
        let hoped = self.lane.next_id();
        let first = self.lane.take_ids(outputs.len() + remainders.len(), self.supplies);
        if first != hoped {
            for token in outputs.iter_mut().chain(remainders) {
                token.id.0 = token.id.0 - hoped.0 + first.0;
            }
        }
        first
    }

    /// Spends the tokens in `commits`, which are now in the channel, and lets the new ones stand.
    pub(super) fn sent(mut self, commits: &mut [Commit<K>]) {
        self.outputs.keep();
        self.remainders.keep();
        for commit in commits {
            commit.bundle.engine = NO_ENGINE;
            if let Some(delivery) = commit.more.as_mut().and_then(|more| more.delivery.as_mut()) {
                delivery.engine = NO_ENGINE;
            }
        }
        self.lane.settle_slots(self.supplies);
    }

    #[cold]
    fn not_producer(&self, id: TransformId, collection: CollectionId) -> Error {
        match self.graph.producer(collection).zip(self.graph.collection_name(collection)) {
            None => Error::ForeignId,
            Some((producer, collection)) => Error::NotProducer {
                transform: self.name(id),
                collection: collection.into(),
                producer: self.name(producer),
            },
        }
    }

    #[cold]
    fn two_keys(&self, id: TransformId, first: Option<&K>, second: &K) -> Error {
        let first = first.map_or("(none)".into(), |key| format!("{key:?}"));
        Error::TwoKeys { transform: self.name(id), first, second: format!("{second:?}") }
    }

    #[cold]
    fn name(&self, id: TransformId) -> String {
        self.graph.label(id).into()
    }
}

/// Adds the commits that only pass a bundle on, up to the first of another kind or until a vector
/// would have to grow, and returns the rest. With no call in it, this loop runs in registers.
#[inline(never)]
fn add_passes<'a, K: Key>(
    mut commits: &'a [Commit<K>],
    engine: u32,
    pipes: Pipes<'_>,
    next_id: &mut BundleId,
    ops: &mut Vec<Op>,
    outputs: &mut Vec<Bundle>,
) -> &'a [Commit<K>] {
    let mut ids = *next_id;
    while let [commit, later @ ..] = commits
        && commit.remainder.is_none()
        && let Some(plain) = Plain::of(commit, engine, pipes)
        && ops.len() != ops.capacity()
        && outputs.len() != outputs.capacity()
        && let Encoded::Passes(op, output) = plain.encode(&mut ids, || commit.bundle.slot)
    {
        ops.push(op);
        outputs.push(output.issue(engine));
        commits = later;
    }
    *next_id = ids;
    commits
}

impl<K: Key> Drop for Draft<'_, K> {
    fn drop(&mut self) {
        self.lane.take_back_slots();
        self.changes.clear();
    }
}
