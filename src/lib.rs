//! A concurrent watermark engine for stream executors.
//!
//! You tell an [`Engine`] what work exists and what has been done. It tells any thread, without a
//! lock, how far event time has got at each step of the job, and hands out the timers that are due.
//! It never sees your data. A watermark W promises that nothing **earlier** than W is still to come,
//! and a timer at T is due once its time is **past** T.
//!
//! Work in flight is a token, a [`Bundle`] or a [`Delivery`], that can be completed only once. One
//! that is dropped goes on holding its watermark, since losing data is worse than stalling.
//!
//! # Where to start
//!
//! [`operator`], [`Engine`] and [`executor`] each open with a whole example.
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
#![doc = include_str!("../docs/features.md")]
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
mod slot_index;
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
    #[cfg(feature = "executor")]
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
