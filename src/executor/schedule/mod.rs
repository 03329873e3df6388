//! Which worker runs what, and who waits for whom. It knows nothing of events or time, so that the
//! models in `loom-tests/tests/models/scheduler.rs` can compile it alone.

mod barriers;
mod channel;
mod scheduler;
mod signal;
mod turn;

pub(super) use barriers::Barriers;
pub(super) use channel::{AnyQueue, Receiver, Sender, channel};
pub(super) use scheduler::Scheduler;
pub(super) use signal::Signal;
pub(super) use turn::Turn;
