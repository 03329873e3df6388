//! Receiving from every committer's channel, in the order of the tickets.
//!
//! A scan loads the ticket counter **first**, and then looks at the channels. Say commit A returned
//! before B took its ticket, and that ticket is below the counter that we loaded. Then A was counted
//! in its channel before that load, so the scan finds it, and its lower ticket puts it first.
//!
//! A ticket that the scan does not find belongs to a call that has not returned. Nothing can depend
//! on that commit, so it is passed over and applied when it comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::engine::commit::channel::{Inbox, Message};
use crate::engine::commit::tickets::{Ticket, Tickets};
use crate::engine::shared::Shared;
use crate::tracker::Key;

/// A channel that this many scans have found empty is no longer polled.
const IDLE_SCANS: u32 = if cfg!(waterline_loom) { 2 } else { 16 };

/// The tickets whose commits have been received: all below `end`, but for the `missing`.
#[derive(Clone, Default)]
pub(crate) struct Received {
    pub(crate) end: Ticket,
    /// At most one for each committer.
    pub(crate) missing: Vec<Ticket>,
}

impl Received {
    #[inline]
    pub(super) fn add(&mut self, ticket: Ticket) {
        if ticket > self.end {
            self.missing.extend((self.end.0..ticket.0).map(Ticket));
        } else if ticket < self.end {
            return self.missing.retain(|&missing| missing != ticket);
        }
        self.end = ticket.next();
    }

    pub(crate) fn has_all_below(&self, ticket: Ticket) -> bool {
        self.end >= ticket && self.missing.iter().all(|&missing| missing >= ticket)
    }
}

pub(super) struct Merge<K> {
    active: Vec<Active<K>>,
    /// The ticket of each `head`, with its place in `active`.
    heads: BinaryHeap<Reverse<(Ticket, usize)>>,
    horizon: Ticket,
    passed: Ticket,
}

struct Active<K> {
    inbox: Inbox<K>,
    head: Option<Message<K>>,
    idle_scans: u32,
}

impl<K: Key> Merge<K> {
    pub(super) fn new() -> Self {
        let (active, heads, horizon, passed) = Default::default();
        Self { active, heads, horizon, passed }
    }

    /// Finds every commit that has returned, and returns a ticket that they are all below.
    pub(super) fn scan(&mut self, shared: &Shared<K>) -> Ticket {
        self.horizon = shared.tickets.horizon();
        let activate = |channel| Active { inbox: Inbox::new(channel), head: None, idle_scans: 0 };
        self.active.extend(shared.announced.take().map(activate));
        self.heads.clear();
        let mut kept = 0;
        self.active.retain_mut(|Active { inbox, head, idle_scans }| {
            if inbox.poll() && head.is_none() {
                *head = inbox.receive();
            }
            self.heads.extend(head.as_ref().map(|message| Reverse((message.ticket, kept))));
            *idle_scans = if head.is_some() { 0 } else { *idle_scans + 1 };
            let keep = *idle_scans < IDLE_SCANS || !inbox.deactivate();
            kept += usize::from(keep);
            keep
        });
        self.horizon
    }

    /// Every commit that the last scan had to find, and whose ticket is below this, has been given.
    pub(super) fn frontier(&self) -> Ticket {
        self.heads.peek().map_or(self.horizon, |&Reverse((ticket, _))| ticket.min(self.horizon))
    }

    /// Lends the next commit to `apply`, which is quicker than moving it. Its room in the queue is
    /// free from now on.
    #[inline]
    pub(super) fn next<T>(
        &mut self,
        tickets: &Tickets,
        apply: impl FnOnce(&mut Message<K>) -> T,
    ) -> Option<T> {
        let horizon = self.horizon;
        let Some(mut least) = self.heads.peek_mut().filter(|least| least.0.0 < horizon) else {
            self.passed = horizon;
            tickets.pass(horizon);
            return None;
        };
        let Reverse((ticket, place)) = *least;
        let Active { inbox, head, .. } = &mut self.active[place];
        self.passed = self.passed.max(ticket.next());
        tickets.pass(self.passed);
        let applied = head.as_mut().map(apply);
        *head = inbox.receive();
        match head {
            Some(next) => least.0.0 = next.ticket,
            None => _ = PeekMut::pop(least),
        }
        applied
    }

    /// Whether a scan would find a commit.
    pub(super) fn has_work(&self, shared: &Shared<K>) -> bool {
        self.active.iter().any(|active| active.head.is_some() || active.inbox.has_news())
            || !shared.announced.is_empty()
    }

    /// Stops polling every channel that is empty, and says whether all were. From then on, whoever
    /// commits announces it.
    pub(super) fn deactivate_all(&mut self) -> bool {
        if self.heads.is_empty() {
            self.active.retain(|active| !active.inbox.deactivate());
            self.active.shrink_to(64);
            self.heads.shrink_to(64);
        }
        self.active.is_empty()
    }
}
