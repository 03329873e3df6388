use std::time::Duration;

use waterline::operator::{Blocking, Dataflow, Item};
use waterline::{ManualClock, Timer};

use crate::support::*;

fn fired(key: u64, timer: Timer) -> Item<u32> {
    Item::Timer { key, timer }
}

fn on_clock() -> (ManualClock, Chain<1, 1>) {
    let clock = ManualClock::new(at(0));
    (clock.clone(), Chain::on(Dataflow::builder().clock(clock).build().unwrap()))
}

#[test]
fn an_event_timer_fires_once_the_watermark_is_past_it() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    let timer = Timer::event(at(100));
    middle.set_timer(7, timer).unwrap();
    reader.advance(at(100), 0).unwrap();
    assert_eq!(drain(&flow, &mut middle), [watermark(100)]);
    reader.advance(at(101), 0).unwrap();
    assert_eq!(drain(&flow, &mut middle), [fired(7, timer), watermark(101)]);
}

#[test]
fn timers_that_are_set_or_cleared_while_others_fire_keep_their_order() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    let timer = |id, time| Timer::event(at(time)).with_id(id);
    for (id, time) in [(0, 10), (1, 20), (2, 30), (3, 40)] {
        middle.set_timer(0, timer(id, time)).unwrap();
    }
    reader.advance(at(50), 0).unwrap();
    assert_eq!(next(&mut middle), fired(0, timer(0, 10)));
    middle.delete_timer(0, timer(1, 0));
    middle.set_timer(0, timer(2, 70)).unwrap();
    middle.set_timer(0, timer(0, 25)).unwrap();
    let expected = [fired(0, timer(0, 25)), fired(0, timer(3, 40)), watermark(50)];
    assert_eq!(drain(&flow, &mut middle), expected);
}

#[test]
fn a_timer_holds_its_output_until_its_item_is_finished() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::new();
    let timer = Timer::event(at(100)).with_output(at(30));
    middle.ignore_watermarks();
    middle.set_timer(0, timer).unwrap();
    drain(&flow, &mut middle);
    reader.advance(at(500), 0).unwrap();
    assert_eq!(next(&mut middle), fired(0, timer));
    assert_eq!(drain(&flow, &mut sink), [watermark(30)]);
    middle.send(0, 30).wait().unwrap();
    drain(&flow, &mut middle);
    assert_eq!(drain(&flow, &mut sink), [data(30), watermark(500)]);
}

#[test]
fn the_clock_wakes_a_subtask_for_its_processing_timer() {
    let (clock, Chain { flow, readers: _readers, middle: [mut middle], sink: _sink, .. }) =
        on_clock();
    middle.set_timer(0, Timer::processing(at(50))).unwrap();
    assert_eq!(drain(&flow, &mut middle), []);
    let put_off = Timer::processing(at(100));
    middle.set_timer(0, put_off).unwrap();
    clock.set(at(100));
    assert_eq!(drain(&flow, &mut middle), []);
    clock.set(at(101));
    assert_eq!(next(&mut middle), fired(0, put_off));
}

#[test]
fn the_system_clock_does_too() {
    let Chain::<1, 1> { readers: _readers, middle: [mut middle], sink: _sink, .. } = Chain::new();
    let timer = Timer::processing(middle.processing_time() + Duration::from_millis(3));
    middle.set_timer(0, timer).unwrap();
    assert_eq!(next(&mut middle), fired(0, timer));
    assert!(middle.processing_time() > timer.at());
}

#[test]
fn a_ticker_fires_once_more_at_the_end_and_stops() {
    let (_clock, Chain { readers: [reader], middle: [mut middle], sink: _sink, .. }) = on_clock();
    let tick = Timer::processing(at(5000));
    middle.set_timer(0, tick).unwrap();
    reader.finish().unwrap();
    assert_eq!(next(&mut middle), fired(0, tick));
    middle.set_timer(0, Timer::processing(at(10_000))).unwrap();
    assert_eq!(next(&mut middle), LAST_WATERMARK);
    assert_eq!(middle.next().wait(), Ok(None));
}

#[test]
fn a_processing_timer_that_promises_output_fires_even_if_set_at_the_end() {
    let (_clock, Chain { readers: [reader], middle: [mut middle], sink: _sink, .. }) = on_clock();
    let (event, later) = (Timer::event(at(9)), Timer::processing(at(5000)));
    middle.set_timer(0, event).unwrap();
    reader.finish().unwrap();
    assert_eq!(next(&mut middle), fired(0, event));
    assert!(middle.input_has_ended());
    for timer in [later, later.with_output(at(9))] {
        middle.set_timer(0, timer).unwrap();
        assert_eq!(next(&mut middle), fired(0, timer));
    }
    assert_eq!(next(&mut middle), LAST_WATERMARK);
}

#[test]
fn timers_cannot_be_set_for_ever_after_the_end() {
    let Chain { readers: [reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    reader.finish().unwrap();
    next(&mut middle);
    let refusal = (0..3_000_000).try_for_each(|_| middle.set_timer(0, Timer::event(at(0))));
    assert!(message(refusal).ends_with("stop once `input_has_ended`"));
}
