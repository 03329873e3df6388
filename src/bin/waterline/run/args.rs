//! The flags of `run`, and the parts of the job that they describe.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use waterline::executor::Job;
use waterline::executor::recovery::Checkpoints;
use waterline::source::{Adaptive, BoundedOutOfOrderness};

use super::record::Room;
use super::rows::RowStyle;
use super::source::{Bound, Reading, Recorder};
use super::windows::{WHEN, Windows};
use crate::cluster::Cluster;
use crate::failure::{Failure, Result};
use crate::flags::{self, Format, Share};
use crate::input::{Column, InputOptions, Role, Syntax, file};
use crate::kafka::{KafkaOptions, Topic};
use crate::partitions::PartitionOptions;
use crate::text;

// The flags that a first run needs have no heading, so `--help` has them first.
const FILES: &str = "Files to write";
const LONG_RUNS: &str = "Long runs";

const EXAMPLES: &str = "\
Examples:
  waterline run flights.csv --time scheduled --key carrier --sum distance \\
      --window tumbling:1h --out-of-orderness 15m --late late.csv
  waterline run flights.csv --time scheduled --window sliding:2h/30m --out-of-orderness 30m \\
      --partition-by origin --partitions EWR,JFK,LGA --plot flights.svg
  waterline run 2023.csv 2024.csv --time date,time --mean price --window calendar:day \\
      --timezone Europe/Paris --out-of-orderness 1h --output days.txt --checkpoint-dir saved
  tail -f app.jsonl | waterline run - --time meta.ts --key user.id \\
      --window session:20m --adaptive 1% --max-skew 5m --format jsonl";

/// Count and sum a log in windows, which fire as the watermark passes them
#[derive(Debug, clap::Parser)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("bound").required(true))]
pub struct Args {
    #[command(flatten)]
    pub input: InputOptions,

    #[command(flatten)]
    pub windows: Windows,

    /// How far the watermark stays behind the highest time. `waterline lateness` helps to choose
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, group = "bound")]
    #[arg(allow_hyphen_values = true)]
    out_of_orderness: Option<Duration>,

    /// Move that bound with the log instead, to leave about this share of events behind
    #[arg(long, value_name = "SHARE", value_parser = flags::share, group = "bound")]
    #[arg(help_heading = WHEN)]
    adaptive: Option<Share>,

    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Write the results here, not to standard output
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub output: Option<PathBuf>,

    /// Write the dropped rows here, under their header
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub late: Option<PathBuf>,

    /// Draw event time against arrival, with the watermark and the late events
    #[arg(long, value_name = "FILE.svg", value_parser = flags::svg_path, help_heading = FILES)]
    pub plot: Option<PathBuf>,

    /// Record what the engine does, for `waterline replay`
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub trace: Option<PathBuf>,

    #[command(flatten)]
    pub source: PartitionOptions,

    /// Stop waiting for a partition that has been silent for this long, until it speaks again
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration)]
    pub idle_timeout: Option<Duration>,

    #[command(flatten)]
    pub checkpoints: CheckpointOptions,

    /// Worker threads. The output is the same for any number [default: one for each core]
    #[arg(long, value_name = "N", value_parser = flags::threads(), help_heading = LONG_RUNS)]
    pub threads: Option<u16>,

    #[command(flatten)]
    kafka: KafkaOptions,

    #[command(flatten)]
    pub cluster: Option<Cluster>,

    #[command(flatten)]
    pub syntax: Syntax,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = LONG_RUNS)]
pub struct CheckpointOptions {
    /// Save progress here. Run the same line again, and it goes on from there
    #[arg(long, value_name = "DIR", requires = "output")]
    pub checkpoint_dir: Option<PathBuf>,

    /// How often to save progress, and to add to the output
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration)]
    #[arg(default_value = "10s", requires = "checkpoint_dir")]
    checkpoint_every: Duration,

    /// Start new output files this often, at a checkpoint. The finished ones are numbered, and may be
    /// moved or deleted
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration)]
    #[arg(requires = "checkpoint_dir")]
    pub roll_every: Option<Duration>,
}

impl Args {
    pub fn columns(&self) -> Vec<Column> {
        let amounts = self.windows.amounts().map(|(measure, name)| (Role::Amount(measure), name));
        let first = [(Role::Time, &self.input.time), (Role::Key, &self.windows.key)];
        Column::all(
            first.into_iter().chain(amounts).chain([(Role::Partition, &self.source.partition_by)]),
        )
    }

    pub fn topic(&self) -> Result<Option<Topic>> {
        self.kafka.topic(&self.input.files, &self.source, &self.syntax.times)
    }

    pub fn job(&self, checkpoints: Option<Checkpoints>) -> Job {
        // Larger bundles would only take more memory.
        let job = checkpoints.map_or_else(Job::new, Job::with_checkpoints).bundle_size(4096);
        match self.threads {
            Some(threads) => job.threads(threads.into()),
            None => job,
        }
    }

    pub fn style(&self) -> RowStyle {
        let terminal = self.output.is_none() && io::stdout().is_terminal();
        RowStyle { format: self.format, terminal, windows: self.windows.clone() }
    }

    pub fn reading(&self) -> Result<Reading> {
        let (files, least) = (&self.input.files, self.out_of_orderness.unwrap_or_default());
        let has_pipe = files.iter().any(|file| file::length(file).is_none());
        if self.idle_timeout.is_some() && files.len() > 1 && has_pipe {
            return Err(Failure::usage(
                "several inputs are merged by time, which waits for a silent pipe in spite of \
                 `--idle-timeout`; write them all to one pipe, and use `--partition-by`",
            ));
        }
        let bound = match self.adaptive.map(|share| (share, Adaptive::new(share.fraction()))) {
            None => Bound::Fixed(BoundedOutOfOrderness::new(least)),
            Some((_, Ok(adaptive))) => Bound::Adaptive(adaptive.into()),
            Some((share, Err(_))) => {
                let why = format!("`--adaptive {share}` is not a share from 0.0001% to 50%");
                return Err(Failure::Usage(why));
            }
        };
        let of_keys = self.windows.key_out_of_orderness;
        if of_keys.zip(self.out_of_orderness).is_some_and(|(of_keys, of_all)| of_keys > of_all) {
            return Err(Failure::usage(
                "`--key-out-of-orderness` is longer than `--out-of-orderness`, so it would change \
                 nothing; raise `--out-of-orderness` to the most by which a key's clock may be slow",
            ));
        }
        let recorder = Recorder {
            late: self.late.as_ref().map(|_| of_keys.map_or(least, |it| it.min(least))),
            room: self.style().needs_room().then(Room::default),
            sessions: self.windows.shape.is_sessions(),
            missing: self
                .windows
                .amounts()
                .filter_map(|(_, name)| Some((name.clone()?, 0)))
                .collect(),
            process: self.cluster.as_ref().map_or(0, |cluster| cluster.own as u8),
            ..Recorder::default()
        };
        let CheckpointOptions { checkpoint_dir, checkpoint_every, .. } = &self.checkpoints;
        let checkpoint_every = checkpoint_dir.as_ref().map(|_| *checkpoint_every);
        let (partitions, idle_timeout) = (self.source.clone(), self.idle_timeout);
        Ok(Reading { bound, partitions, idle_timeout, checkpoint_every, recorder })
    }

    /// How a picture describes the job.
    pub fn title(&self) -> String {
        let (shape, fixed) = (&self.windows.shape.name, self.out_of_orderness.unwrap_or_default());
        match self.adaptive {
            Some(share) => format!("{shape}, adaptive {share}"),
            None => format!("{shape}, bound {}", text::duration(fixed)),
        }
    }
}
