//! The engine against its rivals, taking turns in one process. `docs/performance.md` has the method.
//!
//! `cargo bench --bench peers -- PART...` runs only the cases with `PART` in their names.

// The tracker is private, and two of the rivals are the tracker with no engine round it.
#[allow(unused)]
#[path = "../../src/graph/mod.rs"]
mod graph;
#[path = "../../src/slot_index.rs"]
mod slot_index;
#[allow(unused)]
#[path = "../../src/sync.rs"]
mod sync;
#[allow(unused)]
#[path = "../../src/time/mod.rs"]
mod time;
#[allow(unused)]
#[path = "../../src/tracker/mod.rs"]
mod tracker;

#[path = "../support/flow.rs"]
mod flow;
#[path = "../support/heap.rs"]
mod heap;
#[path = "../support/hop.rs"]
mod hop;
#[allow(dead_code)]
#[path = "../support/jobs.rs"]
mod jobs;
#[path = "../support/report.rs"]
mod report;
#[path = "../support/storm.rs"]
mod storm;

mod channels;
mod contenders;
mod flights;
mod handoff;
mod latency;
mod memory;
mod nexmark;
#[cfg(feature = "recovery")]
mod recovery;
mod sliding;
mod tails;
mod throughput;
mod timers;

fn main() {
    let (flags, filters): (Vec<_>, _) = std::env::args().skip(1).partition(|a| a.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return println!("run this with `cargo bench --bench peers`");
    }
    heap::set_counting(false);
    let mut report = report::Report::new(filters);
    throughput::against_rivals(&mut report);
    type Case = fn(&mut report::Report);
    let cases: [(&str, Case); _] = [
        ("commit_tail_vs_mutex read_tail_vs_mutex paced_tail_vs_mutex", tails::against_mutex),
        ("read_vs_rwlock", latency::reads),
        ("wake_vs_park", latency::wake),
        ("timers_vs_btree", timers::against_btree),
        ("flights_vs_loop", flights::against_loop),
        #[cfg(feature = "recovery")]
        ("checkpointing_vs_none", recovery::against_none),
        #[cfg(feature = "recovery")]
        ("checkpointing_struct_vs_none", recovery::struct_against_none),
        #[cfg(feature = "recovery")]
        ("checkpoint_pause", |_| recovery::pauses()),
        (nexmark::NAMES, nexmark::against_timely),
        (channels::NAMES, channels::against_in_band),
        ("bare_sliding_vs_tumbling", sliding::against_tumbling),
        (
            "bytes_per_timer bytes_per_hold allocations_per_commit allocations_per_keyed_commit",
            memory::costs,
        ),
        ("latency", |_| latency::percentiles()),
        ("idle", |_| latency::idle()),
        ("committers", |_| throughput::by_threads()),
    ];
    for (name, case) in cases {
        if report.wants(name) {
            case(&mut report);
        }
    }
    report.save();
}
