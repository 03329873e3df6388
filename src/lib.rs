//! A concurrent watermark engine for stream executors.

#![forbid(unsafe_code)]

mod engine;
#[cfg(not(waterline_loom))]
pub mod executor;
mod graph;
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
    Abandoned, Bundle, Bundles, Commit, Committer, Delivery, Engine, EngineBuilder, Error,
    Explanation, Propagator, Reader, Refused, RefusedBatch, Restraint, RestraintKind, Snapshot,
    Stats, Stopped, TransformStats, Wait,
};
#[cfg(feature = "serde")]
pub use engine::{Checkpoint, CommitId, RestoreError};
pub use graph::{CollectionId, Graph, GraphBuilder, GraphError, TransformId};
pub use time::{Clock, ManualClock, TimeDomain, Timer, Timestamp, TimestampOutOfRange};
pub use tracker::{BundleId, Key, Shutdown, Watermarks};

/// Runs the Rust in the manual as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/executor.md")]
    mod executor {}
    #[doc = include_str!("../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../docs/sources.md")]
    mod sources {}
    #[doc = include_str!("../docs/windows.md")]
    mod windows {}
    #[doc = include_str!("../docs/stuck-watermarks.md")]
    mod stuck_watermarks {}
    #[cfg(feature = "serde")]
    #[doc = include_str!("../docs/checkpoints.md")]
    mod checkpoints {}
    #[cfg(feature = "trace")]
    #[doc = include_str!("../docs/traces.md")]
    mod traces {}
}
