use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use super::commit::allocator::{Allocator, Recycler};
use super::commit::tickets::Tickets;
use super::inspect::stalls::StallReport;
use super::propagate::Inline;
use super::propagate::mailbox::Mailbox;
use super::propagate::observer::{Event, Observer};
use super::propagate::rounds::Rounds;
use super::propagate::state::State;
use super::publish::Publisher;
use super::shared::Shared;
use super::stack::Stack;
use super::{Bundle, Engine, Error, Propagator, check};
use crate::graph::{Graph, TransformId};
use crate::sync::{Arc, Counter, OnceLock, Weak, thread};
use crate::time::{Clock, Timestamp};
use crate::tracker::{Key, PendingBundle, Router, Slot, Tracker};

const DEFAULT_CAPACITY: usize = 1024;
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
    pub(super) mailbox: Arc<Mailbox<K>>,
    pub(super) allocator: Allocator<K>,
    recycler: Recycler<K>,
    #[cfg(feature = "serde")]
    pub(super) lineage: super::checkpoint::Lineage,
    /// Held back until the clock is settled, which gives them their age.
    initial: Vec<(TransformId, Slot, PendingBundle)>,
    shards: Option<(usize, Router<K>)>,
    clock: Clock,
    capacity: usize,
    pub(crate) observers: Vec<Box<dyn Observer<K>>>,
    pub(crate) recorded: bool,
    pub(crate) walk_only_on_tick: bool,
    /// The transforms that go on from a checkpoint.
    pub(crate) restored: HashSet<TransformId>,
}

impl<K: Key> EngineBuilder<K> {
    pub(super) fn new(graph: Graph) -> Self {
        let (allocator, recycler) = Allocator::new(&graph);
        Self {
            shards: None,
            tracker: Tracker::new(graph),
            mailbox: Mailbox::open(),
            allocator,
            recycler,
            #[cfg(feature = "serde")]
            lineage: super::checkpoint::Lineage::new(),
            initial: Vec::new(),
            clock: Clock::system(),
            capacity: DEFAULT_CAPACITY,
            observers: Vec::new(),
            recorded: false,
            walk_only_on_tick: false,
            restored: HashSet::new(),
        }
    }

    /// Sets where processing time comes from. The default is the system's clock.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Sets how many commits or batches may wait for the propagator, from all committers together.
    /// The default is 1,024, and
    /// starting fails unless it is from 1 to 16,777,216.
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
        self.observers.push(Box::new(StallReport::new(patience)));
        self
    }

    /// Whether `record` has been called. An executor that keeps most timers to itself can then commit
    /// them all, so that the recording is complete.
    pub fn is_recorded(&self) -> bool {
        self.recorded
    }

    /// Exports the engine's statistics through the `metrics` facade, `every` so often by its clock.
    ///
    /// Each series is labelled with `engine` = `name`, and most with `transform` too. The recorder
    /// is called on the propagator's thread, so a slow one delays watermarks.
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
        let export = super::inspect::export::Export::new(name.into(), every);
        self.observers.push(Box::new(export));
        self
    }

    /// Gives `source` a bundle that stands for all it has yet to read, from `earliest` on.
    ///
    /// **A source with none is finished from the start**, and its watermark is at the end of time.
    /// One with several follows the earliest, and is [idle](super::Commit::idle) only when all are.
    /// For shards that go idle one by one, keep one bundle and use
    /// [`Partitions`](crate::source::Partitions).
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
    /// this bundle and its remainders are complete. Use it to set timers that you have saved before
    /// synchronized time can pass them.
    ///
    /// # Errors
    ///
    /// As `initial_bundle`.
    pub fn stamped_initial_bundle(
        &mut self,
        source: TransformId,
        earliest: Timestamp,
        stamp: Timestamp,
    ) -> Result<Bundle, Error> {
        let graph = self.tracker.graph();
        check(graph, source)?;
        if !graph.inputs(source).is_empty() {
            return Err(Error::NotSource { transform: graph.label(source).into() });
        }
        if self.restored.contains(&source) {
            return Err(Error::Restored { transform: graph.label(source).into() });
        }
        let (slot, bundle) =
            (self.allocator.fresh_slot(), self.allocator.position(earliest, stamp));
        let token = Bundle::new(self.mailbox.engine, slot, source, &bundle);
        self.initial.push((source, slot, bundle));
        Ok(token)
    }

    /// Starts the engine, with a thread for its propagator.
    ///
    /// # Errors
    ///
    /// If the queue's capacity or the number of shards is not possible, or the thread cannot be started.
    pub fn start(self) -> Result<Engine<K>, Error> {
        let (shared, rounds) = self.assemble()?;
        let shared = Arc::new(shared);
        let theirs = shared.clone();
        let thread = thread::Builder::new()
            .name("waterline".into())
            .spawn(move || drop(rounds.run(&theirs)))
            .map_err(|error| Error::Spawn { reason: error.to_string() })?;
        Ok(Engine { shared, thread: Some(thread) })
    }

    /// Builds the engine with no thread: you [step](Propagator::step) or [run](Propagator::run) the
    /// propagator. Until it runs, any call that would wait for it steps it instead.
    ///
    /// # Errors
    ///
    /// If the queue's capacity or the number of shards is not possible.
    pub fn inline(self) -> Result<(Engine<K>, Propagator<K>), Error> {
        let (mut shared, rounds) = self.assemble()?;
        shared.inline = Some(Inline::new(rounds));
        let shared = Arc::new(shared);
        Ok((Engine { shared: shared.clone(), thread: None }, Propagator(shared)))
    }

    fn assemble(self) -> Result<(Shared<K>, Rounds<K>), Error> {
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
        let watcher: Weak<Mailbox<K>> = Arc::downgrade(&mailbox);
        clock.watch(watcher);

        let (reading, steady) = clock.read();
        if reading < tracker.clock() {
            tracing::warn!(
                "the checkpoint is {:?} ahead of the clock, so processing time stands still for that \
                 long; `Migration::processing_time` moves it and its timers to the clock",
                tracker.clock().saturating_duration_since(reading)
            );
        }
        let now = reading.max(tracker.clock());
        for (source, slot, bundle) in self.initial {
            tracker.restore_bundle(source, slot, PendingBundle { since: now, ..bundle });
        }
        tracker.set_clock(now, now);
        tracker.walk();
        let (publisher, published) = Publisher::new(&tracker);
        let engine = mailbox.engine;

        let shared = Shared {
            graph: tracker.graph().clone(),
            clock,
            steady_offset: now.as_millis() - steady.as_millis(),
            shards: tracker.shards(),
            tickets: Tickets::new(capacity),
            announced: Stack::new(),
            allocator: self.allocator,
            mailbox,
            published,
            abandoned: OnceLock::new(),
            inline: None,
            reason: OnceLock::new(),
            cancelled: Counter::new(0),
            #[cfg(feature = "serde")]
            lineage: self.lineage,
        };
        let mut state = State::new(tracker, engine, self.recycler, publisher, self.observers);
        state.notify(Event::Started(&shared));
        Ok((shared, Rounds::new(state, self.walk_only_on_tick)))
    }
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
