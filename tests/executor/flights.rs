//! A week of real departures, against what Flink computes from it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use waterline::Shutdown;
use waterline::executor::{Job, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Assigner, IntervalWindow, Sessions, Sliding, Tumbling, Windowing};

use crate::support::{Totals, collect, ms, span};

const MINUTE: u64 = 60_000;

/// Splits a file into fields, and turns each time in January 2013 into minutes since that began.
fn table(name: &str) -> Vec<Vec<String>> {
    let path = format!("{}/tests/data/flights/{name}.csv.gz", env!("CARGO_MANIFEST_DIR"));
    let text = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
    let field = |field: &str| match field.strip_prefix("2013-01-") {
        Some(time) => {
            let [day, hour, minute] = [0, 3, 6].map(|at| time[at..at + 2].parse::<u64>().unwrap());
            ((day * 24 + hour) * 60 + minute).to_string()
        }
        None => field.to_owned(),
    };
    text.lines().skip(1).map(|line| line.split(',').map(field).collect()).collect()
}

fn check<S>(name: &str, assigner: S, [bound, lateness]: [u64; 2], expected_dropped: u64)
where
    S: Assigner<Window = IntervalWindow> + Copy + Send + Sync + 'static,
{
    let (flights, mut expected) = (table("flights-week"), table(&format!("expected-week-{name}")));
    expected.sort();
    let origins: &[_] = if name == "per-origin" { &["EWR", "JFK", "LGA"] } else { &["all"] };

    for (threads, bundle_size) in [(1, 8192), (2, 100), (8, 7), (32, 500)] {
        let mut job = Job::new().threads(threads).bundle_size(bundle_size);
        let (source, stream) = job.partitioned_source("flights", SourceOptions::new());
        let generator = BoundedOutOfOrderness::new(span(bound * MINUTE));
        let mut feeds: BTreeMap<_, _> = origins
            .iter()
            .map(|&name| (name, source.add(name, generator.clone()).unwrap()))
            .collect();
        source.close();
        let windowing =
            Windowing::new(assigner, Totals).with_allowed_lateness(span(lateness * MINUTE));
        let carrier = |flight: &(String, i64)| flight.0.clone();
        let (panes, dropped) = job.window("totals", &stream, carrier, windowing);
        let (panes, dropped) =
            (collect(&mut job, "rows", &panes), collect(&mut job, "late", &dropped));

        let running = job.start().unwrap();
        for flight in &flights {
            let feed = feeds.get_mut(if origins.len() > 1 { &*flight[2] } else { "all" }).unwrap();
            let at = ms(flight[0].parse::<i64>().unwrap() * MINUTE as i64);
            feed.push((flight[3].clone(), flight[5].parse().unwrap()), at).unwrap();
        }
        feeds.into_values().for_each(|feed| feed.close());
        let report = running.join(Shutdown::Wait).unwrap();

        let mut rows: Vec<Vec<_>> = (panes.iter().map(|pane| pane.into_value()))
            .map(|pane| {
                let window = [pane.window.start(), pane.window.end()];
                let numbers = window.map(|at| at.as_millis() / MINUTE as i64).into_iter();
                let numbers = numbers.chain(pane.accumulator).map(|number| number.to_string());
                [pane.key].into_iter().chain(numbers).collect()
            })
            .collect();
        rows.sort();
        assert!(rows == expected, "{} rows of {} on {threads}", rows.len(), expected.len());
        assert_eq!(dropped.iter().count() as u64, expected_dropped);
        assert_eq!(report.counter("totals", "dropped"), expected_dropped);
    }
}

fn hours() -> Tumbling {
    Tumbling::new(span(60 * MINUTE)).unwrap()
}

#[test]
fn tumbling() {
    check("tumbling", hours(), [15, 0], 571);
}

#[test]
fn sliding() {
    check("sliding", Sliding::new(span(120 * MINUTE), span(30 * MINUTE)).unwrap(), [30, 0], 70);
}

#[test]
fn lateness() {
    check("lateness", hours(), [15, 60], 130);
}

#[test]
fn per_origin() {
    check("per-origin", hours(), [15, 0], 426);
}

#[test]
fn sessions() {
    check("sessions", Sessions::new(span(20 * MINUTE)).unwrap(), [15, 0], 420);
}
