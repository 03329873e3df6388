//! How events get from one step to the next, and in what order.
//!
//! Each shard of a step sends [`Batch`]es through an [`Outlet`]. Each consumer has one [`Inlet`],
//! with a queue from every such shard. Batches are shared, and no event is copied on the way.
//!
//! Where a consumer needs one order, batches also say at which [`Position`] their events were made,
//! and the inlet merges them by that. A position does not depend on how keys are spread over shards
//! or events over batches, so neither does the merged stream, nor its watermark at any event.

mod batch;
mod inlet;
mod merged;
mod outbox;
mod outlet;
mod wait;

pub(super) use batch::{Batch, Kept, Message, Position, Queued, Receipt, Stamp};
pub(super) use inlet::{Inlet, Order};
pub(super) use merged::{ByOffset, Merged, Segment};
pub(super) use outbox::{Outbox, Task};
pub(super) use outlet::{AnyOutlet, Edge, Outlet, take_list};
pub(super) use wait::{InputWait, is_ready};
