//! A place in a partition, and the marks by which its log is known again.
//!
//! An offset alone can come to mean another record: a topic may be made again, and a broker may lose
//! the end of a log and give those offsets to new records. The types here are a stored format, and
//! so are their checksums.

use serde::{Deserialize, Deserializer, Serialize};
use twox_hash::XxHash3_64;

/// What a checkpoint holds of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The offset to read next.
    pub(super) next: i64,
    /// The offset to stop before, in a source that stops.
    pub(super) stop: Option<i64>,
    #[serde(default, deserialize_with = "marks_if_saved")]
    pub(super) marks: Marks,
}

/// A checkpoint of version 1 has no marks, nor any names to show it by. Only its format says that it is
/// not human-readable.
fn marks_if_saved<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Marks, D::Error> {
    if deserializer.is_human_readable() {
        Marks::deserialize(deserializer)
    } else {
        Ok(Marks::default())
    }
}

impl Position {
    pub(super) fn new(next: i64, stop: Option<i64>) -> Self {
        Self { next, stop, marks: Marks::default() }
    }

    pub(super) fn is_finished(self) -> bool {
        self.stop.is_some_and(|stop| self.next >= stop)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Marks {
    /// Brokers before Kafka 2.8 give none.
    pub(super) topic: Option<TopicId>,
    /// The last record before the position, if one has been seen.
    pub(super) last: Option<RecordId>,
}

/// A checksum of the random id that a topic is given when it is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TopicId(pub(super) u64);

impl TopicId {
    /// `None` for the id of all zeros, which stands for no id.
    pub(super) fn from_base64(text: &str) -> Option<Self> {
        // The alphabets of Base64 differ only in their other characters.
        let letters: Vec<u8> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
        let is_zero = letters.iter().all(|&letter| letter == b'A');
        (!is_zero).then(|| Self(XxHash3_64::oneshot(&letters)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RecordId {
    pub(super) offset: i64,
    /// Of its timestamp, key and value.
    pub(super) checksum: u64,
}

impl RecordId {
    #[inline]
    pub(super) fn new(offset: i64, timestamp: i64, key: &[u8], value: &[u8]) -> Self {
        // Hashing a long text is slower with a seed, so only the key has one.
        let seed = XxHash3_64::oneshot(value) ^ timestamp.cast_unsigned();
        Self { offset, checksum: XxHash3_64::oneshot_with_seed(seed, key) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topics_id_is_stored_alike_in_either_alphabet() {
        // XXH3 of the letters and digits. Checkpoints hold this number, so it must never change.
        let stored = Some(TopicId(5_078_218_661_543_284_411));
        assert_eq!(TopicId::from_base64("q1+h0ZJ/TQe5kT3xV9mWcA"), stored);
        assert_eq!(TopicId::from_base64("q1-h0ZJ_TQe5kT3xV9mWcA"), stored);
        assert_eq!(TopicId::from_base64("AAAAAAAAAAAAAAAAAAAAAA"), None);
    }
}
