//! What must hold of the watermarks whenever and however they are read.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use waterline::{Snapshot, Timestamp, Watermarks};

use crate::job::Job;

pub fn watch(job: &Job, rng: &mut Rng) {
    let engine = &job.engine;
    let mut readers: Vec<_> = job.nodes.iter().map(|n| engine.reader(n.id).unwrap()).collect();
    let mut latest = vec![[Timestamp::MIN; 4]; job.nodes.len()];
    while !engine.is_done() {
        let snapshot = engine.snapshot();
        check_cut(job, &snapshot);
        snapshot.iter().for_each(|(id, marks)| check_next(&mut latest[id.index()], marks));
        for _ in 0..200 {
            let index = rng.usize(..job.nodes.len());
            let id = job.nodes[index].id;
            for _ in 0..3 {
                let marks = match rng.u8(..3) {
                    0 => readers[index].get(),
                    1 => engine.watermarks(id).unwrap(),
                    _ => engine.snapshot().watermarks(id).unwrap(),
                };
                check_next(&mut latest[index], marks);
            }
        }
        thread::yield_now();
    }
}

fn check_next(latest: &mut [Timestamp; 4], marks: Watermarks) {
    let now =
        [marks.input(), marks.output(), marks.synchronized_input(), marks.synchronized_output()];
    assert!(now.iter().zip(&*latest).all(|(a, b)| a >= b), "time went back: {latest:?}, {now:?}");
    assert!(now[1] <= now[0] && now[3] <= now[2], "an output is ahead of its input: {marks:?}");
    *latest = now;
}

fn check_cut(job: &Job, snapshot: &Snapshot) {
    let marks = |index: usize| snapshot.watermarks(job.nodes[index].id).unwrap();
    let mut passed_idle = false;
    for (index, node) in job.nodes.iter().enumerate() {
        let input = marks(index).input();
        for &producer in node.producers.iter().filter(|&&p| marks(p).output() < input) {
            // The edge may have been idle since the last snapshot, even if it is not now.
            let sources = || job.nodes[producer].sources.iter().map(|&s| (job.nodes[s].sleepy, s));
            let can_idle = sources().any(|(sleepy, _)| sleepy)
                && sources().all(|(sleepy, s)| sleepy || marks(s).output() == Timestamp::MAX);
            assert!(
                can_idle && input < Timestamp::MAX,
                "t{index}'s input {input:?} is ahead of t{producer}: {:?}",
                marks(producer)
            );
            passed_idle = true;
        }
    }
    job.snapshots.fetch_add(1, Relaxed);
    job.passed_idle.fetch_add(passed_idle.into(), Relaxed);
}
