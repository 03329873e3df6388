//! Each feature of the executor, with default settings, against a plain loop that has our hasher and
//! gives the same result. `docs/performance.md` has the method.
//!
//! `cargo bench --bench jobs -- PART...` runs only the cases with `PART` in their names, such as
//! `sessions`, `/few` or `sliding/million`. `JOBS_ROUNDS` says how many turns each contender has.
//! The calendar and the saved steps need `--features jiff,recovery`.

#[path = "../support/hop.rs"]
mod hop;
#[allow(unused)]
#[path = "../support/jobs.rs"]
mod jobs;
#[allow(dead_code)]
#[path = "../support/report.rs"]
mod report;

mod bench;
mod input;
mod joins;
mod latency;
mod options;
mod plain;
mod sources;
mod stateless;
mod transforms;
mod windows;

fn main() {
    let (flags, filters): (Vec<_>, _) = std::env::args().skip(1).partition(|a| a.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return println!("run this with `cargo bench --bench jobs`");
    }
    let mut bench = bench::Bench::new(filters);
    sources::cases(&mut bench);
    stateless::cases(&mut bench);
    windows::cases(&mut bench);
    transforms::cases(&mut bench);
    joins::cases(&mut bench);
    options::cases(&mut bench);
    latency::cases(&mut bench.report);
    bench.finish();
}
