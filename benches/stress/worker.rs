//! A worker that hands bundles on, sets and runs timers, stalls, and drops tokens.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{iter, mem, thread};

use fastrand::Rng;
use waterline::{
    Batch, Bundle, Commit, Committer, Delivery, Error, TimeDomain, Timer, Timestamp, TransformId,
};

use crate::job::{Entry, Job, Key, Promise};

/// Sources emit only while fewer bundles than this are in flight.
const IN_FLIGHT: i64 = 2000;

struct Worker<'a> {
    job: &'a Job,
    rng: &'a mut Rng,
    committer: Committer<Key>,
    batch: Batch<Key>,
    /// One for each output that `batch` will give, and one for each remainder.
    promises: Vec<Promise>,
    remainder_promises: Vec<Promise>,
    /// The keys whose deliveries `batch` finishes.
    finished: Vec<Key>,
}

pub fn work(job: &Job, rng: &mut Rng) {
    let (batch, promises, remainder_promises, finished) = Default::default();
    let committer = job.engine.committer();
    let mut worker = Worker { job, rng, committer, batch, promises, remainder_promises, finished };
    while !job.engine.is_done() {
        worker.turn();
    }
}

impl Worker<'_> {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn after(&mut self, time: Timestamp, most: u64) -> Timestamp {
        time + Duration::from_millis(self.rng.u64(..=most))
    }

    fn turn(&mut self) {
        let (job, most) = (self.job, self.rng.usize(1..=self.job.largest_batch));
        let bundles: Vec<_> = {
            let mut queue = job.queue.lock().unwrap();
            iter::from_fn(|| queue.pop_front()).take(most).collect()
        };
        let mut deliveries = Vec::new();
        if bundles.is_empty() || self.one_in(12) {
            deliveries = job.engine.take_timers(self.rng.usize(1..200)).unwrap();
        }
        if self.one_in(if bundles.is_empty() { 4 } else { 200 }) {
            self.reclaim();
        }
        if bundles.is_empty() || self.one_in(1000) {
            thread::sleep(Duration::from_micros(self.rng.u64(..2000)));
        }
        let completed = bundles.into_iter().map(|(bundle, promise)| self.process(bundle, promise));
        let completed = completed.filter(|&completed| completed).count();
        deliveries.into_iter().for_each(|delivery| self.run_timer(delivery));
        self.send(completed);
    }

    /// Checks that nothing downstream of `id` has overtaken work that is there at `time`.
    fn check_downstream(&mut self, id: TransformId, time: Timestamp) {
        let job = self.job;
        if let Some(&below) = self.rng.choice(&job.nodes[id.index()].downstream) {
            let input = job.engine.watermarks(below).unwrap().input();
            assert!(input <= time, "{below:?} is at {input:?}, past work at {time:?} in {id:?}");
        }
    }

    /// Returns whether it completes the bundle, rather than drop it.
    fn process(&mut self, bundle: Bundle, promise: Promise) -> bool {
        let (job, id, earliest) = (self.job, bundle.transform(), bundle.earliest());
        if promise == Promise::OnTime {
            let input = job.engine.watermarks(id).unwrap().input();
            assert!(input <= earliest, "{bundle:?} was overtaken by {input:?}");
            self.check_downstream(id, earliest);
        }
        if self.one_in(5000) {
            job.dropped.lock().unwrap().insert(bundle.id(), (earliest, promise));
            return false;
        }
        let mut commit = Commit::completing(bundle);
        if job.nodes[id.index()].producers.is_empty() {
            commit = self.read(commit, id, earliest, promise);
        } else {
            if job.in_flight.load(Relaxed) < 2 * IN_FLIGHT && !self.one_in(4) {
                commit = self.emit(commit, id, earliest, promise);
            }
            if promise == Promise::OnTime && self.one_in(8) {
                commit = self.set_timer(commit, id, earliest);
            }
            if self.one_in(50) {
                commit = commit.remainder(earliest);
                self.remainder_promises.push(promise);
            }
        }
        self.batch.commits.push(commit);
        true
    }

    fn emit(
        &mut self,
        commit: Commit<Key>,
        id: TransformId,
        from: Timestamp,
        promise: Promise,
    ) -> Commit<Key> {
        let graph = self.job.engine.graph();
        let output = graph.outputs(id)[0];
        self.promises.extend(iter::repeat_n(promise, graph.consumers(output).len()));
        commit.output(output, self.after(from, 3))
    }

    /// A source's turn. Its `promise` is `Late` once it has woken and before it has caught up.
    fn read(
        &mut self,
        mut commit: Commit<Key>,
        id: TransformId,
        mut position: Timestamp,
        promise: Promise,
    ) -> Commit<Key> {
        let (job, node) = (self.job, &self.job.nodes[id.index()]);
        let progress = job.commits.load(Relaxed);
        if progress >= job.target {
            return commit;
        }
        let next = match promise {
            Promise::Idle if self.one_in(20) => {
                commit = self.emit(commit, id, position, Promise::Late);
                job.wakings.fetch_add(1, Relaxed);
                Promise::Late
            }
            Promise::Idle => Promise::Idle,
            Promise::Late => {
                // Once its waking is visible, consumers stay where they are until it passes them.
                job.engine.flush().unwrap();
                let inputs = node.downstream.iter().map(|&id| job.engine.watermarks(id).unwrap());
                position = inputs.map(|marks| marks.input()).fold(position, Timestamp::max);
                Promise::OnTime
            }
            Promise::OnTime => {
                for _ in 0..(IN_FLIGHT - job.in_flight.load(Relaxed)).min(100) {
                    commit = self.emit(commit, id, position, Promise::OnTime);
                }
                position = position.max(Timestamp::from_millis(progress as i64 / 16));
                if node.sleepy && self.one_in(20) { Promise::Idle } else { Promise::OnTime }
            }
        };
        self.remainder_promises.push(next);
        if next == Promise::Idle { commit.idle() } else { commit }.remainder(position)
    }

    fn set_timer(&mut self, commit: Commit<Key>, id: TransformId, held: Timestamp) -> Commit<Key> {
        let job = self.job;
        let key = Key(self.rng.usize(..job.ledger.len()));
        let mut entry = job.ledger[key.0].lock().unwrap();
        if *entry != Entry::Free {
            return commit;
        }
        let timer = match self.rng.u8(..40) {
            0 => Timer::processing(self.after(job.engine.processing_time(), 2)),
            1 => Timer::synchronized(self.after(job.engine.processing_time(), 2)),
            _ => Timer::event(self.after(held, 100)),
        };
        if self.one_in(10) {
            // Under an id of its own, so that it is a violation if this one ever fires.
            let decoy = timer.with_id(1);
            return commit.key(key).set_timer(decoy).delete_timer(decoy);
        }
        let (commit, timer) = match self.rng.bool() {
            true => (commit.hold(held), timer.with_output(Timestamp::MAX)),
            false => (commit, timer.with_output(held)),
        };
        *entry = Entry::Armed(id, timer, held);
        commit.key(key).set_timer(timer)
    }

    fn run_timer(&mut self, delivery: Delivery<Key>) {
        let (job, key) = (self.job, *delivery.key().unwrap());
        let mut entry = job.ledger[key.0].lock().unwrap();
        let Entry::Armed(id, timer, held) = *entry else {
            panic!("{delivery:?} fired twice, or was never set")
        };
        assert_eq!((delivery.transform(), delivery.timers()), (id, &[timer][..]));
        let marks = job.engine.watermarks(id).unwrap();
        let now = match timer.domain() {
            TimeDomain::Event => marks.input(),
            TimeDomain::Processing => job.engine.processing_time(),
            TimeDomain::Synchronized => marks.synchronized_input(),
        };
        assert!(timer.at() < now, "{delivery:?} came early, at {now:?}");
        assert!(marks.output() <= held, "{delivery:?} held {held:?}, but {marks:?}");
        self.check_downstream(id, held);
        if !self.one_in(1000) {
            *entry = Entry::Running;
            let mut commit = Commit::finishing(delivery).release_hold();
            if self.one_in(4) {
                commit = self.emit(commit, id, held, Promise::OnTime);
            }
            self.batch.commits.push(commit);
            self.finished.push(key);
        }
    }

    fn reclaim(&mut self) {
        for bundle in self.job.engine.reclaim().unwrap() {
            let entry = self.job.dropped.lock().unwrap().remove(&bundle.id());
            let (earliest, promise) = entry.expect("a reclaimed bundle was dropped, once");
            assert_eq!(bundle.earliest(), earliest);
            self.job.reclaimed.fetch_add(1, Relaxed);
            self.job.queue.lock().unwrap().push_back((bundle, promise));
        }
    }

    fn send(&mut self, completed: usize) {
        let (job, count) = (self.job, self.batch.commits.len());
        match self.rng.u8(..8) {
            0 => {
                for commit in self.batch.commits.drain(..) {
                    let mut bundles = self.committer.commit(commit).unwrap();
                    self.batch.remainders.extend(bundles.take_remainder());
                    self.batch.outputs.extend(bundles);
                }
            }
            1 => {
                while let Err(no) = self.committer.try_commit_batch(&mut self.batch) {
                    assert_eq!(no.error(), &Error::Full);
                    self.committer.when_room().wait().unwrap();
                }
            }
            _ => self.committer.commit_batch(&mut self.batch).unwrap(),
        }
        let Batch { outputs: made, remainders: rest, .. } = &mut self.batch;
        assert_eq!((made.len(), rest.len()), (self.promises.len(), self.remainder_promises.len()));
        made.append(rest);
        self.promises.append(&mut self.remainder_promises);
        job.commits.fetch_add(count as u64, Relaxed);
        job.timers.fetch_add(self.finished.len() as u64, Relaxed);
        job.in_flight.fetch_add(made.len() as i64 - completed as i64, Relaxed);
        for key in mem::take(&mut self.finished) {
            *job.ledger[key.0].lock().unwrap() = Entry::Free;
        }
        job.queue.lock().unwrap().extend(made.drain(..).zip(self.promises.drain(..)));
    }
}
