//! A parallel executor on tokio, with watermarks, idleness and checkpoints.
//!
//! ```text
//! web (2 readers) ─┬─▶ by user and second (4) ──▶ by region and ten seconds (4) ──▶ report
//! app (2 readers) ─┘                          └─▶ peek, which is added and cancelled
//! ```
//!
//! It crashes after a checkpoint, goes on with three subtasks in each stage, and gives the same
//! totals as a plain loop.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::task::JoinSet;
use waterline::Timestamp;
use waterline::operator::{Channel, Checkpoint, Dataflow, Item, Query, SourceReader, Subtask};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

// The executor.

/// The reader `tv` runs dry early, and is idle from then on.
async fn read(mut reader: SourceReader<Rows>, flow: Dataflow, stop: u64) -> Result {
    let subtasks = reader.outputs()[0].subtasks();
    for offset in reader.offset()..pages(reader.name()) {
        if offset == stop {
            std::future::pending::<()>().await;
        }
        let (rows, watermark) = page(reader.name(), offset);
        reader.send(rows.shuffle(subtasks), watermark, offset + 1).await?;
    }
    if reader.name() == "tv" {
        reader.idle()?;
        reach(&flow, 90).await?; // far past its own watermark
    }
    Ok(reader.finish()?)
}

async fn sum(mut task: Subtask<Rows, Rows>, mut windows: Windows) -> Result {
    let subtasks = task.outputs()[0].subtasks();
    while let Some(item) = task.next().await? {
        match item {
            Item::Data { batch, .. } => windows.add(&batch),
            Item::Watermark(watermark) => {
                for (to, rows) in windows.close(watermark).shuffle(subtasks) {
                    task.send(to, rows).await?;
                }
            }
            Item::Barrier(_) => task.save(windows.save()?)?,
            Item::Restored { state, .. } => windows.restore(&state)?,
            Item::Timer { .. } => {}
        }
    }
    Ok(())
}

/// Keeps its results as state, so that each is there exactly once after a restore.
async fn report(mut task: Subtask<Rows>) -> Result<Totals> {
    let mut results = Windows::new(10_000);
    while let Some(item) = task.next().await? {
        match item {
            Item::Data { batch, .. } => results.add(&batch),
            Item::Barrier(_) => task.save(results.save()?)?,
            Item::Restored { state, .. } => results.restore(&state)?,
            Item::Watermark(_) | Item::Timer { .. } => {}
        }
    }
    Ok(results.open)
}

struct Run {
    flow: Dataflow,
    seconds: Channel<Rows>,
    tasks: JoinSet<Result>,
    report: Subtask<Rows>,
}

/// The readers hang at the offset `stop`.
fn start(checkpoint: Option<Checkpoint>, subtasks: usize, stop: u64) -> Result<Run> {
    let [web, app, seconds, totals] = [subtasks, subtasks, subtasks, 1].map(Channel::new);
    let mut query = Query::new("main");
    let read_web = query.source("web", ["east", "west"], &[web]);
    let read_app = query.source("app", ["phone", "tv"], &[app]);
    let by_user = query.operator("by user", &[web, app], &[seconds]);
    let by_region = query.operator("by region", &[seconds], &[totals]);
    let report = query.sink("report", &[totals]);
    let flow = Dataflow::builder().restore(checkpoint).build()?;
    flow.start([query])?;

    let mut tasks = JoinSet::new();
    for reader in read_web.take()?.into_iter().chain(read_app.take()?) {
        tasks.spawn(read(reader, flow.clone(), stop));
    }
    for task in by_user.take()? {
        tasks.spawn(sum(task, Windows::new(1000)));
    }
    for task in by_region.take()? {
        tasks.spawn(sum(task, Windows::new(10_000)));
    }
    Ok(Run { flow, seconds, tasks, report: report.take()?.remove(0) })
}

async fn reach(flow: &Dataflow, seconds: i64) -> Result {
    while flow.watermark("report")? < Timestamp::from_secs(seconds) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result {
    let mut run = start(None, 4, PAGES / 2)?;
    run.tasks.spawn(async { report(run.report).await.map(drop) });
    reach(&run.flow, 15).await?;
    let checkpoint = run.flow.checkpoint().await?;
    run.tasks.shutdown().await; // the crash

    let run = start(Some(checkpoint), 3, PAGES)?;
    let mut peek = Query::new("peek");
    let _never_run = peek.sink("peek", &[run.seconds]);
    run.flow.start([peek])?;
    println!("cancelled: {:?}", run.flow.cancel("peek")?);

    let totals = report(run.report).await?;
    run.tasks.join_all().await.into_iter().collect::<Result>()?;
    println!("{} totals, from {:?}", totals.len(), totals.first_key_value());
    assert_eq!(totals, in_one_loop());
    Ok(())
}

// The operators' own logic, which knows nothing of tasks or channels.

/// By the last millisecond of the window, and by key.
type Totals = BTreeMap<(i64, u64), u64>;

#[derive(Clone, Default)]
struct Rows {
    times: Vec<i64>,
    keys: Vec<u64>,
    amounts: Vec<u64>,
}

impl Rows {
    fn push(&mut self, time: i64, key: u64, amount: u64) {
        self.times.push(time);
        self.keys.push(key);
        self.amounts.push(amount);
    }

    fn iter(&self) -> impl Iterator<Item = (i64, u64, u64)> {
        (0..self.keys.len()).map(|row| (self.times[row], self.keys[row], self.amounts[row]))
    }

    /// The rows for each subtask that has any.
    fn shuffle(&self, subtasks: usize) -> BTreeMap<usize, Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for (time, key, amount) in self.iter() {
            parts.entry(key as usize % subtasks).or_default().push(time, key, amount);
        }
        parts
    }
}

/// Sums by key in tumbling windows.
struct Windows {
    millis: i64,
    open: Totals,
}

impl Windows {
    fn new(millis: i64) -> Self {
        Self { millis, open: Totals::new() }
    }

    fn add(&mut self, rows: &Rows) {
        for (time, key, amount) in rows.iter() {
            let last = time - time.rem_euclid(self.millis) + self.millis - 1;
            *self.open.entry((last, key)).or_default() += amount;
        }
    }

    /// The sums of the windows that `watermark` has passed, keyed by region.
    fn close(&mut self, watermark: Timestamp) -> Rows {
        let mut closed = Rows::default();
        for ((last, key), sum) in self.open.extract_if(..(watermark.as_millis(), 0), |_, _| true) {
            closed.push(last, key % REGIONS, sum);
        }
        closed
    }

    /// Each window under its own key, so that it follows the key to another subtask.
    fn save(&self) -> Result<Vec<(u64, Vec<u8>)>> {
        self.open.iter().map(|window| Ok((window.0.1, bincode::serialize(&window)?))).collect()
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        let (window, sum) = bincode::deserialize(state)?;
        self.open.insert(window, sum);
        Ok(())
    }
}

// The input: each page has 100 ms of purchases, up to 200 ms out of order.

const PAGES: u64 = 1000;
const REGIONS: u64 = 7;

fn pages(reader: &str) -> u64 {
    if reader == "tv" { PAGES / 10 } else { PAGES }
}

/// Also gives the watermark after the page.
fn page(reader: &str, number: u64) -> (Rows, Timestamp) {
    let mut random = fastrand::Rng::with_seed(number * 256 + u64::from(reader.as_bytes()[0]));
    let (start, mut rows) = (number as i64 * 100, Rows::default());
    for _ in 0..32 {
        rows.push(start + random.i64(-200..100), random.u64(..100), random.u64(1..50));
    }
    (rows, Timestamp::from_millis(start - 100))
}

fn in_one_loop() -> Totals {
    let mut totals = Totals::new();
    for reader in ["east", "west", "phone", "tv"] {
        for number in 0..pages(reader) {
            for (time, user, amount) in page(reader, number).0.iter() {
                let last = time.div_euclid(10_000) * 10_000 + 9999;
                *totals.entry((last, user % REGIONS)).or_default() += amount;
            }
        }
    }
    totals
}

#[test]
fn runs() {
    main().unwrap();
}
