//! What a shard tells the engine and the job's handles after each bundle. Counts go out before the
//! commit, so that whoever sees a watermark pass also sees them.

use std::mem;

use super::backend::{Backend, EffectsOf, Pending};
use super::earliest::Earliest;
use super::effects::DROPPED;
use super::recorded::Recorded;
use crate::executor::control::{self, Control, Deferral, Status};
use crate::executor::flow::Outbox;
use crate::executor::settings::Settings;
use crate::executor::{AnyKey, JobError};
use crate::sync::{Arc, Mutex, lock};
use crate::tracker::{Item, TimerState};
use crate::{Key, Timestamp, TransformId};

pub(super) struct Reporter<K> {
    transform: TransformId,
    shard: usize,
    status: Arc<Mutex<Status>>,
    earliest: Earliest<K>,
    recorded: Recorded<K>,
    /// How many holds and timers the engine's statistics count without the engine having them.
    holds_outside: i64,
    timers_outside: i64,
    /// How many late events the shard has had.
    late: u64,
}

impl<K: Key> Reporter<K> {
    pub(super) fn new(transform: TransformId, shard: usize, status: Arc<Mutex<Status>>) -> Self {
        Self {
            transform,
            shard,
            status,
            earliest: Earliest::new(transform, shard),
            recorded: Recorded::new(transform, shard),
            holds_outside: 0,
            timers_outside: 0,
            late: 0,
        }
    }

    pub(super) fn late(&self) -> u64 {
        self.late
    }

    pub(super) fn count_late(&mut self, control: &Control, late: u64) -> Result<(), JobError> {
        self.late += late;
        Ok(control.engine().count_late(self.transform, late)?)
    }

    /// Adds the changes in the backend's `earliest` hold and timers to the commit in `outbox`.
    pub(super) fn report<B: Backend<Key = K>>(
        &mut self,
        mut earliest: Vec<(K, Pending)>,
        backend: &mut B,
        effects: &mut EffectsOf<B>,
        outbox: &mut Outbox,
    ) -> Result<(), JobError> {
        let (control, commits) = (&*outbox.control, &mut outbox.result.commits);
        let mut deliveries = mem::take(&mut lock(&self.status).deliveries);
        if let Some(changed) = backend.take_changed_timers() {
            let input = effects.progress.input();
            self.recorded.update(changed, input, mem::take(&mut deliveries), commits);
            earliest.retain(|(_, pending)| matches!(pending, Pending::Hold(_)));
        }
        self.earliest.update(earliest, deliveries, commits);

        let counts = backend.counts();
        let holds = counts.holds - self.earliest.holds();
        let timers =
            counts.timers.iter().sum::<i64>() - self.earliest.timers() - self.recorded.len();
        let more_holds = holds - mem::replace(&mut self.holds_outside, holds);
        let more_timers = timers - mem::replace(&mut self.timers_outside, timers);
        control.engine().count_outside(self.transform, more_holds, more_timers)?;

        let totals = mem::take(&mut effects.totals);
        self.count_late(control, totals.late)?;
        if !totals.counters.is_empty() {
            let counters = &mut control.counters.entry((self.transform, self.shard)).or_default();
            control::add(counters, totals.counters);
        }
        if totals.has_unheard_drops {
            warn_of_drops(&effects.settings, control);
        }
        for (key, timer) in totals.refused {
            self.abandon(key, Pending::Timer(timer));
        }

        let deferred = effects.deferrals.first_token().zip(backend.first_deferred());
        let status = &mut *lock(&self.status);
        status.keys = counts.keys;
        status.timers = counts.timers;
        status.deferral = deferred.map(|(token_at, (key, event_at))| Deferral {
            key: AnyKey::new(key, self.shard),
            event_at,
            token_at,
        });
        if counts.timers[1..] != [0, 0] {
            control.use_clock();
        }
        Ok(())
    }

    /// Keeps what a shutdown has given up, for the job's report.
    pub(super) fn note_abandoned(&self, abandoned: Vec<(K, Pending)>) {
        for (key, pending) in abandoned {
            self.abandon(AnyKey::new(key, self.shard), pending);
        }
    }

    fn abandon(&self, key: AnyKey, pending: Pending) {
        // A shard does not know how old they are.
        let (key, since) = (Some(key), Timestamp::MAX);
        lock(&self.status).abandoned.push(match pending {
            Pending::Hold(at) => Item::Hold { key, at, since },
            Pending::Timer(timer) => Item::Timer { key, timer, since, state: TimerState::Armed },
        });
    }
}

fn warn_of_drops(settings: &Settings, control: &Control) {
    if lock(&settings.drop_warnings).allows() {
        let transform = &*settings.name;
        let dropped = control.counters(settings.id).get(DROPPED).copied();
        tracing::warn!(
            transform,
            dropped,
            "`{transform}` is dropping events that are too late; wait longer for them, or read its \
             stream of dropped events"
        );
    }
}
