//! Opens what the user named: a path, or `-` for standard input.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use super::bytes::Stream;
use crate::failure::{Failure, Result};

pub struct Opened {
    pub stream: Stream,
    /// Unless it is a pipe.
    pub length: Option<u64>,
    /// Somebody is typing it.
    pub typed: bool,
}

/// The path, unless it stands for standard input.
pub fn path(file: &Path) -> Option<&Path> {
    (file.as_os_str() != "-").then_some(file)
}

/// How messages speak of `file`.
pub fn name(file: &Path) -> String {
    path(file).map_or("<stdin>".into(), |path| path.display().to_string())
}

pub fn open(file: &Path) -> Result<Opened> {
    let Some(path) = path(file) else {
        let typed = io::stdin().is_terminal();
        return Ok(Opened { stream: Box::new(io::stdin()), length: None, typed });
    };
    let file = File::open(path).map_err(|error| unreadable(&name(path), error))?;
    let length = file.metadata().ok().filter(|m| m.is_file()).map(|m| m.len());
    Ok(Opened { length, typed: file.is_terminal(), stream: Box::new(file) })
}

pub fn unreadable(name: &str, error: io::Error) -> Failure {
    Failure::usage(format!("cannot read {name}: {error}"))
}
