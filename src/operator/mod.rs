//! Operators and channels: watermarks, timers and checkpoints for an executor of your own.
//!
//! You keep your runtime, your batches and your state. A [`Query`] names sources and operators, and
//! the [`Channel`]s between them. Starting it gives you a [`SourceReader`] for each part of a source
//! and a [`Subtask`] for each parallel part of an operator, to run as tasks or threads.
//!
//! ```
//! use waterline::Timestamp;
//! use waterline::operator::{Blocking, Channel, Dataflow, Item, Query};
//!
//! let words = Channel::<&str>::new(1);
//! let mut query = Query::new("main");
//! let read = query.source("read", ["log"], &[words]);
//! let print = query.sink("print", &[words]);
//! let flow = Dataflow::new()?;
//! flow.start([query])?;
//! let (mut reader, mut sink) = (read.take()?.remove(0), print.take()?.remove(0));
//!
//! // In async code, write `.await` for `.wait()`.
//! let (watermark, offset) = (Timestamp::from_millis(20), 1);
//! reader.send([(0, "hello")], watermark, offset).wait()?;
//! assert_eq!(sink.next().wait()?, Some(Item::Data { input: 0, batch: "hello" }));
//! assert_eq!(sink.next().wait()?, Some(Item::Watermark(watermark)));
//!
//! reader.finish()?;
//! assert_eq!(sink.next().wait()?, Some(Item::Watermark(Timestamp::MAX)));
//! assert_eq!(sink.next().wait()?, None);
//! # Ok::<(), waterline::operator::Error>(())
//! ```
//!
//! `docs/embedding.md` is the guide, and `examples/tokio.rs` a whole executor.

// Each operator is a transform of one engine. Three rules keep its watermarks safe:
//
// - A batch travels with a share in a token at its sender's watermark, which is released when the receiver
//   asks for its next item (`outbox`, `subtask`).
// - A subtask has a hold at the last watermark that it has finished with (`subtask`).
// - A barrier has a hold while an operator passes it, and a token from then until the next operator
//   has (`registry::barriers`).
//
// Locks are taken in this order: the registry, a source or the driver, a mailbox. No waker is woken
// and no batch is dropped under any of them.

mod blocking;
mod budget;
mod channel;
mod checkpoint;
mod dataflow;
mod driver;
mod error;
mod explanation;
mod holder;
mod kept;
mod mailbox;
mod member;
mod outbox;
mod query;
mod reader;
mod registry;
mod source;
mod subtask;
mod timers;
mod token;

pub use blocking::Blocking;
pub use channel::{Channel, To};
pub use checkpoint::Checkpoint;
pub use dataflow::{Dataflow, DataflowBuilder};
pub use error::{Error, TaskName};
pub use explanation::{Explanation, Reason};
pub use kept::Kept;
pub use query::{Query, Tasks};
pub use reader::SourceReader;
pub use registry::GivenUp;
pub use subtask::{Item, Subtask};
