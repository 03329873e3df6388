//! Generators, partitions, idleness, alignment and the guard, in a running job.

use std::thread;

use waterline::executor::{FeedError, Job, SourceOptions};
use waterline::source::{BoundedOutOfOrderness, Generator, Guard, RealTime, WallClock};
use waterline::{RestraintKind, Shutdown};

use crate::support::{
    Ascending, Gate, Item, ascending, collect, id, marks, ms, next, reach, row, span, start_at,
    totals, tumbling, until, values,
};

fn in_order() -> BoundedOutOfOrderness {
    BoundedOutOfOrderness::ascending()
}

#[test]
fn what_was_pushed_fires_windows_while_the_feeder_is_away() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let panes = totals(&mut job, &items, 10);
    let running = job.start().unwrap();
    feed.push((1, 5), ms(0)).unwrap();
    feed.push((2, 6), ms(10)).unwrap();
    assert_eq!(row(next(&panes)), (1, 0, [1, 5]));
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn generators_are_called_after_a_count_of_events() {
    let mut job = Job::new();
    let options = SourceOptions::new().tick_every_events(3);
    let (mut feed, _) = job.source("source", in_order(), options);
    let running = job.start().unwrap();
    let carried = [1, 2, 3, 4, 5, 6, 7].map(|at| feed.push((), ms(at)).unwrap().watermark());
    assert_eq!(carried[2..], [waterline::Timestamp::MIN, ms(3), ms(3), ms(3), ms(6)]);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn generators_are_called_after_a_duration() {
    let mut job = Job::new();
    let (mut feed, items) =
        job.source("source", in_order(), SourceOptions::new().tick_every(span(200)));
    let seen = collect(&mut job, "sink", &items);
    let (running, clock) = start_at(job, 0);
    let mut push = |at| {
        feed.push((), ms(at)).unwrap();
        next(&seen);
    };
    push(10);
    clock.set(ms(200));
    reach(&running, "sink", 10);
    clock.set(ms(1000));
    push(20);
    clock.set(ms(1199));
    push(30);
    clock.set(ms(1400));
    reach(&running, "sink", 30);
    clock.set(ms(1599));
    push(40);
    assert_eq!(marks(&running, "source").output(), ms(30));
    clock.set(ms(1600));
    reach(&running, "sink", 40);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn quiet_stream() {
    let generators: [(Box<dyn Generator<Item> + Send>, bool); 3] = [
        (Box::new(WallClock::new(span(0), span(2000))), true),
        (Box::new(RealTime::new(span(2000))), true),
        (Box::new(in_order()), false),
    ];
    for (generator, follows_clock) in generators {
        let mut job = Job::new();
        let options = SourceOptions::new().idle_timeout(span(500));
        let (mut feed, items) = job.source("source", generator, options);
        let panes = totals(&mut job, &items, 10_000);
        let (running, clock) = start_at(job, 9000);
        feed.push((1, 1), ms(9000)).unwrap();
        clock.set(ms(11_000));
        reach(&running, "totals", 9000);
        until(|| marks(&running, "source").is_idle());
        assert!(panes.try_recv().is_err());
        clock.set(ms(12_001));
        if follows_clock {
            assert_eq!(row(next(&panes)), (1, 0, [1, 1]));
        }
        feed.fail("enough");
        running.join(Shutdown::Wait).unwrap_err();
        assert_eq!(panes.iter().count(), 0);
    }
}

#[test]
fn a_silent_partition_is_named_and_then_left_behind() {
    let mut job = Job::new();
    let options = SourceOptions::new().idle_timeout(span(1000));
    let (source, _) = job.partitioned_source("source", options);
    let mut a = source.add("A", in_order()).unwrap();
    let (running, clock) = start_at(job, 5000);
    let mut b = source.add("B", in_order()).unwrap();
    assert!(matches!(source.add("B", in_order()), Err(FeedError::Partition(_))));

    clock.set(ms(5900));
    a.push((), ms(500)).unwrap();
    until(|| {
        let why = running.handle().explain(id(&running, "source")).wait().unwrap().unwrap();
        (why.cause().kind(), why.cause().partition()) == (RestraintKind::Partition, Some("B"))
    });
    clock.set(ms(6001));
    reach(&running, "source", 500);
    assert!(b.push((), ms(300)).unwrap().is_late());

    a.close();
    b.close();
    let mut c = source.add("C", in_order()).unwrap();
    assert_eq!(c.push((), ms(600)).unwrap().watermark(), ms(500));
    c.close();
    source.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn idle_with_work_in_flight() {
    let gate = Gate::new();
    let theirs = gate.clone();
    let mut job = Job::new().threads(2);
    let ((mut quiet, slow), (mut busy, fast)) =
        (ascending(&mut job, "quiet"), ascending(&mut job, "busy"));
    let slow = job.map("slow", &slow, move |item| {
        if item.1 == 1 {
            theirs.pass();
        }
        *item
    });
    let (panes, dropped) = job.window("windows", &slow.union(&fast), |item| item.0, tumbling(100));
    let (panes, dropped) =
        (collect(&mut job, "panes", &panes), collect(&mut job, "late", &dropped));
    let running = job.start().unwrap();

    quiet.advance(ms(1000)).unwrap();
    quiet.push((1, 1), ms(1000)).unwrap();
    gate.step();
    quiet.set_idle(true).unwrap();
    busy.advance(ms(5000)).unwrap();
    reach(&running, "busy", 5000);
    until(|| marks(&running, "quiet").is_idle());
    reach(&running, "windows", 1000);
    let held = marks(&running, "windows").input();
    gate.step();
    assert_eq!(held, ms(1000));
    reach(&running, "panes", 5000);
    assert_eq!(row(next(&panes)), (1, 1000, [1, 1]));

    // On time by its own source, but the window is gone.
    assert!(!quiet.push((1, 2), ms(1001)).unwrap().is_late());
    quiet.close();
    busy.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!((values(&dropped), panes.iter().count()), (vec![(1, 2)], 0));
}

#[test]
fn a_backlogged_partition_does_not_go_idle() {
    let mut job = Job::new();
    let options = SourceOptions::new().idle_timeout(span(1000));
    let (source, _) = job.partitioned_source("source", options);
    let [mut a, mut b] = ["A", "B"].map(|name| source.add(name, in_order()).unwrap());
    source.close();
    let (running, clock) = start_at(job, 0);
    a.push((), ms(100)).unwrap();
    a.set_backlogged(true).unwrap();
    clock.set(ms(5200));
    b.push((), ms(900)).unwrap();
    assert_eq!(a.push((), ms(150)).unwrap().watermark(), ms(100));
    a.close();
    b.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_partition_or_source_that_is_ahead_waits_for_the_slowest() {
    let releases: [fn(Ascending) -> Option<Ascending>; 3] = [
        |mut slow| slow.push((0, 0), ms(950)).map(|_| slow).ok(),
        |mut slow| slow.set_idle(true).map(|()| slow).ok(),
        |slow| {
            slow.close();
            None
        },
    ];
    for (release, whole_sources) in releases.into_iter().flat_map(|way| [(way, false), (way, true)])
    {
        let mut job = Job::new();
        let [mut fast, mut slow] = if whole_sources {
            job = job.max_drift(span(100));
            ["fast", "slow"].map(|name| ascending(&mut job, name).0)
        } else {
            let (source, _) =
                job.partitioned_source("slow", SourceOptions::new().max_drift(span(100)));
            let feeds = ["fast", "slow"].map(|name| source.add(name, in_order()).unwrap());
            source.close();
            feeds
        };
        let running = job.start().unwrap();
        slow.push((0, 0), ms(500)).unwrap();
        fast.push((0, 0), ms(1000)).unwrap();
        slow.wait_while_paused().unwrap();
        assert!(fast.is_paused());
        let waiter = thread::spawn(move || fast.wait_while_paused().map(|()| fast.close()));
        let slow = release(slow);
        waiter.join().unwrap().unwrap();
        slow.into_iter().for_each(Ascending::close);
        running.join(Shutdown::Wait).unwrap();
    }
}

#[test]
fn aligned_sources_on_their_own_threads_stay_together_and_finish() {
    let mut job = Job::new().max_drift(span(50));
    let feeds = ["a", "b", "c"].map(|name| ascending(&mut job, name).0);
    let running = job.start().unwrap();
    thread::scope(|scope| {
        for (mut feed, step) in feeds.into_iter().zip([1, 7, 40]) {
            let handle = running.handle();
            scope.spawn(move || {
                for at in (0..1500).step_by(step) {
                    feed.wait_while_paused().unwrap();
                    handle.flush().unwrap();
                    let slowest = handle.snapshot().iter().map(|(_, marks)| marks.output()).min();
                    assert!(at == 0 || ms(at - step as i64 - 50) <= slowest.unwrap());
                    feed.push((0, 0), ms(at)).unwrap();
                }
                feed.close();
            });
        }
    });
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn far_future() {
    for guard in [Guard::max_skew(span(1000)), Guard::max_jump(span(60_000))] {
        let mut job = Job::new();
        let (mut feed, items) = job.source("source", in_order(), SourceOptions::new().guard(guard));
        let seen = collect(&mut job, "sink", &items);
        let (running, _clock) = start_at(job, 10_000);
        let outliers = [9900, 7_210_000, 9950].map(|at| feed.push(at, ms(at)).unwrap().outlier());
        assert_eq!(outliers, [None, Some(ms(7_210_000)), None]);
        reach(&running, "sink", 9950);
        let stats = running.handle().transform_stats(id(&running, "source")).unwrap();
        assert_eq!(
            (marks(&running, "sink").input(), stats.outliers, stats.late_events),
            (ms(9950), 1, 0)
        );
        feed.close();
        running.join(Shutdown::Wait).unwrap();
        assert_eq!(values(&seen), [9900, 7_210_000, 9950]);
    }
}

#[test]
fn lone_source_drift() {
    // Alone, and beside a source that is far ahead.
    for others in [0, 1] {
        let mut job = Job::new().max_drift(span(1000));
        let (mut feed, _) = ascending(&mut job, "slowest");
        let mut others: Vec<_> = (0..others).map(|_| ascending(&mut job, "ahead").0).collect();
        let running = job.start().unwrap();
        for other in &mut others {
            other.advance(ms(1 << 40)).unwrap();
            assert!(other.is_paused());
        }
        for minute in 0..200 {
            feed.push((0, 0), ms(60_000 * minute)).unwrap();
            assert!(!feed.is_paused());
            feed.wait_while_paused().unwrap();
        }
        others.into_iter().chain([feed]).for_each(Ascending::close);
        running.join(Shutdown::Wait).unwrap();
    }
}

#[test]
fn a_source_whose_pushes_fill_their_bundles_still_gets_its_ticks() {
    let mut job = Job::new().bundle_size(1);
    let options = SourceOptions::new().tick_every(span(200));
    let (mut feed, items) =
        job.source::<Item, _>("source", BoundedOutOfOrderness::ascending(), options);
    job.for_each("sink", &items, |_| Ok(()));
    let (running, clock) = start_at(job, 0);
    for round in 1..=5 {
        feed.push((1, 1), ms(round)).unwrap();
        clock.set(ms(1000 * round));
        reach(&running, "sink", round);
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn an_end_an_advance_and_idleness_are_sent_before_the_call_returns() {
    // Each would linger for far longer than the look at the engine takes.
    for _ in 0..10 {
        let mut job = Job::new();
        let (mut feed, _) = ascending(&mut job, "source");
        let running = job.start().unwrap();
        feed.advance(ms(10)).unwrap();
        assert_eq!(marks(&running, "source").output(), ms(10));
        feed.push((0, 0), ms(20)).unwrap();
        feed.set_idle(true).unwrap();
        assert!(marks(&running, "source").is_idle());
        feed.push((0, 0), ms(30)).unwrap();
        feed.close();
        assert_eq!(marks(&running, "source").output(), waterline::Timestamp::MAX);
        running.join(Shutdown::Wait).unwrap();
    }
}

#[test]
fn a_push_that_closes_a_window_does_not_linger() {
    for _ in 0..10 {
        let mut job = Job::new();
        let (mut feed, items) = ascending(&mut job, "source");
        let _panes = totals(&mut job, &items, 10);
        let running = job.start().unwrap();
        feed.push((0, 0), ms(1)).unwrap();
        running.handle().settle().unwrap();
        feed.push((0, 0), ms(9)).unwrap();
        feed.push((0, 0), ms(10)).unwrap();
        assert_eq!(marks(&running, "source").output(), ms(10));
        feed.close();
        running.join(Shutdown::Wait).unwrap();
    }
}

#[test]
fn threads_that_push_to_one_source_lose_nothing_and_keep_their_order() {
    let mut job = Job::new().bundle_size(100);
    let (source, items) = job.partitioned_source("source", SourceOptions::new());
    let feeds = ["a", "b", "c"].map(|name| source.add(name, in_order()).unwrap());
    source.close();
    let seen = collect(&mut job, "sink", &items);
    let running = job.start().unwrap();
    thread::scope(|scope| {
        for (key, mut feed) in (0_u32..).zip(feeds) {
            scope.spawn(move || {
                for at in 0..5000 {
                    assert!(!feed.push((key, at), ms(at)).unwrap().is_late());
                }
                feed.close();
            });
        }
    });
    running.join(Shutdown::Wait).unwrap();
    let seen = values(&seen);
    for key in 0..3 {
        assert!(seen.iter().filter(|item| item.0 == key).map(|item| item.1).eq(0..5000));
    }
}
