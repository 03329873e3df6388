//! Counts page views by the minute on several timely workers, each with an engine of its own.
//!
//! Every worker reads its own log. Views are exchanged by page, and each worker prints the counts
//! of its own pages as the global watermark passes them.
//!
//! ```sh
//! cargo run --example cluster --features timely    # three workers in one process
//! cargo run --example cluster --features timely -- 0 127.0.0.1:2101 127.0.0.1:2102 &
//! cargo run --example cluster --features timely -- 1 127.0.0.1:2101 127.0.0.1:2102
//! ```

use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use timely::CommunicationConfig;
use timely::dataflow::operators::Exchange;
use timely::worker::Worker;
use waterline::executor::{BoxError, FeedError, Job, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::timely::{Inbound, Outbound};
use waterline::window::{Aggregate, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

const VIEWS: u64 = 1800;
const PAGES: u64 = 4;

struct Count;

impl Aggregate<u64> for Count {
    type Accumulator = u64;

    fn empty(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _page: &u64) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, later: u64) {
        *count += later;
    }
}

/// Three minutes of views, up to two seconds out of order.
fn log(worker: u64) -> impl Iterator<Item = (u64, Timestamp)> {
    (0..VIEWS).map(move |n| {
        let millis = (n * 100).saturating_sub(n * 7919 % 2000);
        ((n + worker) % PAGES, Timestamp::from_millis(millis as i64))
    })
}

/// Returns how many views this worker counted.
fn work(worker: &mut Worker) -> Result<u64, BoxError> {
    let own = worker.index();
    let mut job = Job::new().threads(2);
    let generator = BoundedOutOfOrderness::new(Duration::from_secs(2));
    let (mut feed, views) = job.source("read", generator, SourceOptions::new());
    let outbound = Outbound::new(&mut job, "send", &views);

    let (inbound, own_views) = Inbound::new(&mut job, "receive");
    let windowing = Windowing::new(Tumbling::new(Duration::from_secs(60))?, Count);
    let (panes, _dropped) = job.window("count", &own_views, |page: &u64| *page, windowing);
    let (sender, counts) = mpsc::channel();
    job.for_each("print", &panes, move |pane| {
        let (page, start, views) =
            (pane.value().key, pane.value().window.start(), pane.value().accumulator);
        println!("worker {own}: page {page} had {views} views in the minute from {start}");
        Ok(sender.send(views)?)
    });
    let running = job.start()?;

    // The route of a key must be the same in every process, so use no randomly seeded hash here.
    worker.dataflow(|scope| {
        outbound.connect(scope, |views| views.exchange(|view| *view.value()), inbound);
    });
    // A feed blocks until credits come back, which they do only while the worker steps.
    thread::spawn(move || -> Result<(), FeedError> {
        feed.push_all(log(own as u64))?;
        feed.close();
        Ok(())
    });
    while worker.step_or_park(None) {}
    running.join(Shutdown::Wait)?;
    Ok(counts.iter().sum())
}

fn run(communication: CommunicationConfig) -> Result<u64, BoxError> {
    let config = timely::Config { communication, worker: timely::WorkerConfig::default() };
    timely::execute(config, work)?.join().into_iter().map(|counted| counted?).sum()
}

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let communication = match arguments.split_first() {
        None => CommunicationConfig::Process(3),
        Some((process, addresses)) => CommunicationConfig::Cluster {
            threads: 1,
            process: (process.parse().ok().filter(|&process| process < addresses.len()))
                .ok_or("give this process's number, from 0, and then every process's address")?,
            addresses: addresses.to_vec(),
            report: false,
            zerocopy: false,
        },
    };
    println!("this process counted {} views", run(communication)?);
    Ok(())
}

#[test]
fn every_view_is_counted_once() {
    assert_eq!(run(CommunicationConfig::Process(3)).unwrap(), 3 * VIEWS);
}
