//! From a job's description to its engine, queues and tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::task::Waker;
use std::{iter, mem};

use super::running::Tasks;
use super::{Connection, Driven, Job, Kind, Node, OutputOrder, Running, order};
use crate::executor::control::{Started, Step};
use crate::executor::diagnosis::diagnose;
use crate::executor::error::guarded;
use crate::executor::flow::{Edge, Inlet, Lanes, Queue, Role};
use crate::executor::schedule::{Scheduler, channel};
use crate::executor::settings::{Order, Settings};
use crate::executor::setup::{Setup, ShardSetup};
use crate::executor::source::Group;
use crate::executor::{AnyKey, BoxError, JobError};
use crate::sync::{Arc, Counter, Mutex, OnceLock, lock};
use crate::{Batch, Bundle, CollectionId, Commit, Engine, EngineBuilder, Error, Graph, Timestamp};

type Configure<'a> =
    dyn FnOnce(EngineBuilder<AnyKey>) -> Result<EngineBuilder<AnyKey>, BoxError> + 'a;

/// What the launch knows of one node.
struct Plan {
    order: Order,
    /// The index of each source that its watermark depends on.
    sources: Arc<[usize]>,
    /// The numbers of its tasks. A stateless step's one shard is its lanes, and has no task.
    lane_tasks: Range<usize>,
    shard_tasks: Range<usize>,
    /// Each input has a collection of its own, so that it can have a token for each shard.
    inputs: Vec<CollectionId>,
    outputs: Vec<CollectionId>,
    /// By shard, and then by output. Its consumers add to these.
    edges: Vec<Vec<Vec<Edge>>>,
    /// A source's position, or a token for each shard of a keyed step that is restored.
    tokens: Vec<Bundle>,
}

/// Of what `node` has for each input, those of the inputs that have a part in its watermark. The engine
/// does not hear of the others.
fn timed<'a, T>(node: &'a Node, by_input: &'a [T]) -> impl Iterator<Item = &'a T> {
    by_input.iter().zip(&node.roles).filter(|(_, role)| **role != Role::Untimed).map(|(it, _)| it)
}

/// Every source but those that only feed untimed tables.
fn timed_sources(plans: &[Plan]) -> BTreeSet<usize> {
    let last_steps = plans.iter().filter(|plan| plan.outputs.is_empty());
    last_steps.flat_map(|plan| &*plan.sources).copied().collect()
}

impl Job {
    pub(super) fn launch(mut self, configure: Box<Configure<'_>>) -> Result<Running, JobError> {
        self.check()?;
        let control = self.control.clone();
        let mut plans = self.plan();
        let (graph, steps) = self.graph(&mut plans)?;

        let weak = Arc::downgrade(&control);
        let builder = Engine::builder(graph.clone())
            .diagnose_with(Arc::new(move |cause| diagnose(&weak, cause)));
        #[cfg(feature = "metrics")]
        let builder = {
            let weak = Arc::downgrade(&control);
            builder.sample_with(Arc::new(move || crate::executor::metrics::samples(&weak)))
        };
        let mut builder = configure(builder).map_err(JobError::setup)?;
        if let Some(saved) = self.recovering.as_ref().and_then(|it| it.processing_time) {
            builder = builder.resume_processing_time(saved);
        }
        let mut starts = Vec::new();
        for (index, _) in self.sources() {
            let id = steps[index].id;
            plans[index].tokens.push(builder.initial_bundle(id, Timestamp::MIN)?);
            if self.is_restored() {
                starts.push(builder.stamped_initial_bundle(id, Timestamp::MIN, Timestamp::MIN)?);
            }
        }
        let is_recorded = builder.is_recorded();
        if is_recorded {
            // Only the supervisor takes deliveries, and a recorded shard leaves its timers to be delivered.
            control.use_clock();
        }
        let (engine, propagator) = builder.inline()?;

        let groups = plans.iter().flat_map(|plan| {
            let lanes = iter::repeat_n(self.lanes(), plan.lane_tasks.len() / self.lanes());
            lanes.chain(iter::repeat_n(1, plan.shard_tasks.len()))
        });
        let scheduler = Scheduler::new(groups, self.threads, control.supervisor.clone().into());
        let started = control.started.get_or_init(|| Started { engine, graph, scheduler, steps });
        if self.is_restored() {
            self.hold_restored_steps(&mut plans, starts)?;
        }

        let sources: Vec<_> = self.sources().map(|(_, source)| source.clone()).collect();
        let tasks = self.build(plans, is_recorded)?;
        for (name, task) in &tasks {
            guarded(name, || lock(task).open())?;
        }
        // A union must hear of a source that is closed already before it has any event of another.
        for source in &sources {
            guarded(source.name(), || source.poll(true))?;
        }
        started.scheduler.wake_all();
        Running::spawn(
            control.clone(),
            (sources, tasks),
            (propagator, self.recovering),
            self.threads,
        )
    }

    fn is_restored(&self) -> bool {
        self.recovering.as_ref().is_some_and(|it| it.is_restored)
    }

    /// Each source, with the index of its node.
    fn sources(&self) -> impl Iterator<Item = (usize, &Arc<dyn Driven>)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| match &node.kind {
            Kind::Source(source) => Some((index, source)),
            _ => None,
        })
    }

    /// How many lanes a step has. With one to spare, a worker that finishes out of turn can go on with
    /// the next stretch.
    fn lanes(&self) -> usize {
        if self.threads == 1 { 1 } else { self.threads + 1 }
    }

    fn plan(&self) -> Vec<Plan> {
        let lanes = self.lanes();
        let mut plans = Vec::<Plan>::new();
        for (node, order) in self.nodes.iter().zip(order::plan(&self.nodes, self.keep_order)) {
            let (lanes, shards) = match node.kind {
                Kind::Source(_) => (lanes * node.readers.len(), 0),
                Kind::Stateless | Kind::Ordering => (lanes, 0),
                Kind::Keyed { .. } if node.output_order == OutputOrder::Made => (lanes, 1),
                Kind::Keyed { .. } => (lanes, self.threads),
                Kind::Sink => (0, 1),
            };
            let sources: BTreeSet<_> = match node.kind {
                Kind::Source(_) => [plans.len()].into(),
                _ => timed(node, &node.inputs)
                    .flat_map(|port| &*plans[port.node].sources)
                    .copied()
                    .collect(),
            };
            let first = plans.last().map_or(0, |last| last.shard_tasks.end);
            plans.push(Plan {
                order,
                sources: sources.into_iter().collect(),
                lane_tasks: first..first + lanes,
                shard_tasks: first + lanes..first + lanes + shards,
                inputs: Vec::new(),
                outputs: Vec::new(),
                edges: vec![vec![Vec::new(); 1 + node.sides.len()]; shards.max(1)],
                tokens: Vec::new(),
            });
        }
        plans
    }

    fn graph(&self, plans: &mut [Plan]) -> Result<(Graph, Vec<Step>), JobError> {
        let (mut graph, mut count) = (Graph::builder(), 0);
        for (index, Node { name, inputs, .. }) in self.nodes.iter().enumerate() {
            for port in inputs {
                count += 1;
                let producer = &self.nodes[port.node].name;
                let collection = graph.collection(format!("{producer} -> {name} #{count}"));
                plans[index].inputs.push(collection);
                plans[port.node].outputs.push(collection);
            }
        }
        let mut steps = Vec::new();
        for (node, plan) in self.nodes.iter().zip(plans) {
            let (shards, sections) = match node.kind {
                Kind::Source(_) => (0, 1),
                Kind::Stateless | Kind::Ordering => (1, 0),
                Kind::Keyed { .. } | Kind::Sink => (plan.shard_tasks.len(), plan.shard_tasks.len()),
            };
            let inputs: Vec<_> = timed(node, &plan.inputs).copied().collect();
            steps.push(Step {
                id: graph.transform(&*node.name, &inputs, &plan.outputs),
                name: node.name.clone(),
                queues: Mutex::default(),
                last_watermark: OnceLock::new(),
                first_task: plan.shard_tasks.start,
                shards: (0..shards).map(|_| Arc::default()).collect(),
                sections,
                events_in: Arc::default(),
                events_out: Counter::new(0),
            });
        }
        Ok((graph.build()?, steps))
    }

    /// Makes a token for each shard of each keyed step. The `starts` have kept synchronized time at its
    /// start, so that is where the tokens hold it too.
    fn hold_restored_steps(&self, plans: &mut [Plan], starts: Vec<Bundle>) -> Result<(), JobError> {
        let Started { engine, steps, .. } = self.control.started();
        let mut batch = Batch::new();
        batch.commits.extend(starts.into_iter().map(Commit::completing));
        let mut owners = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            if let Kind::Keyed { .. } = node.kind {
                let (producer, input) = (steps[node.inputs[0].node].id, plans[index].inputs[0]);
                for _ in plans[index].shard_tasks.clone() {
                    batch.commits.push(Commit::on(producer).output(input, Timestamp::MIN));
                    owners.push(index);
                }
            }
        }
        engine.committer().commit_batch(&mut batch).map_err(Error::from)?;
        for (index, token) in owners.into_iter().zip(batch.outputs) {
            plans[index].tokens.push(token);
        }
        Ok(())
    }

    /// Makes the queues and the tasks, and connects the sources.
    fn build(&mut self, mut plans: Vec<Plan>, is_recorded: bool) -> Result<Tasks, JobError> {
        let control = self.control.clone();
        let Started { scheduler, steps, .. } = control.started();
        let wakers =
            |tasks: &Range<usize>| Vec::from_iter(tasks.clone().map(|it| scheduler.waker(it)));
        let lanes: Vec<_> =
            plans.iter().map(|plan| Lanes::new(&wakers(&plan.lane_tasks))).collect();
        let open: BTreeSet<_> = self
            .sources()
            .filter(|(_, it)| !it.is_at_end_of_time())
            .map(|(index, _)| index)
            .collect();
        let aligned = timed_sources(&plans);
        let group = self.max_drift.filter(|_| aligned.len() > 1).map(Group::new);
        let join = |index: usize| Some((index, group.as_ref()?.join(steps[index].id)));
        let mut memberships: BTreeMap<_, _> = aligned.into_iter().filter_map(join).collect();
        let (is_restored, lanes_per_step) = (self.is_restored(), self.lanes());

        // Consumers first, since they make the queues that their producers send to.
        let mut tasks = Tasks::new();
        for index in (0..self.nodes.len()).rev() {
            let queues = self.connect_inputs(index, &mut plans, &lanes);
            let (node, step, plan) = (&mut self.nodes[index], &steps[index], &mut plans[index]);
            let mut shard_wakers = wakers(&plan.shard_tasks).into_iter();
            if let Kind::Source(source) = &node.kind {
                source.connect(Connection {
                    position: plan.tokens.pop().expect("each source has a position"),
                    edges: plan.edges.remove(0).remove(0),
                    bundle_size: self.bundle_size,
                    stamped: plan.order.keeps_stamps,
                    group: memberships.remove(&index),
                    is_restored,
                });
                let wakers = wakers(&plan.lane_tasks);
                for (build, wakers) in
                    node.readers.drain(..).zip(wakers.chunks(lanes_per_step)).rev()
                {
                    let built = guarded(&node.name, || Ok(build(wakers, self.capacity)))?;
                    tasks.extend(
                        built.into_iter().rev().map(|it| (node.name.clone(), Mutex::new(it))),
                    );
                }
            }
            let Some(build) = node.build.take() else { continue };
            let shards =
                step.shards.iter().zip(mem::take(&mut plan.edges)).map(|(status, edges)| {
                    let waker = shard_wakers.next().unwrap_or_else(|| Waker::noop().clone());
                    ShardSetup {
                        waker,
                        status: status.clone(),
                        edges,
                        restoring: plan.tokens.pop(),
                    }
                });
            let setup = Setup {
                shards: shards.collect(),
                settings: Settings {
                    id: step.id,
                    name: node.name.clone(),
                    order: plan.order,
                    sources: plan.sources.clone(),
                    has_open_source: plan.sources.iter().any(|source| open.contains(source)),
                    bundle_size: self.bundle_size,
                    retries: self.retries,
                    is_recorded,
                    timers_after_end: self.timers_after_end,
                    drop_warnings: Arc::default(),
                },
                control: &control,
                inlet: Inlet::new(queues, plan.order, self.bundle_size, step.events_in.clone()),
                lanes: lanes[index].clone(),
                capacity: self.capacity,
                sides: mem::take(&mut node.sides),
            };
            let built = guarded(&node.name, || build(setup))?.into_iter().rev();
            tasks.extend(built.map(|task| (node.name.clone(), Mutex::new(task))));
        }
        tasks.reverse();
        Ok(tasks)
    }

    /// Makes a queue to the node at `index` from each shard of each of its inputs.
    fn connect_inputs(&self, index: usize, plans: &mut [Plan], lanes: &[Lanes]) -> Vec<Queue> {
        let Started { scheduler, steps, .. } = self.control.started();
        let (step, node) = (&steps[index], &self.nodes[index]);
        let is_ordered = plans[index].order.is_followed;
        let consumer = match node.kind {
            Kind::Sink => scheduler.waker(step.first_task),
            _ => lanes[index].input_waker(),
        };
        let mut queues = Vec::new();
        for (input, port) in node.inputs.iter().enumerate() {
            let (collection, role) = (plans[index].inputs[input], node.roles[input]);
            // An input that holds nothing back has no tokens.
            let shards = if role == Role::Untimed { 0 } else { step.shards.len() };
            for (shard, outputs) in plans[port.node].edges.iter_mut().enumerate() {
                let producer = match self.nodes[port.node].kind {
                    Kind::Source(_) => self.control.feeders.clone().into(),
                    Kind::Keyed { .. } => scheduler.waker(steps[port.node].first_task + shard),
                    _ => lanes[port.node].room_waker(),
                };
                let (sender, receiver) = channel(self.capacity, producer, consumer.clone());
                lock(&steps[port.node].queues).push((step.id, Box::new(sender.clone())));
                outputs[port.output].push(Edge { collection, sender, shards, is_ordered });
                queues.push(Queue { input, role, receiver });
            }
        }
        queues
    }
}
