//! Ending a job whose processing timers would keep it alive.

use std::mem;

use super::{Item, Key, TimerChange, TimerState, Tracker};
use crate::graph::TransformId;
use crate::time::TimeDomain;

/// What becomes of unfinished work when an engine is shut down.
///
/// The first three wait for the sources to finish and for bundles and event timers to be dealt
/// with as usual, so workers must keep going. They differ over processing and synchronized timers,
/// once those and holds are all that a transform has left.
// From the gentlest to the most forceful, an order that `shut_down` relies on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shutdown {
    /// Let each timer fire at its time. A timer that keeps setting itself keeps the job running.
    #[default]
    Wait,
    /// Make each timer due at once. Abandon any that is set after that, and then the holds.
    FireOnce,
    /// Abandon the timers and the holds. Transforms downstream finish as usual.
    Cancel,
    /// Stop now, and abandon everything. Watermarks stay where they are.
    Abort,
}

impl<K: Key> Tracker<K> {
    /// Starts to shut down, or goes on to a more forceful way of doing so.
    pub(crate) fn shut_down(&mut self, how: Shutdown) {
        if how == Shutdown::Abort {
            self.file_arrivals();
            for &transform in self.graph.clone().transforms() {
                let items: Vec<_> = self.items(transform).map(|item| (transform, item)).collect();
                self.abandoned.extend(items);
            }
        } else if how as u8 > self.shutdown as u8 {
            self.shutdown = how;
            self.touch_all();
        }
    }

    pub(crate) fn take_abandoned(&mut self) -> Vec<(TransformId, Item<K>)> {
        mem::take(&mut self.abandoned)
    }

    /// Applies the shutdown to a transform whose producers are done.
    #[cold]
    pub(super) fn wind_down(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let Some(keyed) = &mut node.keyed else { return };
        if node.pending.len() > 0 || keyed.timers.has_event_timers() {
            return;
        }
        keyed.ending = true;
        let mut items = Vec::new();
        if self.shutdown == Shutdown::Cancel && !mem::replace(&mut keyed.cancelled, true) {
            items = keyed.timers.cancel(&[TimeDomain::Processing, TimeDomain::Synchronized]);
        }
        if keyed.timers.len() == 0 {
            items.extend(mem::take(&mut keyed.holds).items());
        }
        let transform = self.graph.transform_at(index);
        self.abandoned.extend(items.into_iter().map(|item| (transform, item)));
    }

    /// Abandons the processing and synchronized timers that `changes` set. Each still replaces the
    /// armed timer of its identity.
    #[cold]
    pub(super) fn refuse_clock_timers(
        &mut self,
        index: usize,
        key: &Option<K>,
        changes: &mut [TimerChange],
    ) {
        for entry in changes {
            if let TimerChange::Set(timer) = *entry
                && timer.domain() != TimeDomain::Event
            {
                *entry = TimerChange::Delete(timer);
                let (key, since) = (key.clone(), self.steady);
                let item = Item::Timer { key, timer, since, state: TimerState::Armed };
                self.abandoned.push((self.graph.transform_at(index), item));
            }
        }
    }
}
