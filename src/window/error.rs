use std::time::Duration;

use super::Sliding;
use crate::Timestamp;

/// Why a window or an assigner was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WindowError {
    /// A size, slide or gap is zero, too long, or falls between two milliseconds.
    #[error(
        "a window {what} of {length:?} is not possible; use a whole number of milliseconds from 1 \
         to {}",
        Timestamp::MAX.as_millis()
    )]
    #[non_exhaustive]
    Length {
        /// `"size"`, `"slide"` or `"gap"`.
        what: &'static str,
        /// The length that was given.
        length: Duration,
    },
    /// Each event would be in more than [`Sliding::MAX_WINDOWS_PER_EVENT`] windows.
    #[error(
        "windows of {size:?} every {slide:?} put each event in {windows} windows, and the most is \
         {}; lengthen the slide or shorten the size",
        Sliding::MAX_WINDOWS_PER_EVENT
    )]
    #[non_exhaustive]
    TooMany {
        /// The size that was given.
        size: Duration,
        /// The slide that was given.
        slide: Duration,
        /// How many windows an event would be in.
        windows: u64,
    },
    /// An interval holds no timestamp.
    #[error("the window from {start} to {end} is empty; its end must be after its start")]
    #[non_exhaustive]
    Empty {
        /// The start that was given.
        start: Timestamp,
        /// The end that was given.
        end: Timestamp,
    },
}
