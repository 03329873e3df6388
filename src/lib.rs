//! A concurrent watermark engine for stream executors.

#![forbid(unsafe_code)]

mod sync;
mod time;

pub use time::{Clock, ManualClock, TimeDomain, Timer, Timestamp, TimestampOutOfRange};
