//! What the engine is told of a shard's timers while it is recorded: all of them, so that the
//! recording shows each key's. The shard still runs them itself.

use std::collections::HashMap;

use crate::executor::AnyKey;
use crate::time::TimerName;
use crate::{Commit, Delivery, Key, TimeDomain, Timer, Timestamp, TransformId};

pub(super) struct Recorded<K> {
    transform: TransformId,
    shard: usize,
    /// The engine's timers, and whether the shard still has each.
    told: HashMap<K, HashMap<TimerName, (Timer, bool)>>,
    /// How many those are.
    count: i64,
}

impl<K: Key> Recorded<K> {
    pub(super) fn new(transform: TransformId, shard: usize) -> Self {
        Self { transform, shard, told: HashMap::new(), count: 0 }
    }

    /// How many timers the engine has.
    pub(super) fn len(&self) -> i64 {
        self.count
    }

    /// Adds the commits that give the `changed` keys their timers and finish `deliveries`. An event
    /// timer that `input` has passed is left for the engine to deliver, so that it is recorded
    /// as fired.
    pub(super) fn update(
        &mut self,
        changed: Vec<(K, Vec<Timer>)>,
        input: Timestamp,
        deliveries: Vec<Delivery<AnyKey>>,
        commits: &mut Vec<Commit<AnyKey>>,
    ) {
        let on = |key: &K| Commit::on(self.transform).key(AnyKey::new(key.clone(), self.shard));
        for (key, timers) in changed {
            let mut old = self.told.remove(&key).unwrap_or_default();
            let mut new = HashMap::new();
            self.count -= old.len() as i64;
            for timer in timers {
                if old.remove(&timer.name()) != Some((timer, true)) {
                    commits.push(on(&key).set_timer(timer));
                }
                new.insert(timer.name(), (timer, true));
            }
            for (name, (timer, _)) in old {
                if timer.domain() == TimeDomain::Event && timer.at() < input {
                    new.insert(name, (timer, false));
                } else {
                    commits.push(on(&key).delete_timer(timer));
                }
            }
            self.count += new.len() as i64;
            if !new.is_empty() {
                self.told.insert(key, new);
            }
        }

        for delivery in deliveries {
            let key = delivery.key().and_then(AnyKey::downcast_ref::<K>).cloned();
            let fired = delivery.timers().to_vec();
            commits.push(Commit::finishing(delivery));
            let Some((key, mut told)) = key.and_then(|key| self.told.remove_entry(&key)) else {
                continue;
            };
            for timer in fired {
                match told.get(&timer.name()) {
                    // The shard has yet to run it, and it must hold the watermark until then.
                    Some(&(kept, true)) if kept == timer => commits.push(on(&key).set_timer(timer)),
                    Some(&(kept, false)) if kept == timer => {
                        // It may have been set again while this delivery was on its way.
                        commits.push(on(&key).delete_timer(timer));
                        told.remove(&timer.name());
                        self.count -= 1;
                    }
                    _ => {}
                }
            }
            if !told.is_empty() {
                self.told.insert(key, told);
            }
        }
    }
}
