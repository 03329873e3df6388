//! Each is refused with the way out, and nothing is lost.

use waterline::operator::{Blocking, Channel, Dataflow, Error, Item, Query, To};
use waterline::{Timer, Timestamp};

use crate::support::*;

#[test]
fn queries_that_do_not_fit_together_are_refused_whole() {
    let Chain::<1, 1> { flow, input, readers: _readers, middle: _middle, sink: _sink, .. } =
        Chain::new();
    let [one, other, two, none] = [1, 1, 2, 0].map(Channel::<u32>::new);
    type Channels<'a> = &'a [Channel<u32>];
    let cases: [(&str, Channels, Channels, &str); _] = [
        ("middle", &[input], &[], "the name `middle` is in use"),
        ("new", &[], &[], "`new` has no input"),
        ("new", &[other], &[], "`new` reads a channel that nothing writes"),
        ("new", &[one], &[input], "`new` writes a channel that another operator writes"),
        ("new", &[input, input], &[], "`new` lists a channel twice"),
        ("new", &[input, two], &[], "`new` reads channels into 1 and 2 subtasks"),
        ("new", &[input], &[none], "`new` has a channel into 0 subtasks"),
        ("new", &[other], &[two], "these transforms form a cycle"),
    ];
    for (name, inputs, outputs, expected) in cases {
        let mut query = Query::new("other");
        let tasks = query.operator(name, inputs, outputs);
        let _more = query.source("more", ["log"], &[one]);
        if outputs.first().is_some_and(|output| output.subtasks() == 2) {
            let _back = query.operator("back", &[two], &[other]);
        }
        let refusal = message(flow.start([query]));
        assert!(refusal.starts_with(expected), "{refusal}");
        assert!(matches!(tasks.take(), Err(Error::NotStarted { .. })));
        assert!(matches!(flow.watermark("more"), Err(Error::UnknownName { .. })));
    }
    assert!(matches!(flow.start([Query::new("main")]), Err(Error::DuplicateName { .. })));
    assert_eq!(Dataflow::builder().capacity(0).build().err(), Some(Error::ZeroCapacity));
}

#[test]
fn a_reader_s_mistakes_are_named() {
    let Chain::<1, 2> { flow, readers: [mut reader], mut middle, sink: _sink, .. } = Chain::new();
    assert_eq!(
        message(offer(&mut reader, 2, 0).wait()),
        "reader \"0\" of `read` sent to subtask 2 of 2; they count from 0"
    );
    assert!(matches!(
        offer(&mut reader, To::all().on_output(1), 0).wait(),
        Err(Error::NoOutput { .. })
    ));
    assert!(message(reader.advance(Timestamp::MAX, 0)).ends_with("call `finish` instead"));
    assert!(matches!(reader.add_readers(["new", "0"], 0), Err(Error::DuplicateName { .. })));
    drop(reader.send([(0, 1), (9, 2)], at(5), 1));
    assert!(
        matches!(reader.advance(at(5), 1), Err(Error::NoSubtask { .. })),
        "it is not lost unseen"
    );
    assert_eq!(drain(&flow, &mut middle[0]), []);
    assert_eq!(Dataflow::new().unwrap().checkpoint().wait(), Err(Error::NoQuery));
}

#[test]
fn a_subtask_s_mistakes_are_named() {
    let Chain { flow, readers: [reader], middle: [mut even, _odd], sink: _sink, .. } = Chain::new();
    assert!(message(even.keep()).contains("has no batch to keep"));
    assert!(message(even.save([(0, vec![])])).contains("has no barrier to save for"));
    assert!(
        message(even.set_timer(3, Timer::event(at(0)))).starts_with("key 3 belongs to subtask 1")
    );
    for timer in [Timer::synchronized(at(0)), Timer::event(Timestamp::MAX)] {
        assert!(matches!(even.set_timer(0, timer), Err(Error::UnusableTimer { .. })));
    }

    assert_eq!(now(flow.checkpoint()), None);
    assert_eq!(next(&mut even), Item::Barrier(1));
    assert!(matches!(even.save([(3, vec![])]), Err(Error::ForeignKey { .. })));
    even.save([(2, vec![])]).unwrap();
    reader.finish().unwrap();
    drain(&flow, &mut even);
    assert!(message(even.send(0, 1).wait()).contains("sent after its end"));
}

#[test]
fn a_kept_batch_is_finished_only_by_its_own_subtask() {
    let Chain { readers: [mut reader], middle: [mut even, mut odd], sink: _sink, .. } =
        Chain::new();
    send(&mut reader, 0, 1);
    next(&mut even);
    assert!(message(odd.release(even.keep().unwrap())).contains("another subtask kept"));
    assert!(matches!(even.next().wait(), Err(Error::Failed { .. })));
}
