//! Checking a commit and flattening it for the tracker. The commit is only borrowed, so one that is
//! refused here or by the queue goes back to its caller as it was.

use super::commit::Subject;
use super::lane::{Lane, Supplies};
use super::token::NO_ENGINE;
use super::{Bundle, Commit, Error};
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Changes, Key, KeyChange, Op, Slot, TimerChange};

pub(super) struct Encoder<'a, K> {
    pub(super) engine: u32,
    pub(super) graph: &'a Graph,
    pub(super) supplies: &'a Supplies,
    pub(super) lane: &'a mut Lane,
    pub(super) changes: &'a mut Changes<K>,
    /// Gets a blank token for each new bundle, which counts for nothing until the commit is sent.
    pub(super) tokens: &'a mut Vec<Bundle>,
    /// How many bundles the ops so far make. A blank token's id counts from zero, in their order.
    pub(super) made: u64,
}

impl<K: Key> Encoder<'_, K> {
    #[inline]
    pub(super) fn add(&mut self, commit: &Commit<K>) -> Result<(), Error> {
        let (id, slot) = self.subject(commit)?;
        let transform = id.index() as u32;
        let op = self.changes.ops.len() as u32;
        self.changes.ops.push(match (slot, commit.remainder) {
            (Some(slot), None) => Op::Complete { transform, slot },
            (Some(slot), Some(earliest)) => Op::Continue { transform, slot, earliest },
            (None, None) => Op::Bare { transform },
            (None, Some(_)) => return Err(Error::NoBundle { transform: self.name(id) }),
        });

        let remainder = BundleId(self.made);
        self.made += u64::from(commit.remainder.is_some());

        for &(collection, earliest) in &commit.outputs {
            if self.graph.producer(collection) != Some(id) {
                return Err(self.not_producer(id, collection));
            }
            for &consumer in self.graph.consumers(collection) {
                let slot = self.lane.take_slot(self.supplies);
                self.changes.ops.push(Op::Output {
                    consumer: consumer.index() as u32,
                    collection: collection.index() as u32,
                    slot,
                    earliest,
                });
                self.tokens.push(blank(slot, consumer, BundleId(self.made), earliest));
                self.made += 1;
            }
        }
        if let (Some(slot), Some(earliest)) = (slot, commit.remainder) {
            self.tokens.push(blank(slot, id, remainder, earliest));
        }

        if commit.note.is_some() {
            self.add_note(commit, id, op)?;
        }
        let done = matches!(commit.subject, Subject::Delivery(_));
        if done || commit.hold.is_some() || !commit.timers.is_empty() {
            self.add_key(commit, id, op)?;
        }
        Ok(())
    }

    /// The transform that commits, and the slot of the bundle that it completes.
    #[inline]
    fn subject(&self, commit: &Commit<K>) -> Result<(TransformId, Option<Slot>), Error> {
        match &commit.subject {
            Subject::Bundle(bundle) if bundle.engine == self.engine => {
                Ok((bundle.transform, Some(bundle.slot)))
            }
            Subject::Delivery(delivery) if delivery.engine == self.engine => {
                Ok((delivery.transform, None))
            }
            Subject::Transform(id) if self.graph.contains(*id) => Ok((*id, None)),
            Subject::Transform(_) => Err(Error::ForeignId),
            Subject::Bundle(_) | Subject::Delivery(_) => Err(Error::ForeignToken),
        }
    }

    fn add_note(&mut self, commit: &Commit<K>, id: TransformId, op: u32) -> Result<(), Error> {
        if !self.graph.inputs(id).is_empty() {
            return Err(Error::NotSource { transform: self.name(id) });
        }
        if commit.remainder.is_none() {
            return Err(Error::NoRemainder { transform: self.name(id) });
        }
        self.changes.notes.extend(commit.note.as_deref().map(|note| (op, note.clone())));
        Ok(())
    }

    #[inline(never)]
    fn add_key(&mut self, commit: &Commit<K>, id: TransformId, op: u32) -> Result<(), Error> {
        for change in &commit.timers {
            if let TimerChange::Set(timer) = *change
                && timer.at() == Timestamp::MAX
            {
                return Err(Error::TimerAtEndOfTime { transform: self.name(id), timer });
            }
        }
        let (key, done) = match (&commit.subject, &commit.key) {
            (Subject::Delivery(delivery), Some(named)) if delivery.key != commit.key => {
                return Err(Error::WrongKey {
                    transform: self.name(id),
                    delivered: delivery.key().map_or("(none)".into(), |key| format!("{key:?}")),
                    named: format!("{named:?}"),
                });
            }
            (Subject::Delivery(delivery), _) => (delivery.key.clone(), true),
            (_, key) => (key.clone(), false),
        };
        let timers = commit.timers.as_slice().into();
        self.changes.keys.push(KeyChange { op, key, hold: commit.hold, timers, done });
        Ok(())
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
    fn name(&self, id: TransformId) -> String {
        self.graph.label(id).into()
    }
}

#[inline]
fn blank(slot: Slot, transform: TransformId, id: BundleId, earliest: Timestamp) -> Bundle {
    Bundle { engine: NO_ENGINE, slot, transform, id, earliest }
}
