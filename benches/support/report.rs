//! Medians, the table, and a file such as `target/peers.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::hop;

/// The benchmark that this is a part of.
const NAME: &str = env!("CARGO_CRATE_NAME");

/// The time between the cores before each round of the latest [`medians`].
static HOPS: Mutex<Vec<f64>> = Mutex::new(Vec::new());

/// The least and the most of those.
fn hops() -> String {
    let hops = HOPS.lock().unwrap();
    let least = hops.iter().copied().reduce(f64::min);
    let most = hops.iter().copied().reduce(f64::max);
    least.zip(most).map_or(String::new(), |(least, most)| format!("{least:.0}-{most:.0}"))
}

/// Each contender runs this many times, taking turns with its rivals.
fn rounds() -> usize {
    let variable = format!("{}_ROUNDS", NAME.to_uppercase());
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} is a count"));
    std::env::var(&variable).map_or(7, parse)
}

pub enum Bar {
    AtLeast(f64),
    AtMost(f64),
}

pub struct Report {
    filters: Vec<String>,
    figures: BTreeMap<String, f64>,
}

impl Report {
    pub fn new(filters: Vec<String>) -> Self {
        println!(
            "{:<28}{:>12}{:>12}  {:<14}{:>8}{:>10}  bar",
            "name", "ours", "rival", "unit", "figure", "hop, ns"
        );
        Self { filters, figures: BTreeMap::new() }
    }

    /// Whether the command line asks for `name`, by part of it or by naming nothing.
    pub fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    pub fn ratio(&mut self, name: &str, [ours, rival]: [f64; 2], unit: &str, ratio: f64, bar: f64) {
        print!("{name:<28}{ours:>12.2}{rival:>12.2}  {unit:<14}");
        self.figure(name, ratio, Bar::AtLeast(bar));
    }

    /// For two rates, each in millions a second.
    pub fn rates(&mut self, name: &str, [ours, rival]: [f64; 2], what: &str, bar: f64) {
        self.ratio(name, [ours / 1e6, rival / 1e6], &format!("M {what}/s"), ours / rival, bar);
    }

    /// For two times in µs, which have no bar.
    pub fn times(&mut self, name: &str, [ours, rival]: [f64; 2]) {
        let (ratio, hops) = (rival / ours, hops());
        println!("{name:<28}{ours:>12.2}{rival:>12.2}  {:<14}{ratio:>8.2}{hops:>10}", "µs");
        self.figures.insert(name.into(), ratio);
    }

    pub fn cost(&mut self, name: &str, cost: f64, unit: &str, bar: f64) {
        self.alone(name, cost, unit, Bar::AtMost(bar));
    }

    /// For a figure that has no rival and no hop.
    pub fn alone(&mut self, name: &str, figure: f64, note: &str, bar: Bar) {
        HOPS.lock().unwrap().clear();
        print!("{name:<28}{note:>38}  ");
        self.figure(name, figure, bar);
    }

    fn figure(&mut self, name: &str, figure: f64, bar: Bar) {
        let (sign, bar, met) = match bar {
            Bar::AtLeast(bar) => (">=", bar, figure >= bar),
            Bar::AtMost(bar) => ("<=", bar, figure <= bar),
        };
        let digits = if figure < 0.1 { 4 } else { 2 };
        println!(
            "{figure:>8.digits$}{:>10}  {sign} {bar}{}",
            hops(),
            if met { "" } else { "  MISSED" }
        );
        self.figures.insert(name.into(), figure);
    }

    pub fn save(&self) {
        let default = concat!(env!("CARGO_MANIFEST_DIR"), "/target");
        let target = PathBuf::from(std::env::var_os("CARGO_TARGET_DIR").unwrap_or(default.into()));
        std::fs::create_dir_all(&target).unwrap();
        let json = serde_json::to_string_pretty(&self.figures).unwrap();
        std::fs::write(target.join(format!("{NAME}.json")), json + "\n").unwrap();
    }
}

/// The value that `share` of the samples are below.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    samples[((samples.len() as f64 * share) as usize).min(samples.len() - 1)]
}

/// Calls `round` repeatedly, and returns the median of each figure that it gives.
pub fn medians<const N: usize>(mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let (hops, rounds): (_, Vec<_>) =
        (0..rounds().max(1)).map(|_| (hop::measure(), round())).unzip();
    *HOPS.lock().unwrap() = hops;
    std::array::from_fn(|i| quantile(&mut rounds.iter().map(|r| r[i]).collect::<Vec<_>>(), 0.5))
}
