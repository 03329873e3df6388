//! Each kind of window, and each way of firing one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use smallvec::SmallVec;
use waterline::executor::{Job, Pane};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{
    Accumulation, Count, IntervalWindow, Sessions, Sliding, Sum, Top, TopN, Trigger, Tumbling,
    Windowing,
};

use crate::bench::Bench;
use crate::input::{Input, Row, Sale, Total, key, millis, minutes, through};
use crate::jobs::{BOUND, Digest, MINUTE};
use crate::plain::{self, Tables, end_of_minute};

const LATENESS: i64 = 10_000;
/// A window fires early after this many events.
const EARLY: u64 = 100;
const GAP: i64 = 10_000;
const SLIDE: i64 = 10_000;
/// How far out of order one key's events may be.
const KEY_BOUND: i64 = BOUND / 2;

pub fn cases(bench: &mut Bench) {
    bench.against_loop("tumbling", &|input| count(input, minutes()), &plain::count_by_minute);
    let late = || minutes().with_allowed_lateness(millis(LATENESS));
    bench.against_loop("lateness", &|input| count(input, late()), &plain_lateness);
    let early =
        || minutes().with_trigger(Trigger::at_watermark().early(Trigger::count(EARLY))).unwrap();
    bench.against_loop("early_trigger", &|input| count(input, early()), &plain_early::<false>);
    let retracting = || early().with_accumulation(Accumulation::Retracting);
    bench.against_loop("retractions", &|input| count(input, retracting()), &plain_early::<true>);
    bench.against_loop("sessions", &sessions, &plain_sessions);
    bench.against_loop("sliding", &sliding, &plain_sliding);
    #[cfg(feature = "jiff")]
    bench.against_loop_on("calendar", calendar::stretched, &calendar::job, &calendar::plain);
    bench.against_loop("top_n", &top_n, &plain_top_n);
    bench.against_loop("two_windows", &two_windows, &plain_two_windows);
    bench.against_loop("key_watermarks", &key_watermarks, &plain_key_watermarks);
    #[cfg(feature = "recovery")]
    bench.against_loop("saved_window", &saved::job, &plain::count_by_minute);
}

pub fn count(input: &Input, windowing: Windowing<Tumbling, Count>) -> Digest {
    through(Job::new(), input, |job, sales| job.window("count", sales, key, windowing).0)
}

/// A window fires at its end, and again for each event until it expires.
fn plain_lateness(input: &Input) -> Digest {
    let (mut tables, mut rows) = (Tables::<u32, u64, MINUTE>::new(), Digest::default());
    let mut next_end = MINUTE;
    let fire_next = |tables: &mut Tables<u32, u64, MINUTE>, end: &mut i64, rows: &mut Digest| {
        for (&key, &count) in tables.at(*end - 1).into_iter().flat_map(|table| table.iter()) {
            rows.add([key.into(), *end as u64, count]);
        }
        *end += MINUTE;
    };
    let mut highest = 0;
    for &(sale, at) in &input.events {
        if let Some(table) = tables.at(at) {
            let count = table.entry(sale.key).or_default();
            *count += 1;
            if at < next_end - MINUTE {
                rows.add([sale.key.into(), end_of_minute(at) as u64, *count]);
            }
        }
        highest = highest.max(at);
        while next_end <= highest - BOUND {
            fire_next(&mut tables, &mut next_end, &mut rows);
        }
        tables.expire(highest - BOUND - LATENESS, |_, _, _| ());
    }
    while next_end <= end_of_minute(highest) {
        fire_next(&mut tables, &mut next_end, &mut rows);
    }
    rows
}

fn plain_early<const RETRACTS: bool>(input: &Input) -> Digest {
    let fire = |key: u32, count: u64, previous: u64, end: i64, rows: &mut Digest| {
        if RETRACTS && previous > 0 {
            rows.add([key.into(), end as u64, !previous]);
        }
        rows.add([key.into(), end as u64, count]);
    };
    plain::by_minute(
        input.events.iter().map(|&(sale, at)| (sale.key, sale.key, at, at - BOUND)),
        |count: &mut u64, key, end, rows| {
            *count += 1;
            if count.is_multiple_of(EARLY) {
                fire(key, *count, *count - EARLY, end, rows);
            }
        },
        |key, count, end, rows| fire(key, count, count - count % EARLY, end, rows),
    )
}

fn sessions(input: &Input) -> Digest {
    let windowing = Windowing::new(Sessions::new(millis(GAP)).unwrap(), Count);
    through(Job::new(), input, |job, sales| job.window("count", sales, key, windowing).0)
}

#[derive(Clone, Copy)]
struct Session {
    start: i64,
    end: i64,
    count: u64,
}

/// A key's sessions, in order.
type Open = SmallVec<[Session; 1]>;

/// A key is in the heap once, and is not moved when its session grows.
fn plain_sessions(input: &Input) -> Digest {
    let (mut keys, mut ends) = (HashMap::<u32, Open>::default(), BinaryHeap::new());
    let (mut watermark, mut rows) = (i64::MIN, Digest::default());
    let mut fire = |key: u32, open: &mut Open, watermark: i64| {
        while open.first().is_some_and(|first| first.end <= watermark) {
            let session = open.remove(0);
            rows.add([key.into(), session.end as u64, session.count]);
        }
    };
    for &(sale, at) in &input.events {
        let open = keys.entry(sale.key).or_insert_with(|| {
            ends.push(Reverse((at + GAP, sale.key)));
            Open::new()
        });
        fire(sale.key, open, watermark);
        join_sessions(open, at);
        watermark = watermark.max(at - BOUND);
        while let Some(&Reverse((end, key))) = ends.peek()
            && end <= watermark
        {
            ends.pop();
            let Entry::Occupied(mut open) = keys.entry(key) else { unreachable!() };
            fire(key, open.get_mut(), watermark);
            match open.get().first() {
                Some(first) => ends.push(Reverse((first.end, key))),
                None => drop(open.remove()),
            }
        }
    }
    for (key, mut open) in keys {
        fire(key, &mut open, i64::MAX);
    }
    rows
}

fn join_sessions(open: &mut Open, at: i64) {
    let place = open.iter().position(|session| session.end > at).unwrap_or(open.len());
    match open.get_mut(place) {
        Some(session) if session.start < at + GAP => {
            session.start = session.start.min(at);
            session.end = session.end.max(at + GAP);
            session.count += 1;
            if open.get(place + 1).is_some_and(|next| next.start < at + GAP) {
                let next = open.remove(place + 1);
                open[place].end = next.end;
                open[place].count += next.count;
            }
        }
        _ => open.insert(place, Session { start: at, end: at + GAP, count: 1 }),
    }
}

fn sliding(input: &Input) -> Digest {
    let windowing = Windowing::new(Sliding::new(millis(MINUTE), millis(SLIDE)).unwrap(), Count);
    through(Job::new(), input, |job, sales| job.window("count", sales, key, windowing).0)
}

/// An event is added to one slice, and a window adds up its slices when it fires.
fn plain_sliding(input: &Input) -> Digest {
    let (mut slices, mut rows) = (Tables::<u32, u64, SLIDE>::new(), Digest::default());
    let (mut window, mut end) = (HashMap::<u32, u64>::default(), SLIDE);
    let mut fire_through = |slices: &mut Tables<u32, u64, SLIDE>, watermark: i64| {
        while end <= watermark {
            for start in (end - MINUTE..end).step_by(SLIDE as usize) {
                for (&key, &count) in slices.at(start).into_iter().flat_map(|slice| slice.iter()) {
                    *window.entry(key).or_default() += count;
                }
            }
            for (key, count) in window.drain() {
                rows.add([key.into(), end as u64, count]);
            }
            end += SLIDE;
            slices.expire(end - MINUTE, |_, _, _| ());
        }
    };
    let mut highest = 0;
    for &(sale, at) in &input.events {
        if let Some(slice) = slices.at(at) {
            *slice.entry(sale.key).or_default() += 1;
        }
        if at > highest {
            highest = at;
            fire_through(&mut slices, highest - BOUND);
        }
    }
    fire_through(&mut slices, highest + MINUTE);
    rows
}

impl Row for Pane<u32, IntervalWindow, Top<u32>> {
    fn row(&self) -> [u64; 3] {
        let sum = self.accumulator.iter().map(|&value| u64::from(value)).sum();
        [self.key.into(), self.window.end().as_millis() as u64, sum]
    }
}

/// The three greatest values of each key and minute.
fn top_n(input: &Input) -> Digest {
    let top = TopN::new(3, |sale: &Sale| sale.value);
    let windowing = Windowing::new(Tumbling::new(millis(MINUTE)).unwrap(), top);
    through(Job::new(), input, |job, sales| job.window("top", sales, key, windowing).0)
}

fn plain_top_n(input: &Input) -> Digest {
    plain::by_minute(
        input.events.iter().map(|&(sale, at)| (sale.key, sale.value, at, at - BOUND)),
        |top: &mut [u32; 3], value, _, _| {
            if value > top[0] {
                top[0] = value;
                top.sort_unstable();
            }
        },
        |key, top, end, rows| rows.add([key.into(), end as u64, top.map(u64::from).iter().sum()]),
    )
}

/// Counts for each ten seconds, added up by the minute.
fn two_windows(input: &Input) -> Digest {
    let first = Windowing::new(Tumbling::new(millis(SLIDE)).unwrap(), Count);
    let sum = Sum::new(|count: &Total| count.accumulator);
    let second = Windowing::new(Tumbling::new(millis(MINUTE)).unwrap(), sum);
    through(Job::new(), input, |job, sales| {
        let (counts, _) = job.window("count", sales, key, first);
        job.window("add", &counts, |count: &Total| count.key, second).0
    })
}

fn plain_two_windows(input: &Input) -> Digest {
    let (mut first, mut second) = (Tables::<u32, u64, SLIDE>::new(), Tables::<_, _, MINUTE>::new());
    let mut rows = Digest::default();
    let mut advance = |first: &mut Tables<u32, u64, SLIDE>, watermark: i64| {
        first.expire(watermark, |end, key, count| {
            *second.at(end - 1).unwrap().entry(key).or_default() += count;
        });
        second.expire(watermark, |end, key: u32, sum: u64| rows.add([key.into(), end as u64, sum]));
    };
    for &(sale, at) in &input.events {
        if let Some(table) = first.at(at) {
            *table.entry(sale.key).or_default() += 1;
        }
        advance(&mut first, at - BOUND);
    }
    advance(&mut first, i64::MAX);
    rows
}

fn key_watermarks(input: &Input) -> Digest {
    let generator = BoundedOutOfOrderness::new(millis(KEY_BOUND));
    through(Job::new(), input, |job, sales| {
        job.window_with_key_watermarks("count", sales, key, generator, minutes()).0
    })
}

#[derive(Default)]
struct Device {
    watermark: i64,
    /// Each open window's end and count.
    windows: SmallVec<[(i64, u64); 1]>,
}

/// A key fires by its own watermark at once. All keys are swept when the source's ends a minute.
fn plain_key_watermarks(input: &Input) -> Digest {
    let (mut keys, mut rows) = (HashMap::<u32, Device>::default(), Digest::default());
    let mut fire = |key: u32, device: &mut Device, watermark: i64| {
        device.windows.retain(|&mut (end, count)| {
            if end <= watermark {
                rows.add([key.into(), end as u64, count]);
            }
            end > watermark
        });
    };
    let (mut watermark, mut next_end) = (0, MINUTE);
    for &(sale, at) in &input.events {
        let (device, end) = (keys.entry(sale.key).or_default(), end_of_minute(at));
        match device.windows.iter_mut().find(|window| window.0 == end) {
            Some(window) => window.1 += 1,
            None if end > watermark.max(device.watermark) => device.windows.push((end, 1)),
            None => {}
        }
        if at - KEY_BOUND > device.watermark {
            device.watermark = at - KEY_BOUND;
            fire(sale.key, device, at - KEY_BOUND);
        }
        watermark = watermark.max(at - BOUND);
        if next_end <= watermark {
            next_end = end_of_minute(watermark);
            keys.retain(|&key, device| {
                fire(key, device, watermark);
                !device.windows.is_empty() || device.watermark > watermark
            });
        }
    }
    keys.iter_mut().for_each(|(&key, device)| fire(key, device, i64::MAX));
    rows
}

/// Counts by the day in New York, with time stretched so that a minute becomes a day.
#[cfg(feature = "jiff")]
mod calendar {
    use foldhash::HashMap;
    use jiff::ToSpan;
    use jiff::tz::TimeZone;
    use waterline::executor::{Job, SourceOptions};
    use waterline::source::BoundedOutOfOrderness;
    use waterline::window::{Calendar, Count, Windowing};

    use crate::input::{Input, finish, key, millis, push_all};
    use crate::jobs::{BOUND, Digest};

    const STRETCH: i64 = 24 * 60;

    fn zone() -> TimeZone {
        TimeZone::get("America/New_York").unwrap()
    }

    pub fn stretched(input: &Input) -> Input {
        let events = input.events.iter().map(|&(sale, at)| (sale, at * STRETCH));
        Input { events: events.collect(), ..*input }
    }

    pub fn job(input: &Input) -> Digest {
        let (mut job, generator) =
            (Job::new(), BoundedOutOfOrderness::new(millis(BOUND * STRETCH)));
        let (feed, sales) = job.source("read", generator, SourceOptions::new());
        let days = Windowing::new(Calendar::new(1.day(), zone()).unwrap(), Count);
        let (counts, _) = job.window("count", &sales, key, days);
        finish(job, &counts, || push_all(feed, &input.events))
    }

    struct Day {
        start: i64,
        end: i64,
        counts: HashMap<u32, u64>,
    }

    /// It asks the calendar only for an event that is in no open day.
    pub fn plain(input: &Input) -> Digest {
        let (zone, mut open, mut rows) = (zone(), Vec::<Day>::new(), Digest::default());
        let mut fire = |day: Day| {
            for (key, count) in day.counts {
                rows.add([key.into(), day.end as u64, count]);
            }
        };
        let mut expired = i64::MIN;
        for &(sale, at) in &input.events {
            if at < expired {
                continue;
            }
            let place = open.iter().rposition(|day| (day.start..day.end).contains(&at));
            let place = place.unwrap_or_else(|| {
                let time =
                    jiff::Timestamp::from_millisecond(at).unwrap().to_zoned_datetime(zone.clone());
                let start = time.start_of_day().unwrap();
                let end = start.tomorrow().unwrap().timestamp().as_millisecond();
                let (start, counts) = (start.timestamp().as_millisecond(), HashMap::default());
                let place = open.partition_point(|day| day.start < start);
                open.insert(place, Day { start, end, counts });
                place
            });
            *open[place].counts.entry(sale.key).or_default() += 1;
            while open[0].end <= at - BOUND * STRETCH {
                expired = open[0].end;
                fire(open.remove(0));
            }
        }
        open.into_iter().for_each(fire);
        rows
    }
}

/// The count by the minute in a job with checkpoints, which are on the disk.
#[cfg(feature = "recovery")]
mod saved {
    use waterline::executor::recovery::Checkpoints;
    use waterline::executor::{Job, SourceOptions};

    use crate::input::{CHUNK, Input, finish, generator, key, minutes, stamped};
    use crate::jobs::Digest;

    pub fn job(input: &Input) -> Digest {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut job = Job::with_checkpoints(Checkpoints::open(directory.path()).unwrap());
        let (mut feed, sales) = job.saved_source("read", generator(), SourceOptions::new());
        let (counts, _) = job.saved_window("count", &sales, key, minutes());
        finish(job, &counts, || {
            for (position, chunk) in input.events.chunks(CHUNK).enumerate() {
                feed.push_all_at(stamped(chunk), position).unwrap();
            }
            feed.close();
        })
    }
}
