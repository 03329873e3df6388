//! `--checkpoint-dir`: which runs can be resumed, and whether this is the run that was stopped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;
use std::time::SystemTime;

use clap::{ArgMatches, CommandFactory};
use serde::{Deserialize, Serialize};
use waterline::executor::recovery::{CheckpointError, Checkpoints};

use super::Args;
use crate::failure::{Failure, Result, note};
use crate::input::file;

/// Raised whenever what the command keeps in a checkpoint changes.
const LAYOUT: u32 = 1;

/// Flags with which a run cannot be resumed, and why.
const REFUSED: [(&str, &str); 5] = [
    ("cluster", "its processes take no checkpoint together"),
    ("plot", "a picture is not kept in a checkpoint"),
    ("trace", "a recording cannot go on from the middle"),
    ("early", "its rows depend on the clock, so they would not repeat"),
    ("max-skew", "it judges events by the clock, so they would not repeat; use `--max-jump`"),
];

/// Flags that may differ from run to run. Kafka's settings may be secret.
const FREE: [&str; 5] = ["threads", "checkpoint-dir", "checkpoint-every", "kafka", "peer-timeout"];

/// What must be the same for a run to go on from a checkpoint. It is the checkpoint's note.
#[derive(Serialize, Deserialize)]
struct Identity {
    layout: u32,
    /// By name, each as it was typed.
    flags: BTreeMap<String, String>,
    inputs: Vec<Fingerprint>,
}

#[derive(Serialize, Deserialize)]
struct Fingerprint {
    length: u64,
    modified: Option<SystemTime>,
    checksum: u32,
}

/// Locks the directory, whose checkpoint must be of this run. A `topic` is known by its name.
pub fn open(
    args: &Args,
    matches: &ArgMatches,
    topic: Option<String>,
) -> Result<Option<Checkpoints>> {
    let Some(directory) = &args.checkpoints.checkpoint_dir else { return Ok(None) };
    let mut now = Identity { layout: LAYOUT, flags: typed_flags(matches)?, inputs: Vec::new() };
    let files =
        if topic.is_some() { &[][..] } else { check_files(args).map(|()| &args.input.files)? };
    now.flags.extend(topic.map(|name| ("files".into(), name)));
    let checkpoints = Checkpoints::open(directory).map_err(|error| match error {
        CheckpointError::Storage { .. } => Failure::run(error),
        _ => Failure::usage(error),
    })?;
    let other = |what: &str| {
        Failure::usage(format!(
            "the checkpoint in {} {what}; run the same line as before, or start again with an empty \
             `--checkpoint-dir`",
            directory.display()
        ))
    };
    let earlier = match checkpoints.newest().map(|it| serde_json::from_str(it.note())) {
        Some(Ok(earlier @ Identity { layout: LAYOUT, .. })) => Some(earlier),
        Some(_) => return Err(other("is of another program or version")),
        None => None,
    };
    if let Some(difference) = earlier.as_ref().and_then(|then| then.difference(&now)) {
        return Err(other(&difference));
    }
    for (index, path) in files.iter().enumerate() {
        let then = earlier.as_ref().and_then(|earlier| earlier.inputs.get(index));
        let input =
            Fingerprint::of(path, then).map_err(|it| file::unreadable(&file::name(path), it))?;
        let contents = |it: &Fingerprint| (it.length, it.checksum);
        if earlier.is_some() && then.map(contents) != Some(contents(&input)) {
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
    /// The file is read only if its length or its time is not that of `known`.
    fn of(path: &Path, known: Option<&Self>) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let length = metadata.len();
        let modified = metadata.modified().ok().filter(|it| *it >= SystemTime::UNIX_EPOCH);
        if let Some(known) = known.filter(|it| (it.length, it.modified) == (length, modified))
            && modified.is_some()
        {
            return Ok(Self { ..*known });
        }
        let mut summed = flate2::CrcWriter::new(io::sink());
        io::copy(&mut BufReader::with_capacity(1 << 16, File::open(path)?), &mut summed)?;
        Ok(Self { length, modified, checksum: summed.crc().sum() })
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
