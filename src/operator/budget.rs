//! How often tasks may step the engine themselves. None of this bears on what is correct.
//!
//! Each step has a price in time that must pass to pay for it. Steps may run into some debt, so in
//! a quiet dataflow they all go ahead, and in a busy one they take a small share of the time.

use std::time::Duration;

use crate::sync::{Counter, Instant};

const PRICE_OF_STEP: Duration = Duration::from_micros(200);
const PRICE_OF_OPERATOR: Duration = Duration::from_nanos(200);
const PRICE_OF_WAKING: Duration = Duration::from_micros(10);
/// Enough for one watermark to reach the sinks.
const CREDIT: Duration = Duration::from_millis(4);

pub(super) struct Budget {
    started: Instant,
    /// The nanoseconds after `started` by which all steps so far are paid for.
    paid_by: Counter,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), paid_by: Counter::new(0) }
    }

    fn debt(&self) -> Duration {
        Duration::from_nanos(self.paid_by.get()).saturating_sub(self.started.elapsed())
    }

    pub(super) fn allows_step(&self) -> bool {
        self.debt() <= CREDIT
    }

    /// Whether tasks have been stepping about as often as they may.
    pub(super) fn is_in_full_use(&self) -> bool {
        self.debt() > CREDIT * 3 / 4
    }

    /// Pays for a step that looked at so many `operators`, and woke so many `subtasks`.
    pub(super) fn charge(&self, operators: usize, subtasks: usize) {
        let price = PRICE_OF_STEP
            + PRICE_OF_OPERATOR * operators as u32
            + PRICE_OF_WAKING * subtasks as u32;
        let from = Duration::from_nanos(self.paid_by.get()).max(self.started.elapsed());
        self.paid_by.set((from + price).as_nanos() as u64);
    }
}
