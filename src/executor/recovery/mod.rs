//! Surviving a crash: a job's checkpoints, and output that appears exactly once.
//!
//! Run the same program again, on any number of threads, and it goes on from its newest checkpoint.
//! `docs/recovery.md` has the rules.
//!
//! ```
//! use std::time::Duration;
//! use waterline::executor::recovery::Checkpoints;
//! use waterline::executor::{Job, SourceOptions};
//! use waterline::source::BoundedOutOfOrderness;
//! use waterline::window::{Count, Tumbling, Windowing};
//! use waterline::{Shutdown, Timestamp};
//!
//! # let directory = tempfile::tempdir()?;
//! # let (state, output) = (directory.path().join("state"), directory.path().join("counts.txt"));
//! let mut job = Job::with_checkpoints(Checkpoints::open(&state)?);
//! let generator = BoundedOutOfOrderness::ascending();
//! let (mut feed, clicks) = job.saved_source("clicks", generator, SourceOptions::new());
//! let windowing = Windowing::new(Tumbling::new(Duration::from_millis(10))?, Count);
//! let (panes, _dropped) = job.saved_window("count", &clicks, |user: &u32| *user, windowing);
//! job.file_sink("write", &panes, &output, |pane, out| writeln!(out, "{}", pane.value().accumulator));
//!
//! let running = job.start()?;
//! let times = [1, 9, 12];
//! for next in feed.position().unwrap_or(0)..times.len() {
//!     feed.push_at(7, Timestamp::from_millis(times[next]), next + 1)?;
//! }
//! feed.close();
//! running.join(Shutdown::Wait)?;
//! assert_eq!(std::fs::read_to_string(&output)?, "2\n1\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoints;
mod coordinator;
mod file_sink;
mod files;
mod staged;
mod storage;
mod upgrade;

pub use checkpoints::Checkpoints;
pub use files::Summary;
pub use staged::{Rolling, Staged, StagedFile};
pub use storage::{Directory, Storage};
pub use upgrade::Upgrade;

pub use super::error::CheckpointError;
pub use super::steps::TwoPhaseSink;
