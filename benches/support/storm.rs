//! Many keys, each with one timer, through the engine.

use std::thread;

use waterline::{Batch, Bundle, Commit, Committer, Engine, Graph, Timer, Timestamp, TransformId};

const BATCH: usize = 64;
const TAKE: usize = 4096;

pub struct Storm {
    position: Option<Bundle>,
    transform: TransformId,
    engine: Engine<u64>,
}

/// The keys of one call to `take_timers`, which are a stretch of the whole order.
struct Taken {
    first: Timestamp,
    count: u32,
    order: u64,
}

impl Storm {
    pub fn start() -> Self {
        let mut graph = Graph::builder();
        let events = graph.collection("events");
        let source = graph.transform("source", &[], &[events]);
        let transform = graph.transform("keyed", &[events], &[]);
        let mut builder = Engine::builder(graph.build().unwrap());
        let position = builder.initial_bundle(source, Timestamp::MIN).ok();
        Self { position, transform, engine: builder.start().unwrap() }
    }

    /// Key `k` gets what `change` makes of `times[k]`.
    pub fn each_key(
        &mut self,
        times: &[i64],
        change: impl Fn(Commit<u64>, Timestamp) -> Commit<u64>,
    ) {
        let keys = times.iter().map(|&time| Timestamp::from_millis(time)).zip(0..);
        let commits = keys.map(|(time, key)| change(Commit::on(self.transform).key(key), time));
        commit_all(&mut self.engine.committer(), commits);
        self.engine.flush().unwrap();
    }

    pub fn set_timers(&mut self, times: &[i64]) {
        self.each_key(times, |commit, time| commit.set_timer(Timer::event(time)));
    }

    /// Ends the input, has so many `workers` finish every timer, and returns a checksum of the
    /// order in which the keys were handed out.
    pub fn fire_all(&mut self, workers: usize) -> u64 {
        self.engine.committer().commit(Commit::completing(self.position.take().unwrap())).unwrap();
        let mut takes = thread::scope(|scope| {
            let others = Vec::from_iter((1..workers).map(|_| scope.spawn(|| self.work())));
            let mut takes = self.work();
            takes.extend(others.into_iter().flat_map(|other| other.join().unwrap()));
            takes
        });
        takes.sort_by_key(|taken| taken.first);
        let append = |order: u64, taken: &Taken| {
            order.wrapping_mul(RADIX.wrapping_pow(taken.count)).wrapping_add(taken.order)
        };
        takes.iter().fold(0, append)
    }

    fn work(&self) -> Vec<Taken> {
        let (mut committer, mut takes) = (self.engine.committer(), Vec::new());
        while !self.engine.is_done() {
            let due = self.engine.take_timers(TAKE).unwrap();
            let Some(first) = due.first().map(|delivery| delivery.timers()[0].at()) else {
                self.engine.when_timers_due().wait().unwrap();
                continue;
            };
            let order = due.iter().fold(0, |order, delivery| mix(order, *delivery.key().unwrap()));
            takes.push(Taken { first, count: due.len() as u32, order });
            commit_all(&mut committer, due.into_iter().map(Commit::finishing));
        }
        takes
    }
}

#[inline]
fn commit_all(committer: &mut Committer<u64>, commits: impl Iterator<Item = Commit<u64>>) {
    let mut batch = Batch::new();
    for commit in commits {
        batch.commits.push(commit);
        if batch.commits.len() == BATCH {
            committer.commit_batch(&mut batch).unwrap();
        }
    }
    committer.commit_batch(&mut batch).unwrap();
}

const RADIX: u64 = 31;

pub fn mix(order: u64, key: u64) -> u64 {
    order.wrapping_mul(RADIX).wrapping_add(key)
}
