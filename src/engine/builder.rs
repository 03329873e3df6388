use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use super::allocator::{Allocator, Recycler};
use super::client::Client;
use super::error::{Error, check_source};
use super::explain::Diagnose;
use super::handle::Engine;
use super::inspect::stalls::StallReport;
use super::lane::Merge;
#[cfg(feature = "serde")]
use super::lineage::Lineage;
use super::propagate::observer::Observer;
use super::propagate::{Inline, Mailbox, Mode, Rounds, Shared, State};
use super::propagator::Propagator;
use super::token::Bundle;
use crate::graph::{Graph, TransformId};
use crate::sync::{Arc, Weak, thread};
use crate::time::{Clock, ProcessingClock, Timestamp};
use crate::tracker::{Key, PendingBundle, Router, Slot, Tracker};

const DEFAULT_CAPACITY: usize = 32_768;
const LARGEST_CAPACITY: usize = 1 << 24;
const MOST_SHARDS: usize = 4096;

/// Sets up an [`Engine`]. Give each source an [initial bundle](Self::initial_bundle), then
/// [`start`](Self::start).
///
/// ```
/// use waterline::{Engine, Graph, ManualClock, Timestamp};
///
/// let mut graph = Graph::builder();
/// let read = graph.transform("read", &[], &[]);
///
/// let clock = ManualClock::new(Timestamp::from_millis(0));
/// let mut engine = Engine::<String>::builder(graph.build()?).clock(clock).queue_capacity(64);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
/// assert_eq!(engine.watermarks(read)?.output(), position.earliest());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct EngineBuilder<K: Key> {
    pub(super) tracker: Tracker<K>,
    mailbox: Arc<Mailbox<K>>,
    pub(super) allocator: Arc<Allocator>,
    recycler: Recycler,
    #[cfg(feature = "serde")]
    pub(super) lineage: Lineage,
    /// Held back until the clock is settled, which gives them their age.
    initial: Vec<(TransformId, Slot, PendingBundle)>,
    shards: Option<(usize, Router<K>)>,
    clock: Clock,
    capacity: usize,
    pub(super) observers: Vec<Box<dyn Observer<K>>>,
    pub(super) is_recorded: bool,
    diagnose: Option<Diagnose<K>>,
    #[cfg(feature = "metrics")]
    sampler: Option<super::inspect::export::Sampler>,
    pub(super) mode: Mode,
    /// The transforms that go on from a checkpoint.
    pub(super) restored: HashSet<TransformId>,
}

/// Setting up.
impl<K: Key> Engine<K> {
    /// Begins to set up an engine for `graph`.
    pub fn builder(graph: Graph) -> EngineBuilder<K> {
        let (allocator, recycler) = Allocator::new(&graph);
        EngineBuilder {
            tracker: Tracker::new(graph),
            mailbox: Mailbox::open(),
            allocator: Arc::new(allocator),
            recycler,
            #[cfg(feature = "serde")]
            lineage: Lineage::new(Vec::new(), Vec::new()),
            initial: Vec::new(),
            shards: None,
            clock: Clock::system(),
            capacity: DEFAULT_CAPACITY,
            observers: Vec::new(),
            is_recorded: false,
            diagnose: None,
            #[cfg(feature = "metrics")]
            sampler: None,
            mode: Mode::Live,
            restored: HashSet::new(),
        }
    }
}

impl<K: Key> EngineBuilder<K> {
    /// Sets where processing time comes from. The default is the system's clock.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Sets how many commits each committer may have waiting for the propagator. A batch is taken
    /// whole, as long as there is room for one commit. The default is 32,768, and starting fails
    /// unless it is from 1 to 16,777,216.
    ///
    /// Memory follows what is waiting, at 16 bytes or more a commit. A smaller queue bounds how far
    /// watermarks can trail committers that outrun the propagator, and makes them wait more often.
    pub fn queue_capacity(mut self, capacity: usize) -> Self {
        self.capacity = capacity;
        self
    }

    /// Divides the timers among `shards`, so that each worker can take only its own with
    /// [`next_timers`](Engine::next_timers). Starting fails unless there are from 1 to 4,096.
    ///
    /// A key's timers are in shard `route(transform, key) % shards`. So go by the transform, by a
    /// hash of the key, or by both, and route the key's events in the same way. `route` runs on the
    /// propagator, and should always give a key the same answer.
    ///
    /// ```
    /// # use waterline::{Engine, Graph};
    /// # let graph = Graph::builder().build()?;
    /// let by_user = |_, user: Option<&u32>| user.map_or(0, |&user| user as usize);
    /// let engine = Engine::builder(graph).shard_timers(4, by_user).start()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shard_timers(
        mut self,
        shards: usize,
        route: impl Fn(TransformId, Option<&K>) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.shards = Some((shards, Arc::new(move |at, key| route(at, key) % shards)));
        self
    }

    /// Logs a `tracing` warning, with the [explanation](Engine::explain), when an output watermark
    /// has stood still for `patience` by the engine's steady clock. Each stall is reported once.
    pub fn report_stalls(mut self, patience: Duration) -> Self {
        self.observers.push(Box::new(StallReport::new(patience, self.diagnose.clone())));
        self
    }

    /// Lets the executor add to each explanation. Call it before [`report_stalls`](Self::report_stalls).
    #[cfg(feature = "executor")]
    pub(crate) fn diagnose_with(mut self, diagnose: Diagnose<K>) -> Self {
        self.diagnose = Some(diagnose);
        self
    }

    /// Lets the executor add to each export. Call it before [`export_metrics`](Self::export_metrics).
    #[cfg(all(feature = "executor", feature = "metrics"))]
    pub(crate) fn sample_with(mut self, sampler: super::inspect::export::Sampler) -> Self {
        self.sampler = Some(sampler);
        self
    }

    /// Whether `record` has been called. The executor keeps most timers to itself, and then commits
    /// them all, so that the recording is complete.
    pub(crate) fn is_recorded(&self) -> bool {
        self.is_recorded
    }

    /// Has processing time go on from `at`, if the clock is behind that.
    pub(crate) fn resume_processing_time(mut self, at: Timestamp) -> Self {
        self.tracker.set_clock(at, at);
        self
    }

    /// Exports the engine's statistics through the `metrics` facade, `every` so often by its clock.
    ///
    /// Each series is labelled with `engine` = `name`, and most with `transform` too. The recorder
    /// is called on the propagator's thread, so a slow one delays watermarks. A job's engine also
    /// exports the job's events, drops, keys, backpressure and checkpoints.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use waterline::{Engine, Graph};
    /// # let graph = Graph::builder().build()?;
    /// // Install a recorder first, such as a Prometheus exporter.
    /// let engine = Engine::<u64>::builder(graph).export_metrics("orders", Duration::from_secs(10));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "metrics")]
    pub fn export_metrics(mut self, name: &str, every: Duration) -> Self {
        let export = super::inspect::export::Export::new(name.into(), every, self.sampler.clone());
        self.observers.push(Box::new(export));
        self
    }

    /// Gives `source` a bundle that stands for all it has yet to read, from `earliest` on.
    ///
    /// **A source with none is finished from the start**, and its watermark is at the end of time.
    /// One with several follows the earliest of those that are not [idle](super::Commit::idle) or,
    /// if all are, the highest.
    ///
    /// # Errors
    ///
    /// If `source` has inputs or is of another graph, or goes on from a checkpoint, which has its
    /// positions already.
    pub fn initial_bundle(
        &mut self,
        source: TransformId,
        earliest: Timestamp,
    ) -> Result<Bundle, Error> {
        // Every remainder inherits the stamp, so any other would stop synchronized time for good.
        self.stamped_initial_bundle(source, earliest, Timestamp::MAX)
    }

    /// As [`initial_bundle`](Self::initial_bundle), but synchronized time stays at `stamp` until
    /// this bundle and its remainders are complete. Timers that were saved can then be set before
    /// synchronized time passes them.
    pub(crate) fn stamped_initial_bundle(
        &mut self,
        source: TransformId,
        earliest: Timestamp,
        stamp: Timestamp,
    ) -> Result<Bundle, Error> {
        let graph = self.tracker.graph();
        check_source(graph, source)?;
        if self.restored.contains(&source) {
            return Err(Error::Restored { transform: graph.label(source).into() });
        }
        let (slot, bundle) =
            (self.allocator.fresh_slot(), self.allocator.position(earliest, stamp));
        let token = self.token(slot, source, &bundle);
        self.initial.push((source, slot, bundle));
        Ok(token)
    }

    pub(super) fn token(&self, slot: Slot, at: TransformId, bundle: &PendingBundle) -> Bundle {
        Bundle::pending(self.mailbox.engine, slot, at, bundle)
    }

    /// Starts the engine, with a thread for its propagator.
    ///
    /// # Errors
    ///
    /// If the queue's capacity or the number of shards is not possible, or the thread cannot be started.
    pub fn start(self) -> Result<Engine<K>, Error> {
        let (shared, rounds) = self.assemble()?;
        let thread = thread::Builder::new()
            .name("waterline".into())
            .spawn(move || drop(rounds.run()))
            .map_err(cannot_start)?;
        Ok(Engine::new(Client::new(shared, None), Some(thread)))
    }

    /// Builds the engine with no thread: you [step](Propagator::step) or [run](Propagator::run) the
    /// propagator. Until it runs, any call that would wait for it steps it instead.
    ///
    /// # Errors
    ///
    /// If the queue's capacity or the number of shards is not possible.
    pub fn inline(self) -> Result<(Engine<K>, Propagator<K>), Error> {
        let (shared, rounds) = self.assemble()?;
        let client = Client::new(shared, Some(Inline::new(rounds)));
        Ok((Engine::new(client.clone(), None), Propagator(client)))
    }

    fn assemble(self) -> Result<(Arc<Shared<K>>, Rounds<K>), Error> {
        let Self { mut tracker, mailbox, clock, capacity, .. } = self;
        if !(1..=LARGEST_CAPACITY).contains(&capacity) {
            return Err(Error::Capacity { capacity, most: LARGEST_CAPACITY });
        }
        if let Some((shards, router)) = self.shards {
            if !(1..=MOST_SHARDS).contains(&shards) {
                return Err(Error::Shards { shards, most: MOST_SHARDS });
            }
            tracker.shard_timers(shards, router);
        }
        mailbox.notifier.check().map_err(cannot_start)?;
        let watcher: Weak<Mailbox<K>> = Arc::downgrade(&mailbox);
        clock.watch(watcher);

        let (clock, now) = ProcessingClock::start(clock, tracker.clock());
        for (source, slot, bundle) in self.initial {
            tracker.restore_bundle(source, slot, PendingBundle { since: now.steady, ..bundle });
        }
        tracker.set_clock(now.processing, now.steady);
        tracker.walk();

        let (timer_shards, merge) = (tracker.shards(), Merge::new(capacity));
        let state = State::new(
            tracker,
            mailbox.engine,
            self.allocator.clone(),
            self.recycler,
            self.observers,
        );
        let shared = Arc::new(Shared {
            clock,
            timer_shards,
            is_recorded: self.is_recorded,
            diagnose: self.diagnose,
            entrance: merge.entrance().clone(),
            allocator: self.allocator,
            mailbox,
            published: state.published().clone(),
            ending: Default::default(),
            #[cfg(feature = "serde")]
            lineage: self.lineage,
        });
        Ok((shared.clone(), Rounds::new(shared, merge, state, self.mode)))
    }
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::Spawn { reason: error.to_string() }
}

impl<K: Key> fmt::Debug for EngineBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder")
            .field("graph", self.tracker.graph())
            .field("clock", &self.clock)
            .field("queue_capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
