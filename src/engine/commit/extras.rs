//! The parts of a commit that most do not have.
//!
//! They are boxed because a commit is moved several times, and each thread keeps its spare boxes so
//! that no commit allocates.

use std::cell::RefCell;

use crate::engine::token::{Bundle, DeliveryToken};
use crate::graph::CollectionId;
use crate::time::Timestamp;
use crate::tracker::{Note, TimerChange};

/// The most boxes that a thread keeps, and the longest lists that one may keep.
const MOST_SPARES: usize = 4096;
const LONGEST_LISTS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Parts {
    /// The outputs after the first.
    pub(super) outputs: Vec<(CollectionId, Timestamp)>,
    pub(super) timers: Vec<TimerChange>,
    pub(super) delivery: Option<DeliveryToken>,
    pub(super) note: Option<Note>,
    /// Two keys that differ, as `Debug` shows them, for which the commit will be refused.
    pub(super) two_keys: Option<Box<[String; 2]>>,
    /// For [`Bundles`](super::Bundles), those after the first.
    pub(super) bundles: Vec<Bundle>,
}

thread_local! {
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    static SPARES: RefCell<Vec<Box<Parts>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug, Default)]
pub(super) struct Extras(Option<Box<Parts>>);

impl Extras {
    #[inline]
    pub(super) fn get(&self) -> Option<&Parts> {
        self.0.as_deref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> Option<&mut Parts> {
        self.0.as_deref_mut()
    }

    #[inline]
    pub(super) fn make(&mut self) -> &mut Parts {
        self.0.get_or_insert_with(spare)
    }

    /// Out of line and by value, which lets a commit with one output be built in registers.
    #[inline(never)]
    pub(super) fn with_output(mut self, output: (CollectionId, Timestamp)) -> Self {
        self.make().outputs.push(output);
        self
    }

    #[inline(always)]
    pub(super) fn with_timer(mut self, change: TimerChange) -> Self {
        let mut parts = self.0.take().unwrap_or_else(spare);
        parts.timers.push(change);
        Self(Some(parts))
    }
}

impl Drop for Extras {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(parts) = self.0.take() {
            recycle(parts);
        }
    }
}

/// A thread's first use of its spares registers a destructor, which can take a lock of the system's.
pub(super) fn prepare_thread() {
    _ = SPARES.try_with(|_| ());
}

#[inline(never)]
fn spare() -> Box<Parts> {
    SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default()
}

#[inline(never)]
fn recycle(mut parts: Box<Parts>) {
    let Parts { outputs, timers, delivery, note, two_keys, bundles } = &mut *parts;
    *delivery = None;
    *note = None;
    *two_keys = None;
    outputs.clear();
    timers.clear();
    bundles.clear();
    if outputs.capacity() + timers.capacity() + bundles.capacity() <= LONGEST_LISTS {
        _ = SPARES.try_with(|spares| {
            let spares = &mut *spares.borrow_mut();
            if spares.len() < MOST_SPARES {
                spares.push(parts);
            }
        });
    }
}
