//! One consistent cut of an engine, and going on from it.
//!
//! The propagator closes the present gate, applies all that came through it, walks, and copies its
//! state.

mod checks;
mod checksum;
mod migration;
mod restore;
mod saved;
mod stored;
mod taking;

pub use self::checks::RestoreError;
pub use self::migration::Migration;
pub use self::restore::Migrated;
pub use self::taking::Checkpoint;
