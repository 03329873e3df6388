//! The saved form, version 1. Every field is always written, and nothing is flattened or untagged,
//! so formats that do not describe themselves can read it.

use serde::{Deserialize, Deserializer, Serialize, de};

use super::checksum::checksum;
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::{TimeDomain, Timer, Timestamp};
use crate::tracker::{BundleId, Item, Key, PendingBundle, TimerState, Tracker, Watermarks};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename = "Checkpoint")]
pub(super) struct Saved<K> {
    /// First, so that a newer version is refused as that, whatever follows.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    pub(super) now: Timestamp,
    pub(super) next_id: u64,
    /// By lane, how many messages are included.
    pub(super) applied: Vec<u64>,
    pub(super) transforms: Vec<SavedTransform<K>>,
    pub(super) checksum: u32,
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

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        found => Err(de::Error::custom(format_args!(
            "the checkpoint is in format version {found} and this release reads version \
             {VERSION}; restore it with the release that took it, or a newer one"
        ))),
    }
}

impl<K: Key> Saved<K> {
    /// Call it after a walk.
    pub(super) fn new(tracker: &Tracker<K>, applied: Vec<u64>, next_id: u64) -> Self {
        let transforms = tracker.graph().transforms().iter();
        let transforms = transforms.map(|&id| SavedTransform::new(tracker, id)).collect();
        let now = tracker.now();
        let mut saved = Self { version: VERSION, now, next_id, applied, transforms, checksum: 0 };
        saved.checksum = checksum(&saved);
        saved
    }
}

impl<K: Key> SavedTransform<K> {
    fn new(tracker: &Tracker<K>, id: TransformId) -> Self {
        let graph = tracker.graph();
        let (mut bundles, mut holds, mut timers) = (Vec::new(), Vec::new(), Vec::new());
        for item in tracker.items(id) {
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
