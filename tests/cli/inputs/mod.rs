//! The files of `tests/data/inputs`, each of which was once got wrong, and others of their kinds.

mod advice;
mod columns;
mod exports;
mod live;
#[cfg(target_os = "linux")]
mod memory;
mod output;
mod quotes;
mod windows;

use crate::support::{Folder, Outcome};

const CSV: &str = "--out-of-orderness 0s --format csv";
const HOURS: &str = "--window tumbling:1h --out-of-orderness 0s --format csv";

fn hours(folder: &Folder, flags: &str) -> Outcome {
    folder.run(&format!("run log --time ts {HOURS} {flags}"))
}

fn run(input: &str, flags: &str) -> Outcome {
    Folder::with_input(input).run(&format!("run log {flags}"))
}
