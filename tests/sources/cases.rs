//! Faults that users of other engines have met, each with its right outcome.

use waterline::Timestamp;
use waterline::source::*;
use waterline::window::{Placement, Tumbling};

use crate::support::{Job, Source, join, ms, send, span};

#[test]
fn silent_partition() {
    let mut source = Source::new().with_idle_timeout(span(1000));
    let [a, b] = join(&mut source);
    send(&mut source, a, 500, 900);
    for (now, watermark) in [(999, Timestamp::MIN), (1000, Timestamp::MIN), (1001, ms(500))] {
        assert_eq!((source.next_deadline(), source.slowest()), (Some(ms(1001)), Some(b)));
        source.tick(ms(now));
        assert_eq!(source.watermark(), watermark);
    }
    assert_eq!((source.state(b), source.next_deadline()), (PartitionState::Idle, Some(ms(1901))));
    assert!(send(&mut source, b, 300, 1100));
    assert_eq!((source.watermark(), source.state(b)), (ms(500), PartitionState::Active));
}

#[test]
fn quiet_stream() {
    let firings = |generator: Box<dyn Generator>| {
        let mut job = Job::new(Tumbling::new(span(10_000)).unwrap(), 0);
        // Going idle must not stop the clock from closing the window.
        let mut source = Source::new().with_idle_timeout(span(500));
        let only = source.add(0, generator, ms(9000)).unwrap();
        assert_eq!(job.event("k", 1, 9000, source.watermark()), Placement::Joined);
        send(&mut source, only, 9000, 9000);
        [11_000, 12_001, 99_000].map(|now| {
            source.tick(ms(now));
            job.advance(source.watermark());
            job.out.rows.len()
        })
    };
    assert_eq!(firings(Box::new(WallClock::new(span(0), span(2000)))), [0, 1, 1]);
    assert_eq!(firings(Box::new(RealTime::new(span(2000)))), [0, 1, 1]);
    assert_eq!(firings(Box::new(Lull::new(span(0), span(2000)))), [0, 1, 1]);
    assert_eq!(firings(Box::new(BoundedOutOfOrderness::ascending())), [0, 0, 0]);
}

/// The three ways in which a partition cannot be read to its end.
fn block<G: Generator>(source: &mut Source<G>, way: usize, p: Partition, on: bool, now: i64) {
    match way {
        0 => source.set_paused(p, on, ms(now)).unwrap(),
        1 => source.set_backlogged(p, on, ms(now)).unwrap(),
        _ => source.set_all_paused(on, ms(now)),
    }
}

#[test]
fn blocked_is_not_idle() {
    use PartitionState::{Backlogged, Paused};
    for (way, state) in [Paused, Backlogged, Paused].into_iter().enumerate() {
        let mut source = Source::new().with_idle_timeout(span(1000));
        let [a, b] = join(&mut source);
        send(&mut source, a, 100, 0);
        send(&mut source, b, 900, 0);
        block(&mut source, way, a, true, 200);
        source.tick(ms(5000));
        assert_eq!((source.watermark(), source.state(a)), (ms(100), state));
        block(&mut source, way, a, false, 5200);
        source.tick(ms(5200));
        // The 200 ms before the block still count, or frequent pauses would keep it active for ever.
        assert_eq!((source.watermark(), source.next_deadline()), (ms(100), Some(ms(6001))));
        assert!(!send(&mut source, a, 150, 5200));
    }
}

#[test]
fn blocked_is_not_a_lull() {
    for (way, ticked) in (0..3).flat_map(|way| [(way, true), (way, false)]) {
        let mut source = Source::new();
        let only = source.add(0, Lull::new(span(0), span(1000)), ms(0)).unwrap();
        send(&mut source, only, 100, 0);
        block(&mut source, way, only, true, 0);
        if ticked {
            source.tick(ms(4000));
        }
        block(&mut source, way, only, false, 5000);
        source.tick(ms(5000));
        assert_eq!(source.watermark(), ms(100));
        source.tick(ms(6030));
        assert_eq!(source.watermark(), ms(130));
    }
}

#[test]
fn a_backlog_is_not_made_late_by_the_clock() {
    let mut source = Source::new();
    let only = source.add(0, WallClock::new(span(0), span(10)), ms(9000)).unwrap();
    source.set_backlogged(only, true, ms(9000)).unwrap();
    assert!([100, 200, 300].iter().all(|&at| !send(&mut source, only, at, 9000)));
    source.set_backlogged(only, false, ms(9000)).unwrap();
    source.tick(ms(9000));
    assert_eq!(source.watermark(), ms(8990));
}

#[test]
fn all_idle() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut source = Source::new();
        let partitions: [_; 3] = join(&mut source);
        for (partition, at) in partitions.into_iter().zip([70, 40, 55]) {
            send(&mut source, partition, at, 0);
        }
        for next in order {
            assert!(!source.is_idle());
            source.set_idle(partitions[next], true, ms(0)).unwrap();
        }
        source.tick(ms(1));
        assert_eq!((source.watermark(), source.is_idle(), source.slowest()), (ms(70), true, None));
    }
}

#[test]
fn waking() {
    let mut source = Source::new();
    let [a, b] = join(&mut source);
    send(&mut source, a, 10, 0);
    source.set_idle(a, true, ms(0)).unwrap();
    for (partition, at) in [(b, 50), (a, 20), (b, 80)] {
        send(&mut source, partition, at, 0);
        assert_eq!(source.watermark(), ms(50));
    }
    for (partition, watermark) in [(b, 50), (a, 80)] {
        source.set_idle(partition, true, ms(0)).unwrap();
        assert_eq!(source.watermark(), ms(watermark));
    }
}

/// The watermark, the outliers reported and the number of late events.
fn guarded(guard: Guard, events: impl IntoIterator<Item = i64>) -> (i64, Vec<i64>, usize) {
    let mut source = Source::new().with_guard(guard);
    let [only] = join(&mut source);
    let now = if source.needs_clock() { ms(10_000) } else { Timestamp::MIN };
    let (mut outliers, mut late) = (Vec::new(), 0);
    for at in events {
        let arrival = source.event(only, &(), ms(at), now).unwrap();
        outliers.extend(arrival.outlier().map(i64::from));
        late += usize::from(arrival.is_late());
        source.tick(now);
    }
    assert_eq!(source.outliers(), outliers.len() as u64);
    (source.watermark().into(), outliers, late)
}

#[test]
fn far_future() {
    for guard in [Guard::max_skew(span(1000)), Guard::max_jump(span(60_000))] {
        for place in 0..3 {
            let mut events = vec![9900, 9950];
            events.insert(place, 7_210_000);
            assert_eq!(guarded(guard.clone(), events), (9950, vec![7_210_000], 0));
        }
    }
}

#[test]
fn far_future_accepts_a_real_gap() {
    let guard = || Guard::max_jump(span(60_000));
    let after = 7_210_000..7_210_100;
    let found = guarded(guard(), [9900, 9950].into_iter().chain(after.clone()));
    assert_eq!(found, (7_210_099, after.clone().take(15).collect(), 0));

    let with_stragglers = after.map(|at| if at % 4 == 0 { 9000 } else { at });
    assert_eq!(guarded(guard(), [9900, 9950].into_iter().chain(with_stragglers)).0, 7_210_099);

    let every_step_a_jump = (0..100).map(|step| step * 100_000);
    let (watermark, _, late) = guarded(guard().with_confirmations(3), every_step_a_jump);
    assert!(watermark >= 9_400_000 && late == 0, "stuck at {watermark}");
}

#[test]
fn far_future_outliers_do_not_add_up_to_a_gap() {
    let every_other = (0..1000).map(|at| if at % 2 == 1 { 7_210_000 + at } else { at });
    let (watermark, outliers, late) = guarded(Guard::max_jump(span(60_000)), every_other);
    assert_eq!((watermark, outliers.len(), late), (998, 500, 0));
}

#[test]
fn overflow() {
    let mut source = Source::new().with_max_drift(span(30_000));
    let [only] = join(&mut source);
    source.set_idle(only, true, ms(0)).unwrap();
    send(&mut source, only, 100, 0);
    assert_eq!((source.state(only), source.poll_alignment()), (PartitionState::Active, None));

    let mut source = Source::new();
    let only = source.add(0, BoundedOutOfOrderness::new(span(5000)), ms(0)).unwrap();
    send(&mut source, only, Timestamp::MIN.as_millis() + 1, 0);
    assert_eq!(source.watermark(), Timestamp::MIN);

    let mut job = Job::new(Tumbling::new(span(1000)).unwrap(), 1000);
    let last = Timestamp::MAX.as_millis() - 1;
    assert_eq!(job.event("k", 1, last, ms(0)), Placement::Joined);
    job.advance(ms(last));
    assert_eq!(job.out.rows.len(), 0);
    job.advance(Timestamp::MAX);
    assert_eq!((job.out.rows.len(), job.keys.len()), (1, 0));
}

#[test]
fn alignment() {
    for way in ["reaches 950", "finishes", "idles", "is removed"] {
        let mut source = Source::new().with_max_drift(span(100));
        let [a, b] = join(&mut source);
        send(&mut source, b, 500, 0);
        send(&mut source, a, 1000, 0);
        assert_eq!(
            [source.poll_alignment(), source.poll_alignment()],
            [Some(Alignment::Pause(a)), None]
        );
        assert_eq!(
            [a, b].map(|p| source.state(p)),
            [PartitionState::Paused, PartitionState::Active]
        );
        match way {
            "reaches 950" => assert!(!send(&mut source, b, 950, 0)),
            "finishes" => source.finish(b, ms(0)).unwrap(),
            "idles" => source.set_idle(b, true, ms(0)).unwrap(),
            _ => drop(source.remove(b, ms(0)).unwrap()),
        }
        assert_eq!(
            [source.poll_alignment(), source.poll_alignment()],
            [Some(Alignment::Resume(a)), None]
        );
        assert_eq!(source.state(a), PartitionState::Active, "B {way}");
    }
}

#[test]
fn alignment_of_whole_sources_runs_to_the_end_within_the_drift() {
    let mut job = Source::new().with_max_drift(span(100));
    let mut sources = [1, 7, 40].map(|pace| {
        let mut source = Source::new().with_max_drift(span(50));
        let partitions: [_; 2] = join(&mut source);
        (job.add(pace, External, ms(0)).unwrap(), source, partitions, pace as i64, [0; 2])
    });
    while job.slowest().is_some() {
        let mut read = 0;
        for (handle, source, partitions, pace, times) in &mut sources {
            source.set_all_paused(job.state(*handle) == PartitionState::Paused, ms(0));
            for (speed, (&partition, at)) in (1..).zip(partitions.iter().zip(times)) {
                if source.state(partition) == PartitionState::Active {
                    *at += *pace * speed;
                    assert!(*at <= job.watermark().as_millis().max(0) + 100 + 50 + 160);
                    send(source, partition, *at, 0);
                    read += 1;
                }
            }
            if source.watermark() >= ms(2000) {
                source.close();
            }
            if job.state(*handle) != PartitionState::Finished {
                job.advance(*handle, source.watermark(), ms(0)).unwrap();
            }
        }
        assert!(read > 0, "deadlock at {:?}", job.watermark());
    }
}

/// That the cost is logarithmic is counted in the ranking's own tests.
#[test]
fn many_partitions() {
    for count in [10, 500, 10_000] {
        let mut source = Source::new();
        let all: Vec<_> = (0..count).map(|id| source.add(id, External, ms(0)).unwrap()).collect();
        for update in 0..1_000_000 {
            source.advance(all[update % count], ms(update as i64), ms(0)).unwrap();
            // In turn, the least is always the one updated longest ago.
            let least = (update + 1).checked_sub(count).map_or(Timestamp::MIN, |n| ms(n as i64));
            assert_eq!(source.watermark(), least);
        }
    }
}

#[test]
fn only_closing_reaches_the_end_of_time() {
    let mut source = Source::new();
    let [a, b] = join(&mut source);
    send(&mut source, a, 10, 0);
    send(&mut source, b, Timestamp::MAX.as_millis(), 0);
    source.finish(a, ms(0)).unwrap();
    assert_eq!((source.watermark(), source.iter().count()), (ms(10), 0));

    let [again] = join(&mut source);
    assert_eq!(source.event(a, &(), ms(11), ms(0)), Err(SourceError::Finished));
    assert_eq!([a, again].map(|p| source.id(p)), [None, Some(&0)]);
    let add = |source: &mut Source| source.add(0, BoundedOutOfOrderness::ascending(), ms(0));
    assert_eq!(add(&mut source), Err(SourceError::Duplicate("0".into())));

    source.close();
    assert_eq!(
        (source.watermark(), source.state(again)),
        (Timestamp::MAX, PartitionState::Finished)
    );
    assert_eq!(add(&mut source), Err(SourceError::Closed));
}
