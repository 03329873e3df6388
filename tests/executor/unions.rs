//! Time on a stream with several sources: a step's watermark is the least of its inputs'.

use std::sync::mpsc::{Sender, channel};

use waterline::executor::{BoxError, Event, Job, Sink};
use waterline::{Shutdown, Timer, Timestamp};

use crate::support::{
    Call, Gate, Item, Script, ascending, collect, ms, next, span, tumbling, values,
};

/// Passes a key's event on unless it has had one in the last 300 ms.
fn deduplicate() -> Script<Item> {
    Script::new(|call, seen, cx| {
        match call {
            Call::Event(event) if seen.is_none() => {
                *seen = Some(1);
                cx.set_timer(Timer::event(event.at() + span(300)));
                cx.emit(*event.value(), event.at());
            }
            Call::Event(_) => {}
            Call::Timer(_) => *seen = None,
        }
        Ok(())
    })
}

#[test]
fn timers_run_between_the_events_of_one_bundle() {
    for closes_before_start in [true, false] {
        let mut job = Job::new().threads(2);
        let [(mut feed, items), (empty, none)] = ["a", "b"].map(|it| ascending(&mut job, it));
        let passed = job.transform("deduplicate", &items.union(&none), deduplicate());
        let passed = collect(&mut job, "sink", &passed);
        let mut empty = Some(empty);
        empty.take_if(|_| closes_before_start).into_iter().for_each(|feed| feed.close());
        let running = job.start().unwrap();
        empty.into_iter().for_each(|feed| feed.close());
        feed.push_all((0..20_000).map(|n| ((n as u32 % 10, n), ms(100 * n)))).unwrap();
        feed.close();
        running.join(Shutdown::Wait).unwrap();
        assert_eq!(values(&passed).len(), 20_000);
    }
}

#[test]
fn so_they_do_when_a_keyed_step_comes_before_the_union() {
    let mut job = Job::new().threads(1);
    let [(mut feed, items), (empty, none)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let items = job.transform("first", &items, deduplicate());
    let passed = job.transform("second", &items.union(&none), deduplicate());
    let passed = collect(&mut job, "sink", &passed);
    empty.close();
    let running = job.start().unwrap();
    feed.push_all((0..2000).map(|n| ((n as u32 % 10, n), ms(100 * n)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&passed).len(), 2000);
}

/// Fails if an event carries less than a watermark that came before it, and sends the others on.
pub struct Vigilant<T> {
    watermark: Timestamp,
    events: Sender<Event<T>>,
}

impl<T> Vigilant<T> {
    pub fn new(events: Sender<Event<T>>) -> Self {
        Self { watermark: Timestamp::MIN, events }
    }
}

impl<T: Clone + Send + Sync + 'static> Sink<T> for Vigilant<T> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        for event in events {
            let (carried, heard) = (event.watermark(), self.watermark);
            if carried < heard {
                return Err(format!("an event carries {carried}, behind {heard}").into());
            }
            // The test may have no use for them.
            let _ = self.events.send(event.clone());
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        assert!(watermark > self.watermark);
        self.watermark = watermark;
        Ok(())
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

#[test]
fn no_watermark_passes_the_pane_of_a_late_event_that_is_being_added() {
    let gate = Gate::new();
    let theirs = gate.clone();
    let mut job = Job::new().threads(2);
    let [(mut a, first), (mut b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let key = move |item: &Item| {
        theirs.pass();
        item.0
    };
    let windowing = tumbling(10).with_allowed_lateness(span(1000));
    let (panes, _) = job.window("windows", &first.union(&second), key, windowing);
    let (sender, panes_heard) = channel();
    job.sink("sink", &panes, Vigilant::new(sender));
    let running = job.start().unwrap();

    a.advance(ms(100)).unwrap();
    a.push((1, 1), ms(5)).unwrap();
    gate.step();
    b.advance(ms(100)).unwrap();
    running.handle().flush().unwrap();
    gate.step();
    [a, b].into_iter().for_each(|feed| feed.close());
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&panes_heard).len(), 1);
}

#[test]
fn the_input_has_ended_only_beyond_the_last_watermark_of_every_source() {
    let ticker = Script::new(|call, _, cx| {
        match call {
            Call::Event(event) if event.at() == ms(0) => cx.set_timer(Timer::event(ms(10))),
            Call::Timer(timer) if !cx.input_ended() => {
                cx.emit((), timer.at());
                cx.set_timer(Timer::event(timer.at() + span(10)));
            }
            _ => {}
        }
        Ok(())
    });
    let mut job = Job::new();
    let [(a, first), (b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let ticks = job.transform("ticker", &first.union(&second), ticker);
    let ticks = collect(&mut job, "sink", &ticks);
    let running = job.start().unwrap();
    for (mut feed, last) in [(a, 400), (b, 1000)] {
        feed.push_all([((1, 0), ms(0)), ((1, 0), ms(last))]).unwrap();
        feed.close();
    }
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&ticks).len(), 99);
}

#[test]
fn a_timer_that_waits_for_another_source_does_not_make_a_late_event_on_time() {
    for other_is_prompt in [true, false] {
        let pass_on = Script::new(|call, _, cx| {
            if let Call::Event(event) = call {
                if event.at() == ms(0) {
                    cx.set_timer(Timer::event(ms(10)));
                }
                cx.emit(*event.value(), event.at());
            }
            Ok(())
        });
        let mut job = Job::new();
        let [(mut a, first), (mut b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
        let items = job.transform("pass on", &first.union(&second), pass_on);
        job.window("windows", &items, |item| item.0, tumbling(10));
        let running = job.start().unwrap();
        if other_is_prompt {
            b.advance(ms(1000)).unwrap();
            running.handle().settle().unwrap();
        }
        a.push_all([0, 100, 50].map(|at| ((1, 1), ms(at)))).unwrap();
        running.handle().settle().unwrap();
        [a, b].into_iter().for_each(|feed| feed.close());
        assert_eq!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped"), 1);
    }
}

/// Reports the timer at each event's time.
fn alarms() -> Script<i64> {
    Script::new(|call, _, cx| {
        match call {
            Call::Event(event) => cx.set_timer(Timer::event(event.at()).by_time()),
            Call::Timer(timer) => cx.emit(timer.at().as_millis(), timer.at()),
        }
        Ok(())
    })
}

#[test]
fn idleness_is_seen_through_other_steps_and_their_timers_still_hold() {
    let mut job = Job::new().threads(3);
    let [(mut a, first), (mut b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let first = job.map("map", &first, |item| *item);
    let first = job.transform("deduplicate", &first, deduplicate());
    let fired = job.transform("alarms", &first.union(&second), alarms());
    let fired = collect(&mut job, "sink", &fired);
    let running = job.start().unwrap();
    let fired = || {
        running.handle().settle().unwrap();
        values(&fired)
    };

    a.push((1, 0), ms(10)).unwrap();
    b.push_all([200, 400, 600].map(|at| ((1, 0), ms(at)))).unwrap();
    assert_eq!(fired().len(), 0);
    // The timer at 310 holds the union back.
    a.set_idle(true).unwrap();
    assert_eq!(fired(), [10, 200]);
    a.advance(ms(311)).and_then(|()| a.set_idle(true)).unwrap();
    assert_eq!(fired(), [400]);
    // An idle source keeps the end of the other from being the end of time.
    b.close();
    assert_eq!(fired().len(), 0);
    a.close();
    assert_eq!(fired(), [600]);
}

#[test]
fn a_source_that_resumes_does_not_overtake_its_own_events_on_another_shard() {
    let pass_on = Script::new(|call, _, cx| {
        let Call::Event(event) = call else { unreachable!() };
        cx.emit(*event.value(), event.at());
        Ok(())
    });
    let mut job = Job::new().threads(4);
    let (mut feed, items) = ascending(&mut job, "source");
    let items = job.transform("pass on", &items, pass_on);
    let (sender, heard) = channel();
    job.sink("sink", &items, Vigilant::new(sender));
    let running = job.start().unwrap();
    for from in [0, 100, 200] {
        feed.push_all((from..from + 100).map(|n| ((n as u32, n), ms(n)))).unwrap();
        feed.set_idle(true).unwrap();
        running.handle().settle().unwrap();
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&heard).len(), 300);
}

#[test]
fn beside_an_idle_source_the_last_events_of_another_move_the_watermark() {
    let mut job = Job::new();
    let [(mut a, first), (mut b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let fired = job.transform("alarms", &first.union(&second), alarms());
    let fired = collect(&mut job, "sink", &fired);
    let running = job.start().unwrap();
    b.advance(ms(50)).and_then(|()| b.set_idle(true)).unwrap();
    running.handle().settle().unwrap();
    a.push_all([100, 1000].map(|at| ((1, 0), ms(at)))).unwrap();
    a.close();
    running.handle().settle().unwrap();
    assert_eq!(values(&fired), [100]);
    b.close();
}

#[test]
fn a_timer_that_has_moved_holds_a_union_at_its_new_time_once_its_source_is_idle() {
    let postpone = Script::<Item>::new(|call, _, cx| {
        if let Call::Event(event) = call {
            cx.set_timer(Timer::event(ms(event.value().1)));
        }
        Ok(())
    });
    let mut job = Job::new();
    let [(mut a, first), (mut b, second)] = ["a", "b"].map(|it| ascending(&mut job, it));
    let first = job.transform("postpone", &first, postpone);
    let fired = job.transform("alarms", &first.union(&second), alarms());
    let fired = collect(&mut job, "sink", &fired);
    let running = job.start().unwrap();
    b.push_all([1200, 2000].map(|at| ((1, 0), ms(at)))).unwrap();
    running.handle().settle().unwrap();
    a.push_all([1020, 1400].map(|time| ((1, time), ms(1000)))).unwrap();
    a.set_idle(true).unwrap();
    // Settling would give the shard another turn, and so hide a hold that it had left early.
    assert_eq!(next(&fired).into_value(), 1200);
    [a, b].into_iter().for_each(|feed| feed.close());
}
