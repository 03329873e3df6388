//! Queries that fail, and queries that are cancelled.

use std::pin::pin;
use std::sync::Arc;

use waterline::operator::{Blocking, Channel, Dataflow, Error, Item, Query, Reason};
use waterline::{Timer, Timestamp};

use crate::support::*;

#[test]
fn no_watermark_passes_a_subtask_that_panics() {
    for ignores_watermarks in [false, true] {
        let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, .. } =
            Chain::new();
        if ignores_watermarks {
            middle.ignore_watermarks();
        }
        reader.advance(at(10), 0).unwrap();
        drain(&flow, &mut middle);
        send(&mut reader, 0, 15);
        reader.advance(at(500), 1).unwrap();
        assert_eq!(drain(&flow, &mut sink), [watermark(10)]);
        let doomed = std::thread::spawn(move || panic!("at {:?}", next(&mut middle)));
        assert!(doomed.join().is_err());

        assert_eq!(flow.watermark("middle"), Ok(at(10)));
        assert!(message(sink.next().wait()).starts_with("subtask 0 of `middle` was dropped"));
        assert!(matches!(reader.advance(at(600), 1), Err(Error::Failed { .. })));
        assert_eq!(flow.explain("write").unwrap().unwrap().reason(), &Reason::Failed);
    }
}

#[test]
fn a_dropped_reader_is_not_the_end_of_the_input() {
    let Chain { flow, readers: [reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    drop(reader);
    assert!(message(middle.next().wait()).starts_with("reader \"0\" of `read` was dropped"));
    assert_eq!(flow.watermark("read"), Ok(Timestamp::MIN));
}

#[test]
fn a_dropped_kept_batch_fails_the_query() {
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _sink, .. } = Chain::new();
    middle.ignore_watermarks();
    send(&mut reader, 0, 1);
    reader.advance(at(500), 1).unwrap();
    next(&mut middle);
    drop(middle.keep().unwrap());
    assert!(matches!(middle.next().wait(), Err(Error::Failed { .. })));
    assert_eq!(flow.watermark("middle"), Ok(Timestamp::MIN));
}

#[test]
fn one_call_cancels_a_query_that_died_and_the_rest_goes_on() {
    let flow = Dataflow::builder().capacity(2).build().unwrap();
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, input, .. } =
        Chain::on(flow);
    let [mut doomed] = add_sink(&flow, "doomed", input);
    doomed.set_timer(0, Timer::event(at(99))).unwrap();
    reader.advance(at(10), 0).unwrap();
    drain(&flow, &mut doomed);
    send(&mut reader, 0, 1);
    send(&mut reader, 0, 2);
    assert_eq!(next(&mut doomed), data(1));
    drop(doomed);

    for batch in 3..=10 {
        drain(&flow, &mut middle);
        send(&mut reader, 0, batch);
    }
    reader.advance(at(50), 10).unwrap();
    assert!(message(flow.checkpoint().wait()).contains("query `doomed` has failed"));
    let [lost] = &flow.cancel("doomed").unwrap()[..] else { panic!("it had one operator") };
    assert_eq!(
        (&*lost.operator, lost.watermark, lost.batches, lost.timers),
        ("doomed", at(10), 10, 1)
    );

    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    drain(&flow, &mut middle);
    drain(&flow, &mut sink);
    let restored = Dataflow::builder().restore(checkpoint.wait().unwrap()).build().unwrap();
    assert_eq!(Chain::<1, 1>::on(restored).readers[0].offset(), 10);
    let [mut again] = add_sink(&flow, "doomed", input);
    assert_eq!(drain(&flow, &mut again), [watermark(50)]);
}

#[test]
fn cancelling_a_stuck_query_frees_its_sender_and_the_checkpoint() {
    let flow = Dataflow::builder().capacity(1).build().unwrap();
    let Chain { flow, readers: [mut reader], middle: [mut middle], mut sink, input, .. } =
        Chain::on(flow);
    let [mut stuck] = add_sink(&flow, "stuck", input);
    send(&mut reader, 0, 1);
    reader.advance(at(0), 1).unwrap();
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    let mut blocked = pin!(offer(&mut reader, 0, 2));
    drain(&flow, &mut middle);
    assert!(drain(&flow, &mut sink).contains(&Item::Barrier(1)));
    assert_eq!((now(&mut blocked), now(&mut checkpoint)), (None, None));

    assert_eq!(flow.cancel("stuck").unwrap()[0].batches, 2);
    blocked.wait().unwrap();
    assert!(matches!(checkpoint.wait(), Err(Error::Cancelled { .. })));
    assert_eq!(message(stuck.next().wait()), "query `stuck` was cancelled");
}

#[test]
fn a_failure_ends_the_checkpoint_under_way_and_the_next_works() {
    let Chain::<1, 1> { flow, readers: _readers, middle: [mut middle], mut sink, input, .. } =
        Chain::new();
    let [doomed] = add_sink(&flow, "doomed", input);
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    drop(doomed);
    assert!(matches!(checkpoint.wait(), Err(Error::Failed { .. })));

    flow.cancel("doomed").unwrap();
    let mut checkpoint = pin!(flow.checkpoint());
    while now(&mut checkpoint).map(Result::unwrap).is_none() {
        drain(&flow, &mut middle);
        drain(&flow, &mut sink);
    }
}

#[test]
fn cancelling_takes_the_queries_that_read_it_and_frees_their_batches() {
    let channel = Channel::new(1);
    let (mut first, mut second) = (Query::new("first"), Query::new("second"));
    let (read, write) =
        (first.source("read", ["log"], &[channel]), second.sink("write", &[channel]));
    let flow = Dataflow::new().unwrap();
    flow.start([first, second]).unwrap();
    let ([mut reader], [mut sink]) = (take(read), take(write));
    let batch = Arc::new(());
    offer(&mut reader, 0, batch.clone()).wait().unwrap();

    let report = flow.cancel("first").unwrap();
    assert_eq!(
        Vec::from_iter(report.iter().map(|it| (&*it.operator, it.batches))),
        [("read", 0), ("write", 1)]
    );
    assert_eq!(Arc::strong_count(&batch), 1);
    assert_eq!(message(sink.next().wait()), "query `first` was cancelled");
    assert_eq!(message(offer(&mut reader, 0, batch).wait()), "query `first` was cancelled");
    assert!(matches!(flow.cancel("second"), Err(Error::UnknownName { .. })));
}
