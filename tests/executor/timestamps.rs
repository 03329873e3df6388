//! Timestamps that are wrong: far in the future, or in another unit.

use waterline::executor::{Event, FeedError, Job, JobError, SourceOptions};
use waterline::source::{BoundedOutOfOrderness, Guard, Lull};
use waterline::{Shutdown, Timestamp};

use crate::support::*;
use crate::warnings;

const DAY: i64 = 86_400_000;
/// The first day of each year.
const Y2024: i64 = 19_723 * DAY;
const Y2099: i64 = 47_117 * DAY;

#[derive(Clone, Copy, Debug)]
enum Pushing {
    OneByOne,
    AllAtOnce,
}

/// Counts events at `times` in windows of 10 ms. Returns how many were counted, and the outliers.
fn count(times: &[i64], options: SourceOptions, pushing: Pushing) -> Result<(i64, u64), JobError> {
    let mut job = Job::new().threads(2).bundle_size(7);
    let (mut feed, items) = job.source("source", BoundedOutOfOrderness::ascending(), options);
    let panes = totals(&mut job, &items, 10);
    let running = job.start()?;
    let mut events = times.iter().map(|&at| ((1, 0), ms(at)));
    // `join` gives the error too.
    let _ = match pushing {
        Pushing::OneByOne => events.try_for_each(|(item, at)| feed.push(item, at).map(drop)),
        Pushing::AllAtOnce => feed.push_all(events),
    };
    feed.close();
    let (handle, source) = (running.handle().clone(), id(&running, "source"));
    running.join(Shutdown::Wait)?;
    let counted = values(&panes).iter().map(|pane| pane.accumulator[0]).sum();
    Ok((counted, handle.transform_stats(source)?.outliers))
}

fn in_order(events: i64) -> Vec<i64> {
    (0..events).map(|step| Y2024 + 10 * step).collect()
}

#[test]
fn one_bad_timestamp_costs_one_event_at_most() {
    let (micros, nanos) = (Y2024 * 1000, Y2024 * 1_000_000);
    for (bad, lost) in [(Y2024 + 31 * DAY, 0), (Y2099, 0), (micros, 0), (nanos, 1)] {
        for place in [0, 1, 2, 6, 7, 50, 101] {
            for pushing in [Pushing::OneByOne, Pushing::AllAtOnce] {
                let mut times = in_order(101);
                times.insert(place, bad);
                let found = count(&times, SourceOptions::new(), pushing).unwrap();
                assert_eq!(found, (102 - lost, 1), "{bad} at {place}, {pushing:?}");
            }
        }
    }
}

#[test]
fn an_unguarded_source_follows_any_jump() {
    let mut times = in_order(101);
    times.insert(1, Y2099);
    let found = count(&times, SourceOptions::new().unguarded(), Pushing::AllAtOnce);
    assert_eq!(found.unwrap(), (2, 0));
}

#[test]
fn a_real_gap_is_accepted() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "gapped");
    let _panes = totals(&mut job, &items, 10);
    let running = job.start().unwrap();
    let after_the_gap = in_order(20).into_iter().map(|at| at + 365 * DAY);
    let times = in_order(20).into_iter().chain(after_the_gap);
    let heard = warnings::about("gapped", || {
        feed.push_all(times.map(|at| ((1, 0), ms(at)))).unwrap();
    });
    assert_eq!(heard.len(), 1, "{heard:?}");
    reach(&running, "windows", Y2024 + 365 * DAY + 190);
    feed.close();
    assert_eq!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped"), 0);
}

#[test]
fn with_no_jump_the_guard_changes_no_watermark() {
    let carried = |seed, options: SourceOptions| {
        let (mut random, mut job) = (fastrand::Rng::with_seed(seed), Job::new().threads(1));
        let (source, items) = job.partitioned_source("source", options);
        let seen = collect(&mut job, "sink", &items);
        let generator = BoundedOutOfOrderness::new(span(5));
        let add = |name: usize| source.add(&name.to_string(), generator.clone()).unwrap();
        let mut feeds: Vec<_> = (0..random.usize(1..4)).map(add).collect();
        source.close();
        let running = job.start().unwrap();
        for _ in 0..10 {
            let (partition, events) = (random.usize(..feeds.len()), random.usize(1..4));
            let events = (0..events).map(|_| ((), ms(Y2024 + random.i64(0..100))));
            feeds[partition].push_all(events).unwrap();
        }
        feeds.into_iter().for_each(|feed| feed.close());
        running.join(Shutdown::Wait).unwrap();
        seen.try_iter().collect::<Vec<Event<()>>>()
    };
    for seed in 0..40 {
        let guarded = carried(seed, SourceOptions::new());
        assert_eq!(guarded, carried(seed, SourceOptions::new().unguarded()), "seed {seed}");
    }
}

#[test]
fn a_live_source_goes_on_after_one_event_and_after_a_long_silence() {
    let mut job = Job::new();
    let generator = Lull::new(span(0), span(100));
    let (mut feed, items) = job.source("source", generator, SourceOptions::new());
    let panes = totals(&mut job, &items, 10);
    let (running, clock) = start_at(job, Y2024);
    for now in [Y2024, Y2024 + 60 * DAY] {
        assert_eq!(feed.push((1, 0), ms(now)).unwrap().outlier(), None);
        clock.set(ms(now + 60 * DAY));
        assert_eq!(row(next(&panes)), (1, now, [1, 0]));
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn the_wrong_unit_fails_a_live_job_at_once() {
    let guards = [
        SourceOptions::new(),
        SourceOptions::new().unguarded(),
        SourceOptions::new().guard(Guard::max_skew(span(1000))),
    ];
    for options in guards {
        for (factor, unit) in [(1000, "microseconds"), (1_000_000, "nanoseconds")] {
            let mut job = Job::new();
            let generator = BoundedOutOfOrderness::ascending();
            let (mut feed, items) = job.source("sensor", generator, options.clone());
            let panes = totals(&mut job, &items, 10);
            let running = job.start().unwrap();
            feed.push((1, 0), ms(Y2024 * factor)).unwrap();
            let refusal = feed.push((1, 0), ms((Y2024 + 1) * factor)).unwrap_err();
            assert!(matches!(refusal, FeedError::WrongUnit { .. }), "{refusal}");
            // The feed is still open.
            let error = running.join(Shutdown::Wait).unwrap_err().to_string();
            assert!(error.contains("`sensor`") && error.contains(unit), "{error}");
            assert_eq!(values(&panes), []);
        }
    }
}

#[test]
fn a_watermark_in_the_wrong_unit_fails_the_job_and_fires_nothing() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let panes = totals(&mut job, &items, 10);
    let running = job.start().unwrap();
    feed.push((1, 0), ms(Y2024)).unwrap();
    assert!(matches!(feed.advance(ms(Y2024 * 1000)), Err(FeedError::WrongUnit { .. })));
    assert!(running.join(Shutdown::Wait).unwrap_err().to_string().contains("microseconds"));
    assert_eq!(values(&panes), []);
}

#[test]
fn a_change_of_unit_fails_the_job_and_scattered_mistakes_do_not() {
    for pushing in [Pushing::OneByOne, Pushing::AllAtOnce] {
        let changed =
            in_order(40).into_iter().map(|at| if at < Y2024 + 200 { at } else { at * 1000 });
        let error = count(&Vec::from_iter(changed), SourceOptions::new(), pushing).unwrap_err();
        assert!(error.to_string().contains("microseconds"), "{error}");

        let scattered =
            in_order(100).into_iter().map(|at| if at % 20 == 0 { at } else { at * 1000 });
        let found = count(&Vec::from_iter(scattered), SourceOptions::new(), pushing);
        assert_eq!(found.unwrap(), (100, 50));
    }
}

#[test]
fn times_after_the_year_9999_can_be_meant() {
    let far = Timestamp::MAX.as_millis() / 2;
    let times: Vec<_> = (0..50).map(|step| far + 10 * step).collect();
    let found = count(&times, SourceOptions::new().allow_any_time(), Pushing::AllAtOnce);
    assert_eq!(found.unwrap(), (50, 0));
}
