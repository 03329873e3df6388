use std::cell::Cell;
use std::io::Write;
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::Notify;
use loom::thread::JoinHandle;
use waterline_loom::{
    Bundle, CollectionId, Commit, Committer, Engine, EngineBuilder, Graph, Key, ManualClock,
    Propagator, Timestamp, TransformId,
};

thread_local! {
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` under each schedule with up to `preemptions`, or `LOOM_MAX_PREEMPTIONS` if it is set.
pub fn model(preemptions: usize, body: impl Fn() + Copy + Send + Sync + 'static) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        // Unwinding out of a model often aborts, which would lose a message that the harness held.
        std::panic::set_hook(Box::new(|panic| {
            if !PANICKED.replace(true) {
                let thread = std::thread::current();
                let name = thread.name().unwrap_or("a model");
                let message = panic.payload_as_str().unwrap_or("no message");
                let place = panic.location().map(ToString::to_string).unwrap_or_default();
                _ = writeln!(std::io::stderr(), "\n{name} failed at {place}: {message}");
            }
        }));
    });

    PANICKED.set(false);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        // The first thread's stack cannot be made larger.
        spawn(move || {
            assert!(!PANICKED.get(), "the propagator caught a panic");
            body();
        });
    });
    assert!(!PANICKED.get(), "the propagator caught a panic");
}

/// Loom's default stack is too small for a build that is not optimized.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 16).spawn(work).unwrap()
}

pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// The graph `source -> lines -> sink`, on a manual clock that reads 0.
#[derive(Clone)]
pub struct Chain {
    pub source: TransformId,
    pub lines: CollectionId,
    pub sink: TransformId,
    pub clock: ManualClock,
}

impl Chain {
    /// The source has `N` positions, all at 0.
    pub fn builder<K: Key, const N: usize>() -> (Self, EngineBuilder<K>, [Bundle; N]) {
        let mut graph = Graph::builder();
        let lines = graph.collection("lines");
        let source = graph.transform("source", &[], &[lines]);
        let sink = graph.transform("sink", &[lines], &[]);
        let clock = ManualClock::new(at(0));
        let mut builder =
            Engine::builder(graph.build().unwrap()).clock(clock.clone()).queue_capacity(8);
        let positions = std::array::from_fn(|_| builder.initial_bundle(source, at(0)).unwrap());
        (Self { source, lines, sink, clock }, builder, positions)
    }

    pub fn start<const N: usize>() -> (Self, Arc<Engine<u8>>, [Bundle; N]) {
        let (chain, builder, positions) = Self::builder();
        (chain, Arc::new(builder.start().unwrap()), positions)
    }

    pub fn inline<const N: usize>() -> (Self, Arc<Engine<u8>>, Propagator<u8>, [Bundle; N]) {
        let (chain, builder, positions) = Self::builder();
        let (engine, propagator) = builder.inline().unwrap();
        (chain, Arc::new(engine), propagator, positions)
    }

    /// The sink's input watermark.
    pub fn reached<K: Key>(&self, engine: &Engine<K>) -> Timestamp {
        engine.watermarks(self.sink).unwrap().input()
    }
}

/// Moves a source's position, and returns the new one.
pub fn advance<K: Key>(committer: &mut Committer<K>, position: Bundle, to: i64) -> Bundle {
    let commit = Commit::completing(position).remainder(at(to));
    committer.commit(commit).unwrap().take_remainder().unwrap()
}

pub fn complete<K: Key>(committer: &mut Committer<K>, bundle: Bundle) {
    _ = committer.commit(Commit::completing(bundle)).unwrap();
}

/// Runs `work` on another thread, with the engine.
pub fn spawn_with<T: Send + 'static>(
    engine: &Arc<Engine<u8>>,
    work: impl FnOnce(&Engine<u8>) -> T + Send + 'static,
) -> JoinHandle<T> {
    let engine = engine.clone();
    spawn(move || work(&engine))
}

/// Ends a model that is not about stopping: what is dropped from here on takes one schedule only.
pub fn finish() {
    loom::stop_exploring();
}

/// A key that runs an action in the middle of the step that applies it.
#[derive(Clone)]
pub struct Hook(Arc<std::sync::Mutex<Option<Action>>>);

type Action = Box<dyn FnOnce() + Send>;

impl Hook {
    /// A commit that changes nothing at `transform`.
    pub fn commit(transform: TransformId, action: impl FnOnce() + Send + 'static) -> Commit<Self> {
        let action: Action = Box::new(action);
        Commit::on(transform).key(Self(Arc::new(Some(action).into()))).release_hold()
    }
}

impl std::hash::Hash for Hook {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {
        let action = self.0.lock().unwrap().take();
        if let Some(action) = action {
            action();
        }
    }
}

impl PartialEq for Hook {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Hook {}

impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Hook")
    }
}

/// A task of the smallest possible runtime.
pub struct Task(Notify);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

impl Task {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Notify::new()))
    }

    pub fn poll<F: Future + Unpin>(self: &Arc<Self>, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    pub fn block_on<F: Future + Unpin>(self: &Arc<Self>, mut future: F) -> F::Output {
        loop {
            match self.poll(&mut future) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.0.wait(),
            }
        }
    }
}
