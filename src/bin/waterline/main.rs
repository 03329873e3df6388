//! The `waterline` command.

#![deny(unsafe_code)]

mod cluster;
mod decimal;
mod demo;
mod failure;
mod files;
mod flags;
mod input;
mod interrupt;
mod kafka;
mod lateness;
mod limits;
mod millis;
mod partitions;
mod plot;
mod progress;
mod reading;
mod replay;
mod run;
mod text;
mod watchdog;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

const AFTER_HELP: &str = "\
Examples:
  waterline demo
  waterline lateness events.csv --time ts
  waterline run events.csv --time ts --key user --window tumbling:1h --out-of-orderness 15m

Exit codes:
  0    success
  1    the run failed, or a replay did not match
  2    bad usage or bad input
  130  interrupted by Ctrl-C
  143  ended by SIGTERM";

/// Watermarks for out-of-order event logs: choose a bound, run windows, and see time move.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 100, after_help = AFTER_HELP)]
enum Cli {
    Demo(demo::Args),
    Run(Box<run::Args>),
    Lateness(Box<lateness::Args>),
    Replay(replay::Args),
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let ended = match cli {
        Cli::Demo(args) => demo::main(args),
        Cli::Run(args) => run::main(*args, matches),
        Cli::Lateness(args) => lateness::main(*args),
        Cli::Replay(args) => replay::main(args),
    };
    progress::BAR.finish_and_clear();
    ended.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
