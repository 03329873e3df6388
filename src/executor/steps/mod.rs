//! The steps that a job is made of.

mod join;
mod keyed;
mod pane;
mod receiver;
#[cfg(feature = "recovery")]
mod saved;
mod sink;
mod sink_task;
mod sort;
mod stateless;
mod timeline;
#[cfg(feature = "recovery")]
mod two_phase;
mod windows;

pub use join::{Joined, Table, TableView};
pub use pane::Pane;
pub use receiver::Receiver;
pub use sink::Sink;
#[cfg(feature = "timely")]
pub(crate) use sink_task::Gate;
#[cfg(feature = "recovery")]
pub use two_phase::TwoPhaseSink;
