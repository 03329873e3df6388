//! Where a reader has got to in every partition.

use std::collections::{BTreeMap, btree_map};
use std::ops::Deref;

use serde::{Deserialize, Serialize, Serializer};

use super::TopicPartition;
use super::position::{Marks, Position, RecordId, TopicId};

/// For each partition, the offset of the next record to read. It can be read as a map.
///
/// Those from [`Reader::offsets`](super::Reader::offsets) also identify the topic and the last record
/// that was read, so that a reader cannot go on from them in some other log. Store them whole, with
/// serde, to keep that. Comparisons look only at the offsets.
///
/// ```
/// use waterline::kafka::{Offsets, TopicPartition};
///
/// let first = TopicPartition::new("clicks", 0);
/// let offsets = Offsets::from([(first.clone(), 1500)]);
/// assert_eq!(offsets[&first], 1500);
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Map")]
pub struct Offsets {
    next: Map,
    marks: BTreeMap<TopicPartition, Marks>,
}

type Map = BTreeMap<TopicPartition, i64>;

impl Offsets {
    /// No offsets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the offset of `partition`, and returns the one that it had. The new one is taken on trust,
    /// if the partition has it.
    pub fn insert(&mut self, partition: TopicPartition, offset: i64) -> Option<i64> {
        self.marks.remove(&partition);
        self.next.insert(partition, offset)
    }

    pub(super) fn insert_position(&mut self, partition: TopicPartition, position: Position) {
        self.marks.insert(partition.clone(), position.marks);
        self.next.insert(partition, position.next);
    }

    /// The position in `partition`, if these offsets are from a reader and not bare numbers.
    pub(super) fn saved(&self, partition: &TopicPartition) -> Option<Position> {
        let &next = self.next.get(partition).filter(|_| !self.marks.is_empty())?;
        let marks = self.marks.get(partition).copied().unwrap_or_default();
        Some(Position { next, stop: None, marks })
    }
}

impl Deref for Offsets {
    type Target = Map;

    fn deref(&self) -> &Map {
        &self.next
    }
}

impl PartialEq for Offsets {
    fn eq(&self, other: &Self) -> bool {
        self.next == other.next
    }
}

impl Eq for Offsets {}

impl FromIterator<(TopicPartition, i64)> for Offsets {
    fn from_iter<I: IntoIterator<Item = (TopicPartition, i64)>>(entries: I) -> Self {
        let mut offsets = Self::new();
        for (partition, next) in entries {
            match split_marks(&partition) {
                Some((partition, marks)) => {
                    offsets.insert_position(partition, Position { next, stop: None, marks });
                }
                None => _ = offsets.insert(partition, next),
            }
        }
        offsets
    }
}

impl From<Map> for Offsets {
    fn from(entries: Map) -> Self {
        Self::from_iter(entries)
    }
}

impl<const N: usize> From<[(TopicPartition, i64); N]> for Offsets {
    fn from(entries: [(TopicPartition, i64); N]) -> Self {
        Self::from_iter(entries)
    }
}

impl IntoIterator for Offsets {
    type Item = (TopicPartition, i64);
    type IntoIter = btree_map::IntoIter<TopicPartition, i64>;

    fn into_iter(self) -> Self::IntoIter {
        self.next.into_iter()
    }
}

impl<'a> IntoIterator for &'a Offsets {
    type Item = (&'a TopicPartition, &'a i64);
    type IntoIter = btree_map::Iter<'a, TopicPartition, i64>;

    fn into_iter(self) -> Self::IntoIter {
        self.next.iter()
    }
}

/// The stored form is a map from partition to offset, to which a format such as bincode can add no
/// field. So the marks follow the topic's name, as `NAME/TOPIC_ID/OFFSET/CHECKSUM`. No name has a
/// slash, and what is unknown is empty.
impl Serialize for Offsets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.next.iter().map(|(partition, next)| {
            match self.marks.get(partition) {
                Some(&marks) => (join_marks(partition, marks), next),
                None => (partition.clone(), next),
            }
        }))
    }
}

fn join_marks(partition: &TopicPartition, marks: Marks) -> TopicPartition {
    let topic = marks.topic.map_or(String::new(), |id| id.0.to_string());
    let last = marks.last.map_or("/".into(), |last| format!("{}/{}", last.offset, last.checksum));
    TopicPartition::new(format!("{}/{topic}/{last}", partition.topic()), partition.partition())
}

fn split_marks(stored: &TopicPartition) -> Option<(TopicPartition, Marks)> {
    let parts: Vec<_> = stored.topic().split('/').collect();
    let [name, topic, offset, checksum] = parts[..] else { return None };
    let mut marks = Marks::default();
    if !topic.is_empty() {
        marks.topic = Some(TopicId(topic.parse().ok()?));
    }
    if !offset.is_empty() {
        marks.last =
            Some(RecordId { offset: offset.parse().ok()?, checksum: checksum.parse().ok()? });
    }
    Some((TopicPartition::new(name, stored.partition()), marks))
}
