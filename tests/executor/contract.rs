//! What a transform sees, and what becomes of its result.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use waterline::executor::{Job, JobError, Lateness};
use waterline::window::{Aggregate, Timing, Tumbling, Windowing};
use waterline::{Shutdown, Timer};

use crate::support::{
    Call, Item, Rig, Script, Total, ascending, collect, id, marks, ms, next, row, settle, span,
    tumbling, values,
};

#[test]
fn a_timestamp_is_on_time_late_or_too_late() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(event) if event.value().1 == 0 => cx.hold(ms(40)),
            Call::Event(event) if event.value().1 == 1 => {
                let watermarks = [cx.input_watermark(), cx.output_watermark()];
                cx.release_hold();
                cx.emit((watermarks, [100, 99, 40, 39].map(|at| cx.lateness(ms(at)))), ms(40));
            }
            _ => {}
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 10), (2, 2, 100)]);
    settle(&rig.running);
    assert_eq!(marks(&rig.running, "script").output(), ms(40));
    rig.push(&[(1, 1, 100)]);
    let output = next(&rig.outputs);
    assert!(!output.is_late());
    let expected = [Lateness::OnTime, Lateness::Late, Lateness::Late, Lateness::TooLate];
    assert_eq!(output.into_value(), ([ms(100), ms(40)], expected));
    rig.finish();
}

#[test]
fn the_context_reads_the_clock_and_synchronized_time() {
    let script = Script::new(|_, _, cx| {
        cx.emit([cx.processing_time(), cx.synchronized_time()], ms(0));
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.clock.set(ms(700));
    assert_eq!(marks(&rig.running, "script").synchronized_input(), ms(700));
    rig.push(&[(1, 0, 0)]);
    assert_eq!(rig.finish(), [[ms(700); 2]]);
}

/// Touches everything, and then fails the first `failures` times that it gets the amount 3 or a timer.
fn flaky(failures: u32) -> Script<i64> {
    let attempts = [AtomicU32::new(0), AtomicU32::new(0)];
    Script::new(move |call, sum, cx| {
        let (amount, attempts) = match call {
            Call::Event(event) => (event.value().1, (event.value().1 == 3).then_some(&attempts[0])),
            Call::Timer(_) => (100, Some(&attempts[1])),
        };
        *sum.get_or_insert(0) += amount;
        cx.emit(sum.unwrap(), ms(50));
        cx.count("calls", 1);
        if amount == 1 {
            cx.set_timer(Timer::event(ms(50)));
        }
        if attempts.is_some_and(|attempts| attempts.fetch_add(1, Ordering::Relaxed) < failures) {
            cx.set_timer(Timer::event(ms(60)).with_id(7));
            cx.delete_timer(Timer::event(ms(50)));
            cx.hold(ms(1));
            return Err("not this time".into());
        }
        Ok(())
    })
}

#[test]
fn a_failed_attempt_leaves_no_trace() {
    let mut rig = Rig::new(Job::new().retries(2), flaky(2));
    rig.push(&[(1, 1, 0)]);
    rig.await_timers(1);
    rig.push(&[(1, 2, 0), (1, 3, 0)]);
    // The timer fails too, and gets retries of its own in a bundle of its own.
    rig.running.handle().settle().unwrap();
    let (report, sums) = rig.end(Shutdown::Wait);
    assert_eq!(sums, [1, 3, 6, 106]);
    assert_eq!(report.unwrap().counter("script", "calls"), 4);
}

#[test]
fn the_job_stops_when_no_retry_is_left() {
    let mut rig = Rig::new(Job::new().retries(2), flaky(3));
    let handle = rig.running.handle().clone();
    rig.push(&[(1, 1, 0)]);
    next(&rig.outputs);
    rig.push(&[(1, 2, 0), (1, 3, 0)]);
    let (report, sums) = rig.end(Shutdown::Wait);
    assert_eq!(report.unwrap_err().to_string(), "`script` failed: not this time");
    assert_eq!((sums, handle.counter("script", "calls")), (vec![], 1));
}

/// Multiplies amounts by a rate, which comes as a negative amount.
fn needs_a_rate() -> Script<i64> {
    Script::new(|call, rate, cx| {
        let Call::Event(event) = call else { unreachable!() };
        cx.count("offers", 1);
        match (event.value().1, *rate) {
            (amount @ ..0, _) => *rate = Some(-amount),
            (amount, Some(rate)) => cx.emit(amount * rate, event.at()),
            (_, None) => cx.defer(),
        }
        Ok(())
    })
}

#[test]
fn deferred_events_hold_the_watermark_and_let_in_what_unblocks_them() {
    let mut rig = Rig::new(Job::new().threads(1).queue_capacity(1).bundle_size(1), needs_a_rate());
    rig.push(&[(2, -1, 5)]);
    rig.push(&(1..=20).map(|amount| (1, amount, 10 * amount)).collect::<Vec<_>>());
    rig.push(&[(2, 7, 300)]);
    assert_eq!(next(&rig.outputs).into_value(), 7);
    assert_eq!(marks(&rig.running, "script").input(), ms(5));
    assert_eq!(rig.running.handle().counter("script", "offers"), 22);

    rig.push(&[(1, -2, 300)]);
    settle(&rig.running);
    let (report, outputs) = rig.end(Shutdown::Wait);
    assert!(outputs.into_iter().eq((1..=20).map(|amount| 2 * amount)));
    assert_eq!(report.unwrap().counter("script", "offers"), 43);
}

#[test]
fn an_event_can_be_deferred_and_processed_in_one_bundle() {
    let mut rig = Rig::new(Job::new(), needs_a_rate());
    rig.push(&[(1, 4, 0), (1, -2, 1), (1, 5, 2)]);
    assert_eq!(rig.finish(), [8, 10]);
}

#[test]
fn a_deferred_event_that_nothing_unblocks_is_explained() {
    let mut rig = Rig::new(Job::new(), needs_a_rate());
    rig.push(&[(1, 4, 0)]);
    let Err(JobError::Stuck { explanation: why, .. }) = rig.end(Shutdown::Wait).0 else { panic!() };
    assert!(why.to_string().contains("in `script`"), "{why}");
}

#[test]
fn a_deferred_event_is_offered_again_after_a_timer_and_holds_event_timers_back() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(event) if event.value().1 == 0 => cx.set_timer(Timer::event(ms(20))),
            Call::Event(_) if cx.processing_time() <= ms(500) => {
                cx.set_timer(Timer::processing(ms(500)));
                cx.defer();
            }
            Call::Event(event) => cx.emit("event", event.at()),
            Call::Timer(timer) if timer.at() == ms(20) => cx.emit("cleanup", timer.at()),
            Call::Timer(_) => {}
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 10), (1, 1, 90), (1, 0, 99)]);
    rig.await_timers(2);
    rig.clock.set(ms(501));
    assert_eq!(rig.finish(), ["event", "cleanup"]);
}

#[test]
fn late_firings_are_told_apart_and_dropped_events_are_a_stream() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let windowing = tumbling(10).with_allowed_lateness(span(5));
    let (panes, dropped) = job.window("windows", &items, |item| item.0, windowing);
    let (panes, dropped) =
        (collect(&mut job, "panes", &panes), collect(&mut job, "late", &dropped));
    let running = job.start().unwrap();
    let events = [(1, 3), (2, 14), (1, 4), (2, 15), (1, 5)];
    feed.push_all(events.map(|(key, at)| ((key, at), ms(at)))).unwrap();
    feed.close();
    let (handle, ids) = (running.handle().clone(), ["source", "windows"].map(|t| id(&running, t)));
    running.join(Shutdown::Wait).unwrap();

    let firings = panes.iter().filter(|pane| pane.value().key == 1);
    let firings = firings.map(|p| (p.value().timing, p.value().accumulator, p.is_late()));
    let expected = [(Timing::OnTime, [1, 3], false), (Timing::Late, [2, 7], true)];
    assert_eq!(firings.collect::<Vec<_>>(), expected);
    let dropped: Vec<_> = dropped.iter().map(|event| (*event.value(), event.watermark())).collect();
    assert_eq!(dropped, [((1, 5), ms(15))]);
    assert_eq!(ids.map(|id| handle.transform_stats(id).unwrap().late_events), [2, 2]);
}

#[test]
fn windows_feed_windows() {
    let mut job = Job::new().threads(4).bundle_size(16);
    let (mut feed, items) = ascending(&mut job, "source");
    let (small, _) = job.window("small", &items, |item| item.0, tumbling(10));
    let counts = job.map("counts", &small, |pane: &Total| (0, pane.accumulator[0]));
    let (large, dropped) = job.window("large", &counts, |item| item.0, tumbling(100));
    let (large, dropped) = (collect(&mut job, "out", &large), collect(&mut job, "late", &dropped));
    let running = job.start().unwrap();
    feed.push_all((0..5000).map(|at| ((at as u32 % 5, 1), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert!(large.iter().map(row).eq((0..50).map(|window| (0, window * 100, [50, 100]))));
    assert_eq!(values(&dropped), []);
}

#[test]
fn a_key_is_freed_with_its_last_window() {
    struct Nothing;
    impl Aggregate<Item> for Nothing {
        type Accumulator = ();
        fn empty(&self) {}
        fn add(&self, (): &mut (), _: &Item) {}
        fn merge(&self, (): &mut (), (): ()) {}
    }
    let witness = Arc::new(());
    let theirs = Arc::downgrade(&witness);
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let windowing = Windowing::new(Tumbling::new(span(10)).unwrap(), Nothing);
    let key = move |item: &Item| (item.0, theirs.upgrade());
    job.window("windows", &items, key, windowing.with_allowed_lateness(span(5)));
    let running = job.start().unwrap();
    feed.push_all((0..100).map(|key| ((key, 0), ms(14 - i64::from(key % 2) * 10)))).unwrap();
    settle(&running);
    assert!(Arc::strong_count(&witness) > 100);
    feed.advance(ms(25)).unwrap();
    settle(&running);
    assert_eq!(Arc::strong_count(&witness), 1);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}
