//! Windows: what they are, which ones an event belongs to, and when they fire and expire.
//!
//! Nothing here needs an engine, reads a clock or does I/O. An [`Assigner`] maps a timestamp to
//! [`Window`]s, and [`Windowing`] fills, fires and frees the [`OpenWindows`] of one key.
//!
//! ```
//! use std::time::Duration;
//! use waterline::Timestamp;
//! use waterline::window::{Assigner, Sliding};
//!
//! let windows = Sliding::new(Duration::from_millis(10), Duration::from_millis(5))?;
//! let starts: Vec<i64> =
//!     windows.assign(Timestamp::from_millis(-1)).map(|w| w.start().as_millis()).collect();
//! assert_eq!(starts, [-10, -5]);
//! # Ok::<(), waterline::window::WindowError>(())
//! ```

mod assigner;
mod error;
mod grid;
mod kinds;
mod lateness;
mod open;
mod shared_map;
mod windowing;

pub use assigner::{Assigner, Global, Sessions, Sliding, Tumbling};
pub use error::WindowError;
pub use kinds::{GlobalWindow, IntervalWindow, Window};
pub use lateness::Timing;
pub use open::OpenWindows;
pub use windowing::{Aggregate, Effect, Placement, Windowing};
