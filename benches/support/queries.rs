//! Queries that are added and retired while threads feed them, with every promise checked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use waterline::{Bundle, Commit, Committer, Engine, EngineBuilder, Error, Graph, Timer, Timestamp};

const THREADS: usize = 3;

pub fn builder() -> (EngineBuilder<u64>, Vec<Bundle>) {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let source = graph.transform("source", &[], &[events]);
    let builder = Engine::builder(graph.build().unwrap()).queue_capacity(16);
    let mut builder = builder.shard_timers(THREADS, |_, key| *key.unwrap() as usize);
    let positions = (0..THREADS).map(|_| builder.initial_bundle(source, Timestamp::from_millis(0)));
    let positions = positions.collect::<Result<_, _>>().unwrap();
    (builder, positions)
}

struct Worker<'a> {
    engine: &'a Engine<u64>,
    committer: Committer<u64>,
    /// Timers that have been set, less those that have fired.
    armed: &'a AtomicI64,
    shard: usize,
}

impl Worker<'_> {
    /// A bundle's transform is still there, and no further on than the bundle.
    fn check(&self, bundle: &Bundle) {
        let marks = self.engine.watermarks(bundle.transform()).expect("it left with work");
        assert!(marks.input() <= bundle.earliest(), "{bundle:?} was overtaken: {marks:?}");
    }

    /// Each event sets a timer, on a key of its own.
    fn process(&mut self, bundle: Bundle) {
        self.check(&bundle);
        let (key, timer) = (bundle.id().into(), Timer::event(bundle.earliest()));
        self.armed.fetch_add(1, Relaxed);
        drop(self.committer.commit(Commit::completing(bundle).key(key).set_timer(timer)).unwrap());
    }

    /// Each timer sends a result to its query's sink. Gives up after `patience`.
    fn fire(&mut self, patience: Duration) {
        let due = self.engine.next_timers(self.shard, 64).wait_timeout(patience);
        for delivery in due
            .or_else(|error| if error == Error::TimedOut { Ok(vec![]) } else { Err(error) })
            .unwrap()
        {
            assert_eq!(*delivery.key().unwrap() as usize % THREADS, self.shard);
            self.armed.fetch_sub(1, Relaxed);
            let output = self.engine.graph().outputs(delivery.transform())[0];
            let at = delivery.timers()[0].at();
            for result in
                self.committer.commit(Commit::finishing(delivery).output(output, at)).unwrap()
            {
                self.check(&result);
                drop(self.committer.commit(Commit::completing(result)).unwrap());
            }
        }
    }

    fn run(mut self, mut position: Bundle, stop: &AtomicBool, mut rng: Rng) {
        let events = self.engine.graph().collection("events").unwrap();
        while !stop.load(Relaxed) {
            let at = position.earliest() + Duration::from_millis(rng.u64(..3));
            let commit = Commit::completing(position).output(events, at).remainder(at);
            let mut made = self.committer.commit(commit).unwrap();
            position = made.take_remainder().unwrap();
            made.for_each(|bundle| self.process(bundle));
            self.fire(Duration::from_micros(rng.u64(..2) * 50));
        }
        drop(self.committer.commit(Commit::completing(position)).unwrap());
        while !self.engine.is_done() {
            self.fire(Duration::from_secs(1));
        }
    }
}

/// Runs `count` queries, a few at a time, to the end of the job.
pub fn run(engine: &Engine<u64>, positions: Vec<Bundle>, count: usize, rng: &mut Rng) {
    let (stop, armed) = (&AtomicBool::new(false), &AtomicI64::new(0));
    let events = engine.graph().collection("events").unwrap();
    thread::scope(|scope| {
        for (shard, position) in positions.into_iter().enumerate() {
            let (worker, rng) =
                (Worker { engine, committer: engine.committer(), armed, shard }, rng.fork());
            scope.spawn(move || worker.run(position, stop, rng));
        }
        let mut live = Vec::new();
        for index in 0..count + 3 {
            let mut change = engine.change_graph();
            if index >= 3 {
                let retired: [_; 2] = live.swap_remove(rng.usize(..live.len()));
                retired.into_iter().for_each(|id| change.drain(id));
            }
            if index < count {
                let results = change.collection(index.to_string());
                let query = change.transform(index.to_string(), &[events], &[results]);
                live.push([query, change.transform(format!("sink {index}"), &[results], &[])]);
            }
            change.apply().wait().unwrap();
        }
        stop.store(true, Relaxed);
    });
    engine.flush().unwrap();
    assert_eq!(armed.load(Relaxed), 0, "a timer was lost or fired twice");
    assert_eq!(engine.graph().transforms().len(), 1, "a query never left");
}
