//! The engine inside a thread pool that is not its own: rayon's.
//!
//! Tasks sum readings into one-second windows, in whatever order the pool runs them. Each carries a
//! token, so no window closes while a reading for it is still on its way.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Mutex;

use waterline::{Commit, Engine, Graph, Timer, Timestamp};

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut graph = Graph::builder();
    let readings = graph.collection("readings");
    let read = graph.transform("read", &[], &[readings]);
    graph.transform("sum", &[readings], &[]);

    // The key is the window's number.
    let mut engine = Engine::<i64>::builder(graph.build()?);
    let mut position = engine.initial_bundle(read, Timestamp::MIN)?;
    let engine = &engine.start()?;
    let open = &Mutex::new(BTreeMap::new());
    let mut closed = Vec::new();

    rayon::in_place_scope(|pool| -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut committer = engine.committer();
        for millis in (0..3000).step_by(10) {
            // Emit a bundle, and promise that nothing earlier will follow.
            let time = Timestamp::from_millis(millis);
            let commit = Commit::completing(position).output(readings, time).remainder(time);
            let mut bundles = committer.commit(commit)?;
            position = bundles.take_remainder().expect("the commit left one");
            for bundle in bundles {
                pool.spawn(move |_| {
                    let window = millis / 1000;
                    *open.lock().unwrap().entry(window).or_insert(0) += millis;
                    let end = Timer::event(Timestamp::from_millis(window * 1000 + 999));
                    let commit = Commit::completing(bundle).key(window).set_timer(end);
                    engine.committer().commit(commit).expect("the engine is running");
                });
            }
        }
        committer.commit(Commit::completing(position))?;

        while !engine.is_done() {
            engine.when_timers_due().wait()?;
            for delivery in engine.take_timers(16)? {
                let window = delivery.key().expect("each timer has a key");
                closed.extend(open.lock().unwrap().remove_entry(window));
                committer.commit(Commit::finishing(delivery))?;
            }
        }
        Ok(())
    })?;

    println!("{closed:?}");
    assert_eq!(closed, [(0, 49_500), (1, 149_500), (2, 249_500)]);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
