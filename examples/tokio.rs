//! The engine in an async program, where no task blocks its thread.
//!
//! One task reads events, a second counts them by second, and a third closes each second when its
//! timer fires. The main task answers a query as soon as the counts that it asks about are final.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use waterline::{Batch, Bundle, Commit, Committer, Engine, Error, Graph, Timer, Timestamp};

type Second = i64;

#[derive(Default)]
struct Counts {
    open: BTreeMap<Second, u32>,
    closed: BTreeMap<Second, u32>,
}

/// As `commit_batch`, but waits for room without blocking. If it is cancelled, the tokens are still
/// in the batch.
async fn send(committer: &mut Committer<Second>, batch: &mut Batch<Second>) -> Result<(), Error> {
    loop {
        match committer.try_commit_batch(batch) {
            Err(refused) if *refused.error() == Error::Full => committer.when_room().await?,
            result => return Ok(result?),
        }
    }
}

async fn count_events(
    mut events: mpsc::Receiver<(Bundle, i64)>,
    mut committer: Committer<Second>,
    counts: Arc<Mutex<Counts>>,
) -> Result<(), Error> {
    let mut batch = Batch::new();
    while let Some((bundle, millis)) = events.recv().await {
        let second = millis / 1000;
        *counts.lock().unwrap().open.entry(second).or_default() += 1;
        let end = Timer::event(Timestamp::from_millis(second * 1000 + 999));
        batch.commits.push(Commit::completing(bundle).key(second).set_timer(end));
        send(&mut committer, &mut batch).await?;
    }
    Ok(())
}

async fn close_seconds(
    engine: Arc<Engine<Second>>,
    counts: Arc<Mutex<Counts>>,
) -> Result<(), Error> {
    let (mut committer, mut batch) = (engine.committer(), Batch::new());
    while !engine.is_done() {
        engine.when_timers_due().await?;
        // This call waits for the propagator to work through its queue, so it gets a thread.
        let engine = engine.clone();
        let taken = spawn_blocking(move || engine.take_timers(16));
        for delivery in taken.await.expect("taking timers does not panic")? {
            let Counts { open, closed } = &mut *counts.lock().unwrap();
            closed.extend(delivery.key().and_then(|second| open.remove_entry(second)));
            batch.commits.push(Commit::finishing(delivery));
        }
        send(&mut committer, &mut batch).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let read = graph.transform("read", &[], &[events]);
    let count = graph.transform("count", &[events], &[]);
    let mut engine = Engine::builder(graph.build()?).queue_capacity(4);
    let mut position = engine.initial_bundle(read, Timestamp::MIN)?;
    let engine = Arc::new(engine.start()?);
    let (sender, receiver) = mpsc::channel(64);
    let counts = Arc::new(Mutex::new(Counts::default()));

    let (mut committer, mut batch) = (engine.committer(), Batch::new());
    let reading = tokio::spawn(async move {
        for millis in (0..5000).step_by(10) {
            let time = Timestamp::from_millis(millis);
            batch.commits.push(Commit::completing(position).output(events, time).remainder(time));
            send(&mut committer, &mut batch).await?;
            position = batch.remainders.pop().expect("the commit left one");
            for bundle in batch.outputs.drain(..) {
                sender.send((bundle, millis)).await.expect("the counter is running");
            }
        }
        batch.commits.push(Commit::completing(position));
        send(&mut committer, &mut batch).await
    });
    let counting = tokio::spawn(count_events(receiver, engine.committer(), counts.clone()));
    let closing = tokio::spawn(close_seconds(engine.clone(), counts.clone()));

    let complete = engine.when_output_passes(count, Timestamp::from_millis(1999));
    timeout(Duration::from_secs(60), complete).await??;
    let first_two: u32 = counts.lock().unwrap().closed.range(..2).map(|(_, count)| count).sum();
    println!("{first_two} events in the first two seconds");
    assert_eq!(first_two, 200);

    for task in [reading, counting, closing] {
        task.await??;
    }
    assert!(counts.lock().unwrap().closed.values().eq(&[100; 5]));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
