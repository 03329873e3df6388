use std::pin::pin;
use std::task::{Context, Poll, Waker};

use waterline::Timestamp;
use waterline::operator::{
    Blocking, Channel, Dataflow, Error, Item, Query, SourceReader, Subtask, Tasks, To,
};

pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn data(batch: u32) -> Item<u32> {
    Item::Data { input: 0, batch }
}

pub fn watermark(millis: i64) -> Item<u32> {
    Item::Watermark(at(millis))
}

pub const LAST_WATERMARK: Item<u32> = Item::Watermark(Timestamp::MAX);

pub fn take<T: std::fmt::Debug, const N: usize>(tasks: Tasks<T>) -> [T; N] {
    tasks.take().unwrap().try_into().unwrap()
}

/// The future's result, unless it has to wait. It is polled twice, since it may only have yielded.
pub fn now<F: Future>(future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    (0..2).find_map(|_| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    })
}

/// Sends with room to spare, and moves neither the watermark nor the offset.
pub fn send(reader: &mut SourceReader<u32>, to: usize, batch: u32) {
    now(offer(reader, to, batch)).expect("there is room").unwrap();
}

/// The same, but there may be no room.
pub fn offer<T: Clone + Send + 'static>(
    reader: &mut SourceReader<T>,
    to: impl Into<To>,
    batch: T,
) -> impl Future<Output = Result<(), Error>> {
    reader.send([(to, batch)], Timestamp::MIN, reader.offset())
}

pub fn next<O>(task: &mut Subtask<u32, O>) -> Item<u32> {
    task.next().wait().unwrap().expect("it has not ended")
}

/// The next item, if there is one once every commit so far has had its effect.
pub fn try_next<O>(flow: &Dataflow, task: &mut Subtask<u32, O>) -> Option<Item<u32>> {
    let first = now(task.next());
    let item = first.or_else(|| {
        // Any name will do, since asking brings every watermark up to date.
        _ = flow.watermark("");
        now(task.next())
    });
    item.and_then(Result::unwrap)
}

/// All that the subtask has to do for now. The last item is finished too.
pub fn drain<O>(flow: &Dataflow, task: &mut Subtask<u32, O>) -> Vec<Item<u32>> {
    std::iter::from_fn(|| try_next(flow, task)).collect()
}

pub fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("it is refused").to_string()
}

/// `read` → `middle` → `write`, with `R` readers called `0`, `1` and so on, and `M` subtasks in the
/// middle.
pub struct Chain<const R: usize, const M: usize> {
    pub flow: Dataflow,
    pub readers: [SourceReader<u32>; R],
    pub middle: [Subtask<u32, u32>; M],
    pub sink: Subtask<u32>,
    pub input: Channel<u32>,
    pub output: Channel<u32>,
}

impl<const R: usize, const M: usize> Chain<R, M> {
    pub fn new() -> Self {
        Self::on(Dataflow::new().unwrap())
    }

    pub fn on(flow: Dataflow) -> Self {
        let (input, output) = (Channel::new(M), Channel::new(1));
        let mut query = Query::new("main");
        let read = query.source("read", 0..R, &[input]);
        let middle = query.operator("middle", &[input], &[output]);
        let write = query.sink("write", &[output]);
        flow.start([query]).unwrap();
        let [sink] = take(write);
        Self { flow, readers: take(read), middle: take(middle), sink, input, output }
    }
}

/// Starts a query that is only a sink, both called `name`.
pub fn add_sink<const N: usize>(
    flow: &Dataflow,
    name: &str,
    input: Channel<u32>,
) -> [Subtask<u32>; N] {
    let mut query = Query::new(name);
    let sink = query.sink(name, &[input]);
    flow.start([query]).unwrap();
    take(sink)
}

/// `a` → `middle` → `write` ← `b`.
pub struct Union {
    pub flow: Dataflow,
    pub a: SourceReader<u32>,
    pub b: SourceReader<u32>,
    pub middle: Subtask<u32, u32>,
    pub sink: Subtask<u32>,
}

impl Union {
    pub fn new() -> Self {
        let [from_a, from_middle, from_b] = [1; 3].map(Channel::new);
        let mut query = Query::new("main");
        let a = query.source("a", ["a0"], &[from_a]);
        let b = query.source("b", ["b0"], &[from_b]);
        let middle = query.operator("middle", &[from_a], &[from_middle]);
        let write = query.sink("write", &[from_middle, from_b]);
        let flow = Dataflow::new().unwrap();
        flow.start([query]).unwrap();
        let ([a], [b], [middle], [sink]) = (take(a), take(b), take(middle), take(write));
        Self { flow, a, b, middle, sink }
    }
}
