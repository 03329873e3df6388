//! Batches, watermarks and backpressure.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use futures_core::Stream;
use waterline::operator::{Blocking, Channel, Dataflow, Item, Query, To};

use crate::support::*;

#[test]
fn a_watermark_follows_the_batches_that_it_passes() {
    let Chain { flow, readers: [mut reader], middle: [mut first, mut second], sink: _sink, .. } =
        Chain::new();
    send(&mut reader, 1, 7);
    reader.advance(at(20), 1).unwrap();
    assert_eq!(drain(&flow, &mut first), []);
    assert_eq!(drain(&flow, &mut second), [data(7), watermark(20)]);
    assert_eq!(drain(&flow, &mut first), [watermark(20)]);
}

#[test]
fn a_watermark_goes_on_only_when_its_item_is_finished() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::new();
    reader.advance(at(20), 0).unwrap();
    assert_eq!(next(&mut middle), watermark(20));
    assert_eq!(drain(&flow, &mut sink), []);
    middle.send(0, 5).wait().unwrap();
    assert_eq!(drain(&flow, &mut middle), []);
    assert_eq!(drain(&flow, &mut sink), [data(5), watermark(20)]);
    assert_eq!(flow.watermark("write"), Ok(at(20)));
}

#[test]
fn what_is_sent_at_the_last_watermark_comes_before_the_end() {
    let Chain { flow, readers: [reader], middle: [mut middle], mut sink, .. } = Chain::new();
    reader.finish().unwrap();
    assert_eq!(next(&mut middle), LAST_WATERMARK);
    assert_eq!(drain(&flow, &mut sink), []);
    middle.send(0, 5).wait().unwrap();
    assert_eq!(middle.next().wait(), Ok(None));
    assert_eq!(drain(&flow, &mut sink), [data(5), LAST_WATERMARK]);
    assert_eq!(sink.next().wait(), Ok(None));
    assert!(flow.explain("write").unwrap().is_none());
}

#[test]
fn a_batch_goes_to_one_subtask_or_all_on_any_output() {
    let (left, right) = (Channel::new(2), Channel::new(2));
    let mut query = Query::new("main");
    let read = query.source("read", ["log"], &[left, right]);
    let both = query.sink("both", &[right, left]);
    let one = query.sink("one", &[left]);
    let flow = Dataflow::new().unwrap();
    flow.start([query]).unwrap();
    let ([mut reader], mut both, mut one) = (take(read), take::<_, 2>(both), take::<_, 2>(one));

    offer(&mut reader, To::all(), 1).wait().unwrap();
    offer(&mut reader, To::key(7).on_output(1), 2).wait().unwrap();
    let from_left = Item::Data { input: 1, batch: 1 };
    assert_eq!(drain(&flow, &mut both[0]), std::slice::from_ref(&from_left));
    assert_eq!(drain(&flow, &mut both[1]), [from_left, data(2)]);
    assert_eq!(one.each_mut().map(|task| drain(&flow, task)), [[data(1)], [data(1)]]);
}

#[test]
fn a_sender_waits_for_room_and_a_cancelled_send_still_arrives() {
    let flow = Dataflow::builder().capacity(2).build().unwrap();
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } =
        Chain::on(flow);
    send(&mut reader, 0, 1);
    send(&mut reader, 0, 2);
    assert_eq!(now(offer(&mut reader, 0, 3)), None);
    let mut fourth = pin!(offer(&mut reader, 0, 4));
    assert_eq!(now(&mut fourth), None);
    assert_eq!(drain(&flow, &mut middle), [1, 2, 3, 4].map(data));
    assert_eq!(now(&mut fourth), Some(Ok(())));
}

#[test]
fn a_subtask_that_gave_up_waiting_for_room_reads_nothing_more() {
    let flow = Dataflow::builder().capacity(1).build().unwrap();
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::on(flow);
    drop(middle.send(0, 1));
    drop(middle.send(0, 2));
    send(&mut reader, 0, 3);
    assert_eq!(drain(&flow, &mut middle), []);
    assert_eq!(drain(&flow, &mut sink), [data(1), data(2)]);
    assert_eq!(drain(&flow, &mut middle), [data(3)]);
}

#[test]
fn kept_batches_finish_in_any_order_and_hold_the_watermark_and_the_end() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::new();
    let [first, second, third] = [10, 20, 30].map(|time| {
        reader.advance(at(time), 0).unwrap();
        send(&mut reader, 0, time as u32);
        while next(&mut middle) != data(time as u32) {}
        middle.keep().unwrap()
    });
    reader.finish().unwrap();
    middle.release(second).unwrap();
    drain(&flow, &mut middle);
    assert_eq!(flow.watermark("middle"), Ok(at(10)));

    middle.send(0, 11).wait().unwrap();
    middle.release(first).unwrap();
    assert_eq!(drain(&flow, &mut middle), [watermark(30)]);
    assert_eq!(drain(&flow, &mut sink).last(), Some(&watermark(30)));
    middle.release(third).unwrap();
    assert_eq!(drain(&flow, &mut middle), [LAST_WATERMARK]);
}

#[test]
fn the_watermark_waits_for_every_batch_of_one_send() {
    let Chain { flow, readers: [mut reader], middle: [mut first, mut second], sink: _sink, .. } =
        Chain::new();
    reader.send([(0, 1), (0, 2), (1, 3)], at(20), 1).wait().unwrap();
    let [one, two] = [1, 2].map(|batch| {
        assert_eq!(next(&mut first), data(batch));
        first.keep().unwrap()
    });
    assert_eq!(drain(&flow, &mut second), [data(3)]);
    first.release(two).unwrap();
    assert_eq!(now(flow.checkpoint()), None);
    assert_eq!(drain(&flow, &mut first), []);
    assert_eq!(flow.explain("middle").unwrap().unwrap().cause().subtask(), Some(0));
    first.release(one).unwrap();
    assert!(drain(&flow, &mut first).contains(&watermark(20)));
}

#[test]
fn watermarks_pass_a_subtask_that_ignores_them_but_not_its_batches() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::new();
    middle.ignore_watermarks();
    assert_eq!(drain(&flow, &mut middle), []);
    reader.advance(at(10), 0).unwrap();
    assert_eq!(drain(&flow, &mut sink), [watermark(10)]);

    send(&mut reader, 0, 15);
    reader.advance(at(20), 1).unwrap();
    assert_eq!(next(&mut middle), data(15));
    assert_eq!(drain(&flow, &mut sink), []);
    middle.send(0, 15).wait().unwrap();
    assert_eq!(drain(&flow, &mut middle), []);
    assert_eq!(drain(&flow, &mut sink), [data(15), watermark(20)]);
}

#[test]
fn a_subtask_is_a_stream_that_ends_after_an_error() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    let mut poll = || poll_fn(|context| Pin::new(&mut middle).poll_next(context)).wait();
    send(&mut reader, 0, 1);
    assert_eq!(poll(), Some(Ok(data(1))));
    flow.cancel("main").unwrap();
    assert!(poll().unwrap().is_err());
    assert_eq!(poll(), None);
}

#[test]
fn the_tasks_go_on_without_the_dataflow_and_wake_a_blocked_thread() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } = Chain::new();
    drop(flow);
    std::thread::scope(|scope| {
        scope.spawn(move || while middle.next().wait().unwrap().is_some() {});
        for time in 1..200 {
            reader.advance(at(time), 0).unwrap();
            assert_eq!(next(&mut sink), watermark(time));
        }
        reader.finish().unwrap();
        while sink.next().wait().unwrap().is_some() {}
    });
}

#[tokio::test]
async fn a_task_that_never_waits_still_lets_others_run() {
    let unread = Channel::new(1);
    let mut query = Query::new("main");
    let read = query.source("read", ["log"], &[unread]);
    let flow = Dataflow::new().unwrap();
    flow.start([query]).unwrap();
    let [mut reader] = take(read);
    let other = tokio::spawn(async {});
    for _ in 0..10_000 {
        offer(&mut reader, 0, 1).await.unwrap();
    }
    assert!(other.is_finished());
}
