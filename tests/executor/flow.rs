//! Routing, backpressure, sinks' watermarks, and events from several senders.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread;

use waterline::executor::{BoxError, Event, Job, Sink};
use waterline::{Shutdown, Timestamp};

use crate::support::{
    Call, Gate, Item, Rig, Script, ascending, collect, id, ms, next, reach, row, totals, tumbling,
    until, values,
};

#[test]
fn a_diamond_with_one_worker_and_a_capacity_of_one() {
    let mut job = Job::new().threads(1).queue_capacity(1).bundle_size(3);
    let (mut feed, items) = ascending(&mut job, "source");
    let left = job.flat_map("left", &items, |item| [*item; 3]);
    let right = job.map("right", &items, |item| (item.0, 10 * item.1));
    let panes = totals(&mut job, &left.union(&right).union(&right), 100);
    let running = job.start().unwrap();
    feed.push_all((0..2000).map(|at| ((0, 1), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert!(panes.iter().map(row).eq((0..20).map(|window| (0, 100 * window, [500, 2300]))));
}

#[test]
fn a_key_sees_its_events_in_order() {
    let script = Script::new(|call, last, cx| {
        let Call::Event(event) = call else { unreachable!() };
        let step = event.value().1 - last.replace(event.value().1).unwrap_or(-1);
        cx.emit(step, event.at());
        Ok(())
    });
    let mut rig = Rig::new(Job::new().threads(8).bundle_size(5), script);
    rig.push(&(0..6000).map(|i| (i as u32 % 3, i / 3, 0)).collect::<Vec<_>>());
    assert_eq!(rig.finish(), [1; 6000]);
}

#[test]
fn a_stalled_sink_stops_the_source() {
    let (gate, pushed) = (Gate::new(), AtomicI64::new(0));
    let mut theirs = Some(gate.clone());
    let mut job = Job::new().threads(3).queue_capacity(1).bundle_size(1);
    let (source, items) = job.partitioned_source("source", Default::default());
    let ascending = waterline::source::BoundedOutOfOrderness::ascending;
    let [mut feed, watcher] =
        ["busy", "watcher"].map(|name| source.add(name, ascending()).unwrap());
    source.close();
    let copies = job.map("copy", &items, |item: &Item| *item);
    job.for_each("sink", &copies, move |_| {
        theirs.take().inspect(Gate::pass);
        Ok(())
    });
    let running = job.start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for at in 0..1000 {
                feed.push((0, 0), ms(at)).unwrap();
                pushed.store(at + 1, Ordering::Relaxed);
            }
        });
        gate.step();
        // One in the sink, and one in each queue. Another can get through while one is running.
        until(|| pushed.load(Ordering::Relaxed) >= 3 && watcher.is_paused());
        (0..100).for_each(|_| running.handle().flush().unwrap());
        let seen = pushed.load(Ordering::Relaxed);
        gate.step();
        assert!(seen <= 4, "{seen}");
    });
    feed.close();
    watcher.close();
    running.join(Shutdown::Wait).unwrap();
}

/// Sends the number of events written so far with each watermark, and checks their order.
struct Ordered(usize, Timestamp, Sender<(usize, Timestamp)>);

impl<T> Sink<T> for Ordered {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        assert!(events.iter().all(|event| event.watermark() >= self.1));
        self.0 += events.len();
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        assert!(watermark > std::mem::replace(&mut self.1, watermark));
        Ok(self.2.send((self.0, watermark))?)
    }
}

#[test]
fn a_sink_hears_of_each_watermark_after_the_events_that_it_passes() {
    let mut job = Job::new().threads(4).bundle_size(9);
    let (mut feed, items) = ascending(&mut job, "source");
    let windowing = tumbling(10).with_allowed_lateness(crate::support::span(20));
    let (panes, dropped) = job.window("windows", &items, |item| item.0, windowing);
    let ((sender, told), (other, _told)) = (channel(), channel());
    job.sink("panes", &panes, Ordered(0, Timestamp::MIN, sender));
    job.sink("dropped", &dropped, Ordered(0, Timestamp::MIN, other));
    let running = job.start().unwrap();

    feed.push_all([((1, 0), ms(1)), ((2, 0), ms(2)), ((1, 0), ms(15))]).unwrap();
    while next(&told) != (2, ms(15)) {}
    let mut random = fastrand::Rng::with_seed(1);
    feed.push_all((60..5000).map(|at| ((random.u32(..9), 0), ms(at - random.i64(0..45))))).unwrap();
    feed.close();
    assert!(running.join(Shutdown::Wait).unwrap().counter("windows", "dropped") > 100);
    assert_eq!(told.iter().last().unwrap().1, Timestamp::MAX);
}

#[test]
fn a_sender_that_is_ahead_fires_nothing_and_one_behind_reopens_nothing() {
    let mut job = Job::new();
    let (mut relay, items) = job.relay::<Item>("relay");
    let (panes, dropped) = job.window("windows", &items, |item| item.0, tumbling(10));
    let (panes, dropped) =
        (collect(&mut job, "panes", &panes), collect(&mut job, "late", &dropped));
    let running = job.start().unwrap();
    let (credit, credits) = channel();
    let send = |relay: &mut waterline::executor::Relay<Item>, amount, at, carried| {
        let credit = credit.clone();
        let events = vec![Event::new((1, amount), ms(at), ms(carried))];
        relay.send(events, move || credit.send(amount).unwrap()).unwrap();
        assert_eq!(next(&credits), amount);
    };
    send(&mut relay, 1, 5, 0);
    send(&mut relay, 2, 55, 50);
    send(&mut relay, 4, 6, 50);
    send(&mut relay, 8, 7, 3);
    relay.advance(ms(10)).unwrap();
    assert_eq!(row(next(&panes)), (1, 0, [2, 9]));
    send(&mut relay, 16, 8, 3);
    relay.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(panes.iter().map(row).collect::<Vec<_>>(), [(1, 50, [1, 2])]);
    assert_eq!(values(&dropped), [(1, 4), (1, 16)]);
}

#[test]
fn a_receipt_comes_once_every_consumer_has_had_the_events() {
    let gate = Gate::new();
    let theirs = gate.clone();
    let mut job = Job::new().threads(2);
    let (mut relay, items) = job.relay::<Item>("relay");
    let quick = collect(&mut job, "quick", &items);
    job.for_each("slow", &items, move |_| {
        theirs.pass();
        Ok(())
    });
    let running = job.start().unwrap();
    let (credit, credits) = channel();
    let empty = credit.clone();
    relay.send(Vec::new(), move || empty.send("empty").unwrap()).unwrap();
    relay.advance(ms(0)).unwrap();
    running.handle().settle().unwrap();
    relay
        .send(vec![Event::new((1, 1), ms(5), ms(0))], move || credit.send("one").unwrap())
        .unwrap();
    relay.advance(ms(9)).unwrap();
    gate.step();
    next(&quick);
    reach(&running, "quick", 9);
    let before: Vec<_> = credits.try_iter().collect();
    let slow = running.handle().watermarks(id(&running, "slow")).unwrap().input();
    gate.step();
    assert_eq!((before, slow, next(&credits)), (vec!["empty"], ms(0), "one"));
    relay.close();
    running.join(Shutdown::Wait).unwrap();
}

#[cfg(feature = "trace")]
#[test]
fn a_recorded_job_replays() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut job = Job::new().threads(4).bundle_size(20);
    let (mut feed, items) = ascending(&mut job, "source");
    let _panes = totals(&mut job, &items, 50);
    let mut recording = None;
    let running = job.start_with(|mut engine| {
        recording = Some(engine.record(file.reopen()?)?);
        Ok(engine)
    });
    feed.push_all((0..1000).map(|at| ((at as u32 % 7, 1), ms(at)))).unwrap();
    feed.close();
    running.unwrap().join(Shutdown::Wait).unwrap();
    recording.unwrap().result().unwrap();
    let trace = std::fs::read(file.path()).unwrap();
    assert!(waterline::trace::Replay::run(&trace[..]).unwrap().snapshot().is_done());
}
