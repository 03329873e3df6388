//! Giving up the work of a retiring transform.
//!
//! Its holds and timers go at once. A bundle or delivery stays until its token is committed or
//! dropped, since until then a commit may name it.

use std::mem;

use super::{BundleId, DeliveryId, Item, Key, Op, Slot, Tracker};
use crate::graph::TransformId;
use crate::time::TimeDomain;

impl<K: Key> Tracker<K> {
    /// Returns all the work that `transform` has, which must have been disconnected.
    pub(crate) fn cancel(&mut self, transform: TransformId) -> Vec<Item<K>> {
        self.file_arrivals();
        let work = self.items(transform).collect();
        self.touch(transform.index()).cancelled = true;
        let mut queued = Vec::new();
        for agenda in &mut self.agendas {
            queued.extend(agenda.redeliveries.iter().filter(|(at, _)| *at == transform).copied());
            agenda.redeliveries.retain(|(at, _)| *at != transform);
        }
        for (at, delivery) in queued {
            self.discard_delivery(at, delivery);
        }
        work
    }

    pub(crate) fn is_cancelled(&self, transform: TransformId) -> bool {
        self.nodes[transform.index()].cancelled
    }

    /// Completes a bundle whose token is gone.
    pub(crate) fn discard_bundle(&mut self, slot: Slot) {
        self.apply(Op::Complete { slot }, BundleId(0));
    }

    /// Finishes a delivery whose token is gone.
    pub(crate) fn discard_delivery(&mut self, at: TransformId, id: DeliveryId) {
        let now = self.steady;
        self.touch(at.index());
        self.keyed(at.index()).timers.change(None, &[], Some(id), now);
    }

    /// Each walk does this again, since a commit with one of the last tokens may have set more.
    #[cold]
    pub(super) fn give_up_keys(&mut self, index: usize) {
        if let Some(keyed) = &mut self.nodes[index].keyed {
            drop(mem::take(&mut keyed.holds));
            drop(keyed.timers.cancel(&TimeDomain::ALL));
        }
    }
}
