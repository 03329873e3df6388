//! Traces: what an engine was told and what it answered, as JSON Lines.
//!
//! [`EngineBuilder::record`](crate::EngineBuilder::record) writes one, and [`Replay`] runs one on a
//! new engine and checks the answers. `docs/traces.md` has the format.

mod error;
mod format;
mod keys;
mod lines;
mod names;
mod player;
mod record;
mod replay;
mod work;

pub use error::ReplayError;
pub use record::Recording;
pub use replay::Replay;
