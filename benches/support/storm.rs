//! Many keys, each with one timer, through the engine.

use waterline::{Batch, Bundle, Commit, Committer, Engine, Graph, Timer, Timestamp, TransformId};

const BATCH: usize = 64;
const TAKE: usize = 4096;

pub struct Storm {
    committer: Committer<u64>,
    position: Option<Bundle>,
    transform: TransformId,
    batch: Batch<u64>,
    engine: Engine<u64>,
}

impl Storm {
    pub fn start() -> Self {
        let mut graph = Graph::builder();
        let events = graph.collection("events");
        let source = graph.transform("source", &[], &[events]);
        let transform = graph.transform("keyed", &[events], &[]);
        let mut builder = Engine::builder(graph.build().unwrap());
        let position = builder.initial_bundle(source, Timestamp::MIN).ok();
        let engine = builder.start().unwrap();
        Self { committer: engine.committer(), position, transform, batch: Batch::new(), engine }
    }

    #[inline]
    fn commit_all(&mut self, commits: impl Iterator<Item = Commit<u64>>) {
        for commit in commits {
            self.batch.commits.push(commit);
            if self.batch.commits.len() == BATCH {
                self.committer.commit_batch(&mut self.batch).unwrap();
            }
        }
        self.committer.commit_batch(&mut self.batch).unwrap();
    }

    /// Key `k` gets what `change` makes of `times[k]`.
    pub fn each_key(
        &mut self,
        times: &[i64],
        change: impl Fn(Commit<u64>, Timestamp) -> Commit<u64>,
    ) {
        let transform = self.transform;
        let keys = times.iter().map(|&time| Timestamp::from_millis(time)).zip(0..);
        self.commit_all(keys.map(|(time, key)| change(Commit::on(transform).key(key), time)));
        self.engine.flush().unwrap();
    }

    pub fn set_timers(&mut self, times: &[i64]) {
        self.each_key(times, |commit, time| commit.set_timer(Timer::event(time)));
    }

    /// Ends the input, finishes every timer, and returns a checksum of the order of the keys.
    pub fn fire_all(&mut self) -> u64 {
        self.committer.commit(Commit::completing(self.position.take().unwrap())).unwrap();
        let mut order = 0;
        while !self.engine.is_done() {
            let due = self.engine.take_timers(TAKE).unwrap();
            order = due.iter().fold(order, |order, delivery| mix(order, *delivery.key().unwrap()));
            self.commit_all(due.into_iter().map(Commit::finishing));
        }
        order
    }
}

pub fn mix(order: u64, key: u64) -> u64 {
    order.wrapping_mul(31).wrapping_add(key)
}
