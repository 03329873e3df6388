//! A keyed step at run time. Each shard owns a range of key groups, with their state, holds and
//! timers. It runs what is due itself, and commits once for each bundle.
//!
//! To follow an event, read these in order:
//!
//! | File | What happens there |
//! | --- | --- |
//! | `router` | Its key is hashed, and the shard that owns the key gets an [`Item`] for it in a part. |
//! | `task` | The shard takes the part, and makes bundles of it. |
//! | `walk` | The event timers that are due before it run, and then the [`Backend`] is given it. |
//! | `by_key` | The backend of a [`Transform`] finds its key's entry, and makes the call, in `calls`. |
//! | `effects` | What the call emits goes to an outlet, marked with the shard's `progress`. |
//! | `report` | The engine hears of the shard's earliest hold and timers, in the bundle's commit. |
//!
//! [`flow`](super::flow) says how the input watermark is known.

mod backend;
mod build;
mod by_key;
mod deferrals;
mod earliest;
mod effects;
mod progress;
mod recorded;
mod report;
mod router;
#[cfg(feature = "recovery")]
mod saved;
mod side;
mod task;
mod walk;

pub(super) use backend::{Backend, Calls, Counts, Events, Pending};
pub(super) use build::{Saving, Shards};
pub(super) use by_key::{Agenda, ByKey, Table};
pub use by_key::{
    Call, Context, Enforcement, Lateness, MaxSkew, Outcome, TimelyHolds, Transform, UnchangedInput,
    WithinWindow,
};
pub(super) use effects::{DROPPED, Effects};
pub(super) use router::{Item, KEY_GROUPS, Owner, Route, Shares};
pub use side::SideOutput;
pub(super) use task::SHRINK_AFTER;
#[cfg(feature = "recovery")]
pub(super) use task::Shard;
