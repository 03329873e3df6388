//! Bridges between a [`Job`](crate::executor::Job) and timely dataflow 0.32, for work that outgrows
//! one process.
//!
//! Each timely worker has a job of its own. [`Outbound`] turns a stream of that job into a timely
//! stream, and its watermark into the worker's capability. [`Inbound`] turns a timely stream into a
//! source, and its frontier into that source's watermark. Timely's times are milliseconds, as `i64`.
//!
//! Here two workers each read some clicks, and keep those of their own users:
//!
//! ```
//! use std::sync::mpsc;
//! use std::thread;
//! use timely::dataflow::operators::Exchange;
//! use waterline::executor::{Job, SourceOptions};
//! use waterline::source::BoundedOutOfOrderness;
//! use waterline::timely::{Inbound, Outbound};
//! use waterline::{Shutdown, Timestamp};
//!
//! let workers = timely::execute(timely::Config::process(2), |worker| {
//!     let mut job = Job::new();
//!     let generator = BoundedOutOfOrderness::ascending();
//!     let (mut feed, users) = job.source("read", generator, SourceOptions::new());
//!     let outbound = Outbound::new(&mut job, "send", &users);
//!     let (inbound, own_users) = Inbound::<u64>::new(&mut job, "receive");
//!     let (sender, seen) = mpsc::channel();
//!     job.for_each("keep", &own_users, move |click| Ok(sender.send(*click.value())?));
//!     let running = job.start().unwrap();
//!
//!     worker.dataflow(|scope| {
//!         outbound.connect(scope, |clicks| clicks.exchange(|click| *click.value()), inbound);
//!     });
//!     thread::spawn(move || {
//!         feed.push_all([0, 1, 1].map(|user| (user, Timestamp::from_millis(5)))).unwrap();
//!         feed.close();
//!     });
//!     while worker.step_or_park(None) {}
//!     running.join(Shutdown::Wait).unwrap();
//!     seen.iter().collect::<Vec<_>>()
//! })?;
//! let seen: Result<Vec<_>, _> = workers.join().into_iter().collect();
//! assert_eq!(seen?, [vec![0, 0], vec![1, 1, 1, 1]]);
//! # Ok::<(), String>(())
//! ```

mod handover;
mod inbound;
mod ledger;
mod link;
mod outbound;

pub use inbound::Inbound;
pub use outbound::Outbound;
