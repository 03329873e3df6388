//! Windows: what they are, which ones an event belongs to, and when they fire and expire.
//!
//! Nothing here needs an engine or does I/O. An [`Assigner`] maps a timestamp to [`Window`]s, an
//! [`Aggregate`] folds their events, and a [`Trigger`] says when a result is wanted. [`Windowing`]
//! puts them together, and fills, fires and frees the [`OpenWindows`] of one key.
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

mod aggregate;
mod assigner;
#[cfg(feature = "jiff")]
mod calendar;
#[cfg(not(waterline_loom))]
mod chaining;
mod effect;
mod error;
mod firing;
mod grid;
mod joining;
mod kinds;
mod lateness;
#[cfg(feature = "recovery")]
mod meaning;
mod open;
mod pane;
mod pane_state;
mod pane_table;
mod pieces;
mod rules;
#[cfg(feature = "serde")]
mod saved;
mod shared_map;
mod shortcut;
mod slices;
mod splitting;
mod standing;
mod trigger;
mod windowing;

pub use aggregate::{
    Aggregate, Average, Count, Fold, Max, Mean, Min, Net, Retract, Sum, Top, TopN,
};
pub use assigner::{Assigner, Global, Sessions, Sliding, Tumbling};
#[cfg(feature = "jiff")]
pub use calendar::Calendar;
#[cfg(not(waterline_loom))]
pub(crate) use chaining::Overlap;
pub use effect::{DropReason, Effect, Placement};
pub use error::WindowError;
pub(crate) use firing::{end_timer, processing_timer};
pub(crate) use joining::Arrival;
pub use kinds::{GlobalWindow, IntervalWindow, Window};
#[cfg(feature = "recovery")]
pub(crate) use meaning::Meaning;
pub use open::OpenWindows;
pub use pane::{Accumulation, EmptyPanes, PaneInfo, TimestampCombiner, Timing};
pub(crate) use pane_state::{PaneState, Phase, Waits};
pub(crate) use rules::Rules;
#[cfg(feature = "recovery")]
pub(crate) use saved::OneWindow;
pub use trigger::{AtWatermark, Trigger};
pub use windowing::Windowing;

/// The name of `T` with no path or parameters, which stays the same when the type is moved.
fn short_name<T: ?Sized>() -> &'static str {
    let name = std::any::type_name::<T>();
    let path = name.split_once('<').map_or(name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, last)| last)
}
