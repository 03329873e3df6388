//! A multithreaded executor, built on the engine.
//!
//! Describe a [`Job`], start it, push events into its [`Feed`]s, and [`join`](Running::join) it.
//! The same events are dropped on any number of threads, and with one source the whole result is
//! the same.
//!
//! ```
//! use std::sync::mpsc;
//! use std::time::Duration;
//! use waterline::executor::{Job, SourceOptions};
//! use waterline::source::BoundedOutOfOrderness;
//! use waterline::window::{Count, Tumbling, Windowing};
//! use waterline::{Shutdown, Timestamp};
//!
//! let mut job = Job::new().threads(4);
//! let generator = BoundedOutOfOrderness::new(Duration::from_millis(5));
//! let (mut feed, clicks) = job.source("clicks", generator, SourceOptions::new());
//! let windowing = Windowing::new(Tumbling::new(Duration::from_millis(10))?, Count);
//! let (panes, _dropped) = job.window("count", &clicks, |user: &&str| *user, windowing);
//! let (sender, counts) = mpsc::channel();
//! job.for_each("send", &panes, move |pane| Ok(sender.send(pane.value().accumulator)?));
//!
//! let running = job.start()?;
//! for at in [1, 12, 9, 20, 3] {
//!     feed.push("alice", Timestamp::from_millis(at))?;
//! }
//! feed.close();
//! let report = running.join(Shutdown::Wait)?;
//! assert_eq!(counts.iter().collect::<Vec<_>>(), [2, 1, 1]);
//! assert_eq!(report.counter("count", "dropped"), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Barriers and the places where state is saved are always built, and only `recovery` uses them.
#![cfg_attr(not(feature = "recovery"), allow(dead_code))]

mod answer;
mod checkpointing;
#[cfg(feature = "recovery")]
mod codec;
mod control;
mod diagnosis;
mod error;
mod event;
mod flow;
mod job;
mod key;
mod life;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "recovery")]
pub mod recovery;
mod schedule;
mod settings;
mod setup;
mod shard;
mod source;
mod spares;
mod steps;
mod warning;

pub use error::{BoxError, FeedError, JobError, RecvError, SettleError};
pub use event::Event;
pub use job::{Handle, Job, Report, Running, Stream};
pub use key::AnyKey;
pub use shard::{
    Call, Context, Enforcement, Lateness, MaxSkew, Outcome, SideOutput, TimelyHolds, Transform,
    UnchangedInput, WithinWindow,
};
#[cfg(feature = "kafka")]
pub(crate) use source::LATEST_PLAUSIBLE;
pub use source::{Block, Feed, Feeds, NoPosition, Relay, Source, SourceOptions, Splits};
#[cfg(feature = "timely")]
pub(crate) use steps::Gate;
pub use steps::{Joined, Pane, Receiver, Sink, Table, TableView};
