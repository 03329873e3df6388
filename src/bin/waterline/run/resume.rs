//! `--checkpoint-dir`: which runs can be resumed, and whether this is the run that was stopped.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use clap::ArgMatches;
use serde::{Deserialize, Serialize};
use waterline::executor::recovery::{CheckpointError, Checkpoints};

use super::Args;
use super::identity::{self, Typed};
use crate::failure::{Failure, Result, note};
use crate::input::file;
use crate::partitions::MaxJump;

/// Raised whenever what the command keeps in a checkpoint changes.
const LAYOUT: u32 = 2;

/// What must be the same for a run to go on from a checkpoint. It is the checkpoint's note.
#[derive(Serialize, Deserialize)]
struct Identity {
    layout: u32,
    /// The layout of the run's first checkpoint. A run keeps the defaults that it began with.
    #[serde(default = "first_layout")]
    began_in: u32,
    flags: Typed,
    inputs: Vec<Fingerprint>,
}

fn first_layout() -> u32 {
    1
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Fingerprint {
    length: u64,
    checksum: u32,
}

/// Locks the directory, whose checkpoint must be of this run, and gives `args` the defaults that
/// the run began with. A `topic` is known by its name.
pub fn open(
    args: &mut Args,
    matches: &ArgMatches,
    topic: Option<String>,
) -> Result<Option<Checkpoints>> {
    let Some(directory) = args.checkpoints.checkpoint_dir.clone() else { return Ok(None) };
    let (flags, in_topic) = (identity::typed(matches), topic.is_some());
    check_flags(args)?;
    if !in_topic {
        check_files(args)?;
    }
    let checkpoints = Checkpoints::open(&directory).map_err(|error| match error {
        CheckpointError::Storage { .. } => Failure::run(error),
        _ => Failure::usage(error),
    })?;
    let checkpoints = checkpoints.only_on_request();
    let other = |what: &str| {
        Failure::usage(format!(
            "the checkpoint in {} {what}; run the same line as before, or start again with an empty \
             `--checkpoint-dir` and no output",
            directory.display()
        ))
    };
    let mut earlier = match checkpoints.newest().map(|it| serde_json::from_str(it.note())) {
        Some(Ok(earlier @ Identity { layout: 1..=LAYOUT, .. })) => Some(earlier),
        Some(_) => return Err(other("is of another program or version")),
        None => None,
    };

    let began_in = earlier.as_ref().map_or(LAYOUT, |earlier| earlier.began_in);
    let mut now = Identity { layout: LAYOUT, began_in, flags, inputs: Vec::new() };
    settle_guards(args, earlier.as_mut(), &mut now);
    let files = match topic {
        Some(name) => {
            now.flags.insert(identity::INPUTS.into(), name);
            &[][..]
        }
        None => {
            args.syntax.began_in_version_1 = began_in == 1;
            &args.input.files
        }
    };
    if let Some(then) = &earlier
        && let Some(difference) = identity::difference(&then.flags, &now.flags, in_topic)
    {
        return Err(other(&difference));
    }
    for (index, path) in files.iter().enumerate() {
        let input = Fingerprint::of(path).map_err(|it| file::unreadable(&file::name(path), it))?;
        if earlier.as_ref().is_some_and(|earlier| earlier.inputs.get(index) != Some(&input)) {
            return Err(other(&format!("was made from a different input than {}", path.display())));
        }
        now.inputs.push(input);
    }
    match checkpoints.newest() {
        Some(it) if it.is_finished() => {
            note("This run has already finished, so there is nothing to do.")
        }
        Some(newest) => note(format_args!("Going on from checkpoint {}.", newest.number())),
        None => {}
    }
    Ok(Some(checkpoints.note(serde_json::to_string(&now).map_err(Failure::run)?)))
}

/// Version 1 had no guard unless it was given one, and took any time. A run that it began goes on
/// in that way, but may be given a `--max-jump` when it is first resumed.
fn settle_guards(args: &mut Args, earlier: Option<&mut Identity>, now: &mut Identity) {
    let max_jump = &mut args.source.max_jump;
    if now.began_in == 1 {
        max_jump.get_or_insert(MaxJump::Off);
        args.syntax.times.any_time = true;
    }
    let default = format!("--max-jump {}", max_jump.unwrap_or_default());
    let typed = now.flags.entry("max-jump".into()).or_insert(default);
    if let Some(earlier) = earlier {
        earlier.flags.entry("max-jump".into()).or_insert_with(|| typed.clone());
    }
}

/// Refuses flags with which a run cannot be resumed.
fn check_flags(args: &Args) -> Result<()> {
    let (flag, why) = if args.cluster.is_some() {
        ("--cluster", "its processes take no checkpoint together")
    } else if args.plot.is_some() {
        ("--plot", "a picture is not kept in a checkpoint")
    } else if args.trace.is_some() {
        ("--trace", "a recording cannot go on from the middle")
    } else if args.windows.early.is_some() {
        ("--early", "its rows depend on the clock, so they would not repeat")
    } else if args.source.max_skew.is_some() {
        ("--max-skew", "it judges events by the clock, so they would not repeat; use `--max-jump`")
    } else {
        return Ok(());
    };
    Err(cannot_resume(&format!("`{flag}`"), why))
}

impl Fingerprint {
    /// Reads all of the file, since another may have the same length and time.
    fn of(path: &Path) -> io::Result<Self> {
        let mut summed = flate2::CrcWriter::new(io::sink());
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        let length = io::copy(&mut file, &mut summed)?;
        Ok(Self { length, checksum: summed.crc().sum() })
    }
}

/// Refuses input that could not be read a second time with the same result.
fn check_files(args: &Args) -> Result<()> {
    let mut irregular = args.input.files.iter().filter(|path| file::length(path).is_none());
    if let Some(pipe) = irregular.find(|path| file::path(path).is_none_or(Path::exists)) {
        let name = file::path(pipe).map_or("standard input".into(), file::name);
        return Err(cannot_resume(&name, "only a regular file can be read again; save it to one"));
    }
    let why = "what is late would depend on the clock, so it would not repeat";
    args.idle_timeout.map_or(Ok(()), |_| Err(cannot_resume("`--idle-timeout` on a file", why)))
}

fn cannot_resume(what: &str, why: &str) -> Failure {
    Failure::usage(format!("`--checkpoint-dir` cannot resume a run with {what}: {why}"))
}
