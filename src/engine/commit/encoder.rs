//! Checking commits, and flattening them for the tracker.

use std::collections::HashSet;

use super::allocator::{Allocator, Reserve};
use super::extras::Parts;
use super::{Bundle, Commit};
use crate::engine::{Error, RefusedBatch};
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Changes, Key, KeyChange, Op, Output, Slot, TimerChange};

/// Where the tokens of new bundles go.
pub(super) trait Tokens {
    fn output(&mut self, bundle: Bundle);
    fn remainder(&mut self, bundle: Bundle);
    /// Takes back all that were added, which stand for nothing.
    fn undo(&mut self);
}

/// Encodes one message. That takes the commits' keys, some slots and some ids, and issues tokens;
/// if the message is not sent after all, [`undo`](Self::undo) puts everything back.
pub(super) struct Encoder<'a, K, T> {
    pub(super) engine: u32,
    pub(super) graph: &'a Graph,
    pub(super) allocator: &'a Allocator<K>,
    pub(super) reserve: &'a mut Reserve,
    pub(super) changes: &'a mut Changes<K>,
    pub(super) tokens: &'a mut T,
}

impl<K: Key, T: Tokens> Encoder<'_, K, T> {
    /// Returns the id of the first new bundle. After an error, all has been undone.
    #[inline(always)]
    pub(super) fn encode(&mut self, commits: &mut [Commit<K>]) -> Result<BundleId, RefusedBatch> {
        loop {
            let first = BundleId(self.reserve.ids.start);
            if let Err(refused) = self.add_all(commits) {
                self.undo(commits);
                return Err(refused);
            }
            if self.reserve.ids.start <= self.reserve.ids.end {
                return Ok(first);
            }
            // A message's ids are consecutive, and these ran past the end of the reserve.
            self.undo(commits);
            self.reserve.ids = self.allocator.ids(self.reserve.ids.start - first.0);
        }
    }

    /// Inlined, or the encoder could not be kept in registers.
    #[inline(always)]
    pub(super) fn undo(&mut self, commits: &mut [Commit<K>]) {
        self.tokens.undo();
        let Changes { ops, keys, timers, notes } = self.changes;
        keys.drain(..).for_each(|change| commits[change.commit as usize].key = change.key);
        let taken = |op| if let Op::Output(output) = op { Some(output.slot) } else { None };
        self.reserve.slots.extend(ops.drain(..).filter_map(taken));
        timers.clear();
        notes.clear();
    }

    #[inline(always)]
    fn add_all(&mut self, commits: &mut [Commit<K>]) -> Result<(), RefusedBatch> {
        let pipes = self.graph.pipes();
        for (index, commit) in commits.iter_mut().enumerate() {
            let (Bundle { transform, slot, .. }, mut timers, mut done) =
                (&commit.bundle, 0..0, None);
            let (transform, slot) = (*transform, *slot);
            // Without this way for the commonest commit, batches take a fifth longer.
            if commit.bundle.engine == self.engine
                && commit.remainder.is_none()
                && commit.extras.get().is_none()
                && let Some((to, at)) = commit.output
                && let Some(consumer) = pipes.consumer(transform, to)
            {
                self.issue_output(Op::Pass, slot, consumer, (to, at));
            } else {
                timers.start = self.changes.timers.len() as u32;
                self.add(commit).map_err(|error| RefusedBatch::new(error, Some(index)))?;
                timers.end = self.changes.timers.len() as u32;
                done = commit.delivery().map(|token| token.id);
            }
            if commit.hold.is_some() || done.is_some() || !timers.is_empty() {
                let (transform, key, hold) =
                    (transform.index() as u32, commit.key.take(), commit.hold);
                let commit = index as u32;
                self.changes.keys.push(KeyChange { commit, transform, key, hold, timers, done });
            }
        }
        Ok(())
    }

    /// Adds all of a commit but its key and hold.
    #[inline(always)]
    fn add(&mut self, commit: &Commit<K>) -> Result<(), Error> {
        let Bundle { transform, slot, .. } = commit.bundle;
        if commit.bundle.engine != self.engine {
            check_without_bundle(commit, self.engine, self.graph)?;
            self.changes.ops.push(Op::Bare { transform: transform.index() as u32 });
        } else if let Some(earliest) = commit.remainder {
            self.changes.ops.push(Op::Continue { slot, earliest });
            let remainder = self.issue(slot, transform, earliest);
            self.tokens.remainder(remainder);
        } else {
            self.changes.ops.push(Op::Complete { slot });
        }
        if let Some(first) = commit.output {
            self.add_output(transform, first)?;
        }
        if let Some(parts) = commit.extras.get() {
            for &output in &parts.outputs {
                self.add_output(transform, output)?;
            }
            check_extras(commit, parts, self.graph)?;
            self.changes.notes.extend(parts.note.clone().map(|note| (slot, note)));
            self.changes.timers.extend_from_slice(&parts.timers);
        }
        Ok(())
    }

    #[inline(always)]
    fn add_output(
        &mut self,
        from: TransformId,
        output: (CollectionId, Timestamp),
    ) -> Result<(), Error> {
        let (graph, to) = (self.graph, output.0);
        for &consumer in graph.route(from, to).ok_or_else(|| not_producer(graph, from, to))? {
            let slot = self.reserve.slot(self.allocator);
            self.issue_output(Op::Output, slot, consumer, output);
        }
        Ok(())
    }

    #[inline(always)]
    fn issue_output(
        &mut self,
        op: fn(Output) -> Op,
        slot: Slot,
        at: TransformId,
        (to, earliest): (CollectionId, Timestamp),
    ) {
        let (collection, consumer) = (to.index() as u32, at.index() as u32);
        self.changes.ops.push(op(Output { collection, consumer, slot, earliest }));
        let output = self.issue(slot, at, earliest);
        self.tokens.output(output);
    }

    /// Tokens are issued in the order of their ops, as the tracker numbers them.
    #[inline(always)]
    fn issue(&mut self, slot: Slot, transform: TransformId, earliest: Timestamp) -> Bundle {
        let id = BundleId(self.reserve.ids.start);
        self.reserve.ids.start += 1;
        Bundle { engine: self.engine, slot, transform, id, earliest }
    }
}

fn check_without_bundle<K: Key>(
    commit: &Commit<K>,
    engine: u32,
    graph: &Graph,
) -> Result<(), Error> {
    if !commit.bundle.is_blank() || commit.delivery().is_some_and(|token| token.engine != engine) {
        Err(Error::ForeignToken)
    } else if !graph.contains(commit.bundle.transform) {
        Err(Error::ForeignId)
    } else if commit.remainder.is_some() {
        Err(Error::NoBundle { transform: graph.label(commit.bundle.transform).into() })
    } else {
        Ok(())
    }
}

#[cold]
fn not_producer(graph: &Graph, from: TransformId, to: CollectionId) -> Error {
    match graph.producer(to).zip(graph.collection_name(to)) {
        None => Error::ForeignId,
        Some((producer, collection)) => Error::NotProducer {
            transform: graph.label(from).into(),
            collection: collection.into(),
            producer: graph.label(producer).into(),
        },
    }
}

fn check_extras<K: Key>(commit: &Commit<K>, parts: &Parts, graph: &Graph) -> Result<(), Error> {
    let transform = || graph.label(commit.bundle.transform).into();
    let endless = parts.timers.iter().find_map(|change| match *change {
        TimerChange::Set(timer) if timer.at() == Timestamp::MAX => Some(timer),
        _ => None,
    });
    if parts.note.is_some() && !graph.inputs(commit.bundle.transform).is_empty() {
        Err(Error::NotSource { transform: transform() })
    } else if parts.note.is_some() && commit.remainder.is_none() {
        Err(Error::NoRemainder { transform: transform() })
    } else if let Some([first, second]) = parts.two_keys.as_deref().cloned() {
        Err(Error::TwoKeys { transform: transform(), first, second })
    } else {
        endless
            .map_or(Ok(()), |timer| Err(Error::TimerAtEndOfTime { transform: transform(), timer }))
    }
}

/// A retiring transform is removed once it has no work, so only a token may bring it more.
pub(super) fn check_retiring<K: Key>(
    commits: &[Commit<K>],
    graph: &Graph,
) -> Result<(), RefusedBatch> {
    let has_token = |commit: &&Commit<K>| !commit.bundle.is_blank() || commit.delivery().is_some();
    let all = || commits.iter().filter(has_token).map(|it| it.bundle.transform).collect();
    let mut with_token: Option<HashSet<_>> = None;
    for (index, commit) in commits.iter().enumerate().filter(|(_, it)| !has_token(it)) {
        let id = commit.bundle.transform;
        if graph.is_retiring(id) && !with_token.get_or_insert_with(all).contains(&id) {
            let transform = graph.label(id).into();
            return Err(RefusedBatch::new(Error::Retiring { transform }, Some(index)));
        }
    }
    Ok(())
}
