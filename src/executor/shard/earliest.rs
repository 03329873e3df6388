//! What the engine is told of a shard's holds and timers: the earliest of each kind, under its key.
//!
//! That is enough for the engine to hold the watermarks where they belong, to name the culprit in an
//! explanation, and to say when the clock has reached a timer.

use super::backend::Pending;
use crate::executor::AnyKey;
use crate::{Commit, Delivery, Key, TransformId};

pub(super) struct Earliest<K> {
    transform: TransformId,
    shard: usize,
    /// What the engine has now.
    told: Vec<(K, Pending)>,
}

impl<K: Key> Earliest<K> {
    pub(super) fn new(transform: TransformId, shard: usize) -> Self {
        Self { transform, shard, told: Vec::new() }
    }

    /// How many holds the engine has.
    pub(super) fn holds(&self) -> i64 {
        self.told.iter().filter(|(_, pending)| matches!(pending, Pending::Hold(_))).count() as i64
    }

    /// How many timers it has.
    pub(super) fn timers(&self) -> i64 {
        self.told.len() as i64 - self.holds()
    }

    /// Adds the commits that finish `deliveries`, and that leave the engine with `earliest`.
    pub(super) fn update(
        &mut self,
        earliest: Vec<(K, Pending)>,
        deliveries: Vec<Delivery<AnyKey>>,
        commits: &mut Vec<Commit<AnyKey>>,
    ) {
        for delivery in deliveries {
            let key = delivery.key().and_then(AnyKey::downcast_ref);
            let has_fired =
                |pending| delivery.timers().iter().any(|&it| pending == Pending::Timer(it));
            self.told.retain(|(other, pending)| Some(other) != key || !has_fired(*pending));
            commits.push(Commit::finishing(delivery));
        }

        let mut now = Vec::new();
        for (key, mut pending) in earliest {
            // An event timer stands for later ones too, whose outputs are no earlier than its time.
            if let Pending::Timer(timer) = pending {
                pending = Pending::Timer(timer.with_output(pending.holds_at()));
            }
            let entry = (key, pending);
            if !now.contains(&entry) {
                now.push(entry);
            }
        }

        let on = |key: &K| Commit::on(self.transform).key(AnyKey::new(key.clone(), self.shard));
        for (key, pending) in self.told.iter().filter(|old| !now.contains(old)) {
            commits.push(match pending {
                Pending::Hold(_) => on(key).release_hold(),
                Pending::Timer(timer) => on(key).delete_timer(*timer),
            });
        }
        for (key, pending) in now.iter().filter(|new| !self.told.contains(new)) {
            commits.push(match pending {
                Pending::Hold(at) => on(key).hold(*at),
                Pending::Timer(timer) => on(key).set_timer(*timer),
            });
        }
        self.told = now;
    }
}
