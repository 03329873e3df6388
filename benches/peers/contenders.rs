//! The engine and its rivals, each running the same load.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Instant;

use timely::progress::reachability;
use timely::progress::{Source, Target};

use crate::flow::{Keys, Load, Setup, Step, Worker};
use crate::time::{Timer, Timestamp};
use crate::tracker::{
    BundleId, KeyChange, Note, Op, Output, PendingBundle, Slot, TimerChange, Tracker,
};

/// How a run went.
pub struct Outcome {
    /// Commits applied and published, per second.
    pub rate: f64,
    /// The input watermark of each transform that a bundle can reach.
    pub watermarks: Vec<i64>,
    /// How many commits went by between two publications, or two propagations, on average.
    pub every: usize,
}

/// Runs `work` on a thread for each of `starts` and then `finish`, and returns the seconds taken.
pub fn race<S: Send, T: Send>(
    starts: Vec<S>,
    work: impl Fn(S) -> T + Sync,
    finish: impl FnOnce(),
) -> (f64, Vec<T>) {
    let barrier = Barrier::new(starts.len());
    thread::scope(|scope| {
        let (barrier, work) = (&barrier, &work);
        let threads: Vec<_> = (starts.into_iter())
            .map(|start| {
                scope.spawn(move || {
                    barrier.wait();
                    (Instant::now(), work(start))
                })
            })
            .collect();
        let (began, left): (Vec<_>, _) = threads.into_iter().map(|t| t.join().unwrap()).unzip();
        finish();
        (began.into_iter().min().unwrap().elapsed().as_secs_f64(), left)
    })
}

pub fn engine(load: Load<'_>) -> Outcome {
    engine_after(load, |_| ())
}

/// Lets `prepare` use the engine first. What that returns is kept until the end.
pub fn engine_after<T>(load: Load<'_>, prepare: impl FnOnce(&Setup) -> T) -> Outcome {
    let mut setup = Setup::start(load);
    let _kept = prepare(&setup);
    let positions = std::mem::take(&mut setup.positions);
    run_engine(&setup, load, positions, |start| setup.drive(load, start))
}

/// Runs `work` on a thread for each of `starts`, until all its commits are visible.
pub fn run_engine<S: Send, T: Send>(
    setup: &Setup,
    load: Load<'_>,
    starts: Vec<S>,
    work: impl Fn(S) -> T + Sync,
) -> Outcome {
    setup.engine.flush().unwrap();
    let before = setup.engine.stats();
    let (seconds, _in_flight) = race(starts, work, || setup.engine.flush().unwrap());
    let (stats, snapshot) = (setup.engine.stats(), setup.engine.snapshot());
    assert_eq!((stats.commits - before.commits) as usize, load.total());
    let input = |index: usize| snapshot.watermarks(setup.transforms[index]).unwrap().input();
    Outcome {
        rate: load.total() as f64 / seconds,
        watermarks: load.shape.downstream().map(|index| input(index).as_millis()).collect(),
        every: load.total() / (stats.publications - before.publications) as usize,
    }
}

/// A rival's tracker, and how many commits it has had since it last propagated.
pub struct Paced<T> {
    pub tracker: T,
    waiting: usize,
    every: usize,
}

impl<T> Paced<T> {
    fn new(tracker: T, every: usize) -> Mutex<Self> {
        Mutex::new(Self { tracker, waiting: 0, every })
    }

    fn is_due_after(&mut self, commits: usize) -> bool {
        self.waiting += commits;
        let due = self.waiting >= self.every;
        if due {
            self.waiting %= self.every;
        }
        due
    }
}

impl Paced<Tracker<u64>> {
    pub fn walk(&mut self) {
        self.tracker.finish_keys();
        self.tracker.walk();
    }

    /// The input watermark of each transform that a bundle of `load` can reach.
    pub fn watermarks(&self, load: Load<'_>) -> Vec<i64> {
        let marks = |index| self.tracker.watermarks(self.tracker.graph().transform_at(index));
        load.shape.downstream().map(|index| marks(index).input().as_millis()).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Token {
    transform: u32,
    slot: u32,
    time: i64,
}

/// Our own tracker behind a mutex. The batch is built outside the lock, in the tracker's own form,
/// with nothing checked and nothing published.
pub struct Locked<'a> {
    shared: &'a Mutex<Paced<Tracker<u64>>>,
    ops: Vec<Op>,
    free: Vec<u32>,
    /// For a keyed load, which is committed singly.
    keys: Option<Keys>,
}

impl<'a> Locked<'a> {
    pub fn new(shared: &'a Mutex<Paced<Tracker<u64>>>, free: Vec<u32>) -> Self {
        Self { shared, ops: Vec::new(), free, keys: None }
    }
}

impl Worker for Locked<'_> {
    type Token = Token;

    fn place(token: &Token) -> (usize, i64) {
        (token.transform as usize, token.time)
    }

    #[inline]
    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<Token>>,
        outputs: &mut Vec<Token>,
        remainders: &mut Vec<Token>,
    ) {
        let (mut commits, mut last) = (0, (0, 0));
        for Step { token, output, remainder } in batch {
            let (slot, time) = (Slot(token.slot), token.time);
            commits += 1;
            last = (token.transform, time);
            let mut output = output.map(|(_, consumer)| {
                move |slot: Slot, outputs: &mut Vec<Token>| {
                    outputs.push(Token { transform: consumer, slot: slot.0, time });
                    Output { consumer, slot, earliest: Timestamp::from_millis(time) }
                }
            });
            match (remainder.map(Timestamp::from_millis), &mut output) {
                (None, Some(output)) => self.ops.push(Op::Pass(output(slot, outputs))),
                (None, None) => {
                    self.ops.push(Op::Complete { slot });
                    self.free.push(slot.0);
                }
                (Some(earliest), output) => {
                    self.ops.push(Op::Continue { slot, earliest });
                    if let Some(output) = output {
                        self.ops.push(Op::Output(output(Slot(self.free.pop().unwrap()), outputs)));
                    }
                }
            }
            if let Some(time) = remainder {
                remainders.push(Token { time, ..token });
            }
        }
        let mut shared = self.shared.lock().unwrap();
        for &op in &self.ops {
            shared.tracker.apply(op, BundleId(0));
        }
        if let Some(keys) = &mut self.keys {
            let (transform, at) = (last.0, Timestamp::from_millis(last.1));
            let (key, is_timer) = keys.take();
            if is_timer {
                shared.tracker.change_timer(TimerChange::Set(Timer::event(at)));
            }
            let hold = (!is_timer).then_some(at);
            shared.tracker.change_key(KeyChange { transform, key: Some(key), hold, done: None });
        }
        shared.tracker.freed_slots().clear();
        if shared.is_due_after(commits) {
            shared.walk();
        }
        self.ops.clear();
    }
}

const SLOTS_PER_THREAD: u32 = 2048;

/// Each thread's first tokens, and its free slots.
type Starts = Vec<(Vec<Token>, Vec<u32>)>;

/// Our tracker, ready for `load`, to walk after `every` so many commits.
pub fn locked_tracker(load: Load<'_>, every: usize) -> (Mutex<Paced<Tracker<u64>>>, Starts) {
    let edges = load.shape.edges();
    let mut graph = crate::graph::Graph::builder();
    let count = edges.iter().map(|ends| ends.1.len()).sum();
    let collections: Vec<_> = (0..count).map(|i: usize| graph.collection(i.to_string())).collect();
    let ids = |edges: &[usize]| edges.iter().map(|&edge| collections[edge]).collect::<Vec<_>>();
    for (index, ends) in edges.iter().enumerate() {
        graph.transform(index.to_string(), &ids(&ends.0), &ids(&ends.1));
    }
    let graph = graph.build().unwrap();

    let mut tracker = Tracker::new(graph.clone());
    let mut start = |thread: usize| {
        let mut slots = (0..SLOTS_PER_THREAD).map(|slot| thread as u32 * SLOTS_PER_THREAD + slot);
        let tokens = load.positions(thread).zip(&mut slots).map(|((source, time), slot)| {
            let bundle = PendingBundle {
                id: BundleId(0),
                earliest: Timestamp::from_millis(time),
                stamp: Timestamp::MAX,
                since: Timestamp::MIN,
                dropped: false,
                note: Note::default(),
            };
            tracker.restore_bundle(graph.transform_at(source), Slot(slot), bundle);
            Token { transform: source as u32, slot, time }
        });
        (tokens.collect::<Vec<_>>(), slots.rev().collect::<Vec<_>>())
    };
    let starts: Vec<_> = (0..load.threads).map(&mut start).collect();
    tracker.walk();
    (Paced::new(tracker, every), starts)
}

/// With `alone`, one thread does every thread's share in turn, so the lock is never contended.
pub fn tracker(load: Load<'_>, every: usize, alone: bool) -> Outcome {
    let (shared, starts) = locked_tracker(load, every);
    let keys = (load.keys > 0).then(|| Keys::new(load.keys));
    let work =
        |(tokens, free)| load.drive(&mut Locked { keys, ..Locked::new(&shared, free) }, tokens);
    let finish = || shared.lock().unwrap().walk();
    let seconds = match alone {
        true => race(vec![starts], |all| all.into_iter().map(work).for_each(drop), finish).0,
        false => race(starts, work, finish).0,
    };
    let watermarks = shared.into_inner().unwrap().watermarks(load);
    Outcome { rate: load.total() as f64 / seconds, watermarks, every }
}

struct Unlogged(reachability::Tracker<u64>);

// SAFETY: only the `Rc` in its logger keeps the tracker from being `Send`, and it is built with none.
unsafe impl Send for Unlogged {}

/// timely's tracker behind a mutex, with one input port and one output port for each transform.
/// Its node 0 is the enclosing scope, so ours count from 1.
struct Timely<'a> {
    shared: &'a Mutex<Paced<Unlogged>>,
    sources: Vec<(Source, u64, i64)>,
    targets: Vec<(Target, u64, i64)>,
}

impl Worker for Timely<'_> {
    type Token = (usize, i64);

    fn place(token: &Self::Token) -> (usize, i64) {
        *token
    }

    #[inline]
    fn commit(
        &mut self,
        batch: impl Iterator<Item = Step<Self::Token>>,
        outputs: &mut Vec<Self::Token>,
        remainders: &mut Vec<Self::Token>,
    ) {
        let mut commits = 0;
        for Step { token: (transform, time), output, remainder } in batch {
            commits += 1;
            if let Some((_, consumer)) = output {
                self.targets.push((Target::new(consumer as usize + 1, 0), time as u64, 1));
                outputs.push((consumer as usize, time));
            }
            match remainder {
                None => self.targets.push((Target::new(transform + 1, 0), time as u64, -1)),
                Some(rest) => {
                    let source = Source::new(transform + 1, 0);
                    self.sources.extend([(source, rest as u64, 1), (source, time as u64, -1)]);
                    remainders.push((transform, rest));
                }
            }
        }
        let mut shared = self.shared.lock().unwrap();
        for (source, time, change) in self.sources.drain(..) {
            shared.tracker.0.update_source(source, time, change);
        }
        for (target, time, change) in self.targets.drain(..) {
            shared.tracker.0.update_target(target, time, change);
        }
        if shared.is_due_after(commits) {
            shared.tracker.0.propagate_all();
            shared.tracker.0.pushed().0.clear();
        }
    }
}

/// Like the other rivals, it propagates after `every` so many commits.
pub fn timely(load: Load<'_>, every: usize) -> Outcome {
    let mut builder = reachability::Builder::<u64>::new();
    builder.add_node(0, 0, 0, Vec::new());
    for index in 0..load.shape.consumers.len() {
        let unchanged = [(0, timely::progress::Antichain::from_elem(0))].into_iter().collect();
        builder.add_node(index + 1, 1, 1, vec![unchanged]);
    }
    for (producer, consumers) in load.shape.consumers.iter().enumerate() {
        for consumer in consumers {
            builder.add_edge(Source::new(producer + 1, 0), Target::new(consumer + 1, 0));
        }
    }
    let (mut tracker, _) = builder.build(None);
    let starts: Vec<Vec<_>> = (0..load.threads).map(|t| load.positions(t).collect()).collect();
    for &(source, time) in starts.iter().flatten() {
        tracker.update_source(Source::new(source + 1, 0), time as u64, 1);
    }
    tracker.propagate_all();

    let shared = Paced::new(Unlogged(tracker), every);
    let worker = || Timely { shared: &shared, sources: vec![], targets: vec![] };
    let finish = || shared.lock().unwrap().tracker.0.propagate_all();
    let (seconds, _) = race(starts, |start| load.drive(&mut worker(), start), finish);
    let tracker = shared.into_inner().unwrap().tracker.0;
    let input = |index: usize| tracker.node_state(index + 1).targets[0].implications.frontier()[0];
    let watermarks = load.shape.downstream().map(|index| input(index) as i64).collect();
    Outcome { rate: load.total() as f64 / seconds, watermarks, every }
}
