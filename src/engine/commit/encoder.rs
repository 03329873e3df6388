//! Checking commits, writing them as entries, and issuing the tokens for their bundles.

use std::mem;
use std::ops::Range;

use super::checks::{check_extras, check_without_bundle, not_producer};
use super::extras::Parts;
use super::refused::RefusedBatch;
use super::result::Commit;
use crate::engine::allocator::Allocator;
use crate::engine::error::Error;
use crate::engine::lane::{Draft, Entry, Order};
use crate::engine::token::{Bundle, DeliveryToken, Maker};
use crate::graph::{CollectionId, Graph, PipeLookup, TransformId};
use crate::sync::Arc;
use crate::time::Timestamp;
use crate::tracker::{BundleId, Key, Op, Output, Slot};

/// Where the tokens of new bundles go.
pub(super) trait Tokens {
    fn output(&mut self, bundle: Bundle);
    fn remainder(&mut self, bundle: Bundle);
    /// Takes back all that were added, which stand for nothing.
    fn undo(&mut self);
}

/// Encoding takes the commits' keys, some slots and some ids, and issues tokens. If the draft is not
/// appended after all, [`undo`](Self::undo) puts everything back.
pub(super) struct Encoder<K> {
    graph: Graph,
    pen: Pen<K>,
}

/// A commit that completes the bundle in `slot`, and may put an output for one consumer there.
#[derive(Clone, Copy)]
pub(super) struct OnlyOp {
    slot: Slot,
    output: Option<(TransformId, Timestamp)>,
}

impl OnlyOp {
    #[inline(always)]
    fn of<K: Key>(
        commit: &Commit<K>,
        engine: u32,
        has_id: bool,
        pipes: PipeLookup<'_>,
    ) -> Option<Self> {
        if commit.bundle.maker().engine != engine
            || commit.remainder.get().is_some()
            || commit.parts().is_some()
        {
            return None;
        }
        let output = match commit.output {
            Some(_) if !has_id => return None,
            Some((to, at)) => Some((pipes.consumer(commit.bundle.transform(), to)?, at)),
            None => None,
        };
        Some(Self { slot: commit.bundle.slot(), output })
    }

    #[inline(always)]
    pub(super) fn op(self) -> Op {
        let slot = self.slot;
        match self.output {
            Some((to, earliest)) => {
                Op::Pass(Output { consumer: to.index() as u32, slot, earliest })
            }
            None => Op::Complete { slot },
        }
    }
}

/// All that encoding changes.
struct Pen<K> {
    maker: Maker,
    draft: Draft<K>,
    allocator: Arc<Allocator>,
    slots: Vec<Slot>,
    /// The ids that have been issued of the present block, and the end of that block.
    issued: Range<u64>,
    ids_end: u64,
    is_recorded: bool,
}

impl<K: Key> Encoder<K> {
    pub(super) fn new(
        engine: u32,
        graph: Graph,
        allocator: Arc<Allocator>,
        is_recorded: bool,
    ) -> Self {
        let pen = Pen {
            maker: Maker { engine, order: Order::FIRST },
            draft: Draft::new(),
            allocator,
            slots: Vec::new(),
            issued: 0..0,
            ids_end: 0,
            is_recorded,
        };
        Self { graph, pen }
    }

    #[inline]
    pub(super) fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(super) fn set_graph(&mut self, graph: Graph) {
        self.graph = graph;
    }

    #[inline]
    pub(super) fn draft(&mut self) -> &mut Draft<K> {
        &mut self.pen.draft
    }

    /// Whether `bundle` is surely one of this encoder's own. It may be from the lane before, but that
    /// is read to its end before this one is begun.
    #[inline]
    pub(super) fn has_lately_made(&self, bundle: &Bundle) -> bool {
        self.pen.issued.contains(&bundle.id().0)
    }

    /// For when the lane's reader would not know the next id. The next bundle starts a new block.
    pub(super) fn give_up_ids(&mut self) {
        self.pen.ids_end = self.pen.issued.end;
    }

    pub(super) fn take_slots(&mut self) -> Vec<Slot> {
        mem::take(&mut self.pen.slots)
    }

    /// After an error, all has been undone.
    #[inline(always)]
    pub(super) fn encode(
        &mut self,
        commits: &mut [Commit<K>],
        tokens: &mut impl Tokens,
    ) -> Result<(), RefusedBatch> {
        let mut index = 0;
        loop {
            index += self.add_only_ops(&mut commits[index..], tokens);
            let Some(commit) = commits.get_mut(index) else { return Ok(()) };
            if let Err(error) = self.pen.add(commit, &self.graph, tokens) {
                self.undo(commits, tokens);
                return Err(RefusedBatch::new(error, Some(index)));
            }
            if commit.changes_key() {
                self.pen.add_key(commit);
            }
            index += 1;
        }
    }

    /// Adds commits for as long as they are [single ops](Self::only_op), and says how many were.
    #[inline(always)]
    fn add_only_ops(&mut self, commits: &mut [Commit<K>], tokens: &mut impl Tokens) -> usize {
        let Self { graph, pen } = self;
        if pen.is_recorded {
            return 0;
        }
        let (pipes, maker, ids_end) = (graph.pipes(), pen.maker, pen.ids_end);
        let (mut added, mut next_id) = (0, pen.issued.end);
        for commit in commits {
            let has_id = next_id < ids_end;
            let Some(only) = OnlyOp::of(commit, maker.engine, has_id, pipes) else { break };
            pen.draft.push(Entry::Op(only.op()));
            if let Some((consumer, earliest)) = only.output {
                tokens.output(Bundle::new(maker, only.slot, consumer, BundleId(next_id), earliest));
                next_id += 1;
            }
            if commit.hold.get().is_some() {
                pen.add_key(commit);
            }
            added += 1;
        }
        pen.issued.end = next_id;
        added
    }

    /// The commonest commits complete a bundle and make one other or none, which is a single op.
    /// Without this short way for them, they take twice as long.
    #[inline(always)]
    pub(super) fn only_op(&self, commit: &Commit<K>) -> Option<OnlyOp> {
        let pen = &self.pen;
        if pen.is_recorded {
            return None;
        }
        OnlyOp::of(commit, pen.maker.engine, pen.issued.end < pen.ids_end, self.graph.pipes())
    }

    /// The token for the bundle that `only` makes, in a commit of the order last [set](Self::set_order).
    #[inline(always)]
    pub(super) fn issue_for(&mut self, only: OnlyOp) -> Option<Bundle> {
        let (consumer, earliest) = only.output?;
        Some(self.pen.issue_next(only.slot, consumer, earliest))
    }

    #[inline(always)]
    pub(super) fn set_order(&mut self, order: Order) {
        self.pen.maker.order = order;
    }

    #[cold]
    pub(super) fn undo(&mut self, commits: &mut [Commit<K>], tokens: &mut impl Tokens) {
        tokens.undo();
        self.give_up_ids();
        let (entries, keys) = self.pen.draft.discard();
        let (mut keys, mut begun) = (keys.into_iter(), 0);
        for entry in entries {
            match entry {
                Entry::Op(Op::Output(output)) => self.pen.slots.push(output.slot),
                Entry::Op(_) => begun += 1,
                Entry::Key { has_key: true, .. } => commits[begun - 1].key = keys.next(),
                _ => {}
            }
        }
    }
}

impl<K: Key> Pen<K> {
    /// Adds all of a commit but its key.
    #[inline(never)]
    fn add(
        &mut self,
        commit: &Commit<K>,
        graph: &Graph,
        tokens: &mut impl Tokens,
    ) -> Result<(), Error> {
        let (transform, slot) = (commit.bundle.transform(), commit.bundle.slot());
        let consumers = match commit.output {
            Some((to, _)) => graph.route(transform, to),
            None => None,
        };
        // The first output's first bundle takes over the slot, if that is free.
        let mut passed = 0;
        if commit.bundle.maker().engine != self.maker.engine {
            check_without_bundle(commit, self.maker.engine, graph)?;
            self.draft.push(Entry::Op(Op::Bare { transform: transform.index() as u32 }));
        } else if let Some(earliest) = commit.remainder.get() {
            tokens.remainder(self.issue(slot, transform, earliest));
            self.draft.push(Entry::Op(Op::Continue { slot, earliest }));
        } else if let (Some((_, earliest)), Some(&[first, ..])) = (commit.output, consumers)
            && !self.is_recorded
        {
            self.add_bundle(Op::Pass, slot, first, earliest, tokens);
            passed = 1;
        } else {
            self.draft.push(Entry::Op(Op::Complete { slot }));
        }
        if let Some((to, earliest)) = commit.output {
            let consumers = consumers.ok_or_else(|| not_producer(graph, transform, to))?;
            if consumers.len() > passed {
                self.add_output(graph, to, &consumers[passed..], earliest, tokens);
            }
        }
        if let Some(parts) = commit.parts() {
            self.add_parts(commit, parts, graph, tokens)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_output(
        &mut self,
        graph: &Graph,
        to: CollectionId,
        consumers: &[TransformId],
        earliest: Timestamp,
        tokens: &mut impl Tokens,
    ) {
        if self.is_recorded {
            let (collection, graph_version) = (to.index() as u32, graph.version());
            self.draft.push(Entry::Route { collection, graph_version });
        }
        for &consumer in consumers {
            let slot = self.allocator.slot(&mut self.slots);
            self.add_bundle(Op::Output, slot, consumer, earliest, tokens);
        }
    }

    #[inline(always)]
    fn add_bundle(
        &mut self,
        op: fn(Output) -> Op,
        slot: Slot,
        consumer: TransformId,
        earliest: Timestamp,
        tokens: &mut impl Tokens,
    ) {
        tokens.output(self.issue(slot, consumer, earliest));
        self.draft.push(Entry::Op(op(Output {
            consumer: consumer.index() as u32,
            slot,
            earliest,
        })));
    }

    #[inline(always)]
    fn add_parts(
        &mut self,
        commit: &Commit<K>,
        parts: &Parts,
        graph: &Graph,
        tokens: &mut impl Tokens,
    ) -> Result<(), Error> {
        let transform = commit.bundle.transform();
        for &(to, earliest) in &parts.outputs {
            let consumers =
                graph.route(transform, to).ok_or_else(|| not_producer(graph, transform, to))?;
            self.add_output(graph, to, consumers, earliest, tokens);
        }
        check_extras(commit, parts, graph)?;
        if let Some(note) = &parts.note {
            let (slot, has_partition) = (commit.bundle.slot(), note.partition.is_some());
            self.draft.push(Entry::Note { slot, idle: note.idle, has_partition });
            if let Some(name) = &note.partition {
                self.draft.attach_partition(name.clone());
            }
        }
        for &change in &parts.timers {
            self.draft.push(Entry::Timer(change));
        }
        Ok(())
    }

    #[inline(always)]
    fn add_key(&mut self, commit: &mut Commit<K>) {
        let done = commit.delivery().map(DeliveryToken::id);
        // To end a delivery and do no more, the tracker needs only its id.
        let is_only_done =
            commit.hold.get().is_none() && commit.parts().is_some_and(|it| it.timers.is_empty());
        let is_needed = !is_only_done || self.is_recorded;
        let key = commit.key.take_if(|_| is_needed);
        let transform = commit.bundle.transform().index() as u32;
        self.draft.push(Entry::Key {
            transform,
            has_key: key.is_some(),
            hold: commit.hold.get(),
            done,
        });
        if let Some(key) = key {
            self.draft.attach_key(key);
        }
    }

    /// Call it just before the op that makes the bundle is added, since the reader counts those.
    #[inline(always)]
    fn issue(&mut self, slot: Slot, transform: TransformId, earliest: Timestamp) -> Bundle {
        if self.issued.end == self.ids_end {
            self.take_ids();
        }
        self.issue_next(slot, transform, earliest)
    }

    #[inline(always)]
    fn issue_next(&mut self, slot: Slot, transform: TransformId, earliest: Timestamp) -> Bundle {
        let id = BundleId(self.issued.end);
        self.issued.end += 1;
        Bundle::new(self.maker, slot, transform, id, earliest)
    }

    #[cold]
    fn take_ids(&mut self) {
        let block = self.allocator.ids();
        self.draft.push(Entry::Ids(BundleId(block.start)));
        self.issued = block.start..block.start;
        self.ids_end = block.end;
    }
}
