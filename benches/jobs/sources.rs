//! Ways of feeding a job, and kinds of key. Each job then counts by the minute.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use waterline::Timestamp;
use waterline::executor::{Job, Pane, SourceOptions};
use waterline::window::IntervalWindow;

use crate::bench::Bench;
use crate::input::{
    CHUNK, Input, Row, Sale, Sales, count_by_minute, finish, generator, minutes, push_all, source,
    stamped, through,
};
use crate::jobs::{BOUND, Digest};
use crate::plain;

const PARTITIONS: usize = 1000;

type Events = Arc<[(Sale, i64)]>;
static SHARED: Mutex<Option<Events>> = Mutex::new(None);

pub fn cases(bench: &mut Bench) {
    let counts = &plain::count_by_minute;
    bench.against_loop("push", &|input| singly(input, SourceOptions::new()), counts);
    #[cfg(feature = "recovery")]
    bench.against_loop("push_at", &with_positions, counts);
    bench.against_loop("push_async", &awaiting, counts);
    bench.against_loop_on("splits", share, &in_splits, counts);
    let idling = || SourceOptions::new().idle_timeout(Duration::from_secs(60));
    bench.against_loop("idle_timeout", &|input| singly(input, idling()), counts);
    bench.against_loop_on("two_threads", Input::punctual, &two_threads, counts);
    bench.against_loop_on("two_sources", dealt_in_two, &two_sources, &plain_two_sources);
    bench.against_loop_on("partitions", Input::punctual, &partitions, &plain_partitions);
    bench.against_loop("string_keys", &string_keys, &plain_string_keys);
    let job = |input: &Input| through(Job::new(), input, count_by_minute);
    bench.against_loop_on("skewed_keys", skewed, &job, counts);
}

fn push_each(mut feed: Sales, events: impl Iterator<Item = (Sale, Timestamp)>) {
    for (sale, at) in events {
        feed.push(sale, at).unwrap();
    }
    feed.close();
}

fn singly(input: &Input, options: SourceOptions) -> Digest {
    let mut job = Job::new();
    let (feed, sales) = job.source("read", generator(), options);
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || push_each(feed, stamped(&input.events)))
}

#[cfg(feature = "recovery")]
fn with_positions(input: &Input) -> Digest {
    let mut job = Job::new();
    let (mut feed, sales) = job.saved_source("read", generator(), SourceOptions::new());
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || {
        for (position, (sale, at)) in (1_u64..).zip(stamped(&input.events)) {
            feed.push_at(sale, at, position).unwrap();
        }
        feed.close();
    })
}

fn awaiting(input: &Input) -> Digest {
    let mut job = Job::new();
    let (mut feed, sales) = source(&mut job, "read");
    let counts = count_by_minute(&mut job, &sales);
    let pushing = async {
        for (sale, at) in stamped(&input.events) {
            feed.push_async(sale, at).await.unwrap();
        }
        feed.close();
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    finish(job, &counts, || runtime.block_on(pushing))
}

/// Makes the copy of `input` that the workers read, since they cannot borrow it.
fn share(input: &Input) -> Input {
    *SHARED.lock().unwrap() = Some(input.events.as_slice().into());
    input.clone()
}

/// The workers read ranges of the events.
fn in_splits(input: &Input) -> Digest {
    let (mut job, events) = (Job::new(), SHARED.lock().unwrap().clone().unwrap());
    let (feed, sales) = source(&mut job, "read");
    let mut splits = job.read_splits(feed, move |start: usize, block| {
        block.extend(stamped(&events[start..events.len().min(start + CHUNK)]));
        Ok(())
    });
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || {
        for start in (0..input.events.len()).step_by(CHUNK) {
            splits.push(start).unwrap();
        }
        splits.close();
    })
}

/// Each pushes every other event, singly, to a partition of its own.
fn two_threads(input: &Input) -> Digest {
    let mut job = Job::new();
    let (source, sales) = job.partitioned_source("read", SourceOptions::new());
    let feeds = ["even", "odd"].map(|name| source.add(name, generator()).unwrap());
    source.close();
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || {
        thread::scope(|scope| {
            for (first, feed) in feeds.into_iter().enumerate() {
                scope.spawn(move || push_each(feed, stamped(&input.events[first..]).step_by(2)));
            }
        });
    })
}

/// Every other event, and then the rest.
pub fn dealt_in_two(input: &Input) -> Input {
    let hand = |first: usize| input.events[first..].iter().step_by(2);
    Input { events: hand(0).chain(hand(1)).copied().collect(), ..*input }
}

/// Each has a thread that pushes its half with `push_all`.
fn two_sources(input: &Input) -> Digest {
    let mut job = Job::new();
    let ((first, sales), (second, more)) = (source(&mut job, "first"), source(&mut job, "second"));
    let counts = count_by_minute(&mut job, &sales.union(&more));
    let halves = input.events.split_at(input.events.len() / 2);
    finish(job, &counts, || {
        thread::scope(|scope| {
            scope.spawn(|| push_all(first, halves.0));
            push_all(second, halves.1);
        });
    })
}

/// An event is judged by the watermark of its own source.
fn plain_two_sources(input: &Input) -> Digest {
    let (first, second) = input.events.split_at(input.events.len() / 2);
    let mut watermarks = [i64::MIN; 2];
    let events = first.iter().zip(second).flat_map(|(first, second)| [(0, first), (1, second)]);
    plain::count_keys(events.filter_map(|(source, &(sale, at))| {
        let is_open = plain::end_of_minute(at) > watermarks[source];
        watermarks[source] = watermarks[source].max(at - BOUND);
        is_open.then_some((sale.key, at, watermarks[0].min(watermarks[1])))
    }))
}

/// One thread pushes an event to each in turn.
fn partitions(input: &Input) -> Digest {
    let mut job = Job::new();
    let (source, sales) = job.partitioned_source("read", SourceOptions::new());
    let add = |number: usize| source.add(&number.to_string(), generator()).unwrap();
    let mut feeds: Vec<Sales> = (0..PARTITIONS).map(add).collect();
    source.close();
    let counts = count_by_minute(&mut job, &sales);
    finish(job, &counts, || {
        for turn in input.events.chunks(PARTITIONS) {
            for (feed, (sale, at)) in feeds.iter_mut().zip(stamped(turn)) {
                feed.push(sale, at).unwrap();
            }
        }
        feeds.into_iter().for_each(Sales::close);
    })
}

/// It looks for the slowest partition once in each turn.
fn plain_partitions(input: &Input) -> Digest {
    let (mut highest, mut watermark) = ([0; PARTITIONS], 0);
    let events = input.events.iter().zip((0..PARTITIONS).cycle());
    plain::count_keys(events.map(|(&(sale, at), partition)| {
        highest[partition] = highest[partition].max(at);
        if partition == PARTITIONS - 1 {
            watermark = highest.iter().min().unwrap() - BOUND;
        }
        (sale.key, at, watermark)
    }))
}

/// A new string for each event, as a parser would make.
fn name(key: u32) -> String {
    let mut name = String::with_capacity(14);
    name.push_str("customer-");
    name.extend((0..5).map(|digit| char::from(b'a' + (key >> (4 * digit) & 15) as u8)));
    name
}

fn named_row(name: &str, end: i64, count: u64) -> [u64; 3] {
    [u64::from_le_bytes(*name.as_bytes().last_chunk().unwrap()), end as u64, count]
}

impl Row for Pane<String, IntervalWindow, u64> {
    fn row(&self) -> [u64; 3] {
        named_row(&self.key, self.window.end().as_millis(), self.accumulator)
    }
}

fn string_keys(input: &Input) -> Digest {
    let mut job = Job::new();
    let (mut feed, names) = job.source("read", generator(), SourceOptions::new());
    let (counts, _) = job.window("count", &names, String::clone, minutes());
    finish(job, &counts, || {
        feed.push_all(stamped(&input.events).map(|(sale, at)| (name(sale.key), at))).unwrap();
        feed.close();
    })
}

fn plain_string_keys(input: &Input) -> Digest {
    plain::by_minute(
        input.events.iter().map(|&(sale, at)| (name(sale.key), (), at, at - BOUND)),
        |count: &mut u64, (), _, _| *count += 1,
        |name, count, end, rows| rows.add(named_row(&name, end, count)),
    )
}

/// By Zipf's law: the key of rank n has a share of the events that is in proportion to 1 / n.
fn skewed(input: &Input) -> Input {
    let (mut skewed, mut random) = (input.clone(), fastrand::Rng::with_seed(4));
    for (sale, _) in &mut skewed.events {
        sale.key = f64::from(input.keys + 1).powf(random.f64()) as u32 - 1;
    }
    skewed
}
