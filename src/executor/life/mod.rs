//! A job's life, and the requests that must not outlast it. It knows nothing of events or time, so
//! that the models in `loom-tests/tests/models/life.rs` can compile it alone.

mod mailbox;
mod phase;

pub(super) use mailbox::{Mailbox, Request};
pub(super) use phase::{Change, Life, Phase};
