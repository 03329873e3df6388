//! `waterline replay`: runs traces on the engine, and compares its answers.

use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use waterline::trace::{Replay, ReplayError};

use crate::failure::{Failure, Result, note};
use crate::input::{Syntax, bytes, file};
use crate::text::{counted, first_of, printable};

const EXAMPLES: &str = "\
Examples:
  waterline replay traces/*.jsonl.gz
  waterline replay job.jsonl --explain sink
  waterline replay job.jsonl --explain sink --format json

Exit codes:
  0  every expectation holds
  1  the engine gave another answer
  2  a file is not a legal trace";

/// Run traces on the engine and check its answers, or explain where one leaves a watermark
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces or recordings in JSON Lines, gzipped or not; `-` is standard input
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,

    /// Say what holds this transform's output watermark back after the last line
    #[arg(long, value_name = "TRANSFORM")]
    explain: Option<String>,

    /// How to print the explanation [default: text]
    #[arg(long, value_enum, requires = "explain")]
    format: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn main(args: Args) -> Result<()> {
    match (&args.explain, &args.traces[..]) {
        (None, traces) => check(traces),
        (Some(name), [path]) => {
            let text = explain(&run(path)?, name, args.format == Some(Format::Json))?;
            writeln!(io::stdout(), "{text}").map_err(Failure::stdout)
        }
        (Some(_), _) => Err(Failure::usage("`--explain` takes one trace")),
    }
}

/// Runs every trace, whatever becomes of the others.
fn check(traces: &[PathBuf]) -> Result<()> {
    let (mut failed, mut illegal) = (0_u64, 0_u64);
    for path in traces {
        match run(path) {
            Ok(replay) => {
                let (name, met) = (file::name(path), counted(replay.compared(), "expectation"));
                let printed = writeln!(io::stdout(), "{}: ok, {met} met", printable(&name));
                match printed.map_err(Failure::stdout) {
                    // The exit code is the result, so a reader who leaves must not cut the run short.
                    Ok(()) | Err(Failure::ClosedPipe) => {}
                    failed => return failed,
                }
            }
            Err(failure) if traces.len() == 1 => return Err(failure),
            Err(failure) => {
                *if matches!(failure, Failure::Usage(_)) { &mut illegal } else { &mut failed } += 1;
                failure.report();
            }
        }
    }
    let all = counted(traces.len() as u64, "trace");
    let summary = format!("{all}: {failed} with a mismatch, {illegal} not legal");
    match (illegal, failed) {
        (1.., _) => Err(Failure::Usage(summary)),
        (0, 1..) => Err(Failure::Run(summary)),
        (0, 0) if traces.len() == 1 => Ok(()),
        (0, 0) => {
            note(format_args!("all {all} match"));
            Ok(())
        }
    }
}

fn run(path: &Path) -> Result<Replay> {
    let name = file::name(path);
    let decoded = file::open(path).and_then(|stream| bytes::decode(stream, &Syntax::default()));
    let stream = decoded.map_err(|error| file::unreadable(&name, error))?.stream;
    Replay::run(BufReader::new(stream)).map_err(|error| match error {
        ReplayError::Mismatch { line, what, expected, actual, .. } => Failure::Run(format!(
            "{name}: line {line}: mismatch in {what}\n  expected {expected}\n    actual {actual}"
        )),
        ReplayError::Illegal { .. } | ReplayError::Read { .. } => {
            Failure::Usage(format!("{name}: {error}"))
        }
        _ => Failure::Run(format!("{name}: {error}")),
    })
}

fn explain(replay: &Replay, name: &str, json: bool) -> Result<String> {
    let graph = replay.graph();
    let Some(transform) = graph.transform(name) else {
        let all = graph.transforms().iter().filter_map(|&id| graph.transform_name(id));
        let why = format!("the trace has no transform `{name}`; it has: {}", first_of(all, ", "));
        return Err(Failure::Usage(why));
    };
    if json {
        return replay.explain_json(transform).map_err(Failure::run);
    }
    let text = match replay.explain(transform).map_err(Failure::run)? {
        Some(explanation) => explanation.to_string(),
        None => format!("nothing holds `{name}` back: it is done"),
    };
    Ok(printable(&text).into_owned())
}
