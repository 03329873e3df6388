//! Putting a checkpoint into a new engine.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::checks::{RestoreError, check, check_ended, check_graph, check_sum};
use super::migration::{Fate, Migration};
use super::saved::{SavedMarks, SavedTransform};
use super::taking::Checkpoint;
use crate::engine::builder::EngineBuilder;
use crate::engine::explain::{Abandoned, Restraint, Site};
use crate::engine::handle::Engine;
use crate::engine::lineage::Lineage;
use crate::engine::token::Bundle;
use crate::graph::{Graph, TransformId};
use crate::sync::Arc;
use crate::time::{Reading, Timestamp};
use crate::tracker::{Item, Key, Progress, TimerState};

/// What [`Engine::migrate`] returns.
#[derive(Debug)]
#[non_exhaustive]
pub struct Migrated<K: Key> {
    /// Give each new source an initial bundle, set the clock, the shards of timers and the rest
    /// again, and start it.
    pub builder: EngineBuilder<K>,
    /// The pending bundles, as from [`Engine::restore`].
    pub bundles: Vec<Bundle>,
    /// The bundles, holds and timers of the transforms that were [discarded](Migration::discard).
    pub discarded: Abandoned<K>,
}

impl<K: Key> Engine<K> {
    /// Begins to set up an engine that goes on from `checkpoint`, and returns a token for each
    /// bundle that was pending, under the id that it had. The sources' positions are among them,
    /// so send each to its [`transform`](Bundle::transform).
    ///
    /// Watermarks are where they were as soon as it starts. Timers that had been handed out and not
    /// finished are the first to be delivered again. `graph` must have the same names and edges,
    /// declared in any order. The clock and other settings are yours to set again.
    ///
    /// ```
    /// use waterline::{Commit, Engine, Graph, Timestamp};
    ///
    /// let mut graph = Graph::builder();
    /// let read = graph.transform("read", &[], &[]);
    /// let graph = graph.build()?;
    /// let mut engine = Engine::<String>::builder(graph.clone());
    /// let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// let engine = engine.start()?;
    ///
    /// let (mut committer, at) = (engine.committer(), Timestamp::from_millis(1000));
    /// let position = committer.commit(Commit::completing(position).remainder(at))?.take_remainder();
    /// let checkpoint = engine.checkpoint().wait()?;
    /// assert!(checkpoint.includes(committer.last_commit()));
    /// let json = serde_json::to_string(&checkpoint)?;
    /// drop(engine);
    ///
    /// let (engine, pending) = Engine::<String>::restore(graph, serde_json::from_str(&json)?)?;
    /// assert_eq!(pending[0].id(), position.unwrap().id());
    /// assert_eq!(engine.start()?.watermarks(read)?.output(), at);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `checkpoint` is of another graph, has work of a transform that was being drained, or has
    /// been damaged.
    pub fn restore(
        graph: Graph,
        checkpoint: Checkpoint<K>,
    ) -> Result<(EngineBuilder<K>, Vec<Bundle>), RestoreError> {
        let builder = Self::builder(graph);
        if let Some(transform) = checkpoint.0.retiring().first().cloned() {
            return Err(RestoreError::Draining { transform });
        }
        check_graph(&checkpoint.0, builder.tracker.graph()).map_err(RestoreError::OtherGraph)?;
        check(&checkpoint.0).map_err(RestoreError::Inconsistent)?;
        // A wrong checksum is reported last, since the other faults say more.
        let intact = check_sum(&checkpoint.0).map_err(RestoreError::Inconsistent);
        let (now, transforms) = (checkpoint.0.now, &checkpoint.0.transforms);
        let marks = Vec::from_iter(transforms.iter().map(|it| (it.name.clone(), it.marks)));

        let migrated = builder.go_on_from(checkpoint, &Migration::new());
        let mut migrated = migrated.map_err(|error| intact.clone().err().unwrap_or(error))?;
        migrated.builder.check_at_rest(now, &marks).map_err(RestoreError::Inconsistent)?;
        intact?;
        Ok((migrated.builder, migrated.bundles))
    }

    /// As [`restore`](Self::restore), onto a graph in which transforms may have been added, renamed,
    /// removed or joined by other edges.
    ///
    /// A transform keeps its watermarks and its work. A new one starts at what its producers allow.
    /// One that is gone needs no mention, unless it had work.
    ///
    /// ```
    /// use waterline::{Engine, Graph, Migration, Timestamp};
    ///
    /// let mut graph = Graph::builder();
    /// let read = graph.transform("read", &[], &[]);
    /// let mut engine = Engine::<()>::builder(graph.build()?);
    /// let position = engine.initial_bundle(read, Timestamp::from_millis(900))?;
    /// let checkpoint = engine.start()?.checkpoint().wait()?;
    ///
    /// let mut graph = Graph::builder();
    /// let clicks = graph.collection("clicks");
    /// graph.transform("read clicks", &[], &[clicks]);
    /// let count = graph.transform("count", &[clicks], &[]);
    /// let migration = Migration::new().rename("read", "read clicks");
    /// let migrated = Engine::migrate(graph.build()?, checkpoint, &migration)?;
    /// assert_eq!(migrated.builder.start()?.watermarks(count)?.input(), position.earliest());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If work would be lost that `migration` does not discard, if `migration` names a transform
    /// that is not there, if a source would become a transform with inputs or the reverse, if a
    /// transform whose input had ended would get more, or if
    /// `checkpoint` has been damaged.
    pub fn migrate(
        graph: Graph,
        checkpoint: Checkpoint<K>,
        migration: &Migration,
    ) -> Result<Migrated<K>, RestoreError> {
        let saved = &checkpoint.0;
        check(saved).and_then(|()| check_sum(saved)).map_err(RestoreError::Inconsistent)?;
        Self::builder(graph).go_on_from(checkpoint, migration)
    }
}

impl<K: Key> EngineBuilder<K> {
    /// The caller has checked `checkpoint`.
    fn go_on_from(
        mut self,
        checkpoint: Checkpoint<K>,
        migration: &Migration,
    ) -> Result<Migrated<K>, RestoreError> {
        let mut saved = Arc::unwrap_or_clone(checkpoint.0);
        migration.prepare(&mut saved)?;

        let graph = self.tracker.graph().clone();
        let draining: HashSet<_> = saved.retiring().iter().cloned().collect();
        let (mut marks, mut bundles, mut discarded) = (HashMap::new(), Vec::new(), Vec::new());
        for transform in mem::take(&mut saved.transforms) {
            match migration.fate(&transform, draining.contains(&transform.name), &graph)? {
                Fate::Kept(id) if marks.insert(id, transform.marks).is_some() => {
                    let fault = format!("two transforms would become `{}`", graph.label(id));
                    return Err(RestoreError::Migration(fault));
                }
                Fate::Kept(id) => self.put_back(id, transform, &mut bundles),
                Fate::Discarded => discarded.extend(describe(transform, saved.now)),
                Fate::Gone => {}
            }
        }
        check_ended(&graph, &marks).map_err(RestoreError::Migration)?;

        self.allocator.resume_ids(saved.next_id);
        self.lineage = Lineage::new(saved.applied.clone(), saved.runs().to_vec());
        let builder = self.resume_processing_time(saved.now);
        Ok(Migrated { builder, bundles, discarded: Abandoned::new(discarded.into_iter()) })
    }

    /// A checkpoint is taken after a walk, so on the same graph another must find nothing to move.
    fn check_at_rest(
        &mut self,
        now: Timestamp,
        marks: &[(String, SavedMarks)],
    ) -> Result<(), String> {
        self.tracker.finish_restoring(now);
        for (name, saved) in marks {
            let id = self.tracker.graph().transform(name);
            if id.map(|id| SavedMarks::from(self.tracker.watermarks(id))) != Some(*saved) {
                return Err(format!(
                    "nothing in it keeps the watermarks of `{name}` where they are"
                ));
            }
        }
        Ok(())
    }

    fn put_back(&mut self, at: TransformId, saved: SavedTransform<K>, tokens: &mut Vec<Bundle>) {
        let SavedMarks { input, output, synchronized_input, synchronized_output } = saved.marks;
        let progress = Progress::resuming(input, output, synchronized_input, synchronized_output);
        self.restored.insert(at);
        self.tracker.restore_progress(at, progress);
        for item in saved.into_items() {
            match item {
                Item::Bundle(bundle) => {
                    let slot = self.allocator.fresh_slot();
                    tokens.push(self.token(slot, at, &bundle));
                    self.tracker.restore_bundle(at, slot, bundle);
                }
                Item::Hold { key, at: hold, since } => {
                    self.tracker.restore_hold(at, key, hold, since)
                }
                Item::Timer { key, timer, since, state } => {
                    self.tracker.restore_timer(at, key, timer, since, state != TimerState::Armed);
                }
            }
        }
    }
}

/// The work of a transform that is not restored.
fn describe<K: Key>(
    saved: SavedTransform<K>,
    now: Timestamp,
) -> impl Iterator<Item = Restraint<K>> {
    let site = Arc::new(Site {
        transform: TransformId::of_no_graph(),
        name: saved.name.clone(),
        is_source: saved.inputs.is_empty(),
        is_idle: saved.bundles.iter().all(|bundle| bundle.idle),
        input: saved.marks.input,
        now: Reading { processing: now, steady: now },
    });
    saved.into_items().map(move |item| Restraint::new(site.clone(), item))
}
