//! The job's window step, and the flags that describe it.

use std::time::Duration;

use jiff::tz::TimeZone;
use waterline::executor::{Job, Pane, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Accumulation, Trigger, Windowing};

use super::record::{Outcome, Record, Row, Total, Totals};
use super::shape::{self, Kind, Shape};
use crate::failure::{Failure, Result, note};
use crate::input::Measure;
use crate::{flags, text};

pub const STEP: &str = "window";

// Headings of `--help`.
const WHAT: &str = "More to compute";
pub const WHEN: &str = "When to print";

#[derive(Clone, Debug, clap::Args)]
pub struct Windows {
    /// The column to group by, or several as in shop,item. In a topic, @key is the record's own
    /// [default: all events together]
    #[arg(long, value_name = "COL")]
    pub key: Option<String>,

    /// A column of numbers to add up, exactly
    #[arg(long, value_name = "COL")]
    pub sum: Option<String>,

    /// A column of numbers to give the least of
    #[arg(long, value_name = "COL", help_heading = WHAT)]
    min: Option<String>,

    /// A column of numbers to give the greatest of
    #[arg(long, value_name = "COL", help_heading = WHAT)]
    max: Option<String>,

    /// A column of numbers to give the mean of
    #[arg(long, value_name = "COL", help_heading = WHAT)]
    mean: Option<String>,

    /// tumbling:1h, sliding:2h/30m (2h long, every 30m), session:20m (ended by a gap of 20m), or
    /// calendar:day, calendar:week or calendar:month (in --timezone)
    #[arg(id = "window", long, value_name = "KIND:LENGTH", value_parser = shape::parse)]
    pub shape: Shape,

    /// Start tumbling and sliding windows this much later
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, allow_hyphen_values = true)]
    #[arg(help_heading = WHAT)]
    window_offset: Option<Duration>,

    /// Also keep a watermark for each key, this far behind its own highest time. --out-of-orderness
    /// then only closes the windows of a key that is slow or silent
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, requires = "key")]
    #[arg(allow_hyphen_values = true, help_heading = WHEN)]
    pub key_out_of_orderness: Option<Duration>,

    /// Keep each window this long after it fires. Every event that joins it then fires it again
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "0s")]
    #[arg(allow_hyphen_values = true, help_heading = WHEN)]
    allowed_lateness: Duration,

    /// Also print the running result of an open window, this long after an event has joined it
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration)]
    #[arg(help_heading = WHEN)]
    pub early: Option<Duration>,

    /// Mark each row with +, and repeat it with - before another replaces it
    #[arg(long, help_heading = WHEN)]
    pub changes: bool,
}

impl Windows {
    /// Applies `--window-offset` and `--timezone` to the shape.
    pub fn place(&mut self, zone: Option<&TimeZone>) -> Result<()> {
        if let (None, Some(zone)) = (self.window_offset, zone)
            && let Some(advice) = self.shape.misalignment(zone)
        {
            note(advice);
        }
        self.shape.place(self.window_offset, zone)
    }

    /// Each measure, and its column if it is wanted.
    pub fn amounts(&self) -> impl Iterator<Item = (Measure, &Option<String>)> {
        let measures = [Measure::Sum, Measure::Min, Measure::Max, Measure::Mean];
        measures.into_iter().zip([&self.sum, &self.min, &self.max, &self.mean])
    }

    pub fn measures(&self) -> impl Iterator<Item = Measure> {
        self.amounts().filter_map(|(measure, column)| column.as_ref().and(Some(measure)))
    }

    /// The flags that every process of a cluster must share.
    pub fn terms(&self) -> Vec<(&'static str, Option<String>)> {
        let columns =
            self.amounts().map(|(it, column)| (it.name(), column)).chain([("key", &self.key)]);
        let mut terms = vec![
            ("window", Some(self.shape.name.clone())),
            ("allowed-lateness", Some(text::duration(self.allowed_lateness))),
            ("key-out-of-orderness", self.key_out_of_orderness.map(text::duration)),
            ("changes", self.changes.then(String::new)),
        ];
        terms
            .extend(columns.map(|(flag, column)| (flag, column.as_deref().map(str::to_lowercase))));
        terms
    }

    /// Whether rows come out that the step's watermark may not pass for a long time, so that none may
    /// wait for it. A key's own watermark fires those. And a session that grows after it was printed
    /// holds the step's, until that row is withdrawn.
    pub fn fire_ahead_of_watermark(&self) -> bool {
        let grows = !self.allowed_lateness.is_zero() || self.early.is_some();
        self.key_out_of_orderness.is_some() || self.changes && grows && self.shape.is_sessions()
    }

    /// Returns the rows, and the records that were dropped.
    pub fn add(
        &self,
        job: &mut Job,
        records: &Stream<Record>,
    ) -> Result<(Stream<Outcome>, Stream<Record>)> {
        let key = |record: &Record| record.key.clone();
        macro_rules! step {
            ($assigner:expr) => {{
                let mut windowing = Windowing::new($assigner, Totals(self.measures().collect()))
                    .with_allowed_lateness(self.allowed_lateness);
                if let Some(interval) = self.early {
                    let trigger = Trigger::at_watermark().early(Trigger::every(interval));
                    windowing = windowing.with_trigger(trigger).map_err(Failure::usage)?;
                }
                if self.changes {
                    windowing = windowing.with_accumulation(Accumulation::Retracting);
                }
                match self.key_out_of_orderness.map(BoundedOutOfOrderness::new) {
                    Some(own) => {
                        job.saved_window_with_key_watermarks(STEP, records, key, own, windowing)
                    }
                    None => job.saved_window(STEP, records, key, windowing),
                }
            }};
        }
        let (panes, dropped) = match self.shape.assigner.clone() {
            Kind::Tumbling(assigner) => step!(assigner),
            Kind::Sliding(assigner) => step!(assigner),
            Kind::Sessions(assigner) => step!(assigner),
            Kind::Calendar(assigner, _) => step!(assigner),
        };
        let row = |pane: &Pane<_, _, Total>| {
            let (Pane { key, window, accumulator: total, timing, .. }, withdrawn) =
                (pane.clone(), pane.is_retraction());
            Outcome::Fired(Row { key, window, total, timing, withdrawn }.into())
        };
        Ok((job.map("rows", &panes, row), dropped))
    }
}
