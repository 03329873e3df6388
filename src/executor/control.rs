//! What a job's threads and handles share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::answer::Questions;
use super::checkpointing::Checkpointing;
use super::life::{Change, Life, Phase};
use super::schedule::{AnyQueue, Scheduler, Signal};
use super::source::{Awaited, Feeders};
use super::spares::Release;
use super::{AnyKey, FeedError, JobError};
use crate::sync::{Arc, AtomicBool, Counter, DashMap, Mutex, OnceLock, Ordering, lock, thread};
use crate::tracker::Item;
use crate::{Delivery, Engine, Graph, Shutdown, Timestamp, TransformId};

/// One transform's counters, by name.
pub(super) type Counters = BTreeMap<Cow<'static, str>, u64>;

#[derive(Default)]
pub(super) struct Control {
    pub(super) started: OnceLock<Started>,
    pub(super) supervisor: Arc<Signal>,
    /// Wakes feeders that wait for room, or that alignment has paused.
    pub(super) feeders: Arc<Feeders>,
    pub(super) awaited: Awaited,
    /// By transform and shard, so that shards do not wait for each other.
    pub(super) counters: DashMap<(TransformId, usize), Counters>,
    pub(super) checkpointing: Checkpointing,
    /// Those who wait for the supervisor to find that the job has done all that it can.
    pub(super) settle_waiters: Questions<()>,
    life: Life<JobError>,
    /// The threads that run the caller's code, which must not wait for the job.
    own_threads: Mutex<Vec<thread::ThreadId>>,
    /// A shard has set a timer that waits for the clock.
    uses_clock: AtomicBool,
    /// A shard has spare memory, and wants another turn after a while to give it back.
    wants_shrinking: AtomicBool,
    /// Lists that are kept for use again, until the supervisor next has memory given back.
    spares: Mutex<Vec<Arc<dyn Release>>>,
    /// The earliest timestamp that a source has refused as too far ahead.
    least_outlier: Mutex<Option<Timestamp>>,
}

pub(super) struct Started {
    pub(super) engine: Engine<AnyKey>,
    pub(super) graph: Graph,
    pub(super) scheduler: Arc<Scheduler>,
    /// By the index of the transform.
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub(super) id: TransformId,
    pub(super) name: Arc<str>,
    /// The queues that it sends to, each with its consumer.
    pub(super) queues: Mutex<Vec<(TransformId, Box<dyn AnyQueue>)>>,
    /// A source's watermark just before it ended.
    pub(super) last_watermark: OnceLock<Timestamp>,
    /// Its shards are the tasks from this one on.
    pub(super) first_task: usize,
    pub(super) shards: Vec<Arc<Mutex<Status>>>,
    /// How many sections it hands in for a checkpoint.
    pub(super) sections: usize,
    /// How many events it has taken from its inputs, and sent on all its outputs.
    pub(super) events_in: Arc<Counter>,
    pub(super) events_out: Counter,
}

/// What passes between one shard and the threads that are not workers.
#[derive(Default)]
pub(super) struct Status {
    #[cfg_attr(not(feature = "metrics"), allow(dead_code))]
    pub(super) keys: usize,
    /// By domain.
    pub(super) timers: [i64; 3],
    /// Timers that the engine has found due.
    pub(super) deliveries: Vec<Delivery<AnyKey>>,
    /// The timers and holds that the shutdown gave up. Shards do not know their ages.
    pub(super) abandoned: Vec<Item<AnyKey>>,
    pub(super) deferral: Option<Deferral>,
    /// A sink's gate is shut.
    pub(super) shut: bool,
    /// A checkpoint is complete, and the sink is to publish what it prepared for it.
    pub(super) may_publish: bool,
}

/// The deferred event that holds a shard furthest back.
#[derive(Clone)]
pub(super) struct Deferral {
    pub(super) key: AnyKey,
    pub(super) event_at: Timestamp,
    /// The time of the shard's first token for deferred events.
    pub(super) token_at: Timestamp,
}

pub(super) fn add(
    totals: &mut Counters,
    amounts: impl IntoIterator<Item = (impl Into<Cow<'static, str>>, u64)>,
) {
    for (name, amount) in amounts {
        let total = totals.entry(name.into()).or_default();
        *total = total.saturating_add(amount);
    }
}

impl Control {
    /// The totals over the shards of `transform`.
    pub(super) fn counters(&self, transform: TransformId) -> Counters {
        let mut totals = Counters::new();
        let shards = self.counters.iter().filter(|shard| shard.key().0 == transform);
        shards.for_each(|shard| add(&mut totals, shard.value().clone()));
        totals
    }

    pub(super) fn with_checkpoints() -> Self {
        Self { checkpointing: Checkpointing::enabled(), ..Self::default() }
    }

    /// Has the supervisor deliver the timers that the clock makes due, from now on.
    pub(super) fn use_clock(&self) {
        self.ask_supervisor(&self.uses_clock);
    }

    pub(super) fn uses_clock(&self) -> bool {
        self.uses_clock.load(Ordering::Acquire)
    }

    /// Has the supervisor give every task a turn after a while.
    pub(super) fn request_shrinking(&self) {
        self.ask_supervisor(&self.wants_shrinking);
    }

    pub(super) fn release_later(&self, spares: Arc<dyn Release>) {
        lock(&self.spares).push(spares);
        self.request_shrinking();
    }

    pub(super) fn release_spares(&self) {
        let all = std::mem::take(&mut *lock(&self.spares));
        all.iter().for_each(|spares| spares.release());
    }

    /// Call it before the event is sent.
    pub(super) fn note_outlier(&self, at: Timestamp) {
        let mut least = lock(&self.least_outlier);
        *least = Some(least.map_or(at, |least| least.min(at)));
    }

    /// An event this late may be an outlier.
    pub(super) fn least_outlier(&self) -> Timestamp {
        lock(&self.least_outlier).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn take_shrinking_request(&self) -> bool {
        self.wants_shrinking.swap(false, Ordering::AcqRel)
    }

    fn ask_supervisor(&self, flag: &AtomicBool) {
        if !flag.load(Ordering::Acquire) && !flag.swap(true, Ordering::AcqRel) {
            self.supervisor.raise();
        }
    }

    pub(super) fn adopt_this_thread(&self) {
        lock(&self.own_threads).push(thread::current().id());
    }

    /// Whether the caller is a step, a sink or other code that this job runs.
    pub(super) fn owns_this_thread(&self) -> bool {
        lock(&self.own_threads).contains(&thread::current().id())
    }

    /// The engine, if the job takes input.
    #[inline]
    pub(super) fn accepting(&self) -> Result<&Engine<AnyKey>, FeedError> {
        if self.is_refusing() {
            return Err(FeedError::Stopped);
        }
        self.started.get().map(|started| &started.engine).ok_or(FeedError::NotStarted)
    }

    /// For the job's own threads and handles, which exist only once it has started.
    pub(super) fn started(&self) -> &Started {
        self.started.get().expect("the job has started")
    }

    pub(super) fn engine(&self) -> &Engine<AnyKey> {
        &self.started().engine
    }
}

/// The job's [life](super::life).
impl Control {
    /// Makes `change` if it counts in the present phase, and wakes every task and thread to see it.
    pub(super) fn change(&self, change: Change<JobError>) {
        let Some(phase) = self.life.change(change) else { return };
        if let Some(Started { scheduler, .. }) = self.started.get() {
            match phase {
                Phase::Finished | Phase::Failed => scheduler.close(),
                _ => scheduler.wake_all(),
            }
        }
        self.checkpointing.signal.raise();
        self.feeders.raise();
        self.supervisor.raise();
    }

    /// Fails the job once what the sources have taken has run its course. The first failure stands.
    pub(super) fn fail_input(&self, error: JobError) {
        self.change(Change::Drain(error));
    }

    /// Fails the job now, unless it has stopped.
    pub(super) fn fail(&self, error: JobError) {
        self.change(Change::Fail(error));
    }

    pub(super) fn abort(&self) {
        self.fail(JobError::Aborted);
    }

    pub(super) fn phase(&self) -> Phase {
        self.life.phase()
    }

    /// How the caller wants the job to end, once they have said. Every task is woken then, and again
    /// if they make it more forceful. It takes a lock.
    pub(super) fn shutdown(&self) -> Option<Shutdown> {
        self.life.shutdown()
    }

    /// Whether every step is done and none has failed, so that the sinks may finish.
    pub(super) fn is_finishing(&self) -> bool {
        matches!(self.phase(), Phase::Finishing | Phase::Saving)
    }

    /// Whether it takes no more input, having failed or stopped.
    #[inline]
    pub(super) fn is_refusing(&self) -> bool {
        self.life.is_at_least(Phase::Draining)
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.life.is_at_least(Phase::Finished)
    }

    pub(super) fn take_failure(&self) -> Option<JobError> {
        self.life.take_failure()
    }
}
