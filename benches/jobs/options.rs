//! Options set to their defaults, against the same job with none set.

use std::time::Duration;

use waterline::executor::{Job, SourceOptions};
use waterline::source::Guard;
use waterline::window::{
    Accumulation, Count, EmptyPanes, TimestampCombiner, Trigger, Tumbling, Windowing,
};

use crate::bench::Bench;
use crate::input::{Input, count_by_minute, finish, generator, minutes, push_all};
use crate::jobs::Digest;
use crate::windows::count;

const BAR: f64 = 0.95;

pub fn cases(bench: &mut Bench) {
    type Set = fn(Windowing<Tumbling, Count>) -> Windowing<Tumbling, Count>;
    let options: [(&str, Set); _] = [
        ("default_lateness", |it| it.with_allowed_lateness(Duration::ZERO)),
        ("default_trigger", |it| it.with_trigger(Trigger::at_watermark()).unwrap()),
        ("default_accumulation", |it| it.with_accumulation(Accumulation::Accumulating)),
        ("default_combiner", |it| it.with_timestamp_combiner(TimestampCombiner::EndOfWindow)),
        ("default_empty_panes", |it| it.with_empty_panes(EmptyPanes::OnTime)),
    ];
    let none = |input: &Input| count(input, minutes());
    for (name, set) in options {
        bench.compare(name, Input::clone, &|input| count(input, set(minutes())), &none, BAR);
    }
    bench.compare("default_settings", Input::clone, &settings, &none, BAR);
}

/// Those of the job and of its source.
fn settings(input: &Input) -> Digest {
    let mut job = Job::new().retries(0).keep_order(true);
    let options = SourceOptions::new().tick_every_events(1).guard(Guard::default());
    let (feed, sales) = job.source("read", generator(), options);
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || push_all(feed, &input.events))
}
