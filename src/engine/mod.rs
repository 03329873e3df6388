//! All the concurrency: committers, the propagator, publication, readers and waits.
//!
//! ```text
//! committers --channel--> propagator (owns the tracker) --board--> readers
//! waiters ----mailbox---->            --reply--> waiters
//! ```
//!
//! Each part of the protocol opens its own file: `lane` (naming bundles), `bell` (sleeping),
//! `rounds` (the order of commits and requests), `board` (publishing) and `reply` (answering).

mod batch;
mod bell;
mod board;
mod builder;
#[cfg(feature = "serde")]
mod checkpoint;
mod commit;
mod committer;
mod draft;
mod error;
mod explain;
#[cfg(feature = "metrics")]
mod export;
mod handle;
mod lane;
mod mailbox;
mod message;
pub(crate) mod observer;
mod pace;
mod plain;
mod propagator;
mod reader;
mod registry;
mod reply;
mod rounds;
mod shared;
mod snapshot;
mod stalls;
mod state;
mod stats;
mod token;
mod wait;
mod waiters;

pub use batch::Batch;
pub use builder::EngineBuilder;
#[cfg(feature = "serde")]
pub use checkpoint::{Checkpoint, CommitId, RestoreError};
pub use commit::Commit;
pub use committer::Committer;
pub use error::{Error, Refused, RefusedBatch, Stopped};
pub use explain::{Abandoned, Explanation, Restraint, RestraintKind};
pub use handle::Engine;
pub use propagator::Propagator;
pub use reader::Reader;
pub use snapshot::Snapshot;
pub use stats::{Stats, TransformStats};
pub use token::{Bundle, Bundles, Delivery};
pub use wait::Wait;

use crate::graph::{Graph, TransformId};

#[inline]
fn check(graph: &Graph, transform: TransformId) -> Result<(), Error> {
    if graph.contains(transform) { Ok(()) } else { Err(Error::ForeignId) }
}
