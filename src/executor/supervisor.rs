//! The loops of a job's threads: the workers, and the supervisor, which sends events that have
//! lingered, hands out timers, tells sinks of their watermarks and sees when the job is over.

use std::collections::BTreeMap;
use std::mem;
use std::pin::Pin;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use super::control::Control;
use super::error::guarded;
use super::intake::Driven;
use super::key::shard_of;
use super::outbox::Outbox;
use super::scheduler::{Address, Task, Work};
use super::stream::Stage;
use super::{AnyKey, JobError};
use crate::sync::{Arc, Instant};
use crate::{Abandoned, Engine, Shutdown, TimeDomain, Timestamp, TransformId, Wait};

/// How many keys' timers are taken at a time.
const TIMERS_PER_TAKE: usize = 1024;
/// How often a job that waits only for synchronized time checks that it is still moving.
const STUCK_POLL: Duration = Duration::from_millis(50);
/// How long a failed job waits for a feeder that is blocked in its own code, holding its source.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a job's threads work with.
pub(super) struct Crew {
    pub(super) control: Arc<Control>,
    /// By the index of the transform.
    pub(super) posts: Vec<Post>,
    pub(super) sources: Vec<Arc<dyn Driven>>,
    pub(super) sinks: Vec<usize>,
}

pub(super) struct Post {
    pub(super) id: TransformId,
    pub(super) name: Arc<str>,
    pub(super) shards: usize,
    /// A source has none.
    pub(super) stage: Option<Box<dyn Stage>>,
}

impl Crew {
    pub(super) fn work(&self) {
        let control = &*self.control;
        let mut outbox = Outbox::new(control.started().committer());
        while let Some(Task { to, work, receipt }) = control.scheduler.take() {
            let Post { name, stage, .. } = &self.posts[to.node];
            let outcome = guarded(name, || {
                let _receipt = receipt;
                stage.as_ref().map_or(Ok(()), |stage| stage.run(work, &mut outbox))
            });
            if let Err(error) = outcome {
                return control.fail(error);
            }
            if control.scheduler.release(to, mem::take(&mut outbox.added_timers)) {
                control.supervisor.raise();
            }
        }
    }

    /// Returns once the job is over, with its engine stopped.
    pub(super) fn supervise(&self) -> Option<Abandoned<AnyKey>> {
        let (control, engine) = (&*self.control, self.control.started());
        let mut supervisor = Supervisor {
            crew: self,
            engine,
            waker: Waker::from(control.supervisor.clone()),
            timers: engine.when_timers_due(),
            sinks: self.sinks.iter().map(|&node| (node, Timestamp::MIN, None)).collect(),
            shutdown: None,
            abandoned: None,
            draining_since: None,
        };
        if let Err(error) = guarded("the executor", || supervisor.run()) {
            control.fail(error);
        }
        control.stop();
        // It is refused only if the engine has stopped already.
        let _ = engine.shutdown(Shutdown::Abort).wait();
        supervisor.abandoned
    }
}

/// With the last thread, and not only at `join`: others may be waiting for the tasks' receipts.
impl Drop for Crew {
    fn drop(&mut self) {
        self.control.scheduler.close();
        self.control.scheduler.clear();
    }
}

struct Supervisor<'a> {
    crew: &'a Crew,
    engine: &'a Engine<AnyKey>,
    waker: Waker,
    timers: Wait,
    /// Each sink, the watermark that it was last sent to look at, and the wait for the next.
    sinks: Vec<(usize, Timestamp, Option<Wait>)>,
    shutdown: Option<Wait<Abandoned<AnyKey>>>,
    abandoned: Option<Abandoned<AnyKey>>,
    draining_since: Option<Instant>,
}

enum Next {
    Sleep(Option<Duration>),
    Finish,
    Stop,
}

fn is_ready<T: Clone>(wait: &mut Wait<T>, waker: &Waker) -> bool {
    matches!(Pin::new(wait).poll(&mut task::Context::from_waker(waker)), Poll::Ready(_))
}

impl Supervisor<'_> {
    fn run(&mut self) -> Result<(), JobError> {
        let control = &*self.crew.control;
        while !control.is_stopped() {
            let seen = control.supervisor.count();
            match self.round() {
                Ok(Next::Sleep(nap)) => control.supervisor.wait(seen, nap),
                Ok(Next::Stop) => break,
                Ok(Next::Finish) => return self.finish(),
                // An engine that is being shut down stops by itself, as soon as it is done.
                Err(JobError::Aborted) if self.engine.is_done() => return self.finish(),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn round(&mut self) -> Result<Next, JobError> {
        let control = &*self.crew.control;
        let draining = control.is_refusing();
        let (mut nap, mut sent, mut ended) = (None, true, true);
        for source in &self.crew.sources {
            let polled = guarded(source.name(), || source.poll(draining))?;
            nap = nap.into_iter().chain(polled.nap).min();
            (sent, ended) = (sent && polled.sent, ended && polled.ended);
        }
        if let Some(&how) = control.shutdown.get().filter(|_| !draining) {
            let shutdown = self.shutdown.get_or_insert_with(|| self.engine.shutdown(how));
            if is_ready(shutdown, &self.waker) && self.engine.is_done() {
                return Ok(Next::Finish);
            }
        }

        if draining && !sent {
            sent = self.draining_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        }
        // With no input to come and no task, only this thread can make more work.
        let closing = if draining { sent } else { ended && self.shutdown.is_some() };
        let settled = closing && control.scheduler.is_idle();
        if settled {
            self.engine.flush()?;
        }
        if self.hand_out_timers(settled)? | self.advance_sinks()? {
            return Ok(Next::Sleep(Some(Duration::ZERO)));
        }
        match (settled, draining) {
            (false, _) => Ok(Next::Sleep(nap)),
            (true, true) => Ok(Next::Stop),
            (true, false) if self.engine.is_done() => Ok(Next::Finish),
            (true, false) => self.wait_for_the_clock(),
        }
    }

    /// Says whether there were any.
    fn hand_out_timers(&mut self, anyway: bool) -> Result<bool, JobError> {
        let scheduler = &self.crew.control.scheduler;
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        let (mut debt, pressing) = scheduler.debt();
        let mut due = anyway || pressing || is_ready(&mut self.timers, &self.waker);
        while due && tasks.is_empty() && !self.engine.is_done() && scheduler.accepts_timers() {
            // A take flushes, so it sees every timer of the debt that was read before it.
            let deliveries = self.engine.take_timers(TIMERS_PER_TAKE)?;
            let all = deliveries.len() < TIMERS_PER_TAKE;
            let timers: usize = deliveries.iter().map(|delivery| delivery.timers().len()).sum();
            scheduler.pay(if all { mem::take(&mut debt) } else { timers / 2 });
            for delivery in deliveries {
                let node = delivery.transform().index();
                let hash = delivery.key().map_or(0, AnyKey::routing_hash);
                let shard = shard_of(hash, self.crew.posts[node].shards);
                tasks.entry((node, shard)).or_default().push(delivery);
            }
            self.timers = self.engine.when_timers_due();
            due = is_ready(&mut self.timers, &self.waker);
        }
        let any = !tasks.is_empty();
        for ((node, shard), deliveries) in tasks {
            self.submit(Address { node, shard }, Work::Timers(deliveries));
        }
        Ok(any)
    }

    /// Says whether any sink's watermark had moved.
    fn advance_sinks(&mut self) -> Result<bool, JobError> {
        let mut moved = Vec::new();
        for (node, told, wait) in &mut self.sinks {
            let id = self.crew.posts[*node].id;
            if *told == Timestamp::MAX {
                continue;
            }
            // The waker is in place before the read, so a later rise is not missed.
            is_ready(
                wait.get_or_insert_with(|| self.engine.when_input_passes(id, *told)),
                &self.waker,
            );
            let input = self.engine.watermarks(id)?.input();
            if input > *told {
                (*told, *wait) = (input, None);
                moved.push(*node);
            }
        }
        moved.iter().for_each(|&node| self.submit(Address { node, shard: 0 }, Work::Advance));
        Ok(!moved.is_empty())
    }

    fn submit(&self, to: Address, work: Work) {
        self.crew.control.scheduler.submit(to.node, &mut vec![Task { to, work, receipt: None }]);
    }

    /// The job is settled and not done, so only a timer on the clock can move it.
    fn wait_for_the_clock(&self) -> Result<Next, JobError> {
        let snapshot = self.engine.snapshot();
        let mut next = None;
        for Post { id, stage, .. } in &self.crew.posts {
            // A shutdown may have taken timers from the engine that the keys still have.
            let armed = self.engine.transform_stats(*id)?.timers > 0;
            let has =
                |domain| armed && stage.as_ref().is_some_and(|stage| stage.has_timers(domain));
            if has(TimeDomain::Processing) {
                return Ok(Next::Sleep(None));
            }
            let follows =
                snapshot.watermarks(*id)?.synchronized_input() >= snapshot.processing_time();
            if has(TimeDomain::Synchronized) && follows {
                next = Some(Next::Sleep(Some(STUCK_POLL)));
            }
        }
        if let Some(next) = next {
            return Ok(next);
        }
        let held = snapshot.iter().filter(|(_, marks)| marks.output() < Timestamp::MAX).last();
        let stuck = held.or_else(|| snapshot.iter().find(|(_, marks)| !marks.is_done()));
        match stuck.map(|(id, _)| self.engine.explain(id).wait()).transpose()?.flatten() {
            Some(why) => Err(JobError::Stuck { explanation: Box::new(why) }),
            None => Ok(Next::Sleep(Some(STUCK_POLL))),
        }
    }

    /// The engine is done. Lets the sinks finish.
    fn finish(&mut self) -> Result<(), JobError> {
        let control = &*self.crew.control;
        self.abandoned = self.shutdown.take().and_then(|shutdown| shutdown.wait().ok());
        for &node in &self.crew.sinks {
            self.submit(Address { node, shard: 0 }, Work::Finish);
        }
        loop {
            let seen = control.supervisor.count();
            if control.is_stopped() || control.scheduler.is_idle() {
                return Ok(());
            }
            control.supervisor.wait(seen, None);
        }
    }
}
