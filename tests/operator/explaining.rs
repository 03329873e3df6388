use std::pin::pin;
use std::time::Duration;

use waterline::operator::{Dataflow, Reason};
use waterline::{ManualClock, Timer};

use crate::support::*;

fn cause(flow: &Dataflow, operator: &str) -> (String, Reason) {
    let why = flow.explain(operator).unwrap().unwrap();
    (why.cause().to_string(), why.reason().clone())
}

#[test]
fn it_names_the_reader_or_the_subtask() {
    let Chain {
        flow,
        readers: [mut fast, mut slow],
        middle: [mut first, mut second],
        mut sink,
        ..
    } = Chain::new();
    fast.advance(at(900), 0).unwrap();
    slow.advance(at(10), 0).unwrap();
    drain(&flow, &mut first);
    assert_eq!(cause(&flow, "middle"), ("subtask 1 of `middle`".into(), Reason::Busy));
    drain(&flow, &mut second);
    drain(&flow, &mut sink);
    assert_eq!(cause(&flow, "write"), ("reader \"1\" of `read`".into(), Reason::Behind));

    send(&mut slow, 1, 11);
    slow.advance(at(900), 1).unwrap();
    assert_eq!(cause(&flow, "write"), ("subtask 1 of `middle`".into(), Reason::Busy));
    next(&mut second);
    assert_eq!(cause(&flow, "write"), ("subtask 1 of `middle`".into(), Reason::Busy));
    let kept = second.keep().unwrap();
    assert_eq!(cause(&flow, "write"), ("subtask 1 of `middle`".into(), Reason::Kept));

    let timer = Timer::event(at(5000)).with_output(at(50));
    second.set_timer(3, timer).unwrap();
    second.release(kept).unwrap();
    drain(&flow, &mut first);
    drain(&flow, &mut second);
    drain(&flow, &mut sink);
    assert_eq!(
        cause(&flow, "write"),
        ("subtask 1 of `middle`".into(), Reason::Timer { key: 3, timer })
    );
}

#[test]
fn a_blocked_source_is_not_taken_for_a_quiet_one() {
    let clock = ManualClock::new(at(0));
    let flow = Dataflow::builder().clock(clock.clone()).capacity(1).build().unwrap();
    let Chain { flow, readers: [mut reader], middle: [mut middle], sink: _blocked, input, .. } =
        Chain::on(flow);
    let [mut healthy] = add_sink(&flow, "healthy", input);
    reader.advance(at(20), 0).unwrap();
    drain(&flow, &mut middle);
    assert_eq!([now(middle.send(0, 1)), now(middle.send(0, 2))], [Some(Ok(())), None]);
    send(&mut reader, 0, 3);
    let mut blocked = pin!(offer(&mut reader, 0, 4));
    drain(&flow, &mut healthy);
    assert_eq!(now(&mut blocked), None);
    clock.advance(Duration::from_secs(30));

    assert_eq!(
        flow.explain("healthy").unwrap().unwrap().to_string(),
        "`healthy` is held at 1970-01-01T00:00:00.020Z, for 30s, by reader \"0\" of `read`, which \
         waits for subtask 0 of `middle`, which waits for subtask 0 of `write`, which is busy or \
         not being run"
    );
}

#[test]
fn a_window_behind_an_idle_source_names_that_source_and_the_cure() {
    let Union { flow, mut a, mut b, mut middle, mut sink } = Union::new();
    a.advance(at(10), 0).unwrap();
    a.idle().unwrap();
    b.advance(at(5000), 0).unwrap();
    drain(&flow, &mut middle);
    assert_eq!(drain(&flow, &mut sink), [watermark(10)]);
    assert_eq!(cause(&flow, "write"), ("reader \"a0\" of `a`".into(), Reason::Idle));
    let sentence = flow.explain("write").unwrap().unwrap().to_string();
    assert!(
        sentence.contains("subtask 0 of `middle`") && sentence.contains("by the clock"),
        "{sentence}"
    );
}

#[test]
fn a_batch_behind_a_barrier_is_blamed_on_whoever_keeps_the_barrier() {
    let Union { flow, mut a, mut b, mut middle, mut sink } = Union::new();
    a.advance(at(100), 0).unwrap();
    b.advance(at(50), 0).unwrap();
    drain(&flow, &mut middle);
    assert_eq!(now(flow.checkpoint()), None);
    drop(b.send([(0, 50)], at(900), 1));
    drain(&flow, &mut sink);
    assert_eq!(cause(&flow, "write"), ("subtask 0 of `middle`".into(), Reason::Busy));
}
