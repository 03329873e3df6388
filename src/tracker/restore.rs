//! Putting saved state back, before the first walk. Bundles go through `restore_bundle`.

use super::{Key, Progress, TimerChange, Tracker};
use crate::graph::TransformId;
use crate::time::{Timer, Timestamp};

impl<K: Key> Tracker<K> {
    pub(crate) fn restore_progress(&mut self, at: TransformId, progress: Progress) {
        self.touch(at.index()).progress = progress;
    }

    /// Walks at the checkpoint's own time, and leaves every transform for the first walk too.
    pub(crate) fn finish_restoring(&mut self, now: Timestamp) {
        self.set_clock(now);
        self.walk();
        (0..self.nodes.len()).for_each(|index| _ = self.touch(index));
    }

    pub(crate) fn restore_hold(
        &mut self,
        at: TransformId,
        key: Option<K>,
        hold: Timestamp,
        since: Timestamp,
    ) {
        self.touch(at.index()).keyed.get_or_insert_default().holds.set(key, hold, since);
    }

    /// A timer that had `fired` is handed out again, with the rest of its delivery.
    pub(crate) fn restore_timer(
        &mut self,
        at: TransformId,
        key: Option<K>,
        timer: Timer,
        since: Timestamp,
        fired: bool,
    ) {
        let timers = &mut self.touch(at.index()).keyed.get_or_insert_default().timers;
        if !fired {
            timers.change(key, &[TimerChange::Set(timer)], None, since);
        } else if timers.restore_fired(key.clone(), timer, since) {
            self.redeliver(at, key);
        }
    }
}
