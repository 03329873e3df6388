//! A job that is fed, read and joined from async code, all on one thread of tokio.
//!
//! ```sh
//! cargo run --example async_job
//! ```

use std::time::Duration;

use tokio::sync::mpsc;
use waterline::executor::{BoxError, Job, SourceOptions};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, Tumbling, Windowing};
use waterline::{Shutdown, Timestamp};

type Click = (u32, Timestamp);

/// Prints each user's clicks by the minute, and returns how many there were in all.
async fn count(mut clicks: mpsc::Receiver<Click>) -> Result<u64, BoxError> {
    let mut job = Job::new();
    let generator = BoundedOutOfOrderness::new(Duration::from_secs(5));
    let (mut feed, users) = job.source("clicks", generator, SourceOptions::new());
    let minutes = Windowing::new(Tumbling::new(Duration::from_secs(60))?, Count);
    let (counts, _dropped) = job.window("count", &users, |user: &u32| *user, minutes);
    let mut counts = job.receiver("counts", &counts);
    let running = job.start()?;

    let push = async {
        while let Some((user, at)) = clicks.recv().await {
            if feed.push_async(user, at).await.is_err() {
                break; // The job has failed, and joining it says why.
            }
        }
        feed.close();
    };
    let read = async {
        let mut total = 0;
        while let Some(Ok(count)) = counts.recv().await {
            let pane = count.into_value();
            println!("{} user {}: {}", pane.window.start(), pane.key, pane.accumulator);
            total += pane.accumulator;
        }
        total
    };
    let ((), total, report) = tokio::join!(push, read, running.join_async(Shutdown::Wait));
    report?;
    Ok(total)
}

/// Stands for a socket or a subscription.
fn clicks(count: u32) -> mpsc::Receiver<Click> {
    let (sender, receiver) = mpsc::channel(64);
    tokio::spawn(async move {
        for number in 0..count {
            let click = (number % 2, Timestamp::from_millis(i64::from(number) * 20));
            if sender.send(click).await.is_err() {
                break;
            }
        }
    });
    receiver
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    println!("{} clicks", count(clicks(10_000)).await?);
    Ok(())
}

#[tokio::test]
async fn every_click_is_counted() {
    assert_eq!(count(clicks(10_000)).await.unwrap(), 10_000);
}
