use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use waterline::Shutdown;
use waterline::executor::recovery::{Checkpoints, Storage, TwoPhaseSink};
use waterline::executor::{
    BoxError, Context, Event, Feed, FeedError, Job, JobError, Running, Sink, SourceOptions, Stream,
    Transform,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Aggregate, Assigner, IntervalWindow, Tumbling, Windowing};

use crate::support::{Item, Total, collect, ms, span, tumbling, values};

/// Its position is how many events it has had.
pub type Counted = Feed<Item, BoundedOutOfOrderness, usize>;

/// Files that outlive a job.
#[derive(Clone, Default)]
pub struct Memory(pub Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Memory {
    pub fn open(&self) -> Checkpoints {
        Checkpoints::in_storage(self.clone()).unwrap()
    }

    pub fn job(&self, threads: usize) -> Job {
        Job::with_checkpoints(self.open()).threads(threads)
    }
}

impl Storage for Memory {
    fn read(&mut self, name: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().unwrap().get(name).cloned())
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().unwrap().insert(name.into(), bytes.into());
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.lock().unwrap().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn list(&mut self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }
}

/// The events that have been published, in all runs.
pub struct Published<T>(Arc<Mutex<Vec<Event<T>>>>);

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Published<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn attach(&self, job: &mut Job, name: &str, stream: &Stream<T>) {
        let sink = Publisher { published: self.0.clone(), start: 0, written: Vec::new() };
        job.saved_sink(name, stream, sink);
    }

    pub fn events(&self) -> Vec<Event<T>> {
        self.0.lock().unwrap().clone()
    }

    pub fn values(&self) -> Vec<T> {
        self.events().into_iter().map(Event::into_value).collect()
    }
}

struct Publisher<T> {
    published: Arc<Mutex<Vec<Event<T>>>>,
    start: usize,
    written: Vec<Event<T>>,
}

impl<T: Clone + Send + 'static> Sink<T> for Publisher<T> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        self.written.extend_from_slice(events);
        Ok(())
    }
}

impl<T: Clone + Serialize + DeserializeOwned + Send + 'static> TwoPhaseSink<T> for Publisher<T> {
    type Prepared = (usize, Vec<Event<T>>);

    fn prepare(&mut self) -> Result<Self::Prepared, BoxError> {
        let prepared = (self.start, std::mem::take(&mut self.written));
        self.start += prepared.1.len();
        Ok(prepared)
    }

    fn publish(&mut self, (start, events): &Self::Prepared) -> Result<(), BoxError> {
        let mut published = self.published.lock().unwrap();
        if published.len() == *start {
            published.extend_from_slice(events);
        }
        assert!(published.len() >= start + events.len(), "an earlier part was not published");
        Ok(())
    }

    fn resume(&mut self, last: Option<Self::Prepared>) -> Result<(), BoxError> {
        self.start = last.map_or(0, |(start, events)| start + events.len());
        assert_eq!(self.published.lock().unwrap().len(), self.start, "too much was published");
        Ok(())
    }
}

pub fn source(job: &mut Job, name: &str) -> (Counted, Stream<Item>) {
    job.saved_source(name, BoundedOutOfOrderness::ascending(), SourceOptions::new())
}

/// Each window's key, start, count and sum.
pub type Row = (u32, i64, [i64; 2]);

/// Tumbling windows of 10 ms, from a step called `name`.
pub fn rows(job: &mut Job, name: &str, input: &Stream<Item>) -> Stream<Row> {
    let (panes, _) = job.saved_window(name, input, |item| item.0, tumbling(10));
    let row = |pane: &Total| (pane.key, pane.window.start().as_millis(), pane.accumulator);
    job.map(&format!("{name} rows"), &panes, row)
}

/// Pushes those of the `(key, amount, timestamp)`s that the feed has not had.
pub fn push(feed: &mut Counted, log: &[(u32, i64, i64)]) -> Result<(), FeedError> {
    let mut rest = log.iter().zip(1..).skip(feed.position().unwrap_or(0));
    rest.try_for_each(|(&(key, amount, at), next)| {
        feed.push_at((key, amount), ms(at), next).map(drop)
    })
}

/// Stops the job where it is, and only then lets go of what feeds it.
pub fn crash<F>(running: Running, feeds: F) {
    running.handle().abort();
    drop(feeds);
    let ending = running.join(Shutdown::Abort);
    assert!(matches!(ending, Err(JobError::Aborted)), "{ending:?}");
}

/// Why the job does not start.
pub fn refusal(job: Job) -> String {
    job.start().unwrap_err().to_string()
}

/// Runs `job` with a source called `read` and then `steps`, on the events of `log` that it has not
/// had. Takes a checkpoint and crashes.
pub fn interrupt(
    mut job: Job,
    log: &[(u32, i64, i64)],
    steps: impl FnOnce(&mut Job, &Stream<Item>),
) -> Result<(), JobError> {
    let (mut feed, items) = source(&mut job, "read");
    steps(&mut job, &items);
    let running = job.start()?;
    push(&mut feed, log).unwrap();
    if running.handle().checkpoint().is_err() {
        return running.join(Shutdown::Wait).map(drop);
    }
    crash(running, feed);
    Ok(())
}

/// As [`interrupt`], but runs to the end. Returns what `steps` made in this run.
pub fn complete<T: Clone + Send + Sync + 'static>(
    mut job: Job,
    log: &[(u32, i64, i64)],
    steps: impl FnOnce(&mut Job, &Stream<Item>) -> Stream<T>,
) -> Result<Vec<T>, JobError> {
    let (mut feed, items) = source(&mut job, "read");
    let output = steps(&mut job, &items);
    let output = collect(&mut job, "output", &output);
    let running = job.start()?;
    push(&mut feed, log).unwrap();
    feed.close();
    running.join(Shutdown::Wait)?;
    Ok(values(&output))
}

/// The start and accumulator of each pane of a step called `step`.
pub fn windows<S, G>(
    job: &mut Job,
    items: &Stream<Item>,
    windowing: Windowing<S, G>,
) -> Stream<(i64, G::Accumulator)>
where
    S: Assigner<Window = IntervalWindow> + Send + Sync + 'static,
    G: Aggregate<Item> + Send + Sync + 'static,
    G::Accumulator: Serialize + DeserializeOwned + Send + Sync,
{
    let (panes, _) = job.saved_window("step", items, |item| item.0, windowing);
    job.map("rows", &panes, |pane| (pane.window.start().as_millis(), pane.accumulator.clone()))
}

pub fn tens<G>(aggregate: G) -> Windowing<Tumbling, G> {
    Windowing::new(Tumbling::new(span(10)).unwrap(), aggregate)
}

/// Gives a key with no state this one, and emits the state of a key that has one.
pub struct Keep<S>(pub Option<S>);

impl<S: Clone + Send + Sync + 'static> Transform for Keep<S> {
    type Key = u32;
    type Input = Item;
    type Output = S;
    type State = S;

    fn key(&self, item: &Item) -> u32 {
        item.0
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        state: &mut Option<S>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        match state {
            Some(state) => cx.emit(state.clone(), event.at()),
            None => state.clone_from(&self.0),
        }
        Ok(())
    }
}
