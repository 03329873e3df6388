//! Loom models of the engine, through its public API. `docs/concurrency.md` lists them.
//!
//! A model that asserts little is there to end: loom reports a thread that sleeps for ever as a
//! deadlock. Each has a seeded bug in `seeded/` that it must catch.

mod cancelling;
mod changes;
mod checkpoints;
mod commits;
mod frozen;
mod inline;
mod life;
mod operators;
mod reads;
mod scheduler;
mod stopping;
mod support;
mod timers;
mod waits;
mod wakeups;

// Where the executor's source looks for these.
use scheduler::sync;
use waterline_loom::Shutdown;
