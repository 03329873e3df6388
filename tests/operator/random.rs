//! Seeded random graphs against a naive run, with checkpoints, crashes and restores on other
//! parallelisms. On one thread the seed also picks which task runs next.
//!
//! Each node has a recorder, which keeps all that the node sends as state. No row may be late.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use fastrand::Rng;
use waterline::operator::{
    Blocking, Channel, Checkpoint, Dataflow, Error, Item, Kept, Query, SourceReader, Subtask, To,
};
use waterline::{Timer, Timestamp};

use crate::support::at;

/// A time, a key and an amount.
type Row = (i64, u64, u64);
type Rows = Vec<Row>;
/// By time and key.
type Sums = BTreeMap<(i64, u64), u64>;
type Task = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

#[derive(Clone, Debug)]
enum Kind {
    /// Each reader's pages. Page `n` has nothing before `10 * n`.
    Source(Vec<Vec<Rows>>),
    Map,
    /// A map that keeps its batches, and finishes them in any order.
    Lookup,
    WindowsByWatermark(i64),
    WindowsByTimer(i64),
}

#[derive(Clone, Debug)]
struct Node {
    kind: Kind,
    inputs: Vec<usize>,
}

fn random_graph(random: &mut Rng) -> Vec<Node> {
    let mut nodes = Vec::new();
    for _ in 0..random.usize(1..=3) {
        let mut readers = vec![Vec::new(); random.usize(1..=3)];
        for pages in &mut readers {
            for page in 0..random.i64(0..25) {
                let rows = random.usize(..4);
                let row = |_| (10 * page + random.i64(0..30), random.u64(..12), random.u64(1..100));
                pages.push((0..rows).map(row).collect());
            }
        }
        nodes.push(Node { kind: Kind::Source(readers), inputs: Vec::new() });
    }
    for _ in 0..random.usize(1..=6) {
        let kind = match random.u8(..4) {
            0 => Kind::Map,
            1 => Kind::Lookup,
            2 => Kind::WindowsByWatermark(random.i64(1..40)),
            _ => Kind::WindowsByTimer(random.i64(1..40)),
        };
        let count = random.usize(1..=3);
        nodes.push(Node { kind, inputs: random.choose_multiple(0..nodes.len(), count) });
    }
    nodes
}

fn rekey((time, key, amount): Row) -> Row {
    (time, (key * 5 + 1) % 12, amount)
}

fn window_end(time: i64, size: i64) -> i64 {
    time - time % size + size - 1
}

fn add(sums: &mut Sums, rows: impl IntoIterator<Item = Row>) {
    for (time, key, amount) in rows {
        *sums.entry((time, key)).or_default() += amount;
    }
}

/// The sums of what each node sends.
fn naive(nodes: &[Node]) -> Vec<Sums> {
    let mut outputs = Vec::<Sums>::new();
    for node in nodes {
        let inputs = node.inputs.iter().flat_map(|&input| &outputs[input]);
        let rows = inputs.map(|(&(time, key), &amount)| rekey((time, key, amount)));
        let mut sums = Sums::new();
        match node.kind {
            Kind::Source(ref readers) => add(&mut sums, readers.concat().concat()),
            Kind::Map | Kind::Lookup => add(&mut sums, rows),
            Kind::WindowsByWatermark(size) | Kind::WindowsByTimer(size) => {
                add(
                    &mut sums,
                    rows.map(|(time, key, amount)| (window_end(time, size), key, amount)),
                );
            }
        }
        outputs.push(sums);
    }
    outputs
}

/// The output to a node's recorder is 0, and then there is one for each consumer.
fn shuffle(rows: &[Row], outputs: &[Channel<Rows>]) -> Vec<(To, Rows)> {
    let mut parts = BTreeMap::<_, Rows>::new();
    for (output, channel) in outputs.iter().enumerate() {
        for &row in rows {
            parts.entry((output, row.1 as usize % channel.subtasks())).or_default().push(row);
        }
    }
    let to = |(output, subtask)| To::subtask(subtask).on_output(output);
    parts.into_iter().map(|(place, rows)| (to(place), rows)).collect()
}

async fn pause() {
    let mut has_paused = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

async fn read(mut reader: SourceReader<Rows>, pages: Vec<Rows>) -> Result<(), Error> {
    for (number, page) in pages.iter().enumerate().skip(reader.offset() as usize) {
        let watermark = at(10 * (number as i64 + 1));
        reader.send(shuffle(page, reader.outputs()), watermark, number as u64 + 1).await?;
        pause().await;
    }
    reader.finish()
}

fn save(task: &mut Subtask<Rows, Rows>, sums: &Sums) -> Result<(), Error> {
    let piece = |(&(time, key), &sum): (&(i64, u64), &u64)| {
        (key, bincode::serialize(&(time, key, sum)).unwrap())
    };
    task.save(sums.iter().map(piece))
}

/// Gives `None` in place of waiting, so that the future is often dropped.
async fn next_or_not(task: &mut Subtask<Rows, Rows>) -> Option<Result<Option<Item<Rows>>, Error>> {
    let mut next = std::pin::pin!(task.next());
    poll_fn(|context| match next.as_mut().poll(context) {
        Poll::Ready(item) => Poll::Ready(Some(item)),
        Poll::Pending => Poll::Ready(None),
    })
    .await
}

async fn operate(mut task: Subtask<Rows, Rows>, kind: Kind, mut random: Rng) -> Result<(), Error> {
    if matches!(kind, Kind::Map | Kind::Lookup | Kind::WindowsByTimer(_)) && random.bool() {
        task.ignore_watermarks();
    }
    let (mut open, mut lookups) = (Sums::new(), Vec::<(Kept, Rows)>::new());
    loop {
        let item =
            if lookups.is_empty() { Some(task.next().await) } else { next_or_not(&mut task).await };
        let (mut results, mut answered) = (Rows::new(), None);
        match (item.transpose()?, &kind) {
            (None, _) => {
                let (kept, rows) = lookups.swap_remove(random.usize(..lookups.len()));
                (results, answered) = (rows, Some(kept));
            }
            (Some(None), _) => break,
            (Some(Some(Item::Data { batch, .. })), _) => {
                assert!(batch.iter().all(|row| at(row.0) >= task.watermark()), "a row is late");
                match kind {
                    Kind::WindowsByWatermark(size) | Kind::WindowsByTimer(size) => {
                        for (time, key, amount) in batch {
                            let end = window_end(time, size);
                            add(&mut open, [(end, key, amount)]);
                            if let Kind::WindowsByTimer(_) = kind {
                                task.set_timer(key, Timer::event(at(end)).with_namespace(end))?;
                            }
                        }
                    }
                    Kind::Lookup => lookups.push((task.keep()?, batch)),
                    _ => results = batch,
                }
            }
            (Some(Some(Item::Watermark(watermark))), Kind::WindowsByWatermark(_)) => {
                let closed = open.extract_if(..(watermark.as_millis(), 0), |_, _| true);
                results.extend(closed.map(|((end, key), sum)| (end, key, sum)));
            }
            (Some(Some(Item::Watermark(_))), _) => {}
            (Some(Some(Item::Timer { key, timer })), _) => {
                let end = timer.at().as_millis();
                results.push((end, key, open.remove(&(end, key)).expect("a timer fires once")));
            }
            (Some(Some(Item::Barrier(_))), _) => save(&mut task, &open)?,
            (Some(Some(Item::Restored { state, .. })), _) => {
                add(&mut open, [bincode::deserialize(&state).unwrap()]);
            }
        }
        pause().await;
        for (to, rows) in shuffle(&Vec::from_iter(results.into_iter().map(rekey)), task.outputs()) {
            let room = task.send(to, rows);
            if random.u8(..4) > 0 {
                room.await?;
            }
        }
        if let Some(kept) = answered {
            task.release(kept)?;
        }
    }
    assert!(open.is_empty() && lookups.is_empty());
    Ok(())
}

/// Leaves all that it has had in `result` at the last watermark.
async fn record(
    mut task: Subtask<Rows, Rows>,
    result: Arc<Mutex<Option<Sums>>>,
) -> Result<(), Error> {
    let mut sums = Sums::new();
    while let Some(item) = task.next().await? {
        match item {
            Item::Data { batch, .. } => {
                assert!(batch.iter().all(|row| at(row.0) >= task.watermark()), "a row is late");
                add(&mut sums, batch);
            }
            Item::Barrier(_) => save(&mut task, &sums)?,
            Item::Restored { state, .. } => add(&mut sums, [bincode::deserialize(&state).unwrap()]),
            Item::Watermark(Timestamp::MAX) => *result.lock().unwrap() = Some(sums.clone()),
            Item::Watermark(_) | Item::Timer { .. } => {}
        }
    }
    Ok(())
}

type Results = Vec<Arc<Mutex<Option<Sums>>>>;

fn start(
    nodes: &[Node],
    from: Option<Checkpoint>,
    results: &Results,
    random: &mut Rng,
) -> (Dataflow, Vec<Task>) {
    let subtasks = Vec::from_iter(nodes.iter().map(|_| random.usize(1..=4)));
    let mut inputs = vec![Vec::new(); nodes.len()];
    let mut outputs = Vec::from_iter(nodes.iter().map(|_| vec![Channel::<Rows>::new(1)]));
    for (consumer, node) in nodes.iter().enumerate() {
        for &producer in &node.inputs {
            let channel = Channel::new(subtasks[consumer]);
            inputs[consumer].push(channel);
            outputs[producer].push(channel);
        }
    }

    let mut query = Query::new("main");
    let (mut sources, mut operators, mut recorders) = (Vec::new(), Vec::new(), Vec::new());
    for (number, node) in nodes.iter().enumerate() {
        let (name, outputs) = (format!("node {number}"), &outputs[number]);
        recorders.push(query.operator(format!("record {number}"), &outputs[..1], &[]));
        match &node.kind {
            Kind::Source(pages) => {
                sources.push((query.source(name, 0..pages.len(), outputs), pages))
            }
            kind => operators.push((query.operator(name, &inputs[number], outputs), kind)),
        }
    }
    let flow = Dataflow::builder().capacity(random.usize(1..5)).restore(from).build().unwrap();
    flow.start([query]).unwrap();

    let mut tasks = Vec::<Task>::new();
    for (readers, pages) in sources {
        for reader in readers.take().unwrap() {
            let pages = pages[reader.name().parse::<usize>().unwrap()].clone();
            tasks.push(Box::pin(read(reader, pages)));
        }
    }
    for (subtasks, kind) in operators {
        for task in subtasks.take().unwrap() {
            tasks.push(Box::pin(operate(task, kind.clone(), random.fork())));
        }
    }
    for (recorder, result) in recorders.into_iter().zip(results) {
        tasks.push(Box::pin(record(recorder.take().unwrap().remove(0), result.clone())));
    }
    (flow, tasks)
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Polls tasks that have been woken, in a random order. Says whether all had ended before `polls`.
fn run_on_one_thread(flow: &Dataflow, tasks: Vec<Task>, polls: usize, random: &mut Rng) -> bool {
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|it| (it, Arc::new(Flag(true.into())))));
    let woken = |tasks: &[(Task, Arc<Flag>)]| {
        Vec::from_iter((0..tasks.len()).filter(|&it| tasks[it].1.0.load(Ordering::SeqCst)))
    };
    for _ in 0..polls {
        if tasks.is_empty() {
            return true;
        }
        if random.u8(..8) == 0 || woken(&tasks).is_empty() {
            flow.watermark("node 0").unwrap();
        }
        // The dataflow's own thread may have made the step, and have yet to wake the task.
        let began = std::time::Instant::now();
        let chosen = loop {
            if let Some(chosen) = random.choice(woken(&tasks)) {
                break chosen;
            }
            assert!(began.elapsed().as_secs() < 60, "nothing runs: {:?}", flow.explain("record 0"));
            std::thread::yield_now();
        };
        let (task, flag) = &mut tasks[chosen];
        flag.0.store(false, Ordering::SeqCst);
        if let Poll::Ready(end) =
            task.as_mut().poll(&mut Context::from_waker(&Waker::from(flag.clone())))
        {
            end.unwrap();
            drop(tasks.swap_remove(chosen));
        }
    }
    false
}

fn check(seed: u64, nodes: &[Node], results: &Results) {
    let results = Vec::from_iter(results.iter().map(|it| it.lock().unwrap().clone().unwrap()));
    assert_eq!(results, naive(nodes), "seed {seed}");
}

fn seeds(usually: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usually, |seeds| seeds.parse().unwrap())
}

#[test]
fn with_crashes_and_restores_on_one_thread() {
    let mut restores = 0;
    for seed in seeds(60) {
        let mut random = Rng::with_seed(seed);
        let nodes = random_graph(&mut random);
        let results = Results::from_iter(nodes.iter().map(|_| Arc::default()));
        let latest = Arc::new(Mutex::new(None));
        for attempt in 0.. {
            let from = latest.lock().unwrap().clone();
            restores += usize::from(from.is_some());
            let (flow, mut tasks) = start(&nodes, from, &results, &mut random);
            let (theirs, latest, gap) = (flow.clone(), latest.clone(), random.usize(..20));
            tasks.push(Box::pin(async move {
                for _ in 0..5 {
                    for _ in 0..gap {
                        pause().await;
                    }
                    let checkpoint = theirs.checkpoint().await?;
                    *latest.lock().unwrap() = Some(checkpoint);
                }
                Ok(())
            }));
            let polls = if attempt < 4 { random.usize(..1500) } else { usize::MAX };
            if run_on_one_thread(&flow, tasks, polls, &mut random) {
                break;
            }
        }
        check(seed, &nodes, &results);
    }
    assert!(restores > 30, "only {restores} runs were restored");
}

#[test]
fn with_a_thread_for_each_task() {
    for seed in seeds(25) {
        let mut random = Rng::with_seed(seed);
        let nodes = random_graph(&mut random);
        let results = Results::from_iter(nodes.iter().map(|_| Arc::default()));
        let mut from = None;
        // The second run goes on from a checkpoint that the first took on its way.
        for _ in 0..2 {
            let (flow, tasks) = start(&nodes, from.take(), &results, &mut random);
            std::thread::scope(|scope| {
                for task in tasks {
                    scope.spawn(|| task.wait().unwrap());
                }
                from = Some(flow.checkpoint().wait().unwrap());
                flow.checkpoint().wait().unwrap();
            });
            check(seed, &nodes, &results);
        }
    }
}
