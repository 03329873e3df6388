//! What a checkpoint knows of an output file: where its newest bytes belong, and their checksums.

use std::io::{self, BufReader, Read, Write};

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

pub(super) const BUFFER: usize = 1 << 16;

/// Bytes of a [`StagedFile`](super::StagedFile) that are ready to be published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    /// Where in the file they belong.
    start: u64,
    end: u64,
    /// Their CRC-32 in the lower half, and that of the file before them in the upper. Version 1 has
    /// only the lower half, so it is read as the same type wherever a sink has put it.
    checksums: u64,
}

impl Staged {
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

/// The length and CRC-32 of some bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    pub(super) length: u64,
    crc: u32,
}

impl Checksum {
    pub(super) fn of(bytes: impl Read) -> io::Result<Self> {
        let mut summed = Summed::new(io::sink());
        io::copy(&mut BufReader::with_capacity(BUFFER, bytes), &mut summed)?;
        Ok(summed.checksum())
    }

    pub(super) fn followed_by(self, next: Self) -> Self {
        let mut hasher = Hasher::new_with_initial_len(self.crc, self.length);
        hasher.combine(&Hasher::new_with_initial_len(next.crc, next.length));
        Self { length: self.length + next.length, crc: hasher.finalize() }
    }
}

/// Counts and sums the bytes that pass through it.
#[derive(Debug)]
pub(super) struct Summed<W> {
    inner: W,
    length: u64,
    hasher: Hasher,
}

impl<W> Summed<W> {
    pub(super) fn new(inner: W) -> Self {
        Self { inner, length: 0, hasher: Hasher::new() }
    }

    pub(super) fn get_ref(&self) -> &W {
        &self.inner
    }

    pub(super) fn checksum(&self) -> Checksum {
        Checksum { length: self.length, crc: self.hasher.clone().finalize() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
