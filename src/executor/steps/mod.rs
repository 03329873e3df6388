//! The steps that a job is made of.

mod join;
mod keyed;
mod pane;
#[cfg(feature = "recovery")]
mod saved;
mod sink;
mod sink_task;
mod stateless;
#[cfg(feature = "recovery")]
mod two_phase;
mod windows;

#[cfg(feature = "recovery")]
pub(super) use join::Buffer;
pub use pane::Pane;
pub use sink::Sink;
#[cfg(feature = "timely")]
pub(crate) use sink_task::Gate;
#[cfg(feature = "recovery")]
pub use two_phase::TwoPhaseSink;
