//! Small jobs on a manual clock, with transforms and collections called by name.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{pin::Pin, sync::mpsc, thread};

use waterline::{
    Bundle, Bundles, CollectionId, Commit, Committer, Delivery, Engine, EngineBuilder, Error,
    Graph, Key, ManualClock, Propagator, Timer, Timestamp, TransformId, Wait, Watermarks,
};

pub const MIN: Timestamp = Timestamp::MIN;
pub const MAX: Timestamp = Timestamp::MAX;

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// Each transform writes one collection, which has its name. `"join: a b"` reads `a` and `b`.
pub fn graph(transforms: &[&str]) -> Graph {
    let mut graph = Graph::builder();
    let mut collections = std::collections::HashMap::new();
    for transform in transforms {
        let (name, inputs) = transform.split_once(':').unwrap_or((transform, ""));
        let inputs: Vec<_> = inputs.split_whitespace().map(|input| collections[input]).collect();
        collections.insert(name, graph.collection(name));
        graph.transform(name, &inputs, &[collections[name]]);
    }
    graph.build().unwrap()
}

/// Who runs the propagator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    OwnThread,
    CallersThread,
    Inline,
}

pub const WAYS: [Way; 3] = [Way::OwnThread, Way::CallersThread, Way::Inline];

pub struct Job<K: Key = &'static str> {
    pub engine: Engine<K>,
    pub committer: Committer<K>,
    /// The one that it started with.
    pub graph: Graph,
    pub clock: ManualClock,
    pub propagator: Option<Propagator<K>>,
    pub thread: Option<thread::JoinHandle<Result<(), Error>>>,
    /// By the transform's index.
    pub positions: Vec<Option<Bundle>>,
}

impl Job {
    pub fn new(transforms: &[&str]) -> Self {
        Self::with(transforms, Way::Inline, |builder| builder)
    }
}

impl<K: Key> Job<K> {
    /// The clock starts at 0, and each source at the start of time.
    pub fn with(
        transforms: &[&str],
        way: Way,
        set_up: impl FnOnce(EngineBuilder<K>) -> EngineBuilder<K>,
    ) -> Self {
        let (graph, clock) = (graph(transforms), ManualClock::new(ms(0)));
        let mut builder = set_up(Engine::builder(graph.clone()).clock(clock.clone()));
        let positions =
            graph.transforms().iter().map(|&id| builder.initial_bundle(id, MIN).ok()).collect();
        let (engine, mut propagator) = match way {
            Way::OwnThread => (builder.start().unwrap(), None),
            _ => builder.inline().map(|(engine, inline)| (engine, Some(inline))).unwrap(),
        };
        let taken = propagator.take_if(|_| way == Way::CallersThread);
        let thread = taken.map(|propagator| thread::spawn(|| propagator.run()));
        Self { committer: engine.committer(), engine, graph, clock, propagator, thread, positions }
    }

    pub fn id(&self, name: &str) -> TransformId {
        self.graph.transform(name).unwrap()
    }

    pub fn collection(&self, name: &str) -> CollectionId {
        self.graph.collection(name).unwrap()
    }

    pub fn at(&self, name: &str, key: K) -> Commit<K> {
        Commit::on(self.id(name)).key(key)
    }

    /// Commits and flushes.
    pub fn commit(&self, commit: Commit<K>) -> Bundles {
        let bundles = self.engine.committer().commit(commit).unwrap();
        self.engine.flush().unwrap();
        bundles
    }

    pub fn position(&mut self, source: &str) -> Bundle {
        let index = self.id(source).index();
        self.positions[index].take().unwrap()
    }

    /// Moves a source to `to`, and returns any outputs that `more` adds.
    pub fn advance_with(
        &mut self,
        source: &str,
        to: i64,
        more: impl FnOnce(Commit<K>) -> Commit<K>,
    ) -> Bundles {
        let (index, position) = (self.id(source).index(), self.position(source));
        let mut bundles = self.commit(more(Commit::completing(position).remainder(ms(to))));
        self.positions[index] = bundles.take_remainder();
        bundles
    }

    pub fn advance(&mut self, source: &str, to: i64) {
        _ = self.advance_with(source, to, |commit| commit);
    }

    pub fn idle(&mut self, source: &str, at: i64) {
        _ = self.advance_with(source, at, Commit::idle);
    }

    pub fn close(&mut self, source: &str) {
        let position = self.position(source);
        _ = self.commit(Commit::completing(position));
    }

    /// A bundle from `producer`, which has one consumer.
    pub fn emit(&self, producer: &str, earliest: i64) -> Bundle {
        let commit = Commit::on(self.id(producer)).output(self.collection(producer), ms(earliest));
        self.commit(commit).next().unwrap()
    }

    pub fn set(&self, name: &str, key: K, timer: Timer) {
        _ = self.commit(self.at(name, key).set_timer(timer));
    }

    pub fn set_clock(&self, now: i64) {
        self.clock.set(ms(now));
        self.engine.flush().unwrap();
    }

    pub fn marks(&self, name: &str) -> Watermarks {
        self.engine.watermarks(self.id(name)).unwrap()
    }

    pub fn output(&self, name: &str) -> Timestamp {
        self.marks(name).output()
    }

    /// Takes the deliveries that are due, of which there must be `N`.
    #[track_caller]
    pub fn take<const N: usize>(&self) -> [Delivery<K>; N] {
        self.engine.take_timers(usize::MAX).unwrap().try_into().unwrap()
    }

    /// A take whose answer has been sent and not read.
    pub fn answered_take(&self) -> Wait<Vec<Delivery<K>>> {
        let take = self.engine.next_timers(0, 1);
        // Takers are served after the flushes of their round.
        (0..2).for_each(|_| self.engine.flush().unwrap());
        take
    }

    /// Takes and finishes all that is due.
    pub fn fire(&self) -> Vec<Timer> {
        let mut fired = Vec::new();
        for delivery in self.engine.take_timers(usize::MAX).unwrap() {
            fired.extend(delivery.timers());
            _ = self.commit(Commit::finishing(delivery));
        }
        fired
    }

    /// The pending bundles, holds and timers.
    pub fn counts(&self, name: &str) -> [u64; 3] {
        let stats = self.engine.transform_stats(self.id(name)).unwrap();
        [stats.pending_bundles, stats.holds, stats.timers]
    }
}

/// A waker that counts its calls.
#[derive(Default)]
pub struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl Wakes {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    pub fn poll<T>(self: &Arc<Self>, wait: &mut Wait<T>) -> Poll<Result<T, Error>> {
        Pin::new(wait).poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }
}

/// Runs `test`, and turns a hang into a failure.
pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _alive = alive;
        test();
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected), "it hung");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
