use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use waterline::source::{BoundedOutOfOrderness, Generator, Partition, Partitions};
use waterline::window::{
    Aggregate, Assigner, Effect, IntervalWindow, OpenWindows, Placement, Timing, Windowing,
};
use waterline::{Timer, Timestamp};

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn span(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap())
}

pub fn bounds(window: &IntervalWindow) -> [i64; 2] {
    [window.start().as_millis(), window.end().as_millis()]
}

pub fn data(name: &str) -> String {
    let path = format!("{}/tests/data/{name}.gz", env!("CARGO_MANIFEST_DIR"));
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

pub type Source<G = BoundedOutOfOrderness> = Partitions<usize, G>;

/// Adds `N` partitions with ascending timestamps, at clock 0.
pub fn join<const N: usize>(source: &mut Source) -> [Partition; N] {
    std::array::from_fn(|id| source.add(id, BoundedOutOfOrderness::ascending(), ms(0)).unwrap())
}

/// An event and then a tick. Returns whether the event was late.
pub fn send<G: Generator>(source: &mut Source<G>, to: Partition, at: i64, now: i64) -> bool {
    let arrival = source.event(to, &(), ms(at), ms(now)).unwrap();
    source.tick(ms(now));
    arrival.is_late()
}

#[derive(Clone, Copy)]
pub struct CountAndSum;

impl Aggregate<i64> for CountAndSum {
    type Accumulator = [i64; 2];

    fn empty(&self) -> [i64; 2] {
        [0, 0]
    }

    fn add(&self, totals: &mut [i64; 2], event: &i64) {
        self.merge(totals, [1, *event]);
    }

    fn merge(&self, totals: &mut [i64; 2], later: [i64; 2]) {
        *totals = [totals[0] + later[0], totals[1] + later[1]];
    }
}

/// A firing: the key, the window, its count and sum, and why it fired.
pub type Row = (String, [i64; 2], [i64; 2], Timing);

/// A keyed, windowed job on one thread, which keeps timers as an executor would.
pub struct Job<S> {
    windowing: Windowing<S, CountAndSum>,
    pub keys: BTreeMap<String, OpenWindows<IntervalWindow, [i64; 2]>>,
    pub out: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    pub timers: BTreeMap<String, Timer>,
    pub rows: Vec<Row>,
}

impl Outcome {
    fn note(&mut self, key: &str, effect: Effect<'_, IntervalWindow, [i64; 2]>) {
        match effect {
            Effect::Fired { window, accumulator, timing, .. } => {
                if timing == Timing::OnTime {
                    let held = self.timers[key].output().expect("an open window holds the output");
                    assert!(held < window.end(), "{window} fired behind its hold");
                }
                self.rows.push((key.into(), bounds(window), *accumulator, timing));
            }
            Effect::SetTimer(timer) => drop(self.timers.insert(key.into(), timer)),
            Effect::DeleteTimer(timer) => assert_eq!(self.timers.remove(key), Some(timer)),
            _ => {}
        }
    }
}

impl<S: Assigner<Window = IntervalWindow>> Job<S> {
    pub fn new(assigner: S, lateness: i64) -> Self {
        let windowing = Windowing::new(assigner, CountAndSum).with_allowed_lateness(span(lateness));
        Self { windowing, keys: BTreeMap::new(), out: Outcome::default() }
    }

    pub fn event(&mut self, key: &str, value: i64, at: i64, watermark: Timestamp) -> Placement {
        let mut open = self.keys.remove(key).unwrap_or_default();
        let note = |effect: Effect<'_, _, _>| self.out.note(key, effect);
        let placement = self.windowing.on_event(&mut open, &value, ms(at), watermark, note);
        if !open.is_empty() {
            self.keys.insert(key.into(), open);
        }
        placement
    }

    /// Runs the timers that `watermark` has passed.
    pub fn advance(&mut self, watermark: Timestamp) {
        while let Some((key, &timer)) = self.out.timers.iter().find(|(_, t)| t.at() < watermark) {
            let key = key.clone();
            let open = self.keys.get_mut(&key).unwrap();
            self.windowing.on_timer(open, timer, |effect| self.out.note(&key, effect));
            if self.out.timers[&key] == timer {
                self.out.timers.remove(&key);
                assert!(self.keys.remove(&key).unwrap().is_empty(), "windows without a timer");
            }
        }
    }
}
