use std::time::Duration;

/// Why a setting or a call was refused. A refused call changes nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The target of an adaptive generator is not a usable share.
    #[error("{0} is not a share of events from 0.000001 to 0.5; write 1% as 0.01")]
    Share(f64),
    /// The length of a frame is zero, or falls between two milliseconds.
    #[error("a frame of {0:?} is not possible; use a whole number of milliseconds, at least 1")]
    Frame(Duration),
    /// A partition with this id, given as `Debug` prints it, is already there.
    #[error("partition {0} has already been added; look it up with `get`")]
    Duplicate(String),
    /// The handle is of a partition that has finished or been removed, or is of another source.
    #[error(
        "the partition has finished or been removed, or its handle is from another source or from \
         before a restore; `get` or `add` gives a new handle"
    )]
    Finished,
    /// The source has been closed.
    #[error("the source is closed and at the end of time; add partitions before closing it")]
    Closed,
    /// Saved state contradicts itself, in the way given.
    #[error("the saved source is inconsistent: {0}; restore from an undamaged copy")]
    Inconsistent(String),
}
