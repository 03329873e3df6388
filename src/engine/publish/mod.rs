//! What readers see, and how the propagator publishes it.
//!
//! There are two views of each walk: a cell for every transform, and one cut of the whole graph.
//! They cannot be stored at once, so a reader who mixed them could see time go back. A header word
//! prevents that. The propagator, the only writer, does this:
//!
//! 1. raises the header's flag;
//! 2. stores the cut;
//! 3. stores the cells that changed, of the transforms that have had a `Reader`;
//! 4. lowers the flag, by storing the walk's clock reading in its place.
//!
//! A `Reader` loads the header first. If the flag is up it reads the cut, and otherwise its cell. Say
//! it has seen anything of walk N, in either view. That was stored after step 1, so its next header
//! is from step 1 or later. With the flag up, it reads a cut that is at least N's: it has seen that
//! cut, or a cell stored after it. With the flag down, every cell is at least N's. So walk N is seen
//! whole from the moment any of it is seen, and nobody ever retries.
//!
//! The clock reading is loaded before the cell and stored after it, so it is never newer than the
//! cell. A newer one could carry synchronized time past a limit that has since fallen.
//!
//! A store to an `ArcSwap` looks at every thread, so a cell stays empty until it is *watched*. A new
//! `Reader` marks it, fences, and copies the cut. The propagator fences between steps 2 and 3. So
//! each change is in that copy or is stored in the cell, and an empty cell means that the copy holds.

mod published;
mod publisher;
mod reader;
mod snapshot;
mod stats;

pub(crate) use self::published::Published;
pub(super) use self::publisher::Publisher;
pub use self::reader::Reader;
pub use self::snapshot::Snapshot;
pub(super) use self::stats::Gauges;
pub use self::stats::{Stats, TransformStats};
