//! What deferred events hold back, and how a job ends with them.

use waterline::executor::Job;
use waterline::{RestraintKind, Shutdown, Timer, Timestamp};

use crate::support::{Call, Item, Rig, Script, ascending, collect, ms, start_at, tumbling, values};

#[test]
fn the_least_watermark_of_a_keys_deferred_events_holds_it_and_not_the_first() {
    // It keeps the event at 10 until its key has one at 150.
    let hold = Script::<Item>::new(|call, _, cx| {
        let Call::Event(event) = call else { unreachable!() };
        match event.at().as_millis() {
            10 => cx.hold(ms(10)),
            150 => {
                cx.emit((1, 10), ms(10));
                cx.release_hold();
            }
            _ => cx.emit((1, 0), event.at()),
        }
        Ok(())
    });
    let defer = Script::<Item>::new(|call, _, cx| {
        match call {
            Call::Event(_) if cx.processing_time() == ms(0) => {
                cx.set_timer(Timer::processing(ms(0)));
                cx.defer();
            }
            Call::Event(event) => cx.emit(*event.value(), event.at()),
            Call::Timer(_) => {}
        }
        Ok(())
    });
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let items = job.transform("hold", &items, hold);
    let items = job.transform("defer", &items, defer);
    let (panes, _) = job.window("windows", &items, |item| item.0, tumbling(10));
    let panes = collect(&mut job, "sink", &panes);
    let (running, clock) = start_at(job, 0);

    feed.push((7, 0), ms(10)).and_then(|_| feed.advance(ms(100))).unwrap();
    feed.push_all([((8, 0), ms(100)), ((7, 0), ms(150))]).unwrap();
    running.handle().settle().unwrap();
    clock.set(ms(1));
    feed.close();
    assert_eq!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped"), 0);
    assert_eq!(values(&panes).len(), 2);
}

/// Defers each event until its timer, an hour away, has run.
fn patient() -> Rig<i64> {
    let script = Script::new(|call, has_waited, cx| {
        match call {
            Call::Event(event) if has_waited.is_some() => cx.emit(event.value().1, event.at()),
            Call::Event(_) => {
                cx.set_timer(Timer::processing(ms(3_600_000)));
                cx.defer();
            }
            Call::Timer(_) => *has_waited = Some(1),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 7, 10)]);
    rig
}

#[test]
fn firing_once_does_not_wait_for_the_timer_of_a_deferred_event() {
    let (report, outputs) = patient().end(Shutdown::FireOnce);
    assert_eq!((report.unwrap().abandoned().len(), outputs), (0, vec![7]));
}

#[test]
fn cancelling_abandons_the_timer_and_the_event() {
    let (report, outputs) = patient().end(Shutdown::Cancel);
    let report = report.unwrap();
    let abandoned: Vec<_> = report.abandoned().iter().map(|it| (it.kind(), it.at())).collect();
    assert_eq!(abandoned.len(), 2, "{abandoned:?}");
    assert!(abandoned.contains(&(RestraintKind::Hold, Timestamp::MIN)), "{abandoned:?}");
    assert_eq!(outputs.len(), 0);
}
