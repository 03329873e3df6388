//! A multithreaded executor, built on the engine's public API.
//!
//! Describe a [`Job`], start it, push events into its [`Feed`]s, and [`join`](Running::join) it.
//! With one source, the result is the same on any number of threads.
//!
//! ```
//! use std::sync::mpsc;
//! use std::time::Duration;
//! use waterline::executor::{Job, SourceOptions};
//! use waterline::source::BoundedOutOfOrderness;
//! use waterline::window::{Aggregate, Tumbling, Windowing};
//! use waterline::{Shutdown, Timestamp};
//!
//! struct Count;
//!
//! impl Aggregate<&str> for Count {
//!     type Accumulator = u64;
//!     fn empty(&self) -> u64 { 0 }
//!     fn add(&self, count: &mut u64, _: &&str) { *count += 1 }
//!     fn merge(&self, count: &mut u64, later: u64) { *count += later }
//! }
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

mod context;
mod control;
mod enforcement;
mod error;
mod evaluation;
mod event;
mod feed;
#[cfg(feature = "timely")]
mod gate;
mod handle;
mod intake;
mod job;
mod key;
mod keyed;
mod outbox;
mod relay;
mod router;
mod rules;
mod running;
mod scheduler;
mod sink;
mod source;
mod stateless;
mod stream;
mod supervisor;
mod transform;
mod windows;

pub use context::{Context, Lateness};
pub use enforcement::{Call, Enforcement, Outcome};
pub use error::{BoxError, FeedError, JobError};
pub use event::Event;
pub use feed::Feed;
#[cfg(feature = "timely")]
pub(crate) use gate::Gate;
pub use handle::Handle;
pub use job::Job;
pub use key::AnyKey;
pub use relay::Relay;
pub use rules::{MaxSkew, TimelyHolds, UnchangedInput, WithinWindow};
pub use running::{Report, Running};
pub use sink::Sink;
pub use source::{Source, SourceOptions};
pub use stream::Stream;
pub use transform::Transform;
pub use windows::Pane;
