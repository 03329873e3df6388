//! A random graph, and the books that the threads keep on it apart from the engine.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use waterline::{Bundle, BundleId, Engine, Graph, Timer, Timestamp, TransformId};

const KEYS: usize = 4096;

/// An index into the ledger. Hashing one now and then stalls the propagator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub usize);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if fastrand::u32(..30_000) == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        self.0.hash(state);
    }
}

/// What a key's one timer should be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Free,
    /// With the timer, and the event time at which it or the key's hold keeps the output.
    Armed(TransformId, Timer, Timestamp),
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// No watermark here or downstream may pass it. A source's position that is awake is so too.
    OnTime,
    /// It comes of a source that woke behind.
    Late,
    /// It is an idle position.
    Idle,
}

pub struct Node {
    pub id: TransformId,
    pub producers: Vec<usize>,
    pub sources: BTreeSet<usize>,
    pub downstream: Vec<TransformId>,
    /// Whether it is a source that goes idle at times.
    pub sleepy: bool,
}

pub struct Job {
    pub engine: Engine<Key>,
    /// By the transform's index.
    pub nodes: Vec<Node>,
    pub target: u64,
    pub largest_batch: usize,
    pub queue: Mutex<VecDeque<(Bundle, Promise)>>,
    pub in_flight: AtomicI64,
    pub dropped: Mutex<HashMap<BundleId, (Timestamp, Promise)>>,
    pub ledger: Vec<Mutex<Entry>>,
    pub commits: AtomicU64,
    pub timers: AtomicU64,
    pub reclaimed: AtomicU64,
    pub wakings: AtomicU64,
    pub snapshots: AtomicU64,
    pub passed_idle: AtomicU64,
}

impl Job {
    pub fn random(rng: &mut Rng, target: u64) -> Self {
        let sources = rng.usize(2..=5);
        // Past 32 transforms a snapshot is a tree.
        let size = sources + if rng.bool() { rng.usize(1..10) } else { rng.usize(10..70) };
        let (mut graph, mut nodes) = (Graph::builder(), Vec::<Node>::new());
        let edges: Vec<_> = (0..size).map(|index| graph.collection(format!("c{index}"))).collect();
        for index in 0..size {
            let count = if index < sources { 0 } else { rng.usize(1..=3) };
            let producers: Vec<_> = (0..count).map(|_| rng.usize(..index)).collect();
            let inputs: Vec<_> = producers.iter().map(|&producer| edges[producer]).collect();
            let feeding = producers.iter().flat_map(|&producer| nodes[producer].sources.clone());
            nodes.push(Node {
                id: graph.transform(format!("t{index}"), &inputs, &[edges[index]]),
                sources: feeding.chain((count == 0).then_some(index)).collect(),
                producers,
                downstream: Vec::new(),
                sleepy: count == 0 && (index == 0 || rng.bool()),
            });
        }
        for index in (0..size).rev() {
            let below = [&nodes[index].downstream[..], &[nodes[index].id]].concat();
            for producer in nodes[index].producers.clone() {
                let all = nodes[producer].downstream.iter().chain(&below).copied();
                nodes[producer].downstream = all.collect::<BTreeSet<_>>().into_iter().collect();
            }
        }

        let capacity = [2, 16, 1024, 1024][rng.usize(..4)];
        let mut engine = Engine::builder(graph.build().unwrap()).queue_capacity(capacity);
        let start = Timestamp::from_millis(0);
        let queue = (nodes[..sources].iter())
            .map(|node| (engine.initial_bundle(node.id, start).unwrap(), Promise::OnTime))
            .collect();
        Self {
            engine: engine.start().unwrap(),
            nodes,
            target,
            largest_batch: [16, 64, 128][rng.usize(..3)],
            queue: Mutex::new(queue),
            in_flight: AtomicI64::new(sources as i64),
            dropped: Mutex::default(),
            ledger: (0..KEYS).map(|_| Mutex::new(Entry::Free)).collect(),
            commits: AtomicU64::new(0),
            timers: AtomicU64::new(0),
            reclaimed: AtomicU64::new(0),
            wakings: AtomicU64::new(0),
            snapshots: AtomicU64::new(0),
            passed_idle: AtomicU64::new(0),
        }
    }

    pub fn explanations(&self) -> String {
        let found =
            self.nodes.iter().filter_map(|node| self.engine.explain(node.id).wait().unwrap());
        found.take(3).map(|explanation| format!("\n{explanation}")).collect()
    }

    pub fn check_the_end(&self) {
        self.engine.flush().unwrap();
        assert!(self.engine.snapshot().iter().all(|(_, marks)| marks.is_done()));
        assert_eq!(self.engine.stats().commits, self.commits.load(Relaxed), "commits were lost");
        assert_eq!(self.in_flight.load(Relaxed), 0, "done with bundles in flight");
        for entry in &self.ledger {
            assert_eq!(*entry.lock().unwrap(), Entry::Free, "a timer never fired");
        }
    }
}
