//! A propagator that has no thread, and is stepped by whoever needs it.

use std::time::Duration;

use super::rounds::Rounds;
use super::shared::Shared;
use crate::engine::error::{Error, Stopped};
use crate::sync::{AtomicBool, Mutex, Ordering, lock, thread};
use crate::tracker::Key;

/// Only stepping takes these locks.
pub(crate) struct Inline<K: Key> {
    rounds: Mutex<Option<Rounds<K>>>,
    /// Set once a thread has taken the propagator out, to spare waiters the lock.
    taken: AtomicBool,
    /// Who is in a step, for a waker that it wakes may come back: by dropping the engine, say.
    stepper: Mutex<Option<thread::ThreadId>>,
}

impl<K: Key> Inline<K> {
    pub(crate) fn new(rounds: Rounds<K>) -> Self {
        let (rounds, taken) = (Mutex::new(Some(rounds)), AtomicBool::new(false));
        Self { rounds, taken, stepper: Mutex::new(None) }
    }

    pub(crate) fn needs_stepping(&self) -> bool {
        !self.taken.load(Ordering::Relaxed)
    }

    /// Runs the propagator on the calling thread until the engine stops, and returns why it did,
    /// unless it had stopped already.
    pub(crate) fn run(&self) -> Option<Stopped> {
        self.taken.store(true, Ordering::Relaxed);
        let rounds = lock(&self.rounds).take();
        rounds.map(Rounds::run)
    }

    pub(crate) fn step(&self, shared: &Shared<K>) -> Result<Option<Duration>, Error> {
        let us = Some(thread::current().id());
        if *lock(&self.stepper) == us {
            return Ok(None);
        }
        let mut slot = lock(&self.rounds);
        let Some(rounds) = &mut *slot else {
            return shared.stopped().map_or(Ok(None), |stopped| Err(stopped.into()));
        };
        *lock(&self.stepper) = us;
        let stepped = rounds.step();
        *lock(&self.stepper) = None;
        let stopped = slot.take_if(|_| stepped.is_err());
        // Out of the lock, because dropping it wakes those who waited.
        drop(slot);
        drop(stopped);
        Ok(stepped?)
    }
}
