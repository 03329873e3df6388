//! The one thread that applies commits and answers requests. Its loop is in `rounds`.

mod inline;
mod mailbox;
mod notifier;
pub(crate) mod observer;
mod pace;
mod rounds;
mod shared;
mod state;
mod waiters;

pub(super) use self::inline::Inline;
pub(super) use self::mailbox::{Mailbox, Request};
pub(super) use self::rounds::{Mode, Rounds};
pub(super) use self::shared::Shared;
pub(super) use self::state::{Change, State};
pub(super) use self::waiters::{Goal, Side};
