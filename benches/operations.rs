//! Criterion benchmarks of single operations, for telling whether a change has made one slower.

#[path = "support/flow.rs"]
#[allow(dead_code, reason = "the rivals use the rest")]
mod flow;
#[path = "support/storm.rs"]
mod storm;

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BatchSize, Bencher, Criterion, Throughput, criterion_group, criterion_main};
use waterline::{
    Batch, Bundle, CollectionId, Commit, Engine, Graph, Key, Timer, Timestamp, TransformId,
};

use self::flow::{Load, Setup, Shape};
use self::storm::Storm;

/// One committer on a chain of ten, until its commits are visible.
fn commit(criterion: &mut Criterion) {
    let shape = Shape::chain(10);
    let mut group = criterion.benchmark_group("commit");
    for (name, batch) in [("single", 1), ("batch of 64", 64)] {
        group.throughput(Throughput::Elements(1)).bench_function(name, |bencher| {
            bencher.iter_custom(|commits| {
                let load = Load::new(&shape, 1, batch, commits as usize);
                let mut setup = Setup::start(load);
                let (start, began) = (setup.positions.remove(0), Instant::now());
                let _in_flight = setup.drive(load, start);
                setup.engine.flush().unwrap();
                began.elapsed()
            });
        });
    }
}

fn read(criterion: &mut Criterion) {
    let shape = Shape::layers(20, 50);
    let setup = Setup::start(Load::new(&shape, 1, 1, 0));
    let (engine, sink) = (&setup.engine, setup.transforms[999]);
    let mut reader = engine.reader(sink).unwrap();
    let mut group = criterion.benchmark_group("read");
    group.bench_function("reader", |bencher| bencher.iter(|| reader.get()));
    group.bench_function("watermarks", |b| b.iter(|| engine.watermarks(black_box(sink))));
    group.bench_function("snapshot", |b| b.iter(|| engine.snapshot().watermarks(black_box(sink))));
}

/// One commit that moves every watermark of a chain, walked and published inline.
fn propagate(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("propagate");
    for length in [10, 1000, 100_000] {
        group.throughput(Throughput::Elements(length as u64));
        group.bench_function(format!("chain of {length}"), |bencher| {
            let (shape, mut propagator) = (Shape::chain(length), None);
            let load = Load::new(&shape, 1, 1, 0);
            let mut setup = Setup::new(load, |builder| {
                let (engine, inline) = builder.inline().unwrap();
                propagator = Some(inline);
                engine
            });
            let (propagator, mut committer) = (propagator.unwrap(), setup.engine.committer());
            let mut position = setup.positions[0].pop();
            for other in setup.positions[0].drain(..) {
                _ = committer.commit(Commit::completing(other)).unwrap();
            }
            bencher.iter(|| {
                let old = position.take().unwrap();
                let next = Timestamp::from_millis(old.earliest().as_millis() + 1);
                position = committer
                    .commit(Commit::completing(old).remainder(next))
                    .unwrap()
                    .take_remainder();
                propagator.step()
            });
        });
    }
}

fn timers(criterion: &mut Criterion) {
    let times = Vec::from_iter(1..=100_000);
    let mut group = criterion.benchmark_group("timers");
    group.throughput(Throughput::Elements(times.len() as u64)).sample_size(20);
    group.bench_function("set", |bencher| {
        bencher.iter_batched_ref(
            Storm::start,
            |storm| storm.set_timers(&times),
            BatchSize::PerIteration,
        );
    });
    group.bench_function("fire and finish", |bencher| {
        let armed = || {
            let mut storm = Storm::start();
            storm.set_timers(&times);
            storm
        };
        bencher.iter_batched_ref(armed, |storm| storm.fire_all(), BatchSize::PerIteration);
    });
}

/// A source whose one collection has some consumers.
struct Fan<K: Key> {
    position: Option<Bundle>,
    source: TransformId,
    events: CollectionId,
    first: TransformId,
    engine: Engine<K>,
}

impl<K: Key> Fan<K> {
    fn start(consumers: usize) -> Self {
        let mut graph = Graph::builder();
        let events = graph.collection("events");
        let source = graph.transform("source", &[], &[events]);
        let first = graph.transform("0", &[events], &[]);
        for nth in 1..consumers {
            graph.transform(nth.to_string(), &[events], &[]);
        }
        let mut builder = Engine::builder(graph.build().unwrap());
        let position = builder.initial_bundle(source, Timestamp::from_millis(0)).ok();
        Self { position, source, events, first, engine: builder.start().unwrap() }
    }

    /// A commit that moves the source on by a millisecond. Put its remainder back in `position`.
    fn tick(&mut self) -> (Commit<K>, Timestamp) {
        let position = self.position.take().unwrap();
        let now = position.earliest();
        (Commit::completing(position).remainder(Timestamp::from_millis(now.as_millis() + 1)), now)
    }

    /// The time of so many `turns`, until their commits are visible.
    fn time(&self, turns: u64, mut turn: impl FnMut(u64)) -> Duration {
        let began = Instant::now();
        (0..turns).for_each(&mut turn);
        self.engine.flush().unwrap();
        began.elapsed()
    }
}

/// One output, and the completion of each consumer's bundle.
fn fan_out(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fan out");
    for consumers in [1, 4, 1000] {
        group.throughput(Throughput::Elements(consumers as u64));
        group.bench_function(format!("{consumers} consumers"), |bencher| {
            let fan = Fan::<()>::start(consumers);
            let (mut committer, at) = (fan.engine.committer(), Timestamp::from_millis(0));
            bencher.iter_custom(|turns| {
                fan.time(turns, |_| {
                    for bundle in
                        committer.commit(Commit::on(fan.source).output(fan.events, at)).unwrap()
                    {
                        _ = committer.commit(Commit::completing(bundle)).unwrap();
                    }
                })
            });
        });
    }
}

fn move_holds<K: Key>(bencher: &mut Bencher<'_>, keys: &[K]) {
    let fan = Fan::<K>::start(1);
    let (mut committer, mut keys) = (fan.engine.committer(), keys.iter().cycle());
    bencher.iter_custom(|turns| {
        fan.time(turns, |turn| {
            let commit = Commit::on(fan.first).key(keys.next().unwrap().clone());
            _ = committer.commit(commit.hold(Timestamp::from_millis(turn as i64))).unwrap();
        })
    });
}

fn keys(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("move a hold");
    for count in [100, 1_000_000] {
        let numbers = Vec::from_iter(0..count as u64);
        let names = Vec::from_iter(numbers.iter().map(|number| format!("user-{number}")));
        group.bench_function(format!("{count} u64 keys"), |bencher| move_holds(bencher, &numbers));
        group.bench_function(format!("{count} String keys"), |bencher| move_holds(bencher, &names));
    }
}

fn commit_async(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut group = criterion.benchmark_group("commit_async");
    for size in [1, 64] {
        group.throughput(Throughput::Elements(size)).bench_function(
            format!("batch of {size}"),
            |bencher| {
                let fan = Fan::<()>::start(1);
                let (mut committer, mut batch) = (fan.engine.committer(), Batch::new());
                bencher.iter_custom(|turns| {
                    let began = Instant::now();
                    runtime.block_on(async {
                        for _ in 0..turns {
                            batch.commits.extend((0..size).map(|_| Commit::on(fan.source)));
                            committer.commit_async(&mut batch).await.unwrap();
                        }
                        fan.engine.when_flushed().await.unwrap();
                    });
                    began.elapsed()
                });
            },
        );
    }
}

/// Calls that wait for the propagator, on an engine with few keys and with many.
fn requests(criterion: &mut Criterion) {
    for keys in [10, 100_000] {
        let mut fan = Fan::<u64>::start(1);
        let (mut committer, far) = (fan.engine.committer(), Timestamp::END_OF_GLOBAL_WINDOW);
        for key in 1..=keys {
            let commit = Commit::on(fan.first).key(key).hold(far).set_timer(Timer::event(far));
            _ = committer.commit(commit).unwrap();
        }
        let mut group = criterion.benchmark_group(format!("ask, with {keys} keys"));
        group.bench_function("flush", |bencher| bencher.iter(|| fan.engine.flush()));
        group.bench_function("explain", |b| b.iter(|| fan.engine.explain(fan.first).wait()));
        group.bench_function("wait for a commit's watermark", |bencher| {
            bencher.iter(|| {
                let (commit, now) = fan.tick();
                fan.position = committer.commit(commit).unwrap().take_remainder();
                fan.engine.when_input_passes(fan.first, now).wait()
            });
        });
        group.bench_function("set, take and finish a timer", |bencher| {
            bencher.iter(|| {
                let (commit, now) = fan.tick();
                let commit = commit.key(0).set_timer(Timer::event(now));
                fan.position = committer.commit(commit).unwrap().take_remainder();
                for delivery in fan.engine.next_timers(0, 8).wait().unwrap() {
                    _ = committer.commit(Commit::finishing(delivery)).unwrap();
                }
            });
        });
        group.bench_function("add and retire a transform", |bencher| {
            bencher.iter(|| {
                let mut change = fan.engine.change_graph();
                let added = change.transform("added", &[fan.events], &[]);
                change.apply().wait().unwrap();
                let mut change = fan.engine.change_graph();
                change.retire(added);
                change.apply().wait()
            });
        });
        #[cfg(feature = "serde")]
        group.bench_function("checkpoint", |b| b.iter(|| fan.engine.checkpoint().wait()));
    }
}

criterion_group!(
    operations,
    commit,
    fan_out,
    keys,
    commit_async,
    read,
    propagate,
    timers,
    requests
);
criterion_main!(operations);
