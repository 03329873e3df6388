//! One counter that orders commits, bounds the queue and makes stopping exact.
//!
//! Every commit takes a ticket before it is sent, and the propagator applies commits in the order of
//! their tickets. Nothing can refuse a commit that has one, and the propagator does not stop before
//! it has applied them all. So a commit is applied or refused, whatever it races with.

use crate::sync::{AtomicU64, CachePadded, Ordering};

/// A commit's place in the order of all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub(crate) u64);

impl Ticket {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

const CLOSED: u64 = 1 << 63;

pub(crate) struct Tickets {
    /// The next to give out, and the `CLOSED` bit.
    next: CachePadded<AtomicU64>,
    /// Tickets below this take no room: they have been received, or were not sent in time.
    passed: CachePadded<AtomicU64>,
    capacity: u64,
}

/// What one committer last saw of the counters, which spares it reading them.
#[derive(Default)]
pub(super) struct Seen {
    next: u64,
    room_until: u64,
}

impl Tickets {
    pub(crate) fn new(capacity: usize) -> Self {
        let [next, passed] = [0; 2].map(|zero| CachePadded::new(AtomicU64::new(zero)));
        Self { next, passed, capacity: capacity as u64 }
    }

    /// The next ticket, unless the queue is full or closed.
    #[inline]
    pub(super) fn take(&self, seen: &mut Seen) -> Option<Ticket> {
        loop {
            let next = seen.next;
            if next >= seen.room_until {
                seen.room_until = self.passed.load(Ordering::Relaxed) + self.capacity;
                if next >= seen.room_until {
                    return None;
                }
            }
            // Releasing pairs with `horizon`: who sees this ticket sees every commit that returned
            // before it was taken.
            match self.next.compare_exchange(next, next + 1, Ordering::AcqRel, Ordering::Acquire) {
                Ok(_) => {
                    seen.next = next + 1;
                    return Some(Ticket(next));
                }
                Err(actual) => seen.next = actual,
            }
        }
    }

    /// The lowest ticket that has not been taken.
    pub(crate) fn horizon(&self) -> Ticket {
        Ticket(self.next.load(Ordering::Acquire) & !CLOSED)
    }

    /// As `horizon`, and whoever takes that ticket or a later one sees all that we have done.
    pub(crate) fn barrier(&self) -> Ticket {
        Ticket(self.next.fetch_or(0, Ordering::AcqRel) & !CLOSED)
    }

    /// Whether it is still open, and `ticket` is still the next.
    pub(crate) fn is_open_at(&self, ticket: Ticket) -> bool {
        self.next.load(Ordering::Relaxed) == ticket.0
    }

    /// Gives back the room of every ticket below `ticket`.
    pub(crate) fn pass(&self, ticket: Ticket) {
        self.passed.store(ticket.0, Ordering::Relaxed);
    }

    /// How many commits are waiting.
    pub(crate) fn depth(&self) -> usize {
        let horizon = self.horizon().0;
        horizon.saturating_sub(self.passed.load(Ordering::Relaxed)) as usize
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity as usize
    }

    pub(crate) fn close(&self) {
        self.next.fetch_or(CLOSED, Ordering::Release);
    }

    /// Pairs with `close`, which makes the reason visible.
    pub(crate) fn is_closed(&self) -> bool {
        self.next.load(Ordering::Acquire) & CLOSED != 0
    }
}
