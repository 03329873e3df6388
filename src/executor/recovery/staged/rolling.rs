//! When an output file is finished, and the next begun.

use std::time::Duration;

/// When a [rolling file](crate::executor::Job::rolling_file_sink) is finished and the next begun:
/// at an age or at a size, whichever comes first. That method has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rolling {
    age: Option<Duration>,
    size: Option<u64>,
    header: Vec<u8>,
}

impl Rolling {
    /// Rolls only at the end of the job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Finishes a file once its first row is this old, by the engine's clock. The time that the job
    /// is down counts.
    pub fn every(self, age: Duration) -> Self {
        Self { age: Some(age), ..self }
    }

    /// Finishes a file with the row that brings it to this many bytes.
    pub fn at_size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// Writes `header` before the first row of each file.
    pub fn header(self, header: impl Into<Vec<u8>>) -> Self {
        Self { header: header.into(), ..self }
    }

    pub(super) fn header_bytes(&self) -> &[u8] {
        &self.header
    }

    pub(super) fn is_due(&self, age: Duration, size: u64) -> bool {
        self.age.is_some_and(|most| age >= most) || self.size.is_some_and(|most| size >= most)
    }
}
