//! One bad timestamp costs one event at most, and a wrong unit is named at once.

use waterline::Shutdown;
use waterline::executor::{Event, Job, SourceOptions};
use waterline::kafka::KafkaError;

use crate::job::{Live, collect};
use crate::support::*;

/// 2024-05-06T10:00:00Z.
const TEN: i64 = 1_714_989_600_000;
const YEAR_2099: i64 = 4_070_908_800_000;

/// A second apart and in order, but for the one at `place`.
fn times_with(bad: i64, place: i64) -> Vec<i64> {
    (0..102).map(|n| if n == place { bad } else { TEN + 1000 * n }).collect()
}

/// None is late, and the watermark has kept up.
#[track_caller]
fn assert_unharmed(events: &[Event<i32>], count: usize) {
    assert_eq!((events.len(), events.iter().filter(|it| it.is_late()).count()), (count, 0));
    assert_eq!(events.last().unwrap().watermark(), ms(TEN + 100_000));
}

#[test]
fn a_far_future_time_makes_no_event_late_in_a_reader() {
    for place in [0, 1, 50] {
        let mock = Mock::new(1);
        mock.write(0, times_with(YEAR_2099, place));
        let reader = || open(&mock.topics().until_end()).unwrap();
        assert_unharmed(&read_to_end(reader()), 102);
        let late = read_to_end(reader().unguarded()).into_iter().filter(Event::is_late);
        assert_eq!(late.count() as i64, 101 - place);
    }
}

#[test]
fn a_time_in_a_finer_unit_is_undecodable_in_a_reader_unless_it_is_meant() {
    for bad in [TEN * 1000, TEN * 1_000_000] {
        let mock = Mock::new(1);
        mock.write(0, times_with(bad, 1));
        let mut reader = open(&mock.topics().until_end()).unwrap();
        let (read, error) = read_to_error(&mut reader);
        assert!(read == [TEN] && matches!(error, KafkaError::Undecodable(_)), "{read:?} {error}");
        assert_has(error, &["offset 1 of `clicks-0`", "from_micros", "allow_any_time"]);
        assert_unharmed(&read_to_end(reader), 100);
        let meant = open(&mock.topics().until_end()).unwrap().allow_any_time();
        assert_unharmed(&read_to_end(meant), 102);
    }
}

#[test]
fn a_bad_time_makes_no_event_late_in_either_source_of_a_job() {
    for (bad, place) in [(YEAR_2099, 0), (YEAR_2099, 1), (TEN * 1000, 50), (TEN * 1_000_000, 1)] {
        let mock = Mock::new(1);
        mock.write(0, times_with(bad, place));
        let topics = mock.topics().until_end();
        let live = Live::start(Job::new(), &topics, SourceOptions::new());
        let events = live.take(102);
        assert_unharmed(&events, 102);
        live.finish();

        let (mut job, options) = (Job::new(), SourceOptions::new());
        let (source, good, _) =
            job.kafka_source_with_undecodable("read", &topics, bound(0), options, decode).unwrap();
        let good = collect(&mut job, "good", &good);
        let live = Live::run(job, source, good);
        assert_unharmed(&live.take(102), 102);
        live.finish();
    }
}

#[test]
fn a_live_job_fails_at_once_if_every_time_is_in_a_finer_unit() {
    let mock = Mock::new(1);
    mock.write(0, (0..3).map(|n| (TEN + n) * 1000));
    let live = Live::start(Job::new(), &mock.topics(), SourceOptions::new());
    assert_has(live.join(Shutdown::Wait).0.unwrap_err(), &["from_micros"]);

    let meant = SourceOptions::new().allow_any_time();
    assert_eq!(Live::start(Job::new(), &mock.topics().until_end(), meant).finish().len(), 3);
}

#[cfg(feature = "cli")]
mod command {
    use super::*;
    use crate::cli::Folder;
    use crate::command::{MINUTES, url};

    /// Each time is both a record's timestamp and the `t` of its value.
    fn topic_of(times: impl IntoIterator<Item = i64>) -> Mock {
        let mock = Mock::new(1);
        for time in times {
            mock.send(mock.record(0).payload(&format!(r#"{{"t":{time}}}"#)).timestamp(time));
        }
        mock.flush();
        mock
    }

    #[test]
    fn a_far_future_time_makes_no_event_late() {
        let (mock, folder) = (topic_of(times_with(YEAR_2099, 1)), Folder::with_log(""));
        for time in ["--time t", "--record-time"] {
            let input = format!("{} --until-end {time}", url(&mock));
            let summary =
                |flags| folder.run(&format!("run {input} {MINUTES} {flags}")).succeeds().stderr;
            assert_has(summary(""), &["Read 102 events", "dropped 0 ("]);
            assert_has(summary("--max-jump off"), &["dropped 100 ("]);

            let behind = |flags| {
                let survey =
                    folder.run(&format!("lateness {input} --bounds 0s --format csv {flags}"));
                survey.rows()[0].split(',').nth(1).unwrap().to_owned()
            };
            assert_eq!([behind(""), behind("--max-jump off")], ["0", "100"]);
        }
    }

    #[test]
    fn a_live_run_fails_at_once_if_every_time_is_in_a_finer_unit() {
        let (mock, folder) = (topic_of((0..3).map(|n| (TEN + n) * 1000)), Folder::with_log(""));
        for (time, unit) in
            [("--time t --epoch-unit ms", "--epoch-unit"), ("--record-time", "milliseconds")]
        {
            let job = format!("run {} {time} {MINUTES}", url(&mock));
            folder.run(&job).refuses(&["offset 0 of clicks-0", unit]);
        }
    }
}
