//! Alignment, and what may not overtake a barrier.

use std::pin::pin;

use waterline::Timer;
use waterline::operator::{Blocking, Item};

use crate::support::*;

#[test]
fn no_watermark_or_timer_overtakes_a_barrier() {
    let Union { flow, mut a, mut b, mut middle, mut sink } = Union::new();
    let timer = Timer::event(at(199));
    sink.set_timer(0, timer).unwrap();
    // Without holds in the middle, only the barrier keeps the watermark back.
    middle.ignore_watermarks();
    drain(&flow, &mut middle);
    a.advance(at(100), 0).unwrap();
    b.advance(at(100), 0).unwrap();
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    a.advance(at(500), 0).unwrap();
    b.advance(at(500), 0).unwrap();
    assert_eq!(drain(&flow, &mut sink), [watermark(100)]);

    assert_eq!(drain(&flow, &mut middle), [Item::Barrier(1)]);
    let expected = [Item::Barrier(1), Item::Timer { key: 0, timer }, watermark(500)];
    assert_eq!(drain(&flow, &mut sink), expected);
    assert_eq!(checkpoint.wait().unwrap().id(), 1);
}

#[test]
fn a_subtask_that_has_passed_holds_the_watermark_until_the_others_have() {
    let Chain { flow, readers: [mut reader], middle: [mut early, mut late], mut sink, .. } =
        Chain::new();
    late.ignore_watermarks();
    drain(&flow, &mut late);
    early.set_timer(0, Timer::event(at(900)).with_output(at(50))).unwrap();
    reader.advance(at(100), 0).unwrap();
    drain(&flow, &mut early);
    assert_eq!(now(flow.checkpoint()), None);
    assert_eq!(drain(&flow, &mut early), [Item::Barrier(1)]);
    early.delete_timer(0, Timer::event(at(900)));
    drain(&flow, &mut early);
    assert_eq!(drain(&flow, &mut sink), [watermark(50)]);
    drain(&flow, &mut late);
    assert_eq!(drain(&flow, &mut sink), [Item::Barrier(1), watermark(100)]);
}

#[test]
fn one_task_can_drive_several_readers_through_a_checkpoint() {
    let Chain { flow, readers: [mut first, mut second], middle: [mut middle], sink: _sink, .. } =
        Chain::new();
    send(&mut first, 0, 1);
    assert_eq!(now(flow.checkpoint()), None);
    send(&mut second, 0, 2);
    assert_eq!(drain(&flow, &mut middle), [data(1), Item::Barrier(1), data(2)]);
}

#[test]
fn state_that_was_refused_fails_the_checkpoint() {
    let Chain::<1, 2> { flow, readers: _readers, middle: [mut even, _odd], sink: _sink, .. } =
        Chain::new();
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    assert_eq!(next(&mut even), Item::Barrier(1));
    let refusal = even.save([(3, vec![])]).unwrap_err();
    drain(&flow, &mut even);
    assert_eq!(checkpoint.wait(), Err(refusal));
}

#[test]
fn a_batch_from_past_the_barrier_waits_for_the_other_inputs() {
    let Union { flow, mut a, mut b, mut middle, mut sink } = Union::new();
    send(&mut a, 0, 1);
    a.advance(at(0), 1).unwrap();
    assert_eq!(now(flow.checkpoint()), None);
    let mut after = pin!(offer(&mut b, 0, 2));
    assert_eq!(now(&mut after), None, "its sender waits too");
    assert_eq!(drain(&flow, &mut sink), []);

    assert_eq!(next(&mut middle), data(1));
    middle.send(0, 1).wait().unwrap();
    drain(&flow, &mut middle);
    assert_eq!(
        drain(&flow, &mut sink),
        [data(1), Item::Barrier(1), Item::Data { input: 1, batch: 2 }]
    );
    assert_eq!(now(&mut after), Some(Ok(())));
}

#[test]
fn what_is_sent_before_saving_is_before_the_barrier_and_no_more() {
    let Chain::<1, 1> { flow, readers: _readers, middle: [mut middle], mut sink, .. } =
        Chain::new();
    assert_eq!(now(flow.checkpoint()), None);
    assert_eq!(next(&mut middle), Item::Barrier(1));
    middle.send(0, 1).wait().unwrap();
    middle.save([(0, vec![])]).unwrap();
    middle.send(0, 2).wait().unwrap();
    assert_eq!(drain(&flow, &mut sink), [data(1), Item::Barrier(1), data(2)]);
}

#[test]
fn a_barrier_waits_for_kept_batches() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    send(&mut reader, 0, 1);
    assert_eq!(next(&mut middle), data(1));
    let kept = middle.keep().unwrap();
    reader.advance(at(0), 1).unwrap();
    assert_eq!(now(flow.checkpoint()), None);
    assert_eq!(drain(&flow, &mut middle), []);
    middle.release(kept).unwrap();
    assert_eq!(next(&mut middle), Item::Barrier(1));
}

#[test]
fn an_input_that_ends_is_not_waited_for() {
    let Union { flow, a, b: _b, mut middle, mut sink } = Union::new();
    a.finish().unwrap();
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    assert_eq!(drain(&flow, &mut sink), []);
    assert_eq!(drain(&flow, &mut middle), [LAST_WATERMARK]);
    assert_eq!(drain(&flow, &mut sink), [Item::Barrier(1)]);
    checkpoint.wait().unwrap();
}

#[test]
fn checkpoints_take_turns_and_a_dropped_one_goes_on() {
    let Chain::<1, 1> { flow, readers: _readers, middle: [mut middle], mut sink, .. } =
        Chain::new();
    assert_eq!(now(flow.checkpoint()), None);
    let mut second = pin!(flow.checkpoint());
    for barrier in [1, 2] {
        assert_eq!(now(&mut second), None);
        assert_eq!(drain(&flow, &mut middle), [Item::Barrier(barrier)]);
        assert_eq!(drain(&flow, &mut sink), [Item::Barrier(barrier)]);
    }
    assert_eq!(second.wait().unwrap().id(), 2);
}

#[test]
fn a_query_that_starts_during_a_checkpoint_joins_the_next() {
    let Chain::<1, 1> { flow, readers: _readers, middle: [mut middle], mut sink, output, .. } =
        Chain::new();
    let mut first = pin!(flow.checkpoint());
    assert_eq!(now(&mut first), None);
    let [mut newcomer] = add_sink(&flow, "new", output);
    drain(&flow, &mut middle);
    drain(&flow, &mut sink);
    assert!(!first.wait().unwrap().discard("new"));

    middle.send(0, 1).wait().unwrap();
    assert_eq!(now(flow.checkpoint()), None);
    drain(&flow, &mut middle);
    assert_eq!(drain(&flow, &mut newcomer), [data(1), Item::Barrier(2)]);
}
