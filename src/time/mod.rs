//! Timestamps, clocks and timers: the values that every other module speaks in.

mod clock;
mod format;
mod min_tree;
mod processing;
mod timer;
mod timer_set;
mod timestamp;

pub(crate) use clock::ClockWatcher;
pub use clock::{Clock, ManualClock};
pub(crate) use min_tree::MinTree;
pub(crate) use processing::{ProcessingClock, Reading};
pub(crate) use timer::TimerName;
pub use timer::{TimeDomain, Timer};
pub(crate) use timer_set::TimerSet;
pub use timestamp::{Timestamp, TimestampOutOfRange};
