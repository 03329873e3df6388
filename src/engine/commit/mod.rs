//! A commit, from building it to appending it to its committer's lane.

mod batch;
mod bundles;
mod checks;
mod committer;
mod encoder;
mod extras;
mod refused;
mod result;

pub use self::batch::Batch;
pub use self::bundles::Bundles;
pub use self::committer::Committer;
pub use self::refused::{Refused, RefusedBatch};
pub use self::result::Commit;
