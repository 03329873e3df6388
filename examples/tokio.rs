//! The engine in an async program. Every wait is a future, so no task blocks its thread.
//!
//! One task reads, a second stores what was read, and the main task answers a query as soon as the
//! store is complete up to the time that it asks about.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;
use waterline::{Bundle, Bundles, Commit, Committer, Engine, Error, Graph, Timestamp};

/// As `Committer::commit`, but waits for room in the queue without blocking.
async fn commit(committer: &mut Committer<()>, mut commit: Commit<()>) -> Result<Bundles, Error> {
    loop {
        match committer.try_commit(commit) {
            Ok(bundles) => return Ok(bundles),
            Err(refused) if *refused.error() == Error::Full => commit = refused.into_commit(),
            Err(refused) => return Err(refused.error().clone()),
        }
        committer.when_room().await?;
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let read = graph.transform("read", &[], &[events]);
    let store = graph.transform("store", &[events], &[]);
    let mut engine = Engine::builder(graph.build()?).queue_capacity(4);
    let mut position = engine.initial_bundle(read, Timestamp::MIN)?;
    let engine = engine.start()?;
    let (sender, mut receiver) = mpsc::unbounded_channel::<(Bundle, i64)>();
    let stored = Arc::new(Mutex::new(Vec::new()));

    let mut committer = engine.committer();
    let reading = tokio::spawn(async move {
        for event in 0..1000 {
            let time = Timestamp::from_millis(event);
            let step = Commit::completing(position).output(events, time).remainder(time);
            let mut bundles = commit(&mut committer, step).await?;
            position = bundles.take_remainder().expect("the commit left one");
            bundles.for_each(|bundle| sender.send((bundle, event)).expect("the store is running"));
        }
        commit(&mut committer, Commit::completing(position)).await.map(drop)
    });

    let (mut committer, table) = (engine.committer(), stored.clone());
    let storing = tokio::spawn(async move {
        while let Some((bundle, event)) = receiver.recv().await {
            table.lock().unwrap().push(event);
            commit(&mut committer, Commit::completing(bundle)).await?;
        }
        Ok::<(), Error>(())
    });

    let complete = engine.when_output_passes(store, Timestamp::from_millis(499));
    timeout(Duration::from_secs(60), complete).await??;
    let count = stored.lock().unwrap().iter().filter(|&&event| event <= 499).count();
    println!("{count} events in the first half second");
    assert_eq!(count, 500);

    engine.when_done().await?;
    reading.await??;
    Ok(storing.await??)
}

#[test]
fn runs() {
    main().unwrap();
}
