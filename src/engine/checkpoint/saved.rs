//! What a checkpoint holds. Every field is always written, and nothing is flattened or untagged,
//! so formats that do not describe themselves can read it.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::engine::lineage::Run;
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::{TimeDomain, Timer, Timestamp};
use crate::tracker::{BundleId, Item, Key, Note, PendingBundle, TimerState, Tracker, Watermarks};

pub(super) const NEWEST: u32 = 2;

/// Reads a version, unless it is too new.
fn known<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    check_version(u32::deserialize(deserializer)?)
}

pub(super) fn check_version<E: de::Error>(version: u32) -> Result<u32, E> {
    match version {
        1..=NEWEST => Ok(version),
        _ => Err(E::custom(format_args!(
            "it is in format version {version} and this release reads versions 1 to {NEWEST}; \
             restore it with the release that took it, or a newer one"
        ))),
    }
}

#[derive(Clone, Deserialize)]
pub(super) struct Saved<K> {
    #[serde(deserialize_with = "known")]
    pub(super) version: u32,
    pub(super) now: Timestamp,
    pub(super) next_id: u64,
    /// For the ids that version 1 gave out: by committer, how many commits are included.
    pub(super) applied: Vec<u64>,
    pub(super) transforms: Vec<SavedTransform<K>>,
    pub(super) checksum: u32,
    /// Missing in version 1, until that has been read.
    pub(super) since_2: Option<Since2<Vec<K>>>,
}

/// What version 2 added.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Since2<Keys> {
    pub(super) runs: Vec<Run>,
    /// The names of the transforms that were being drained.
    pub(super) retiring: Vec<String>,
    /// Every key a second time, unless this checkpoint has never been stored. A damaged key then
    /// differs from its copy. The checksum cannot do that: reading a checkpoint needs no `Serialize`,
    /// and neither `Hash` nor `Debug` is promised to stay the same between builds.
    pub(super) keys: Option<Keys>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedTransform<K> {
    pub(super) name: String,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    pub(super) marks: SavedMarks,
    pub(super) bundles: Vec<SavedBundle>,
    pub(super) holds: Vec<SavedHold<K>>,
    pub(super) timers: Vec<SavedTimer<K>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedMarks {
    pub(super) input: Timestamp,
    pub(super) output: Timestamp,
    pub(super) synchronized_input: Timestamp,
    pub(super) synchronized_output: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedBundle {
    pub(super) id: BundleId,
    pub(super) earliest: Timestamp,
    pub(super) stamp: Timestamp,
    pub(super) since: Timestamp,
    pub(super) idle: bool,
    pub(super) partition: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedHold<K> {
    pub(super) key: SavedKey<K>,
    pub(super) at: Timestamp,
    pub(super) since: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedTimer<K> {
    pub(super) key: SavedKey<K>,
    pub(super) domain: TimeDomain,
    pub(super) namespace: i64,
    pub(super) id: u32,
    pub(super) at: Timestamp,
    pub(super) output: Timestamp,
    pub(super) since: Timestamp,
    /// Handed out and not yet done.
    pub(super) fired: bool,
}

/// Not an `Option`, because JSON writes `Some(())` and `None` alike.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SavedKey<K> {
    Unkeyed,
    Key(K),
}

impl<K> Saved<K> {
    pub(super) fn runs(&self) -> &[Run] {
        self.since_2.as_ref().map_or(&[], |added| &added.runs)
    }

    pub(super) fn retiring(&self) -> &[String] {
        self.since_2.as_ref().map_or(&[], |added| &added.retiring)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        let keys = self.transforms.iter().flat_map(|transform| {
            let holds = transform.holds.iter().map(|hold| &hold.key);
            holds.chain(transform.timers.iter().map(|timer| &timer.key))
        });
        keys.filter_map(|key| if let SavedKey::Key(key) = key { Some(key) } else { None })
    }
}

impl<K: Key> Saved<K> {
    /// Call it after a walk. The checksum is left for the caller to set.
    pub(super) fn new(
        tracker: &Tracker<K>,
        applied: Vec<u64>,
        runs: Vec<Run>,
        next_id: u64,
    ) -> Self {
        let (mut transforms, mut retiring) = (Vec::new(), Vec::new());
        for &id in tracker.graph().transforms().iter().filter(|&&id| !tracker.is_cancelled(id)) {
            let (saved, is_retiring) =
                (SavedTransform::new(tracker, id), tracker.graph().is_retiring(id));
            if saved.has_work() || !is_retiring {
                retiring.extend(is_retiring.then(|| saved.name.clone()));
                transforms.push(saved);
            }
        }
        let (now, since_2) = (tracker.now(), Some(Since2 { runs, retiring, keys: None }));
        Self { version: NEWEST, now, next_id, applied, transforms, checksum: 0, since_2 }
    }
}

impl<K: Key> SavedTransform<K> {
    pub(super) fn has_work(&self) -> bool {
        self.bundles.len() + self.holds.len() + self.timers.len() > 0
    }

    /// Its work, with each key's fired timers in their order.
    pub(super) fn into_items(mut self) -> impl Iterator<Item = Item<K>> {
        let bundles = self.bundles.into_iter().map(|saved| {
            let SavedBundle { id, earliest, stamp, since, idle, partition } = saved;
            let note = Note { idle, partition: partition.map(Into::into) };
            Item::Bundle(PendingBundle { id, earliest, stamp, since, dropped: false, note })
        });
        let holds = self.holds.into_iter().map(|SavedHold { key, at, since }| Item::Hold {
            key: key.into_option(),
            at,
            since,
        });
        self.timers.sort_by_key(|saved| saved.fired.then(|| saved.timer()));
        let timers = self.timers.into_iter().map(|saved| {
            let state = if saved.fired { TimerState::Queued } else { TimerState::Armed };
            let (timer, since) = (saved.timer(), saved.since);
            Item::Timer { key: saved.key.into_option(), timer, since, state }
        });
        bundles.chain(holds).chain(timers)
    }

    fn new(tracker: &Tracker<K>, id: TransformId) -> Self {
        let graph = tracker.graph();
        let (mut bundles, mut holds, mut timers) = (Vec::new(), Vec::new(), Vec::new());
        for mut item in tracker.items(id) {
            // The steady clock means nothing to another process, so an age is saved by the other.
            let (Item::Bundle(PendingBundle { since, .. })
            | Item::Hold { since, .. }
            | Item::Timer { since, .. }) = &mut item;
            *since = tracker.now() - tracker.steady().saturating_duration_since(*since);
            match item {
                Item::Bundle(PendingBundle { id, earliest, stamp, since, note, dropped: _ }) => {
                    let (idle, partition) = (note.idle, note.partition.as_deref().map(Into::into));
                    bundles.push(SavedBundle { id, earliest, stamp, since, idle, partition });
                }
                Item::Hold { key, at, since } => {
                    holds.push(SavedHold { key: key.into(), at, since });
                }
                Item::Timer { key, timer, since, state } => timers.push(SavedTimer {
                    key: key.into(),
                    domain: timer.domain(),
                    namespace: timer.namespace(),
                    id: timer.id(),
                    at: timer.at(),
                    output: timer.restraint(),
                    since,
                    fired: state != TimerState::Armed,
                }),
            }
        }
        Self {
            name: graph.label(id).into(),
            inputs: sorted_names(graph, graph.inputs(id)),
            outputs: sorted_names(graph, graph.outputs(id)),
            marks: tracker.watermarks(id).into(),
            bundles,
            holds,
            timers,
        }
    }
}

/// The order in which things were declared is no part of a checkpoint.
pub(super) fn sorted_names(graph: &Graph, collections: &[CollectionId]) -> Vec<String> {
    let names = collections.iter().filter_map(|&id| graph.collection_name(id));
    let mut names: Vec<_> = names.map(String::from).collect();
    names.sort_unstable();
    names
}

impl From<Watermarks> for SavedMarks {
    fn from(marks: Watermarks) -> Self {
        Self {
            input: marks.input(),
            output: marks.output(),
            synchronized_input: marks.synchronized_input(),
            synchronized_output: marks.synchronized_output(),
        }
    }
}

impl<K> SavedTimer<K> {
    pub(super) fn timer(&self) -> Timer {
        let timer = Timer::new(self.domain, self.at).with_output(self.output);
        timer.with_namespace(self.namespace).with_id(self.id)
    }
}

impl<K> From<Option<K>> for SavedKey<K> {
    fn from(key: Option<K>) -> Self {
        key.map_or(Self::Unkeyed, Self::Key)
    }
}

impl<K> SavedKey<K> {
    pub(super) fn into_option(self) -> Option<K> {
        match self {
            Self::Unkeyed => None,
            Self::Key(key) => Some(key),
        }
    }
}
