//! Reading, waking, and the time from a commit to its being seen.

use std::hint::{black_box, spin_loop};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use waterline::{Bundle, Commit, Committer, Engine, Graph, Reader, Timestamp};

use crate::report::{Report, medians, quantile};

/// A chain of ten with one source position, whose every move reaches the sink.
struct Chain {
    committer: Committer<u64>,
    position: Option<Bundle>,
    time: i64,
    sink: Reader,
    engine: Engine<u64>,
}

impl Chain {
    fn start() -> Self {
        let mut graph = Graph::builder();
        let links: Vec<_> = (0..9).map(|i| graph.collection(i.to_string())).collect();
        let ids: Vec<_> = (0..10usize)
            .map(|i| {
                graph.transform(
                    i.to_string(),
                    &links[i.saturating_sub(1)..i],
                    &links[i..9.min(i + 1)],
                )
            })
            .collect();
        let mut builder = Engine::builder(graph.build().unwrap());
        let position = builder.initial_bundle(ids[0], Timestamp::from_millis(0)).ok();
        let engine = builder.start().unwrap();
        let (committer, sink) = (engine.committer(), engine.reader(ids[9]).unwrap());
        Self { committer, position, time: 0, sink, engine }
    }

    fn advance(&mut self) {
        self.time += 1;
        let commit = Commit::completing(self.position.take().unwrap());
        let commit = commit.remainder(Timestamp::from_millis(self.time));
        self.position = self.committer.commit(commit).unwrap().take_remainder();
    }

    fn spin_until_visible(&mut self) {
        while self.sink.get().output().as_millis() < self.time {
            spin_loop();
        }
    }
}

/// Reads per second, by two threads together, while `update` is called 10,000 times a second.
fn read_rate<R: FnMut() + Send>(readers: [R; 2], mut update: impl FnMut()) -> f64 {
    const UPDATES: u32 = 3000;
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let stop = &stop;
        let threads = readers.map(|mut read| {
            scope.spawn(move || {
                let (began, mut reads) = (Instant::now(), 0u64);
                while !stop.load(Ordering::Relaxed) {
                    (0..1000).for_each(|_| read());
                    reads += 1000;
                }
                reads as f64 / began.elapsed().as_secs_f64()
            })
        });
        let began = Instant::now();
        for update_number in 1..=UPDATES {
            thread::sleep(
                (Duration::from_micros(100) * update_number).saturating_sub(began.elapsed()),
            );
            update();
        }
        stop.store(true, Ordering::Relaxed);
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    })
}

pub fn reads(report: &mut Report) {
    let rates = medians(|| {
        let mut chain = Chain::start();
        let readers = [(); 2].map(|()| {
            let mut reader = chain.sink.clone();
            move || _ = black_box(reader.get())
        });
        let ours = read_rate(readers, || chain.advance());
        chain.engine.flush().unwrap();

        let lock = RwLock::new([0i64; 4]);
        let readers = [|| _ = black_box(*lock.read().unwrap()); 2];
        let theirs = read_rate(readers, || lock.write().unwrap()[1] += 1);
        assert_eq!(chain.sink.get().output().as_millis(), lock.read().unwrap()[1]);
        [ours, theirs]
    });
    report.rates("read_vs_rwlock", rates, "reads", 8.0);
}

/// Long enough for the other thread to have parked.
const REST: Duration = Duration::from_micros(200);

fn micros(action: impl FnOnce()) -> f64 {
    let began = Instant::now();
    action();
    began.elapsed().as_secs_f64() * 1e6
}

pub fn wake(report: &mut Report) {
    const SAMPLES: u64 = 5000;
    let mut chain = Chain::start();
    let (asked, answered) = (AtomicU64::new(0), AtomicU64::new(0));
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| {
            while answered.load(Ordering::Relaxed) < SAMPLES {
                thread::park();
                answered.store(asked.load(Ordering::Acquire), Ordering::Release);
            }
        });
        for sample in 1..=SAMPLES {
            thread::sleep(REST);
            ours.push(micros(|| {
                chain.advance();
                chain.spin_until_visible();
            }));
            thread::sleep(REST);
            bare.push(micros(|| {
                asked.store(sample, Ordering::Release);
                sleeper.thread().unpark();
                while answered.load(Ordering::Acquire) < sample {
                    spin_loop();
                }
            }));
        }
    });
    let [ours, bare] = [ours, bare].map(|mut samples| quantile(&mut samples, 0.5));
    report.ratio("wake_vs_park", [ours, bare], "µs", bare / ours, 0.5);
}

pub fn percentiles() {
    println!("\nlatency in µs, chain of 10                 p50       p99    p99.99");
    let row = |name: &str, mut samples: Vec<f64>| {
        let [a, b, c] = [0.5, 0.99, 0.9999].map(|share| quantile(&mut samples, share));
        println!("{name:<36}{a:>10.2}{b:>10.2}{c:>10.2}");
    };
    let mut chain = Chain::start();
    row("commit call, flat out", (0..2_000_000).map(|_| micros(|| chain.advance())).collect());
    chain.spin_until_visible();

    for (name, rest, samples) in
        [("back to back", None, 300_000), ("from idle", Some(REST), 30_000)]
    {
        let sample = |_| {
            rest.inspect(|rest| thread::sleep(*rest));
            let call = micros(|| chain.advance());
            (call, call + micros(|| chain.spin_until_visible()))
        };
        let (calls, visible) = (0..samples).map(sample).unzip();
        row(&format!("commit call, {name}"), calls);
        row(&format!("commit to visible, {name}"), visible);
    }
}

/// The nanoseconds for which this process's other threads have run. Only Linux says.
fn cpu_of_other_threads() -> Option<u64> {
    let ours = std::process::id().to_string();
    let threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let others = threads.filter(|thread| thread.file_name() != *ours);
    let nanos = |thread: std::fs::DirEntry| -> Option<u64> {
        std::fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse()
            .ok()
    };
    others.map(nanos).sum()
}

pub fn idle() {
    let mut chain = Chain::start();
    chain.advance();
    thread::sleep(Duration::from_millis(100));
    let before = cpu_of_other_threads();
    thread::sleep(Duration::from_secs(2));
    match before.zip(cpu_of_other_threads()) {
        Some((before, after)) => println!("\nidle: {} ns of CPU in 2 s", after - before),
        None => println!("\nidle: this system does not report CPU time by thread"),
    }
}
