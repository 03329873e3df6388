//! How long a cache line takes from one core to another. A host that moves the cores apart slows
//! whatever passes work between them, which explains most of the noise.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

const TRIPS: u32 = 100;
const OVER: u64 = u64::MAX;

/// Keeps this thread on the `nth` of the cores that it may use. The system often starts two threads
/// on one.
fn pin(nth: usize) {
    if let Some(&core) = core_affinity::get_core_ids().unwrap_or_default().get(nth) {
        core_affinity::set_for_current(core);
    }
}

/// In nanoseconds: the median, over some milliseconds, of a word's way from thread to thread.
pub fn measure() -> f64 {
    let word = CachePadded::new(AtomicU64::new(0));
    let wait_until = |is_ready: fn(u64) -> bool| {
        for spins in 1_u32.. {
            if is_ready(word.load(Ordering::Acquire)) {
                break;
            } else if spins.is_multiple_of(10_000) {
                // There may be only one core.
                thread::yield_now();
            }
        }
    };
    let answer = || {
        pin(1);
        wait_until(|value| value != 0);
        while word.swap(0, Ordering::AcqRel) != OVER {
            wait_until(|value| value != 0);
        }
    };
    let ask = || {
        pin(0);
        let (mut samples, until) = (Vec::new(), Instant::now() + Duration::from_millis(10));
        while Instant::now() < until || samples.is_empty() {
            let began = Instant::now();
            for _ in 0..TRIPS {
                word.store(1, Ordering::Release);
                wait_until(|value| value == 0);
            }
            samples.push(began.elapsed().as_nanos() as f64 / f64::from(2 * TRIPS));
        }
        word.store(OVER, Ordering::Release);
        samples
    };
    let mut samples = thread::scope(|scope| {
        scope.spawn(answer);
        scope.spawn(ask).join().unwrap()
    });
    samples.sort_unstable_by(f64::total_cmp);
    samples[samples.len() / 2]
}
