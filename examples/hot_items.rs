//! Nexmark's query 5: every two seconds, the auction that had the most bids in the last ten.
//!
//! ```sh
//! cargo run --release --example hot_items
//! ```
//!
//! It takes two window steps. One counts each auction's bids in each sliding window, and the other
//! finds the greatest count. The output is the same on any number of threads.

use std::sync::mpsc;
use std::time::Duration;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use waterline::executor::{BoxError, Job, Pane, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, IntervalWindow, Max, Sliding, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

const SIZE: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);

/// An auction's bids in some window.
type Bids = Pane<u64, IntervalWindow, u64>;
/// The most bids, and the auction that had them. A tie goes to the newer.
pub type Hottest = Pane<(), IntervalWindow, Option<(u64, u64)>>;

/// Takes the auction of each bid.
pub(crate) fn hot_items(job: &mut Job, bids: &Stream<u64>) -> Result<Stream<Hottest>, BoxError> {
    let counting = Windowing::new(Sliding::new(SIZE, SLIDE)?, Count);
    let (counts, _) = job.window("count", bids, |auction| *auction, counting);
    // A count has the last timestamp of its window, so those of one window fall in one slide.
    let most = Max::new(|bids: &Bids| (bids.accumulator, bids.key));
    Ok(job.window("most", &counts, |_| (), Windowing::new(Tumbling::new(SLIDE)?, most)).0)
}

fn run(threads: usize) -> Result<Vec<Hottest>, BoxError> {
    let mut job = Job::new().threads(threads);
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, bids) = job.source("bids", generator, SourceOptions::new());
    let (hottest, (sender, results)) = (hot_items(&mut job, &bids)?, mpsc::channel());
    job.for_each("send", &hottest, move |pane| Ok(sender.send(pane.value().clone())?));

    let running = job.start()?;
    let events = EventGenerator::new(NexmarkConfig { base_time: 0, ..Default::default() });
    feed.push_all(events.take(60_000).filter_map(|event| match event {
        Event::Bid(bid) => Some((bid.auction as u64, Timestamp::from_millis(bid.date_time as i64))),
        _ => None,
    }))?;
    feed.close();
    running.join(Shutdown::Wait)?;
    Ok(results.iter().collect())
}

fn main() -> Result<(), BoxError> {
    for Pane { window, accumulator, .. } in run(4)? {
        if let Some((bids, auction)) = accumulator {
            println!("until {}: auction {auction}, with {bids} bids", window.end());
        }
    }
    Ok(())
}

#[test]
fn there_is_one_result_for_each_slide_on_any_number_of_threads() {
    let results = run(1).unwrap();
    let ends = results.iter().map(|pane| pane.window.end().as_millis());
    assert!(results.len() >= 7 && ends.eq((1..=results.len() as i64).map(|slide| 2000 * slide)));
    assert_eq!(results, run(4).unwrap());
}
