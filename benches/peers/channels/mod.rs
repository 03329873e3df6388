//! A parallel executor on tokio: on operators and channels, against the same with watermarks in band.

mod in_band;
mod logic;
mod ours;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use self::logic::{Input, Outcome};
use crate::report::{Report, medians, quantile};

pub const NAMES: &str = "channels_4_vs_in_band channels_64_vs_in_band";

struct Case {
    name: &'static str,
    subtasks: usize,
    rows_per_page: usize,
    pages: usize,
    bar: f64,
}

const CASES: [Case; 2] = [
    Case { name: "channels_4", subtasks: 4, rows_per_page: 512, pages: 8000, bar: 0.9 },
    Case { name: "channels_64", subtasks: 64, rows_per_page: 16, pages: 8000, bar: 2.0 },
];

/// Slow enough that either executor is done with one page before the next.
const QUIET_PACE: Duration = Duration::from_millis(4);
const QUIET_PAGES: usize = 60;

/// Rows a second and the median delay, ours and then the rival's.
fn round(runtime: &Runtime, input: &Arc<Input>) -> [f64; 4] {
    let timed = |run: &dyn Fn() -> Outcome| {
        let began = Instant::now();
        let outcome = run();
        (input.rows() as f64 / began.elapsed().as_secs_f64(), outcome)
    };
    let (our_rate, ours) = timed(&|| runtime.block_on(ours::run(input.clone())).unwrap());
    let (rival_rate, rival) = timed(&|| runtime.block_on(in_band::run(input.clone())));
    assert!(ours.totals == rival.totals, "the two executors disagree");
    [our_rate, rival_rate, quantile(&mut ours.delays(), 0.5), quantile(&mut rival.delays(), 0.5)]
}

pub fn against_in_band(report: &mut Report) {
    let runtime = Runtime::new().unwrap();
    for Case { name, subtasks, rows_per_page, pages, bar } in CASES {
        let case = format!("{name}_vs_in_band");
        if !report.wants(&case) {
            continue;
        }
        let busy = Input::new(subtasks, rows_per_page, pages, None);
        let [ours, rival, our_delay, rival_delay] = medians(|| round(&runtime, &busy));
        report.rates(&case, [ours, rival], "rows", bar);
        report.times(&format!("{name}_busy_delay"), [our_delay, rival_delay]);

        let quiet = Input::new(subtasks, rows_per_page, QUIET_PAGES, Some(QUIET_PACE));
        let [_, _, our_delay, rival_delay] = medians(|| round(&runtime, &quiet));
        report.times(&format!("{name}_quiet_delay"), [our_delay, rival_delay]);
    }
}
