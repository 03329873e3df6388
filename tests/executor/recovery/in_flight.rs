//! Events keep moving while a barrier is on its way, and after a restore.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use waterline::executor::Job;
use waterline::{Shutdown, Timer};

use super::support::{Memory, crash, push, source};
use crate::support::{Call, Item, Script, collect, ms, start_at, tumbling, values};

#[test]
fn with_barriers_always_pending_few_events_are_in_flight() {
    const EVENTS: i64 = 20_000;
    let checkpoints = Memory::default().open().every(Duration::ZERO);
    let mut job = Job::with_checkpoints(checkpoints).threads(2).bundle_size(20);
    let [(mut feed, items), (other, none)] = ["a", "b"].map(|it| source(&mut job, it));
    let (panes, _) = job.saved_window("windows", &items.union(&none), |item| item.0, tumbling(1));
    let written = Arc::new(AtomicI64::new(0));
    let theirs = written.clone();
    job.for_each("sink", &panes, move |_| {
        theirs.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    other.close();
    let running = job.start().unwrap();
    let mut most = 0;
    for n in 0..EVENTS {
        feed.push_at((n as u32, 1), ms(n), n as usize).unwrap();
        most = most.max(n - written.load(Ordering::Relaxed));
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert!(most < 1000, "{most}");
}

#[test]
fn restored_shards_that_emit_before_any_input_do_not_wait_for_each_other() {
    let storage = Memory::default();
    let start = |now| {
        let by_clock = Script::<Item>::new(|call, _, cx| {
            match call {
                Call::Event(_) => cx.set_timer(Timer::processing(ms(10))),
                Call::Timer(_) => cx.emit((*cx.key(), 0), ms(50)),
            }
            Ok(())
        });
        let by_watermark = Script::new(|call, _, cx| {
            match call {
                Call::Event(event) => cx.set_timer(Timer::event(event.at())),
                Call::Timer(timer) => cx.emit(*cx.key(), timer.at()),
            }
            Ok(())
        });
        let mut job = storage.job(2).bundle_size(10);
        let (feed, items) = source(&mut job, "read");
        let items = job.saved_transform("by clock", &items, by_clock);
        let keys = job.saved_transform("by watermark", &items, by_watermark);
        let keys = job.in_order("order", &keys);
        let keys = collect(&mut job, "sink", &keys);
        (feed, start_at(job, now).0, keys)
    };

    let (mut feed, running, _) = start(0);
    push(&mut feed, &Vec::from_iter((0..500).map(|key| (key, 0, 100)))).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);

    let (feed, running, keys) = start(1000);
    running.handle().settle().unwrap();
    assert_eq!(values(&keys).len(), 500);
    feed.close();
    running.join(Shutdown::Wait).unwrap();
}
