//! Where watermarks come from: generators, emission policies, a guard against far-future
//! timestamps, and the partitions of a source.
//!
//! Nothing here needs an engine, has a clock of its own or does I/O: time is an argument.
//! [`Partitions`] is the place to start, even for a source that has only one.
//!
//! ```
//! use std::time::Duration;
//! use waterline::Timestamp;
//! use waterline::source::{BoundedOutOfOrderness, Partitions};
//!
//! let (ms, now) = (Timestamp::from_millis, Timestamp::from_millis(0));
//! let mut source = Partitions::new();
//! let log = source.add("log", BoundedOutOfOrderness::new(Duration::from_millis(10)), now)?;
//! source.event(log, &(), ms(100), now)?;
//! source.tick(now);
//! assert_eq!(source.watermark(), ms(90));
//! assert!(source.event(log, &(), ms(89), now)?.is_late());
//! # Ok::<(), waterline::source::SourceError>(())
//! ```

mod adaptive;
mod clocked;
mod emission;
mod error;
mod generator;
mod guard;
mod histogram;
mod partitions;
mod units;

pub use adaptive::Adaptive;
pub use clocked::{Delay, Lull, RealTime, WallClock};
pub use emission::{ByFrame, EmissionPolicy, MinStep, NoThrottling, Throttled};
pub use error::SourceError;
pub use generator::{BoundedOutOfOrderness, External, Generator, Output, Punctuated};
pub use guard::Guard;
#[cfg(feature = "serde")]
pub use partitions::SavedPartitions;
pub use partitions::{Alignment, Arrival, Partition, PartitionState, Partitions};
