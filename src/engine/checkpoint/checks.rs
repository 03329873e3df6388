//! Why a checkpoint cannot be restored.

use std::collections::{HashMap, HashSet};

use super::checksum::checksum;
use super::saved::{Saved, SavedBundle, SavedHold, SavedMarks, SavedTransform, sorted_names};
use crate::graph::{Graph, TransformId};
use crate::time::Timestamp;
use crate::tracker::{BundleId, Key};

/// No engine counts this far, and one that went on from here could not overflow.
const LARGEST_COUNT: u64 = 1 << 62;

/// Why a [`Checkpoint`](crate::Checkpoint) cannot be restored.
///
/// One that is cut short, or in a newer version, is refused earlier, by the deserializer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RestoreError {
    /// It was taken of a graph with other names or edges. This is the first difference.
    #[error(
        "the checkpoint is of another graph: {0}; restore it with the graph it was taken of, or use `migrate`"
    )]
    OtherGraph(String),
    /// No engine wrote it as it is. This is what shows that.
    #[error("the checkpoint is damaged: {0}; restore an earlier one")]
    Inconsistent(String),
    /// The graph lacks a transform that had work, and the [`Migration`](crate::Migration) does not
    /// discard it.
    #[error(
        "`{transform}` is not in this graph, and has {bundles} bundles, {holds} holds and {timers} \
         timers; `rename` it, or `discard` it to give them up"
    )]
    #[non_exhaustive]
    WouldLose {
        /// Its name in the checkpoint.
        transform: String,
        /// Its pending bundles.
        bundles: usize,
        /// Its holds.
        holds: usize,
        /// Its timers.
        timers: usize,
    },
    /// It was taken while a transform was being [drained](crate::GraphChange::drain), and has work
    /// for it.
    #[error(
        "`{transform}` was being drained and had work left; use a later checkpoint, or `migrate` \
         with `discard_draining` to give that work up"
    )]
    #[non_exhaustive]
    Draining {
        /// Its name in the checkpoint.
        transform: String,
    },
    /// The [`Migration`](crate::Migration) does not fit the checkpoint and the graph.
    #[error("the migration cannot be made: {0}")]
    Migration(String),
}

/// Finds the first difference between `graph` and the one that was saved.
pub(super) fn check_graph<K>(saved: &Saved<K>, graph: &Graph) -> Result<(), String> {
    let mut found = vec![false; graph.ends()[0]];
    for SavedTransform { name, inputs, outputs, .. } in &saved.transforms {
        let id = graph.transform(name).ok_or_else(|| format!("this graph has no `{name}`"))?;
        if std::mem::replace(&mut found[id.index()], true) {
            return Err(format!("it has `{name}` twice"));
        }
        for (side, then, now) in
            [("inputs", inputs, graph.inputs(id)), ("outputs", outputs, graph.outputs(id))]
        {
            let now = sorted_names(graph, now);
            if *then != now {
                return Err(format!("`{name}` had the {side} {then:?}, and now has {now:?}"));
            }
        }
    }
    match graph.transforms().iter().find(|id| !found[id.index()]) {
        Some(&missing) => Err(format!("it has no `{}`", graph.label(missing))),
        None => Ok(()),
    }
}

pub(super) fn check_sum<K>(saved: &Saved<K>) -> Result<(), String> {
    if checksum(saved) == saved.checksum {
        Ok(())
    } else {
        Err("it does not match its checksum".into())
    }
}

/// Finds whatever the tracker could not hold as it is written.
pub(super) fn check<K: Key>(saved: &Saved<K>) -> Result<(), String> {
    let mut counts = saved.applied.iter().chain([&saved.next_id]);
    if let Some(count) = counts.find(|&&count| count > LARGEST_COUNT) {
        return Err(format!("no engine has counted to {count}"));
    }
    let mut ids = HashSet::new();
    saved.transforms.iter().try_for_each(|transform| {
        (transform.check_bundles(saved.next_id, &mut ids))
            .and_then(|()| transform.check_keys())
            .and_then(|()| transform.check_times(saved.now))
            .map_err(|fault| format!("in `{}`, {fault}", transform.name))
    })?;
    match saved.since_2.as_ref().and_then(|added| added.keys.as_ref()) {
        Some(copies) if !saved.keys().eq(copies) => Err("a key differs from its copy".into()),
        _ => Ok(()),
    }
}

impl<K: Key> SavedTransform<K> {
    fn check_bundles(&self, next_id: u64, ids: &mut HashSet<BundleId>) -> Result<(), String> {
        for SavedBundle { id, idle, partition, .. } in &self.bundles {
            if !ids.insert(*id) {
                return Err(format!("bundle {id} is there a second time"));
            } else if id.0 >= next_id {
                return Err(format!("bundle {id} has an id that had not been given out"));
            } else if (*idle || partition.is_some()) && !self.inputs.is_empty() {
                return Err(format!("bundle {id} is idle or has a partition, outside a source"));
            }
        }
        Ok(())
    }

    fn check_keys(&self) -> Result<(), String> {
        let describe = |key: Option<K>| key.map_or("no key".into(), |key| format!("key {key:?}"));
        let mut held = HashSet::new();
        for SavedHold { key, at, .. } in &self.holds {
            if *at == Timestamp::MAX || !held.insert(key) {
                let key = describe(key.clone().into_option());
                return Err(format!("a hold with {key} is there twice or at the end of time"));
            }
        }
        let mut live = HashSet::new();
        for saved in &self.timers {
            let name = (&saved.key, saved.timer().name(), saved.fired);
            if saved.at == Timestamp::MAX || !live.insert(name) {
                let key = describe(saved.key.clone().into_option());
                return Err(format!("a timer with {key} is there twice or at the end of time"));
            }
        }
        Ok(())
    }

    fn check_times(&self, now: Timestamp) -> Result<(), String> {
        let SavedMarks { input, output, synchronized_input, synchronized_output } = self.marks;
        if output > input || synchronized_output > synchronized_input {
            return Err("the output is ahead of the input".into());
        }
        let mut readings = (self.bundles.iter().map(|bundle| bundle.since))
            .chain(self.holds.iter().map(|hold| hold.since))
            .chain(self.timers.iter().map(|timer| timer.since))
            .chain([synchronized_input]);
        match readings.find(|&reading| reading > now) {
            Some(reading) => Err(format!("a processing time of {reading} is after the checkpoint")),
            None => Ok(()),
        }
    }
}

impl<K> SavedTransform<K> {
    pub(super) fn would_be_lost(&self) -> RestoreError {
        let (bundles, holds, timers) = (self.bundles.len(), self.holds.len(), self.timers.len());
        RestoreError::WouldLose { transform: self.name.clone(), bundles, holds, timers }
    }
}

/// All that a transform got after its input had ended would be late.
pub(super) fn check_ended(
    graph: &Graph,
    marks: &HashMap<TransformId, SavedMarks>,
) -> Result<(), String> {
    let mut ended = HashSet::new();
    for &id in graph.transforms() {
        let mut producers = graph.inputs(id).iter().filter_map(|&input| graph.producer(input));
        let live = producers.find(|producer| !ended.contains(producer));
        let has_ended = match (marks.get(&id), live) {
            (Some(marks), Some(live)) if marks.input == Timestamp::MAX => {
                let (name, live) = (graph.label(id), graph.label(live));
                return Err(format!(
                    "the input of `{name}` had ended, and `{live}` has not, so discard it"
                ));
            }
            (Some(marks), _) => marks.output == Timestamp::MAX,
            (None, live) => live.is_none() && !graph.inputs(id).is_empty(),
        };
        ended.extend(has_ended.then_some(id));
    }
    Ok(())
}
