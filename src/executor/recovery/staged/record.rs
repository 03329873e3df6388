//! What a checkpoint knows of an output file: where its newest bytes belong, and their checksums.

use serde::{Deserialize, Deserializer, Serialize};

use super::checksum::Checksum;
use crate::Timestamp;

/// Bytes of a [`StagedFile`](super::StagedFile) that are ready to be published. Keep it in a sink's
/// [`Prepared`](crate::executor::recovery::TwoPhaseSink::Prepared).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    // The present file's span. Stored checkpoints have its fields at this level.
    start: u64,
    end: u64,
    checksums: u64,
    #[serde(default, skip_serializing_if = "Rolls::is_none", deserialize_with = "since_version_2")]
    rolls: Rolls,
}

/// How far a file has got with rolling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Rolls {
    /// How many files come before the present one.
    pub(super) count: u64,
    /// The last span of each that has been finished since the `Staged` before.
    pub(super) finished: Vec<Span>,
    /// When the present file was first found to have bytes.
    pub(super) begun: Option<Timestamp>,
}

impl Rolls {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// Version 1 is the one that is not human-readable. It has no names, so it cannot say what it lacks.
fn since_version_2<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rolls, D::Error> {
    if deserializer.is_human_readable() {
        Rolls::deserialize(deserializer)
    } else {
        Ok(Rolls::default())
    }
}

impl Staged {
    pub(super) fn new(span: Span, rolls: Rolls) -> Self {
        Self { start: span.start, end: span.end, checksums: span.checksums, rolls }
    }

    pub(super) fn span(&self) -> Span {
        Span { start: self.start, end: self.end, checksums: self.checksums }
    }

    pub(super) fn rolls(&self) -> &Rolls {
        &self.rolls
    }
}

/// The bytes that are appended to one file at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Span {
    /// Where in the file they belong.
    start: u64,
    end: u64,
    /// Their CRC-32 in the lower half, and that of the file before them in the upper. Version 1 has
    /// only the lower half, so it is read as the same type wherever a sink has put it.
    checksums: u64,
}

impl Span {
    pub(super) fn new(before: Checksum, bytes: Checksum) -> Self {
        Self {
            start: before.length,
            end: before.length + bytes.length,
            checksums: u64::from(before.crc) << 32 | u64::from(bytes.crc),
        }
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn checksum(&self) -> Checksum {
        Checksum { length: self.end.saturating_sub(self.start), crc: self.checksums as u32 }
    }

    /// Whether these bytes were written after `before`, as far as the checkpoint knows.
    pub(super) fn follows(&self, before: Checksum) -> bool {
        let crc = (self.checksums >> 32) as u32;
        before.length == self.start && (crc == before.crc || crc == 0)
    }
}
