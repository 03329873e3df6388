//! What a job adds to the engine's explanations.

use waterline::executor::{AnyKey, Job, Running};
use waterline::{Explanation, Shutdown};

use crate::support::*;

fn explain(running: &Running, transform: &str) -> Explanation<AnyKey> {
    running.handle().explain(id(running, transform)).wait().unwrap().unwrap()
}

#[test]
fn a_source_that_is_blocked_is_not_taken_for_a_quiet_one() {
    let (mut job, gate) = (Job::new().threads(2).queue_capacity(1).bundle_size(1), Gate::new());
    let (mut feed, items) = ascending(&mut job, "source");
    let _healthy = collect(&mut job, "healthy", &items);
    let (copies, theirs) = (job.map("copy", &items, |item| *item), gate.clone());
    job.for_each("blocked", &copies, move |event| {
        if event.at() == ms(0) {
            theirs.pass();
        }
        Ok(())
    });
    let (running, _clock) = start_at(job, 0);
    assert_eq!(explain(&running, "healthy").blocked_by(), None);

    let feeder = std::thread::spawn(move || {
        feed.push_all((0..50).map(|at| ((0, 0), ms(at)))).unwrap();
        feed.close();
    });
    gate.step();
    let sentence = "`source` cannot send, because `blocked` is not keeping up";
    until(|| explain(&running, "healthy").to_string().contains(sentence));
    gate.step();
    feeder.join().unwrap();
    running.join(Shutdown::Wait).unwrap();
}

#[test]
fn a_deferred_event_is_named_with_its_key() {
    let script = Script::<()>::new(|call, _, cx| {
        if matches!(call, Call::Event(event) if event.value().0 == 7) {
            cx.defer();
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new().threads(2), script);
    rig.push(&[(7, 0, 10), (8, 0, 1000)]);
    reach(&rig.running, "source", 1000);
    until(|| {
        let sentence = explain(&rig.running, "sink").to_string();
        sentence.contains("for key 7 in `script`")
            && sentence.contains("has deferred an event at 1970-01-01T00:00:00.010Z")
    });
    rig.running.handle().abort();
}
