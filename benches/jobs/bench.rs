//! Running a case on each input, and summing up.

use crate::input::Input;
use crate::jobs::{Digest, lap};
use crate::report::{Bar, Report, medians};

/// Against a plain loop.
const SLOWEST_BAR: f64 = 0.2;
const MEAN_BAR: f64 = 0.6;

/// Quick contenders take several laps to a round.
const LEAST_ROUND_SECONDS: f64 = 0.1;

/// A job or a loop.
pub type Contender<'a> = &'a dyn Fn(&Input) -> Digest;

pub struct Bench {
    pub report: Report,
    inputs: [Input; 2],
    /// Each case so far against its loop.
    ratios: Vec<(String, f64)>,
}

impl Bench {
    pub fn new(filters: Vec<String>) -> Self {
        let inputs = [Input::new("few", 16), Input::new("million", 1_000_000)];
        Self { report: Report::new(filters), inputs, ratios: Vec::new() }
    }

    /// Races `job` against `plain` on few keys and on a million.
    pub fn against_loop(&mut self, name: &str, job: Contender<'_>, plain: Contender<'_>) {
        self.against_loop_on(name, Input::clone, job, plain);
    }

    /// The same on what `change` makes of each input, which is not timed.
    pub fn against_loop_on(
        &mut self,
        name: &str,
        change: fn(&Input) -> Input,
        job: Contender<'_>,
        plain: Contender<'_>,
    ) {
        let ratios = self.compare(name, change, job, plain, SLOWEST_BAR);
        self.ratios.extend(ratios);
    }

    /// Races two jobs, and returns the ratio on each input. They do not count towards the mean.
    pub fn compare(
        &mut self,
        name: &str,
        change: fn(&Input) -> Input,
        ours: Contender<'_>,
        rival: Contender<'_>,
        bar: f64,
    ) -> Vec<(String, f64)> {
        let mut ratios = Vec::new();
        for input in &self.inputs {
            let name = format!("{name}/{}", input.name);
            if self.report.wants(&name) {
                let input = change(input);
                let [ours, rival, ratio] = medians(|| round(&input, ours, rival));
                self.report.ratio(&name, [ours, rival], "M events/s", ratio, bar);
                ratios.push((name, ratio));
            }
        }
        ratios
    }

    pub fn finish(mut self) {
        if let Some((name, slowest)) = self.ratios.iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            let cases = self.ratios.len();
            let logs: f64 = self.ratios.iter().map(|(_, ratio)| ratio.ln()).sum();
            let (mean, note) = ((logs / cases as f64).exp(), format!("of {cases} cases"));
            self.report.alone("slowest_case", *slowest, name, Bar::AtLeast(SLOWEST_BAR));
            self.report.alone("geometric_mean", mean, &note, Bar::AtLeast(MEAN_BAR));
        }
        if !cfg!(all(feature = "jiff", feature = "recovery")) {
            println!("some cases were left out; add `--features jiff,recovery`");
        }
        self.report.save();
    }
}

/// Each one's rate in millions a second, and their ratio. That is taken within a round, since the time
/// between the cores can change from one to the next.
fn round(input: &Input, ours: Contender<'_>, rival: Contender<'_>) -> [f64; 3] {
    let (mut our_seconds, mut rival_seconds, mut millions) = (0.0, 0.0, 0.0);
    while our_seconds + rival_seconds < LEAST_ROUND_SECONDS {
        let [ours, rival] = lap([&|| ours(input), &|| rival(input)]);
        our_seconds += ours;
        rival_seconds += rival;
        millions += input.events.len() as f64 / 1e6;
    }
    [millions / our_seconds, millions / rival_seconds, rival_seconds / our_seconds]
}
