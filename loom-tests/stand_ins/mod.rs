//! Stand-ins for what the engine's protocol rests on.
//!
//! Each orders no more than the real thing promises, and often less than it does: crossbeam and
//! arc-swap use `SeqCst` inside, which would hide a fence that is missing from the engine.
//!
//! Values are kept in a [`Store`], which loom cannot see, and loom atomics decide who may have
//! which. Loom switches threads only just before one of its own operations, so an atomic operation
//! and the use of a store that follows it are one step.

mod atomics;
mod cells;
mod channel;
pub mod freeze;
pub(crate) mod thread;
mod time;

pub(crate) use atomics::{AtomicU64, Futex};
pub(crate) use cells::{ArcSwap, ArcSwapOption, Cache, Handoff, OnceLock};
pub(crate) use channel::{Receiver, Sender, bounded};
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicI64, fence};
pub(crate) use loom::sync::{Mutex, MutexGuard};
pub(crate) use time::Instant;

/// Shared memory that orders nothing. All of a model's threads are one real thread, so the lock is
/// only there to make this `Sync`.
struct Store<T>(std::sync::Mutex<T>);

impl<T> Store<T> {
    fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// `access` must not reach a loom operation, not even by dropping something.
    fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner))
    }
}
