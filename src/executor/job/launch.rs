//! From a job's description to its engine, queues and tasks.

use std::task::Waker;
use std::time::Duration;
use std::{iter, mem};

use super::{Job, Kind, Node, Running, Side};
use crate::executor::control::{Started, Status, Step};
use crate::executor::diagnosis::diagnose;
use crate::executor::error::guarded;
use crate::executor::flow::{Edge, Inlet, Order};
use crate::executor::schedule::{Scheduler, channel};
use crate::executor::shard::Settings;
use crate::executor::source::{Group, Membership};
use crate::executor::{AnyKey, BoxError, JobError};
use crate::sync::{Arc, Mutex, OnceLock, lock};
use crate::{Batch, Bundle, Commit, Engine, EngineBuilder, Error, Graph, Timestamp};

type Configure<'a> =
    dyn FnOnce(EngineBuilder<AnyKey>) -> Result<EngineBuilder<AnyKey>, BoxError> + 'a;

/// What a step learns when its job starts.
pub(crate) struct Setup<'a> {
    pub(crate) settings: Settings,
    pub(crate) inlet: Inlet,
    pub(crate) capacity: usize,
    pub(crate) sides: Vec<Side>,
    /// By shard, and then by output.
    pub(crate) edges: Vec<Vec<Vec<Edge>>>,
    /// By shard.
    pub(crate) status: &'a [Arc<Mutex<Status>>],
    /// If the job is restored, one for each shard of a keyed step. It holds the step's watermarks
    /// and synchronized time until the engine has heard of the shard's holds and timers.
    pub(crate) tokens: Vec<Bundle>,
    /// By task.
    pub(crate) wakers: &'a [Waker],
}

/// What a job needs of a source, whatever its types.
pub(crate) trait Driven: Send + Sync {
    fn name(&self) -> &str;
    fn is_relay(&self) -> bool;
    /// A source that is restored after its end is there while its handles are still open.
    fn is_at_end_of_time(&self) -> bool;
    fn connect(&self, connection: Connection);
    /// Does what is due, or with `hurry` all that waits, and says when to come again.
    fn poll(&self, hurry: bool) -> Result<Polled, JobError>;
}

/// What a source learns when its job starts.
pub(crate) struct Connection {
    pub(crate) position: Bundle,
    pub(crate) edges: Vec<Edge>,
    pub(crate) bundle_size: usize,
    /// Whether each event needs a stamp.
    pub(crate) stamped: bool,
    pub(crate) group: Option<Membership>,
    pub(crate) is_restored: bool,
}

#[derive(Default)]
pub(crate) struct Polled {
    /// How soon to poll it again, if it does not say so itself.
    pub(crate) again_in: Option<Duration>,
    /// The engine has been told all that the source has taken.
    pub(crate) sent: bool,
    /// Every handle is closed, so no feeder can fail the job any more, and the engine knows.
    pub(crate) ended: bool,
}

impl Job {
    /// The order in which each node has its input, and the source that sets that order. A source's
    /// own says whether it stamps its events.
    fn orders(&self) -> Vec<(Order, Option<usize>)> {
        // For each input: its one source, and whether there are only stateless steps on the way.
        let mut origins = Vec::<Option<(usize, bool)>>::new();
        for (index, Node { inputs, .. }) in self.nodes.iter().enumerate() {
            let mut above = inputs.iter().map(|port| {
                let keyed = matches!(self.nodes[port.node].kind, Kind::Keyed);
                origins[port.node].map(|(source, direct)| (source, direct && !keyed))
            });
            let first = above.next().unwrap_or(Some((index, true)));
            let origin = above.fold(first, |a, b| {
                a.zip(b).filter(|(a, b)| a.0 == b.0).map(|(a, _)| (a.0, false))
            });
            origins.push(origin.filter(|(_, direct)| *direct || self.keep_order));
        }

        let mut wanted = vec![false; self.nodes.len()];
        let relay = |node: &Node| matches!(&node.kind, Kind::Source(source) if source.is_relay());
        let mut stamped: Vec<_> = self.nodes.iter().map(relay).collect();
        for (index, Node { kind, inputs, .. }) in self.nodes.iter().enumerate().rev() {
            wanted[index] |= matches!(kind, Kind::Keyed | Kind::Ordering);
            if let Some((source, _)) = origins[index].filter(|_| wanted[index]) {
                inputs.iter().for_each(|port| wanted[port.node] = true);
                stamped[source] |= inputs.len() > 1;
            }
        }
        let order =
            |(origin, wanted): (Option<(usize, bool)>, bool)| match origin.filter(|_| wanted) {
                None => (Order::Arrival, None),
                Some((source, true)) if !stamped[source] => (Order::Source, Some(source)),
                Some((source, _)) => (Order::Position, Some(source)),
            };
        origins.into_iter().zip(wanted).map(order).collect()
    }

    pub(super) fn launch(mut self, configure: Box<Configure<'_>>) -> Result<Running, JobError> {
        self.check()?;
        let (orders, control) = (self.orders(), self.control);

        // Each input has a collection of its own, so that it can have a token for each shard.
        let (mut graph, mut count) = (Graph::builder(), 0);
        let mut collections = vec![(Vec::new(), Vec::new()); self.nodes.len()];
        for (index, Node { name, inputs, .. }) in self.nodes.iter().enumerate() {
            for port in inputs {
                count += 1;
                let collection =
                    graph.collection(format!("{} -> {name} #{count}", self.nodes[port.node].name));
                collections[index].0.push(collection);
                collections[port.node].1.push(collection);
            }
        }
        let (mut steps, mut tasks) = (Vec::<Step>::new(), Vec::new());
        for (node, (inputs, outputs)) in self.nodes.iter().zip(&collections) {
            let (shards, routers, sections) = match node.kind {
                Kind::Source(_) => (0, 0, 1),
                Kind::Keyed => (self.threads, 1, self.threads),
                Kind::Sink => (1, 0, 1),
                Kind::Stateless | Kind::Ordering => (1, 0, 0),
            };
            let first_task = tasks.last().map_or(0, |last: &std::ops::Range<usize>| last.end);
            let lanes = node.readers.len() * self.threads;
            tasks.push(first_task..first_task + shards + routers + lanes);
            steps.push(Step {
                id: graph.transform(&*node.name, inputs, outputs),
                name: node.name.clone(),
                producers: node.inputs.iter().map(|port| steps[port.node].id).collect(),
                queues: Mutex::default(),
                last_watermark: OnceLock::new(),
                first_task,
                shards: (0..shards).map(|_| Arc::default()).collect(),
                sections,
            });
        }
        let graph = graph.build()?;
        let weak = Arc::downgrade(&control);
        let builder = Engine::builder(graph.clone())
            .diagnose_with(Arc::new(move |cause| diagnose(&weak, cause)));
        let mut builder = configure(builder).map_err(JobError::setup)?;
        if let Some(saved) = self.recovering.as_ref().and_then(|it| it.processing_time) {
            builder = builder.resume_processing_time(saved);
        }
        let is_restored = self.recovering.as_ref().is_some_and(|it| it.is_restored);
        let sources = || steps.iter().filter(|step| step.shards.is_empty());
        let group = self.max_drift.filter(|_| sources().count() > 1).map(Group::new);
        let (mut positions, mut tokens) = (Vec::new(), Batch::new());
        for source in sources() {
            let membership = group.as_ref().map(|group| group.join(source.id));
            positions.push((builder.initial_bundle(source.id, Timestamp::MIN)?, membership));
            if is_restored {
                // It keeps synchronized time at its start, and so stamps the shards' tokens with that.
                let start =
                    builder.stamped_initial_bundle(source.id, Timestamp::MIN, Timestamp::MIN)?;
                tokens.commits.push(Commit::completing(start));
            }
        }
        let recorded = builder.is_recorded();
        let (engine, propagator) = builder.inline()?;
        // Only the supervisor takes deliveries, and a recorded shard leaves its timers to be delivered.
        if recorded {
            control.use_clock();
        }
        let count = tasks.last().map_or(0, |last| last.end);
        let scheduler = Scheduler::new(count, self.threads, control.supervisor.clone().into());
        let Started { scheduler, steps, .. } =
            control.started.get_or_init(|| Started { engine, graph, scheduler, steps });
        let wakers: Vec<_> = (0..count).map(|task| scheduler.waker(task)).collect();

        let restores = |node: &Node| is_restored && matches!(node.kind, Kind::Keyed);
        for (index, _) in self.nodes.iter().enumerate().filter(|(_, node)| restores(node)) {
            let (producer, input) = (steps[index].producers[0], collections[index].0[0]);
            let token = || Commit::on(producer).output(input, Timestamp::MIN);
            tokens.commits.extend(iter::repeat_with(token).take(self.threads));
        }
        control.engine().committer().commit_batch(&mut tokens).map_err(Error::from)?;
        let mut tokens = tokens.outputs;

        let mut is_open = Vec::new();
        for Node { kind, inputs, .. } in &self.nodes {
            let is_open_source =
                matches!(kind, Kind::Source(source) if !source.is_at_end_of_time());
            is_open.push(is_open_source || inputs.iter().any(|port| is_open[port.node]));
        }

        // Consumers first, since they make the queues that their producers send to.
        let outputs = |(node, step): (&Node, &Step)| {
            vec![vec![Vec::new(); 1 + node.sides.len()]; step.shards.len().max(1)]
        };
        let mut edges: Vec<_> = self.nodes.iter().zip(steps).map(outputs).collect();
        let (mut sources, mut built) = (Vec::new(), Vec::new());
        for (index, node) in self.nodes.into_iter().enumerate().rev() {
            let tokens =
                tokens.split_off(tokens.len() - usize::from(restores(&node)) * self.threads);
            let Node { name, kind, inputs, sides, build, readers, .. } = node;
            let (step, (order, source), own_wakers) =
                (&steps[index], orders[index], &wakers[tasks[index].clone()]);
            let (bundle_size, mut own_edges) = (self.bundle_size, mem::take(&mut edges[index]));
            if let Kind::Source(source) = kind {
                let (position, group) = positions.pop().expect("each source has a position");
                let (edges, stamped) = (own_edges.remove(0).remove(0), order == Order::Position);
                source.connect(Connection {
                    position,
                    edges,
                    bundle_size,
                    stamped,
                    group,
                    is_restored,
                });
                sources.push(source);
                for (build, wakers) in
                    readers.into_iter().zip(own_wakers.chunks(self.threads)).rev()
                {
                    let lanes = guarded(&name, || Ok(build(wakers, self.capacity)))?;
                    built.extend(lanes.into_iter().rev().map(|it| (name.clone(), Mutex::new(it))));
                }
            }
            let (Some(build), Some(receiver)) = (build, own_wakers.last()) else { continue };
            let mut queues = Vec::new();
            for (input, (port, &collection)) in inputs.iter().zip(&collections[index].0).enumerate()
            {
                for (shard, outputs) in edges[port.node].iter_mut().enumerate() {
                    let sender = if steps[port.node].shards.is_empty() {
                        control.feeders.clone().into()
                    } else {
                        wakers[tasks[port.node].start + shard].clone()
                    };
                    let (sender, queue) = channel(self.capacity, [sender, receiver.clone()]);
                    let (shards, ordered) = (step.shards.len(), order != Order::Arrival);
                    lock(&steps[port.node].queues).push((step.id, Box::new(sender.clone())));
                    outputs[port.output].push(Edge { collection, sender, shards, ordered });
                    queues.push((input, queue));
                }
            }
            let passes_order_on = own_edges.iter().flatten().flatten().any(|edge| edge.ordered);
            let setup = Setup {
                settings: Settings {
                    id: step.id,
                    name: name.clone(),
                    order,
                    passes_order_on,
                    source,
                    has_open_source: is_open[index],
                    bundle_size,
                    retries: self.retries,
                    recorded,
                    timers_after_end: self.timers_after_end,
                    drop_warnings: Arc::default(),
                },
                inlet: Inlet::new((order, passes_order_on), queues, bundle_size),
                capacity: self.capacity,
                sides,
                edges: own_edges,
                status: &step.shards,
                tokens,
                wakers: own_wakers,
            };
            let tasks = guarded(&name, || build(setup))?.into_iter().rev();
            built.extend(tasks.map(|task| (name.clone(), Mutex::new(task))));
        }
        built.reverse();
        built.iter().try_for_each(|(name, task)| guarded(name, || lock(task).open()))?;
        // Each sink asks to hear of its watermark.
        scheduler.wake_all();
        Running::spawn(
            control.clone(),
            (sources, built),
            (propagator, self.recovering),
            self.threads,
        )
    }
}
