//! All the concurrency.
//!
//! ```text
//! commit ──▶ lane ──▶ propagate ──▶ publish ──▶ readers
//!                      ▲     └────▶ wait, inspect, checkpoint
//!           requests ──┘
//! ```
//!
//! Each part of the protocol opens its own file: `lane` (sending, order and stopping),
//! `propagate::notifier` (sleeping), `propagate::rounds` (requests and changes), `publish` (reading)
//! and `reply` (answering).
//!
//! A module imports only from the groups above its own.

// What the protocol is built from.
mod allocator;
mod error;
mod explain;
#[cfg(feature = "serde")]
mod lineage;
mod reply;
mod stack;

// A commit's way, and the tokens that it carries.
mod lane;

mod publish;
mod token;

// The propagator, and what watches it.
mod propagate;

mod inspect;
mod wait;

// What callers hold.
mod client;

mod commit;
mod propagator;

mod handle;

mod builder;
mod change;
mod observing;

#[cfg(feature = "serde")]
mod checkpoint;
#[cfg(feature = "trace")]
mod replay;

pub use builder::EngineBuilder;
pub use change::GraphChange;
#[cfg(feature = "serde")]
pub use checkpoint::{Checkpoint, Migrated, Migration, RestoreError};
pub use commit::{Batch, Bundles, Commit, Committer, Refused, RefusedBatch};
pub use error::{Error, Stopped};
pub use explain::{Abandoned, Explanation, Restraint, RestraintKind};
#[cfg(feature = "executor")]
pub(crate) use explain::{Diagnosis, Site};
pub use handle::Engine;
#[cfg(all(feature = "executor", feature = "metrics"))]
pub(crate) use inspect::export::{Sample, Value};
#[cfg(feature = "trace")]
pub(crate) use lane::Step;
#[cfg(feature = "serde")]
pub use lineage::CommitId;
#[cfg(feature = "trace")]
pub(crate) use propagate::observer;
pub use propagator::Propagator;
pub use publish::{Reader, Snapshot, Stats, TransformStats};
#[cfg(feature = "trace")]
pub(crate) use replay::Hooks;
#[cfg(feature = "executor")]
pub(crate) use reply::{Reply, Responder, reply};
pub use token::{Bundle, Delivery};
pub use wait::Wait;
