//! `kafka://HOST:PORT/TOPIC` as the input. The flags are in every build, so that one without the
//! feature can say how to get it.

#[cfg(feature = "kafka")]
mod feeding;
#[cfg(feature = "kafka")]
mod surveying;
#[cfg(feature = "kafka")]
mod topic;

use std::path::PathBuf;

#[cfg(feature = "kafka")]
pub use self::topic::Topic;
use crate::failure::{Failure, Result};
use crate::input::TimeOptions;
use crate::partitions::PartitionOptions;

const SCHEME: &str = "kafka://";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading Kafka")]
pub struct KafkaOptions {
    /// Where to begin, unless a checkpoint says: earliest, latest, or a time such as
    /// 2024-05-06T10:00Z [default: earliest]
    #[arg(long, value_name = "WHERE")]
    start_at: Option<String>,

    /// Stop at the offsets where the partitions end now, rather than wait for more
    #[arg(long)]
    until_end: bool,

    /// Use each record's own timestamp, in place of --time
    #[arg(long, conflicts_with = "time")]
    record_time: bool,

    /// Where to go on if the topic has lost the checkpoint's place, or has been made again
    #[arg(long, value_name = "OFFSET")]
    after_loss: Option<AfterLoss>,

    /// A setting of librdkafka, or @FILE for a file of them, which passwords must be in. Give it any
    /// number of times
    // Not parsed by clap, whose errors would quote a password.
    #[arg(long, value_name = "KEY=VALUE")]
    kafka: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum AfterLoss {
    /// The oldest record that the broker has
    Earliest,
    /// The checkpoint's offset, or the nearest that exists
    Nearest,
}

impl KafkaOptions {
    /// The topic that `inputs` names, if it names one. Nothing is connected to yet.
    pub fn topic(
        &self,
        inputs: &[PathBuf],
        source: &PartitionOptions,
        times: &TimeOptions,
    ) -> Result<Option<Topic>> {
        let Some(address) = inputs.iter().find_map(|it| it.to_str()?.strip_prefix(SCHEME)) else {
            let flags = [
                ("--start-at", self.start_at.is_some()),
                ("--until-end", self.until_end),
                ("--record-time", self.record_time),
                ("--after-loss", self.after_loss.is_some()),
                ("--kafka", !self.kafka.is_empty()),
            ];
            return flags.iter().find(|flag| flag.1).map_or(Ok(None), |(flag, _)| {
                Err(Failure::usage(format!("`{flag}` needs an input like {SCHEME}HOST:PORT/TOPIC")))
            });
        };
        let mistake = if inputs.len() > 1 {
            "a topic must be the only input; for several, write kafka://HOST:PORT/A,B"
        } else if source.partition_by.is_some() {
            "each partition of a topic has its own watermark already; leave out `--partition-by`"
        } else {
            return Topic::new(address, self, times).map(Some);
        };
        Err(Failure::usage(mistake))
    }
}

/// A build that cannot read Kafka has none.
#[cfg(not(feature = "kafka"))]
pub enum Topic {}

#[cfg(not(feature = "kafka"))]
impl Topic {
    fn new(_: &str, _: &KafkaOptions, _: &TimeOptions) -> Result<Self> {
        Err(Failure::usage(
            "this build cannot read Kafka; install it again with `--features cli,kafka`, which \
             needs a C compiler and OpenSSL's headers",
        ))
    }

    pub fn name(&self) -> String {
        match *self {}
    }
}
