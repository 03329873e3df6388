use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use waterline::executor::{
    BoxError, Context, Enforcement, Event, Feed, Job, JobError, Pane, Report, Running,
    SourceOptions, Stream, Transform,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Aggregate, IntervalWindow, Tumbling, Windowing};
use waterline::{ManualClock, Shutdown, Timer, Timestamp, TransformId, Watermarks};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A key and an amount.
pub type Item = (u32, i64);
pub type Ascending = Feed<Item, BoundedOutOfOrderness>;
pub type Total = Pane<u32, IntervalWindow, [i64; 2]>;

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn span(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The count and the sum of the amounts.
pub struct Totals;

impl<K> Aggregate<(K, i64)> for Totals {
    type Accumulator = [i64; 2];

    fn empty(&self) -> [i64; 2] {
        [0, 0]
    }

    fn add(&self, totals: &mut [i64; 2], item: &(K, i64)) {
        Aggregate::<(K, i64)>::merge(self, totals, [1, item.1]);
    }

    fn merge(&self, totals: &mut [i64; 2], later: [i64; 2]) {
        *totals = [totals[0] + later[0], totals[1] + later[1]];
    }
}

/// Ends `stream` in a channel.
pub fn collect<T>(job: &mut Job, name: &str, stream: &Stream<T>) -> Receiver<Event<T>>
where
    T: Clone + Send + Sync + 'static,
{
    let (sender, receiver) = channel();
    job.for_each(name, stream, move |event| Ok(sender.send(event.clone())?));
    receiver
}

/// A source with no out-of-orderness.
pub fn ascending(job: &mut Job, name: &str) -> (Ascending, Stream<Item>) {
    job.source(name, BoundedOutOfOrderness::ascending(), SourceOptions::new())
}

pub fn tumbling(size: u64) -> Windowing<Tumbling, Totals> {
    Windowing::new(Tumbling::new(span(size)).unwrap(), Totals)
}

/// The firings of tumbling windows, from a transform called `windows`.
pub fn totals(job: &mut Job, input: &Stream<Item>, size: u64) -> Receiver<Event<Total>> {
    let (panes, _) = job.window("windows", input, |item| item.0, tumbling(size));
    collect(job, "totals", &panes)
}

/// A firing's key, start, count and sum.
pub fn row(pane: Event<Total>) -> (u32, i64, [i64; 2]) {
    let pane = pane.into_value();
    (pane.key, pane.window.start().as_millis(), pane.accumulator)
}

pub fn next<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(PATIENCE).unwrap()
}

pub fn values<T>(receiver: &Receiver<Event<T>>) -> Vec<T> {
    receiver.try_iter().map(Event::into_value).collect()
}

pub fn start_at(job: Job, now: i64) -> (Running, ManualClock) {
    let clock = ManualClock::new(ms(now));
    (job.start_with(|engine| Ok(engine.clock(clock.clone()))).unwrap(), clock)
}

pub fn id(running: &Running, transform: &str) -> TransformId {
    running.handle().graph().transform(transform).unwrap()
}

pub fn marks(running: &Running, transform: &str) -> Watermarks {
    let handle = running.handle();
    handle.flush().unwrap();
    handle.watermarks(id(running, transform)).unwrap()
}

/// Waits until the input watermark of `transform` is at `millis` or later.
pub fn reach(running: &Running, transform: &str, millis: i64) {
    let handle = running.handle();
    handle
        .when_input_passes(id(running, transform), ms(millis - 1))
        .wait_timeout(PATIENCE)
        .unwrap();
}

pub fn settle(running: &Running) {
    running.handle().settle().unwrap();
}

/// For a job that cannot settle, since a worker is being kept or its input never pauses.
pub fn until(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::yield_now();
    }
}

#[derive(Clone, Copy)]
pub enum Call<'a> {
    Event(&'a Event<Item>),
    Timer(Timer),
}

type Body<O> = dyn Fn(Call<'_>, &mut Option<i64>, &mut Context<'_, Script<O>>) -> Result<(), BoxError>
    + Send
    + Sync;
pub type Rules<O> = fn() -> Vec<Box<dyn Enforcement<Script<O>>>>;

/// A transform made of one closure, with a number for each key's state.
pub struct Script<O: Send + Sync + 'static> {
    body: Box<Body<O>>,
    rules: Rules<O>,
}

impl<O: Send + Sync + 'static> Script<O> {
    pub fn new(
        body: impl Fn(Call<'_>, &mut Option<i64>, &mut Context<'_, Self>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { body: Box::new(body), rules: Vec::new }
    }

    pub fn enforcing(self, rules: Rules<O>) -> Self {
        Self { rules, ..self }
    }
}

impl<O: Send + Sync + 'static> Transform for Script<O> {
    type Key = u32;
    type Input = Item;
    type Output = O;
    type State = i64;

    fn key(&self, item: &Item) -> u32 {
        item.0
    }

    fn on_event(
        &self,
        event: &Event<Item>,
        state: &mut Option<i64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        (self.body)(Call::Event(event), state, cx)
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<i64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        (self.body)(Call::Timer(timer), state, cx)
    }

    fn enforcements(&self) -> Vec<Box<dyn Enforcement<Self>>> {
        (self.rules)()
    }
}

/// A job of one source, one script called `script`, and one sink.
pub struct Rig<O> {
    pub feed: Ascending,
    pub running: Running,
    pub clock: ManualClock,
    pub outputs: Receiver<Event<O>>,
}

impl<O: Clone + Send + Sync + 'static> Rig<O> {
    pub fn new(mut job: Job, script: Script<O>) -> Self {
        let (feed, items) = ascending(&mut job, "source");
        let outputs = job.transform("script", &items, script);
        let outputs = collect(&mut job, "sink", &outputs);
        let (running, clock) = start_at(job, 0);
        Self { feed, running, clock, outputs }
    }

    /// Pushes `(key, amount, timestamp)`s, all in one bundle if they fit.
    pub fn push(&mut self, events: &[(u32, i64, i64)]) {
        self.feed
            .push_all(events.iter().map(|&(key, amount, at)| ((key, amount), ms(at))))
            .unwrap();
    }

    /// Settles the job, and checks that the engine then has this many timers of the script.
    #[track_caller]
    pub fn await_timers(&self, count: u64) {
        let (handle, script) = (self.running.handle(), id(&self.running, "script"));
        handle.settle().unwrap();
        assert_eq!(handle.transform_stats(script).unwrap().timers, count);
    }

    pub fn end(self, how: Shutdown) -> (Result<Report, JobError>, Vec<O>) {
        self.feed.close();
        (self.running.join(how), values(&self.outputs))
    }

    pub fn finish(self) -> Vec<O> {
        let (report, outputs) = self.end(Shutdown::Wait);
        report.unwrap();
        outputs
    }
}

/// Lets a test keep a worker inside a call.
#[derive(Clone)]
pub struct Gate(Arc<Barrier>);

impl Gate {
    pub fn new() -> Self {
        Self(Arc::new(Barrier::new(2)))
    }

    /// For the worker.
    pub fn pass(&self) {
        self.step();
        self.step();
    }

    /// For the test: once to wait for the worker to arrive, and once more to let it go.
    pub fn step(&self) {
        self.0.wait();
    }
}
