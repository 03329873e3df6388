//! What the command refuses, all far above real use. `docs/command.md` lists them.

use std::time::Duration;

/// The value of any flag: about as much as the parser of durations takes in one unit.
pub const DURATION: Duration = Duration::from_hours(7_000_000 * 24);

/// The length of one record, with any line ends inside quotes.
pub const RECORD_BYTES: usize = 8 << 20;

/// Fields in one record.
pub const COLUMNS: usize = 100_000;

/// Digits of a number written out in full. Any `f64` fits, and a sum may have more.
pub const DIGITS: i64 = 400;

/// Lines of titles and notes above the header.
pub const LINES_ABOVE_HEADER: u64 = 1000;

/// Blank lines in a row.
pub const BLANK_LINES: u64 = 1_000_000;

/// Objects and arrays inside one another, in one field. The limit is the parser's own.
pub const JSON_DEPTH: usize = 200;

/// Distinct values of `--partition-by`. Each keeps a generator until the end.
pub const PARTITIONS: usize = 100_000;

/// Worker threads.
pub const THREADS: u16 = 1024;

/// Processes in a cluster. Each says its place in one byte.
pub const PROCESSES: usize = u8::MAX as usize;
