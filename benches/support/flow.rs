//! The workload that every contender runs.
//!
//! A source has positions, with rising times. Committing one emits a bundle at its time and moves
//! it on. Committing a bundle passes it to the next transform, until a sink takes it. Each thread
//! works through its own positions and bundles in turn, and about 1,000 are in flight in all.

use waterline::{
    Batch, Bundle, CollectionId, Commit, Committer, Engine, Graph, Timer, Timestamp, TransformId,
};

const IN_FLIGHT: usize = 1000;

/// A graph as plain numbers, which each contender builds in its own way.
#[derive(Clone)]
pub struct Shape {
    /// Each transform's consumers, by index. Each edge is a collection, numbered in this order.
    pub consumers: Vec<Vec<usize>>,
    /// The first transforms are the sources.
    pub sources: usize,
    /// How many transforms a bundle passes through.
    depth: usize,
    /// By transform, the two (edge, consumer) pairs that a bundle may leave by.
    routes: Vec<Option<[(u32, u32); 2]>>,
}

impl Shape {
    fn new(consumers: Vec<Vec<usize>>, sources: usize, depth: usize) -> Self {
        let mut edges = 0..;
        let routes = consumers.iter().map(|consumers| {
            let ways: Vec<_> =
                consumers.iter().map(|&c| (edges.next().unwrap(), c as u32)).collect();
            Some([*ways.first()?, *ways.last()?])
        });
        Self { routes: routes.collect(), consumers, sources, depth }
    }

    pub fn chain(length: usize) -> Self {
        Self::new((1..=length).map(|next| (next..length).take(1).collect()).collect(), 1, length)
    }

    /// Each transform feeds two of the next layer. Watermarks go to both, and each bundle to one.
    pub fn layers(depth: usize, width: usize) -> Self {
        let consumers = |index: usize| {
            let next = (index / width + 1) * width;
            let pair = [next + index % width, next + (index + 1) % width];
            if next < depth * width { pair.to_vec() } else { Vec::new() }
        };
        Self::new((0..depth * width).map(consumers).collect(), width, depth)
    }

    /// Adds chains of ten, which get no commits, and whose sources never move.
    pub fn among_quiet(mut self, transforms: usize) -> Self {
        let first = self.consumers.len();
        let chain = |i: usize| if i % 10 == 9 { vec![] } else { vec![first + i + 1] };
        self.consumers.extend((0..transforms).map(chain));
        Self::new(self.consumers, self.sources, self.depth)
    }

    /// The transforms that bundles reach, less the sources.
    pub fn downstream(&self) -> std::ops::Range<usize> {
        self.sources..self.sources * self.depth
    }

    /// Each transform's input edges and output edges.
    pub fn edges(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut ends = vec![(Vec::new(), Vec::new()); self.consumers.len()];
        let pairs =
            self.consumers.iter().enumerate().flat_map(|(p, to)| to.iter().map(move |&c| (p, c)));
        for (edge, (producer, consumer)) in pairs.enumerate() {
            ends[producer].1.push(edge);
            ends[consumer].0.push(edge);
        }
        ends
    }
}

/// One run's parameters.
#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub shape: &'a Shape,
    pub threads: usize,
    pub batch: usize,
    pub commits: usize,
    /// If not zero, each commit also changes one of so many keys. In a batch it moves the key's hold,
    /// and singly its hold or its timer in turn.
    pub keys: u64,
}

/// Gives each commit of a keyed load its key, and says whether it moves a timer rather than a hold.
#[derive(Clone, Copy)]
pub struct Keys {
    count: u64,
    next: u64,
}

impl Keys {
    pub fn new(count: u64) -> Self {
        Self { count, next: 0 }
    }

    #[inline]
    pub fn take(&mut self) -> (u64, bool) {
        let key = self.next;
        self.next = if key + 1 == self.count { 0 } else { key + 1 };
        (key, key % 2 == 1)
    }
}

impl<'a> Load<'a> {
    pub fn new(shape: &'a Shape, threads: usize, batch: usize, commits: usize) -> Self {
        Self { shape, threads, batch, commits, keys: 0 }
    }

    /// The commits that are made: the same number on each thread.
    pub fn total(&self) -> usize {
        self.commits / self.threads * self.threads
    }

    /// Many threads need more in flight, for each to be able to fill a batch.
    fn positions_each(&self) -> usize {
        (IN_FLIGHT / self.threads).max(self.batch).div_ceil(self.shape.depth)
    }

    /// The (source, time) positions that `thread` starts with.
    pub fn positions(&self, thread: usize) -> impl Iterator<Item = (usize, i64)> {
        let all = (0..self.positions_each()).map(move |i| i * self.threads + thread);
        all.map(|position| (position % self.shape.sources, position as i64))
    }

    /// Says what to commit for a token.
    pub fn steps<W: Worker>(&self) -> impl Fn(W::Token) -> Step<W::Token> + Copy {
        let stride = (self.positions_each() * self.threads) as i64;
        let (routes, sources) = (&self.shape.routes[..], self.shape.sources);
        move |token| {
            let (transform, time) = W::place(&token);
            let coin = (time as u64 + transform as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63;
            let output = routes[transform].as_ref().map(|ways| ways[coin as usize]);
            Step { token, output, remainder: (transform < sources).then_some(time + stride) }
        }
    }

    /// Does one thread's share of the commits, and returns what is still in flight.
    pub fn drive<W: Worker>(&self, worker: &mut W, start: Vec<W::Token>) -> Vec<W::Token> {
        let step = self.steps::<W>();
        let (mut now, mut next, mut remainders) = (start, Vec::new(), Vec::new());
        let mut left = self.commits / self.threads;
        while left > 0 {
            if now.len() < self.batch {
                next.append(&mut now);
                std::mem::swap(&mut now, &mut next);
            }
            let batch = self.batch.min(now.len()).min(left);
            worker.commit(now.drain(now.len() - batch..).map(step), &mut next, &mut remainders);
            if !remainders.is_empty() {
                next.append(&mut remainders);
            }
            left -= batch;
        }
        now.append(&mut next);
        now
    }
}

/// One commit: it completes `token`, with an output at the token's time, and a remainder.
pub struct Step<T> {
    pub token: T,
    /// The edge and the consumer.
    pub output: Option<(u32, u32)>,
    pub remainder: Option<i64>,
}

/// One thread's way of committing to a contender.
pub trait Worker {
    type Token;

    /// A token's transform and time.
    fn place(token: &Self::Token) -> (usize, i64);

    /// Commits one batch, and appends the tokens that it makes to `outputs` and `remainders`.
    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<Self::Token>>,
        outputs: &mut Vec<Self::Token>,
        remainders: &mut Vec<Self::Token>,
    );
}

/// An engine with default settings, ready for a load.
pub struct Setup {
    pub engine: Engine<u64>,
    pub transforms: Vec<TransformId>,
    pub collections: Vec<CollectionId>,
    /// By thread.
    pub positions: Vec<Vec<Bundle>>,
    _quiet: Vec<Bundle>,
}

impl Setup {
    pub fn start(load: Load<'_>) -> Self {
        Self::new(load, |builder| builder.start().unwrap())
    }

    pub fn new(
        load: Load<'_>,
        start: impl FnOnce(waterline::EngineBuilder<u64>) -> Engine<u64>,
    ) -> Self {
        let edges = load.shape.edges();
        let mut graph = Graph::builder();
        let count = edges.iter().map(|ends| ends.1.len()).sum();
        let collections: Vec<_> =
            (0..count).map(|i: usize| graph.collection(i.to_string())).collect();
        let ids = |edges: &[usize]| edges.iter().map(|&edge| collections[edge]).collect::<Vec<_>>();
        let transforms: Vec<_> = (edges.iter().enumerate())
            .map(|(i, ends)| graph.transform(i.to_string(), &ids(&ends.0), &ids(&ends.1)))
            .collect();

        let mut builder = Engine::builder(graph.build().unwrap());
        let mut position = |(source, time): (usize, i64)| {
            builder.initial_bundle(transforms[source], Timestamp::from_millis(time)).unwrap()
        };
        let positions = (0..load.threads).map(|t| load.positions(t).map(&mut position).collect());
        let positions = positions.collect();
        let quiet = (load.shape.sources..edges.len()).filter(|&index| edges[index].0.is_empty());
        let _quiet = quiet.map(|source| position((source, 0))).collect();
        Self { engine: start(builder), transforms, collections, positions, _quiet }
    }

    /// Does one thread's share of `load`, with a committer of its own.
    pub fn drive(&self, load: Load<'_>, start: Vec<Bundle>) -> Vec<Bundle> {
        let (batch, mut keys) = (Batch::new(), Keys::new(load.keys));
        match (load.batch, load.keys) {
            (1, 0) => load.drive(&mut self.singly(), start),
            (1, _) => {
                let more = |commit: Commit<u64>, at| match keys.take() {
                    (key, true) => commit.key(key).set_timer(Timer::event(at)),
                    (key, false) => commit.key(key).hold(at),
                };
                load.drive(&mut self.singly_with(more), start)
            }
            (_, 0) => load.drive(&mut Batched { singly: self.singly(), batch }, start),
            (_, _) => {
                let more = |commit: Commit<u64>, at| commit.key(keys.take().0).hold(at);
                load.drive(&mut Batched { singly: self.singly_with(more), batch }, start)
            }
        }
    }

    pub fn singly(&self) -> Singly<'_, impl More + use<>> {
        self.singly_with(|commit, _| commit)
    }

    fn singly_with<F: More>(&self, more: F) -> Singly<'_, F> {
        Singly { committer: self.engine.committer(), collections: &self.collections, more }
    }
}

/// Adds to each commit, given its time.
pub trait More: FnMut(Commit<u64>, Timestamp) -> Commit<u64> + Send {}

impl<F: FnMut(Commit<u64>, Timestamp) -> Commit<u64> + Send> More for F {}

/// Commits to the engine one at a time.
pub struct Singly<'a, F> {
    committer: Committer<u64>,
    collections: &'a [CollectionId],
    more: F,
}

#[inline(always)]
fn commit_for(step: Step<Bundle>, collections: &[CollectionId]) -> Commit<u64> {
    let output = step.output.map(|(edge, _)| (collections[edge as usize], step.token.earliest()));
    let mut commit = Commit::completing(step.token);
    if let Some((collection, time)) = output {
        commit = commit.output(collection, time);
    }
    if let Some(time) = step.remainder {
        commit = commit.remainder(Timestamp::from_millis(time));
    }
    commit
}

impl<F: More> Worker for Singly<'_, F> {
    type Token = Bundle;

    fn place(token: &Bundle) -> (usize, i64) {
        (token.transform().index(), token.earliest().as_millis())
    }

    #[inline]
    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<Bundle>>,
        outputs: &mut Vec<Bundle>,
        remainders: &mut Vec<Bundle>,
    ) {
        for step in batch {
            let time = step.token.earliest();
            let commit = (self.more)(commit_for(step, self.collections), time);
            let mut bundles = self.committer.commit(commit).unwrap();
            if let Some(remainder) = bundles.take_remainder() {
                remainders.push(remainder);
            }
            for output in bundles {
                outputs.push(output);
            }
        }
    }
}

/// Commits to the engine in batches.
struct Batched<'a, F> {
    singly: Singly<'a, F>,
    batch: Batch<u64>,
}

impl<F: More> Worker for Batched<'_, F> {
    type Token = Bundle;

    fn place(token: &Bundle) -> (usize, i64) {
        Singly::<F>::place(token)
    }

    #[inline]
    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<Bundle>>,
        outputs: &mut Vec<Bundle>,
        remainders: &mut Vec<Bundle>,
    ) {
        let collections = self.singly.collections;
        self.batch.commits.extend(batch.map(|step| {
            let time = step.token.earliest();
            (self.singly.more)(commit_for(step, collections), time)
        }));
        // Lent for the call, so that the new tokens land where the rivals put theirs.
        std::mem::swap(&mut self.batch.outputs, outputs);
        self.singly.committer.commit_batch(&mut self.batch).unwrap();
        std::mem::swap(&mut self.batch.outputs, outputs);
        remainders.append(&mut self.batch.remainders);
    }
}
