//! Random jobs give one result, whatever the threads, bundles and queues.

use std::sync::mpsc::Receiver;

use fastrand::Rng;
use waterline::executor::{Event, Job, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Assigner, IntervalWindow, Sessions, Sliding, Tumbling, Windowing};
use waterline::{Shutdown, Timer};

use crate::support::{Call, Item, Script, Total, Totals, collect, ms, span};

/// Folds the order of its calls, and all that each sees, into its outputs.
fn sensitive(salt: i64) -> Script<Item> {
    Script::new(move |call, digest, cx| {
        let (at, amount) = match call {
            Call::Event(event) => (event.at(), event.value().1),
            Call::Timer(timer) => (timer.at(), -i64::from(timer.id())),
        };
        let seen = [
            amount,
            at.as_millis(),
            cx.input_watermark().as_millis(),
            cx.output_watermark().as_millis(),
        ];
        let mix = |digest: i64, seen| digest.wrapping_mul(1_000_003).wrapping_add(seen);
        let digest = *digest.insert(seen.into_iter().fold(digest.unwrap_or(salt), mix));
        let mut random = Rng::with_seed(digest as u64);
        let timer = Timer::event(at + span(random.u64(..40))).with_id(random.u32(..3));
        match random.u8(..4) {
            0 => cx.delete_timer(timer),
            1 => {}
            _ => cx.set_timer(timer),
        }
        cx.emit((*cx.key(), digest % 1000), at);
        Ok(())
    })
}

struct Builder {
    job: Job,
    random: Rng,
    steps: usize,
    sinks: Vec<Receiver<Event<Item>>>,
}

impl Builder {
    fn name(&mut self) -> String {
        self.steps += 1;
        self.steps.to_string()
    }

    fn watch(&mut self, stream: &Stream<Item>) {
        let name = self.name();
        self.sinks.push(collect(&mut self.job, &name, stream));
    }

    fn window<S>(&mut self, input: &Stream<Item>, assigner: S, lateness: u64) -> Stream<Item>
    where
        S: Assigner<Window = IntervalWindow> + Send + Sync + 'static,
    {
        let (name, keys) = (self.name(), self.random.u32(1..12));
        let windowing = Windowing::new(assigner, Totals).with_allowed_lateness(span(lateness));
        let (panes, dropped) = self.job.window(&name, input, move |item| item.0 % keys, windowing);
        self.watch(&dropped);
        let name = self.name();
        self.job.map(&name, &panes, |pane: &Total| {
            (pane.key, pane.accumulator[0] + pane.accumulator[1])
        })
    }

    /// Any step will do on an ordered stream. On another, only one that does not depend on order.
    fn step(&mut self, input: &Stream<Item>, ordered: bool) -> (Stream<Item>, bool) {
        let (size, slide) = (span(self.random.u64(5..60)), span(self.random.u64(10..40)));
        let lateness = if ordered && self.random.bool() { self.random.u64(..50) } else { 0 };
        let name = self.name();
        let output = match self.random.u8(..if ordered { 6 } else { 3 }) {
            0 => {
                let copies = |item: &Item| vec![*item; item.1.rem_euclid(3) as usize];
                return (self.job.flat_map(&name, input, copies), ordered);
            }
            1 => self.window(input, Tumbling::new(size).unwrap(), lateness),
            2 => self.window(input, Sliding::new(size, slide).unwrap(), lateness),
            3 => self.window(input, Sessions::new(size).unwrap(), lateness),
            _ => self.job.transform(&name, input, sensitive(self.random.i64(..))),
        };
        (output, false)
    }
}

fn run(seed: u64, job: Job) -> Vec<Vec<(Item, i64, i64)>> {
    let mut builder = Builder { job, random: Rng::with_seed(seed), steps: 0, sinks: Vec::new() };
    let generator = BoundedOutOfOrderness::new(span(builder.random.u64(..30)));
    let options = SourceOptions::new().tick_every_events(builder.random.u64(1..4));
    let (mut feed, items) = builder.job.source("source", generator, options);
    let mut streams = vec![(items, true)];
    for _ in 0..6 {
        let [(mut input, mut ordered), (other, _)] = [(); 2].map(|()| {
            let first = builder.random.bool();
            streams[if first { 0 } else { builder.random.usize(..streams.len()) }].clone()
        });
        if builder.random.u8(..4) == 0 {
            (input, ordered) = (input.union(&other), false);
        }
        let output = builder.step(&input, ordered);
        builder.watch(&output.0);
        streams.push(output);
    }

    let Builder { job, mut random, sinks, .. } = builder;
    let running = job.start().unwrap();
    for now in 0..600 {
        let at = 2 * now - if random.u8(..4) == 0 { random.i64(0..120) } else { 0 };
        feed.push((random.u32(..12), random.i64(0..100)), ms(at)).unwrap();
    }
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let plain = |e: Event<Item>| (*e.value(), e.at().as_millis(), e.watermark().as_millis());
    let sorted = |sink: Receiver<_>| {
        let mut events: Vec<_> = sink.iter().map(plain).collect();
        events.sort_unstable();
        events
    };
    sinks.into_iter().map(sorted).collect()
}

#[test]
fn the_result_does_not_depend_on_threads_or_timing() {
    for seed in 0..30 {
        let expected = run(seed, Job::new().threads(1));
        assert!(expected.iter().any(|events| !events.is_empty()));
        for (threads, bundle_size, capacity) in [(1, 3, 1), (2, 50, 2), (5, 11, 1), (16, 7, 8)] {
            let job = Job::new().threads(threads).bundle_size(bundle_size).queue_capacity(capacity);
            for (sink, (got, wanted)) in run(seed, job).iter().zip(&expected).enumerate() {
                let difference = got.iter().zip(wanted).find(|(got, wanted)| got != wanted);
                assert!(
                    got == wanted,
                    "seed {seed}, {threads} threads, sink {sink}: {difference:?}"
                );
            }
        }
    }
}
