//! What `lateness` found, as rows, advice and a picture.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use super::histogram::Histogram;
use super::survey::Survey;
use crate::flags::{Format, Share};
use crate::partitions::PartitionOptions;
use crate::text::{self, counted, grouped, percent, share};

pub struct Report {
    pub histogram: Histogram,
    pub bounds: Vec<Duration>,
    pub target: Share,
    /// The smallest bound that meets the target, whether or not it was listed.
    pub smallest: Duration,
    /// The smallest of `bounds` that meets it.
    pub recommended: Option<Duration>,
    /// The mean bound of the adaptive generator, and how many events it left behind.
    pub adaptive: Option<(Duration, u64)>,
    cause: Option<String>,
}

impl Report {
    pub fn new(
        survey: Survey,
        mut bounds: Vec<Duration>,
        target: Share,
        options: &PartitionOptions,
    ) -> Self {
        let (adaptive, Survey { histogram, causes, roster, .. }) = (survey.adaptive(), survey);
        let smallest = histogram.smallest_bound(target.of(histogram.events));
        let cause = causes.explain(smallest, &histogram, &roster.tally, options);
        if bounds.is_empty() {
            bounds =
                histogram.round_bounds().into_iter().chain([smallest]).sorted().dedup().collect();
        }
        let recommended = bounds.iter().copied().filter(|&bound| bound >= smallest).min();
        let recommended = recommended.filter(|_| histogram.events > 0);
        Self { histogram, bounds, target, smallest, recommended, adaptive, cause }
    }

    pub fn share(&self, behind: u64) -> f64 {
        share(behind, self.histogram.events)
    }

    pub fn rows(&self, format: Format) -> String {
        let rows = self.bounds.iter().map(|&bound| (bound, self.histogram.behind(bound)));
        let numbers = rows.clone().map(|(bound, n)| (bound.as_millis(), n, self.share(n)));
        let csv = |(ms, n, share)| format!("{ms},{n},{share}\n");
        let json =
            |(ms, n, share)| format!("{{\"bound_ms\":{ms},\"behind\":{n},\"share\":{share}}}\n");
        match format {
            Format::Csv => format!("bound_ms,behind,share\n{}", numbers.map(csv).join("")),
            Format::Jsonl => numbers.map(json).collect(),
            Format::Table => self.table(rows),
        }
    }

    fn table(&self, rows: impl Iterator<Item = (Duration, u64)>) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(["bound", "behind", "share", ""]);
        for (bound, behind) in rows {
            let remark = if Some(bound) == self.recommended { "<- recommended" } else { "" };
            let share = percent(self.share(behind));
            table.add_row([&text::duration(bound), &grouped(behind), &share, remark]);
        }
        table.column_iter_mut().take(3).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
        table.trim_fmt() + "\n"
    }

    pub fn advice(&self) -> String {
        let (target, events) = (self.target, self.histogram.events);
        if events == 0 {
            return "The log has no events, so there is no bound to recommend.".into();
        }
        let leaves = |behind| format!("{} ({})", grouped(behind), percent(self.share(behind)));
        let fixed = |bound| {
            let (flag, behind) = (text::duration(bound), self.histogram.behind(bound));
            format!("--out-of-orderness {flag} leaves {}", leaves(behind))
        };
        let mut lines =
            vec![format!("To leave at most {target} of {} behind:", counted(events, "event"))];
        lines.push(match self.recommended {
            Some(bound) => format!("  recommended  {}", fixed(bound)),
            None => format!("  recommended  {}; no listed bound will do", fixed(self.smallest)),
        });
        if self.recommended > Some(self.smallest) {
            lines.push(format!("  smallest     {}; it was not listed", fixed(self.smallest)));
        }
        if let Some((mean, behind)) = self.adaptive {
            let (left, mean) = (leaves(behind), text::duration(mean));
            lines.push(format!(
                "  adaptive     --adaptive {target} leaves {left}, with a mean bound of {mean}"
            ));
        }
        lines.extend(self.cause.iter().map(|cause| format!("\n{}", text::printable(cause))));
        lines.join("\n")
    }
}
