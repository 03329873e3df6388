//! A concurrent watermark engine for stream executors.
//!
//! You tell an [`Engine`] what work exists and what has been done. It tells any thread, without a
//! lock, how far event time has got at each step of the job, and hands out the timers that are due.
//! It never sees your data. A watermark W promises that nothing **earlier** than W is still to come,
//! and a timer at T is due once its time is **past** T.
//!
//! ```
//! use waterline::{Commit, Engine, Graph, Timer, Timestamp};
//!
//! let ms = Timestamp::from_millis;
//! let mut graph = Graph::builder();
//! let clicks = graph.collection("clicks");
//! let read = graph.transform("read", &[], &[clicks]);
//! let count = graph.transform("count", &[clicks], &[]);
//!
//! // A source's position is a bundle that stands for all that it has yet to read.
//! let mut engine = Engine::<&str>::builder(graph.build()?);
//! let position = engine.initial_bundle(read, Timestamp::MIN)?;
//! let engine = engine.start()?;
//! let mut committer = engine.committer();
//!
//! // It emits a click at 5, and says that nothing before 20 will follow.
//! let commit = Commit::completing(position).output(clicks, ms(5)).remainder(ms(20));
//! let mut bundles = committer.commit(commit)?;
//! let position = bundles.take_remainder().expect("the commit left one");
//! engine.flush()?;
//! assert_eq!(engine.watermarks(count)?.input(), ms(5)); // the click is still on its way
//!
//! // Any thread may process the click. This one sets a timer for the window [0, 10).
//! for click in bundles {
//!     _ = committer.commit(Commit::completing(click).key("alice").set_timer(Timer::event(ms(9))))?;
//! }
//! for delivery in engine.take_timers(64)? {
//!     assert_eq!(delivery.key(), Some(&"alice"));
//!     _ = committer.commit(Commit::finishing(delivery))?;
//! }
//! engine.flush()?;
//! assert_eq!(engine.watermarks(count)?.output(), ms(20));
//!
//! _ = committer.commit(Commit::completing(position))?; // no remainder: the source ends
//! engine.when_done().wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Work in flight is a token, a [`Bundle`] or a [`Delivery`], that can be completed only once. One
//! that is dropped goes on holding its watermark, since losing data is worse than stalling.
//!
//! # Where to start
//!
//! | To | See |
//! | --- | --- |
//! | give an executor of your own watermarks, timers and checkpoints | [`operator`] |
//! | drive the engine directly | [`Graph`], [`Engine`], [`Commit`], [`Committer`] |
//! | read watermarks, or wait for them in a thread or a task | [`Reader`], [`Snapshot`], [`Wait`] |
//! | add and remove queries while running | [`GraphChange`] |
//! | find out why one is stuck | [`Engine::explain`] |
//! | make watermarks from events, with no engine | [`source`] |
//! | assign, fire and expire windows, with no engine | [`window`] |
//! | run a job on a pool of threads that does all this for you | [`executor`] |
//!
//! The manual is in the package's `docs` folder, and whole programs are in `examples`.
//!
//! # Features
//!
//! Only `executor` is on by default.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `executor` | The `executor` module. An embedder can turn it off. |
//! | `recovery` | Checkpoints of jobs, and output that appears exactly once |
//! | `serde` | `Engine::checkpoint` and `restore`, and saving sources and windows |
//! | `trace` | The `trace` module, which records an engine and replays it |
//! | `metrics` | `EngineBuilder::export_metrics` |
//! | `timely` | The bridges to timely dataflow |
//! | `kafka` | The `kafka` module: a source with a watermark for each partition |
//! | `jiff` | `window::Calendar`: days, weeks, months and years in a time zone |
//! | `cli` | The `waterline` command |

#![forbid(unsafe_code)]
// Some of the crate's own functions serve only the executor.
#![cfg_attr(not(feature = "executor"), allow(dead_code, unused_imports))]

mod alignment;
mod engine;
#[cfg(feature = "executor")]
pub mod executor;
mod graph;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod operator;
pub mod source;
mod sync;
mod time;
#[cfg(feature = "timely")]
pub mod timely;
#[cfg(feature = "trace")]
pub mod trace;
mod tracker;
pub mod window;

pub use engine::{
    Abandoned, Batch, Bundle, Bundles, Commit, Committer, Delivery, Engine, EngineBuilder, Error,
    Explanation, GraphChange, Propagator, Reader, Refused, RefusedBatch, Restraint, RestraintKind,
    Snapshot, Stats, Stopped, TransformStats, Wait,
};
#[cfg(feature = "serde")]
pub use engine::{Checkpoint, CommitId, Migrated, Migration, RestoreError};
pub use graph::{CollectionId, Graph, GraphBuilder, GraphError, TransformId};
#[cfg(waterline_loom)]
pub use sync::freeze;
pub use time::{Clock, ManualClock, TimeDomain, Timer, Timestamp, TimestampOutOfRange};
pub use tracker::{BundleId, Key, Shutdown, Watermarks};

/// Runs the Rust in the manual as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[cfg(feature = "executor")]
    #[doc = include_str!("../docs/executor.md")]
    mod executor {}
    #[cfg(feature = "executor")]
    #[doc = include_str!("../docs/joins.md")]
    mod joins {}
    #[cfg(feature = "executor")]
    #[doc = include_str!("../docs/testing.md")]
    mod testing {}
    #[cfg(feature = "executor")]
    #[doc = include_str!("../docs/async.md")]
    mod async_jobs {}
    #[cfg(all(feature = "executor", feature = "metrics"))]
    #[doc = include_str!("../docs/metrics.md")]
    mod metrics {}
    #[doc = include_str!("../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../docs/tokens.md")]
    mod tokens {}
    #[doc = include_str!("../docs/changing-graphs.md")]
    mod changing_graphs {}
    #[cfg(feature = "executor")]
    #[doc = include_str!("../docs/sources.md")]
    mod sources {}
    #[doc = include_str!("../docs/windows.md")]
    mod windows {}
    #[doc = include_str!("../docs/stuck-watermarks.md")]
    mod stuck_watermarks {}
    #[cfg(feature = "serde")]
    #[doc = include_str!("../docs/checkpoints.md")]
    mod checkpoints {}
    #[cfg(feature = "recovery")]
    #[doc = include_str!("../docs/recovery.md")]
    mod recovery {}
    #[cfg(feature = "kafka")]
    #[doc = include_str!("../docs/kafka.md")]
    mod kafka {}
    #[cfg(feature = "trace")]
    #[doc = include_str!("../docs/traces.md")]
    mod traces {}
}
