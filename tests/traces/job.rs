//! A worker that does everything an engine allows, at random. The checkpoint tests use it too.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use waterline::{
    Bundle, Commit, Committer, Delivery, Engine, EngineBuilder, Graph, ManualClock, TimeDomain,
    Timer, Timestamp,
};

/// Keys that look alike in pairs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Twin(pub u32);

impl fmt::Debug for Twin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "k{}", self.0 / 2)
    }
}

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// Two sources, a diamond, a collection that is read twice and one that is not read, with a consumer
/// declared before its producers.
pub fn graph() -> Graph {
    let mut graph = Graph::builder();
    let [a, b, c, d, unread] = ["a", "b", "c", "d", "unread"].map(|name| graph.collection(name));
    graph.transform("join", &[c, d, d], &[unread]);
    graph.transform("east", &[], &[a]);
    graph.transform("west", &[], &[b]);
    graph.transform("merge", &[a, b], &[c]);
    graph.transform("map", &[a], &[d]);
    graph.build().unwrap()
}

/// An engine in which each of `workers` has a position in each source.
pub fn builder(clock: &ManualClock, workers: usize) -> (EngineBuilder<Twin>, Vec<Vec<Bundle>>) {
    let graph = graph();
    let sources = ["east", "west"].map(|name| graph.transform(name).unwrap());
    let mut builder = Engine::builder(graph).clock(clock.clone());
    let mut positions = || sources.map(|id| builder.initial_bundle(id, ms(0)).unwrap()).into();
    let positions = (0..workers).map(|_| positions()).collect();
    (builder, positions)
}

pub struct Worker {
    pub rng: Rng,
    pub committer: Committer<Twin>,
    pub bundles: Vec<Bundle>,
    pub deliveries: Vec<Delivery<Twin>>,
    /// Whether it also drops tokens, and limits its takes.
    pub erratic: bool,
}

impl Worker {
    pub fn new(engine: &Engine<Twin>, seed: u64, bundles: Vec<Bundle>, erratic: bool) -> Self {
        let (rng, committer) = (Rng::with_seed(seed), engine.committer());
        Self { rng, committer, bundles, deliveries: Vec::new(), erratic }
    }

    pub fn step(&mut self, engine: &Engine<Twin>, clock: &ManualClock) {
        match self.rng.u8(..24) {
            0..3 => clock.advance(Duration::from_millis(self.rng.u64(..8))),
            3..7 => {
                let limit = if self.erratic { self.rng.usize(..3) } else { usize::MAX };
                self.deliveries.extend(engine.take_timers(limit).unwrap());
                self.deliveries.sort_by_key(|it| (it.transform().index(), it.key().copied()));
            }
            7 if self.erratic => drop(pick(&mut self.rng, &mut self.bundles)),
            8 if self.erratic => drop(pick(&mut self.rng, &mut self.deliveries)),
            9 if self.erratic => self.bundles.extend(engine.reclaim().unwrap()),
            _ => {
                let mut batch = waterline::Batch::new();
                for _ in 0..self.rng.u8(1..4) {
                    batch.commits.push(self.commit(&engine.graph(), clock.now().as_millis()));
                }
                self.committer.commit_batch(&mut batch).unwrap();
                self.bundles.extend(batch.outputs.into_iter().chain(batch.remainders));
            }
        }
    }

    /// Event time keeps near the clock, so that watermarks move and timers of every domain fire.
    fn commit(&mut self, graph: &Graph, now: i64) -> Commit<Twin> {
        let rng = &mut self.rng;
        let near = |rng: &mut Rng| ms(now + rng.i64(-6..6));
        let key = Twin(rng.u32(..4));
        let keyed = rng.u8(..4) > 0;
        let with_key = |commit: Commit<Twin>| if keyed { commit.key(key) } else { commit };
        let (at, mut commit) =
            if let Some(delivery) = rng.bool().then(|| pick(rng, &mut self.deliveries)).flatten() {
                (delivery.transform(), Commit::finishing(delivery))
            } else if let Some(bundle) = pick(rng, &mut self.bundles) {
                let at = bundle.transform();
                let mut commit = with_key(Commit::completing(bundle));
                if graph.inputs(at).is_empty() {
                    commit = commit.remainder(near(rng));
                    commit = if rng.u8(..3) == 0 { commit.idle() } else { commit };
                    commit = if rng.bool() { commit.partition("p\"0") } else { commit };
                } else if rng.u8(..8) == 0 {
                    commit = commit.remainder(near(rng));
                }
                (at, commit)
            } else {
                let at = *rng.choice(graph.transforms()).unwrap();
                (at, with_key(Commit::on(at)))
            };
        while rng.u8(..4) == 0 {
            let earliest = if rng.u8(..8) == 0 { Timestamp::MAX } else { near(rng) };
            commit = commit.output(graph.outputs(at)[0], earliest);
        }
        commit = match rng.u8(..6) {
            0 => commit.hold(near(rng)),
            1 => commit,
            _ => commit.release_hold(),
        };
        while rng.u8(..5) < 2 {
            let domains = [TimeDomain::Event, TimeDomain::Processing, TimeDomain::Synchronized];
            let timer = Timer::new(rng.choice(domains).unwrap(), near(rng));
            let timer = timer.with_namespace(rng.i64(-1..1)).with_id(rng.u32(9..11));
            let outputs = [timer.at(), near(rng), Timestamp::MAX];
            let timer = timer.with_output(rng.choice(outputs).unwrap());
            commit =
                if rng.u8(..4) > 0 { commit.set_timer(timer) } else { commit.delete_timer(timer) };
        }
        commit
    }
}

fn pick<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.usize(..items.len())))
}
