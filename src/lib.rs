//! A concurrent watermark engine for stream executors.

#![forbid(unsafe_code)]

pub mod source;
mod sync;
mod time;
pub mod window;

pub use time::{Clock, ManualClock, TimeDomain, Timer, Timestamp, TimestampOutOfRange};
