//! The one thread that watches the clock and the job as a whole. It sends events that have lingered,
//! wakes the shards whose processing timers are due, and sees when the job is at rest.
//!
//! A job is *at rest* when no task is ready or running, and each has had a turn since the engine or
//! the job's phase last changed. Only new input, the clock or a sink's gate can then move it. That is
//! when the job goes on to its next [phase](Phase), and when it has settled.

use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use super::settling::Settling;
use super::{Driven, Polled};
use crate::executor::control::{Control, Started, Status, Step};
use crate::executor::error::guarded;
use crate::executor::life::{Change, Phase};
use crate::executor::shard::SHRINK_AFTER;
use crate::executor::{AnyKey, JobError};
use crate::sync::{Arc, Instant, lock};
use crate::{Delivery, Shutdown, TimeDomain, Timestamp, Wait};

/// How often a job that waits only for synchronized time checks that it is still moving.
const STUCK_POLL: Duration = Duration::from_millis(50);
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
        last_woken: None,
        settling: None,
    };
    control.supervisor.watch(|| {
        if control.is_stopped() {
            return Break(());
        }
        let round = guarded("the executor", || supervisor.round());
        round.map_err(|error| control.fail(error)).map_or(Break(()), Continue)
    });
    control.settle_waiters.close();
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
    /// What there was to see when every task was last woken.
    last_woken: Option<View>,
    settling: Option<Settling>,
}

/// All that can give a task more to do, apart from its queues and the clock.
#[derive(Clone, Copy, PartialEq)]
struct View {
    commits: u64,
    phase: Phase,
    shutdown: Option<Shutdown>,
    has_shut_gate: bool,
}

fn sooner(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    one.into_iter().chain(other).min()
}

fn any_shard(step: &Step, test: impl Fn(&Status) -> bool) -> bool {
    step.shards.iter().any(|shard| test(&lock(shard)))
}

impl Supervisor<'_> {
    /// Does what is due, and says how long to sleep at most.
    fn round(&mut self) -> Result<Option<Duration>, JobError> {
        let (control, phase) = (self.control, self.control.phase());
        self.note_settle_waiters();
        // Each source sends the barrier as it is polled, so a job at rest has passed it.
        control.checkpointing.begin_wanted_barrier();
        let sources = self.poll_sources(phase == Phase::Draining || self.settling.is_some())?;
        if control.uses_clock() && self.timers_are_due() {
            self.deliver_timers()?;
        }
        let mut sleep = sooner(sources.again_in, self.shrink());

        match phase {
            Phase::Closing if sources.ended => sleep = sooner(sleep, self.close()?),
            Phase::Finishing if sources.ended => self.finish()?,
            Phase::Draining => self.drain(sources.sent)?,
            _ => {}
        }
        if sources.sent {
            self.settle(phase)?;
        }
        Ok(sleep)
    }

    /// Polls every source, and answers for them all.
    fn poll_sources(&self, hurry: bool) -> Result<Polled, JobError> {
        let mut all = Polled { again_in: None, sent: true, ended: true };
        for source in self.sources {
            let polled = guarded(source.name(), || source.poll(hurry))?;
            all.again_in = sooner(all.again_in, polled.again_in);
            all.sent &= polled.sent;
            all.ended &= polled.ended;
        }
        Ok(all)
    }

    /// The sources have ended, and the caller waits for the steps. It says when to look again.
    fn close(&mut self) -> Result<Option<Duration>, JobError> {
        if self.is_at_rest(Phase::Closing)? && self.gates_are_open() {
            if !self.job.engine.is_done() {
                return self.wait_for_the_clock();
            }
            self.control.change(Change::StepsDone);
        }
        Ok(None)
    }

    /// The sinks have been told to finish, and have done so once the job is at rest.
    fn finish(&mut self) -> Result<(), JobError> {
        if self.is_at_rest(Phase::Finishing)? && self.gates_are_open() {
            let has_last_checkpoint = self.control.checkpointing.is_enabled();
            let change = if has_last_checkpoint { Change::SinksFinished } else { Change::Finish };
            self.control.change(change);
        }
        Ok(())
    }

    /// The job has failed, and stops once what its sources had taken has run its course.
    fn drain(&mut self, sources_have_sent: bool) -> Result<(), JobError> {
        let since = *self.draining_since.get_or_insert_with(Instant::now);
        if (sources_have_sent || since.elapsed() > PATIENCE) && self.is_at_rest(Phase::Draining)? {
            self.control.change(Change::Drained);
        }
        Ok(())
    }

    /// Those who come while others wait get a turn of their own, since they may have moved the clock.
    fn note_settle_waiters(&mut self) {
        self.settling.take_if(|settling| settling.is_abandoned());
        let has_news = match &mut self.settling {
            Some(settling) => settling.hears_from_coordinator(&self.waker),
            None => {
                self.settling = Settling::begin(self.control);
                self.settling.is_some()
            }
        };
        if has_news {
            self.last_woken = None;
        }
    }

    /// Answers those who wait for the job to settle, if it has. A failed job answers by stopping.
    fn settle(&mut self, phase: Phase) -> Result<(), JobError> {
        if self.settling.is_none() || phase == Phase::Draining || !self.is_at_rest(phase)? {
            return Ok(());
        }
        // A checkpoint may need output to be read, and the reader may be among those who wait.
        let checkpointing = &self.control.checkpointing;
        let waits_for_checkpoints = checkpointing.is_enabled()
            && self.gates_are_open()
            && !checkpointing.waits_for_reader();
        if let Some(settling) = &mut self.settling {
            if waits_for_checkpoints && !settling.has_caught_up() {
                settling.ask_coordinator(self.control);
            } else {
                settling.answer();
                self.settling = None;
                // Others may have come meanwhile.
                self.control.supervisor.raise();
            }
        }
        Ok(())
    }

    /// Whether the job is at rest in `phase`, if its sources have sent all. If it is not, another round
    /// is sure to come.
    fn is_at_rest(&mut self, phase: Phase) -> Result<bool, JobError> {
        let Started { engine, scheduler, .. } = self.job;
        if !scheduler.is_idle() {
            return Ok(false);
        }
        engine.flush()?;
        let view = self.view();
        if view.phase != phase {
            return Ok(false);
        }
        if self.deliver_timers()? || self.last_woken != Some(view) {
            self.last_woken = Some(view);
            scheduler.wake_all();
            self.control.supervisor.raise();
            return Ok(false);
        }
        Ok(scheduler.is_idle())
    }

    fn view(&self) -> View {
        View {
            commits: self.job.engine.stats().commits,
            phase: self.control.phase(),
            shutdown: self.control.shutdown(),
            has_shut_gate: self.job.steps.iter().any(|step| any_shard(step, |status| status.shut)),
        }
    }

    /// For a job that is at rest. Opening a gate gives its sink a turn, and so brings another round.
    fn gates_are_open(&self) -> bool {
        self.last_woken.is_some_and(|view| !view.has_shut_gate)
    }

    /// Gives the shards a turn when it is time for those with spare memory to free it.
    fn shrink(&mut self) -> Option<Duration> {
        if self.shrink_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.control.release_spares();
            self.job.scheduler.wake_all();
        }
        if self.shrink_at.is_none() && self.control.take_shrinking_request() {
            self.shrink_at = Some(Instant::now() + SHRINK_AFTER);
        }
        self.shrink_at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// If none is due, another round comes when one is.
    fn timers_are_due(&mut self) -> bool {
        let wait = self.timers.get_or_insert_with(|| self.job.engine.when_timers_due());
        Pin::new(wait).poll(&mut Context::from_waker(&self.waker)).is_ready()
    }

    /// Wakes the shards whose earliest timers the engine finds due, and says whether there were any.
    fn deliver_timers(&mut self) -> Result<bool, JobError> {
        let Started { engine, scheduler, steps, .. } = self.job;
        if engine.is_done() {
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
        self.timers = None;
        if self.timers_are_due() {
            self.control.supervisor.raise();
        }
        Ok(any)
    }

    /// The job is at rest and not done, so only a timer on the clock can move it.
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
        match why.filter(|_| is_idle && Some(self.view()) == self.last_woken) {
            Some(why) => Err(JobError::Stuck { explanation: Box::new(why) }),
            None => Ok(Some(STUCK_POLL)),
        }
    }
}
