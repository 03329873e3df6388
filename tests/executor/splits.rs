//! Sources that the workers read in splits.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use waterline::executor::{Block, Event, FeedError, Job, JobError, SourceOptions, Splits};
use waterline::source::{Adaptive, BoundedOutOfOrderness, Generator, Guard, Punctuated};
use waterline::{Shutdown, Timestamp};

use crate::support::{
    Gate, Item, ascending, collect, id, marks, ms, next, reach, row, span, start_at, totals, until,
    values,
};

type AnyGenerator = Box<dyn Generator<Item> + Send>;

/// Mostly rising times, with stragglers, jumps and now and then one after the year 9999.
fn log(random: &mut fastrand::Rng) -> Arc<Vec<(Item, Timestamp)>> {
    let mut now = 1_700_000_000_000;
    let event = |index| {
        now += random.i64(0..5);
        let at = match random.u32(..100) {
            0 if index > 30 => now * 1000,
            1 | 2 => now + (1 << 40),
            3..20 => now - random.i64(0..30),
            _ => now,
        };
        ((random.u32(..3), index), ms(at))
    };
    Arc::new((0..600).map(event).collect())
}

/// Ranges that cover `len` events, some of them empty.
fn ranges(random: &mut fastrand::Rng, len: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    while start < len {
        let end = len.min(start + random.usize(..60));
        ranges.push(start..end);
        start = end;
    }
    ranges
}

fn generator(seed: u64) -> AnyGenerator {
    match seed % 3 {
        0 => Box::new(BoundedOutOfOrderness::new(span(5))),
        1 => Box::new(Adaptive::new(0.1).unwrap()),
        _ => Box::new(Punctuated::new(|item: &Item, at| (item.1 % 7 == 0).then_some(at))),
    }
}

fn options(seed: u64) -> SourceOptions {
    let options = SourceOptions::new();
    match seed / 3 % 5 {
        0 => options,
        1 => options.unguarded(),
        2 => options.guard(Guard::max_jump(span(3)).with_confirmations(3)),
        3 => options.tick_every_events(7),
        _ => options.idle_timeout(span(3_600_000)),
    }
}

fn job(random: &mut fastrand::Rng) -> Job {
    Job::new().threads(random.usize(1..5)).queue_capacity(random.usize(1..4)).bundle_size(25)
}

/// Each event with the watermark that it carried, and the counts of late events and outliers.
type Outcome = (Vec<Event<Item>>, u64, u64);

fn outcome(job: Job, seen: &mpsc::Receiver<Event<Item>>, feed: impl FnOnce()) -> Outcome {
    let running = job.start().unwrap();
    let (handle, source) = (running.handle().clone(), id(&running, "source"));
    feed();
    running.join(Shutdown::Wait).unwrap();
    let stats = handle.transform_stats(source).unwrap();
    (seen.try_iter().collect(), stats.late_events, stats.outliers)
}

#[test]
fn splits_give_what_pushing_gives() {
    for seed in 0..45 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let log = log(random);

        let mut pushing = job(random);
        let (mut feed, items) = pushing.source("source", generator(seed), options(seed));
        let seen = collect(&mut pushing, "sink", &items);
        let pushed = outcome(pushing, &seen, || {
            for &(item, at) in log.iter() {
                feed.push(item, at).unwrap();
            }
            feed.close();
        });
        assert!(pushed.0.len() == log.len() && pushed.1 > 0, "seed {seed}");

        let (mut reading, ranges) = (job(random), ranges(random, log.len()));
        let (feed, items) = reading.source("source", generator(seed), options(seed));
        let mut splits = reading.read_splits(feed, move |range: Range<usize>, block| {
            block.extend(log[range].iter().copied());
            Ok(())
        });
        let seen = collect(&mut reading, "sink", &items);
        let read = outcome(reading, &seen, || {
            let (singly, together) = ranges.split_at(ranges.len() / 2);
            for range in singly {
                splits.push(range.clone()).unwrap();
            }
            splits.push_all(together.iter().cloned()).unwrap();
            splits.close();
        });
        assert_eq!(read, pushed, "seed {seed}");
    }
}

#[test]
fn partitioned_splits_give_what_pushing_gives() {
    const NAMES: [&str; 3] = ["a", "b", "c"];
    for seed in 0..45 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut log = log(random);
        // Runs of one partition, so that there is something to push together.
        for (item, _) in Arc::get_mut(&mut log).unwrap() {
            item.0 = (item.1 / (1 + seed as i64 % 9) % 3) as u32;
        }

        let mut pushing = job(random);
        let (source, items) = pushing.partitioned_source("source", options(seed));
        let mut feeds = NAMES.map(|name| source.add(name, generator(seed)).unwrap());
        source.close();
        let seen = collect(&mut pushing, "sink", &items);
        let pushed = outcome(pushing, &seen, || {
            for &(item, at) in log.iter() {
                feeds[item.0 as usize].push(item, at).unwrap();
            }
            for feed in feeds {
                feed.close();
            }
        });

        let (mut reading, ranges) = (job(random), ranges(random, log.len()));
        let (source, items) = reading.partitioned_source("source", options(seed));
        let (mut partitions, mut ways) = (Vec::new(), random.fork());
        let counts = Arc::new(Mutex::new((0, 0)));
        let theirs = counts.clone();
        let mut splits = reading.read_partitioned_splits(
            source,
            move |range: Range<usize>, rows: &mut Vec<_>| log[range].clone_into(rows),
            move |rows, feeds| {
                for name in &NAMES[partitions.len()..] {
                    partitions.push(feeds.add(name, generator(seed))?);
                }
                for run in rows.chunk_by(|one, other| one.0.0 == other.0.0) {
                    let (partition, mut block) =
                        (partitions[run[0].0.0 as usize], Block::default());
                    match ways.u32(..3) {
                        0 => feeds.push_all(partition, run.iter().copied())?,
                        1 => block.extend(run.iter().copied()),
                        _ => {
                            for &(item, at) in run {
                                let before = feeds.watermark();
                                assert!(feeds.push(partition, item, at)?.watermark() >= before);
                            }
                        }
                    }
                    feeds.push_block(partition, &mut block)?;
                }
                *theirs.lock().unwrap() = (feeds.late(), feeds.outliers());
                Ok(())
            },
        );
        let seen = collect(&mut reading, "sink", &items);
        let read = outcome(reading, &seen, || {
            splits.push_all(ranges).unwrap();
            splits.close();
        });
        assert_eq!(read, pushed, "seed {seed}");
        assert_eq!(*counts.lock().unwrap(), (pushed.1, pushed.2), "seed {seed}");
    }
}

/// A source whose split `n` has one event, at `n`, which is made once `before` has returned.
fn numbered(
    job: &mut Job,
    before: impl Fn(i64) -> Result<(), &'static str> + Send + Sync + 'static,
) -> (Splits<i64>, waterline::executor::Stream<Item>) {
    let (feed, items) = ascending(job, "source");
    let splits = job.read_splits(feed, move |number, block| {
        before(number)?;
        block.push((0, number), ms(number));
        Ok(())
    });
    (splits, items)
}

#[test]
fn splits_are_read_together_and_taken_in_order() {
    let mut job = Job::new().threads(2);
    let second_is_read = Arc::new(AtomicUsize::new(0));
    let (mut splits, items) = numbered(&mut job, move |number| {
        match number {
            0 => until(|| second_is_read.load(Ordering::SeqCst) == 1),
            _ => second_is_read.store(1, Ordering::SeqCst),
        }
        Ok(())
    });
    let seen = collect(&mut job, "sink", &items);
    assert_eq!(splits.push(0), Err(FeedError::NotStarted));
    let running = job.start().unwrap();
    splits.push_all([0, 1]).unwrap();
    // They go on while the source is open.
    assert_eq!([next(&seen), next(&seen)].map(Event::into_value), [(0, 0), (0, 1)]);
    splits.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_full_job_stops_the_reading_and_then_the_feeder() {
    let mut job = Job::new().threads(2).queue_capacity(2);
    let (read, handed, gate) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0), Gate::new());
    let counter = read.clone();
    let (mut splits, items) = numbered(&mut job, move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        Ok(())
    });
    let (theirs, ahead) = (gate.clone(), Arc::new(AtomicUsize::new(0)));
    let most_ahead = ahead.clone();
    job.for_each("sink", &items, move |event| {
        if event.value().1 == 0 {
            theirs.pass();
        }
        let ahead = read.load(Ordering::SeqCst) - event.value().1 as usize;
        most_ahead.fetch_max(ahead, Ordering::SeqCst);
        Ok(())
    });
    let running = job.start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0..1000 {
                splits.push(number).unwrap();
                handed.fetch_add(1, Ordering::SeqCst);
            }
            splits.close();
        });
        gate.step();
        until(|| handed.load(Ordering::SeqCst) >= 4);
        (0..100).for_each(|_| running.handle().flush().unwrap());
        let handed = handed.load(Ordering::SeqCst);
        gate.step();
        assert!(handed < 20, "{handed}");
    });
    running.join(Shutdown::Wait).unwrap();
    assert!(ahead.load(Ordering::SeqCst) < 20, "{ahead:?}");
}

#[test]
fn a_failure_comes_after_the_splits_before_it() {
    type End = fn(Splits<i64>);
    let endings: [(End, &str); 3] = [
        (
            |mut splits| {
                splits.push_all([-1, 40]).unwrap();
                assert_eq!(splits.flush(), Err(FeedError::Stopped));
                splits.close();
            },
            "unreadable",
        ),
        (|splits| splits.fail("given up"), "given up"),
        (drop, "unclosed"),
    ];
    for (end, cause) in endings {
        let mut job = Job::new().threads(3);
        let (mut splits, items) =
            numbered(&mut job, |number| if number < 0 { Err("unreadable") } else { Ok(()) });
        let panes = totals(&mut job, &items, 10);
        let running = job.start().unwrap();
        splits.push_all([1, 2, 15]).unwrap();
        end(splits);
        match running.join(Shutdown::Wait).unwrap_err() {
            JobError::Failed { error, .. } => assert_eq!(error.to_string(), cause),
            JobError::Unclosed { .. } => assert_eq!(cause, "unclosed"),
            other => panic!("{other}"),
        }
        assert_eq!(panes.try_iter().map(row).collect::<Vec<_>>(), [(0, 0, [2, 3])]);
    }
}

#[test]
fn a_panic_in_a_read_fails_the_job_and_frees_the_feeder() {
    let mut job = Job::new().threads(2);
    let (mut splits, _) =
        numbered(&mut job, |number| if number == 5 { panic!("five") } else { Ok(()) });
    let running = job.start().unwrap();
    assert_eq!((0..).find_map(|number| splits.push(number).err()), Some(FeedError::Stopped));
    assert!(matches!(running.join(Shutdown::Wait), Err(JobError::Panicked { .. })));
}

#[test]
fn the_wrong_unit_fails_the_job_at_the_same_event() {
    let mut job = Job::new();
    let (feed, items) = ascending(&mut job, "source");
    let mut splits = job.read_splits(feed, |(), block| {
        block.extend((0..5).map(|index| ((0, index), ms(1_700_000_000_000_000))));
        Ok(())
    });
    let seen = collect(&mut job, "sink", &items);
    let running = job.start().unwrap();
    splits.push(()).unwrap();
    let Err(JobError::Failed { error, .. }) = running.join(Shutdown::Wait) else { panic!() };
    assert!(matches!(error.downcast_ref(), Some(FeedError::WrongUnit { .. })));
    assert_eq!(values(&seen), [(0, 0)]);
}

#[test]
fn a_source_of_another_job_is_refused() {
    let (mut one, mut other) = (Job::new(), Job::new());
    let (feed, _) = ascending(&mut one, "source");
    let _splits = other.read_splits(feed, |(), _| Ok(()));
    assert!(other.start().unwrap_err().to_string().contains("`source` is a source of another job"));
}

#[test]
fn silence_is_not_timed_while_splits_wait() {
    let mut job = Job::new().threads(1);
    let options = SourceOptions::new().idle_timeout(span(1000));
    let (source, items) = job.partitioned_source::<Item, _>("source", options);
    let (gate, mut partitions) = (Gate::new(), Vec::new());
    let theirs = gate.clone();
    let mut splits = job.read_partitioned_splits(
        source,
        move |split: (usize, i64), row: &mut (usize, i64)| {
            if split.1 == 900 {
                theirs.pass();
            }
            *row = split;
        },
        move |&mut (index, at), feeds| {
            for name in &["a", "b"][partitions.len()..] {
                partitions.push(feeds.add(name, BoundedOutOfOrderness::ascending())?);
            }
            Ok(feeds.push(partitions[index], (0, at), ms(at)).map(drop)?)
        },
    );
    let seen = collect(&mut job, "sink", &items);
    let (running, clock) = start_at(job, 0);
    splits.push_all([(0, 100), (1, 900), (0, 150)]).unwrap();
    gate.step();
    clock.set(ms(5000));
    gate.step();
    assert!(![next(&seen), next(&seen), next(&seen)].iter().any(Event::is_late));

    splits.flush().unwrap();
    clock.set(ms(6001));
    running.handle().settle().unwrap();
    assert!(marks(&running, "source").is_idle());
    splits.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn partitions_of_splits_can_advance_idle_and_close() {
    let mut job = Job::new().max_drift(span(1000));
    let (source, _) = job.partitioned_source::<Item, _>("source", SourceOptions::new());
    let (mut other, _) = ascending(&mut job, "other");
    let mut partitions = Vec::new();
    let mut splits = job.read_partitioned_splits(
        source,
        |step: u8, made: &mut u8| *made = step,
        move |step, feeds| {
            match step {
                0 => {
                    for (name, at) in [("a", 10), ("b", 20), ("c", 5000)] {
                        partitions.push(feeds.add(name, BoundedOutOfOrderness::ascending())?);
                        feeds.advance(*partitions.last().unwrap(), ms(at))?;
                    }
                }
                1 => feeds.set_idle(partitions[0], true)?,
                _ => {
                    feeds.close(partitions[1]);
                    assert!(feeds.push(partitions[1], (0, 0), ms(0)).is_err());
                }
            }
            Ok(())
        },
    );
    let running = job.start().unwrap();
    for (step, watermark) in [(0, 10), (1, 20), (2, 5000)] {
        splits.push(step).unwrap();
        splits.flush().unwrap();
        assert_eq!(marks(&running, "source").output(), ms(watermark));
    }
    let waiter = thread::spawn(move || splits.wait_while_paused().map(|()| splits.close()));
    other.advance(ms(3999)).unwrap();
    reach(&running, "other", 3999);
    assert!(!waiter.is_finished());
    other.advance(ms(4000)).unwrap();
    waiter.join().unwrap().unwrap();
    other.close();
    running.join(Shutdown::Wait).unwrap();
}

#[cfg(feature = "recovery")]
#[test]
fn a_restored_job_reads_on_from_the_position_of_a_split() {
    use waterline::executor::recovery::Checkpoints;

    for seed in 0..5 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let log = log(random);
        let ranges = ranges(random, log.len());
        let run = |directory: &std::path::Path, crash_after: Option<usize>| {
            let checkpoints = Checkpoints::open(directory.join("saved")).unwrap();
            let mut job = Job::with_checkpoints(checkpoints).threads(3);
            let generator = BoundedOutOfOrderness::new(span(5));
            let (feed, items) = job.saved_source("source", generator, SourceOptions::new());
            let (from, log) = (feed.position().unwrap_or(0), log.clone());
            let mut splits = job.read_splits(feed, move |range: Range<usize>, block| {
                block.extend(log[range].iter().copied());
                Ok(())
            });
            job.file_sink("sink", &items, directory.join("out"), |event, out| {
                writeln!(out, "{event:?}")
            });
            let running = job.start().unwrap();
            for (index, range) in ranges.iter().enumerate().skip(from) {
                splits.push_at(range.clone(), index + 1).unwrap();
                if Some(index) == crash_after {
                    running.handle().checkpoint().unwrap();
                    return from;
                }
            }
            splits.close();
            running.join(Shutdown::Wait).unwrap();
            from
        };
        let [whole, crashed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        run(whole.path(), None);
        run(crashed.path(), Some(ranges.len() - 2));
        assert!(run(crashed.path(), None) > 0);
        let [whole, crashed] =
            [whole, crashed].map(|it| std::fs::read(it.path().join("out")).unwrap());
        assert!(!whole.is_empty() && whole == crashed, "seed {seed}");
    }
}

#[cfg(feature = "recovery")]
#[test]
fn partitions_of_splits_are_restored_with_their_positions() {
    use waterline::executor::recovery::Checkpoints;

    let directory = tempfile::tempdir().unwrap();
    // One split, with an event for each of `names`. It returns the positions that it started from.
    let run = |names: &'static [&'static str], position: u64, fails: bool| {
        let mut job = Job::with_checkpoints(Checkpoints::open(directory.path()).unwrap());
        let (source, _) = job.saved_partitioned_source("source", SourceOptions::new());
        let saved = [source.position("a"), source.position("b")];
        let mut splits = job.read_partitioned_splits(
            source,
            |(), (): &mut ()| {},
            move |(), feeds| {
                for name in names {
                    let partition = feeds.add(name, BoundedOutOfOrderness::ascending())?;
                    feeds.push(partition, (), ms(0))?;
                    feeds.set_position(partition, position);
                }
                if fails { Err("given up".into()) } else { Ok(()) }
            },
        );
        let running = job.start().unwrap();
        splits.push(()).unwrap();
        let is_saved = splits.flush().is_ok() && running.handle().checkpoint().is_ok();
        assert_eq!(is_saved, !fails);
        if names.len() == 1 {
            splits.close();
            let error = running.join(Shutdown::Wait).unwrap_err().to_string();
            assert!(error.contains("open partition `b`"), "{error}");
        }
        saved
    };
    assert_eq!(run(&["a", "b"], 1, false), [None, None]);
    assert_eq!(run(&["a", "b"], 2, true), [Some(1), Some(1)]);
    assert_eq!(run(&["a"], 3, false), [Some(1), Some(1)]);
    assert_eq!(run(&["a", "b"], 4, false), [Some(3), Some(1)]);
}
