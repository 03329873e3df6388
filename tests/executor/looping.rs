//! Timers that go on setting themselves once the input has ended.

use waterline::executor::{Job, JobError, Report, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timer, Timestamp};

use crate::support::{Call, Script, ms, span};

/// Ticks from 0 to `until` with timers that have `id`, all after the end of the input. It is allowed
/// 101 ticks beyond its last event.
fn tick(bundle_size: usize, times: &[i64], id: u32, until: Timestamp) -> Result<Report, JobError> {
    let ticker = Script::<()>::new(move |call, _, cx| {
        match call {
            Call::Event(_) => cx.set_timer(Timer::event(ms(0)).with_id(id)),
            Call::Timer(timer) if timer.at() < until => {
                cx.count("ticks", 1);
                cx.set_timer(Timer::event(timer.at() + span(1)).with_id(id));
            }
            Call::Timer(_) => {}
        }
        Ok(())
    });
    let mut job = Job::new().bundle_size(bundle_size).timers_after_end(1);
    let generator = BoundedOutOfOrderness::new(span(1_000_000));
    let (mut feed, items) = job.source("source", generator, SourceOptions::new());
    job.transform("ticker", &items, ticker);
    let running = job.start().unwrap();
    feed.push_all(times.iter().map(|at| ((1, 0), ms(*at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait)
}

#[test]
fn catching_up_with_the_latest_event_is_no_loop_wherever_that_came() {
    for bundle_size in [1, 16_384] {
        let report = tick(bundle_size, &[1200, 0], 0, ms(1200)).unwrap();
        assert_eq!(report.counter("ticker", "ticks"), 1200);
    }
}

#[test]
fn an_endless_timer_fails_whatever_its_id_and_despite_an_outlier() {
    const YEAR: i64 = 365 * 86_400_000;
    for bundle_size in [1, 16_384] {
        for (times, id) in [([0, 5], u32::MAX), ([0, 99 * YEAR], 0)] {
            let error = tick(bundle_size, &times, id, Timestamp::MAX).unwrap_err().to_string();
            assert!(error.contains("goes on setting an event timer"), "{error}");
        }
    }
}
