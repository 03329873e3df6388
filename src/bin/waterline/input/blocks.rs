//! Cuts a stream into blocks of whole lines.

use std::io::{self, Read};

use memchr::memrchr2;

use super::bytes::Stream;
use crate::limits::RECORD_BYTES;

/// Whole lines, but for the last of the stream and one that is too long.
#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    /// How the stream ended, if it did here.
    pub end: Option<io::Result<()>>,
}

pub struct Blocks {
    /// `None` once it has ended. A file that grows then would give the rest of a line as another.
    stream: Option<Stream>,
    size: usize,
    /// Reading may wait, so no line is kept back for a block to fill.
    is_live: bool,
    /// What came after the last block's last line.
    rest: Vec<u8>,
}

impl Blocks {
    pub fn new(stream: Stream, size: usize, is_live: bool) -> Self {
        Self { stream: Some(stream), size, is_live, rest: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn has_ended(&self) -> bool {
        self.stream.is_none()
    }

    /// Reads the next block into `bytes`, a spent buffer.
    pub fn next(&mut self, mut bytes: Vec<u8>) -> Block {
        let Some(mut stream) = self.stream.take() else {
            return Block { bytes: Vec::new(), end: Some(Ok(())) };
        };
        bytes.clear();
        bytes.append(&mut self.rest);
        loop {
            let before = bytes.len();
            match self.fill(&mut stream, &mut bytes) {
                Ok(1..) => {}
                ended => return Block { bytes, end: Some(ended.map(drop)) },
            }
            // A checkpoint's place is the end of a block, and must not be inside a CRLF.
            let is_undecided = !self.is_live && bytes.ends_with(b"\r");
            let unseen = before.saturating_sub(1)..bytes.len() - usize::from(is_undecided);
            if let Some(last) = memrchr2(b'\n', b'\r', &bytes[unseen.clone()]) {
                self.rest.extend(bytes.drain(unseen.start + last + 1..));
            } else if bytes.len() <= RECORD_BYTES + 1 {
                continue;
            }
            self.stream = Some(stream);
            return Block { bytes, end: None };
        }
    }

    fn fill(&self, stream: &mut Stream, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let before = bytes.len();
        if self.is_live {
            bytes.resize(before + self.size, 0);
            let read = stream.read(&mut bytes[before..]);
            bytes.truncate(before + read.as_ref().map_or(0, |&read| read));
            read
        } else {
            bytes.reserve(self.size);
            stream.take(self.size as u64).read_to_end(bytes)
        }
    }
}
