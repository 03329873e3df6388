//! Opens what the user named: a path, or `-` for standard input.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::path::Path;

use super::bytes::Stream;
use super::live::{Doubt, Live};
use crate::failure::Failure;
use crate::progress;

/// The path, unless it stands for standard input.
pub fn path(file: &Path) -> Option<&Path> {
    (file.as_os_str() != "-").then_some(file)
}

/// How messages speak of `file`.
pub fn name(file: &Path) -> String {
    path(file).map_or("<stdin>".into(), |path| path.display().to_string())
}

/// The length of a regular file. Anything else may keep its reader waiting.
pub fn length(file: &Path) -> Option<u64> {
    fs::metadata(path(file)?).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}

pub fn open(file: &Path) -> io::Result<Stream> {
    Ok(match path(file) {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    })
}

/// As a log, `from` bytes in if it is a regular file. Reading it moves the progress bar.
pub fn open_log(file: &Path, from: u64, doubt: &Doubt) -> io::Result<Stream> {
    if length(file).is_some() {
        let mut file = File::open(file)?;
        file.seek(SeekFrom::Start(from))?;
        return Ok(progress::watch(file, from));
    }
    let (typed, file) = (path(file).is_none() && io::stdin().is_terminal(), file.to_owned());
    let live = Live::spawn(move || open(&file), doubt.clone())?;
    Ok(if typed { Box::new(live) } else { progress::watch(live, 0) })
}

pub fn unreadable(name: &str, error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| Failure::usage(format!("cannot read {name}: {error}")))
}
