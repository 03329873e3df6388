//! Carries out the lines of a trace on an engine, and compares its answers.
//!
//! A plain trace runs on an ordinary engine, with a flush after each line. A recording needs the
//! walks to run where they did and nowhere else, so its engine walks only when the manual clock is
//! set, and readings between walks go straight to the tracker.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde::Serialize;

use super::error::Fault;
use super::format::{
    Change, CommitLine, Group, Initial, Line, Marks, NamedTimer, Time, Transform, json,
};
use super::names::TimerNames;
use super::work::Work;
use crate::engine::{Batch, Commit, Committer, Delivery, Engine, Hooks};
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::{ManualClock, Timestamp};
use crate::tracker::IdleRule;

#[derive(Debug)]
pub(super) struct Player {
    /// First, so that it has stopped before the tokens are dropped, and warns of none.
    pub(super) engine: Engine<String>,
    committer: Committer<String>,
    clock: ManualClock,
    now: Timestamp,
    recorded: bool,
    /// Whether anything has changed since the last walk.
    stale: bool,
    /// Newest first.
    unsettled: VecDeque<Unsettled>,
    pub(super) work: Work,
    pub(super) timers: TimerNames,
    /// How many values have been compared.
    pub(super) compared: u64,
}

/// A change to the graph that commits may not yet know of.
#[derive(Debug)]
struct Unsettled {
    graph_before: Graph,
    retired: BTreeSet<TransformId>,
}

pub(super) fn build_graph(transforms: &[Transform], recorded: bool) -> Result<Graph, Fault> {
    let mut builder = Graph::builder();
    let mut collections = HashMap::new();
    for transform in transforms {
        let [inputs, outputs] = [&transform.inputs, &transform.outputs].map(|names| {
            let id = |name| *collections.entry(name).or_insert_with(|| builder.collection(name));
            names.iter().map(id).collect::<Vec<_>>()
        });
        builder.transform(&transform.name, &inputs, &outputs);
    }
    let graph = builder.build().map_err(Fault::illegal)?;
    // A recording lists transforms as they were declared, since that order settles ties
    // in an explanation.
    match graph.transforms().iter().enumerate().find(|(rank, id)| *rank != id.index()) {
        Some((rank, _)) if !recorded => Err(Fault::Illegal(format!(
            "`{}` is listed before one of its producers; put producers first",
            transforms[rank].name
        ))),
        _ => Ok(graph),
    }
}

fn find(graph: &Graph, name: &str) -> Result<TransformId, Fault> {
    graph.transform(name).ok_or_else(|| Fault::Illegal(format!("there is no transform `{name}`")))
}

fn find_collection(graph: &Graph, name: &str) -> Result<CollectionId, Fault> {
    graph.collection(name).ok_or_else(|| Fault::Illegal(format!("there is no collection `{name}`")))
}

impl Player {
    pub(super) fn start(
        graph: Graph,
        now: Timestamp,
        version: Option<u64>,
        bundles: Vec<Initial>,
    ) -> Result<Self, Fault> {
        let recorded = version.is_some();
        let clock = ManualClock::new(now);
        let mut builder = Engine::builder(graph.clone()).clock(clock.clone());
        if recorded {
            let idle_rule =
                if version == Some(1) { IdleRule::Counted } else { IdleRule::PassedOver };
            builder = builder.for_replay(idle_rule);
        }
        let mut work = Work::new(graph.clone(), recorded);
        for Initial { id, transform, min, sync, key } in bundles {
            let token = builder.stamped_initial_bundle(find(&graph, &transform)?, min.0, sync.0)?;
            work.add_bundle(id, key, [token])?;
        }
        let engine = builder.start()?;
        Ok(Self {
            committer: engine.committer(),
            engine,
            clock,
            now,
            recorded,
            stale: false,
            unsettled: VecDeque::new(),
            work,
            timers: TimerNames::new(),
            compared: 0,
        })
    }

    pub(super) fn play(&mut self, line: Line) -> Result<(), Fault> {
        match line {
            Line::Graph { .. } => return Err(Fault::illegal("`graph` must be the first line")),
            Line::Initialize { .. } => {
                return Err(Fault::illegal("`initialize` must be the second line"));
            }
            Line::Commit(commit) => self.commit(*commit)?,
            Line::Clock { now } => self.set_clock(now)?,
            Line::Check { expect } => self.check(expect.unwrap_or_default())?,
            Line::Fire { limit, sharded, expect } => self.fire(limit, sharded, expect)?,
            Line::Walk {} => self.walk()?,
            Line::Drop { transform, bundle, key } => {
                let at = find(&self.work.graph, &transform)?;
                match bundle {
                    Some(id) => drop(self.work.take_bundle(at, id)?),
                    None => drop(self.work.take_delivery(at, &key)?),
                }
                // That completes the work of a transform that has been cancelled.
                if self.work.graph.is_retiring(at) {
                    self.engine.flush()?;
                    self.stale = true;
                }
            }
            Line::Unclaimed { transform, key, redelivery } => {
                let at = find(&self.work.graph, &transform)?;
                Hooks(&self.engine).unclaim(self.work.take_delivery(at, &key)?, redelivery)?;
                self.stale = true;
            }
            Line::Change { retire, add, bundles } => self.change(&retire, &add, bundles)?,
            Line::Settle { cancel } => {
                let cancelled = cancel.iter().map(|name| find(&self.work.graph, name));
                let cancelled: Vec<_> = cancelled.collect::<Result<_, _>>()?;
                if let Some(&id) = cancelled.iter().find(|&&id| !self.work.graph.is_retiring(id)) {
                    let name = self.work.graph.label(id);
                    return Err(Fault::Illegal(format!(
                        "`{name}` is cancelled, but no change has retired it"
                    )));
                }
                let oldest = self.unsettled.pop_back();
                let oldest =
                    oldest.ok_or_else(|| Fault::illegal("there is no change to settle"))?;
                Hooks(&self.engine).settle(oldest.retired, cancelled)?;
                self.stale = true;
            }
            Line::Reclaim {} => {
                self.engine.reclaim()?.into_iter().for_each(|token| self.work.reclaimed(token));
            }
            Line::Shutdown { how } => {
                Hooks(&self.engine).shut_down(how)?;
                self.stale = true;
            }
        }
        if self.recorded { Ok(()) } else { self.walk() }
    }

    pub(super) fn walk(&mut self) -> Result<(), Fault> {
        if std::mem::take(&mut self.stale) {
            if self.recorded || self.clock.now() != self.now {
                self.clock.set(self.now);
            }
            self.engine.flush()?;
            self.work.graph = self.engine.graph();
        }
        Ok(())
    }

    fn change(
        &mut self,
        retire: &[String],
        add: &[Transform],
        bundles: Vec<Initial>,
    ) -> Result<(), Fault> {
        let (graph, mut change) = (self.work.graph.clone(), self.engine.change_graph());
        let retired = retire.iter().map(|name| find(&graph, name));
        let retired = retired.collect::<Result<BTreeSet<_>, _>>()?;
        for &transform in &retired {
            change.drain(transform);
        }
        let outputs = add.iter().flat_map(|transform| &transform.outputs);
        let new: HashMap<_, _> = outputs.map(|name| (name, change.collection(name))).collect();
        let mut added = HashMap::new();
        for Transform { name, inputs, outputs } in add {
            let [inputs, outputs] = [inputs, outputs].map(|names| {
                let id = |name: &String| {
                    new.get(name).copied().map_or_else(|| find_collection(&graph, name), Ok)
                };
                names.iter().map(id).collect::<Result<Vec<_>, _>>()
            });
            added.insert(name, change.transform(name, &inputs?, &outputs?));
        }
        for Initial { transform, min, .. } in &bundles {
            change.initial_bundle(
                added.get(transform).copied().map_or_else(|| find(&graph, transform), Ok)?,
                min.0,
            );
        }
        for (token, Initial { id, key, .. }) in change.apply().wait()?.into_iter().zip(bundles) {
            self.work.add_bundle(id, key, [token])?;
        }
        self.work.graph = self.engine.graph();
        if self.recorded {
            self.unsettled.push_front(Unsettled { graph_before: graph, retired });
        }
        Ok(())
    }

    fn set_clock(&mut self, Time(now): Time) -> Result<(), Fault> {
        if now < self.now {
            let (from, to) = (json(&Time(self.now)), json(&Time(now)));
            return Err(Fault::Illegal(format!("the clock goes back from {from} to {to}")));
        }
        (self.now, self.stale) = (now, true);
        if self.recorded {
            Hooks(&self.engine).set_clock(now)?;
        }
        Ok(())
    }

    fn commit(&mut self, line: CommitLine) -> Result<(), Fault> {
        let graph = self.work.graph.clone();
        let at = find(&graph, &line.transform)?;
        if line.hold.is_none() && !self.recorded {
            return Err(Fault::illegal(r#"missing field `hold`; write "max" for none"#));
        }
        let went_by = match line.behind.and_then(|behind| behind.checked_sub(1)) {
            None => graph.clone(),
            Some(nth) => (self.unsettled.get(nth).map(|change| change.graph_before.clone()))
                .ok_or_else(|| Fault::illegal("`behind` counts more changes than are unsettled"))?,
        };
        let stamp = Time(self.engine.watermarks(at)?.synchronized_output());

        let mut delivery = self.finished_delivery(at, &line)?.map(Commit::finishing);
        let (mut commit, bundle_key) = match line.completed {
            Some(id) => {
                let (token, key) = self.work.complete(at, id)?;
                if key.is_some() && line.key.is_some() && key != line.key {
                    let (has, named) = (json(&key), json(&line.key));
                    return Err(Fault::Illegal(format!("bundle {id} has key {has}, not {named}")));
                }
                (Commit::completing(token), key)
            }
            None if line.unprocessed.is_some() => {
                return Err(Fault::illegal("`unprocessed` needs a `completed` bundle"));
            }
            None => (delivery.take().unwrap_or_else(|| Commit::on(at)), None),
        };
        let mut copies = Vec::new();
        for output in &line.outputs {
            let collection = find_collection(&graph, &output.collection)?;
            copies.push(went_by.consumers(collection).len());
            commit = commit.output(collection, output.min.0);
        }

        // The engine takes a bundle and a delivery as two commits, which a batch makes one.
        let mut batch: Batch<_> =
            [self.describe(commit, &line)?].into_iter().chain(delivery).collect();
        Hooks::commit_by(&mut self.committer, went_by, &mut batch)?;
        self.stale = true;

        let mut tokens = batch.outputs.into_iter();
        for (output, copies) in line.outputs.iter().zip(copies) {
            self.work.add_bundle(output.id, output.key.clone(), tokens.by_ref().take(copies))?;
        }
        if let Some(rest) = &line.unprocessed {
            self.work.add_bundle(rest.id, bundle_key, batch.remainders)?;
        }
        line.outputs.iter().try_for_each(|output| {
            self.compare(|| format!("`sync` of bundle {}", output.id), output.sync, Some(stamp))
        })
    }

    /// Adds the remainder, the hold and the timers of `line` to `commit`.
    fn describe(
        &mut self,
        mut commit: Commit<String>,
        line: &CommitLine,
    ) -> Result<Commit<String>, Fault> {
        if let Some(rest) = &line.unprocessed {
            commit = commit.remainder(rest.min.0);
            if rest.idle {
                commit = commit.idle();
            }
            if let Some(partition) = &rest.partition {
                commit = commit.partition(partition.as_str());
            }
        }
        if let Some(key) = &line.key {
            commit = commit.key(key.clone());
        }
        if let Some(Time(hold)) = line.hold {
            commit = commit.hold(hold);
        }
        let sets = line.set.iter().map(|timer| (timer, true));
        let deletes = line.delete.iter().map(|timer| (timer, false));
        let others = line.then.iter().map(|change| match change {
            Change::Set(timer) => (timer, true),
            Change::Delete(timer) => (timer, false),
        });
        for (named, set) in sets.chain(deletes).chain(others) {
            let timer = self.timers.number(named);
            if set && timer.at() == Timestamp::MAX {
                // The engine would refuse it too, but by its numbers.
                let timer = json(named);
                return Err(Fault::Illegal(format!("timer {timer} is at the end of time")));
            }
            commit = if set { commit.set_timer(timer) } else { commit.delete_timer(timer) };
        }
        Ok(commit)
    }

    fn finished_delivery(
        &mut self,
        at: TransformId,
        line: &CommitLine,
    ) -> Result<Option<Delivery<String>>, Fault> {
        if line.done.is_empty() {
            return Ok(None);
        }
        let delivery = self.work.take_delivery(at, &line.key)?;
        let group = self.timers.name_all(delivery.timers());
        let mut done: Vec<_> = line.done.iter().cloned().map(NamedTimer::canonical).collect();
        done.sort();
        if done != group {
            return Err(Fault::Illegal(format!(
                "`done` must repeat the whole group of the open delivery, which is {}",
                json(&group)
            )));
        }
        Ok(Some(delivery))
    }

    fn check(&mut self, expect: BTreeMap<String, Marks>) -> Result<(), Fault> {
        let ids = expect.keys().map(|name| find(&self.work.graph, name));
        let ids = ids.collect::<Result<Vec<_>, _>>()?;
        for (id, (name, expected)) in ids.into_iter().zip(expect) {
            let actual = Marks::from(self.engine.watermarks(id)?);
            let name = &name;
            let what = |field: &'static str| move || format!("`{field}` of `{name}`");
            self.compare(what("in"), expected.input, actual.input)?;
            self.compare(what("out"), expected.out, actual.out)?;
            self.compare(what("sync_in"), expected.sync_in, actual.sync_in)?;
            self.compare(what("sync_out"), expected.sync_out, actual.sync_out)?;
            self.compare(what("idle"), expected.idle, actual.idle)?;
            self.compare(what("done"), expected.done, actual.done)?;
        }
        Ok(())
    }

    fn fire(
        &mut self,
        limit: Option<u64>,
        sharded: bool,
        mut expect: Option<Vec<Group>>,
    ) -> Result<(), Fault> {
        let mut keys = Vec::new();
        for group in expect.iter_mut().flatten() {
            keys.push((find(&self.work.graph, &group.transform)?, group.key.clone()));
            group.timers = group.timers.drain(..).map(NamedTimer::canonical).collect();
        }
        self.walk()?;
        let limit = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let limit = if sharded { keys.len() } else { limit };
        if sharded {
            Hooks(&self.engine).put_first(keys)?;
        } else if !keys.is_empty() && keys.len() == limit {
            Hooks(&self.engine).win_ties(keys)?;
        }
        let mut actual = Vec::new();
        for delivery in self.engine.take_timers(limit)? {
            actual.push(Group {
                transform: self.work.graph.label(delivery.transform()).into(),
                key: delivery.key().cloned(),
                timers: self.timers.name_all(delivery.timers()),
            });
            self.work.add_delivery(delivery);
        }
        actual.sort();
        expect.iter_mut().for_each(|groups| groups.sort());
        self.compare(|| "the timers fired".into(), expect, Some(actual))
    }

    fn compare<T: PartialEq + Serialize>(
        &mut self,
        what: impl FnOnce() -> String,
        expected: Option<T>,
        actual: Option<T>,
    ) -> Result<(), Fault> {
        self.compared += u64::from(expected.is_some());
        if expected.is_none() || expected == actual {
            return Ok(());
        }
        Err(Fault::mismatch(what(), &expected, &actual))
    }
}
