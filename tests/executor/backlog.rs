//! Backpressure from timers that are due, and from no others.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::channel;

use waterline::executor::{Event, Job};
use waterline::{Shutdown, Timer};

use crate::support::{Call, Item, Rig, Script, ascending, ms, next, totals, tumbling};

const KEYS: i64 = 100_000;

/// Each key is seen once.
fn once(at: i64) -> Item {
    (at as u32, 1)
}

/// Sets a timer for each event, and notes the most that have been waiting at once.
fn alarms(most: &Arc<AtomicI64>) -> Script<()> {
    let (live, most) = (AtomicI64::new(0), most.clone());
    Script::new(move |call, _, cx| {
        if let Call::Event(event) = call {
            cx.set_timer(Timer::event(event.at()));
            most.fetch_max(live.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        } else {
            live.fetch_sub(1, Ordering::Relaxed);
        }
        Ok(())
    })
}

#[test]
fn a_source_does_not_outrun_the_timers_that_it_makes_due() {
    let most = Arc::default();
    let mut rig = Rig::new(Job::new().threads(1), alarms(&most));
    rig.feed.push_all((0..KEYS).map(|at| (once(at), ms(at)))).unwrap();
    rig.finish();
    assert!(most.load(Ordering::Relaxed) < KEYS / 2, "{most:?}");
}

#[test]
fn nor_does_a_relay_that_waits_for_its_receipts() {
    const BUNDLE: i64 = 5000;
    let (most, mut job) = (Arc::default(), Job::new().threads(1));
    let (mut relay, items) = job.relay("relay");
    job.transform("script", &items, alarms(&most));
    let (running, (credit, credits)) = (job.start().unwrap(), channel());
    (0..4).for_each(|_| credit.send(()).unwrap());
    for from in (0..KEYS).step_by(BUNDLE as usize) {
        next(&credits);
        let events = (from..from + BUNDLE).map(|at| Event::new(once(at), ms(at), ms(at)));
        let credit = credit.clone();
        relay.send(events.collect(), move || credit.send(()).unwrap()).unwrap();
        relay.advance(ms(from + BUNDLE)).unwrap();
    }
    relay.close();
    running.join(Shutdown::Wait).unwrap();
    assert!(most.load(Ordering::Relaxed) < KEYS / 2, "{most:?}");
}

#[test]
fn a_watermark_that_stands_still_stops_no_source() {
    let most = Arc::default();
    let mut job = Job::new().threads(2).queue_capacity(1).bundle_size(1000);
    let [(mut busy, items), (silent, none)] = ["busy", "silent"].map(|s| ascending(&mut job, s));
    job.transform("script", &items.union(&none), alarms(&most));
    let running = job.start().unwrap();
    busy.push_all((0..KEYS / 2).map(|at| (once(at), ms(at)))).unwrap();
    assert!(most.load(Ordering::Relaxed) > KEYS / 2 - 5000, "{most:?}");
    [busy, silent].into_iter().for_each(|feed| feed.close());
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn timers_that_are_always_due_do_not_starve_events() {
    let script = Script::<()>::new(|call, _, cx| {
        cx.set_timer(Timer::processing(ms(-1)));
        cx.count("events", u64::from(matches!(call, Call::Event(_))));
        Ok(())
    });
    let mut rig = Rig::new(Job::new().threads(2).queue_capacity(1).bundle_size(1000), script);
    rig.feed.push_all((0..KEYS / 4).map(|at| (once(at), ms(at)))).unwrap();
    assert!(rig.running.handle().counter("script", "events") > KEYS as u64 / 4 - 5000);
}

/// The first step's timers wait for room in the second, which must not wait for them in turn.
#[test]
fn a_burst_of_timers_gets_through_a_step_that_sets_its_own() {
    let mut job = Job::new().threads(1).queue_capacity(1);
    let (mut feed, items) = ascending(&mut job, "source");
    let (panes, _) = job.window("first", &items, |item| item.0, tumbling(1_000_000));
    let items = job.map("again", &panes, |pane| (pane.key, 1));
    let panes = totals(&mut job, &items, 1_000_000);
    let running = job.start().unwrap();
    feed.push_all((0..KEYS / 2).map(|at| (once(at), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(panes.iter().count() as i64, KEYS / 2);
}
