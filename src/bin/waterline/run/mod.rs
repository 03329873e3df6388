//! `waterline run`: streams a log through the executor, and prints windows as they fire.

mod args;
pub mod feeding;
mod formats;
mod identity;
mod order;
pub mod output;
pub mod pipeline;
pub mod record;
mod resume;
mod rows;
mod shape;
pub mod source;
mod summary;
mod windows;

pub use self::args::Args;
use self::output::Output;
pub use self::summary::History;
use crate::cluster::{self, Cluster};
use crate::failure::{Failure, Result};
use crate::input::Opened;
use crate::{interrupt, watchdog};

pub fn main(mut args: Args, matches: &clap::ArgMatches) -> Result<()> {
    let (topic, cluster) = (args.topic()?, args.cluster.clone());
    cluster.iter().try_for_each(Cluster::check)?;
    args.windows.place(args.syntax.times.timezone.as_ref())?;
    let checkpoints = resume::open(&mut args, matches, topic.as_ref().map(|topic| topic.name()))?;
    if cluster.is_some() && topic.is_some() {
        return Err(Failure::usage(
            "each process would read the whole topic; leave out `--cluster`",
        ));
    }
    watchdog::start()?;
    let terms = args.windows.terms();
    let run = move |link| {
        let (reading, columns) = (args.reading()?, args.columns());
        let mut output = Output::open(&args)?;
        if let Some((directory, saved)) =
            args.checkpoints.checkpoint_dir.as_ref().zip(checkpoints.as_ref())
        {
            output.stage(directory, saved.newest().is_some())?;
        }
        let mut job = args.job(checkpoints);
        let input = match topic {
            #[cfg(feature = "kafka")]
            Some(topic) => topic.attach(&args.syntax, columns, &mut job, reading)?,
            None => {
                let opened = Opened::files(&args.input.files, &args.syntax, &columns)?;
                feeding::attach(opened, &mut job, reading)?
            }
        };
        pipeline::run(job, input, output, link)
    };
    let summary = match cluster {
        Some(cluster) => cluster::run(&cluster, terms, |link| run(Some(link))),
        None => interrupt::catch().and_then(|()| run(None)),
    };
    summary?.print()
}
