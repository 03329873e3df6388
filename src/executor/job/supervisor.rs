//! The one thread that watches the clock: it sends events that have lingered, wakes the shards whose
//! processing timers are due, and sees when the job is over.

use std::ops::ControlFlow::{Break, Continue};
use std::task::Waker;
use std::time::Duration;

use super::Driven;
use crate::executor::control::{Control, Started, Status, Step};
use crate::executor::error::guarded;
use crate::executor::flow::is_ready;
use crate::executor::shard::SHRINK_AFTER;
use crate::executor::{AnyKey, JobError};
use crate::sync::{Arc, Instant, Ordering, lock};
use crate::{Delivery, Shutdown, TimeDomain, Timestamp, Wait};

/// How often a job that waits only for synchronized time checks that it is still moving.
const STUCK_POLL: Duration = Duration::from_millis(50);
/// How often a shutdown that does not wait for the clock looks for steps to end.
const SHUTDOWN_POLL: Duration = Duration::from_millis(1);
/// How long a failed job waits for a feeder that is blocked in its own code, holding its source.
const PATIENCE: Duration = Duration::from_millis(500);

/// Returns once the job is over, with its engine stopped.
pub(super) fn supervise(control: &Control, sources: &[Arc<dyn Driven>]) {
    let mut supervisor = Supervisor {
        control,
        job: control.started(),
        sources,
        waker: Waker::from(control.supervisor.clone()),
        timers: None,
        withheld: Vec::new(),
        shrink_at: None,
        draining_since: None,
        settled_at: None,
    };
    control.supervisor.watch(|| {
        if control.is_stopped() {
            return Break(());
        }
        let round = guarded("the executor", || supervisor.round());
        round.map_err(|error| control.fail(error)).map_or(Break(()), Continue)
    });
    // It is refused only if the engine has stopped already.
    let _ = control.engine().shutdown(Shutdown::Abort).wait();
}

struct Supervisor<'a> {
    control: &'a Control,
    job: &'a Started,
    sources: &'a [Arc<dyn Driven>],
    waker: Waker,
    timers: Option<Wait>,
    /// A failed job runs no timer by the clock, which could keep it alive for ever.
    withheld: Vec<Delivery<AnyKey>>,
    shrink_at: Option<Instant>,
    draining_since: Option<Instant>,
    /// How many commits the engine had when every task was last woken to look at it.
    settled_at: Option<u64>,
}

fn any_shard(step: &Step, test: impl Fn(&Status) -> bool) -> bool {
    step.shards.iter().any(|shard| test(&lock(shard)))
}

impl Supervisor<'_> {
    /// Does what is due, and says how long to sleep at most.
    fn round(&mut self) -> Result<Option<Duration>, JobError> {
        let (control, Started { engine, scheduler, steps, .. }) = (self.control, self.job);
        let (draining, checkpointing) = (control.is_refusing(), &control.checkpointing);
        // Each source sends the barrier as it is polled, so an idle job has passed it.
        checkpointing.barriers.begin(checkpointing.wanted.load(Ordering::Acquire));
        let (mut nap, mut sent, mut ended) = (self.shrink(), true, true);
        for source in self.sources {
            let polled = guarded(source.name(), || source.poll(draining))?;
            nap = nap.into_iter().chain(polled.nap).min();
            (sent, ended) = (sent && polled.sent, ended && polled.ended);
        }
        if control.uses_clock.load(Ordering::Acquire) {
            self.deliver_timers(false)?;
        }
        let how = control.shutdown.get().copied().filter(|_| !draining);
        if let Some(how) = how.filter(|how| *how != Shutdown::Wait && ended) {
            self.end_steps(how)?;
            nap = Some(SHUTDOWN_POLL);
        }
        if draining && !sent {
            sent = self.draining_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        }

        // With no input to come and no task to run, only the engine can make more work.
        let closing = if draining { sent } else { ended && how.is_some() };
        let shut = || !draining && steps.iter().any(|step| any_shard(step, |status| status.shut));
        if !closing || !scheduler.is_idle() || shut() {
            return Ok(nap);
        }
        engine.flush()?;
        let commits = Some(engine.stats().commits);
        let finishes =
            !draining && engine.is_done() && !control.finishing.swap(true, Ordering::AcqRel);
        let ends = how.map_or(Ok(false), |how| self.end_steps(how))?;
        let moved = std::mem::replace(&mut self.settled_at, commits) != commits;
        if self.deliver_timers(true)? || moved || finishes || ends {
            scheduler.wake_all();
            control.supervisor.raise();
        } else if !draining && !engine.is_done() {
            return Ok(self.wait_for_the_clock()?.into_iter().chain(nap).min());
        } else if !scheduler.is_idle() {
            return Ok(nap);
        } else if checkpointing.enabled && !draining {
            checkpointing.note_job_done();
        } else {
            control.stop();
        }
        Ok(nap)
    }

    /// Gives the shards a turn when it is time for those with spare memory to free it.
    fn shrink(&mut self) -> Option<Duration> {
        if self.shrink_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.control.wants_shrinking.store(false, Ordering::Release);
            self.job.scheduler.wake_all();
        } else if self.control.wants_shrinking.load(Ordering::Acquire) {
            self.shrink_at.get_or_insert_with(|| Instant::now() + SHRINK_AFTER);
        }
        self.shrink_at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Wakes the shards whose earliest timers the engine finds due, and says whether there were any.
    fn deliver_timers(&mut self, anyway: bool) -> Result<bool, JobError> {
        let Started { engine, scheduler, steps, .. } = self.job;
        let wait = self.timers.get_or_insert_with(|| engine.when_timers_due());
        if engine.is_done() || !(anyway || is_ready(wait, &self.waker)) {
            return Ok(false);
        }
        let mut deliveries = engine.take_timers(usize::MAX)?;
        if self.control.is_refusing() {
            let is_clocked = |it: &mut Delivery<_>| {
                it.timers().iter().any(|timer| timer.domain() != TimeDomain::Event)
            };
            self.withheld.extend(deliveries.extract_if(.., is_clocked));
        }
        let any = !deliveries.is_empty();
        for delivery in deliveries {
            let step = &steps[delivery.transform().index()];
            let shard = delivery.key().map_or(0, AnyKey::shard);
            lock(&step.shards[shard]).deliveries.push(delivery);
            scheduler.wake(step.first_task + shard);
        }
        if is_ready(self.timers.insert(engine.when_timers_due()), &self.waker) {
            self.control.supervisor.raise();
        }
        Ok(any)
    }

    /// Applies a shutdown to the steps that nothing more can reach, and says whether any is new.
    fn end_steps(&self, how: Shutdown) -> Result<bool, JobError> {
        let (Started { engine, scheduler, steps, .. }, mut any) = (self.job, false);
        let snapshot = engine.snapshot();
        let is_done = |id| snapshot.watermarks(id).is_ok_and(|marks| marks.is_done());
        for step in steps.iter().filter(|step| any_shard(step, |status| status.shutdown != how)) {
            if step.producers.iter().copied().all(is_done) {
                // The count must be no older than the snapshot.
                engine.flush()?;
                if engine.transform_stats(step.id)?.pending_bundles == 0 {
                    step.shards.iter().for_each(|shard| lock(shard).shutdown = how);
                    scheduler.wake_all();
                    any = true;
                }
            }
        }
        Ok(any)
    }

    /// The job is settled and not done, so only a timer on the clock can move it.
    fn wait_for_the_clock(&self) -> Result<Option<Duration>, JobError> {
        let (Started { engine, steps, .. }, snapshot) = (self.job, self.job.engine.snapshot());
        if steps.iter().any(|step| any_shard(step, |status| status.timers[1] > 0)) {
            return Ok(None);
        }
        for step in steps.iter().filter(|step| any_shard(step, |status| status.timers[2] > 0)) {
            if snapshot.watermarks(step.id)?.synchronized_input() >= snapshot.processing_time() {
                return Ok(Some(STUCK_POLL));
            }
        }
        let held = snapshot.iter().filter(|(_, marks)| marks.output() < Timestamp::MAX).last();
        let stuck = held.or_else(|| snapshot.iter().find(|(_, marks)| !marks.is_done()));
        let why = stuck.map(|(id, _)| engine.explain(id).wait()).transpose()?.flatten();
        // A shard that ran meanwhile may have fired the last timer, and the engine not know it yet.
        let is_idle = self.job.scheduler.is_idle();
        engine.flush()?;
        match why.filter(|_| is_idle && Some(engine.stats().commits) == self.settled_at) {
            Some(why) => Err(JobError::Stuck { explanation: Box::new(why) }),
            None => Ok(Some(STUCK_POLL)),
        }
    }
}
