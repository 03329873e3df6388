//! `--checkpoint-dir`: which runs can be resumed, and whether this is the run that was stopped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use clap::{ArgMatches, CommandFactory};
use serde::{Deserialize, Serialize};
use waterline::executor::recovery::{CheckpointError, Checkpoints};

use super::Args;
use crate::failure::{Failure, Result, note};
use crate::input::file;
use crate::partitions::MaxJump;

/// Raised whenever what the command keeps in a checkpoint changes.
const LAYOUT: u32 = 2;

/// Flags with which a run cannot be resumed, and why.
const REFUSED: [(&str, &str); 5] = [
    ("cluster", "its processes take no checkpoint together"),
    ("plot", "a picture is not kept in a checkpoint"),
    ("trace", "a recording cannot go on from the middle"),
    ("early", "its rows depend on the clock, so they would not repeat"),
    ("max-skew", "it judges events by the clock, so they would not repeat; use `--max-jump`"),
];

/// Flags that may differ from run to run. Kafka's settings may be secret.
const FREE: &[&str] = &[
    "threads",
    "checkpoint-dir",
    "checkpoint-every",
    "any-time",
    "kafka",
    "after-loss",
    "peer-timeout",
];

/// What must be the same for a run to go on from a checkpoint. It is the checkpoint's note.
#[derive(Serialize, Deserialize)]
struct Identity {
    layout: u32,
    /// The layout of the run's first checkpoint. A run keeps the defaults that it began with.
    #[serde(default = "first_layout")]
    began_in: u32,
    /// By name, each as it was typed, or as its default would be.
    flags: BTreeMap<String, String>,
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
    let flags = typed_flags(matches)?;
    if topic.is_none() {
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
            now.flags.insert("files".into(), name);
            // No offset in a topic depends on the encoding, and its records cannot be mended.
            for identity in earlier.iter_mut().chain([&mut now]) {
                identity.flags.remove("encoding");
            }
            &[][..]
        }
        None => {
            args.syntax.began_in_version_1 = began_in == 1;
            &args.input.files
        }
    };
    if let Some(difference) = earlier.as_ref().and_then(|then| then.difference(&now)) {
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
fn typed_flags(matches: &ArgMatches) -> Result<BTreeMap<String, String>> {
    let mut flags = BTreeMap::new();
    for arg in Args::command().get_arguments() {
        let values = matches.get_raw(arg.get_id().as_str()).into_iter().flatten();
        let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
        let (name, typed) = match (arg.get_long(), arg.get_action().takes_values(), &values[..]) {
            // One file may have moved, but the names of several are those of partitions.
            (None, _, [_, _, ..]) => ("files", values.join(" ")),
            (Some(name), true, [_, ..]) => (name, format!("--{name} {}", values.join(","))),
            (Some(name), false, _) if values == ["true"] => (name, format!("--{name}")),
            _ => continue,
        };
        if let Some((_, why)) = REFUSED.iter().find(|refused| refused.0 == name) {
            return Err(cannot_resume(&format!("`--{name}`"), why));
        }
        flags.extend((!FREE.contains(&name)).then(|| (name.into(), typed)));
    }
    Ok(flags)
}

impl Identity {
    fn difference(&self, now: &Self) -> Option<String> {
        let mut flags = self.flags.keys().chain(now.flags.keys());
        let flag = flags.find(|&flag| self.flags.get(flag) != now.flags.get(flag))?;
        let absent = if flag == "files" { "one file".into() } else { format!("no `--{flag}`") };
        let typed = |run: &Self| run.flags.get(flag).map_or(absent.clone(), |it| format!("`{it}`"));
        Some(format!("was made with {}, and this run has {}", typed(self), typed(now)))
    }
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
