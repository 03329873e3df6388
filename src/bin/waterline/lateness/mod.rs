//! `waterline lateness`: how long to wait for stragglers.

mod causes;
mod files;
mod histogram;
mod picture;
mod report;
mod survey;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

pub use self::files::Surveyed;
use self::report::Report;
pub use self::survey::Survey;
use crate::failure::{Failure, Result, note};
use crate::files::Files;
use crate::flags::{self, Format, Share};
use crate::input::{Column, InputOptions, Opened, Role, Syntax};
use crate::kafka::KafkaOptions;
use crate::partitions::PartitionOptions;
use crate::{interrupt, progress};

const EXAMPLES: &str = "\
Examples:
  waterline lateness flights.csv --time scheduled
  waterline lateness flights.csv --time scheduled --bounds 0s,5m,15m,1h --format csv
  waterline lateness app.jsonl.gz --time meta.ts --partition-by host --target 0.1% --plot late.svg";

/// Show how many events each bound leaves behind the watermark, and recommend one
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputOptions,

    /// The bounds to try [default: round ones that suit the log]
    #[arg(long, value_name = "0s,5m,...", value_delimiter = ',', value_parser = flags::duration)]
    bounds: Vec<Duration>,

    /// The share of events that may fall behind
    #[arg(long, value_name = "SHARE", default_value = "1%", value_parser = flags::share)]
    target: Share,

    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Draw the share behind against the bound
    #[arg(long, value_name = "FILE.svg", value_parser = flags::svg_path)]
    plot: Option<PathBuf>,

    #[command(flatten)]
    source: PartitionOptions,

    #[command(flatten)]
    kafka: KafkaOptions,

    #[command(flatten)]
    syntax: Syntax,
}

pub fn main(args: Args) -> Result<()> {
    let topic = args.kafka.topic(&args.input.files, &args.source, &args.syntax.times)?;
    interrupt::catch()?;
    let plot = Files::reading(&args.input.files)?.open("--plot", &args.plot)?;
    let partition = (Role::Partition, &args.source.partition_by);
    let columns = Column::all([(Role::Time, &args.input.time), partition]);
    let survey = Survey::new(&args.source, &args.bounds, args.target)?;

    let (name, Surveyed { survey, ended, mut notes }) = match topic {
        #[cfg(feature = "kafka")]
        Some(topic) => (topic.name(), topic.survey(&args.syntax, columns, &args.source, survey)?),
        None => {
            let opened = Opened::files(&args.input.files, &args.syntax, &columns)?;
            (opened.logs.name(), files::survey(opened, survey)?)
        }
    };
    progress::BAR.finish_and_clear();
    if ended != Err(Failure::Interrupted) {
        ended.clone()?;
    }

    notes.extend(survey.roster.tally.notes(true));
    let report = Report::new(survey, args.bounds, args.target, &args.source);
    if let Some(mut file) = plot {
        file.replace(&picture::draw(&report, &name)?)?;
    }
    let print = |text: &str| io::stdout().write_all(text.as_bytes()).map_err(Failure::stdout);
    match (report.rows(args.format), report.advice()) {
        (rows, advice) if args.format == Format::Table => print(&format!("{rows}\n{advice}\n"))?,
        (rows, advice) => print(&rows).map(|()| note(advice))?,
    }
    notes.into_iter().for_each(note);
    ended
}
