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
        self.set_clock(now, now);
        self.walk();
        self.touch_all();
    }

    pub(crate) fn restore_hold(
        &mut self,
        at: TransformId,
        key: Option<K>,
        hold: Timestamp,
        since: Timestamp,
    ) {
        self.keyed(at.index()).holds.set(key, 0, hold, since);
    }

    /// A timer that had `fired` is handed out again, with the rest of its delivery. Restore a
    /// key's timers in their order.
    pub(crate) fn restore_timer(
        &mut self,
        at: TransformId,
        key: Option<K>,
        timer: Timer,
        since: Timestamp,
        fired: bool,
    ) {
        let timers = &mut self.keyed(at.index()).timers;
        if !fired {
            timers.change(key, &[TimerChange::Set(timer)], None, since);
        } else if let Some(id) = timers.restore_fired(key, timer, since) {
            self.agendas[0].redeliveries.push_back((at, id));
        }
    }
}
