//! How events and time get from one step to the next.
//!
//! Each shard of a step sends [`Batch`]es through an [`Outlet`]. Each consumer has one [`Inlet`],
//! with a queue from every such shard, and gets its input from there as [`Stretch`]es. Batches are
//! shared, and no event is copied on the way.
//!
//! Each batch also has a *token* for each shard that reads it. That is one of the engine's
//! [`Bundle`](crate::Bundle)s, and keeps the engine's watermarks behind the batch until the shard
//! completes it. Elsewhere in the executor, a *bundle* is the work that a task commits at once.
//!
//! # The rule of time
//!
//! Time travels in the batches, and no task asks the engine for a watermark. A stretch is cut into
//! [`Segment`]s, each with a *limit*, and a step's input watermark is the greatest so far of
//!
//! ```text
//! at an event:                min(what the event carries, its segment's limit)
//! at the end of a segment:    its limit
//! ```
//!
//! The limit is the lesser of how far the segment's senders have got, and a *cap*. That is the least
//! of the step's other inputs and of every sender's *hold*. A sender's hold is the least of its own
//! cap, and of its keys' holds, timers and deferred events. So no later event carries less than the
//! watermark, unless other sources have taken time past its own while that was idle.
//!
//! # The one order
//!
//! Where a consumer needs one order, batches also say at which [`Position`] their events were made,
//! and the inlet merges them by that. A position does not depend on how keys are spread over shards
//! or events over batches, so neither does the merged stream, nor its watermark at any event.

mod batch;
mod idleness;
mod inlet;
mod kept;
mod lane;
mod outbox;
mod outlet;
mod position;
mod role;
mod stamper;
mod stretch;

pub(super) use batch::{Activity, Queued, Receipt};
pub(super) use idleness::IdleEpochs;
pub(super) use inlet::{Inlet, Input, Queue};
pub(super) use kept::Kept;
pub(super) use lane::{Lanes, Stage};
pub(super) use outbox::{Edge, Outbox, Task};
pub(super) use outlet::{AnyOutlet, Outlet};
pub(super) use position::{Position, Stamp};
pub(super) use role::{Either, Role};
pub(super) use stamper::Stamper;
pub(super) use stretch::{ByOffset, Segment, Stretch};
