//! Four of Nexmark's queries, as jobs and as timely operators, on two workers each.

#[allow(dead_code)]
#[path = "../../../examples/hot_items.rs"]
mod hot_items;
mod operators;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use waterline::executor::{Job, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, Fold, Max, Sessions, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

use crate::jobs::{Digest, digested, race};
use crate::report::Report;

pub const NAMES: &str =
    "nexmark_q5_vs_timely nexmark_q7_vs_timely nexmark_q8_vs_timely nexmark_q11_vs_timely";

/// At the generator's 10,000 a second, these span 400 seconds.
const EVENTS: usize = 4_000_000;
/// The size of each query's windows, and the gap of its sessions.
const WINDOW: i64 = 10_000;
const SLIDE: i64 = 2000;
/// How many records a worker reads at a time. One of timely's epochs has as many.
const SPLIT: usize = 20_000;

/// The fields that the queries read.
#[derive(Clone, Copy)]
enum Record {
    Person { id: u64 },
    Auction { seller: u64 },
    Bid { auction: u64, bidder: u64, price: u64 },
}

type Records = Arc<Vec<(Record, i64)>>;

/// What each query takes of a record. Both sides choose this as they read.
impl Record {
    fn auction(self) -> Option<u64> {
        let Self::Bid { auction, .. } = self else { return None };
        Some(auction)
    }

    fn offer(self) -> Option<(u64, u64)> {
        let Self::Bid { price, auction, .. } = self else { return None };
        Some((price, auction))
    }

    /// A person, with 1 if they have joined and 2 if they have opened an auction.
    fn deed(self) -> Option<(u64, u8)> {
        match self {
            Self::Person { id } => Some((id, 1)),
            Self::Auction { seller } => Some((seller, 2)),
            Self::Bid { .. } => None,
        }
    }

    fn bidder(self) -> Option<u64> {
        let Self::Bid { bidder, .. } = self else { return None };
        Some(bidder)
    }
}

fn generate() -> Records {
    let config = NexmarkConfig { base_time: 1_700_000_000_000, ..Default::default() };
    let record = |event: Event| {
        let at = event.timestamp() as i64;
        match event {
            Event::Person(it) => (Record::Person { id: it.id as u64 }, at),
            Event::Auction(it) => (Record::Auction { seller: it.seller as u64 }, at),
            Event::Bid(it) => {
                let [auction, bidder, price] = [it.auction, it.bidder, it.price].map(|n| n as u64);
                (Record::Bid { auction, bidder, price }, at)
            }
        }
    };
    let records: Vec<_> = EventGenerator::new(config).take(EVENTS).map(record).collect();
    assert!(records.is_sorted_by_key(|record| record.1));
    Arc::new(records)
}

/// Workers read the records in splits, and keep those that `choose` takes.
fn job<T: Send + Sync + 'static, U: Send + Sync + 'static>(
    records: &Records,
    choose: impl Fn(Record) -> Option<T> + Send + Sync + 'static,
    steps: impl FnOnce(&mut Job, &Stream<T>) -> Stream<U>,
    row: impl Fn(&U) -> Option<[u64; 3]> + Send + 'static,
) -> Digest {
    let mut job = Job::new().threads(2);
    let (feed, input) =
        job.source("read", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    let all = records.clone();
    let mut splits = job.read_splits(feed, move |range: Range<usize>, block| {
        let event = |&(record, at)| Some((choose(record)?, Timestamp::from_millis(at)));
        block.extend(all[range].iter().filter_map(event));
        Ok(())
    });
    let output = steps(&mut job, &input);
    let digest = digested(&mut job, &output, row);

    let running = job.start().unwrap();
    let starts = (0..records.len()).step_by(SPLIT);
    splits.push_all(starts.map(|start| start..records.len().min(start + SPLIT))).unwrap();
    splits.close();
    running.join(Shutdown::Wait).unwrap();
    digest.recv().unwrap()
}

fn tumbling<G>(aggregate: G) -> Windowing<Tumbling, G> {
    Windowing::new(Tumbling::new(Duration::from_millis(WINDOW as u64)).unwrap(), aggregate)
}

/// The auction with the most bids in each sliding window.
fn q5(records: &Records) -> Digest {
    let steps = |job: &mut Job, bids: &Stream<_>| hot_items::hot_items(job, bids).unwrap();
    job(records, Record::auction, steps, |pane| {
        let (bids, auction) = pane.accumulator?;
        Some([pane.window.end().as_millis() as u64, bids, auction])
    })
}

/// The highest bid of each window.
fn q7(records: &Records) -> Digest {
    let highest = tumbling(Max::new(|offer: &(u64, u64)| *offer));
    let steps = |job: &mut Job, bids: &Stream<_>| job.window("highest", bids, |_| (), highest).0;
    job(records, Record::offer, steps, |pane| {
        let (price, auction) = pane.accumulator?;
        Some([pane.window.end().as_millis() as u64, price, auction])
    })
}

/// The people who joined and opened an auction in one window.
fn q8(records: &Records) -> Digest {
    let add = |deeds: &mut u8, deed: &(u64, u8)| *deeds |= deed.1;
    let all_deeds = tumbling(Fold::unordered(0, add, |deeds, others| *deeds |= others));
    let steps = |job: &mut Job, deeds: &Stream<(u64, u8)>| {
        job.window("deeds", deeds, |deed| deed.0, all_deeds).0
    };
    job(records, Record::deed, steps, |pane| {
        (pane.accumulator == 3).then(|| [pane.window.end().as_millis() as u64, pane.key, 0])
    })
}

/// How many bids each bidder made in each session.
fn q11(records: &Records) -> Digest {
    let sessions = Sessions::new(Duration::from_millis(WINDOW as u64)).unwrap();
    let steps = |job: &mut Job, bids: &Stream<u64>| {
        job.window("sessions", bids, |bidder| *bidder, Windowing::new(sessions, Count)).0
    };
    job(records, Record::bidder, steps, |pane| {
        let [start, end] = [pane.window.start(), pane.window.end()].map(|at| at.as_millis() as u64);
        Some([start ^ (end << 20), pane.key, pane.accumulator])
    })
}

pub fn against_timely(report: &mut Report) {
    type Query = fn(&Records) -> Digest;
    let queries: [(Query, Query); 4] =
        [(q5, operators::q5), (q7, operators::q7), (q8, operators::q8), (q11, operators::q11)];
    let records = generate();
    for (name, (ours, theirs)) in NAMES.split(' ').zip(queries) {
        if report.wants(name) {
            let rates = race(EVENTS, [&|| ours(&records), &|| theirs(&records)]);
            report.rates(name, rates, "events", 1.0);
        }
    }
}
