use std::pin::pin;

use waterline::operator::{Blocking, Channel, Checkpoint, Dataflow, Item, Query, Subtask};
use waterline::{ManualClock, Timer};

use crate::support::*;

const EVENT: Timer = Timer::event(waterline::Timestamp::from_millis(150)).with_namespace(-4);
const PROCESSING: Timer = Timer::processing(waterline::Timestamp::from_millis(70)).with_id(9);

fn restore(checkpoint: Checkpoint) -> Dataflow {
    Dataflow::builder().clock(ManualClock::new(at(0))).restore(checkpoint).build().unwrap()
}

fn checkpoint(
    flow: &Dataflow,
    middle: &mut [Subtask<u32, u32>],
    sink: &mut Subtask<u32>,
) -> Checkpoint {
    let mut checkpoint = pin!(flow.checkpoint());
    if let Some(done) = now(&mut checkpoint) {
        return done.unwrap();
    }
    middle.iter_mut().for_each(|task| drop(drain(flow, task)));
    drain(flow, sink);
    checkpoint.wait().unwrap()
}

/// Readers at 100 and 120, and two subtasks with state and timers for the keys 4 and 5.
fn saved() -> Checkpoint {
    let flow = Dataflow::builder().clock(ManualClock::new(at(0))).build().unwrap();
    let Chain {
        flow, readers: [mut first, mut second], middle: [mut even, mut odd], mut sink, ..
    } = Chain::on(flow);
    first.advance(at(100), 7).unwrap();
    second.advance(at(120), 8).unwrap();
    even.set_timer(4, EVENT).unwrap();
    odd.set_timer(5, PROCESSING.with_output(at(110))).unwrap();
    drain(&flow, &mut even);
    drain(&flow, &mut odd);
    drain(&flow, &mut sink);

    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    assert_eq!([next(&mut even), next(&mut odd)], [Item::Barrier(1), Item::Barrier(1)]);
    even.save([(Some(4), b"four".to_vec()), (None, b"rules".to_vec())]).unwrap();
    odd.save([(5, b"five".to_vec())]).unwrap();
    drain(&flow, &mut sink);
    checkpoint.wait().unwrap()
}

fn goes_on_with_three_subtasks(checkpoint: Checkpoint) {
    let clock = ManualClock::new(at(0));
    let flow = Dataflow::builder().clock(clock.clone()).restore(checkpoint).build().unwrap();
    let Chain::<2, 3> { flow, mut readers, mut middle, mut sink, .. } = Chain::on(flow);
    assert_eq!(readers.each_ref().map(|reader| reader.offset()), [7, 8]);
    let piece = |key, state: &str| Item::Restored { key, state: state.into() };
    let rules = piece(None, "rules");
    assert_eq!(drain(&flow, &mut middle[0]), [rules.clone(), watermark(100)]);
    assert_eq!(
        drain(&flow, &mut middle[1]),
        [piece(Some(4), "four"), rules.clone(), watermark(100)]
    );
    assert_eq!(drain(&flow, &mut middle[2]), [rules, piece(Some(5), "five"), watermark(100)]);

    readers[0].advance(at(9000), 9).unwrap();
    assert_eq!(flow.watermark("read"), Ok(at(120)));
    readers[1].advance(at(200), 9).unwrap();
    assert!(drain(&flow, &mut middle[1]).contains(&Item::Timer { key: 4, timer: EVENT }));
    middle.iter_mut().for_each(|task| drop(drain(&flow, task)));
    assert_eq!(drain(&flow, &mut sink).last(), Some(&watermark(110)));
    clock.set(at(71));
    assert_eq!(
        next(&mut middle[2]),
        Item::Timer { key: 5, timer: PROCESSING.with_output(at(110)) }
    );
    assert_eq!(self::checkpoint(&flow, &mut middle, &mut sink).id(), 2);
}

#[test]
fn state_and_timers_follow_their_keys_to_another_parallelism() {
    goes_on_with_three_subtasks(saved());
}

#[cfg(feature = "serde")]
#[test]
fn version_1_opens_and_a_later_one_is_named() {
    let stored = include_str!("../data/operators/v1.json");
    goes_on_with_three_subtasks(serde_json::from_str(stored).unwrap());
    let binary = bincode::serialize(&saved()).unwrap();
    assert_eq!(bincode::deserialize::<Checkpoint>(&binary).unwrap(), saved());

    let later = stored.replace("\"version\":1", "\"version\":2");
    let refusal = serde_json::from_str::<Checkpoint>(&later).unwrap_err().to_string();
    assert!(refusal.starts_with("the checkpoint is of version 2"), "{refusal}");
}

#[test]
fn added_readers_come_back_and_finished_ones_do_not() {
    let Chain::<2, 1> { flow, readers: [done, mut parent], mut middle, mut sink, .. } =
        Chain::new();
    done.finish().unwrap();
    let mut child = parent.add_readers(["child"], 1).unwrap().remove(0);
    child.advance(at(5), 3).unwrap();
    let saved = checkpoint(&flow, &mut middle, &mut sink);

    let restored = Chain::<2, 1>::on(restore(saved));
    let readers = restored.readers.each_ref().map(|reader| (reader.name(), reader.offset()));
    assert_eq!(readers, [("1", 1), ("child", 3)]);
}

#[test]
fn a_reader_that_is_added_after_the_barrier_is_not_saved() {
    let Chain::<2, 1> {
        flow, readers: [_other, mut parent], middle: [mut middle], mut sink, ..
    } = Chain::new();
    let mut checkpoint = pin!(flow.checkpoint());
    assert_eq!(now(&mut checkpoint), None);
    let _child = parent.add_readers(["child"], 5).unwrap();
    parent.finish().unwrap();
    drain(&flow, &mut middle);
    drain(&flow, &mut sink);

    let restored = Chain::<2, 1>::on(restore(checkpoint.wait().unwrap()));
    let readers = restored.readers.each_ref().map(|reader| (reader.name(), reader.offset()));
    assert_eq!(readers, [("0", 0), ("1", 0)]);
}

#[test]
fn a_dataflow_that_had_ended_does_nothing_again_and_takes_no_more_input() {
    let Chain { flow, readers: [reader], middle: [mut middle], mut sink, .. } = Chain::new();
    reader.finish().unwrap();
    drain(&flow, &mut middle);
    drain(&flow, &mut sink);
    let saved = flow.checkpoint().wait().unwrap();

    let again = |readers: usize| {
        let (input, output) = (Channel::<u32>::new(1), Channel::<u32>::new(1));
        let mut query = Query::new("main");
        let read = query.source("read", 0..readers, &[input]);
        let middle = query.operator("middle", &[input], &[output]);
        let _write = query.sink("write", &[output]);
        restore(saved.clone()).start([query]).map(|()| (take(read), take(middle)))
    };
    let ([], [mut middle]) = again(1).unwrap();
    assert_eq!(middle.next().wait(), Ok(None));
    assert!(message(again(2)).starts_with("`middle` had ended in the checkpoint"));
}

#[test]
fn saved_state_is_given_up_only_on_request() {
    let only_the_source = |checkpoint, readers: [&str; 2]| {
        let mut query = Query::new("main");
        let _read = query.source("read", readers, &[Channel::<u32>::new(1)]);
        restore(checkpoint).start([query])
    };
    let mut checkpoint = saved();
    assert!(
        message(only_the_source(checkpoint.clone(), ["0", "1"]))
            .starts_with("the checkpoint has `middle`")
    );
    assert!(checkpoint.discard("middle") && checkpoint.discard("write"));
    assert!(checkpoint.names().eq(["read"]));
    let renamed = message(only_the_source(checkpoint.clone(), ["0", "one"]));
    assert!(renamed.starts_with("the checkpoint has reader \"1\" of `read`"), "{renamed}");
    only_the_source(checkpoint, ["0", "1"]).unwrap();
}
