//! Operators and channels, with the dataflow's own thread running.

use waterline_loom::operator::{
    Blocking, Channel, Dataflow, Error, Item, Query, SourceReader, Subtask,
};
use waterline_loom::{ManualClock, Timer, Timestamp};

use crate::support::{Task, at, finish, model, spawn};

/// A source with one reader, and a sink in a query of its own, with room for one batch.
struct Pipe {
    flow: Dataflow,
    clock: ManualClock,
    reader: SourceReader<u8>,
    sink: Subtask<u8>,
    /// A subtask that never runs. While there is one, the sink leaves all steps to the dataflow's thread.
    peers: Vec<Subtask<u8>>,
}

impl Pipe {
    fn new(subtasks: usize) -> Self {
        loom::stop_exploring();
        let (channel, clock) = (Channel::new(subtasks), ManualClock::new(at(0)));
        let (mut source, mut sink) = (Query::new("source"), Query::new("sink"));
        let readers = source.source("read", ["log"], &[channel]);
        let sinks = sink.sink("write", &[channel]);
        let flow = Dataflow::builder().clock(clock.clone()).capacity(1).build().unwrap();
        flow.start([source, sink]).unwrap();
        let mut peers = sinks.take().unwrap();
        Self {
            flow,
            clock,
            reader: readers.take().unwrap().remove(0),
            sink: peers.remove(0),
            peers,
        }
    }
}

fn next(sink: &mut Subtask<u8>) -> Item<u8> {
    sink.next().wait().unwrap().unwrap()
}

fn data(batch: u8) -> Item<u8> {
    Item::Data { input: 0, batch }
}

#[test]
fn a_watermark_wakes_its_subtask_after_the_batch() {
    model(2, || {
        let Pipe { flow: _flow, mut reader, mut sink, peers: _peers, .. } = Pipe::new(2);
        loom::explore();
        drop(reader.send([(0, 1)], at(10), 1));
        assert_eq!(next(&mut sink), data(1), "the watermark overtook the batch");
        assert_eq!(next(&mut sink), Item::Watermark(at(10)));
        finish();
    });
}

#[test]
fn a_batch_wakes_its_receiver_and_room_its_sender() {
    model(1, || {
        let Pipe { flow: _flow, mut reader, mut sink, .. } = Pipe::new(1);
        loom::explore();
        let sender = spawn(move || {
            reader.send([(0, 1)], Timestamp::MIN, 0).wait().unwrap();
            reader.send([(0, 2)], Timestamp::MIN, 0).wait().unwrap();
            reader
        });
        assert_eq!([next(&mut sink), next(&mut sink)], [data(1), data(2)]);
        let _reader = sender.join().unwrap();
        finish();
    });
}

#[test]
fn the_clock_wakes_a_subtask_for_its_timer() {
    model(2, || {
        let Pipe { flow: _flow, clock, reader: _reader, mut sink, .. } = Pipe::new(1);
        let timer = Timer::processing(at(5));
        sink.set_timer(0, timer).unwrap();
        loom::explore();
        let mover = spawn(move || clock.set(at(6)));
        assert_eq!(next(&mut sink), Item::Timer { key: 0, timer });
        mover.join().unwrap();
        finish();
    });
}

#[test]
fn a_barrier_has_before_it_just_what_the_saved_offset_covers() {
    model(1, || {
        let Pipe { flow, mut reader, mut sink, .. } = Pipe::new(1);
        let mut checkpoint = Box::pin(flow.checkpoint());
        loom::explore();
        let starter = spawn(move || {
            assert!(Task::new().poll(&mut checkpoint).is_pending());
            checkpoint
        });
        drop(reader.send([(0, 1)], Timestamp::MIN, 1));
        let checkpoint = starter.join().unwrap();
        finish();

        let items = [next(&mut sink), next(&mut sink)];
        _ = Task::new().poll(&mut Box::pin(sink.next()));
        let is_covered = format!("{:?}", checkpoint.wait().unwrap()).contains("offset: 1");
        assert_eq!(
            items[0] == data(1),
            is_covered,
            "the batch is on the wrong side of the barrier"
        );
    });
}

#[test]
fn no_watermark_overtakes_a_barrier() {
    model(1, || {
        let Pipe { flow, mut reader, mut sink, .. } = Pipe::new(1);
        loom::explore();
        let sender = spawn(move || {
            assert!(Task::new().poll(&mut Box::pin(flow.checkpoint())).is_pending());
            reader.advance(at(10), 1).unwrap();
            reader
        });
        assert_eq!(next(&mut sink), Item::Barrier(1), "the watermark overtook the barrier");
        let _reader = sender.join().unwrap();
        finish();
    });
}

#[test]
fn no_watermark_passes_a_subtask_that_is_dropped() {
    model(1, || {
        let Pipe { flow, mut reader, mut sink, .. } = Pipe::new(1);
        sink.ignore_watermarks();
        reader.advance(at(5), 0).unwrap();
        drop(reader.send([(0, 1)], at(10), 1));
        assert_eq!(next(&mut sink), data(1));
        assert_eq!(flow.watermark("write"), Ok(at(5)));
        let theirs = flow.clone();
        loom::explore();
        let watcher = spawn(move || theirs.watermark("write").unwrap());
        drop(sink);
        watcher.join().unwrap();
        finish();
        assert_eq!(flow.watermark("write"), Ok(at(5)), "the watermark passed the lost batch");
    });
}

#[test]
fn cancelling_frees_a_sender_whenever_it_sends() {
    model(1, || {
        let Pipe { flow, mut reader, sink: _sink, .. } = Pipe::new(1);
        drop(reader.send([(0, 1)], Timestamp::MIN, 0));
        loom::explore();
        let sender = spawn(move || {
            reader.send([(0, 2)], Timestamp::MIN, 0).wait().unwrap();
            reader
        });
        flow.cancel("sink").unwrap();
        let _reader = sender.join().unwrap();
        finish();
    });
}

#[test]
fn cancelling_wakes_a_subtask_and_gives_it_no_watermark() {
    model(1, || {
        let Pipe { flow, reader: _reader, mut sink, .. } = Pipe::new(1);
        loom::explore();
        let receiver = spawn(move || (sink.next().wait(), sink));
        flow.cancel("source").unwrap();
        let (item, _sink) = receiver.join().unwrap();
        finish();
        assert!(matches!(item, Err(Error::Cancelled { .. })), "it was given {item:?}");
    });
}
