//! A job that takes a checkpoint while it runs, crashes, restarts, and gets the same result.
//!
//! ```sh
//! cargo run --example restart --features serde
//! ```
//!
//! The engine saves watermarks, pending bundles, holds and timers. The offset, the source's
//! partitions, the payloads and the keyed state are the job's to save, and must have the effects of
//! exactly the commits that the checkpoint includes. So each thread notes the effect of each commit
//! in a journal, and a save applies the notes that are included to the state of the save before.

use std::collections::BTreeMap;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use waterline::source::{BoundedOutOfOrderness, Partitions, SavedPartitions};
use waterline::{
    Batch, Bundle, BundleId, Checkpoint, Commit, CommitId, Committer, Engine, Graph, Timer,
    Timestamp,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROWS: u64 = 20_000;
const ROWS_PER_BUNDLE: u64 = 20;
const WINDOW: i64 = 1000;
const PARTITIONS: u64 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Event {
    user: u32,
    at: Timestamp,
}

/// The input: a log that can be read again from any offset. Its events are up to 60 ms out of order.
fn row(offset: u64) -> Event {
    let noise = fastrand::Rng::with_seed(offset).u32(..);
    Event { user: noise % 5, at: Timestamp::from_millis(offset as i64 - i64::from(noise % 61)) }
}

/// All that the job has to save.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    offset: u64,
    partitions: Option<SavedPartitions<u64, BoundedOutOfOrderness>>,
    payloads: BTreeMap<BundleId, Vec<Event>>,
    /// By user and then by the window's start, the counts of the windows that are open.
    open: BTreeMap<u32, BTreeMap<i64, u64>>,
    /// The user, start and count of each window that has fired.
    results: Vec<(u32, i64, u64)>,
}

/// What one commit does to the [`State`].
enum Effect {
    Read {
        offset: u64,
        partitions: SavedPartitions<u64, BoundedOutOfOrderness>,
        bundle: BundleId,
        events: Vec<Event>,
    },
    Counted(BundleId),
    Fired {
        user: u32,
        starts: Vec<i64>,
    },
}

impl State {
    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Read { offset, partitions, bundle, events } => {
                (self.offset, self.partitions) = (offset, Some(partitions));
                self.payloads.insert(bundle, events);
            }
            Effect::Counted(bundle) => {
                for event in self.payloads.remove(&bundle).expect("it was read before") {
                    *self.open.entry(event.user).or_default().entry(start(event)).or_default() += 1;
                }
            }
            Effect::Fired { user, starts } => {
                for start in starts {
                    let count = self.open.entry(user).or_default().remove(&start);
                    self.results.push((user, start, count.expect("a window fires once")));
                }
            }
        }
    }
}

fn start(event: Event) -> i64 {
    event.at.as_millis().div_euclid(WINDOW) * WINDOW
}

/// One thread's commits that no save has included yet.
#[derive(Default)]
struct Journal(Mutex<Vec<(CommitId, Effect)>>);

impl Journal {
    /// Sends `commits` as one, and notes their effect. The lock covers both steps, so a save never
    /// finds a commit that has been sent and not yet noted.
    fn commit(
        &self,
        committer: &mut Committer<u32>,
        commits: Vec<Commit<u32>>,
        effect: impl FnOnce(&[Bundle]) -> Effect,
    ) -> Result<(Vec<Bundle>, Option<Bundle>)> {
        let mut batch = Batch::from_iter(commits);
        let mut notes = self.0.lock().unwrap();
        committer.commit_batch(&mut batch)?;
        notes.push((committer.last_commit(), effect(&batch.outputs)));
        Ok((batch.outputs, batch.remainders.pop()))
    }
}

struct Job {
    engine: Engine<u32>,
    reader: Journal,
    counter: Journal,
}

/// A checkpoint and the state that goes with it. Store the two in one atomic write.
#[derive(Serialize, Deserialize)]
struct Save {
    checkpoint: Checkpoint<u32>,
    state: State,
}

impl Job {
    /// Brings `state`, which is that of the last save, up to a new checkpoint.
    fn save(&self, mut state: State) -> Result<Save> {
        let checkpoint = self.engine.checkpoint().wait()?;
        // Producers first, so that each payload is there before it is counted.
        for journal in [&self.reader, &self.counter] {
            let mut notes = journal.0.lock().unwrap();
            let included = notes.partition_point(|(commit, _)| checkpoint.includes(*commit));
            notes.drain(..included).for_each(|(_, effect)| state.apply(effect));
        }
        Ok(Save { checkpoint, state })
    }

    /// Reads on from the saved offset, and gives up at row `end` as if it had crashed.
    fn read(
        &self,
        mut position: Bundle,
        from: &State,
        end: u64,
        queue: mpsc::SyncSender<(Bundle, Vec<Event>)>,
    ) -> Result<()> {
        // Nothing here follows the clock, so any reading will do.
        let now = Timestamp::MIN;
        let mut source = match from.partitions.clone() {
            Some(saved) => Partitions::restore(saved, now)?,
            None => {
                let mut source = Partitions::new();
                for id in 0..PARTITIONS {
                    source.add(id, BoundedOutOfOrderness::new(Duration::from_millis(30)), now)?;
                }
                source
            }
        };
        let output = self.engine.graph().outputs(position.transform())[0];
        let mut committer = self.engine.committer();
        for first in (from.offset..end).step_by(ROWS_PER_BUNDLE as usize) {
            let (offset, mut events) = (first + ROWS_PER_BUNDLE, Vec::new());
            for offset in first..offset {
                let partition = source.get(&(offset % PARTITIONS)).ok_or("no such partition")?;
                if !source.event(partition, &(), row(offset).at, now)?.is_late() {
                    events.push(row(offset));
                }
            }
            source.tick(now);
            let earliest = events.iter().map(|event| event.at).min().unwrap_or(Timestamp::MAX);
            let mut commit = Commit::completing(position).output(output, earliest);
            if offset < ROWS {
                commit = commit.remainder(source.watermark());
            }
            let made = self.reader.commit(&mut committer, vec![commit], |made| Effect::Read {
                offset,
                partitions: source.save(),
                bundle: made[0].id(),
                events: events.clone(),
            })?;
            let (mut outputs, remainder) = made;
            queue.send((outputs.pop().ok_or("no output")?, events))?;
            let Some(remainder) = remainder else { break };
            position = remainder;
        }
        Ok(())
    }

    /// Counts events and fires windows until the source has stopped.
    fn count(&self, work: impl Iterator<Item = (Bundle, Vec<Event>)>) -> Result<()> {
        let mut committer = self.engine.committer();
        for (bundle, events) in work {
            let (id, transform) = (bundle.id(), bundle.transform());
            let mut commits = vec![Commit::completing(bundle)];
            for event in events {
                let last = Timestamp::from_millis(start(event) + WINDOW - 1);
                let timer = Timer::event(last).with_namespace(start(event));
                commits.push(Commit::on(transform).key(event.user).set_timer(timer));
            }
            self.counter.commit(&mut committer, commits, |_| Effect::Counted(id))?;
            self.fire(&mut committer)?;
        }
        self.fire(&mut committer)
    }

    fn fire(&self, committer: &mut Committer<u32>) -> Result<()> {
        for delivery in self.engine.take_timers(usize::MAX)? {
            let user = *delivery.key().ok_or("every timer has a user")?;
            let starts = delivery.timers().iter().map(Timer::namespace).collect();
            let commits = vec![Commit::finishing(delivery)];
            self.counter.commit(committer, commits, |_| Effect::Fired { user, starts })?;
        }
        Ok(())
    }
}

/// Runs from `save`, or from the start. Given `crash_at`, it saves halfway to that row, while the
/// threads run on; otherwise it saves at the end. Only the save outlives it.
fn run(save: Option<&str>, crash_at: Option<u64>) -> Result<String> {
    let mut graph = Graph::builder();
    let events = graph.collection("events");
    let read = graph.transform("read", &[], &[events]);
    graph.transform("count", &[events], &[]);
    let graph = graph.build()?;

    let (engine, pending, state) = match save.map(serde_json::from_str).transpose()? {
        Some(Save { checkpoint, state }) => {
            let (engine, pending) = Engine::restore(graph, checkpoint)?;
            (engine, pending, state)
        }
        None => {
            let mut engine = Engine::builder(graph);
            let position = engine.initial_bundle(read, Timestamp::MIN)?;
            (engine, vec![position], State::default())
        }
    };
    let job =
        Job { engine: engine.start()?, reader: Journal::default(), counter: Journal::default() };
    let (mut positions, unfinished): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(|bundle| bundle.transform() == read);
    let unfinished = unfinished.into_iter().map(|bundle| {
        let events = state.payloads[&bundle.id()].clone();
        (bundle, events)
    });

    let (sender, receiver) = mpsc::sync_channel(16);
    let save = thread::scope(|scope| {
        let reader = scope.spawn(|| match positions.pop() {
            Some(position) => job.read(position, &state, crash_at.unwrap_or(ROWS), sender),
            None => Ok(()),
        });
        let counter = scope.spawn(|| job.count(unfinished.chain(receiver)));
        let early = crash_at.map(|row| {
            job.engine.when_output_passes(read, Timestamp::from_millis(row as i64 / 2)).wait()?;
            job.save(state.clone())
        });
        reader.join().unwrap()?;
        counter.join().unwrap()?;
        early.unwrap_or_else(|| job.save(state.clone()))
    })?;
    Ok(serde_json::to_string(&save)?)
}

fn main() -> Result<()> {
    let state = |save: &str| serde_json::from_str::<Save>(save).map(|save| save.state);
    let mut expected = state(&run(None, None)?)?.results;

    let save = run(None, Some(ROWS * 3 / 4))?;
    let saved = state(&save)?;
    println!(
        "saved at row {}, with {} bundles in flight and {} windows fired; crashed at row {}",
        saved.offset,
        saved.payloads.len(),
        saved.results.len(),
        ROWS * 3 / 4
    );

    let mut results = state(&run(Some(&save), None)?)?.results;
    expected.sort_unstable();
    results.sort_unstable();
    assert!(saved.results.len() < results.len());
    assert_eq!(results, expected);
    println!("restarted: the same {} windows as a run with no crash", results.len());
    Ok(())
}

#[test]
fn a_restart_gives_the_same_result() {
    main().unwrap();
}
