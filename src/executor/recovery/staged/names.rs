//! The files that go with an output file. For `out.csv`, once it has rolled `N` times, they are:
//!
//! | File | What it is |
//! | --- | --- |
//! | `.out.csv.N-OFFSET.staged` | Bytes that belong at that offset. `N-` is left out while it is 0. |
//! | `.out.csv.N-next.staged` | The empty file that becomes `out.csv` at roll `N` |
//! | `out.00000N.csv` | The file that roll `N` finished |

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::executor::recovery::storage::parent;

const SUFFIX: &str = ".staged";

pub(super) fn stage(output: &Path, rolls: u64, start: u64) -> PathBuf {
    match rolls {
        0 => hidden(output, &start.to_string()),
        _ => hidden(output, &format!("{rolls}-{start}")),
    }
}

pub(super) fn successor(output: &Path, roll: u64) -> PathBuf {
    hidden(output, &format!("{roll}-next"))
}

fn hidden(output: &Path, label: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(output.file_name().unwrap_or_default());
    name.push(format!(".{label}{SUFFIX}"));
    output.with_file_name(name)
}

pub(super) fn finished(output: &Path, roll: u64) -> PathBuf {
    let mut name = output.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{roll:06}"));
    if let Some(extension) = output.extension() {
        name.push(".");
        name.push(extension);
    }
    output.with_file_name(name)
}

/// The stages and successors that exist.
pub(super) fn all_hidden(output: &Path) -> io::Result<Vec<PathBuf>> {
    existing(output, |name| {
        let label = name.strip_suffix(SUFFIX)?.rsplit('.').next()?;
        Some(match label.split_once('-') {
            None => stage(output, 0, label.parse().ok()?),
            Some((roll, "next")) => successor(output, roll.parse().ok()?),
            Some((rolls, start)) => stage(output, rolls.parse().ok()?, start.parse().ok()?),
        })
    })
}

/// The finished files that exist.
pub(super) fn all_finished(output: &Path) -> io::Result<Vec<PathBuf>> {
    let place_from_the_end = usize::from(output.extension().is_some());
    existing(output, |name| {
        let roll = name.rsplit('.').nth(place_from_the_end)?.parse().ok()?;
        Some(finished(output, roll))
    })
}

/// The files beside `output` that have just the name which `rebuild` makes from their numbers.
fn existing(output: &Path, rebuild: impl Fn(&str) -> Option<PathBuf>) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(parent(output))? {
        let name = entry?.file_name();
        let path = rebuild(&name.to_string_lossy());
        found.extend(path.filter(|path| path.file_name() == Some(&name)));
    }
    Ok(found)
}
