//! A [`Transform`] as a stage: keyed state, retries, and the commit of a bundle.

use std::collections::HashMap;
use std::collections::hash_map::Entry::Occupied;
use std::mem;

use foldhash::quality::RandomState;

use super::control::Control;
use super::evaluation::{Change, Entry, Evaluation};
use super::outbox::Outbox;
use super::router::{Part, Router};
use super::scheduler::Work;
use super::stream::{Outlet, Stage, unpack};
use super::{AnyKey, Job, JobError, Stream, Transform};
use crate::sync::{Arc, Counter, DashMap, Mutex, lock};
use crate::{Bundle, BundleId, Commit, Delivery, TimeDomain, TransformId};

/// How many keys are freed between looks at whether the table has become too large.
const REMOVALS_PER_SHRINK: u64 = 4096;

/// Keyed steps.
impl Job {
    /// Runs `transform` on `input`, with different keys in parallel.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream, Transform};
    ///
    /// fn twice<X>(job: &mut Job, input: &Stream<u32>, first: X, second: X) -> Stream<u32>
    /// where
    ///     X: Transform<Input = u32, Output = u32>,
    /// {
    ///     let middle = job.transform("first", input, first);
    ///     job.transform("second", &middle, second)
    /// }
    /// ```
    pub fn transform<X: Transform>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        transform: X,
    ) -> Stream<X::Output> {
        self.keyed(name, input, transform, |_| {}).0
    }

    /// Also returns the stream of what the transform drops. `tidy` sees each state before it is stored.
    pub(super) fn keyed<X: Transform>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        transform: X,
        tidy: fn(&mut Option<X::State>),
    ) -> (Stream<X::Output>, Stream<X::Input>) {
        let router = Arc::new(Router::new(transform));
        let node = self.consumer(name, input, router.clone());
        let ((outputs, output), (drops, dropped)) =
            (self.port(node, false), self.port(node, false));
        let ordered = input.ordered;
        self.stage(node, usize::MAX, move |setup| {
            router.shards.get_or_init(|| setup.shards);
            Box::new(Keyed {
                id: setup.id,
                name: setup.name.clone(),
                control: setup.control.clone(),
                router,
                ordered,
                tidy,
                retries: setup.retries,
                outputs: outputs.outlet(),
                dropped: drops.outlet(),
                entries: DashMap::default(),
                removals: Counter::default(),
                last_outputs: Counter::default(),
                timers: Default::default(),
                remainders: Mutex::default(),
            })
        });
        (output, dropped)
    }
}

struct Keyed<X: Transform> {
    id: TransformId,
    name: Arc<str>,
    control: Arc<Control>,
    router: Arc<Router<X>>,
    ordered: bool,
    tidy: fn(&mut Option<X::State>),
    retries: u32,
    outputs: Outlet<X::Output>,
    dropped: Outlet<X::Input>,
    entries: DashMap<X::Key, Entry<X>, RandomState>,
    removals: Counter,
    /// How many outputs the last bundle had, as a guess at the next one's.
    last_outputs: Counter,
    /// By domain, how many timers the keys have.
    timers: [Counter; 3],
    /// For each bundle with deferred events, the token that stands for them, and how many are left.
    remainders: Mutex<HashMap<BundleId, (Bundle, usize)>>,
}

impl<X: Transform> Stage for Keyed<X> {
    fn run(&self, work: Work, outbox: &mut Outbox) -> Result<(), JobError> {
        match work {
            Work::Events(token, payload) => self.run_events(token, unpack(payload), outbox),
            Work::Timers(deliveries) => self.run_timers(deliveries, outbox),
            Work::Advance | Work::Finish => Ok(()),
        }
    }

    fn has_timers(&self, domain: TimeDomain) -> bool {
        self.timers[domain as usize].get() > 0
    }
}

impl<X: Transform> Keyed<X> {
    fn run_events(
        &self,
        token: Bundle,
        part: Part<X>,
        outbox: &mut Outbox,
    ) -> Result<(), JobError> {
        let id = token.id();
        part.fetch();
        let mut evaluation = self.evaluate(|evaluation, last_attempt| {
            evaluation.effects.outputs.reserve(self.last_outputs.get() as usize);
            part.keys().try_for_each(|(key, hash, indexes)| {
                evaluation.with_key(key, hash, self.load(key, last_attempt), |evaluation, entry| {
                    evaluation.events(key, entry, (&part.batch, id), indexes, self.ordered)
                })
            })
        })?;

        self.last_outputs.set(evaluation.effects.outputs.len() as u64);
        let count = |side: fn(&Change<X>) -> usize| evaluation.changes.iter().map(side).sum();
        outbox.added_timers =
            usize::saturating_sub(count(|key| key.set.len()), count(|key| key.deleted.len()));

        let resolved = evaluation.resolved.extract_if(.., |bundle| *bundle == id).count();
        let unprocessed = evaluation.deferred.len() - resolved;
        let earliest = evaluation.deferred.iter().map(|event| event.event().watermark()).min();
        outbox.batch.commits.push(match earliest.filter(|_| unprocessed > 0) {
            Some(earliest) => Commit::completing(token).remainder(earliest),
            None => Commit::completing(token),
        });
        if let Some(remainder) = self.commit(evaluation, outbox)? {
            lock(&self.remainders).insert(id, (remainder, unprocessed));
        }
        Ok(())
    }

    fn run_timers(&self, due: Vec<Delivery<AnyKey>>, outbox: &mut Outbox) -> Result<(), JobError> {
        let evaluation = self.evaluate(|evaluation, last_attempt| {
            due.iter().try_for_each(|delivery| {
                let Some(alias) = delivery.key() else { return Ok(()) };
                let Some(key) = alias.downcast_ref() else { return Ok(()) };
                let (hash, entry) = (alias.routing_hash(), self.load(key, last_attempt));
                evaluation.with_key(key, hash, entry, |evaluation, entry| {
                    evaluation.timers(key, entry, delivery.timers())
                })
            })
        })?;
        outbox.batch.commits.extend(due.into_iter().map(Commit::finishing));
        self.commit(evaluation, outbox).map(drop)
    }

    /// Makes attempts until one succeeds or no retry is left, and tells `work` which is the last.
    fn evaluate(
        &self,
        work: impl Fn(&mut Evaluation<'_, X>, bool) -> Result<(), JobError>,
    ) -> Result<Evaluation<'_, X>, JobError> {
        let (transform, mut retries) = (&self.router.transform, self.retries);
        loop {
            let marks = self.control.started().watermarks(self.id)?;
            let mut evaluation = Evaluation::new(
                transform,
                &self.name,
                &self.control,
                marks,
                self.dropped.is_read(),
            );
            match work(&mut evaluation, retries == 0).and_then(|()| evaluation.finish()) {
                Err(error @ JobError::Failed { .. })
                    if retries > 0 && !self.control.is_stopped() =>
                {
                    tracing::warn!(transform = &*self.name, retries, "{error}; trying again");
                    retries -= 1;
                }
                outcome => return outcome.map(|()| evaluation),
            }
        }
    }

    /// If the last attempt fails the job ends, and nobody sees the entry again. It needs no copy.
    fn load(&self, key: &X::Key, last_attempt: bool) -> Entry<X> {
        let Some(mut entry) = self.entries.get_mut(key) else { return Entry::default() };
        if last_attempt { mem::take(&mut *entry) } else { entry.clone() }
    }

    /// Makes a successful attempt count, and returns the remainder of its bundle.
    fn commit(
        &self,
        evaluation: Evaluation<'_, X>,
        outbox: &mut Outbox,
    ) -> Result<Option<Bundle>, JobError> {
        let Evaluation { effects, changes, resolved, late, .. } = evaluation;
        self.outputs.pack(effects.outputs, outbox)?;
        self.dropped.pack(effects.dropped.unwrap_or_default(), outbox)?;
        for bundle in resolved {
            if let Occupied(mut remainder) = lock(&self.remainders).entry(bundle) {
                remainder.get_mut().1 -= 1;
                if remainder.get().1 == 0 {
                    outbox.batch.commits.push(Commit::completing(remainder.remove().0));
                }
            }
        }
        self.store(changes, outbox);
        // Before the commit, so that whoever sees the watermark pass also sees these.
        for (name, amount) in effects.counters {
            let mut counters = self.control.counters.entry(self.id).or_default();
            let total = counters.entry(name).or_default();
            *total = total.saturating_add(amount);
        }
        self.control.started().count_late(self.id, late)?;
        outbox.send(self.id, &self.control)
    }

    fn store(&self, changes: Vec<Change<X>>, outbox: &mut Outbox) {
        let (mut timers, mut removals) = ([0_i64; 3], 0);
        for Change { key, hash, mut entry, hold, deleted, set } in changes {
            if hold.is_some() || !deleted.is_empty() || !set.is_empty() {
                let alias = entry.alias.get_or_insert_with(|| AnyKey::new(key.clone(), hash));
                let mut commit = Commit::on(self.id).key(alias.clone());
                for timer in deleted {
                    timers[timer.domain() as usize] -= 1;
                    commit = commit.delete_timer(timer);
                }
                for timer in set {
                    timers[timer.domain() as usize] += 1;
                    commit = commit.set_timer(timer);
                }
                outbox.batch.commits.push(hold.into_iter().fold(commit, Commit::hold));
            }
            (self.tidy)(&mut entry.state);
            if entry.is_empty() {
                removals += u64::from(self.entries.remove(&key).is_some());
            } else {
                self.entries.insert(key, entry);
            }
        }
        for (count, change) in self.timers.iter().zip(timers) {
            count.add(change.cast_unsigned());
        }
        let looks = self.removals.add(removals) % REMOVALS_PER_SHRINK + removals;
        if looks >= REMOVALS_PER_SHRINK && self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
    }
}
