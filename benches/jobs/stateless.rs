//! Maps before a count by the minute.

use waterline::executor::Job;

use crate::bench::Bench;
use crate::input::{Input, Sale, count_by_minute, through};
use crate::jobs::{BOUND, Digest};
use crate::plain;

/// About 2 µs of arithmetic.
const HEAVY_ROUNDS: u32 = 1000;

pub fn cases(bench: &mut Bench) {
    bench.against_loop("maps", &maps, &plain_maps);
    let job = |input: &Input| heavy_map(Job::new(), input);
    bench.against_loop_on("heavy_map", Input::short, &job, &plain_heavy_map);
    let on = |threads| move |input: &Input| heavy_map(Job::new().threads(threads), input);
    bench.compare("two_workers_vs_one", Input::short, &on(2), &on(1), 1.7);
}

fn churn(seed: u32, rounds: u32) -> u32 {
    (0..rounds).fold(seed, |x, _| (x ^ (x >> 15)).wrapping_mul(0x9e37_79b9))
}

fn light(sale: &Sale) -> Sale {
    Sale { value: churn(sale.value, 1), ..*sale }
}

/// Passes 15 of 16, by their values, so that no map before it can be optimized away.
fn filter(sale: &Sale) -> Option<Sale> {
    (sale.value >> 28 != 0).then_some(*sale)
}

fn heavy(sale: &Sale) -> Option<Sale> {
    filter(&Sale { value: churn(sale.value, HEAVY_ROUNDS), ..*sale })
}

/// Four maps and a filter.
fn maps(input: &Input) -> Digest {
    through(Job::new(), input, |job, sales| {
        let mut sales = sales.clone();
        for name in ["first", "second", "third", "fourth"] {
            sales = job.map(name, &sales, light);
        }
        let kept = job.flat_map("filter", &sales, filter);
        count_by_minute(job, &kept)
    })
}

fn heavy_map(job: Job, input: &Input) -> Digest {
    through(job, input, |job, sales| {
        let kept = job.flat_map("heavy", sales, heavy);
        count_by_minute(job, &kept)
    })
}

fn plain_maps(input: &Input) -> Digest {
    count_kept(input, |sale| filter(&light(&light(&light(&light(sale))))))
}

fn plain_heavy_map(input: &Input) -> Digest {
    count_kept(input, heavy)
}

/// An event that is not kept still moves the watermark.
fn count_kept(input: &Input, keep: impl Fn(&Sale) -> Option<Sale>) -> Digest {
    let mut watermark = i64::MIN;
    plain::count_keys(input.events.iter().filter_map(|&(sale, at)| {
        let is_open = plain::end_of_minute(at) > watermark;
        watermark = watermark.max(at - BOUND);
        keep(&sale).filter(|_| is_open).map(|sale| (sale.key, at, watermark))
    }))
}
