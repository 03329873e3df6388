//! Lengths and checksums, of what is read and of what is written.

use std::io::{self, BufReader, Read, Write};

use crc32fast::Hasher;

pub(super) const BUFFER: usize = 1 << 16;

/// The length and CRC-32 of some bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    pub(super) length: u64,
    pub(super) crc: u32,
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

    pub(super) fn length(&self) -> u64 {
        self.length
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
