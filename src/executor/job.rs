//! Describing a job, and starting it.

use std::fmt;
use std::num::NonZero;
use std::time::Duration;

use super::control::Control;
use super::intake::{Driven, Membership};
use super::stream::{Edge, Port, Route, Stage};
use super::supervisor::{Crew, Post};
use super::{AnyKey, BoxError, JobError, Running, Stream};
use crate::source::{External, Partitions};
use crate::sync::{Arc, Mutex, lock, thread, unique_id};
use crate::{CollectionId, Engine, EngineBuilder, Graph, GraphBuilder, Timestamp, TransformId};

const MOST_THREADS: usize = 1024;
/// The engine's queue has room for this many results, and one for each worker. Each can have a
/// commit for every event of a bundle, so the engine's own default would hold gigabytes.
const QUEUED_RESULTS: usize = 16;

type Configure<'a> =
    dyn FnOnce(EngineBuilder<AnyKey>) -> Result<EngineBuilder<AnyKey>, BoxError> + 'a;
type Build = dyn FnOnce(&Setup<'_>) -> Box<dyn Stage> + Send;

/// A pipeline being described: settings first, then sources, steps and sinks, then
/// [`start`](Self::start). The [module](super) has an example.
///
/// Each source, step and sink is a transform of the job's engine, under the name that you give it.
#[must_use]
pub struct Job {
    id: u32,
    graph: GraphBuilder,
    nodes: Vec<Node>,
    edges: usize,
    pub(super) sources: Vec<(usize, Arc<dyn Driven>)>,
    pub(super) sinks: Vec<usize>,
    pub(super) control: Arc<Control>,
    /// The first mistake in the description.
    mistake: Option<String>,
    threads: usize,
    capacity: usize,
    bundle_size: usize,
    retries: u32,
    max_drift: Option<Duration>,
}

struct Node {
    name: Arc<str>,
    inputs: Vec<CollectionId>,
    outputs: Vec<CollectionId>,
    consumers: Vec<usize>,
    most_shards: usize,
    build: Option<Box<Build>>,
}

/// What a stage learns when its job starts.
pub(super) struct Setup<'a> {
    pub(super) id: TransformId,
    pub(super) name: &'a Arc<str>,
    pub(super) control: &'a Arc<Control>,
    pub(super) shards: usize,
    pub(super) retries: u32,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            id: unique_id().get(),
            graph: Graph::builder(),
            nodes: Vec::new(),
            edges: 0,
            sources: Vec::new(),
            sinks: Vec::new(),
            control: Arc::default(),
            mistake: None,
            threads: thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS),
            capacity: 4,
            bundle_size: 16_384,
            retries: 0,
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
    /// has a thread for the engine's propagator, and one that hands out timers.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Sets how many bundles may wait for each shard of a step before those that feed it stop. The
    /// default is 4.
    pub fn queue_capacity(self, bundles: usize) -> Self {
        Self { capacity: bundles, ..self }
    }

    /// Sets how many events a source puts in a bundle at most. The default is 16,384.
    pub fn bundle_size(self, events: usize) -> Self {
        Self { bundle_size: events, ..self }
    }

    /// Sets how often a bundle is tried again, at once, after a [`Transform`](super::Transform) has
    /// returned an error. The default is never. A panic or a violation is not tried again.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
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
    /// If a name is used twice, a stream is from another job, a setting is out of range, or a
    /// thread cannot be started.
    pub fn start(self) -> Result<Running, JobError> {
        self.start_with(Ok)
    }

    /// As [`start`](Self::start), but lets `configure` set up the engine: its clock, stall reports,
    /// metrics or recording. Its queue is already set short, since a job's batches are large.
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
        self.launch(Box::new(configure)).inspect_err(|_| control.stop())
    }

    fn launch(mut self, configure: Box<Configure<'_>>) -> Result<Running, JobError> {
        self.check()?;
        let ids: Vec<_> = (self.nodes.iter())
            .map(|node| self.graph.transform(&*node.name, &node.inputs, &node.outputs))
            .collect();
        let builder = Engine::builder(self.graph.build()?);
        let builder = builder.queue_capacity(QUEUED_RESULTS + self.threads);
        let mut builder = configure(builder).map_err(JobError::setup)?;
        let positions = (self.sources.iter())
            .map(|(node, _)| builder.initial_bundle(ids[*node], Timestamp::MIN))
            .collect::<Result<Vec<_>, _>>()?;
        let (engine, propagator) = builder.inline()?;
        let control = self.control;
        control.engine.get_or_init(|| engine);

        let shards = |node: &Node| node.most_shards.min(self.threads);
        let queues = self.nodes.iter().map(|node| (shards(node), node.consumers.clone()));
        control.scheduler.open(queues, self.capacity);
        let posts = self.nodes.into_iter().zip(ids).map(|(node, id)| {
            let (shards, Node { name, build, .. }) = (shards(&node), node);
            let setup = Setup { id, name: &name, control: &control, shards, retries: self.retries };
            Post { id, shards, stage: build.map(|build| build(&setup)), name }
        });
        let posts = posts.collect();

        let mut aligned = Partitions::new();
        let members: Vec<_> = (0..self.sources.len())
            .map(|index| aligned.add(index, External, Timestamp::MIN).ok())
            .collect();
        let aligned = Arc::new(Mutex::new(aligned));
        for (((_, source), position), own) in self.sources.iter().zip(positions).zip(members) {
            let membership = |(own, drift)| Membership { sources: aligned.clone(), own, drift };
            source.connect(position, self.bundle_size, own.zip(self.max_drift).map(membership));
        }
        let sources = self.sources.into_iter().map(|(_, source)| source).collect();
        let crew = Crew { control, posts, sources, sinks: self.sinks };
        Running::spawn(crew, propagator, self.threads)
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
            self.mistake.take()
        };
        mistake.map_or(Ok(()), |mistake| Err(JobError::setup(mistake)))
    }

    pub(super) fn node(&mut self, name: &str) -> usize {
        let (inputs, outputs, consumers) = Default::default();
        let name = name.into();
        self.nodes.push(Node { name, inputs, outputs, consumers, most_shards: 0, build: None });
        self.nodes.len() - 1
    }

    /// Adds a node that reads `input`.
    pub(super) fn consumer<T>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        route: Arc<dyn Route<T>>,
    ) -> usize {
        let node = self.node(name);
        for port in &input.ports {
            if port.job != self.id {
                self.mistake.get_or_insert_with(|| {
                    format!(
                        "`{name}` reads a stream of another job; use one that this job returned"
                    )
                });
                continue;
            }
            let producer = &mut self.nodes[port.node];
            self.edges += 1;
            let label = format!("{} -> {name} #{}", producer.name, self.edges);
            let collection = self.graph.collection(label);
            producer.outputs.push(collection);
            producer.consumers.push(node);
            self.nodes[node].inputs.push(collection);
            let (name, route) = (self.nodes[node].name.clone(), route.clone());
            lock(&port.edges).push(Edge { collection, node, name, route });
        }
        node
    }

    /// Gives `node` an output.
    pub(super) fn port<T>(&self, node: usize, ordered: bool) -> (Arc<Port<T>>, Stream<T>) {
        let port = Arc::new(Port { job: self.id, node, edges: Mutex::default() });
        (port.clone(), Stream { ports: vec![port], ordered })
    }

    /// Says how to make the stage of `node`, once its consumers and the settings are known.
    pub(super) fn stage(
        &mut self,
        node: usize,
        most_shards: usize,
        build: impl FnOnce(&Setup<'_>) -> Box<dyn Stage> + Send + 'static,
    ) {
        self.nodes[node].most_shards = most_shards;
        self.nodes[node].build = Some(Box::new(build));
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
