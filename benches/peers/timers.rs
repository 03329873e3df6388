//! A million keys, each with a timer that is set, fired and done.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use crate::report::{Report, medians};
use crate::storm::{Storm, mix};

pub const KEYS: i64 = 1_000_000;

/// What a single-threaded executor would write, with the same hasher as ours.
fn btree(times: &[i64]) -> u64 {
    let mut queue = BTreeSet::new();
    let mut armed = HashMap::with_hasher(foldhash::fast::RandomState::default());
    for (&time, key) in times.iter().zip(0u64..) {
        if let Some(old) = armed.insert(key, time) {
            queue.remove(&(old, key));
        }
        queue.insert((time, key));
    }
    let mut order = 0;
    while let Some((_, key)) = queue.pop_first() {
        order = mix(order, key);
        armed.remove(&key);
    }
    assert!(armed.is_empty());
    order
}

fn contest(times: &[i64]) -> [f64; 2] {
    medians(|| {
        let (mut storm, began) = (Storm::start(), Instant::now());
        storm.set_timers(times);
        let order = storm.fire_all();
        let (ours, began) = (began.elapsed(), Instant::now());
        assert_eq!(btree(times), order, "the contenders fired in different orders");
        [ours, began.elapsed()].map(|took| times.len() as f64 / took.as_secs_f64())
    })
}

pub fn against_btree(report: &mut Report) {
    let mut times = Vec::from_iter(1..=KEYS);
    let [ours, rival] = contest(&times).map(|rate| rate / 1e6);
    fastrand::Rng::with_seed(1).shuffle(&mut times);
    report.rates("timers_vs_btree", contest(&times), "timers", 1.2);
    println!("  (set in order of time: {ours:.2} against {rival:.2}, {:.2})", ours / rival);
}
