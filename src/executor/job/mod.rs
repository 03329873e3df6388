//! Describing a job, and starting it.

mod driven;
mod handle;
mod launch;
mod order;
mod recovering;
mod running;
mod settling;
mod stream;
mod supervisor;

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZero;
use std::task::Waker;
use std::time::Duration;

pub(super) use driven::{Connection, Driven, Polled};
pub use handle::Handle;
pub(super) use order::OutputOrder;
pub(super) use recovering::Recovering;
#[cfg(feature = "recovery")]
pub(super) use recovering::Start;
pub use running::{Report, Running};
pub use stream::Stream;

use self::stream::Port;
use super::control::Control;
use super::flow::{Role, Task};
use super::setup::{Setup, Side};
use super::shard::KEY_GROUPS;
use super::{AnyKey, BoxError, JobError};
use crate::EngineBuilder;
use crate::sync::{Arc, thread, unique_id};
use crate::window::Overlap;

/// A shard has at least one key group.
const MOST_THREADS: usize = KEY_GROUPS;

/// A pipeline being described: settings first, then sources, steps and sinks, then
/// [`start`](Self::start). The [module](super) has an example.
///
/// Each source, step and sink is a transform of the job's engine, under the name that you give it.
#[must_use]
pub struct Job {
    id: u32,
    nodes: Vec<Node>,
    pub(super) control: Arc<Control>,
    /// The first mistake in the description.
    pub(super) mistake: Option<String>,
    recovering: Option<Recovering>,
    /// The steps whose state a checkpoint would hold.
    saved: Vec<Arc<str>>,
    threads: usize,
    capacity: usize,
    bundle_size: usize,
    retries: u32,
    timers_after_end: u64,
    keep_order: bool,
    max_drift: Option<Duration>,
}

/// Makes a step's tasks: its lanes, and then its shards.
type Build = dyn FnOnce(Setup<'_>) -> Built + Send;
type Built = Result<Vec<Box<dyn Task>>, JobError>;

/// Makes the lanes that read a source in splits, one for each waker, given the queue capacity.
type BuildLanes = dyn FnOnce(&[Waker], usize) -> Vec<Box<dyn Task>> + Send;

/// Each with the name of its window.
type Overlaps = Vec<(Arc<str>, Overlap)>;

struct Node {
    name: Arc<str>,
    kind: Kind,
    inputs: Vec<Port>,
    /// By input.
    roles: Vec<Role>,
    output_order: OutputOrder,
    sides: Vec<Side>,
    /// The windows that its main output stems from, if their panes can overlap.
    overlaps: Overlaps,
    /// The same for its side outputs.
    side_overlaps: Overlaps,
    build: Option<Box<Build>>,
    /// For a source, one for each of its handles that the workers read.
    readers: Vec<Box<BuildLanes>>,
}

pub(super) enum Kind {
    Source(Arc<dyn Driven>),
    Stateless,
    /// Stateless, and needs its input in order whatever follows.
    Ordering,
    Keyed {
        /// If not, its results are the same in whatever order it has its input.
        needs_order: bool,
    },
    Sink,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            id: unique_id().get(),
            nodes: Vec::new(),
            control: Arc::default(),
            mistake: None,
            recovering: None,
            saved: Vec::new(),
            threads: thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS),
            capacity: 4,
            bundle_size: 16_384,
            retries: 0,
            timers_after_end: 10_000,
            keep_order: true,
            max_drift: None,
        }
    }
}

/// Settings, and starting.
impl Job {
    /// An empty job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of workers, from 1 to 1,024. The default is one for each core. The job also
    /// has a thread for the engine's propagator, and one that watches the sources and the clock.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Sets how many bundles may wait for each shard of a step before those that feed it stop. The
    /// default is 4.
    pub fn queue_capacity(self, bundles: usize) -> Self {
        Self { capacity: bundles, ..self }
    }

    /// Sets how many events a source puts in a bundle at most. A step ends its bundle after the call
    /// that brings its outputs and timers to this number. The default is 16,384.
    pub fn bundle_size(self, events: usize) -> Self {
        Self { bundle_size: events, ..self }
    }

    /// Sets how often a bundle is tried again, at once, after a [`Transform`](super::Transform) has
    /// returned an error. The default is never. A panic or a violation is not tried again.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Sets how many event timers may each set another once the input has ended and they have
    /// passed its last event. Beyond that a step is taken to loop for ever, and fails.
    ///
    /// The keys of a worker share the allowance, which is `per_key` for each and for 100 more. The
    /// default is 10,000. The timers of built-in steps do not count.
    pub fn timers_after_end(self, per_key: u64) -> Self {
        Self { timers_after_end: per_key, ..self }
    }

    /// Sets whether a stream stays [ordered](Stream) after a keyed step or a union. By default it
    /// does. If not, the next keyed step takes its events as they come, which is faster; it drops
    /// the same events, but the order of its calls depends on timing.
    pub fn keep_order(self, keep: bool) -> Self {
        Self { keep_order: keep, ..self }
    }

    /// [Pauses](super::Feed::is_paused) a source while it is more than `drift` ahead of the slowest
    /// source that is not idle.
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { max_drift: Some(drift), ..self }
    }

    /// Starts the job's threads. Its sources then take events.
    ///
    /// # Errors
    ///
    /// If a name is used twice, a stream is from another job, a setting is out of range, a thread
    /// cannot be started, or a job with checkpoints cannot save or restore one of its steps.
    pub fn start(self) -> Result<Running, JobError> {
        self.start_with(Ok)
    }

    /// As [`start`](Self::start), but lets `configure` set up the engine: its clock, stall reports,
    /// metrics or recording.
    ///
    /// ```
    /// use waterline::executor::Job;
    /// use waterline::{ManualClock, Timestamp};
    ///
    /// let clock = ManualClock::new(Timestamp::from_millis(7));
    /// let running = Job::new().start_with(|engine| Ok(engine.clock(clock.clone())))?;
    /// assert_eq!(running.handle().snapshot().processing_time(), clock.now());
    /// # Ok::<(), waterline::executor::JobError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As `start`, and with [`JobError::Setup`] if `configure` fails.
    pub fn start_with(
        self,
        configure: impl FnOnce(EngineBuilder<AnyKey>) -> Result<EngineBuilder<AnyKey>, BoxError>,
    ) -> Result<Running, JobError> {
        let control = self.control.clone();
        self.launch(Box::new(configure)).inspect_err(|_| control.abort())
    }

    fn check(&mut self) -> Result<(), JobError> {
        let threads = self.threads;
        let mistake = if !(1..=MOST_THREADS).contains(&threads) {
            Some(format!("{threads} threads are not possible; choose from 1 to {MOST_THREADS}"))
        } else if self.capacity == 0 {
            Some("a capacity of 0 would let nothing through; choose 1 or more".into())
        } else if self.bundle_size == 0 {
            Some("a bundle of 0 events would let nothing through; choose 1 or more".into())
        } else {
            self.mistake.take().or_else(|| self.recovery_mistake())
        };
        mistake.map_or(Ok(()), |mistake| Err(JobError::setup(mistake)))
    }

    pub(super) fn node(&mut self, name: &str, kind: Kind) -> usize {
        let (inputs, sides, overlaps, side_overlaps) = Default::default();
        self.nodes.push(Node {
            name: name.into(),
            kind,
            inputs,
            roles: Vec::new(),
            output_order: OutputOrder::Kept,
            sides,
            overlaps,
            side_overlaps,
            build: None,
            readers: Vec::new(),
        });
        self.nodes.len() - 1
    }

    /// Gives `source` a lane on each worker.
    pub(super) fn add_reader(&mut self, source: &dyn Driven, build: Box<BuildLanes>) {
        let is_source = |node: &&mut Node| match &node.kind {
            Kind::Source(own) => std::ptr::addr_eq(&**own, source),
            _ => false,
        };
        match self.nodes.iter_mut().find(is_source) {
            Some(node) => node.readers.push(build),
            None => {
                let name = source.name();
                self.mistake.get_or_insert(format!(
                    "`{name}` is a source of another job; read the splits of one that this job returned"
                ));
            }
        }
    }

    /// Adds a node that reads `input`. `build` is called once its consumers and the settings are known.
    pub(super) fn step<T>(
        &mut self,
        name: &str,
        kind: Kind,
        input: &Stream<T>,
        build: impl FnOnce(Setup<'_>) -> Built + Send + 'static,
    ) -> usize {
        let node = self.node(name, kind);
        self.connect(node, input, Role::Main);
        self.nodes[node].overlaps = self.overlapping_panes(input);
        self.nodes[node].build = Some(Box::new(build));
        node
    }

    /// Has the step that makes `output` read `input` too. Its main output is not taken to stem from that.
    pub(super) fn add_input<T, U>(&mut self, output: &Stream<T>, input: &Stream<U>, role: Role) {
        self.connect(output.ports[0].node, input, role);
    }

    fn connect<T>(&mut self, node: usize, input: &Stream<T>, role: Role) {
        let overlaps = self.overlapping_panes(input);
        let Node { name, inputs, roles, side_overlaps, .. } = &mut self.nodes[node];
        if input.ports.iter().any(|port| port.job != self.id) {
            self.mistake.get_or_insert_with(|| {
                format!("`{name}` reads a stream of another job; use one that this job returned")
            });
        }
        inputs.extend(&input.ports);
        roles.resize(inputs.len(), role);
        side_overlaps.extend(overlaps);
    }

    /// For a step that drops late events, and so would lose the retractions among them.
    pub(super) fn note_dropping_late_panes<T>(&mut self, output: &Stream<T>) {
        self.change_overlaps(output, |overlaps| {
            for (_, overlap) in overlaps {
                *overlap = overlap.without_late_panes();
            }
        });
    }

    /// The windows that `stream` stems from, by way of any steps but windows, if their panes can overlap.
    pub(super) fn overlapping_panes<T>(&self, stream: &Stream<T>) -> Overlaps {
        let mut all = Overlaps::new();
        for port in stream.ports.iter().filter(|port| port.job == self.id) {
            let node = &self.nodes[port.node];
            all.extend_from_slice(if port.output == 0 {
                &node.overlaps
            } else {
                &node.side_overlaps
            });
        }
        all.sort();
        all.dedup();
        all
    }

    /// For a step that does not pass its input's overlaps on to its main `output` as they are.
    pub(super) fn change_overlaps<T>(
        &mut self,
        output: &Stream<T>,
        change: impl FnOnce(&mut Overlaps),
    ) {
        change(&mut self.nodes[output.ports[0].node].overlaps);
    }

    pub(super) fn stream<T>(&self, node: usize, output: usize) -> Stream<T> {
        Stream { ports: vec![Port { job: self.id, node, output }], events: PhantomData }
    }

    /// Gives `side` to the step that makes `output`, unless it has it already.
    pub(super) fn side<T, U>(&mut self, output: &Stream<T>, side: Side) -> Stream<U> {
        let problem = match output.ports[..] {
            [Port { job, node, .. }]
                if job == self.id && matches!(self.nodes[node].kind, Kind::Keyed { .. }) =>
            {
                let sides = &mut self.nodes[node].sides;
                let place = sides.iter().position(|other| other.name == side.name);
                if place.is_none_or(|place| sides[place].events == side.events) {
                    let output = 1 + place.unwrap_or(sides.len());
                    sides.extend(place.is_none().then_some(side));
                    return self.stream(node, output);
                }
                "is read as two types; give each a name of its own"
            }
            _ => {
                "was asked of a stream that no transform of this job makes; pass what `transform` returned"
            }
        };
        self.mistake.get_or_insert(format!("the side output `{}` {problem}", side.name));
        Stream { ports: Vec::new(), events: PhantomData }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("transforms", &self.nodes.iter().map(|node| &node.name).collect::<Vec<_>>())
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
