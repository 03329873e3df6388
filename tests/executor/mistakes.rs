//! Mistakes and mishaps that must not pass in silence.

use waterline::executor::{
    BoxError, Context, Enforcement, Event, Job, JobError, Outcome, SourceOptions, Stream, Transform,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Sliding, Sum, Windowing};
use waterline::{Shutdown, Timer, Timestamp};

use crate::support::{
    Call, Item, Rig, Script, ascending, marks, ms, reach, span, start_at, totals, tumbling, values,
};
use crate::warnings;

const MINUTE: u64 = 60_000;

#[test]
fn no_partitions() {
    for had_one in [false, true] {
        let mut job = Job::new();
        let options = SourceOptions::new().idle_timeout(span(1000));
        let (empty, nothing) = job.partitioned_source("empty", options);
        let (mut feed, items) = ascending(&mut job, "other");
        let _rows = totals(&mut job, &items.union(&nothing), 10);
        let (running, clock) = start_at(job, 0);
        if had_one {
            empty.add("only", BoundedOutOfOrderness::ascending()).unwrap().close();
        }
        feed.advance(ms(500)).unwrap();
        assert_eq!(marks(&running, "windows").input(), Timestamp::MIN);
        clock.set(ms(1001));
        reach(&running, "windows", 500);
        assert_eq!(marks(&running, "windows").input(), ms(500));
    }
}

#[test]
fn wall_clock_steps() {
    for step in [3_600_000, -3_600_000] {
        let mut job = Job::new();
        let options = SourceOptions::new().idle_timeout(span(1000));
        let (source, items) = job.partitioned_source("source", options);
        let _rows = totals(&mut job, &items, 10);
        let (running, clock) = start_at(job, 0);
        let [mut fast, mut slow] = ["fast", "slow"]
            .map(|name| source.add(name, BoundedOutOfOrderness::ascending()).unwrap());
        slow.push((1, 0), ms(100)).unwrap();
        clock.step(ms(step));
        fast.push((1, 0), ms(900)).unwrap();
        assert_eq!(slow.push((1, 0), ms(200)).unwrap().watermark(), ms(100));
        for _ in 0..2 {
            clock.advance(span(600));
            fast.push((1, 0), ms(900)).unwrap();
        }
        reach(&running, "windows", 900);
    }
}

#[test]
fn timers_by_time() {
    let fired = |identify: fn(Timer) -> Timer| {
        let script = Script::new(move |call, _, cx| {
            match call {
                Call::Event(event) if event.value().1 < 0 => {
                    cx.delete_timer(identify(Timer::event(ms(3) + span(MINUTE))));
                }
                Call::Event(event) => {
                    cx.set_timer(identify(Timer::event(event.at() + span(MINUTE))))
                }
                Call::Timer(timer) => cx.emit(timer.at().as_millis() - 60_000, timer.at()),
            }
            Ok(())
        });
        let mut rig = Rig::new(Job::new(), script);
        rig.push(&[(1, 0, 2), (1, 0, 3), (1, 0, 1), (1, -1, 4), (1, 0, 2), (1, 0, 5)]);
        rig.finish()
    };
    assert_eq!(fired(Timer::by_time), [1, 2, 5]);
    assert_eq!(fired(|timer| timer), [5]);
}

/// Ticks each minute from its first event, and stops at the end of the input if `stops`.
fn ticking(job: Job, stops: bool) -> (Result<(), JobError>, usize) {
    let script = Script::new(move |call, started, cx| {
        match call {
            Call::Event(event) if started.replace(1).is_none() => {
                cx.set_timer(Timer::event(event.at()).with_id(7));
            }
            Call::Timer(timer) if !(stops && cx.input_ended()) => {
                cx.emit((), timer.at());
                cx.set_timer(Timer::event(timer.at() + span(MINUTE)).with_id(7));
            }
            _ => {}
        }
        Ok(())
    });
    let mut rig = Rig::new(job, script);
    rig.push(&[(42, 0, 0), (42, 0, 3000 * MINUTE as i64)]);
    let (report, ticks) = rig.end(Shutdown::Wait);
    (report.map(drop), ticks.len())
}

#[test]
fn looping_timer() {
    assert!(matches!(ticking(Job::new().timers_after_end(0), true), (Ok(()), 3000)));
    let message = ticking(Job::new().timers_after_end(50), false).0.unwrap_err().to_string();
    for part in ["`script`", "key 42", "id 7", "input_ended", "timers_after_end"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn timers_may_catch_up_with_the_events_after_the_end() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(Timer::event(ms(0))),
            Call::Timer(timer) if timer.at() < ms(5000) => {
                cx.set_timer(Timer::event(timer.at() + span(1)));
            }
            Call::Timer(timer) => cx.emit(cx.input_ended(), timer.at()),
        }
        Ok(())
    });
    let mut job = Job::new().timers_after_end(0);
    let generator = BoundedOutOfOrderness::new(span(MINUTE));
    let (mut feed, items) = job.source("source", generator, SourceOptions::new());
    let ends = job.transform("script", &items, script);
    let ends = crate::support::collect(&mut job, "sink", &ends);
    let running = job.start().unwrap();
    feed.push((1, 0), ms(5000)).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&ends), [true]);
}

/// Sets a timer at each event, and defers the event until then if its amount is not 0.
struct Forgetful;

impl Transform for Forgetful {
    type Key = u32;
    type Input = Item;
    type Output = ();
    type State = ();

    fn key(&self, item: &Item) -> u32 {
        item.0
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        tried: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        if tried.replace(()).is_none() {
            cx.set_timer(Timer::processing(Timestamp::MIN));
            if event.value().1 != 0 {
                cx.defer();
            }
        }
        Ok(())
    }
}

#[test]
fn timer_with_no_callback() {
    let run = |amounts: &[i64]| {
        let mut job = Job::new().threads(4);
        let (mut feed, items) = ascending(&mut job, "source");
        job.transform("forgetful", &items, Forgetful);
        let running = job.start().unwrap();
        let events = (0..100).flat_map(|key| amounts.iter().map(move |&it| ((key, it), ms(0))));
        feed.push_all(events).unwrap();
        feed.close();
        running.join(Shutdown::Wait).map(drop).map_err(|error| error.to_string())
    };
    let error = run(&[0]).unwrap_err();
    assert!(error.contains("`forgetful`") && error.contains("`on_timer`"), "{error}");
    assert_eq!(run(&[1]), Ok(()), "a timer that retries a deferred event needs no callback");
    assert_eq!(run(&[1, 0]), Ok(()), "even if another event has retried it first");
}

#[test]
fn a_sum_that_does_not_fit_fails_the_job() {
    let tens = Sliding::new(span(10), span(10)).unwrap();
    // The second adds up by merging slices.
    for windows in [tens, Sliding::new(span(10), span(2)).unwrap()] {
        let mut job = Job::new();
        let (mut feed, items) = ascending(&mut job, "source");
        let sums = Windowing::new(windows, Sum::new(|_: &Item| 3_000_000_000_u32));
        job.window("sums", &items, |item| item.0, sums);
        let running = job.start().unwrap();
        feed.push_all([((1, 0), ms(1)), ((1, 0), ms(5))]).unwrap();
        feed.close();
        let error = running.join(Shutdown::Wait).unwrap_err().to_string();
        assert!(error.contains("`sums`") && error.contains("does not fit in `u32`"), "{error}");
    }
}

#[test]
fn drops_that_nothing_reads_are_logged_at_a_bounded_rate() {
    type Add = fn(&mut Job, &Stream<Item>) -> Stream<Item>;
    let steps: [Add; 3] = [
        |job, items| job.window("dropping", items, |item| item.0, tumbling(10)).1,
        |job, items| {
            let lenient = tumbling(10).with_allowed_lateness(span(1));
            job.window("dropping", items, |item| item.0, lenient).1
        },
        |job, items| {
            let side = (items, |item: &Item| item.0);
            let (_, left, right) =
                job.interval_join("dropping", side, side, span(0), span(0), |_, _| ());
            left.union(&right)
        },
    ];
    for add in steps {
        for is_read in [false, true] {
            let heard = warnings::about("dropping", || {
                let mut job = Job::new().threads(2).bundle_size(5);
                let (mut feed, items) = ascending(&mut job, "source");
                let dropped = add(&mut job, &items);
                if is_read {
                    job.for_each("late", &dropped, |_| Ok(()));
                }
                let running = job.start().unwrap();
                feed.push((0, 0), ms(100)).unwrap();
                feed.push_all((0..100).map(|key| ((key, 0), ms(0)))).unwrap();
                feed.close();
                assert!(
                    running.join(Shutdown::Wait).unwrap().counter("dropping", "dropped") >= 100
                );
            });
            assert_eq!(heard.len(), usize::from(!is_read), "{heard:?}");
            assert!(heard.iter().all(|warning| warning.contains("`dropping`")));
        }
    }
}

#[test]
fn an_outcome_has_the_changes_to_timers() {
    type Times = [Option<i64>; 2];
    static SEEN: std::sync::Mutex<Vec<Times>> = std::sync::Mutex::new(Vec::new());
    struct Watch;

    impl<X: Transform> Enforcement<X> for Watch {
        fn rule(&self) -> &str {
            "watch"
        }

        fn after_finish(&mut self, outcome: &Outcome<'_, X>) -> Result<(), BoxError> {
            let time = |timer: Option<Timer>| timer.map(|timer| timer.at().as_millis());
            let changes = outcome.timer_changes().map(|(_, old, new)| [old, new].map(time));
            SEEN.lock().unwrap().extend(changes);
            Ok(())
        }
    }

    // The amount is the timer's time, or 0 to delete it. Its id is the event's timestamp.
    let script = Script::<()>::new(|call, _, cx| {
        if let Call::Event(event) = call {
            let timer = Timer::event(ms(event.value().1)).with_id(event.at().as_millis() as u32);
            if event.value().1 == 0 { cx.delete_timer(timer) } else { cx.set_timer(timer) }
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script.enforcing(|| vec![Box::new(Watch)]));
    let seen = || {
        let mut seen = std::mem::take(&mut *SEEN.lock().unwrap());
        seen.sort();
        seen
    };
    rig.push(&[(1, 50, 1), (1, 60, 2), (1, 70, 3)]);
    rig.await_timers(3);
    assert_eq!(seen(), [50, 60, 70].map(|at| [None, Some(at)]));
    rig.push(&[(1, 55, 1), (1, 0, 2)]);
    rig.await_timers(2);
    assert_eq!(seen(), [[Some(50), Some(55)], [Some(60), None]]);
    rig.finish();
    assert_eq!(seen(), [[Some(55), None], [Some(70), None]]);
}
