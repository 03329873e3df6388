//! Saving and restoring. The model test also restarts at random points.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waterline::Timestamp;
use waterline::source::*;
use waterline::window::{Placement, Sessions};

use crate::support::{Job, Source, data, join, ms, send, span};

fn load<G: Generator + DeserializeOwned>(saved: Value, now: i64) -> Result<Source<G>, String> {
    let saved = serde_json::from_value(saved).map_err(|error| error.to_string())?;
    Source::restore(saved, ms(now)).map_err(|error| error.to_string())
}

pub fn restart<G>(source: &Source<G>, now: i64) -> Source<G>
where
    G: Generator + Clone + Serialize + DeserializeOwned,
{
    load(json!(source.save()), now).unwrap()
}

#[test]
fn restored_partition() {
    let mut source = Source::new().with_idle_timeout(span(1000));
    for partition in join::<2>(&mut source) {
        send(&mut source, partition, 100, 0);
    }
    let mut source = restart(&source, 3_600_000);
    for (id, at, watermark) in [(0, 9000, 100), (1, 150, 150)] {
        let partition = source.get(&id).unwrap();
        assert!(!send(&mut source, partition, at, 3_600_000));
        assert_eq!(source.watermark(), ms(watermark));
    }
    source.close();
    assert!(restart(&source, 0).is_closed());
}

#[test]
fn time_spent_down_is_not_a_lull() {
    let mut source = Source::new();
    let only = source.add(0, Lull::new(span(0), span(1000)), ms(0)).unwrap();
    send(&mut source, only, 100, 0);
    source.tick(ms(400));
    let mut source = restart(&source, 50_000);
    source.set_backlogged(source.get(&0).unwrap(), false, ms(50_000)).unwrap();
    for (now, watermark) in [(50_000, 100), (50_600, 100), (50_601, 101)] {
        source.tick(ms(now));
        assert_eq!(source.watermark(), ms(watermark));
    }
}

#[test]
fn a_restored_partition_does_not_follow_the_clock_until_it_has_caught_up() {
    let mut source = Source::new().with_idle_timeout(span(5000));
    let only = source.add(0, WallClock::new(span(0), span(100)), ms(0)).unwrap();
    send(&mut source, only, 1, 1);
    let mut source = restart(&source, 60_000);
    let only = source.get(&0).unwrap();
    source.tick(ms(64_000));
    assert_eq!((source.state(only), source.watermark()), (PartitionState::Backlogged, ms(1)));
    assert!(!send(&mut source, only, 2, 64_000));
    for (now, watermark) in [(69_000, 2), (69_001, 68_901)] {
        source.tick(ms(now));
        assert_eq!(source.watermark(), ms(watermark));
    }
}

#[test]
fn restarting_after_every_event_changes_nothing() {
    fn check<G: Generator + Clone + Serialize + DeserializeOwned>(generator: G, guard: Guard) {
        let mut random = fastrand::Rng::with_seed(3);
        let mut steady = Source::new().with_guard(guard);
        let only = steady.add(0, generator, ms(0)).unwrap();
        let restart = |source: &Source<G>, now| {
            let mut source = restart(source, now);
            source.set_backlogged(source.get(&0).unwrap(), false, ms(now)).unwrap();
            source
        };
        let mut restarted = restart(&steady, 0);
        for now in (0..5000).step_by(10) {
            let at = now - random.i64(0..300) + if random.u8(..20) == 0 { 99_000 } else { 0 };
            let again = restarted.get(&0).unwrap();
            assert_eq!(send(&mut restarted, again, at, now), send(&mut steady, only, at, now));
            restarted = restart(&restarted, now);
            restarted.tick(ms(now));
            assert_eq!(json!(restarted.save()), json!(steady.save()));
        }
        assert!(steady.watermark() > ms(4000) && steady.outliers() > 0);
    }
    let (skew, jump) = (Guard::max_skew(span(50)), Guard::max_jump(span(1000)));
    check(Adaptive::new(0.1).unwrap(), jump.clone());
    check(Throttled::new(RealTime::new(span(99)), MinStep::new(span(35))), skew.clone());
    check(Throttled::new(Lull::new(span(99), span(50)), ByFrame::new(span(70)).unwrap()), jump);
    check(Throttled::new(WallClock::new(span(99), span(120)), NoThrottling), skew);
}

#[test]
fn a_generator_with_a_closure_is_put_back_by_hand() {
    let generator = Punctuated::new(|(): &(), at| Some(at));
    let mut source = Source::new();
    let only = source.add(0, generator.clone(), ms(0)).unwrap();
    send(&mut source, only, 100, 0);
    let saved = json!(source.save().map_generators(|_, _| ()));
    let saved: SavedPartitions<usize, ()> = serde_json::from_value(saved).unwrap();
    let source = Source::restore(saved.map_generators(|_, ()| generator.clone()), ms(0)).unwrap();
    assert_eq!(source.watermark(), ms(100));
}

type Stored = Throttled<Adaptive, ByFrame>;

fn stored() -> Value {
    serde_json::from_str(&data("sources/partitions-v1.json")).unwrap()
}

#[test]
fn version_1_still_loads() {
    let mut source = load::<Stored>(stored(), 70_000).unwrap();
    assert_eq!(json!(source.save()), stored());
    assert_eq!((source.watermark(), source.outliers()), (ms(120), 1));
    assert_eq!(source.next_deadline(), Some(ms(70_701)));
    assert_eq!(source.poll_alignment(), source.get(&1).map(Alignment::Pause));
}

#[test]
fn inconsistent_state_is_refused_with_the_reason() {
    let end = Timestamp::MAX.as_millis();
    let damage = [
        ("/version", json!(2), "format version 2"),
        ("/partitions/0/2/generator/version", json!(9), "format version 9"),
        ("/source/watermark", json!(5), "its partitions put it at"),
        ("/source/watermark", json!(end), "belongs to a closed source"),
        ("/source/watermark", json!(i64::MAX), "out of range"),
        ("/source/idle", json!(true), "its partitions put it at"),
        ("/source/idle_timeout", json!(-1), "not a length of time"),
        ("/source/guard", json!(null), "different guard"),
        ("/partitions/1/0", json!(0), "appears twice"),
        ("/partitions/1/1/watermark", json!(end), "has not finished"),
        ("/partitions/2/1/backlogged", json!(true), "both idle and backlogged"),
        ("/partitions/0/1/guard/rule/jump/trust/contested/least", json!(0), "votes for a jump"),
        ("/partitions/0/2/policy/length", json!(0), "nonzero"),
        ("/partitions/0/2/generator/share", json!(0), "not a share"),
        ("/partitions/0/2/generator/marks/0", json!(999), "past its highest event"),
        ("/partitions/0/2/generator/lateness", json!(vec![1; 5000]), "5000 buckets"),
    ];
    for (path, value, reason) in damage {
        let mut saved = stored();
        *saved.pointer_mut(path).unwrap() = value;
        let error = load::<Stored>(saved, 0).unwrap_err();
        assert!(error.contains(reason), "{path}: {error}");
    }
}

#[test]
fn no_number_in_a_saved_source_can_make_it_panic() {
    fn numbers(value: &Value, path: String) -> Vec<String> {
        let below = |(key, value): (String, &Value)| numbers(value, format!("{path}/{key}"));
        match value {
            Value::Number(_) => vec![path],
            Value::Array(all) => (0..).map(|i| i.to_string()).zip(all).flat_map(below).collect(),
            Value::Object(all) => all.iter().map(|(k, v)| (k.clone(), v)).flat_map(below).collect(),
            _ => Vec::new(),
        }
    }
    let end = Timestamp::MAX.as_millis();
    for path in numbers(&stored(), String::new()) {
        for value in json!([0, -end, end, 2 * end, u32::MAX, u64::MAX]).as_array().unwrap() {
            let mut saved = stored();
            *saved.pointer_mut(&path).unwrap() = value.clone();
            let Ok(mut source) = load::<Stored>(saved, 0) else { continue };
            let (before, first) = (source.watermark(), source.iter().next().unwrap().0);
            for at in [0, 90_001, 130] {
                if source.event(first, &(), ms(at), ms(at)).is_ok() {
                    source.tick(ms(at));
                }
            }
            assert!((before..Timestamp::MAX).contains(&source.watermark()), "{path} = {value}");
        }
    }
}

#[test]
fn open_windows_go_on_after_a_restart() {
    let mut job = Job::new(Sessions::new(span(10)).unwrap(), 50);
    for (at, watermark) in [(0, 0), (30, 20)] {
        assert_eq!(job.event("k", at, at, ms(watermark)), Placement::Joined);
    }
    let windows = json!([[[0, 10], [1, 0]], [[30, 40], [1, 30]]]);
    let saved = json!({"k": {"version": 1, "watermark": 20, "windows": windows}});
    assert_eq!(json!(job.keys), saved);
    job.keys = serde_json::from_value(saved.clone()).unwrap();
    job.advance(Timestamp::MAX);
    assert_eq!(job.out.rows.iter().map(|row| row.1).collect::<Vec<_>>(), [[0, 10], [30, 40]]);

    let damage =
        [("version", json!(2)), ("windows/1/0", json!([0, 10])), ("windows/0/0/1", json!(0))];
    for (path, value) in damage {
        let mut saved = saved.clone();
        *saved.pointer_mut(&format!("/k/{path}")).unwrap() = value;
        assert!(serde_json::from_value(saved).map(|keys| job.keys = keys).is_err(), "{path}");
    }
}

#[test]
fn a_handle_from_before_a_restore_never_means_another_partition() {
    use waterline::source::{External, SourceError};

    let now = ms(0);
    let mut source = Partitions::<_, _>::new();
    let handles = ["first", "second"].map(|id| source.add(id, External, now).unwrap());
    source.finish(handles[0], now).unwrap();
    let mut restored = Partitions::<_, _>::restore(source.save(), now).unwrap();
    for stale in handles {
        assert_eq!(restored.advance(stale, ms(900), now), Err(SourceError::Finished));
    }
    assert_eq!(restored.watermark(), waterline::Timestamp::MIN);
}

#[test]
fn windows_saved_in_version_1_still_load() {
    use waterline::window::{IntervalWindow, OpenWindows};

    let saved = json!({"version": 1, "watermark": 12, "windows": [[[0, 10], 3], [[10, 20], 1]]});
    let open: OpenWindows<IntervalWindow, u64> = serde_json::from_value(saved.clone()).unwrap();
    let windows = open.iter().map(|(window, &count)| (window.start(), window.end(), count));
    assert!(windows.eq([(ms(0), ms(10), 3), (ms(10), ms(20), 1)]));
    assert_eq!(serde_json::to_value(&open).unwrap(), saved);
}
