//! An engine on a random graph, kept in step with the model and compared with it at every walk.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use fastrand::Rng;
use waterline::{
    Bundle, CollectionId, Commit, Committer, Delivery, Engine, Error, Explanation, Graph,
    ManualClock, Propagator, Reader, RestraintKind, Timer, Timestamp, TransformId, Watermarks,
};

use crate::model::{Key, Marks, Model, Node, Pending, Token, restraint};

/// Past this many commits the propagator may publish of its own accord, so we walk first.
const MOST_UNWALKED: usize = 100;

#[derive(Debug)]
pub enum Subject {
    Bundle(Bundle),
    Delivery(Delivery<u32>),
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Hold(Timestamp),
    Set(Timer),
    Delete(Timer),
}

/// What a commit says, in a form that both the engine and the model can be given.
#[derive(Debug, Default)]
pub struct Plan {
    pub node: usize,
    pub key: Key,
    pub outputs: Vec<(CollectionId, Timestamp)>,
    pub remainder: Option<Timestamp>,
    pub idle: bool,
    pub partition: Option<String>,
    pub changes: Vec<Change>,
}

pub struct Run {
    pub rng: Rng,
    pub model: Model,
    pub engine: Engine<u32>,
    /// The present one.
    pub graph: Graph,
    pub clock: ManualClock,
    /// Each reading of it that the engine has walked at, with the steady one.
    readings: Vec<(i64, i64)>,
    /// In the model's order, which is not the order in which they were declared.
    pub ids: Vec<TransformId>,
    pub bundles: Vec<Bundle>,
    pub deliveries: Vec<Delivery<u32>>,
    /// The situations that have come up, so that a test can tell that it was not vacuous.
    pub met: BTreeSet<&'static str>,
    propagator: Option<Propagator<u32>>,
    committers: [Committer<u32>; 2],
    pub readers: Vec<Reader>,
    commits: u64,
    unwalked: usize,
    seed: u64,
    pub log: Vec<String>,
}

/// Returns the graph, and each transform with its producers, in a topological order.
fn random_graph(rng: &mut Rng, size: usize) -> (Graph, Vec<TransformId>, Vec<Node>) {
    let mut graph = Graph::builder();
    let (mut collections, mut ends, mut nodes) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..size {
        let is_source = collections.is_empty() || rng.usize(..index + 1) == 0 || rng.u8(..6) == 0;
        let edges = if is_source { 0 } else { rng.usize(1..=3) };
        let (inputs, producers): (Vec<CollectionId>, Vec<usize>) =
            (0..edges).map(|_| collections[rng.usize(..collections.len())]).unzip();
        let outputs: Vec<_> = (0..[0, 1, 1, 1, 1, 2][rng.usize(..6)])
            .map(|port| graph.collection(format!("c{index}.{port}")))
            .collect();
        collections.extend(outputs.iter().map(|&output| (output, index)));
        ends.push((index, inputs, outputs));
        nodes.push(Node::new(producers));
    }
    rng.shuffle(&mut ends);
    let ids: BTreeMap<_, _> = (ends.iter())
        .map(|(i, inputs, outputs)| (i, graph.transform(format!("t{i}"), inputs, outputs)))
        .collect();
    (graph.build().unwrap(), ids.into_values().collect(), nodes)
}

fn marks(read: Watermarks) -> Marks {
    Marks {
        input: read.input(),
        output: read.output(),
        sync_input: read.synchronized_input(),
        sync_output: read.synchronized_output(),
        idle: read.is_idle(),
        done: read.is_done(),
    }
}

impl Run {
    /// A `threaded` engine walks when it likes, so it is flushed after every step.
    pub fn new(seed: u64, most_transforms: usize, threaded: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(1..=most_transforms);
        let (graph, ids, mut nodes) = random_graph(&mut rng, size);
        let log = vec![format!("{:?}", nodes.iter().map(|n| &n.producers).collect::<Vec<_>>())];
        let clock = ManualClock::new(Timestamp::from_millis(0));
        let mut builder = Engine::builder(graph.clone()).clock(clock.clone());
        let mut bundles = Vec::new();
        for (node, &id) in nodes.iter_mut().zip(&ids).filter(|(n, _)| n.producers.is_empty()) {
            for _ in 0..[0, 1, 1, 1, 1, 1, 2, 3][rng.usize(..8)] {
                let start = Timestamp::from_millis(rng.i64(-20..20));
                let earliest = if rng.u8(..4) == 0 { Timestamp::MIN } else { start };
                let bundle = builder.initial_bundle(id, earliest).unwrap();
                node.bundles.insert(bundle.id(), pending(earliest, Timestamp::MAX));
                bundles.push(bundle);
            }
        }
        let (engine, propagator) = match threaded {
            true => (builder.start().unwrap(), None),
            false => builder.inline().map(|(engine, inline)| (engine, Some(inline))).unwrap(),
        };
        let mut run = Self {
            rng,
            model: Model { now: Timestamp::MIN, nodes },
            committers: [engine.committer(), engine.committer()],
            readers: ids.iter().map(|&id| engine.reader(id).unwrap()).collect(),
            engine,
            graph,
            clock,
            readings: Vec::new(),
            ids,
            bundles,
            deliveries: Vec::new(),
            met: BTreeSet::new(),
            propagator,
            commits: 0,
            unwalked: 0,
            seed,
            log,
        };
        run.compare();
        run
    }

    pub fn node_of(&self, id: TransformId) -> usize {
        self.ids.iter().position(|&other| other == id).unwrap()
    }

    pub fn meet(&mut self, situation: &'static str, happened: bool) {
        if happened {
            self.met.insert(situation);
        }
    }

    pub fn set_clock(&mut self, now: Timestamp) {
        self.log.push(format!("clock {}", now.as_millis()));
        self.clock.set(now);
        self.walk();
    }

    pub fn walk(&mut self) {
        match &self.propagator {
            Some(propagator) if self.rng.bool() => drop(propagator.step().unwrap()),
            _ => self.engine.flush().unwrap(),
        }
        self.compare();
    }

    /// Time goes on from every earlier reading, at a quarter of the steady clock's speed.
    fn processing_time(&mut self) -> Timestamp {
        let steady = self.engine.clock().steady().as_millis();
        self.readings.push((self.clock.now().as_millis(), steady));
        self.readings.dedup();
        let from_each = self.readings.iter().map(|(now, then)| now + (steady - then) / 4);
        Timestamp::from_millis(from_each.max().unwrap())
    }

    /// Walks the model, where the engine has just walked.
    pub fn compare(&mut self) {
        self.log.push("walk".into());
        self.unwalked = 0;
        let now = self.processing_time();
        self.model.walk(now);
        let snapshot = self.engine.snapshot();
        for (index, node) in self.model.nodes.iter().enumerate() {
            let id = self.ids[index];
            if node.retired && node.marks.done {
                assert_eq!(self.engine.watermarks(id), Err(Error::ForeignId), "t{index} has left");
                assert!(self.readers[index].get().is_done(), "t{index}'s reader");
                continue;
            }
            assert_eq!(marks(self.engine.watermarks(id).unwrap()), node.marks, "t{index}");
            assert_eq!(marks(snapshot.watermarks(id).unwrap()), node.marks, "t{index}'s snapshot");
            assert_eq!(marks(self.readers[index].get()), node.marks, "t{index}'s reader");
            let stats = self.engine.transform_stats(id).unwrap();
            assert_eq!(
                [stats.pending_bundles, stats.holds, stats.timers].map(|count| count as usize),
                [node.bundles.len(), node.holds.len(), node.live_timers().count()],
                "t{index}'s bundles, holds and timers"
            );
            let outputs = node.producers.iter().map(|&p| self.model.nodes[p].marks.output);
            if outputs.min().is_some_and(|least| least < node.marks.input) {
                self.met.insert(if node.marks.idle { "all idle" } else { "idle input passed" });
            }
        }
        assert_eq!(self.engine.is_done(), self.model.nodes.iter().all(|node| node.marks.done));
        assert_eq!(snapshot.processing_time(), self.model.now);
        assert_eq!(self.engine.stats().commits, self.commits);
    }

    /// Sends one commit, or several as a batch.
    pub fn commit(&mut self, work: Vec<(Subject, Plan)>) {
        let (mut commits, mut plans) = (Vec::new(), Vec::new());
        for (subject, plan) in work {
            self.log.push(format!("{subject:?} {plan:?}"));
            let node = &mut self.model.nodes[plan.node];
            let completed = match &subject {
                Subject::Bundle(bundle) => node.bundles.remove(&bundle.id()),
                Subject::Delivery(_) => node.deliveries.remove(&plan.key).and(None),
                Subject::Nothing => None,
            };
            commits.push(self.build(subject, &plan));
            plans.push((plan, completed));
        }
        let committer = &mut self.committers[self.rng.usize(..2)];
        let (mut outputs, mut remainders) = (Vec::new(), Vec::new());
        if commits.len() == 1 && self.rng.bool() {
            let mut made = committer.commit(commits.remove(0)).unwrap();
            outputs.extend(made.by_ref());
            remainders.extend(made.take_remainder());
        } else {
            let mut batch = commits.into_iter().collect();
            committer.commit_batch(&mut batch).unwrap();
            (outputs, remainders) = (batch.outputs, batch.remainders);
        }
        self.commits += plans.len() as u64;
        self.unwalked += plans.len();
        let (mut outputs, mut remainders) = (outputs.into_iter(), remainders.into_iter());
        for (plan, completed) in plans {
            self.apply(plan, completed, &mut outputs, &mut remainders);
        }
        assert_eq!((outputs.len(), remainders.len()), (0, 0), "tokens for nothing");
        if self.propagator.is_none() || self.unwalked > MOST_UNWALKED {
            self.walk();
        }
    }

    fn build(&self, subject: Subject, plan: &Plan) -> Commit<u32> {
        let mut commit = match subject {
            Subject::Bundle(bundle) => Commit::completing(bundle),
            Subject::Delivery(delivery) => Commit::finishing(delivery),
            Subject::Nothing => Commit::on(self.ids[plan.node]),
        };
        commit = plan.key.into_iter().fold(commit, Commit::key);
        commit = plan.remainder.into_iter().fold(commit, Commit::remainder);
        commit = plan.partition.as_deref().into_iter().fold(commit, Commit::partition);
        commit = plan.outputs.iter().fold(commit, |commit, &(to, at)| commit.output(to, at));
        commit = if plan.idle { commit.idle() } else { commit };
        plan.changes.iter().fold(commit, |commit, change| match *change {
            Change::Hold(Timestamp::MAX) => commit.release_hold(),
            Change::Hold(at) => commit.hold(at),
            Change::Set(timer) => commit.set_timer(timer),
            Change::Delete(timer) => commit.delete_timer(timer),
        })
    }

    fn apply(
        &mut self,
        plan: Plan,
        completed: Option<Pending>,
        outputs: &mut impl Iterator<Item = Bundle>,
        remainders: &mut impl Iterator<Item = Bundle>,
    ) {
        let stamp = self.model.nodes[plan.node].marks.sync_output;
        let mut expected = Vec::new();
        for &(collection, earliest) in &plan.outputs {
            for &consumer in self.graph.consumers(collection) {
                expected.push((outputs.next(), self.node_of(consumer), pending(earliest, stamp)));
            }
        }
        if let Some(earliest) = plan.remainder {
            let (idle, partition) = (plan.idle, plan.partition);
            let pending = Pending { earliest, idle, partition, ..completed.unwrap() };
            expected.push((remainders.next(), plan.node, pending));
        }
        for (token, index, pending) in expected {
            let token = token.expect("a token for each output and remainder");
            assert_eq!((token.transform(), token.earliest()), (self.ids[index], pending.earliest));
            self.meet("late bundle", pending.earliest < self.model.nodes[index].marks.input);
            let earlier = self.model.nodes[index].bundles.insert(token.id(), pending);
            assert!(earlier.is_none(), "{token:?} has the id of another");
            self.bundles.push(token);
        }
        let node = &mut self.model.nodes[plan.node];
        for change in plan.changes {
            match change {
                Change::Hold(at) => node.hold(plan.key, at),
                Change::Set(timer) => node.set(plan.key, timer),
                Change::Delete(timer) => node.delete(plan.key, timer),
            }
        }
    }

    pub fn take(&mut self, limit: usize) {
        let taken = self.engine.take_timers(limit).unwrap();
        self.compare();
        self.log.push(format!("take {limit}: {taken:?}"));
        let mut due = self.model.due();
        let ready = due.len() + self.redeliveries();
        assert_eq!(taken.len(), ready.min(limit), "of {due:?}");
        self.meet("limited take", (1..ready).contains(&limit));

        let entries = |&group: &(usize, Key), timers: &[Timer]| -> Vec<_> {
            timers.iter().map(|timer| (timer.domain(), timer.at(), group)).collect()
        };
        let mut line: BTreeSet<_> = due.iter().flat_map(|(g, timers)| entries(g, timers)).collect();
        for delivery in taken {
            let group @ (index, key) =
                (self.node_of(delivery.transform()), delivery.key().copied());
            if let Some((timers, token)) = self.model.nodes[index].deliveries.get_mut(&key) {
                assert_eq!((delivery.timers(), *token), (&timers[..], Token::Reclaimed));
                *token = Token::Held;
                self.met.insert("redelivery");
            } else {
                let timers = due.remove(&group).unwrap_or_default();
                assert_eq!(delivery.timers(), timers, "{delivery:?}");
                // Times of different domains do not compare, so it is enough to lead in one.
                let leads = timers.iter().any(|timer| {
                    let first = line.range((timer.domain(), Timestamp::MIN, (0, None))..).next();
                    first.is_some_and(|&(_, at, _)| at == timer.at())
                });
                assert!(leads, "{delivery:?} is ahead of an earlier one in {due:?}");
                entries(&group, &timers).iter().for_each(|entry| _ = line.remove(entry));
                self.meet("huge delivery", timers.len() > 100);
                self.model.fire(index, key, timers);
            }
            self.deliveries.push(delivery);
        }
    }

    fn redeliveries(&self) -> usize {
        let open = self.model.nodes.iter().flat_map(|node| node.deliveries.values());
        open.filter(|(_, token)| *token == Token::Reclaimed).count()
    }

    pub fn ask_whether_timers_are_due(&mut self) {
        self.walk();
        let mut wait = self.engine.when_timers_due();
        self.walk();
        let due = !self.model.due().is_empty() || self.redeliveries() > 0;
        if due || self.engine.is_done() {
            wait.wait().unwrap();
        } else {
            assert_eq!(wait.wait_timeout(std::time::Duration::ZERO), Err(Error::TimedOut));
        }
    }

    pub fn drop_token(&mut self, subject: Subject) {
        self.log.push(format!("drop {subject:?}"));
        match subject {
            Subject::Bundle(bundle) => {
                let index = self.node_of(bundle.transform());
                self.model.nodes[index].bundles.get_mut(&bundle.id()).unwrap().dropped = true;
            }
            Subject::Delivery(delivery) => {
                let (index, key) = (self.node_of(delivery.transform()), delivery.key().copied());
                self.model.nodes[index].deliveries.get_mut(&key).unwrap().1 = Token::Dropped;
            }
            Subject::Nothing => {}
        }
    }

    pub fn reclaim(&mut self) {
        self.walk();
        self.count_dropped();
        self.log.push("reclaim".into());
        for token in self.engine.reclaim().unwrap() {
            let index = self.node_of(token.transform());
            let bundle = self.model.nodes[index].bundles.get_mut(&token.id()).unwrap();
            assert_eq!((bundle.earliest, bundle.dropped), (token.earliest(), true));
            bundle.dropped = false;
            self.bundles.push(token);
            self.met.insert("reclaimed bundle");
        }
        let open = self.model.nodes.iter_mut().flat_map(|node| node.deliveries.values_mut());
        open.filter(|open| open.1 == Token::Dropped).for_each(|open| open.1 = Token::Reclaimed);
        assert!(self.model.nodes.iter().all(|node| node.dropped_tokens() == 0), "not reclaimed");
        self.count_dropped();
    }

    fn count_dropped(&self) {
        for (node, &id) in self.model.nodes.iter().zip(&self.ids) {
            let counted = self.engine.transform_stats(id).map_or(0, |stats| stats.dropped_tokens);
            assert_eq!(counted as usize, node.dropped_tokens());
        }
    }

    /// Requires the cause to exist, to be upstream, and to hold the watermark all by itself.
    pub fn explain(&mut self, asked: usize) -> Option<Explanation<u32>> {
        let explanation = match self.engine.explain(self.ids[asked]).wait() {
            Err(Error::ForeignId) if self.model.nodes[asked].retired => return None,
            explained => explained.unwrap(),
        };
        self.compare();
        let watermark = self.model.nodes[asked].marks.output;
        let done = self.model.nodes[asked].marks.done;
        assert_eq!(explanation.is_none(), done, "t{asked}: {explanation:?}");
        let explanation = explanation?;
        assert_eq!(explanation.watermark(), watermark);

        let cause = explanation.cause();
        let path: Vec<_> = explanation.path().iter().map(|&id| self.node_of(id)).collect();
        assert_eq!((self.ids[path[0]], path[path.len() - 1]), (cause.transform(), asked));
        for edge in path.windows(2) {
            assert!(self.model.nodes[edge[1]].producers.contains(&edge[0]), "{explanation}");
        }

        let mut alone = self.model.clone();
        alone.nodes.iter_mut().for_each(Node::clear);
        let (node, kept) = (&self.model.nodes[path[0]], &mut alone.nodes[path[0]]);
        let key = cause.key().copied();
        let (situation, at) = match cause.kind() {
            RestraintKind::Bundle | RestraintKind::Partition => {
                let id = cause.bundle().unwrap();
                let bundle = node.bundles.get(&id).expect("the bundle is pending");
                assert_eq!(cause.is_dropped(), bundle.dropped, "{explanation}");
                assert_eq!(cause.partition(), bundle.partition.as_deref());
                assert_eq!(cause.kind() == RestraintKind::Partition, bundle.partition.is_some());
                kept.bundles.insert(id, bundle.clone());
                (if bundle.idle { "idle cause" } else { "bundle cause" }, bundle.earliest)
            }
            RestraintKind::Hold => {
                kept.hold(key, cause.at());
                ("hold cause", *node.holds.get(&key).expect("the key has a hold"))
            }
            _ => {
                let timer = cause.timer().unwrap();
                let name = (key, timer.domain(), timer.namespace(), timer.id());
                let armed = node.armed.get(&name) == Some(&timer) && !cause.is_dropped();
                let fired = node.deliveries.get(&key).is_some_and(|(timers, token)| {
                    timers.contains(&timer) && cause.is_dropped() == (*token == Token::Dropped)
                });
                assert!(armed || fired, "no such timer: {explanation}");
                kept.set(key, timer);
                ("timer cause", restraint(&timer))
            }
        };
        assert_eq!(cause.at(), at, "{explanation}");
        alone.walk(alone.now);
        assert_eq!(alone.nodes[asked].marks.output, watermark, "no restraint: {explanation}");
        assert!(!alone.nodes[asked].marks.done, "no restraint: {explanation}");
        self.met.insert(situation);
        self.meet("dropped cause", cause.is_dropped());
        self.meet("distant cause", path.len() > 2);
        Some(explanation)
    }
}

pub fn pending(earliest: Timestamp, stamp: Timestamp) -> Pending {
    Pending { earliest, stamp, idle: false, partition: None, dropped: false }
}

impl Drop for Run {
    fn drop(&mut self) {
        if thread::panicking() {
            let last = &self.log[self.log.len().saturating_sub(40).max(1)..];
            let (seed, producers) = (self.seed, &self.log[0]);
            eprintln!("seed {seed}, producers {producers}, last steps:\n{}", last.join("\n"));
        }
    }
}
