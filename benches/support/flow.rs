//! The workload that every contender runs.
//!
//! A source has positions, with rising times. Committing one emits a bundle at its time and moves
//! it on. Committing a bundle passes it to the next transform, until a sink takes it. Each thread
//! works through its own positions and bundles in turn, and about 1,000 are in flight in all.

use std::collections::VecDeque;

use waterline::{Bundle, CollectionId, Commit, Committer, Engine, Graph, Timestamp, TransformId};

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
}

impl Load<'_> {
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

    /// Does one thread's share of the commits, and returns what is still in flight.
    pub fn drive<W: Worker>(&self, worker: &mut W, start: Vec<W::Token>) -> VecDeque<W::Token> {
        let stride = (self.positions_each() * self.threads) as i64;
        let mut queue = VecDeque::from(start);
        let mut left = self.commits / self.threads;
        while left > 0 {
            let batch = self.batch.min(queue.len()).min(left);
            for _ in 0..batch {
                let Some(token) = queue.pop_front() else { break };
                let (transform, time) = W::place(&token);
                let turn = ((time as u64 + transform as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    >> 63) as usize;
                let output = self.shape.routes[transform].map(|ways| ways[turn]);
                let remainder = (transform < self.shape.sources).then_some(time + stride);
                worker.add(token, output, remainder, &mut queue);
            }
            worker.submit(&mut queue);
            left -= batch;
        }
        queue
    }
}

/// One thread's way of committing to a contender.
pub trait Worker {
    type Token;

    /// A token's transform and time.
    fn place(token: &Self::Token) -> (usize, i64);

    /// Completes `token`, with an output at its time on (edge, consumer), and a remainder. The new
    /// tokens go on the back of `queue`, in that order, now or in `submit`.
    fn add(
        &mut self,
        token: Self::Token,
        output: Option<(u32, u32)>,
        remainder: Option<i64>,
        queue: &mut VecDeque<Self::Token>,
    );

    fn submit(&mut self, queue: &mut VecDeque<Self::Token>);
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

    pub fn singly(&self) -> Singly<'_> {
        Singly { committer: self.engine.committer(), collections: &self.collections }
    }

    pub fn batched(&self) -> Batched<'_> {
        Batched { singly: self.singly(), commits: Vec::new(), bundles: Vec::new() }
    }
}

/// Commits to the engine one at a time.
pub struct Singly<'a> {
    committer: Committer<u64>,
    collections: &'a [CollectionId],
}

impl Singly<'_> {
    #[inline(always)]
    fn commit(&self, token: Bundle, output: Option<(u32, u32)>, rest: Option<i64>) -> Commit<u64> {
        let time = token.earliest();
        let mut commit = Commit::completing(token);
        if let Some((edge, _)) = output {
            commit = commit.output(self.collections[edge as usize], time);
        }
        if let Some(rest) = rest {
            commit = commit.remainder(Timestamp::from_millis(rest));
        }
        commit
    }
}

impl Worker for Singly<'_> {
    type Token = Bundle;

    fn place(token: &Bundle) -> (usize, i64) {
        (token.transform().index(), token.earliest().as_millis())
    }

    #[inline]
    fn add(
        &mut self,
        token: Bundle,
        output: Option<(u32, u32)>,
        rest: Option<i64>,
        queue: &mut VecDeque<Bundle>,
    ) {
        let commit = self.commit(token, output, rest);
        for bundle in self.committer.commit(commit).unwrap() {
            queue.push_back(bundle);
        }
    }

    fn submit(&mut self, _: &mut VecDeque<Bundle>) {}
}

/// Commits to the engine in batches.
pub struct Batched<'a> {
    singly: Singly<'a>,
    commits: Vec<Commit<u64>>,
    bundles: Vec<Bundle>,
}

impl Worker for Batched<'_> {
    type Token = Bundle;

    fn place(token: &Bundle) -> (usize, i64) {
        Singly::place(token)
    }

    #[inline]
    fn add(
        &mut self,
        token: Bundle,
        output: Option<(u32, u32)>,
        rest: Option<i64>,
        _: &mut VecDeque<Bundle>,
    ) {
        self.commits.push(self.singly.commit(token, output, rest));
    }

    fn submit(&mut self, queue: &mut VecDeque<Bundle>) {
        self.singly.committer.commit_batch(&mut self.commits, &mut self.bundles).unwrap();
        queue.extend(self.bundles.drain(..));
    }
}
