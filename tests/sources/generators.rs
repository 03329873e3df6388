use std::time::Duration;

use waterline::Timestamp;
use waterline::source::*;

use crate::support::{Source, ms, send, span};

fn every_event() -> impl Generator + Clone {
    Punctuated::new(|(): &(), at| Some(at))
}

fn throttled(policy: impl EmissionPolicy, events: [i64; 3]) -> [Option<i64>; 3] {
    let mut generator = Throttled::new(every_event(), policy);
    events.map(|at| {
        let mut output = Output::new();
        generator.on_event(&(), ms(at), None, &mut output);
        output.watermark().map(i64::from)
    })
}

#[test]
fn the_end_of_input_passes_any_policy() {
    let end = Timestamp::MAX.as_millis();
    let events = [end - 9, end - 8, end];
    assert_eq!(throttled(MinStep::new(span(100)), events), [Some(end - 9), None, Some(end)]);
    let frames = ByFrame::new(span(1000)).unwrap();
    assert_eq!(throttled(frames, events), [Some(end - 775), None, Some(end)]);
    assert_eq!(throttled(|_, last| last, events), [None, None, Some(end)]);
}

#[test]
fn a_policy_cannot_run_ahead_of_its_generator() {
    assert_eq!(throttled(|_, _| Timestamp::MAX, [5, 3, 9]), [Some(5), None, Some(9)]);
}

#[test]
fn only_what_uses_the_clock_asks_for_it() {
    let mut source = Source::<Box<dyn Generator>>::new().with_guard(Guard::max_jump(span(1)));
    source.add(0, Box::new(Adaptive::new(0.01).unwrap()), ms(0)).unwrap();
    assert!(!source.needs_clock());
    let follower = Throttled::new(RealTime::new(span(1)), NoThrottling);
    let follower = source.add(1, Box::new(follower), ms(0)).unwrap();
    assert!(source.needs_clock() && source.follows_clock());
    source.finish(follower, ms(0)).unwrap();
    assert!(!source.needs_clock());
    let source = source.with_idle_timeout(span(1));
    assert!(source.needs_clock() && !source.follows_clock());
}

#[test]
fn a_generator_can_mark_its_partition_idle_and_active() {
    struct Shifts;
    impl Generator for Shifts {
        fn on_event(&mut self, (): &(), _: Timestamp, _: Option<Timestamp>, _: &mut Output) {}
        fn on_tick(&mut self, now: Option<Timestamp>, output: &mut Output) {
            if now < Some(ms(100)) { output.mark_idle() } else { output.mark_active() }
        }
        fn follows_clock(&self) -> bool {
            true
        }
    }
    let mut source = Source::new();
    source.add(0, Throttled::new(Shifts, NoThrottling), ms(0)).unwrap();
    for (now, idle) in [(99, true), (100, false)] {
        source.tick(ms(now));
        assert_eq!(source.is_idle(), idle);
    }
}

#[test]
fn an_outlier_cannot_punctuate() {
    let mut source = Partitions::new().with_guard(Guard::max_jump(span(100)));
    let only = source.add(0, Punctuated::new(|at: &i64, _| Some(ms(*at))), ms(0)).unwrap();
    for at in [10, 9_000_000, 9_000_001] {
        source.event(only, &at, ms(at), ms(0)).unwrap();
    }
    assert_eq!((source.watermark(), source.outliers()), (ms(10), 2));
}

#[test]
fn the_adaptive_bound_follows_a_stream_that_changes() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut source = Source::new();
    let only = source.add(0, Adaptive::new(0.02).unwrap(), ms(0)).unwrap();
    let mut now = 0;
    for spread in [0, 200, 20_000, 200] {
        let mut late = 0;
        for event in 0..20_000 {
            now += 10;
            let behind = send(&mut source, only, now - random.i64(0..=spread), 0);
            late += i32::from(behind && event >= 10_000);
        }
        let bound = now - source.watermark().as_millis();
        assert!((spread * 8 / 10..=spread * 13 / 10).contains(&bound), "{bound} for {spread}");
        assert!(late <= 250, "{late} of the settled half late for {spread}");
    }
}

#[test]
fn the_adaptive_bound_keeps_to_its_limit_and_survives_the_extremes() {
    let mut source = Source::new();
    let only = source.add(0, Adaptive::new(0.01).unwrap().with_max_bound(span(50)), ms(0)).unwrap();
    let last = Timestamp::MAX.as_millis() - 1;
    for at in [0, i64::MIN, last, i64::MIN] {
        send(&mut source, only, at, 0);
    }
    assert_eq!(source.watermark(), ms(last - 50));
}

#[test]
fn unusable_settings_are_refused() {
    for share in [0.0, -0.1, 0.51, 1.0, 5.0, f64::NAN, f64::INFINITY] {
        let message = Adaptive::new(share).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{share} is not a share")), "{message}");
    }
    for length in [Duration::ZERO, Duration::from_micros(1500)] {
        assert_eq!(ByFrame::new(length), Err(SourceError::Frame(length)));
    }
}
