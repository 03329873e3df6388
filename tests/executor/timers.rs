//! The order in which a key's timers run.

use waterline::executor::Job;
use waterline::{TimeDomain, Timer, Timestamp};

use crate::support::{Call, Gate, Rig, Script, marks, ms, next, settle, span, values};

fn timer(id: u32, at: i64) -> Timer {
    Timer::event(ms(at)).with_id(id)
}

/// Sets `timers` at a key's event with amount 0, and reports each that runs.
fn script(
    timers: Vec<Timer>,
    react: fn(Timer) -> (Option<Timer>, Option<Timer>),
) -> Script<(u32, i64)> {
    Script::new(move |call, _, cx| {
        match call {
            Call::Event(event) if event.value().1 == 0 => {
                timers.iter().for_each(|t| cx.set_timer(*t))
            }
            Call::Event(_) => {}
            Call::Timer(timer) => {
                cx.emit((*cx.key(), timer.at().as_millis()), timer.at());
                let (set, delete) = react(timer);
                set.into_iter().for_each(|timer| cx.set_timer(timer));
                delete.into_iter().for_each(|timer| cx.delete_timer(timer));
            }
        }
        Ok(())
    })
}

#[test]
fn a_timer_runs_only_once_the_watermark_is_past_it() {
    let mut rig = Rig::new(Job::new(), script(vec![timer(0, 100)], |_| (None, None)));
    rig.push(&[(1, 0, 99), (1, 1, 100), (1, 1, 100)]);
    settle(&rig.running);
    assert_eq!(values(&rig.outputs), []);
    rig.feed.advance(ms(101)).unwrap();
    assert_eq!(next(&rig.outputs).into_value(), (1, 100));
    assert_eq!(rig.finish(), []);
}

#[test]
fn set_while_firing() {
    let again = |tick: Timer| {
        let at = tick.at().as_millis();
        ((at < 30).then(|| timer(0, at + 10)), None)
    };
    let mut rig = Rig::new(Job::new().threads(4), script(vec![timer(0, 10), timer(1, 100)], again));
    rig.push(&(0..50).map(|key| (key, 0, 0)).collect::<Vec<_>>());
    rig.await_timers(100);
    let mut runs = rig.finish();
    runs.sort_by_key(|run| run.0);
    let expected: Vec<_> = (0..50).flat_map(|key| [10, 20, 30, 100].map(|at| (key, at))).collect();
    assert_eq!(runs, expected);
}

#[test]
fn other_keys_run_while_one_is_firing() {
    let gate = Gate::new();
    let theirs = gate.clone();
    let script = Script::new(move |call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(timer(0, 10)),
            Call::Timer(_) if *cx.key() == 0 => theirs.pass(),
            Call::Timer(timer) => cx.emit((), timer.at()),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new().threads(4), script);
    rig.push(&(0..64).map(|key| (key, 0, 0)).collect::<Vec<_>>());
    rig.feed.advance(ms(11)).unwrap();
    gate.step();
    next(&rig.outputs);
    gate.step();
    assert_eq!(rig.finish().len(), 62);
}

#[test]
fn cleared_while_firing() {
    let react = |fired: Timer| match fired.id() {
        0 => (Some(timer(2, 70)), Some(timer(1, 0))),
        _ => (None, None),
    };
    // By the engine's delivery, and ahead of it under the watermark of the key's next event.
    for key in [2, 1] {
        let timers = vec![timer(0, 10), timer(1, 20), timer(2, 30)];
        let mut rig = Rig::new(Job::new(), script(timers, react));
        rig.push(&[(1, 0, 0)]);
        rig.await_timers(3);
        rig.push(&[(2, 1, 50), (key, 1, 50)]);
        settle(&rig.running);
        assert_eq!(values(&rig.outputs), [(1, 10)]);
        rig.await_timers(1);
        rig.feed.advance(ms(71)).unwrap();
        assert_eq!(next(&rig.outputs).into_value(), (1, 70));
        assert_eq!(rig.finish(), []);
    }
}

#[test]
fn clock_timers_honour_sets_and_clears_made_while_firing() {
    for domain in [TimeDomain::Processing, TimeDomain::Synchronized] {
        let timers =
            [(0, 10), (1, 20), (2, 30)].map(|(id, at)| Timer::new(domain, ms(at)).with_id(id));
        let react = |fired: Timer| {
            let timer = |id, at| Timer::new(fired.domain(), ms(at)).with_id(id);
            if fired.id() == 0 { (Some(timer(3, 25)), Some(timer(1, 0))) } else { (None, None) }
        };
        let mut rig = Rig::new(Job::new(), script(timers.into(), react));
        rig.push(&[(1, 0, 0)]);
        rig.await_timers(3);
        rig.clock.set(ms(50));
        assert_eq!(rig.finish(), [(1, 10), (1, 25), (1, 30)]);
    }
}

#[test]
fn a_timer_that_is_moved_while_its_delivery_is_on_its_way_waits_for_its_new_time() {
    let gate = Gate::new();
    let theirs = gate.clone();
    let script = Script::new(move |call, _, cx| {
        match call {
            Call::Event(event) => {
                if event.value().1 == 70 {
                    theirs.pass();
                }
                // With this output it is what an explanation names.
                cx.set_timer(Timer::processing(ms(event.value().1)).with_output(Timestamp::MIN));
            }
            Call::Timer(timer) => cx.emit((timer.at(), cx.processing_time()), Timestamp::MAX),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 10, 0)]);
    rig.await_timers(1);
    rig.push(&[(1, 70, 5)]);
    gate.step();
    rig.clock.set(ms(50));
    let (handle, script) = (rig.running.handle(), crate::support::id(&rig.running, "script"));
    crate::support::until(|| {
        handle.explain(script).wait().unwrap().unwrap().to_string().contains("has been handed out")
    });
    gate.step();
    settle(&rig.running);
    rig.await_timers(1);
    assert_eq!(marks(&rig.running, "script").synchronized_output(), ms(50));
    rig.clock.set(ms(71));
    assert_eq!(rig.finish(), [(ms(70), ms(71))]);
}

#[test]
fn a_storm_of_timers_passes_through_a_slow_sink() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(event) => cx.set_timer(timer(0, 1 + i64::from(event.value().0))),
            Call::Timer(timer) => cx.emit(*cx.key(), timer.at()),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new().threads(3).queue_capacity(1), script);
    rig.push(&(0..30_000).map(|key| (key, 0, 0)).collect::<Vec<_>>());
    let mut keys = rig.finish();
    keys.sort_unstable();
    assert!(keys.into_iter().eq(0..30_000));
}

#[test]
fn processing_time_goes_on_after_the_clock_has_gone_ahead_and_back() {
    let script = Script::new(|call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(Timer::processing(cx.processing_time() + span(10))),
            Call::Timer(_) => cx.emit(*cx.key(), ms(0)),
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.clock.step(ms(3_600_000));
    rig.push(&[(1, 0, 0)]);
    rig.await_timers(1);
    rig.clock.step(ms(0));
    rig.push(&[(2, 0, 0)]);
    rig.await_timers(2);
    rig.clock.advance(span(60_000));
    let mut fired = [next(&rig.outputs), next(&rig.outputs)].map(|it| it.into_value());
    fired.sort_unstable();
    assert_eq!(fired, [1, 2]);
    rig.finish();
}
